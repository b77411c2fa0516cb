//! Running, stopping and changing the GPU.

use std::sync::Arc;

use lanescope_target::{
    Address, Call, Cause, Control, Error, Event, Judge, Lane, LaneMask, Lead, Others, Pc, Register, Result, Resume,
    Unavailable, Watch, WatchId, Watcher, WaveId,
};

use super::lead::Following;
use super::{Machine, Mode};
use crate::columns::Col;
use crate::memory::private::Piece;
use crate::memory::{Field, Pointee, offset_within, word_from};
use crate::observer::Spot;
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

    fn set_watch(&mut self, id: WatchId, watch: Watch, watcher: Arc<dyn Watcher>) -> Result<()> {
        self.add_watch(id, watch, watcher)
    }

    fn clear_watch(&mut self, id: WatchId) -> Result<()> {
        self.watches.remove(&id);
        self.share_out_watches();
        Ok(())
    }

    fn call(&mut self, call: &Call, abandon: &dyn Fn() -> bool) -> Result<Vec<u8>> {
        self.run_call(call, abandon)
    }

    fn park(&mut self, waves: &[WaveId]) -> Result<()> {
        self.parked = waves.iter().copied().collect();
        self.wake();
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
        (self.moment, self.lone_lead) = (None, None);
        self.runs.iter_mut().for_each(|run| run.accessor = None);
        match resume {
            Resume::All => {
                for run in &mut self.runs {
                    let causes = std::mem::take(&mut run.causes).into_iter();
                    run.causes = causes.filter(|&(member, _)| self.parked.contains(&run.id_of(member))).collect();
                }
                let is_fatal = |cause: &Cause| matches!(cause, Cause::Finding(finding) if finding.kind.is_fatal());
                self.conclude(|run| run.failure.is_some() && !run.causes.values().any(is_fatal));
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
            Pointee::Code => Err(Error::Unsupported("a kernel's code cannot be changed".into())),
            Pointee::Global => self.write_global(address, bytes),
            Pointee::Local(number) => {
                let (run, seat) = self.seat(wave)?;
                let range = self.runs[run].local_range(number, address, size)?;
                let group = self.runs[run].schedule.group_mut(seat.group);
                group.local[range.clone()].copy_from_slice(bytes);
                group.unwritten.get_mut(range).into_iter().for_each(|unwritten| unwritten.fill(false));
                self.note_edit(run, self.runs[run].spot(Some((wave, lane)), address, size));
                Ok(())
            }
            Pointee::Private(number) => {
                let (run, seat) = self.seat(wave)?;
                let (first, offset) = self.runs[run].private_place(seat, lane, number, address, size)?;
                let (state, lanes) = (&mut self.runs[run].schedule.wave_mut(seat).state, LaneMask::only(lane));
                for (offset, &byte) in (offset..).zip(bytes) {
                    Piece::new(first, offset, 1).write(&mut state.columns, lane.index(), byte.into());
                    state
                        .columns
                        .doubts_mut()
                        .into_iter()
                        .for_each(|doubts| doubts.write(lanes, Col(first), offset as usize, 1, None));
                }
                state.written[number] |= lanes;
                self.note_edit(run, self.runs[run].spot(Some((wave, lane)), address, size));
                Ok(())
            }
        }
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
        let code = schedule.plan.code.clone();
        code.write_register(&mut schedule.wave_mut(seat).state, lane, register, offset, bytes)?;
        self.note_edit(run, None);
        Ok(())
    }
}

impl Machine {
    pub(super) fn check_halted(&self) -> Result<()> {
        if self.is_halted() { Ok(()) } else { Err(Error::Running) }
    }

    pub(super) fn seat(&self, wave: WaveId) -> Result<(usize, Seat)> {
        self.find(wave).ok_or(Error::NoSuchWave)
    }

    fn release(&mut self) {
        self.loads.released = self.loads.acknowledged;
        self.wake();
    }

    fn wake(&mut self) {
        self.runs.iter_mut().for_each(|run| run.schedule.idle_turns = 0);
        self.changed.notify_all();
    }

    fn write_global(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        let buffer = self.setting.memory.find(address).ok_or(Unavailable::Memory(address))?;
        let offset = offset_within(buffer.bytes.address(), buffer.bytes.size(), address, bytes.len() as u64);
        let offset = offset.ok_or(Unavailable::Memory(address))?;
        for journal in self.runs.iter_mut().filter_map(|run| run.schedule.observer.journal.as_mut()) {
            for (step, new) in (0..).step_by(8).zip(bytes.chunks(8)) {
                let old = buffer.bytes.view().load(offset + step, new.len());
                let field = Field { offset: step, size: new.len() as u8 };
                journal.record(None, LaneMask::below(1), field, [&[address], &[old], &[word_from(new)]]);
            }
        }
        buffer.bytes.write(offset, bytes);
        (0..self.runs.len())
            .for_each(|run| self.note_edit(run, self.runs[run].spot(None, address, bytes.len() as u64)));
        Ok(())
    }

    /// What was recorded after this moment no longer holds, and the change itself cannot be replayed.
    pub(super) fn note_edit(&mut self, run: usize, spot: Option<Spot>) {
        let run = &mut self.runs[run];
        self.moment = None;
        if let Some(record) = &mut run.record {
            record.drop_future(&mut run.schedule);
            record.checkpoint(&mut run.schedule, Some(spot));
        }
    }

    fn start_following(&mut self, lead: Lead, others: Others) -> Result<()> {
        let (index, seat) = self.seat(lead.wave)?;
        let run = &mut self.runs[index];
        if run.failure.is_some() {
            let id = run.id();
            self.conclude(|run| run.id() == id);
            self.report(Event::LeadEnded);
            return Ok(());
        }
        run.causes.remove(&run.schedule.member(seat));
        self.lone_lead = Some(lead.wave).filter(|_| others == Others::Hold && !run.is_in_past());
        for run in self.runs.iter_mut().filter(|_| others == Others::Run) {
            // A trap that is gone holds no wave.
            let causes = std::mem::take(&mut run.causes).into_iter().filter(|(member, cause)| {
                let is_at_trap = run.schedule.seat_of(*member).is_some_and(|seat| run.is_at_trap(seat));
                !matches!(cause, Cause::Trap(_))
                    || is_at_trap
                    || !self.watches.is_empty()
                    || self.parked.contains(&run.id_of(*member))
            });
            run.causes = causes.collect();
        }
        self.mode = Mode::Following(Following { lead, others, moved: false });
        Ok(())
    }
}
