//! NVIDIA GPUs, as a core dump and live through the driver's debugger API.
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
mod vendor;
mod warp;

pub use vendor::Nvidia;

/// Whether this machine has a driver that can be debugged. A missing card shows only once a program uses it.
pub fn availability() -> lanescope_target::Result<()> {
    live::Driver::get().map(drop)
}
