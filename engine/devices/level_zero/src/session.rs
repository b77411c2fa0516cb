//! The GPUs of one program: attaching to them, and what they report.

use std::collections::HashSet;

use lanescope_common::Events;
use lanescope_target::{Error, Event, HostTrap, Joining, Result, WaveId};

use crate::api::{Answer, Refusal};
use crate::bus;
use crate::code::Loaded;
use crate::environment;
use crate::inventory::{Card, Inventory};
use crate::state::State;
use crate::step::Step;
use crate::sys::{self, DebugEvent, Status};
use crate::tile::{Site, Tile, TileId};

/// The driver takes a debugger only once the program has opened the GPU. It has by any of these calls, and it can have
/// no code there before them.
const FIRST_CALLS: [&str; 5] =
    ["zeContextCreate", "zeContextCreateEx", "zeModuleCreate", "clCreateContext", "clCreateContextFromType"];

pub struct Session {
    inventory: &'static Inventory,
    pid: u32,
    pub cards: Vec<&'static Card>,
    /// Those that the program is yet to open.
    awaited: Vec<(TileId, Site)>,
    pub state: State,
    pub events: Events,
    pub is_running: bool,
    pub step: Option<Step>,
    pub parked: HashSet<WaveId>,
    /// A page fault that the driver could not lay on any thread.
    pub has_stray_fault: bool,
    /// How many of our events the engine has yet to acknowledge.
    unacknowledged: usize,
    /// The driver's events that wait for that.
    owed: Vec<(TileId, DebugEvent)>,
    said: HashSet<String>,
}

impl Session {
    pub fn start(joining: &Joining, events: Events) -> Result<Self> {
        let inventory = Inventory::get()?;
        let (cards, passed_over) = inventory.choose(joining.devices.as_deref())?;
        let sites = cards.iter().flat_map(|card| card.parts.iter().map(|part| Site { card, part }));
        let mut session = Self {
            inventory,
            pid: joining.pid,
            awaited: (0..).map(TileId).zip(sites).collect(),
            cards,
            state: State::default(),
            events,
            is_running: false,
            step: None,
            parked: HashSet::new(),
            has_stray_fault: false,
            unacknowledged: 0,
            owed: Vec::new(),
            said: HashSet::new(),
        };
        passed_over.iter().for_each(|why| session.say_once(format!("One GPU is not debugged: {why}.")));
        if joining.is_attached {
            session.attach()?;
        }
        if !session.awaited.is_empty() {
            session.ask_engine(Event::HostTraps(FIRST_CALLS.map(HostTrap::Function).into()));
        }
        Ok(session)
    }

    pub fn say_once(&mut self, text: String) {
        if self.said.insert(text.clone()) {
            self.events.send(Event::Notice(text));
        }
    }

    fn ask_engine(&mut self, event: Event) {
        self.unacknowledged += 1;
        self.events.send(event);
    }

    pub fn on_host_trap(&mut self) -> Result<()> {
        if self.awaited.is_empty() {
            return Ok(());
        }
        let attached = self.attach();
        if self.awaited.is_empty() {
            self.ask_engine(Event::HostTraps(Vec::new()));
        }
        attached
    }

    /// Fails if no GPU can be had. A program that has opened none of them yet is waited for.
    fn attach(&mut self) -> Result<()> {
        let mut refusals = Vec::new();
        for &(id, site) in &self.awaited {
            match Tile::attach(self.inventory, site, self.pid) {
                Ok(tile) => drop(self.state.tiles.insert(id, tile)),
                Err(refusal) => refusals.push((site, refusal)),
            }
        }
        let is_early = |(_, refusal): &(Site, Refusal)| refusal.status == Status::NOT_READY;
        if self.state.tiles.is_empty() && refusals.iter().all(is_early) && environment::allows_debugging(self.pid) {
            self.say_once("The program has not opened an Intel GPU yet. It is debugged once it does.".into());
            return Ok(());
        }
        self.awaited.clear();
        refusals.sort_by_key(is_early);
        let reasons: Vec<Error> = refusals.into_iter().map(|(site, refusal)| site.explain(refusal, self.pid)).collect();
        if let Some(why) = reasons.first().filter(|_| self.state.tiles.is_empty()) {
            return Err(Error::Failed(format!("{why}. Or launch with `\"gpu\": \"builtin\"` for the built-in GPU")));
        }
        reasons.iter().for_each(|why| self.say_once(format!("{why}.")));
        self.warn_of_displays();
        self.take_events().map(drop)
    }

    fn warn_of_displays(&mut self) {
        for card in self.state.tiles.values().map(|tile| tile.site.card).collect::<Vec<_>>() {
            if card.pci_address.as_deref().is_some_and(bus::drives_display) {
                self.say_once(format!(
                    "Warning: {} drives a display, which freezes while a kernel is halted. Debug from another machine \
                     with `remote`, or choose another GPU with `devices`.",
                    card.name
                ));
            }
        }
    }

    /// Returns whether there was any.
    pub fn take_events(&mut self) -> Result<bool> {
        let mut any = false;
        for id in self.state.tile_ids() {
            while let Some(tile) = self.state.tiles.get(&id) {
                let next = tile.driver.next_event();
                let Some(event) = self.unless_lost(id, next)?.flatten() else { break };
                any = true;
                self.on_event(id, event)?;
            }
        }
        Ok(any)
    }

