//! The `int3` bytes in a process, and who wants each.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{Error, Judge, Pc, Result, Unavailable};

use crate::memory::Memory;

pub const INT3: u8 = 0xcc;

#[derive(Clone, Default)]
pub struct Owners {
    pub judge: Option<Arc<dyn Judge>>,
    /// The loader calls this address around each change to its libraries.
    pub loader: bool,
    /// A JIT compiler calls this address after each change to the descriptor at that one.
    pub jit: Option<u64>,
    /// A lead thread is headed here.
    pub stride: bool,
}

impl Owners {
    fn any(&self) -> bool {
        self.judge.is_some() || self.loader || self.jit.is_some() || self.stride
    }
}

struct Trap {
    owners: Owners,
    original: u8,
    planted: bool,
}

/// A trap that has lost its owners is remembered until every thread has stopped, because a child that was forked a moment ago
/// may still hold it.
#[derive(Default)]
pub struct Traps {
    table: BTreeMap<u64, Trap>,
    /// Addresses that are kept free of traps for the moment.
    lifted: Range<u64>,
}

impl Trap {
    fn update(&mut self, memory: &Memory, address: u64, lifted: &Range<u64>) -> Result<()> {
        let wanted = self.owners.any() && !lifted.contains(&address);
        if wanted && !self.planted {
            let refused = Error::NoInstruction(Pc(address));
            self.original = memory.byte(address).ok_or_else(|| refused.clone())?;
            memory.write(address, &[INT3]).map_err(|_| refused)?;
        } else if self.planted && !wanted {
            self.restore(memory, address);
        }
        self.planted = wanted;
        Ok(())
    }

    /// The code may have been unmapped or replaced since, and then there is nothing to undo.
    fn restore(&self, memory: &Memory, address: u64) {
        if memory.byte(address) == Some(INT3) {
            let _ = memory.write(address, &[self.original]);
        }
    }
}

impl Traps {
    pub fn owners(&self, address: u64) -> Option<&Owners> {
        self.table.get(&address).map(|trap| &trap.owners).filter(|owners| owners.any())
    }

    pub fn has_judges(&self) -> bool {
        self.table.values().any(|trap| trap.owners.judge.is_some())
    }

    pub fn is_planted(&self, address: u64) -> bool {
        self.table.get(&address).is_some_and(|trap| trap.planted)
    }

    /// The program's own traps are `int3` and `int 3`. With neither before `pc`, ours was removed after it was hit.
    pub fn was_hit_before(&self, memory: &Memory, pc: u64) -> bool {
        let behind = pc.wrapping_sub(1);
        let is_its_own = memory.byte(behind) == Some(INT3)
            || (memory.byte(behind), memory.byte(pc.wrapping_sub(2))) == (Some(3), Some(0xcd));
        self.is_planted(behind) || !is_its_own
    }

    /// Changes who wants the trap at `address`, and plants or removes it to match.
    pub fn edit(&mut self, memory: &Memory, address: u64, change: impl FnOnce(&mut Owners)) -> Result<()> {
        let fresh = || Trap { owners: Owners::default(), original: INT3, planted: false };
        let trap = self.table.entry(address).or_insert_with(fresh);
        change(&mut trap.owners);
        trap.update(memory, address, &self.lifted).inspect_err(|_| trap.owners = Owners::default())
    }

    /// Takes out the traps in `range`, and puts back those of the last call. No thread that must not miss a trap may
    /// run meanwhile.
    pub fn lift(&mut self, memory: &Memory, range: Range<u64>) {
        let before = std::mem::replace(&mut self.lifted, range.clone());
        for changed in [before, range] {
            for (address, trap) in self.table.range_mut(changed) {
                if let Err(error) = trap.update(memory, *address, &self.lifted) {
                    tracing::debug!("a trap was not put back: {error}");
                }
            }
        }
    }

    pub fn keep_strides(&mut self, memory: &Memory, is_wanted: impl Fn(u64) -> bool) {
        for (address, trap) in
            self.table.iter_mut().filter(|(address, trap)| trap.owners.stride && !is_wanted(**address))
        {
            trap.owners.stride = false;
            let _ = trap.update(memory, *address, &self.lifted);
        }
    }

    /// Every thread has stopped.
    pub fn forget_ownerless(&mut self) {
        self.table.retain(|_, trap| trap.owners.any());
    }

    /// For code that is no longer mapped.
    pub fn forget(&mut self, range: &Range<u64>) {
        self.table.retain(|address, _| !range.contains(address));
    }

    /// Takes the traps out of a forked copy of the process.
    pub fn clean_copy(&self, copy: &Memory) {
        for (address, trap) in &self.table {
            trap.restore(copy, *address);
        }
    }

    /// Puts the program's own bytes into `bytes`, which were read at `address`.
    pub fn hide(&self, address: u64, bytes: &mut [u8]) {
        for (at, trap) in self.table.range(span(address, bytes)).filter(|(_, trap)| trap.planted) {
            bytes[(at - address) as usize] = trap.original;
        }
    }

    /// Writes beneath the traps.
    pub fn write(&mut self, memory: &Memory, address: u64, bytes: &[u8]) -> Result<(), Unavailable> {
        let mut patched = bytes.to_vec();
        for (at, trap) in self.table.range_mut(span(address, bytes)).filter(|(_, trap)| trap.planted) {
            trap.original = std::mem::replace(&mut patched[(at - address) as usize], INT3);
        }
        memory.write(address, &patched)
    }
}

fn span(address: u64, bytes: &[u8]) -> Range<u64> {
    address..address.saturating_add(bytes.len() as u64)
}
