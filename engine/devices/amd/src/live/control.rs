//! Running, stopping and changing the GPUs.

use std::sync::Arc;

use lanescope_target::{
    Address, Control, Error, Event, Judge, Lane, Pc, Register, Result, Resume, Space, Unavailable, Watch, WatchId,
    Watcher, WaveId,
};

use super::Live;
use crate::registers::is_per_lane;

impl Live {
    pub(super) fn check_halted(&self) -> Result<()> {
        if self.is_halted() { Ok(()) } else { Err(Error::Running) }
    }
}

impl Control for Live {
    fn set_trap(&mut self, pc: Pc, judge: Arc<dyn Judge>) -> Result<()> {
        // A trap in the middle of an instruction would change what it does.
        let is_start = self.state.function_at(pc).map_or(pc.0.is_multiple_of(4), |function| function.at(pc).is_some());
        self.state.code.word_at(pc).filter(|_| is_start).ok_or(Error::NoInstruction(pc))?;
        self.traps.judges.insert(pc, judge);
        self.suspended(Self::plant).inspect_err(|_| drop(self.traps.judges.remove(&pc)))
    }

    fn clear_trap(&mut self, pc: Pc) -> Result<()> {
        self.traps.judges.remove(&pc);
        self.suspended(Self::plant)
    }

    fn acknowledge_modules(&mut self) -> Result<()> {
        self.acknowledge()
    }

    fn resume(&mut self, resume: Resume) -> Result<()> {
        self.check_halted()?;
        if !self.is_attached() {
            return Ok(());
        }
        self.start_run(resume)?;
        self.round().unwrap_or_else(|error| self.give_up(&error));
        self.notifier.ring();
        Ok(())
    }

    fn halt(&mut self) -> Result<()> {
        self.reports.retain(|report| !matches!(report, Event::Stopped | Event::LeadEnded));
        if self.is_halted() {
            return Ok(());
        }
        self.notifier.ring();
        self.stop_everything()
    }

    fn write_memory(&mut self, wave: WaveId, lane: Lane, address: Address, bytes: &[u8]) -> Result<()> {
        self.check_halted()?;
        let is_code = |offset| self.state.code.object_at(Pc(offset)).is_some();
        let last = address.plus((bytes.len() as u64).saturating_sub(1));
        if !matches!(address.space, Space::Shared | Space::Private) && (is_code(address.offset) || is_code(last.offset))
        {
            return Err(Error::Unsupported("a kernel's code cannot be changed".into()));
        }
        self.state.waves.values_mut().for_each(|wave| drop(wave.frames.take()));
        let view = self.state.view_of(wave, lane, address.space)?;
        Ok(self.state.process.write(view, address.offset, bytes)?)
    }

    fn write_register(
        &mut self,
        id: WaveId,
        lane: Lane,
        Register(number): Register,
        offset: usize,
        bytes: &[u8],
    ) -> Result<()> {
        self.check_halted()?;
        let wave = self.state.waves.get(&id).ok_or(Error::NoSuchWave)?;
        if number >> 32 != 0 || !is_per_lane(number) && self.state.outer_frame(wave, lane, 0)?.is_some() {
            return Err(Unavailable::NotSaved.into());
        }
        let cell = self.state.cell(wave, lane, number)?;
        if offset.saturating_add(bytes.len()) > cell.size {
            return Err(Error::Failed("the value does not fit the register".into()));
        }
        self.state.process.write_register(wave.handle(), cell.register, cell.offset + offset, bytes)?;
        Ok(self.state.look_at(id).map(drop)?)
    }

    fn set_watch(&mut self, id: WatchId, watch: Watch, watcher: Arc<dyn Watcher>) -> Result<()> {
        self.suspended(|live| live.watches.set(&live.state, id, watch, watcher))
    }

    fn clear_watch(&mut self, id: WatchId) -> Result<()> {
        self.suspended(|live| live.watches.clear(&live.state.process, id))
    }

    fn park(&mut self, waves: &[WaveId]) -> Result<()> {
        self.parked = waves.iter().copied().collect();
        Ok(())
    }
}
