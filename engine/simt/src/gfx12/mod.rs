//! AMD's gfx12 machine code as an instruction set.

#[derive(Clone)]
pub struct Registers;

pub struct CodeObject;
