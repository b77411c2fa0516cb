//! Gives launches and warps their ids, which the driver's slots and grid numbers are not fit to be.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use lanescope_target::{Dim3, Dispatch, DispatchId, GroupPhase, LaneMask, Progress, Result, Wave, WaveId};

use super::card::Card;
use super::session::Session;
use super::table::WarpTable;
use crate::cubin::Code;
use crate::state::State;
use crate::warp::{Grid, Resident, Slot, Warp};

/// More launches than a driver queues.
const MOST_LAUNCHES: usize = 4096;
/// How many launches that are not resident `/kernels` lists.
const RECENT_LAUNCHES: usize = 16;

pub struct Launch {
    pub device: u32,
    pub grid: u64,
    pub dispatch: Arc<Dispatch>,
    /// The kernels of a graph are not announced, and use the same grid number each time that it runs.
    pub is_announced: bool,
}

#[derive(Default)]
pub struct Roster {
    pub tables: Vec<WarpTable>,
    pub launches: BTreeMap<DispatchId, Launch>,
    by_grid: HashMap<(u32, u64), DispatchId>,
    ordinals: HashMap<String, u64>,
    slots: HashMap<Slot, WaveId>,
    /// The warps that may have changed in a step that holds the others. `None` once any has come or gone.
    pub touched: Option<BTreeSet<WaveId>>,
    last_wave: u64,
    last_dispatch: u64,
}

fn identity(warp: &Warp) -> (u32, u64, Dim3, Dim3) {
    (warp.slot.device, warp.grid, warp.block, warp.thread)
}

impl Roster {
    pub fn add_launch(&mut self, number: u64, grid: Grid, code: &Code, is_announced: bool) -> Arc<Dispatch> {
        let ordinal = self.ordinals.entry(grid.kernel(code).into()).or_default();
        *ordinal += 1;
        self.last_dispatch += 1;
        let dispatch = grid.dispatch(DispatchId(self.last_dispatch), *ordinal, code);
        self.by_grid.insert((grid.device, number), dispatch.id);
        self.launches.insert(
            dispatch.id,
            Launch { device: grid.device, grid: number, dispatch: dispatch.clone(), is_announced },
        );
        if self.launches.len() > MOST_LAUNCHES
            && let Some((id, oldest)) = self.launches.pop_first()
            && self.by_grid.get(&(oldest.device, oldest.grid)) == Some(&id)
        {
            self.by_grid.remove(&(oldest.device, oldest.grid));
        }
        dispatch
    }

    pub fn touch(&mut self, wave: WaveId) {
        if let Some(touched) = &mut self.touched {
            touched.insert(wave);
        }
    }

    /// Brings `state` up to date after warps have run.
    pub fn refresh(&mut self, state: &mut State<Card>) -> Result<()> {
        state.source.forget();
        let mut changed = Vec::new();
        for table in &mut self.tables {
            let slots = table.update(&state.source.api)?;
            changed.extend(slots.into_iter().map(|slot| (slot, table.get(slot).cloned())));
        }
        // A warp is known by its place in the grid, since a preempted one may come back in another slot.
        let left = changed.iter().filter_map(|(slot, _)| state.warps.remove(&self.slots.remove(slot)?));
        let mut left: HashMap<_, _> = left.map(|resident| (identity(&resident.warp), resident)).collect();
        let mut warps: Vec<Warp> = changed.into_iter().filter_map(|(_, warp)| warp).collect();
        warps.retain(|warp| !warp.live.is_empty());
        warps.sort_by_cached_key(identity);
        for warp in warps {
            let resident = match left.remove(&identity(&warp)) {
                Some(resident) => moved(resident, warp),
                None => {
                    self.last_wave += 1;
                    self.touched = None;
                    Resident::new(WaveId(self.last_wave), self.dispatch_of(&warp, state)?, warp)
                }
            };
            self.touch(resident.id);
            self.slots.insert(resident.warp.slot, resident.id);
            state.warps.insert(resident.id, resident);
        }
        self.touched.take_if(|_| !left.is_empty());
        if !left.is_empty() && self.launches.values().any(|launch| !launch.is_announced) {
            let resident: HashSet<_> = state.warps.values().map(|resident| resident.dispatch.id).collect();
            self.launches.retain(|id, launch| launch.is_announced || resident.contains(id));
            self.by_grid.retain(|_, id| self.launches.contains_key(id));
        }
        Ok(())
    }

    fn dispatch_of(&mut self, warp: &Warp, state: &State<Card>) -> Result<Arc<Dispatch>> {
        let device = warp.slot.device;
        if let Some(launch) = self.by_grid.get(&(device, warp.grid)).and_then(|id| self.launches.get(id)) {
            return Ok(launch.dispatch.clone());
        }
        let grid =
            state.source.api.grid(device, warp.grid).map_err(|status| status.error("describe a running kernel"))?;
        Ok(self.add_launch(warp.grid, grid, &state.code, false))
    }
}

fn moved(mut resident: Resident, warp: Warp) -> Resident {
    let stayed: LaneMask = warp.live.iter().filter(|&lane| warp.pc_of(lane) == resident.warp.pc_of(lane)).collect();
    if stayed != resident.warp.live {
        resident.cause = None;
        resident.arrived = false;
    }
    resident.arrived |= warp.broken;
    resident.judged &= stayed;
    resident.leaving &= stayed;
    resident.warp = warp;
    resident
}

impl Session {
    /// The rows that differ from those before the last step, if that is known.
    pub fn touched_waves(&self) -> Option<Vec<Wave>> {
        self.roster.touched.as_ref()?.iter().map(|&id| self.state.wave(id)).collect()
    }

    pub fn dispatches(&self) -> Vec<Progress> {
        let resident: BTreeMap<_, _> =
            self.state.warps.values().map(|warp| (warp.dispatch.id, &warp.dispatch)).collect();
        let recent =
            self.roster.launches.iter().rev().take(RECENT_LAUNCHES).map(|(id, launch)| (*id, &launch.dispatch));
        let listed: BTreeMap<_, _> = recent.chain(resident).collect();
        let progress = |dispatch| {
            let progress = self.state.progress(dispatch);
            let is_over = progress.resident == 0 && self.has_finished(progress.dispatch.id);
            Progress {
                finished: is_over.then(|| progress.dispatch.group_count().volume()).or(progress.finished),
                ..progress
            }
        };
        listed.into_values().map(progress).collect()
    }

    fn has_finished(&self, dispatch: DispatchId) -> bool {
        self.roster.launches.get(&dispatch).is_some_and(|launch| self.api().has_finished(launch.device, launch.grid))
    }

    pub fn group_phase(&self, dispatch: DispatchId, group: Dim3) -> GroupPhase {
        match self.state.group_phase(dispatch, group) {
            GroupPhase::Absent if self.has_finished(dispatch) => GroupPhase::Finished,
            phase => phase,
        }
    }
}
