//! The session: its state, and what the user can ask of it.

mod buffers;
mod causes;
mod changes;
mod control;
mod device_traps;
mod devices;
mod events;
mod filters;
mod history;
mod lifecycle;
mod modules;
mod non_stop;
mod pocl;
mod runtime_calls;
mod stepping;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::RangeInclusive;
use std::task::Waker;

use lanescope_eval::Expression;
use lanescope_target::{Cause, Dim3, Vendor, WaveId, patience};

use crate::breakpoints::{Breakpoints, Program};
use crate::debuggee::Debuggee;
use crate::inspect::{Snapshot, Viewpoints};
use crate::platform::Terminal;
use crate::thread::BySide;
use crate::{
    BreakpointId, BreakpointRequest, BreakpointStatus, DataRequest, Error, Event, Exception, Filter, Focus, Group,
    Inspector, Locking, ModuleInfo, Options, Reason, Result, Returned, Side, Source, Sources, Thread,
};

/// It outlives the runs of its program, and keeps the breakpoints between them.
pub struct Session {
    waker: Waker,
    options: Options,
    filters: Vec<Filter>,
    launch_condition: Option<Expression>,
    phase: Phase,
    debuggee: Debuggee,
    run: Run,
    snapshot: Snapshot,
    breakpoints: Breakpoints,
    sources: Sources,
    events: VecDeque<Event>,
}

enum Phase {
    Idle,
    /// The program is being started in the editor's terminal.
    Connecting(Terminal),
    /// Halted, and not yet started.
    Loaded,
    Running,
    Stopped,
}

/// What holds for one run of the program.
#[derive(Default)]
struct Run {
    steps: BySide<Option<stepping::Step>>,
    /// In non-stop mode the host's steps are here instead, as each of its threads can have one.
    single_steps: BTreeMap<Thread, stepping::Step>,
    rewind: Option<history::Rewinding>,
    escapes: OnceCell<stepping::Escapes>,
    /// The threads that are stopped in non-stop mode, and those that each back end was last told of.
    parked: BTreeSet<Thread>,
    told_parked: BySide<Vec<WaveId>>,
    returned: HashMap<Thread, Returned>,
    shown: causes::Shown,
    viewpoints: Viewpoints,
    stops: HashMap<Thread, Reason>,
    focus: Option<Thread>,
    /// Device code that loaded while the program stood at another stop.
    module_stops: VecDeque<Exception>,
    is_attached: bool,
    is_dump: bool,
    /// The work-item that is being run to.
    awaited: Option<Dim3>,
    needs_cuda: bool,
    /// The most telling of those that the run has been through.
    program: Option<Program>,
    missing_library: Option<String>,
    has_many_calls: bool,
    copies: Vec<buffers::BufferCopy>,
    /// The first of these whose driver the program loads has its GPU debugged.
    awaited_vendors: Vec<&'static dyn Vendor>,
    /// Whose hardware or dump is being debugged.
    vendor: Option<&'static dyn Vendor>,
    /// Why the GPU whose driver the program loaded could not be joined.
    gpu_failure: Option<Error>,
    has_device_code: bool,
    has_bare_device_code: bool,
}

impl Session {
    /// `waker` is woken whenever [`Session::poll`] may have something new.
    pub fn new(waker: Waker) -> Self {
        Self {
            breakpoints: Breakpoints::new(waker.clone()),
            waker,
            options: Options::default(),
            filters: Filter::ALL.into_iter().filter(|filter| filter.is_default()).collect(),
            launch_condition: None,
            phase: Phase::Idle,
            debuggee: Debuggee::default(),
            run: Run::default(),
            snapshot: Snapshot::default(),
            sources: Sources::default(),
            events: VecDeque::new(),
        }
    }

    pub fn has_program(&self) -> bool {
        !matches!(self.phase, Phase::Idle)
    }

