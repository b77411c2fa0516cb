//! Follows one lane.
//!
//! Moving a warp costs 12 to 28 ms whether it runs one instruction or thousands. So a step runs each straight stretch
//! in one call, and takes single instructions only where the way on is not known.
//!
//! Nothing can interrupt the call that runs a warp. It returns by itself if the warp ends or is blocked, but never from
//! an endless loop, so a warp that may come to loops is stopped at the end of each.

use std::ops::Range;

use lanescope_target::{Cause, Error, Event, LaneMask, Lead, Others, Pc, Result, Stride, WaveId};

use super::session::{Phase, Session};
use super::status::Status;
use crate::fault;
use crate::sass::{self, Flow};
use crate::warp::Resident;

/// After so many turns of loops, about two seconds, a step gives up holding the other warps.
const MOST_TURNS: u32 = 64;
const UNLOCKED: &str =
    "The other warps run too during this step. Alone, a warp makes only some 30 turns of a loop a second.";

pub struct Step {
    pub lead: Lead,
    others: Others,
    /// Where the lane was, until it has run an instruction.
    start: Option<Pc>,
    /// The breakpoints of the present move.
    pub marks: Vec<Pc>,
    loop_ends: Option<Vec<Pc>>,
    turns: u32,
}

impl Step {
    /// The driver cannot keep one warp on a breakpoint while the rest run, so another warp's hit ends a free run.
    pub fn is_ended_by(&self, wave: WaveId, hit: LaneMask) -> bool {
        if wave == self.lead.wave { hit.contains(self.lead.lane) } else { self.others == Others::Run }
    }
}

enum Move {
    Instruction,
    /// To this address, with no branch on the way.
    Straight(Pc),
    /// To the first of these addresses that the warp comes to.
    Until(Vec<Pc>),
    /// Through the barrier at this address, with the whole block.
    Barrier(Pc),
}

impl Session {
    pub fn holds_others(&self) -> bool {
        self.step.as_ref().is_some_and(|step| step.others == Others::Hold)
    }

    pub fn start_step(&mut self, lead: Lead, others: Others) -> Result<()> {
        let resident = self.state.warps.get_mut(&lead.wave).ok_or(Error::NoSuchWave)?;
        resident.cause = None;
        // A step begins with what is under the lane, also where no trap was there when it arrived.
        if resident.warp.active.contains(lead.lane) {
            resident.judged |= resident.warp.active;
        }
        self.roster.touched = Some([lead.wave].into());
        self.step = Some(Step {
            start: Some(resident.warp.pc_of(lead.lane)),
            lead,
            others,
            marks: Vec::new(),
            loop_ends: None,
            turns: 0,
        });
        self.arrivals.clear();
        if others == Others::Run {
            self.find_arrivals();
        }
        (self.phase, self.must_stop) = (Phase::Working, false);
        Ok(())
    }

    pub fn advance_step(&mut self) -> Result<()> {
        let Some(step) = &mut self.step else { return Ok(()) };
        let Lead { wave, lane, ref stride } = step.lead;
        let Some(resident) = self.state.warps.get(&wave).filter(|resident| resident.warp.live.contains(lane)) else {
            self.stop(Event::LeadEnded);
            return Ok(());
        };
        let pc = resident.warp.pc_of(lane);
        step.start = step.start.filter(|&start| start == pc);
        let has_moved = step.start.is_none();
        let is_there = match stride {
            Stride::Instruction => has_moved,
            Stride::Within(range) => has_moved && !range.contains(&pc),
            Stride::To(targets) => has_moved && targets.contains(&pc),
            _ => false,
        };
        let is_waiting = self.state.waits_at_barrier(resident);
        // Lanes that meet just before a barrier become active together only in the middle of its line.
        let has_met = resident.warp.pc() == pc
            && (self.state.flow_at(pc), self.state.flow_at(sass::next(pc))) == (Flow::Join, Flow::Barrier);
        if is_there && (resident.warp.active.contains(lane) || has_met) && !is_waiting {
            self.give_cause(wave, Cause::Stepped);
            return Ok(());
        }
        if step.turns > MOST_TURNS && step.others == Others::Hold && self.parked.is_empty() {
            step.others = Others::Run;
            self.events.send(Event::Notice(UNLOCKED.into()));
            self.find_arrivals();
            return Ok(());
        }
        let (lead, others, resident) = (step.lead.clone(), step.others, resident.clone());
        if self.is_on_trap(&resident) && self.fill_a_vacancy()? {
            return Ok(());
        }
        let marks = match (self.plan(&lead, &resident, is_waiting), others) {
            (Move::Instruction, _) => return self.step_instruction(&lead, &resident),
            (Move::Straight(end), Others::Hold) => return self.run_warps(&[wave], vec![end]),
            (Move::Until(marks), Others::Hold) => return self.run_through_loops(&[wave], marks),
            (Move::Barrier(barrier), Others::Hold) => return self.cross_barrier(&resident, barrier),
            (Move::Straight(end), Others::Run) => vec![end],
            (Move::Until(_), Others::Run) if lead.stride == Stride::Free => Vec::new(),
            (Move::Until(marks), Others::Run) => marks,
            (Move::Barrier(barrier), Others::Run) => vec![sass::next(barrier)],
        };
        self.mark(marks)?;
        self.run_devices()
    }

