//! The kernels that a program's file holds.

use std::collections::BTreeSet;
use std::io::Read;

use lanescope_symbols::{DebugLevel, Module};
use lanescope_target::{Image, ImageData, ModuleId, Pc};
use object::{Object, ObjectSection};

const BUNDLE: &str = "__CLANG_OFFLOAD_BUNDLE__";
const SPIRV_MAGIC: u64 = 0x0723_0203;
const FATBIN_MAGIC: u64 = 0xba55_ed50;
const ZSTD_MAGIC: u64 = 0xfd2f_b528;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
/// A library such as cuBLAS has thousands, and the first tell as much.
const MAX_OPENED_IMAGES: usize = 64;
/// A damaged module can claim any extent.
const MAX_SAMPLED_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Spirv,
    Cuda,
    Hip,
}

pub struct DeviceCode {
    pub kind: Kind,
    pub architectures: BTreeSet<String>,
    /// The best of any image, since a toolchain adds images of its own with none. `None` if none could be read.
    pub debug_level: Option<DebugLevel>,
    pub is_optimized: Option<bool>,
    opened: usize,
}

impl DeviceCode {
    pub fn of(file: &object::File) -> Vec<Self> {
        let read = |section: object::Section| {
            let (name, bytes) = (section.name().ok()?, section.data().ok()?);
            Some(match name {
                ".nv_fatbin" => Self::new(Kind::Cuda).with(|code| code.read_fatbins(bytes)),
                ".hip_fatbin" => Self::new(Kind::Hip).with(|code| code.read_bundle(bytes)),
                _ => {
                    let target = name.strip_prefix(BUNDLE)?.split_once('-')?.1;
                    let mut code = Self::new(Kind::Spirv).with(|code| code.read_spirv_section(bytes));
                    code.architectures.insert(target.to_owned());
                    code
                }
            })
        };
        file.sections().filter_map(read).collect()
    }

    fn new(kind: Kind) -> Self {
        Self { kind, architectures: BTreeSet::new(), debug_level: None, is_optimized: None, opened: 0 }
    }

