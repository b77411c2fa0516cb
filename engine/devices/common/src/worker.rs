//! The way to a thread that makes every call to a driver, since one can block for seconds or for good.

use std::cell::Cell;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use lanescope_target::{Error, Event, Result};

use crate::Events;

/// Judges run on the thread, and expressions nest.
const STACK_SIZE: usize = 8 << 20;

/// Work on the state `S` that the thread owns.
pub type Request<S> = Box<dyn FnOnce(&mut S) + Send>;

/// `M` is what the thread receives. Once it has let a request time out, every later one fails at once.
/// The user is told so, as some questions have no way to fail, and get an empty answer from then on.
pub struct Worker<M> {
    messages: Sender<M>,
    /// What the user is told when no answer comes.
    silence: &'static str,
    events: Events,
    is_stuck: Cell<bool>,
}

impl<M> Worker<M> {
    pub fn new(messages: Sender<M>, silence: &'static str, events: Events) -> Self {
        Self { messages, silence, events, is_stuck: Cell::new(false) }
    }

    /// Starts the thread, and returns once `connect` has made its state there.
    pub fn start<S>(
        &self,
        name: &str,
        patience: Duration,
        connect: impl FnOnce() -> Result<S> + Send + 'static,
        serve: impl FnOnce(S) + Send + 'static,
    ) -> Result<()> {
        let (report, started) = mpsc::channel();
        let run = move || {
            let state = connect();
            report.send(state.as_ref().map(drop).map_err(Error::clone)).ok();
            state.map(serve).ok();
        };
        let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_SIZE).spawn(run);
        thread.map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))?;
        self.wait(&started, patience)
    }

    /// Does not wait. A thread that has ended misses it.
    pub fn tell(&self, message: M) {
        self.messages.send(message).ok();
    }

    pub fn ask<S, T: Send + 'static>(
        &self,
        patience: Duration,
        request: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
    ) -> Result<T>
    where
        M: From<Request<S>>,
    {
        if self.is_stuck.get() {
            return Err(Error::Failed(self.silence.into()));
        }
        let (reply, answer) = mpsc::channel();
        let request: Request<S> = Box::new(move |state| drop(reply.send(request(state))));
        self.tell(request.into());
        self.wait(&answer, patience)
    }

    fn wait<T>(&self, answer: &Receiver<Result<T>>, patience: Duration) -> Result<T> {
        answer.recv_timeout(patience).map_err(|why| {
            if why == RecvTimeoutError::Timeout {
                self.is_stuck.set(true);
                self.events.send(Event::Notice(format!("Nothing more can be read from the GPU: {}.", self.silence)));
            }
            Error::Failed(self.silence.into())
        })?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVER: Duration = Duration::MAX;

    #[test]
    fn after_one_request_has_timed_out_no_other_is_sent() {
        let (messages, inbox) = mpsc::channel::<Request<u32>>();
        let events = Events::new(std::task::Waker::noop().clone());
        let worker = Worker::new(messages, "silent", events.clone());
        let serve = move |mut count| inbox.iter().for_each(|request| request(&mut count));
        worker.start("test", EVER, || Ok(7), serve).unwrap();
        assert_eq!(worker.ask(EVER, |count: &mut u32| Ok(*count)), Ok(7));

        let (release, blocked) = mpsc::channel::<()>();
        let silent = Err(Error::Failed("silent".into()));
        assert_eq!(worker.ask(Duration::ZERO, move |_: &mut u32| Ok(blocked.iter().count())), silent);
        drop(release);
        assert_eq!(worker.ask(EVER, |_: &mut u32| Ok(0)), silent);
        assert!(matches!(events.poll(), Some(Event::Notice(text)) if text.ends_with("silent.")));
        assert!(events.poll().is_none());
    }
}
