//! Going backwards. Each interval is replayed to look for the wanted moment, the latest first, and then once more to
//! get there.

use std::collections::BTreeMap;

use lanescope_target::{Cause, DispatchId, Event, Landmark, Lane, LaneMask};

use super::turns::DIVERGED;
use super::{Machine, Mode};
use crate::history::{Replayed, Time};
use crate::observer::{Member, Owner, Spot};
use crate::schedule::{SLICE, Seat};

pub enum Goal {
    Lane(Member, Lane, Landmark),
    Trap,
    /// The spot is the only one that is watched.
    Write(Spot),
}

#[derive(Clone, Copy)]
pub struct Found {
    pub time: Time,
    pub member: Member,
    pub lanes: LaneMask,
    /// Of a write.
    pub site: u32,
}

pub struct Search {
    goal: Goal,
    pub started: Time,
    /// How far each wave had come then. A trap that a wave has not moved on from is not in the past. Its latest access
    /// is, unless it is the `accessor`.
    steps: BTreeMap<Member, i64>,
    accessor: Option<Member>,
    /// The interval that is being looked through, or that was last.
    interval: usize,
    is_looking: bool,
    pub found: Option<Found>,
    /// For a lane with no landmark, the earliest moment at which its wave runs.
    earliest: Option<Time>,
    /// Set once it is known where to go.
    destination: Option<Time>,
    pub ending: Ending,
}

/// Why a search ended with nothing found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    StartOfHistory,
    /// The interval before this one did not go as it had.
    Diverged(usize),
    Edited,
}

impl Search {
    pub fn to(found: Found) -> Self {
        let goal = Goal::Write(Spot { bytes: 0..0, owner: Owner::Everyone });
        Self { found: Some(found), destination: Some(found.time), ..Self::new(goal, found.time, BTreeMap::new()) }
    }

    fn new(goal: Goal, started: Time, steps: BTreeMap<Member, i64>) -> Self {
        let (interval, ending) = (started.interval + 1, Ending::StartOfHistory);
        Self {
            goal,
            started,
            steps,
            accessor: None,
            interval,
            is_looking: false,
            found: None,
            earliest: None,
            destination: None,
            ending,
        }
    }
}

impl Machine {
    /// The run has a record.
    pub(super) fn start_search(&mut self, run: usize, goal: Goal) -> Search {
        let run = &mut self.runs[run];
        let steps = run.seats().map(|seat| (run.schedule.member(seat), run.schedule.wave(seat).steps)).collect();
        let now = run.record.as_mut().map(|record| {
            record.checkpoint(&mut run.schedule, None);
            record.now()
        });
        Search { accessor: run.accessor, ..Search::new(goal, now.unwrap_or_default(), steps) }
    }

    /// One turn of looking. False when that is over.
    pub(super) fn look(&mut self, index: usize, search: &mut Search) -> bool {
        if !search.is_looking {
            return search.found.is_none() && self.look_earlier(index, search);
        }
        let run = &mut self.runs[index];
        let Some((now, runner)) = run.record.as_ref().map(|record| (record.now(), record.next_runner())) else {
            return false;
        };
        let mut limit = SLICE;
        if let Goal::Lane(member, lane, ref is_landmark) = search.goal
            && let Some(seat) = run.schedule.seat_of(member).filter(|_| runner == Some(member) && now < search.started)
        {
            let (paths, code) = (&run.schedule.wave(seat).state.paths, &run.schedule.plan.code);
            let position = paths.positions().next().filter(|_| paths.active.contains(lane));
            if position.is_some_and(|position| is_landmark(code.pc(position.op), position.calls.len() + 1)) {
                search.found = Some(Found { time: now, member, lanes: LaneMask::only(lane), site: 0 });
            }
            (limit, search.earliest) = (1, Some(search.earliest.map_or(now, |earliest| earliest.min(now))));
        }
        match run.replay(limit, None) {
            Replayed::Some => {}
            Replayed::Trap(seat) => self.weigh(index, seat, search),
            Replayed::Interval(true) => search.is_looking = false,
            Replayed::Interval(false) => {
                (search.found, search.earliest, search.ending) = (None, None, Ending::Diverged(search.interval + 1));
                return false;
            }
        }
        true
    }

