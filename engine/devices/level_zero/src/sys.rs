//! The structures and numbers of Level Zero's C interface. A test holds them against Intel's headers.

use std::ffi::c_void;
use std::fmt;

pub const INIT_GPU_ONLY: u32 = 1;
pub const DEVICE_PROPERTIES: u32 = 0x3;
pub const PCI_PROPERTIES: u32 = 0x1_0008;
pub const DEBUG_PROPERTIES: u32 = 0x6;
pub const MEMORY_SPACE: u32 = 0x7;
pub const REGISTER_SET_PROPERTIES: u32 = 0x8;

pub const TYPE_GPU: u32 = 1;
pub const CAN_ATTACH: u32 = 1;
pub const NEEDS_ACKNOWLEDGEMENT: u32 = 1;
pub const READABLE: u32 = 1;
pub const WRITABLE: u32 = 2;
pub const DEFAULT_SPACE: u32 = 0;
pub const SLM_SPACE: u32 = 1;

pub const DETACHED: u32 = 1;
pub const MODULE_LOAD: u32 = 4;
pub const MODULE_UNLOAD: u32 = 5;
pub const THREAD_STOPPED: u32 = 6;
pub const THREAD_UNAVAILABLE: u32 = 7;
pub const PAGE_FAULT: u32 = 8;
pub const HOST_EXIT: u32 = 1;
pub const MAPPING_ERROR: u32 = 1;
pub const PERMISSION_ERROR: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const NOT_READY: Self = Self(1);
    pub const DEVICE_LOST: Self = Self(0x7000_0001);
    pub const INSUFFICIENT_PERMISSIONS: Self = Self(0x7001_0000);
    pub const NOT_AVAILABLE: Self = Self(0x7001_0001);
    pub const UNINITIALIZED: Self = Self(0x7800_0001);
    pub const UNSUPPORTED_VERSION: Self = Self(0x7800_0002);
    pub const UNSUPPORTED_FEATURE: Self = Self(0x7800_0003);
    pub const INVALID_ARGUMENT: Self = Self(0x7800_0004);
    pub const UNKNOWN: Self = Self(0x7fff_fffe);

    const NAMES: [(Self, &str); 10] = [
        (Self::SUCCESS, "ZE_RESULT_SUCCESS"),
        (Self::NOT_READY, "ZE_RESULT_NOT_READY"),
        (Self::DEVICE_LOST, "ZE_RESULT_ERROR_DEVICE_LOST"),
        (Self::INSUFFICIENT_PERMISSIONS, "ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS"),
        (Self::NOT_AVAILABLE, "ZE_RESULT_ERROR_NOT_AVAILABLE"),
        (Self::UNINITIALIZED, "ZE_RESULT_ERROR_UNINITIALIZED"),
        (Self::UNSUPPORTED_VERSION, "ZE_RESULT_ERROR_UNSUPPORTED_VERSION"),
        (Self::UNSUPPORTED_FEATURE, "ZE_RESULT_ERROR_UNSUPPORTED_FEATURE"),
        (Self::INVALID_ARGUMENT, "ZE_RESULT_ERROR_INVALID_ARGUMENT"),
        (Self::UNKNOWN, "ZE_RESULT_ERROR_UNKNOWN"),
    ];
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::NAMES.iter().find(|(status, _)| status == self) {
            Some((_, name)) => f.write_str(name),
            None => write!(f, "ze_result_t {:#x}", self.0),
        }
    }
}

/// The driver's name for one of its objects. We never look behind it.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// A place for one EU thread, which may be idle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub struct Slot {
    pub slice: u32,
    pub subslice: u32,
    pub eu: u32,
    pub thread: u32,
}

impl Slot {
    pub const ALL: Self = Self { slice: u32::MAX, subslice: u32::MAX, eu: u32::MAX, thread: u32::MAX };

    fn parts(self) -> [u32; 4] {
        [self.slice, self.subslice, self.eu, self.thread]
    }

    pub fn is_single(self) -> bool {
        !self.parts().contains(&u32::MAX)
    }

