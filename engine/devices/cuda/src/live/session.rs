//! The state of the API's thread, and the run control that is common to running and stepping.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fs::File;
use std::thread::JoinHandle;

use lanescope_common::Events;
use lanescope_target::{DispatchId, Error, Event, Others, Pc, Result, Resume, WaveId};

use super::api::Api;
use super::card::Card;
use super::handshake::Link;
use super::modules::Modules;
use super::process::Process;
use super::rewinds::Rewinds;
use super::roster::Roster;
use super::step::Step;
use super::traps::{Trap, set_off};
use super::vacancies::Vacancies;
use crate::cubin::Code;
use crate::state::State;

/// A recording holds the whole state of a stop with no more warps than this.
const MOST_SURVEYED: usize = 8;
const FATAL: &str = "The program was ended after its GPU fault. Under a debugger the NVIDIA driver does not report \
                     the fault to it, so it would have gone on with wrong results.";
const ALL_WAIT: &str = "An NVIDIA GPU stops as a whole. While one wave is stopped, the others wait too, and so does a host \
                        thread that needs the GPU.";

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
    pub rewinds: Rewinds,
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
    pub holds_program: bool,
    pub announces_stops: bool,
    pub has_told_of_events: bool,
    has_told_of_parking: bool,
}

impl Session {
    pub fn new(api: Api, process: Process, events: Events) -> Self {
        Self {
            announces_stops: false,
            has_told_of_events: false,
            has_told_of_parking: false,
            state: State {
                source: Card::new(api, events.clone()),
                code: Code::default(),
                devices: Vec::new(),
                warps: BTreeMap::new(),
            },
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
            rewinds: Rewinds::default(),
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

    pub fn report(&self, error: &Error) {
        self.events.send(Event::Notice(format!("CUDA: {error}.")));
    }

    pub fn suspend(&mut self) -> Result<()> {
        for table in &self.roster.tables {
            self.api().suspend(table.device).map_err(|status| status.error("suspend the GPU"))?;
        }
        self.refresh()?;
        let broken: Vec<_> = self.state.warps.values().filter(|warp| warp.warp.broken).map(|warp| warp.id).collect();
        broken.into_iter().for_each(|id| self.note_own_trap(id));
        self.note_strays();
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
        self.events.drop_stops();
        if phase == Phase::Running { self.suspend() } else { Ok(()) }
    }

    pub fn resume(&mut self, resume: Resume) -> Result<()> {
        if self.phase != Phase::Halted {
            return Err(Error::Running);
        }
        self.roster.touched = None;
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
        if self.fill_a_vacancy()? || self.move_some_clear()? {
            return Ok(());
        }
        self.vacancies.note_free_run();
        self.rewinds.note_free_run();
        self.state.warps.values_mut().for_each(set_off);
        self.roster.touched = None;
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
}
