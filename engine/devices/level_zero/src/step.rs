//! Follows one lane.
//!
//! Each stop of a thread is a round trip through the kernel driver. So a straight stretch is run in one go, up to a
//! mark, and single steps are for branches. A thread that ends says nothing, so it is never let past its last
//! instruction unwatched.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use lanescope_common::Following;
use lanescope_target::{Cause, Error, Event, Lead, Others, Pc, Result, Stride, Wave, WaveId};

use crate::code::Module;
use crate::isa::Instruction;
use crate::session::Session;
use crate::state::{Resident, State, identity};
use crate::sys::Slot;
use crate::thread::Thread;
use crate::tile::TileId;

/// How long the rest of a group may take from an open barrier to the instruction after it.
const GATHERING: Duration = Duration::from_secs(2);

pub struct Step {
    following: Following,
    tile: TileId,
    slot: Slot,
    crossing: Option<Crossing>,
}

/// The lead waits at a barrier, and the rest of its group runs to open it.
struct Crossing {
    lead: Wave,
    beyond: Pc,
    /// The slots of those that are on their way.
    mates: BTreeSet<Slot>,
    summoned: Instant,
}

enum Progress {
    None,
    Some,
    Over(Event),
}

enum Move {
    Instruction,
    /// To the first of these that the thread comes to.
    Until(BTreeSet<Pc>),
    /// Through the barrier under it, to this address.
    Barrier(Pc),
    End,
}

fn is_mate(lead: &Wave, other: &Wave) -> bool {
    let group = |wave: &Wave| wave.placement.as_ref().map(identity).map(|(dispatch, group, _)| (dispatch, group));
    other.id != lead.id && group(other) == group(lead)
}

/// The first place after `start` at which a thread has to be looked at again, and can be.
fn end_of_stretch(module: &Module, start: Pc, is_goal: impl Fn(Pc) -> bool) -> Option<Pc> {
    let pairs = module.instructions(start).zip(module.instructions(start).skip(1));
    let mut stoppable = pairs.filter(|((_, before), _)| !before.is_atomic()).map(|(_, next)| next);
    let ends = |(pc, next): &(Pc, Instruction)| {
        is_goal(*pc) || next.is_branch() || next.ends_thread() || module.beyond_barrier(*pc).is_some()
    };
    stoppable.find(ends).map(|(pc, _)| pc)
}

impl Session {
    pub fn holds_others(&self) -> bool {
        self.step.as_ref().is_some_and(|step| step.following.others == Others::Hold)
    }

    pub fn start_step(&mut self, lead: Lead, others: Others) -> Result<()> {
        let resident = self.state.residents.get_mut(&lead.wave).ok_or(Error::NoSuchWave)?;
        // A step begins with what is under the lane, also where no trap was there when it arrived.
        resident.passes_trap |= resident.wave.cause.take().is_some() || resident.wave.active.contains(lead.lane);
        let (id, Thread { tile, slot, .. }) = (lead.wave, &resident.thread);
        let mut step = Step { following: Following::new(lead, others), tile: *tile, slot: *slot, crossing: None };
        self.move_lead(&mut step)?;
        if others == Others::Run {
            self.release_residents(|other| other.wave.id != id && other.wave.cause.is_none())?;
        }
        self.step = Some(step);
        Ok(())
    }

    fn plan(&self, following: &Following, wave: &Wave) -> Result<Move> {
        let unknown = || Error::Failed("a thread cannot be stepped in code that the driver gave no image of".into());
        let module = self.state.code.module_at(wave.pc).ok_or_else(unknown)?;
        let (_, here) = module.instructions(wave.pc).next().ok_or(Error::NoInstruction(wave.pc))?;
        let next = Pc(wave.pc.0 + here.bytes().len() as u64);
        if here.ends_thread() {
            return Ok(Move::End);
        }
        if let Some(beyond) = module.beyond_barrier(wave.pc) {
            return Ok(Move::Barrier(beyond));
        }
        if let Some(goals) = following.goals() {
            let entry = self.state.entry(wave.id).unwrap_or(wave.pc);
            let modules = self.state.code.module_at(entry).into_iter().chain([module]);
            let code = modules.flat_map(|module| module.reachable(entry).map(move |found| (module, found)));
            let landmarks =
                code.filter(|(module, (pc, found))| found.ends_thread() || module.beyond_barrier(*pc).is_some());
            let goals = goals.iter().filter_map(|goal| Some((self.state.code.module_at(*goal)?, *goal)));
            let places = goals.chain(landmarks.map(|(module, (pc, _))| (module, pc)));
            return Ok(Move::Until(places.filter_map(|(module, pc)| module.trappable(pc)).collect()));
        }
        // Threads that run beside the lead would all stop at its marks.
        let is_goal = |pc: Pc| match &following.lead.stride {
            _ if following.others == Others::Run => true,
            _ if !wave.active.contains(following.lead.lane) => false,
            Stride::Within(range) => !range.contains(&pc),
            _ => true,
        };
        Ok(match end_of_stretch(module, wave.pc, is_goal) {
            Some(end) if end != next && !here.is_branch() => Move::Until([end].into()),
            _ => Move::Instruction,
        })
    }

