//! The part of amd-dbgapi's interface that is used: the same from version 0.77 to 0.84.

use std::ffi::{c_char, c_void};
use std::marker::PhantomData;

/// Names an agent, a wave or any other object of the library. None is ever used again, and 0 names nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub struct Handle(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub i32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const FATAL: Self = Self(-2);
    pub const NOT_AVAILABLE: Self = Self(-4);
    pub const NOT_SUPPORTED: Self = Self(-5);
    pub const NOT_INITIALIZED: Self = Self(-9);
    pub const RESTRICTION: Self = Self(-10);
    pub const PROCESS_EXITED: Self = Self(-17);
    pub const INVALID_WAVE: Self = Self(-21);
    pub const WAVE_STOPPED: Self = Self(-23);
    pub const NO_STEP_BUFFER: Self = Self(-27);
    pub const NO_WATCHPOINT: Self = Self(-31);
    pub const MEMORY_ACCESS: Self = Self(-37);
}

pub mod event {
    pub const WAVE_STOP: u32 = 1;
    pub const COMMAND_TERMINATED: u32 = 2;
    pub const CODE_OBJECTS_UPDATED: u32 = 3;
    pub const RUNTIME: u32 = 5;
    pub const QUEUE_ERROR: u32 = 6;
}

/// Why a wave has stopped, as a set of bits.
pub mod reason {
    pub const BREAKPOINT: u32 = 1;
    pub const WATCHPOINT: u32 = 1 << 1;
    pub const SINGLE_STEP: u32 = 1 << 2;
    pub const FIRST_ARITHMETIC: u32 = 1 << 3;
    pub const DEBUG_TRAP: u32 = 1 << 10;
    pub const ASSERT_TRAP: u32 = 1 << 11;
    pub const TRAP: u32 = 1 << 12;
    pub const MEMORY_VIOLATION: u32 = 1 << 13;
    pub const ADDRESS_ERROR: u32 = 1 << 14;
    pub const ILLEGAL_INSTRUCTION: u32 = 1 << 15;
    pub const ECC_ERROR: u32 = 1 << 16;
    pub const FATAL_HALT: u32 = 1 << 17;
}

/// What the runtime can be told of a wave, as a set of bits.
pub mod exception {
    pub const TRAP: u32 = 1 << 1;
    pub const MATH_ERROR: u32 = 1 << 2;
    pub const ILLEGAL_INSTRUCTION: u32 = 1 << 3;
    pub const MEMORY_VIOLATION: u32 = 1 << 4;
    pub const ADDRESS_ERROR: u32 = 1 << 5;
}

