//! The state of one wave, and what an instruction is given to work on.

use lanescope_target::{FindingKind, LaneMask, Note};

use crate::checks::Key;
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

impl WaveState {
    pub fn new(columns: Columns, written: Vec<LaneMask>) -> Self {
        Self { paths: Paths::default(), columns, written, first_item: 0, judged: false, native: None }
    }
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
    pub fn checks_nan(&self) -> bool {
        self.bus.observer.checks.nans
    }

    /// The running instruction makes a NaN or an infinity from finite operands.
    pub fn made_nan(
        &mut self,
        wave: &WaveState,
        lanes: LaneMask,
        describe: impl FnOnce() -> String,
    ) -> Result<(), Fault> {
        self.bus.observer.raise(FindingKind::Nan, wave, lanes, describe)
    }

    /// Copies `size` bytes to the addresses in the first column from those in the second.
    pub fn copy(&mut self, wave: &mut WaveState, lanes: LaneMask, pointers: [Col; 2], size: u64) -> Result<(), Fault> {
        self.bus.copy(wave, lanes, pointers, size)?;
        self.fuel -= (size / 8) as i64;
        Ok(())
    }
}

/// Why an instruction refused to run. Boxed, so that an instruction's result fits in a register.
#[derive(Debug)]
pub struct Fault(pub Box<Refusal>);

#[derive(Debug)]
pub struct Refusal {
    /// `None` if the instruction only touches watched memory.
    pub kind: Option<FindingKind>,
    pub lanes: LaneMask,
    pub description: String,
    pub notes: Vec<Note>,
    /// For a finding that the dispatch can go on from.
    pub key: Option<Key>,
}

impl Fault {
    #[cold]
    pub fn new(lanes: LaneMask, description: String) -> Self {
        Self(Box::new(Refusal { kind: Some(FindingKind::Fault), lanes, description, notes: Vec::new(), key: None }))
    }

    pub fn of_kind(mut self, kind: FindingKind) -> Self {
        self.0.kind = Some(kind);
        self
    }

    pub fn watched() -> Self {
        let mut fault = Self::new(LaneMask::NONE, String::new());
        fault.0.kind = None;
        fault
    }

    pub fn is_watched(&self) -> bool {
        self.0.kind.is_none()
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
