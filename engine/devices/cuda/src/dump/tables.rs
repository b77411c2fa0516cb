//! Walks a dump's tables, from devices down to lanes.

use std::collections::HashMap;
use std::sync::Arc;

use lanescope_target::{DeviceId, DeviceInfo, Dispatch, DispatchId, Image, Lane, LaneMask, ModuleId, Pc, WaveId};

use super::contents::{Surroundings, WarpRows};
use super::sections::{Kind, Row, Sections};
use crate::bytes::Record;
use crate::cubin::Code;
use crate::warp::{Exception, Grid, Resident, Slot, WIDTH, Warp};

/// Tables that overlap could multiply a small file into any number of rows.
const MOST_ROWS: usize = 4_000_000;

#[derive(Default)]
pub struct Tables {
    pub devices: Vec<DeviceInfo>,
    pub code: Code,
    pub images: Vec<Image>,
    pub dispatches: Vec<Arc<Dispatch>>,
    /// In launch order, and numbered so.
    pub warps: Vec<(Resident, WarpRows)>,
    /// Exceptions of warps that had exited.
    pub orphans: Vec<Exception>,
    pub damage: Vec<String>,
    lost_warps: usize,
    rows_read: usize,
    code_size: usize,
}

type Grids = HashMap<u64, (Arc<Dispatch>, Surroundings)>;

impl Tables {
    pub fn read(sections: &Sections) -> Self {
        let mut tables = Self::default();
        for (row, record) in sections.rows(Row::ROOT, Kind::Devices) {
            tables.read_device(sections, row, record);
        }
        tables.warps.sort_by_key(|(resident, _)| resident.launch_order());
        for (id, (resident, _)) in (1..).zip(&mut tables.warps) {
            resident.id = WaveId(id);
        }
        if tables.lost_warps > 0 {
            tables
                .damage
                .push(format!("Warps or blocks that cannot be read, and are left out: {}.", tables.lost_warps));
        }
        if tables.rows_read >= MOST_ROWS {
            tables.damage.push(format!("It has more than {MOST_ROWS} rows, and the rest are left out."));
        }
        tables
    }

    fn rows<'a>(&mut self, sections: &'a Sections, parent: Row, kind: Kind) -> Vec<(Row, Record<'a>)> {
        let rows: Vec<_> = sections.rows(parent, kind).take(MOST_ROWS - self.rows_read).collect();
        self.rows_read += rows.len();
        rows
    }

    fn read_device(&mut self, sections: &Sections, row: Row, record: Record) {
        let device = record.u32(24);
        self.devices.push(DeviceInfo {
            id: DeviceId(device),
            name: sections.text(record.u64(0)),
            architecture: format!("sm_{}{}", record.u32(56), record.u32(60)),
            widths: vec![WIDTH as u8],
            max_resident_waves: u64::from(record.u32(36)) * u64::from(record.u32(40)),
        });
        let contexts = self.rows(sections, row, Kind::Contexts);
        for &(context, _) in &contexts {
            self.read_modules(sections, device, context);
        }
        let mut grids = Grids::new();
        for (row, record) in self.rows(sections, row, Kind::Grids) {
            let grid = Grid { device, entry: Pc(record.u64(24)), blocks: record.dim3(72), threads: record.dim3(84) };
            if !grid.is_possible() {
                continue;
            }
            let context = contexts.iter().map(|&(_, context)| context).find(|context| context.u64(0) == record.u64(8));
            let context = context.unwrap_or_default();
            let surroundings = Surroundings {
                grid: row,
                parameters_start: record.u64(48),
                shared_window: context.u64(8),
                local_window: context.u64(16),
            };
            // A dump does not say how often the kernel had run before.
            let dispatch = grid.dispatch(DispatchId(self.dispatches.len() as u64 + 1), 0, &self.code);
            self.dispatches.push(dispatch.clone());
            grids.insert(record.u64(0), (dispatch, surroundings));
        }
        for (row, record) in self.rows(sections, row, Kind::Multiprocessors) {
            let first = self.warps.len();
            for (block, block_record) in self.rows(sections, row, Kind::Blocks) {
                let slot = Slot { device, sm: record.u32(0), warp: 0 };
                self.read_block(sections, slot, block, block_record, &grids);
            }
            let is_shown = self.warps[first..].iter().any(|(resident, _)| resident.warp.exception.is_some());
            if record.u32(8) != 0 && !is_shown {
                self.orphans
                    .push(Exception { code: record.u32(8), pc: (record.u32(12) != 0).then(|| Pc(record.u64(16))) });
            }
        }
    }

    fn read_modules(&mut self, sections: &Sections, device: u32, context: Row) {
        for (number, (module, _)) in self.rows(sections, context, Kind::Modules).into_iter().enumerate() {
            let id = ModuleId(self.images.len() as u64 + 1);
            let image = sections.child(module, Kind::Image).ok_or_else(|| "its code is missing".to_owned());
            // Each image is copied, and in a sound dump no two share their bytes.
            self.code_size += image.as_ref().map_or(0, |image| image.data.len());
            if self.code_size > sections.file_size() {
                return self.damage.push(format!("The modules overlap, and those from {number} on are left out."));
            }
            match image.and_then(|image| self.code.add(id, device, image.data.into()).map_err(|why| why.to_string())) {
                Ok(image) => self.images.extend(image),
                Err(why) => {
                    self.code.remove(id);
                    self.damage.push(format!("Module {number} cannot be read: {why}."));
                }
            }
        }
    }

    fn read_block(&mut self, sections: &Sections, slot: Slot, block: Row, record: Record, grids: &Grids) {
        let warps = self.rows(sections, block, Kind::Warps);
        let grid = grids.get(&record.u64(0)).filter(|(dispatch, _)| dispatch.group_count().holds(record.dim3(8)));
        let Some((dispatch, surroundings)) = grid.filter(|_| !warps.is_empty()) else {
            self.lost_warps += warps.len().max(1);
            return;
        };
        for (row, warp_record) in warps {
            let mut warp = Warp {
                slot: Slot { warp: warp_record.u32(8), ..slot },
                grid: record.u64(0),
                block: record.dim3(8),
                broken: warp_record.u32(20) != 0,
                ..Warp::default()
            };
            for (_, lane) in self.rows(sections, row, Kind::Lanes) {
                let Some(pc) = warp.pcs.get_mut(lane.u32(16) as usize) else { continue };
                *pc = Pc(lane.u64(0));
                warp.live |= LaneMask::only(Lane(lane.u32(16) as u8));
                warp.thread = lane.dim3(20);
                if lane.u32(32) != 0 {
                    let pc = (warp_record.u32(24) != 0).then(|| Pc(warp_record.u64(0)));
                    warp.exception = Some(Exception { code: lane.u32(32), pc });
                }
            }
            warp.active = warp.live & LaneMask(warp_record.u32(16).into());
            if warp.live != LaneMask(warp_record.u32(12).into()) || !dispatch.group_size.holds(warp.thread) {
                self.lost_warps += 1;
            } else if !warp.live.is_empty() {
                let rows = WarpRows { surroundings: *surroundings, block, warp: row };
                self.warps.push((Resident::new(WaveId(0), dispatch.clone(), warp), rows));
            }
        }
    }
}
