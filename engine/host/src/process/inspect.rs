//! Reading registers and memory.

use std::cell::RefCell;

use lanescope_target::{
    Address, Allocation, CallStack, Column, Error, Inspect, LaneMask, Register, Result, Space, Unavailable, WaveId,
};
use libc::user_regs_struct;
use nix::unistd::Pid;

use super::Process;
use crate::columns::{memory_column, register_column};
use crate::os::ptrace;
use crate::registers::Source;
use crate::x86::MAX_INSTRUCTION;

/// Divides the page size, so a block is readable as a whole or not at all.
const BLOCK: usize = 512;

impl Process {
    /// A stopped thread and its general registers.
    pub(super) fn stopped(&self, wave: WaveId) -> Result<(Pid, user_regs_struct)> {
        let tid = i32::try_from(wave.0).map(Pid::from_raw).map_err(|_| Error::NoSuchWave)?;
        let thread = self.threads.get(&tid).ok_or(Error::NoSuchWave)?;
        let is_stopped = thread.motion.is_none() || thread.offspring.is_some();
        Ok((tid, thread.registers.filter(|_| is_stopped).ok_or(Error::Running)?))
    }

    /// Up to `size` of the program's own bytes: fewer where its memory ends.
    pub(super) fn code(&self, address: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        let count = self.read_some(address, &mut bytes);
        bytes.truncate(count);
        bytes
    }

    pub(super) fn read_some(&self, address: u64, bytes: &mut [u8]) -> usize {
        let count = self.memory.read_some(address, bytes);
        self.traps.hide(address, &mut bytes[..count]);
        count
    }

    pub(super) fn instruction_bytes(&self, address: u64) -> Vec<u8> {
        self.code(address, MAX_INSTRUCTION)
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Unavailable> {
        self.memory.read(address, bytes)?;
        self.traps.hide(address, bytes);
        Ok(())
    }
}

impl Source for (Pid, user_regs_struct) {
    fn general(&self) -> user_regs_struct {
        self.1
    }

    fn extended(&self) -> Result<Vec<u8>> {
        ptrace::extended_area(self.0).map_err(|_| Error::NoSuchWave)
    }

    fn shadow_stack_pointer(&self) -> Option<u64> {
        ptrace::shadow_stack_pointer(self.0)
    }
}

impl Inspect for Process {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        register_column(lanes, self.stopped(wave).and_then(|thread| self.catalogue.read(register, &thread)))
    }

    fn read_memory(&self, _: WaveId, lanes: LaneMask, _: Space, offsets: &[u64], size: usize) -> Column {
        memory_column(lanes, offsets, size, |address, bytes| self.read(address, bytes))
    }

    fn call_stacks(&self, _: WaveId) -> Option<Vec<CallStack>> {
        None
    }

    fn allocation(&self, _: Option<WaveId>, _: Address) -> Option<Allocation> {
        None
    }
}

/// The process as one judge sees it. The variables of a condition tend to lie together, so they share a read.
pub(super) struct AtTrap<'a> {
    process: &'a Process,
    block: RefCell<Option<(u64, [u8; BLOCK])>>,
}

impl<'a> AtTrap<'a> {
    pub fn new(process: &'a Process) -> Self {
        Self { process, block: RefCell::new(None) }
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Unavailable> {
        let offset = address as usize % BLOCK;
        if offset + bytes.len() > BLOCK {
            return self.process.read(address, bytes);
        }
        let start = address - offset as u64;
        let mut cached = self.block.borrow_mut();
        let block = match &*cached {
            Some((at, block)) if *at == start => block,
            _ => {
                let mut block = [0; BLOCK];
                self.process.read(start, &mut block).map_err(|_| Unavailable::Memory(address))?;
                &cached.insert((start, block)).1
            }
        };
        bytes.copy_from_slice(&block[offset..offset + bytes.len()]);
        Ok(())
    }
}

impl Inspect for AtTrap<'_> {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        self.process.read_register(wave, lanes, register)
    }

    fn read_memory(&self, _: WaveId, lanes: LaneMask, _: Space, offsets: &[u64], size: usize) -> Column {
        memory_column(lanes, offsets, size, |address, bytes| self.read(address, bytes))
    }

    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>> {
        self.process.call_stacks(wave)
    }

    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        self.process.allocation(wave, address)
    }
}
