//! The rules that say where a value is, and the one machine that runs them, for DWARF, SPIR-V and unwinding alike.

mod decode;
mod expression;
mod machine;
mod run;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{Peek, Register, Space};

use crate::module::Architecture;
use crate::{Frame, Module, Place};

pub(crate) use decode::{BaseType, Tables, decode};
pub(crate) use expression::{Binary, Expression, Op, Part};
pub(crate) use machine::{Budget, Machine, join};

/// Where a variable is, by the address of the code. By default it is nowhere.
#[derive(Clone, Debug, Default)]
pub struct Location {
    choices: Arc<[(Range<u64>, Expression)]>,
    /// What the addresses in the rules refer to.
    space: Space,
    /// For a variable of the routine that contains a Fortran procedure, that routine's entry.
    pub(crate) host: Option<u64>,
}

impl Location {
    pub(crate) const EVERYWHERE: Range<u64> = 0..u64::MAX;

    pub(crate) fn new(choices: Vec<(Range<u64>, Expression)>, space: Space) -> Self {
        Self { choices: choices.into(), space, host: None }
    }

    pub(crate) fn always(expression: Expression) -> Self {
        Self::new(vec![(Self::EVERYWHERE, expression)], Space::Generic)
    }

    pub(crate) fn is_nowhere(&self) -> bool {
        self.choices.is_empty()
    }

    /// The same rules, where a register stands for the address that it holds, as it does in a frame base.
    pub(crate) fn into_address(self) -> Self {
        let choices = self.choices.iter().map(|(range, expression)| match expression.parts() {
            [Part { ops, piece: None }] if let [Op::Register(register)] = ops[..] => {
                (range.clone(), Expression::new(vec![Op::RegisterValue { register, offset: 0 }]))
            }
            _ => (range.clone(), expression.clone()),
        });
        Self::new(choices.collect(), self.space)
    }

    pub(crate) fn followed_by(&self, ops: &[Op]) -> Self {
        self.between(&[], ops)
    }

    pub(crate) fn between(&self, before: &[Op], after: &[Op]) -> Self {
        Self::new(
            self.choices.iter().map(|(range, expression)| (range.clone(), expression.between(before, after))).collect(),
            self.space,
        )
    }

    /// Whether each rule gives an address.
    pub(crate) fn is_in_memory(&self) -> bool {
        self.choices.iter().all(|(_, expression)| match expression.parts() {
            [Part { ops, piece: None }] => !matches!(ops.last(), Some(Op::Register(_) | Op::StackValue | Op::Bytes(_))),
            _ => false,
        })
    }

    pub(crate) fn is_shared(&self) -> bool {
        let ends_there = |(_, expression): &(_, Expression)| {
            expression.parts().iter().any(|part| part.ops.last() == Some(&Op::InSpace(Space::Shared)))
        };
        self.space == Space::Shared || self.choices.iter().any(ends_there)
    }

    pub(crate) fn is_constant(&self) -> bool {
        let [(Self::EVERYWHERE, only)] = &self.choices[..] else { return false };
        only.parts().iter().all(|part| matches!(part.ops[..], [Op::Bytes(_)]))
    }

    pub(crate) fn first_range(&self) -> Option<&Range<u64>> {
        self.choices.iter().map(|(range, _)| range).min_by_key(|range| range.start)
    }

    /// Only the built-in GPU answers to it, and the rules of gfx12 code are seldom this simple.
    #[inline]
    pub(crate) fn peek(&self, module: &Module, frame: &Frame) -> Option<Peek<'static>> {
        let Architecture::Spirv = module.architecture() else { return None };
        let [Part { ops, piece: None }] = self.at(module.own(frame.lookup_pc))?.parts() else { return None };
        let register = |number| match frame.register_place(Register(module.loaded(number).0)) {
            Place::Register { register, offset: 0 } => Some(register),
            _ => None,
        };
        match ops[..] {
            [Op::Register(number)] => Some(Peek::Register(register(number)?)),
            [Op::RegisterValue { register: base, offset }] => Some(Peek::Behind(self.space, register(base)?, offset)),
            _ => None,
        }
    }

    pub(crate) fn at(&self, address: u64) -> Option<&Expression> {
        let mut choices = self.choices.iter();
        choices.find(|(range, _)| range.contains(&address) || *range == Self::EVERYWHERE).map(|(_, found)| found)
    }
}
