//! The GPUs that the driver offers, and which of them can be debugged.

use std::sync::OnceLock;

use lanescope_target::{DeviceId, DeviceInfo, Error, Result};

use crate::api::{self, Api, LOADER, RegisterSet};
use crate::bus;
use crate::environment::DEBUGGING;
use crate::isa::Generation;
use crate::recording::Recording;
use crate::registers;
use crate::sys::{Handle, Slot};

pub struct Inventory {
    pub api: Api,
    /// In the driver's order, which numbers them.
    cards: Vec<Result<Card>>,
}

pub struct Card {
    pub id: DeviceId,
    pub name: String,
    pub generation: Generation,
    pub pci_address: Option<String>,
    /// Its tiles where each takes a debugger of its own, or else the whole card.
    pub parts: Vec<Part>,
}

pub struct Part {
    pub handle: Handle,
    pub tile: Option<usize>,
    pub register_sets: Vec<RegisterSet>,
    extent: Slot,
}

impl Inventory {
    /// The driver starts only once in a process, and so does this.
    pub fn get() -> Result<&'static Self> {
        static INVENTORY: OnceLock<Result<Inventory>> = OnceLock::new();
        bus::check()?;
        INVENTORY.get_or_init(|| api::with_variable(DEBUGGING, "1", Self::take)).as_ref().map_err(Error::clone)
    }

    fn take() -> Result<Self> {
        let absent = |why: String| if bus::has_gpu() { Error::Failed(why) } else { Error::Unsupported(why) };
        let api = Api::load(Recording::from_environment()?).map_err(|why| {
            absent(format!("{LOADER} cannot be loaded ({why}). Install the packages libze1 and libze-intel-gpu1"))
        })?;
        let devices = api.devices().map_err(|why| {
            absent(format!(
                "the driver finds no GPU ({why}). It takes an Intel GPU, the package libze-intel-gpu1, and the right \
                 to open /dev/dri/renderD*, which the group `render` gives"
            ))
        })?;
        let cards: Vec<_> = (0..).zip(devices).map(|(id, device)| Card::examine(&api, DeviceId(id), device)).collect();
        if cards.iter().all(Result::is_err) {
            return Err(bus::most_hopeful(cards.into_iter().filter_map(Result::err)));
        }
        Ok(Self { api, cards })
    }

    /// `None` chooses all that can be debugged, and then the reasons against the others come too.
    pub fn choose(&self, numbers: Option<&[u32]>) -> Result<(Vec<&Card>, Vec<&Error>)> {
        let Some(numbers) = numbers else {
            let passed_over = self.cards.iter().filter_map(|card| card.as_ref().err());
            return Ok((self.cards.iter().flatten().collect(), passed_over.collect()));
        };
        if let Some(absent) = numbers.iter().find(|number| **number as usize >= self.cards.len()) {
            let last = self.cards.len() - 1;
            return Err(Error::Failed(format!("`devices` names GPU {absent}, but Level Zero's run from 0 to {last}")));
        }
        let chosen = (0..).zip(&self.cards).filter(|(number, _)| numbers.contains(number));
        Ok((chosen.map(|(_, card)| card.as_ref().map_err(Error::clone)).collect::<Result<_>>()?, Vec::new()))
    }
}

impl Card {
    fn examine(api: &Api, id: DeviceId, device: Handle) -> Result<Self> {
        let properties = api.properties(device)?;
        let name = properties.name;
        let generation = bus::generation(properties.model).filter(|_| properties.is_intel_gpu);
        let generation = generation.ok_or_else(|| bus::unsupported(&name))?;
        let mut parts = Vec::new();
        for (tile, handle) in api.tiles(device)?.into_iter().enumerate() {
            parts.extend(Part::examine(api, handle, Some(tile))?);
        }
        if parts.is_empty() {
            parts.extend(Part::examine(api, device, None)?);
        }
        if parts.is_empty() {
            return Err(Error::Failed(format!(
                "the driver takes no debugger on {name}. Switch EU debugging on in the kernel driver, as \
                 `lanescope doctor` shows"
            )));
        }
        if let Some(lack) = parts.iter().find_map(|part| registers::lacking(&part.register_sets)) {
            return Err(Error::Unsupported(format!("the driver does not give {name}'s registers `{lack}`")));
        }
        Ok(Self { id, name, generation, pci_address: api.pci_address(device).ok(), parts })
    }

    pub fn info(&self) -> DeviceInfo {
        let (architecture, widths) = match self.generation {
            Generation::XeHpg => ("Xe-HPG", vec![8, 16, 32]),
            Generation::XeHpc => ("Xe-HPC", vec![16, 32]),
            Generation::Xe2 => ("Xe2", vec![16, 32]),
        };
        let max_resident_waves = self.parts.iter().map(|part| part.slots().count() as u64).sum();
        DeviceInfo {
            id: self.id,
            name: self.name.clone(),
            architecture: architecture.into(),
            widths,
            max_resident_waves,
        }
    }
}

impl Part {
    fn examine(api: &Api, handle: Handle, tile: Option<usize>) -> Result<Option<Self>> {
        if !api.can_attach(handle)? {
            return Ok(None);
        }
        let (register_sets, extent) = (api.register_sets(handle)?, api.properties(handle)?.extent);
        Ok(Some(Self { handle, tile, register_sets, extent }))
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        let Slot { slice: slices, subslice: subslices, eu: eus, thread: threads } = self.extent;
        let subslices = (0..slices).flat_map(move |slice| (0..subslices).map(move |subslice| (slice, subslice)));
        let eus = subslices.flat_map(move |(slice, subslice)| (0..eus).map(move |eu| (slice, subslice, eu)));
        eus.flat_map(move |(slice, subslice, eu)| (0..threads).map(move |thread| Slot { slice, subslice, eu, thread }))
    }
}
