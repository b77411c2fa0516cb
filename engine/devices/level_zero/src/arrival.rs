//! Reading a stopped thread: who it is, where it stands and why. That takes five register reads.

use std::sync::Arc;

use lanescope_target::{Cause, Dim3, Finding, FindingKind, LaneMask, Pc, Placement, Result, Wave, WaveId};

use crate::launches::{ImplicitArguments, Sighting, Signature};
use crate::memory;
use crate::registers::{CE, DBG0, GENERAL_STATE_BASE, INSTRUCTION_BASE, R0, SR0};
use crate::session::Session;
use crate::state::{Resident, State, identity};
use crate::sys::Slot;
use crate::thread::Thread;
use crate::tile::{Tile, TileId};

/// The low bits of r0.0 are no part of the offset that it holds.
const PAYLOAD_ALIGNMENT: u32 = 64;

/// What reading a thread has found beside its wave.
struct Found {
    wave: Wave,
    is_first_of_launch: bool,
    is_new_dispatch: bool,
}

impl State {
    fn examine(&mut self, thread: &Thread) -> Result<Found> {
        let tile = &self.tiles[&thread.tile];
        let (pc, has_arrived) = (self.code.pc(thread.tile, thread.address(tile)?), thread.control(tile)?.has_arrived());
        // A shared function belongs to no kernel, but dbg0 keeps the address at which the thread began.
        let origin = || {
            let address =
                thread.base(tile, INSTRUCTION_BASE).ok()?.wrapping_add(thread.word(tile, DBG0, 0).ok()?.into());
            self.code.kernel_at(self.code.pc(thread.tile, address))
        };
        let (module, kernel) = self.code.kernel_at(pc).or_else(origin).unzip();

        let r0 = |index| thread.word(tile, R0, index);
        let (group, index) = (Dim3::new(r0(1)?.into(), r0(6)?.into(), r0(7)?.into()), r0(2)? & 0xff);
        let address = thread.base(tile, GENERAL_STATE_BASE)?.wrapping_add((r0(0)? & !(PAYLOAD_ALIGNMENT - 1)).into());
        let read =
            |address, into: &mut [u8]| tile.driver.read_memory(thread.slot, memory::global(address), into).is_ok();
        let mut bytes = [0; ImplicitArguments::SIZE];
        let is_there = kernel.is_none_or(|kernel| kernel.has_implicit_arguments) && read(address, &mut bytes);
        let arguments = ImplicitArguments::parse(&bytes).filter(|_| is_there);

        // On Xe-HPG the bits above the kernel's width are undefined.
        let dispatched = LaneMask(thread.word(tile, SR0, 2)?.into());
        let width = kernel.and_then(|kernel| kernel.simd_width).or(arguments.as_ref().and_then(|known| known.width));
        let width = width.unwrap_or(dispatched.span().next_power_of_two().max(8) as u8);
        let live = dispatched & LaneMask::below(width.into());
        let active = live & LaneMask(thread.word(tile, CE, 0)?.into());

        let is_entering = has_arrived && self.launches.are_trapped && kernel.is_some_and(|kernel| kernel.start == pc.0);
        let entry = Pc(kernel.map_or(0, |kernel| kernel.code.start));
        let sighting = Sighting {
            signature: Signature { device: tile.site.card.id, entry, address, arguments },
            kernel: kernel.map_or("(unknown kernel)", |kernel| &kernel.name),
            width,
            entering: is_entering.then_some((group, index)),
            is_counted: module.is_some_and(|module| module.counts_launches),
        };
        let newest = self.launches.iter().map(|launch| launch.dispatch.id).max();
        let launch = self.launches.identify(sighting, &read);
        let is_first_of_launch = is_entering && std::mem::take(&mut launch.is_unannounced);
        let placement = Placement { dispatch: launch.dispatch.clone(), group, index };
        let is_new_dispatch = Some(placement.dispatch.id) > newest;
        let at_barrier = !has_arrived && self.code.module_at(pc).and_then(|module| module.beyond_barrier(pc)).is_some();
        let id = self.name(thread, &placement);
        let wave = Wave { id, placement: Some(placement), width, live, active, pc, at_barrier, cause: None };
        Ok(Found { wave, is_first_of_launch, is_new_dispatch })
    }

