//! Loading a code object. It lies in global memory, as on hardware, so its code can reach its data.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use lanescope_link::{Argument, CodeObjectKernel};
use lanescope_target::{Dim3, Image, ImageData};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use parking_lot::Mutex;

use super::checks::Routine;
use super::kernel::{DESCRIPTOR_SIZE, Entry};
use super::metadata::{self, MAX_ARGUMENTS_SIZE, Metadata, PACKET_SIZE};
use super::text::Text;
use crate::isa::{Kernel, Modules};
use crate::memory::{Buffer, SharedBytes};
use crate::program::{Program, next_module_id};
use crate::{Gpu, Launch, LaunchError, LoadError, Outcome};

const MAX_SIZE: u64 = 1 << 32;
const MAX_CODE_SIZE: usize = 1 << 27;
const PAGE: u64 = 1 << 12;
const METADATA_NOTE: u32 = 32;
const ABSOLUTE_64: u32 = 3;
const RELATIVE_64: u32 = 13;

/// How the names in AMD's device libraries start.
const LIBRARIES: [&[u8]; 2] = [b"__ocml", b"__ockl"];

/// gfx1200, gfx1201 and gfx12-generic, as the header's flags number them.
const PROCESSORS: [u32; 3] = [0x48, 0x4e, 0x59];