    fn plan(&self, lead: &Lead, resident: &Resident, is_waiting: bool) -> Move {
        let (warp, pc) = (&resident.warp, resident.warp.pc());
        let is_whole = warp.active == warp.live;
        // A join is no obstacle to lanes that are together, and a barrier is often preceded by one.
        let flow = match self.state.flow_at(pc) {
            Flow::Join if is_whole => Flow::Next,
            flow => flow,
        };
        if is_waiting || flow == Flow::Barrier {
            return Move::Barrier(if is_waiting { sass::previous(pc) } else { pc });
        }
        let marks = match &lead.stride {
            _ if !warp.active.contains(lead.lane) => {
                let own = warp.pc_of(lead.lane);
                // A lane that waits at a join may be let go without running it again.
                [own].into_iter().chain((self.state.flow_at(own) == Flow::Join).then(|| sass::next(own))).collect()
            }
            Stride::Within(range) if flow == Flow::Next => {
                return Move::Straight(self.end_of_stretch(pc..range.end, is_whole));
            }
            Stride::To(targets) if !targets.is_empty() => targets.clone(),
            // A warp never comes back to its kernel's entry.
            Stride::Free => vec![resident.dispatch.entry],
            _ => return Move::Instruction,
        };
        if marks.contains(&pc) { Move::Instruction } else { Move::Until(marks) }
    }

    /// The first place after `range.start` at which the step has to look again.
    fn end_of_stretch(&self, range: Range<Pc>, is_whole: bool) -> Pc {
        let mut pc = sass::next(range.start);
        let goes_on = |flow| flow == Flow::Next || (flow == Flow::Join && is_whole);
        while pc < range.end && goes_on(self.state.flow_at(pc)) && !self.traps.contains_key(&pc) {
            pc = sass::next(pc);
        }
        pc
    }

    fn mark(&mut self, marks: Vec<Pc>) -> Result<()> {
        if let Some(step) = &mut self.step {
            step.marks = marks;
        }
        self.arm()
    }

    fn step_instruction(&mut self, lead: &Lead, resident: &Resident) -> Result<()> {
        let (warp, pc) = (&resident.warp, resident.warp.pc());
        self.mark(Vec::new())?;
        // A warp that has not yet run the breakpoint under it spends the step on that.
        let runs = resident.has_stopped_itself() || !self.armed.contains_key(&pc);
        self.set_off(&[lead.wave]);
        let lane = warp.active.lowest().filter(|_| !warp.active.contains(lead.lane)).unwrap_or(lead.lane);
        self.api().step(warp.slot, lane).map_err(|status| status.error("step the warp"))?;
        if let Some(step) =
            self.step.as_mut().filter(|_| runs && lane == lead.lane && self.state.flow_at(pc) == Flow::Jump)
        {
            step.start = None;
        }
        self.refresh()?;
        self.arrivals.push_back(lead.wave);
        let is_trap =
            self.state.code.instruction(pc).is_some_and(|sass| sass.flow() == Flow::Trap && sass.guard().is_none());
        if let Some(moved) = self.state.warps.get(&lead.wave).filter(|moved| is_trap && moved.warp.pc() != pc) {
            self.give_cause(lead.wave, fault::trapped(moved));
        }
        Ok(())
    }

