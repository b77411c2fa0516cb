//! The traits that a back end implements. They are batch-first: a stop costs one wave table, and a read names many
//! lanes.

use std::ops::Range;
use std::path::Path;

use crate::{
    Address, Age, Column, Control, DeviceId, Dim3, DispatchId, Error, Event, FindingKind, GroupPhase, History, Lane,
    LaneMask, MAX_LANES, Pc, Progress, Register, Result, Space, Unavailable, Wave, WaveId,
};

/// Reads the state of halted waves. A read that fails gives its reason in the column.
pub trait Inspect {
    /// The register as the innermost frame has it. SPIR-V values belong to their function, so they hold in any frame.
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column;

    /// Reads `size` bytes at `offsets[lane]` in each of `lanes`. Traps are never visible.
    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column;

    /// Where the wave's live lanes are, the active ones first. `None` if the stack has to be unwound.
    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>>;

    /// The block of GPU memory that holds `address`. With no wave, only global memory is searched.
    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation>;

    /// `None` on a back end that keeps no history.
    fn age(&self, _wave: WaveId) -> Option<Age> {
        None
    }

    /// A quicker way to a value of 1 to 8 bytes, for a back end whose traps are passed by millions. It fills
    /// `words[lane]` with what the other reads would give, zero-extended. False says nothing of the value.
    fn peek(&self, _wave: WaveId, _lanes: LaneMask, _at: Peek<'_>, _size: usize, _words: &mut [u64]) -> bool {
        false
    }

    fn read_bytes(&self, wave: WaveId, lane: Lane, address: Address, size: usize) -> Result<Vec<u8>, Unavailable> {
        let column = self.read_memory(wave, LaneMask::only(lane), address.space, &[address.offset; MAX_LANES], size);
        column.get(lane).map(<[u8]>::to_vec)
    }
}

/// Where [`Inspect::peek`] looks.
#[derive(Clone, Copy, Debug)]
pub enum Peek<'a> {
    /// At `offsets[lane]`.
    Memory(Space, &'a [u64]),
    Register(Register),
    /// In memory, so many bytes beyond the address that a register holds.
    Behind(Space, Register, i64),
}

/// What the host and a GPU have in common. A live one starts halted, and wakes the
/// [`Waker`](std::task::Waker) that it was made with whenever [`Backend::poll`] has something new.
pub trait Backend: Inspect {
    /// Never blocks.
    fn poll(&mut self) -> Option<Event>;

    /// Every resident wave of a halted back end, in launch order.
    fn waves(&self) -> Result<Vec<Wave>>;

    /// Brings up to date the table of the halt before this one, where that is quicker than a new one and it has the same
    /// waves. After false, the table is of no use.
    fn refresh_waves(&self, _table: &mut [Wave]) -> bool {
        false
    }

    /// The registers worth showing in the function that holds `pc`.
    fn registers(&self, wave: WaveId, pc: Pc) -> Result<Vec<RegisterGroup>>;

    /// The instructions that start in `range`. `range.start` is the start of one.
    fn disassemble(&self, range: Range<Pc>) -> Result<Vec<Instruction>>;

    /// The calls among the instructions that start in `range`.
    fn calls(&self, _range: Range<Pc>) -> Vec<CallSite> {
        Vec::new()
    }

    /// `None` for a dump.
    fn control(&mut self) -> Option<&mut dyn Control>;
}

/// The program's own process. Dropping it kills a program that was launched.
pub trait Host: Backend {
    fn pid(&self) -> u32;

    /// The live threads with their names, oldest first. Allowed while running.
    fn threads(&self) -> Vec<(WaveId, String)>;

    /// Asks the program to end, in a way that it can handle. The request is not reported as a stop.
    fn terminate(&mut self) -> Result<()>;

    /// Removes every trap and lets the program run on by itself.
    fn detach(&mut self) -> Result<()>;

    /// The return addresses that the processor keeps for a halted thread, innermost first.
    fn shadow_stack(&self, _wave: WaveId) -> Result<Vec<Pc>> {
        Err(Error::Unsupported("this kind of process has no shadow stack".into()))
    }
}