pub const AGENT_SUPPORTED: u32 = 1;
pub const RUNTIME_LOADED: u32 = 1;
pub const RUNTIME_RESTRICTED: u32 = 3;
pub const WAVE_STOPPED: u32 = 3;
pub const AQL_QUEUE: u32 = 1;
pub const GLOBAL_SPACE: Handle = Handle(1);
pub const NO_LANE: u32 = u32::MAX;
pub const LITTLE_ENDIAN: u32 = 1;
pub const LOG_WARNINGS: u32 = 2;
pub const ASKS_PID: u32 = 1;
pub const ASKS_CORE_STATE: u32 = 2;

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum WatchKind {
    Loads = 1,
    Stores = 2,
    All = 4,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CoreState {
    pub endianness: u32,
    pub size: usize,
    pub data: *mut u8,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct HandleList {
    pub count: usize,
    pub handles: *mut Handle,
}

pub type ClientId = *const c_void;

#[repr(C)]
pub struct Callbacks {
    pub allocate: unsafe extern "C" fn(usize) -> *mut c_void,
    pub deallocate: unsafe extern "C" fn(*mut c_void),
    pub describe_process: unsafe extern "C" fn(ClientId, u32, usize, *mut c_void) -> Status,
    pub insert_breakpoint: unsafe extern "C" fn(ClientId, u64, Handle) -> Status,
    pub remove_breakpoint: unsafe extern "C" fn(ClientId, Handle) -> Status,
    pub transfer: unsafe extern "C" fn(ClientId, u64, *mut u64, *mut u8, *const u8) -> Status,
    pub log: unsafe extern "C" fn(u32, *const c_char),
}

pub type GetInfo = unsafe extern "C" fn(Handle, u32, usize, *mut c_void) -> Status;
pub type GetList = unsafe extern "C" fn(Handle, *mut usize, *mut *mut Handle, *mut u32) -> Status;
pub type FromDwarf = unsafe extern "C" fn(Handle, u64, *mut Handle) -> Status;
pub type SetMode = unsafe extern "C" fn(Handle, u32) -> Status;
pub type Command = unsafe extern "C" fn(Handle) -> Status;

macro_rules! functions {
    ($($name:ident: $signature:ty,)*) => {
        pub struct Functions {
            $(pub $name: $signature,)*
        }

        impl Functions {
            /// # Safety
            /// The library is of a version that has these signatures, and stays loaded.
            pub unsafe fn of(library: &libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: as the caller promises.
                unsafe { Ok(Self { $($name: *library.get(concat!("amd_dbgapi_", stringify!($name)).as_bytes())?,)* }) }
            }
        }
    };
}

functions! {
    initialize: unsafe extern "C" fn(*const Callbacks) -> Status,
    finalize: unsafe extern "C" fn() -> Status,
    set_log_level: unsafe extern "C" fn(u32),
    get_status_string: unsafe extern "C" fn(Status, *mut *const c_char) -> Status,
    get_architecture: unsafe extern "C" fn(u32, *mut Handle) -> Status,
    disassemble_instruction:
        unsafe extern "C" fn(Handle, u64, *mut u64, *const u8, *mut *mut c_char, usize, usize) -> Status,
    process_attach: unsafe extern "C" fn(ClientId, *mut Handle) -> Status,
    process_detach: Command,
    process_freeze: Command,
    process_unfreeze: Command,
    process_set_progress: SetMode,
    process_set_wave_creation: SetMode,
    set_memory_precision: SetMode,
    set_alu_exceptions_precision: SetMode,
    process_next_pending_event: unsafe extern "C" fn(Handle, *mut Handle, *mut u32) -> Status,
    event_processed: Command,
    report_breakpoint_hit: unsafe extern "C" fn(Handle, usize, *mut u32) -> Status,
    process_agent_list: GetList,
    process_queue_list: GetList,
    process_wave_list: GetList,
    process_code_object_list: GetList,
    wave_register_list: unsafe extern "C" fn(Handle, *mut usize, *mut *mut Handle) -> Status,
    queue_packet_list: unsafe extern "C" fn(Handle, *mut u64, *mut u64, *mut usize, *mut *mut u8) -> Status,
    architecture_get_info: GetInfo,
    process_get_info: GetInfo,
    agent_get_info: GetInfo,
    queue_get_info: GetInfo,
    dispatch_get_info: GetInfo,
    wave_get_info: GetInfo,
    code_object_get_info: GetInfo,
    register_get_info: GetInfo,
    watchpoint_get_info: GetInfo,
    event_get_info: GetInfo,
    dwarf_register_to_register: FromDwarf,
    dwarf_address_space_to_address_space: FromDwarf,
    dwarf_address_class_to_address_class: FromDwarf,
    address_is_in_address_class: unsafe extern "C" fn(Handle, u32, Handle, u64, Handle, *mut u32) -> Status,
    wave_stop: Command,
    wave_resume: unsafe extern "C" fn(Handle, u32, u32) -> Status,
    displaced_stepping_start: unsafe extern "C" fn(Handle, *const u8, *mut Handle) -> Status,
    displaced_stepping_complete: unsafe extern "C" fn(Handle, Handle) -> Status,
    set_watchpoint: unsafe extern "C" fn(Handle, u64, u64, WatchKind, *mut Handle) -> Status,
    remove_watchpoint: Command,
    read_register: unsafe extern "C" fn(Handle, Handle, u64, u64, *mut u8) -> Status,
    write_register: unsafe extern "C" fn(Handle, Handle, u64, u64, *const u8) -> Status,
    read_memory: unsafe extern "C" fn(Handle, Handle, u32, Handle, u64, *mut u64, *mut u8) -> Status,
    write_memory: unsafe extern "C" fn(Handle, Handle, u32, Handle, u64, *mut u64, *const u8) -> Status,
}

/// A question about one kind of object. Any bits are a valid `T`, and the library refuses one of another size.
pub struct Query<T> {
    pub function: fn(&Functions) -> GetInfo,
    pub number: u32,
    answer: PhantomData<T>,
}

pub mod query {
    use super::*;

    macro_rules! queries {
        ($($function:ident { $($name:ident: $answer:ty = $number:literal,)* })*) => {$($(
            pub const $name: Query<$answer> = Query { function: |all| all.$function, number: $number, answer: PhantomData };
        )*)*};
    }

    queries! {
        architecture_get_info {
            ARCHITECTURE_NAME: *mut c_char = 1,
            BREAKPOINT_SIZE: u64 = 5,
            BREAKPOINT_INSTRUCTION: *mut u8 = 6,
            BREAKPOINT_ADJUSTMENT: u64 = 7,
        }
        process_get_info {
            NOTIFIER: i32 = 1,
            CORE_STATE: CoreState = 7,
        }
        agent_get_info {
            AGENT_NAME: *mut c_char = 2,
            AGENT_ARCHITECTURE: Handle = 3,
            AGENT_STATE: u32 = 4,
            AGENT_PCI_DOMAIN: u16 = 5,
            AGENT_PCI_SLOT: u16 = 6,
            AGENT_UNITS: usize = 9,
            AGENT_WAVES_PER_UNIT: usize = 10,
        }
        queue_get_info {
            QUEUE_TYPE: u32 = 4,
            QUEUE_ADDRESS: u64 = 7,
            QUEUE_SIZE: u64 = 8,
        }
        dispatch_get_info {
            DISPATCH_QUEUE: Handle = 1,
            DISPATCH_PACKET: u64 = 5,
            DISPATCH_DIMENSIONS: u32 = 9,
            DISPATCH_GROUP_SIZE: [u16; 3] = 10,
            DISPATCH_GRID_SIZE: [u32; 3] = 11,
            DISPATCH_SHARED_SIZE: u64 = 13,
            DISPATCH_DESCRIPTOR: u64 = 15,
            DISPATCH_ENTRY: u64 = 16,
        }
        wave_get_info {
            WAVE_STATE: u32 = 1,
            WAVE_REASONS: u32 = 2,
            WAVE_WATCHPOINTS: HandleList = 3,
            WAVE_DISPATCH: Handle = 5,
            WAVE_AGENT: Handle = 7,
            WAVE_ARCHITECTURE: Handle = 9,
            WAVE_PC: u64 = 10,
            WAVE_EXEC: u64 = 11,
            WAVE_GROUP: [u32; 3] = 12,
            WAVE_INDEX: u32 = 13,
            WAVE_WIDTH: usize = 14,
        }
        code_object_get_info {
            CODE_URI: *mut c_char = 2,
            CODE_BIAS: u64 = 3,
        }
        register_get_info {
            REGISTER_NAME: *mut c_char = 2,
            REGISTER_SIZE: u64 = 3,
            REGISTER_DWARF: u64 = 5,
        }
        watchpoint_get_info {
            WATCH_ADDRESS: u64 = 2,
            WATCH_SIZE: u64 = 3,
        }
        event_get_info {
            EVENT_WAVE: Handle = 3,
            EVENT_RUNTIME_STATE: u32 = 6,
        }
    }
}
