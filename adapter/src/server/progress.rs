//! Long work: it shows as progress if it lasts, and it can be cancelled from the reading thread.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::json;

use super::Result;
use crate::protocol::{Incoming, Seq};
use crate::transport::Outbox;

/// Work that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Progress(Arc<Shared>);

struct Shared {
    outbox: Outbox,
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    work: Option<Work>,
    last_id: u64,
    /// Requests for which a `cancel` is on its way to the server.
    cancelled: HashSet<Seq>,
}

struct Work {
    title: &'static str,
    request: Option<Seq>,
    began: Instant,
    is_shown: bool,
    is_cancelled: bool,
}

/// The work ends when this is dropped.
pub struct Task(Progress);

pub fn title(command: &str) -> &'static str {
    match command {
        "launch" | "attach" | "restart" => "Loading the program",
        "setBreakpoints" | "setFunctionBreakpoints" | "stackTrace" | "loadedSources" => "Reading debug info",
        _ => "Reading the program's state",
    }
}

impl Progress {
    pub fn new(outbox: Outbox) -> Self {
        Self(Arc::new(Shared { outbox, state: Mutex::default(), has_work: Condvar::new() }))
    }

    /// Starts sending progress events, for the rest of the process's life.
    pub fn show(&self) {
        let shared = self.0.clone();
        std::thread::spawn(move || shared.watch());
    }

    pub fn begin(&self, title: &'static str, request: Option<Seq>) -> Task {
        let mut state = self.0.state.lock();
        let is_cancelled = request.is_some_and(|seq| state.cancelled.contains(&seq));
        state.last_id += 1;
        state.work = Some(Work { title, request, began: Instant::now(), is_shown: false, is_cancelled });
        self.0.has_work.notify_one();
        Task(self.clone())
    }

    /// Long work calls this between its chunks.
    pub fn check(&self) -> Result<()> {
        // The protocol fixes this message.
        if self.0.state.lock().work.as_ref().is_some_and(|work| work.is_cancelled) {
            Err("cancelled".into())
        } else {
            Ok(())
        }
    }

    /// Sees each message as it is read, ahead of the server. `None` is the end of the input.
    pub fn overhear(&self, message: Option<&Incoming>) {
        let state = &mut *self.0.state.lock();
        let running = state.work.as_ref().and_then(|work| work.request);
        let ends_work = match message {
            Some(Incoming::Request { command, arguments, .. }) if command == "cancel" => {
                let request = arguments["requestId"].as_i64();
                state.cancelled.extend(request);
                request.is_some() && request == running
                    || arguments["progressId"].as_str() == Some(&state.last_id.to_string())
            }
            Some(Incoming::Request { command, .. }) if command == "disconnect" => self.is_long(state),
            None => self.is_long(state),
            Some(_) => false,
        };
        state.work.iter_mut().for_each(|work| work.is_cancelled |= ends_work);
    }

    fn is_long(&self, state: &State) -> bool {
        state.work.as_ref().is_some_and(|work| work.began.elapsed() > PATIENCE)
    }

    /// The `cancel` for this request has reached the server, so the request itself has been dealt with.
    pub fn settle(&self, request: Seq) {
        self.0.state.lock().cancelled.remove(&request);
    }
}

impl Shared {
    fn watch(&self) {
        let mut state = self.state.lock();
        let mut last_seen = 0;
        loop {
            let id = state.last_id;
            let is_busy = std::mem::replace(&mut last_seen, id) != id;
            match state.work.as_mut().filter(|work| !work.is_shown) {
                // Short tasks come in floods, and to be woken for each would slow them.
                None if is_busy => MutexGuard::unlocked(&mut state, || std::thread::sleep(PATIENCE)),
                None => self.has_work.wait(&mut state),
                Some(work) if work.began.elapsed() < PATIENCE => {
                    let rest = PATIENCE.saturating_sub(work.began.elapsed());
                    MutexGuard::unlocked(&mut state, || std::thread::sleep(rest));
                }
                Some(work) => {
                    work.is_shown = true;
                    let mut body = json!({"progressId": id.to_string(), "title": work.title, "cancellable": work.request.is_some()});
                    work.request.into_iter().for_each(|request| body["requestId"] = request.into());
                    self.outbox.event("progressStart", body);
                }
            }
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let mut state = self.0.0.state.lock();
        if state.work.take().is_some_and(|work| work.is_shown) {
            self.0.0.outbox.event("progressEnd", json!({"progressId": state.last_id.to_string()}));
        }
    }
}
