//! The built-in GPU.
