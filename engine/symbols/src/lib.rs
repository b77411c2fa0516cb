//! One model of functions, scopes, types, lines and locations, read from DWARF and from SPIR-V, and the unwinder.
//!
//! Every address that goes in or comes out is a loaded one. This crate must not know live processes: it reads their
//! state through [`Inspect`](lanescope_target::Inspect) alone.
#![allow(dead_code)]

mod api;
mod place;
mod source;
mod spelling;
mod types;
mod variable;

pub use api::*;
pub use place::{Piece, Place, Places};
pub use source::{DebugLevel, FunctionInfo, Language, LineMatch, LineSpan, SourceFrame, SourceLocation};
pub use types::{
    Base, BaseOffset, BitField, Enum, Enumerator, FloatKind, Member, Qualifier, Record, RecordKind, StaticConstant,
    TemplateArgument, Type, TypeKind,
};
pub use variable::{Location, Variable};
