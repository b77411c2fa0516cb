//! What the driver needs from Linux and its C library.

mod memory;
mod per_process;
mod stack;

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};

pub use memory::{Mapping, discard, physical_memory, read_if_mapped, sealed_memory_file};
pub use per_process::PerProcess;
pub use stack::{call_stack, file_holding, library_folder};

/// Tells an open file from another that has since been given its descriptor.
#[derive(PartialEq, Eq)]
pub struct FileIdentity(u64, u64);

impl FileIdentity {
    pub fn of(file: BorrowedFd<'_>) -> io::Result<Self> {
        let mut status = MaybeUninit::uninit();
        // SAFETY: `status` has room for the answer, and is read only after a success.
        unsafe {
            check(libc::fstat(file.as_raw_fd(), status.as_mut_ptr()))?;
            let status = status.assume_init();
            Ok(Self(status.st_dev, status.st_ino))
        }
    }
}

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn thread() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { libc::pthread_self() }
}

/// The monotonic clock, which serves as the device's too.
pub fn nanoseconds() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Writes through the C library, so that the text keeps its place among what the program has printed.
pub fn print(text: &str) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `stdout` is the C library's stream, which locks itself, and `text` is valid for its length.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}

/// A thread that `action` spawns inherits the mask. Faults stay unblocked, so that the program's handlers see them.
pub fn with_signals_blocked<T>(action: impl FnOnce() -> T) -> T {
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled by one call before another reads it.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP] {
            libc::sigdelset(blocked.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        result
    }
}
