//! The stopped threads that have been read, as waves.

use std::collections::{BTreeMap, HashMap};

use lanescope_common::column;
use lanescope_target::{
    Address, Allocation, CallStack, Column, Dim3, DispatchId, Error, Inspect, LaneMask, Pc, Placement, Register,
    Result, Space, Unavailable, Wave, WaveId,
};

use crate::api::Location;
use crate::code::Code;
use crate::launches::Launches;
use crate::memory::{self, SLM_MARK};
use crate::sys::{DEFAULT_SPACE, Slot, Status};
use crate::thread::Thread;
use crate::tile::{Tile, TileId};
use crate::traps::Traps;

/// Lanes whose values lie within so many bytes are read in one call.
const NEIGHBOURHOOD: u64 = 16 << 10;

pub struct Resident {
    pub thread: Thread,
    pub wave: Wave,
    /// Whether it goes past the breakpoint bit under it when it is resumed.
    pub passes_trap: bool,
}

/// A thread's place in its dispatch.
pub type Identity = (DispatchId, Dim3, u32);

pub fn identity(placement: &Placement) -> Identity {
    (placement.dispatch.id, placement.group, placement.index)
}

#[derive(Default)]
pub struct State {
    pub tiles: BTreeMap<TileId, Tile>,
    pub code: Code,
    pub traps: Traps,
    pub launches: Launches,
    pub residents: BTreeMap<WaveId, Resident>,
    /// Who was last seen in each slot.
    pub tenants: HashMap<(TileId, Slot), (Identity, WaveId)>,
    pub last_wave: u64,
}

pub fn unavailable(error: Error) -> Unavailable {
    match error {
        Error::Unavailable(why) => why,
        Error::NoSuchWave => Unavailable::Exited,
        other => Unavailable::other(other),
    }
}

impl State {
    pub fn resident(&self, wave: WaveId) -> Result<(&Resident, &Tile)> {
        let resident = self.residents.get(&wave).ok_or(Error::NoSuchWave)?;
        Ok((resident, &self.tiles[&resident.thread.tile]))
    }

    pub fn tile_mut(&mut self, id: TileId) -> Result<&mut Tile> {
        self.tiles.get_mut(&id).ok_or(Error::NoSuchWave)
    }

    pub fn tile_ids(&self) -> Vec<TileId> {
        self.tiles.keys().copied().collect()
    }

    pub fn unread(&self) -> usize {
        self.tiles.values().map(Tile::unread).sum()
    }

    pub fn waves(&self) -> Vec<Wave> {
        let mut waves: Vec<Wave> = self.residents.values().map(|resident| resident.wave.clone()).collect();
        waves.sort_by_key(|wave| wave.placement.as_ref().map(identity));
        waves
    }

    /// Through which tile and thread memory is seen. Global memory can be had with no thread, if one GPU has code.
    fn viewpoint(&self, wave: WaveId, at: Location) -> Result<(TileId, Slot)> {
        if let Some(Resident { thread, .. }) = self.residents.get(&wave) {
            return Ok((thread.tile, thread.slot));
        }
        let mut used = self.tiles.iter().filter(|(id, _)| self.code.is_on(**id).next().is_some());
        let (id, first) = used.next().filter(|_| at.space == DEFAULT_SPACE).ok_or(Error::NoSuchWave)?;
        let is_alone = used.all(|(_, other)| other.site.card.id == first.site.card.id);
        is_alone.then_some((*id, Slot::ALL)).ok_or(Error::NoSuchWave)
    }

    /// The hardware gives zeros beyond a group's shared local memory, which would pass for values.
    fn is_beyond_slm(&self, wave: WaveId, at: Location, size: usize) -> bool {
        let end = memory::slm_offset(at).map(|offset| offset.saturating_add(size as u64));
        end.is_some_and(|end| self.slm_size(wave).is_some_and(|size| end > size))
    }