#[derive(Debug, thiserror::Error)]
pub enum CodeObjectError {
    #[error("the code object is damaged: {0}")]
    Elf(#[from] object::Error),
    #[error("the code object is damaged or too large, in {0}")]
    Damaged(&'static str),
    #[error("the code object is for another processor; build it with --offload-arch=gfx1201")]
    Processor,
    #[error("the code object needs `{0}`, which it does not define")]
    Undefined(String),
    #[error("the kernel `{0}` has waves of 64 lanes, and the built-in GPU runs 32; build it without -mwavefrontsize64")]
    Wave64(String),
    #[error("the kernel `{0}` starts in a floating-point mode that the built-in GPU lacks")]
    Mode(String),
    #[error(transparent)]
    Load(#[from] LoadError),
}

struct Segment {
    span: Range<u64>,
    /// Where the file has its first bytes. The rest are zero.
    data: Range<usize>,
    is_writable: bool,
    is_code: bool,
}

/// Parsed, and waiting for memory.
pub struct CodeObject {
    name: String,
    file: Arc<[u8]>,
    segments: Vec<Segment>,
    /// Each place that holds an address, with that address less the load bias.
    pointers: Vec<(u64, u64)>,
    variables: HashMap<String, (u64, u64)>,
    kernels: Vec<Metadata>,
    /// `None` if it has been stripped of its symbols.
    library: Option<Vec<Routine>>,
}

impl CodeObject {
    pub fn parse(name: String, file: Arc<[u8]>) -> Result<Self, CodeObjectError> {
        let (data, damaged) = (&*file, CodeObjectError::Damaged);
        let header = FileHeader64::<LE>::parse(data)?;
        if header.e_machine(LE) != elf::EM_AMDGPU || !PROCESSORS.contains(&(header.e_flags(LE).0 & 0xff)) {
            return Err(CodeObjectError::Processor);
        }
        let (mut segments, mut kernels) = (Vec::new(), Vec::new());
        for segment in header.program_headers(LE, data)? {
            let mut notes = segment.notes(LE, data)?;
            while let Some(note) = notes.as_mut().map(|notes| notes.next()).transpose()?.flatten() {
                if note.name() == b"AMDGPU" && note.n_type(LE).0 == METADATA_NOTE {
                    kernels.extend(metadata::kernels(note.desc()).ok_or(damaged("its list of kernels"))?);
                }
            }
            let (start, size, offset) = (segment.p_vaddr(LE), segment.p_memsz(LE), segment.p_offset(LE) as usize);
            if segment.p_type(LE) == elf::PT_LOAD && size > 0 {
                let bytes = segment
                    .data(LE, data)
                    .ok()
                    .filter(|bytes| bytes.len() as u64 <= size && start.max(size) < MAX_SIZE && offset <= data.len());
                let data = offset..offset + bytes.ok_or(damaged("a segment"))?.len();
                let has = |flag| segment.p_flags(LE).contains(flag);
                segments.push(Segment {
                    span: start..start + size,
                    data,
                    is_writable: has(elf::PF_W),
                    is_code: has(elf::PF_X),
                });
            }
        }

        let sections = header.sections(LE, data)?;
        let symbols = sections.symbols(LE, data, elf::SHT_DYNSYM)?;
        let name_of =
            |symbol| Ok::<_, object::Error>(String::from_utf8_lossy(symbols.symbol_name(LE, symbol)?).into_owned());
        let mut variables = HashMap::new();
        for symbol in symbols.iter().filter(|symbol| symbol.st_type() == elf::STT_OBJECT && !symbol.is_undefined(LE)) {
            let (start, size) = (symbol.st_value(LE), symbol.st_size(LE));
            if segments.iter().any(|segment| segment.span.contains(&start) && size <= segment.span.end - start) {
                variables.insert(name_of(symbol)?, (start, size));
            }
        }
        let mut pointers = Vec::new();
        for section in sections.iter().filter(|section| section.sh_flags(LE).contains(elf::SHF_ALLOC)) {
            for relocation in section.rela(LE, data)?.map_or(&[][..], |(relocations, _)| relocations) {
                let base = match relocation.r_type(LE, false).0 {
                    RELATIVE_64 => 0,
                    ABSOLUTE_64 => match symbols.symbol(object::SymbolIndex(relocation.r_sym(LE, false) as usize))? {
                        symbol if symbol.is_undefined(LE) => return Err(CodeObjectError::Undefined(name_of(symbol)?)),
                        symbol => symbol.st_value(LE),
                    },
                    _ => return Err(damaged("a relocation")),
                };
                pointers.push((relocation.r_offset.get(LE), base.wrapping_add_signed(relocation.r_addend.get(LE))));
            }
        }
        let (all, code) = (sections.symbols(LE, data, elf::SHT_SYMTAB)?, segments.iter().find(|found| found.is_code));
        let routines = all.iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC).filter_map(|symbol| {
            let name =
                all.symbol_name(LE, symbol).ok().filter(|name| LIBRARIES.iter().any(|own| name.starts_with(own)))?;
            let start = symbol.st_value(LE).checked_sub(code?.span.start)?;
            let span = start..start.saturating_add(symbol.st_size(LE));
            Some(Routine { name: String::from_utf8_lossy(name).into_owned(), span })
        });
        let library = (!all.is_empty()).then(|| routines.collect());
        Ok(Self { name, file, segments, pointers, variables, kernels, library })
    }

    /// The arguments of its launches lie a page past its segments.
    fn arguments_offset(&self) -> u64 {
        self.segments.iter().map(|segment| segment.span.end).max().unwrap_or(0).next_multiple_of(PAGE) + PAGE
    }

    /// How much zeroed global memory it needs.
    pub fn size(&self) -> u64 {
        self.arguments_offset() + (PACKET_SIZE + MAX_ARGUMENTS_SIZE) as u64
    }

    /// Under a debugger, this waits for its acknowledgement.
    pub fn load(self, gpu: &Gpu, memory: &SharedBytes) -> Result<LoadedObject, CodeObjectError> {
        let (base, damaged) = (memory.address(), CodeObjectError::Damaged);
        let buffer = |span: Range<u64>, read_only, label: String| {
            let bytes = memory.part(span.start, span.end - span.start).ok_or(LoadError::VariableMemory)?;
            Ok::<_, LoadError>(Buffer { bytes, read_only, stack: Vec::new(), label: Some(label) })
        };
        let arguments = buffer(self.arguments_offset()..self.size(), true, "room for a kernel's arguments".into())?;
        let mut buffers = vec![arguments.clone()];
        for segment in &self.segments {
            let label = format!("{} segment of {}", if segment.is_code { "code" } else { "data" }, self.name);
            buffers.push(buffer(segment.span.clone(), !segment.is_writable, label)?);
            memory.write(segment.span.start, &self.file[segment.data.clone()]);
        }
        for &(place, target) in self.pointers.iter().filter(|(place, _)| *place < self.size()) {
            memory.write(place, &base.wrapping_add(target).to_le_bytes());
        }

        let (start, code) = self
            .segments
            .iter()
            .find(|segment| segment.is_code)
            .map_or((0, 0..0), |code| (code.span.start, code.data.clone()));
        if code.len() > MAX_CODE_SIZE {
            return Err(damaged("its code"));
        }
        let data = ImageData::Elf(self.file.clone());
        let image = Image { id: next_module_id(), name: self.name, base, data, sources: Vec::new() };
        let registers = self.kernels.iter().map(|metadata| metadata.kernel.registers).fold(1, u64::max).min(256);
        let text = Text::new(image, base + start, &self.file[code], registers as usize, self.library, self.variables);
        let text = Arc::new(text);
        let mut kernels = Vec::new();
        for metadata in &self.kernels {
            let (address, _) = text.variable(&metadata.descriptor).ok_or(damaged("a kernel's descriptor"))?;
            let mut descriptor = [0; DESCRIPTOR_SIZE];
            memory.read(address - base, &mut descriptor);
            let (signature, entry) = Entry::new(text.clone(), metadata, address, &descriptor)?;
            kernels.push((signature, Arc::new(entry) as Arc<dyn Kernel>));
        }
        let program = gpu.install(Program::new(text, kernels, buffers))?;
        Ok(LoadedObject { program, kernels: self.kernels, arguments: Mutex::new(arguments.bytes) })
    }
}

pub struct LoadedObject {
    pub program: Arc<Program>,
    /// In the order of the program's kernels.
    kernels: Vec<Metadata>,
    /// Held for the whole of a launch.
    arguments: Mutex<SharedBytes>,
}

impl LoadedObject {
    pub fn kernels(&self) -> impl Iterator<Item = &CodeObjectKernel> {
        self.kernels.iter().map(|metadata| &metadata.kernel)
    }

    /// The launch has two arguments: the bytes of all the kernel's own, and its dynamic shared memory.
    pub fn launch(&self, gpu: &Gpu, launch: Launch) -> Result<Outcome, LaunchError> {
        let metadata = self.kernels.get(launch.kernel).ok_or(LaunchError::NoSuchKernel(launch.kernel))?;
        let [Argument::Bytes(own), Argument::Local(shared)] = &launch.arguments[..] else {
            return Err(LaunchError::Argument(0));
        };
        let (memory, sizes): (_, [Dim3; 2]) = (self.arguments.lock(), [launch.global_size, launch.group_size]);
        memory.write(0, &metadata.lay_out(memory.address(), own, launch.dimensions, sizes, *shared));
        gpu.launch(Launch { arguments: vec![Argument::Pointer(memory.address()), Argument::Local(*shared)], ..launch })
    }
}
