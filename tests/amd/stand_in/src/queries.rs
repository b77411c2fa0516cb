//! The answers of the `get_info` functions, as bytes. The numbers are the header's.

use std::os::fd::AsRawFd;

use crate::card::{Card, RESIDENT_WAVES, TRAP};
use crate::client::{Answer, Event, Status, ensure};
use crate::settings::SETTINGS;
use crate::storage::{M0, RING, describe_register};
use crate::waves::Motion;

pub const ARCHITECTURE: u64 = 12;
pub const QUEUE: u64 = 5;
pub const UNREADABLE_QUEUE: u64 = 6;

fn word(value: u32) -> Vec<u8> {
    value.to_le_bytes().into()
}

fn long(value: u64) -> Vec<u8> {
    value.to_le_bytes().into()
}

impl Card {
    fn text(&self, text: &str) -> Answer<Vec<u8>> {
        Ok(long(self.callbacks()?.give_text(text) as u64))
    }

    pub fn of_architecture(&mut self, handle: u64, query: u32) -> Answer<Vec<u8>> {
        ensure(handle == ARCHITECTURE, Status::InvalidHandle)?;
        match query {
            1 => self.text("amdgcn-amd-amdhsa--gfx1201"),
            5 | 7 => Ok(long(TRAP.len() as u64)),
            6 => Ok(long(self.callbacks()?.give(&TRAP) as u64)),
            _ => Err(Status::InvalidArgument),
        }
    }

    pub fn of_process(&mut self, _: u64, query: u32) -> Answer<Vec<u8>> {
        match query {
            1 => Ok(word(self.client()?.notifier.0.as_raw_fd() as u32)),
            7 => {
                let state = self.dump()?;
                Ok([1, state.len() as u64, self.callbacks()?.give(&state) as u64].map(long).concat())
            }
            _ => Err(Status::InvalidArgument),
        }
    }

    /// The last one runs the kernels.
    pub fn of_agent(&mut self, handle: u64, query: u32) -> Answer<Vec<u8>> {
        let is_supported = *SETTINGS.agents.get(handle as usize - 1).ok_or(Status::InvalidHandle)?;
        match query {
            2 => self.text(if is_supported { "Stand-in Radeon" } else { "Ancient Radeon" }),
            3 => ensure(is_supported, Status::NotAvailable).map(|()| long(ARCHITECTURE)),
            4 => Ok(word(if is_supported { 1 } else { 2 })),
            5 => Ok(vec![0; 2]),
            6 => Ok(vec![0, 2 + handle as u8]),
            9 => Ok(long(u64::from(RESIDENT_WAVES) / 16)),
            10 => Ok(long(16)),
            _ => Err(Status::InvalidArgument),
        }
    }

    pub fn of_queue(&mut self, handle: u64, query: u32) -> Answer<Vec<u8>> {
        match (handle, query) {
            (QUEUE | UNREADABLE_QUEUE, 4) => Ok(word(1)),
            (QUEUE, 7) => Ok(long(RING)),
            (QUEUE, 8) => Ok(long(64 * SETTINGS.packets)),
            _ => Err(Status::InvalidArgument),
        }
    }

    /// A dispatch lasts only as long as it has waves.
    pub fn of_dispatch(&mut self, handle: u64, query: u32) -> Answer<Vec<u8>> {
        ensure(self.tables.waves.values().any(|wave| wave.dispatch == handle), Status::InvalidHandle)?;
        let dispatch = &self.tables.dispatches[&handle];
        Ok(match query {
            1 => long(QUEUE),
            5 => long(2 * handle - 1),
            9 => word(dispatch.dimensions),
            10 => dispatch.group.map(u16::to_le_bytes).concat(),
            11 => dispatch.grid.map(word).concat(),
            13 => long(dispatch.shared_size),
            15 => long(dispatch.descriptor()),
            16 => long(dispatch.entry),
            _ => return Err(Status::InvalidArgument),
        })
    }

    pub fn of_wave(&mut self, handle: u64, query: u32) -> Answer<Vec<u8>> {
        if query == 1 && self.unnoticed.contains(&handle) {
            return Ok(word(1));
        }
        let (callbacks, watchpoints) = (self.callbacks()?, self.watchpoints.clone());
        let wave = if matches!(query, 2 | 3 | 10 | 11) { self.stopped(handle) } else { self.wave(handle) }?;
        Ok(match query {
            1 if wave.is_seen_stopped => word(3),
            1 => word(if wave.motion == Motion::Stepping { 2 } else { 1 }),
            2 => word(wave.reasons),
            3 if !wave.watchpoints.iter().all(|it| watchpoints.contains_key(it)) => return Err(Status::InvalidHandle),
            3 => [wave.watchpoints.len() as u64, callbacks.give(&wave.watchpoints) as u64].map(long).concat(),
            5 | 12 | 13 if !SETTINGS.knows_dispatches => return Err(Status::NotAvailable),
            5 => long(wave.dispatch),
            7 => long(SETTINGS.agents.len() as u64),
            9 => long(ARCHITECTURE),
            // In a buffer, its pc is the buffer's.
            10 => long(if wave.displaced.is_some() { RING } else { wave.pc }),
            11 => long(self.exec(handle)?),
            12 => wave.group.map(word).concat(),
            13 => word(wave.index),
            14 => long(wave.width as u64),
            _ => return Err(Status::InvalidArgument),
        })
    }

    pub fn of_code_object(&mut self, handle: u64, query: u32) -> Answer<Vec<u8>> {
        let object = self.tables.code_objects.get(&handle).ok_or(Status::InvalidHandle)?;
        match query {
            2 => self.text(&object.uri),
            3 => Ok(long(object.bias)),
            _ => Err(Status::InvalidArgument),
        }
    }

    pub fn of_register(&mut self, handle: u64, query: u32) -> Answer<Vec<u8>> {
        let (name, size) = describe_register(handle)?;
        match query {
            2 => self.text(&name),
            3 => Ok(long(size)),
            5 => ensure(handle != M0, Status::NotAvailable).map(|()| long(handle)),
            _ => Err(Status::InvalidArgument),
        }
    }

    pub fn of_watchpoint(&mut self, handle: u64, query: u32) -> Answer<Vec<u8>> {
        match (self.watchpoints.get(&handle), query) {
            (Some(&(address, _)), 2) => Ok(long(address)),
            (Some(&(_, size)), 3) => Ok(long(size)),
            _ => Err(Status::InvalidArgument),
        }
    }

    pub fn of_event(&mut self, handle: u64, query: u32) -> Answer<Vec<u8>> {
        match (self.client()?.taken.get(&handle), query) {
            (Some(&(Event::WaveStop(wave) | Event::CommandTerminated(wave))), 3) => Ok(long(wave)),
            (Some(&Event::Runtime(state)), 6) => Ok(word(state)),
            _ => Err(Status::InvalidArgument),
        }
    }
}
