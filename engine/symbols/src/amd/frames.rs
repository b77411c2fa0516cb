//! Unwind rules of AMD's dialect. Upstream LLVM writes none.

use lanescope_target::Register;

use super::{CodeObject, FRAME_POINTER, PC, STACK_POINTER, WORD, is_vector_register};
use crate::location::{Binary, Expression, Op, Part};
use crate::unwind::{GpuTables, Rules};

/// What a back end that keeps its own call stack has of each caller: exec, pc, and the stack's two registers.
pub(crate) const SHADOWED: [u64; 4] = [1, PC, STACK_POINTER, FRAME_POINTER];

impl CodeObject {
    pub fn unwind_rules(&self, address: u64) -> Option<Rules> {
        let mut rules =
            self.tables.get_or_init(|| GpuTables::read(&self.elf, Some(Op::Interleaved))).rules(&self.elf, address)?;
        for (Register(number), rule) in &mut rules.registers {
            let parts = rule.parts().iter().cloned().map(explicit_lane).collect();
            // A vector register is saved whole, and each lane wants its own word of it.
            let own_word = [Op::Lane, Op::Constant(WORD), Op::Binary(Binary::Multiply), Op::Offset];
            *rule =
                Expression::from_parts(parts).between(&[], if is_vector_register(*number) { &own_word } else { &[] });
        }
        let shape = self.shape();
        let stack =
            vec![Op::Cfa, Op::Constant(shape.width / shape.stack_scale), Op::Binary(Binary::Divide), Op::StackValue];
        rules.registers.push((Register(STACK_POINTER), Expression::new(stack)));
        Some(Rules { others_are_unchanged: true, ..rules })
    }
}

/// In a variable's location a bare vector register is the lane's own word. In a rule it starts at lane 0.
fn explicit_lane(mut part: Part) -> Part {
    if matches!(part.ops[..], [.., Op::Register(number)] if is_vector_register(number)) {
        part.ops.extend([Op::Constant(part.piece.map_or(0, |(_, bit)| bit / 8)), Op::Offset]);
        part.piece = part.piece.map(|(bits, bit)| (bits, bit % 8));
    }
    part
}
