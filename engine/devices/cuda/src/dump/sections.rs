//! The section table of a core dump, indexed once.
//!
//! A dump is a tree: a section names its parent table and the row in it. A full GPU gives 846,000 sections, and a
//! damaged file must still yield the whole ones, so the table is read here and not by a general ELF library.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use lanescope_target::{Error, Result};
use memmap2::Mmap;

use crate::bytes::{Record, slice};

const HEADER_SIZE: usize = 64;
const FIRST_KIND: u32 = 0x8000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ManagedMemory = 1,
    GlobalMemory = 2,
    LocalMemory = 3,
    SharedMemory = 4,
    Registers = 5,
    Image = 7,
    Backtrace = 8,
    Devices = 9,
    Contexts = 10,
    Multiprocessors = 11,
    Grids = 12,
    Blocks = 13,
    Warps = 14,
    Lanes = 15,
    Modules = 16,
    Predicates = 17,
    Parameters = 18,
    UniformRegisters = 19,
    UniformPredicates = 20,
}

/// What each kind of section is called in a report of damage, from kind 1.
const CONTENTS: [&str; 20] = [
    "managed memory",
    "global memory",
    "local memory",
    "shared memory",
    "registers",
    "unrelocated code",
    "code",
    "call stacks",
    "devices",
    "contexts",
    "multiprocessors",
    "grids",
    "blocks",
    "warps",
    "threads",
    "modules",
    "predicates",
    "kernel parameters",
    "uniform registers",
    "uniform predicates",
];

/// A row of a table, as the parent of other sections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    table: u32,
    index: u32,
}

impl Row {
    /// The parent of the sections that have none.
    pub const ROOT: Self = Self { table: 0, index: 0 };
}

#[derive(Clone, Copy)]
pub struct Section<'a> {
    number: u32,
    row_size: usize,
    pub address: u64,
    pub data: &'a [u8],
}

impl<'a> Section<'a> {
    pub fn rows(self) -> impl Iterator<Item = (Row, Record<'a>)> {
        let size = if self.row_size < 8 { usize::MAX } else { self.row_size };
        (0..)
            .zip(self.data.chunks_exact(size))
            .map(move |(index, row)| (Row { table: self.number, index }, Record(row)))
    }
}

pub struct Sections {
    file: Mmap,
    table: usize,
    names: u32,
    /// Parent, kind and number of each whole section, sorted.
    index: Vec<(Row, u32, u32)>,
    /// What is wrong with the file, in sentences.
    pub damage: Vec<String>,
    /// Whether a block of global memory is among the damage.
    pub lost_memory: bool,
}

pub fn has_dump_header(bytes: &[u8]) -> bool {
    const CORE: u16 = 4;
    const CUDA: u16 = 190;
    bytes.starts_with(b"\x7fELF\x02\x01") && Record(bytes).u16(16) == CORE && Record(bytes).u16(18) == CUDA
}

impl Sections {
    pub fn open(path: &Path) -> Result<Self> {
        let refuse = |why: &str| Error::Failed(format!("cannot open the core dump {}: {why}", path.display()));
        if path.exists() && !path.is_file() {
            return Err(refuse("it is not a regular file"));
        }
        let file = File::open(path).map_err(|error| refuse(&error.to_string()))?;
        // SAFETY: the mapping is only read, through checked slices. As with any mapped file, it must not be cut short
        // while it is open.
        let file = unsafe { Mmap::map(&file) }.map_err(|error| refuse(&error.to_string()))?;
        if [b"\x1f\x8b".as_slice(), b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"].iter().any(|magic| file.starts_with(magic)) {
            return Err(refuse("it is compressed; unpack it first"));
        }
        if !has_dump_header(&file) {
            return Err(refuse(
                "it is not a Linux core file or a GPU's dump; CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 makes CUDA write one",
            ));
        }
        let header = Record(&file);
        let table = usize::try_from(header.u64(40)).unwrap_or(usize::MAX);
        let present = if table == 0 { 0 } else { file.len().saturating_sub(table) / HEADER_SIZE };
        if present == 0 {
            return Err(refuse(
                "it is truncated, and the table that says what its bytes are comes last. \
                 Check the disk's free space, and let the program finish writing",
            ));
        }
        // Counts that do not fit the file's header are kept in the first section's.
        let first = Record(&file[table..]);
        let count = if header.u16(60) == 0 { first.u64(32) } else { header.u16(60).into() };
        let names = if header.u16(62) == 0xffff { first.u32(40) } else { header.u16(62).into() };
        let mut sections = Self { file, table, names, index: Vec::new(), damage: Vec::new(), lost_memory: false };
        if count > present as u64 {
            let lost = count - present as u64;
            sections.damage.push(format!("It is truncated: the last {lost} of its {count} sections are lost."));
        }
        sections.build_index(u32::try_from(count.min(present as u64)).unwrap_or(u32::MAX));
        Ok(sections)
    }

    fn build_index(&mut self, count: u32) {
        let mut broken = BTreeMap::new();
        let mut index = Vec::with_capacity(count as usize);
        for number in 1..count {
            let header = self.header(number);
            let Some(kind) = header.u32(4).checked_sub(FIRST_KIND) else { continue };
            if self.section(number).is_some() {
                index.push((Row { table: header.u32(40), index: header.u32(44) }, kind, number));
            } else if let Some(contents) = CONTENTS.get((kind as usize).wrapping_sub(1)) {
                *broken.entry(*contents).or_insert(0) += 1;
                self.lost_memory |= kind <= Kind::GlobalMemory as u32;
            }
        }
        index.sort();
        self.index = index;
        let report = |(contents, count)| format!("Sections of {contents} that lie outside the file: {count}.");
        self.damage.extend(broken.into_iter().map(report));
    }

    fn header(&self, number: u32) -> Record<'_> {
        let offset = self.table as u64 + u64::from(number) * HEADER_SIZE as u64;
        Record(slice(&self.file, offset, HEADER_SIZE as u64).unwrap_or_default())
    }

    fn section(&self, number: u32) -> Option<Section<'_>> {
        let header = self.header(number);
        let data = slice(&self.file, header.u64(24), header.u64(32))?;
        Some(Section { number, row_size: header.u64(56) as usize, address: header.u64(16), data })
    }

    pub fn all(&self, parent: Row, kind: Kind) -> impl Iterator<Item = Section<'_>> {
        let key = (parent, kind as u32);
        let first = self.index.partition_point(|&(parent, kind, _)| (parent, kind) < key);
        let matches = self.index[first..].iter().take_while(move |&&(parent, kind, _)| (parent, kind) == key);
        matches.filter_map(|&(_, _, number)| self.section(number))
    }

    pub fn child(&self, parent: Row, kind: Kind) -> Option<Section<'_>> {
        self.all(parent, kind).next()
    }

    pub fn rows(&self, parent: Row, kind: Kind) -> impl Iterator<Item = (Row, Record<'_>)> {
        self.child(parent, kind).into_iter().flat_map(Section::rows)
    }

    pub fn file_size(&self) -> usize {
        self.file.len()
    }

    pub fn text(&self, offset: u64) -> String {
        self.section(self.names).map(|names| Record(names.data).text(offset as usize)).unwrap_or_default()
    }
}
