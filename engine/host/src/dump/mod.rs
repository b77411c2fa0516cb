//! A Linux core file, as a host that cannot run.

mod notes;
mod space;

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use lanescope_target::{
    Address, Allocation, Backend, CallStack, Cause, Column, Control, Error, Event, Host, Inspect, Instruction,
    LaneMask, Pc, Register, RegisterGroup, Result, Signal, Wave, WaveId,
};
use nix::unistd::Pid;
use object::LittleEndian as LE;
use object::elf::{EM_X86_64, ET_CORE, FileHeader64};
use object::read::elf::FileHeader;

use crate::columns::{memory_column, register_column};
use crate::elf::program_headers;
use crate::os::map_file;
use crate::os::ptrace::SignalInfo;
use crate::registers::{self, Catalogue, Layout, MAX_SHADOW_STACK, Source};
use crate::x86::Decoder;
use crate::{LaunchError, signals};
use notes::{Notes, Thread};
use space::Space;

pub struct Core {
    notes: Notes,
    space: Space,
    catalogue: Catalogue,
    decoder: Decoder,
    events: VecDeque<Event>,
}

/// Whether `path` is the core file of an x86-64 process. A GPU's dump is not.
pub fn is_core(path: &Path) -> bool {
    map_file(path).is_ok_and(|file| has_core_header(&file))
}

fn has_core_header(file: &[u8]) -> bool {
    FileHeader64::<LE>::parse(file)
        .is_ok_and(|header| header.e_type(LE) == ET_CORE && header.e_machine(LE) == EM_X86_64)
}

impl Core {
    /// `program` stands in for the executable that the core file names. Polling gives the modules, any notices, and a
    /// stop.
    pub fn open(core: &Path, program: Option<&Path>) -> Result<Self, LaunchError> {
        let file = Arc::new(map_file(core).map_err(|error| LaunchError::UnreadableCore(core.into(), error))?);
        if !has_core_header(&file) {
            return Err(LaunchError::NotACore(core.into()));
        }
        let headers = program_headers(&file).unwrap_or_default();
        let notes = Notes::parse(&file, headers);
        let first = notes.threads.first().ok_or_else(|| LaunchError::DamagedCore(core.into()))?;
        let catalogue = Catalogue::new(&Layout::of_core(&first.extended, notes.xsave_layout.as_deref()));
        let (space, events) = Space::new(&file, headers, &notes, program);
        let events = events.into_iter().chain([Event::Stopped]).collect();
        Ok(Self { notes, space, catalogue, decoder: Decoder::new()?, events })
    }

    fn thread(&self, wave: WaveId) -> Result<&Thread> {
        self.notes.threads.iter().find(|thread| u64::from(thread.tid) == wave.0).ok_or(Error::NoSuchWave)
    }

    fn cause(&self, thread: &Thread) -> Cause {
        let number = thread.signal;
        Cause::Signal(if matches!(number, 0 | libc::SIGSTOP) {
            Signal { name: "snapshot".into(), description: "A core file of a program that had not crashed".into() }
        } else {
            let unknown = SignalInfo { number, code: SignalInfo::NO_CODE, address: 0, sender: Pid::from_raw(0) };
            let info = thread.signal_info.filter(|info| info.number == number).unwrap_or(unknown);
            signals::describe(&info, Pid::from_raw(self.notes.pid as i32), thread.general.rsp)
        })
    }
}

impl Inspect for Core {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        register_column(lanes, self.thread(wave).and_then(|thread| self.catalogue.read(register, thread)))
    }

    fn read_memory(
        &self,
        _: WaveId,
        lanes: LaneMask,
        _: lanescope_target::Space,
        offsets: &[u64],
        size: usize,
    ) -> Column {
        memory_column(lanes, offsets, size, |address, bytes| self.space.read(address, bytes))
    }

    fn call_stacks(&self, _: WaveId) -> Option<Vec<CallStack>> {
        None
    }

    fn allocation(&self, _: Option<WaveId>, _: Address) -> Option<Allocation> {
        None
    }
}

impl Backend for Core {
    fn poll(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn waves(&self) -> Result<Vec<Wave>> {
        let wave = |(index, thread): (usize, &Thread)| {
            Wave::host_thread(
                WaveId(thread.tid.into()),
                Pc(thread.general.rip),
                (index == 0).then(|| self.cause(thread)),
            )
        };
        Ok(self.notes.threads.iter().enumerate().map(wave).collect())
    }

    fn registers(&self, wave: WaveId, _: Pc) -> Result<Vec<RegisterGroup>> {
        Ok(self.catalogue.groups(self.thread(wave).is_ok_and(|thread| thread.shadow_stack_pointer().is_some())))
    }

    fn disassemble(&self, range: Range<Pc>) -> Result<Vec<Instruction>> {
        self.decoder.list(range, |address, bytes| self.space.read_some(address, bytes))
    }

    fn control(&mut self) -> Option<&mut dyn Control> {
        None
    }
}

impl Host for Core {
    fn pid(&self) -> u32 {
        self.notes.pid
    }

    /// A core file records only the process's name.
    fn threads(&self) -> Vec<(WaveId, String)> {
        let mut threads: Vec<_> = self.notes.threads.iter().map(|thread| thread.tid).collect();
        threads.sort_by_key(|tid| (*tid != self.notes.pid, *tid));
        threads.into_iter().map(|tid| (WaveId(tid.into()), self.notes.name.clone())).collect()
    }

    fn terminate(&mut self) -> Result<()> {
        Err(Error::Unsupported("the program of a core file has already ended; disconnect instead".into()))
    }

    fn detach(&mut self) -> Result<()> {
        Ok(())
    }

    fn shadow_stack(&self, wave: WaveId) -> Result<Vec<Pc>> {
        let pointer = registers::shadow_stack_pointer(self.thread(wave)?)?;
        match self.space.at(pointer) {
            [] => Err(lanescope_target::Unavailable::Memory(pointer).into()),
            bytes => Ok(registers::return_addresses(&bytes[..bytes.len().min(MAX_SHADOW_STACK as usize)])),
        }
    }
}