    fn read(&self, wave: WaveId, address: Address, into: &mut [u8]) -> Result<(), Unavailable> {
        let at = memory::locate(address);
        let (tile, slot) = self.viewpoint(wave, at).map_err(unavailable)?;
        if into.is_empty() {
            return Ok(());
        }
        if self.is_beyond_slm(wave, at, into.len()) {
            return Err(Unavailable::Memory(address.offset));
        }
        self.tiles[&tile].driver.read_memory(slot, at, into).map_err(|refusal| match refusal {
            _ if at.space != DEFAULT_SPACE && refusal.is_unsupported() => {
                Unavailable::other("this driver cannot read shared local memory")
            }
            _ if refusal.status == Status::DEVICE_LOST => Unavailable::other(refusal),
            _ => Unavailable::Memory(address.offset),
        })?;
        for (offset, code) in self.code.overlaps(tile, at.address, into.len()).filter(|_| at.space == DEFAULT_SPACE) {
            into[offset..][..code.len()].copy_from_slice(code);
        }
        Ok(())
    }

    pub fn write_memory(&self, wave: WaveId, address: Address, bytes: &[u8]) -> Result<()> {
        let at = memory::locate(address);
        let (tile, slot) = self.viewpoint(wave, at)?;
        if at.space == DEFAULT_SPACE && self.code.overlaps(tile, at.address, bytes.len()).next().is_some() {
            return Err(Error::Failed("a kernel's code cannot be changed".into()));
        }
        if self.is_beyond_slm(wave, at, bytes.len()) {
            return Err(Unavailable::Memory(address.offset).into());
        }
        let written = self.tiles[&tile].driver.write_memory(slot, at, bytes);
        written.map_err(|refusal| Error::Failed(format!("cannot write memory at {:#x}: {refusal}", address.offset)))
    }

    pub fn write_register(&mut self, wave: WaveId, register: Register, offset: usize, bytes: &[u8]) -> Result<()> {
        let (Resident { thread, .. }, tile) = self.resident(wave)?;
        thread.write_register(tile, register, offset, bytes)?;
        let pc = self.code.pc(thread.tile, thread.address(tile)?);
        self.residents.entry(wave).and_modify(|resident| resident.wave.pc = pc);
        Ok(())
    }

    pub fn entry(&self, wave: WaveId) -> Option<Pc> {
        Some(self.residents.get(&wave)?.wave.placement.as_ref()?.dispatch.entry)
    }

    fn slm_size(&self, wave: WaveId) -> Option<u64> {
        self.code.kernel_at(self.entry(wave)?)?.1.slm_size
    }

    pub fn shared_segment(&self, wave: WaveId) -> Option<Allocation> {
        let size = self.slm_size(wave).filter(|size| *size > 0)?;
        Some(Allocation { start: Address { space: Space::Shared, offset: SLM_MARK }, size, space: Space::Shared })
    }
}

impl Inspect for State {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        match self.resident(wave).and_then(|(resident, tile)| resident.thread.read_register(tile, register)) {
            Ok(value) => column(value.len(), lanes, |_, into| {
                into.copy_from_slice(&value);
                Ok(())
            }),
            Err(error) => Column::unavailable(lanes, unavailable(error)),
        }
    }

    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        let starts = || lanes.iter().filter_map(|lane| offsets.get(lane.index()).copied());
        let (first, last) = (starts().min().unwrap_or(0), starts().max().unwrap_or(0));
        let span = (last - first).saturating_add(size as u64);
        let together = (lanes.count() > 1 && span <= NEIGHBOURHOOD).then(|| vec![0; span as usize]);
        let together = together
            .and_then(|mut bytes| self.read(wave, Address { space, offset: first }, &mut bytes).ok().map(|()| bytes));
        column(size, lanes, |lane, into| {
            let offset = *offsets.get(lane.index()).ok_or(Unavailable::Exited)?;
            match &together {
                Some(bytes) => into.copy_from_slice(&bytes[(offset - first) as usize..][..size]),
                None => self.read(wave, Address { space, offset }, into)?,
            }
            Ok(())
        })
    }

    fn call_stacks(&self, _wave: WaveId) -> Option<Vec<CallStack>> {
        None
    }

    /// The driver tells no bounds of global memory.
    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        let (inside, segment) = (memory::slm_offset(memory::locate(address))?, self.shared_segment(wave?)?);
        let start = Address { offset: address.offset - inside, ..address };
        (inside < segment.size).then_some(Allocation { start, ..segment })
    }
}