    /// `None` if the answer shows that the tile is lost, which is then dealt with.
    pub fn unless_lost<T>(&mut self, id: TileId, answer: Answer<T>) -> Result<Option<T>> {
        match answer {
            Err(refusal) if refusal.status == Status::DEVICE_LOST => {
                self.lose(id, Some(&refusal.status.to_string()));
                Ok(None)
            }
            answer => Ok(Some(answer?)),
        }
    }

    fn on_event(&mut self, id: TileId, event: DebugEvent) -> Result<()> {
        if event.flags & sys::NEEDS_ACKNOWLEDGEMENT != 0 {
            self.owed.push((id, event));
        }
        self.state.tile_mut(id)?.is_used |= [sys::MODULE_LOAD, sys::THREAD_STOPPED].contains(&event.kind);
        match event.kind {
            sys::DETACHED => {
                self.lose(id, (event.detach_reason() != sys::HOST_EXIT).then_some("the driver has detached"));
            }
            // The driver's own kernels come with no image.
            sys::MODULE_LOAD if event.elf().is_empty() => {}
            sys::MODULE_LOAD => self.load(id, &event).unwrap_or_else(|why| {
                self.say_once(format!("The GPU module at {:#x} runs without symbols: {why}.", event.load_address()));
            }),
            sys::MODULE_UNLOAD => self.unload(id, Some(event.load_address())),
            sys::THREAD_STOPPED | sys::THREAD_UNAVAILABLE => {
                let tile = self.state.tile_mut(id)?;
                tile.awaits_interrupt &= event.slot() != sys::Slot::ALL;
                if event.kind == sys::THREAD_STOPPED {
                    let noted = tile.note_stopped(event.slot());
                    self.unless_lost(id, noted)?;
                }
            }
            sys::PAGE_FAULT => self.on_page_fault(id, &event),
            _ => {}
        }
        self.pay_acknowledgements()
    }

    fn load(&mut self, id: TileId, event: &DebugEvent) -> Result<()> {
        let state = &mut self.state;
        match state.code.load(id, &state.tiles[&id], event, state.launches.are_trapped)? {
            Loaded::Copy(module) => state.plant_copy(&state.tiles[&id], module),
            Loaded::New(image) => {
                self.ask_engine(Event::ModulesLoaded(vec![image]));
                self.state.plant()
            }
        }
    }

    fn unload(&mut self, id: TileId, load: Option<u64>) {
        for module in self.state.code.unload(id, load) {
            self.state.traps.forget(&module);
            self.events.send(Event::ModuleUnloaded(module.id));
        }
    }

    fn on_page_fault(&mut self, id: TileId, event: &DebugEvent) {
        let what = match event.fault_reason() {
            sys::MAPPING_ERROR => ", which is not mapped",
            sys::PERMISSION_ERROR => ", which does not allow the access",
            _ => "",
        };
        self.has_stray_fault = true;
        self.events.send(Event::Notice(format!(
            "{} had a page fault in the page at {:#x}{what}. The location may be inexact: the guilty thread has gone \
             on, or has ended.",
            self.state.tiles[&id].site,
            event.fault_address()
        )));
    }

    /// Forgets a tile, with a word to the user unless the program has simply ended.
    pub fn lose(&mut self, id: TileId, why: Option<&str>) {
        let Some(tile) = self.state.tiles.remove(&id) else { return };
        self.state.residents.retain(|_, resident| resident.thread.tile != id);
        self.owed.retain(|(owner, _)| *owner != id);
        self.unload(id, None);
        if let Some(why) = why {
            self.events.send(Event::Notice(format!(
                "{} is lost ({why}), and its threads with it. The kernel driver resets a GPU that stays halted for too \
                 long: `sudo dmesg` tells. The host can still be debugged.",
                tile.site
            )));
        }
    }

    pub fn acknowledge(&mut self) -> Result<()> {
        self.unacknowledged = self.unacknowledged.saturating_sub(1);
        self.pay_acknowledgements()
    }

    /// A module's code may run from then on, so its traps must be planted and the GPU free to run.
    pub fn pay_acknowledgements(&mut self) -> Result<()> {
        let is_due = self.is_running && self.unacknowledged == 0 && !self.holds_others();
        if is_due { self.pay_all_acknowledgements() } else { Ok(()) }
    }

    pub fn pay_all_acknowledgements(&mut self) -> Result<()> {
        while let Some((id, event)) = (!self.owed.is_empty()).then(|| self.owed.remove(0)) {
            let answer = self.state.tiles[&id].driver.acknowledge(&event);
            self.unless_lost(id, answer)?;
        }
        Ok(())
    }

    pub fn stop_at_launch(&mut self, stop: bool) -> Result<()> {
        self.state.launches.are_trapped = stop;
        self.state.code.modules.iter_mut().for_each(|module| module.counts_launches &= stop);
        self.state.plant()
    }

    pub fn is_program_alive(&self) -> bool {
        std::fs::read_link(format!("/proc/{}/exe", self.pid)).is_ok()
    }
}
