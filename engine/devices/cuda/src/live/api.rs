//! The debugger API's calls, with their buffers sized and their records decoded.
//!
//! Where an entry has several versions, this takes the oldest that does the job: drivers keep them all.

use lanescope_target::{Lane, Pc};

use super::library::Argument::{self, In, Out, Word};
use super::library::{Table, Version};
use super::status::Status;
use crate::bytes::Record;
use crate::register::{File, PREDICATES};
use crate::warp::{Exception, Grid, Slot};

pub type Answer<T = ()> = Result<T, Status>;

#[derive(Clone, Copy)]
pub enum Queue {
    /// The program waits until these are acknowledged.
    Blocking = 0,
    Passing = 1,
}

#[derive(Debug)]
pub enum Notification {
    ContextCreated { device: u32 },
    ModuleLoaded { module: u64, image: ImageHandle, is_system: bool },
    FunctionsLoaded { module: u64 },
    ModuleUnloaded { module: u64 },
    Launch { id: u64, grid: Grid, is_system: bool },
    Suspended { has_faulted: bool },
    Attached,
    Detached,
    InternalError(Status),
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct ImageHandle {
    pub device: u32,
    handle: u64,
    size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    Global,
    Parameter(Slot),
    Shared(Slot),
    Local(Slot, Lane),
    Generic(Slot, Lane),
}

pub struct Api {
    pub table: Table,
    pub version: Version,
}

fn at(slot: Slot, lane: Option<Lane>) -> Vec<Argument<'static>> {
    let lane = lane.map(|lane| lane.0.into());
    [slot.device, slot.sm, slot.warp].into_iter().chain(lane).map(|word| Word(word.into())).collect()
}

fn on(device: u32) -> Vec<Argument<'static>> {
    vec![Word(device.into())]
}

