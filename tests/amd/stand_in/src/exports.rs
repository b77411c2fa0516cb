//! The library's functions. An answer that only a faulty client can get is also a complaint.

use std::ffi::CString;

use crate::CARD;
use crate::card::Card;
use crate::client::{Answer, Callbacks, Status, ensure};
use crate::queries::{ARCHITECTURE, QUEUE, UNREADABLE_QUEUE};
use crate::settings::{SETTINGS, complain, gets_through};
use crate::storage::{GENERIC, SHARED_APERTURE, describe_register};

const PROCESS: u64 = 1;

fn answer(function: &str, body: impl FnOnce(&mut Card) -> Answer) -> i32 {
    let mut card = CARD.lock();
    card.client.iter().for_each(|client| client.check_thread());
    let works = !card.has_failed || matches!(function, "process_detach" | "get_status_string");
    let admitted = ensure(works, Status::Fatal).and(ensure(gets_through(function), Status::Generic));
    let Err(status) = admitted.and_then(|()| body(&mut card)) else { return 0 };
    if !status.is_fair() {
        complain(&format!("{function} was refused with {status:?}"));
    }
    status as i32
}

macro_rules! exports {
    ($(fn $name:ident($card:pat_param $(, $parameter:ident: $kind:ty)*) $body:block)*) => {$(
        #[unsafe(export_name = concat!("amd_dbgapi_", stringify!($name)))]
        extern "C" fn $name($($parameter: $kind),*) -> i32 {
            answer(stringify!($name), |$card| {
                $body;
                Ok(())
            })
        }
    )*};
}

macro_rules! queries {
    ($($name:ident => $method:ident,)*) => {$(
        exports! {
            fn $name(card, handle: u64, query: u32, size: usize, into: *mut u8) {
                let bytes = card.$method(handle, query)?;
                ensure(bytes.len() == size, Status::WrongSize)?;
                bytes_mut(into, size).copy_from_slice(&bytes);
            }
        }
    )*};
}

macro_rules! lists {
    ($($name:ident => |$card:pat_param| $handles:expr,)*) => {$(
        exports! {
            fn $name(card, process: u64, count: &mut usize, list: &mut *mut u64, changed: usize) {
                ensure(process == PROCESS && changed == 0 && card.client.is_some(), Status::InvalidArgument)?;
                let $card = &mut *card;
                // The order is unspecified.
                let handles: Vec<u64> = $handles.rev().collect();
                (*count, *list) = (handles.len(), card.callbacks()?.give(&handles));
                if SETTINGS.is_restless && stringify!($name) == "process_wave_list" {
                    card.fidget();
                }
            }
        }
    )*};
}

fn bytes<'a>(start: *const u8, size: usize) -> &'a [u8] {
    // SAFETY: the client passes a buffer with its size, for the length of the call.
    unsafe { std::slice::from_raw_parts(start, size) }
}

fn bytes_mut<'a>(start: *mut u8, size: usize) -> &'a mut [u8] {
    // SAFETY: the client passes a buffer with its size, for the length of the call.
    unsafe { std::slice::from_raw_parts_mut(start, size) }
}

#[unsafe(no_mangle)]
extern "C" fn amd_dbgapi_get_version(major: &mut u32, minor: &mut u32, patch: &mut u32) {
    (*major, *minor, *patch) = (0, SETTINGS.minor_version, 0);
}

#[unsafe(no_mangle)]
extern "C" fn amd_dbgapi_set_log_level(_level: u32) {}

queries! {
    architecture_get_info => of_architecture,
    process_get_info => of_process,
    agent_get_info => of_agent,
    queue_get_info => of_queue,
    dispatch_get_info => of_dispatch,
    wave_get_info => of_wave,
    code_object_get_info => of_code_object,
    register_get_info => of_register,
    watchpoint_get_info => of_watchpoint,
    event_get_info => of_event,
}

lists! {
    process_agent_list => |_| 1..=SETTINGS.agents.len() as u64,
    process_queue_list => |_| QUEUE..=if SETTINGS.has_unreadable_queue { UNREADABLE_QUEUE } else { QUEUE },
    process_code_object_list => |card| card.tables.code_objects.keys().copied(),
    process_wave_list => |card| {
        card.suspend();
        let is_visible = card.is_dump() || card.debugger().is_some();
        card.tables.waves.keys().copied().filter(move |_| is_visible)
    },
}

