//! Registers and memory of a suspended card.
//!
//! A call costs about 17 microseconds whatever it reads, and none reads across lanes. So reads fetch their neighbours
//! too, and are kept until something moves.

use std::cell::RefCell;
use std::collections::HashMap;

use lanescope_common::Events;
use lanescope_target::{Address, CallStack, Error, Event, Lane, Pc, Result, Space, Unavailable};

use super::api::{Api, Memory};
use super::status::Status;
use crate::register::{File, PREDICATES, UNIFORM_REGISTERS};
use crate::state::Source;
use crate::warp::{Resident, Slot};

/// Bounds the cache while a condition is judged over a whole GPU.
const MOST_PAGES: usize = 1 << 15;

#[derive(Default)]
struct Cache {
    /// The index of the first register that was read, and the values from there on.
    registers: HashMap<(Slot, Lane, File), (u32, Vec<u32>)>,
    first_read: Option<Slot>,
    /// `None` for a page that cannot be read as a whole.
    pages: HashMap<(Memory, u64), Option<Vec<u8>>>,
    stacks: HashMap<(Slot, Lane), Vec<Pc>>,
    resources: HashMap<Slot, Option<(u32, u32)>>,
    has_told_of_stacks: bool,
}

pub struct Card {
    pub api: Api,
    events: Events,
    cache: RefCell<Cache>,
}

fn unavailable(status: Status) -> Unavailable {
    Unavailable::other(format!("the driver cannot read it: {status}"))
}

/// The driver's way to an address. Memory that lanes share is reached through any live one.
fn memory_of(resident: Option<&Resident>, lane: Lane, space: Space) -> Result<Memory, Unavailable> {
    let Some(warp) = resident.map(|resident| &resident.warp) else {
        let is_private = matches!(space, Space::Private | Space::Shared | Space::Parameter);
        return if is_private { Err(Unavailable::Exited) } else { Ok(Memory::Global) };
    };
    Ok(match space {
        Space::Global | Space::Constant | Space::Code => Memory::Global,
        Space::Parameter => Memory::Parameter(warp.slot),
        Space::Shared => Memory::Shared(warp.slot),
        Space::Private => Memory::Local(warp.slot, lane),
        Space::Generic if warp.live.contains(lane) => Memory::Generic(warp.slot, lane),
        Space::Generic => Memory::Global,
    })
}

impl Card {
    pub fn new(api: Api, events: Events) -> Self {
        Self { api, events, cache: RefCell::default() }
    }

    /// To be called whenever a warp may have run.
    pub fn forget(&self) {
        self.cache.take();
    }

    fn resources(&self, slot: Slot) -> Option<(u32, u32)> {
        *self.cache.borrow_mut().resources.entry(slot).or_insert_with(|| self.api.resources(slot))
    }

    /// False if the bytes do not lie in one readable page.
    fn read_from_page(&self, memory: Memory, offset: u64, into: &mut [u8]) -> bool {
        let size: u64 = if memory == Memory::Global { 4096 } else { 128 };
        let (start, inside) = (offset - offset % size, (offset % size) as usize);
        if inside + into.len() > size as usize {
            return false;
        }
        let pages = &mut self.cache.borrow_mut().pages;
        if pages.len() >= MOST_PAGES {
            pages.clear();
        }
        let page = pages.entry((memory, start)).or_insert_with(|| {
            let mut page = vec![0; size as usize];
            self.api.read(memory, start, &mut page).ok().map(|()| page)
        });
        page.as_ref().map(|page| into.copy_from_slice(&page[inside..][..into.len()])).is_some()
    }

    fn read(&self, memory: Memory, offset: u64, into: &mut [u8]) -> Result<(), Status> {
        // Most generic pointers lead to global memory, where one page serves all lanes.
        let paged = if matches!(memory, Memory::Generic(..)) { Memory::Global } else { memory };
        if self.read_from_page(paged, offset, into) { Ok(()) } else { self.api.read(memory, offset, into) }
    }

    pub fn write_memory(&self, resident: Option<&Resident>, lane: Lane, address: Address, bytes: &[u8]) -> Result<()> {
        self.cache.borrow_mut().pages.clear();
        let memory = memory_of(resident, lane, address.space)?;
        self.api
            .write(memory, address.offset, bytes)
            .map_err(|status| status.error(&format!("write at {:#x}", address.offset)))
    }