impl Api {
    fn call<'a>(
        &self,
        entry: u16,
        mut arguments: Vec<Argument<'a>>,
        more: impl IntoIterator<Item = Argument<'a>>,
    ) -> Answer {
        arguments.extend(more);
        // SAFETY: each method of this file pairs an entry with the buffers that it takes, and checks the version
        // before it uses an entry that came after 12.4.
        unsafe { self.table.call(entry, &mut arguments) }
    }

    /// For the entries whose last argument receives at most `N` bytes.
    fn fetch<const N: usize>(&self, entry: u16, arguments: Vec<Argument<'static>>) -> Answer<[u8; N]> {
        let mut answer = [0; N];
        self.call(entry, arguments, [Out(&mut answer)])?;
        Ok(answer)
    }

    fn count(&self, entry: u16, arguments: Vec<Argument<'static>>) -> Answer<u32> {
        self.fetch(entry, arguments).map(u32::from_le_bytes)
    }

    fn text(&self, entry: u16, device: u32) -> Answer<String> {
        let mut text = [0; 256];
        self.call(entry, on(device), [Out(&mut text), Word(256)])?;
        Ok(Record(&text).text(0))
    }

    fn since(&self, major: u32, minor: u32) -> Option<()> {
        ((self.version.major, self.version.minor) >= (major, minor)).then_some(())
    }

    pub fn initialize(&self, callback: extern "C" fn(*const u8)) -> Answer {
        self.call(0, Vec::new(), []).or_else(|status| match status {
            Status::SOME_DEVICES_DRIVE_A_DISPLAY => Ok(()),
            _ => Err(status),
        })?;
        self.call(73, Vec::new(), [Word(callback as usize as u64)])
    }

    pub fn finalize(&self) -> Answer {
        self.call(1, Vec::new(), [])
    }

    /// Older drivers only call back when a warp stops, with no event in the queue.
    pub fn announces_stops(&self) -> bool {
        self.since(12, 5).and_then(|()| self.count(134, Vec::new()).ok()).is_some_and(|offered| offered & 2 != 0)
    }

    pub fn request_cleanup(&self, flag: u32) -> Answer {
        self.call(105, Vec::new(), [Word(flag.into())])
    }

    pub fn next_notification(&self, queue: Queue) -> Answer<Option<Notification>> {
        let bytes: [u8; 128] = match self.fetch(94, vec![Word(queue as u64)]) {
            Err(Status::NO_EVENT) => return Ok(None),
            answer => answer?,
        };
        let event = Record(&bytes);
        let device = event.u32(4);
        Ok(Some(match event.u32(0) {
            0 => return Ok(None),
            1 => Notification::ModuleLoaded {
                module: event.u64(16),
                image: ImageHandle { device, size: event.u64(24), handle: event.u64(32) },
                is_system: event.u32(40) & 1 != 0,
            },
            2 => Notification::Launch {
                id: event.u64(12),
                grid: Grid { device, entry: Pc(event.u64(44)), blocks: event.dim3(52), threads: event.dim3(64) },
                is_system: event.u32(76) == 1,
            },
            4 => Notification::InternalError(Status(event.u32(4))),
            7 => Notification::ContextCreated { device },
            10 => Notification::Attached,
            11 => Notification::Detached,
            12 => Notification::ModuleUnloaded { module: event.u64(16) },
            13 => Notification::FunctionsLoaded { module: event.u64(20) },
            14 => Notification::Suspended { has_faulted: event.u64(12) != 0 },
            _ => Notification::Other,
        }))
    }

    pub fn acknowledge(&self) -> Answer {
        self.call(79, Vec::new(), [])
    }

    pub fn device_count(&self) -> Answer<u32> {
        self.count(35, Vec::new())
    }

    pub fn device_name(&self, device: u32) -> Answer<String> {
        self.text(111, device)
    }

    pub fn architecture(&self, device: u32) -> Answer<String> {
        self.text(34, device)
    }

    pub fn multiprocessors(&self, device: u32) -> Answer<u32> {
        self.count(36, on(device))
    }

    pub fn warps_per_multiprocessor(&self, device: u32) -> Answer<u32> {
        self.count(37, on(device))
    }

    pub fn relocated_image(&self, ImageHandle { device, handle, size }: ImageHandle) -> Answer<Vec<u8>> {
        let mut image = vec![0; size as usize];
        self.call(95, on(device), [Word(handle), Word(1), Out(&mut image), Word(size)])?;
        Ok(image)
    }

    pub fn grid(&self, device: u32, id: u64) -> Answer<Grid> {
        let bytes: [u8; 128] = self.fetch(121, vec![Word(device.into()), Word(id)])?;
        let info = Record(&bytes);
        Ok(Grid { device, entry: Pc(info.u64(40)), blocks: info.dim3(48), threads: info.dim3(60) })
    }

    pub fn has_finished(&self, device: u32, grid: u64) -> bool {
        self.count(88, vec![Word(device.into()), Word(grid)]) == Ok(4)
    }

    pub fn suspend(&self, device: u32) -> Answer {
        self.call(2, on(device), [])
            .or_else(|status| if status == Status::ALREADY_SUSPENDED { Ok(()) } else { Err(status) })
    }

    pub fn resume(&self, device: u32) -> Answer {
        self.call(3, on(device), [])
            .or_else(|status| if status == Status::ALREADY_RUNNING { Ok(()) } else { Err(status) })
    }

    pub fn set_breakpoint(&self, device: u32, pc: Pc, armed: bool) -> Answer {
        self.call(if armed { 60 } else { 61 }, on(device), [Word(pc.0)])
    }

    pub fn step(&self, slot: Slot, lane: Lane) -> Answer {
        self.call(132, at(slot, Some(lane)), [Word(1), Word(0), Out(&mut [0; 8])])
    }

    /// Runs some warps of one multiprocessor. If they are blocked or end, the driver notices after a quarter of a second.
    pub fn run_until(&self, slot: Slot, warps: u64, pc: Pc) -> Answer {
        self.call(96, on(slot.device), [Word(slot.sm.into()), Word(warps), Word(pc.0)])
    }

    pub fn table_sizes(&self, device: u32) -> Answer<[u8; 532]> {
        self.fetch(129, on(device))
    }

    /// Fills the start of `buffer`, and returns how much of it.
    pub fn warp_table(&self, device: u32, buffer: &mut [u8]) -> Answer<usize> {
        let (size, mut length) = (buffer.len() as u64, [0; 4]);
        self.call(130, on(device), [Word(0), Out(buffer), Word(size), Out(&mut length)])?;
        Ok(u32::from_le_bytes(length) as usize)
    }

    pub fn multiprocessor_exception(&self, device: u32, sm: u32) -> Option<Exception> {
        let (mut code, mut pc, mut has_pc) = ([0; 4], [0; 8], [0; 4]);
        self.since(12, 5)?;
        self.call(135, on(device), [Word(sm.into()), Out(&mut code), Out(&mut pc), Out(&mut has_pc)]).ok()?;
        let pc = (has_pc[0] != 0).then_some(Pc(u64::from_le_bytes(pc)));
        (code != [0; 4]).then_some(Exception { code: u32::from_le_bytes(code), pc })
    }

    /// The bytes of shared memory and the number of registers.
    pub fn resources(&self, slot: Slot) -> Option<(u32, u32)> {
        self.since(12, 8)?;
        let bytes: [u8; 8] = self.fetch(141, at(slot, None)).ok()?;
        Some((Record(&bytes).u32(0), Record(&bytes).u32(4)))
    }

    /// After a failure, `into` has those that came before it.
    pub fn return_addresses(&self, slot: Slot, lane: Lane, into: &mut Vec<Pc>) -> Answer {
        for level in 0..self.count(67, at(slot, Some(lane)))? {
            let mut arguments = at(slot, Some(lane));
            arguments.push(Word(level.into()));
            into.push(Pc(u64::from_le_bytes(self.fetch(69, arguments)?)));
        }
        Ok(())
    }

    /// Predicates are read all together, whatever the range.
    pub fn read_registers(&self, slot: Slot, lane: Lane, file: File, first: u32, count: u32) -> Answer<Vec<u32>> {
        let place = at(slot, file.per_lane().then_some(lane));
        let mut bytes = vec![0; 4 * count.max(PREDICATES) as usize];
        let (range, all) = (..4 * count as usize, ..4 * PREDICATES as usize);
        let wanted = match file {
            File::Predicate | File::UniformPredicate => {
                let entry = if file.per_lane() { 106 } else { 118 };
                self.call(entry, place, [Word(PREDICATES.into()), Out(&mut bytes[all])])?;
                bytes[all].get(4 * first as usize..).unwrap_or_default()
            }
            // It costs half as much as a range of one.
            File::General if count == 1 => {
                self.call(20, place, [Word(first.into()), Out(&mut bytes[range])])?;
                &bytes[range]
            }
            _ => {
                let entry = if file.per_lane() { 98 } else { 115 };
                self.call(entry, place, [Word(first.into()), Word(count.into()), Out(&mut bytes[range])])?;
                &bytes[range]
            }
        };
        Ok(wanted.chunks_exact(4).take(count as usize).map(|word| Record(word).u32(0)).collect())
    }

    pub fn write_register(&self, slot: Slot, lane: Lane, file: File, index: u32, value: u32) -> Answer {
        let place = at(slot, file.per_lane().then_some(lane));
        if matches!(file, File::General | File::Uniform) {
            return self.call(if file.per_lane() { 28 } else { 116 }, place, [Word(index.into()), Word(value.into())]);
        }
        let predicates = (0..).zip(self.read_registers(slot, lane, file, 0, PREDICATES)?);
        let changed = predicates.map(|(number, old)| if number == index { u32::from(value != 0) } else { old });
        let bytes: Vec<u8> = changed.flat_map(u32::to_le_bytes).collect();
        self.call(if file.per_lane() { 107 } else { 119 }, place, [Word(PREDICATES.into()), In(&bytes)])
    }

    fn access(&self, memory: Memory, offset: u64, size: usize, buffer: Argument) -> Answer {
        let (read, write, place) = match memory {
            Memory::Global => (101, 102, Vec::new()),
            Memory::Parameter(slot) => (17, 25, at(slot, None)),
            Memory::Shared(slot) => (18, 26, at(slot, None)),
            Memory::Local(slot, lane) => (19, 27, at(slot, Some(lane))),
            Memory::Generic(slot, lane) => (99, 100, at(slot, Some(lane))),
        };
        let entry = if matches!(buffer, Out(_)) { read } else { write };
        self.call(entry, place, [Word(offset), buffer, Word(size as u64)])
    }

    pub fn read(&self, memory: Memory, offset: u64, into: &mut [u8]) -> Answer {
        self.access(memory, offset, into.len(), Out(into))
    }

    pub fn write(&self, memory: Memory, offset: u64, bytes: &[u8]) -> Answer {
        self.access(memory, offset, bytes.len(), In(bytes))
    }

    pub fn write_dump(&self, path: &std::ffi::CStr) -> Answer {
        self.call(127, Vec::new(), [In(path.to_bytes_with_nul()), Word(0)])
    }
}
