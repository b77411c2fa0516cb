//! AMD GPUs, live and in core dumps, through ROCm's debugger library. It has not run on AMD hardware.
//!
//! The library knows waves, registers and memory. Lanes, call stacks, breakpoints and steps are made here.

mod agents;
mod api;
mod code;
mod device;
mod dispatches;
mod dump;
mod fault;
mod live;
mod registers;
mod stack;
mod state;
mod vendor;

pub use vendor::Amd;