    /// Goes to the latest interval that is left and could hold the goal.
    fn look_earlier(&mut self, index: usize, search: &mut Search) -> bool {
        let run = &mut self.runs[index];
        let Some(record) = &mut run.record else { return false };
        for number in (0..search.interval.min(record.intervals.len())).rev() {
            let interval = &record.intervals[number];
            let is_worthwhile = match &search.goal {
                Goal::Lane(member, ..) => interval.runs(|runner| runner == *member),
                Goal::Trap => !run.schedule.observer.watches.is_empty() || run.schedule.traps.contains(&true),
                Goal::Write(spot) => {
                    let edited =
                        interval.edit.as_ref().and_then(Option::as_ref).filter(|_| number < search.started.interval);
                    if edited.is_some_and(|edited| edited.owner == spot.owner && edited.overlaps(&spot.bytes)) {
                        search.ending = Ending::Edited;
                        return false;
                    }
                    match spot.owner {
                        Owner::Everyone => interval.journal.last_write(&spot.bytes).is_some(),
                        _ => interval.runs(|runner| !spot.lanes_of(runner).is_empty()),
                    }
                }
            };
            if is_worthwhile {
                record.go_to(&mut run.schedule, number);
                (search.interval, search.is_looking) = (number, true);
                return true;
            }
        }
        false
    }

    /// Considers a wave that is at a trap or has touched watched memory.
    fn weigh(&mut self, index: usize, seat: Seat, search: &mut Search) {
        let run = &mut self.runs[index];
        let (time, member) =
            (run.record.as_ref().map(|record| record.now()).unwrap_or_default(), run.schedule.member(seat));
        let steps = run.schedule.wave(seat).steps;
        let has_happened = search.steps.get(&member).map_or(time <= search.started, |&then| steps <= then);
        let is_current = search.steps.get(&member) == Some(&steps)
            && (run.schedule.observer.hits.is_none() || search.accessor == Some(member));
        match search.goal {
            Goal::Trap if has_happened && !is_current => {
                let lanes = self.judge(index, seat);
                search.found =
                    Some(Found { time, member, lanes, site: 0 }).filter(|_| !lanes.is_empty()).or(search.found);
            }
            Goal::Write(_) if has_happened && let Some(hit) = run.schedule.observer.hits.iter().flatten().last() => {
                // Where lanes collide, the highest wins.
                let lanes = hit.lanes.iter().last().into_iter().collect();
                search.found = Some(Found { time, member, lanes, site: hit.site });
                self.pass(index, seat);
            }
            _ => self.pass(index, seat),
        }
    }

    /// Lets a wave go on with no question asked.
    fn pass(&mut self, run: usize, seat: Seat) {
        let schedule = &mut self.runs[run].schedule;
        if schedule.observer.hits.take().is_none() {
            schedule.wave_mut(seat).state.judged = true;
        }
    }

    /// One turn on the way to a moment. Returns the lanes that a watch stops there, once it has arrived.
    pub(super) fn seek(&mut self, index: usize, destination: Time, judges: bool) -> Option<LaneMask> {
        let run = &mut self.runs[index];
        let Some(record) = &mut run.record else { return Some(LaneMask::NONE) };
        if record.now().interval != destination.interval || record.now() > destination {
            record.go_to(&mut run.schedule, destination.interval);
        }
        let mut lanes = LaneMask::NONE;
        if record.now() < destination
            && let Replayed::Trap(seat) = run.replay(SLICE, Some(destination))
        {
            let is_there = run.record.as_ref().is_some_and(|record| record.now() == destination);
            if judges && is_there && run.schedule.observer.hits.is_some() {
                lanes = self.judge(index, seat);
            } else {
                self.pass(index, seat);
            }
        }
        self.runs[index].record.as_ref().is_none_or(|record| record.now() >= destination).then_some(lanes)
    }

