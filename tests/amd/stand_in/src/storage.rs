//! Registers and memory, on the card and in a dump.

use std::sync::Arc;

use lanescope_target::{Address, Control, Inspect, Lane, Pc, Space, WaveId};
use serde::{Deserialize, Serialize};

use crate::card::{Card, TRAP, Tables, Unasked};
use crate::client::{Answer, Status, ensure};
use crate::settings::{SETTINGS, complain, hardship};
use crate::waves::Motion;

/// The handles of address spaces are their DWARF numbers plus one.
pub const GLOBAL: u64 = 1;
pub const GENERIC: u64 = 2;
pub const SHARED: u64 = 4;
pub const PRIVATE: u64 = 6;

pub const SHARED_APERTURE: u64 = 0x1_0000;
const PRIVATE_APERTURE: u64 = 0x2_0000;
pub const RING: u64 = 0x7_0000 << 32;

/// A register's handle is its DWARF number. This one has none.
pub const M0: u64 = 12 << 32 | 9999;
const PC: u64 = 16;
const EXEC: usize = 126;

/// A dump keeps this much of each lane's stack.
const SAVED_STACK: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub struct Saved {
    scalars: Vec<u32>,
    vectors: Vec<Vec<u32>>,
    stacks: Vec<Vec<u8>>,
    shared: Vec<u8>,
}

enum File {
    Pc,
    Scalar(usize),
    Vector(usize),
}

/// Its name, its size, where it is, and the one width of wave that has it, if only one does.
fn locate(register: u64) -> Answer<(String, usize, File, Option<usize>)> {
    let number = register as usize;
    let scalar = |index| (format!("s{index}"), 4, File::Scalar(index), None);
    let vector = |index, width| (format!("v{index}"), 4 * width, File::Vector(index), Some(width));
    let mask = |name: &str, index, width| (name.to_owned(), width / 8, File::Scalar(index), Some(width));
    Ok(match register {
        PC => ("pc".into(), 8, File::Pc, None),
        M0 => ("m0".into(), 4, File::Scalar(125), None),
        1 => mask("exec", EXEC, 32),
        17 => mask("exec", EXEC, 64),
        512 => mask("vcc", 106, 32),
        768 => mask("vcc", 106, 64),
        32..96 => scalar(number - 32),
        1088..1130 => scalar(number - 1024),
        1536..1792 => vector(number - 1536, 32),
        2560..2816 => vector(number - 2560, 64),
        _ => return Err(Status::NoSuchRegister),
    })
}

pub fn describe_register(register: u64) -> Answer<(String, u64)> {
    locate(register).map(|(name, size, ..)| (name, size as u64))
}

impl Card {
    /// Lets `work` read or change a part of a register.
    pub fn with_register(
        &mut self,
        id: u64,
        register: u64,
        offset: usize,
        size: usize,
        work: impl FnOnce(&mut [u8]),
    ) -> Answer {
        let (gpu, (_, whole, file, width)) = (self.gpu.clone(), locate(register)?);
        ensure(size > 0 && offset + size <= whole, Status::WrongSize)?;
        let (wave, mut machine) = (self.stopped(id)?, gpu.machine());
        ensure(width.is_none_or(|width| width == wave.width), Status::NoSuchRegister)?;
        let mut pc = [wave.pc as u32, (wave.pc >> 32) as u32];
        let live = machine.register_file(WaveId(id));
        let true_pc = live.as_ref().map(|live| live.pc.0);
        let words: Option<&mut [u32]> = match (file, &mut wave.saved, live) {
            (File::Pc, ..) => Some(&mut pc),
            (File::Scalar(index), Some(saved), _) => saved.scalars.get_mut(index..),
            (File::Vector(index), Some(saved), _) => saved.vectors.get_mut(index).map(|row| &mut row[..]),
            (File::Scalar(index), _, Some(live)) => live.scalars.get_mut(index..),
            (File::Vector(index), _, Some(live)) => live.vectors.get_mut(index).map(|row| &mut row[..]),
            _ => return Err(Status::WaveGone),
        };
        let words = &mut words.ok_or(Status::NoSuchRegister)?[..whole / 4];
        // SAFETY: any bytes are valid words.
        work(&mut unsafe { words.align_to_mut::<u8>() }.1[offset..offset + size]);
        let pc = u64::from(pc[0]) | u64::from(pc[1]) << 32;
        if pc != wave.pc {
            ensure(Some(pc) == true_pc, Status::NotSupported)?;
            (wave.pc, wave.is_past_trap) = (pc, false);
        }
        Ok(())
    }

