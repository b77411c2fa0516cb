//! The session: its state, and what the user can ask of it.

mod causes;
mod control;
mod devices;
mod events;
mod lifecycle;
mod modules;

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::task::Waker;

use lanescope_eval::{Expression, Write};
use lanescope_host::TerminalLaunch;
use lanescope_target::{Dim3, WaveId};

use crate::breakpoints::Breakpoints;
use crate::debuggee::Debuggee;
use crate::inspect::{Snapshot, Viewpoints};
use crate::thread::BySide;
use crate::{
    BreakpointId, BreakpointRequest, BreakpointStatus, Error, Event, Exception, Filters, Focus, Group, Inspector,
    Locking, MemoryRef, ModuleInfo, Options, Result, Side, Source, Sources, Stop, Thread,
};

/// It outlives the runs of its program, and keeps the breakpoints between them.
pub struct Session {
    waker: Waker,
    options: Options,
    filters: Filters,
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
    Connecting(TerminalLaunch),
    /// Halted, and not yet started.
    Loaded,
    Running,
    Stopped,
}

/// What holds for one run of the program.
#[derive(Default)]
struct Run {
    steps: BySide<Option<control::Step>>,
    shown: causes::Shown,
    viewpoints: Viewpoints,
    stop: Option<Stop>,
    focus: Option<Thread>,
    /// Device code that loaded while the program stood at another stop.
    module_stops: VecDeque<Exception>,
    is_attached: bool,
    /// Whether the NVIDIA GPU is to be debugged once the program loads its driver.
    awaits_cuda: bool,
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
            filters: Filters::default(),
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
        Inspector { debuggee, snapshot, sources, viewpoints: &self.run.viewpoints, skips_trampolines: self.options.skip_trampolines }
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

    /// The stop at which the program stands.
    pub fn stop(&self) -> Option<&Stop> {
        self.run.stop.as_ref()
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
        self.run.focus = Some(focus.thread);
        self.run.viewpoints.lanes.insert(focus.thread, focus.lane);
        Ok(())
    }

    pub fn locking(&self) -> Locking {
        self.options.locking
    }

    pub fn set_locking(&mut self, locking: Locking) {
        self.options.locking = locking;
    }

    /// The work-item for which alone GPU breakpoints fire.
    pub fn only(&self) -> Option<Dim3> {
        *self.breakpoints.ledger.only.read()
    }

    pub fn set_only(&mut self, item: Option<Dim3>) {
        *self.breakpoints.ledger.only.write() = item;
    }

    /// The filters take effect even if the launch condition is refused; every launch then stops.
    pub fn set_filters(&mut self, filters: Filters) -> Result<()> {
        let text = filters.launch_condition.as_deref().filter(|text| !text.trim().is_empty());
        let condition = text.map(lanescope_eval::parse).transpose();
        self.launch_condition = condition.clone().unwrap_or_default();
        self.filters = filters;
        self.apply_filters();
        Ok(condition.map(drop)?)
    }

    fn apply_filters(&mut self) {
        let wanted = self.filters.launch && !self.options.no_debug;
        if let Some(Err(error)) = self.debuggee.gpu.as_mut().map(|gpu| gpu.stop_at_launch(wanted))
            && wanted
        {
            self.notice(format!("Cannot stop at kernel launches: {error}"));
        }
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

    pub fn breakpoint(&self, id: BreakpointId) -> Option<BreakpointStatus> {
        self.breakpoints.status(id, &self.sources)
    }

    pub fn breakpoint_group(&self, id: BreakpointId) -> Option<&Group> {
        self.breakpoints.group(id)
    }

    fn plant(&mut self) {
        self.breakpoints.plant(&mut self.debuggee, !self.options.no_debug);
    }

    pub fn write(&mut self, Focus { thread, lane }: Focus, writes: &[Write]) -> Result<()> {
        self.inspect()?.wave(thread)?;
        self.snapshot = Snapshot::default();
        let control = self.debuggee.control(thread.side)?;
        for write in writes {
            match write {
                Write::Memory { address, bytes } => control.write_memory(thread.wave, lane, *address, bytes)?,
                Write::Register { register, offset, bytes } => {
                    control.write_register(thread.wave, lane, *register, *offset, bytes)?;
                }
            }
        }
        Ok(())
    }

    pub fn write_memory(&mut self, memory: MemoryRef, bytes: Vec<u8>) -> Result<()> {
        let (focus, address) = self.inspect()?.resolve(memory)?;
        self.write(focus, &[Write::Memory { address, bytes }])
    }

    fn notice(&mut self, text: String) {
        self.events.push_back(Event::Notice(text));
    }

    fn sides(&self) -> Vec<Side> {
        Side::BOTH.into_iter().filter(|side| self.debuggee.backend(*side).is_some()).collect()
    }
}
