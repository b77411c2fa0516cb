//! Long work: it shows as progress if it lasts, and it can be cancelled from the reading thread.

mod deputy;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use lanescope_engine::target::patience;
use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::json;

use super::Result;
use crate::protocol::{CANCELLED, Incoming, Seq};
use crate::transport::Outbox;
pub use deputy::Stake;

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
    /// False while nothing asks the work to end, which spares the threads of an index the lock.
    is_disturbed: AtomicBool,
    has_disturbance: Condvar,
}

#[derive(Default)]
struct State {
    work: Option<Work>,
    last_id: u64,
    last_began: Option<Instant>,
    /// In their order, from the one in hand.
    requests: VecDeque<Request>,
    /// Requests for which a `cancel` is on its way to the server.
    cancelled: HashSet<Seq>,
    /// How many urgent requests are on their way. The end of the input is one for good.
    urgent: usize,
    /// When `disconnect` or the end of the input came.
    left: Option<Instant>,
    spares_program: bool,
    stake: Stake,
}

struct Request {
    seq: Seq,
    command: String,
    heard: Instant,
    /// The request that a `cancel` names.
    target: Option<Seq>,
    /// By the deputy.
    is_answered: bool,
}

struct Work {
    title: &'static str,
    request: Option<Seq>,
    kind: Kind,
    began: Instant,
    is_shown: bool,
    is_cancelled: bool,
}

/// What makes work unwind at a checkpoint. All of it does when the client leaves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Its `cancel` or an urgent request, until it first changes something.
    Reading,
    /// Its `cancel`, until then. A `pause` must not cost the user a breakpoint.
    Binding,
    /// Its `cancel`, since ending the run undoes it.
    Starting,
    Changing,
}

impl Kind {
    fn of(command: &str) -> Self {
        match command {
            "launch" | "attach" | "restart" => Self::Starting,
            "setBreakpoints" | "setFunctionBreakpoints" | "setInstructionBreakpoints" => Self::Binding,
            "stackTrace" | "scopes" | "variables" | "evaluate" | "completions" | "exceptionInfo" => Self::Reading,
            "setVariable" | "setExpression" | "readMemory" | "writeMemory" | "disassemble" => Self::Reading,
            "source" | "loadedSources" | "modules" | "breakpointLocations" => Self::Reading,
            "stepInTargets" | "gotoTargets" | "dataBreakpointInfo" => Self::Reading,
            "lanescope/devices" | "lanescope/waves" | "lanescope/focus" => Self::Reading,
            "lanescope/laneWatch" | "lanescope/setLaneValue" | "lanescope/picture" => Self::Reading,
            _ => Self::Changing,
        }
    }
}

/// The work ends when this is dropped.
pub struct Task(Progress);

impl Progress {
    pub fn new(outbox: Outbox) -> Self {
        let (state, has_work, is_disturbed, has_disturbance) = Default::default();
        Self(Arc::new(Shared { outbox, state, has_work, is_disturbed, has_disturbance }))
    }

    /// Starts sending progress events, for the rest of the process's life.
    pub fn show(&self) {
        let shared = self.0.clone();
        std::thread::spawn(move || shared.watch());
    }

    pub fn begin_request(&self, seq: Seq, command: &str) -> Task {
        self.0.state.lock().urgent -= usize::from(URGENT.contains(&command));
        let kind = Kind::of(command);
        let title = match kind {
            Kind::Starting => "Loading the program",
            _ if kind == Kind::Binding || command == "loadedSources" => READING,
            _ => "Reading the program's state",
        };
        self.begin(title, Some(seq), kind)
    }

    /// Follows each request. Returns whether its answer is still owed.
    pub fn end_request(&self) -> bool {
        self.0.state.lock().requests.pop_front().is_none_or(|request| !request.is_answered)
    }

    /// For taking in what the program has done, which may be to load a library.
    pub fn begin_events(&self) -> Task {
        self.begin(READING, None, Kind::Changing)
    }

