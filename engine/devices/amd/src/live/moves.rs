//! Setting off and stopping single waves. Any call may find that its wave has ended.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use lanescope_target::{Error, Lane, LaneMask, Pc, Result, WaveId};

use super::{Live, Mode, UNPLACED};
use crate::api::{Answer, Handle, Status, WAVE_STOPPED, query, reason};
use crate::registers::PC;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub struct Move {
    /// For a single step, where it began and which lanes run it.
    pub step: Option<(Pc, LaneMask)>,
    /// The buffer that holds the instruction from under a trap.
    pub displaced: Option<Handle>,
    pub is_stopping: bool,
}

impl Live {
    /// A wave on a trap goes only one instruction. One that finds no buffer for that is left `starved`.
    pub(super) fn set_off(&mut self, id: WaveId, single_step: bool) -> Result<()> {
        let Some(wave) = self.state.waves.get(&id) else { return Ok(()) };
        let (process, handle, pc) = (&self.state.process, wave.handle(), wave.row.pc);
        let exceptions = self.exceptions.remove(&id).unwrap_or(0);
        let original = self.state.code.word_at(pc).filter(|_| exceptions == 0 && self.state.planted.contains(&pc));
        let started = original.map(|original| process.displace(handle, original)).transpose().and_then(|displaced| {
            let is_step = exceptions == 0 && (single_step || displaced.is_some());
            process.resume_wave(handle, is_step, exceptions)?;
            Ok(Move { step: is_step.then_some((pc, wave.row.active)), displaced, is_stopping: false })
        });
        self.starved.remove(&id);
        match started {
            Ok(started) => drop(self.moves.insert(id, started)),
            Err(Status::NO_STEP_BUFFER) => drop(self.starved.insert(id)),
            Err(status) => return self.unless_gone(id, Err(status)),
        }
        Ok(())
    }

    pub(super) fn ask_to_stop(&mut self, id: WaveId) -> Result<()> {
        let under_way = self.moves.entry(id).or_default();
        if std::mem::replace(&mut under_way.is_stopping, true) {
            return Ok(());
        }
        match self.state.process.stop_wave(Handle(id.0)) {
            // An earlier debugger has left it so.
            Err(Status::WAVE_STOPPED) => self.note_stop(id),
            asked => self.unless_gone(id, asked),
        }
    }

    fn unless_gone(&mut self, id: WaveId, answer: Answer<()>) -> Result<()> {
        if answer != Err(Status::INVALID_WAVE) {
            return Ok(answer?);
        }
        self.forget(id);
        Ok(())
    }

    fn forget(&mut self, id: WaveId) {
        self.state.waves.remove(&id);
        self.moves.remove(&id);
        self.arrivals.remove(&id);
        self.judged.remove(&id);
        self.starved.remove(&id);
        self.exceptions.remove(&id);
        self.watches.triggered.remove(&id);
    }

    /// The event for a wave that has ended also comes for one whose single step was cancelled.
    pub(super) fn note_stop(&mut self, id: WaveId) -> Result<()> {
        let noted = self.read_stop(id);
        self.unless_gone(id, noted)
    }

    fn read_stop(&mut self, id: WaveId) -> Answer<()> {
        let (handle, ended) = (Handle(id.0), self.moves.remove(&id).unwrap_or_default());
        if self.state.process.get(handle, query::WAVE_STATE)? != WAVE_STOPPED {
            // Its queue has failed, so it will never run again.
            return Err(Status::INVALID_WAVE);
        }
        ended.displaced.map(|buffer| self.state.process.put_back(handle, buffer)).transpose()?;
        let mut reasons = self.state.look_at(id)?;
        if reasons & reason::BREAKPOINT != 0 && self.back_up_to_trap(id)? {
            reasons &= !(reason::BREAKPOINT | reason::SINGLE_STEP);
        }
        if reasons & reason::WATCHPOINT != 0 && !self.watches.is_empty() {
            self.watches.triggered.insert(id, self.state.process.triggered_watchpoints(handle)?);
        }
        let row = &self.state.waves[&id].row;
        let is_unplaced = row.placement.is_none() && self.state.waves[&id].is_chosen;
        if ended.step.is_none_or(|(from, _)| reasons & reason::SINGLE_STEP != 0 || row.pc != from) {
            self.judged.remove(&id);
            if let (Mode::Following(step), Some((from, lanes))) = (&mut self.mode, ended.step) {
                step.note_instruction(id, from, lanes);
            }
        }
        self.arrivals.insert(id, reasons);
        if is_unplaced {
            self.say_once(UNPLACED.into());
        }
        Ok(())
    }

    /// A wave stops past a trap, which may have been cleared since. False if the kernel has that one itself.
    fn back_up_to_trap(&mut self, id: WaveId) -> Answer<bool> {
        let (state, wave) = (&self.state, &self.state.waves[&id]);
        let pc = Pc(wave.row.pc.0.wrapping_sub(state.process.get(wave.architecture, query::BREAKPOINT_ADJUSTMENT)?));
        let trap = state.process.breakpoint_instruction(wave.architecture)?;
        if state.code.word_at(pc).is_none_or(|original| original[..] == trap[..]) {
            return Ok(false);
        }
        state.process.write_register(wave.handle(), state.cell(wave, Lane(0), PC)?.register, 0, &pc.0.to_le_bytes())?;
        self.state.place(id, pc).map(|()| true)
    }

    pub(super) fn hold_new_waves(&mut self, holds: bool) -> Result<()> {
        if holds != self.holds_new_waves {
            self.state.process.hold_new_waves(holds)?;
            (self.holds_new_waves, self.has_strangers) = (holds, true);
        }
        Ok(())
    }

    /// No event tells of a wave that begins or ends, and the library itself finds out only here, by suspending the queues.
    pub(super) fn list_waves(&mut self) -> Result<()> {
        let present: Vec<WaveId> = self.state.process.waves()?.into_iter().map(|handle| WaveId(handle.0)).collect();
        let known = self.state.waves.keys().chain(self.moves.keys());
        let gone: Vec<WaveId> = known.filter(|id| present.binary_search(id).is_err()).copied().collect();
        gone.into_iter().for_each(|id| self.forget(id));
        for id in present.into_iter().filter(|id| !self.state.waves.contains_key(id)) {
            self.moves.entry(id).or_default();
        }
        let placements = self.state.waves.values().filter_map(|wave| wave.row.placement.as_ref());
        let resident: HashSet<_> = placements.map(|at| at.dispatch.id).collect();
        self.state.dispatches.forget_old(|dispatch| resident.contains(&dispatch));
        self.has_strangers = !self.holds_new_waves;
        Ok(())
    }

    /// Waves that stop for reasons of their own meanwhile get their causes.
    pub(super) fn stop_everything(&mut self) -> Result<()> {
        let stopped = self.stop_waves().and_then(|()| self.judge_arrivals());
        (self.mode, self.ending) = (Mode::Halted, None);
        self.starved.clear();
        (self.traps.marks, self.traps.goals) = Default::default();
        stopped.and_then(|_| self.plant())
    }

    fn stop_waves(&mut self) -> Result<()> {
        self.state.process.hold_queues(true)?;
        self.hold_new_waves(true)?;
        self.take_events()?;
        if self.has_strangers {
            self.list_waves()?;
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.moves.clone().into_keys().try_for_each(|id| self.ask_to_stop(id))?;
            self.take_events()?;
            if self.moves.is_empty() {
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(Error::Failed(format!("{} waves do not stop", self.moves.len())));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
