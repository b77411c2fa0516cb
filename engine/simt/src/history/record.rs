//! Taking checkpoints, keeping them within a budget, and moving among them.

use std::collections::VecDeque;

use super::Journal;
use crate::observer::{Member, Spot};
use crate::schedule::{Schedule, Seat, Snapshot, Step, Turn};

/// How many instructions lie between two new checkpoints, at least and at most. A step back replays about twice as many.
const SPACING: (i64, i64) = (1 << 16, 1 << 19);

/// Between those, a checkpoint waits until copying its groups is a small part of the work.
const BYTES_PER_INSTRUCTION: usize = 2;

/// Checkpoints are thinned until this many lie between two. After that the oldest are dropped.
const WIDEST_SPACING: i64 = 1 << 25;

/// A moment: `fuel` into a step of an interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    pub interval: usize,
    step: usize,
    fuel: i64,
}

/// From one checkpoint to the next.
pub struct Interval {
    start: Snapshot,
    steps: Vec<Step>,
    length: i64,
    pub journal: Journal,
    /// What the debugger changed at its end, if anything, and where if that is memory.
    pub edit: Option<Option<Spot>>,
    /// Of the groups that `start` does not share with the next checkpoint.
    state_size: usize,
}

impl Interval {
    fn size(&self) -> usize {
        size_of::<Self>() + self.state_size + self.journal.size() + self.steps.capacity() * size_of::<Step>()
    }

    pub fn runs(&self, is_wanted: impl Fn(Member) -> bool) -> bool {
        self.steps.iter().filter_map(|step| step.runner()).any(|(member, _)| is_wanted(member))
    }
}

pub enum Replayed {
    Some,
    /// The wave is before a trap, or after an access to watched memory.
    Trap(Seat),
    /// The interval is over, and the next has begun. False if it did not go as it had.
    Interval(bool),
}

pub struct Record {
    pub intervals: VecDeque<Interval>,
    /// The start of the interval that is being recorded. In the past, it is the present.
    latest: Snapshot,
    /// `None` in the present.
    past: Option<Time>,
    has_diverged: bool,
    budget: usize,
    pub size: usize,
    /// Whether it reaches back to the launch.
    pub is_complete: bool,
}

impl Record {
    pub fn new(schedule: &mut Schedule, budget: usize) -> Self {
        schedule.observer.journal = Some(Journal::default());
        let latest = schedule.snapshot();
        Self { intervals: VecDeque::new(), latest, past: None, has_diverged: false, budget, size: 0, is_complete: true }
    }

    pub fn now(&self) -> Time {
        self.past.unwrap_or(Time { interval: self.intervals.len(), ..Time::default() })
    }

    pub fn is_in_past(&self) -> bool {
        self.past.is_some()
    }

    /// Takes a checkpoint if one is due, and says so.
    pub fn tend(&mut self, schedule: &mut Schedule) -> bool {
        let size =
            schedule.observer.journal.as_ref().map_or(0, Journal::used) + schedule.steps.len() * size_of::<Step>();
        let copied = self.intervals.back().map_or(0, |latest| latest.state_size);
        let spacing = ((copied / BYTES_PER_INSTRUCTION) as i64).clamp(SPACING.0, SPACING.1);
        let is_due = self.past.is_none() && (schedule.logged >= spacing || size > self.budget / 16);
        if is_due {
            self.checkpoint(schedule, None);
        }
        is_due
    }

    /// Ends the interval that is being recorded.
    pub fn checkpoint(&mut self, schedule: &mut Schedule, edit: Option<Option<Spot>>) {
        if self.past.is_some() {
            return;
        }
        let start = std::mem::replace(&mut self.latest, schedule.snapshot());
        if schedule.steps.is_empty() && edit.is_none() {
            return;
        }
        let (mut steps, length) = (std::mem::take(&mut schedule.steps), std::mem::take(&mut schedule.logged));
        let mut journal = schedule.observer.journal.take().unwrap_or_default();
        schedule.observer.journal = Some(journal.successor());
        steps.shrink_to_fit();
        journal.shrink();
        let interval = Interval { state_size: start.size_beside(&self.latest), start, steps, length, journal, edit };
        self.size += interval.size();
        self.intervals.push_back(interval);
        // Room is left for the next interval.
        while self.size > self.budget - self.budget / 4 {
            if !self.thin() {
                self.size -= self.intervals.pop_front().map_or(self.size, |oldest| oldest.size());
                self.is_complete = false;
            }
        }
    }

    /// Drops every other checkpoint in the older half, if their groups are what fills the budget.
    fn thin(&mut self) -> bool {
        let count = self.intervals.len();
        if self.intervals.iter().map(|interval| interval.state_size).sum::<usize>() < self.size / 2 {
            return false;
        }
        let mut newer = std::mem::take(&mut self.intervals);
        while newer.len() > count / 2
            && let Some(mut first) = newer.pop_front()
        {
            if let Some(second) =
                newer.pop_front_if(|second| first.edit.is_none() && first.length + second.length <= WIDEST_SPACING)
            {
                first.steps.extend(second.steps);
                first.journal.append(second.journal);
                (first.length, first.edit) = (first.length + second.length, second.edit);
                first.state_size = first.start.size_beside(newer.front().map_or(&self.latest, |next| &next.start));
            }
            self.intervals.push_back(first);
        }
        self.intervals.append(&mut newer);
        self.size = self.intervals.iter().map(Interval::size).sum();
        self.intervals.len() < count
    }

