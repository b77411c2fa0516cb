//! The way to a thread that makes every call to a driver, since one can block for seconds or for good.

use std::cell::Cell;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use lanescope_target::{Error, Event, Result, patience};

use crate::Events;

/// Judges run on the thread, and expressions nest.
const STACK_SIZE: usize = 8 << 20;
const BETWEEN_CHECKPOINTS: Duration = Duration::from_millis(50);

/// Work on the state `S` that the thread owns.
pub type Request<S> = Box<dyn FnOnce(&mut S) + Send>;

/// `M` is what the thread receives. Once it has let a request time out, every later one fails at once.
/// The user is told so, as some questions have no way to fail, and get an empty answer from then on.
///
/// The wait for an answer may be given up. The request is then still carried out, and later ones queue behind it.
pub struct Worker<M> {
    messages: Sender<M>,
    driver: Driver,
    events: Events,
    is_stuck: Cell<bool>,
    /// When the requests that have not been answered are overdue.
    due: Cell<Option<Instant>>,
}

/// What the user is told of it.
pub struct Driver {
    pub name: &'static str,
    /// For when no answer comes.
    pub remedy: &'static str,
}

impl<M> Worker<M> {
    pub fn new(messages: Sender<M>, driver: Driver, events: Events) -> Self {
        Self { messages, driver, events, is_stuck: Cell::new(false), due: Cell::new(None) }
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
        // A driver that has been joined must also be left, which takes the state.
        patience::regardless(|| self.wait(&started, patience))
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
            return Err(self.silence());
        }
        let (reply, answer) = mpsc::channel();
        let request: Request<S> = Box::new(move |state| drop(reply.send(request(state))));
        self.tell(request.into());
        self.wait(&answer, patience)
    }

    fn wait<T>(&self, answer: &Receiver<Result<T>>, patience: Duration) -> Result<T> {
        let _awaiting = patience::awaiting(self.driver.name);
        // A request behind a dump that was given up has as long as the dump.
        let own = Instant::now() + patience;
        let due = self.due.get().map_or(own, |earlier| earlier.max(own));
        self.due.set(Some(due));
        loop {
            match answer.recv_timeout(BETWEEN_CHECKPOINTS) {
                Ok(answer) => {
                    self.due.set(None);
                    return answer;
                }
                Err(RecvTimeoutError::Disconnected) => return Err(self.silence()),
                Err(RecvTimeoutError::Timeout) if Instant::now() > due => {
                    self.is_stuck.set(true);
                    self.say(format!("Nothing more can be read from the GPU: {}.", self.silence()));
                    return Err(self.silence());
                }
                Err(RecvTimeoutError::Timeout) if patience::is_given_up() => {
                    self.say(format!("Whatever needs the GPU is waiting for {} to end a call.", self.driver.name));
                    patience::checkpoint();
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    fn say(&self, text: String) {
        self.events.send(Event::Notice(text));
    }

    fn silence(&self) -> Error {
        Error::Failed(format!("{} does not answer. {}", self.driver.name, self.driver.remedy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVER: Duration = Duration::from_secs(3600);

    #[test]
    fn after_one_request_has_timed_out_no_other_is_sent() {
        let (messages, inbox) = mpsc::channel::<Request<u32>>();
        let events = Events::new(std::task::Waker::noop().clone());
        let worker = Worker::new(messages, Driver { name: "it", remedy: "Leave" }, events.clone());
        let serve = move |mut count| inbox.iter().for_each(|request| request(&mut count));
        worker.start("test", EVER, || Ok(7), serve).unwrap();
        assert_eq!(worker.ask(EVER, |count: &mut u32| Ok(*count)), Ok(7));

        let (release, blocked) = mpsc::channel::<()>();
        let silent = Err(Error::Failed("it does not answer. Leave".into()));
        assert_eq!(worker.ask(Duration::ZERO, move |_: &mut u32| Ok(blocked.iter().count())), silent);
        drop(release);
        assert_eq!(worker.ask(EVER, |_: &mut u32| Ok(0)), silent);
        assert!(matches!(events.poll(), Some(Event::Notice(text)) if text.ends_with("Leave.")));
        assert!(events.poll().is_none());
    }

    /// It lets the blocked request end when it is asked for the second time.
    struct Releasing(std::sync::Mutex<Vec<Sender<()>>>);

    impl patience::Owner for Releasing {
        fn gives_up(&self) -> bool {
            self.0.lock().unwrap().pop();
            false
        }
    }

    struct Impatient;

    impl patience::Owner for Impatient {
        fn gives_up(&self) -> bool {
            true
        }
    }

    #[test]
    fn a_request_behind_one_that_was_given_up_has_its_patience() {
        let (messages, inbox) = mpsc::channel::<Request<u32>>();
        let events = Events::new(std::task::Waker::noop().clone());
        let worker = Worker::new(messages, Driver { name: "it", remedy: "Leave" }, events);
        worker.start("test", EVER, || Ok(7), move |mut count| inbox.iter().for_each(|it| it(&mut count))).unwrap();
        let (release, blocked) = mpsc::channel::<()>();
        let long = || worker.ask(EVER, move |_: &mut u32| Ok(blocked.iter().count()));
        assert_eq!(patience::attempt(std::sync::Arc::new(Impatient), long), None);
        let owner = std::sync::Arc::new(Releasing(vec![release.clone(), release].into()));
        assert_eq!(patience::attempt(owner, || worker.ask(Duration::ZERO, |count: &mut u32| Ok(*count))), Some(Ok(7)));
    }
}
