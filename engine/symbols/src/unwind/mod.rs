//! Call frames, and how to get from one to its caller.

mod frame;
mod gpu_tables;
mod host;
mod host_tables;
mod prologue;

use std::sync::Arc;

use lanescope_target::{CallStack, Inspect, Pc, Register, Wave};

pub use frame::Frame;
use frame::Saved;
pub(crate) use gpu_tables::GpuTables;
pub(crate) use host::is_scratch;
pub use host::pop_writes;
pub(crate) use host_tables::HostTables;

use crate::Module;
use crate::location::{Expression, Op};
use crate::module::Architecture;

/// How to undo a function at one address. The expressions are evaluated in that function's frame.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub cfa: Expression,
    /// Where the caller's registers are.
    pub registers: Vec<(Register, Expression)>,
    /// Whether a register with no rule is as the callee has it, and not lost.
    pub others_are_unchanged: bool,
    pub is_signal_trampoline: bool,
}

impl Rules {
    pub fn new(cfa: Expression, registers: Vec<(Register, Expression)>) -> Self {
        Self { cfa, registers, others_are_unchanged: false, is_signal_trampoline: false }
    }

    pub fn of(&self, register: Register) -> Option<&Expression> {
        self.registers.iter().find(|(known, _)| *known == register).map(|(_, rule)| rule)
    }

    pub fn register_plus(register: u64, offset: i64) -> Expression {
        Expression::new(vec![Op::RegisterValue { register, offset }])
    }

    pub fn saved_at(offset: i64) -> Expression {
        Expression::new(Op::plus(offset).into()).between(&[Op::Cfa], &[])
    }

    pub fn cfa_plus(offset: i64) -> Expression {
        Self::saved_at(offset).between(&[], &[Op::StackValue])
    }

    pub fn kept_in(register: u64) -> Expression {
        Expression::new(vec![Op::Register(register)])
    }
}

fn module_at(modules: &[Arc<Module>], pc: Pc) -> Option<&Arc<Module>> {
    modules.iter().find(|module| module.contains(pc))
}

/// Up to `limit` frames of a host thread, or of a wave whose back end does not know its stack, innermost first.
pub fn unwind(modules: &[Arc<Module>], state: &dyn Inspect, wave: &Wave, limit: usize) -> Vec<Frame> {
    let is_intel =
        module_at(modules, wave.pc).is_some_and(|module| matches!(module.architecture(), Architecture::Intel));
    // The back ends of all other GPUs know their stacks.
    let unwind = if is_intel || wave.placement.is_some() { crate::intel::unwind } else { host::unwind };
    unwind(modules, state, wave, limit)
}

/// The frames of a stack that the back end knows. Nothing is read until a caller's register is asked for.
pub fn frames_of(modules: &[Arc<Module>], stack: &CallStack) -> Vec<Frame> {
    let mut frames: Vec<Frame> = Vec::with_capacity(stack.pcs.len());
    for (depth, &pc) in stack.pcs.iter().enumerate() {
        frames
            .push(frames.last().map_or(Frame::innermost(pc), |callee| callee.unwound(modules, pc, depth, Some(depth))));
    }
    frames
}
