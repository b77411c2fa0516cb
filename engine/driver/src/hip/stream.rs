//! Streams and events.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::error::{Code, Result};
use super::ffi::Out;
use super::queue::{self, Ticket};
use super::runtime;
use crate::os;

/// The null, legacy and per-thread streams have handles up to this one.
const LAST_DEFAULT: u64 = 2;
const DISABLE_TIMING: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Stream(u64);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
struct Event(u64);

/// Handles are never used again, so a stale one is always refused.
#[derive(Default)]
pub struct Streams {
    made: u64,
    streams: HashMap<Stream, StreamState>,
    events: HashMap<Event, EventState>,
}

#[derive(Clone, Copy, Default)]
struct StreamState {
    flags: u32,
    latest: Ticket,
}

#[derive(Clone, Default)]
struct EventState {
    flags: u32,
    ticket: Ticket,
    /// When its latest record was reached, in nanoseconds.
    time: Option<Arc<OnceLock<u64>>>,
}

impl Streams {
    fn handle(&mut self) -> u64 {
        self.made += 1;
        LAST_DEFAULT + self.made
    }
}

impl Stream {
    fn state(self) -> Result<StreamState> {
        if self.0 <= LAST_DEFAULT {
            return Ok(StreamState { flags: 0, latest: queue::latest() });
        }
        let found = runtime().streams.lock().streams.get(&self).copied();
        found.ok_or_else(|| Code::InvalidHandle.because("the stream was destroyed, or never created"))
    }

    pub fn check(self) -> Result {
        self.state().map(drop)
    }

    pub fn submit(self, job: impl FnOnce() -> Result + Send + 'static) -> Result<Ticket> {
        self.check()?;
        let ticket = queue::submit(job)?;
        runtime().streams.lock().streams.entry(self).and_modify(|stream| stream.latest = stream.latest.max(ticket));
        Ok(ticket)
    }

    pub fn enqueue(self, job: impl FnOnce() + Send + 'static) -> Result<Ticket> {
        self.submit(|| {
            job();
            Ok(())
        })
    }
}

impl Event {
    fn state(self) -> Result<EventState> {
        let found = runtime().streams.lock().events.get(&self).cloned();
        found.ok_or_else(|| Code::InvalidHandle.because("the event was destroyed, or never created"))
    }

    fn time(self) -> Result<u64> {
        let state = self.state()?;
        Code::InvalidHandle
            .unless(state.flags & DISABLE_TIMING == 0, "the event was created with hipEventDisableTiming")?;
        let time = state.time.ok_or_else(|| Code::InvalidHandle.because("the event was never recorded"))?;
        queue::query(state.ticket)?;
        time.get().copied().ok_or(Code::NotReady.into())
    }
}

fn create_stream(out: Out<Stream>, flags: u32) -> Result {
    let stream = Stream(runtime().streams.lock().handle());
    out.put(stream)?;
    runtime().streams.lock().streams.insert(stream, StreamState { flags, latest: Ticket::default() });
    Ok(())
}

fn create_event(out: Out<Event>, flags: u32) -> Result {
    let event = Event(runtime().streams.lock().handle());
    out.put(event)?;
    runtime().streams.lock().events.insert(event, EventState { flags, ..EventState::default() });
    Ok(())
}

fn callable<F>(function: Option<F>) -> Result<F> {
    function.ok_or_else(|| Code::InvalidValue.because("the function is null"))
}

api! {
    fn hipStreamCreate(out: Out<Stream>) {
        create_stream(out, 0)
    }

    fn hipStreamCreateWithFlags(out: Out<Stream>, flags: u32) {
        create_stream(out, flags)
    }

    fn hipStreamCreateWithPriority(out: Out<Stream>, flags: u32, _priority: i32) {
        create_stream(out, flags)
    }

    fn hipStreamDestroy(stream: Stream) {
        let found = runtime().streams.lock().streams.remove(&stream);
        Code::InvalidHandle.unless(found.is_some(), "the stream was destroyed already, or never created")
    }

    fn hipStreamGetFlags | hipStreamGetFlags_spt(stream: Stream, out: Out<u32>) {
        out.put(stream.state()?.flags)
    }

    fn hipStreamGetPriority | hipStreamGetPriority_spt(stream: Stream, out: Out<i32>) {
        stream.check().and_then(|()| out.put(0))
    }

    fn hipStreamIsCapturing | hipStreamIsCapturing_spt(stream: Stream, status: Out<i32>) {
        stream.check().and_then(|()| status.put(0))
    }

    fn hipStreamQuery | hipStreamQuery_spt(stream: Stream) {
        queue::query(stream.state()?.latest)
    }

    fn hipStreamSynchronize | hipStreamSynchronize_spt(stream: Stream) {
        queue::wait(stream.state()?.latest)
    }

    fn hipStreamWaitEvent | hipStreamWaitEvent_spt(stream: Stream, event: Event, _flags: u32) {
        event.state()?;
        stream.enqueue(|| ()).map(drop)
    }

    fn hipStreamAddCallback | hipStreamAddCallback_spt(
        stream: Stream,
        function: Option<extern "C" fn(Stream, i32, usize)>,
        data: usize,
        _flags: u32,
    ) {
        let function = callable(function)?;
        stream.enqueue(move || function(stream, 0, data)).map(drop)
    }

    fn hipLaunchHostFunc | hipLaunchHostFunc_spt(stream: Stream, function: Option<extern "C" fn(usize)>, data: usize) {
        let function = callable(function)?;
        stream.enqueue(move || function(data)).map(drop)
    }

    fn hipEventCreate(out: Out<Event>) {
        create_event(out, 0)
    }

    fn hipEventCreateWithFlags(out: Out<Event>, flags: u32) {
        create_event(out, flags)
    }

    fn hipEventDestroy(event: Event) {
        event.state()?;
        runtime().streams.lock().events.remove(&event);
        Ok(())
    }

    fn hipEventRecord | hipEventRecord_spt(event: Event, stream: Stream) {
        let (flags, time) = (event.state()?.flags, Arc::new(OnceLock::new()));
        let clock = time.clone();
        let ticket = stream.enqueue(move || _ = clock.set(os::nanoseconds()))?;
        runtime().streams.lock().events.insert(event, EventState { flags, ticket, time: Some(time) });
        Ok(())
    }

    fn hipEventQuery(event: Event) {
        queue::query(event.state()?.ticket)
    }

    fn hipEventSynchronize(event: Event) {
        queue::wait(event.state()?.ticket)
    }

    fn hipEventElapsedTime(milliseconds: Out<f32>, start: Event, end: Event) {
        milliseconds.put(end.time()?.wrapping_sub(start.time()?) as i64 as f32 / 1e6)
    }
}
