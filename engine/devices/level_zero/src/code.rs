//! The loaded modules, with their instructions as they were before any trap.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{Error, Image, ImageData, ModuleId, Pc, Result};

use crate::isa::{self, Generation, Instruction};
use crate::memory::{self, ADDRESS_BITS};
use crate::sys::{DebugEvent, Slot};
use crate::tile::{Tile, TileId};
use crate::zebin::{self, Kernel};

/// An event with a larger image, or an image with more code, is taken to be damaged.
const LARGEST_IMAGE: u64 = 4 << 30;
/// With more, the shift would reach the tag of a generic pointer.
const MOST_SHIFTS: u64 = 16;
/// The driver spells some code addresses with copies of their highest bit, and some without.
const CODE_BITS: u64 = (1 << 48) - 1;

pub struct Module {
    pub id: ModuleId,
    elf: Arc<[u8]>,
    load: u64,
    pub generation: Generation,
    /// Those that hold a copy.
    pub tiles: BTreeSet<TileId>,
    sections: Vec<Section>,
    /// With their addresses as [`Pc`]s.
    pub kernels: Vec<Kernel>,
    /// Whether the start of each kernel has had a trap ever since the load.
    pub counts_launches: bool,
}

struct Section {
    start: Pc,
    bytes: Vec<u8>,
}

impl Section {
    fn range(&self) -> Range<Pc> {
        self.start..Pc(self.start.0.saturating_add(self.bytes.len() as u64))
    }
}

pub enum Loaded {
    New(Image),
    /// Another tile has it already.
    Copy(ModuleId),
}

#[derive(Default)]
pub struct Code {
    pub modules: Vec<Module>,
    last_id: u64,
}

fn fetch(tile: &Tile, range: &Range<u64>) -> Result<Vec<u8>> {
    let size = range.end.checked_sub(range.start).filter(|size| *size <= LARGEST_IMAGE);
    let mut bytes = vec![0; size.ok_or_else(|| Error::Failed(format!("it claims to lie at {range:#x?}")))? as usize];
    if !bytes.is_empty() {
        tile.driver.read_memory(Slot::ALL, memory::global(range.start), &mut bytes)?;
    }
    Ok(bytes)
}

impl Code {
    pub fn load(&mut self, id: TileId, tile: &Tile, event: &DebugEvent, counts_launches: bool) -> Result<Loaded> {
        let (elf, load): (Arc<[u8]>, _) = (fetch(tile, &event.elf())?.into(), event.load_address());
        if let Some(twin) = self.modules.iter_mut().find(|module| module.load == load && module.elf == elf) {
            twin.tiles.insert(id);
            return Ok(Loaded::Copy(twin.id));
        }
        let mut layout = zebin::read(&elf, load)?;
        let shift = self.free_shift(&layout.code)?;
        let section =
            |range: &Range<u64>| Ok(Section { start: Pc(range.start.wrapping_add(shift)), bytes: fetch(tile, range)? });
        let sections = layout.code.iter().map(section).collect::<Result<_>>()?;
        for Kernel { code, start, .. } in &mut layout.kernels {
            for address in [&mut code.start, &mut code.end, start] {
                *address = address.wrapping_add(shift);
            }
        }
        self.last_id += 1;
        let image = Image {
            id: ModuleId(self.last_id),
            name: format!("GPU module at {load:#x}"),
            base: layout.base.wrapping_add(shift),
            data: ImageData::Elf(elf.clone()),
            sources: Vec::new(),
        };
        let (generation, tiles, kernels) = (tile.site.card.generation, [id].into(), layout.kernels);
        self.modules.push(Module { id: image.id, elf, load, generation, tiles, sections, kernels, counts_launches });
        Ok(Loaded::New(image))
    }

    /// Two GPUs can have different code at one address. Bits that no address uses then tell their [`Pc`]s apart.
    fn free_shift(&self, code: &[Range<u64>]) -> Result<u64> {
        let is_free = |shift: &u64| {
            let taken = self.modules.iter().flat_map(|module| &module.sections).map(Section::range);
            let overlaps = |taken: &Range<Pc>, own: &Range<u64>| {
                own.start.wrapping_add(*shift) < taken.end.0 && taken.start.0 < own.end.wrapping_add(*shift)
            };
            !taken.into_iter().any(|taken| code.iter().any(|own| overlaps(&taken, own)))
        };
        let shift = (0..MOST_SHIFTS).map(|number| number << ADDRESS_BITS).find(is_free);
        shift.ok_or_else(|| Error::Failed("too many other GPUs have code at its address".into()))
    }

