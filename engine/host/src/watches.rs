//! Data breakpoints in the four debug registers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{Error, Result, Watch, WatchId, Watcher};
use nix::unistd::Pid;

use crate::memory::Memory;
use crate::os::ptrace;

const SLOTS: usize = 4;
const STATUS: usize = 6;
const CONTROL: usize = 7;

struct Entry {
    watch: Watch,
    watcher: Arc<dyn Watcher>,
    /// The memory as last seen. The processor tells only that it was touched.
    seen: Vec<u8>,
}

/// One debug register's share of a watch.
struct Slot {
    id: WatchId,
    range: Range<u64>,
    reads: bool,
}

/// An access that has happened.
#[derive(Clone)]
pub struct Touch {
    pub id: WatchId,
    pub is_write: bool,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

/// Changed only while every thread is stopped.
#[derive(Default)]
pub struct Watches {
    entries: BTreeMap<WatchId, Entry>,
    slots: Vec<Slot>,
}

/// The fewest aligned pieces of 1, 2, 4 or 8 bytes that make up `range`.
fn pieces(mut range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let size = [8, 4, 2, 1]
            .into_iter()
            .find(|size| range.start.is_multiple_of(*size) && range.end - range.start >= *size)?;
        range.start += size;
        Some(range.start - size..range.start)
    })
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn insert(&mut self, memory: &Memory, id: WatchId, watch: Watch, watcher: Arc<dyn Watcher>) -> Result<()> {
        let start = watch.address.offset;
        let wanted: Vec<_> = pieces(start..start.saturating_add(watch.size)).take(SLOTS + 1).collect();
        let taken = self.slots.iter().filter(|slot| slot.id != id).count();
        if wanted.is_empty() || wanted.len() > SLOTS {
            return Err(Error::Unsupported(format!(
                "the processor cannot watch {} bytes here: it has {SLOTS} debug registers, each for up to 8 aligned \
                 bytes; watch one member or element",
                watch.size
            )));
        }
        if taken + wanted.len() > SLOTS {
            return Err(Error::Unsupported(format!(
                "the processor has {SLOTS} debug registers, of which {taken} are in use and this needs {}; remove \
                 another data breakpoint",
                wanted.len()
            )));
        }
        let mut seen = vec![0; watch.size as usize];
        memory.read(start, &mut seen)?;
        self.remove(id);
        self.slots.extend(wanted.into_iter().map(|range| Slot { id, range, reads: watch.reads }));
        self.entries.insert(id, Entry { watch, watcher, seen });
        Ok(())
    }

    pub fn remove(&mut self, id: WatchId) {
        self.entries.remove(&id);
        self.slots.retain(|slot| slot.id != id);
    }

    pub fn watcher(&self, id: WatchId) -> Option<&dyn Watcher> {
        self.entries.get(&id).map(|entry| &*entry.watcher)
    }

    /// Takes in what a GPU wrote during a halt.
    pub fn refresh(&mut self, memory: &Memory) {
        self.take_write(memory, 0..u64::MAX);
    }

    pub fn take_write(&mut self, memory: &Memory, written: Range<u64>) {
        for Entry { watch, seen, .. } in self.entries.values_mut() {
            if watch.address.offset < written.end && written.start < watch.address.offset + watch.size {
                memory.read_some(watch.address.offset, seen);
            }
        }
    }

    /// Loads a stopped thread's debug registers. A new thread does not inherit them.
    pub fn arm(&self, tid: Pid) -> nix::Result<()> {
        ptrace::set_debug_register(tid, CONTROL, 0)?;
        let mut control = 0;
        for (index, slot) in self.slots.iter().enumerate() {
            ptrace::set_debug_register(tid, index, slot.range.start)?;
            let kind = if slot.reads { 0b11 } else { 0b01 };
            let length = match slot.range.end - slot.range.start {
                8 => 0b10,
                size => size - 1,
            };
            control |= 1 << (2 * index) | (kind | length << 2) << (16 + 4 * index);
        }
        ptrace::set_debug_register(tid, CONTROL, control)
    }

    /// The wanted accesses of a thread that has just had a debug exception.
    ///
    /// The processor cannot watch reads alone, so in a watch of reads an access that changed nothing counts as one.
    pub fn touches(&mut self, memory: &Memory, tid: Pid) -> Vec<Touch> {
        let status = ptrace::debug_register(tid, STATUS).unwrap_or(0);
        if status & 0xf != 0 {
            let _ = ptrace::set_debug_register(tid, STATUS, 0);
        }
        let is_hit = |id| self.slots.iter().enumerate().any(|(index, slot)| slot.id == id && status >> index & 1 != 0);
        let mut touches = Vec::new();
        for (id, Entry { watch, seen, .. }) in self.entries.iter_mut().filter(|(id, _)| is_hit(**id)) {
            let old = seen.clone();
            memory.read_some(watch.address.offset, seen);
            let is_write = !watch.reads || old != *seen;
            if watch.writes || !is_write {
                touches.push(Touch { id: *id, is_write, old, new: seen.clone() });
            }
        }
        touches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misaligned_range_is_covered_exactly() {
        assert_eq!(pieces(3..18).collect::<Vec<_>>(), [3..4, 4..8, 8..16, 16..18]);
    }
}
