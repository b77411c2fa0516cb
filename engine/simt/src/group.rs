//! A resident group: its waves, its local memory and its barrier.

use std::sync::Arc;

use lanescope_target::{Cause, Dim3, Finding, FindingKind, Lane, LaneMask, WorkItem};

use crate::isa::Whereabouts;
use crate::launch::{Failure, Plan};
use crate::paths::Position;
use crate::wave::WaveState;

#[derive(Clone)]
pub struct Resident {
    pub state: WaveState,
    /// How many instructions it has run.
    pub age: i64,
    /// Why it waits for the debugger.
    pub cause: Option<Cause>,
}

impl Resident {
    pub fn can_run(&self) -> bool {
        !self.state.paths.active.is_empty()
    }
}

#[derive(Clone, Default)]
pub struct Group {
    /// Its place in launch order.
    pub number: u64,
    pub id: Dim3,
    pub size: Dim3,
    pub waves: Vec<Resident>,
    pub local: Vec<u8>,
    /// The wave whose turn it is.
    pub next: usize,
}

/// What becomes of a group in which no wave can run.
pub enum Settled {
    BarrierOpened,
    Ended,
    /// This wave waits at a barrier that can never open.
    Stuck(usize, Box<Failure>),
}

impl Group {
    /// Puts a new or used group at the kernel's entry.
    pub fn start(&mut self, plan: &Plan, number: u64) {
        let id = plan.group_count.point(number);
        (self.number, self.id, self.size, self.next) = (number, id, plan.dispatch.size_of_group(id), 0);
        self.local.clear();
        self.local.resize(plan.local_size as usize, 0);
        let width = u64::from(plan.width);
        let new_wave = || Resident { state: plan.code.new_wave(plan.width), age: 0, cause: None };
        self.waves.resize_with(self.size.volume().div_ceil(width) as usize, new_wave);
        let place = Whereabouts { dispatch: &plan.dispatch, group: id, size: self.size };
        for (index, wave) in (0..).zip(&mut self.waves) {
            plan.code.start(&mut wave.state, index * width, &place, &plan.arguments);
            (wave.age, wave.cause) = (0, None);
        }
    }

    /// `None` while some wave can run.
    pub fn settle(&mut self, plan: &Plan) -> Option<Settled> {
        if self.waves.iter().any(Resident::can_run) {
            return None;
        }
        let Some((index, barrier)) = self.positions().next() else { return Some(Settled::Ended) };
        let arrived =
            self.positions().filter(|(_, other)| other.is_with(barrier)).map(|(_, other)| other.lanes.count() as u64);
        let missing = self.size.volume() - arrived.sum::<u64>();
        if missing > 0 && !plan.code.barrier_counts_waves() {
            let description = self.describe_divergence(plan, barrier, missing);
            return Some(Settled::Stuck(
                index,
                self.failure(plan, index, FindingKind::Barrier, barrier.lanes, description),
            ));
        }
        let op = barrier.op;
        plan.code.open_barrier(op, &mut self.waves, self.size);
        self.next = 0;
        Some(Settled::BarrierOpened)
    }

    /// Where all the live lanes are, with the numbers of their waves.
    fn positions(&self) -> impl Iterator<Item = (usize, Position<'_>)> {
        self.waves
            .iter()
            .enumerate()
            .flat_map(|(index, wave)| wave.state.paths.positions().map(move |position| (index, position)))
    }

    fn describe_divergence(&self, plan: &Plan, barrier: Position<'_>, missing: u64) -> String {
        let width = u64::from(plan.width);
        let absent = (0..self.size.volume()).find_map(|item| {
            let (index, lane) = ((item / width) as usize, Lane((item % width) as u8));
            let fate = match self.waves[index].state.paths.position_of(lane) {
                Some(position) if position.is_with(barrier) => return None,
                Some(_) => "waits at another barrier",
                None => "has ended",
            };
            Some(format!(": work-item {} {fate}", self.work_item(plan, index, lane).global))
        });
        let (size, absent) = (self.size.volume(), absent.unwrap_or_default());
        format!("divergent barrier, never reached by {missing} of the group's {size} work-items{absent}")
    }

    fn work_item(&self, plan: &Plan, wave: usize, lane: Lane) -> WorkItem {
        let local = self.size.point(self.waves[wave].state.first_item + u64::from(lane.0));
        WorkItem { global: plan.dispatch.global_id(self.id, local), local, group: self.id }
    }

    #[cold]
    pub fn failure(
        &self,
        plan: &Plan,
        wave: usize,
        kind: FindingKind,
        lanes: LaneMask,
        description: String,
    ) -> Box<Failure> {
        let lane = lanes.lowest().unwrap_or_default();
        let stack = self.waves[wave]
            .state
            .paths
            .position_of(lane)
            .map(|position| plan.code.stack(position))
            .unwrap_or_default();
        let pc = stack.first().copied().unwrap_or(plan.dispatch.entry);
        Box::new(Failure {
            dispatch: plan.dispatch.clone(),
            finding: Arc::new(Finding::new(kind, plan.code.error_name(&description), description, lanes, pc)),
            work_item: self.work_item(plan, wave, lane),
            stack,
            images: plan.program.modules.images(),
        })
    }
}
