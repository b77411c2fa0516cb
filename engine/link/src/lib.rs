//! The messages between the driver and the built-in GPU.