    pub fn exec(&mut self, id: u64) -> Answer<u64> {
        let (width, mut mask) = (self.stopped(id)?.width, [0; 8]);
        let register = if width == 64 { 17 } else { 1 };
        self.with_register(id, register, 0, width / 8, |bytes| mask[..bytes.len()].copy_from_slice(bytes))?;
        Ok(u64::from_le_bytes(mask))
    }

    pub fn registers(&mut self, id: u64) -> Answer<Vec<u64>> {
        self.stopped(id)?;
        ensure(!SETTINGS.refuses_reads, Status::Generic)?;
        let all = (1536..1792).chain(2560..2816).chain(32..96).chain(1088..1130).chain([M0, PC, 1, 17, 512, 768]);
        Ok(all.filter(|&register| self.with_register(id, register, 0, 4, |_| ()).is_ok()).collect())
    }

    pub fn instruction(&self, pc: u64) -> Option<(Vec<u8>, String)> {
        let live =
            || self.gpu.machine().disassemble(Pc(pc)..Pc(pc + 1)).ok()?.pop().map(|found| (found.bytes, found.text));
        self.tables.listing.get(&pc).cloned().or_else(live)
    }

    fn transfer(&mut self, address: u64, mut size: u64, into: *mut u8, from: *const u8) -> Answer<usize> {
        let status = (self.callbacks()?.transfer)(self.client()?.id, address, &mut size, into, from);
        ensure(status == 0, Status::MemoryAccess).map(|()| size as usize)
    }

    pub fn read_global(&mut self, address: u64, into: &mut [u8]) -> Answer<usize> {
        match address.checked_sub(RING) {
            Some(offset @ ..0x1000_0000) => copy_part(&self.ring(), offset, into),
            _ => self.transfer(address, into.len() as u64, into.as_mut_ptr(), std::ptr::null()),
        }
    }

    fn write_global(&mut self, address: u64, bytes: &[u8]) -> Answer<usize> {
        let written = self.transfer(address, bytes.len() as u64, std::ptr::null_mut(), bytes.as_ptr())?;
        if (address + written as u64).is_multiple_of(4) && self.instruction(address & !3).is_some() {
            if !self.is_suspended
                && self.tables.waves.values().any(|wave| wave.motion == Motion::Running)
                && !self.client()?.holds_new_waves
            {
                complain("code was changed under running waves, which have it in their caches");
            }
            self.fetch(address & !3)?;
        }
        Ok(written)
    }

    /// The card takes in what the memory now has for an instruction.
    pub fn fetch(&mut self, pc: u64) -> Answer {
        let (Some((original, _)), mut word) = (self.instruction(pc), [0; 4]) else {
            self.traps.remove(&pc);
            return Ok(());
        };
        self.read_global(pc, &mut word)?;
        if word == TRAP {
            self.traps.insert(pc);
            self.gpu.machine().set_trap(Pc(pc), Arc::new(Unasked)).unwrap();
        } else if original.starts_with(&word) {
            self.traps.remove(&pc);
            self.gpu.machine().clear_trap(Pc(pc)).unwrap();
        } else {
            complain("code was overwritten with neither a trap nor what it had");
        }
        Ok(())
    }

    /// Where an address really is, and how much of a transfer is made.
    fn resolve(&mut self, wave: u64, lane: u32, space: u64, address: u64, size: usize) -> Answer<(Address, usize)> {
        if wave != 0 || space != GLOBAL {
            ensure(wave != 0, Status::InvalidArgument)?;
            ensure((lane as usize) < self.stopped(wave)?.width, Status::InvalidLane)?;
        }
        if size as u64 > SETTINGS.longest_transfer {
            hardship("a transfer was cut short");
        }
        let (space, offset) = match (space, address >> 32) {
            (SHARED, _) => (Space::Shared, address),
            (PRIVATE, _) => (Space::Private, address),
            (GENERIC, SHARED_APERTURE) => (Space::Shared, address & 0xffff_ffff),
            (GENERIC, PRIVATE_APERTURE) => (Space::Private, address & 0xffff_ffff),
            (GENERIC | GLOBAL, _) => (Space::Global, address),
            _ => return Err(Status::InvalidHandle),
        };
        Ok((Address { space, offset }, size.min(SETTINGS.longest_transfer as usize)))
    }

