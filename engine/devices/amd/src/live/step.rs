//! Following one lane, by single steps and by runs to marks.
//!
//! Nothing tells that a wave waits at a barrier: its step just does not end. So a run stops before each barrier, and
//! the rest of the group is moved only once the step through it is overdue, since they may have passed it already.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use lanescope_common::Following;
use lanescope_target::{Cause, Error, Event, LaneMask, Lead, Others, Pc, Result, Wave, WaveId};

use super::{Live, Mode};

const OVERDUE: Duration = Duration::from_millis(20);

pub struct Step {
    following: Following,
    /// While the lead steps through a barrier, when its group is next made to move.
    crossing: Option<Instant>,
    /// The waves that have run for the lead's barriers, and whether each has to wait for the next call.
    helpers: BTreeMap<WaveId, bool>,
    barriers: Option<Vec<Pc>>,
    listed: Instant,
    /// The instructions that were stepped through since the last round.
    stepped: Vec<(WaveId, Pc)>,
}

impl Step {
    pub fn lead(&self) -> WaveId {
        self.following.lead.wave
    }

    pub fn others(&self) -> Others {
        self.following.others
    }

    pub fn concerns(&self, wave: WaveId) -> bool {
        wave == self.lead() || self.helpers.contains_key(&wave)
    }

    pub fn note_instruction(&mut self, wave: WaveId, pc: Pc, lanes: LaneMask) {
        if wave == self.lead() {
            self.following.ran(lanes);
            self.crossing = None;
        } else if self.helpers.contains_key(&wave) {
            self.stepped.push((wave, pc));
        }
    }

    /// A helper passes traps.
    pub fn verdict(&self, wave: &Wave, hit: LaneMask) -> Option<Cause> {
        self.following.verdict(wave, hit).filter(|_| wave.id == self.lead())
    }
}

impl Live {
    pub(super) fn start_step(&mut self, lead: Lead, others: Others) -> Result<()> {
        let wave = self.state.waves.get_mut(&lead.wave).ok_or(Error::NoSuchWave)?;
        // A step begins with what is under the lane, also where no trap was there when it arrived.
        if wave.row.active.contains(lead.lane) && !matches!(wave.row.cause, Some(Cause::Launch)) {
            self.judged.insert(lead.wave);
        }
        wave.row.cause = None;
        self.arrivals.entry(lead.wave).or_default();
        let following = Following::new(lead, others);
        let step = Step {
            following,
            crossing: None,
            helpers: BTreeMap::new(),
            barriers: None,
            listed: Instant::now(),
            stepped: Vec::new(),
        };
        self.mode = Mode::Following(step);
        Ok(())
    }

    /// Sets off the lead or a helper, if it is to move.
    pub(super) fn move_in_step(&mut self, id: WaveId) -> Result<()> {
        let (Mode::Following(step), Some(wave)) = (&mut self.mode, self.state.waves.get(&id)) else { return Ok(()) };
        let is_at_barrier = self.state.is_barrier(wave.row.pc);
        if id != step.lead() {
            for (helper, pc) in step.stepped.drain(..) {
                step.helpers.entry(helper).and_modify(|waits| *waits |= self.state.is_barrier(pc));
            }
            let goes = step.crossing.is_some() && !step.helpers[&id];
            return if goes { self.mark(None).and_then(|()| self.set_off(id, is_at_barrier)) } else { Ok(()) };
        }
        if self.exceptions.contains_key(&id) {
            self.ending = Some(Event::LeadEnded);
            return self.set_off(id, false);
        }
        // A wave that was stopped as it waited may stand just after the barrier.
        if is_at_barrier || self.state.instruction_before(wave.row.pc).is_some_and(|it| it.is_barrier()) {
            // Waves that have helped with the barrier before are known to be behind.
            let needs_help = is_at_barrier && !step.helpers.is_empty();
            step.crossing = Some(Instant::now() + if needs_help { Duration::ZERO } else { OVERDUE });
            return self.set_off(id, true);
        }
        let foreign_call = self
            .state
            .instruction_at(wave.row.pc)
            .filter(|it| it.is_call() && !wave.row.active.contains(step.following.lead.lane));
        match step.following.goals().map(<[Pc]>::to_vec).or(foreign_call.map(|call| vec![call.end()])) {
            Some(goals) => self.mark(Some(goals)).and_then(|()| self.set_off(id, false)),
            None => {
                let runs_freely = self.is_in_foreign_call(id);
                self.set_off(id, !runs_freely)
            }
        }
    }

    /// Whether the wave is on its way to the return of a call that the lead lane stayed out of.
    fn is_in_foreign_call(&mut self, id: WaveId) -> bool {
        let (Mode::Following(step), Some(wave)) = (&self.mode, self.state.waves.get(&id)) else { return false };
        if self.traps.goals.contains(&wave.row.pc) || wave.row.active.contains(step.following.lead.lane) {
            self.traps.goals.clear();
        }
        !self.traps.goals.is_empty()
    }

    /// Plants marks at the barriers that the lead's kernel can come to, and at new goals.
    fn mark(&mut self, goals: Option<Vec<Pc>>) -> Result<()> {
        let Mode::Following(step) = &mut self.mode else { return Ok(()) };
        let (state, lead) = (&self.state, self.state.waves.get(&step.lead()));
        let barriers = step.barriers.get_or_insert_with(|| {
            let entry = lead.and_then(|lead| Some(lead.row.placement.as_ref()?.dispatch.entry));
            entry
                .and_then(|entry| Some(state.code.object_at(entry)?.barriers(&state.process, entry)))
                .unwrap_or_default()
        });
        self.traps.marks = barriers.clone();
        self.traps.goals = goals.unwrap_or_else(|| std::mem::take(&mut self.traps.goals));
        self.plant()
    }

    /// Looks after what no event tells of.
    pub(super) fn tend_step(&mut self) -> Result<()> {
        let Mode::Following(step) = &mut self.mode else { return Ok(()) };
        let lead = step.lead();
        // A lead that runs freely ends with no event.
        if self.moves.get(&lead).is_some_and(|under_way| under_way.step.is_none()) && step.listed.elapsed() > OVERDUE {
            step.listed = Instant::now();
            self.list_waves()?;
        }
        let Mode::Following(step) = &mut self.mode else { return Ok(()) };
        let Some(row) = self.state.waves.get(&lead).map(|wave| &wave.row) else {
            self.ending = Some(Event::LeadEnded);
            return Ok(());
        };
        self.notifier.ring_soon();
        if step.crossing.is_none_or(|due| Instant::now() < due) {
            return Ok(());
        }
        step.crossing = Some(Instant::now() + OVERDUE);
        let group = |row: &Wave| row.placement.as_ref().map(|at| (at.dispatch.id, at.group));
        let own = group(row);
        let is_idle = |id: &WaveId| *id != lead && !self.moves.contains_key(id) && !self.exceptions.contains_key(id);
        let mut mates = Vec::new();
        for (&id, mate) in self.state.waves.iter_mut().filter(|(id, mate)| group(&mate.row) == own && is_idle(id)) {
            mate.row.cause = None;
            step.helpers.insert(id, false);
            mates.push(id);
        }
        mates.into_iter().try_for_each(|id| self.move_in_step(id))
    }
}