exports! {
    fn initialize(card, callbacks: &Callbacks) {
        ensure(card.callbacks.replace(*callbacks).is_none(), Status::AlreadyInitialized)?;
    }

    fn finalize(card) {
        card.callbacks.take().ok_or(Status::NotInitialized)?;
    }

    fn get_status_string(_, status: i32, text: &mut *const i8) {
        *text = CString::new(format!("status {status}")).unwrap().into_raw();
    }

    fn get_architecture(_, machine: u32, found: &mut u64) {
        ensure(matches!(machine, 0x48 | 0x4e), Status::UnknownMachine)?;
        *found = ARCHITECTURE;
    }

    fn disassemble_instruction(card, _architecture: u64, pc: u64, size: &mut usize, code: *const u8, text: &mut *mut u8) {
        let (original, spelling) = card.instruction(pc).ok_or(Status::NotAvailable)?;
        ensure(bytes(code, *size).starts_with(&original), Status::InvalidArgument)?;
        (*size, *text) = (original.len(), card.callbacks()?.give_text(&spelling));
    }

    fn process_attach(card, client: usize, process: &mut u64) {
        card.attach(client)?;
        *process = PROCESS;
    }

    fn process_detach(card, _process: u64) {
        card.detach()?;
    }

    fn process_freeze(card, _process: u64) {
        let client = card.thawed()?;
        ensure(client.holds_queues && client.holds_new_waves, Status::NotReadyToFreeze)?;
        client.is_frozen = true;
    }

    fn process_unfreeze(card, _process: u64) {
        ensure(std::mem::take(&mut card.client()?.is_frozen), Status::NotFrozen)?;
    }

    fn process_set_progress(card, _process: u64, mode: u32) {
        card.thawed()?.holds_queues = mode == 1;
        card.is_suspended &= mode == 1;
        card.make_progress();
    }

    fn process_set_wave_creation(card, _process: u64, mode: u32) {
        card.client()?.check_tracer();
        card.thawed()?.holds_new_waves = mode == 1;
    }

    fn set_memory_precision(card, _process: u64, mode: u32) {
        ensure(SETTINGS.is_precise, Status::NotSupported)?;
        card.thawed()?.is_precise = mode == 1;
    }

    fn set_alu_exceptions_precision(_, _process: u64, _mode: u32) {
        ensure(SETTINGS.is_precise, Status::NotSupported)?;
    }

    fn process_next_pending_event(card, _process: u64, event: &mut u64, kind: &mut u32) {
        (*event, *kind) = card.next_event()?.map_or((0, 0), |(handle, event)| (handle, event.kind()));
    }

    fn event_processed(card, event: u64) {
        card.acknowledge(event)?;
    }

    fn report_breakpoint_hit(card, breakpoint: u64, _thread: usize, action: &mut u32) {
        *action = if card.report_hit(breakpoint)? { 2 } else { 1 };
    }

    fn wave_register_list(card, wave: u64, count: &mut usize, list: &mut *mut u64) {
        let registers = card.registers(wave)?;
        (*count, *list) = (registers.len(), card.callbacks()?.give(&registers));
    }

    fn queue_packet_list(card, queue: u64, read: &mut u64, write: &mut u64, size: &mut usize, packets: usize) {
        ensure(queue != UNREADABLE_QUEUE, Status::Generic)?;
        ensure(queue == QUEUE && packets == 0, Status::InvalidArgument)?;
        (*read, *write) = card.pending_packets();
        *size = 64 * (*write - *read) as usize;
    }

    fn dwarf_register_to_register(_, _architecture: u64, number: u64, found: &mut u64) {
        *found = describe_register(number).map(|_| number)?;
    }

    fn dwarf_address_space_to_address_space(_, _architecture: u64, number: u64, found: &mut u64) {
        *found = number + 1;
    }

    fn dwarf_address_class_to_address_class(_, _architecture: u64, number: u64, found: &mut u64) {
        *found = number + 1;
    }

    fn address_is_in_address_class(card, wave: u64, _lane: u32, space: u64, address: u64, class: u64, is_in: &mut u32) {
        card.stopped(wave)?;
        ensure((space, class) == (GENERIC, 4), Status::InvalidArgument)?;
        *is_in = (address >> 32 == SHARED_APERTURE).into();
    }

    fn wave_stop(card, wave: u64) {
        card.stop_wave(wave)?;
    }

    fn wave_resume(card, wave: u64, mode: u32, exceptions: u32) {
        card.resume_wave(wave, mode, exceptions)?;
    }

    fn displaced_stepping_start(card, wave: u64, original: &[u8; 4], buffer: &mut u64) {
        *buffer = card.displace(wave, *original)?;
    }

    fn displaced_stepping_complete(card, wave: u64, buffer: u64) {
        card.put_back(wave, buffer)?;
    }

    fn set_watchpoint(card, _process: u64, address: u64, size: u64, kind: u32, watchpoint: &mut u64) {
        *watchpoint = card.watch(address, size, kind)?;
    }

    fn remove_watchpoint(card, watchpoint: u64) {
        card.unwatch(watchpoint)?;
    }

    fn read_register(card, wave: u64, register: u64, offset: usize, size: usize, into: *mut u8) {
        card.with_register(wave, register, offset, size, |part| bytes_mut(into, size).copy_from_slice(part))?;
    }

    fn write_register(card, wave: u64, register: u64, offset: usize, size: usize, from: *const u8) {
        card.thawed()?;
        ensure(card.stopped(wave)?.displaced.is_none(), Status::AlreadyDisplaced)?;
        card.with_register(wave, register, offset, size, |part| part.copy_from_slice(bytes(from, size)))?;
    }

    fn read_memory(card, _process: u64, wave: u64, lane: u32, space: u64, address: u64, size: &mut usize, into: *mut u8) {
        *size = card.read(wave, lane, space, address, bytes_mut(into, std::mem::take(size)))?;
    }

    fn write_memory(card, _process: u64, wave: u64, lane: u32, space: u64, address: u64, size: &mut usize, from: *const u8) {
        *size = card.write(wave, lane, space, address, bytes(from, std::mem::take(size)))?;
    }
}
