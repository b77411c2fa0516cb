//! Keeps waiting blocks from slipping past a breakpoint.
//!
//! To step warps off a breakpoint, the driver takes every breakpoint out and runs the GPU for some milliseconds with the
//! other resident warps held. Blocks that are yet to start are not held, so one vacant place lets a thousand of them run
//! to their end unseen. Such room is left by blocks of which only some warps have ended. A step of some other warp first
//! runs the GPU with the breakpoints in, and is repeated until it starts no block.
//!
//! Moving the breakpoint instead does not help, as the driver steps those warps all the same.

use std::collections::{BTreeMap, HashMap, HashSet};

use lanescope_target::{DispatchId, Event, Result, WaveId};

use super::session::Session;
use crate::sass::{Flow, Sass};
use crate::warp::{Resident, WIDTH};

/// Each costs about 25 ms. Most stops need none, and the worst about one for each multiprocessor.
const MOST_STEPS: u32 = 400;
/// No multiprocessor holds more.
const MOST_BLOCKS: usize = 32;
const WARNING: &str = "Hits may be lost from here on. This launch has more blocks than fit on the GPU, and while the \
                       NVIDIA driver steps warps off the breakpoint, new blocks can run past it unseen in a vacant \
                       place. The debugger has found no way to fill that place first.";

/// A device and one of its multiprocessors.
pub type Place = (u32, u32);

#[derive(Default)]
pub struct Vacancies {
    /// What each place held after a step was made for it. While it holds the same, it has no room after all.
    settled: HashMap<Place, Vec<WaveId>>,
    /// The launches whose last block has been seen. Blocks start in order.
    all_started: HashSet<DispatchId>,
    /// Since the GPU last ran freely.
    steps: u32,
    has_warned: bool,
}

impl Vacancies {
    pub fn note_free_run(&mut self) {
        self.steps = 0;
    }
}

impl Session {
    /// To be called before warps are stepped off a trap, until it returns false. True if a warp has been moved.
    pub fn fill_a_vacancy(&mut self) -> Result<bool> {
        self.note_last_blocks();
        let Some(place) = self.vacancy() else { return Ok(false) };
        // A step over an exit makes the room itself.
        let is_hopeless = self.places()[&place].iter().any(|warp| self.is_on_trap(warp) && self.is_at_exit(warp));
        let spare = self.spare_warp(place).filter(|_| !is_hopeless && self.vacancies.steps < MOST_STEPS);
        let Some(spare) = spare else {
            if !std::mem::replace(&mut self.vacancies.has_warned, true) {
                self.events.send(Event::Notice(WARNING.into()));
            }
            return Ok(false);
        };
        tracing::debug!("stepping wave {} for a vacancy on {place:?}", spare.0);
        self.vacancies.steps += 1;
        let before: Vec<WaveId> = self.state.warps.keys().copied().collect();
        self.step_aside(spare)?;
        // A block that starts anywhere soon stops the GPU again, perhaps before another has started here.
        if self.state.warps.keys().eq(&before) {
            self.settle(place);
        }
        Ok(true)
    }

    fn note_last_blocks(&mut self) {
        // A graph's kernel can keep its id from one replay to the next.
        self.vacancies.all_started.retain(|id| self.roster.launches.get(id).is_some_and(|launch| launch.is_announced));
        let last = self.state.warps.values().filter(|resident| is_of_last_block(resident));
        self.vacancies.all_started.extend(last.map(|resident| resident.dispatch.id));
    }

    /// A step has started no block. Where the driver has warps to step off, a place still gets a step of its own.
    fn settle(&mut self, tried: Place) {
        let is_quiet = |warps: &[&Resident]| !warps.iter().any(|warp| self.is_on_trap(warp));
        let places = self.places().into_iter().filter(|(place, warps)| *place == tried || is_quiet(warps));
        let settled: Vec<_> = places.map(|(place, warps)| (place, ids(&warps))).collect();
        self.vacancies.settled.extend(settled);
    }

    pub fn places(&self) -> BTreeMap<Place, Vec<&Resident>> {
        let mut places: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for resident in self.state.warps.values() {
            places.entry((resident.warp.slot.device, resident.warp.slot.sm)).or_default().push(resident);
        }
        places
    }

