//! Data breakpoints.

use std::sync::Arc;

use lanescope_target::{Access, Lane, LaneMask, Watch, Watcher, WaveId};

use super::Machine;
use crate::observer::{Hit, Watched};
use crate::schedule::Seat;

pub struct DataBreakpoint {
    pub watch: Watch,
    /// Its address on the bus.
    pub address: u64,
    pub watcher: Arc<dyn Watcher>,
}

impl Machine {
    /// Tells each dispatch of the watches that concern it.
    pub(super) fn share_out_watches(&mut self) {
        for run in &mut self.runs {
            let watches = self.watches.iter().filter_map(|(&id, &DataBreakpoint { watch, address, .. })| {
                Some(Watched {
                    id,
                    spot: run.spot(watch.owner, address, watch.size)?,
                    reads: watch.reads,
                    writes: watch.writes,
                })
            });
            run.schedule.observer.watches = watches.collect();
        }
    }

    pub(super) fn judge_hits(&self, run: usize, seat: Seat, hits: &[Hit]) -> LaneMask {
        let Some(wave) = self.runs[run].row(seat) else { return LaneMask::NONE };
        hits.iter().fold(LaneMask::NONE, |stopped, hit| {
            let (Some(breakpoint), Some(lane)) = (self.watches.get(&hit.id), hit.lanes.lowest()) else {
                return stopped;
            };
            let new = self.bytes_after(wave.id, lane, hit);
            let &Hit { lanes, is_write, pc, offset, ref old, .. } = hit;
            let access = Access { lanes, is_write, pc, offset, old, new: &new, is_replay: self.runs[run].is_in_past() };
            stopped | (breakpoint.watcher.judge(self, &wave, &access) & lanes)
        })
    }

    /// A private variable that is read before it is written still has its old bytes.
    fn bytes_after(&self, wave: WaveId, lane: Lane, hit: &Hit) -> Vec<u8> {
        let mut bytes = hit.old.clone();
        if self.read(self.resident(wave), lane, hit.address, &mut bytes).is_ok() { bytes } else { hit.old.clone() }
    }
}
