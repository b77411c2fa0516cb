//! Safe calls to amd-dbgapi. Linux's driver answers only the very thread that traces the program.

mod client;
mod ffi;
mod library;

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};

use lanescope_target::{Error, Lane, Pc, Unavailable};

use self::client::Client;
pub use self::client::Subject;
pub use self::ffi::{
    AGENT_SUPPORTED, AQL_QUEUE, Handle, RUNTIME_LOADED, RUNTIME_RESTRICTED, Status, WAVE_STOPPED, WatchKind, event,
    exception, query, reason,
};
use self::ffi::{Command, FromDwarf, Functions, GetList, Query, SetMode};
use self::library::Library;
pub use self::library::take_warnings;

pub type Answer<T> = Result<T, Status>;

/// Whose view of which address space an address is in.
#[derive(Clone, Copy)]
pub struct View {
    wave: Handle,
    lane: u32,
    space: Handle,
}

impl View {
    pub const GLOBAL: Self = Self { wave: Handle(0), lane: ffi::NO_LANE, space: ffi::GLOBAL_SPACE };

    pub fn of(wave: Handle, lane: Lane, space: Handle) -> Self {
        Self { wave, lane: lane.0.into(), space }
    }
}

/// A program or a dump that the library is attached to. Dropping it lets every wave run.
pub struct Process {
    library: &'static Library,
    pub id: Handle,
    client: Box<Client>,
}

/// Copies and frees what the library has allocated through our callback.
///
/// # Safety
/// `items` is null, or such an allocation with `count` items.
unsafe fn take<T: Copy>(items: *mut T, count: usize) -> Vec<T> {
    if items.is_null() {
        return Vec::new();
    }
    // SAFETY: as the caller promises.
    unsafe {
        let copy = std::slice::from_raw_parts(items, count).to_vec();
        libc::free(items.cast());
        copy
    }
}

/// # Safety
/// As for [`take`], with a C string.
unsafe fn take_text(text: *mut c_char) -> String {
    // SAFETY: as the caller promises.
    unsafe { String::from_utf8_lossy(&take(text.cast::<u8>(), CStr::from_ptr(text).count_bytes())).into_owned() }
}

/// Makes a call that the library checks: it refuses a handle that is stale or of another kind.
macro_rules! call {
    ($process:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: each pointer is to a local or to a slice, whose size goes with it where the signature has none.
        $process.library.call(|all| unsafe { (all.$function)($($argument),*) })
    };
}

impl Process {
    pub fn attach(subject: Subject) -> Result<Self, Error> {
        let client = Box::new(Client { subject, host_breakpoints: Default::default() });
        let mut process = Self { library: Library::get()?, id: Handle::default(), client };
        let mut attach = || call!(process, process_attach((&raw const *process.client).cast(), &mut process.id));
        let library = Library::get()?;
        let attached = attach().or_else(|status| match status {
            Status::NOT_INITIALIZED | Status::FATAL => library.initialize().and_then(|()| attach()),
            _ => Err(status),
        });
        match attached {
            Err(Status::RESTRICTION) => Err(Error::Failed(format!(
                "{}. The amdgpu driver may be too old, or another debugger may have the GPU",
                Error::from(Status::RESTRICTION)
            ))),
            attached => Ok(attached.map(|()| process)?),
        }
    }

    pub fn subject(&self) -> &Subject {
        &self.client.subject
    }

    pub fn get<T: Default>(&self, object: Handle, query: Query<T>) -> Answer<T> {
        let mut answer = T::default();
        // SAFETY: the library writes no more than the size, and any bits are a valid answer.
        let ask = |all: &Functions| unsafe {
            (query.function)(all)(object, query.number, size_of::<T>(), (&raw mut answer).cast())
        };
        self.library.call(ask).map(|()| answer)
    }

    pub fn text(&self, object: Handle, query: Query<*mut c_char>) -> Answer<String> {
        // SAFETY: each such answer is a string that is ours to free.
        self.get(object, query).map(|text| unsafe { take_text(text) })
    }

    fn list(&self, function: fn(&Functions) -> GetList) -> Answer<Vec<Handle>> {
        let (mut count, mut handles) = (0, std::ptr::null_mut());
        // SAFETY: with no flag for changes, the answer is always a whole list that is ours to free.
        unsafe {
            self.library.call(|all| function(all)(self.id, &mut count, &mut handles, std::ptr::null_mut()))?;
            let mut handles = take(handles, count);
            handles.sort_unstable();
            Ok(handles)
        }
    }

    fn command(&self, function: fn(&Functions) -> Command, object: Handle) -> Answer<()> {
        // SAFETY: it takes only a handle.
        self.library.call(|all| unsafe { function(all)(object) })
    }

    fn set(&self, function: fn(&Functions) -> SetMode, is_on: bool) -> Answer<()> {
        // SAFETY: it takes only a handle and a mode, which is 0 or 1.
        self.library.call(|all| unsafe { function(all)(self.id, is_on.into()) })
    }

