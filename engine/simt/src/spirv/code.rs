//! A kernel that is decoded and ready to run.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{Dim3, LaneMask, Pc, Register};
use spirv::{ExecutionMode, StorageClass};

use super::builtins::{self, Whereabouts};
use super::decode::Collective;
use super::flow::Flow;
use super::module::{Entry, Module};
use super::program::LoadError;
use super::types::{Kind, Type};
use crate::WIDTHS;
use crate::action::Action;
use crate::columns::{Col, Columns, Slot};
use crate::memory::{Variables, word_from};
use crate::paths::{Paths, Position};
use crate::wave::{Context, Pause, WaveState};

/// Instructions are numbered through all the functions that the kernel can reach, its own first. A function's columns
/// lie above those of all its callers, and functions that never call each other share theirs.
#[derive(Default)]
pub struct Code {
    pub(super) actions: Vec<Action>,
    pub(super) pcs: Vec<Pc>,
    /// The instructions' numbers, in the order of their addresses.
    pub(super) by_pc: Vec<u32>,
    pub(super) functions: Vec<Arc<Function>>,
    pub(super) values: HashMap<Register, Value>,
    pub(super) constants: Vec<(Col, u64)>,
    /// What the whole group computes when the barrier at an instruction opens.
    pub(super) collectives: BTreeMap<u32, Collective>,
    /// The numbers of those that it reads.
    pub(super) builtins: Vec<usize>,
    pub(super) private_size: u64,
    pub columns: u32,
    pub privates: Variables,
    pub locals: Variables,
    pub local_size: u64,
}

#[derive(Default)]
pub struct Function {
    pub ops: Range<u32>,
    /// The first instruction of each block.
    pub blocks: Vec<u32>,
    pub flow: Flow,
    pub parameters: Vec<Formal>,
    /// The numbers of its private variables.
    pub variables: Range<usize>,
    /// The variables that have a value on entry, and the words of those whose value is constant.
    pub initialized: Vec<usize>,
    pub initial: Vec<(Col, u64)>,
    pub registers: Vec<Register>,
}

impl Function {
    #[inline]
    pub fn enter(&self, wave: &mut WaveState, lanes: LaneMask) {
        wave.written[self.variables.clone()].iter_mut().for_each(|written| *written -= lanes);
        self.initialized.iter().for_each(|&number| wave.written[number] |= lanes);
        self.initial.iter().for_each(|&(column, word)| wave.columns.fill(lanes, column, word));
    }

    pub fn block_of(&self, op: u32) -> usize {
        self.blocks.partition_point(|&start| start <= op).saturating_sub(1)
    }

    /// The instruction of this function that some lanes are at, or are called from.
    pub fn place_of(&self, position: Position<'_>) -> Option<u32> {
        position.calls.iter().map(|call| call.at.op).chain([position.op]).find(|op| self.ops.contains(op))
    }
}

pub struct Formal {
    pub name: String,
    /// For a parameter that is passed by value, the type of the copy.
    pub ty: Arc<Type>,
    /// The columns of the value, or of the copy.
    pub slot: Slot,
    /// The address of the callee's own copy, if it is passed by value.
    pub copy: Option<u64>,
}

#[derive(Clone)]
pub struct Value {
    pub ty: Arc<Type>,
    pub home: Home,
}

#[derive(Clone, Copy)]
pub enum Home {
    /// It holds from the instruction `since` of its block on.
    Columns { slot: Slot, function: usize, block: usize, since: u32 },
    /// A private address that is known before the kernel runs.
    Address(u64),
}

impl Code {
    pub fn len(&self) -> usize {
        self.actions.len()
    }

    pub fn pc(&self, op: u32) -> Pc {
        self.pcs[op as usize]
    }

    pub fn op_at(&self, pc: Pc) -> Option<usize> {
        let index = self.by_pc.binary_search_by_key(&pc, |&op| self.pc(op)).ok()?;
        Some(self.by_pc[index] as usize)
    }

    /// The next instruction of some lanes, then their return addresses.
    pub fn stack(&self, position: Position<'_>) -> Vec<Pc> {
        let returns = position.calls.iter().rev().map(|call| call.at.op + 1);
        std::iter::once(position.op).chain(returns).map(|op| self.pc(op)).collect()
    }

    /// What a kernel's arguments, each as long as its parameter, put in the columns of every wave.
    pub fn bind(&self, arguments: &[Vec<u8>]) -> Vec<(Col, u64)> {
        let mut words = Vec::new();
        for (formal, bytes) in self.functions[0].parameters.iter().zip(arguments) {
            if formal.copy.is_some() {
                words.extend(formal.slot.iter().zip(bytes.chunks(8).map(word_from)));
            } else {
                words.extend(formal.slot.iter().zip(scalars(&formal.ty, bytes)));
            }
        }
        words
    }

    pub fn new_wave(&self, width: u8) -> WaveState {
        let mut columns = Columns::new(self.columns, width);
        self.constants.iter().for_each(|&(column, value)| columns.column_mut(column).fill(value));
        let written = vec![LaneMask::below(width.into()); self.privates.len()];
        WaveState { paths: Paths::default(), columns, written, first_item: 0, judged: false }
    }