    fn begin(&self, title: &'static str, request: Option<Seq>, kind: Kind) -> Task {
        let (mut state, began) = (self.0.state.lock(), Instant::now());
        let is_cancelled = request.is_some_and(|seq| state.cancelled.contains(&seq));
        (state.last_id, state.last_began) = (state.last_id + 1, Some(began));
        state.work = Some(Work { title, request, kind, began, is_shown: false, is_cancelled });
        self.0.is_disturbed.store(state.is_disturbed(), Ordering::Relaxed);
        self.0.has_work.notify_one();
        Task(self.clone())
    }

    /// Runs a part of the work in hand. `None` if it was given up at a checkpoint.
    pub fn attempt<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        patience::attempt(self.0.clone(), work)
    }

    /// Whether `disconnect` or the end of the input is on its way.
    pub fn is_leaving(&self) -> bool {
        self.0.state.lock().left.is_some()
    }

    /// Long work asks this between its chunks. Once it holds, the work counts as cancelled.
    pub fn must_end(&self) -> bool {
        self.0.state.lock().must_end()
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
        let (state, heard) = (&mut *self.0.state.lock(), Instant::now());
        match message {
            Some(Incoming::Request { seq, command, arguments }) => {
                let target = (command == "cancel").then(|| state.cancel(arguments)).flatten();
                state.urgent += usize::from(URGENT.contains(&command.as_str()));
                if command == "disconnect" && state.left.is_none() {
                    state.left = Some(heard);
                    state.spares_program = arguments["terminateDebuggee"] == false;
                }
                state.requests.push_back(Request {
                    seq: *seq,
                    command: command.clone(),
                    heard,
                    target,
                    is_answered: false,
                });
            }
            Some(_) => {}
            None => (state.urgent, state.left) = (state.urgent + 1, state.left.or(Some(heard))),
        }
        if state.is_disturbed() {
            self.0.is_disturbed.store(true, Ordering::Relaxed);
            self.0.has_disturbance.notify_one();
        }
    }

    /// The `cancel` for this request has reached the server, so the request itself has been dealt with.
    pub fn settle(&self, request: Seq) {
        self.0.state.lock().cancelled.remove(&request);
    }
}

impl State {
    /// Returns the request that is meant.
    fn cancel(&mut self, arguments: &serde_json::Value) -> Option<Seq> {
        let request = arguments["requestId"].as_i64();
        self.cancelled.extend(request);
        let names_progress = arguments["progressId"].as_str() == Some(&self.last_id.to_string());
        let work = self.work.as_mut().filter(|work| names_progress || request.is_some() && request == work.request);
        work.map_or(request, |work| {
            work.is_cancelled = true;
            work.request
        })
    }

    fn is_disturbed(&self) -> bool {
        self.urgent > 0 || !self.cancelled.is_empty() || self.work.as_ref().is_some_and(|work| work.is_cancelled)
    }

    fn must_end(&mut self) -> bool {
        let Some(work) = &mut self.work else { return false };
        work.is_cancelled |= self.urgent > 0 && work.began.elapsed() > PATIENCE;
        work.is_cancelled
    }

    fn gives_up(&mut self) -> bool {
        let Some(work) = &self.work else { return false };
        match work.kind {
            _ if self.left.is_some() && work.began.elapsed() > PATIENCE => self.must_end(),
            Kind::Reading => self.must_end(),
            Kind::Binding | Kind::Starting => work.is_cancelled,
            Kind::Changing => false,
        }
    }
}

impl patience::Owner for Shared {
    fn gives_up(&self) -> bool {
        self.is_disturbed.load(Ordering::Relaxed) && self.state.lock().gives_up()
    }

    fn allows_changes(&self) -> bool {
        let state = &mut *self.state.lock();
        if !state.work.as_ref().is_some_and(|work| matches!(work.kind, Kind::Reading | Kind::Binding)) {
            return true;
        }
        let is_wanted = !state.gives_up();
        state.work.iter_mut().filter(|_| is_wanted).for_each(|work| work.kind = Kind::Changing);
        is_wanted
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
                // The work only waits for the client, and this lock must not.
                Some(_) if self.outbox.is_full() => MutexGuard::unlocked(&mut state, || std::thread::sleep(PATIENCE)),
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