    fn by_dwarf(&self, function: fn(&Functions) -> FromDwarf, architecture: Handle, number: u64) -> Answer<Handle> {
        let mut found = Handle::default();
        // SAFETY: it writes one handle.
        self.library.call(|all| unsafe { function(all)(architecture, number, &mut found) }).map(|()| found)
    }

    pub fn agents(&self) -> Answer<Vec<Handle>> {
        self.list(|all| all.process_agent_list)
    }

    pub fn queues(&self) -> Answer<Vec<Handle>> {
        self.list(|all| all.process_queue_list)
    }

    pub fn waves(&self) -> Answer<Vec<Handle>> {
        self.list(|all| all.process_wave_list)
    }

    pub fn code_objects(&self) -> Answer<Vec<Handle>> {
        self.list(|all| all.process_code_object_list)
    }

    /// The numbers of the packets that the GPU has yet to finish.
    pub fn pending_packets(&self, queue: Handle) -> Answer<Range<u64>> {
        let (mut read, mut write, mut size) = (0, 0, 0);
        call!(self, queue_packet_list(queue, &mut read, &mut write, &mut size, std::ptr::null_mut()))?;
        Ok(read..write)
    }

    /// By its number in an ELF header's flags.
    pub fn architecture(&self, machine: u32) -> Answer<Handle> {
        let mut found = Handle::default();
        call!(self, get_architecture(machine, &mut found)).map(|()| found)
    }

    pub fn breakpoint_instruction(&self, architecture: Handle) -> Answer<Vec<u8>> {
        let size = self.get(architecture, query::BREAKPOINT_SIZE)?;
        // SAFETY: the answer has that size, and is ours to free.
        self.get(architecture, query::BREAKPOINT_INSTRUCTION).map(|bytes| unsafe { take(bytes, size as usize) })
    }

    /// The size and the text of the instruction that `bytes` start with.
    pub fn disassemble(&self, architecture: Handle, pc: Pc, bytes: &[u8]) -> Answer<(usize, String)> {
        let (mut size, mut text) = (bytes.len() as u64, std::ptr::null_mut());
        call!(self, disassemble_instruction(architecture, pc.0, &mut size, bytes.as_ptr(), &mut text, 0, 0))?;
        // SAFETY: the text is ours to free.
        Ok((size as usize, unsafe { take_text(text) }))
    }

    pub fn register(&self, architecture: Handle, dwarf: u64) -> Answer<Handle> {
        self.by_dwarf(|all| all.dwarf_register_to_register, architecture, dwarf)
    }

    pub fn space(&self, architecture: Handle, dwarf: u64) -> Answer<Handle> {
        self.by_dwarf(|all| all.dwarf_address_space_to_address_space, architecture, dwarf)
    }

    pub fn is_in_class(&self, architecture: Handle, view: View, address: u64, dwarf: u64) -> Answer<bool> {
        let class = self.by_dwarf(|all| all.dwarf_address_class_to_address_class, architecture, dwarf)?;
        let mut is_member = 0;
        call!(self, address_is_in_address_class(view.wave, view.lane, view.space, address, class, &mut is_member))?;
        Ok(is_member != 0)
    }

    pub fn registers(&self, wave: Handle) -> Answer<Vec<Handle>> {
        let (mut count, mut handles) = (0, std::ptr::null_mut());
        // SAFETY: the list is ours to free.
        call!(self, wave_register_list(wave, &mut count, &mut handles)).map(|()| unsafe { take(handles, count) })
    }

    pub fn read_register(&self, wave: Handle, register: Handle, offset: usize, into: &mut [u8]) -> Answer<()> {
        call!(self, read_register(wave, register, offset as u64, into.len() as u64, into.as_mut_ptr()))
    }

    pub fn write_register(&self, wave: Handle, register: Handle, offset: usize, bytes: &[u8]) -> Answer<()> {
        call!(self, write_register(wave, register, offset as u64, bytes.len() as u64, bytes.as_ptr()))
    }

    /// Fails with the first address that has no memory, or with what else the library says.
    pub fn read(&self, view: View, address: u64, into: &mut [u8]) -> Result<(), Unavailable> {
        in_parts(address, into.len(), |address, done, size| {
            let rest = into[done..].as_mut_ptr();
            call!(self, read_memory(self.id, view.wave, view.lane, view.space, address, size, rest))
        })
    }

    /// Fails as [`Process::read`] does.
    pub fn write(&self, view: View, address: u64, bytes: &[u8]) -> Result<(), Unavailable> {
        in_parts(address, bytes.len(), |address, done, size| {
            let rest = bytes[done..].as_ptr();
            call!(self, write_memory(self.id, view.wave, view.lane, view.space, address, size, rest))
        })
    }

    /// Becomes readable when there may be events.
    pub fn notifier(&self) -> Result<OwnedFd, Error> {
        // SAFETY: the descriptor is open for as long as the attachment lasts.
        let notifier = unsafe { BorrowedFd::borrow_raw(self.get(self.id, query::NOTIFIER)?) };
        notifier.try_clone_to_owned().map_err(|error| Error::Failed(format!("cannot wait for the GPU: {error}")))
    }

