//! The debugger that is attached: its callbacks, its events and its modes.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::io::Write;
use std::os::unix::net::UnixStream;

use crate::settings::complain;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Generic = -1,
    Fatal = -2,
    NotAvailable = -4,
    NotSupported = -5,
    InvalidArgument = -6,
    WrongSize = -7,
    AlreadyInitialized = -8,
    NotInitialized = -9,
    AlreadyAttached = -11,
    /// The real library has one for each kind of handle.
    InvalidHandle = -12,
    UnknownMachine = -15,
    WaveGone = -21,
    WaveNotStopped = -22,
    WaveStopped = -23,
    OutstandingStop = -24,
    StopNotAcknowledged = -25,
    NotDisplaced = -26,
    NoStepBuffer = -27,
    AlreadyDisplaced = -28,
    ResumedWhileDisplaced = -29,
    NoWatchpoint = -31,
    InvalidLane = -34,
    MemoryAccess = -37,
    InvalidEvent = -39,
    CallbackFailed = -41,
    NoSuchRegister = -44,
    NotReadyToFreeze = -46,
    Frozen = -47,
    NotFrozen = -49,
}

pub type Answer<T = ()> = Result<T, Status>;

impl Status {
    /// Whether a client that keeps the rules can get it.
    pub fn is_fair(self) -> bool {
        use Status::*;
        matches!(
            self,
            Generic
                | Fatal
                | NotAvailable
                | NotSupported
                | NotInitialized
                | WaveGone
                | NoStepBuffer
                | NoWatchpoint
                | MemoryAccess
                | NoSuchRegister
        )
    }
}

pub fn ensure(holds: bool, otherwise: Status) -> Answer {
    if holds { Ok(()) } else { Err(otherwise) }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Callbacks {
    pub allocate: extern "C" fn(usize) -> *mut c_void,
    pub deallocate: extern "C" fn(*mut c_void),
    pub get_info: extern "C" fn(usize, u32, usize, *mut c_void) -> i32,
    pub insert_breakpoint: extern "C" fn(usize, u64, u64) -> i32,
    pub remove_breakpoint: extern "C" fn(usize, u64) -> i32,
    pub transfer: extern "C" fn(usize, u64, *mut u64, *mut u8, *const u8) -> i32,
    pub log: extern "C" fn(u32, *const u8),
}

#[repr(C)]
pub struct CoreState {
    pub endianness: u32,
    pub size: usize,
    pub data: *mut u8,
}

impl Callbacks {
    /// A copy that the client has to free.
    pub fn give<T: Copy>(&self, items: &[T]) -> *mut T {
        let copy = (self.allocate)(size_of_val(items)).cast::<T>();
        // SAFETY: the allocation is new, and of that size.
        unsafe { copy.copy_from(items.as_ptr(), items.len()) };
        copy
    }

    pub fn give_text(&self, text: &str) -> *mut u8 {
        self.give(format!("{text}\0").as_bytes())
    }

    pub fn pid(&self, client: usize) -> Option<u32> {
        let mut pid = 0_u32;
        ((self.get_info)(client, 1, 4, (&raw mut pid).cast()) == 0).then_some(pid)
    }

    pub fn core_state(&self, client: usize) -> Answer<Vec<u8>> {
        let mut state = CoreState { endianness: 0, size: 0, data: std::ptr::null_mut() };
        let status = (self.get_info)(client, 2, size_of_val(&state), (&raw mut state).cast());
        ensure(status == 0 && state.endianness == 1, Status::CallbackFailed)?;
        // SAFETY: the client has given that many bytes.
        let bytes = unsafe { std::slice::from_raw_parts(state.data, state.size) }.to_vec();
        (self.deallocate)(state.data.cast());
        Ok(bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    WaveStop(u64),
    CommandTerminated(u64),
    CodeObjects,
    BreakpointResume,
    Runtime(u32),
}

impl Event {
    pub fn kind(self) -> u32 {
        match self {
            Self::WaveStop(_) => 1,
            Self::CommandTerminated(_) => 2,
            Self::CodeObjects => 3,
            Self::BreakpointResume => 4,
            Self::Runtime(_) => 5,
        }
    }
}

pub struct Client {
    pub id: usize,
    /// `None` for a dump.
    pub pid: Option<u32>,
    thread: i32,
    pub notifier: (UnixStream, UnixStream),
    pub pending: VecDeque<Event>,
    /// Those that it has taken, and not yet acknowledged.
    pub taken: BTreeMap<u64, Event>,
    pub holds_queues: bool,
    pub holds_new_waves: bool,
    pub is_frozen: bool,
    pub is_precise: bool,
    pub has_host_breakpoint: bool,
}

fn this_thread() -> i32 {
    // SAFETY: it takes nothing.
    unsafe { libc::gettid() }
}

impl Client {
    pub fn new(id: usize, pid: Option<u32>) -> Self {
        let notifier = UnixStream::pair().unwrap();
        [&notifier.0, &notifier.1].iter().for_each(|end| end.set_nonblocking(true).unwrap());
        Self {
            id,
            pid,
            thread: this_thread(),
            notifier,
            pending: VecDeque::new(),
            taken: BTreeMap::new(),
            holds_queues: false,
            holds_new_waves: false,
            is_frozen: false,
            is_precise: false,
            has_host_breakpoint: false,
        }
    }

    pub fn raise(&mut self, event: Event) {
        if self.pending.is_empty() {
            let _ = self.notifier.1.write(&[0]);
        }
        self.pending.push_back(event);
    }

    pub fn has_unacknowledged(&self, is_wanted: impl Fn(&Event) -> bool) -> bool {
        self.pending.iter().chain(self.taken.values()).any(is_wanted)
    }

    pub fn check_thread(&self) {
        if self.pid.is_some() && this_thread() != self.thread {
            complain("a call came from another thread than the one that attached");
        }
    }

    /// Linux's driver answers only the thread that traces the program, or the program itself.
    pub fn check_tracer(&self) {
        let Some(pid) = self.pid.filter(|&pid| pid != std::process::id()) else { return };
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        if status.contains("VmSize:") && !status.contains(&format!("TracerPid:\t{}\n", this_thread())) {
            complain("the driver was used by a thread that does not trace the program");
        }
    }
}