    /// A slot takes one thread after another, and each is a new wave.
    fn name(&mut self, thread: &Thread, placement: &Placement) -> WaveId {
        match self.tenants.get(&(thread.tile, thread.slot)) {
            Some((tenant, wave)) if *tenant == identity(placement) => *wave,
            _ => {
                self.last_wave += 1;
                self.tenants.insert((thread.tile, thread.slot), (identity(placement), WaveId(self.last_wave)));
                WaveId(self.last_wave)
            }
        }
    }

    /// A breakpoint exception with neither a trap nor a bit of the program's is no cause. The trap may be gone by now,
    /// and Xe-HPG and Xe-HPC also raise such exceptions for nothing.
    fn judge(&self, wave: &Wave) -> Option<Cause> {
        let hit = self.traps.judges(wave.pc).fold(LaneMask::NONE, |hit, judge| hit | judge.judge(self, wave));
        let is_own = self.code.instruction(wave.pc).is_some_and(|instruction| instruction.has_breakpoint());
        match () {
            () if !hit.is_empty() => Some(Cause::Trap(hit)),
            () if is_own => Some(fault("breakpoint", "A breakpoint that is compiled into the kernel".into(), wave)),
            () => None,
        }
    }
}

fn fault(name: &str, description: String, wave: &Wave) -> Cause {
    Cause::Finding(Arc::new(Finding::new(FindingKind::Fault, name, description, LaneMask::NONE, wave.pc)))
}

impl Session {
    /// Makes a wave of an unread thread, and judges the trap that it has come to.
    pub fn admit(&mut self, thread: Thread) -> Result<WaveId> {
        let Found { wave, is_first_of_launch, is_new_dispatch } = self.state.examine(&thread)?;
        let tile = self.state.tile_mut(thread.tile)?;
        let control = thread.control(tile)?;
        tile.arrived.remove(&thread.slot);
        tile.interrupted.remove(&thread.slot);
        tile.read.insert(thread.slot);
        if is_new_dispatch {
            self.remark_on_missing_ids(&wave);
        }
        let (id, has_arrived) = (wave.id, control.has_arrived());
        self.state.residents.insert(id, Resident { thread, wave: wave.clone(), passes_trap: has_arrived });
        let cause = match control.fault() {
            Some((name, description)) => Some(fault(name, description, &wave)),
            None if has_arrived => self.state.judge(&wave).or(is_first_of_launch.then_some(Cause::Launch)),
            None => None,
        };
        self.state.residents.entry(id).and_modify(|resident| resident.wave.cause = cause);
        Ok(id)
    }

    fn remark_on_missing_ids(&mut self, wave: &Wave) {
        let Some(Placement { dispatch, .. }) = &wave.placement else { return };
        if !dispatch.has_geometry() {
            self.say_once(format!(
                "The work-item ids of {} are unknown, because it has no implicit arguments that can be read. Compile \
                 it with -g -O0.",
                dispatch.kernel
            ));
        }
    }

    /// Those that stopped by themselves come first.
    pub fn next_unread(&self) -> Option<Thread> {
        let first = |pick: fn(&Tile) -> Option<&Slot>| -> Option<(TileId, Slot)> {
            self.state.tiles.iter().find_map(|(id, tile)| Some((*id, *pick(tile)?)))
        };
        let (tile, slot) = first(|tile| tile.arrived.first()).or_else(|| first(|tile| tile.interrupted.first()))?;
        Some(Thread::new(tile, slot))
    }

    pub fn read_waves(&mut self, count: usize) -> Result<()> {
        while self.state.residents.len() < count
            && let Some(thread) = self.next_unread()
        {
            self.admit(thread)?;
        }
        Ok(())
    }
}
