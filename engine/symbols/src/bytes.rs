//! Shared bytes, mapped from a file or held in memory.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use gimli::{CloneStableDeref, EndianReader, LittleEndian, StableDeref};
use memmap2::Mmap;

/// A part of an image that keeps the image alive.
pub(crate) type Slice = EndianReader<LittleEndian, Bytes>;

#[derive(Clone, Debug)]
pub(crate) enum Bytes {
    Mapped(Arc<Mmap>),
    Shared(Arc<[u8]>),
    Owned(Arc<Vec<u8>>),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Shared(bytes) => bytes,
            Self::Owned(bytes) => bytes,
        }
    }
}

// SAFETY: each variant's bytes lie behind an `Arc` and are never changed, so a move leaves them where they are.
unsafe impl StableDeref for Bytes {}
// SAFETY: a clone shares that `Arc`.
unsafe impl CloneStableDeref for Bytes {}

pub(crate) fn map(path: &Path) -> io::Result<Slice> {
    // Opening a FIFO would block.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // SAFETY: linkers and package managers replace a binary and do not rewrite it. The program that is being debugged
    // has the same file mapped, and relies on the same.
    let mapping = unsafe { Mmap::map(&File::open(path)?) }?;
    Ok(Slice::new(Bytes::Mapped(Arc::new(mapping)), LittleEndian))
}

pub(crate) fn shared(bytes: Arc<[u8]>) -> Slice {
    Slice::new(Bytes::Shared(bytes), LittleEndian)
}

pub(crate) fn owned(bytes: Vec<u8>) -> Slice {
    Slice::new(Bytes::Owned(Arc::new(bytes)), LittleEndian)
}

pub(crate) fn empty() -> Slice {
    owned(Vec::new())
}
