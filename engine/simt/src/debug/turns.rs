//! Running every wave, and bringing them together at a trap.

use lanescope_target::{Cause, DispatchId, Event, LaneMask};

use super::{Machine, Mode};
use crate::DEFAULT_RESIDENT_WAVES;
use crate::launch::Failure;
use crate::schedule::{SLICE, Seat, Turn};

/// What judging a trap counts as, in instructions.
const JUDGE_COST: i64 = 32;

/// At a trap, each other wave may run this many instructions and twice as many as the first to arrive has.
const LEAST_ALLOWANCE: i64 = 1 << 14;

/// The most that they run between them, where no more than the usual number are resident.
const TOTAL_ALLOWANCE: i64 = 1 << 25;

pub struct Gathering {
    dispatch: DispatchId,
    allowance: i64,
    /// The number of the group whose chance it is.
    group: u64,
    /// The age at which each of its waves has had its chance. Empty before the first has run.
    deadlines: Vec<i64>,
}

impl Machine {
    /// Does a bounded amount of work. There is at least one run.
    pub(super) fn take_turn(&mut self) {
        match std::mem::replace(&mut self.mode, Mode::Free) {
            Mode::Halted => self.mode = Mode::Halted,
            Mode::Free => self.run_freely(),
            Mode::Gathering(gathering) => self.gather(gathering),
            Mode::Following(following) => self.follow(following),
        }
        self.conclude(|run| run.schedule.is_done());
    }

    pub(super) fn next_run(&mut self) -> usize {
        self.turn = (self.turn + 1) % self.runs.len();
        self.turn
    }

    fn run_freely(&mut self) {
        let index = self.next_run();
        let run = &mut self.runs[index];
        if self.stops_at_launch && !run.has_begun() && run.schedule.admit() {
            while run.schedule.admit() {}
            run.give_cause(Seat { group: 0, wave: 0 }, Cause::Launch);
            return self.stop(Event::Stopped);
        }
        match run.schedule.advance(None) {
            Turn::Trap(seat) if self.hold_at_trap(index, seat) => {
                let schedule = &self.runs[index].schedule;
                let groups = schedule.plan.group_count.volume().min(schedule.plan.max_resident_groups as u64);
                let share = TOTAL_ALLOWANCE
                    / (groups * schedule.plan.waves_per_group).min(DEFAULT_RESIDENT_WAVES.into()) as i64;
                let allowance = share.min(LEAST_ALLOWANCE + 2 * schedule.wave(seat).age);
                self.mode = Mode::Gathering(Gathering {
                    dispatch: schedule.plan.dispatch.id,
                    allowance,
                    group: 0,
                    deadlines: Vec::new(),
                });
            }
            Turn::Failed(seat, failure) => self.fail(index, seat, *failure),
            Turn::Taken | Turn::Trap(_) => {}
        }
    }

    /// A wave that would fail stays before its instruction, so that the user can go on from the trap. It fails when it
    /// next runs.
    fn gather(&mut self, mut gathering: Gathering) {
        let Some(index) = self.runs.iter().position(|run| run.id() == gathering.dispatch) else { return };
        let schedule = &mut self.runs[index].schedule;
        // Room is filled once, a group in each turn, so that a halt need not wait for all of them.
        if gathering.group == 0 && gathering.deadlines.is_empty() && schedule.admit() {
            self.mode = Mode::Gathering(gathering);
            return;
        }
        let place = schedule.groups.partition_point(|group| group.number < gathering.group);
        let Some(group) = schedule.groups.get(place) else { return self.stop(Event::Stopped) };
        if gathering.deadlines.is_empty() {
            gathering.deadlines.extend(group.waves.iter().map(|wave| wave.age + gathering.allowance));
        }
        let mut waves = group.waves.iter().zip(&gathering.deadlines);
        if let Some(wave) =
            waves.position(|(wave, &deadline)| wave.can_run() && wave.cause.is_none() && wave.age < deadline)
        {
            let (seat, fuel) = (Seat { group: place, wave }, gathering.deadlines[wave] - group.waves[wave].age);
            match schedule.run(seat, fuel.min(SLICE)) {
                Turn::Taken => {}
                Turn::Trap(seat) => drop(self.hold_at_trap(index, seat)),
                Turn::Failed(..) => gathering.deadlines[wave] = 0,
            }
        } else {
            let (number, finished) = (group.number, schedule.finished);
            if !matches!(schedule.settle(place), Some(Turn::Taken)) || schedule.finished > finished {
                gathering.group = number + 1;
                gathering.deadlines.clear();
            }
        }
        self.mode = Mode::Gathering(gathering);
    }

    /// Asks the judge of the trap that the wave has come to.
    pub(super) fn judge(&mut self, run: usize, seat: Seat) -> LaneMask {
        let verdict =
            self.runs[run].row(seat).and_then(|wave| Some(self.traps.get(&wave.pc)?.judge(self, &wave) & wave.active));
        let wave = self.runs[run].schedule.wave_mut(seat);
        (wave.state.judged, wave.age) = (true, wave.age + JUDGE_COST);
        verdict.unwrap_or_default()
    }

    /// Whether the trap stops the wave.
    pub(super) fn hold_at_trap(&mut self, run: usize, seat: Seat) -> bool {
        let lanes = self.judge(run, seat);
        if !lanes.is_empty() {
            self.runs[run].give_cause(seat, Cause::Trap(lanes));
        }
        !lanes.is_empty()
    }

    pub(super) fn fail(&mut self, run: usize, seat: Seat, failure: Failure) {
        self.runs[run].give_cause(seat, Cause::Finding(failure.finding.clone()));
        self.runs[run].failure = Some(failure);
        self.stop(Event::Stopped);
    }
}
