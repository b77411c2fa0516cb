//! One function's instructions, and what follows from them.

use std::cell::OnceCell;

use lanescope_target::Pc;

use super::instruction::{EXEC, Instruction};
use super::saves::{Analysis, Saves, mask_holders};

pub struct Function {
    pub is_kernel: bool,
    pub instructions: Vec<Instruction>,
    mask_holders: Vec<u8>,
    analysis: OnceCell<Analysis>,
}

impl Function {
    pub fn new(is_kernel: bool, instructions: Vec<Instruction>) -> Self {
        Self { is_kernel, mask_holders: mask_holders(&instructions), instructions, analysis: OnceCell::new() }
    }

    fn index_of(&self, pc: Pc) -> Option<usize> {
        self.instructions.binary_search_by_key(&pc, |instruction| instruction.pc).ok()
    }

    pub fn at(&self, pc: Pc) -> Option<&Instruction> {
        self.index_of(pc).map(|index| &self.instructions[index])
    }

    pub fn ending_at(&self, pc: Pc) -> Option<&Instruction> {
        self.instructions.binary_search_by_key(&pc, Instruction::end).ok().map(|index| &self.instructions[index])
    }

    /// The scalar register that says which lanes run the program.
    pub fn mask_holder(&self, pc: Pc) -> u8 {
        self.index_of(pc).map_or(EXEC, |index| self.mask_holders[index])
    }

    pub fn saves_before(&self, pc: Pc) -> Option<Saves> {
        self.analysis.get_or_init(|| Analysis::new(&self.instructions)).before(&self.instructions, self.index_of(pc)?)
    }
}
