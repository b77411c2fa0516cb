//! Finds PTX registers, which the debug info names, among the hardware's.

use std::collections::HashMap;

use gimli::Reader;
use lanescope_target::{LaneMask, Space, Unavailable};

use crate::Places;
use crate::bytes::Slice;
use crate::elf::Elf;
use crate::location::{Expression, Machine, Op, join};

const INSTRUCTION_SIZE: u64 = 16;

/// Where an instruction names the first register that it writes, and how many it can write.
const DESTINATION_BYTE: u64 = 2;
const WIDEST_RESULT: u32 = 4;

/// The top byte of a place.
const PREDICATE: u32 = 2;
const HALF: u32 = 4;
const FULL: u32 = 5;
const LOCAL_OFFSET: u32 = 6;
const REGISTER_OFFSET: u32 = 7;
const UNIFORM_PREDICATE: u32 = 9;
const UNIFORM_HALF: u32 = 10;
const UNIFORM_FULL: u32 = 11;

pub(super) const STACK_POINTER: u64 = (FULL as u64) << 24 | 1;

/// The debug info numbers a PTX register by its name, read as a big-endian number.
pub(crate) fn is_ptx_register(number: u64) -> bool {
    name_of(number).starts_with(b"%")
}

pub(crate) fn register_size(number: u64) -> usize {
    let name = name_of(number);
    if [&b"%rd"[..], b"%fd", b"%SP"].iter().any(|prefix| name.starts_with(prefix)) { 8 } else { 4 }
}

fn name_of(number: u64) -> Vec<u8> {
    number.to_be_bytes().into_iter().skip_while(|&byte| byte == 0).collect()
}

/// `.nv_debug_info_reg_sass`, by function and PTX register.
#[derive(Default)]
pub(super) struct RegisterMap(HashMap<Box<str>, HashMap<Vec<u8>, Vec<Stay>>>);

/// A stretch of code in which 32 bits of a PTX register have one place.
struct Stay {
    piece: u32,
    place: u32,
    /// The offsets in the function of the instruction that writes the value and of the last that reads it.
    first: u64,
    last: u64,
}

impl RegisterMap {
    pub fn read(elf: &Elf) -> Self {
        let mut map = Self::default();
        elf.warnings.check("register map", map.read_functions(elf.section(".nv_debug_info_reg_sass")));
        map
    }

    fn read_functions(&mut self, mut input: Slice) -> gimli::Result<()> {
        while !input.is_empty() {
            let function = self.0.entry(input.read_null_terminated_slice()?.to_string_lossy()?.into()).or_default();
            for _ in 0..input.read_u32()? {
                let (piece, name) = (input.read_u32()?, input.read_null_terminated_slice()?.to_vec());
                let (place, first, last) = (input.read_u32()?, input.read_u32()?.into(), input.read_u32()?.into());
                function.entry(name).or_default().push(Stay { piece, place, first, last });
            }
        }
        Ok(())
    }

    pub fn locate(&self, elf: &Elf, machine: &Machine<'_>, number: u64, lanes: LaneMask) -> Places {
        let dead = || Places::unavailable(Unavailable::OptimizedOut);
        let Some(function) = elf.symbols().at(machine.address()) else { return dead() };
        let Some(stays) = self.0.get(&function.name).and_then(|names| names.get(&name_of(number))) else {
            return dead();
        };
        let offset = (machine.address() - function.range.start) / INSTRUCTION_SIZE * INSTRUCTION_SIZE;
        let destination = || {
            elf.bytes_at((function.range.start + offset).wrapping_add(DESTINATION_BYTE), 1)
                .map(|bytes| u32::from(bytes[0]))
        };
        // A value that comes from another block has that block's first instruction in the place of its writer.
        let arrives = |stay: &Stay| {
            let is_written =
                |register: u32| destination().is_none_or(|written| written.abs_diff(register) < WIDEST_RESULT);
            stay.first == offset && stay.place >> 24 == FULL && !is_written(stay.place & 0xff)
        };
        let piece = |index| {
            let mut own = stays.iter().filter(|stay| stay.piece == index);
            let stay = own
                .clone()
                .find(|stay| stay.first < offset && offset <= stay.last)
                .or_else(|| own.find(|stay| arrives(stay)));
            (stay.map_or_else(dead, |stay| places_of(stay.place, machine, lanes)), (32, 0))
        };
        let count =
            stays.iter().map(|stay| stay.piece.min(3) + 1).max().unwrap_or(1).max(register_size(number) as u32 / 4);
        if count == 1 { piece(0).0 } else { join(&(0..count).map(piece).collect::<Vec<_>>(), lanes) }
    }
}

fn places_of(place: u32, machine: &Machine<'_>, lanes: LaneMask) -> Places {
    let (class, number) = (place >> 24, place & 0xff_ffff);
    let register = |class: u32, number: u32| machine.register((class << 24 | number).into(), lanes);
    let on_stack = |op| machine.evaluate(&Expression::new(vec![op]), Space::Private, lanes);
    match class {
        PREDICATE | FULL | UNIFORM_PREDICATE | UNIFORM_FULL => register(class, number),
        HALF | UNIFORM_HALF => {
            let whole = register(class + 1, number / 2);
            Places::each(lanes, |lane| whole.get(lane).plus(2 * u64::from(number % 2)))
        }
        LOCAL_OFFSET => on_stack(Op::Constant(number.into())),
        REGISTER_OFFSET => on_stack(Op::RegisterValue {
            register: (FULL << 24 | number >> 16).into(),
            offset: (number & 0xffff).into(),
        }),
        _ => Places::unavailable(Unavailable::other(format_args!("it is in a register of the unknown class {class}"))),
    }
}
