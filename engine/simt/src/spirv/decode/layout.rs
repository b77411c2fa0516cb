//! Finds the functions that a kernel can reach, and gives their values and variables columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lanescope_spirv::{Instruction, Op};
use lanescope_target::Register;
use spirv::{Decoration, FunctionParameterAttribute};

use super::{MAX_COLUMNS, imports};
use crate::columns::{Col, Slot, low_bits};
use crate::memory::{self, Pointee, Variable, word_from};
use crate::spirv::builtins;
use crate::spirv::code::{Code, Formal, Function, Home, Value};
use crate::spirv::constants::{Chain, Evaluator, is_access_chain};
use crate::spirv::flow::{Flow, reverse_postorder};
use crate::spirv::module::Module;
use crate::spirv::program::{Linked, LoadError, Symbol};
use crate::spirv::types::{Kind, Type};

/// What decoding a function needs to know, and running it does not.
pub struct Body<'a> {
    pub symbol: Symbol,
    /// The executable ones.
    pub instructions: Vec<Instruction<'a>>,
    /// Blocks by the ids of their labels, and the other way round.
    pub blocks: HashMap<u32, usize>,
    pub labels: Vec<u32>,
    pub phis: Vec<Vec<Instruction<'a>>>,
    /// The results of `and` with a constant.
    pub masked: HashSet<u32>,
}

pub fn check_room(columns: u64) -> Result<u32, LoadError> {
    u32::try_from(columns).ok().filter(|&columns| columns <= MAX_COLUMNS).ok_or_else(|| {
        LoadError::TooLarge(format!("a kernel needs over {} KiB of private memory and values", MAX_COLUMNS / 128))
    })
}

/// Fills in the functions, values and private variables of `code`. Callers come before those that they call, except in
/// recursion.
pub fn place<'a>(linked: &'a Linked, entry: Symbol, code: &mut Code) -> Result<Vec<Body<'a>>, LoadError> {
    let (symbols, callees) = call_graph(linked, entry);
    // The first free column and the private bytes in use, at the deepest call of each function.
    let mut floors = vec![(builtins::FIRST_FREE_COLUMN.0.max(code.layout.columns), 0); symbols.len()];
    let (mut bodies, mut op) = (Vec::new(), 0);
    for node in reverse_postorder(&callees) {
        let (symbol, (column, private_size)) = (symbols[node], floors[node]);
        let mut placer = Placer {
            module: &linked.modules[symbol.module],
            function: Function { ops: op..op, variables: code.layout.privates.len()..0, ..Function::default() },
            body: Body {
                symbol,
                instructions: Vec::new(),
                blocks: HashMap::new(),
                labels: Vec::new(),
                phis: Vec::new(),
                masked: HashSet::new(),
            },
            code,
            column,
            private_size,
        };
        placer.place()?;
        let Placer { function, body, column, private_size, .. } = placer;
        for &callee in &callees[node] {
            floors[callee] = (floors[callee].0.max(column), floors[callee].1.max(private_size));
        }
        (code.layout.columns, code.private_size) =
            (code.layout.columns.max(column), code.private_size.max(private_size));
        op = function.ops.end;
        code.functions.push(Arc::new(function));
        bodies.push(body);
    }
    Ok(bodies)
}

fn call_graph(linked: &Linked, entry: Symbol) -> (Vec<Symbol>, Vec<Vec<usize>>) {
    let (mut symbols, mut callees, mut nodes) = (vec![entry], Vec::new(), HashMap::from([(entry, 0)]));
    while let Some(&Symbol { module: index, id }) = symbols.get(callees.len()) {
        let module = &linked.modules[index];
        let called = module.body(id).flat_map(|instruction| match (instruction.op(), instruction.operands) {
            (Some(Op::FunctionCall), &[_, _, callee, ..]) => vec![callee],
            (Some(Op::FunctionPointerCallINTEL), [_, _, _, arguments @ ..]) => {
                module.indirect_callees(arguments.len()).collect()
            }
            _ => Vec::new(),
        });
        let defined = called
            .filter(|&id| !imports::replaces(&module.name(id)))
            .filter_map(|id| linked.resolve(Symbol { module: index, id }));
        let node_of = |symbol| {
            *nodes.entry(symbol).or_insert_with(|| {
                symbols.push(symbol);
                symbols.len() - 1
            })
        };
        callees.push(defined.map(node_of).collect());
    }
    (symbols, callees)
}

