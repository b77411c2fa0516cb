//! The driver's table of all warps on a device.
//!
//! A reply may hold only what has changed, even when all is asked for, so the table lasts and replies are applied to it.
//! A reply holds no ids: the masks say whose record comes next.

use lanescope_target::{Error, LaneMask, Pc, Result};

use super::api::Api;
use crate::bytes::Record;
use crate::warp::{Exception, Slot, Warp};

const WARPS: usize = 64;

#[derive(Clone, Copy)]
enum Level {
    Device,
    Multiprocessor,
    Warp,
    Lane,
}

struct Reader<'a> {
    sizes: Record<'a>,
    rest: &'a [u8],
}

/// The optional fields after a record, by number.
type Attributes<'a> = [Option<Record<'a>>; 4];

impl<'a> Reader<'a> {
    /// Field 0 is the record itself, and the attributes follow.
    fn field(&mut self, level: Level, number: u32) -> Option<Record<'a>> {
        self.take(self.sizes.u32(4 * (1 + 33 * level as usize + number as usize)) as usize)
    }

    fn take(&mut self, size: usize) -> Option<Record<'a>> {
        let (field, rest) = self.rest.split_at_checked(size)?;
        self.rest = rest;
        Some(Record(field))
    }

    fn attributes(&mut self, level: Level, flags: u32) -> Option<Attributes<'a>> {
        let mut attributes = [None; 4];
        for number in LaneMask(flags.into()).iter() {
            let field = self.field(level, 1 + u32::from(number.0))?;
            if let Some(known) = attributes.get_mut(number.index()) {
                *known = Some(field);
            }
        }
        Some(attributes)
    }
}

pub struct WarpTable {
    pub device: u32,
    pub multiprocessors: u32,
    /// How many warps each can hold.
    pub slots: u32,
    sizes: [u8; 532],
    buffer: Vec<u8>,
    warps: Vec<Option<Warp>>,
}

impl WarpTable {
    pub fn new(api: &Api, device: u32) -> Result<Self> {
        let failed = |status: super::status::Status| status.error("describe the GPU");
        let sizes = api.table_sizes(device).map_err(failed)?;
        let multiprocessors = api.multiprocessors(device).map_err(failed)?;
        let slots = api.warps_per_multiprocessor(device).map_err(failed)?;
        let buffer = vec![0; Record(&sizes).u32(0) as usize];
        Ok(Self { device, multiprocessors, slots, sizes, buffer, warps: vec![None; multiprocessors as usize * WARPS] })
    }

    pub fn get(&self, slot: Slot) -> Option<&Warp> {
        self.warps.get(slot.sm as usize * WARPS + slot.warp as usize)?.as_ref()
    }

    /// Returns the slots that have changed.
    pub fn update(&mut self, api: &Api) -> Result<Vec<Slot>> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let length = api.warp_table(self.device, &mut buffer).map_err(|status| status.error("list the warps"));
        let changed = length.and_then(|length| {
            let reply = buffer.get_mut(..length).unwrap_or_default();
            let changed = self.apply(reply);
            reply.fill(0);
            changed.ok_or_else(|| Error::Failed("the NVIDIA driver's list of warps has an unknown layout".into()))
        });
        self.buffer = buffer;
        changed
    }

    fn apply(&mut self, reply: &[u8]) -> Option<Vec<Slot>> {
        let sizes = self.sizes;
        let mut reader = Reader { sizes: Record(&sizes), rest: reply };
        let flags = reader.field(Level::Device, 0)?.u32(4);
        let [updated, occupied, ..] = reader.attributes(Level::Device, flags)?;
        let mut changed = Vec::new();
        for sm in 0..self.multiprocessors {
            let has = |mask: Record| mask.0.get(sm as usize / 8).is_some_and(|byte| byte >> (sm % 8) & 1 != 0);
            if !updated.is_none_or(has) {
                continue;
            }
            let record = if has(occupied?) { reader.field(Level::Multiprocessor, 0)? } else { Record::default() };
            let [updated, ..] = reader.attributes(Level::Multiprocessor, record.u32(16))?;
            let updated = updated.map_or(u64::MAX, |mask| mask.u64(0));
            for (number, entry) in (0..).zip(&mut self.warps[sm as usize * WARPS..][..WARPS]) {
                let slot = Slot { device: self.device, sm, warp: number };
                let [is_valid, is_broken, is_updated] =
                    [record.u64(0), record.u64(8), updated].map(|mask| mask >> number & 1 != 0);
                if !is_valid {
                    changed.extend(entry.take().map(|_| slot));
                    continue;
                }
                let warp = entry.get_or_insert_with(|| Warp { slot, ..Warp::default() });
                if is_updated {
                    read_warp(&mut reader, warp)?;
                }
                if is_updated || warp.broken != is_broken {
                    changed.push(slot);
                }
                warp.broken = is_broken;
            }
        }
        reader.rest.is_empty().then_some(changed)
    }
}

fn read_warp(reader: &mut Reader, warp: &mut Warp) -> Option<()> {
    let record = reader.field(Level::Warp, 0)?;
    let [updated, lanes_have_attributes, exception, error_pc] = reader.attributes(Level::Warp, record.u32(40))?;
    warp.grid = record.u64(0);
    warp.block = record.dim3(8);
    warp.thread = record.dim3(20);
    warp.live = LaneMask(record.u32(32).into());
    warp.active = LaneMask(record.u32(36).into());
    let code = exception.map(|field| field.u32(0)).filter(|&code| code != 0);
    warp.exception = code.map(|code| Exception { code, pc: error_pc.map(|field| Pc(field.u64(0))) });
    for lane in updated.map_or(warp.live, |mask| warp.live & LaneMask(mask.u32(0).into())).iter() {
        warp.pcs[lane.index()] = Pc(reader.field(Level::Lane, 0)?.u64(0));
        if lanes_have_attributes.is_some() {
            let flags = reader.take(4)?.u32(0);
            reader.attributes(Level::Lane, flags)?;
        }
    }
    Some(())
}
