//! Intel GPUs, through Level Zero's debug API.
//!
//! The driver knows only thread slots, registers and memory. Waves and dispatches are worked out from those, and only
//! for the threads that are shown or judged. This crate must not know source lines or expressions.

mod api;
mod arrival;
mod bus;
mod code;
mod control_register;
mod environment;
mod gpu;
mod inventory;
mod isa;
mod launches;
mod memory;
mod recording;
mod registers;
mod run;
mod session;
mod state;
mod step;
mod sys;
mod thread;
mod tile;
mod traps;
mod vendor;
mod worker;
mod zebin;

pub use bus::SWITCHES;
pub use vendor::LevelZero;
