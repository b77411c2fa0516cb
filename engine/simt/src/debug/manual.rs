//! For a caller that is its own scheduler, as a card's driver is. The machine stays halted, and each wave moves on the
//! caller's thread, by exact numbers of instructions, whether or not any of its lanes is active.

use lanescope_target::{Pc, WaveId};

use super::Machine;
use crate::launch::Failure;
use crate::schedule::Turn;

/// Where a wave's move ended.
pub enum Moved {
    /// After as many instructions as it was given.
    Fully,
    /// Before a trap. No judge is asked.
    ToTrap,
    /// After an access to watched memory. Its watchers have been told.
    PastWatch,
    ToBarrier,
    ToEnd,
    /// Before an instruction that cannot run.
    ToFault(Box<Failure>),
}

/// A wave of machine code, as its hardware would have it.
pub struct RegisterFile<'a> {
    pub pc: Pc,
    /// By their numbers as operands.
    pub scalars: &'a mut [u32],
    pub vectors: &'a mut [[u32; 32]],
}

impl Machine {
    /// Starts as many groups as there is room for. False if there was none to start.
    pub fn admit_groups(&mut self) -> bool {
        self.runs.iter_mut().map(|run| std::iter::from_fn(|| run.schedule.admit().then_some(())).count()).sum::<usize>()
            > 0
    }

    /// A trap under the wave is passed.
    pub fn move_wave(&mut self, wave: WaveId, instructions: i64) -> Moved {
        let Some((run, seat)) = self.find(wave) else { return Moved::ToEnd };
        let schedule = &mut self.runs[run].schedule;
        if schedule.wave(seat).can_run() {
            let state = &mut schedule.wave_mut(seat).state;
            state.judged = true;
            state.native.iter_mut().for_each(|registers| registers.pauses_anywhere = true);
            match schedule.run(seat, instructions) {
                Turn::Taken => {}
                Turn::Trap(_) if schedule.observer.hits.is_none() => return Moved::ToTrap,
                Turn::Trap(_) => {
                    self.judge(run, seat);
                    return Moved::PastWatch;
                }
                Turn::Failed(_, failure) => return Moved::ToFault(failure),
            }
        }
        match schedule.wave(seat) {
            resident if resident.state.paths.live.is_empty() => Moved::ToEnd,
            resident if resident.can_run() => Moved::Fully,
            _ => Moved::ToBarrier,
        }
    }

    /// Opens the barrier of the wave's group if all have come to it, or takes the group away if all have ended.
    pub fn settle_group(&mut self, wave: WaveId) -> bool {
        let is_settled =
            self.find(wave).is_some_and(|(run, seat)| self.runs[run].schedule.settle(seat.group).is_some());
        self.conclude(|run| run.schedule.is_done());
        is_settled
    }

    /// Ends the dispatch, and tells its launcher why.
    pub fn abandon(&mut self, failure: Failure) {
        let id = failure.dispatch.id;
        if let Some(index) = self.index_of(id) {
            self.runs[index].failure = Some(failure);
            self.conclude(|run| run.id() == id);
        }
    }

    pub fn register_file(&mut self, wave: WaveId) -> Option<RegisterFile<'_>> {
        let (run, seat) = self.find(wave)?;
        let schedule = &mut self.runs[run].schedule;
        let pc = schedule.plan.code.pc(schedule.wave(seat).state.native.as_ref()?.op);
        let registers = schedule.wave_mut(seat).state.native.as_deref_mut()?;
        Some(RegisterFile { pc, scalars: &mut registers.scalar, vectors: &mut registers.vector })
    }
}