    pub fn covers(self, single: Self) -> bool {
        self.parts().into_iter().zip(single.parts()).all(|(own, other)| own == u32::MAX || own == other)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.parts().map(|part| if part == u32::MAX { "*".to_owned() } else { part.to_string() });
        f.write_str(&parts.join("."))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DeviceProperties {
    pub tag: u32,
    pub next: *mut c_void,
    pub kind: u32,
    pub vendor: u32,
    pub device: u32,
    pub unused: [u64; 3],
    pub threads_per_eu: u32,
    pub eu_width: u32,
    pub eus_per_subslice: u32,
    pub subslices_per_slice: u32,
    pub slices: u32,
    pub more_unused: [u64; 4],
    pub name: [u8; 256],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct PciProperties {
    pub tag: u32,
    pub next: *mut c_void,
    /// Domain, bus, device and function.
    pub address: [u32; 4],
    pub speed: [u64; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DebugProperties {
    pub tag: u32,
    pub next: *mut c_void,
    pub flags: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct RegisterSetProperties {
    pub tag: u32,
    pub next: *mut c_void,
    pub kind: u32,
    pub version: u32,
    pub flags: u32,
    pub device_flags: u32,
    pub count: u32,
    pub bits: u32,
    pub bytes: u32,
}

#[repr(C)]
pub struct DebugConfig {
    pub pid: u32,
}

#[repr(C)]
pub struct MemorySpace {
    pub tag: u32,
    pub next: *const c_void,
    pub kind: u32,
    pub address: u64,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct DebugEvent {
    pub kind: u32,
    pub flags: u32,
    /// A union, which the methods read.
    pub info: [u64; 4],
}

impl DebugEvent {
    pub fn detach_reason(&self) -> u32 {
        self.info[0] as u32
    }

    pub fn elf(&self) -> std::ops::Range<u64> {
        self.info[1]..self.info[2]
    }

    pub fn load_address(&self) -> u64 {
        self.info[3]
    }

    pub fn slot(&self) -> Slot {
        let [low, high, ..] = self.info;
        Slot { slice: low as u32, subslice: (low >> 32) as u32, eu: high as u32, thread: (high >> 32) as u32 }
    }

    pub fn fault_address(&self) -> u64 {
        self.info[0]
    }

    pub fn fault_reason(&self) -> u32 {
        self.info[2] as u32
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::mem::offset_of;
    use std::process::{Command, Stdio};

    use super::*;

    macro_rules! layout {
        ($ours:ty, $theirs:literal: $($field:ident = $member:literal),*) => {
            vec![
                (format!("sizeof({})", $theirs), size_of::<$ours>()),
                (format!("_Alignof({})", $theirs), align_of::<$ours>()),
                $((format!("offsetof({}, {})", $theirs, $member), offset_of!($ours, $field)),)*
            ]
        };
    }

    fn layouts() -> Vec<(String, usize)> {
        [
            layout!(Status, "ze_result_t":),
            layout!(Handle, "ze_device_handle_t":),
            layout!(Slot, "ze_device_thread_t": slice = "slice", subslice = "subslice", eu = "eu", thread = "thread"),
            layout!(DeviceProperties, "ze_device_properties_t": tag = "stype", next = "pNext", kind = "type",
                vendor = "vendorId", device = "deviceId", threads_per_eu = "numThreadsPerEU",
                eus_per_subslice = "numEUsPerSubslice", subslices_per_slice = "numSubslicesPerSlice",
                slices = "numSlices", name = "name"),
            layout!(PciProperties, "ze_pci_ext_properties_t": tag = "stype", next = "pNext",
                address = "address.domain"),
            layout!(DebugProperties, "zet_device_debug_properties_t": tag = "stype", next = "pNext", flags = "flags"),
            layout!(RegisterSetProperties, "zet_debug_regset_properties_t": tag = "stype", next = "pNext",
                kind = "type", version = "version", flags = "generalFlags", count = "count", bytes = "byteSize"),
            layout!(DebugConfig, "zet_debug_config_t": pid = "pid"),
            layout!(MemorySpace, "zet_debug_memory_space_desc_t": tag = "stype", next = "pNext", kind = "type",
                address = "address"),
            layout!(DebugEvent, "zet_debug_event_t": kind = "type", flags = "flags", info = "info"),
        ]
        .concat()
    }

    /// Each four bytes of this event hold their own offset, so a method's answer tells where it reads.
    fn union_members() -> Vec<(String, usize)> {
        let event = DebugEvent { info: [0, 8, 16, 24].map(|offset| offset | (offset + 4) << 32), ..Default::default() };
        let members = [
            ("detached.reason", event.detach_reason()),
            ("module.moduleBegin", event.elf().start as u32),
            ("module.moduleEnd", event.elf().end as u32),
            ("module.load", event.load_address() as u32),
            ("thread.thread.slice", event.slot().slice),
            ("thread.thread.subslice", event.slot().subslice),
            ("thread.thread.eu", event.slot().eu),
            ("thread.thread.thread", event.slot().thread),
            ("page_fault.address", event.fault_address() as u32),
            ("page_fault.reason", event.fault_reason()),
        ];
        members.map(|(member, offset)| (format!("offsetof(zet_debug_event_info_t, {member})"), offset as usize)).into()
    }

    fn numbers() -> Vec<(String, usize)> {
        let numbers = [
            ("ZE_INIT_FLAG_GPU_ONLY", INIT_GPU_ONLY),
            ("ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES", DEVICE_PROPERTIES),
            ("ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES", PCI_PROPERTIES),
            ("ZET_STRUCTURE_TYPE_DEVICE_DEBUG_PROPERTIES", DEBUG_PROPERTIES),
            ("ZET_STRUCTURE_TYPE_DEBUG_MEMORY_SPACE_DESC", MEMORY_SPACE),
            ("ZET_STRUCTURE_TYPE_DEBUG_REGSET_PROPERTIES", REGISTER_SET_PROPERTIES),
            ("ZE_DEVICE_TYPE_GPU", TYPE_GPU),
            ("ZET_DEVICE_DEBUG_PROPERTY_FLAG_ATTACH", CAN_ATTACH),
            ("ZET_DEBUG_EVENT_FLAG_NEED_ACK", NEEDS_ACKNOWLEDGEMENT),
            ("ZET_DEBUG_REGSET_FLAG_READABLE", READABLE),
            ("ZET_DEBUG_REGSET_FLAG_WRITEABLE", WRITABLE),
            ("ZET_DEBUG_MEMORY_SPACE_TYPE_DEFAULT", DEFAULT_SPACE),
            ("ZET_DEBUG_MEMORY_SPACE_TYPE_SLM", SLM_SPACE),
            ("ZET_DEBUG_EVENT_TYPE_DETACHED", DETACHED),
            ("ZET_DEBUG_EVENT_TYPE_MODULE_LOAD", MODULE_LOAD),
            ("ZET_DEBUG_EVENT_TYPE_MODULE_UNLOAD", MODULE_UNLOAD),
            ("ZET_DEBUG_EVENT_TYPE_THREAD_STOPPED", THREAD_STOPPED),
            ("ZET_DEBUG_EVENT_TYPE_THREAD_UNAVAILABLE", THREAD_UNAVAILABLE),
            ("ZET_DEBUG_EVENT_TYPE_PAGE_FAULT", PAGE_FAULT),
            ("ZET_DEBUG_DETACH_REASON_HOST_EXIT", HOST_EXIT),
            ("ZET_DEBUG_PAGE_FAULT_REASON_MAPPING_ERROR", MAPPING_ERROR),
            ("ZET_DEBUG_PAGE_FAULT_REASON_PERMISSION_ERROR", PERMISSION_ERROR),
        ];
        let statuses = Status::NAMES.map(|(status, name)| (name, status.0));
        numbers.into_iter().chain(statuses).map(|(name, value)| (name.to_owned(), value as usize)).collect()
    }

    /// It needs libze-dev. `CPATH` may name other headers.
    #[test]
    fn every_layout_and_number_is_that_of_intels_headers() {
        let mut source = "#include <stddef.h>\n#include <level_zero/zet_api.h>\n".to_owned();
        for (theirs, ours) in [layouts(), union_members(), numbers()].concat() {
            source += &format!("_Static_assert({theirs} == {ours}, \"{theirs} is not {ours}\");\n");
        }
        let mut compiler = Command::new("cc");
        let mut compiler = compiler.args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success());
    }
}
