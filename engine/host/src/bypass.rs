//! Passing a trap without taking it out.
//!
//! The instruction under the trap is copied to the slack behind its module's code, with a jump back. A thread that is
//! sent there needs no second stop, and the other threads need not stop at all. Whenever a thread stops in a copy it is
//! moved to the matching real address, so neither the user nor a signal handler ever sees one. The copy of a call
//! is stepped, so that its return address can be put right.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::memory::Memory;
use crate::x86::{Decoder, MAX_INSTRUCTION};

#[derive(Default)]
pub struct Bypasses {
    /// The copy for each trap, or `None` if it cannot have one.
    by_trap: HashMap<u64, Option<Bypass>>,
    copies: BTreeMap<u64, Copy>,
}

#[derive(Clone, Copy)]
pub struct Bypass {
    pub start: u64,
    /// For a call, the address that it would have pushed in its own place.
    pub returns_to: Option<u64>,
}

struct Copy {
    trap: u64,
    next: u64,
    jump_back: u64,
    end: u64,
    overwritten: Vec<u8>,
}

/// Where a thread that stopped in a copy really is.
pub enum Place {
    /// The instruction at this trap has not run.
    Before(u64),
    After(u64),
}

impl Bypasses {
    /// `None` if [`Bypasses::build`] has not been tried.
    pub fn find(&self, trap: u64) -> Option<Option<Bypass>> {
        self.by_trap.get(&trap).copied()
    }

    /// Uses the first of `slacks` that has room and is within reach.
    pub fn build(
        &mut self,
        memory: &Memory,
        decoder: &Decoder,
        trap: u64,
        code: &[u8],
        mut slacks: impl Iterator<Item = Range<u64>>,
    ) -> Option<Bypass> {
        let built = slacks.find_map(|slack| {
            let start = self.copies.range(slack.clone()).next_back().map_or(slack.start, |(_, copy)| copy.end);
            let moved = decoder.relocate(code, trap, start)?;
            let end = start + moved.code.len() as u64;
            let mut overwritten = vec![0; moved.code.len()];
            (end <= slack.end
                && memory.read(start, &mut overwritten).is_ok()
                && memory.write(start, &moved.code).is_ok())
            .then(|| {
                self.copies.insert(
                    start,
                    Copy { trap, next: moved.next, jump_back: start + moved.jump_back, end, overwritten },
                );
                Bypass { start, returns_to: moved.is_call.then_some(moved.next) }
            })
        });
        self.by_trap.insert(trap, built);
        built
    }

    /// Puts the slack back as it was. No thread may be in a copy.
    pub fn erase(&mut self, memory: &Memory) {
        self.by_trap.clear();
        for (start, copy) in std::mem::take(&mut self.copies) {
            let _ = memory.write(start, &copy.overwritten);
        }
    }

    pub fn place(&self, pc: u64) -> Option<Place> {
        let (start, copy) = self.copies.range(..=pc).next_back()?;
        if pc == *start {
            Some(Place::Before(copy.trap))
        } else {
            (pc == copy.jump_back).then_some(Place::After(copy.next))
        }
    }

    /// For a write that may have changed code. A thread can still be in an old copy.
    pub fn outdate(&mut self, written: Range<u64>) {
        let reach = written.start.saturating_sub(MAX_INSTRUCTION as u64)..written.end;
        self.by_trap.retain(|trap, _| !reach.contains(trap));
    }

    /// For code that is no longer mapped.
    pub fn forget(&mut self, range: &Range<u64>) {
        self.by_trap.retain(|trap, _| !range.contains(trap));
        self.copies.retain(|start, _| !range.contains(start));
    }
}
