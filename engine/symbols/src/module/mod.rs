//! One loaded image, and the questions that it answers about its code.

mod breakpoints;
mod calls;
mod glance;
mod lookup;
mod meanings;
mod named_symbols;
mod scopes;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use lanescope_target::{Image, ImageData, Inspect, ModuleId, Pc, Space, Unavailable, WaveId};
use parking_lot::Mutex;

pub use calls::Callee;

use crate::amd::{self, CodeObject};
use crate::cuda::{self, Cubin};
use crate::debug_info::{DataInfo, DebugInfo, Instance};
use crate::dwarf::{Dialect, Dwarf};
use crate::elf::Elf;
use crate::error::Warnings;
use crate::function::{Function, ScopeId};
use crate::intel::Zebin;
use crate::spirv::Spirv;
use crate::symbol_table::{SymbolKind, SymbolTable};
use crate::unwind::{HostTables, Rules};
use crate::{Error, FunctionInfo, Language, LineSpan, SourceFrame, bytes, names};

/// Loading reads only the image's headers. Everything else is read when it is first asked for.
pub struct Module {
    id: ModuleId,
    name: String,
    path: Option<PathBuf>,
    base: u64,
    contents: Contents,
    warnings: Arc<Warnings>,
    readers: OnceLock<Option<Readers>>,
    operators: OnceLock<named_symbols::Operators>,
    rules: Mutex<HashMap<u64, Option<Arc<Rules>>>>,
    recent_scopes: scopes::RecentScopes,
}

enum Contents {
    Host(Arc<Elf>, Box<OnceLock<HostTables>>),
    Cuda(Cubin),
    Amd(CodeObject),
    Intel(Zebin),
    Spirv(Box<Spirv>),
}

