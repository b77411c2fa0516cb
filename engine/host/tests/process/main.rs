//! The contracts of `Host` and `Control` that only show when instructions, threads and signals race.

mod calls;
mod lifetime;
mod rig;
mod strides;
mod traps;
mod watches;
mod wrappers;
