//! Linking modules, placing their variables, and the program that results.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use lanescope_spirv::Op;
use lanescope_target::{CallSite, Image, ImageData, Instruction, ModuleId, Pc, SourceText};
use spirv::{Decoration, StorageClass};

use super::constants::Evaluator;
use super::module::Module;
use super::{builtins, decode, signature};
use crate::isa::{Kernel, Modules};
use crate::memory::{self, Buffer, MemoryError, SharedBytes, Variable};
use crate::program::{Program, next_module_id};

const MAX_VARIABLES_SIZE: u64 = 1 << 32;

/// Left free after each variable, so that a small overrun lands in no other. It is also their least alignment.
const GAP: u64 = 128;

/// The most instructions that a program's kernels can reach, counted once for each kernel.
const MAX_INSTRUCTIONS: usize = 1 << 24;

#[derive(Clone, Debug, Default)]
pub struct ProgramSource {
    /// Shown as the name of its modules.
    pub name: String,
    /// SPIR-V binaries, which are linked by linkage name.
    pub modules: Vec<Vec<u8>>,
    /// Little-endian values by their `SpecId`.
    pub specializations: Vec<(u32, Vec<u8>)>,
    pub sources: Vec<SourceText>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Binary(#[from] lanescope_spirv::Error),
    #[error("the SPIR-V module does not use 64-bit pointers; compile it for spir64")]
    AddressingModel,
    #[error("the SPIR-V module is damaged: {0}")]
    Damaged(String),
    #[error("the program is too large for the built-in GPU: {0}")]
    TooLarge(String),
    #[error(
        "the variable `{0}` has an initial value that the built-in GPU cannot compute, or that needs an undefined symbol"
    )]
    Initializer(String),
    #[error("the kernel `{0}` requires sub-groups of {1}, and the built-in GPU has 8, 16, 32 and 64")]
    Width(String, u32),
    #[error("the program's variables were given too little memory")]
    VariableMemory,
    #[error(transparent)]
    Memory(#[from] MemoryError),
    #[error("the built-in GPU has shut down")]
    ShutDown,
}

/// An id in one of a program's modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub module: usize,
    pub id: u32,
}

/// A variable in global memory.
struct Global {
    symbol: Symbol,
    offset: u64,
    size: u64,
    read_only: bool,
}

/// Modules that are parsed and linked, and wait for memory for their variables.
#[derive(Default)]
pub struct Linked {
    pub(super) modules: Vec<Module>,
    /// The variables in local memory by their numbers, not yet given offsets.
    pub(super) locals: memory::Variables,
    exports: HashMap<String, Symbol>,
    globals: Vec<Global>,
    variables_size: u64,
    name: String,
    sources: Vec<SourceText>,
}

impl Linked {
    pub fn new(source: ProgramSource) -> Result<Self, LoadError> {
        let specializations = Arc::new(source.specializations.into_iter().collect::<HashMap<_, _>>());
        let parse = |bytes: Vec<u8>| {
            let ModuleId(number) = next_module_id();
            if number >= memory::MAX_NUMBERS as u64 || u32::try_from(bytes.len()).is_err() {
                return Err(LoadError::TooLarge("it has no code addresses left".into()));
            }
            Module::parse(bytes, memory::module_base(number), specializations.clone())
        };
        let mut linked = Self {
            modules: source.modules.into_iter().map(parse).collect::<Result<_, _>>()?,
            locals: vec![None; memory::LOCAL_SEGMENT + 1],
            exports: HashMap::new(),
            globals: Vec::new(),
            variables_size: 0,
            name: source.name,
            sources: source.sources,
        };
        for (index, module) in linked.modules.iter().enumerate() {
            for &id in module.functions.keys().chain(&module.variables) {
                if let Some((name, false)) = module.linkage(id) {
                    linked.exports.entry(name).or_insert(Symbol { module: index, id });
                }
            }
        }
        for symbol in linked.variables() {
            if linked.resolve(symbol) == Some(symbol) || linked.builtin(symbol).is_some() {
                linked.reserve(symbol).ok_or_else(|| {
                    let name = linked.modules[symbol.module].name(symbol.id);
                    LoadError::TooLarge(format!("there is no room for the variable `{name}`, or its type is unknown"))
                })?;
            }
        }
        Ok(linked)
    }