    /// Goes to the start of an interval, or to the present for the one after the last. The present has a checkpoint.
    pub fn go_to(&mut self, schedule: &mut Schedule, interval: usize) {
        let from = self.now().interval;
        schedule.cache.refresh();
        schedule.observer.journal.replace(Journal::default()).unwrap_or_default().undo(&mut schedule.cache);
        (interval..from).rev().for_each(|index| self.intervals[index].journal.undo(&mut schedule.cache));
        (from..interval).for_each(|index| self.intervals[index].journal.redo(&mut schedule.cache));
        let start = self.intervals.get(interval).map(|interval| &interval.start);
        schedule.restore(start.unwrap_or(&self.latest));
        (self.past, self.has_diverged) = (start.map(|_| Time { interval, ..Time::default() }), false);
        schedule.observer.is_replaying = self.past.is_some();
    }

    /// Makes the moment that it is at the present.
    pub fn drop_future(&mut self, schedule: &mut Schedule) {
        let Some(now) = self.past.take() else { return };
        let Some(Interval { start, mut steps, .. }) = self.intervals.drain(now.interval..).next() else { return };
        steps.truncate(now.step + usize::from(now.fuel > 0));
        if let Some(Step::Run { fuel, .. }) = steps.get_mut(now.step) {
            *fuel = now.fuel as i32;
        }
        (self.latest, self.size) = (start, self.intervals.iter().map(Interval::size).sum());
        schedule.steps = steps;
        schedule.observer.is_replaying = false;
        schedule.observer.forget_accesses();
        schedule.output.drop_future();
    }

    /// The wave that runs an instruction next in the past.
    pub fn next_runner(&self) -> Option<Member> {
        let now = self.past?;
        let (member, fuel) = self.intervals[now.interval].steps.get(now.step)?.runner()?;
        (fuel > now.fuel).then_some(member)
    }

    /// Whether the next thing to happen is a change by the debugger.
    pub fn is_before_edit(&self) -> bool {
        self.past.is_some_and(|now| {
            self.intervals[now.interval].edit.is_some() && now.step == self.intervals[now.interval].steps.len()
        })
    }

    /// Replays one step, or `limit` instructions of it, going no further than `until`.
    pub fn replay(&mut self, schedule: &mut Schedule, limit: i64, until: Option<Time>) -> Replayed {
        let Some(now) = &mut self.past else { return Replayed::Interval(true) };
        let interval = &self.intervals[now.interval];
        let went_alike = match interval.steps.get(now.step) {
            None => return self.finish_interval(schedule),
            Some(Step::Admit) => schedule.admit(),
            Some(&Step::Settle(group)) => {
                matches!(schedule.place_of(group).and_then(|group| schedule.settle(group)), Some(Turn::Taken))
            }
            Some(&Step::Run { group, wave, fuel }) => {
                let (member, fuel) = (Member { group, wave: wave.into() }, i64::from(fuel));
                match schedule.seat_of(member).filter(|&seat| schedule.wave(seat).can_run()) {
                    None => now.fuel == fuel,
                    Some(seat) => {
                        let end = until
                            .filter(|until| (until.interval, until.step) == (now.interval, now.step))
                            .map_or(fuel, |until| until.fuel);
                        let before = schedule.wave(seat).steps;
                        let turn = schedule.run(seat, limit.min(end - now.fuel));
                        now.fuel += schedule.wave(seat).steps - before;
                        match turn {
                            Turn::Trap(seat) => return Replayed::Trap(seat),
                            Turn::Taken if now.fuel < fuel => return Replayed::Some,
                            turn => matches!(turn, Turn::Taken) && now.fuel == fuel,
                        }
                    }
                }
            }
        };
        (now.step, now.fuel) = (now.step + 1, 0);
        self.has_diverged |= !went_alike;
        Replayed::Some
    }

    fn finish_interval(&mut self, schedule: &mut Schedule) -> Replayed {
        let index = self.now().interval;
        let digest = schedule.observer.journal.as_ref().map(|journal| journal.digest);
        let went_alike = !self.has_diverged && digest == Some(self.intervals[index].journal.digest);
        let replayed = schedule.snapshot();
        self.go_to(schedule, index + 1);
        schedule.keep_verdicts(&replayed);
        Replayed::Interval(went_alike)
    }

    /// Forgets everything before an interval, at whose start it is.
    pub fn drop_before(&mut self, interval: usize) {
        self.intervals.drain(..interval);
        self.past = self.past.map(|_| Time::default());
        (self.size, self.is_complete) = (self.intervals.iter().map(Interval::size).sum(), false);
    }

    /// All that the dispatch wrote, oldest first.
    pub fn into_journals(self, schedule: &mut Schedule) -> Vec<Journal> {
        let before = self.now().interval;
        self.intervals
            .into_iter()
            .take(before)
            .map(|interval| interval.journal)
            .chain(schedule.observer.journal.take())
            .collect()
    }
}