enum Format<'a> {
    Elf(&'a Elf),
    Spirv(&'a Spirv),
}

#[derive(Clone, Copy)]
pub(crate) enum Architecture<'a> {
    Host,
    Cuda(&'a Cubin),
    Amd(&'a CodeObject),
    Intel,
    Spirv,
}

pub(crate) struct Readers {
    pub code: Arc<dyn DebugInfo>,
    pub data: Option<Arc<dyn DataInfo>>,
}

impl Readers {
    pub fn of(reader: Arc<impl DebugInfo + DataInfo + 'static>) -> Self {
        Self { code: reader.clone(), data: Some(reader) }
    }
}

impl Architecture<'_> {
    pub fn stack_space(self) -> Space {
        if matches!(self, Self::Cuda(_) | Self::Amd(_)) { Space::Private } else { Space::Generic }
    }

    /// The size of a saved copy of a register.
    pub fn register_size(self, number: u64) -> usize {
        match self {
            Self::Cuda(_) => cuda::register_size(number),
            Self::Amd(_) => amd::register_size(number),
            Self::Host | Self::Intel | Self::Spirv => 8,
        }
    }
}

impl Module {
    pub fn load(image: &Image) -> Result<Self, Error> {
        let name = image.name.clone();
        let warnings = Arc::new(Warnings::new(&name));
        let path = if let ImageData::ElfFile(path) = &image.data { Some(path.clone()) } else { None };
        let from_elf = |bytes| match Elf::parse(bytes, path.clone(), warnings.clone()).map(Arc::new) {
            Ok(elf) if elf.machine == object::elf::EM_AMDGPU => Ok(Contents::Amd(CodeObject::new(elf))),
            Ok(elf) if elf.machine == object::elf::EM_CUDA => Ok(Contents::Cuda(Cubin::new(elf))),
            Ok(elf) if elf.is_intel() => Ok(Contents::Intel(Zebin::new(elf))),
            Ok(elf) => Ok(Contents::Host(elf, Box::default())),
            Err(cause) => Err(Error::Elf { name: name.clone(), cause }),
        };
        let contents = match &image.data {
            ImageData::ElfFile(path) => {
                from_elf(bytes::map(path).map_err(|cause| Error::Unreadable { path: path.clone(), cause })?)?
            }
            ImageData::Elf(bytes) => from_elf(bytes::shared(bytes.clone()))?,
            ImageData::Spirv(bytes) => {
                Contents::Spirv(Spirv::parse(bytes).map_err(|cause| Error::Spirv { name: name.clone(), cause })?.into())
            }
        };
        let (readers, operators, rules, recent_scopes) = Default::default();
        Ok(Self {
            id: image.id,
            name,
            path,
            base: image.base,
            contents,
            warnings,
            readers,
            operators,
            rules,
            recent_scopes,
        })
    }

    pub fn id(&self) -> ModuleId {
        self.id
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// From the lowest address to the highest. A cubin's functions lie apart, with other modules' between them.
    pub fn range(&self) -> Range<Pc> {
        self.loaded_range(match self.image() {
            Format::Elf(elf) => elf.extent(),
            Format::Spirv(spirv) => spirv.extent(),
        })
    }

    pub fn contains(&self, pc: Pc) -> bool {
        match self.elf() {
            Some(elf) => elf.contains(self.own(pc)),
            None => self.range().contains(&pc),
        }
    }

    /// Whether an address in shared or private memory is an offset, and so differs from a generic pointer to that byte.
    pub fn has_offset_spaces(&self) -> bool {
        !matches!(self.architecture(), Architecture::Host | Architecture::Spirv)
    }

    pub fn optimized(&self, pc: Pc) -> bool {
        self.function_holding(self.own(pc)).is_some_and(|function| function.optimized)
    }

    pub fn language(&self, pc: Pc) -> Language {
        match &self.contents {
            Contents::Spirv(spirv) => spirv.language(),
            _ => self.function_holding(self.own(pc)).map_or(Language::Other, |function| function.language),
        }
    }

    /// What has been found wrong with the image since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    /// As the debug info spells them.
    pub fn source_files(&self) -> &[Arc<Path>] {
        self.code().map_or(&[], |code| code.files())
    }

    /// The innermost inlined call first. Empty where not even a symbol covers `pc`.
    pub fn frames_at(&self, pc: Pc) -> Vec<SourceFrame> {
        let Some(function) = self.function_holding(self.own(pc)) else { return Vec::new() };
        let frames = function.stack_at(self.own(pc)).map(|(scope, routine, location)| SourceFrame {
            function: names::shorten(&routine.name),
            location,
            artificial: function.artificial && scope == ScopeId::ROOT,
            instance: function.instance(scope),
        });
        frames.collect()
    }

    /// Code that the compiler gave no line counts as part of the line before it, and starts no statement.
    pub fn line_span(&self, pc: Pc) -> Option<LineSpan> {
        let (range, starts_statement) = self.function_holding(self.own(pc))?.line_span(self.own(pc))?;
        Some(LineSpan { range: self.loaded_range(range), starts_statement })
    }

    pub fn function_at(&self, pc: Pc) -> Option<FunctionInfo> {
        let function = self.function_holding(self.own(pc))?;
        let range = self.loaded_range(function.part(self.own(pc))?);
        Some(FunctionInfo { range, entry: self.loaded(function.entry()), body: self.loaded(function.body()) })
    }

    /// The function or object that holds `address`, and how far into it that is.
    pub fn symbol_at(&self, address: u64) -> Option<(Arc<str>, u64)> {
        let is_own = self.contains(Pc(address)) || matches!(self.contents, Contents::Cuda(_));
        let own = is_own.then(|| self.own(Pc(address)))?;
        let symbol = self.symbols().at(own)?;
        Some((names::readable(&symbol.name).into(), own - symbol.range.start))
    }

    pub(crate) fn own(&self, pc: Pc) -> u64 {
        pc.0.wrapping_sub(self.base)
    }

    pub(crate) fn loaded(&self, address: u64) -> Pc {
        Pc(address.wrapping_add(self.base))
    }

    fn loaded_range(&self, range: Range<u64>) -> Range<Pc> {
        self.loaded(range.start)..self.loaded(range.end)
    }

    pub(crate) fn architecture(&self) -> Architecture<'_> {
        match &self.contents {
            Contents::Host(..) => Architecture::Host,
            Contents::Cuda(cubin) => Architecture::Cuda(cubin),
            Contents::Amd(object) => Architecture::Amd(object),
            Contents::Intel(_) => Architecture::Intel,
            Contents::Spirv(_) => Architecture::Spirv,
        }
    }

    fn image(&self) -> Format<'_> {
        match &self.contents {
            Contents::Host(elf, _)
            | Contents::Cuda(Cubin { elf, .. })
            | Contents::Amd(CodeObject { elf, .. })
            | Contents::Intel(Zebin { elf, .. }) => Format::Elf(elf),
            Contents::Spirv(spirv) => Format::Spirv(spirv),
        }
    }

    fn elf(&self) -> Option<&Elf> {
        if let Format::Elf(elf) = self.image() { Some(elf) } else { None }
    }

    fn symbols(&self) -> &SymbolTable {
        match self.image() {
            Format::Elf(elf) => elf.symbols(),
            Format::Spirv(spirv) => spirv.symbols(),
        }
    }

    fn readers(&self) -> Option<&Readers> {
        let read = || match &self.contents {
            Contents::Host(elf, _) => Dwarf::load(elf, Dialect::Host).map(Readers::of),
            Contents::Cuda(cubin) => cubin.readers(),
            Contents::Amd(object) => Dwarf::load(&object.elf, Dialect::Amd).map(Readers::of),
            Contents::Intel(zebin) => Dwarf::load(&zebin.elf, Dialect::Intel).map(Readers::of),
            Contents::Spirv(spirv) => Some(Readers::of(spirv.debug_info(&self.warnings))),
        };
        self.readers.get_or_init(read).as_ref()
    }

    fn code(&self) -> Option<&dyn DebugInfo> {
        self.readers().map(|readers| &*readers.code)
    }

    fn instances(&self, identifier: &str) -> Vec<Instance> {
        self.may_describe(identifier)
            .then(|| self.code())
            .flatten()
            .map(|code| code.instances(identifier))
            .unwrap_or_default()
    }

    fn data(&self) -> Option<&Arc<dyn DataInfo>> {
        self.readers()?.data.as_ref()
    }

    pub(crate) fn is_code(&self, pc: Pc) -> bool {
        self.elf().map_or_else(|| self.contains(pc), |elf| elf.is_code(self.own(pc)))
    }

    /// On an Intel GPU, where each section of code starts with a kernel.
    pub(crate) fn is_in_kernel(&self, pc: Pc) -> bool {
        let function = self.function_holding(self.own(pc));
        function.zip(self.elf()).is_some_and(|(function, elf)| elf.starts_code(function.entry()))
    }

    fn described_function(&self, address: u64) -> Option<Arc<Function>> {
        self.is_code(self.loaded(address)).then(|| self.code()?.function_at(address))?
    }

    pub(crate) fn function_holding(&self, address: u64) -> Option<Arc<Function>> {
        self.described_function(address).or_else(|| {
            let symbol = self.is_code(self.loaded(address)).then(|| self.symbols().at(address))??;
            let lines = self.code().and_then(|code| code.table_at(address)).unwrap_or_default();
            let function = Function::bare(&names::readable(&symbol.name), symbol.range.clone(), lines);
            Some(Arc::new(Function { artificial: symbol.kind == SymbolKind::Trampoline, ..function }))
        })
    }

    pub(crate) fn unwind_rules(&self, pc: Pc) -> Option<Arc<Rules>> {
        let address = self.own(pc);
        let read = || match &self.contents {
            Contents::Host(elf, tables) => {
                tables.get_or_init(|| HostTables::new(elf)).rules(elf, address, &self.warnings)
            }
            Contents::Cuda(cubin) => cubin.unwind_rules(address),
            Contents::Amd(object) => object.unwind_rules(address),
            Contents::Intel(zebin) => zebin.unwind_rules(address),
            Contents::Spirv(_) => None,
        };
        self.rules.lock().entry(address).or_insert_with(|| read().map(Arc::new)).clone()
    }

    pub(crate) fn thread_local_block(&self, state: &dyn Inspect, thread: WaveId) -> Result<u64, Unavailable> {
        self.elf().ok_or(Unavailable::OptimizedOut)?.thread_local_block(self.base, state, thread)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
