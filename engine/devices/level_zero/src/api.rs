//! Safe calls into Level Zero's loader.

use std::ffi::CStr;
use std::fmt::Arguments;
use std::ptr::{null, null_mut};

use lanescope_target::Error;
use libloading::Library;

use crate::recording::Recording;
use crate::sys::{self, DebugEvent, Handle, RegisterSetProperties, Slot, Status};

pub const LOADER: &str = "libze_loader.so.1";

/// A call that the driver refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Level Zero's {call} failed with {status}")]
pub struct Refusal {
    call: &'static str,
    pub status: Status,
}

impl Refusal {
    /// A loader answers `UNINITIALIZED` or `UNSUPPORTED_VERSION` for a function that is newer than its driver.
    pub fn is_unsupported(self) -> bool {
        [Status::UNSUPPORTED_FEATURE, Status::UNSUPPORTED_VERSION, Status::UNINITIALIZED].contains(&self.status)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Failed(refusal.to_string())
    }
}

pub type Answer<T = ()> = Result<T, Refusal>;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        /// A loader lacks the functions that are newer than it, and those then fail as unsupported.
        #[allow(non_snake_case)]
        struct Functions {
            $($name: Option<unsafe extern "C" fn($($argument),*) -> Status>,)*
        }

        impl Functions {
            fn find(library: &'static Library) -> Self {
                // SAFETY: the types are those of Intel's headers, and the library is never unloaded.
                unsafe { Self { $($name: library.get(stringify!($name).as_bytes()).ok().map(|symbol| *symbol),)* } }
            }
        }
    };
}

functions! {
    zeInit(u32);
    zeDriverGet(*mut u32, *mut Handle);
    zeDeviceGet(Handle, *mut u32, *mut Handle);
    zeDeviceGetSubDevices(Handle, *mut u32, *mut Handle);
    zeDeviceGetProperties(Handle, *mut sys::DeviceProperties);
    zeDevicePciGetPropertiesExt(Handle, *mut sys::PciProperties);
    zetDeviceGetDebugProperties(Handle, *mut sys::DebugProperties);
    zetDebugGetRegisterSetProperties(Handle, *mut u32, *mut RegisterSetProperties);
    zetDebugGetThreadRegisterSetProperties(Handle, Slot, *mut u32, *mut RegisterSetProperties);
    zetDebugAttach(Handle, *const sys::DebugConfig, *mut Handle);
    zetDebugDetach(Handle);
    zetDebugReadEvent(Handle, u64, *mut DebugEvent);
    zetDebugAcknowledgeEvent(Handle, *const DebugEvent);
    zetDebugInterrupt(Handle, Slot);
    zetDebugResume(Handle, Slot);
    zetDebugReadMemory(Handle, Slot, *const sys::MemorySpace, usize, *mut u8);
    zetDebugWriteMemory(Handle, Slot, *const sys::MemorySpace, usize, *const u8);
    zetDebugReadRegisters(Handle, Slot, u32, u32, u32, *mut u8);
    zetDebugWriteRegisters(Handle, Slot, u32, u32, u32, *const u8);
}

/// Makes a call, and then records it with a note of its arguments and results.
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),*), $($note:tt)*) => {{
        // SAFETY: handles come from the driver, and each pointer is to as much memory as the call is told of.
        let status = $api.functions.$name.map_or(Status::UNSUPPORTED_FEATURE, |call| unsafe { call($($argument),*) });
        $api.answer(stringify!($name), status, format_args!($($note)*))
    }};
}

/// A structure for the driver to fill.
macro_rules! blank {
    ($type:ty, $tag:expr) => {{
        // SAFETY: these structures hold only integers and pointers.
        let mut blank: $type = unsafe { std::mem::zeroed() };
        blank.tag = $tag;
        blank
    }};
}

/// What the driver says of a GPU, or of one of its tiles.
#[derive(Clone, Debug)]
pub struct Properties {
    pub is_intel_gpu: bool,
    pub model: u32,
    pub name: String,
    /// How many there are of each part of a slot.
    pub extent: Slot,
}

#[derive(Clone, Copy, Debug)]
pub struct RegisterSet {
    pub kind: u32,
    pub version: u32,
    pub count: u32,
    /// Of one register, in bytes.
    pub size: usize,
    pub is_writable: bool,
}

pub struct Api {
    functions: Functions,
    recording: Option<Recording>,
}

impl Api {
    /// The library stays loaded, since it starts threads of its own.
    pub fn load(recording: Option<Recording>) -> Result<Self, libloading::Error> {
        // SAFETY: the loader's initialisers have no preconditions.
        let library = Box::leak(Box::new(unsafe { Library::new(LOADER) }?));
        Ok(Self { functions: Functions::find(library), recording })
    }

