//! Turns a kernel, and every function that it can reach, into actions on columns.
//!
//! Decoding an instruction gives `None` if the GPU lacks it or its operands make no sense. It then faults if it is ever
//! reached, since runtimes link in much that never runs.

mod access;
mod atomic;
mod calls;
mod collective;
mod composite;
mod compute;
mod control;
mod imports;
mod layout;
mod nan;
mod opencl;
mod subgroup;

use std::collections::HashMap;
use std::sync::Arc;

use lanescope_spirv::{Instruction, Op};
use lanescope_target::Register;

pub use self::collective::Collective;
use self::layout::Body;
pub use self::nan::FloatOperation;
use super::builtins;
use super::code::{Code, Function, Home, Value, scalars};
use super::constants::Evaluator;
use super::module::Module;
use super::program::{Linked, LoadError, Symbol};
use super::types::Type;
use crate::action::{Action, Move};
use crate::columns::{Col, Slot};
use crate::isa::Layout;
use crate::memory::{Pointee, Variable};
use crate::paths::Target;
use crate::wave::{Context, Fault, WaveState};

/// Eight bytes each, for every work-item.
const MAX_COLUMNS: u32 = 1 << 18;

/// The most scalars that all the operands of a kernel's instructions can have.
const MAX_SCALARS: u64 = 1 << 26;

pub fn kernel(linked: &Arc<Linked>, entry: Symbol) -> Result<Code, LoadError> {
    let layout =
        Layout { privates: vec![None; builtins::COUNT], locals: vec![None; linked.locals.len()], ..Layout::default() };
    function(linked, entry, layout)
}

/// Decodes `entry` in columns and variables that come after those of `layout`.
pub fn function(linked: &Arc<Linked>, entry: Symbol, layout: Layout) -> Result<Code, LoadError> {
    let mut code = Code { layout, linked: linked.clone(), ..Code::default() };
    let bodies = layout::place(linked, entry, &mut code)?;
    let callees = bodies.iter().enumerate().map(|(index, body)| (body.symbol, index)).collect();
    let (mut constants, mut scalars) = (HashMap::new(), 0);
    for (index, body) in bodies.iter().enumerate() {
        let function = code.functions[index].clone();
        let module = &linked.modules[body.symbol.module];
        let (code, constants) = (&mut code, &mut constants);
        let mut decoder =
            Decoder { linked, module, callees: &callees, index, body, function, code, constants, scalars };
        for instruction in &body.instructions {
            decoder.code.floats.push(None);
            let action = decoder.instruction(instruction).unwrap_or_else(|| {
                refuse(format!("unsupported instruction: the built-in GPU cannot run `{}`", module.text(instruction)))
            });
            decoder.code.actions.push(action);
            decoder.code.pcs.push(module.pc(instruction));
            layout::check_room(decoder.code.layout.columns.into())?;
            if decoder.scalars > MAX_SCALARS {
                return Err(LoadError::TooLarge(format!("a kernel's instructions have over {MAX_SCALARS} operands")));
            }
        }
        scalars = decoder.scalars;
    }
    code.builtins = (0..builtins::COUNT).filter(|&number| code.layout.privates[number].is_some()).collect();
    code.by_pc = (0..code.pcs.len() as u32).collect();
    code.by_pc.sort_by_key(|&op| code.pcs[op as usize]);
    Ok(code)
}

/// A value that an instruction reads or makes.
#[derive(Clone)]
struct Operand {
    ty: Arc<Type>,
    slot: Slot,
}

/// Decodes one function.
struct Decoder<'a> {
    linked: &'a Linked,
    module: &'a Module,
    callees: &'a HashMap<Symbol, usize>,
    index: usize,
    body: &'a Body<'a>,
    function: Arc<Function>,
    code: &'a mut Code,
    constants: &'a mut HashMap<Vec<u64>, Slot>,
    /// In the kernel's operands so far.
    scalars: u64,
}

