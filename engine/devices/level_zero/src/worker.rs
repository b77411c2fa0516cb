//! The thread that makes every call to the driver, which has no way to wake us and can block.

use std::cell::Cell;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use lanescope_target::{Error, Joining, Result};

use crate::session::{Events, Session};

const PATIENCE: Duration = Duration::from_secs(60);
/// The time between polls doubles from the first to the second while nothing happens.
const SHORTEST_REST: Duration = Duration::from_micros(50);
const LONGEST_REST: Duration = Duration::from_millis(10);

type Request = Box<dyn FnOnce(&mut Session) + Send>;

pub struct Worker {
    requests: Sender<Request>,
    is_stuck: Cell<bool>,
}

impl Worker {
    pub fn start(joining: &Joining, events: Events) -> Result<Self> {
        let ((requests, inbox), (report, started), joining) = (mpsc::channel(), mpsc::channel(), joining.clone());
        let serve = move || {
            let session = Session::start(&joining, events);
            report.send(session.as_ref().map(drop).map_err(Error::clone)).ok();
            if let Ok(session) = session {
                serve(session, &inbox);
            }
        };
        // Judges run here, and expressions nest.
        let thread = std::thread::Builder::new().name("level-zero".into()).stack_size(8 << 20).spawn(serve);
        thread.map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))?;
        let worker = Self { requests, is_stuck: Cell::new(false) };
        worker.wait(&started).map(|()| worker)
    }

    pub fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        let request: Request = Box::new(move |session| drop(reply.send(request(session))));
        Some(request).filter(|_| !self.is_stuck.get()).map(|request| self.requests.send(request));
        self.wait(&answer)
    }

    fn wait<T>(&self, answer: &Receiver<Result<T>>) -> Result<T> {
        answer.recv_timeout(PATIENCE).map_err(|_| {
            self.is_stuck.set(true);
            Error::Failed("Intel's driver does not answer. End the session; `sudo dmesg` may tell why".into())
        })?
    }
}

fn serve(mut session: Session, inbox: &Receiver<Request>) {
    let mut rest = SHORTEST_REST;
    loop {
        match inbox.recv_timeout(rest) {
            Ok(request) => {
                request(&mut session);
                if !session.is_running {
                    continue;
                }
                rest = Duration::ZERO;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        rest = match session.work() {
            Ok(true) => Duration::ZERO,
            Ok(false) => (rest * 2).clamp(SHORTEST_REST, LONGEST_REST),
            Err(error) => {
                session.fail(&error);
                LONGEST_REST
            }
        };
    }
}
