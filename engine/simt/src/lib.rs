//! The built-in GPU: waves that run in lockstep, with every access to memory checked.
//!
//! An instruction set turns a kernel into actions on a wave's columns. Memory, divergence, groups, the order in which
//! they run and the debugger's hold on them know nothing of it. This crate must not know debug info or sessions.

mod action;
mod checks;
mod columns;
mod debug;
mod gfx12;
mod gpu;
mod group;
mod history;
mod isa;
mod launch;
mod memory;
mod observer;
mod output;
mod paths;
mod program;
mod schedule;
mod spirv;
mod spread;
mod turn;
mod wave;

pub use debug::{Machine, Moved, RegisterFile};
pub use gfx12::{CodeObject, CodeObjectError, LoadedObject};
pub use gpu::{Gpu, Options};
pub use history::Transfer;
pub use lanescope_link::device::WIDTHS;
pub use launch::{Failure, Launch, LaunchError, Outcome};
pub use memory::{Buffer, MemoryError, SharedBytes};
pub use program::Program;
pub use spirv::{Linked, LoadError, ProgramSource};

/// How many waves of one dispatch are under way at once, unless [`Options`] says otherwise.
pub const DEFAULT_RESIDENT_WAVES: u32 = 1024;

pub const MAX_RESIDENT_WAVES: u32 = 65_536;
