//! The order in which one thread runs the groups of a dispatch.
//!
//! A group runs to its end before the next one starts, so that a few waves' state stays in the cache. One that takes
//! long gives way, so that groups which wait for each other all get on, as they do on hardware.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

// It has no weak count, so making sure that a group is not shared takes no locked instruction.
use triomphe::Arc as Shared;

use crate::checks::{Checks, Reported, mix};
use crate::group::{Group, Resident, Settled};
use crate::launch::{Failure, Plan};
use crate::memory::{GlobalCache, GlobalMemory};
use crate::observer::{Member, Observer};
use crate::output::Output;

/// The most instructions that a wave runs in one turn. A halt waits no longer than this.
pub const SLICE: i64 = 1 << 12;

/// How many instructions a group runs before it gives way.
const QUANTUM: i64 = 1 << 18;

/// With a seed, this many groups take turns of up to this many instructions.
const SHUFFLED_GROUPS: usize = 16;
const SHUFFLED_SLICE: u64 = 128;

/// A wave, by its place among the resident ones. It holds until a group ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seat {
    pub group: usize,
    pub wave: usize,
}

/// How a turn ended.
pub enum Turn {
    Taken,
    /// The wave is before a trap that has not been judged, or after an access to watched memory.
    Trap(Seat),
    /// The wave is before the guilty instruction, and would fail there again.
    Failed(Seat, Box<Failure>),
}

/// Something that a schedule did. A list of them is enough to do it again.
#[derive(Clone, Copy)]
pub enum Step {
    Admit,
    /// Narrow, since history keeps one for each turn.
    Run {
        group: u64,
        wave: u16,
        fuel: i32,
    },
    Settle(u64),
}

impl Step {
    /// The wave that it runs, and for how many instructions.
    pub fn runner(self) -> Option<(Member, i64)> {
        match self {
            Self::Run { group, wave, fuel } => Some((Member { group, wave: wave.into() }, fuel.into())),
            _ => None,
        }
    }
}

/// What the dispatches of one GPU have in common.
#[derive(Clone, Default)]
pub struct Setting {
    pub memory: Arc<GlobalMemory>,
    pub reported: Reported,
    pub checks: Checks,
    pub seed: u64,
}

/// A schedule's state. Groups are shared with its copies until they change.
#[derive(Clone)]
pub struct Snapshot {
    groups: VecDeque<Shared<Group>>,
    pending: Range<u64>,
    finished: u64,
    cursor: Cursor,
    printed: usize,
}

impl Snapshot {
    /// How many bytes it holds that `next` does not.
    pub fn size_beside(&self, next: &Self) -> usize {
        let is_shared = |group: &Shared<Group>| {
            find(&next.groups, group.number).is_some_and(|place| Shared::ptr_eq(group, &next.groups[place]))
        };
        self.groups.iter().map(|group| size_of_val(group) + if is_shared(group) { 0 } else { group.footprint() }).sum()
    }
}

#[derive(Clone, Copy)]
struct Cursor {
    /// The group whose turn it is, and what is left of that.
    group: usize,
    quantum: i64,
    /// The state of the random numbers, if waves are shuffled.
    chance: Option<u64>,
    /// The rest of a turn that a trap or a finding has cut short. Keeping it keeps breakpoints from changing the order.
    rest: Option<(Member, i64)>,
}

pub struct Schedule {
    pub plan: Arc<Plan>,
    /// In launch order.
    pub groups: VecDeque<Shared<Group>>,
    /// The numbers of the groups that it has yet to start.
    pub pending: Range<u64>,
    pub finished: u64,
    pub output: Output,
    /// One for each instruction.
    pub traps: Vec<bool>,
    pub observer: Observer,
    pub cache: GlobalCache,
    /// While there is a journal, what it has done since the last checkpoint, and how many instructions that was.
    pub steps: Vec<Step>,
    pub logged: i64,
    /// How many turns in a row have found every wave of their group held.
    pub idle_turns: usize,
    /// The latest group to end, for its memory.
    spare: Option<Shared<Group>>,
    max_groups: usize,
    cursor: Cursor,
}

fn find(groups: &VecDeque<Shared<Group>>, number: u64) -> Option<usize> {
    groups.binary_search_by_key(&number, |group| group.number).ok()
}

