//! One model of functions, scopes, types, lines and locations, read from DWARF and from SPIR-V, and the unwinder.
//!
//! Every address that goes in or comes out is a loaded one. Inside, a `u64` address is the image's own, and a `Pc` a
//! loaded one. This crate must not know live processes: it reads their state through
//! [`Inspect`](lanescope_target::Inspect) alone.

mod amd;
mod bytes;
mod cuda;
mod debug_info;
mod dwarf;
mod elf;
mod error;
mod function;
mod intel;
mod lines;
mod location;
mod module;
mod names;
mod place;
mod shaped;
mod source;
mod spirv;
mod symbol_table;
mod types;
mod unwind;
mod variable;

pub use error::Error;
pub use location::Location;
pub use module::{Callee, Module};
pub use place::{Piece, Place, Places};
pub use shaped::{ArrayLayout, Dimension, Shaped};
pub use source::{DebugLevel, FunctionInfo, Language, LineMatch, LineSpan, SourceFrame, SourceLocation};
pub use types::{
    Base, BaseOffset, BitField, Enum, Enumerator, FloatKind, Member, Qualifier, Record, RecordKind, StaticConstant,
    TemplateArgument, Type, TypeKind, VirtualMethod,
};
pub use unwind::{Frame, frames_of, pop_writes, unwind};
pub use variable::Variable;