    /// Takes away a tile's copy of the module at `load`, or with `None` of all. Returns those that are now gone.
    pub fn unload(&mut self, tile: TileId, load: Option<u64>) -> Vec<Module> {
        for module in self.modules.iter_mut().filter(|module| load.is_none_or(|load| load == module.load)) {
            module.tiles.remove(&tile);
        }
        self.modules.extract_if(.., |module| module.tiles.is_empty()).collect()
    }

    pub fn is_on(&self, tile: TileId) -> impl Iterator<Item = &Module> {
        self.modules.iter().filter(move |module| module.tiles.contains(&tile))
    }

    /// Our name for an address at which one of the tile's threads stands.
    pub fn pc(&self, tile: TileId, address: u64) -> Pc {
        let within = |section: &Section| {
            let offset = address.wrapping_sub(section.start.0) & CODE_BITS;
            (offset < section.bytes.len() as u64).then(|| Pc(section.start.0 + offset))
        };
        let known = self.is_on(tile).flat_map(|module| &module.sections).find_map(within);
        let mut spellings = (0..MOST_SHIFTS).map(|number| Pc(address.wrapping_add(number << ADDRESS_BITS)));
        known.or_else(|| spellings.find(|pc| self.module_at(*pc).is_none())).unwrap_or(Pc(address))
    }

    pub fn module_at(&self, pc: Pc) -> Option<&Module> {
        self.modules.iter().find(|module| module.holds(pc))
    }

    pub fn instruction(&self, pc: Pc) -> Option<Instruction<'_>> {
        self.module_at(pc)?.instructions(pc).next().map(|(_, instruction)| instruction)
    }

    pub fn kernel_at(&self, pc: Pc) -> Option<(&Module, &Kernel)> {
        let module = self.module_at(pc)?;
        Some((module, module.kernels.iter().find(|kernel| kernel.code.contains(&pc.0))?))
    }

    /// The code of a tile among the `size` bytes at `address`, with its offset in them.
    pub fn overlaps(&self, tile: TileId, address: u64, size: usize) -> impl Iterator<Item = (usize, &[u8])> {
        self.is_on(tile).flat_map(|module| &module.sections).filter_map(move |section| {
            let distance = |from: u64, to: u64| (to.wrapping_sub(from) & CODE_BITS) as usize;
            let (offset, bytes) = match section.bytes.get(distance(section.start.0, address)..) {
                Some(rest) => (0, rest),
                None => (distance(address, section.start.0), &section.bytes[..]),
            };
            let length = bytes.len().min(size.checked_sub(offset)?);
            (length > 0).then(|| (offset, &bytes[..length]))
        })
    }
}

impl Module {
    fn section(&self, pc: Pc) -> Option<&Section> {
        self.sections.iter().find(|section| section.range().contains(&pc))
    }

    pub fn holds(&self, pc: Pc) -> bool {
        self.section(pc).is_some()
    }

    /// From `start` to the end of its section.
    pub fn bytes(&self, start: Pc) -> &[u8] {
        self.section(start).map_or(&[], |section| &section.bytes[(start.0 - section.start.0) as usize..])
    }

    /// From `start` to the end of its section.
    pub fn instructions(&self, start: Pc) -> impl Iterator<Item = (Pc, Instruction<'_>)> {
        isa::instructions(self.bytes(start), self.generation).scan(start, |pc, instruction| {
            Some((std::mem::replace(pc, Pc(pc.0 + instruction.bytes().len() as u64)), instruction))
        })
    }

    /// If a thread at `pc` waits for a barrier, the address at which it comes out.
    pub fn beyond_barrier(&self, pc: Pc) -> Option<Pc> {
        isa::barrier_wait(self.bytes(pc), self.generation).map(|length| Pc(pc.0 + length as u64))
    }

    /// Those of the kernel at `entry`, and of the functions that kernels share.
    pub fn reachable(&self, entry: Pc) -> impl Iterator<Item = (Pc, Instruction<'_>)> {
        let is_shared = |section: &Section| !self.kernels.iter().any(|kernel| kernel.code.contains(&section.start.0));
        let sections =
            self.sections.iter().filter(move |section| section.range().contains(&entry) || is_shared(section));
        sections.flat_map(|section| self.instructions(section.start))
    }

    /// Where a trap for the instruction at `pc` can go: there, or at the start of the atomic sequence that holds it.
    /// `None` if no instruction starts there.
    pub fn trappable(&self, pc: Pc) -> Option<Pc> {
        let mut sequence = None;
        for (at, instruction) in self.instructions(self.section(pc)?.start).take_while(|(at, _)| *at <= pc) {
            let start = sequence.unwrap_or(at);
            if at == pc {
                return Some(start);
            }
            sequence = instruction.is_atomic().then_some(start);
        }
        None
    }
}