    /// Prepares the lead's next move. If it has none left, it stays out of the table and in its slot.
    fn move_lead(&mut self, step: &mut Step) -> Result<()> {
        let wave = self.state.resident(step.following.lead.wave)?.0.wave.clone();
        let (marks, single_steps) = match self.plan(&step.following, &wave)? {
            Move::Instruction => (BTreeSet::new(), true),
            Move::Until(marks) => (marks, false),
            Move::Barrier(beyond) => {
                step.crossing =
                    Some(Crossing { lead: wave.clone(), beyond, mates: BTreeSet::new(), summoned: Instant::now() });
                ([beyond].into(), false)
            }
            Move::End => {
                self.state.residents.remove(&wave.id);
                self.state.tenants.remove(&(step.tile, step.slot));
                let tile = self.state.tile_mut(step.tile)?;
                tile.read.remove(&step.slot);
                tile.ended.insert(step.slot);
                return Ok(());
            }
        };
        self.state.set_marks(marks)?;
        step.following.ran(wave.active);
        self.state.release(wave.id, single_steps)?;
        step.crossing.as_mut().map_or(Ok(()), |crossing| self.summon_group(step.tile, step.slot, crossing))
    }

    /// Sets off the stopped threads of the lead's group. They are in its subslice, or else close by.
    fn summon_group(&mut self, id: TileId, lead: Slot, crossing: &mut Crossing) -> Result<()> {
        let items = crossing.lead.placement.as_ref().map_or(0, |at| at.dispatch.size_of_group(at.group).volume());
        let mates = (items.div_ceil(crossing.lead.width.into()) as usize).checked_sub(1).unwrap_or(usize::MAX);
        let is_ours = |other: &&Resident| is_mate(&crossing.lead, &other.wave);
        let mut found: Vec<WaveId> = self.state.residents.values().filter(is_ours).map(|mate| mate.wave.id).collect();
        let tile = &self.state.tiles[&id];
        let mut unread: Vec<Slot> = tile.arrived.union(&tile.interrupted).copied().collect();
        unread.sort_by_key(|slot| (slot.slice.abs_diff(lead.slice), slot.subslice.abs_diff(lead.subslice)));
        for slot in unread {
            if found.len() + crossing.mates.len() >= mates {
                break;
            }
            let other = self.admit(Thread::new(id, slot))?;
            found.extend(is_mate(&crossing.lead, &self.state.residents[&other].wave).then_some(other));
        }
        found.into_iter().try_for_each(|mate| self.send_on(mate, crossing))
    }

    /// A mate goes through traps, but not through a fault.
    fn send_on(&mut self, id: WaveId, crossing: &mut Crossing) -> Result<()> {
        let (Resident { thread, wave, .. }, _) = self.state.resident(id)?;
        if matches!(wave.cause, Some(Cause::Finding(_))) {
            return Ok(());
        }
        crossing.mates.insert(thread.slot);
        self.state.release(id, false)
    }

    /// Deals with the stops of the lead and its mates, and returns whether there was any.
    pub fn tend_step(&mut self) -> Result<bool> {
        let Some(mut step) = self.step.take() else { return Ok(false) };
        let progress = self.advance(&mut step);
        self.step = Some(step);
        match progress? {
            Progress::None => Ok(false),
            Progress::Some => Ok(true),
            Progress::Over(event) => self.stop(event).map(|()| true),
        }
    }

