//! A round: which of the waves that have stopped stay, and when the whole GPU halts.

use std::time::{Duration, Instant};

use lanescope_target::{Cause, Dim3, Event, LaneMask, Others, Result, Resume, WaveId};

use super::{Live, Mode};
use crate::code::is_runtimes;
use crate::dispatches::Launch;
use crate::fault;

/// How long the other waves have to come to a trap too, so that one stop shows them together.
const GATHERING: Duration = Duration::from_millis(50);
/// With more known waves than the GPUs hold by this many, those that have ended are cleared away.
const SPARE_WAVES: u64 = 1024;

impl Live {
    pub(super) fn round(&mut self) -> Result<()> {
        self.held(|live| {
            live.take_events()?;
            if live.is_halted() {
                return Ok(());
            }
            let is_quiet = live.arrivals.is_empty();
            let arrived = live.judge_arrivals()?;
            if live.ending.is_none() {
                live.move_on(arrived, is_quiet)?;
            }
            match live.ending.take() {
                Some(event) => live.stop_everything().map(|()| live.reports.push_back(event)),
                None => Ok(()),
            }
        })
    }

    pub(super) fn start_run(&mut self, resume: Resume) -> Result<()> {
        self.watches.remember(&self.state);
        self.mode = Mode::Free;
        let others = match resume {
            Resume::All => Others::Run,
            Resume::Lead(lead, others) => {
                self.start_step(lead, others).map(|()| others).inspect_err(|_| self.mode = Mode::Halted)?
            }
        };
        for (id, wave) in
            self.state.waves.iter_mut().filter(|(id, _)| others == Others::Run && !self.parked.contains(id))
        {
            // A trap that is gone holds no wave.
            let is_held = self.traps.judges.contains_key(&wave.row.pc) || !self.watches.is_empty();
            let stays = !matches!(wave.row.cause, Some(Cause::Trap(_))) || is_held;
            wave.row.cause.take_if(|_| matches!(self.mode, Mode::Free) || !stays);
            self.arrivals.entry(*id).or_default();
        }
        self.hold_new_waves(others == Others::Hold)
    }

    /// Returns them in launch order.
    pub(super) fn judge_arrivals(&mut self) -> Result<Vec<WaveId>> {
        let mut arrivals: Vec<_> = std::mem::take(&mut self.arrivals).into_iter().collect();
        arrivals.sort_by_cached_key(|(id, _)| self.state.waves[id].launch_order());
        for &(id, reasons) in &arrivals {
            if let Some(cause) = self.judge(id, reasons)? {
                self.give_cause(id, cause)?;
            }
        }
        Ok(arrivals.into_iter().map(|(id, _)| id).collect())
    }

    fn judge(&mut self, id: WaveId, reasons: u32) -> Result<Option<Cause>> {
        let wave = &self.state.waves[&id];
        let exceptions = Some(fault::exceptions(reasons)).filter(|&any| any != 0);
        self.exceptions.extend(exceptions.map(|exceptions| (id, exceptions)));
        if !wave.is_chosen || wave.row.cause.is_some() {
            return Ok(None);
        }
        if let Some(cause) = fault::cause(&self.state, wave, reasons, self.is_precise) {
            return Ok(Some(cause));
        }
        if self.exceptions.contains_key(&id) {
            return Ok(None);
        }
        if self.announces_launch(id) {
            return Ok(Some(Cause::Launch));
        }
        let wave = &self.state.waves[&id];
        let mut hit = self.watches.judge(&self.state, wave, self.is_precise)?;
        // With no lane active, a wave only passes through the code.
        if let Some(judge) = self.traps.judges.get(&wave.row.pc).filter(|_| !wave.row.active.is_empty())
            && self.judged.insert(id)
        {
            hit |= judge.judge(&self.state, &wave.row) & wave.row.active;
        }
        Ok(match &self.mode {
            Mode::Following(step) if step.concerns(id) => step.verdict(&wave.row, hit),
            _ => (hit != LaneMask::NONE).then_some(Cause::Trap(hit)),
        })
    }

