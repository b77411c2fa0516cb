//! A running program's GPUs.
//!
//! The library stops and resumes single waves, and tells of each stop by an event. So all is done in rounds, on the
//! session's thread: hold the queues, take the events, judge the waves that have stopped, and set off those that go on.

mod control;
mod events;
mod moves;
mod notifier;
mod run;
mod step;
mod traps;
mod watches;

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use lanescope_target::{Cause, Error, Event, Finding, FindingKind, LaneMask, Pc, Result, WaveId, patience};

use self::moves::Move;
use self::notifier::Notifier;
use self::step::Step;
use self::traps::Traps;
use self::watches::Watches;
use crate::api::{Handle, Status, Subject, take_warnings};
use crate::dump;
use crate::state::State;

const LOST_COUNT: &str =
    "More kernels were launched between two stops than a queue remembers, so `$dispatch` counts too few.";
const UNPLACED: &str = "Some waves began before the debugger came, so their work-items' ids are not known. To attach with \
                        ids, start the program with HSA_ENABLE_DEBUG=1.";

enum Mode {
    Halted,
    Free,
    /// A wave has a cause, and the others have until then to come to a trap too.
    Gathering(Instant),
    Following(Step),
}

pub struct Live {
    pub state: State,
    notifier: Notifier,
    mode: Mode,
    reports: VecDeque<Event>,
    /// For each report that the engine has yet to acknowledge, the library's event that waits for it.
    awaited: VecDeque<Option<Handle>>,
    host_traps: Vec<Pc>,
    traps: Traps,
    watches: Watches,
    /// The known waves that are not stopped. Those that end do so in silence, and stay here until the next listing.
    moves: BTreeMap<WaveId, Move>,
    /// The stopped waves that have yet to be looked at, with their reasons.
    arrivals: BTreeMap<WaveId, u32>,
    /// The waves that pass a trap where they stand.
    judged: HashSet<WaveId>,
    /// The waves that wait for a buffer in which to step over a trap.
    starved: BTreeSet<WaveId>,
    /// What the runtime is told when a wave that has faulted goes on.
    exceptions: BTreeMap<WaveId, u32>,
    parked: HashSet<WaveId>,
    /// The event that ends this run, once something has called for one.
    ending: Option<Event>,
    holds_new_waves: bool,
    /// Whether there may be waves that are not known.
    has_strangers: bool,
    is_precise: bool,
    /// What has been said, and is said only once.
    said: HashSet<String>,
}

impl Live {
    pub fn new(state: State, waker: Waker) -> Result<Self> {
        let notifier = Notifier::start(state.process.notifier()?, waker);
        let is_done = |answer| match answer {
            Err(Status::NOT_SUPPORTED) => Ok(false),
            other => other.map(|()| true),
        };
        is_done(state.process.make_arithmetic_precise())?;
        let mut live = Self {
            is_precise: is_done(state.process.make_memory_precise())?,
            state,
            notifier: notifier.map_err(|error| Error::Failed(format!("cannot wait for the GPU: {error}")))?,
            mode: Mode::Free,
            reports: VecDeque::new(),
            awaited: VecDeque::new(),
            host_traps: Vec::new(),
            traps: Traps::default(),
            watches: Watches::default(),
            moves: BTreeMap::new(),
            arrivals: BTreeMap::new(),
            judged: HashSet::new(),
            starved: BTreeSet::new(),
            exceptions: BTreeMap::new(),
            parked: HashSet::new(),
            ending: None,
            holds_new_waves: false,
            has_strangers: true,
            said: HashSet::new(),
        };
        live.stop_everything()?;
        Ok(live)
    }

    pub fn is_halted(&self) -> bool {
        matches!(self.mode, Mode::Halted)
    }

    /// It is not after [`Live::detach`], and then has no waves and nothing to do.
    fn is_attached(&self) -> bool {
        self.state.process.id != Handle::default()
    }

    pub fn poll(&mut self) -> Option<Event> {
        if self.reports.is_empty() && self.is_attached() && self.notifier.take_ring() {
            self.round().unwrap_or_else(|error| self.give_up(&error));
            self.remark();
        }
        self.reports.pop_front()
    }

    /// A run cannot go on. It ends in a wave that says why, or if even that fails, the GPU is left to the program.
    fn give_up(&mut self, error: &Error) {
        let (was_running, was_following) = (!self.is_halted(), matches!(self.mode, Mode::Following(_)));
        let is_halted = self.stop_everything().is_ok();
        let bystander =
            self.state.waves.values_mut().find(|wave| wave.row.placement.is_some() && wave.row.cause.is_none());
        if let Some(wave) = bystander.filter(|_| is_halted && was_running) {
            let text = format!("the debugger cannot move the GPU, through no fault of the kernel: {error}");
            let finding = Finding::new(FindingKind::Fault, "debugger error", text, LaneMask::NONE, wave.row.pc);
            wave.row.cause = Some(Cause::Finding(Arc::new(finding)));
            return self.reports.push_back(Event::Stopped);
        }
        self.detach().unwrap_or_else(|error| tracing::debug!("cannot detach from the GPU: {error}"));
        self.say_once(format!("Kernels run without the debugger from now on: {error}."));
        self.reports.extend(was_following.then_some(Event::LeadEnded));
    }

    fn remark(&mut self) {
        take_warnings().into_iter().for_each(|warning| self.say_once(format!("amd-dbgapi: {warning}")));
        if std::mem::take(&mut self.state.dispatches.has_lost_count) {
            self.say_once(LOST_COUNT.into());
        }
    }

    fn say_once(&mut self, text: String) {
        if self.said.insert(text.clone()) {
            self.reports.push_back(Event::Notice(text));
        }
    }

    /// The queues are held for the work, and stay so while the GPU is halted.
    fn held<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.state.process.hold_queues(true)?;
        let outcome = work(self);
        let released = if self.is_halted() { Ok(()) } else { self.state.process.hold_queues(false) };
        outcome.and_then(|value| Ok(released.map(|()| value)?))
    }

    /// For changes under running waves. Only a queue that is suspended drops the instructions that it has cached, and
    /// the library can name a watchpoint that a wave has hit only while it is set.
    fn suspended(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if !self.is_attached() {
            return Ok(());
        }
        self.held(|live| {
            if !live.is_halted() {
                live.notifier.ring();
                live.list_waves()?;
                live.take_events()?;
            }
            work(live)
        })
    }

    pub fn write_dump(&mut self, path: &Path) -> Result<()> {
        let written = self.without_traps(|process| match process.subject() {
            Subject::Live { pid, memory } => Ok(process.frozen(|state| dump::write(path, *pid, memory, state))?),
            Subject::Dump(_) => Err(Error::Unsupported("this is a dump already".into())),
        });
        let file = written?.map_err(|error| Error::Failed(format!("cannot write {}: {error}", path.display())))?;
        patience::commit();
        file.keep();
        Ok(())
    }

    /// The traps go even if the library has failed. A wave that has faulted takes its fault with it.
    pub fn detach(&mut self) -> Result<()> {
        if !self.is_attached() {
            return Ok(());
        }
        let stopped = self.stop_everything();
        self.lift_traps();
        let delivered = self.exceptions.clone().into_keys().try_for_each(|wave| self.set_off(wave, false));
        self.state.waves.clear();
        self.awaited.clear();
        stopped.and(delivered).and(self.state.process.detach().map_err(Error::from))
    }
}

/// A trap that is left behind would abort the program's queue.
impl Drop for Live {
    fn drop(&mut self) {
        self.detach().unwrap_or_else(|error| tracing::debug!("cannot detach from the GPU: {error}"));
    }
}