    /// A place that may have room for a block that waits.
    fn vacancy(&self) -> Option<Place> {
        // The driver steps every warp that has stopped by itself, also where the breakpoint has gone.
        self.state.warps.values().find(|warp| warp.has_stopped_itself()).filter(|_| !self.traps.is_empty())?;
        let places = self.places();
        self.roster.tables.iter().find_map(|table| {
            let places: Vec<_> = places.range((table.device, 0)..=(table.device, u32::MAX)).collect();
            // Blocks start at once, so many empty places mean that those which are not resident have finished.
            if places.len() < table.multiprocessors as usize * 3 / 4 {
                return None;
            }
            let block = self.smallest_waiting_block(table.device)?;
            // What fits depends on registers and shared memory too, so the fullest place is the measure.
            let most = places.iter().map(|(_, warps)| warps.len().max(block * blocks(warps))).max()?;
            let most = most.min(table.slots as usize);
            let is_open = |place, warps: &[&Resident]| {
                let staying = warps.iter().filter(|warp| !self.is_leaving(warp)).count();
                staying + block <= most
                    && (blocks(warps) < MOST_BLOCKS || staying < warps.len())
                    && self.vacancies.settled.get(place).is_none_or(|held| *held != ids(warps))
            };
            places.into_iter().find(|(place, warps)| is_open(*place, warps)).map(|(place, _)| *place)
        })
    }

    /// In warps, among the launches that may have blocks yet to start.
    fn smallest_waiting_block(&self, device: u32) -> Option<usize> {
        let oldest = self.state.warps.values().map(|resident| resident.dispatch.id).min()?;
        let launches = self.roster.launches.range(oldest..).filter(|(_, launch)| launch.device == device);
        let waiting = launches.filter(|(id, _)| !self.vacancies.all_started.contains(id));
        waiting.map(|(_, launch)| (launch.dispatch.group_size.volume() as usize).div_ceil(WIDTH)).min()
    }

    pub fn is_on_trap(&self, resident: &Resident) -> bool {
        resident.has_stopped_itself() && self.traps.contains_key(&resident.warp.pc())
    }

    fn is_at_exit(&self, resident: &Resident) -> bool {
        self.state.code.instruction(resident.warp.pc()).is_some_and(Sass::is_exit)
    }

    /// Whether the driver will step it over its exit.
    fn is_leaving(&self, resident: &Resident) -> bool {
        resident.has_stopped_itself() && self.is_at_exit(resident)
    }

    /// A warp that can take a step with no step over a breakpoint and no wait for others. The nearest is best.
    fn spare_warp(&self, place: Place) -> Option<WaveId> {
        let is_spare = |resident: &&Resident| {
            let (pc, slot) = (resident.warp.pc(), resident.warp.slot);
            slot.device == place.0
                && resident.cause.is_none()
                && self.step.as_ref().is_none_or(|step| step.lead.wave != resident.id)
                && !(resident.has_stopped_itself() && self.armed.contains_key(&pc))
                && !self.state.waits_at_barrier(resident)
                && matches!(self.state.flow_at(pc), Flow::Next | Flow::Jump)
        };
        // A step over an exit takes a quarter of a second, so it is left to the warp that the driver would step there.
        let rank = |resident: &&Resident| {
            let (is_elsewhere, is_on_breakpoint) =
                (resident.warp.slot.sm != place.1, self.armed.contains_key(&resident.warp.pc()));
            (!self.is_leaving(resident), self.is_at_exit(resident), is_elsewhere, is_on_breakpoint)
        };
        self.state.warps.values().filter(is_spare).min_by_key(rank).map(|resident| resident.id)
    }
}

fn ids(warps: &[&Resident]) -> Vec<WaveId> {
    warps.iter().map(|resident| resident.id).collect()
}

fn blocks(warps: &[&Resident]) -> usize {
    warps.iter().map(|resident| (resident.dispatch.id, resident.warp.block)).collect::<HashSet<_>>().len()
}

fn is_of_last_block(Resident { dispatch, warp, .. }: &Resident) -> bool {
    dispatch.group_count().index_of(warp.block) + 1 == dispatch.group_count().volume()
}
