//! A warp and a grid as the driver describes them.

use std::sync::Arc;

use lanescope_target::{Cause, DeviceId, Dim3, Dispatch, DispatchId, Lane, LaneMask, Pc, Placement, Wave, WaveId};

use crate::cubin::Code;

pub const WIDTH: usize = 32;

/// Where a warp sits. The next block's warps take over the slots of the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Slot {
    pub device: u32,
    pub sm: u32,
    pub warp: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exception {
    pub code: u32,
    /// The instruction that raised it. The warp has usually run past it.
    pub pc: Option<Pc>,
}

#[derive(Clone, Debug, Default)]
pub struct Warp {
    pub slot: Slot,
    pub grid: u64,
    pub block: Dim3,
    /// The thread index of one of its lanes.
    pub thread: Dim3,
    pub live: LaneMask,
    pub active: LaneMask,
    pub pcs: [Pc; WIDTH],
    /// Whether it stopped by itself, on a breakpoint instruction or after a step.
    pub broken: bool,
    pub exception: Option<Exception>,
}

impl Warp {
    pub fn pc(&self) -> Pc {
        self.active.lowest().or(self.live.lowest()).map_or(Pc(0), |lane| self.pc_of(lane))
    }

    pub fn pc_of(&self, lane: Lane) -> Pc {
        self.pcs.get(lane.index()).copied().unwrap_or_default()
    }
}

/// A row of the wave table.
#[derive(Clone, Debug)]
pub struct Resident {
    pub id: WaveId,
    pub dispatch: Arc<Dispatch>,
    pub warp: Warp,
    pub cause: Option<Cause>,
    /// The lanes that have been judged where they now stand.
    pub judged: LaneMask,
    /// The lanes that the driver was to step off their trap in the last run, and that still show its address.
    pub leaving: LaneMask,
    /// Whether the warp has been broken since it last ran. The driver's mark is lost when another warp is stepped.
    pub arrived: bool,
}

impl Resident {
    pub fn new(id: WaveId, dispatch: Arc<Dispatch>, warp: Warp) -> Self {
        Self { id, dispatch, arrived: warp.broken, warp, cause: None, judged: LaneMask::NONE, leaving: LaneMask::NONE }
    }

    /// A warp that still waits at a barrier shows the address after it, but has not stopped there by itself.
    pub fn has_stopped_itself(&self) -> bool {
        self.arrived || self.warp.broken
    }

    pub fn placement(&self) -> Placement {
        let index = self.dispatch.group_size.index_of(self.warp.thread) / WIDTH as u64;
        Placement { dispatch: self.dispatch.clone(), group: self.warp.block, index: index as u32 }
    }

    pub fn launch_order(&self) -> (DispatchId, Dim3, Dim3) {
        (self.dispatch.id, self.warp.block, self.warp.thread)
    }

    pub fn wave(&self, at_barrier: bool) -> Wave {
        Wave {
            id: self.id,
            placement: Some(self.placement()),
            width: WIDTH as u8,
            live: self.warp.live,
            active: self.warp.active,
            pc: self.warp.pc(),
            at_barrier,
            cause: self.cause.clone(),
        }
    }
}

/// A kernel launch.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub device: u32,
    pub entry: Pc,
    pub blocks: Dim3,
    pub threads: Dim3,
}

impl Grid {
    /// Whether CUDA allows a launch of this shape.
    pub fn is_possible(&self) -> bool {
        let largest = Dim3::new(1 << 31, 1 << 16, 1 << 16);
        (1..=1024).contains(&self.threads.volume()) && self.blocks.volume() > 0 && largest.holds(self.blocks)
    }

    pub fn kernel<'a>(&self, code: &'a Code) -> &'a str {
        code.function_at(self.entry).map_or("<unknown kernel>", |function| &function.name)
    }

    pub fn dispatch(&self, id: DispatchId, ordinal: u64, code: &Code) -> Arc<Dispatch> {
        let global_size = self.blocks.zip(self.threads, u64::saturating_mul);
        Arc::new(Dispatch {
            id,
            device: DeviceId(self.device),
            kernel: self.kernel(code).into(),
            entry: self.entry,
            ordinal,
            dimensions: if global_size.z > 1 {
                3
            } else if global_size.y > 1 {
                2
            } else {
                1
            },
            global_size,
            global_offset: Dim3::default(),
            group_size: self.threads,
            ..Dispatch::default()
        })
    }
}
