//! The state of the API's thread, and the run control that is common to running and stepping.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fs::File;
use std::sync::Arc;
use std::task::Waker;
use std::thread::JoinHandle;

use lanescope_target::{
    DeviceId, DeviceInfo, Dim3, DispatchId, Error, Event, GroupPhase, Others, Pc, Progress, Result, Resume, WaveId,
};
use parking_lot::Mutex;

use super::api::{Api, Notification, Queue};
use super::card::Card;
use super::handshake::Link;
use super::modules::Modules;
use super::process::Process;
use super::rivals;
use super::roster::Roster;
use super::step::Step;
use super::table::WarpTable;
use super::traps::{Trap, set_off};
use super::vacancies::Vacancies;
use crate::cubin::Code;
use crate::fault;
use crate::state::State;
use crate::warp::WIDTH;

/// How many launches that are not resident `/kernels` lists.
const RECENT_LAUNCHES: usize = 16;
/// A recording holds the whole state of a stop with no more warps than this.
const MOST_SURVEYED: usize = 8;
const FATAL: &str = "The program was ended after its GPU fault. Under a debugger the NVIDIA driver does not report \
                     the fault to it, so it would have gone on with wrong results.";
const ALL_WAIT: &str = "An NVIDIA GPU stops as a whole. While one wave is stopped, the others wait too, and so does a host \
                        thread that needs the GPU.";

#[derive(Clone)]
pub struct Events {
    pub queue: Arc<Mutex<VecDeque<Event>>>,
    pub waker: Waker,
}

impl Events {
    pub fn send(&self, event: Event) {
        self.queue.lock().push_back(event);
        self.waker.wake_by_ref();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Halted,
    /// Running as the engine sees it. The GPU is suspended while hits are judged or a step is made.
    Working,
    Running,
}

pub struct Session {
    pub state: State<Card>,
    pub process: Process,
    pub link: Link,
    /// Keeps the GPU open.
    pub wakeful: Option<JoinHandle<std::io::Result<File>>>,
    pub events: Events,
    pub phase: Phase,
    pub roster: Roster,
    pub modules: Modules,
    pub traps: BTreeMap<Pc, Trap>,
    /// The breakpoints that the driver has, with their devices.
    pub armed: BTreeMap<Pc, u32>,
    pub vacancies: Vacancies,
    /// The waves that are stopped in non-stop mode. The driver resumes all warps or none, so one holds the GPU.
    pub parked: BTreeSet<WaveId>,
    /// The warps that may stand on a trap and have not been judged there.
    pub arrivals: VecDeque<WaveId>,
    pub step: Option<Step>,
    pub stop_at_launch: bool,
    /// The entries of the launches whose first warp is awaited.
    pub launching: HashMap<DispatchId, Pc>,
    /// Whether a warp has got a cause in this run.
    pub must_stop: bool,
    pub has_faulted: bool,
    pub is_attached: bool,
    /// Whether a thread of the program waits for its events to be acknowledged.
    holds_program: bool,
    pub announces_stops: bool,
    has_told_of_parking: bool,
}

/// What the driver's queues held.
#[derive(Default)]
pub struct Drained {
    any: bool,
    /// The GPU has suspended itself, or has to be suspended.
    stop: bool,
    fault: bool,
}

impl Session {
    pub fn new(api: Api, process: Process, events: Events) -> Self {
        Self {
            announces_stops: false,
            has_told_of_parking: false,
            state: State { source: Card::new(api), code: Code::default(), devices: Vec::new(), warps: BTreeMap::new() },
            process,
            link: Link::Closed,
            wakeful: None,
            events,
            phase: Phase::Halted,
            roster: Roster::default(),
            modules: Modules::default(),
            traps: BTreeMap::new(),
            armed: BTreeMap::new(),
            vacancies: Vacancies::default(),
            parked: BTreeSet::new(),
            arrivals: VecDeque::new(),
            step: None,
            stop_at_launch: false,
            launching: HashMap::new(),
            must_stop: false,
            has_faulted: false,
            is_attached: false,
            holds_program: false,
        }
    }

    pub fn api(&self) -> &Api {
        &self.state.source.api
    }

    /// The driver has called back.
    pub fn on_notification(&mut self) -> Result<()> {
        let drained = self.drain();
        if self.phase == Phase::Running && (drained.stop || !(self.announces_stops || drained.any)) {
            self.interrupt()?;
        }
        // A pause or a step may have suspended the GPU before this news came.
        self.note_orphaned_faults(drained.fault);
        if self.phase == Phase::Running && self.modules.unacknowledged == 0 {
            self.release_program();
        }
        Ok(())
    }