    /// Moves a warp that no step follows by one instruction. New blocks may start meanwhile.
    pub fn step_aside(&mut self, wave: WaveId) -> Result<()> {
        self.set_off(&[wave]);
        let resident = self.state.warps.get(&wave).ok_or(Error::NoSuchWave)?;
        let (slot, lane) = (resident.warp.slot, resident.warp.active.lowest().unwrap_or_default());
        self.api().step(slot, lane).map_err(|status| status.error("step a warp"))?;
        self.refresh()?;
        if !self.holds_others() {
            self.find_arrivals();
        }
        Ok(())
    }

    fn run_through_loops(&mut self, waves: &[WaveId], marks: Vec<Pc>) -> Result<()> {
        let (Some(step), Some(first)) = (&mut self.step, self.state.warps.get(&waves[0])) else { return Ok(()) };
        let loop_ends = step.loop_ends.get_or_insert_with(|| self.state.code.loop_ends(first.dispatch.entry));
        step.turns += u32::from(loop_ends.contains(&first.warp.pc()));
        let marks = [loop_ends.as_slice(), &marks].concat();
        self.run_warps(waves, marks)
    }

    /// Runs warps of one block until they come to a mark or a trap, end or are blocked. The last mark is the goal.
    fn run_warps(&mut self, waves: &[WaveId], mut marks: Vec<Pc>) -> Result<()> {
        let Some(target) = marks.pop() else { return Ok(()) };
        self.mark(marks)?;
        self.run_until(waves, target)
    }

    /// The warps must be of one multiprocessor.
    pub fn run_until(&mut self, waves: &[WaveId], target: Pc) -> Result<()> {
        let slots: Vec<_> = waves.iter().filter_map(|id| Some(self.state.warps.get(id)?.warp.slot)).collect();
        let Some(&slot) = slots.first() else { return Ok(()) };
        self.set_off(waves);
        match self.api().run_until(slot, slots.iter().fold(0, |mask, slot| mask | 1 << slot.warp), target) {
            Err(Status::CANNOT_RESUME_WARPS) => {
                let lane = self.state.warps[&waves[0]].warp.active.lowest().unwrap_or_default();
                self.api().step(slot, lane)
            }
            outcome => outcome,
        }
        .map_err(|status| status.error("run the warp"))?;
        self.refresh()?;
        for &id in waves {
            if self.state.warps.get(&id).is_some_and(|resident| resident.warp.pc() != target) {
                self.note_own_trap(id);
            }
        }
        self.arrivals.extend(waves);
        Ok(())
    }

    /// The driver's own step over a barrier takes 280 ms. This takes two moves: the laggards to it, then all across.
    fn cross_barrier(&mut self, lead: &Resident, barrier: Pc) -> Result<()> {
        let in_block = |other: &&Resident| other.dispatch.id == lead.dispatch.id && other.warp.block == lead.warp.block;
        let block: Vec<&Resident> = self.state.warps.values().filter(in_block).collect();
        let is_behind = |other: &&&Resident| other.warp.pc() != barrier && !self.state.waits_at_barrier(other);
        let behind: Vec<WaveId> = block.iter().filter(is_behind).map(|other| other.id).collect();
        let all: Vec<WaveId> = block.iter().map(|other| other.id).collect();
        if !behind.is_empty() {
            self.run_through_loops(&behind, vec![barrier])?;
            let is_held_up = |other: &Resident| other.warp.pc() != barrier && self.armed.contains_key(&other.warp.pc());
            if self.must_stop || behind.iter().filter_map(|id| self.state.warps.get(id)).any(is_held_up) {
                return Ok(());
            }
        }
        if let Some(step) = &mut self.step {
            step.turns += 1;
        }
        self.run_through_loops(&all, vec![sass::next(barrier)])
    }
}
