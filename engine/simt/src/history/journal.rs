//! Writes to global memory, with what they replaced.

use std::collections::BTreeSet;
use std::ops::Range;

use lanescope_target::{Lane, LaneMask};

use super::pages;
use crate::checks::mix;
use crate::columns::{each_lane, low_bits};
use crate::memory::{Field, GlobalCache};
use crate::observer::Member;

/// One instruction's write of one scalar. It is kept small, as fresh memory is most of what history costs.
struct Entry {
    group: u64,
    lanes: LaneMask,
    /// Where its words start: the addresses, the old values, then the new ones.
    start: usize,
    /// Its site, or `u32::MAX` for the debugger.
    op: u32,
    wave: u16,
    size: u8,
    kept: Kept,
}

/// Which of the addresses and the old values are kept for each lane, and not just for the first.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kept {
    Neither,
    Addresses,
    Old,
    Both,
}

impl Entry {
    /// Whether each lane's scalar follows the one before.
    fn is_dense(&self) -> bool {
        matches!(self.kept, Kept::Neither | Kept::Old)
    }

    fn address(&self, words: &[u32], index: usize) -> u64 {
        let (kept, beyond) = if self.is_dense() { (0, index as u64) } else { (index, 0) };
        joined(&words[self.start + 2 * kept..][..2]) + beyond * u64::from(self.size)
    }

    /// Of a lane's old and new value.
    fn value_words(&self, index: usize) -> (Range<usize>, Range<usize>) {
        let (count, each) = (self.lanes.count(), usize::from(self.size).div_ceil(4));
        let start = self.start + 2 * if self.is_dense() { 1 } else { count };
        let (old, olds) = if matches!(self.kept, Kept::Old | Kept::Both) { (index, count) } else { (0, 1) };
        let value = |number: usize| start + number * each..start + (number + 1) * each;
        (value(old), value(olds + index))
    }
}

fn joined(words: &[u32]) -> u64 {
    words.iter().rev().fold(0, |value, word| value << 32 | u64::from(*word))
}

fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

fn room_for<T>(expected: usize) -> Vec<T> {
    let mut room = Vec::with_capacity(expected + expected / 8);
    pages::populate(&mut room.spare_capacity_mut()[..expected]);
    room
}

/// What a journal knows of one lane's write.
pub struct Write {
    /// With the site. `None` for the debugger.
    pub writer: Option<(Member, Lane, u32)>,
    pub bytes: Range<u64>,
    pub value: u64,
    /// Whether going back has found another value there, which the host or another dispatch wrote.
    pub was_replaced: bool,
}

#[derive(Default)]
pub struct Journal {
    entries: Vec<Entry>,
    words: Vec<u32>,
    /// Where the values start that an undo did not find in memory.
    replaced: BTreeSet<usize>,
    /// Sums what was read from global memory. A replay that comes to another sum has read something else.
    pub digest: u64,
}

impl Journal {
    pub fn size(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>() + self.words.capacity() * size_of::<u32>()
    }

    /// An empty one with room for a little more than this holds, so that it seldom has to move.
    pub fn successor(&self) -> Self {
        Self { entries: room_for(self.entries.len()), words: room_for(self.words.len()), ..Self::default() }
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

    /// Each slice has a value for each lane from the lowest of `lanes` on. A lane writes `offset` past its address.
    #[inline]
    pub fn record(
        &mut self,
        writer: Option<(Member, u32)>,
        lanes: LaneMask,
        Field { offset, size }: Field,
        [addresses, olds, news]: [&[u64]; 3],
    ) {
        let Some(first) = lanes.lowest().map(Lane::index) else { return };
        let (start, (Member { group, wave }, op)) = (self.words.len(), writer.unwrap_or((Member::default(), u32::MAX)));
        let (places, first_old) = (LaneMask(lanes.0 >> first), olds[0]);
        let (mut next, mut strays, mut others) = (addresses[0], 0, 0);
        let mut compare = |address: u64, old: u64| {
            (strays, others) = (strays | address ^ next, others | old ^ first_old);
            next = next.wrapping_add(size.into());
        };
        if places == LaneMask::below(places.span()) {
            addresses.iter().zip(&olds[..places.span()]).for_each(|(&address, &old)| compare(address, old));
        } else {
            each_lane(places, |place| compare(addresses[place], olds[place]));
        }
        let kept = match (strays, others) {
            (0, 0) => Kept::Neither,
            (_, 0) => Kept::Addresses,
            (0, _) => Kept::Old,
            _ => Kept::Both,
        };
        self.entries.push(Entry { group, lanes, start, op, wave: wave as u16, size, kept });
        let unless_alike = |differences| if differences == 0 { LaneMask::below(1) } else { places };
        each_lane(unless_alike(strays), |place| self.words.extend(halves(addresses[place] + offset)));
        self.push(unless_alike(others), size, olds);
        self.push(places, size, news);
    }

    #[inline(always)]
    fn push(&mut self, lanes: LaneMask, size: u8, values: &[u64]) {
        if size > 4 {
            each_lane(lanes, |lane| self.words.extend(halves(values[lane])));
        } else if lanes == LaneMask::below(lanes.span()) {
            self.words.extend(values[..lanes.span()].iter().map(|value| *value as u32));
        } else {
            each_lane(lanes, |lane| self.words.push(values[lane] as u32));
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
                let (old, new) = entry.value_words(index);
                let Some(found) = memory.exchange(address, entry.size, joined(&self.words[old])) else { continue };
                if found != joined(&self.words[new.clone()]) & low_bits(8 * u32::from(entry.size)) {
                    self.replaced.insert(new.start);
                }
                self.words[new.clone()].copy_from_slice(&halves(found)[..new.len()]);
            }
        }
    }

    pub fn redo(&self, memory: &mut GlobalCache) {
        for entry in &self.entries {
            for index in 0..entry.lanes.count() {
                let new = joined(&self.words[entry.value_words(index).1]);
                memory.exchange(entry.address(&self.words, index), entry.size, new);
            }
        }
    }

    /// The latest write to any of these bytes.
    pub fn last_write(&self, bytes: &Range<u64>) -> Option<Write> {
        let touches = |start: u64, size: u64| start < bytes.end && bytes.start < start + size;
        self.entries.iter().rev().find_map(|entry| {
            let (size, count) = (u64::from(entry.size), entry.lanes.count());
            (!entry.is_dense() || touches(entry.address(&self.words, 0), size * count as u64)).then_some(())?;
            let index = (0..count).rfind(|&index| touches(entry.address(&self.words, index), size))?;
            let (member, start) =
                (Member { group: entry.group, wave: entry.wave.into() }, entry.address(&self.words, index));
            let writer =
                entry.lanes.iter().nth(index).filter(|_| entry.op != u32::MAX).map(|lane| (member, lane, entry.op));
            let (_, place) = entry.value_words(index);
            let (was_replaced, value) = (self.replaced.contains(&place.start), joined(&self.words[place]));
            Some(Write { writer, bytes: start..start + size, value, was_replaced })
        })
    }
}
