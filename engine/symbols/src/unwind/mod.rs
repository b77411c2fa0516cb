//! Call frames, and how to get from one to its caller.

mod frame;
mod host;
mod host_tables;

use std::sync::Arc;

use lanescope_target::{CallStack, Inspect, Pc, Register, Wave};

pub use frame::Frame;
use frame::Saved;
pub use host::{pop_writes, unwind};
pub(crate) use host_tables::HostTables;

use crate::Module;
use crate::location::{Expression, Op};
use crate::module::Architecture;

/// A GPU frame's registers are found through each frame that it called, by recursion.
const MAX_DEPTH_WITH_REGISTERS: usize = 48;

/// How to undo a function at one address. The expressions are evaluated in that function's frame.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub cfa: Expression,
    /// Where the caller's registers are.
    pub registers: Vec<(Register, Expression)>,
    pub is_signal_trampoline: bool,
}

impl Rules {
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

/// The frames of a stack that the back end knows. Nothing is read until a caller's register is asked for.
pub fn frames_of(modules: &[Arc<Module>], _state: &dyn Inspect, _wave: &Wave, stack: &CallStack) -> Vec<Frame> {
    let mut frames: Vec<Frame> = Vec::with_capacity(stack.pcs.len());
    for &pc in &stack.pcs {
        let Some(callee) = frames.last() else {
            frames.push(Frame::innermost(pc));
            continue;
        };
        let saved = match module_at(modules, callee.lookup_pc) {
            Some(module) if matches!(module.architecture(), Architecture::Spirv) => Saved::Live,
            Some(module) if frames.len() <= MAX_DEPTH_WITH_REGISTERS => {
                Saved::ByCallee(Arc::new((module.clone(), callee.clone())))
            }
            _ => Saved::Listed(Arc::default()),
        };
        frames.push(Frame::caller(pc, saved));
    }
    frames
}
