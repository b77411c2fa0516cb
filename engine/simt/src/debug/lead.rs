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
            _ if !self.moved => false,
            Stride::Instruction => true,
            Stride::Within(range) => !range.contains(&pc),
            Stride::To(places) => places.contains(&pc),
            _ => false,
        }
    }
}

impl Machine {
    pub(super) fn follow(&mut self, mut following: Following) {
        if following.others == Others::Run {
            self.run_another(&following.lead);
        }
        for _ in 0..MOVES {
            match self.find(following.lead.wave) {
                _ if self.is_halted() => return,
                None => return self.stop(Event::LeadEnded),
                Some((run, seat)) if self.move_lead(&mut following, run, seat).is_break() => break,
                Some(_) => {}
            }
        }
        if !self.is_halted() {
            self.mode = Mode::Following(following);
        }
    }

    /// Dispatches that have not begun wait, as their launch may be a stop.
    fn run_another(&mut self, lead: &Lead) {
        let index = self.next_run();
        let run = &mut self.runs[index];
        if run.has_begun() && run.failure.is_none() && !run.is_in_past() {
            match run.advance(&self.parked, Some(lead.wave)) {
                Turn::Taken => {}
                Turn::Trap(seat) => drop(self.hold_at_trap(index, seat)),
                Turn::Failed(seat, failure) => self.fail(index, seat, *failure),
            }
        }
    }

    /// Runs one instruction of the lead's wave, or some of what it waits for. Breaks when the turn is over.
    fn move_lead(&mut self, following: &mut Following, index: usize, seat: Seat) -> ControlFlow<()> {
        let (run, lane) = (&self.runs[index], following.lead.lane);
        let wave = run.schedule.wave(seat);
        let (paths, is_active, can_run) = (&wave.state.paths, wave.state.paths.active.contains(lane), wave.can_run());
        if !paths.live.contains(lane) {
            self.end_lead(index, seat);
            return Break(());
        }
        // A lane that waits at a barrier is in the middle of that instruction.
        following.moved |= !is_active && paths.parked_lanes().contains(lane);
        let arrived = is_active && following.has_arrived(run.schedule.plan.code.pc(paths.op));
        if run.is_at_trap(seat) && !wave.state.judged {
            self.stop_if_hit(following, index, seat)?;
        }
        let run = &mut self.runs[index];
        if arrived {
            run.give_cause(seat, Cause::Stepped);
            self.stop(Event::Stopped);
            return Break(());
        }
        let (member, is_in_past) = (run.schedule.member(seat), run.is_in_past());
        let is_next = if is_in_past {
            run.record.as_ref().and_then(|record| record.next_runner()) == Some(member)
        } else {
            can_run
        };
        following.moved |= is_active && is_next;
        let turn = match (is_in_past, is_next) {
            (true, _) => self.replay(index, if is_next { 1 } else { SLICE }),
            (false, true) => run.schedule.run(seat, 1),
            (false, false) => self.open_barrier(index, seat.group),
        };
        match turn {
            Turn::Taken => {}
            Turn::Trap(toucher) if self.has_accessed(index) => drop(self.hold_at_trap(index, toucher)),
            Turn::Trap(other) if other == seat => self.stop_if_hit(following, index, seat)?,
            Turn::Trap(other) => drop(self.judge(index, other)),
            Turn::Failed(seat, failure) => self.fail(index, seat, *failure),
        }
        if is_next { Continue(()) } else { Break(()) }
    }

    fn stop_if_hit(&mut self, following: &Following, run: usize, seat: Seat) -> ControlFlow<()> {
        let lanes = self.judge(run, seat);
        let is_free = following.lead.stride == Stride::Free;
        if !(lanes.contains(following.lead.lane) || is_free && !lanes.is_empty()) {
            return Continue(());
        }
        self.runs[run].give_cause(seat, Cause::Trap(lanes));
        self.stop(Event::Stopped);
        Break(())
    }

    /// Gives a turn to the group's next wave that is not at the barrier yet, or opens it.
    fn open_barrier(&mut self, run: usize, group: usize) -> Turn {
        let run = &mut self.runs[run];
        let resident = run.schedule.group_mut(group);
        let late =
            (resident.next..resident.waves.len()).chain(0..resident.next).find(|&wave| resident.waves[wave].can_run());
        let Some(wave) = late else { return run.schedule.settle(group).unwrap_or(Turn::Taken) };
        resident.next = wave + 1;
        run.causes.remove(&run.schedule.member(Seat { group, wave }));
        run.schedule.run(Seat { group, wave }, SLICE)
    }

    /// If the lane was its group's last, the next group takes its place, so that there is still something to look at.
    fn end_lead(&mut self, run: usize, seat: Seat) {
        let run = &mut self.runs[run];
        if !run.is_in_past()
            && run.schedule.groups[seat.group].waves.iter().all(|wave| wave.state.paths.live.is_empty())
        {
            run.schedule.settle(seat.group);
            run.schedule.admit();
        }
        self.lone_lead = None;
        self.stop(Event::LeadEnded);
    }
}
