//! Answers repeated reads on the caller's side.
//!
//! Values are read as they are shown, a lane at a time, and a hop to the API's thread costs as much as a dozen reads.

use std::cell::RefCell;
use std::collections::HashMap;

use lanescope_common::column;
use lanescope_target::{Address, Column, LaneMask, Register, WaveId};

use crate::warp::WIDTH;

const MOST_ENTRIES: usize = 1 << 14;
pub const LARGEST_VALUE: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Location {
    Register(Register),
    /// The same address and size in every lane.
    Memory(Address, usize),
}

#[derive(Default)]
pub struct Memo(RefCell<HashMap<(WaveId, Location), Column>>);

impl Memo {
    pub fn clear(&mut self) {
        self.0.get_mut().clear();
    }

    /// `fetch` is asked for the whole warp.
    pub fn read(
        &self,
        wave: WaveId,
        lanes: LaneMask,
        location: Location,
        fetch: impl Fn(LaneMask) -> Column,
    ) -> Column {
        let mut known = self.0.borrow_mut();
        if known.len() >= MOST_ENTRIES {
            known.clear();
        }
        let whole = known.entry((wave, location)).or_insert_with(|| fetch(LaneMask::below(WIDTH)));
        column(whole.size(), lanes, |lane, into| whole.get(lane).map(|bytes| into.copy_from_slice(bytes)))
    }
}
