//! One dispatch under the debugger.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{Cause, DispatchId, Lane, Note, Pc, Placement, Progress, Wave, WaveId};
use rustc_hash::FxHashMap;

use super::peek::KnownVariables;
use crate::history::{Record, Replayed, Time};
use crate::launch::{Failure, Plan};
use crate::memory::Pointee;
use crate::observer::{Member, Owner, Spot};
use crate::schedule::{Schedule, Seat, Setting, Turn};

pub struct Run {
    pub schedule: Schedule,
    pub record: Option<Record>,
    /// The ids of its waves, in launch order.
    pub waves: Range<u64>,
    /// Why waves wait for the debugger.
    pub causes: FxHashMap<Member, Cause>,
    /// The wave whose access to watched memory, or write that was asked about, the GPU is halted just after.
    pub accessor: Option<Member>,
    /// Those that it went on from.
    pub findings: Vec<Failure>,
    pub failure: Option<Failure>,
    pub known_variables: KnownVariables,
}

impl Run {
    pub fn new(plan: Plan, setting: &Setting, WaveId(first): WaveId, history_budget: usize) -> Self {
        let groups = plan.group_count.volume();
        let waves = first..first + groups * plan.waves_per_group;
        let mut schedule = Schedule::new(Arc::new(plan), setting, 1);
        schedule.pending = 0..groups;
        let record = (history_budget > 0).then(|| Record::new(&mut schedule, history_budget));
        Self {
            schedule,
            record,
            waves,
            causes: FxHashMap::default(),
            accessor: None,
            findings: Vec::new(),
            failure: None,
            known_variables: KnownVariables::default(),
        }
    }

    pub fn id(&self) -> DispatchId {
        self.schedule.plan.dispatch.id
    }

    pub fn has_begun(&self) -> bool {
        self.schedule.pending.start > 0
    }

    /// Whether any wave has run an instruction, now or in the recorded future.
    pub fn has_run(&self) -> bool {
        self.is_in_past() || self.schedule.finished > 0 || self.seats().any(|seat| self.schedule.wave(seat).steps > 0)
    }

    pub fn is_in_past(&self) -> bool {
        self.record.as_ref().is_some_and(Record::is_in_past)
    }

    /// Whether a whole round has found nothing that may run.
    pub fn is_held(&self) -> bool {
        self.schedule.idle_turns > self.schedule.groups.len()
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

    /// The count of each finding that came up again.
    pub fn repeated_findings(&self) -> impl Iterator<Item = Note> {
        self.findings.iter().filter_map(|Failure { dispatch, finding, stack, key, .. }| {
            let count = Some(self.schedule.observer.tally.count((*key)?)).filter(|&count| count > 1)?;
            let text = format!("{}. In launch {} this came up {count} times", finding.description, dispatch.ordinal);
            Some(Note { text, on_host: false, stack: stack.clone() })
        })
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
        if !self.is_at_trap(seat) {
            self.schedule.wave_mut(seat).state.judged = true;
        }
        self.causes.insert(self.schedule.member(seat), cause);
    }

    /// Gives a turn to the next wave that has no cause, and is neither parked nor the lead.
    pub fn advance(&mut self, parked: &HashSet<WaveId>, lead: Option<WaveId>) -> Turn {
        let (first, per_group) = (self.waves.start, self.schedule.plan.waves_per_group);
        self.schedule.advance(|member| {
            let id = wave_id(first, per_group, member);
            self.causes.contains_key(&member) || lead == Some(id) || (!parked.is_empty() && parked.contains(&id))
        })
    }

    /// See [`Record::replay`]. A wave that moves loses its cause.
    pub fn replay(&mut self, limit: i64, until: Option<Time>) -> Replayed {
        let Some(record) = &mut self.record else { return Replayed::Interval(true) };
        record.next_runner().inspect(|member| drop(self.causes.remove(member)));
        record.replay(&mut self.schedule, limit, until)
    }

    pub fn seats(&self) -> impl Iterator<Item = Seat> {
        let groups = self.schedule.groups.iter().enumerate();
        groups.flat_map(|(group, resident)| (0..resident.waves.len()).map(move |wave| Seat { group, wave }))
    }

    pub fn id_of(&self, member: Member) -> WaveId {
        wave_id(self.waves.start, self.schedule.plan.waves_per_group, member)
    }

    #[inline]
    pub fn member_of(&self, WaveId(id): WaveId) -> Option<Member> {
        // A condition asks about the wave that ran last, for each value that it reads.
        let running = self.schedule.observer.running;
        if self.id_of(running).0 == id {
            return Some(running);
        }
        let (number, per_group) =
            (self.waves.contains(&id).then(|| id - self.waves.start)?, self.schedule.plan.waves_per_group);
        Some(Member { group: number / per_group, wave: (number % per_group) as usize })
    }

    #[inline]
    pub fn seat_of(&self, wave: WaveId) -> Option<Seat> {
        self.schedule.seat_of(self.member_of(wave)?)
    }

    /// Some bytes as a lane sees them. `None` if they are local or private, and the lane is not of this dispatch.
    pub fn spot(&self, viewer: Option<(WaveId, Lane)>, address: u64, size: u64) -> Option<Spot> {
        let viewer = viewer.and_then(|(wave, lane)| Some((self.member_of(wave)?, lane)));
        let owner = match Pointee::of(address) {
            Pointee::Global | Pointee::Code => Owner::Everyone,
            Pointee::Local(_) => Owner::Group(viewer?.0.group),
            Pointee::Private(_) => Owner::Lane(viewer?.0, viewer?.1),
        };
        let start = self.schedule.plan.canonical(address);
        Some(Spot { bytes: start..start.saturating_add(size), owner })
    }

    /// `None` if the wave has ended. One that waits at a barrier is shown before it, with the lanes that came.
    pub fn row(&self, seat: Seat) -> Option<Wave> {
        Some(Wave { cause: self.causes.get(&self.schedule.member(seat)).cloned(), ..self.row_without_cause(seat)? })
    }

    #[inline(always)]
    pub fn row_without_cause(&self, seat: Seat) -> Option<Wave> {
        let (plan, wave, member) = (&self.schedule.plan, self.schedule.wave(seat), self.schedule.member(seat));
        let position = wave.state.paths.positions().next()?;
        let group = self.schedule.groups[seat.group].id;
        Some(Wave {
            id: self.id_of(member),
            placement: Some(Placement { dispatch: plan.dispatch.clone(), group, index: seat.wave as u32 }),
            width: plan.width,
            live: wave.state.paths.live,
            active: position.lanes,
            pc: plan.code.pc(position.op),
            at_barrier: !wave.can_run(),
            cause: None,
        })
    }
}

fn wave_id(first: u64, per_group: u64, member: Member) -> WaveId {
    WaveId(first + member.group * per_group + member.wave as u64)
}
