//! Breakpoints, and the judging of the warps that stand on them.
//!
//! One stop finds thousands of warps on a breakpoint. Those that have run it are "broken", and the driver steps them
//! over it. The others have only got there, and will stop on it again at once. So each lane is judged when it is first
//! seen, and is new again only after a step over. The driver can also put a warp back: see `rewinds`.

use std::collections::BTreeSet;
use std::sync::Arc;

use lanescope_target::{Cause, Error, Judge, LaneMask, ModuleId, Pc, Result, WaveId};

use super::session::{Phase, Session};
use crate::fault;
use crate::sass::{self, Flow};
use crate::warp::Resident;

/// Judging so many warps by their values takes some tens of milliseconds.
const BATCH: usize = 64;

pub struct Trap {
    pub module: ModuleId,
    judge: Arc<dyn Judge>,
    may_repeat: bool,
    /// Its module has been replaced by one with more functions.
    pub is_stale: bool,
}

/// To be called on each warp that is about to run.
pub fn set_off(resident: &mut Resident) {
    resident.cause = None;
    resident.leaving =
        if resident.has_stopped_itself() { resident.judged & resident.warp.active } else { LaneMask::NONE };
    resident.judged -= resident.leaving;
    resident.arrived = false;
}

impl Session {
    pub fn set_off(&mut self, waves: &[WaveId]) {
        for &id in waves {
            self.state.warps.entry(id).and_modify(set_off);
            self.roster.touch(id);
        }
    }

    pub fn set_trap(&mut self, pc: Pc, judge: Arc<dyn Judge>) -> Result<()> {
        let function = self.state.code.function_at(pc).filter(|_| pc.0.is_multiple_of(sass::INSTRUCTION_SIZE));
        let function = function.ok_or(Error::NoInstruction(pc))?;
        let trap = Trap { module: function.module, judge, may_repeat: function.may_repeat(pc), is_stale: false };
        if !self.armed.contains_key(&pc) && self.modules.unused != Some(trap.module) {
            self.interrupt()?;
        }
        self.traps.insert(pc, trap);
        let under = self.state.warps.values_mut().filter(|warp| warp.cause.is_some() && warp.warp.pc() == pc);
        under.for_each(|resident| resident.judged |= resident.warp.active);
        if self.phase == Phase::Working && !self.holds_others() {
            self.find_arrivals();
        }
        self.arm().inspect_err(|_| drop(self.traps.remove(&pc)))
    }

    pub fn clear_trap(&mut self, pc: Pc) -> Result<()> {
        self.interrupt()?;
        self.traps.remove(&pc);
        self.arm()
    }

    /// Suspends a running GPU for a moment. Otherwise a breakpoint in code that has run before can go unnoticed.
    pub fn interrupt(&mut self) -> Result<()> {
        if self.phase == Phase::Running {
            self.suspend()?;
            self.phase = Phase::Working;
        }
        Ok(())
    }

    /// Gives the driver the breakpoints that traps, launches and the step now need.
    pub fn arm(&mut self) -> Result<()> {
        let marks = self.step.iter().flat_map(|step| &step.marks);
        let wanted: BTreeSet<Pc> = self.traps.keys().chain(self.launching.values()).chain(marks).copied().collect();
        let api = &self.state.source.api;
        for (pc, device) in self.armed.extract_if(.., |pc, _| !wanted.contains(pc)) {
            // One that stays behind has no trap, so its hits are passed.
            api.set_breakpoint(device, pc, false).ok();
        }
        for pc in wanted {
            if let (false, Some(function)) = (self.armed.contains_key(&pc), self.state.code.function_at(pc)) {
                api.set_breakpoint(function.device, pc, true).map_err(|status| status.error("set the breakpoint"))?;
                self.armed.insert(pc, function.device);
            }
        }
        Ok(())
    }

    pub fn find_faults(&mut self) {
        let faulted = self.state.warps.values().filter(|resident| !matches!(resident.cause, Some(Cause::Finding(_))));
        let explain =
            |resident: &Resident| Some((resident.id, fault::explain(&self.state, resident, resident.warp.exception?)));
        let found: Vec<_> = faulted.filter_map(explain).collect();
        found.into_iter().for_each(|(id, cause)| self.give_cause(id, cause));
    }

    /// A warp that stopped by itself just after a trap instruction, and on no breakpoint, has run that instruction.
    pub fn note_own_trap(&mut self, id: WaveId) {
        let Some(resident) = self.state.warps.get(&id).filter(|resident| resident.warp.broken) else { return };
        let pc = resident.warp.pc();
        if !self.armed.contains_key(&pc) && self.state.flow_at(sass::previous(pc)) == Flow::Trap {
            self.give_cause(id, fault::trapped(resident));
        }
    }

    pub fn give_cause(&mut self, id: WaveId, cause: Cause) {
        if let Some(resident) = self.state.warps.get_mut(&id) {
            self.has_faulted |= matches!(cause, Cause::Finding(_));
            self.must_stop = true;
            resident.cause = Some(cause);
            self.roster.touch(id);
        }
    }

    /// Queues the warps on traps, and stops the first of each awaited launch.
    pub fn find_arrivals(&mut self) {
        let on_trap = self.state.warps.values().filter(|resident| self.traps.contains_key(&resident.warp.pc()));
        let mut on_trap: Vec<&Resident> = on_trap.collect();
        on_trap.sort_by_key(|resident| resident.launch_order());
        self.arrivals = on_trap.into_iter().map(|resident| resident.id).collect();

        for (dispatch, entry) in self.launching.clone() {
            let entering =
                self.state.warps.values().filter(|warp| warp.dispatch.id == dispatch && warp.warp.pc() == entry);
            if let Some(first) = entering.min_by_key(|resident| resident.launch_order()) {
                self.give_cause(first.id, Cause::Launch);
                self.launching.remove(&dispatch);
            }
        }
    }

    pub fn judge_some_arrivals(&mut self) {
        let batch: Vec<_> = self.arrivals.drain(..self.arrivals.len().min(BATCH)).collect();
        for id in batch {
            let hit = self.judge(id);
            if !hit.is_empty() && self.step.as_ref().is_none_or(|step| step.is_ended_by(id, hit)) {
                self.give_cause(id, Cause::Trap(hit));
            }
        }
    }

    /// The lanes of the warp that a trap stops, of those that have newly come to one.
    fn judge(&mut self, id: WaveId) -> LaneMask {
        let Some(resident) = self.state.warps.get(&id) else { return LaneMask::NONE };
        let fresh = resident.warp.active - resident.judged;
        let is_due = !fresh.is_empty() && resident.warp.exception.is_none() && !self.state.waits_at_barrier(resident);
        let Some(trap) = self.traps.get(&resident.warp.pc()).filter(|_| is_due) else { return LaneMask::NONE };
        let mut wave = resident.wave(false);
        wave.active = fresh;
        let runs_once = self.roster.launches.get(&resident.dispatch.id).is_some_and(|launch| launch.is_announced);
        let rewound = if runs_once && !trap.may_repeat { fresh & resident.leaving } else { LaneMask::NONE };
        wave.active -= rewound;
        let hit =
            if wave.active.is_empty() { LaneMask::NONE } else { trap.judge.judge(&self.state, &wave) & wave.active };
        self.state.warps.entry(id).and_modify(|resident| resident.judged |= fresh);
        if !rewound.is_empty() {
            self.note_rewound(&wave);
        }
        hit
    }
}
