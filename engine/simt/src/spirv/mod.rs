//! SPIR-V as an instruction set: loading it, decoding it once into actions on columns, and showing its values.

mod arithmetic;
mod builtins;
mod callee;
mod code;
mod constants;
mod decode;
mod flow;
mod library;
mod listing;
mod module;
mod program;
mod registers;
mod signature;
mod types;

pub use library::{PrintArgument, Scalar, printf};
pub use program::{Linked, LoadError, ProgramSource};
