//! The program's own process, under ptrace on Linux x86-64: [`Process`] implements the engine's
//! [`Host`](lanescope_target::Host), and so does [`Core`] for one that has ended.
//!
//! This crate must not know GPUs or source lines.

mod abi;
mod bypass;
mod columns;
mod dump;
mod elf;
mod error;
mod jit;
mod mapped;
mod maps;
mod memory;
mod modules;
mod os;
mod output;
mod process;
mod registers;
mod signals;
mod start;
mod traps;
mod watches;
mod x86;

pub use dump::{Core, is_core};
pub use error::LaunchError;
pub use mapped::mapped_images;
pub use os::doorbell::Doorbell;
pub use process::{Process, is_wrapper};
pub use signals::SignalAction;
pub use start::{Launch, ProgramFacts, TerminalLaunch, inspect_program, run_launcher};
