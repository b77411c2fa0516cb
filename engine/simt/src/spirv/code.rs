//! A kernel that is decoded and ready to run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{Call, Column, Dim3, Error, Lane, LaneMask, Pc, Register, RegisterGroup, Unavailable};
use rustc_hash::FxHashMap;

use super::builtins;
use super::decode::{Collective, FloatOperation};
use super::flow::Flow;
use super::program::Linked;
use super::types::Type;
use crate::action::Action;
use crate::checks::{Doubt, Fences};
use crate::columns::{Col, Columns, Slot};
use crate::group::Resident;
use crate::isa::{Callee, Held, Kernel, Layout, Whereabouts};
use crate::memory::{Access, Pointee, word_from};
use crate::paths::Position;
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
    pub(super) values: FxHashMap<Register, Value>,
    pub(super) constants: Vec<(Col, u64)>,
    /// What the whole group computes when the barrier at an instruction opens.
    pub(super) collectives: BTreeMap<u32, Collective>,
    /// The numbers of those that it reads.
    pub(super) builtins: Vec<usize>,
    /// What the barriers that do not order everything do order.
    pub(super) fences: BTreeMap<u32, Fences>,
    pub(super) direct_accesses: BTreeMap<u32, (u64, Access)>,
    /// One for each instruction.
    pub(super) floats: Vec<Option<Box<FloatOperation>>>,
    /// What its first function returns, if that is no kernel.
    pub(super) result: Option<(Slot, Arc<Type>)>,
    pub(super) private_size: u64,
    pub(super) layout: Layout,
    pub(super) linked: Arc<Linked>,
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
    /// The columns and the address of each other variable.
    pub unwritten: Vec<(Slot, u64)>,
    pub registers: Vec<Register>,
}

impl Function {
    #[inline]
    pub fn enter(&self, wave: &mut WaveState, lanes: LaneMask) {
        wave.written[self.variables.clone()].iter_mut().for_each(|written| *written -= lanes);
        self.initialized.iter().for_each(|&number| wave.written[number] |= lanes);
        self.initial.iter().for_each(|&(column, word)| wave.columns.fill(lanes, column, word));
        if let Some(doubts) = wave.columns.doubts_mut() {
            for &(slot, address) in &self.unwritten {
                slot.iter().for_each(|column| doubts.assign(lanes, column, Some(Doubt::whole(lanes, address))));
            }
        }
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
    /// The function that has a private variable. None has a built-in one.
    fn owner_of(&self, number: usize) -> Option<&Arc<Function>> {
        let index = self.functions.partition_point(|function| function.variables.end <= number);
        self.functions.get(index).filter(|function| function.variables.contains(&number))
    }

    fn interpret<const CHECKS_NAN: bool>(
        &self,
        wave: &mut WaveState,
        context: &mut Context<'_>,
        traps: &[bool],
    ) -> Pause {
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
                    if CHECKS_NAN
                        && let Some(Err(fault)) =
                            self.floats[op as usize].as_ref().map(|float| float.check(wave, context))
                    {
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
}

impl Kernel for Code {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn entry(&self) -> Pc {
        self.pc(0)
    }

    fn len(&self) -> usize {
        self.actions.len()
    }

    fn pc(&self, op: u32) -> Pc {
        self.pcs[op as usize]
    }

    fn op_at(&self, pc: Pc) -> Option<usize> {
        let index = self.by_pc.binary_search_by_key(&pc, |&op| self.pc(op)).ok()?;
        Some(self.by_pc[index] as usize)
    }

    fn bind(&self, arguments: &[Vec<u8>]) -> Vec<(Col, u64)> {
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

    fn new_wave(&self, width: u8) -> WaveState {
        let mut columns = Columns::new(self.layout.columns, width);
        self.constants.iter().for_each(|&(column, value)| columns.column_mut(column).fill(value));
        let written = vec![LaneMask::below(width.into()); self.layout.privates.len()];
        WaveState::new(columns, written)
    }

    fn start(&self, wave: &mut WaveState, first_item: u64, place: &Whereabouts<'_>, arguments: &[(Col, u64)]) {
        let items = (place.size.volume() - first_item).min(wave.columns.width() as u64);
        wave.paths.start(LaneMask::below(items as usize), 0);
        (wave.first_item, wave.judged) = (first_item, false);
        for &number in &self.builtins {
            builtins::fill(number, wave, place);
        }
        arguments.iter().for_each(|&(column, word)| wave.columns.fill(wave.paths.active, column, word));
        self.functions[0].enter(wave, wave.paths.active);
    }

    fn run(&self, wave: &mut WaveState, context: &mut Context<'_>, traps: &[bool]) -> Pause {
        if context.checks_nan() {
            self.interpret::<true>(wave, context, traps)
        } else {
            self.interpret::<false>(wave, context, traps)
        }
    }

    fn callee(&self, call: &Call, _: &[(Col, u64)]) -> Result<Callee, Error> {
        self.decode_callee(call)
    }

    fn direct_access(&self, op: u32) -> Option<(u64, Access)> {
        self.direct_accesses.get(&op).copied()
    }

    fn fences(&self, op: u32) -> Fences {
        self.fences.get(&op).copied().unwrap_or(Fences::ALL)
    }

    fn open_barrier(&self, op: u32, waves: &mut [Resident], size: Dim3) {
        if let Some(collective) = self.collectives.get(&op) {
            let mut states: Vec<_> = waves.iter_mut().map(|wave| &mut wave.state).collect();
            collective.apply(&mut states, |wave| wave.paths.live, size);
        }
        for Resident { state, .. } in waves {
            state.paths.unpark();
            state.judged = false;
        }
    }

    fn read_register(&self, wave: &WaveState, lanes: LaneMask, register: Register) -> Column {
        self.read_value(wave, lanes, register)
    }

    fn hold(&self, wave: &WaveState, lanes: LaneMask, register: Register, size: usize) -> Option<Held> {
        self.hold_value(wave, lanes, register, size)
    }

    fn write_register(
        &self,
        wave: &mut WaveState,
        lane: Lane,
        register: Register,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Unavailable> {
        self.write_value(wave, lane, register, offset, bytes)
    }

    fn registers(&self, pc: Pc) -> Vec<RegisterGroup> {
        self.list_values(pc)
    }

    fn holds_variable(&self, number: usize, position: Position<'_>) -> bool {
        self.owner_of(number).is_none_or(|function| function.place_of(position).is_some())
    }

    fn depth_of(&self, _: &WaveState, address: u64, position: Position<'_>) -> Option<usize> {
        let Pointee::Private(number) = Pointee::of(address) else { return None };
        let mut ops = position.calls.iter().map(|call| call.at.op).chain([position.op]);
        self.owner_of(number).map_or(Some(0), |function| ops.position(|op| function.ops.contains(&op)))
    }
}

/// The scalars of a value that is laid out as in memory.
pub fn scalars<'a>(ty: &'a Type, bytes: &'a [u8]) -> impl Iterator<Item = u64> + 'a {
    ty.fields().iter().map(|field| word_from(&bytes[field.offset as usize..][..field.size.into()]))
}
