//! The system calls, and all the `unsafe` of this crate.

pub mod doorbell;
pub mod exec;
pub mod notify;
pub mod ptrace;

use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::Mmap;

pub fn map_file(path: &Path) -> io::Result<Mmap> {
    // Opening a pipe would block, and opening a device may have effects.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // SAFETY: the bytes are only parsed, with bounds checks. Linkers replace a file and do not cut it short.
    unsafe { Mmap::map(&File::open(path)?) }
}
