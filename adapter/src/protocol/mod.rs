//! The Debug Adapter Protocol's messages as Rust types.
//!
//! This is the only module that touches the `dap` crate. It takes argument and body types from there, and
//! [`decode`] and [`encode`] correct what the crate gets wrong on the wire. The envelope is ours, since the crate's
//! cannot carry custom requests or reverse requests.

mod codec;
mod envelope;
mod replaced;

pub use codec::{decode, encode};
pub use dap::requests::*;
pub use dap::types::*;
#[cfg(test)]
pub use dap::{events::*, responses::*};
pub use envelope::{CANCELLED, Incoming, Outgoing, Seq};
// These hide the crate's types of the same names.
pub use replaced::{
    Breakpoint, BreakpointEventBody, BreakpointReason, InitializeArguments, SetBreakpointsResponse, SetValueResponse,
    StoppedEventBody, StoppedEventReason,
};
