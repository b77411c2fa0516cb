//! The one queue behind all streams. Work runs in the order of its submission, which keeps every order that streams
//! and events can ask for.

use super::error::{Code, Result};
use super::runtime;
use crate::process::process;

/// A place in the queue. The default has always been reached.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Default)]
pub struct Queue {
    submitted: Ticket,
    completed: Ticket,
    /// After a kernel has failed, nothing more runs until the device is reset.
    fault: Option<Code>,
}

impl Queue {
    fn health(&self) -> Result {
        self.fault.map_or(Ok(()), |code| Err(code.into()))
    }
}

pub fn submit(job: impl FnOnce() -> Result + Send + 'static) -> Result<Ticket> {
    let worker = &process().worker;
    worker.start().map_err(|error| Code::OutOfMemory.because(format!("cannot start a thread: {error}")))?;
    let mut queue = runtime().queue.lock();
    queue.health()?;
    queue.submitted.0 += 1;
    worker.submit(|| {
        let health = runtime().queue.lock().health();
        let fault = health.and_then(|()| job()).err().map(|error| error.report("A kernel"));
        let mut queue = runtime().queue.lock();
        (queue.completed.0, queue.fault) = (queue.completed.0 + 1, fault);
        runtime().queue.notify();
    });
    Ok(queue.submitted)
}

pub fn latest() -> Ticket {
    runtime().queue.lock().submitted
}

pub fn wait(ticket: Ticket) -> Result {
    runtime().queue.lock_when(|queue| queue.completed >= ticket).health()
}

pub fn drain() -> Result {
    wait(latest())
}

pub fn query(ticket: Ticket) -> Result {
    let queue = runtime().queue.lock();
    queue.health()?;
    if queue.completed >= ticket { Ok(()) } else { Err(Code::NotReady.into()) }
}

pub fn reset() {
    runtime().queue.lock_when(|queue| queue.completed == queue.submitted).fault = None;
}
