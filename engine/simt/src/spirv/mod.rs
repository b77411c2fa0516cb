//! SPIR-V as an instruction set: loading it, decoding it once into actions on columns, and showing its values.

mod arithmetic;
mod builtins;
mod code;
mod constants;
mod decode;
mod flow;
mod library;
mod listing;
mod module;
mod program;
mod registers;
mod types;

pub use builtins::Whereabouts;
pub use code::{Code, KernelInfo, Parameter, ParameterKind};
pub use module::Module;
pub use program::{Linked, LoadError, Program, ProgramSource};