    pub(super) fn go_back(&mut self, dispatch: DispatchId, mut search: Search) {
        let Some(index) = self.index_of(dispatch) else { return self.stop(Event::LeadEnded) };
        match search.destination {
            None => {
                if !self.look(index, &mut search) {
                    if let (Ending::Diverged(interval), Some(record)) = (search.ending, &mut self.runs[index].record) {
                        record.drop_before(interval);
                        self.report(Event::Notice(format!("{DIVERGED} History starts after it.")));
                    }
                    search.destination =
                        Some(search.found.map(|found| found.time).or(search.earliest).unwrap_or_default());
                }
            }
            Some(destination)
                if let Some(watched) = self.seek(index, destination, matches!(search.goal, Goal::Trap)) =>
            {
                return self.arrive(index, &search, watched);
            }
            Some(_) => {}
        }
        self.mode = Mode::Rewinding(dispatch, Box::new(search));
    }

    fn arrive(&mut self, index: usize, search: &Search, watched: LaneMask) {
        let found =
            search.found.and_then(|found| Some((self.runs[index].schedule.seat_of(found.member)?, found.lanes)));
        match (found, &search.goal) {
            (None, goal) => self.arrive_at_start(index, goal),
            (Some((seat, _)), Goal::Lane(..)) => self.rest(index, seat, Cause::Stepped),
            (Some((seat, lanes)), Goal::Write(_)) => self.rest_after_access(index, seat, lanes),
            (Some((seat, lanes)), Goal::Trap) if !watched.is_empty() => self.rest_after_access(index, seat, lanes),
            // The waves that were shown together are so again.
            (Some((first, lanes)), Goal::Trap) => {
                self.rest(index, first, Cause::Trap(lanes));
                let run = &self.runs[index];
                for seat in run
                    .seats()
                    .filter(|&seat| run.is_at_trap(seat) && run.schedule.wave(seat).state.judged)
                    .collect::<Vec<_>>()
                {
                    let lanes = self.judge_trap(index, seat, true);
                    if !lanes.is_empty() {
                        self.runs[index].give_cause(seat, Cause::Trap(lanes));
                    }
                }
            }
        }
        self.stop(Event::Stopped);
    }

    /// Before the launch there is no wave to show, so it goes on until one is about to run.
    fn arrive_at_start(&mut self, index: usize, goal: &Goal) {
        let is_showable = |run: &super::Run| run.seats().find(|&seat| run.row(seat).is_some());
        while self.runs[index].is_in_past() && is_showable(&self.runs[index]).is_none() {
            if let Replayed::Trap(seat) = self.runs[index].replay(SLICE, None) {
                self.pass(index, seat);
            }
        }
        let run = &mut self.runs[index];
        let own = if let Goal::Lane(member, ..) = goal {
            run.schedule.seat_of(*member).filter(|&seat| run.row(seat).is_some())
        } else {
            None
        };
        if let Some(seat) = own.or_else(|| is_showable(run)) {
            run.give_cause(seat, Cause::HistoryStart);
        }
    }

    fn rest_after_access(&mut self, run: usize, seat: Seat, lanes: LaneMask) {
        self.runs[run].accessor = Some(self.runs[run].schedule.member(seat));
        self.rest(run, seat, Cause::Trap(lanes));
    }

    /// The wave passes a trap that it stands on when it goes on.
    fn rest(&mut self, run: usize, seat: Seat, cause: Cause) {
        self.runs[run].schedule.wave_mut(seat).state.judged = true;
        self.runs[run].give_cause(seat, cause);
    }
}
