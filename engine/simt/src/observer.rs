//! Everything that looks on while a dispatch runs: checks, data breakpoints and the journal.

use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{FindingKind, Lane, LaneMask, Pc, WatchId};

use crate::checks::{Checks, Key, Races, Reported, Tally, mix};
use crate::history::{Journal, Sites};
use crate::isa::Kernel;
use crate::launch::Plan;
use crate::paths::Paths;
use crate::wave::{Fault, WaveState};

/// A wave by the number of its group and its number in that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Member {
    pub group: u64,
    pub wave: usize,
}

/// Some bytes of memory. Local ones are named by their place in the group's segment.
#[derive(Clone)]
pub struct Spot {
    pub bytes: Range<u64>,
    pub owner: Owner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Everyone,
    Group(u64),
    Lane(Member, Lane),
}

impl Spot {
    pub fn overlaps(&self, bytes: &Range<u64>) -> bool {
        self.bytes.start < bytes.end && bytes.start < self.bytes.end
    }

    /// The lanes of a wave that see it.
    pub fn lanes_of(&self, member: Member) -> LaneMask {
        match self.owner {
            Owner::Lane(owner, lane) if owner == member => LaneMask::only(lane),
            Owner::Group(group) if group == member.group => LaneMask(u64::MAX),
            Owner::Everyone => LaneMask(u64::MAX),
            _ => LaneMask::NONE,
        }
    }
}

#[derive(Clone)]
pub struct Watched {
    pub id: WatchId,
    pub spot: Spot,
    pub reads: bool,
    pub writes: bool,
    /// For private memory of a function that the kernel has called.
    pub tenure: Option<Tenure>,
}

/// One lane's stay in a function. Its ends are counted in the steps of the lane's wave.
#[derive(Clone)]
pub struct Tenure {
    pub member: Member,
    pub lane: Lane,
    /// The instructions that called the function, outermost first.
    pub calls: Vec<u32>,
    /// A moment within it.
    pub seen: i64,
    /// Just after the return, once the wave has been there.
    pub ended: Option<i64>,
}

impl Tenure {
    fn encloses(&self, paths: &Paths) -> bool {
        let calls = paths.position_of(self.lane).and_then(|position| position.calls.get(..self.calls.len()));
        calls.is_some_and(|calls| calls.iter().map(|call| &call.at.op).eq(&self.calls))
    }

    /// Whether a stack lies in other calls. A call itself copies arguments into its function's memory.
    pub fn excludes(&self, stack: &[Pc], code: &dyn Kernel) -> bool {
        let differs = |(&pc, &call): (&Pc, &u32)| pc != code.pc(call) && pc != code.pc(call + 1);
        stack.len() > 1 && stack.iter().rev().zip(&self.calls).any(differs)
    }

    /// Is told of each instruction that the wave has run.
    pub fn follow(&mut self, paths: &Paths, steps: i64) {
        if self.ended.is_none() && steps > self.seen && !self.encloses(paths) {
            self.ended = Some(steps);
        }
    }

    pub fn is_over(&self, steps: i64) -> bool {
        self.ended.is_some_and(|ended| ended <= steps)
    }

    /// Its start is not known, so an earlier stay by the same calls counts too. That had the same variables.
    pub fn lasts(&self, paths: &Paths, steps: i64) -> bool {
        !self.is_over(steps) && self.encloses(paths)
    }
}

/// An access to watched memory by the instruction that has just run.
pub struct Hit {
    pub id: WatchId,
    pub lanes: LaneMask,
    pub is_write: bool,
    pub pc: Pc,
    pub site: u32,
    /// One for each of `lanes`.
    pub parts: Vec<Touched>,
}

/// The part of watched memory that a lane touched.
pub struct Touched {
    pub lane: Lane,
    pub address: u64,
    /// How far into the watched memory it starts.
    pub offset: u64,
    pub old: Vec<u8>,
    /// Whether `old` is only what was left in a variable's place.
    pub is_unassigned: bool,
}

pub struct Observer {
    pub plan: Arc<Plan>,
    pub checks: Checks,
    pub races: Option<Races>,
    pub tally: Tally,
    pub watches: Vec<Watched>,
    /// `None` until an instruction has been refused for touching watched memory, and is run again by itself.
    pub hits: Option<Vec<Hit>>,
    pub journal: Option<Journal>,
    /// What is replayed has been checked before.
    pub is_replaying: bool,
    pub running: Member,
    sites: Sites,
}

impl Observer {
    pub fn new(plan: Arc<Plan>, reported: Reported) -> Self {
        Self {
            plan,
            checks: Checks::default(),
            races: None,
            tally: Tally::new(reported),
            watches: Vec::new(),
            hits: None,
            journal: None,
            is_replaying: false,
            running: Member::default(),
            sites: Sites::default(),
        }
    }

    pub fn set_checks(&mut self, checks: Checks) {
        if std::mem::replace(&mut self.checks, checks).races != checks.races {
            self.forget_accesses();
        }
    }

    pub fn forget_accesses(&mut self) {
        self.races = self.checks.races.then(|| Races::new(self.plan.dispatch.group_size.volume(), self.plan.width));
    }

    /// The race check, if it is to hear of what happens.
    #[inline]
    pub fn races(&mut self) -> Option<&mut Races> {
        self.races.as_mut().filter(|_| !self.is_replaying)
    }

    /// The number of the running instruction with its callers, for [`Plan::writer`].
    #[inline]
    pub fn site(&mut self, wave: &WaveState) -> u32 {
        self.sites.number(wave.paths.executing(), &*self.plan.code, &self.plan.stacks)
    }

    /// Whether it needs to know the callers of an instruction.
    pub fn follows_calls(&self) -> bool {
        self.checks != Checks::default() || self.journal.is_some()
    }

    /// Whether every access must be looked at before it happens.
    pub fn is_alert(&self) -> bool {
        self.checks.races || self.checks.unwritten || !self.watches.is_empty()
    }

    /// A finding of a check about the running instruction. See [`Tally::raise`].
    #[cold]
    pub fn raise(
        &mut self,
        kind: FindingKind,
        wave: &WaveState,
        lanes: LaneMask,
        describe: impl FnOnce() -> String,
    ) -> Result<(), Fault> {
        if self.is_replaying {
            return Ok(());
        }
        let key = Key(mix(hash_of(&self.plan.code.stack(wave.paths.executing())) ^ kind as u64));
        self.tally.raise(key, lanes.count(), || Fault::new(lanes, describe()).of_kind(kind))
    }
}

pub fn hash_of(stack: &[Pc]) -> u64 {
    stack.iter().fold(0, |hash, pc| mix(hash ^ pc.0))
}
