//! Going backwards inside a dispatch.

use std::sync::Arc;

use crate::{Address, Dim3, Dispatch, Lane, Pc, Result, WaveId};

/// What a halted device with a record of its past can do. Writing to its state drops the recorded future.
pub trait History {
    /// Returns at once, like [`Control::resume`](crate::Control::resume), and ends with
    /// [`Event::Stopped`](crate::Event::Stopped). Where there is no such moment, it goes to the earliest that it has,
    /// and one wave has [`Cause::HistoryStart`](crate::Cause::HistoryStart).
    fn rewind(&mut self, wave: WaveId, lane: Lane, to: Rewind) -> Result<()>;

    /// What last wrote any of these bytes. With no lane the address is global, and no wave need be resident.
    fn origin(&mut self, through: Option<(WaveId, Lane)>, address: Address, size: u64) -> Result<Origin>;
}

/// Tells one moment of a wave's life from another, so that a judge can recognise what is replayed.
#[derive(Clone, Copy, Debug)]
pub struct Age {
    /// It rises as the wave runs, and is the same each time that a moment is replayed.
    pub steps: i64,
    /// Whether the past is being searched, in any order, and not gone through.
    pub is_looking_back: bool,
}

/// Is given a lane's next instruction and the length of its call stack. It is asked in the order of time, one stretch
/// of the past after another, and the latest stretch first.
pub type Landmark = Arc<dyn Fn(Pc, usize) -> bool + Send + Sync>;

#[derive(Clone)]
pub enum Rewind {
    /// The latest earlier moment at which the lane was active at a landmark. It then has `Cause::Stepped`.
    Lane(Landmark),
    /// The latest earlier moment at which a trap or a watch stops any wave of the dispatch.
    Trap,
    /// Just after the write that [`Origin::Kernel`] found. The writer then has `Cause::Trap`.
    Moment(Moment),
}

/// A point in a device's record. It holds until the device next moves or is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment(pub u64);

#[derive(Clone, Debug)]
pub enum Origin {
    /// `writer` is a global id with the instruction and its return addresses, where they are known. `moment` is there
    /// if it can be gone to.
    Kernel { dispatch: Arc<Dispatch>, writer: Option<(Dim3, Vec<Pc>)>, moment: Option<Moment> },
    /// A call of the program's, such as `clEnqueueWriteBuffer`, with its return addresses.
    Host { call: String, stack: Vec<Pc> },
    /// With the reason in words, such as that no kernel or copy has written it.
    Unknown(String),
}
