//! Long work: it shows as progress if it lasts, and it can be cancelled from the reading thread.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::json;

use super::Result;
use crate::protocol::{CANCELLED, Incoming, Seq};
use crate::transport::Outbox;

/// Work that ends sooner shows nothing, and gives way only to its own `cancel`.
const PATIENCE: Duration = Duration::from_millis(500);
/// Long work gives way to these.
const URGENT: [&str; 4] = ["pause", "terminate", "restart", "disconnect"];
const READING: &str = "Reading debug info";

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
    /// How many urgent requests are on their way. The end of the input is one for good.
    urgent: usize,
}

struct Work {
    title: &'static str,
    request: Option<Seq>,
    can_be_cancelled: bool,
    began: Instant,
    is_shown: bool,
    is_cancelled: bool,
}

/// The work ends when this is dropped.
pub struct Task(Progress);

impl Progress {
    pub fn new(outbox: Outbox) -> Self {
        Self(Arc::new(Shared { outbox, state: Mutex::default(), has_work: Condvar::new() }))
    }

    /// Starts sending progress events, for the rest of the process's life.
    pub fn show(&self) {
        let shared = self.0.clone();
        std::thread::spawn(move || shared.watch());
    }

    pub fn begin_request(&self, seq: Seq, command: &str) -> Task {
        self.0.state.lock().urgent -= usize::from(URGENT.contains(&command));
        match command {
            "launch" | "attach" | "restart" => self.begin("Loading the program", Some(seq), true),
            "setBreakpoints" | "setFunctionBreakpoints" | "loadedSources" => self.begin(READING, Some(seq), false),
            _ => self.begin("Reading the program's state", Some(seq), true),
        }
    }

    /// For taking in what the program has done, which may be to load a library.
    pub fn begin_events(&self) -> Task {
        self.begin(READING, None, false)
    }

    fn begin(&self, title: &'static str, request: Option<Seq>, can_be_cancelled: bool) -> Task {
        let mut state = self.0.state.lock();
        let is_cancelled = request.is_some_and(|seq| state.cancelled.contains(&seq));
        state.last_id += 1;
        state.work =
            Some(Work { title, request, can_be_cancelled, began: Instant::now(), is_shown: false, is_cancelled });
        self.0.has_work.notify_one();
        Task(self.clone())
    }

    /// Long work asks this between its chunks. Once it holds, the work counts as cancelled.
    pub fn must_end(&self) -> bool {
        let State { work: Some(work), urgent, .. } = &mut *self.0.state.lock() else { return false };
        work.is_cancelled |= *urgent > 0 && work.began.elapsed() > PATIENCE;
        work.is_cancelled
    }

    /// Fails if the work [must end](Self::must_end).
    pub fn check(&self) -> Result<()> {
        if self.must_end() { Err(CANCELLED.into()) } else { Ok(()) }
    }

    /// Fails if the work has been cancelled, but not for an urgent request that only waits.
    pub fn ensure_wanted(&self) -> Result<()> {
        let is_cancelled = self.0.state.lock().work.as_ref().is_some_and(|work| work.is_cancelled);
        if is_cancelled { Err(CANCELLED.into()) } else { Ok(()) }
    }

    /// Sees each message as it is read, ahead of the server. `None` is the end of the input.
    pub fn overhear(&self, message: Option<&Incoming>) {
        let state = &mut *self.0.state.lock();
        match message {
            Some(Incoming::Request { command, arguments, .. }) if command == "cancel" => {
                let request = arguments["requestId"].as_i64();
                state.cancelled.extend(request);
                let names_progress = arguments["progressId"].as_str() == Some(&state.last_id.to_string());
                if let Some(work) = &mut state.work {
                    work.is_cancelled |= names_progress || request.is_some() && request == work.request;
                }
            }
            Some(Incoming::Request { command, .. }) => state.urgent += usize::from(URGENT.contains(&command.as_str())),
            Some(_) => {}
            None => state.urgent += 1,
        }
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
                    let mut body = json!({"progressId": id.to_string(), "title": work.title, "cancellable": work.can_be_cancelled});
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
