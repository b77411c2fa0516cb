//! Running every wave, and bringing them together at a trap.

use lanescope_target::{Cause, DispatchId, Event, LaneMask};

use super::{Machine, Mode};
use crate::DEFAULT_RESIDENT_WAVES;
use crate::history::Replayed;
use crate::launch::Failure;
use crate::observer::Member;
use crate::schedule::{SLICE, Seat, Turn};

/// What judging a trap counts as, in instructions.
const JUDGE_COST: i64 = 32;

/// The most traps that one turn passes.
const PASSED_TRAPS: usize = 8;

/// At a trap, each other wave may run this many instructions and twice as many as the first to arrive has.
const LEAST_ALLOWANCE: i64 = 1 << 14;

/// The most that they run between them, where no more than the usual number are resident.
const TOTAL_ALLOWANCE: i64 = 1 << 25;

/// In the past, the most turns that are replayed for other waves to arrive.
const REPLAYED_TURNS: i64 = 1 << 18;

pub const DIVERGED: &str = "The host, or another dispatch, changed memory that this dispatch was reading, so that part of its past cannot be replayed.";

pub struct Gathering {
    pub dispatch: DispatchId,
    /// In the past, it counts turns.
    allowance: i64,
    is_replay: bool,
    /// The number of the group whose chance it is.
    group: u64,
    /// The steps at which each of its waves has had its chance. Empty before the first has run.
    deadlines: Vec<i64>,
}

impl Machine {
    /// Does a bounded amount of work. There is at least one run.
    pub(super) fn take_turn(&mut self) {
        self.is_looking_back = matches!(self.mode, Mode::Rewinding(..));
        match std::mem::replace(&mut self.mode, Mode::Free) {
            Mode::Halted => self.mode = Mode::Halted,
            Mode::Free => self.run_freely(),
            Mode::Gathering(gathering) if gathering.is_replay => self.gather_in_past(gathering),
            Mode::Gathering(gathering) => self.gather(gathering),
            Mode::Following(following) => self.follow(following),
            Mode::Rewinding(dispatch, search) => return self.go_back(dispatch, *search),
        }
        self.retire_watches();
        self.conclude(|run| run.schedule.is_done() && !run.is_in_past());
        let records = self.runs.iter_mut().filter_map(|run| Some(run.record.as_mut()?.tend(&mut run.schedule)));
        if records.filter(|&has_grown| has_grown).count() > 0 {
            self.trim_ledger();
        }
    }

    pub(super) fn next_run(&mut self) -> usize {
        self.turn += 1;
        if self.turn >= self.runs.len() {
            self.turn = 0;
        }
        self.turn
    }

    fn run_freely(&mut self) {
        let index = self.next_run();
        let run = &mut self.runs[index];
        let is_replay = run.is_in_past();
        if self.stops_at_launch && !is_replay && !run.has_begun() && run.schedule.admit() {
            while !run.schedule.is_shuffled() && run.schedule.admit() {}
            run.give_cause(Seat { group: 0, wave: 0 }, Cause::Launch);
            return self.stop(Event::Stopped);
        }
        match self.run_to_hit(index, is_replay) {
            Turn::Trap(seat) => {
                if self.is_halted() {
                    return;
                }
                let schedule = &self.runs[index].schedule;
                // Letting others arrive would change the order that the seed was chosen for.
                if schedule.is_shuffled() {
                    return self.stop(Event::Stopped);
                }
                let groups = schedule.plan.group_count.volume().min(schedule.plan.max_resident_groups as u64);
                let share = TOTAL_ALLOWANCE
                    / (groups * schedule.plan.waves_per_group).min(DEFAULT_RESIDENT_WAVES.into()) as i64;
                let allowance =
                    if is_replay { REPLAYED_TURNS } else { share.min(LEAST_ALLOWANCE + 2 * schedule.wave(seat).steps) };
                let dispatch = schedule.plan.dispatch.id;
                self.mode =
                    Mode::Gathering(Gathering { dispatch, allowance, is_replay, group: 0, deadlines: Vec::new() });
            }
            Turn::Failed(seat, failure) => self.fail(index, seat, *failure),
            Turn::Taken => {}
        }
    }

    /// A turn that goes on past a few traps which stop nothing.
    fn run_to_hit(&mut self, index: usize, is_replay: bool) -> Turn {
        for _ in 0..if is_replay { 1 } else { PASSED_TRAPS } {
            match if is_replay { self.replay(index, SLICE) } else { self.runs[index].advance(&self.parked, None) } {
                Turn::Trap(seat) if !self.hold_at_trap(index, seat) => {}
                turn => return turn,
            }
        }
        Turn::Taken
    }

    /// Goes forward through the past, in the order that it had.
    pub(super) fn replay(&mut self, run: usize, limit: i64) -> Turn {
        match self.runs[run].replay(limit, None) {
            Replayed::Trap(seat) => return Turn::Trap(seat),
            Replayed::Interval(false) => {
                self.report(Event::Notice(format!("{DIVERGED} Values shown in it may have been wrong.")))
            }
            _ => {}
        }
        Turn::Taken
    }

