//! Calling one of the program's functions in one lane.

use crate::{Lane, Pc, WaveId};

#[derive(Clone, Debug)]
pub struct Call {
    pub wave: WaveId,
    pub lane: Lane,
    pub function: Pc,
    pub arguments: Vec<Argument>,
    pub result: Passing,
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub bytes: Vec<u8>,
    pub passing: Passing,
}

/// How the host's calling convention passes a value. SPIR-V has its own types, and needs only the sizes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Passing {
    /// A class for each eight bytes. Empty for `void`.
    Registers { classes: Vec<RegisterClass>, size: usize },
    /// By copy on the stack, or as a result through a hidden pointer.
    Memory { size: usize, alignment: usize },
    /// An argument that is copied to the stack and passed as its address, such as a string literal.
    Temporary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterClass {
    Integer,
    Vector,
    /// The upper half of the vector register before it.
    VectorHigh,
    X87,
}