struct Placer<'a, 'c> {
    module: &'a Module,
    code: &'c mut Code,
    function: Function,
    body: Body<'a>,
    /// The first one that is free.
    column: u32,
    private_size: u64,
}

impl<'a> Placer<'a, '_> {
    fn place(&mut self) -> Result<(), LoadError> {
        for instruction in self.module.body(self.body.symbol.id) {
            self.add(instruction)?;
        }
        self.function.variables.end = self.code.layout.privates.len();
        let ends = self.function.blocks.iter().skip(1).chain([&self.function.ops.end]);
        let successors = self.function.blocks.iter().zip(ends).map(|(&start, &end)| {
            self.successors(&self.body.instructions[(start < end).then(|| end - 1 - self.function.ops.start)? as usize])
        });
        let successors = successors.collect::<Option<Vec<_>>>();
        let successors = successors.filter(|_| self.function.blocks.first() == Some(&self.function.ops.start));
        self.function.flow =
            Flow::new(&successors.ok_or_else(|| self.damaged("has no body, or a block that leads nowhere"))?);
        Ok(())
    }

    fn damaged(&self, how: &str) -> LoadError {
        let id = self.body.symbol.id;
        LoadError::Damaged(format!("the function %{id} `{}` {how}", self.module.name(id)))
    }

    fn add(&mut self, instruction: Instruction<'a>) -> Result<(), LoadError> {
        let executable = self.module.binary.is_executable(&instruction);
        if executable {
            self.body.instructions.push(instruction);
            self.function.ops.end += 1;
        }
        let op = instruction.op();
        if let (Some(Op::Label), &[label]) = (op, instruction.operands) {
            self.body.blocks.insert(label, self.function.blocks.len());
            self.body.labels.push(label);
            self.body.phis.push(Vec::new());
            self.function.blocks.push(self.function.ops.end);
        }
        let &[ty, id, ref inputs @ ..] = instruction.operands else { return Ok(()) };
        let Some(ty) = self.module.ty(ty) else { return Ok(()) };
        if op == Some(Op::BitwiseAnd) && inputs.iter().any(|&input| self.module.global(input).is_some()) {
            self.body.masked.insert(id);
        }
        let home = match op {
            Some(Op::FunctionParameter) => self.parameter(id, ty)?,
            Some(Op::Variable) => Home::Address(self.variable(id, ty, inputs.get(1).copied())?),
            Some(op) if let Some(address) = self.fold(op, ty, inputs) => Home::Address(address),
            _ if executable || matches!(op, Some(Op::Phi | Op::Undef)) => {
                // Whatever makes or uses a value that is too large is unsupported.
                let Some(len) = ty.columns() else { return Ok(()) };
                self.columns(len.into())?.1
            }
            _ => return Ok(()),
        };
        if let (Some(Op::Phi), Some(phis)) = (op, self.body.phis.last_mut()) {
            phis.push(instruction);
        }
        let register = Register(self.module.base + u64::from(id));
        self.function.registers.push(register);
        match self.code.values.insert(register, Value { ty: ty.clone(), home }) {
            Some(_) => Err(self.damaged(&format!("defines %{id} again"))),
            None => Ok(()),
        }
    }

    fn columns(&mut self, len: u64) -> Result<(Slot, Home), LoadError> {
        let first = Col(self.column);
        self.column = check_room(u64::from(self.column) + len)?;
        let slot = if len == 0 { Slot::EMPTY } else { Slot { first, len: len as u32 } };
        let (function, block) = (self.code.functions.len(), self.function.blocks.len().saturating_sub(1));
        Ok((slot, Home::Columns { slot, function, block, since: self.function.ops.end }))
    }

    fn parameter(&mut self, id: u32, ty: &Arc<Type>) -> Result<Home, LoadError> {
        let name = self.module.name(id);
        let mut attributes = self.module.decorations(id, Decoration::FuncParamAttr);
        if attributes.any(|attribute| attribute.operands == [FunctionParameterAttribute::ByVal as u32]) {
            let (number, ty, slot) = self.room(id, ty)?;
            let address = memory::private_address(number);
            self.function.initialized.push(number);
            self.function.parameters.push(Formal { name, ty, slot, copy: Some(address) });
            return Ok(Home::Address(address));
        }
        let (slot, home) = self.columns(ty.columns().map_or(u32::MAX.into(), u64::from))?;
        self.function.parameters.push(Formal { name, ty: ty.clone(), slot, copy: None });
        Ok(home)
    }

    fn variable(&mut self, id: u32, pointer: &Type, initializer: Option<u32>) -> Result<u64, LoadError> {
        let (number, ty, slot) = self.room(id, pointer)?;
        if let Some(initializer) = initializer {
            let mut bytes = vec![0; ty.size as usize];
            let written = Evaluator::new(self.module).write(initializer, &mut bytes);
            written.ok_or_else(|| LoadError::Initializer(self.module.name(id)))?;
            self.function.initialized.push(number);
            self.function.initial.extend(slot.iter().zip(bytes.chunks(8).map(word_from)));
        } else {
            self.function.unwritten.push((slot, memory::private_address(number)));
        }
        Ok(memory::private_address(number))
    }

    /// Adds a private variable for what `pointer` points to, and returns its number, type and columns.
    fn room(&mut self, id: u32, pointer: &Type) -> Result<(usize, Arc<Type>, Slot), LoadError> {
        let ty = self
            .module
            .pointee(pointer)
            .ok_or_else(|| self.damaged(&format!("has a variable %{id} of no known type")))?;
        let (slot, _) = self.columns(ty.size.div_ceil(8))?;
        let number = self.code.layout.privates.len();
        if number >= memory::MAX_NUMBERS {
            return Err(LoadError::TooLarge(format!("a kernel has over {number} private variables")));
        }
        self.private_size += ty.size;
        self.code.layout.privates.push(Some(Variable { name: self.module.name(id), size: ty.size, at: slot.first.0 }));
        Ok((number, ty.clone(), slot))
    }

    /// The result of a cast or of an access chain, if it is a private address that never varies.
    fn fold(&self, op: Op, ty: &Type, inputs: &[u32]) -> Option<u64> {
        let is_cast = matches!(op, Op::Bitcast | Op::PtrCastToGeneric | Op::GenericCastToPtr);
        (matches!(ty.kind, Kind::Pointer { .. }) && (is_cast || is_access_chain(op))).then_some(())?;
        let (&base, indices) = inputs.split_first()?;
        let Value { ty: base, home: Home::Address(address) } = self.value(base)? else { return None };
        let chain = Chain::new(self.module, op, base, indices, |index| Evaluator::new(self.module).signed(index))?;
        let result = address.wrapping_add(chain.offset);
        (chain.steps.is_empty() && Pointee::of(result) == Pointee::of(*address)).then_some(result)
    }

    fn value(&self, id: u32) -> Option<&Value> {
        self.code.values.get(&Register(self.module.base + u64::from(id)))
    }

    /// `None` unless the instruction ends a block.
    fn successors(&self, last: &Instruction<'_>) -> Option<Vec<usize>> {
        let labels = match (last.op()?, last.operands) {
            (Op::Branch, &[target]) => vec![target],
            (Op::BranchConditional, &[_, yes, no, ..]) => vec![yes, no],
            (Op::Switch, &[selector, default, ref rest @ ..]) => {
                let ty =
                    self.value(selector).map(|value| &value.ty).or_else(|| Some(self.module.global(selector)?.1))?;
                cases(ty.bits(), rest).map(|(_, label)| label).chain([default]).collect()
            }
            (Op::Return | Op::ReturnValue | Op::Unreachable | Op::Kill, _) => Vec::new(),
            _ => return None,
        };
        labels.iter().map(|label| self.body.blocks.get(label).copied()).collect()
    }
}

/// The values and labels of a switch on a selector of this width.
pub fn cases(bits: u32, words: &[u32]) -> impl Iterator<Item = (u64, u32)> {
    let literal_words = bits.div_ceil(32) as usize;
    words.chunks_exact(literal_words + 1).map(move |case| {
        let value = case[..literal_words].iter().rev().fold(0, |value, &word| value << 32 | u64::from(word));
        (value & low_bits(bits), case[literal_words])
    })
}