    /// Puts a new or used wave at the kernel's entry.
    pub fn start(&self, wave: &mut WaveState, first_item: u64, place: &Whereabouts<'_>, arguments: &[(Col, u64)]) {
        let items = (place.size.volume() - first_item).min(wave.columns.width() as u64);
        wave.paths.start(LaneMask::below(items as usize), 0);
        (wave.first_item, wave.judged) = (first_item, false);
        for &number in &self.builtins {
            builtins::fill(number, wave, place);
        }
        arguments.iter().for_each(|&(column, word)| wave.columns.column_mut(column).fill(word));
        self.functions[0].enter(wave, wave.paths.active);
    }

    /// Runs a wave that has active lanes. `traps` has an entry for each instruction.
    pub fn run(&self, wave: &mut WaveState, context: &mut Context<'_>, traps: &[bool]) -> Pause {
        let (actions, traps) = (self.actions.as_slice(), &traps[..self.actions.len()]);
        let (mut op, mut fuel, mut judged) = (wave.paths.op, context.fuel, wave.judged);
        let pause = loop {
            if traps[op as usize] && !judged {
                break Pause::Trap;
            }
            if fuel <= 0 {
                break Pause::OutOfFuel;
            }
            match &actions[op as usize] {
                Action::Pass(None) => op += 1,
                Action::Pass(Some(target)) => {
                    wave.paths.jump(*target);
                    op = wave.paths.op;
                }
                Action::Move(movement) => {
                    movement.apply(wave);
                    op += 1;
                }
                Action::Run(run) => {
                    (wave.paths.op, context.fuel) = (op + 1, fuel);
                    if let Err(fault) = run(wave, context) {
                        break Pause::Fault(fault);
                    }
                    (op, fuel) = (wave.paths.op, context.fuel);
                    if wave.paths.active.is_empty() {
                        (fuel, judged) = (fuel - 1, false);
                        break Pause::Blocked;
                    }
                }
            }
            (fuel, judged) = (fuel - 1, false);
        };
        (wave.paths.op, context.fuel, wave.judged) = (op, fuel, judged);
        pause
    }

    /// Lets a group pass the barrier at `op`, where all its work-items wait.
    pub fn open_barrier<'a>(&self, op: u32, waves: impl Iterator<Item = &'a mut WaveState>, size: Dim3) {
        let pass = |wave: &mut WaveState| {
            wave.paths.unpark();
            wave.judged = false;
        };
        let Some(collective) = self.collectives.get(&op) else { return waves.for_each(pass) };
        let mut waves: Vec<_> = waves.collect();
        collective.apply(&mut waves, |wave| wave.paths.live, size);
        waves.into_iter().for_each(pass);
    }
}

/// The scalars of a value that is laid out as in memory.
pub fn scalars<'a>(ty: &'a Type, bytes: &'a [u8]) -> impl Iterator<Item = u64> + 'a {
    ty.fields().iter().map(|field| word_from(&bytes[field.offset as usize..][..field.size.into()]))
}

#[derive(Clone, Debug)]
pub struct KernelInfo {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub required_group_size: Option<[u64; 3]>,
    pub required_width: Option<u8>,
    /// The width that it runs at.
    pub width: u8,
    /// In bytes for each group, without what its arguments add.
    pub local_memory: u64,
    /// In bytes for each work-item.
    pub private_memory: u64,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    /// May be empty.
    pub name: String,
    pub kind: ParameterKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// A scalar, a vector or a structure.
    Value {
        size: u64,
    },
    Global,
    Constant,
    Local,
    /// An image, sampler, pipe or queue, which the built-in GPU does not have.
    Opaque,
}

impl KernelInfo {
    pub(super) fn new(module: &Module, entry: &Entry, code: &Code, default_width: u8) -> Result<Self, LoadError> {
        let required_width = match module.mode(entry.function, ExecutionMode::SubgroupSize) {
            Some(&[size]) => {
                let width = WIDTHS.into_iter().find(|&width| u32::from(width) == size);
                Some(width.ok_or_else(|| LoadError::Width(entry.name.clone(), size))?)
            }
            _ => None,
        };
        let group_size = module.mode(entry.function, ExecutionMode::LocalSize);
        let parameter = |formal: &Formal| Parameter { name: formal.name.clone(), kind: formal.kind() };
        Ok(Self {
            name: entry.name.clone(),
            parameters: code.functions[0].parameters.iter().map(parameter).collect(),
            required_group_size: group_size.and_then(<[u32]>::first_chunk).map(|size| size.map(u64::from)),
            required_width,
            width: required_width.unwrap_or(default_width),
            local_memory: code.local_size,
            private_memory: code.private_size,
        })
    }
}

impl Formal {
    fn kind(&self) -> ParameterKind {
        match self.ty.kind {
            _ if self.copy.is_some() => ParameterKind::Value { size: self.ty.size },
            Kind::Pointer { class: Some(StorageClass::Workgroup), .. } => ParameterKind::Local,
            Kind::Pointer { class: Some(StorageClass::UniformConstant), .. } => ParameterKind::Constant,
            Kind::Pointer { .. } => ParameterKind::Global,
            Kind::Handle => ParameterKind::Opaque,
            _ => ParameterKind::Value { size: self.ty.size },
        }
    }
}
