//! What the driver in the program and the built-in GPU in the debugger say to each other, and how it is framed.
//!
//! Both ends come from one build, so messages carry no version. Only a [`Binary`] outlives a run.
//! This crate must not know how kernels run, nor anything about debugging.

mod binary;
pub mod bundle;
#[cfg(unix)]
mod channel;
pub mod device;
mod message;

pub use binary::{Binary, BinaryKind, Source, Unit};
#[cfg(unix)]
pub use channel::{Channel, SOCKET_NAME, listen};
pub use message::*;

pub const MAX_MESSAGE: usize = 256 << 20;