    fn answer(&self, call: &'static str, status: Status, note: Arguments) -> Answer {
        let is_idle_poll = (call, status) == ("zetDebugReadEvent", Status::NOT_READY);
        if let Some(recording) = self.recording.as_ref().filter(|_| !is_idle_poll) {
            recording.write(call, status, note);
        }
        if status == Status::SUCCESS { Ok(()) } else { Err(Refusal { call, status }) }
    }

    pub fn devices(&self) -> Answer<Vec<Handle>> {
        call!(self, zeInit(sys::INIT_GPU_ONLY), "")?;
        let mut devices = Vec::new();
        for driver in list(Handle(0), |count, into| call!(self, zeDriverGet(count, into), "{count}"))? {
            devices.extend(list(Handle(0), |count, into| call!(self, zeDeviceGet(driver, count, into), "{count}"))?);
        }
        Ok(devices)
    }

    pub fn tiles(&self, device: Handle) -> Answer<Vec<Handle>> {
        list(Handle(0), |count, into| call!(self, zeDeviceGetSubDevices(device, count, into), "{:x} {count}", device.0))
    }

    pub fn properties(&self, device: Handle) -> Answer<Properties> {
        let mut raw = blank!(sys::DeviceProperties, sys::DEVICE_PROPERTIES);
        call!(self, zeDeviceGetProperties(device, &mut raw), "{:x} {:x?}", device.0, Properties::of(&raw))?;
        Ok(Properties::of(&raw))
    }

    pub fn pci_address(&self, device: Handle) -> Answer<String> {
        let mut raw = blank!(sys::PciProperties, sys::PCI_PROPERTIES);
        call!(self, zeDevicePciGetPropertiesExt(device, &mut raw), "{:x} {:x?}", device.0, raw.address)?;
        let [domain, bus, device, function] = raw.address;
        Ok(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
    }

    pub fn can_attach(&self, device: Handle) -> Answer<bool> {
        let mut raw = blank!(sys::DebugProperties, sys::DEBUG_PROPERTIES);
        call!(self, zetDeviceGetDebugProperties(device, &mut raw), "{:x} {}", device.0, raw.flags)?;
        Ok(raw.flags & sys::CAN_ATTACH != 0)
    }

    pub fn register_sets(&self, device: Handle) -> Answer<Vec<RegisterSet>> {
        self.list_sets(|count, into| call!(self, zetDebugGetRegisterSetProperties(device, count, into), "{count}"))
    }

    fn list_sets(&self, ask: impl Fn(&mut u32, *mut RegisterSetProperties) -> Answer) -> Answer<Vec<RegisterSet>> {
        let raw = list(blank!(RegisterSetProperties, sys::REGISTER_SET_PROPERTIES), ask)?;
        let sets = raw.iter().filter(|set| set.flags & sys::READABLE != 0 && set.count > 0).map(RegisterSet::of);
        let sets = sets.collect();
        self.answer("(register sets)", Status::SUCCESS, format_args!("{sets:?}")).map(|()| sets)
    }

    pub fn attach(&'static self, device: Handle, pid: u32) -> Answer<Attachment> {
        let (config, mut handle) = (sys::DebugConfig { pid }, Handle(0));
        call!(self, zetDebugAttach(device, &config, &mut handle), "{:x} {:x}", device.0, handle.0)?;
        Ok(Attachment { api: self, handle })
    }
}

/// Asks for the count, and then for the items.
fn list<T: Copy>(blank: T, ask: impl Fn(&mut u32, *mut T) -> Answer) -> Answer<Vec<T>> {
    let mut count = 0;
    ask(&mut count, null_mut())?;
    let mut items = vec![blank; count as usize];
    if count > 0 {
        ask(&mut count, items.as_mut_ptr())?;
    }
    items.truncate(count as usize);
    Ok(items)
}

impl Properties {
    fn of(raw: &sys::DeviceProperties) -> Self {
        Self {
            is_intel_gpu: (raw.kind, raw.vendor) == (sys::TYPE_GPU, 0x8086),
            model: raw.device,
            name: CStr::from_bytes_until_nul(&raw.name).unwrap_or_default().to_string_lossy().into_owned(),
            extent: Slot {
                slice: raw.slices,
                subslice: raw.subslices_per_slice,
                eu: raw.eus_per_subslice,
                thread: raw.threads_per_eu,
            },
        }
    }
}

impl RegisterSet {
    fn of(raw: &RegisterSetProperties) -> Self {
        let &RegisterSetProperties { kind, version, count, bytes, flags, .. } = raw;
        Self { kind, version, count, size: bytes as usize, is_writable: flags & sys::WRITABLE != 0 }
    }
}

/// A debug session with one device. Dropping it detaches.
pub struct Attachment {
    api: &'static Api,
    handle: Handle,
}

/// An address in one of the driver's memory spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub space: u32,
    pub address: u64,
}

