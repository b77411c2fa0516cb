//! Breakpoint bits: the engine's traps, the starts of kernels, and the marks of a step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lanescope_target::{Cause, Error, Judge, ModuleId, Pc, Result};

use crate::code::Module;
use crate::memory;
use crate::state::{Resident, State};
use crate::sys::Slot;
use crate::tile::Tile;

#[derive(Default)]
pub struct Traps {
    /// By the address that the engine gave, with the one that has the bit.
    judges: BTreeMap<Pc, (Pc, Arc<dyn Judge>)>,
    pub marks: BTreeSet<Pc>,
    planted: BTreeSet<Pc>,
}

impl Traps {
    pub fn is_planted(&self, pc: Pc) -> bool {
        self.planted.contains(&pc)
    }

    pub fn judges(&self, at: Pc) -> impl Iterator<Item = &Arc<dyn Judge>> {
        self.judges.range(at..).map(|(_, trap)| trap).take_while(move |(place, _)| *place == at).map(|(_, judge)| judge)
    }

    pub fn forget(&mut self, module: &Module) {
        self.judges.retain(|pc, _| !module.holds(*pc));
        self.marks.retain(|pc| !module.holds(*pc));
        self.planted.retain(|pc| !module.holds(*pc));
    }
}

fn write(tile: &Tile, module: &Module, pc: Pc, has_trap: bool) -> Result<()> {
    let (_, instruction) = module.instructions(pc).next().ok_or(Error::NoInstruction(pc))?;
    let bytes = if has_trap { instruction.with_breakpoint() } else { instruction.bytes().to_vec() };
    Ok(tile.driver.write_memory(Slot::ALL, memory::global(pc.0), &bytes)?)
}

impl State {
    /// Returns where the bit is.
    pub fn set_trap(&mut self, pc: Pc, judge: Arc<dyn Judge>) -> Result<Pc> {
        let place = self.code.module_at(pc).and_then(|module| module.trappable(pc)).ok_or(Error::NoInstruction(pc))?;
        self.traps.judges.insert(pc, (place, judge));
        self.plant().inspect_err(|_| _ = self.traps.judges.remove(&pc)).map(|()| place)
    }

    pub fn clear_trap(&mut self, pc: Pc) -> Result<()> {
        let place = self.traps.judges.remove(&pc).map(|(place, _)| place);
        let is_bare = |pc: &Pc| self.traps.judges(*pc).next().is_none();
        // A hit goes with its trap, so that it holds the thread back no longer.
        for Resident { wave, .. } in self.residents.values_mut() {
            wave.cause.take_if(|cause| matches!(cause, Cause::Trap(_)) && place.filter(is_bare) == Some(wave.pc));
        }
        self.plant()
    }

    pub fn set_marks(&mut self, marks: BTreeSet<Pc>) -> Result<()> {
        if marks == self.traps.marks {
            return Ok(());
        }
        self.traps.marks = marks;
        self.plant()
    }

    pub fn clear_all_traps(&mut self) -> Result<()> {
        self.traps.judges.clear();
        self.traps.marks.clear();
        self.launches.are_trapped = false;
        self.plant()
    }

    /// Makes the bits in the GPUs what they should be.
    pub fn plant(&mut self) -> Result<()> {
        let kernels = self.code.modules.iter().filter(|_| self.launches.are_trapped).flat_map(|module| &module.kernels);
        let mut wanted: BTreeSet<Pc> = kernels.map(|kernel| Pc(kernel.start)).collect();
        wanted.extend(self.traps.judges.values().map(|(place, _)| place).chain(&self.traps.marks));
        for pc in &wanted ^ &self.traps.planted {
            let (module, has_trap) = (self.code.module_at(pc).ok_or(Error::NoInstruction(pc))?, wanted.contains(&pc));
            // A bit that reached only some tiles must still be known, to be taken out again.
            self.traps.planted.insert(pc);
            module.tiles.iter().try_for_each(|tile| write(&self.tiles[tile], module, pc, has_trap))?;
            if !has_trap {
                self.traps.planted.remove(&pc);
            }
        }
        Ok(())
    }

    /// Gives a tile's new copy of a module the bits that the other copies have.
    pub fn plant_copy(&self, tile: &Tile, id: ModuleId) -> Result<()> {
        let Some(module) = self.code.modules.iter().find(|module| module.id == id) else { return Ok(()) };
        self.traps.planted.iter().filter(|pc| module.holds(**pc)).try_for_each(|pc| write(tile, module, *pc, true))
    }
}