    /// An event and its kind.
    pub fn next_event(&self) -> Answer<Option<(Handle, u32)>> {
        let (mut event, mut kind) = (Handle::default(), 0);
        call!(self, process_next_pending_event(self.id, &mut event, &mut kind))?;
        Ok((kind != 0).then_some((event, kind)))
    }

    pub fn acknowledge(&self, event: Handle) -> Answer<()> {
        self.command(|all| all.event_processed, event)
    }

    pub fn host_breakpoints(&self) -> Vec<(Handle, Pc)> {
        self.client.host_breakpoints.borrow().iter().map(|(&breakpoint, &pc)| (breakpoint, pc)).collect()
    }

    /// The thread has to stay halted until the events that follow are acknowledged.
    pub fn report_hit(&self, breakpoint: Handle, thread: u64) -> Answer<()> {
        call!(self, report_breakpoint_hit(breakpoint, thread as usize, &mut 0))
    }

    /// While queues are held, calls need not suspend and resume them each.
    pub fn hold_queues(&self, holds: bool) -> Answer<()> {
        self.set(|all| all.process_set_progress, holds)
    }

    pub fn hold_new_waves(&self, holds: bool) -> Answer<()> {
        self.set(|all| all.process_set_wave_creation, holds)
    }

    pub fn make_memory_precise(&self) -> Answer<()> {
        self.set(|all| all.set_memory_precision, true)
    }

    pub fn make_arithmetic_precise(&self) -> Answer<()> {
        self.set(|all| all.set_alu_exceptions_precision, true)
    }

    pub fn stop_wave(&self, wave: Handle) -> Answer<()> {
        self.command(|all| all.wave_stop, wave)
    }

    pub fn resume_wave(&self, wave: Handle, single_step: bool, exceptions: u32) -> Answer<()> {
        call!(self, wave_resume(wave, single_step.into(), exceptions))
    }

    /// Gives the wave a copy of the instruction under a trap, to step through. `original` is what the trap covers.
    pub fn displace(&self, wave: Handle, original: &[u8; 4]) -> Answer<Handle> {
        let mut buffer = Handle::default();
        call!(self, displaced_stepping_start(wave, original.as_ptr(), &mut buffer)).map(|()| buffer)
    }

    pub fn put_back(&self, wave: Handle, buffer: Handle) -> Answer<()> {
        call!(self, displaced_stepping_complete(wave, buffer))
    }

    /// The hardware picks the range, which holds the start of the wanted one.
    pub fn watch(&self, wanted: Range<u64>, kind: WatchKind) -> Answer<(Handle, Range<u64>)> {
        let mut watchpoint = Handle::default();
        call!(self, set_watchpoint(self.id, wanted.start, wanted.end - wanted.start, kind, &mut watchpoint))?;
        let start = self.get(watchpoint, query::WATCH_ADDRESS)?;
        Ok((watchpoint, start..start.saturating_add(self.get(watchpoint, query::WATCH_SIZE)?)))
    }

    pub fn unwatch(&self, watchpoint: Handle) -> Answer<()> {
        self.command(|all| all.remove_watchpoint, watchpoint)
    }

    pub fn triggered_watchpoints(&self, wave: Handle) -> Answer<Vec<Handle>> {
        // SAFETY: the list is ours to free.
        self.get(wave, query::WAVE_WATCHPOINTS).map(|list| unsafe { take(list.handles, list.count) })
    }

    /// Calls `save` with the note of a core dump, while every wave's state lies in the program's memory.
    pub fn frozen<T>(&self, save: impl FnOnce(&[u8]) -> T) -> Answer<T> {
        self.command(|all| all.process_freeze, self.id)?;
        // SAFETY: the data is ours to free.
        let state = self.get(self.id, query::CORE_STATE).map(|state| unsafe { take(state.data, state.size) });
        let saved = state.map(|state| save(&state));
        self.command(|all| all.process_unfreeze, self.id).and(saved)
    }

    pub fn detach(&mut self) -> Answer<()> {
        match std::mem::take(&mut self.id) {
            Handle(0) => Ok(()),
            id => self.command(|all| all.process_detach, id),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.detach().unwrap_or_else(|status| tracing::debug!("cannot detach from the GPU: {status:?}"));
    }
}

/// A transfer may move less than it is asked to.
fn in_parts(
    start: u64,
    size: usize,
    mut transfer: impl FnMut(u64, usize, &mut u64) -> Answer<()>,
) -> Result<(), Unavailable> {
    let mut done = 0;
    while done < size {
        let (address, mut moved) = (start.wrapping_add(done as u64), (size - done) as u64);
        match transfer(address, done, &mut moved) {
            Ok(()) if moved > 0 => done += moved as usize,
            Ok(()) | Err(Status::MEMORY_ACCESS) => return Err(Unavailable::Memory(address)),
            Err(status) => return Err(status.into()),
        }
    }
    Ok(())
}
