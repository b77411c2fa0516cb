//! AMD's gfx12 machine code as an instruction set, for waves of 32 lanes.
//!
//! Registers are rows across the lanes, so that an instruction is one loop that vectorises. Every instruction is
//! complete before the next starts, and every access to memory goes through the same bus as SPIR-V's.

mod access;
mod alu;
mod callee;
mod checks;
mod cross;
mod decode;
mod hostcall;
mod instruction;
mod kernel;
mod listing;
mod maths;
mod metadata;
mod object;
mod opcodes;
mod registers;
mod run;
mod state;
mod text;
mod value;

pub use self::object::{CodeObject, CodeObjectError, LoadedObject};
pub use self::state::Registers;
