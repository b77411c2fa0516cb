//! Data breakpoints.

use std::sync::Arc;

use lanescope_target::{Access, Error, Event, Lane, LaneMask, Result, Watch, WatchId, Watcher, Wave, WaveId};

use super::Machine;
use crate::group::Resident;
use crate::memory::Pointee;
use crate::observer::{Hit, Tenure, Touched, Watched};
use crate::schedule::Seat;

pub struct DataBreakpoint {
    watch: Watch,
    /// Its address on the bus.
    address: u64,
    tenure: Option<Tenure>,
    watcher: Arc<dyn Watcher>,
}

impl Machine {
    pub(super) fn add_watch(&mut self, id: WatchId, watch: Watch, watcher: Arc<dyn Watcher>) -> Result<()> {
        // Its owner may have moved on or ended since it was first set.
        if let Some(known) = self.watches.get_mut(&id).filter(|known| known.watch == watch) {
            known.watcher = watcher;
            return Ok(());
        }
        let address = self.flatten(watch.owner.map(|(wave, _)| wave), watch.address);
        let tenure = match (Pointee::of(address), watch.owner) {
            (Pointee::Private(_), Some((wave, lane))) => self.tenure(wave, lane, address)?,
            (Pointee::Global, _) | (_, Some(_)) => None,
            (_, None) => {
                let why = "shared and private memory can be watched only from a work-item's frame";
                return Err(Error::Failed(why.into()));
            }
        };
        self.watches.insert(id, DataBreakpoint { watch, address, tenure, watcher });
        self.share_out_watches();
        Ok(())
    }

    /// `None` for memory that lasts as long as its lane.
    pub(super) fn tenure(&self, wave: WaveId, lane: Lane, address: u64) -> Result<Option<Tenure>> {
        let Some((run, seat)) = self.resident(wave) else { return Ok(None) };
        let Resident { state, steps } = run.schedule.wave(seat);
        let Some(position) = state.paths.position_of(lane) else { return Ok(None) };
        let depth = run.schedule.plan.code.depth_of(state, address, position);
        let depth = depth.ok_or_else(|| Error::Failed("the function that had this memory has returned".into()))?;
        let calls = position.calls.iter().take(depth).map(|call| call.at.op).collect();
        Ok((depth > 0).then(|| Tenure { member: run.schedule.member(seat), lane, calls, seen: *steps, ended: None }))
    }

    /// Clears the watches whose functions have returned.
    pub(super) fn retire_watches(&mut self) {
        if self.watches.is_empty() {
            return;
        }
        let mut retired = Vec::new();
        for schedule in self.runs.iter().map(|run| &run.schedule) {
            let is_over = |tenure: &Tenure| {
                schedule.seat_of(tenure.member).is_some_and(|seat| tenure.is_over(schedule.wave(seat).steps))
            };
            let over = schedule.observer.watches.iter().filter(|watched| watched.tenure.as_ref().is_some_and(is_over));
            retired.extend(over.map(|watched| watched.id));
        }
        for id in retired {
            self.watches.remove(&id);
            self.runs.iter_mut().for_each(|run| run.schedule.observer.watches.retain(|watched| watched.id != id));
            self.report(Event::WatchEnded(id));
        }
    }

    /// Tells each dispatch of the watches that concern it.
    pub(super) fn share_out_watches(&mut self) {
        for run in &mut self.runs {
            let watches = self.watches.iter().filter_map(|(&id, DataBreakpoint { watch, address, tenure, .. })| {
                Some(Watched {
                    id,
                    spot: run.spot(watch.owner, *address, watch.size)?,
                    reads: watch.reads,
                    writes: watch.writes,
                    tenure: tenure.clone(),
                })
            });
            run.schedule.observer.watches = watches.collect();
        }
    }

    pub(super) fn judge_hits(&self, run: usize, seat: Seat, hits: &[Hit]) -> LaneMask {
        let Some(wave) = self.runs[run].row(seat) else { return LaneMask::NONE };
        let (is_replay, schedule) = (self.runs[run].is_in_past(), &self.runs[run].schedule);
        let Resident { state, steps } = schedule.wave(seat);
        // At other times the same memory holds another function's variables.
        let is_current = |hit: &&Hit| {
            let watched = schedule.observer.watches.iter().find(|watched| watched.id == hit.id);
            watched.and_then(|watched| watched.tenure.as_ref()).is_none_or(|tenure| tenure.lasts(&state.paths, *steps))
        };
        hits.iter().filter(is_current).fold(LaneMask::NONE, |all, hit| {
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
        let old = (!part.is_unassigned).then_some(part.old.as_slice());
        let access = Access { lanes, is_write, pc, offset: part.offset, old, new: &new, is_replay };
        breakpoint.watcher.judge(self, wave, &access) & lanes
    }

    /// A private variable that is read before it is written still has its old bytes.
    fn bytes_after(&self, wave: WaveId, Touched { lane, address, old, .. }: &Touched) -> Vec<u8> {
        let mut bytes = old.clone();
        if self.read(self.resident(wave), *lane, *address, &mut bytes).is_ok() { bytes } else { old.clone() }
    }
}
