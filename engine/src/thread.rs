//! Names for threads and lanes that hold across the host and the GPU.

use std::ops::{Index, IndexMut};

use lanescope_target::{Lane, WaveId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    Host,
    Gpu,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Host, Self::Gpu];
}

/// A host thread or a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread {
    pub side: Side,
    pub wave: WaveId,
}

impl Thread {
    pub const fn host(wave: WaveId) -> Self {
        Self { side: Side::Host, wave }
    }

    pub const fn gpu(wave: WaveId) -> Self {
        Self { side: Side::Gpu, wave }
    }

    pub const fn lane(self, lane: Lane) -> Focus {
        Focus { thread: self, lane }
    }
}

/// One lane of one thread. A host thread has only lane 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Focus {
    pub thread: Thread,
    pub lane: Lane,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BySide<T>([T; 2]);

impl<T> Index<Side> for BySide<T> {
    type Output = T;
    fn index(&self, side: Side) -> &T {
        &self.0[side as usize]
    }
}

impl<T> IndexMut<Side> for BySide<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self.0[side as usize]
    }
}
