//! Rewrites what the compiler spells in its own way, or gets wrong.

use lanescope_target::{Space, Unavailable};

use super::SCRATCH_BASE;
use crate::lines::Row;
use crate::location::{Binary, Expression, Op};

/// Older compilers name an address's space in its top byte.
const SCRATCH_TAG: u64 = 9 << 56;
/// The least code that comes before a kernel's first statement.
const PAYLOAD_LOADS: u64 = 0x80;

pub(crate) fn with_scratch_base(expression: &Expression) -> Expression {
    let mut parts = expression.parts().to_vec();
    for ops in parts.iter_mut().map(|part| &mut part.ops) {
        for index in 1..ops.len() {
            if let [Op::Constant(SCRATCH_TAG), Op::Binary(Binary::Or)] = ops[index - 1..=index] {
                ops[index - 1] = Op::RegisterValue { register: SCRATCH_BASE, offset: 0 };
                ops[index] = Op::Binary(Binary::Add);
            }
        }
    }
    Expression::from_parts(parts)
}

/// A variable's location, given the space of its address class.
pub(crate) fn location(expression: &Expression, space: Space) -> Expression {
    if space != Space::Shared {
        return with_scratch_base(expression);
    }
    Expression::new(vec![match expression.parts() {
        // It is an offset, which does not move with the module.
        [part] if let [Op::Address(offset) | Op::Constant(offset)] = part.ops[..] => Op::Constant(offset & 0xffff_ffff),
        // Older compilers give this class to pointers as well, with one location for all the lanes.
        _ => Op::Fail(Unavailable::other("this compiler misplaces pointers to local memory")),
    }])
}

/// Older compilers put the statement of a kernel's closing brace among the loads of its payload, and may end the
/// prologue there.
pub(crate) fn lines(rows: &mut Vec<Row>) {
    let [heading, stray, next, ..] = rows[..] else { return };
    if stray.address.wrapping_sub(heading.address) >= PAYLOAD_LOADS || stray.line <= next.line || next.is_end {
        return;
    }
    rows.remove(1);
    if let Some(proper) = rows.iter_mut().find(|row| (row.file, row.line) == (stray.file, stray.line)) {
        proper.is_statement = true;
    }
    if let Some(first) = rows.iter_mut().find(|row| row.line != heading.line) {
        first.ends_prologue |= stray.ends_prologue;
    }
}
