//! Divergence: where each of a wave's lanes is, and which of them run next.
//!
//! Code is ranked so that every block comes before those that it leads to, a loop's body before its next turn, and
//! that before what follows the loop. The lanes of lowest rank always run, and lanes that meet merge. So lanes
//! reconverge at the post-dominator of their branch, or earlier where their ways cross.

use std::cmp::Ordering;

use lanescope_target::{Lane, LaneMask};

use crate::checks::mix;
use crate::columns::Slot;

/// An instruction, with its rank in its function.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub rank: u64,
    pub op: u32,
}

impl Target {
    const fn next(self) -> Self {
        Self { rank: self.rank + 1, op: self.op + 1 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub at: Target,
    pub result: Slot,
}

#[derive(Clone, Debug)]
struct Path {
    lanes: LaneMask,
    at: Target,
    calls: Vec<Call>,
}

impl Path {
    /// Orders the ranks of the calls and then of the instruction, like words in a dictionary.
    #[inline(always)]
    fn compare(&self, calls: &[Call], at: Target) -> Ordering {
        match self.calls.iter().zip(calls).find(|(a, b)| a.at.rank != b.at.rank) {
            Some((a, b)) => a.at.rank.cmp(&b.at.rank),
            None => match self.calls.len().cmp(&calls.len()) {
                // Lanes that one call took to different functions can have equal ranks.
                Ordering::Equal => (self.at.rank, self.at.op).cmp(&(at.rank, at.op)),
                Ordering::Less => self.at.rank.cmp(&calls[self.calls.len()].at.rank).then(Ordering::Less),
                Ordering::Greater => self.calls[calls.len()].at.rank.cmp(&at.rank).then(Ordering::Greater),
            },
        }
    }

    fn position(&self) -> Position<'_> {
        Position { lanes: self.lanes, op: self.at.op, calls: &self.calls }
    }
}

/// Lanes that are at one place.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub lanes: LaneMask,
    pub op: u32,
    /// Outermost first.
    pub calls: &'a [Call],
}

