//! One loaded code object. Its instructions come from its file, so no trap shows in them.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use lanescope_target::{Error, Image, ImageData, ModuleId, Pc};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::function::Function;
use super::instruction::Instruction;
use super::uri::Uri;
use crate::api::{Handle, Process, View, query};

const MAX_SIZE: u64 = 1 << 31;
const WORD: usize = 4;
const LONGEST_INSTRUCTION: usize = 32;

/// The upper halves of the barrier instructions of gfx9 and gfx10, of gfx11, and of gfx12.
const BARRIER_OPCODES: [u16; 3] = [0xbf8a, 0xbfbd, 0xbf94];

struct Symbol {
    name: String,
    end: Pc,
    decoded: OnceCell<Function>,
}

pub struct CodeObject {
    pub image: Image,
    pub architecture: Handle,
    file: Arc<[u8]>,
    /// Where each section of code is loaded, and where the file has it.
    sections: Vec<(Range<u64>, usize)>,
    functions: BTreeMap<Pc, Symbol>,
    /// By each kernel's name, the shared memory that its own variables take.
    kernels: HashMap<String, u64>,
}

impl CodeObject {
    pub fn load(process: &Process, handle: Handle, uri: &str) -> Result<Self, Error> {
        let (name, file) = fetch(process, uri).map_err(Error::Failed)?;
        let base = process.get(handle, query::CODE_BIAS)?;
        let damaged = |error: object::Error| Error::Failed(format!("it is damaged: {error}"));
        let elf = ElfFile64::<LittleEndian>::parse(&*file).map_err(damaged)?;
        let architecture = process.architecture(elf.elf_header().e_flags.get(LittleEndian).0 & 0xff)?;
        let code = elf.sections().filter(|section| section.kind() == SectionKind::Text).filter_map(|section| {
            let (start, (offset, size)) = (base.wrapping_add(section.address()), section.file_range()?);
            section.data().ok().and(Some((start..start.checked_add(size)?, offset as usize)))
        });
        let (sections, mut functions, mut kernels) = (code.collect(), BTreeMap::new(), HashMap::new());
        for symbol in elf.dynamic_symbols().chain(elf.symbols()).filter(|symbol| symbol.size() > 0) {
            let (name, start) = (symbol.name().unwrap_or_default(), base.wrapping_add(symbol.address()));
            if symbol.kind() == SymbolKind::Text {
                let end = Pc(start.saturating_add(symbol.size()));
                functions.insert(Pc(start), Symbol { name: name.to_owned(), end, decoded: OnceCell::new() });
            } else if let Some(kernel) = name.strip_suffix(".kd") {
                let field = elf.sections().find_map(|section| section.data_range(symbol.address(), 4).ok()?);
                let size = field.and_then(|field| field.first_chunk()).map_or(0, |bytes| u32::from_le_bytes(*bytes));
                kernels.insert(kernel.to_owned(), size.into());
            }
        }
        let image =
            Image { id: ModuleId(handle.0), name, base, data: ImageData::Elf(file.clone()), sources: Vec::new() };
        Ok(Self { image, architecture, file, sections, functions, kernels })
    }

    /// From `pc` to the end of its section.
    pub fn bytes_from(&self, pc: Pc) -> Option<&[u8]> {
        let (span, offset) = self.sections.iter().find(|(span, _)| span.contains(&pc.0))?;
        self.file.get(offset + (pc.0 - span.start) as usize..offset + (span.end - span.start) as usize)
    }

    /// A word that is no instruction stands for itself.
    pub fn decode(&self, process: &Process, range: Range<Pc>) -> Vec<Instruction> {
        let decode = |pc: Pc| {
            let bytes = self.bytes_from(pc).filter(|_| pc < range.end)?;
            let decoded = process.disassemble(self.architecture, pc, &bytes[..bytes.len().min(LONGEST_INSTRUCTION)]);
            let (size, text) = decoded.unwrap_or_else(|_| (WORD, "(illegal instruction)".to_owned()));
            Some(Instruction::new(pc, bytes.get(..size.max(WORD))?.to_vec(), text))
        };
        std::iter::successors(decode(range.start), |previous| decode(previous.end())).collect()
    }

    pub fn function_at(&self, process: &Process, pc: Pc) -> Option<&Function> {
        let (&start, symbol) = self.functions.range(..=pc).next_back().filter(|(_, symbol)| pc < symbol.end)?;
        let is_kernel = self.kernels.contains_key(&symbol.name);
        Some(symbol.decoded.get_or_init(|| Function::new(is_kernel, self.decode(process, start..symbol.end))))
    }

    /// Its name, and the shared memory that its own variables take.
    pub fn kernel_at(&self, entry: Pc) -> Option<(&str, u64)> {
        let name = &self.functions.get(&entry)?.name;
        Some((name, *self.kernels.get(name)?))
    }

    pub fn kernel_entries(&self) -> impl Iterator<Item = Pc> {
        self.functions.keys().copied().filter(|&entry| self.kernel_at(entry).is_some())
    }

    /// Those that the kernel at `entry` can come to. Only functions that may have one are decoded.
    pub fn barriers(&self, process: &Process, entry: Pc) -> Vec<Pc> {
        let may_have_one = |&(&start, symbol): &(&Pc, &Symbol)| {
            let words = self.bytes_from(start).unwrap_or_default().as_chunks::<WORD>().0;
            let mut words = words.iter().take((symbol.end.0 - start.0) as usize / WORD);
            (start == entry || !self.kernels.contains_key(&symbol.name))
                && words.any(|word| BARRIER_OPCODES.contains(&((u32::from_le_bytes(*word) >> 16) as u16)))
        };
        let functions =
            self.functions.iter().filter(may_have_one).filter_map(|(&start, _)| self.function_at(process, start));
        functions.flat_map(|function| &function.instructions).filter(|it| it.is_barrier()).map(|it| it.pc).collect()
    }
}

/// A name for the user, and the file.
fn fetch(process: &Process, uri: &str) -> Result<(String, Arc<[u8]>), String> {
    let buffer =
        |size: u64| if size <= MAX_SIZE { Ok(vec![0; size as usize]) } else { Err("it is too large".to_owned()) };
    match Uri::parse(uri).ok_or("that is no address of a file or of memory")? {
        Uri::Memory { address, size } => {
            let mut bytes = buffer(size)?;
            process.read(View::GLOBAL, address, &mut bytes).map_err(|why| why.to_string())?;
            Ok((uri.to_owned(), bytes.into()))
        }
        Uri::File { path, offset, size } => {
            let rest = || Ok(std::fs::metadata(&path)?.len().saturating_sub(offset));
            let mut bytes = buffer(size.map_or_else(rest, Ok).map_err(|error: std::io::Error| error.to_string())?)?;
            File::open(&path)
                .and_then(|file| file.read_exact_at(&mut bytes, offset))
                .map_err(|error| error.to_string())?;
            Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), bytes.into()))
        }
    }
}