    pub fn read(&mut self, wave: u64, lane: u32, space: u64, address: u64, into: &mut [u8]) -> Answer<usize> {
        ensure(!SETTINGS.refuses_reads || space == GLOBAL, Status::Generic)?;
        let (address, size) = self.resolve(wave, lane, space, address, into.len())?;
        let into = &mut into[..size];
        match (address.space, self.tables.waves.get(&wave).and_then(|wave| wave.saved.as_ref())) {
            (Space::Global, _) => self.read_global(address.offset, into),
            (Space::Shared, Some(saved)) => copy_part(&saved.shared, address.offset, into),
            (_, Some(saved)) => copy_part(&saved.stacks[lane as usize], address.offset, into),
            (_, None) => copy_part(&self.read_own(wave, Lane(lane as u8), address, size), 0, into),
        }
    }

    /// As much as there is.
    fn read_own(&self, wave: u64, lane: Lane, address: Address, size: usize) -> Vec<u8> {
        let machine = self.gpu.machine();
        let read = |offset, size| machine.read_bytes(WaveId(wave), lane, address.plus(offset), size);
        read(0, size).unwrap_or_else(|_| (0..size as u64).map_while(|offset| read(offset, 1).ok()).flatten().collect())
    }

    pub fn write(&mut self, wave: u64, lane: u32, space: u64, address: u64, bytes: &[u8]) -> Answer<usize> {
        self.thawed()?;
        let (address, size) = self.resolve(wave, lane, space, address, bytes.len())?;
        if address.space == Space::Global {
            return self.write_global(address.offset, &bytes[..size]);
        }
        let written = self.gpu.machine().write_memory(WaveId(wave), Lane(lane as u8), address, &bytes[..size]);
        written.map(|()| size).map_err(|_| Status::MemoryAccess)
    }

    pub fn dump(&mut self) -> Answer<Vec<u8>> {
        ensure(self.client()?.is_frozen, Status::NotFrozen)?;
        let mut waves = self.tables.waves.clone();
        for (&id, wave) in &mut waves {
            ensure(wave.displaced.is_none(), Status::AlreadyDisplaced)?;
            let from_start = |lane, space, size| self.read_own(id, Lane(lane), Address { space, offset: 0 }, size);
            let stacks = (0..32).map(|lane| from_start(lane, Space::Private, SAVED_STACK)).collect();
            let shared = from_start(0, Space::Shared, self.tables.dispatches[&wave.dispatch].shared_size as usize);
            let mut machine = self.gpu.machine();
            let file = machine.register_file(WaveId(id)).ok_or(Status::WaveGone)?;
            let vectors = file.vectors.iter().map(|row| row.to_vec()).collect();
            wave.saved = Some(Saved { scalars: file.scalars.to_vec(), vectors, stacks, shared });
            (wave.motion, wave.is_seen_stopped) = (Motion::Stopped, true);
        }
        let (machine, Tables { dispatches, code_objects, .. }) = (self.gpu.machine(), &self.tables);
        let mut listing = std::collections::BTreeMap::new();
        for entry in dispatches.values().map(|dispatch| dispatch.entry) {
            let words = (1..).map(|back| Pc(entry - 4 * back));
            let start = words.take_while(|&pc| machine.disassemble(pc..pc).is_ok()).last().unwrap_or(Pc(entry));
            let all = machine.disassemble(start..Pc(u64::MAX)).unwrap();
            listing.extend(all.into_iter().map(|it| (it.pc.0, (it.bytes, it.text))));
        }
        let tables = Tables { waves, dispatches: dispatches.clone(), code_objects: code_objects.clone(), listing };
        Ok(serde_json::to_vec(&tables).unwrap())
    }

    pub fn load_dump(&mut self, state: &[u8]) -> Answer {
        self.tables = serde_json::from_slice(state).map_err(|_| Status::NotSupported)?;
        let odd = self.tables.waves.extract_if(.., |_, wave| SETTINGS.widens_dumps && wave.index % 2 == 1);
        for (id, upper) in odd.collect::<Vec<_>>() {
            let wave = self.wave(id - 1)?;
            let (lower, upper) = (wave.saved.as_mut().unwrap(), upper.saved.unwrap());
            lower.scalars[EXEC + 1] = upper.scalars[EXEC];
            lower.vectors.iter_mut().zip(upper.vectors).for_each(|(row, more)| row.extend(more));
            lower.stacks.extend(upper.stacks);
            (wave.width, wave.index) = (64, wave.index / 2);
        }
        Ok(())
    }
}

fn copy_part(memory: &[u8], offset: u64, into: &mut [u8]) -> Answer<usize> {
    let rest = memory.get(offset as usize..).filter(|rest| !rest.is_empty()).ok_or(Status::MemoryAccess)?;
    let size = rest.len().min(into.len());
    into[..size].copy_from_slice(&rest[..size]);
    Ok(size)
}
