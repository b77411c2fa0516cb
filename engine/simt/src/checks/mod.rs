//! The checks that cost time, and the tally that has each of their findings reported once.

mod doubt;
pub mod nan;
mod order;
mod race;
mod stamps;

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

use lanescope_target::FindingKind;
use parking_lot::Mutex;

pub use self::doubt::{Doubt, Doubts, Spread};
pub use self::order::{Fences, Location};
pub use self::race::{Conflict, Races, Touch};
use crate::wave::Fault;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks {
    pub races: bool,
    pub unwritten: bool,
    pub nans: bool,
}

impl Checks {
    pub fn of(kinds: &[FindingKind]) -> Self {
        let [races, unwritten, nans] =
            [FindingKind::Race, FindingKind::Uninitialized, FindingKind::Nan].map(|kind| kinds.contains(&kind));
        Self { races, unwritten, nans }
    }

    pub fn adds_to(self, other: Self) -> bool {
        self.races & !other.races || self.unwritten & !other.unwritten || self.nans & !other.nans
    }
}

/// Tells one finding from another: a hash of its kind and of the stacks of its instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub u64);

/// The findings that any dispatch has reported.
pub type Reported = Arc<Mutex<HashSet<Key>>>;

/// How often each finding has come up in one dispatch.
pub struct Tally {
    reported: Reported,
    counts: FastMap<Key, u64>,
}

impl Tally {
    pub fn new(reported: Reported) -> Self {
        Self { reported, counts: FastMap::default() }
    }

    /// Refuses the instruction, unless the finding has been reported. Then it is counted.
    pub fn raise(&mut self, key: Key, times: usize, fault: impl FnOnce() -> Fault) -> Result<(), Fault> {
        if !self.counts.contains_key(&key) && !self.reported.lock().contains(&key) {
            let mut fault = fault();
            fault.0.key = Some(key);
            return Err(fault);
        }
        *self.counts.entry(key).or_default() += times as u64;
        Ok(())
    }

    pub fn acknowledge(&self, key: Key) {
        self.reported.lock().insert(key);
    }

    pub fn count(&self, key: Key) -> u64 {
        self.counts.get(&key).copied().unwrap_or(1)
    }
}

/// Spreads the bits of a number.
#[inline]
pub const fn mix(value: u64) -> u64 {
    let product = value as u128 * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// For numbers that are looked up at every access.
pub type FastMap<K, V> = HashMap<K, V, BuildHasherDefault<Mixer>>;

#[derive(Default)]
pub struct Mixer(u64);

impl Hasher for Mixer {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u64(&mut self, value: u64) {
        self.0 = mix(self.0 ^ value);
    }
}
