//! Intel's dialect of DWARF, as its graphics compiler has written it since 2022.
//!
//! A register is the whole thread's, and an expression picks each lane's part of it. The stack is in plain memory.

mod frames;
mod mend;

use std::sync::{Arc, OnceLock};

pub(crate) use frames::{lanes_in_frame, unwind};
use lanescope_target::Space;
pub(crate) use mend::{lines, location, with_scratch_base};

use crate::elf::Elf;
use crate::unwind::GpuTables;

/// DWARF register numbers.
const IP: u64 = 0;
const CHANNEL_ENABLE: u64 = 1;
const SCRATCH_BASE: u64 = 6;
const SECOND_SCRATCH_BASE: u64 = 11;
const BASES: std::ops::RangeInclusive<u64> = 5..=11;

/// A module as the driver shows it to a debugger: a relocated zebin, or one kernel in the format before it.
pub(crate) struct Zebin {
    pub elf: Arc<Elf>,
    tables: OnceLock<GpuTables>,
}

impl Zebin {
    pub fn new(elf: Arc<Elf>) -> Self {
        Self { elf, tables: OnceLock::new() }
    }
}

pub(crate) fn space_of_class(class: u64) -> Space {
    if class == 1 { Space::Shared } else { Space::Generic }
}
