//! The GPU under a debugger. Everything runs under one lock, a turn at a time and in one fixed order.

mod call;
mod control;
mod inspect;
mod lead;
mod manual;
mod origin;
mod peek;
mod rewind;
mod run;
mod table;
mod turns;
mod watches;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use lanescope_target::{DispatchId, Event, FindingKind, Judge, Pc, Progress, WatchId, WaveId};
use parking_lot::{Condvar, MutexGuard};
use rustc_hash::FxHashMap;

use self::lead::Following;
pub use self::manual::{Moved, RegisterFile};
use self::rewind::{Found, Search};
use self::run::Run;
use self::turns::Gathering;
use self::watches::DataBreakpoint;
use crate::checks::Checks;
use crate::history::{Ledger, Transfer};
use crate::launch::{LaunchError, Outcome, Plan};
use crate::output::Output;
use crate::program::Program;
use crate::schedule::{Seat, Setting};
use crate::spirv::LoadError;

/// How many finished dispatches are listed.
const LISTED: usize = 64;

const LATE_CHECK: &str = "The new check misses what this dispatch has already run, even after going back over it. Restart to check all of it.";

enum Mode {
    Halted,
    Free,
    /// A wave has hit a trap, and the others have their chance to.
    Gathering(Gathering),
    Following(Following),
    Rewinding(DispatchId, Box<Search>),
}

/// It starts halted.
pub struct Machine {
    setting: Setting,
    mode: Mode,
    programs: Vec<Arc<Program>>,
    traps: FxHashMap<Pc, Arc<dyn Judge>>,
    watches: BTreeMap<WatchId, DataBreakpoint>,
    parked: HashSet<WaveId>,
    /// The lead of the latest stride, while no group but its own has changed since that began.
    lone_lead: Option<WaveId>,
    /// The wave that a judge is being asked about, with its run and seat.
    judged: Option<(WaveId, usize, Seat)>,
    stops_at_launch: bool,
    /// In launch order.
    runs: Vec<Run>,
    /// Counts the turns, which go round the runs.
    turn: usize,
    next_wave: u64,
    finished: VecDeque<Progress>,
    /// In bytes, for the ledger and the records together.
    history_budget: usize,
    ledger: Ledger,
    /// The latest origin that can be gone to.
    moment: Option<(DispatchId, Found)>,
    /// Of the dispatches whose launchers have yet to notice that they ended.
    outcomes: HashMap<DispatchId, Result<Outcome, LaunchError>>,
    loads: Loads,
    events: VecDeque<Event>,
    waker: Waker,
    /// Wakes the threads that load and launch.
    changed: Arc<Condvar>,
    is_shut_down: bool,
    /// Whether judges are being asked about the past for a way back, and not on a way forward.
    is_looking_back: bool,
}

/// Counts of the programs that have come this far.
#[derive(Default)]
struct Loads {
    announced: u64,
    acknowledged: u64,
    released: u64,
}

impl Machine {
    pub(crate) fn new(setting: Setting, history_budget: usize) -> Self {
        Self {
            setting,
            mode: Mode::Halted,
            programs: Vec::new(),
            traps: FxHashMap::default(),
            watches: BTreeMap::new(),
            parked: HashSet::new(),
            lone_lead: None,
            judged: None,
            stops_at_launch: false,
            runs: Vec::new(),
            turn: 0,
            next_wave: 1,
            finished: VecDeque::new(),
            history_budget,
            ledger: Ledger::default(),
            moment: None,
            outcomes: HashMap::new(),
            loads: Loads::default(),
            events: VecDeque::new(),
            waker: Waker::noop().clone(),
            changed: Arc::default(),
            is_shut_down: false,
            is_looking_back: false,
        }
    }

    /// It is woken whenever there is a new event.
    pub fn set_waker(&mut self, waker: Waker) {
        self.waker = waker;
    }

    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub fn stop_at_launch(&mut self, stop: bool) {
        self.stops_at_launch = stop;
    }

    /// A check that is turned on in the middle of a dispatch knows nothing of what came before.
    pub fn set_checks(&mut self, kinds: &[FindingKind]) {
        let before = std::mem::replace(&mut self.setting.checks, Checks::of(kinds));
        if self.setting.checks.adds_to(before) && self.runs.iter().any(Run::has_run) {
            self.report(Event::Notice(LATE_CHECK.into()));
        }
        self.runs.iter_mut().for_each(|run| run.schedule.observer.set_checks(self.setting.checks));
    }

    pub fn has_history(&self) -> bool {
        self.history_budget > 0
    }

    pub(crate) fn note_allocation(&mut self, bytes: Range<u64>) {
        self.ledger.allocated(bytes);
        self.trim_ledger();
    }

    pub(crate) fn note_transfer(&mut self, transfer: Transfer) {
        self.ledger.transferred(transfer, &self.setting.memory);
        self.trim_ledger();
    }

    fn trim_ledger(&mut self) {
        let records = self.runs.iter().filter_map(|run| Some(run.record.as_ref()?.size + self.history_budget / 4));
        self.ledger.trim(self.history_budget.saturating_sub(records.sum()));
    }

