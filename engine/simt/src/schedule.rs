//! The order in which one thread runs the groups of a dispatch.
//!
//! A group runs to its end before the next one starts, so that a few waves' state stays in the cache. One that takes
//! long gives way, so that groups which wait for each other all get on, as they do on hardware.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use lanescope_target::FindingKind;

use crate::group::{Group, Resident, Settled};
use crate::launch::{Failure, Plan};
use crate::memory::{Bus, GlobalCache, GlobalMemory};
use crate::output::Output;
use crate::wave::{Context, Fault, Pause};

/// The most instructions that a wave runs in one turn. A halt waits no longer than this.
pub const SLICE: i64 = 1 << 12;

/// How many instructions a group runs before it gives way.
const QUANTUM: i64 = 1 << 18;

/// A wave, by its place among the resident ones. It holds until a group ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seat {
    pub group: usize,
    pub wave: usize,
}

/// How a turn ended.
pub enum Turn {
    Taken,
    /// The wave is before a trap that has not been judged.
    Trap(Seat),
    /// The wave is before the guilty instruction, and would fail there again.
    Failed(Seat, Box<Failure>),
}

pub struct Schedule {
    pub plan: Arc<Plan>,
    /// In launch order.
    pub groups: VecDeque<Group>,
    /// The numbers of the groups that it has yet to start.
    pub pending: Range<u64>,
    pub finished: u64,
    pub output: Output,
    /// One for each instruction.
    pub traps: Vec<bool>,
    cache: GlobalCache,
    /// The latest group to end, for its memory.
    spare: Group,
    max_groups: usize,
    /// The group whose turn it is, and what is left of that.
    current: usize,
    quantum: i64,
}

impl Schedule {
    /// One of `shares` that run the dispatch together. It starts with no groups to run.
    pub fn new(plan: Arc<Plan>, memory: Arc<GlobalMemory>, shares: usize) -> Self {
        Self {
            groups: VecDeque::new(),
            pending: 0..0,
            finished: 0,
            output: Output::new(shares),
            traps: vec![false; plan.code.len()],
            cache: GlobalCache::new(memory),
            spare: Group::default(),
            max_groups: plan.max_resident_groups.div_ceil(shares),
            current: 0,
            quantum: QUANTUM,
            plan,
        }
    }

    pub fn is_done(&self) -> bool {
        self.groups.is_empty() && self.pending.is_empty()
    }

    pub fn wave(&self, seat: Seat) -> &Resident {
        &self.groups[seat.group].waves[seat.wave]
    }

    pub fn wave_mut(&mut self, seat: Seat) -> &mut Resident {
        &mut self.groups[seat.group].waves[seat.wave]
    }

    /// How many more groups can be resident.
    pub fn room(&self) -> usize {
        self.max_groups - self.groups.len()
    }

    /// Starts the next group, if there is one and there is room for it.
    pub fn admit(&mut self) -> bool {
        let Some(number) = (self.room() > 0).then(|| self.pending.next()).flatten() else {
            return false;
        };
        let mut group = std::mem::take(&mut self.spare);
        group.start(&self.plan, number);
        self.groups.push_back(group);
        true
    }

    /// Gives a turn to the next wave that has no cause and is not `held`.
    pub fn advance(&mut self, held: Option<Seat>) -> Turn {
        if self.groups.is_empty() && !self.admit() {
            return Turn::Taken;
        }
        let (index, group) = (self.current, &mut self.groups[self.current]);
        let is_free = |&wave: &usize| {
            let resident = &group.waves[wave];
            resident.can_run() && resident.cause.is_none() && held != Some(Seat { group: index, wave })
        };
        let Some(wave) = (group.next..group.waves.len()).chain(0..group.next).find(is_free) else {
            return self.settle(index).unwrap_or_else(|| {
                self.give_way();
                Turn::Taken
            });
        };
        let (seat, age) = (Seat { group: index, wave }, group.waves[wave].age);
        let turn = self.run(seat, SLICE);
        self.quantum -= self.wave(seat).age - age;
        // A wave that passes a trap goes on with its turn.
        self.groups[index].next = wave + usize::from(self.quantum <= 0 || matches!(turn, Turn::Taken));
        if self.quantum <= 0 {
            self.give_way();
        }
        turn
    }

    fn give_way(&mut self) {
        (self.current, self.quantum) = (self.current + 1, QUANTUM);
        if self.current == self.groups.len() && !self.admit() {
            self.current = 0;
        }
    }

    /// Opens the group's barrier, or takes the group away if it has ended. `None` while some wave in it can run.
    pub fn settle(&mut self, group: usize) -> Option<Turn> {
        match self.groups[group].settle(&self.plan)? {
            Settled::BarrierOpened => {}
            Settled::Stuck(wave, failure) => return Some(Turn::Failed(Seat { group, wave }, failure)),
            Settled::Ended => {
                self.spare = self.groups.remove(group)?;
                self.finished += 1;
                if group == self.current {
                    self.quantum = QUANTUM;
                }
                self.current -= usize::from(group < self.current);
                if self.current == self.groups.len() {
                    self.current = 0;
                }
            }
        }
        Some(Turn::Taken)
    }

    /// Runs a wave that has active lanes, for about `fuel` instructions at most.
    pub fn run(&mut self, seat: Seat, fuel: i64) -> Turn {
        let (plan, group) = (&*self.plan, &mut self.groups[seat.group]);
        let wave = &mut group.waves[seat.wave];
        self.cache.refresh();
        let bus = Bus {
            global: &mut self.cache,
            local: &mut group.local,
            locals: &plan.locals,
            privates: &plan.code.layout().privates,
        };
        let mut context = Context { bus, output: &mut self.output, group: group.number, fuel };
        // Modules are not validated, so one whose types are at odds with its instructions must end here.
        let pause = catch_unwind(AssertUnwindSafe(|| plan.code.run(&mut wave.state, &mut context, &self.traps)));
        (wave.age, wave.cause) = (wave.age + fuel - context.fuel, None);
        let Fault(fault) = match pause {
            Ok(Pause::Blocked | Pause::OutOfFuel) => return Turn::Taken,
            Ok(Pause::Trap) => return Turn::Trap(seat),
            Ok(Pause::Fault(fault)) => fault,
            Err(_) => {
                wave.state.paths.op -= 1;
                Fault::new(wave.state.paths.active, "illegal instruction: its operands do not fit it".into())
            }
        };
        Turn::Failed(seat, group.failure(plan, seat.wave, FindingKind::Fault, fault.0, fault.1))
    }
}