    pub fn inspect(&self) -> Result<Inspector<'_>> {
        match self.phase {
            Phase::Idle => Err(Error::NoProgram),
            Phase::Connecting(_) | Phase::Loaded => Err(Error::NotStarted),
            Phase::Running => Err(Error::Running),
            Phase::Stopped => Ok(self.inspector()),
        }
    }

    /// Only a side that is halted may be read through it.
    fn inspector(&self) -> Inspector<'_> {
        let Self { debuggee, snapshot, sources, .. } = self;
        Inspector {
            tracer: &self.breakpoints.tracer,
            debuggee,
            snapshot,
            sources,
            viewpoints: &self.run.viewpoints,
            skips_trampolines: self.options.skip_trampolines,
        }
    }

    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    /// Its devices and dispatches can be read while it runs.
    pub fn gpu(&self) -> Option<&dyn lanescope_target::Device> {
        self.debuggee.gpu.as_deref()
    }

    pub fn host_threads(&self) -> Vec<(Thread, String)> {
        let threads = self.debuggee.host.iter().flat_map(|host| host.threads());
        threads.map(|(wave, name): (WaveId, String)| (Thread::host(wave), name)).collect()
    }

    pub fn modules(&self) -> Vec<ModuleInfo> {
        self.debuggee.all_modules().map(|(side, module)| ModuleInfo::of(side, module)).collect()
    }

    pub fn loaded_sources(&self) -> BTreeSet<Source> {
        let files = self.debuggee.all_modules().flat_map(|(_, module)| module.source_files());
        files.map(|file| self.sources.present_file(file)).collect()
    }

    /// The lines on which a breakpoint would bind in the code that is loaded.
    pub fn lines_with_code(&self, source: &Source, lines: RangeInclusive<u32>) -> BTreeSet<u32> {
        let (spellings_in, mut found) = (self.sources.matcher(source), BTreeSet::new());
        for (_, module) in self.debuggee.all_modules() {
            for spelling in spellings_in(module) {
                let all = module.lines_with_code(&spelling.path, 1..=u32::MAX);
                found.extend(
                    all.iter().filter_map(|(line, _)| spelling.user_line(*line)).filter(|line| lines.contains(line)),
                );
            }
        }
        found
    }

    /// Why a thread stopped. Waves with a finding share the stop of the one that was focused.
    pub fn reason(&self, thread: Thread) -> Option<&Reason> {
        let has_finding = |thread: &Thread| {
            self.inspect()
                .and_then(|inspector| inspector.wave(*thread))
                .is_ok_and(|wave| matches!(wave.cause, Some(Cause::Finding(_))))
        };
        let shared = || {
            self.run
                .stops
                .iter()
                .find(|(other, _)| has_finding(&thread) && has_finding(other))
                .map(|(_, reason)| reason)
        };
        self.run.stops.get(&thread).or_else(shared)
    }

    /// What the function that the thread has just stepped out of gave back.
    pub fn returned(&self, thread: Thread) -> Option<&Returned> {
        self.run.returned.get(&thread)
    }

    /// The thread that stopped, or that was focused since.
    pub fn focused_thread(&self) -> Result<Thread> {
        self.inspect()?;
        self.run.focus.ok_or(Error::NoSuchThread)
    }

    pub fn set_focus(&mut self, focus: Focus) -> Result<()> {
        let wave = self.inspect()?.wave(focus.thread)?;
        let lanes = wave.occupied().count();
        if focus.lane.index() >= lanes {
            return Err(Error::Refused(format!(
                "there is no lane {}; this thread has lanes 0 to {}",
                focus.lane,
                lanes.saturating_sub(1)
            )));
        }
        if !wave.live.contains(focus.lane) {
            return Err(Error::LaneExited(focus.lane));
        }
        patience::commit();
        self.keep_stopped(&[focus.thread]);
        self.run.focus = Some(focus.thread);
        self.run.viewpoints.lanes.insert(focus.thread, focus.lane);
        Ok(())
    }

    pub fn locking(&self) -> Locking {
        self.options.locking
    }

    pub fn set_locking(&mut self, locking: Locking) {
        patience::commit();
        self.options.locking = locking;
    }

    /// The work-item for which alone GPU breakpoints fire.
    pub fn only(&self) -> Option<Dim3> {
        self.breakpoints.ledger.only()
    }

    pub fn set_only(&mut self, item: Option<Dim3>) {
        patience::commit();
        self.breakpoints.ledger.set_only(item);
    }

    pub fn set_breakpoints(&mut self, group: Group, requests: Vec<BreakpointRequest>) -> Vec<BreakpointStatus> {
        if let Group::Source(Source::File(file)) = &group {
            self.sources.remember(file);
            self.snapshot = Snapshot::default();
        }
        let ids = self.breakpoints.replace(&group, requests, None, &self.debuggee, &self.sources);
        self.plant();
        ids.into_iter().filter_map(|id| self.breakpoint(id)).collect()
    }

    pub fn set_data_breakpoints(&mut self, mut requests: Vec<DataRequest>) -> Vec<BreakpointStatus> {
        requests.iter_mut().filter(|_| self.options.no_debug).for_each(|request| request.target.sides.clear());
        let (ids, remarks) = self.breakpoints.replace_data(requests, &mut self.debuggee);
        remarks.into_iter().for_each(|remark| self.notice(remark));
        ids.into_iter().filter_map(|id| self.breakpoint(id)).collect()
    }

    pub fn breakpoint(&self, id: BreakpointId) -> Option<BreakpointStatus> {
        self.breakpoints.status(id, &self.sources)
    }

    pub fn breakpoint_group(&self, id: BreakpointId) -> Option<&Group> {
        self.breakpoints.group(id)
    }

    fn plant(&mut self) {
        self.breakpoints.plant(&mut self.debuggee, !self.options.no_debug);
    }

    fn notice(&mut self, text: String) {
        self.events.push_back(Event::Notice(text));
    }

    fn sides(&self) -> Vec<Side> {
        Side::BOTH.into_iter().filter(|side| self.debuggee.backend(*side).is_some()).collect()
    }
}