    pub fn drain(&mut self) -> Drained {
        let mut drained = Drained::default();
        for queue in [Queue::Passing, Queue::Blocking] {
            while let Some(notification) = self.api().next_notification(queue) {
                tracing::debug!(?notification);
                drained.any = true;
                self.holds_program |= matches!(queue, Queue::Blocking);
                if let Err(error) = self.handle(notification, &mut drained) {
                    self.report(&error);
                }
            }
        }
        drained
    }

    fn handle(&mut self, notification: Notification, drained: &mut Drained) -> Result<()> {
        match notification {
            Notification::ContextCreated { device } => self.add_device(device)?,
            Notification::ModuleLoaded { module, image, is_system: false } => self.load_module(module, image),
            Notification::FunctionsLoaded { module } => self.report_module(module),
            Notification::ModuleUnloaded { module } => self.unload_module(module),
            Notification::Launch { id, grid, is_system: false } => {
                let dispatch = self.roster.add_launch(id, grid, &self.state.code, true);
                if self.stop_at_launch {
                    self.launching.insert(dispatch.id, dispatch.entry);
                    drained.stop = true;
                }
            }
            Notification::Suspended { has_faulted } => {
                (drained.stop, drained.fault) = (true, drained.fault || has_faulted)
            }
            Notification::Attached => self.is_attached = true,
            Notification::Detached => self.is_attached = false,
            Notification::InternalError(status) => return Err(status.error("go on reliably")),
            Notification::ModuleLoaded { .. } | Notification::Launch { .. } | Notification::Other => {}
        }
        Ok(())
    }

    fn add_device(&mut self, device: u32) -> Result<()> {
        if self.roster.tables.iter().all(|table| table.device != device) {
            let (api, failed) = (self.api(), |status: super::status::Status| status.error("describe the GPU"));
            let table = WarpTable::new(api, device)?;
            let warps = api.warps_per_multiprocessor(device).map_err(failed)?;
            let info = DeviceInfo {
                id: DeviceId(device),
                name: api.device_name(device).map_err(failed)?,
                architecture: api.architecture(device).map_err(failed)?,
                widths: vec![WIDTH as u8],
                max_resident_waves: u64::from(table.multiprocessors) * u64::from(warps),
            };
            self.state.devices.push(info);
            self.roster.tables.push(table);
            rivals::warning(self.process.id()).into_iter().for_each(|text| self.events.send(Event::Notice(text)));
        }
        Ok(())
    }

    fn note_orphaned_faults(&mut self, has_faulted: bool) {
        if !has_faulted || self.has_faulted {
            return;
        }
        let exception = self.roster.tables.iter().find_map(|table| {
            (0..table.multiprocessors).find_map(|sm| self.api().multiprocessor_exception(table.device, sm))
        });
        let described = exception.map(|exception| fault::without_warp(&self.state, exception));
        self.events.send(Event::Notice(described.unwrap_or_else(|| "The GPU has faulted, and names no warp.".into())));
        (self.has_faulted, self.must_stop) = (true, true);
    }

    pub fn report(&self, error: &Error) {
        self.events.send(Event::Notice(format!("CUDA: {error}.")));
    }

    pub fn release_program(&mut self) {
        if std::mem::take(&mut self.holds_program) {
            // It fails only once the program is gone.
            self.api().acknowledge().ok();
        }
    }

    pub fn acknowledge_modules(&mut self) -> Result<()> {
        self.modules.unacknowledged = self.modules.unacknowledged.saturating_sub(1);
        if self.modules.unacknowledged == 0 {
            self.modules.unused = None;
            self.traps.retain(|_, trap| !trap.is_stale);
            self.arm()?;
            if self.phase == Phase::Running {
                self.release_program();
            }
        }
        Ok(())
    }

    pub fn suspend(&mut self) -> Result<()> {
        for table in &self.roster.tables {
            self.api().suspend(table.device).map_err(|status| status.error("suspend the GPU"))?;
        }
        self.refresh()?;
        let broken: Vec<_> = self.state.warps.values().filter(|warp| warp.warp.broken).map(|warp| warp.id).collect();
        broken.into_iter().for_each(|id| self.note_own_trap(id));
        self.find_arrivals();
        Ok(())
    }

    pub fn refresh(&mut self) -> Result<()> {
        self.roster.refresh(&mut self.state)?;
        self.find_faults();
        Ok(())
    }

