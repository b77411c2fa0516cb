//! Names for things on a back end. Each is unique within its back end only.

use std::fmt;

/// A wave, or a host thread by its thread id. A GPU never reuses one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaveId(pub u64);

/// One of the GPUs that a back end drives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(pub u64);

/// Grows with each launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DispatchId(pub u64);

/// A register by its DWARF number. In SPIR-V it is a result id plus the base of its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register(pub u64);

/// A code address. In SPIR-V it is an instruction's byte offset plus the base of its module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pc(pub u64);

impl fmt::Display for Pc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// An address space. The host has only `Generic`, and an address on the built-in GPU reveals its own space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Space {
    #[default]
    Generic,
    Global,
    /// One per group: OpenCL's local memory, CUDA's shared memory.
    Shared,
    /// One per lane: OpenCL's private memory, CUDA's local memory.
    Private,
    Constant,
    Parameter,
    Code,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub space: Space,
    pub offset: u64,
}

impl Address {
    pub const fn generic(offset: u64) -> Self {
        Self { space: Space::Generic, offset }
    }

    #[must_use]
    pub const fn plus(self, bytes: u64) -> Self {
        Self { space: self.space, offset: self.offset.wrapping_add(bytes) }
    }
}
