//! The library that programs load. It keeps the API's objects and its queues, and forwards code and launches to the
//! built-in GPU in the debugger's process.
//!
//! It lives in somebody else's process: it starts nothing until it is called, has no destructors, not even for
//! threads, and survives `fork` and the closing of its descriptors. It must not know about debugging.

mod connection;
mod heap;
mod hip;
mod lock;
mod opencl;
mod os;
mod process;
mod trace;
mod worker;