/// The GPUs of one vendor.
pub trait Device: Backend {
    fn devices(&self) -> Vec<DeviceInfo>;

    /// Running and queued dispatches, after a bounded number of the latest finished ones.
    fn dispatches(&self) -> Vec<Progress>;

    /// How many halted waves [`Backend::waves`] leaves out, on a device where each row is costly. Their arrivals are
    /// judged when they are read.
    fn unread_waves(&self) -> usize {
        0
    }

    /// Reads waves until [`Backend::waves`] gives `count` of them, or all.
    fn read_waves(&self, _count: usize) -> Result<()> {
        Ok(())
    }

    fn group_phase(&self, dispatch: DispatchId, group: Dim3) -> GroupPhase;

    /// All the shared memory of the wave's group, as one block.
    fn shared_segment(&self, wave: WaveId) -> Option<Allocation>;

    /// Whether each dispatch stops with [`Cause::Launch`](crate::Cause::Launch).
    fn stop_at_launch(&mut self, stop: bool) -> Result<()>;

    /// Which of the checks that cost time are made. Faults and barriers always are.
    fn set_checks(&mut self, checks: &[FindingKind]) -> Result<()> {
        if checks.is_empty() { Ok(()) } else { Err(Error::builtin_only("checks for races, unwritten values and NaNs")) }
    }

    fn history(&mut self) -> Result<&mut dyn History> {
        Err(Error::builtin_only("going backwards"))
    }

    /// Where the hardware runs a wave, such as `0.1.3.2`.
    fn wave_slot(&self, _wave: WaveId) -> Option<String> {
        None
    }

    /// Such as `0000:03:00.0`.
    fn pci_address(&self, _device: DeviceId) -> Option<String> {
        None
    }

    /// A thread of the host stands at one of the traps of [`Event::HostTraps`], and may be reported there twice. The
    /// host moves again only when [`Backend::poll`] has run dry.
    fn on_host_trap(&mut self, _thread: WaveId, _pc: Pc) -> Result<()> {
        Ok(())
    }

    /// Writes the halted device's state as a core dump in its vendor's format. The file is whole, or it is gone.
    fn write_dump(&mut self, _path: &Path) -> Result<()> {
        Err(Error::Unsupported("this GPU cannot write a core dump".into()))
    }

    /// Removes every trap and leaves the GPU to the program.
    /// [`Vendor::detaches_first`](crate::Vendor::detaches_first) orders it against [`Host::detach`].
    fn detach(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Lanes of one wave that are at the same place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallStack {
    pub lanes: LaneMask,
    /// The lanes' next instruction, then their return addresses, innermost first. One byte before a return address
    /// lies in the call.
    pub pcs: Vec<Pc>,
}

impl CallStack {
    /// The last return address of a stack that could not be followed to its kernel.
    pub const UNKNOWN_CALLER: Pc = Pc(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Spelled like the address that was asked about, so that their offsets can be compared.
    pub start: Address,
    pub size: u64,
    /// Where the block really is, which a generic address does not show.
    pub space: Space,
}

#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub id: DeviceId,
    pub name: String,
    pub architecture: String,
    /// The wave widths that it can run.
    pub widths: Vec<u8>,
    pub max_resident_waves: u64,
}

#[derive(Clone, Debug)]
pub struct RegisterGroup {
    pub name: String,
    pub registers: Vec<RegisterInfo>,
}

#[derive(Clone, Debug)]
pub struct RegisterInfo {
    pub register: Register,
    pub name: String,
    pub size: usize,
    pub kind: RegisterKind,
    /// A register larger than one element is a packed row of them.
    pub element_size: usize,
    /// Whether each lane has its own.
    pub per_lane: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterKind {
    Integer,
    Float,
    /// An address or a set of flags, best read in hex.
    Bits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallSite {
    pub return_to: Pc,
    /// `None` for a call through a pointer.
    pub target: Option<Pc>,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub pc: Pc,
    pub bytes: Vec<u8>,
    pub text: String,
}
