//! A process's memory as it really is, traps included.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::unix::fs::FileExt;

use lanescope_target::Unavailable;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

pub const PAGE_SIZE: u64 = 4096;

/// One address space. It does not follow an exec.
pub struct Memory {
    /// Writes go through this file, which can patch read-only code. Reads do not: it shows guard pages as zeros.
    file: File,
    /// Any live thread. A leader that has exited has no memory.
    pub thread: Pid,
}

impl Memory {
    pub fn open(thread: Pid) -> io::Result<Self> {
        Ok(Self { file: File::options().read(true).write(true).open(format!("/proc/{thread}/mem"))?, thread })
    }

    /// Reads up to the first page that cannot be read, and returns how many bytes that gave.
    pub fn read_some(&self, address: u64, bytes: &mut [u8]) -> usize {
        let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
        match process_vm_readv(self.thread, &mut [IoSliceMut::new(bytes)], &[remote]) {
            // The thread has only just exited.
            Err(nix::Error::ESRCH) => self.file.read_at(bytes, address).unwrap_or(0),
            result => result.unwrap_or(0),
        }
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Unavailable> {
        whole(address, self.read_some(address, bytes), bytes.len())
    }

    pub fn byte(&self, address: u64) -> Option<u8> {
        let mut byte = [0];
        self.file.read_exact_at(&mut byte, address).ok().map(|()| byte[0])
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Unavailable> {
        self.file.write_all_at(bytes, address).map_err(|_| Unavailable::Memory(address))
    }
}

/// Fails, at the first missing byte, unless a read at `address` gave all that was wanted.
pub fn whole(address: u64, count: usize, wanted: usize) -> Result<(), Unavailable> {
    if count == wanted { Ok(()) } else { Err(Unavailable::Memory(address.wrapping_add(count as u64))) }
}
