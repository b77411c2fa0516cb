//! The system calls, and all the `unsafe` of this crate.

pub mod doorbell;
pub mod exec;
pub mod notify;
pub mod ptrace;