    /// Hits that are not judged by now are judged when the GPU is resumed, before anything moves.
    pub fn halt(&mut self) -> Result<()> {
        if !self.process.is_alive() {
            self.forget_program();
        }
        let phase = std::mem::replace(&mut self.phase, Phase::Halted);
        self.step = None;
        self.events.queue.lock().retain(|event| !matches!(event, Event::Stopped | Event::LeadEnded));
        if phase == Phase::Running { self.suspend() } else { Ok(()) }
    }

    pub fn resume(&mut self, resume: Resume) -> Result<()> {
        if self.phase != Phase::Halted {
            return Err(Error::Running);
        }
        match resume {
            Resume::Lead(lead, others) if !self.has_faulted => {
                self.start_step(lead, if self.parked.is_empty() { others } else { Others::Hold })
            }
            Resume::All if !self.parked.is_empty() => {
                self.stay_for_parked();
                Ok(())
            }
            _ => self.resume_all(),
        }
    }

    fn stay_for_parked(&mut self) {
        let others = self.state.warps.values_mut().filter(|resident| !self.parked.contains(&resident.id));
        others.for_each(|resident| resident.cause = None);
        if !std::mem::replace(&mut self.has_told_of_parking, true) {
            self.events.send(Event::Notice(ALL_WAIT.into()));
        }
    }

    pub fn resume_all(&mut self) -> Result<()> {
        self.must_stop = false;
        if self.has_faulted {
            self.events.send(Event::Notice(FATAL.into()));
            self.process.kill();
            self.forget_program();
            return Ok(());
        }
        self.state.warps.values_mut().for_each(|resident| resident.cause = None);
        self.find_arrivals();
        self.phase = Phase::Working;
        Ok(())
    }

    /// The program has ended, so nothing is left to suspend or to read.
    pub fn forget_program(&mut self) {
        self.state.warps.clear();
        self.roster = Roster::default();
        (self.phase, self.step, self.has_faulted) = (Phase::Running, None, false);
    }

    /// One short piece of the work of [`Phase::Working`], so that requests are heard in between.
    pub fn work(&mut self) -> Result<()> {
        self.judge_some_arrivals();
        if !self.arrivals.is_empty() {
            Ok(())
        } else if self.must_stop {
            self.stop(Event::Stopped);
            Ok(())
        } else if self.step.is_some() {
            self.advance_step()
        } else {
            self.run_devices()
        }
    }

    pub fn stop(&mut self, event: Event) {
        (self.phase, self.step) = (Phase::Halted, None);
        if self.api().table.is_recording() && self.state.warps.len() <= MOST_SURVEYED {
            self.state.warps.values().for_each(|resident| self.state.source.survey(resident));
        }
        self.events.send(event);
    }

    pub fn run_devices(&mut self) -> Result<()> {
        self.arm()?;
        if self.fill_a_vacancy()? {
            return Ok(());
        }
        self.vacancies.note_free_run();
        self.state.warps.values_mut().for_each(set_off);
        self.phase = Phase::Running;
        // An acknowledgement covers unread events too, and a GPU that runs soon leads the program to its next one.
        if self.modules.unacknowledged == 0 {
            self.release_program();
        }
        for table in &self.roster.tables {
            self.api().resume(table.device).map_err(|status| status.error("resume the GPU"))?;
        }
        Ok(())
    }

    pub fn dispatches(&self) -> Vec<Progress> {
        let resident: BTreeMap<_, _> =
            self.state.warps.values().map(|warp| (warp.dispatch.id, &warp.dispatch)).collect();
        let recent =
            self.roster.launches.iter().rev().take(RECENT_LAUNCHES).map(|(id, launch)| (*id, &launch.dispatch));
        let listed: BTreeMap<_, _> = recent.chain(resident).collect();
        let progress = |dispatch| {
            let progress = self.state.progress(dispatch);
            let is_over = progress.resident == 0 && self.has_finished(progress.dispatch.id);
            Progress {
                finished: is_over.then(|| progress.dispatch.group_count().volume()).or(progress.finished),
                ..progress
            }
        };
        listed.into_values().map(progress).collect()
    }

    fn has_finished(&self, dispatch: DispatchId) -> bool {
        self.roster.launches.get(&dispatch).is_some_and(|launch| self.api().has_finished(launch.device, launch.grid))
    }

    pub fn group_phase(&self, dispatch: DispatchId, group: Dim3) -> GroupPhase {
        match self.state.group_phase(dispatch, group) {
            GroupPhase::Absent if self.has_finished(dispatch) => GroupPhase::Finished,
            phase => phase,
        }
    }
}
