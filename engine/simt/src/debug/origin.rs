//! The debugger's way into history: starting a rewind, and asking what last wrote some bytes.

use std::time::{Duration, Instant};

use lanescope_target::{Address, Error, History, Lane, Moment, Origin, Result, Rewind, Unavailable, WatchId, WaveId};

use super::rewind::{Ending, Goal, Search};
use super::turns::DIVERGED;
use super::{Machine, Mode};
use crate::history::Ledger;
use crate::memory::Pointee;
use crate::observer::{Owner, Spot, Tenure, Watched};

/// Nothing else is heard while an origin is looked for.
const PATIENCE: Duration = Duration::from_secs(10);

const UNTOUCHED: &str = "no instruction has written it; it is as it was when its function began";

impl History for Machine {
    fn rewind(&mut self, wave: WaveId, lane: Lane, to: Rewind) -> Result<()> {
        self.check_halted()?;
        let member = || {
            self.runs
                .iter()
                .enumerate()
                .find_map(|(index, run)| Some((index, run.member_of(wave)?)))
                .ok_or(Error::NoSuchWave)
        };
        let (index, search) = match to {
            Rewind::Lane(landmark) => {
                let (index, member) = member()?;
                (index, self.start_search(index, Goal::Lane(member, lane, landmark)))
            }
            Rewind::Trap => {
                let (index, _) = member()?;
                (index, self.start_search(index, Goal::Trap))
            }
            Rewind::Moment(Moment(id)) => {
                let known = self
                    .moment
                    .filter(|(dispatch, _)| dispatch.0 == id)
                    .and_then(|(dispatch, found)| Some((self.index_of(dispatch)?, found)));
                let (index, found) =
                    known.ok_or_else(|| Error::Failed("that moment has passed; ask for the origin again".into()))?;
                (index, Search::to(found))
            }
        };
        let run = &mut self.runs[index];
        run.causes.clear();
        (run.failure, run.accessor, self.moment) = (None, None, None);
        self.mode = Mode::Rewinding(run.id(), Box::new(search));
        self.changed.notify_all();
        Ok(())
    }

    fn origin(&mut self, through: Option<(WaveId, Lane)>, address: Address, size: u64) -> Result<Origin> {
        self.check_halted()?;
        let address = self.flatten(through.map(|(wave, _)| wave), address);
        if let Some((wave, lane)) = through
            && self.read(self.resident(wave), lane, address, &mut [0]) == Err(Unavailable::Unwritten)
        {
            return Ok(Origin::Unknown("nothing has written it yet".into()));
        }
        let tenure = match (Pointee::of(address), through) {
            (Pointee::Private(_), Some((wave, lane))) => self.tenure(wave, lane, address)?,
            _ => None,
        };
        for index in (0..self.runs.len()).rev() {
            let spot = self.runs[index].spot(through, address, size);
            let origin = spot.and_then(|spot| self.origin_in(index, spot, tenure.as_ref()));
            if let Some(origin) = origin {
                return Ok(origin);
            }
        }
        Ok(self.ledger.origin(address..address.saturating_add(size), &self.setting.memory))
    }
}

impl Machine {
    /// `None` if it is global memory that this dispatch has not written.
    fn origin_in(&mut self, index: usize, spot: Spot, tenure: Option<&Tenure>) -> Option<Origin> {
        let mut search = self.start_search(index, Goal::Write(spot.clone()));
        let run = &mut self.runs[index];
        let (before, causes) = (run.schedule.snapshot(), run.causes.clone());
        run.schedule.observer.watches =
            vec![Watched { id: WatchId(0), spot: spot.clone(), reads: false, writes: true, tenure: None }];
        let (started, mut turns, mut has_patience) = (Instant::now(), 0_u32, true);
        while has_patience && self.look(index, &mut search) {
            turns += 1;
            has_patience = !turns.is_multiple_of(256) || started.elapsed() < PATIENCE;
        }
        while self.seek(index, search.started, false).is_none() {}
        self.runs[index].schedule.restore(&before);
        self.runs[index].causes = causes;
        self.share_out_watches();

        let run = &self.runs[index];
        let (plan, record) = (&run.schedule.plan, run.record.as_ref()?);
        let written = record
            .intervals
            .iter()
            .rev()
            .find_map(|interval| interval.journal.last_write(&spot.bytes))
            .filter(|_| !record.is_in_past());
        let journalled = written.map(|write| Ledger::explain(plan, &write, &spot.bytes, Some(&self.setting.memory)));
        let is_foreign = |site| tenure.is_some_and(|own| own.excludes(&plan.stacks.at(&*plan.code, site), &*plan.code));
        Some(match (search.found.filter(|_| has_patience), journalled, search.ending) {
            (Some(found), ..) if is_foreign(found.site) => Origin::Unknown(UNTOUCHED.into()),
            (Some(found), None | Some(Origin::Kernel { .. }), _) => {
                self.moment = Some((run.id(), found));
                let writer = found.lanes.lowest().map(|lane| plan.writer(found.member, lane, found.site));
                Origin::Kernel { dispatch: plan.dispatch.clone(), writer, moment: Some(Moment(run.id().0)) }
            }
            (_, Some(origin), _) => origin,
            _ if !has_patience => {
                Origin::Unknown(format!("no write turned up in {} seconds of replay", PATIENCE.as_secs()))
            }
            (.., Ending::Edited) => Ledger::edited(),
            (.., Ending::Diverged(_)) => Origin::Unknown(DIVERGED.into()),
            _ if !record.is_complete => Ledger::too_old(),
            _ if spot.owner == Owner::Everyone => return None,
            _ => Origin::Unknown(UNTOUCHED.into()),
        })
    }
}
