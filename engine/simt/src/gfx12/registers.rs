//! Registers as a debugger names them: by AMDGPU's DWARF numbers. The upper half of a number says how many calls out
//! from the lane's own frame it is wanted.

use lanescope_target::{Column, Lane, LaneMask, Register, RegisterGroup, RegisterInfo, RegisterKind, Unavailable};

use super::instruction::Operand;
use super::state::{FRAME_POINTER, Registers, STACK_POINTER};
use super::text::Text;
use super::value::LANES;
use crate::memory::word_into;

const EXEC: u64 = 1;
const PC: u64 = 16;
const VCC: u64 = 512;
const FIRST_VECTOR: u64 = 1536;

/// These have no DWARF numbers, so they take some that are reserved.
const SCC: u64 = 128;
const M0: u64 = 129;

const SCALARS: u16 = 106;

fn scalar_number(index: u16) -> u64 {
    u64::from(index) + if index < 64 { 32 } else { 1024 }
}

enum Place {
    Pc,
    Scc,
    Operand(Operand),
}

fn place(registers: &Registers, number: u64) -> Result<Place, Unavailable> {
    Ok(Place::Operand(match number {
        PC => return Ok(Place::Pc),
        SCC => return Ok(Place::Scc),
        EXEC => Operand::EXEC,
        VCC => Operand::VCC,
        M0 => Operand::M0,
        32..96 => Operand(number as u16 - 32),
        1088..1130 => Operand(number as u16 - 1024),
        FIRST_VECTOR.. if number - FIRST_VECTOR < registers.vector.len() as u64 => {
            Operand::V0.plus((number - FIRST_VECTOR) as u16)
        }
        _ => return Err(Unavailable::other("the wave has no such register")),
    }))
}

fn value(text: &Text, registers: &Registers, lane: usize, Register(number): Register) -> Result<u64, Unavailable> {
    let (outwards, place) = ((number >> 32) as usize, place(registers, number & 0xffff_ffff)?);
    let depth = registers.depth_of(lane).checked_sub(outwards).filter(|_| lane < LANES).ok_or(Unavailable::NotSaved)?;
    Ok(match (place, registers.frames.get(depth)) {
        // A call leaves the lanes that stayed out of it their vector registers.
        (Place::Operand(operand), _) if let Some(index) = operand.vector().filter(|_| outwards == 0) => {
            registers.vector[index][lane].into()
        }
        (Place::Pc, None) => text.pc(registers.op).0,
        (Place::Scc, None) => registers.scc.into(),
        (Place::Operand(operand), None) => registers.word(operand).into(),
        (Place::Pc, Some(frame)) => text.pc(frame.op + 1).0,
        (Place::Operand(Operand::EXEC), Some(frame)) => frame.exec.into(),
        (Place::Operand(STACK_POINTER), Some(frame)) => frame.stack_pointer.into(),
        (Place::Operand(FRAME_POINTER), Some(frame)) => frame.frame_pointer.into(),
        (_, Some(_)) => return Err(Unavailable::NotSaved),
    })
}

pub fn read(text: &Text, registers: &Registers, lanes: LaneMask, register: Register) -> Column {
    let mut column = Column::new(if register.0 & 0xffff_ffff == PC { 8 } else { 4 }, lanes);
    for lane in lanes.iter() {
        match value(text, registers, lane.index(), register) {
            Ok(value) => word_into(column.slot(lane), value),
            Err(why) => column.fail(LaneMask::only(lane), why),
        }
    }
    column
}

pub fn write(
    registers: &mut Registers,
    lane: Lane,
    register: Register,
    offset: usize,
    bytes: &[u8],
) -> Result<(), Unavailable> {
    let place = place(registers, register.0)?;
    let word = match place {
        Place::Operand(operand) if let Some(index) = operand.vector() => registers.vector[index].get_mut(lane.index()),
        Place::Operand(_) if registers.depth_of(lane.index()) < registers.frames.len() => {
            return Err(Unavailable::NotSaved);
        }
        Place::Operand(operand) if operand != Operand::EXEC => registers.scalar.get_mut(operand.index()),
        _ => None,
    };
    let word = word.ok_or_else(|| Unavailable::other("that register cannot be changed"))?;
    let mut all = word.to_le_bytes();
    let part = all.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len()));
    part.ok_or_else(|| Unavailable::other("the value does not fit the register"))?.copy_from_slice(bytes);
    *word = u32::from_le_bytes(all);
    if let (Place::Operand(operand), Some(shadow)) = (place, &mut registers.shadow) {
        shadow.clear(operand, 1 << lane.0);
    }
    Ok(())
}

pub fn list(vectors: usize) -> Vec<RegisterGroup> {
    let info = |number: u64, name: String, kind| {
        let size = if number == PC { 8 } else { 4 };
        RegisterInfo {
            register: Register(number),
            name,
            size,
            kind,
            element_size: size,
            per_lane: number >= FIRST_VECTOR,
        }
    };
    let system = [(PC, "pc"), (EXEC, "exec"), (VCC, "vcc"), (SCC, "scc"), (M0, "m0")];
    let vector =
        (0..vectors as u64).map(|index| info(FIRST_VECTOR + index, format!("v{index}"), RegisterKind::Integer));
    let scalar = (0..SCALARS).map(|index| info(scalar_number(index), format!("s{index}"), RegisterKind::Integer));
    let system = system.into_iter().map(|(number, name)| info(number, name.to_owned(), RegisterKind::Bits));
    let groups = [("Vector", vector.collect()), ("Scalar", scalar.collect()), ("System", system.collect())];
    groups.into_iter().map(|(name, registers)| RegisterGroup { name: name.to_owned(), registers }).collect()
}
