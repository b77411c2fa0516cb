//! The thread that makes every call to the driver, which has no way to wake us and can block.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use lanescope_common::{Driver, Events, Request};
use lanescope_target::{Joining, Result};

use crate::session::Session;

const PATIENCE: Duration = Duration::from_secs(60);
/// The time between polls doubles from the first to the second while nothing happens.
const SHORTEST_REST: Duration = Duration::from_micros(50);
const LONGEST_REST: Duration = Duration::from_millis(10);

pub const DRIVER: Driver = Driver { name: "Intel's driver", remedy: "End the session; `sudo dmesg` may tell why" };

pub struct Worker(lanescope_common::Worker<Request<Session>>);

impl Worker {
    pub fn start(joining: &Joining, events: Events) -> Result<Self> {
        let ((requests, inbox), joining) = (mpsc::channel(), joining.clone());
        let worker = lanescope_common::Worker::new(requests, DRIVER, events.clone());
        let connect = move || Session::start(&joining, events);
        worker.start("level-zero", PATIENCE, connect, move |session| serve(session, &inbox))?;
        Ok(Self(worker))
    }

    pub fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.ask(PATIENCE, request)
    }
}

fn serve(mut session: Session, inbox: &Receiver<Request<Session>>) {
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