    /// What was read before any damage is kept.
    fn with(mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> Self {
        read(&mut self);
        self
    }

    fn may_open(&mut self) -> bool {
        self.opened += 1;
        self.opened <= MAX_OPENED_IMAGES
    }

    fn note(&mut self, level: DebugLevel, is_optimized: Option<bool>) {
        if self.debug_level.is_none_or(|best| level as u8 > best as u8) {
            (self.debug_level, self.is_optimized) = (Some(level), is_optimized);
        }
    }

    /// OpenMP wraps its modules in an ELF file, and SYCL lays them end to end.
    fn read_spirv_section(&mut self, mut bytes: &[u8]) -> Option<()> {
        if let Ok(wrapper) = object::File::parse(bytes) {
            wrapper.sections().flat_map(|section| section.data()).for_each(|module| self.read_spirv(module));
            return Some(());
        }
        loop {
            let start = (0..bytes.len()).step_by(4).find(|at| number(bytes, *at, 4) == Some(SPIRV_MAGIC))?;
            let mut end = start + 20;
            while let Some(word @ 0x1_0000..) = number(bytes, end, 4).filter(|word| *word != SPIRV_MAGIC) {
                end += 4 * (word >> 16) as usize;
            }
            self.read_spirv(bytes.get(start..end)?);
            bytes = &bytes[end..];
        }
    }

    fn read_spirv(&mut self, bytes: &[u8]) {
        if number(bytes, 0, 4) == Some(SPIRV_MAGIC) {
            self.read_module(ImageData::Spirv(bytes.into()));
        }
    }

    fn read_module(&mut self, data: ImageData) {
        if self.may_open()
            && let Ok(module) = load(data)
        {
            let level = module.debug_level();
            self.note(level, (level != DebugLevel::None).then(|| is_mostly_optimized(&module)));
        }
    }

    fn read_fatbins(&mut self, mut bytes: &[u8]) -> Option<()> {
        while number(bytes, 0, 4)? == FATBIN_MAGIC {
            let (mut entries, rest) = split(bytes, number(bytes, 6, 2)?, number(bytes, 8, 8)?)?;
            while !entries.is_empty() {
                let (payload, later) = split(entries, number(entries, 4, 4)?, number(entries, 8, 8)?)?;
                let (is_cubin, version) = (number(entries, 0, 2)? == 2, number(entries, 28, 4)?);
                self.architectures.insert(format!("{}_{version}", if is_cubin { "sm" } else { "compute" }));
                if is_cubin && self.may_open() {
                    // Full debug info comes only with -G, which turns optimisation off.
                    let level = unpacked(payload).and_then(|cubin| level_by_sections(&cubin));
                    level.into_iter().for_each(|level| self.note(level, Some(level != DebugLevel::Full)));
                }
                entries = later;
            }
            bytes = rest;
        }
        Some(())
    }

    fn read_bundle(&mut self, bytes: &[u8]) -> Option<()> {
        let bytes = if bytes.starts_with(b"CCOB") { &unpacked(bytes.get(32..)?)? } else { bytes };
        let mut table = bytes.strip_prefix(BUNDLE.as_bytes())?.get(8..)?;
        for _ in 0..number(bytes, BUNDLE.len(), 8)? {
            let (name, rest) = split(table, 24, number(table, 16, 8)?)?;
            if let Some((_, architecture)) = String::from_utf8_lossy(name).split_once("amdhsa--") {
                self.architectures.insert(architecture.to_owned());
                let (object, _) = split(bytes, number(table, 0, 8)?, number(table, 8, 8)?)?;
                self.read_module(ImageData::Elf(object.into()));
            }
            table = rest;
        }
        Some(())
    }
}

pub fn load(data: ImageData) -> Result<Module, lanescope_symbols::Error> {
    Module::load(&Image { id: ModuleId(1), name: "the program".to_owned(), base: 0, data, sources: Vec::new() })
}

/// Library functions that were linked in are optimised whatever the program's flags.
fn is_mostly_optimized(module: &Module) -> bool {
    let (range, mut balance) = (module.range(), 0);
    let mut pc = range.start;
    while pc < range.end.min(Pc(range.start.0.saturating_add(MAX_SAMPLED_BYTES))) {
        let function = module.function_at(pc);
        if function.as_ref().is_some_and(|function| module.line_span(function.body).is_some()) {
            balance += if module.optimized(pc) { 1 } else { -1 };
        }
        pc = Pc(function.map_or(0, |function| function.range.end.0).max(pc.0.saturating_add(4)));
    }
    balance > 0
}

fn level_by_sections(elf: &[u8]) -> Option<DebugLevel> {
    let elf = object::File::parse(elf).ok()?;
    let levels = [(".debug_info", DebugLevel::Full), (".debug_line", DebugLevel::Lines)];
    let found =
        levels.into_iter().find(|(name, _)| elf.section_by_name(name).is_some_and(|section| section.size() > 0));
    Some(found.map_or(DebugLevel::None, |(_, level)| level))
}

fn unpacked(bytes: &[u8]) -> Option<Vec<u8>> {
    if number(bytes, 0, 4)? != ZSTD_MAGIC {
        return Some(bytes.to_vec());
    }
    let mut plain = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(bytes).ok()?.take(MAX_UNPACKED_BYTES).read_to_end(&mut plain).ok()?;
    Some(plain)
}

fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    Some(bytes.get(at..)?.get(..size)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

/// The `size` bytes after a header, and what follows them. An empty header would let a damaged file hold us for ever.
fn split(bytes: &[u8], header: u64, size: u64) -> Option<(&[u8], &[u8])> {
    bytes.get(header as usize..).filter(|_| header > 0)?.split_at_checked(size as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fatbin_entry(kind: u8, header: u8, version: u8) -> [u8; 72] {
        let mut entry = [0; 72];
        (entry[0], entry[4], entry[8], entry[28]) = (kind, header, 8, version);
        entry
    }

    fn architectures(entries: &[[u8; 72]], length: usize) -> Vec<String> {
        let entries = entries.concat();
        let header = [0x0010_0001 << 32 | FATBIN_MAGIC, entries.len() as u64].map(u64::to_le_bytes).concat();
        let bytes = [header, entries].concat();
        let code = DeviceCode::new(Kind::Cuda).with(|code| code.read_fatbins(&bytes[..length.min(bytes.len())]));
        assert!(code.debug_level.is_none(), "these images are not ELF, so nothing is known of them");
        code.architectures.into_iter().collect()
    }

    #[test]
    fn a_fatbin_names_its_machine_code_and_its_ptx() {
        assert_eq!(architectures(&[fatbin_entry(2, 64, 90), fatbin_entry(1, 64, 80)], 999), ["compute_80", "sm_90"]);
    }

    #[test]
    fn a_damaged_fatbin_is_read_up_to_the_damage() {
        assert_eq!(architectures(&[fatbin_entry(2, 64, 90), fatbin_entry(2, 0, 80)], 999), ["sm_90"]);
        assert!((0..88).all(|length| architectures(&[fatbin_entry(2, 64, 90)], length).is_empty()));
    }
}
