//! Memory that both the program and the GPU can reach.
//!
//! It is cut from a few large arenas, because a mapping for each allocation soon meets the kernel's limit. Untouched
//! pages cost nothing, so each allocation sits well inside a slot of at least twice its size: an overrun lands in
//! addresses that the GPU does not know. Freed slots rest before they are used again, for the same reason.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::os::fd::AsFd;
use std::sync::OnceLock;

use lanescope_link::device::PAGE;
use lanescope_link::{Allocate, Free, Placement, ShareArena, Span};

use crate::connection::call;
use crate::os::{self, Mapping};
use crate::process::process;

pub const MAX_ALLOCATION: u64 = 16 << 30;
const SMALLEST_SLOT: u64 = 256 << 10;
const FIRST_ARENA: u64 = 256 << 20;
/// A slot rests until this many of its size, or this many bytes of them, have been freed after it.
const RESTING_SLOTS: u64 = 1024;
const RESTING_BYTES: u64 = 16 << 30;
/// How many other processes may be in the way of a new arena.
const PLACEMENT_TRIES: usize = 1024;

#[derive(Default)]
pub struct Heap {
    arenas: Vec<Span>,
    /// The part of the newest arena that has never been handed out.
    unused: std::ops::Range<u64>,
    /// Slots by size, the longest freed first.
    freed: HashMap<u64, VecDeque<u64>>,
    /// The sizes of blocks by address.
    live: BTreeMap<u64, u64>,
}

/// Zeroed memory, aligned to a page or better.
pub struct Block {
    pub span: Span,
    slot: Span,
    exposed: bool,
    freed_by: OnceLock<Vec<u64>>,
}

impl Block {
    /// A block that kernels cannot reach yet. `alignment` is 0 or a power of two.
    pub fn reserve(size: u64, alignment: u64) -> Result<Self, String> {
        if size.max(alignment) > MAX_ALLOCATION {
            return Err(format!("an allocation can have at most {} GiB", MAX_ALLOCATION >> 30));
        }
        let alignment = alignment.max(PAGE);
        let slot_size = (2 * (size + alignment)).next_power_of_two().max(SMALLEST_SLOT);
        let mut heap = process().heap.lock();
        let slot = Span { address: heap.take_slot(slot_size)?, size: slot_size };
        let span = Span { address: (slot.address + slot_size / 4).next_multiple_of(alignment), size };
        heap.live.insert(span.address, size);
        Ok(Self { span, slot, exposed: false, freed_by: OnceLock::new() })
    }

    /// A block that kernels can reach, and that is blamed on the calling thread's stack.
    pub fn allocate(size: u64, alignment: u64, read_only: bool) -> Result<Self, String> {
        let mut block = Self::reserve(size, alignment)?;
        call(Allocate { span: block.span, read_only, stack: os::call_stack() })?;
        block.exposed = true;
        Ok(block)
    }

    /// For a free that is queued: it is blamed on the calling thread's stack, and not on the one that performs it.
    pub fn blame_free(&self) {
        self.freed_by.get_or_init(os::call_stack);
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.exposed {
            let stack = self.freed_by.take().unwrap_or_else(os::call_stack);
            // With the debugger gone there is nobody to tell.
            let _ = call(Free { address: self.span.address, stack });
        }
        os::discard(self.slot);
        let mut heap = process().heap.lock();
        heap.live.remove(&self.span.address);
        heap.freed.entry(self.slot.size).or_default().push_back(self.slot.address);
    }
}

impl Heap {
    pub fn covers(&self, address: u64) -> bool {
        self.arenas.iter().any(|arena| arena.holds(Span { address, size: 1 }))
    }

    /// Says what is wrong with a span that starts in an arena and does not lie within one block.
    pub fn check(&self, span: Span) -> Result<(), String> {
        if !self.covers(span.address) {
            return Ok(());
        }
        let Span { address, size } = span;
        match self.live.range(..=address).next_back().map(|(&address, &size)| Span { address, size }) {
            Some(block) if block.holds(span) => Ok(()),
            Some(block) if address <= block.end() => Err(format!(
                "{size} bytes at offset {} do not fit the allocation of {} bytes at {:#x}",
                address - block.address,
                block.size,
                block.address
            )),
            _ => Err(format!("{address:#x} is in no allocation; it is freed or out of bounds")),
        }
    }

    fn take_slot(&mut self, size: u64) -> Result<u64, String> {
        let resting = (RESTING_BYTES / size).clamp(1, RESTING_SLOTS) as usize;
        if let Some(address) = self.reuse(size, resting) {
            return Ok(address);
        }
        if self.unused.end - self.unused.start < size {
            let generous = size.max(FIRST_ARENA << self.arenas.len().min(6));
            // Under a limit on address space, less will have to do.
            match share_arena(generous).or_else(|_| share_arena(size)) {
                Ok(arena) => {
                    self.arenas.push(arena);
                    self.unused = arena.address..arena.end();
                }
                Err(error) => return self.reuse(size, 0).ok_or(error),
            }
        }
        self.unused.start += size;
        Ok(self.unused.start - size)
    }

    fn reuse(&mut self, size: u64, resting: usize) -> Option<u64> {
        self.freed.get_mut(&size).filter(|slots| slots.len() > resting)?.pop_front()
    }
}

fn share_arena(size: u64) -> Result<Span, String> {
    let explain =
        |error| format!("cannot map {size} bytes of shared memory: {error}; check `ulimit -v` and `ulimit -f`");
    let file = os::sealed_memory_file(size).map_err(explain)?;
    // The kernel picks the address, as sanitizers forbid most. A refused mapping stays, so that it picks another.
    let mut refused = Vec::new();
    while refused.len() < PLACEMENT_TRIES {
        let mapping = Mapping::new(file.as_fd(), size).map_err(explain)?;
        match process().connections.call(ShareArena(mapping.span()), Some(file.as_fd()))? {
            Placement::Accepted => return Ok(mapping.keep()),
            Placement::Taken => refused.push(mapping),
        }
    }
    Err("too many processes use the built-in GPU at once".into())
}
