//! What the GPU asks of an instruction set.

use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{
    Address, Call, CallSite, Column, Dim3, Dispatch, Error, Image, Instruction, Lane, LaneMask, Pc, Register,
    RegisterGroup, Space, Unavailable,
};

use crate::checks::Fences;
use crate::columns::Col;
use crate::group::Resident;
use crate::memory::{Access, Field, LOCAL_SEGMENT, Variables, local_address};
use crate::paths::Position;
use crate::wave::{Context, Pause, WaveState};

/// The room that a kernel needs.
#[derive(Clone, Default)]
pub struct Layout {
    pub columns: u32,
    pub privates: Variables,
    pub locals: Variables,
    pub local_size: u64,
}

/// The group that a wave is in.
pub struct Whereabouts<'a> {
    pub dispatch: &'a Dispatch,
    pub group: Dim3,
    pub size: Dim3,
}

/// A function that is ready to be called from the debugger. Its layout extends the stopped kernel's.
pub struct Callee {
    pub code: Arc<dyn Kernel>,
    pub arguments: Vec<(Col, u64)>,
    /// Where each part of its result is left.
    pub result: Vec<(Col, Field)>,
    pub result_size: usize,
}

pub enum Held {
    /// In every wave, and at every instruction.
    Same(u64),
    Column(Col),
}

/// A kernel that is decoded and ready to run. Its instructions are numbered from 0.
pub trait Kernel: Send + Sync {
    fn layout(&self) -> &Layout;

    fn len(&self) -> usize;

    fn entry(&self) -> Pc;

    fn pc(&self, op: u32) -> Pc;

    fn op_at(&self, pc: Pc) -> Option<usize>;

    /// What the arguments, each as long as its parameter, put in the columns of every wave.
    fn bind(&self, arguments: &[Vec<u8>]) -> Vec<(Col, u64)>;

    fn new_wave(&self, width: u8) -> WaveState;

    /// Puts a new or used wave at the entry.
    fn start(&self, wave: &mut WaveState, first_item: u64, place: &Whereabouts<'_>, arguments: &[(Col, u64)]);

    /// Runs a wave that has active lanes. `traps` has an entry for each instruction. Running in one go or in any
    /// number of parts must come to the same state and use the same fuel, as history depends on it.
    fn run(&self, wave: &mut WaveState, context: &mut Context<'_>, traps: &[bool]) -> Pause;

    /// Lets a group pass the barrier at `op`.
    fn open_barrier(&self, op: u32, waves: &mut [Resident], size: Dim3);

    fn read_register(&self, wave: &WaveState, lanes: LaneMask, register: Register) -> Column;

    /// Where a register of `size` bytes is, if it is one scalar and all of `lanes` have it.
    fn hold(&self, _wave: &WaveState, _lanes: LaneMask, _register: Register, _size: usize) -> Option<Held> {
        None
    }

    fn write_register(
        &self,
        wave: &mut WaveState,
        lane: Lane,
        register: Register,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Unavailable>;

    /// Those worth showing in the function that holds `pc`.
    fn registers(&self, pc: Pc) -> Vec<RegisterGroup>;

    /// The next instruction of some lanes, then their return addresses.
    fn stack(&self, position: Position<'_>) -> Vec<Pc> {
        let returns = position.calls.iter().rev().map(|call| call.at.op + 1);
        std::iter::once(position.op).chain(returns).map(|op| self.pc(op)).collect()
    }

    /// Whether a private variable's columns hold it for lanes at `position`.
    fn holds_variable(&self, _number: usize, _position: Position<'_>) -> bool {
        true
    }

    /// How many of the calls of lanes at `position` lead to the function that has a private address. `None` if they
    /// are in no such function.
    fn depth_of(&self, wave: &WaveState, address: u64, position: Position<'_>) -> Option<usize>;

    /// `arguments` are those of the stopped kernel, as [`Kernel::bind`] gave them.
    fn callee(&self, call: &Call, arguments: &[(Col, u64)]) -> Result<Callee, Error>;

    /// The private address and the access of an instruction that does not go through the bus.
    fn direct_access(&self, _op: u32) -> Option<(u64, Access)> {
        None
    }

    /// The spaces that the barrier at `op` orders.
    fn fences(&self, _op: u32) -> Fences {
        Fences::ALL
    }

    /// Why its own NaNs cannot be told from those that the compiler's code makes on the way, if so.
    fn why_nans_are_hidden(&self) -> Option<String> {
        None
    }

    /// The address on the bus of one that the debugger names.
    fn flatten(&self, address: Address) -> u64 {
        address.offset
    }

    /// How the debugger names the start of a group's local memory.
    fn shared_start(&self) -> Address {
        Address { space: Space::Shared, offset: local_address(LOCAL_SEGMENT) }
    }

    /// Whether a barrier waits only for the waves that have not ended, as hardware's does.
    fn barrier_counts_waves(&self) -> bool {
        false
    }

    /// The vendor's name for a finding. OpenCL has none of its own, and this is what GPUs report.
    fn error_name(&self, _description: &str) -> &'static str {
        "CL_OUT_OF_RESOURCES"
    }
}

/// The code of a loaded program.
pub trait Modules: Send + Sync {
    fn images(&self) -> Vec<Image>;

    fn holds(&self, pc: Pc) -> bool;

    fn can_stop_at(&self, pc: Pc) -> bool;

    fn disassemble(&self, range: Range<Pc>) -> Vec<Instruction>;

    /// The address and size of a variable in global memory.
    fn variable(&self, name: &str) -> Option<(u64, u64)>;

    fn calls(&self, _range: Range<Pc>) -> Vec<CallSite> {
        Vec::new()
    }

    /// The bytes from `pc` to the end of its module, for code that is not in global memory.
    fn code_at(&self, _pc: Pc) -> Option<&[u8]> {
        None
    }
}
