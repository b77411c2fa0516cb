//! The answers that a module gives about its code.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use lanescope_target::Pc;

use crate::names;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DebugLevel {
    None,
    /// Lines, but no variables or types.
    Lines,
    Full,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    C,
    /// Also the host side of a SYCL or OpenMP program.
    Cpp,
    OpenCl,
    /// Device code only.
    Sycl,
    /// Device code only.
    OpenMp,
    Fortran,
    #[default]
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLocation {
    pub file: Arc<Path>,
    /// From 1.
    pub line: u32,
    /// From 1, or 0 if unknown.
    pub column: u32,
}

/// A function, or one inlined instance of it, at some address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// Qualified, and without the parameter list. A very long name has `<...>` for its inner template arguments.
    pub function: Arc<str>,
    pub location: Option<SourceLocation>,
    /// Made by the compiler or linker: an entry wrapper, a PLT stub or a thunk.
    pub artificial: bool,
    /// Differs between any two functions or inlined instances of a module.
    pub instance: u64,
}

impl SourceFrame {
    /// Whether [`Module::function_entries`](crate::Module::function_entries) takes `name` to mean this function. A body
    /// may start with an inlined call, so the innermost frame at an entry can be another's.
    pub fn is_named(&self, name: &str) -> bool {
        names::means_function(&names::readable(name.trim()), &self.function)
    }
}

/// Contiguous code of one file, line and inlined instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineSpan {
    pub range: Range<Pc>,
    /// Whether the address that was asked about is the start of a statement.
    pub starts_statement: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineMatch {
    pub pc: Pc,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionInfo {
    /// The part of the function that holds the address that was asked about.
    pub range: Range<Pc>,
    /// The first instruction to run.
    pub entry: Pc,
    /// Past the prologue, where the parameters read right.
    pub body: Pc,
}
