//! Running, stopping and changing the GPU.

use std::sync::Arc;

use lanescope_target::{
    Address, Cause, Control, Error, Event, Judge, Lane, LaneMask, Lead, Others, Pc, Register, Result, Resume,
    Unavailable, WaveId,
};

use super::lead::Following;
use super::{Machine, Mode};
use crate::memory::private::Piece;
use crate::memory::{Pointee, offset_within};
use crate::schedule::Seat;

impl Control for Machine {
    fn set_trap(&mut self, pc: Pc, judge: Arc<dyn Judge>) -> Result<()> {
        self.modules_at(pc).filter(|modules| modules.can_stop_at(pc)).ok_or(Error::NoInstruction(pc))?;
        self.traps.insert(pc, judge);
        self.runs.iter_mut().for_each(|run| run.mark_trap(pc, true));
        Ok(())
    }

    fn clear_trap(&mut self, pc: Pc) -> Result<()> {
        self.traps.remove(&pc);
        self.runs.iter_mut().for_each(|run| run.mark_trap(pc, false));
        Ok(())
    }

    fn acknowledge_modules(&mut self) -> Result<()> {
        self.loads.acknowledged = self.loads.announced.min(self.loads.acknowledged + 1);
        if !self.is_halted() {
            self.release();
        }
        Ok(())
    }

    fn resume(&mut self, resume: Resume) -> Result<()> {
        self.check_halted()?;
        match resume {
            Resume::All => {
                self.conclude(|run| run.failure.is_some());
                let groups = self.runs.iter_mut().flat_map(|run| &mut run.schedule.groups);
                groups.flat_map(|group| &mut group.waves).for_each(|wave| wave.cause = None);
                self.mode = Mode::Free;
            }
            Resume::Lead(lead, others) => self.start_following(lead, others)?,
        }
        self.release();
        Ok(())
    }

    fn halt(&mut self) -> Result<()> {
        self.mode = Mode::Halted;
        self.events.retain(|event| !matches!(event, Event::Stopped));
        Ok(())
    }

    fn write_memory(&mut self, wave: WaveId, lane: Lane, address: Address, bytes: &[u8]) -> Result<()> {
        self.check_halted()?;
        let (address, size) = (self.flatten(Some(wave), address), bytes.len() as u64);
        match Pointee::of(address) {
            Pointee::Code => return Err(Error::Unsupported("a kernel's code cannot be changed".into())),
            Pointee::Global => {
                let buffer = self.memory.find(address).ok_or(Unavailable::Memory(address))?;
                let offset = offset_within(buffer.bytes.address(), buffer.bytes.size(), address, size);
                buffer.bytes.write(offset.ok_or(Unavailable::Memory(address))?, bytes);
            }
            Pointee::Local(number) => {
                let (run, seat) = self.seat(wave)?;
                let range = self.runs[run].local_range(number, address, size)?;
                self.runs[run].schedule.groups[seat.group].local[range].copy_from_slice(bytes);
            }
            Pointee::Private(number) => {
                let (run, seat) = self.seat(wave)?;
                let (first, offset) = self.runs[run].private_place(seat, lane, number, address, size)?;
                let state = &mut self.runs[run].schedule.wave_mut(seat).state;
                for (offset, &byte) in (offset..).zip(bytes) {
                    Piece::new(first, offset, 1).write(&mut state.columns, lane.index(), byte.into());
                }
                state.written[number] |= LaneMask::only(lane);
            }
        }
        Ok(())
    }

    fn write_register(
        &mut self,
        wave: WaveId,
        lane: Lane,
        register: Register,
        offset: usize,
        bytes: &[u8],
    ) -> Result<()> {
        self.check_halted()?;
        let (run, seat) = self.seat(wave)?;
        let schedule = &mut self.runs[run].schedule;
        let plan = schedule.plan.clone();
        Ok(plan.code.write_register(&mut schedule.wave_mut(seat).state, lane, register, offset, bytes)?)
    }
}

impl Machine {
    pub(super) fn check_halted(&self) -> Result<()> {
        if self.is_halted() { Ok(()) } else { Err(Error::Running) }
    }

    fn seat(&self, wave: WaveId) -> Result<(usize, Seat)> {
        self.find(wave).ok_or(Error::NoSuchWave)
    }

    fn release(&mut self) {
        self.loads.released = self.loads.acknowledged;
        self.changed.notify_all();
    }

    fn start_following(&mut self, lead: Lead, others: Others) -> Result<()> {
        let (index, seat) = self.seat(lead.wave)?;
        if self.runs[index].failure.is_some() {
            let id = self.runs[index].id();
            self.conclude(|run| run.id() == id);
            self.report(Event::LeadEnded);
            return Ok(());
        }
        self.runs[index].schedule.wave_mut(seat).cause = None;
        for run in self.runs.iter_mut().filter(|_| others == Others::Run) {
            // A trap that is gone holds no wave.
            let is_freed =
                |&seat: &Seat| matches!(run.schedule.wave(seat).cause, Some(Cause::Trap(_))) && !run.is_at_trap(seat);
            for seat in run.seats().filter(is_freed).collect::<Vec<_>>() {
                run.schedule.wave_mut(seat).cause = None;
            }
        }
        self.mode = Mode::Following(Following { lead, others, moved: false });
        Ok(())
    }
}
