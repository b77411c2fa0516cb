//! OpenCL 3.0, with Intel's unified shared memory.
//!
//! The entry points are safe Rust: what C promises about its pointers is stated once, by the types in [`ffi`].

mod absent;
mod buffer;
mod build;
mod constants;
mod context;
mod device;
mod dispatch;
mod error;
mod event;
mod ffi;
mod group_size;
mod handle;
mod info;
mod kernel;
mod kernel_info;
mod launch;
mod map;
mod platform;
mod pointer;
mod program;
mod queue;
mod rect;
mod schedule;
mod svm;
mod transfer;
mod usm;
mod variable;

pub use handle::Registry;
