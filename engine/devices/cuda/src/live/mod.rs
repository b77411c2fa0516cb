//! A running program's GPUs.

mod api;
mod card;
mod handshake;
mod library;
mod memo;
mod modules;
mod notifications;
mod process;
mod rewinds;
mod rivals;
mod roster;
mod session;
mod status;
mod step;
mod table;
mod traps;
mod vacancies;
mod worker;

use std::ffi::CString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lanescope_common::Events;
use lanescope_target::{
    Address, Allocation, Backend, CallStack, Column, Control, Device, DeviceInfo, Dim3, DispatchId, Error, Event,
    GroupPhase, Inspect, Instruction, Joining, Judge, Lane, LaneMask, MAX_LANES, Pc, Progress, Register, RegisterGroup,
    Result, Resume, Space, Unavailable, Unfinished, Wave, WaveId,
};

use self::handshake::Arrival;
pub use self::library::Driver;
use self::memo::{LARGEST_VALUE, Location, Memo};
use self::process::Process;
pub use self::process::is_driver_path;
use self::session::{Phase, Session};
use self::worker::{PATIENCE, Worker};
use crate::register::File;
use crate::warp::WIDTH;

/// It starts halted. A process can have one at a time.
pub struct Gpu {
    worker: Worker,
    events: Events,
    memo: Memo,
}

impl Gpu {
    /// For a program whose loader is held on the driver, before any of the driver's code has run.
    pub fn start(joining: &Joining) -> Result<Self> {
        let process = Process::open(joining.pid)?;
        let process = process.ok_or_else(|| Error::Failed("the program has not loaded NVIDIA's driver".into()))?;
        Self::connect(process, Arrival::Early, joining)
    }

    /// For a running program that nobody traces yet. `None` if it has not loaded the driver.
    pub fn attach(joining: &Joining) -> Result<Option<Self>> {
        let Some(process) = Process::open(joining.pid)? else { return Ok(None) };
        let arrival = handshake::arrival(&process)?;
        Self::connect(process, arrival, joining).map(Some)
    }

    fn connect(process: Process, arrival: Arrival, joining: &Joining) -> Result<Self> {
        let events = Events::new(joining.waker.clone());
        let worker = Worker::start(process, arrival, joining.devices.clone(), events.clone())?;
        Ok(Self { worker, events, memo: Memo::default() })
    }

    fn ask<T: Send + 'static>(&self, request: impl FnOnce(&mut Session) -> Result<T> + Send + 'static) -> Result<T> {
        self.worker.ask(PATIENCE, request)
    }

    fn ask_halted<T: Send + 'static>(
        &self,
        request: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(|session| if session.phase == Phase::Halted { request(session) } else { Err(Error::Running) })
    }

    fn column(&self, lanes: LaneMask, read: impl FnOnce(&dyn Inspect) -> Column + Send + 'static) -> Column {
        let column = self.ask_halted(|session| Ok(read(&session.state)));
        column.unwrap_or_else(|error| Column::unavailable(lanes, Unavailable::other(error)))
    }
}

impl Inspect for Gpu {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        let fetch = |lanes| self.column(lanes, move |state| state.read_register(wave, lanes, register));
        self.memo.read(wave, lanes, Location::Register(register), fetch)
    }

    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        let fetch = |lanes, offsets: Vec<u64>| {
            self.column(lanes, move |state| state.read_memory(wave, lanes, space, &offsets, size))
        };
        let offset_of = |lane: Lane| offsets.get(lane.index()).copied();
        let shared =
            lanes.lowest().and_then(offset_of).filter(|&first| lanes.iter().all(|lane| offset_of(lane) == Some(first)));
        match shared.filter(|_| size <= LARGEST_VALUE) {
            Some(offset) => {
                let location = Location::Memory(Address { space, offset }, size);
                self.memo.read(wave, lanes, location, |lanes| fetch(lanes, vec![offset; MAX_LANES]))
            }
            None => fetch(lanes, offsets.to_vec()),
        }
    }

    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>> {
        // No stack at all would say that the lanes have exited.
        let unknown = || vec![CallStack { lanes: LaneMask::below(WIDTH), pcs: vec![Pc(0), CallStack::UNKNOWN_CALLER] }];
        self.ask_halted(move |session| Ok(session.state.call_stacks(wave))).unwrap_or_else(|_| Some(unknown()))
    }

    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        self.ask_halted(move |session| Ok(session.state.allocation(wave, address))).ok()?
    }
}

impl Backend for Gpu {
    fn poll(&mut self) -> Option<Event> {
        self.events.poll().inspect(|_| self.memo.clear())
    }

    fn waves(&self) -> Result<Vec<Wave>> {
        self.ask_halted(|session| Ok(session.state.waves()))
    }

    fn refresh_waves(&self, table: &mut [Wave]) -> bool {
        let Ok(Some(rows)) = self.ask_halted(|session| Ok(session.touched_waves())) else { return false };
        for old in table.iter_mut() {
            if let Ok(place) = rows.binary_search_by_key(&old.id, |row| row.id) {
                *old = rows[place].clone();
            }
        }
        true
    }

