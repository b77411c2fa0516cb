//! Memory files and their mappings.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};

use lanescope_link::Span;

use super::check;

/// The seal lets the debugger map the file with no fear of a bus error.
pub fn sealed_memory_file(size: u64) -> io::Result<File> {
    // Growing a file past this limit raises a signal that would end the program.
    if size > file_size_limit()? {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is a C string, and the new descriptor has no other owner.
    let file = unsafe { File::from_raw_fd(check(libc::memfd_create(c"lanescope-gpu".as_ptr(), flags))?) };
    file.set_len(size)?;
    // SAFETY: this command takes an integer.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SHRINK | libc::F_SEAL_SEAL) })?;
    Ok(file)
}

fn file_size_limit() -> io::Result<u64> {
    let mut limit = MaybeUninit::uninit();
    // SAFETY: `limit` has room for the answer, and is read only after a success.
    unsafe {
        check(libc::getrlimit(libc::RLIMIT_FSIZE, limit.as_mut_ptr()))?;
        Ok(limit.assume_init().rlim_cur)
    }
}

pub struct Mapping(Span);

impl Mapping {
    pub fn new(file: BorrowedFd<'_>, size: u64) -> io::Result<Self> {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_NORESERVE);
        // SAFETY: the kernel picks addresses that nothing uses.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), size as usize, access, flags, file.as_raw_fd(), 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the advice changes no contents. Without it a core dump would commit every untouched page.
        unsafe { libc::madvise(start, size as usize, libc::MADV_DONTDUMP) };
        Ok(Self(Span { address: start as u64, size }))
    }

    pub fn span(&self) -> Span {
        self.0
    }

    /// Leaves it mapped for the life of the process.
    pub fn keep(self) -> Span {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no address in a mapping is handed out before it is kept.
        unsafe { libc::munmap(self.0.address as *mut _, self.0.size as usize) };
    }
}

/// Gives the pages of a part of an arena back to the system. They then read as zeros.
pub fn discard(span: Span) {
    // SAFETY: the pages stay mapped, and no Rust value lives in an arena.
    unsafe { libc::madvise(span.address as *mut _, span.size as usize, libc::MADV_REMOVE) };
}

pub fn physical_memory() -> u64 {
    // SAFETY: these calls have no preconditions.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as u64 * libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// For bytes whose extent is only claimed, as by the header of a file that the program has read.
pub fn read_if_mapped(address: u64, size: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    let to = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let from = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: `to` is the buffer, and the kernel checks `from`.
    let count = unsafe { libc::process_vm_readv(libc::getpid(), &raw const to, 1, &raw const from, 1, 0) };
    (count == bytes.len() as isize).then_some(bytes)
}
