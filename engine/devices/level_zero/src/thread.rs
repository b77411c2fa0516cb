//! The registers of a stopped thread. Each is read when it is first needed.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use lanescope_target::{Error, Register, Result, Unavailable};

use crate::api::RegisterSet;
use crate::control_register::ControlRegister;
use crate::launches::little_endian;
use crate::registers::{self, BASES, CR0, Name};
use crate::sys::Slot;
use crate::tile::{Tile, TileId};

pub struct Thread {
    pub tile: TileId,
    pub slot: Slot,
    values: RefCell<HashMap<Name, Vec<u8>>>,
    sets: OnceCell<Vec<RegisterSet>>,
}

fn no_such_register() -> Error {
    Unavailable::other("this thread has no such register").into()
}

/// The driver's register that holds one of the engine's, and where in it.
fn holder(register: Register) -> Result<(Name, Option<std::ops::Range<usize>>)> {
    match register {
        registers::IP => Ok((CR0, Some(registers::IP_BYTES))),
        _ => Ok((Name::of(register).ok_or_else(no_such_register)?, None)),
    }
}

impl Thread {
    pub fn new(tile: TileId, slot: Slot) -> Self {
        Self { tile, slot, values: RefCell::default(), sets: OnceCell::new() }
    }

    /// A driver older than Level Zero 1.5 tells only the device's.
    pub fn sets(&self, tile: &Tile) -> &[RegisterSet] {
        self.sets.get_or_init(|| {
            tile.driver.register_sets(self.slot).unwrap_or_else(|_| tile.site.part.register_sets.clone())
        })
    }

    fn set_of(&self, tile: &Tile, name: Name) -> Result<RegisterSet> {
        let holds = |set: &&RegisterSet| set.kind == name.set && name.index < set.count;
        let common = tile.site.part.register_sets.iter().find(holds);
        common.or_else(|| self.sets(tile).iter().find(holds)).copied().ok_or_else(no_such_register)
    }

    pub fn read(&self, tile: &Tile, name: Name) -> Result<Vec<u8>> {
        if let Some(value) = self.values.borrow().get(&name) {
            return Ok(value.clone());
        }
        let set = self.set_of(tile, name)?;
        // The driver works out all the bases for any one of them.
        let indices = if name.set == BASES { 0..set.count } else { name.index..name.index + 1 };
        let bytes = tile.driver.read_registers(self.slot, &set, indices.start, indices.len() as u32)?;
        let mut values = self.values.borrow_mut();
        values.extend(
            indices.zip(bytes.chunks(set.size.max(1))).map(|(index, value)| (Name { index, ..name }, value.to_vec())),
        );
        values.get(&name).cloned().ok_or_else(no_such_register)
    }

    /// The `index`-th four bytes of a register.
    pub fn word(&self, tile: &Tile, name: Name, index: usize) -> Result<u32> {
        let value = self.read(tile, name)?;
        Ok(little_endian(value.get(index * 4..).ok_or_else(no_such_register)?) as u32)
    }

    pub fn base(&self, tile: &Tile, name: Name) -> Result<u64> {
        Ok(little_endian(&self.read(tile, name)?))
    }

    pub fn control(&self, tile: &Tile) -> Result<ControlRegister> {
        self.read(tile, CR0).map(ControlRegister)
    }

    /// The driver's address of the next instruction.
    pub fn address(&self, tile: &Tile) -> Result<u64> {
        Ok(self.base(tile, registers::INSTRUCTION_BASE)?.wrapping_add(self.control(tile)?.ip().into()))
    }

    pub fn write(&self, tile: &Tile, name: Name, value: Vec<u8>) -> Result<()> {
        let set = self.set_of(tile, name)?;
        if !set.is_writable {
            return Err(Error::Failed("that register can only be read".into()));
        }
        if self.read(tile, name)? != value {
            tile.driver.write_register(self.slot, &set, name.index, &value)?;
            self.values.borrow_mut().insert(name, value);
        }
        Ok(())
    }

    pub fn read_register(&self, tile: &Tile, register: Register) -> Result<Vec<u8>> {
        let (name, part) = holder(register)?;
        let value = self.read(tile, name)?;
        Ok(part.map(|part| value[part].to_vec()).unwrap_or(value))
    }

    pub fn write_register(&self, tile: &Tile, register: Register, offset: usize, bytes: &[u8]) -> Result<()> {
        let (name, part) = holder(register)?;
        let mut value = self.read(tile, name)?;
        let part = part.unwrap_or(0..value.len());
        let target = value[part].get_mut(offset..offset.saturating_add(bytes.len()));
        target.ok_or_else(|| Error::Failed("the value does not fit the register".into()))?.copy_from_slice(bytes);
        self.write(tile, name, value)
    }
}