impl Schedule {
    /// One of `shares` that run the dispatch together. It starts with no groups to run.
    pub fn new(plan: Arc<Plan>, setting: &Setting, shares: usize) -> Self {
        let mut observer = Observer::new(plan.clone(), setting.reported.clone());
        observer.set_checks(setting.checks);
        Self {
            groups: VecDeque::new(),
            pending: 0..0,
            finished: 0,
            output: Output::new(shares),
            traps: vec![false; plan.code.len()],
            observer,
            cache: GlobalCache::new(setting.memory.clone()),
            steps: Vec::new(),
            logged: 0,
            idle_turns: 0,
            spare: None,
            max_groups: plan.max_resident_groups.div_ceil(shares),
            cursor: Cursor {
                group: 0,
                quantum: QUANTUM,
                chance: Some(setting.seed).filter(|&seed| seed != 0),
                rest: None,
            },
            plan,
        }
    }

    pub fn is_shuffled(&self) -> bool {
        self.cursor.chance.is_some()
    }

    pub fn is_done(&self) -> bool {
        self.groups.is_empty() && self.pending.is_empty()
    }

    #[inline]
    pub fn place_of(&self, group: u64) -> Option<usize> {
        let is_running = self.groups.get(self.cursor.group).is_some_and(|running| running.number == group);
        if is_running { Some(self.cursor.group) } else { find(&self.groups, group) }
    }

    #[inline]
    pub fn seat_of(&self, Member { group, wave }: Member) -> Option<Seat> {
        self.place_of(group).filter(|&group| wave < self.groups[group].waves.len()).map(|group| Seat { group, wave })
    }

    pub fn member(&self, seat: Seat) -> Member {
        Member { group: self.groups[seat.group].number, wave: seat.wave }
    }

    pub fn group_mut(&mut self, group: usize) -> &mut Group {
        Shared::make_mut(&mut self.groups[group])
    }

    pub fn wave(&self, seat: Seat) -> &Resident {
        &self.groups[seat.group].waves[seat.wave]
    }

    pub fn wave_mut(&mut self, seat: Seat) -> &mut Resident {
        &mut self.group_mut(seat.group).waves[seat.wave]
    }

    /// How many more groups can be resident.
    pub fn room(&self) -> usize {
        self.max_groups - self.groups.len()
    }

    /// Starts the next group, if there is one and there is room for it.
    pub fn admit(&mut self) -> bool {
        let Some(number) = (self.room() > 0).then(|| self.pending.next()).flatten() else { return false };
        let mut group = self.spare.take().unwrap_or_default();
        Shared::make_mut(&mut group).start(&self.plan, number, self.observer.checks.unwritten);
        self.groups.push_back(group);
        self.log(Step::Admit);
        true
    }

    /// Gives a turn to the next wave that is not held.
    pub fn advance(&mut self, is_held: impl Fn(Member) -> bool) -> Turn {
        if self.groups.is_empty() && !self.admit() {
            return Turn::Taken;
        }
        let rest = self.cursor.rest.take().filter(|&(member, _)| {
            let seat = self.seat_of(member).filter(|seat| seat.group == self.cursor.group);
            seat.is_some_and(|seat| self.wave(seat).can_run()) && !is_held(member)
        });
        let chosen = rest.map(|(member, fuel)| (member.wave, fuel)).or_else(|| self.shuffle());
        let (first, slice) = chosen.unwrap_or((self.groups[self.cursor.group].next, SLICE));
        let (index, group) = (self.cursor.group, &self.groups[self.cursor.group]);
        let is_free = |&wave: &usize| group.waves[wave].can_run() && !is_held(Member { group: group.number, wave });
        let Some(wave) = (first..group.waves.len()).chain(0..first).find(is_free) else {
            return self.settle(index).unwrap_or_else(|| {
                self.idle_turns += 1;
                self.give_way();
                Turn::Taken
            });
        };
        let (seat, steps) = (Seat { group: index, wave }, group.waves[wave].steps);
        let turn = self.run(seat, slice);
        let used = self.wave(seat).steps - steps;
        self.cursor.quantum -= used;
        if used < slice && !matches!(turn, Turn::Taken) {
            self.cursor.rest = Some((self.member(seat), slice - used));
            return turn;
        }
        self.group_mut(index).next = wave + 1;
        if self.cursor.quantum <= 0 {
            self.give_way();
        }
        turn
    }

