//! One dispatch under the debugger.

use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{Cause, DispatchId, Pc, Placement, Progress, Wave, WaveId};

use crate::group::Resident;
use crate::launch::{Failure, Plan};
use crate::memory::GlobalMemory;
use crate::schedule::{Schedule, Seat};

pub struct Run {
    pub schedule: Schedule,
    /// The ids of its waves, in launch order.
    pub waves: Range<u64>,
    pub failure: Option<Failure>,
}

impl Run {
    pub fn new(plan: Plan, memory: Arc<GlobalMemory>, WaveId(first): WaveId) -> Self {
        let groups = plan.group_count.volume();
        let waves = first..first + groups * plan.waves_per_group;
        let mut schedule = Schedule::new(Arc::new(plan), memory, 1);
        schedule.pending = 0..groups;
        Self { schedule, waves, failure: None }
    }

    pub fn id(&self) -> DispatchId {
        self.schedule.plan.dispatch.id
    }

    pub fn has_begun(&self) -> bool {
        self.schedule.pending.start > 0
    }

    pub fn has_cause(&self) -> bool {
        self.seats().any(|seat| self.schedule.wave(seat).cause.is_some())
    }

    pub fn progress(&self) -> Progress {
        let Schedule { plan, groups, finished, .. } = &self.schedule;
        Progress {
            dispatch: plan.dispatch.clone(),
            width: plan.width,
            resident: groups.len() as u64,
            finished: Some(*finished),
        }
    }

    pub fn mark_trap(&mut self, pc: Pc, planted: bool) {
        if let Some(op) = self.schedule.plan.code.op_at(pc) {
            self.schedule.traps[op] = planted;
        }
    }

    pub fn is_at_trap(&self, seat: Seat) -> bool {
        let wave = self.schedule.wave(seat);
        wave.can_run() && self.schedule.traps[wave.state.paths.op as usize]
    }

    pub fn give_cause(&mut self, seat: Seat, cause: Cause) {
        // It passes a trap that is planted under it from now on.
        let passes = !self.is_at_trap(seat);
        let Resident { state, cause: own, .. } = self.schedule.wave_mut(seat);
        state.judged |= passes;
        *own = Some(cause);
    }

    pub fn seats(&self) -> impl Iterator<Item = Seat> {
        let groups = self.schedule.groups.iter().enumerate();
        groups.flat_map(|(group, resident)| (0..resident.waves.len()).map(move |wave| Seat { group, wave }))
    }

    pub fn seat_of(&self, WaveId(id): WaveId) -> Option<Seat> {
        let (number, per_group) = (id.checked_sub(self.waves.start)?, self.schedule.plan.waves_per_group);
        let group = self.schedule.groups.binary_search_by_key(&(number / per_group), |group| group.number).ok()?;
        let wave = (number % per_group) as usize;
        (wave < self.schedule.groups[group].waves.len()).then_some(Seat { group, wave })
    }

    /// `None` if the wave has ended. One that waits at a barrier is shown before it, with the lanes that came.
    pub fn row(&self, seat: Seat) -> Option<Wave> {
        let (plan, group, wave) = (&self.schedule.plan, &self.schedule.groups[seat.group], self.schedule.wave(seat));
        let position = wave.state.paths.positions().next()?;
        Some(Wave {
            id: WaveId(self.waves.start + group.number * plan.waves_per_group + seat.wave as u64),
            placement: Some(Placement { dispatch: plan.dispatch.clone(), group: group.id, index: seat.wave as u32 }),
            width: plan.width,
            live: wave.state.paths.live,
            active: position.lanes,
            pc: plan.code.pc(position.op),
            at_barrier: !wave.can_run(),
            cause: wave.cause.clone(),
        })
    }
}