    /// Every wave comes to the trap at its kernel's entry, and the first one stands for the launch.
    fn announces_launch(&mut self, id: WaveId) -> bool {
        let row = &self.state.waves[&id].row;
        let first = row
            .placement
            .as_ref()
            .filter(|at| at.group == Dim3::default() && at.index == 0 && row.pc == at.dispatch.entry);
        let launch = first.and_then(|at| self.state.dispatches.launches.get_mut(&at.dispatch.id));
        let is_new = |launch: &mut Launch| {
            !std::mem::replace(&mut launch.is_announced, true) && !is_runtimes(&launch.dispatch.kernel)
        };
        launch.is_some_and(is_new) && self.traps.at_launches
    }

    fn give_cause(&mut self, id: WaveId, cause: Cause) -> Result<()> {
        let ends_run = match (&self.mode, &cause) {
            (_, Cause::Finding(_)) => true,
            (Mode::Following(step), _) => step.lead() == id,
            (_, cause) => matches!(cause, Cause::Launch),
        };
        if let Cause::Finding(finding) = &cause {
            self.state.place(id, finding.pc)?;
            if self.state.waves[&id].row.placement.is_none() {
                self.say_once(format!("A wave has faulted at {}: {}.", finding.pc, finding.description));
            }
        }
        // A trap at the entry has yet to have its turn.
        if !matches!(cause, Cause::Launch) {
            self.judged.insert(id);
        }
        self.state.waves.entry(id).and_modify(|wave| wave.row.cause = Some(cause));
        if ends_run {
            self.ending = Some(Event::Stopped);
        } else if matches!(self.mode, Mode::Free) {
            self.mode = Mode::Gathering(Instant::now() + GATHERING);
            self.hold_new_waves(true)?;
        }
        Ok(())
    }

    fn move_on(&mut self, arrived: Vec<WaveId>, is_quiet: bool) -> Result<()> {
        let waiting: Vec<WaveId> = self.starved.iter().copied().chain(arrived).collect();
        for id in waiting {
            match &self.mode {
                _ if self.moves.contains_key(&id) => {}
                Mode::Following(step) if step.concerns(id) => self.move_in_step(id)?,
                Mode::Following(step) if step.others() == Others::Hold => {}
                _ if self.parked.contains(&id) => {}
                _ if self.state.waves.get(&id).is_some_and(|wave| wave.row.cause.is_none()) => {
                    self.set_off(id, false)?
                }
                _ => {}
            }
        }
        if !self.starved.is_empty() {
            self.free_buffers(is_quiet)?;
        }
        let room: u64 = self.state.agents.iter().map(|agent| agent.info.max_resident_waves).sum();
        match self.mode {
            Mode::Following(_) => self.tend_step(),
            Mode::Gathering(deadline) => self.gather(deadline),
            _ if self.state.waves.len() as u64 > 2 * room + SPARE_WAVES => self.list_waves(),
            _ => Ok(()),
        }
    }

    /// A wave that waits at a barrier may hold the buffer that the rest of its group needs to get there.
    fn free_buffers(&mut self, is_quiet: bool) -> Result<()> {
        self.notifier.ring_soon();
        let holders = self.moves.iter().filter(|(_, under_way)| is_quiet && under_way.displaced.is_some());
        holders.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().try_for_each(|id| self.ask_to_stop(id))
    }

    /// A wave that is only leaving a trap gets its run, however long judging the others has taken.
    fn gather(&mut self, deadline: Instant) -> Result<()> {
        self.list_waves()?;
        let is_leaving = !self.starved.is_empty() || self.moves.values().any(|under_way| under_way.displaced.is_some());
        if self.moves.is_empty() && self.starved.is_empty()
            || Instant::now() > deadline + GATHERING * 4 * u32::from(is_leaving)
        {
            self.ending = Some(Event::Stopped);
        }
        self.notifier.ring_soon();
        Ok(())
    }
}
