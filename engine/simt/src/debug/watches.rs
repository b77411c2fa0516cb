//! Data breakpoints.

use std::sync::Arc;

use lanescope_target::{Access, LaneMask, Watch, Watcher, Wave, WaveId};

use super::Machine;
use crate::observer::{Hit, Touched, Watched};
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
        let is_replay = self.runs[run].is_in_past();
        hits.iter().fold(LaneMask::NONE, |all, hit| {
            let stopped = self.ask_watcher(&wave, hit, hit.lanes, is_replay);
            // Of lanes that write one place, the highest is the one whose value stays.
            let parts: Vec<_> = hit.parts.iter().filter(|part| stopped.contains(part.lane)).collect();
            let is_overwritten = |part: &Touched| {
                hit.is_write && parts.iter().any(|other| other.address == part.address && other.lane.0 > part.lane.0)
            };
            let shown: LaneMask = parts.iter().filter(|part| !is_overwritten(part)).map(|part| part.lane).collect();
            // The watcher keeps the values that it was last given, and they have to be the focused lane's.
            all | if shown == hit.lanes { shown } else { self.ask_watcher(&wave, hit, shown, true) }
        })
    }

    /// Gives it the values of the lowest of `lanes`.
    fn ask_watcher(&self, wave: &Wave, hit: &Hit, lanes: LaneMask, is_replay: bool) -> LaneMask {
        let part = hit.parts.iter().find(|part| lanes.contains(part.lane));
        let Some((breakpoint, part)) = self.watches.get(&hit.id).zip(part) else { return LaneMask::NONE };
        let (&Hit { is_write, pc, .. }, new) = (hit, self.bytes_after(wave.id, part));
        let access = Access { lanes, is_write, pc, offset: part.offset, old: &part.old, new: &new, is_replay };
        breakpoint.watcher.judge(self, wave, &access) & lanes
    }

    /// A private variable that is read before it is written still has its old bytes.
    fn bytes_after(&self, wave: WaveId, Touched { lane, address, old, .. }: &Touched) -> Vec<u8> {
        let mut bytes = old.clone();
        if self.read(self.resident(wave), *lane, *address, &mut bytes).is_ok() { bytes } else { old.clone() }
    }
}
