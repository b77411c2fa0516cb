//! Divergence: where each of a wave's lanes is, and which of them run next.
//!
//! Code is ranked so that every block comes before those that it leads to, a loop's body before its next turn, and
//! that before what follows the loop. The lanes of lowest rank always run, and lanes that meet merge. So lanes
//! reconverge at the post-dominator of their branch, or earlier where their ways cross.

use std::cmp::Ordering;

use lanescope_target::{Lane, LaneMask};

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
    #[inline]
    fn compare(&self, calls: &[Call], at: Target) -> Ordering {
        let common = self.calls.iter().zip(calls).take_while(|(a, b)| a.at.rank == b.at.rank).count();
        let rank = |calls: &[Call], at: Target| calls.get(common).map_or(at, |call| call.at).rank;
        // Lanes that one call took to different functions can have equal ranks.
        rank(&self.calls, self.at).cmp(&rank(calls, at)).then((self.calls.len(), self.at.op).cmp(&(calls.len(), at.op)))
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

    /// `None` if the lane is not live.
    pub fn position_of(&self, lane: Lane) -> Option<Position<'_>> {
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
        insert(&mut self.waiting, Path { lanes, at: target, calls: self.calls.clone() });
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
        let path = self.suspend(at);
        insert(&mut self.parked, path);
        self.run_next();
    }

    /// Lets the parked lanes pass. No lane is active.
    pub fn unpark(&mut self) {
        while let Some(path) = self.parked.pop() {
            insert(&mut self.waiting, Path { at: path.at.next(), ..path });
        }
        self.run_next();
    }

    fn give_way(&mut self, target: Target) {
        let Some(next) = self.waiting.last() else { return };
        match next.compare(&self.calls, target) {
            Ordering::Greater => {}
            Ordering::Equal => {
                self.active |= next.lanes;
                self.waiting.pop();
            }
            Ordering::Less => {
                let path = self.suspend(target);
                insert(&mut self.waiting, path);
                self.run_next();
            }
        }
    }

    fn suspend(&mut self, at: Target) -> Path {
        Path { lanes: self.active, at, calls: std::mem::take(&mut self.calls) }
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
    let later = paths.iter().rposition(|other| other.compare(&path.calls, path.at).is_ge());
    match later {
        Some(same) if paths[same].compare(&path.calls, path.at).is_eq() => paths[same].lanes |= path.lanes,
        _ => paths.insert(later.map_or(0, |later| later + 1), path),
    }
}
