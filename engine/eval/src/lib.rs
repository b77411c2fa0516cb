//! C and C++ expressions over many lanes: parses them, checks them against debug info, runs them, and formats and
//! assigns their values.
//!
//! An expression is [parsed](parse) with no symbols, [checked](Expression::check) once for a place in the code, and
//! then [run](Checked::run) for any number of waves. Each operand costs one read, however many lanes there are.
//! This crate never changes the program: it describes writes and calls for its caller to make. It must not know run control.

mod across;
mod calling;
mod check;
mod complete;
mod error;
mod geometry;
mod kernel_name;
mod locals;
mod node;
mod returned;
mod run;
mod scalar;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod types;
mod value;

use std::sync::Arc;

use lanescope_symbols::{Frame, Module};
use lanescope_target::{Inspect, LaneMask, Pc, Wave};

pub use across::summarise;
pub use calling::Calling;
pub use complete::{Completion, CompletionKind, complete};
pub use error::Error;
pub use kernel_name::kernel_name;
pub use locals::{Local, locals, shared_variables};
pub use returned::{return_writes, returned_value};
pub use run::{Checked, Verdict};
pub use scalar::Number;
pub use syntax::{Expression, Spread, parse};
pub use value::{Access, ArrayData, Child, ElementKind, Format, Shape, Value, Values, Write};

/// A place in the code, which gives names their meaning.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// The modules of this side, host or device.
    pub modules: &'a [Arc<Module>],
    /// The frame's lookup address.
    pub pc: Pc,
    /// Which of the functions inlined at `pc` is meant. 0 is the innermost.
    pub inline_depth: usize,
    pub on_gpu: bool,
}

/// The lanes in which an expression runs. They share one frame.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub state: &'a dyn Inspect,
    pub wave: &'a Wave,
    pub frame: &'a Frame,
    pub lanes: LaneMask,
}

/// What it takes to look into a [`Value`].
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub state: &'a dyn Inspect,
    pub wave: &'a Wave,
    pub modules: &'a [Arc<Module>],
}

impl<'a> Site<'a> {
    fn module(&self) -> Option<&'a Arc<Module>> {
        self.modules.iter().find(|module| module.contains(self.pc))
    }

    /// The first answer from any module, starting with the one that holds the site.
    fn search<T>(&self, ask: impl Fn(&Arc<Module>) -> Option<T>) -> Option<T> {
        let others = self.modules.iter().filter(|module| !module.contains(self.pc));
        self.module().into_iter().chain(others).find_map(ask)
    }
}
