//! The state of one wave, and what an instruction is given to work on.

use lanescope_target::LaneMask;

use crate::columns::{Col, Columns};
use crate::memory::Bus;
use crate::output::Output;
use crate::paths::Paths;

#[derive(Clone)]
pub struct WaveState {
    pub paths: Paths,
    pub columns: Columns,
    /// For each private variable, the lanes that have written to it since they entered its function.
    pub written: Vec<LaneMask>,
    /// The number, in its group, of the work-item in lane 0.
    pub first_item: u64,
    /// Whether a trap on the next instruction has already been dealt with.
    pub judged: bool,
    /// The registers of machine code.
    pub native: Option<Box<crate::gfx12::Registers>>,
}

pub struct Context<'a> {
    pub bus: Bus<'a>,
    pub output: &'a mut Output,
    /// The number of the wave's group.
    pub group: u64,
    /// How many more instructions the wave may run in this turn. Slow ones take more than one.
    pub fuel: i64,
}

impl Context<'_> {
    /// Copies `size` bytes to the addresses in the first column from those in the second.
    pub fn copy(&mut self, wave: &mut WaveState, lanes: LaneMask, pointers: [Col; 2], size: u64) -> Result<(), Fault> {
        self.bus.copy(wave, lanes, pointers, size)?;
        self.fuel -= (size / 8) as i64;
        Ok(())
    }
}

/// Why an instruction refused to run. Boxed, so that an instruction's result fits in a register.
#[derive(Debug)]
pub struct Fault(pub Box<(LaneMask, String)>);

impl Fault {
    #[cold]
    pub fn new(lanes: LaneMask, description: String) -> Self {
        Self(Box::new((lanes, description)))
    }
}

/// Why a wave's turn ended.
pub enum Pause {
    /// Every lane has ended or waits at a barrier.
    Blocked,
    OutOfFuel,
    /// It is before a trap that has not been judged.
    Trap,
    Fault(Fault),
}