impl Decoder<'_> {
    fn instruction(&mut self, instruction: &Instruction<'_>) -> Option<Action> {
        let (op, operands) = (instruction.op()?, instruction.operands);
        let [ty, id, inputs @ ..] = operands else { return self.statement(op, operands) };
        if self.module.ty(*ty).is_none() {
            return self.statement(op, operands);
        }
        if self.fixed_address(*id).is_some() {
            return Some(Action::IDLE);
        }
        let out = self.operand(*id)?;
        match op {
            Op::FunctionCall => self.call(&out, inputs),
            Op::FunctionPointerCallINTEL => self.call_through_pointer(&out, inputs),
            // It marks the stack for arrays of variable length, and there are none.
            Op::SaveMemoryINTEL => Some(Action::IDLE),
            Op::ExtInst => self.extended(&out, inputs),
            _ => self
                .access(op, &out, inputs)
                .or_else(|| self.composite(op, &out, inputs))
                .or_else(|| self.collective(op, &out, inputs))
                .or_else(|| self.subgroup(op, &out, inputs))
                .or_else(|| self.compute(op, *id, &out, inputs)),
        }
    }

    /// An instruction with no result.
    fn statement(&mut self, op: Op, operands: &[u32]) -> Option<Action> {
        self.control(op, operands).or_else(|| self.update(op, operands))
    }

    /// The instruction that is being decoded.
    fn here(&self) -> Target {
        let op = self.code.actions.len() as u32;
        Target { rank: self.function.flow.rank(self.function.block_of(op), op), op }
    }

    /// Has the instruction's result checked for a new NaN or infinity, if it is a floating-point one.
    fn watch_float(&mut self, name: impl FnOnce() -> String, out: &Operand, inputs: &[Operand]) {
        if let Some(float) = self.code.floats.last_mut() {
            *float = FloatOperation::new(name, out, inputs).map(Box::new);
        }
    }

    fn value(&self, id: u32) -> Option<&Value> {
        self.code.values.get(&Register(self.module.base + u64::from(id)))
    }

    fn operand(&mut self, id: u32) -> Option<Operand> {
        self.find_operand(id).inspect(|operand| self.scalars += u64::from(operand.slot.len))
    }

    fn find_operand(&mut self, id: u32) -> Option<Operand> {
        match self.value(id).cloned() {
            Some(Value { ty, home: Home::Columns { slot, .. } }) => Some(Operand { ty, slot }),
            Some(Value { ty, home: Home::Address(address) }) => {
                Some(Operand { ty, slot: self.constant(vec![address]) })
            }
            None => {
                let ty = self.module.global(id).filter(|(_, ty)| ty.columns().is_some())?.1.clone();
                let mut evaluator = Evaluator::new(self.module);
                let words = scalars(&ty, &evaluator.bytes(id)?).collect();
                evaluator.mentioned.iter().for_each(|&address| self.mention(address));
                Some(Operand { slot: self.constant(words), ty })
            }
        }
    }

    fn operands(&mut self, ids: &[u32]) -> Option<Vec<Operand>> {
        ids.iter().map(|&id| self.operand(id)).collect()
    }

    /// The column of a scalar.
    fn column(&mut self, id: u32) -> Option<Col> {
        self.operand(id).filter(|operand| operand.slot.len == 1).map(|operand| operand.slot.first)
    }

    fn constant(&mut self, words: Vec<u64>) -> Slot {
        if let Some(&slot) = self.constants.get(&words) {
            return slot;
        }
        let slot = self.fresh(words.len() as u32);
        self.code.constants.extend(slot.iter().zip(words.iter().copied()));
        self.constants.insert(words, slot);
        slot
    }

    /// Columns that belong to no function.
    fn fresh(&mut self, len: u32) -> Slot {
        let first = Col(self.code.layout.columns);
        self.code.layout.columns = self.code.layout.columns.saturating_add(len).min(MAX_COLUMNS + 1);
        if len == 0 { Slot::EMPTY } else { Slot { first, len } }
    }

    /// The private address that a result is known to be.
    fn fixed_address(&self, id: u32) -> Option<u64> {
        match self.value(id)?.home {
            Home::Address(address) => Some(address),
            Home::Columns { .. } => None,
        }
    }

    /// Makes room for the built-in or local variable at `address`.
    fn mention(&mut self, address: u64) {
        match Pointee::of(address) {
            Pointee::Private(number) if number < builtins::COUNT => {
                let variable = Variable { name: String::new(), size: builtins::SIZE, at: builtins::column(number).0 };
                self.code.layout.privates[number] = Some(variable);
            }
            Pointee::Local(number) => {
                if let (Some(room @ None), Some(Some(variable))) =
                    (self.code.layout.locals.get_mut(number), self.linked.locals.get(number))
                {
                    *room = Some(Variable { at: self.code.layout.local_size as u32, ..variable.clone() });
                    self.code.layout.local_size =
                        self.code.layout.local_size.saturating_add(variable.size.next_multiple_of(8));
                }
            }
            _ => {}
        }
    }
}

fn action(
    run: impl Fn(&mut WaveState, &mut Context<'_>) -> Result<(), Fault> + Send + Sync + 'static,
) -> Option<Action> {
    Some(Action::Run(Box::new(run)))
}

/// An action that cannot fault and touches no memory.
fn pure(run: impl Fn(&mut WaveState) + Send + Sync + 'static) -> Option<Action> {
    action(move |wave, _| {
        run(wave);
        Ok(())
    })
}

fn refuse(description: String) -> Action {
    Action::Run(Box::new(move |wave, _| Err(Fault::new(wave.paths.active, description.clone()))))
}

/// Copies from the second column of each pair to the first.
fn moves(pairs: impl IntoIterator<Item = (Col, Col)>) -> Option<Action> {
    let pairs: Vec<_> = pairs.into_iter().collect();
    if let [(to, from)] = pairs[..] {
        return Some(Action::Move(Move::whole(to, from)));
    }
    pure(move |wave| wave.columns.copy_all(wave.paths.active, &pairs))
}

/// Pairs the columns of two values of one length.
fn paired(to: Slot, from: Slot) -> Option<impl Iterator<Item = (Col, Col)>> {
    (to.len == from.len).then(|| to.iter().zip(from.iter()))
}
