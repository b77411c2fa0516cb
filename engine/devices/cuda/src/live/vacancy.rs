//! Keeps blocks from slipping past a breakpoint.
//!
//! To step warps off a breakpoint, the driver takes it out and lets the GPU run for a few milliseconds with the other
//! resident warps held. It does not hold blocks that are yet to start. If a block ended just as the GPU stopped, its
//! place is vacant, and hundreds of blocks then run through that one place unseen. So while there is a vacancy, one more
//! breakpoint near the kernel's entry catches new blocks. No warp stands on it, so the driver leaves it in.

use std::collections::{HashMap, HashSet};

use lanescope_target::{Event, Pc};

use super::session::Session;
use crate::sass::{self, Flow};

const WARNING: &str = "The breakpoint is too near the kernel's entry to be guarded. Blocks that start while the driver \
                       resumes the GPU may pass it unseen. Move it down a line to avoid that.";

impl Session {
    /// The entries of the kernels that may have blocks waiting, if some multiprocessor holds fewer than another.
    fn entries_with_vacancy(&self) -> HashSet<Pc> {
        let mut entries = HashSet::new();
        for table in &self.roster.tables {
            let mut blocks = vec![HashSet::new(); table.multiprocessors as usize];
            let mut dispatches = HashMap::new();
            for resident in self.state.warps.values().filter(|resident| resident.warp.slot.device == table.device) {
                blocks[resident.warp.slot.sm as usize].insert((resident.warp.grid, resident.warp.block));
                dispatches.insert(resident.dispatch.id, &resident.dispatch);
            }
            if blocks.windows(2).any(|pair| pair[0].len() != pair[1].len()) {
                let large =
                    dispatches.into_values().filter(|dispatch| dispatch.group_count().volume() > blocks.len() as u64);
                entries.extend(large.map(|dispatch| dispatch.entry));
            }
        }
        entries
    }

    /// To be called after each suspension.
    pub fn place_guards(&mut self) {
        self.guards.clear();
        if self.traps.is_empty() {
            return;
        }
        let occupied: HashSet<Pc> = self.state.warps.values().map(|resident| resident.warp.pc()).collect();
        for entry in self.entries_with_vacancy() {
            let is_straight = |pc: &Pc| self.state.flow_at(*pc) == Flow::Next && !self.traps.contains_key(pc);
            let mut opening = std::iter::successors(Some(entry), |&pc| Some(sass::next(pc))).take_while(is_straight);
            match opening.find(|pc| !occupied.contains(pc) && !occupied.contains(&sass::previous(*pc))) {
                Some(guard) => self.guards.push(guard),
                None if std::mem::replace(&mut self.has_warned_of_vacancy, true) => {}
                None => self.events.send(Event::Notice(WARNING.into())),
            }
        }
        tracing::debug!(guards = self.guards.len(), warps = self.state.warps.len());
    }
}