    /// A wave that would fail stays before its instruction, so that the user can go on from the trap. It fails when it
    /// next runs.
    fn gather(&mut self, mut gathering: Gathering) {
        let Some(index) = self.index_of(gathering.dispatch) else { return };
        let run = &mut self.runs[index];
        // Room is filled once, a group in each turn, so that a halt need not wait for all of them.
        if gathering.group == 0 && gathering.deadlines.is_empty() && run.schedule.admit() {
            self.mode = Mode::Gathering(gathering);
            return;
        }
        let place = run.schedule.groups.partition_point(|group| group.number < gathering.group);
        let Some(group) = run.schedule.groups.get(place) else { return self.stop(Event::Stopped) };
        if gathering.deadlines.is_empty() {
            gathering.deadlines.extend(group.waves.iter().map(|wave| wave.steps + gathering.allowance));
        }
        let is_free = |&wave: &usize| {
            let member = Member { group: group.number, wave };
            let is_held = run.causes.contains_key(&member) || self.parked.contains(&run.id_of(member));
            group.waves[wave].can_run() && group.waves[wave].steps < gathering.deadlines[wave] && !is_held
        };
        if let Some(wave) = (0..group.waves.len()).find(is_free) {
            let fuel = gathering.deadlines[wave] - group.waves[wave].steps;
            match run.schedule.run(Seat { group: place, wave }, fuel.min(SLICE)) {
                Turn::Taken => {}
                Turn::Trap(seat) => {
                    if self.hold_at_trap(index, seat) && self.is_halted() {
                        return;
                    }
                    gathering.deadlines[wave] -= JUDGE_COST;
                }
                Turn::Failed(..) => gathering.deadlines[wave] = 0,
            }
        } else {
            let (number, finished) = (group.number, run.schedule.finished);
            if !matches!(run.schedule.settle(place), Some(Turn::Taken)) || run.schedule.finished > finished {
                gathering.group = number + 1;
                gathering.deadlines.clear();
            }
        }
        self.mode = Mode::Gathering(gathering);
    }

    /// Replays until a wave that has stopped would move.
    fn gather_in_past(&mut self, mut gathering: Gathering) {
        let Some(index) = self.index_of(gathering.dispatch) else { return };
        let run = &self.runs[index];
        let record = run
            .record
            .as_ref()
            .filter(|record| record.is_in_past() && !record.is_before_edit() && gathering.allowance > 0);
        if record.is_none_or(|record| record.next_runner().is_some_and(|member| run.causes.contains_key(&member))) {
            return self.stop(Event::Stopped);
        }
        if let Turn::Trap(seat) = self.replay(index, SLICE)
            && self.hold_at_trap(index, seat)
            && self.is_halted()
        {
            return;
        }
        gathering.allowance -= 1;
        self.mode = Mode::Gathering(gathering);
    }

    /// Asks about the access that the wave has just made, or else about the trap that it has come to.
    pub(super) fn judge(&mut self, run: usize, seat: Seat) -> LaneMask {
        match self.runs[run].schedule.observer.hits.take() {
            Some(hits) => self.judge_hits(run, seat, &hits),
            None => self.judge_trap(run, seat, self.runs[run].is_in_past()),
        }
    }

    pub(super) fn judge_trap(&mut self, run: usize, seat: Seat, is_replay: bool) -> LaneMask {
        let verdict = self.runs[run].row_without_cause(seat).as_ref().and_then(|wave| {
            self.judged = Some((wave.id, run, seat));
            let judge = self.traps.get(&wave.pc)?;
            Some(wave.active & if is_replay { judge.rejudge(self, wave) } else { judge.judge(self, wave) })
        });
        self.judged = None;
        self.runs[run].schedule.wave_mut(seat).state.judged = true;
        verdict.unwrap_or_default()
    }

    /// Whether the wave that has just run is after an access to watched memory, and not before a trap.
    pub(super) fn has_accessed(&self, run: usize) -> bool {
        self.runs[run].schedule.observer.hits.is_some()
    }

    /// Whether the trap stops the wave. An access halts the GPU at once, since other waves could touch the same memory.
    pub(super) fn hold_at_trap(&mut self, run: usize, seat: Seat) -> bool {
        let (is_access, lanes) = (self.has_accessed(run), self.judge(run, seat));
        if !lanes.is_empty() {
            self.runs[run].give_cause(seat, Cause::Trap(lanes));
            if is_access {
                self.runs[run].accessor = Some(self.runs[run].schedule.member(seat));
                self.stop(Event::Stopped);
            }
        }
        !lanes.is_empty()
    }

    pub(super) fn fail(&mut self, run: usize, seat: Seat, failure: Failure) {
        let run = &mut self.runs[run];
        run.give_cause(seat, Cause::Finding(failure.finding.clone()));
        if let Some(key) = failure.key {
            run.schedule.observer.tally.acknowledge(key);
            run.findings.push(failure);
        } else {
            run.failure = Some(failure);
        }
        self.stop(Event::Stopped);
    }
}
