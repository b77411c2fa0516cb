//! The table of global allocations.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lanescope_target::{Note, Pc};
use parking_lot::RwLock;

use super::{SharedBytes, TAG_SHIFT};

/// How many freed allocations are remembered, to tell a use after free from a wild pointer.
const FREED_REMEMBERED: usize = 4096;

/// An address further than this from every allocation is not blamed on any.
const NEAR: u64 = 1 << 30;

/// A member of a null structure or an element of a null array lies below this.
const NULL_REACH: u64 = 1 << 16;

/// How many of the latest allocations that a [`GlobalCache`] has seen it searches.
const CACHE_REACH: usize = 32;

/// One allocation in global memory.
#[derive(Clone)]
pub struct Buffer {
    pub bytes: SharedBytes,
    pub read_only: bool,
    /// The return addresses of the host thread that allocated it.
    pub stack: Vec<Pc>,
    /// What it is, if it is a part of a program, such as "global variable `table`".
    pub label: Option<String>,
}

fn host_note(text: &str, stack: &[Pc]) -> Option<Note> {
    (!stack.is_empty()).then(|| Note { text: text.to_owned(), on_host: true, stack: stack.to_vec() })
}

impl Buffer {
    pub(crate) fn notes(&self) -> Vec<Note> {
        host_note("The buffer was allocated", &self.stack).into_iter().collect()
    }

    pub(crate) fn name(&self) -> String {
        self.label.clone().unwrap_or_else(|| format!("global allocation at {:#x}", self.bytes.address()))
    }

    pub(crate) fn range(&self) -> Range<u64> {
        self.bytes.address()..self.bytes.address() + self.bytes.size()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MemoryError {
    #[error("the allocation at {0:#x} overlaps one that has not been freed")]
    Overlap(u64),
    #[error("{0:#x} is not an address of the program")]
    OutOfRange(u64),
}

#[derive(Default)]
pub struct GlobalMemory {
    table: RwLock<Table>,
    /// Counts removals, which make caches stale.
    generation: AtomicU64,
}

#[derive(Default)]
struct Table {
    live: BTreeMap<u64, Arc<Buffer>>,
    freed: VecDeque<(Range<u64>, String, Vec<Note>)>,
}

impl GlobalMemory {
    pub fn insert(&self, buffer: Buffer) -> Result<(), MemoryError> {
        let start = buffer.bytes.address();
        let end = start.saturating_add(buffer.bytes.size().max(1));
        if start == 0 || end >> TAG_SHIFT != 0 {
            return Err(MemoryError::OutOfRange(start));
        }
        let mut table = self.table.write();
        if table.live.range(..end).next_back().is_some_and(|(&other, last)| other == start || last.range().end > start)
        {
            return Err(MemoryError::Overlap(start));
        }
        table.live.insert(start, Arc::new(buffer));
        Ok(())
    }

    /// `stack` is that of the host thread that freed it.
    pub fn remove(&self, address: u64, stack: &[Pc]) {
        let mut table = self.table.write();
        if let Some(buffer) = table.live.remove(&address) {
            table.freed.truncate(FREED_REMEMBERED - 1);
            table.freed.push_front((
                buffer.range(),
                buffer.name(),
                buffer.notes().into_iter().chain(host_note("It was freed", stack)).collect(),
            ));
            self.generation.fetch_add(1, Ordering::Release);
        }
    }

    pub fn find(&self, address: u64) -> Option<Arc<Buffer>> {
        let table = self.table.read();
        let (_, buffer) = table.live.range(..=address).next_back()?;
        buffer.range().contains(&address).then(|| buffer.clone())
    }

    /// What is wrong with an access at `address` that fits in no allocation: a verdict, where the address lies, and who made that.
    pub fn explain(&self, address: u64) -> (&'static str, String, Vec<Note>) {
        let table = self.table.read();
        let place = |range: &Range<u64>, state: &str, name: &str| {
            let (offset, size) = (address.wrapping_sub(range.start) as i64, range.end - range.start);
            format!("offset {offset} of the {state}{size}-byte {name}")
        };
        let before = table.live.range(..=address).next_back().map(|(_, buffer)| buffer.range());
        let after = table.live.range(address..).next().map(|(_, buffer)| buffer.range());
        let distance = |range: &Range<u64>| range.start.saturating_sub(address).max(address.saturating_sub(range.end));
        let nearest = before.into_iter().chain(after).min_by_key(distance).filter(|range| distance(range) < NEAR);
        let freed = table.freed.iter().find(|(range, ..)| range.contains(&address));
        match (nearest, freed) {
            (_, Some((range, name, notes))) => ("use-after-free", place(range, "freed ", name), notes.clone()),
            _ if address < NULL_REACH => ("null-pointer", format!("offset {address} from null"), Vec::new()),
            (Some(range), None) => {
                let buffer = &table.live[&range.start];
                ("out-of-bounds", place(&range, "", &buffer.name()), buffer.notes())
            }
            (None, None) => {
                ("invalid", "in no allocation that the GPU can reach; is it a host pointer?".to_owned(), Vec::new())
            }
        }
    }
}

/// The allocations that one thread has lately used. It keeps them mapped.
pub struct GlobalCache {
    pub memory: Arc<GlobalMemory>,
    generation: u64,
    entries: Vec<(Range<u64>, Arc<Buffer>)>,
}

impl GlobalCache {
    pub fn new(memory: Arc<GlobalMemory>) -> Self {
        Self { memory, generation: 0, entries: Vec::new() }
    }

    /// Forgets freed allocations. Indices from before no longer hold.
    pub fn refresh(&mut self) {
        let generation = self.memory.generation.load(Ordering::Acquire);
        if generation != self.generation || self.entries.len() > CACHE_REACH {
            self.generation = generation;
            self.entries.clear();
        }
    }

    #[inline]
    pub fn index_of(&mut self, address: u64) -> Option<usize> {
        let from = self.entries.len().saturating_sub(CACHE_REACH);
        let found = self.entries[from..].iter().position(|(range, _)| range.contains(&address));
        found.map(|index| from + index).or_else(|| self.fetch(address))
    }

    /// The allocation that holds `address`, if it has it and nothing has been freed since.
    #[inline]
    pub fn known(&self, address: u64) -> Option<&Buffer> {
        let (_, buffer) = self.entries.iter().find(|(range, _)| range.contains(&address))?;
        (self.memory.generation.load(Ordering::Acquire) == self.generation).then_some(buffer)
    }

    #[inline]
    pub fn buffer(&self, index: usize) -> &Buffer {
        &self.entries[index].1
    }

    /// Replaces a value, unless its allocation is gone, and returns the old one.
    pub fn exchange(&mut self, address: u64, size: u8, value: u64) -> Option<u64> {
        let index = self.index_of(address)?;
        let bytes = &self.buffer(index).bytes;
        let (view, offset) = (bytes.view(), address - bytes.address());
        let old = view.load(offset, size.into());
        view.store(offset, size.into(), value);
        Some(old)
    }

    #[cold]
    fn fetch(&mut self, address: u64) -> Option<usize> {
        let buffer = self.memory.find(address)?;
        self.entries.push((buffer.range(), buffer));
        Some(self.entries.len() - 1)
    }
}
