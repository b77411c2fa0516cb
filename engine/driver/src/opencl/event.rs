//! Events: the progress of a command, or of something that the program does.

use std::sync::Arc;

use super::constants::*;
use super::context::Context;
use super::error::*;
use super::ffi::{In, Out, UserData, create, status};
use super::handle::{Handle, Identity, Object, publish, register};
use super::info::answer;
use super::queue::Queue;
use super::schedule::{self, Command, Dependent};
use crate::lock::Lock;
use crate::os;

pub struct Event {
    pub id: Identity<Self>,
    pub context: Arc<Context>,
    /// `None` for a user event.
    queue: Option<Arc<Queue>>,
    kind: u32,
    state: Lock<State>,
}

impl Object for Event {
    const INVALID: Error = CL_INVALID_EVENT;
}

#[derive(Default)]
struct State {
    /// Falls from `CL_QUEUED` to `CL_COMPLETE`, or below it to an error.
    status: i32,
    /// When each status was reached, by its number.
    times: [u64; 4],
    watchers: Vec<Watcher>,
    dependents: Vec<Dependent>,
}

struct Watcher {
    status: i32,
    callback: extern "C" fn(Handle<Event>, i32, UserData),
    data: UserData,
}

impl Watcher {
    fn tell(self, event: &Event, status: i32) {
        (self.callback)(event.id.handle, if status < 0 { status } else { self.status }, self.data);
    }
}

impl Event {
    pub fn of_command(queue: &Arc<Queue>, kind: u32) -> Arc<Self> {
        let state = Lock::new(State { status: CL_QUEUED, times: [os::nanoseconds(); 4], ..State::default() });
        register(|id| Self { id, context: queue.context.clone(), queue: Some(queue.clone()), kind, state })
    }

    /// Returns the commands that have become ready, or `None` if the event had already ended.
    pub fn advance(&self, status: i32) -> Option<Vec<Arc<Command>>> {
        let mut state = self.state.lock();
        if state.status <= CL_COMPLETE {
            return None;
        }
        state.status = status;
        state.times[status.max(CL_COMPLETE) as usize] = os::nanoseconds();
        let watchers: Vec<_> = state.watchers.extract_if(.., |watcher| status <= watcher.status).collect();
        let dependents = if status <= CL_COMPLETE { std::mem::take(&mut state.dependents) } else { Vec::new() };
        drop(state);
        if status <= CL_COMPLETE {
            self.state.notify();
        }
        watchers.into_iter().for_each(|watcher| watcher.tell(self, status));
        Some(dependents.into_iter().filter_map(|dependent| dependent.release(status)).collect())
    }

    /// The caller still holds the command back, so this never makes it ready.
    pub fn add_dependent(&self, dependent: Dependent) {
        let mut state = self.state.lock();
        if state.status > CL_COMPLETE {
            state.dependents.push(dependent);
        } else {
            dependent.release(state.status);
        }
    }

    /// Waits for the end, and says whether it was a success.
    pub fn wait(&self) -> bool {
        self.state.lock_when(|state| state.status <= CL_COMPLETE).status == CL_COMPLETE
    }
}

pub fn events_of(count: u32, events: In<Handle<Event>>) -> Result<Vec<Arc<Event>>> {
    events.filled_list(count)?.into_iter().map(Handle::get).collect()
}

#[unsafe(no_mangle)]
pub extern "C" fn clWaitForEvents(count: u32, events: In<Handle<Event>>) -> i32 {
    status(|| {
        let events = events_of(count, events)?;
        events.iter().try_for_each(|event| event.context.check_same(&events[0].context))?;
        let failed = events.iter().filter(|event| !event.wait()).count();
        require(failed == 0, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)?;
        events.iter().filter_map(|event| event.queue.as_deref()).try_for_each(Queue::take_failure)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateUserEvent(context: Handle<Context>, code: Out<i32>) -> Handle<Event> {
    create(code, || {
        let context = context.get()?;
        let state = Lock::new(State { status: CL_SUBMITTED, ..State::default() });
        publish(|id| Event { id, context, queue: None, kind: CL_COMMAND_USER, state })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clSetUserEventStatus(event: Handle<Event>, end: i32) -> i32 {
    status(|| {
        let event = event.get()?;
        require(event.queue.is_none(), CL_INVALID_EVENT)?;
        require(end <= CL_COMPLETE, CL_INVALID_VALUE)?;
        schedule::start(event.advance(end).ok_or(CL_INVALID_OPERATION)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clSetEventCallback(
    event: Handle<Event>,
    awaited: i32,
    callback: Option<extern "C" fn(Handle<Event>, i32, UserData)>,
    data: UserData,
) -> i32 {
    status(|| {
        let event = event.get()?;
        require((CL_COMPLETE..=CL_SUBMITTED).contains(&awaited), CL_INVALID_VALUE)?;
        let watcher = Watcher { status: awaited, callback: callback.ok_or(CL_INVALID_VALUE)?, data };
        let mut state = event.state.lock();
        let now = state.status;
        if now > awaited {
            state.watchers.push(watcher);
        } else {
            drop(state);
            watcher.tell(&event, now);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetEventInfo(
    event: Handle<Event>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let object = event.get()?;
        Ok(match name {
            CL_EVENT_COMMAND_QUEUE => object.queue.as_ref().map(|queue| queue.id.handle).unwrap_or_default().into(),
            CL_EVENT_CONTEXT => object.context.id.handle.into(),
            CL_EVENT_COMMAND_TYPE => object.kind.into(),
            CL_EVENT_COMMAND_EXECUTION_STATUS => object.state.lock().status.into(),
            CL_EVENT_REFERENCE_COUNT => event.references()?.into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetEventProfilingInfo(
    event: Handle<Event>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let event = event.get()?;
        let moment = match name {
            CL_PROFILING_COMMAND_QUEUED => CL_QUEUED,
            CL_PROFILING_COMMAND_SUBMIT => CL_SUBMITTED,
            CL_PROFILING_COMMAND_START => CL_RUNNING,
            CL_PROFILING_COMMAND_END | CL_PROFILING_COMMAND_COMPLETE => CL_COMPLETE,
            _ => return Err(CL_INVALID_VALUE),
        };
        let state = event.state.lock();
        let measured = event.queue.as_deref().is_some_and(Queue::profiles) && state.status == CL_COMPLETE;
        require(measured, CL_PROFILING_INFO_NOT_AVAILABLE)?;
        Ok(state.times[moment as usize].into())
    })
}
