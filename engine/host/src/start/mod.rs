//! The three ways to get a [`Process`](crate::Process): launch, launch in a terminal, attach.

mod attach;
mod launch;
mod program;
mod terminal;

pub use launch::Launch;
pub use program::{ProgramFacts, inspect_program};
pub use terminal::{TerminalLaunch, run_launcher};