    pub(crate) fn report(&mut self, event: Event) {
        self.events.push_back(event);
        self.waker.wake_by_ref();
    }

    fn is_halted(&self) -> bool {
        matches!(self.mode, Mode::Halted)
    }

    fn has_work(&self) -> bool {
        match self.mode {
            Mode::Halted => false,
            Mode::Free => self.runs.iter().any(|run| !run.is_held()),
            _ => true,
        }
    }

    fn stop(&mut self, event: Event) {
        self.mode = Mode::Halted;
        self.report(event);
    }

    pub(crate) fn load(mut this: MutexGuard<'_, Self>, program: Arc<Program>) -> Result<(), LoadError> {
        this.report(Event::ModulesLoaded(program.modules.images()));
        this.programs.push(program);
        this.loads.announced += 1;
        let (ticket, changed) = (this.loads.announced, this.changed.clone());
        changed.wait_while(&mut this, |this| this.loads.released < ticket && !this.is_shut_down);
        if this.is_shut_down { Err(LoadError::ShutDown) } else { Ok(()) }
    }

    pub(crate) fn unload(&mut self, program: &Arc<Program>) {
        let Some(index) = self.programs.iter().position(|other| Arc::ptr_eq(other, program)) else { return };
        self.programs.remove(index);
        self.traps.retain(|&pc, _| !program.modules.holds(pc));
        self.cancel(|run| Arc::ptr_eq(&run.schedule.plan.program, program));
        program.modules.images().iter().for_each(|image| self.report(Event::ModuleUnloaded(image.id)));
    }

    /// Queues the dispatch, and lends this thread to the GPU until it has ended.
    pub(crate) fn launch(mut this: MutexGuard<'_, Self>, plan: Plan) -> Result<Outcome, LaunchError> {
        if this.is_shut_down || plan.program.unloaded.load(Relaxed) {
            return Err(LaunchError::Cancelled);
        }
        let (id, changed) = (plan.dispatch.id, this.changed.clone());
        let mut run = Run::new(plan, &this.setting, WaveId(this.next_wave), this.history_budget);
        this.traps.keys().for_each(|&pc| run.mark_trap(pc, true));
        this.next_wave = run.waves.end;
        this.runs.push(run);
        this.share_out_watches();
        changed.notify_all();
        loop {
            // One thread is enough to take all the turns, and it is the oldest dispatch's.
            while this.has_work() && this.runs.first().is_some_and(|run| run.id() == id) {
                this.take_turn();
                MutexGuard::bump(&mut this);
            }
            if let Some(outcome) = this.outcomes.remove(&id) {
                return outcome;
            }
            changed.wait(&mut this);
        }
    }

    /// Ends every load and launch, now and later.
    pub(crate) fn shut_down(&mut self) {
        self.is_shut_down = true;
        self.cancel(|_| true);
    }

    fn cancel(&mut self, doomed: impl Fn(&Run) -> bool) {
        for run in self.runs.extract_if(.., |run| doomed(run)) {
            self.outcomes.insert(run.id(), Err(LaunchError::Cancelled));
            self.lone_lead = None;
        }
        match &self.mode {
            Mode::Following(following) if self.find(following.lead.wave).is_none() => self.stop(Event::LeadEnded),
            Mode::Rewinding(id, _) if self.index_of(*id).is_none() => self.stop(Event::LeadEnded),
            Mode::Gathering(gathering) if self.index_of(gathering.dispatch).is_none() => self.mode = Mode::Free,
            _ => {}
        }
        self.changed.notify_all();
    }

    /// Hands the dispatches that pass `is_over` back to their launchers.
    fn conclude(&mut self, is_over: impl Fn(&Run) -> bool) {
        while let Some(index) = self.runs.iter().position(&is_over) {
            let mut run = self.runs.remove(index);
            if self.finished.len() == LISTED {
                self.finished.pop_front();
            }
            self.finished.push_back(Progress { resident: 0, ..run.progress() });
            run.repeated_findings().for_each(|note| self.report(Event::Note(note)));
            if let Some(record) = run.record.take() {
                let (plan, is_complete) = (run.schedule.plan.clone(), record.is_complete);
                self.ledger.dispatched(plan, record.into_journals(&mut run.schedule), is_complete);
                self.trim_ledger();
            }
            let (id, caveat) = (run.id(), run.schedule.plan.caveat(self.setting.checks));
            self.outcomes.insert(
                id,
                Ok(Outcome {
                    output: Output::join(&[run.schedule.output]),
                    findings: Vec::new(),
                    failure: run.failure,
                    caveat,
                }),
            );
            self.changed.notify_all();
        }
    }

    fn index_of(&self, dispatch: DispatchId) -> Option<usize> {
        self.runs.iter().position(|run| run.id() == dispatch)
    }

    /// The index of the wave's run, and its seat there, if its group is resident.
    #[inline]
    fn find(&self, wave: WaveId) -> Option<(usize, Seat)> {
        match self.judged {
            Some((judged, run, seat)) if judged == wave => Some((run, seat)),
            _ => self.runs.iter().enumerate().find_map(|(index, run)| Some((index, run.seat_of(wave)?))),
        }
    }
}