    /// How much global memory the program's variables need.
    pub fn variables_size(&self) -> u64 {
        self.variables_size
    }

    fn variables(&self) -> Vec<Symbol> {
        let modules = self.modules.iter().enumerate();
        modules
            .flat_map(|(index, module)| module.variables.iter().map(move |&id| Symbol { module: index, id }))
            .collect()
    }

    /// The definition of a function or variable. An import has none unless some module exports its name.
    pub(super) fn resolve(&self, symbol: Symbol) -> Option<Symbol> {
        match self.modules[symbol.module].linkage(symbol.id) {
            Some((name, imported)) => self
                .exports
                .get(&name)
                .copied()
                .filter(|export| imported || export.module != symbol.module)
                .or((!imported).then_some(symbol)),
            None => Some(symbol),
        }
    }

    fn builtin(&self, Symbol { module, id }: Symbol) -> Option<usize> {
        let module = &self.modules[module];
        match module.decoration(id, Decoration::BuiltIn) {
            Some(literals) => builtins::by_decoration(*literals.first()?),
            None => module.linkage(id).filter(|(_, imported)| *imported).and_then(|(name, _)| builtins::by_name(&name)),
        }
    }

    fn reserve(&mut self, symbol: Symbol) -> Option<()> {
        let builtin = self.builtin(symbol);
        let module = &mut self.modules[symbol.module];
        let (declaration, pointer) = module.global(symbol.id)?;
        let class = StorageClass::from_u32(*declaration.operands.get(2)?)?;
        let size = module.pointee(pointer)?.size;
        if let Some(number) = builtin {
            module.addresses.insert(symbol.id, memory::private_address(number));
        } else if class == StorageClass::Workgroup {
            (self.locals.len() < memory::MAX_NUMBERS / 2).then_some(())?;
            module.addresses.insert(symbol.id, memory::local_address(self.locals.len()));
            self.locals.push(Some(Variable { name: module.name(symbol.id), size, at: 0 }));
        } else if class != StorageClass::Input {
            let alignment = module.decoration(symbol.id, Decoration::Alignment).and_then(<[u32]>::first);
            let offset = self.variables_size.next_multiple_of(GAP.max(alignment.copied().unwrap_or(0).into()));
            self.variables_size = Some(offset + size + GAP).filter(|&size| size <= MAX_VARIABLES_SIZE)?;
            self.globals.push(Global { symbol, offset, size, read_only: class == StorageClass::UniformConstant });
        }
        Some(())
    }

    /// Gives every variable its address and initial value. Returns those in global memory.
    fn place(&mut self, memory: Option<&SharedBytes>) -> Result<Vec<Buffer>, LoadError> {
        let mut buffers = Vec::new();
        for global in &self.globals {
            let bytes = memory.and_then(|all| all.part(global.offset, global.size)).ok_or(LoadError::VariableMemory)?;
            self.modules[global.symbol.module].addresses.insert(global.symbol.id, bytes.address());
            let name = Some(self.modules[global.symbol.module].name(global.symbol.id)).filter(|name| !name.is_empty());
            let label = name.map(|name| format!("global variable `{name}`"));
            buffers.push(Buffer { bytes, read_only: global.read_only, stack: Vec::new(), label });
        }
        for symbol in self.variables() {
            let definition = self.resolve(symbol);
            if let Some(&address) = definition.and_then(|found| self.modules[found.module].addresses.get(&found.id)) {
                self.modules[symbol.module].addresses.insert(symbol.id, address);
            }
        }
        for (global, buffer) in self.globals.iter().zip(&buffers) {
            let module = &self.modules[global.symbol.module];
            let initializer =
                module.global(global.symbol.id).and_then(|(variable, _)| variable.operands.get(3).copied());
            let is_null = |id| module.global(id).is_some_and(|(value, _)| value.op() == Some(Op::ConstantNull));
            if let Some(initializer) = initializer.filter(|&id| !is_null(id)) {
                let mut bytes = vec![0; global.size as usize];
                let written = Evaluator::new(module).write(initializer, &mut bytes);
                written.ok_or_else(|| LoadError::Initializer(module.name(global.symbol.id)))?;
                buffer.bytes.write(0, &bytes);
            } else {
                buffer.bytes.clear();
            }
        }
        Ok(buffers)
    }