impl Position<'_> {
    /// A hash of its instruction and its calls.
    #[inline]
    pub fn digest(self) -> u64 {
        self.calls.iter().fold(mix(self.op.into()), |hash, call| mix(hash ^ u64::from(call.at.op)))
    }

    /// Itself as seen from its innermost frame that is elsewhere than `other`'s.
    pub fn apart_from(mut self, mut other: Position<'_>) -> Self {
        while let (true, [own @ .., call], [others @ .., other_call]) = (self.op == other.op, self.calls, other.calls) {
            (self.op, self.calls, other.op, other.calls) = (call.at.op, own, other_call.at.op, others);
        }
        self
    }

    /// Whether both are at one instruction, by the same calls.
    pub fn is_with(self, other: Position<'_>) -> bool {
        self.op == other.op && self.calls.iter().map(|call| call.at.op).eq(other.calls.iter().map(|call| call.at.op))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Paths {
    /// Empty when every lane has ended or waits at a barrier.
    pub active: LaneMask,
    pub op: u32,
    pub live: LaneMask,
    calls: Vec<Call>,
    /// Lanes that could run, by falling rank.
    waiting: Vec<Path>,
    /// Lanes at a barrier of their group, by falling rank.
    parked: Vec<Path>,
    /// The list of the latest lanes to merge, for the next that split. It saves an allocation at each branch.
    spare: Vec<Call>,
}

impl Paths {
    pub fn start(&mut self, lanes: LaneMask, op: u32) {
        (self.active, self.live, self.op) = (lanes, lanes, op);
        self.calls.clear();
        self.waiting.clear();
        self.parked.clear();
    }

    /// The live lanes, the running ones first.
    pub fn positions(&self) -> impl Iterator<Item = Position<'_>> {
        let running = Position { lanes: self.active, op: self.op, calls: &self.calls };
        let others = self.waiting.iter().rev().chain(self.parked.iter().rev()).map(Path::position);
        std::iter::once(running).filter(|running| !running.lanes.is_empty()).chain(others)
    }

    /// The active lanes at the instruction that they are in the middle of.
    #[inline]
    pub fn executing(&self) -> Position<'_> {
        Position { lanes: self.active, op: self.op.saturating_sub(1), calls: &self.calls }
    }

    /// `None` if the lane is not live.
    #[inline]
    pub fn position_of(&self, lane: Lane) -> Option<Position<'_>> {
        if self.active.contains(lane) {
            return Some(Position { lanes: self.active, op: self.op, calls: &self.calls });
        }
        self.positions().find(|position| position.lanes.contains(lane))
    }

    pub fn parked_lanes(&self) -> LaneMask {
        self.parked.iter().fold(LaneMask::NONE, |lanes, path| lanes | path.lanes)
    }

    #[inline]
    pub fn jump(&mut self, target: Target) {
        self.op = target.op;
        if !self.waiting.is_empty() {
            self.give_way(target);
        }
    }

    /// Sends some of the active lanes to `target`. The rest must [`jump`](Self::jump) next.
    pub fn split(&mut self, lanes: LaneMask, target: Target) {
        self.active -= lanes;
        let mut calls = std::mem::take(&mut self.spare);
        calls.clone_from(&self.calls);
        insert(&mut self.waiting, Path { lanes, at: target, calls });
    }

    /// Sends some of the active lanes into a function. The rest must [`call`](Self::call) another.
    pub fn split_into(&mut self, lanes: LaneMask, call: Call, entry: Target) {
        self.calls.push(call);
        self.split(lanes, entry);
        self.calls.pop();
    }

    #[inline]
    pub fn call(&mut self, call: Call, entry: u32) {
        self.calls.push(call);
        self.op = entry;
    }

    /// Where the running function's result goes.
    #[inline]
    pub fn result(&self) -> Slot {
        self.calls.last().map_or(Slot::EMPTY, |call| call.result)
    }

    #[inline]
    pub fn leave(&mut self) {
        if let Some(call) = self.calls.pop() {
            self.jump(call.at.next());
        } else {
            self.live -= self.active;
            self.run_next();
        }
    }

    /// Holds the active lanes at the barrier `at`.
    pub fn park(&mut self, at: Target) {
        insert(&mut self.parked, Path { lanes: self.active, at, calls: std::mem::take(&mut self.calls) });
        self.run_next();
    }

    /// Lets the parked lanes pass. No lane is active.
    pub fn unpark(&mut self) {
        while let Some(path) = self.parked.pop() {
            insert(&mut self.waiting, Path { at: path.at.next(), ..path });
        }
        self.run_next();
    }

    /// Lets the lanes of lowest rank run, now that the active ones are at `target`.
    #[inline(never)]
    fn give_way(&mut self, target: Target) {
        let Some(next) = self.waiting.last_mut() else { return };
        match next.compare(&self.calls, target) {
            Ordering::Greater => {}
            Ordering::Equal => {
                self.active |= next.lanes;
                self.spare = std::mem::take(&mut next.calls);
                self.waiting.pop();
            }
            Ordering::Less => {
                std::mem::swap(&mut self.active, &mut next.lanes);
                std::mem::swap(&mut self.calls, &mut next.calls);
                self.op = std::mem::replace(&mut next.at, target).op;
                sink_last(&mut self.waiting);
            }
        }
    }

    fn run_next(&mut self) {
        match self.waiting.pop() {
            Some(path) => (self.active, self.op, self.calls) = (path.lanes, path.at.op, path.calls),
            None => self.active = LaneMask::NONE,
        }
    }
}

#[inline]
fn insert(paths: &mut Vec<Path>, path: Path) {
    paths.push(path);
    sink_last(paths);
}

/// Moves the last path to its place by falling rank, or merges it with one that is there.
#[inline]
fn sink_last(paths: &mut Vec<Path>) {
    for index in (1..paths.len()).rev() {
        match paths[index - 1].compare(&paths[index].calls, paths[index].at) {
            Ordering::Greater => return,
            Ordering::Less => paths.swap(index - 1, index),
            Ordering::Equal => {
                let merged = paths.remove(index);
                paths[index - 1].lanes |= merged.lanes;
                return;
            }
        }
    }
}
