//! The containers in which HIP programs keep their code objects, one for each processor.

use std::ops::Range;

use crate::MAX_MESSAGE;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
pub const ELF: &[u8] = b"\x7fELF";

const MAX_ENTRIES: u64 = 1 << 10;
const MAX_NAME: u64 = 1 << 10;

/// Gives so many bytes at an offset. A bundle in a program's memory has no size but the one that it states.
pub trait Source: Fn(u64, u64) -> Option<Vec<u8>> {
    fn number(&self, offset: u64, size: u64) -> Option<u64> {
        Some(self(offset, size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn starts_with(&self, magic: &[u8]) -> bool {
        (0..).zip(magic).all(|(offset, &byte)| self.number(offset, 1) == Some(byte.into()))
    }
}

impl<F: Fn(u64, u64) -> Option<Vec<u8>>> Source for F {}

/// The target and the place of each entry of a plain bundle.
pub fn entries(source: &impl Source) -> Option<Vec<(String, Range<u64>)>> {
    source.starts_with(PLAIN).then_some(())?;
    let mut at = PLAIN.len() as u64 + 8;
    let entry = |_| {
        let (start, size) = (source.number(at, 8)?, source.number(at + 8, 8)?);
        let name = source(at + 24, source.number(at + 16, 8).filter(|&length| length <= MAX_NAME)?)?;
        at += 24 + name.len() as u64;
        Some((String::from_utf8(name).ok()?, start..start.checked_add(size)?))
    };
    (0..source.number(PLAIN.len() as u64, 8).filter(|&count| count <= MAX_ENTRIES)?).map(entry).collect()
}

pub struct Compressed {
    pub is_zstd: bool,
    pub data: Range<u64>,
}

/// The first version does not state its size, and no compiler for gfx12 writes it.
pub fn compressed(source: &impl Source) -> Option<Compressed> {
    source.starts_with(COMPRESSED).then_some(())?;
    let width = match source.number(4, 2)? {
        2 => 4,
        3 => 8,
        _ => return None,
    };
    Some(Compressed { is_zstd: source.number(6, 2)? == 1, data: 16 + 2 * width..source.number(8, width)? })
}

/// The size of a bundle or a bare code object, if it is one and can be sent.
pub fn size(source: impl Source) -> Option<u64> {
    let size = if source.starts_with(ELF) {
        // Linkers put the section headers last.
        source.number(0x28, 8)?.checked_add(source.number(0x3a, 2)? * source.number(0x3c, 2)?)?
    } else if let Some(compressed) = compressed(&source) {
        compressed.data.end
    } else {
        entries(&source)?.into_iter().map(|(_, place)| place.end).max()?
    };
    (size < MAX_MESSAGE as u64).then_some(size)
}
