//! Rewrites what the compiler spells in its own way, or gets wrong.

use lanescope_target::{Space, Unavailable};

use super::{SCRATCH_BASE, SECOND_SCRATCH_BASE};
use crate::lines::Row;
use crate::location::{Binary, Expression, Op};

/// Older compilers name an address's space in its top byte.
const SCRATCH_TAG: u64 = 9 << 56;
/// The least code that comes before a kernel's first statement.
const PAYLOAD_LOADS: u64 = 0x80;
const FULL_INSTRUCTION: u64 = 16;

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
        let mended = with_scratch_base(expression);
        let is_wrong = mended.parts().iter().any(|part| skips_load_of_spill(&part.ops));
        return if is_wrong { Expression::new(vec![Op::Fail(Unavailable::OptimizedOut)]) } else { mended };
    }
    Expression::new(vec![match expression.parts() {
        // It is an offset, which does not move with the module.
        [part] if let [Op::Address(offset) | Op::Constant(offset)] = part.ops[..] => Op::Constant(offset & 0xffff_ffff),
        // Older compilers give this class to pointers as well, with one location for all the lanes.
        _ => Op::Fail(Unavailable::other("this compiler misplaces pointers to local memory")),
    }])
}

/// Where the base of private memory is spilled, the compiler counts from the slot and not from what the slot holds.
fn skips_load_of_spill(ops: &[Op]) -> bool {
    let has = |test: fn(&Op) -> bool| ops.iter().any(test);
    has(|op| matches!(op, Op::RegisterValue { register: SCRATCH_BASE | SECOND_SCRATCH_BASE, .. }))
        && has(|op| *op == Op::Lane)
        && !has(|op| matches!(op, Op::Deref(_)))
}

/// One run of code.
pub(crate) fn lines(rows: &mut Vec<Row>) {
    move_closing_brace(rows);
    // Only optimised code has compact instructions.
    if rows.iter().all(|row| row.address % FULL_INSTRUCTION == 0) {
        mark_loops(rows);
    }
}

/// Only a line's first row is marked as a statement, so a step would pass a loop's heading on each later turn.
fn mark_loops(rows: &mut [Row]) {
    for index in 1..rows.len() {
        let (before, row) = (rows[index - 1], &mut rows[index]);
        row.is_statement |= row.file == before.file && (1..before.line).contains(&row.line);
    }
}

/// Older compilers put the statement of a kernel's closing brace among the loads of its payload, and may end the
/// prologue there.
fn move_closing_brace(rows: &mut Vec<Row>) {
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
