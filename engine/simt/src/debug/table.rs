//! What the GPU lists: its waves, dispatches, registers and code.

use std::ops::Range;

use lanescope_target::{
    Allocation, CallSite, Dim3, DispatchId, Error, GroupPhase, Instruction, Pc, Progress, RegisterGroup, Result, Space,
    Wave, WaveId,
};

use super::Machine;
use super::run::Run;
use crate::isa::Modules;
use crate::schedule::Seat;

impl Machine {
    pub fn waves(&self) -> Result<Vec<Wave>> {
        self.check_halted()?;
        let most = |run: &Run| run.schedule.groups.len() * run.schedule.plan.waves_per_group as usize;
        let mut waves = Vec::with_capacity(self.runs.iter().map(most).sum());
        self.runs.iter().for_each(|run| run.seats().for_each(|seat| waves.extend(run.row(seat))));
        Ok(waves)
    }

    /// See [`Backend::refresh_waves`](lanescope_target::Backend::refresh_waves).
    pub fn refresh_waves(&self, table: &mut [Wave]) -> bool {
        let lead = self.lone_lead.filter(|_| self.is_halted());
        let Some((run, Seat { group, .. })) = lead.and_then(|lead| self.resident(lead)) else { return false };
        for seat in (0..run.schedule.groups[group].waves.len()).map(|wave| Seat { group, wave }) {
            let place = table.binary_search_by_key(&run.id_of(run.schedule.member(seat)), |wave| wave.id);
            match (place, run.row(seat)) {
                (Ok(place), Some(row)) => table[place] = row,
                (Err(_), None) => {}
                _ => return false,
            }
        }
        true
    }

    pub fn dispatches(&self) -> Vec<Progress> {
        self.finished.iter().cloned().chain(self.runs.iter().map(Run::progress)).collect()
    }

    pub fn group_phase(&self, dispatch: DispatchId, group: Dim3) -> GroupPhase {
        let Some(Run { schedule, .. }) = self.runs.iter().find(|run| run.id() == dispatch) else {
            let completed = |past: &Progress| {
                let groups = past.dispatch.group_count();
                past.dispatch.id == dispatch && groups.holds(group) && past.finished == Some(groups.volume())
            };
            return if self.finished.iter().any(completed) { GroupPhase::Finished } else { GroupPhase::Absent };
        };
        let groups = schedule.plan.group_count;
        match groups.holds(group).then(|| groups.index_of(group)) {
            None => GroupPhase::Absent,
            Some(number) if schedule.pending.contains(&number) => GroupPhase::Waiting,
            Some(number) if schedule.place_of(number).is_some() => GroupPhase::Resident,
            Some(_) => GroupPhase::Finished,
        }
    }

    pub fn shared_segment(&self, wave: WaveId) -> Option<Allocation> {
        let plan = &self.resident(wave)?.0.schedule.plan;
        let (start, size) = (plan.code.shared_start(), plan.local_size);
        (size > 0).then_some(Allocation { start, size, space: Space::Shared })
    }

    pub fn registers(&self, wave: WaveId, pc: Pc) -> Vec<RegisterGroup> {
        self.resident(wave).map(|(run, _)| run.schedule.plan.code.registers(pc)).unwrap_or_default()
    }

    pub fn disassemble(&self, range: Range<Pc>) -> Result<Vec<Instruction>> {
        let module = self.modules_at(range.start).ok_or(Error::NoInstruction(range.start))?;
        Ok(module.disassemble(range))
    }

    pub fn calls(&self, range: Range<Pc>) -> Vec<CallSite> {
        self.modules_at(range.start).map(|modules| modules.calls(range)).unwrap_or_default()
    }

    pub(super) fn modules_at(&self, pc: Pc) -> Option<&dyn Modules> {
        self.programs.iter().map(|program| &*program.modules).find(|modules| modules.holds(pc))
    }
}
