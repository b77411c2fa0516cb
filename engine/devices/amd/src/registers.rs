//! Registers, by AMDGPU's DWARF numbers. These differ between waves of 32 and of 64.

use lanescope_target::{Lane, Register, RegisterGroup, RegisterInfo, RegisterKind};

use crate::api::{Answer, Handle, Status, query};
use crate::code::instruction::{EXEC, VCC};
use crate::state::{Resident, State};

pub const PC: u64 = 16;
pub const STACK_POINTER: u64 = 64;
pub const FRAME_POINTER: u64 = 65;
/// A register that has no DWARF number goes by its place in a list, with this bit.
const UNNUMBERED: u64 = 1 << 31;
const WORD: usize = 4;

/// Where one lane has a register.
#[derive(Clone, Copy)]
pub struct Cell {
    pub register: Handle,
    pub offset: usize,
    pub size: usize,
}

impl Resident {
    pub fn exec_register(&self) -> u64 {
        if self.row.width == 64 { 17 } else { 1 }
    }

    fn first_vector(&self) -> u64 {
        if self.row.width == 64 { 2560 } else { 1536 }
    }
}

/// The accumulation registers of gfx9 follow the vector ones.
pub fn is_per_lane(number: u64) -> bool {
    (1536..3584).contains(&number)
}

impl State {
    pub fn cell(&self, wave: &Resident, lane: Lane, number: u64) -> Answer<Cell> {
        let known = self.registers.borrow().get(&(wave.architecture, number)).copied();
        let (register, size) = known.map_or_else(|| self.look_up(wave.architecture, number), Ok)?;
        Ok(match is_per_lane(number) {
            true => Cell { register, offset: WORD * lane.index(), size: WORD },
            false => Cell { register, offset: 0, size },
        })
    }

    fn look_up(&self, architecture: Handle, number: u64) -> Answer<(Handle, usize)> {
        let register = match number & UNNUMBERED {
            0 => self.process.register(architecture, number)?,
            _ => *self.unnumbered.borrow().get((number - UNNUMBERED) as usize).ok_or(Status::NOT_AVAILABLE)?,
        };
        let found = (register, self.process.get(register, query::REGISTER_SIZE)? as usize);
        self.registers.borrow_mut().insert((architecture, number), found);
        Ok(found)
    }

    fn number_for(&self, register: Handle) -> u64 {
        let mut list = self.unnumbered.borrow_mut();
        let place = list.iter().position(|&known| known == register).unwrap_or_else(|| {
            list.push(register);
            list.len() - 1
        });
        UNNUMBERED + place as u64
    }

    fn word(&self, wave: &Resident, lane: Lane, number: u64, index: u8) -> Option<u32> {
        let (cell, mut bytes) = (self.cell(wave, lane, number).ok()?, [0; WORD]);
        self.process
            .read_register(wave.handle(), cell.register, cell.offset + WORD * usize::from(index), &mut bytes)
            .ok()?;
        Some(u32::from_le_bytes(bytes))
    }

    /// By its number as an operand.
    pub fn scalar(&self, wave: &Resident, operand: u8) -> Option<u32> {
        let (number, index) = match operand {
            0..64 => (32 + u64::from(operand), 0),
            64..VCC => (1024 + u64::from(operand), 0),
            EXEC.. => (wave.exec_register(), operand - EXEC),
            _ => (if wave.row.width == 64 { 768 } else { 512 }, operand - VCC),
        };
        self.word(wave, Lane(0), number, index)
    }

    pub fn vector(&self, wave: &Resident, register: u8, lane: Lane) -> Option<u32> {
        self.word(wave, lane, wave.first_vector() + u64::from(register), 0)
    }

    pub fn register_groups(&self, wave: &Resident) -> Answer<Vec<RegisterGroup>> {
        let mut groups =
            ["Vector", "Scalar", "System"].map(|name| RegisterGroup { name: name.into(), registers: Vec::new() });
        for handle in self.process.registers(wave.handle())? {
            let number = match self.process.get(handle, query::REGISTER_DWARF) {
                Err(Status::NOT_AVAILABLE) => self.number_for(handle),
                number => number?,
            };
            let (name, size) =
                (self.process.text(handle, query::REGISTER_NAME)?, self.cell(wave, Lane(0), number)?.size);
            let (group, kind) = match number {
                _ if is_per_lane(number) => (0, RegisterKind::Integer),
                32..96 | 1088..1130 => (1, RegisterKind::Integer),
                _ => (2, RegisterKind::Bits),
            };
            let (register, per_lane) = (Register(number), is_per_lane(number));
            groups[group].registers.push(RegisterInfo {
                register,
                name,
                size,
                kind,
                element_size: size.min(8),
                per_lane,
            });
        }
        Ok(groups.into())
    }
}
