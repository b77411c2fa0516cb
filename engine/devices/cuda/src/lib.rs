//! NVIDIA GPUs, as a core dump ([`Dump`]) and live through the driver's debugger API ([`Gpu`]).
//!
//! Both fill one table of warps and share the code that reads it, explains faults and disassembles. This crate must
//! not know source lines or expressions.

mod bytes;
mod cubin;
mod disassembly;
mod dump;
mod fault;
mod live;
mod register;
mod sass;
mod state;
mod warp;

pub use dump::{Dump, is_dump};
pub use live::{Gpu, availability, environment, is_driver};
