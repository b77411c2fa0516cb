//! Writes to global memory, with what they replaced.

use std::collections::BTreeSet;
use std::ops::Range;

use lanescope_target::{Lane, LaneMask};

use crate::checks::mix;
use crate::columns::{each_lane, low_bits};
use crate::memory::GlobalCache;
use crate::observer::Member;

/// One instruction's write of one scalar.
struct Entry {
    group: u64,
    lanes: LaneMask,
    /// Where its words start: the addresses, then the values.
    start: usize,
    /// `u32::MAX` for the debugger.
    op: u32,
    wave: u16,
    size: u8,
    /// Whether each lane's scalar follows the one before, so that only the first address is kept.
    is_dense: bool,
}

impl Entry {
    fn address(&self, words: &[u64], index: usize) -> u64 {
        if self.is_dense { words[self.start] + index as u64 * u64::from(self.size) } else { words[self.start + index] }
    }

    /// A lane's old and new value share a word if they fit.
    fn value_words(&self, index: usize) -> Range<usize> {
        let (addresses, each) =
            (if self.is_dense { 1 } else { self.lanes.count() }, if self.size <= 4 { 1 } else { 2 });
        let start = self.start + addresses + index * each;
        start..start + each
    }
}

fn unpack(words: &[u64]) -> (u64, u64) {
    match *words {
        [old, new] => (old, new),
        _ => (words[0] & low_bits(32), words[0] >> 32),
    }
}

/// What a journal knows of one lane's write.
pub struct Write {
    /// With the instruction. `None` for the debugger.
    pub writer: Option<(Member, Lane, u32)>,
    pub bytes: Range<u64>,
    pub value: u64,
    /// Whether going back has found another value there, which the host or another dispatch wrote.
    pub was_replaced: bool,
}

#[derive(Default)]
pub struct Journal {
    entries: Vec<Entry>,
    words: Vec<u64>,
    /// Where the values start that an undo did not find in memory.
    replaced: BTreeSet<usize>,
    /// Sums what was read from global memory. A replay that comes to another sum has read something else.
    pub digest: u64,
}

impl Journal {
    pub fn size(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>() + self.words.capacity() * size_of::<u64>()
    }

    /// An empty one with room for a little more than this holds, so that it seldom has to move.
    pub fn successor(&self) -> Self {
        let room = |used: usize| used + used / 8;
        let (entries, words) =
            (Vec::with_capacity(room(self.entries.len())), Vec::with_capacity(room(self.words.len())));
        Self { entries, words, ..Self::default() }
    }

    /// Of what it holds, without the room for more.
    pub fn used(&self) -> usize {
        size_of_val(self.entries.as_slice()) + size_of_val(self.words.as_slice())
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The same writes, as changes that no replay makes.
    pub fn by_debugger(mut self) -> Self {
        self.entries.iter_mut().for_each(|entry| entry.op = u32::MAX);
        Self { digest: 0, ..self }
    }

    pub fn shrink(&mut self) {
        self.entries.shrink_to_fit();
        self.words.shrink_to_fit();
    }

    #[inline]
    pub fn note_read(&mut self, hash: u64) {
        self.digest = self.digest.wrapping_add(mix(hash));
    }

    /// `values` gives a lane's old and new one.
    #[inline(always)]
    pub fn record(
        &mut self,
        writer: Option<(Member, u32)>,
        lanes: LaneMask,
        size: u8,
        address: impl Fn(usize) -> u64,
        values: impl Fn(usize) -> (u64, u64),
    ) {
        let Some(first) = lanes.lowest().map(|lane| address(lane.index())) else { return };
        let (start, (Member { group, wave }, op)) = (self.words.len(), writer.unwrap_or((Member::default(), u32::MAX)));
        let (mut expected, mut strays) = (first, 0);
        each_lane(lanes, |lane| (expected, strays) = (expected + u64::from(size), strays | address(lane) ^ expected));
        self.entries.push(Entry { group, lanes, start, op, wave: wave as u16, size, is_dense: strays == 0 });
        if strays == 0 {
            self.words.push(first);
        } else {
            each_lane(lanes, |lane| self.words.push(address(lane)));
        }
        if size <= 4 {
            // A counted range lets the vector make room once.
            let mut rest = lanes.0;
            self.words.extend((0..lanes.count()).map(|_| {
                let (old, new) = values(rest.trailing_zeros() as usize);
                rest &= rest - 1;
                old | new << 32
            }));
        } else {
            each_lane(lanes, |lane| self.words.extend(<[u64; 2]>::from(values(lane))));
        }
    }

    pub fn append(&mut self, later: Self) {
        let offset = self.words.len();
        self.entries.extend(later.entries.into_iter().map(|entry| Entry { start: entry.start + offset, ..entry }));
        self.words.extend(later.words);
        self.replaced.extend(later.replaced.iter().map(|start| start + offset));
        self.digest = self.digest.wrapping_add(later.digest);
        self.shrink();
    }

    /// What it finds in memory takes the place of each new value, so that a redo brings back the host's writes too.
    pub fn undo(&mut self, memory: &mut GlobalCache) {
        for entry in self.entries.iter().rev() {
            for index in (0..entry.lanes.count()).rev() {
                let address = entry.address(&self.words, index);
                let place = entry.value_words(index);
                let (old, new) = unpack(&self.words[place.clone()]);
                let Some(found) = memory.exchange(address, entry.size, old) else { continue };
                if found != new & low_bits(8 * u32::from(entry.size)) {
                    self.replaced.insert(place.start);
                }
                match &mut self.words[place] {
                    [_, new] => *new = found,
                    both => both.fill(old | found << 32),
                }
            }
        }
    }

    pub fn redo(&self, memory: &mut GlobalCache) {
        for entry in &self.entries {
            for index in 0..entry.lanes.count() {
                memory.exchange(
                    entry.address(&self.words, index),
                    entry.size,
                    unpack(&self.words[entry.value_words(index)]).1,
                );
            }
        }
    }

    /// The latest write to any of these bytes.
    pub fn last_write(&self, bytes: &Range<u64>) -> Option<Write> {
        let touches = |start: u64, size: u64| start < bytes.end && bytes.start < start + size;
        self.entries.iter().rev().find_map(|entry| {
            let (size, count) = (u64::from(entry.size), entry.lanes.count());
            (!entry.is_dense || touches(self.words[entry.start], size * count as u64)).then_some(())?;
            let index = (0..count).rfind(|&index| touches(entry.address(&self.words, index), size))?;
            let (member, start) =
                (Member { group: entry.group, wave: entry.wave.into() }, entry.address(&self.words, index));
            let writer =
                entry.lanes.iter().nth(index).filter(|_| entry.op != u32::MAX).map(|lane| (member, lane, entry.op));
            let place = entry.value_words(index);
            let (was_replaced, (_, value)) = (self.replaced.contains(&place.start), unpack(&self.words[place]));
            Some(Write { writer, bytes: start..start + size, value, was_replaced })
        })
    }
}