    fn registers(&self, wave: WaveId, _: Pc) -> Result<Vec<RegisterGroup>> {
        self.ask_halted(move |session| session.state.registers(wave))
    }

    fn disassemble(&self, range: Range<Pc>) -> Result<Vec<Instruction>> {
        self.ask(|session| session.state.disassembly(range))?()
    }

    fn control(&mut self) -> Option<&mut dyn Control> {
        Some(self)
    }
}

impl Control for Gpu {
    fn set_trap(&mut self, pc: Pc, judge: Arc<dyn Judge>) -> Result<()> {
        self.ask(move |session| session.set_trap(pc, judge))
    }

    fn clear_trap(&mut self, pc: Pc) -> Result<()> {
        self.ask(move |session| session.clear_trap(pc))
    }

    fn acknowledge_modules(&mut self) -> Result<()> {
        self.ask(Session::acknowledge_modules)
    }

    fn resume(&mut self, resume: Resume) -> Result<()> {
        self.memo.clear();
        self.ask(|session| session.resume(resume))
    }

    fn halt(&mut self) -> Result<()> {
        self.memo.clear();
        self.ask(|session| session.halt().or_else(|error| if session.process.is_alive() { Err(error) } else { Ok(()) }))
    }

    fn park(&mut self, waves: &[WaveId]) -> Result<()> {
        let parked = waves.iter().copied().collect();
        self.ask(|session| {
            session.parked = parked;
            Ok(())
        })
    }

    fn write_memory(&mut self, wave: WaveId, lane: Lane, address: Address, bytes: &[u8]) -> Result<()> {
        self.memo.clear();
        let bytes = bytes.to_vec();
        self.ask_halted(move |Session { state, .. }| {
            state.source.write_memory(state.warps.get(&wave), lane, address, &bytes)
        })
    }

    fn write_register(
        &mut self,
        wave: WaveId,
        lane: Lane,
        register: Register,
        offset: usize,
        bytes: &[u8],
    ) -> Result<()> {
        self.memo.clear();
        let fits = |(file, _): &(File, u32)| offset.saturating_add(bytes.len()) <= file.size();
        let (file, index) = File::split(register)
            .filter(fits)
            .ok_or_else(|| Error::Failed("the value does not fit the register".into()))?;
        let bytes = bytes.to_vec();
        self.ask_halted(move |Session { state, .. }| {
            let resident = state.warps.get(&wave).ok_or(Error::NoSuchWave)?;
            let mut value = state.register(resident, lane, file, index)?.to_le_bytes();
            value[offset..][..bytes.len()].copy_from_slice(&bytes);
            state.source.write_register(resident, lane, file, index, u64::from_le_bytes(value) as u32)
        })
    }
}

impl Device for Gpu {
    fn devices(&self) -> Vec<DeviceInfo> {
        self.ask(|session| Ok(session.state.devices.clone())).unwrap_or_default()
    }

    fn dispatches(&self) -> Vec<Progress> {
        self.ask(|session| Ok(session.dispatches())).unwrap_or_default()
    }

    fn group_phase(&self, dispatch: DispatchId, group: Dim3) -> GroupPhase {
        self.ask(move |session| Ok(session.group_phase(dispatch, group))).unwrap_or(GroupPhase::Absent)
    }

    fn shared_segment(&self, wave: WaveId) -> Option<Allocation> {
        self.ask_halted(move |session| Ok(session.state.shared_segment(wave))).ok()?
    }

    fn stop_at_launch(&mut self, stop: bool) -> Result<()> {
        self.ask(move |session| {
            session.stop_at_launch = stop;
            session.launching.retain(|_, _| stop);
            Ok(())
        })
    }

    fn write_dump(&mut self, path: &Path) -> Result<()> {
        // The driver writes it from inside the program, whose working directory may differ, and says little of why it fails.
        let failed = |error: std::io::Error| Error::Failed(format!("cannot write {}: {error}", path.display()));
        let absolute = std::path::absolute(path).map_err(failed)?;
        let name = CString::new(absolute.as_os_str().as_bytes()).map_err(|error| failed(error.into()))?;
        let (_, awaited) = Unfinished::create(&absolute).map_err(failed)?;
        // The driver cannot be stopped. If the wait is given up, it may make the file again, and the answer is dropped.
        let written = Unfinished::at(&absolute);
        let write = move |session: &mut Session| match session.phase {
            Phase::Halted => {
                session.api().write_dump(&name).map(|()| written).map_err(|status| status.error("write the dump"))
            }
            _ => Err(Error::Running),
        };
        self.worker.ask(Duration::from_secs(3600), write)?.keep();
        awaited.keep();
        Ok(())
    }

    fn detach(&mut self) -> Result<()> {
        self.ask(Session::detach)
    }
}
