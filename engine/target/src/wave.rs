//! A row of the wave table, and the reasons why a wave stops.

use std::sync::Arc;

use crate::{Dim3, Dispatch, Lane, LaneMask, Pc, WaveId};

/// A halted wave or host thread.
#[derive(Clone, Debug)]
pub struct Wave {
    pub id: WaveId,
    /// `None` for a host thread.
    pub placement: Option<Placement>,
    pub width: u8,
    /// The lanes whose work-items have not ended.
    pub live: LaneMask,
    /// The lanes that run the next instruction.
    pub active: LaneMask,
    /// The next instruction of the active lanes.
    pub pc: Pc,
    pub at_barrier: bool,
    /// Why this wave stopped by itself. It keeps its cause until it moves.
    pub cause: Option<Cause>,
}

#[derive(Clone, Debug)]
pub struct Placement {
    pub dispatch: Arc<Dispatch>,
    pub group: Dim3,
    /// The wave's number in its group. A group's work-items fill its waves x fastest, or in
    /// [`Dispatch::item_order`].
    pub index: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkItem {
    pub global: Dim3,
    pub local: Dim3,
    pub group: Dim3,
}

impl Wave {
    pub fn host_thread(id: WaveId, pc: Pc, cause: Option<Cause>) -> Self {
        let lane = LaneMask::below(1);
        Self { id, placement: None, width: 1, live: lane, active: lane, pc, at_barrier: false, cause }
    }

    /// The lanes that were given a work-item, ended or not.
    pub fn occupied(&self) -> LaneMask {
        let Some(placement) = self.placement.as_ref().filter(|at| at.dispatch.has_geometry()) else { return self.live };
        let before = u64::from(placement.index) * u64::from(self.width);
        let remaining = placement.dispatch.size_of_group(placement.group).volume().saturating_sub(before);
        LaneMask::below(remaining.min(u64::from(self.width)) as usize)
    }

    pub fn work_item(&self, lane: Lane) -> Option<WorkItem> {
        let Placement { dispatch, group, index } = self.placement.as_ref()?;
        let size = dispatch.size_of_group(*group);
        let position = u64::from(*index) * u64::from(self.width) + u64::from(lane.0);
        (lane.0 < self.width && position < size.volume()).then(|| {
            let local =
                dispatch.item_order.as_ref().map_or_else(|| size.point(position), |order| order[position as usize]);
            WorkItem { global: dispatch.global_id(*group, local), local, group: *group }
        })
    }

    /// The lane that runs the work-item with this global id.
    pub fn lane_of(&self, global: Dim3) -> Option<Lane> {
        let placement = self.placement.as_ref()?;
        let (group, local) = placement.dispatch.split(global).filter(|(group, _)| *group == placement.group)?;
        let position = match &placement.dispatch.item_order {
            Some(order) => order.iter().position(|id| *id == local)? as u64,
            None => placement.dispatch.size_of_group(group).index_of(local),
        };
        let width = u64::from(self.width);
        (position / width == u64::from(placement.index)).then(|| Lane((position % width) as u8))
    }

    /// The lanes that hit a breakpoint or caused a finding.
    pub fn hit(&self) -> LaneMask {
        match &self.cause {
            Some(Cause::Trap(lanes)) => *lanes,
            Some(Cause::Finding(finding)) => finding.lanes,
            _ => LaneMask::NONE,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Cause {
    /// The lanes that the trap's [`Judge`](crate::Judge) stopped.
    Trap(LaneMask),
    /// The lead lane finished its [`Stride`](crate::Stride).
    Stepped,
    /// The first wave of a dispatch, before its first instruction.
    Launch,
    /// It went backwards to the earliest moment that there is.
    HistoryStart,
    Finding(Arc<Finding>),
    Signal(Signal),
}

/// Something that a kernel did wrong. The instruction has not taken effect, where the device can promise that.
#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: FindingKind,
    /// The vendor's name for the error, such as `CL_OUT_OF_RESOURCES`.
    pub error_name: String,
    /// The cause in words, with the access or instruction, as seen by the lowest of `lanes`.
    pub description: String,
    /// The guilty lanes. Empty if they cannot be told.
    pub lanes: LaneMask,
    /// The guilty instruction. Hardware may have run past it.
    pub pc: Pc,
    pub notes: Vec<Note>,
}

impl Finding {
    pub fn new(kind: FindingKind, error_name: impl Into<String>, description: String, lanes: LaneMask, pc: Pc) -> Self {
        Self { kind, error_name: error_name.into(), description, lanes, pc, notes: Vec::new() }
    }
}

/// Another place that has a part in a finding. It reads as "`text` at file:line".
#[derive(Clone, Debug)]
pub struct Note {
    pub text: String,
    /// Whether `stack` holds the return addresses of a host thread. If not, it starts with a GPU instruction.
    pub on_host: bool,
    pub stack: Vec<Pc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FindingKind {
    /// A bad access, a trap, a failed assert, or an illegal or unsupported instruction.
    Fault,
    /// A barrier that can never open.
    Barrier,
    Race,
    /// A value that was never written decides a branch or an address, or reaches global memory.
    Uninitialized,
    /// A NaN or an infinity is made from finite operands.
    Nan,
}

impl FindingKind {
    /// Whether it ends the dispatch. Going on from any other runs the instruction, and the same finding at the same
    /// place is then only counted, in a notice at the dispatch's end.
    pub fn is_fatal(self) -> bool {
        matches!(self, Self::Fault | Self::Barrier)
    }
}

/// A signal that a host thread is about to receive. It is delivered when the thread resumes.
#[derive(Clone, Debug)]
pub struct Signal {
    /// Such as `SIGSEGV`.
    pub name: String,
    /// Such as `Segmentation fault: no mapping at 0x8`.
    pub description: String,
}