impl Location {
    fn raw(self) -> sys::MemorySpace {
        sys::MemorySpace { tag: sys::MEMORY_SPACE, next: null(), kind: self.space, address: self.address }
    }
}

impl Attachment {
    /// Never waits.
    pub fn next_event(&self) -> Answer<Option<DebugEvent>> {
        let mut event = DebugEvent::default();
        match call!(self.api, zetDebugReadEvent(self.handle, 0, &mut event), "{self} {event:x?}") {
            Err(refusal) if refusal.status == Status::NOT_READY => Ok(None),
            answer => answer.map(|()| Some(event)),
        }
    }

    pub fn acknowledge(&self, event: &DebugEvent) -> Answer {
        call!(self.api, zetDebugAcknowledgeEvent(self.handle, event), "{self} {event:x?}")
    }

    pub fn interrupt(&self, slot: Slot) -> Answer {
        call!(self.api, zetDebugInterrupt(self.handle, slot), "{self} {slot}")
    }

    pub fn resume(&self, slot: Slot) -> Answer {
        call!(self.api, zetDebugResume(self.handle, slot), "{self} {slot}")
    }

    pub fn read_memory(&self, slot: Slot, at: Location, into: &mut [u8]) -> Answer {
        let (space, size) = (at.raw(), into.len());
        call!(
            self.api,
            zetDebugReadMemory(self.handle, slot, &space, size, into.as_mut_ptr()),
            "{self} {slot} {} {:x} {}",
            at.space,
            at.address,
            Hex(into)
        )
    }

    pub fn write_memory(&self, slot: Slot, at: Location, bytes: &[u8]) -> Answer {
        let space = at.raw();
        call!(
            self.api,
            zetDebugWriteMemory(self.handle, slot, &space, bytes.len(), bytes.as_ptr()),
            "{self} {slot} {} {:x} {}",
            at.space,
            at.address,
            Hex(bytes)
        )
    }

    pub fn read_registers(&self, slot: Slot, set: &RegisterSet, first: u32, count: u32) -> Answer<Vec<u8>> {
        let mut bytes = vec![0; set.size * count as usize];
        call!(
            self.api,
            zetDebugReadRegisters(self.handle, slot, set.kind, first, count, bytes.as_mut_ptr()),
            "{self} {slot} {} {first} {}",
            set.kind,
            Hex(&bytes)
        )?;
        Ok(bytes)
    }

    pub fn write_register(&self, slot: Slot, set: &RegisterSet, index: u32, bytes: &[u8]) -> Answer {
        assert_eq!(bytes.len(), set.size, "the driver reads a whole register");
        call!(
            self.api,
            zetDebugWriteRegisters(self.handle, slot, set.kind, index, 1, bytes.as_ptr()),
            "{self} {slot} {} {index} {}",
            set.kind,
            Hex(bytes)
        )
    }

    fn thread_sets(&self, slot: Slot, count: &mut u32, into: *mut RegisterSetProperties) -> Answer {
        call!(self.api, zetDebugGetThreadRegisterSetProperties(self.handle, slot, count, into), "{self} {slot} {count}")
    }

    /// The sets of one stopped thread, which in large-GRF mode differ from the device's.
    pub fn register_sets(&self, slot: Slot) -> Answer<Vec<RegisterSet>> {
        self.api.list_sets(|count, into| self.thread_sets(slot, count, into))
    }

    /// Succeeds if a thread is stopped in the slot. Asking only for the count makes the driver read no register.
    pub fn probe(&self, slot: Slot) -> Answer {
        self.thread_sets(slot, &mut 0, null_mut())
    }
}

impl std::fmt::Display for Attachment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:x}", self.handle.0)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        call!(self.api, zetDebugDetach(self.handle), "{self}").unwrap_or_else(|why| tracing::debug!("{why}"));
    }
}

/// Sets a variable of the debugger's own environment while `work` runs. The driver takes its settings only from there.
pub fn with_variable<T>(name: &str, value: &str, work: impl FnOnce() -> T) -> T {
    let before = std::env::var_os(name);
    // SAFETY: the debugger's other threads read the environment only through std, which locks it.
    unsafe { std::env::set_var(name, value) };
    let outcome = work();
    // SAFETY: as above. The driver reads its settings while it starts, which is over by now.
    unsafe { before.map_or_else(|| std::env::remove_var(name), |before| std::env::set_var(name, before)) };
    outcome
}

struct Hex<'a>(&'a [u8]);

impl std::fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
