//! AMD code objects, in upstream LLVM's dialect of DWARF and in AMD's own.
//!
//! AMD's dialect sees a vector register, and private memory, as the whole wave's. A back end gives each lane its own.

mod frames;
mod shared;

use std::sync::{Arc, OnceLock};

pub(crate) use frames::SHADOWED;
use lanescope_target::{Address, Lane, LaneMask, MAX_LANES, Space, Unavailable};
pub(crate) use shared::shared_offsets;

use crate::elf::Elf;
use crate::location::{Machine, Op};
use crate::symbol_table::Symbol;
use crate::unwind::GpuTables;
use crate::{Place, Places};

/// DWARF register numbers.
const PC: u64 = 16;
const STACK_POINTER: u64 = 64;
const FRAME_POINTER: u64 = 65;
const WIDE_REGISTERS: [u64; 3] = [PC, 17, 768];
const FIRST_VECTOR: u64 = 1536;

/// A lane's share of a vector register, and the unit in which private memory is interleaved.
const WORD: u64 = 4;

/// In a kernel descriptor: where its flags are, and two of them.
const PROPERTIES: u64 = 56;
const SCRATCH_BUFFER: u16 = 1;
const WAVE32: u16 = 1 << 10;

pub(crate) struct CodeObject {
    pub elf: Arc<Elf>,
    tables: OnceLock<GpuTables>,
    shape: OnceLock<Shape>,
}

/// What every kernel of a code object has in common.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    width: u64,
    /// What the stack registers count for each byte of a lane. Older cards count the whole wave's.
    pub stack_scale: u64,
}

impl Shape {
    pub fn of(elf: &Elf) -> Self {
        let descriptor = elf.symbols().iter().find(|symbol| symbol.name.ends_with(".kd"));
        let flags =
            descriptor.and_then(|descriptor| field(elf, descriptor, PROPERTIES)).map_or(WAVE32, u16::from_le_bytes);
        let width = if flags & WAVE32 == 0 { 64 } else { 32 };
        Self { width, stack_scale: if flags & SCRATCH_BUFFER == 0 { 1 } else { width } }
    }
}

fn field<const N: usize>(elf: &Elf, descriptor: &Symbol, offset: u64) -> Option<[u8; N]> {
    elf.bytes_at(descriptor.range.start.checked_add(offset)?, N as u64)?.try_into().ok()
}

/// The shared memory that a kernel's variables take, in bytes.
fn shared_size(elf: &Elf, kernel: &str) -> Option<u64> {
    let descriptor = elf.symbols().iter().find(|symbol| symbol.name.strip_suffix(".kd") == Some(kernel))?;
    field(elf, descriptor, 0).map(|bytes| u32::from_le_bytes(bytes).into())
}

pub(crate) fn is_vector_register(number: u64) -> bool {
    (FIRST_VECTOR..1 << 32).contains(&number)
}

pub(crate) fn register_size(number: u64) -> usize {
    if WIDE_REGISTERS.contains(&number) { 8 } else { WORD as usize }
}

pub(crate) fn is_stack_register(number: u64) -> bool {
    number == STACK_POINTER || number == FRAME_POINTER
}

/// The operation that makes an address one of a DWARF address space.
pub(crate) fn in_space(number: u64) -> Op {
    match number {
        0 => Op::InSpace(Space::Global),
        1 => Op::InSpace(Space::Generic),
        3 => Op::InSpace(Space::Shared),
        5 => Op::InSpace(Space::Private),
        6 => Op::Interleaved,
        _ => Op::unsupported(format_args!("address space {number}")),
    }
}

pub(crate) fn within_vector(machine: &Machine<'_>, number: u64, offsets: &[u64], lanes: LaneMask) -> Places {
    let own = machine.register(number, lanes);
    across_lanes(
        machine,
        lanes,
        |lane| offsets[lane.index()] / WORD,
        |lane, holder| {
            let places = if holder == lane { &own } else { &machine.register(number, LaneMask::only(holder)) };
            places.get(holder).plus(offsets[lane.index()] % WORD)
        },
    )
}

/// A place is a lane's own, so what another lane holds for it is read at once.
fn across_lanes(
    machine: &Machine<'_>,
    lanes: LaneMask,
    holder: impl Fn(Lane) -> u64,
    place: impl Fn(Lane, Lane) -> Place,
) -> Places {
    let mut latest: Option<((Lane, Place), Place)> = None;
    Places::each(lanes, |lane| {
        let Some(holder) =
            Some(holder(lane)).filter(|&holder| holder < MAX_LANES as u64).map(|holder| Lane(holder as u8))
        else {
            return Place::Unavailable(Unavailable::OptimizedOut);
        };
        let source = (holder, place(lane, holder));
        if holder == lane {
            return source.1;
        }
        let (_, value) = latest.take().filter(|(known, _)| *known == source).unwrap_or_else(|| {
            let bytes = source.1.read(machine.state, machine.wave, holder, 0, WORD as usize);
            (source.clone(), bytes.map_or_else(Place::Unavailable, |bytes| Place::Bytes(bytes.into())))
        });
        latest = Some((source, value.clone()));
        value
    })
}

impl CodeObject {
    pub fn new(elf: Arc<Elf>) -> Self {
        Self { elf, tables: OnceLock::new(), shape: OnceLock::new() }
    }

    fn shape(&self) -> Shape {
        *self.shape.get_or_init(|| Shape::of(&self.elf))
    }

    pub fn interleaved(&self, machine: &Machine<'_>, addresses: &[u64], lanes: LaneMask) -> Places {
        let width = self.shape().width;
        across_lanes(
            machine,
            lanes,
            |lane| addresses[lane.index()] / WORD % width,
            |lane, _| {
                let address = addresses[lane.index()];
                Place::Memory(Address {
                    space: Space::Private,
                    offset: address / (WORD * width) * WORD + address % WORD,
                })
            },
        )
    }
}