    /// With a seed, picks a group, and returns the wave to try first and the length of its turn.
    fn shuffle(&mut self) -> Option<(usize, i64)> {
        let state = self.cursor.chance.as_mut()?;
        *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let number = mix(mix(*state));
        while self.groups.len() < SHUFFLED_GROUPS && self.admit() {}
        // Turns are no longer in a round, so it takes a round of its own to be sure that every wave is held.
        if self.idle_turns == 0 {
            self.cursor.group = (number >> 32) as usize % self.groups.len();
        }
        Some((
            (number >> 16) as u16 as usize % self.groups[self.cursor.group].waves.len(),
            (number % SHUFFLED_SLICE) as i64 + 1,
        ))
    }

    fn give_way(&mut self) {
        (self.cursor.group, self.cursor.quantum) = (self.cursor.group + 1, QUANTUM);
        if (self.cursor.group == self.groups.len() || self.cursor.chance.is_some()) && !self.admit() {
            self.cursor.group %= self.groups.len();
        }
    }

    /// Opens the group's barrier, or takes the group away if it has ended. `None` while some wave in it can run.
    pub fn settle(&mut self, group: usize) -> Option<Turn> {
        let (number, settled) = (self.groups[group].number, self.groups[group].settled(&self.plan)?);
        if let Some(races) = self.observer.races() {
            races.switch_to(number, 0);
        }
        match settled {
            Settled::Stuck(wave, failure) => return Some(Turn::Failed(Seat { group, wave }, failure)),
            Settled::AtBarrier(op) => {
                Shared::make_mut(&mut self.groups[group]).open_barrier(&self.plan, op);
                self.observer.races().into_iter().for_each(|races| races.order.barrier(self.plan.code.fences(op)));
            }
            Settled::Ended => {
                self.observer.races().into_iter().for_each(|races| races.end_group());
                (self.spare, self.finished) = (self.groups.remove(group), self.finished + 1);
                if group == self.cursor.group {
                    self.cursor.quantum = QUANTUM;
                }
                self.cursor.group =
                    (self.cursor.group - usize::from(group < self.cursor.group)) % self.groups.len().max(1);
            }
        }
        self.log(Step::Settle(number));
        Some(Turn::Taken)
    }

    /// Runs a wave that has active lanes, for about `fuel` instructions at most.
    pub fn run(&mut self, seat: Seat, fuel: i64) -> Turn {
        let (number, before) = (self.groups[seat.group].number, self.wave(seat).steps);
        self.cache.refresh();
        let group = Shared::make_mut(&mut self.groups[seat.group]);
        let turn =
            group.take_turn(&self.plan, seat, fuel, &self.traps, &mut self.cache, &mut self.observer, &mut self.output);
        let fuel = (self.wave(seat).steps - before) as i32;
        self.log(Step::Run { group: number, wave: seat.wave as u16, fuel });
        turn
    }

    fn log(&mut self, step: Step) {
        self.idle_turns = 0;
        if self.observer.journal.is_none() || self.observer.is_replaying {
            return;
        }
        self.logged += step.runner().map_or(1, |(_, fuel)| fuel);
        match (self.steps.last_mut(), step) {
            (Some(Step::Run { group, wave, fuel }), Step::Run { group: next_group, wave: next_wave, fuel: more })
                if (*group, *wave) == (next_group, next_wave)
                    && let Some(sum) = fuel.checked_add(more) =>
            {
                *fuel = sum
            }
            _ => self.steps.push(step),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let Self { groups, pending, finished, cursor, output, .. } = self;
        Snapshot {
            groups: groups.clone(),
            pending: pending.clone(),
            finished: *finished,
            cursor: *cursor,
            printed: output.position,
        }
    }

    pub fn restore(&mut self, snapshot: &Snapshot) {
        let Snapshot { groups, pending, finished, cursor, printed } = snapshot.clone();
        (self.groups, self.pending, self.finished, self.cursor, self.output.position) =
            (groups, pending, finished, cursor, printed);
        (self.observer.hits, self.idle_turns) = (None, 0);
    }

    /// A trap that was judged in another copy of this moment is not judged again.
    pub fn keep_verdicts(&mut self, other: &Snapshot) {
        for group in &other.groups {
            for (wave, _) in group.waves.iter().enumerate().filter(|(_, wave)| wave.state.judged) {
                if let Some(seat) =
                    self.seat_of(Member { group: group.number, wave }).filter(|&seat| !self.wave(seat).state.judged)
                {
                    self.wave_mut(seat).state.judged = true;
                }
            }
        }
    }
}
