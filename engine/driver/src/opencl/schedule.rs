//! When commands run.
//!
//! A command starts when the last event that it waits for ends. A kernel then goes to the worker thread. Anything else
//! runs on the spot, which is mostly in the call that enqueues it, so that a bad host pointer faults under its caller.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use lanescope_link::Move;

use super::constants::*;
use super::error::*;
use super::event::Event;
use super::ffi::{In, Out};
use super::handle::Handle;
use super::queue::Queue;
use super::transfer::function_of;
use crate::lock::Lock;
use crate::process::process;
use crate::trace::Trace;

/// What a command does. The closures own the objects that have to outlive it.
#[derive(Default)]
pub enum Work {
    #[default]
    Nothing,
    Host(Box<dyn FnOnce() + Send>),
    Transfer(Moves, Box<dyn FnOnce() + Send>),
    Device(Box<dyn FnOnce() -> Result<()> + Send>),
}

type Moves = Box<dyn Iterator<Item = Move> + Send>;

impl Work {
    pub fn host(action: impl FnOnce() + Send + 'static) -> Self {
        Self::Host(Box::new(action))
    }

    pub fn transfer(
        moves: impl Iterator<Item = Move> + Send + 'static,
        action: impl FnOnce() + Send + 'static,
    ) -> Self {
        Self::Transfer(Box::new(moves), Box::new(action))
    }

    /// Has a transfer tell of itself, with the stack of the call that enqueues it.
    fn traced(self, kind: u32) -> Self {
        let Self::Transfer(moves, action) = self else { return self };
        let trace = Trace::new(function_of(kind), moves);
        Self::host(|| {
            action();
            trace.send();
        })
    }
}

/// The commands of a queue that have not ended, by their number.
#[derive(Default)]
pub struct Backlog {
    events: BTreeMap<u64, Arc<Event>>,
    enqueued: u64,
    /// The latest command that all later ones wait for. In an in-order queue each one is.
    barrier: u64,
    pub failure: Option<Error>,
}

impl Backlog {
    pub fn unfinished(&self) -> Vec<Arc<Event>> {
        self.events.values().cloned().collect()
    }

    /// Returns the command's number, and the events that it waits for beyond its wait list.
    fn add(&mut self, event: &Arc<Event>, waits_for_all: bool, is_barrier: bool) -> (u64, Vec<Arc<Event>>) {
        let before = if waits_for_all {
            self.unfinished()
        } else {
            self.events.get(&self.barrier).cloned().into_iter().collect()
        };
        self.enqueued += 1;
        self.events.insert(self.enqueued, event.clone());
        if is_barrier {
            self.barrier = self.enqueued;
        }
        (self.enqueued, before)
    }
}

/// The arguments that every `clEnqueue*` call has, checked.
pub struct Enqueue {
    pub queue: Arc<Queue>,
    waits: Vec<Arc<Event>>,
    event: Option<Out<Handle<Event>>>,
    blocking: bool,
}

impl Enqueue {
    pub fn new(queue: Handle<Queue>, count: u32, waits: In<Handle<Event>>, event: Out<Handle<Event>>) -> Result<Self> {
        let queue = queue.get()?;
        let waits = waits.list(count).and_then(|waits| waits.into_iter().map(|event| event.get().ok()).collect());
        Self::after(queue, waits.ok_or(CL_INVALID_EVENT_WAIT_LIST)?, Some(event))
    }

    pub fn after(queue: Arc<Queue>, waits: Vec<Arc<Event>>, event: Option<Out<Handle<Event>>>) -> Result<Self> {
        waits.iter().try_for_each(|event| queue.context.check_same(&event.context))?;
        Ok(Self { queue, waits, event: event.filter(|event| !event.is_null()), blocking: false })
    }

    #[must_use]
    pub fn blocking(self, blocking: u32) -> Self {
        Self { blocking: blocking != 0, ..self }
    }

    pub fn submit(self, kind: u32, work: Work) -> Result<()> {
        let (Self { queue, waits, .. }, work) = (&self, work.traced(kind));
        if matches!(work, Work::Device(_)) {
            process().worker.start().map_err(|_| CL_OUT_OF_HOST_MEMORY)?;
        }
        let event = Event::of_command(queue, kind);
        let waits_for_all =
            !queue.in_order() && waits.is_empty() && matches!(kind, CL_COMMAND_MARKER | CL_COMMAND_BARRIER);
        let is_barrier = queue.in_order() || kind == CL_COMMAND_BARRIER;
        let (number, before) = queue.backlog.lock().add(&event, waits_for_all, is_barrier);

        // The extra count holds it back until every event has been asked.
        let state = Lock::new(Waiting { count: waits.len() + before.len() + 1, doomed: false, work });
        let command = Arc::new(Command { queue: queue.clone(), number, event: event.clone(), state });
        for (events, needs_success) in [(waits, true), (&before, false)] {
            for event in events {
                event.add_dependent(Dependent { command: command.clone(), needs_success });
            }
        }
        start(Dependent { command, needs_success: false }.release(CL_COMPLETE));

        if self.blocking {
            let succeeded = event.wait();
            queue.take_failure()?;
            require(succeeded, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)?;
        }
        if let Some(out) = self.event {
            event.id.handle.retain()?;
            out.set(event.id.handle);
        }
        Ok(())
    }
}

pub struct Command {
    queue: Arc<Queue>,
    number: u64,
    event: Arc<Event>,
    state: Lock<Waiting>,
}

struct Waiting {
    count: usize,
    /// An event in its wait list has failed.
    doomed: bool,
    work: Work,
}

/// A command's wait for one event.
pub struct Dependent {
    command: Arc<Command>,
    /// True for the wait list. A command that is merely next in its queue runs after a failure too.
    needs_success: bool,
}

impl Dependent {
    /// Returns the command if this was its last wait.
    pub fn release(self, status: i32) -> Option<Arc<Command>> {
        let mut state = self.command.state.lock();
        state.doomed |= self.needs_success && status < 0;
        state.count -= 1;
        (state.count == 0).then(|| self.command.clone())
    }
}

/// Runs commands that wait for nothing more, and in turn those that waited for them.
pub fn start(ready: impl IntoIterator<Item = Arc<Command>>) {
    let mut ready = VecDeque::from_iter(ready);
    while let Some(command) = ready.pop_front() {
        ready.extend(command.run());
    }
}

impl Command {
    /// Returns the commands that have become ready.
    fn run(self: Arc<Self>) -> Vec<Arc<Self>> {
        let Waiting { doomed, work, .. } =
            std::mem::replace(&mut *self.state.lock(), Waiting { count: 0, doomed: false, work: Work::Nothing });
        if doomed {
            drop(work);
            return self.end(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST.code());
        }
        self.event.advance(CL_SUBMITTED);
        match work {
            Work::Nothing => self.perform(|| Ok(())),
            Work::Host(action) | Work::Transfer(_, action) => self.perform(|| {
                action();
                Ok(())
            }),
            Work::Device(action) => {
                process().worker.submit(move || start(self.perform(action)));
                Vec::new()
            }
        }
    }

    fn perform(&self, action: impl FnOnce() -> Result<()>) -> Vec<Arc<Self>> {
        self.event.advance(CL_RUNNING);
        let Err(error) = action() else { return self.end(CL_COMPLETE) };
        self.queue.backlog.lock().failure = Some(error);
        self.end(error.code())
    }

    fn end(&self, status: i32) -> Vec<Arc<Self>> {
        let ready = self.event.advance(status).unwrap_or_default();
        self.queue.backlog.lock().events.remove(&self.number);
        ready
    }
}
