//! Calling one of the program's functions in one lane.

use crate::{Lane, Pc, Space, WaveId};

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

/// How a calling convention passes a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Passing {
    /// A class for each eight bytes. Empty for `void`.
    Registers { classes: Vec<RegisterClass>, size: usize },
    /// By copy on the stack, or as a result through a hidden pointer.
    Memory { size: usize, alignment: usize },
    /// An argument that is copied to the stack and passed as its address, such as a string literal.
    Temporary,
    /// A pointer that holds an offset in a GPU's shared or private memory, for a parameter that takes any address.
    Offset(Space),
    /// By clang's rules for AMD's GPUs. SPIR-V has its own types, and needs only the size.
    Gpu {
        size: usize,
        /// Whether it is a record that goes through memory once registers run short.
        is_large: bool,
        /// How many registers it counts as.
        weight: usize,
        /// What each register holds, if that is known.
        parts: Option<Vec<Part>>,
    },
}

/// Up to four bytes of a value, which are extended to fill a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub offset: usize,
    pub size: usize,
    pub signed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterClass {
    Integer,
    Vector,
    /// The upper half of the vector register before it.
    VectorHigh,
    X87,
}
