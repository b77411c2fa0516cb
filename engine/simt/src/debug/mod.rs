//! The GPU under a debugger. Everything runs under one lock, a turn at a time and in one fixed order.

mod control;
mod inspect;
mod lead;
mod run;
mod table;
mod turns;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use lanescope_target::{DispatchId, Event, Judge, Pc, Progress, WaveId};
use parking_lot::{Condvar, MutexGuard};

use self::lead::Following;
use self::run::Run;
use self::turns::Gathering;
use crate::launch::{LaunchError, Outcome, Plan};
use crate::memory::GlobalMemory;
use crate::output::Output;
use crate::program::Program;
use crate::schedule::Seat;
use crate::spirv::LoadError;

/// How many finished dispatches are remembered.
const HISTORY: usize = 64;

enum Mode {
    Halted,
    Free,
    /// A wave has hit a trap, and the others have their chance to.
    Gathering(Gathering),
    Following(Following),
}

/// It starts halted.
pub struct Machine {
    memory: Arc<GlobalMemory>,
    mode: Mode,
    programs: Vec<Arc<Program>>,
    traps: HashMap<Pc, Arc<dyn Judge>>,
    stops_at_launch: bool,
    /// In launch order.
    runs: Vec<Run>,
    /// Counts the turns, which go round the runs.
    turn: usize,
    next_wave: u64,
    history: VecDeque<Progress>,
    /// Of the dispatches whose launchers have yet to notice that they ended.
    outcomes: HashMap<DispatchId, Result<Outcome, LaunchError>>,
    loads: Loads,
    events: VecDeque<Event>,
    waker: Waker,
    /// Wakes the threads that load and launch.
    changed: Arc<Condvar>,
    is_shut_down: bool,
}

/// Counts of the programs that have come this far.
#[derive(Default)]
struct Loads {
    announced: u64,
    acknowledged: u64,
    released: u64,
}

impl Machine {
    pub(crate) fn new(memory: Arc<GlobalMemory>) -> Self {
        Self {
            memory,
            mode: Mode::Halted,
            programs: Vec::new(),
            traps: HashMap::new(),
            stops_at_launch: false,
            runs: Vec::new(),
            turn: 0,
            next_wave: 1,
            history: VecDeque::new(),
            outcomes: HashMap::new(),
            loads: Loads::default(),
            events: VecDeque::new(),
            waker: Waker::noop().clone(),
            changed: Arc::default(),
            is_shut_down: false,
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

    pub(crate) fn report(&mut self, event: Event) {
        self.events.push_back(event);
        self.waker.wake_by_ref();
    }

    fn is_halted(&self) -> bool {
        matches!(self.mode, Mode::Halted)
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
        let mut run = Run::new(plan, this.memory.clone(), WaveId(this.next_wave));
        this.traps.keys().for_each(|&pc| run.mark_trap(pc, true));
        this.next_wave = run.waves.end;
        this.runs.push(run);
        loop {
            // One thread is enough to take all the turns, and it is the oldest dispatch's.
            while !this.is_halted() && this.runs.first().is_some_and(|run| run.id() == id) {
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
    pub fn shut_down(&mut self) {
        self.is_shut_down = true;
        self.cancel(|_| true);
    }

    fn cancel(&mut self, doomed: impl Fn(&Run) -> bool) {
        for run in self.runs.extract_if(.., |run| doomed(run)) {
            self.outcomes.insert(run.id(), Err(LaunchError::Cancelled));
        }
        match &self.mode {
            Mode::Following(following) if self.find(following.lead.wave).is_none() => self.stop(Event::LeadEnded),
            Mode::Gathering(_) if !self.runs.iter().any(Run::has_cause) => self.mode = Mode::Free,
            _ => {}
        }
        self.changed.notify_all();
    }

    /// Hands the dispatches that pass `is_over` back to their launchers.
    fn conclude(&mut self, is_over: impl Fn(&Run) -> bool) {
        for run in self.runs.extract_if(.., |run| is_over(run)) {
            if self.history.len() == HISTORY {
                self.history.pop_front();
            }
            self.history.push_back(Progress { resident: 0, ..run.progress() });
            let id = run.id();
            self.outcomes
                .insert(id, Ok(Outcome { output: Output::join(vec![run.schedule.output]), failure: run.failure }));
            self.changed.notify_all();
        }
    }

    /// The index of the wave's run, and its seat there, if its group is resident.
    fn find(&self, wave: WaveId) -> Option<(usize, Seat)> {
        self.runs.iter().enumerate().find_map(|(index, run)| Some((index, run.seat_of(wave)?)))
    }
}
