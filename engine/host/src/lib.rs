//! The program's own process, under ptrace on Linux x86-64: [`Process`] implements the engine's
//! [`Host`](lanescope_target::Host).
//!
//! This crate must not know GPUs or source lines.

mod bypass;
mod error;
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
mod x86;

pub use error::LaunchError;
pub use os::doorbell::Doorbell;
pub use process::Process;
pub use start::{Launch, ProgramFacts, TerminalLaunch, inspect_program, run_launcher};