    fn advance(&mut self, step: &mut Step) -> Result<Progress> {
        let Some(tile) = self.state.tiles.get(&step.tile).filter(|tile| !tile.ended.contains(&step.slot)) else {
            return Ok(Progress::Over(Event::LeadEnded));
        };
        let has_arrived = tile.arrived.contains(&step.slot);
        let has_faulted = match &mut step.crossing {
            Some(crossing) => self.tend_mates(step.tile, step.slot, crossing, step.following.others)?,
            None => false,
        };
        if has_faulted {
            return Ok(Progress::Over(Event::Stopped));
        }
        if !has_arrived {
            // A mate that was a turn of a loop behind has only come out of this barrier's last opening.
            if let Some(crossing) = step.crossing.as_mut().filter(|crossing| crossing.summoned.elapsed() > GATHERING) {
                crossing.summoned = Instant::now();
                self.summon_group(step.tile, step.slot, crossing)?;
            }
            return Ok(Progress::None);
        }
        if let Some(crossing) = step.crossing.take()
            && let Some(event) = self.gather(step, crossing)?
        {
            return Ok(Progress::Over(event));
        }
        if self.admit(Thread::new(step.tile, step.slot))? != step.following.lead.wave {
            return Ok(Progress::Over(Event::LeadEnded));
        }
        if self.give_verdict(step) {
            return Ok(Progress::Over(Event::Stopped));
        }
        self.move_lead(step).map(|()| Progress::Some)
    }

    /// The barrier has opened. Waiting for the mates to come out of it saves an interrupt, and leaves them together.
    fn gather(&mut self, step: &Step, mut crossing: Crossing) -> Result<Option<Event>> {
        self.state.set_off(step.following.others == Others::Hold)?;
        let is_waiting =
            |state: &State| state.tiles.get(&step.tile).is_some_and(|tile| !tile.arrived.is_superset(&crossing.mates));
        self.await_events(GATHERING, is_waiting)?;
        if !self.state.tiles.contains_key(&step.tile) {
            return Ok(Some(Event::LeadEnded));
        }
        Ok(self.tend_mates(step.tile, step.slot, &mut crossing, step.following.others)?.then_some(Event::Stopped))
    }

    /// Mates stay where they come out of the barrier, unless all may run. Returns whether one has faulted.
    fn tend_mates(&mut self, tile: TileId, lead: Slot, crossing: &mut Crossing, others: Others) -> Result<bool> {
        let arrived = self.state.tiles[&tile].arrived.iter().copied();
        let is_candidate = |slot: &Slot| *slot != lead && (others == Others::Run || crossing.mates.contains(slot));
        for slot in arrived.filter(is_candidate).collect::<Vec<_>>() {
            crossing.mates.remove(&slot);
            let id = self.admit(Thread::new(tile, slot))?;
            let wave = &self.state.residents[&id].wave;
            match wave.cause {
                Some(Cause::Finding(_)) => return Ok(true),
                _ if is_mate(&crossing.lead, wave) && wave.pc != crossing.beyond => self.send_on(id, crossing)?,
                None if others == Others::Run && !self.parked.contains(&id) => self.state.release(id, false)?,
                _ => {}
            }
        }
        Ok(false)
    }

    /// Gives the lead, which has just been read, the cause that ends its stride here. Returns whether it has one.
    fn give_verdict(&mut self, step: &Step) -> bool {
        let Some(Resident { wave, passes_trap: has_arrived, .. }) =
            self.state.residents.get_mut(&step.following.lead.wave)
        else {
            return false;
        };
        if *has_arrived && !matches!(wave.cause, Some(Cause::Finding(_))) {
            let is_astray = self.state.code.module_at(wave.pc).is_none();
            wave.cause = step.following.verdict(wave, wave.hit()).or(is_astray.then_some(Cause::Stepped));
        }
        wave.cause.is_some()
    }

    /// Everything has been interrupted. The lead and its mates stay in the table, and the lead may have got there.
    pub fn wind_up(&mut self, step: Step) -> Result<()> {
        let is_untold = |state: &State| state.tiles.get(&step.tile).is_some_and(|tile| !tile.is_stopped(step.slot));
        self.await_events(GATHERING, is_untold)?;
        for slot in step.crossing.iter().flat_map(|crossing| &crossing.mates).chain([&step.slot]) {
            let tile = self.state.tiles.get(&step.tile);
            if tile.is_some_and(|tile| tile.arrived.contains(slot) || tile.interrupted.contains(slot))
                && self.admit(Thread::new(step.tile, *slot))? == step.following.lead.wave
            {
                self.give_verdict(&step);
            }
        }
        Ok(())
    }
}
