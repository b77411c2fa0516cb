//! An ELF image: its extent, sections and symbols, and the file that its debug info was moved to.

mod dynamic;
mod relocate;
mod separate;
mod symbols;
mod zebin;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use object::read::elf::{ElfFile64, ElfSection64, FileHeader, ProgramHeader, SectionHeader};
use object::{CompressionFormat, LittleEndian, Object, ObjectKind, ObjectSection, SectionKind, elf};

use parking_lot::Mutex;

use crate::bytes::{self, Slice};
use crate::error::Warnings;
use crate::symbol_table::SymbolTable;

type File<'a> = ElfFile64<'a, LittleEndian>;
type Section<'a, 'file> = ElfSection64<'a, 'file, LittleEndian>;

/// A compressed section that claims to be larger is damaged.
const MAX_SECTION_SIZE: u64 = 8 << 30;

/// Intel's GPUs: a zebin, and one kernel in the format before it, whose code is at address 0.
const EM_ZEBIN: elf::Machine = elf::Machine(205);
const EM_INTEL_KERNEL: elf::Machine = elf::Machine(182);

pub(crate) struct Elf {
    bytes: Slice,
    path: Option<PathBuf>,
    pub warnings: Arc<Warnings>,
    pub machine: elf::Machine,
    /// Sorted, as is `code`.
    mapped: Vec<Range<u64>>,
    code: Vec<Range<u64>>,
    /// Those that have been asked for, since some had to be decompressed.
    sections: Mutex<HashMap<String, Slice>>,
    symbols: OnceLock<SymbolTable>,
    dynamic: OnceLock<dynamic::Slots>,
    separate: OnceLock<Option<Box<Elf>>>,
}

impl Elf {
    pub fn parse(bytes: Slice, path: Option<PathBuf>, warnings: Arc<Warnings>) -> object::Result<Self> {
        let file = File::parse(bytes.bytes())?;
        let machine = file.elf_header().e_machine(LittleEndian);
        // Address 0 is that of a function that was discarded, or that is not loaded yet.
        let sections = |flag| {
            let flagged =
                file.sections().filter(|section| section.elf_section_header().sh_flags(LittleEndian).contains(flag));
            let spans = flagged.map(|section| span(section.address(), section.size()));
            sorted(spans.filter(|range| range.start != 0 || machine == EM_INTEL_KERNEL))
        };
        let segments = |flag| {
            let loads =
                file.elf_program_headers().iter().filter(|segment| segment.p_type(LittleEndian) == elf::PT_LOAD);
            let flagged = loads.filter(|segment| segment.p_flags(LittleEndian).contains(flag));
            sorted(flagged.map(|segment| span(segment.p_vaddr(LittleEndian), segment.p_memsz(LittleEndian))))
        };
        let has_sections = file.sections().next().is_some();
        let code = if has_sections { sections(elf::SHF_EXECINSTR) } else { segments(elf::PF_X) };
        let mapped = match file.kind() {
            _ if machine == elf::EM_CUDA => code.clone(),
            _ if machine == EM_ZEBIN || machine == EM_INTEL_KERNEL => sections(elf::SHF_ALLOC),
            // Code from a JIT compiler, which puts the address of each section in its header.
            ObjectKind::Relocatable => sections(elf::SHF_ALLOC),
            _ => vec![hull(&segments(elf::PF_R))],
        };
        let (sections, symbols, dynamic, separate) = Default::default();
        Ok(Self { bytes, path, warnings, machine, mapped, code, sections, symbols, dynamic, separate })
    }

    /// Reads only the headers.
    fn file(&self) -> Option<File<'_>> {
        File::parse(self.bytes.bytes()).ok()
    }

    fn is_cubin(&self) -> bool {
        self.machine == elf::EM_CUDA
    }

    pub fn is_intel(&self) -> bool {
        self.machine == EM_ZEBIN || self.machine == EM_INTEL_KERNEL
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// What the image itself has at an address.
    pub fn bytes_at(&self, address: u64, size: u64) -> Option<&[u8]> {
        let file = self.file()?;
        file.sections()
            .filter(|section| section.address() != 0 || section.kind() == SectionKind::Text && self.is_code(0))
            .find_map(|section| section.data_range(address, size).ok()?)
    }

    pub fn extent(&self) -> Range<u64> {
        hull(&self.mapped)
    }

    pub fn contains(&self, address: u64) -> bool {
        holds(&self.mapped, address)
    }

    pub fn is_code(&self, address: u64) -> bool {
        holds(&self.code, address)
    }

    pub fn starts_code(&self, address: u64) -> bool {
        self.code.binary_search_by_key(&address, |range| range.start).is_ok()
    }

    pub fn section_address(&self, name: &str) -> Option<u64> {
        Some(self.file()?.section_by_name(name)?.address())
    }

    pub fn has_section(&self, name: &str) -> bool {
        let has_bytes = |file: File<'_>| file.section_by_name(name)?.file_range().filter(|&(_, size)| size > 0);
        self.file().and_then(has_bytes).is_some()
    }

    pub fn is_compressed(&self, name: &str) -> bool {
        let format = |file: File<'_>| Some(file.section_by_name(name)?.compressed_file_range().ok()?.format);
        self.file().and_then(format).is_some_and(|format| format != CompressionFormat::None)
    }

    /// Decompressed and relocated. Empty if there is no such section.
    pub fn section(&self, name: &str) -> Slice {
        if let Some(known) = self.sections.lock().get(name) {
            return known.clone();
        }
        let contents = |file: File<'_>| self.warnings.check(name, self.contents(&file, &file.section_by_name(name)?));
        let found = self.file().and_then(contents).unwrap_or_else(bytes::empty);
        self.sections.lock().entry(name.to_owned()).or_insert(found).clone()
    }

    fn contents<'a>(&self, file: &File<'a>, section: &Section<'a, '_>) -> Result<Slice, Box<dyn std::error::Error>> {
        let (stored, range) = (section.compressed_data()?, section.compressed_file_range()?);
        if stored.uncompressed_size > MAX_SECTION_SIZE {
            return Err("it claims to be over 8 GiB".into());
        }
        let mut contents = stored.decompress()?;
        // The driver has relocated a cubin, and left its relocations in it.
        if file.kind() == ObjectKind::Relocatable && !self.is_cubin() {
            relocate::apply(file, section, &mut contents);
        } else if self.machine == EM_ZEBIN && section.relocations().next().is_some() {
            zebin::relocate_again(file, section, &mut contents);
        }
        Ok(match contents {
            Cow::Borrowed(found) if stored.format == CompressionFormat::None && !found.is_empty() => {
                self.bytes.range(range.offset as usize..range.offset as usize + found.len())
            }
            contents => bytes::owned(contents.into_owned()),
        })
    }
}

fn span(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}

fn sorted(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges
}

fn hull(sorted: &[Range<u64>]) -> Range<u64> {
    sorted.first().map_or(0, |range| range.start)..sorted.iter().map(|range| range.end).max().unwrap_or(0)
}

fn holds(sorted: &[Range<u64>], address: u64) -> bool {
    sorted[..sorted.partition_point(|range| range.start <= address)].last().is_some_and(|range| address < range.end)
}
