//! Data breakpoints.

use crate::{Address, Inspect, Lane, LaneMask, Pc, Wave, WaveId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watch {
    pub address: Address,
    pub size: u64,
    pub reads: bool,
    pub writes: bool,
    /// Whose view the address is in. Shared memory is watched in this lane's group, and private memory in this lane.
    pub owner: Option<(WaveId, Lane)>,
}

/// One instruction's access to watched memory. It has taken effect.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub lanes: LaneMask,
    pub is_write: bool,
    /// The instruction, or on the host one byte before its end.
    pub pc: Pc,
    /// How far into the watched memory `old` and `new` start. They hold at least what the lowest lane touched.
    pub offset: u64,
    /// `old` is `None` for a variable that has not been assigned yet.
    pub old: Option<&'a [u8]>,
    pub new: &'a [u8],
    /// As for [`Judge::rejudge`](crate::Judge::rejudge).
    pub is_replay: bool,
}

/// Decides which lanes stop after an access, as a [`Judge`](crate::Judge) does at a trap. They stop with
/// [`Cause::Trap`](crate::Cause::Trap), before their next instruction. A write stops even if it changes nothing.
pub trait Watcher: Send + Sync {
    /// Returns some of `access.lanes`, which are active in `wave`.
    fn judge(&self, state: &dyn Inspect, wave: &Wave, access: &Access) -> LaneMask;
}