    /// `width` is for the kernels that require none.
    pub(crate) fn load(mut self, memory: Option<&SharedBytes>, width: u8) -> Result<Program, LoadError> {
        let buffers = self.place(memory)?;
        let (linked, mut kernels, mut instructions) = (Arc::new(self), Vec::new(), 0);
        for (index, module) in linked.modules.iter().enumerate() {
            for entry in &module.entries {
                let code = decode::kernel(&linked, Symbol { module: index, id: entry.function })?;
                instructions += code.len();
                if instructions > MAX_INSTRUCTIONS {
                    return Err(LoadError::TooLarge(format!("its kernels reach over {MAX_INSTRUCTIONS} instructions")));
                }
                kernels.push((signature::of(module, entry, &code, width)?, Arc::new(code) as Arc<dyn Kernel>));
            }
        }
        Ok(Program::new(linked, kernels, buffers))
    }

    /// The module that a code address or register belongs to.
    pub(super) fn module_at(&self, address: u64) -> Option<&Module> {
        self.modules.iter().find(|module| module.relative(address).is_some())
    }
}

impl Modules for Linked {
    fn images(&self) -> Vec<Image> {
        let image = |module: &Module| Image {
            id: ModuleId(module.base >> 32 & (memory::MAX_NUMBERS as u64 - 1)),
            name: self.name.clone(),
            base: module.base,
            data: ImageData::Spirv(module.bytes.clone()),
            sources: self.sources.clone(),
        };
        self.modules.iter().map(image).collect()
    }

    fn holds(&self, pc: Pc) -> bool {
        self.module_at(pc.0).is_some()
    }

    fn can_stop_at(&self, pc: Pc) -> bool {
        self.module_at(pc.0).is_some_and(|module| module.can_stop_at(pc))
    }

    fn disassemble(&self, range: Range<Pc>) -> Vec<Instruction> {
        self.module_at(range.start.0).map(|module| module.disassemble(range)).unwrap_or_default()
    }

    /// By its host name or its linkage name.
    fn variable(&self, name: &str) -> Option<(u64, u64)> {
        let find = |test: &dyn Fn(&Module, Symbol) -> bool| {
            self.globals.iter().find(|global| test(&self.modules[global.symbol.module], global.symbol))
        };
        let Global { symbol, size, .. } =
            find(&|module, symbol| module.host_name(symbol.id).is_some_and(|own| own == name))
                .or_else(|| find(&|_, symbol| self.exports.get(name) == Some(&symbol)))
                .or_else(|| find(&|module, symbol| module.name(symbol.id) == name))?;
        Some((*self.modules[symbol.module].addresses.get(&symbol.id)?, *size))
    }

    fn calls(&self, range: Range<Pc>) -> Vec<CallSite> {
        let Some(index) = self.modules.iter().position(|module| module.relative(range.start.0).is_some()) else {
            return Vec::new();
        };
        let module = &self.modules[index];
        let calls = module.stops_in(range).filter_map(|call| {
            let target = match (call.op()?, call.operands) {
                (Op::FunctionPointerCallINTEL, _) => None,
                (Op::FunctionCall, &[_, _, id, ..]) => {
                    let Symbol { module, id } = self.resolve(Symbol { module: index, id })?;
                    let owner = &self.modules[module];
                    Some(owner.next_stop(Pc(owner.function_address(id)?))?)
                }
                _ => return None,
            };
            Some(CallSite { return_to: module.next_stop(Pc(module.base + call.end() as u64))?, target })
        });
        calls.collect()
    }

    fn code_at(&self, pc: Pc) -> Option<&[u8]> {
        let module = self.module_at(pc.0)?;
        module.bytes.get(module.relative(pc.0)? as usize..)
    }
}
