//! The thread that makes every call to the driver, since one can block for seconds.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::time::Duration;

use lanescope_common::{Driver, Events, Request};
use lanescope_target::{Error, Event, Result};
use parking_lot::Mutex;

use super::handshake::{self, Arrival, Link};
use super::library::stay_on_this_processor;
use super::process::Process;
use super::session::{Phase, Session};

pub const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_AT_END: Duration = Duration::from_secs(3);
const WATCH_INTERVAL: Duration = Duration::from_millis(1);

const DRIVER: Driver =
    Driver { name: "the NVIDIA driver", remedy: "End the session, and check that no other debugger uses this GPU" };

enum Message {
    Request(Request<Session>),
    Notification,
    End(Sender<()>),
}

impl From<Request<Session>> for Message {
    fn from(request: Request<Session>) -> Self {
        Self::Request(request)
    }
}

/// The driver has one client in a process, and its callback takes no argument of ours before 13.0.
static CLIENT: Mutex<Option<Sender<Message>>> = Mutex::new(None);

pub extern "C" fn notify(_: *const u8) {
    if let Some(client) = &*CLIENT.lock() {
        client.send(Message::Notification).ok();
    }
}

pub struct Worker(lanescope_common::Worker<Message>);

impl Worker {
    pub fn start(process: Process, arrival: Arrival, devices: Option<Vec<u32>>, events: Events) -> Result<Self> {
        let (messages, inbox) = mpsc::channel();
        match &mut *CLIENT.lock() {
            Some(_) => {
                return Err(Error::Failed(
                    "this server is already debugging a CUDA program, and the driver allows one. Start another server"
                        .into(),
                ));
            }
            free => *free = Some(messages.clone()),
        }
        let worker = Self(lanescope_common::Worker::new(messages, DRIVER, events.clone()));
        let connect = move || connect(process, arrival, devices, events).inspect_err(|_| *CLIENT.lock() = None);
        worker.0.start("cuda", PATIENCE, connect, move |session| serve(session, &inbox))?;
        Ok(worker)
    }

    pub fn ask<T: Send + 'static>(
        &self,
        patience: Duration,
        request: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.ask(patience, request)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let (reply, ended) = mpsc::channel();
        self.0.tell(Message::End(reply));
        ended.recv_timeout(PATIENCE_AT_END).ok();
    }
}

fn connect(process: Process, arrival: Arrival, devices: Option<Vec<u32>>, events: Events) -> Result<Session> {
    stay_on_this_processor();
    let mut session = Session::new(handshake::announce(&process, arrival)?, process, events);
    session.modules.chosen_devices = devices;
    let joined = match arrival {
        Arrival::Early => session.await_program(),
        Arrival::Late => session.finish_attaching(),
    };
    joined.inspect_err(|_| session.give_up())?;
    Ok(session)
}

fn serve(mut session: Session, inbox: &Receiver<Message>) {
    loop {
        session.open_link_when_due();
        let message = match (session.phase, session.link) {
            (Phase::Working, _) => inbox.try_recv(),
            (_, Link::Awaited(_)) => match inbox.recv_timeout(WATCH_INTERVAL) {
                Err(RecvTimeoutError::Timeout) => continue,
                message => message.map_err(|_| TryRecvError::Disconnected),
            },
            _ => inbox.recv().map_err(TryRecvError::from),
        };
        let outcome = match message {
            Ok(Message::Request(request)) => {
                request(&mut session);
                // A stream of requests must not starve the run.
                if session.phase == Phase::Working { session.work() } else { Ok(()) }
            }
            Ok(Message::Notification) => session.on_notification(),
            Err(TryRecvError::Empty) => session.work(),
            Err(TryRecvError::Disconnected) => return,
            Ok(Message::End(reply)) => {
                session.close_link();
                *CLIENT.lock() = None;
                reply.send(()).ok();
                return;
            }
        };
        if let Err(error) = outcome {
            session.fail(&error);
        }
    }
}

impl Session {
    /// A run cannot go on. Every call fails once the program has ended, which is no news.
    fn fail(&mut self, error: &Error) {
        if self.process.is_alive() {
            self.report(error);
            self.stop(Event::Stopped);
        } else {
            self.forget_program();
        }
    }
}
