//! Following one lane through a stride.

use std::ops::ControlFlow::{self, Break, Continue};

use lanescope_target::{Cause, Event, Lead, Others, Pc, Stride};

use super::{Machine, Mode};
use crate::schedule::{SLICE, Seat, Turn};

/// How many times the lead is looked at in one turn.
const MOVES: usize = 256;

pub struct Following {
    pub lead: Lead,
    pub others: Others,
    /// Whether the lane has run an instruction.
    pub moved: bool,
}

impl Following {
    /// Whether the stride is over, with the lane active at `pc`.
    fn has_arrived(&self, pc: Pc) -> bool {
        match &self.lead.stride {
            Stride::Rejoin => true,
            _ if !self.moved => false,
            Stride::Instruction => true,
            Stride::Within(range) => !range.contains(&pc),
            Stride::To(places) => places.contains(&pc),
            Stride::Free => false,
        }
    }
}

impl Machine {
    pub(super) fn follow(&mut self, mut following: Following) {
        if following.others == Others::Run && self.run_another(&following.lead).is_break() {
            return;
        }
        let Some((run, seat)) = self.find(following.lead.wave) else { return self.stop(Event::LeadEnded) };
        let outcome = (0..MOVES).try_for_each(|_| self.move_lead(&mut following, run, seat));
        if outcome.is_continue() || !self.is_halted() {
            self.mode = Mode::Following(following);
        }
    }

    /// Breaks at a finding. Dispatches that have not begun wait, as their launch may be a stop.
    fn run_another(&mut self, lead: &Lead) -> ControlFlow<()> {
        let index = self.next_run();
        let run = &mut self.runs[index];
        if run.has_begun() && run.failure.is_none() {
            match run.schedule.advance(run.seat_of(lead.wave)) {
                Turn::Taken => {}
                Turn::Trap(seat) => drop(self.hold_at_trap(index, seat)),
                Turn::Failed(seat, failure) => {
                    self.fail(index, seat, *failure);
                    return Break(());
                }
            }
        }
        Continue(())
    }

    /// Runs one instruction of the lead's wave, or some of what it waits for. Breaks when the turn is over.
    fn move_lead(&mut self, following: &mut Following, index: usize, seat: Seat) -> ControlFlow<()> {
        let (run, lane) = (&self.runs[index], following.lead.lane);
        let wave = run.schedule.wave(seat);
        let (paths, is_active) = (&wave.state.paths, wave.state.paths.active.contains(lane));
        if !paths.live.contains(lane) {
            self.end_lead(index, seat);
            return Break(());
        }
        // A lane that waits at a barrier is in the middle of that instruction.
        following.moved |= !is_active && paths.parked_lanes().contains(lane);
        if !wave.can_run() {
            self.open_barrier(index, seat.group);
            return Break(());
        }
        let arrived = is_active && following.has_arrived(run.schedule.plan.code.pc(paths.op));
        let hit = (run.is_at_trap(seat) && !wave.state.judged)
            .then(|| self.judge(index, seat))
            .filter(|hit| hit.contains(lane));
        if hit.is_some() || arrived {
            self.runs[index].give_cause(seat, hit.map_or(Cause::Stepped, Cause::Trap));
            self.stop(Event::Stopped);
            return Break(());
        }
        following.moved |= is_active;
        if let Turn::Failed(seat, failure) = self.runs[index].schedule.run(seat, 1) {
            self.fail(index, seat, *failure);
            return Break(());
        }
        Continue(())
    }

    /// Gives a turn to the group's next wave that is not at the barrier yet, or opens it.
    fn open_barrier(&mut self, run: usize, group: usize) {
        let schedule = &mut self.runs[run].schedule;
        let resident = &mut schedule.groups[group];
        let late =
            (resident.next..resident.waves.len()).chain(0..resident.next).find(|&wave| resident.waves[wave].can_run());
        resident.next = late.map_or(0, |wave| wave + 1);
        match late.map(|wave| schedule.run(Seat { group, wave }, SLICE)).or_else(|| schedule.settle(group)) {
            Some(Turn::Trap(seat)) => drop(self.judge(run, seat)),
            Some(Turn::Failed(seat, failure)) => self.fail(run, seat, *failure),
            Some(Turn::Taken) | None => {}
        }
    }

    /// If the lane was its group's last, the next group takes its place, so that there is still something to look at.
    fn end_lead(&mut self, run: usize, seat: Seat) {
        let schedule = &mut self.runs[run].schedule;
        if schedule.groups[seat.group].waves.iter().all(|wave| wave.state.paths.live.is_empty()) {
            schedule.settle(seat.group);
            schedule.admit();
        }
        self.stop(Event::LeadEnded);
    }
}
