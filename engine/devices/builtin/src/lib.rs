//! The built-in GPU as a debuggable device.
