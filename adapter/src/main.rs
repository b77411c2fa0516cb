//! The `lanescope` executable: the command line, and the Debug Adapter Protocol around the engine.
//!
//! It must not know debug information formats or GPU vendors.

mod config;
mod protocol;
mod transport;

fn main() {}
