//! Breakpoints. The library has none, so trap instructions are written into the code.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use lanescope_target::{Error, Judge, Pc, Result};

use super::Live;
use crate::api::{Process, Subject, View};

#[derive(Default)]
pub struct Traps {
    pub judges: BTreeMap<Pc, Arc<dyn Judge>>,
    /// Where the present step looks again.
    pub marks: Vec<Pc>,
    pub goals: Vec<Pc>,
    /// Whether each kernel's entry has one.
    pub at_launches: bool,
}

impl Live {
    pub fn stop_at_launch(&mut self, stop: bool) -> Result<()> {
        self.traps.at_launches = stop;
        self.suspended(Self::plant)
    }

    pub(super) fn forget_unloaded_traps(&mut self) {
        let is_loaded = |pc: &Pc| self.state.code.object_at(*pc).is_some();
        self.traps.judges.retain(|pc, _| is_loaded(pc));
        self.state.planted.retain(is_loaded);
    }

    /// Makes the code in memory have the traps that are wanted, and no others.
    pub(super) fn plant(&mut self) -> Result<()> {
        let Traps { judges, marks, goals, at_launches } = &self.traps;
        let entries = self.state.code.objects().filter(|_| *at_launches).flat_map(|object| object.kernel_entries());
        let wanted: BTreeSet<Pc> = judges.keys().chain(marks).chain(goals).copied().chain(entries).collect();
        let changes: Vec<Pc> = wanted.symmetric_difference(&self.state.planted).copied().collect();
        changes.into_iter().try_for_each(|pc| self.write_trap(pc, wanted.contains(&pc)))
    }

    fn write_trap(&mut self, pc: Pc, is_planted: bool) -> Result<()> {
        let (Some(object), Some(original)) = (self.state.code.object_at(pc), self.state.code.word_at(pc)) else {
            return Ok(());
        };
        let process = &self.state.process;
        let bytes = if is_planted { process.breakpoint_instruction(object.architecture)? } else { original.to_vec() };
        let written = process.write(View::GLOBAL, pc.0, &bytes);
        if is_planted {
            written.map_err(|_| Error::Failed(format!("cannot write to the GPU's code at {pc}")))?;
            self.state.planted.insert(pc);
        } else {
            // It fails only where the code is gone, and the trap with it.
            self.state.planted.remove(&pc);
        }
        Ok(())
    }

    /// It needs nothing of the library. A write fails only where the code is gone, and the trap with it.
    pub(super) fn lift_traps(&mut self) {
        self.traps = Traps::default();
        for pc in std::mem::take(&mut self.state.planted) {
            if let (Subject::Live { memory, .. }, Some(original)) =
                (self.state.process.subject(), self.state.code.word_at(pc))
            {
                memory.write_all_at(original, pc.0).ok();
            }
        }
    }

    pub(super) fn without_traps<T>(&mut self, work: impl FnOnce(&Process) -> Result<T>) -> Result<T> {
        self.check_halted()?;
        let traps = std::mem::take(&mut self.traps);
        let outcome = self.plant().and_then(|()| work(&self.state.process));
        self.traps = traps;
        self.plant().and(outcome)
    }
}
