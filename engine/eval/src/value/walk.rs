//! Follows a collection's links. Whatever they hold, a walk ends, and meets no node twice.

use std::collections::HashSet;
use std::ops::Range;

use lanescope_symbols::Place;
use lanescope_target::{Address, Unavailable};

use super::Value;
use crate::Reader;
use crate::run::Outcome;
use crate::scalar::bits_of;
use crate::types::{Collection, Links};

/// How far links are followed. A container that claims more than `MAX_COUNT` is garbage.
pub const MAX_NODES: u64 = 1 << 20;
const MAX_COUNT: u64 = 1 << 36;
/// A balanced tree of `MAX_COUNT` nodes is no deeper.
const MAX_HEIGHT: usize = 80;

pub struct Walk<'a> {
    pub owner: &'a Value,
    pub collection: &'a Collection,
    pub reader: &'a Reader<'a>,
}

fn corrupt() -> Unavailable {
    Unavailable::other("corrupt, or not yet constructed")
}

fn at(address: u64) -> Place {
    Place::Memory(Address::generic(address))
}

/// The nodes that have been met.
#[derive(Default)]
struct Trail(HashSet<u64>);

impl Trail {
    fn enter(&mut self, node: u64) -> Outcome<u64> {
        match node {
            0 => Err(corrupt()),
            _ if self.0.len() as u64 >= MAX_NODES => {
                Err(Unavailable::other(format!("past the first {MAX_NODES} nodes")))
            }
            _ if !self.0.insert(node) => Err(Unavailable::other("corrupt: its links form a cycle")),
            _ => Ok(node),
        }
    }
}

impl Walk<'_> {
    fn own(&self, offset: u64) -> Outcome<u64> {
        Ok(bits_of(&self.owner.read(self.reader, offset, 8)?) as u64)
    }

    fn load(&self, address: u64, offset: u64) -> Outcome<u64> {
        let Reader { state, wave, .. } = self.reader;
        Ok(bits_of(&at(address).read(*state, wave.id, self.owner.lane, offset, 8)?) as u64)
    }

    fn element_size(&self) -> u64 {
        self.collection.element.size().unwrap_or(1)
    }

    /// How many elements a deque's block holds.
    fn block(&self) -> u64 {
        match (self.collection.links, self.element_size()) {
            (Links::GnuDeque { .. }, size) => (512 / size).max(1),
            (_, size) => (4096 / size).max(16),
        }
    }

    /// A `std::deque` iterator of libstdc++, as its table entry and its index in that block.
    fn deque_position(&self, iterator: u64) -> Outcome<(u64, u64)> {
        let word = |offset| self.own(iterator.wrapping_add(offset));
        let start = word(8)?;
        let [index, length] = [word(0)?, word(16)?].map(|address| address.wrapping_sub(start) / self.element_size());
        if index < self.block() && length == self.block() { Ok((word(24)?, index)) } else { Err(corrupt()) }
    }

    pub fn count(&self) -> Outcome<u64> {
        let count = match self.collection.links {
            Links::Chain { count: None, first, next, .. } => {
                let (mut trail, mut node) = (Trail::default(), self.own(first)?);
                while node != 0 {
                    node = self.load(trail.enter(node)?, next)?;
                }
                Some(trail.0.len() as u64)
            }
            Links::Chain { count: Some(count), .. } | Links::Tree { count, .. } => Some(self.own(count)?),
            Links::LlvmDeque { count, .. } | Links::LlvmBits { count, .. } => Some(self.own(count)?),
            Links::GnuDeque { start, finish } => {
                let ((first, skipped), (last, used)) = (self.deque_position(start)?, self.deque_position(finish)?);
                let whole = last.checked_sub(first).and_then(|bytes| (bytes / 8).checked_mul(self.block()));
                whole.and_then(|whole| whole.checked_add(used)?.checked_sub(skipped))
            }
            Links::GnuBits { start, finish } => {
                let used = u64::from(self.own(finish.wrapping_add(8))? as u32);
                self.own(finish)?
                    .checked_sub(self.own(start)?)
                    .and_then(|bytes| bytes.checked_mul(8)?.checked_add(used))
            }
        };
        count.filter(|count| *count <= MAX_COUNT).ok_or_else(corrupt)
    }

    /// The elements in `range`, which lies within the count. Those past a broken link say why.
    pub fn places(&self, range: Range<u64>) -> Vec<Place> {
        let mut places = Vec::new();
        if let Err(why) = self.collect(&range, &mut places) {
            places.resize(range.count(), Place::Unavailable(why));
        }
        places
    }

    fn collect(&self, range: &Range<u64>, places: &mut Vec<Place>) -> Outcome<()> {
        let mut trail = Trail::default();
        match self.collection.links {
            Links::Chain { first, next, value, .. } => {
                let mut node = self.own(first)?;
                // A circular list's first link lies in the node that stands for its end.
                if let Place::Memory(own) = self.owner.place {
                    trail.enter(own.plus(first).offset.wrapping_sub(next))?;
                }
                for index in 0..range.end {
                    let following = self.load(trail.enter(node)?, next)?;
                    places.extend(range.contains(&index).then(|| at(node.wrapping_add(value))));
                    node = following;
                }
            }
            Links::Tree { root, left, right, value, .. } => {
                let (mut above, mut node) = (Vec::new(), self.own(root)?);
                for index in 0..range.end {
                    while node != 0 {
                        above.push(trail.enter(node)?);
                        node = if above.len() > MAX_HEIGHT { Err(corrupt()) } else { self.load(node, left) }?;
                    }
                    let found = above.pop().ok_or_else(corrupt)?;
                    places.extend(range.contains(&index).then(|| at(found.wrapping_add(value))));
                    node = self.load(found, right)?;
                }
            }
            Links::GnuDeque { start, .. } => self.in_blocks(self.deque_position(start)?, range, places)?,
            Links::LlvmDeque { table, start, .. } => {
                self.in_blocks((self.own(table)?, self.own(start)?), range, places)?
            }
            Links::GnuBits { start: data, .. } | Links::LlvmBits { data, .. } => {
                let data = self.own(data)?;
                for bit in range.clone() {
                    places.push(Place::Bytes([(self.load(data, bit / 64 * 8)? >> (bit % 64) & 1) as u8].into()));
                }
            }
        }
        Ok(())
    }

    fn in_blocks(&self, (table, skipped): (u64, u64), range: &Range<u64>, places: &mut Vec<Place>) -> Outcome<()> {
        for index in range.clone().map(|index| index.wrapping_add(skipped)) {
            let block = self.load(table, (index / self.block()).wrapping_mul(8))?;
            places.push(at(block.wrapping_add((index % self.block()).wrapping_mul(self.element_size()))));
        }
        Ok(())
    }
}
