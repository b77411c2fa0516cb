//! What the library asks of us: the program's memory, breakpoints in its host code, and a log.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::os::unix::fs::FileExt;

use lanescope_target::Pc;

use super::ffi::{self, Callbacks, ClientId, CoreState, Handle, Status};
use crate::dump::Cores;

pub enum Subject {
    /// A card's memory is mapped into the program, so `/proc/PID/mem` reaches it.
    Live {
        pid: u32,
        memory: File,
    },
    Dump(Cores),
}

pub struct Client {
    pub subject: Subject,
    pub host_breakpoints: RefCell<BTreeMap<Handle, Pc>>,
}

thread_local! {
    /// The library often gives the cause of a failure only here.
    pub static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

pub static CALLBACKS: Callbacks = Callbacks {
    allocate: libc::malloc,
    deallocate: libc::free,
    describe_process,
    insert_breakpoint,
    remove_breakpoint,
    transfer,
    log,
};

/// # Safety
/// The id is one that was given to `process_attach`, whose client outlives the attachment.
unsafe fn client<'a>(id: ClientId) -> &'a Client {
    // SAFETY: as the caller promises.
    unsafe { &*id.cast() }
}

unsafe extern "C" fn describe_process(id: ClientId, query: u32, size: usize, answer: *mut c_void) -> Status {
    // SAFETY: the library passes our id back, and room of the size that is checked. It frees the copy with `deallocate`.
    unsafe {
        match (&client(id).subject, query) {
            (Subject::Live { pid, .. }, ffi::ASKS_PID) if size == size_of::<u32>() => answer.cast::<u32>().write(*pid),
            (Subject::Dump(cores), ffi::ASKS_CORE_STATE) if size == size_of::<CoreState>() => {
                let (size, data) = (cores.state.len(), libc::malloc(cores.state.len()).cast::<u8>());
                if data.is_null() {
                    return Status::NOT_AVAILABLE;
                }
                data.copy_from(cores.state.as_ptr(), size);
                answer.cast::<CoreState>().write(CoreState { endianness: ffi::LITTLE_ENDIAN, size, data });
            }
            _ => return Status::NOT_AVAILABLE,
        }
    }
    Status::SUCCESS
}

unsafe extern "C" fn insert_breakpoint(id: ClientId, address: u64, breakpoint: Handle) -> Status {
    // SAFETY: the library passes our id back.
    unsafe { client(id) }.host_breakpoints.borrow_mut().insert(breakpoint, Pc(address));
    Status::SUCCESS
}

unsafe extern "C" fn remove_breakpoint(id: ClientId, breakpoint: Handle) -> Status {
    // SAFETY: the library passes our id back.
    unsafe { client(id) }.host_breakpoints.borrow_mut().remove(&breakpoint);
    Status::SUCCESS
}

unsafe extern "C" fn transfer(id: ClientId, address: u64, size: *mut u64, into: *mut u8, from: *const u8) -> Status {
    // SAFETY: the library passes our id back, and exactly one buffer of `size` bytes.
    unsafe {
        let length = *size as usize;
        let moved = match (&client(id).subject, into.is_null()) {
            _ if length == 0 => return Status::SUCCESS,
            (Subject::Live { memory, .. }, true) => memory.write_at(std::slice::from_raw_parts(from, length), address),
            (Subject::Live { memory, .. }, false) => {
                memory.read_at(std::slice::from_raw_parts_mut(into, length), address)
            }
            // The library writes to a dump's waves as it reads them in.
            (Subject::Dump(cores), true) => cores.write(address, std::slice::from_raw_parts(from, length)),
            (Subject::Dump(cores), false) => cores.read(address, std::slice::from_raw_parts_mut(into, length)),
        };
        match moved {
            Ok(0) => Status::PROCESS_EXITED,
            Ok(moved) => {
                *size = moved as u64;
                Status::SUCCESS
            }
            Err(_) => Status::MEMORY_ACCESS,
        }
    }
}

unsafe extern "C" fn log(_level: u32, text: *const c_char) {
    // SAFETY: the library passes a string that lasts for the call.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    tracing::debug!("amd-dbgapi: {text}");
    // A fatal error comes with the library's own stack.
    WARNINGS.with_borrow_mut(|all| all.extend(text.lines().next().map(str::to_owned)));
}
