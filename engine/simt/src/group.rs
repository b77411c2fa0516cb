//! A resident group: its waves, its local memory and its barrier.

use std::sync::Arc;

use lanescope_target::{Dim3, Finding, FindingKind, Lane, Note, WorkItem};

use crate::gfx12::Registers;
use crate::isa::Whereabouts;
use crate::launch::{Failure, Plan};
use crate::observer::Member;
use crate::paths::Position;
use crate::wave::{Fault, Refusal, WaveState};

#[derive(Clone)]
pub struct Resident {
    pub state: WaveState,
    /// How much fuel it has used.
    pub steps: i64,
}

impl Resident {
    /// Whether the lane is among those that it runs next, be that after a barrier.
    fn runs(&self, lane: Lane) -> bool {
        self.state.paths.positions().next().is_some_and(|position| position.lanes.contains(lane))
    }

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
    /// For each byte of `local`, while that is checked.
    pub unwritten: Vec<bool>,
    /// The wave whose turn it is.
    pub next: usize,
}

/// What becomes of a group in which no wave can run.
pub enum Settled {
    /// All its work-items wait at this instruction.
    AtBarrier(u32),
    Ended,
    /// This wave waits at a barrier that can never open.
    Stuck(usize, Box<Failure>),
}

impl Group {
    /// Puts a new or used group at the kernel's entry.
    pub fn start(&mut self, plan: &Plan, number: u64, tracks_unwritten: bool) {
        let id = plan.group_count.point(number);
        (self.number, self.id, self.size, self.next) = (number, id, plan.dispatch.size_of_group(id), 0);
        self.local.clear();
        self.local.resize(plan.local_size as usize, 0);
        let width = u64::from(plan.width);
        let new_wave = || Resident { state: plan.code.new_wave(plan.width), steps: 0 };
        self.waves.resize_with(self.size.volume().div_ceil(width) as usize, new_wave);
        self.track_unwritten(tracks_unwritten, true);
        let place = Whereabouts { dispatch: &plan.dispatch, group: id, size: self.size };
        for (index, wave) in (0..).zip(&mut self.waves) {
            plan.code.start(&mut wave.state, index * width, &place, &plan.arguments);
            wave.steps = 0;
        }
    }

    /// Memory that has been in use counts as written, unless the group `is_new`.
    pub fn track_unwritten(&mut self, tracks: bool, is_new: bool) {
        if is_new || tracks != self.waves[0].state.columns.doubts().is_some() {
            self.waves.iter_mut().for_each(|wave| wave.state.columns.track_unwritten(tracks));
            self.unwritten.clear();
            self.unwritten.resize(if tracks { self.local.len() } else { 0 }, is_new);
        }
    }

    /// About how many bytes it takes.
    pub fn footprint(&self) -> usize {
        let wave = |Resident { state, .. }: &Resident| {
            size_of::<Resident>()
                + state.columns.footprint()
                + size_of_val(state.written.as_slice())
                + state.native.as_deref().map_or(0, Registers::footprint)
        };
        size_of::<Self>() + self.local.len() + self.unwritten.len() + self.waves.iter().map(wave).sum::<usize>()
    }

    pub fn open_barrier(&mut self, plan: &Plan, op: u32) {
        plan.code.open_barrier(op, &mut self.waves, self.size);
        self.next = 0;
    }

    /// `None` while some wave can run.
    pub fn settled(&self, plan: &Plan) -> Option<Settled> {
        if self.waves.iter().any(Resident::can_run) {
            return None;
        }
        let Some((index, barrier)) = self.positions().next() else { return Some(Settled::Ended) };
        let arrived =
            self.positions().filter(|(_, other)| other.is_with(barrier)).map(|(_, other)| other.lanes.count() as u64);
        let missing = self.size.volume() - arrived.sum::<u64>();
        let is_elsewhere =
            |wave: &Resident| wave.state.paths.positions().next().is_some_and(|own| !own.is_with(barrier));
        if missing > 0 && (!plan.code.barrier_counts_waves() || self.waves.iter().any(is_elsewhere)) {
            return Some(Settled::Stuck(index, self.failure(plan, index, self.divergence(plan, barrier, missing))));
        }
        Some(Settled::AtBarrier(barrier.op))
    }

    /// Where all the live lanes are, with the numbers of their waves.
    fn positions(&self) -> impl Iterator<Item = (usize, Position<'_>)> {
        self.waves
            .iter()
            .enumerate()
            .flat_map(|(index, wave)| wave.state.paths.positions().map(move |position| (index, position)))
    }

    fn divergence(&self, plan: &Plan, barrier: Position<'_>, missing: u64) -> Fault {
        let (width, mut notes) = (u64::from(plan.width), Vec::new());
        let absent = (0..self.size.volume()).find_map(|item| {
            let (index, lane) = ((item / width) as usize, Lane((item % width) as u8));
            let global = || self.work_item(plan, index, lane).global;
            let fate = match self.waves[index].state.paths.position_of(lane) {
                Some(position) if position.is_with(barrier) => return None,
                Some(_) if plan.code.barrier_counts_waves() && !self.waves[index].runs(lane) => return None,
                None if plan.code.barrier_counts_waves() => return None,
                Some(position) => {
                    let stack = plan.code.stack(position.apart_from(barrier));
                    notes.push(Note { text: format!("Work-item {} waits", global()), on_host: false, stack });
                    "waits at another barrier"
                }
                None => "has ended",
            };
            Some(format!(": work-item {} {fate}", global()))
        });
        let (size, absent) = (self.size.volume(), absent.unwrap_or_default());
        let description =
            format!("divergent barrier, never reached by {missing} of the group's {size} work-items{absent}");
        let mut fault = Fault::new(barrier.lanes, description).of_kind(FindingKind::Barrier);
        fault.0.notes = notes;
        fault
    }

    fn work_item(&self, plan: &Plan, wave: usize, lane: Lane) -> WorkItem {
        plan.work_item_in(Member { group: self.number, wave }, lane)
    }

    #[cold]
    pub fn failure(&self, plan: &Plan, wave: usize, Fault(refusal): Fault) -> Box<Failure> {
        let Refusal { kind, lanes, description, notes, key } = *refusal;
        let kind = kind.unwrap_or(FindingKind::Fault);
        let error_name = if kind.is_fatal() { plan.code.error_name(&description) } else { "no error on hardware" };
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
            finding: Arc::new(Finding { notes, ..Finding::new(kind, error_name, description, lanes, pc) }),
            work_item: self.work_item(plan, wave, lane),
            stack,
            count: if kind == FindingKind::Barrier { 1 } else { lanes.count() as u64 },
            key,
            images: plan.program.modules.images(),
        })
    }
}