    pub fn write_register(&self, resident: &Resident, lane: Lane, file: File, index: u32, value: u32) -> Result<()> {
        if file == File::Counter {
            return Err(Error::Unsupported("the NVIDIA driver has no way to set the program counter".into()));
        }
        self.cache.borrow_mut().registers.clear();
        let written = self.api.write_register(resident.warp.slot, lane, file, index, value);
        written.map_err(|status| status.error("write the register"))
    }

    /// Reads all that a warp holds, so that a recording can answer more than was asked while it was made.
    pub fn survey(&self, resident: &Resident) {
        let slot = resident.warp.slot;
        let count = self.register_count(resident);
        for lane in resident.warp.live.iter() {
            self.return_addresses(resident, lane);
            let registers = self.api.read_registers(slot, lane, File::General, 0, count).unwrap_or_default();
            let stack_pointer = registers.get(1).copied().unwrap_or_default();
            for page in 0..2 {
                self.read_from_page(Memory::Local(slot, lane), u64::from(stack_pointer) + 128 * page, &mut []);
            }
        }
    }
}

impl Source for Card {
    fn register(&self, resident: &Resident, lane: Lane, file: File, index: u32) -> Result<u32, Unavailable> {
        let slot = resident.warp.slot;
        let key = (slot, if file.per_lane() { lane } else { Lane(0) }, file);
        let pick = |(first, values): &(u32, Vec<u32>)| values.get(index.checked_sub(*first)? as usize).copied();
        let known = self.cache.borrow().registers.get(&key).map(pick);
        let (first, count) = match (known, file) {
            (Some(Some(value)), _) => return Ok(value),
            (_, File::Predicate | File::UniformPredicate) => (0, PREDICATES),
            (_, File::Uniform) => (0, UNIFORM_REGISTERS),
            // A whole file costs twice one register. It pays in the first warp, which is mostly the one that is shown,
            // and in a lane that is asked about again.
            (None, _) if *self.cache.borrow_mut().first_read.get_or_insert(slot) != slot => (index, 1),
            _ => self.resources(slot).map_or((index, 1), |(_, count)| (0, count)),
        };
        let read = (first, self.api.read_registers(slot, lane, file, first, count).map_err(unavailable)?);
        let value = pick(&read).ok_or_else(|| Unavailable::other("the kernel does not use this register"));
        self.cache.borrow_mut().registers.insert(key, read);
        value
    }

    fn memory(
        &self,
        resident: Option<&Resident>,
        lane: Lane,
        address: Address,
        into: &mut [u8],
    ) -> Result<(), Unavailable> {
        self.read(memory_of(resident, lane, address.space)?, address.offset, into).map_err(|status| {
            if status.is_bad_address() { Unavailable::Memory(address.offset) } else { unavailable(status) }
        })
    }

    fn return_addresses(&self, resident: &Resident, lane: Lane) -> Vec<Pc> {
        let slot = resident.warp.slot;
        let Cache { stacks, has_told_of_stacks, .. } = &mut *self.cache.borrow_mut();
        let read = || {
            let mut pcs = Vec::new();
            if let Err(status) = self.api.return_addresses(slot, lane, &mut pcs) {
                pcs.push(CallStack::UNKNOWN_CALLER);
                if !std::mem::replace(has_told_of_stacks, true) {
                    self.events.send(Event::Notice(format!("CUDA: {}.", status.error("read a whole call stack"))));
                }
            }
            pcs
        };
        stacks.entry((slot, lane)).or_insert_with(read).clone()
    }

    /// Drivers before 12.8 do not tell, but refuse the registers that a warp lacks.
    fn register_count(&self, resident: &Resident) -> u32 {
        self.resources(resident.warp.slot).map_or(u32::MAX, |(_, count)| count)
    }

    fn shared_size(&self, resident: &Resident) -> Option<u64> {
        self.resources(resident.warp.slot).map(|(size, _)| size.into())
    }

    fn exists(&self, resident: &Resident, lane: Lane, address: Address, span: u64) -> Option<bool> {
        let memory = memory_of(Some(resident), lane, address.space).ok().filter(|_| span == 1)?;
        // Pinned host memory is valid for a kernel, and only the generic read reaches it.
        let memory = if memory == Memory::Global { Memory::Generic(resident.warp.slot, lane) } else { memory };
        match self.read(memory, address.offset, &mut [0]) {
            Ok(()) => Some(true),
            Err(status) => status.is_bad_address().then_some(false),
        }
    }
}
