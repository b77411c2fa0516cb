//! The one platform.

use super::constants::*;
use super::dispatch::{TABLE, Table};
use super::error::*;
use super::ffi::{Out, status};
use super::handle::Handle;
use super::info::{Info, answer, version};

pub const VENDOR: &str = "Lanescope";
pub const PROFILE: &str = "FULL_PROFILE";
pub const VERSION: &str = concat!("OpenCL 3.0 Lanescope ", env!("CARGO_PKG_VERSION"));
/// The extensions of the API, which the platform and its device both list.
pub const EXTENSIONS: &[&str] = &[
    "cl_khr_create_command_queue",
    "cl_khr_icd",
    "cl_khr_il_program",
    "cl_khr_suggested_local_work_size",
    "cl_intel_device_attribute_query",
    "cl_intel_unified_shared_memory",
];

pub struct Platform;

pub fn platform() -> Handle<Platform> {
    static CELL: &Table = &TABLE;
    Handle::of_static(&CELL)
}

impl Handle<Platform> {
    /// Null stands for the default platform.
    pub fn check(self) -> Result<()> {
        require(self.is_null() || self == platform(), CL_INVALID_PLATFORM)
    }
}

/// Answers a call that lists platforms or devices.
pub fn list_one<T>(only: Option<Handle<T>>, room: u32, list: Out<Handle<T>>, count: Out<u32>) -> Result<()> {
    require(if list.is_null() { !count.is_null() } else { room > 0 }, CL_INVALID_VALUE)?;
    count.set(only.is_some().into());
    list.set(only.ok_or(CL_DEVICE_NOT_FOUND)?);
    Ok(())
}

pub fn versioned(names: &[&str], version: u32) -> Info {
    Info::list(names.iter().map(|name| Info::named_version(name, version)))
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetPlatformIDs(room: u32, list: Out<Handle<Platform>>, count: Out<u32>) -> i32 {
    status(|| list_one(Some(platform()), room, list, count))
}

#[unsafe(no_mangle)]
pub extern "C" fn clIcdGetPlatformIDsKHR(room: u32, list: Out<Handle<Platform>>, count: Out<u32>) -> i32 {
    clGetPlatformIDs(room, list, count)
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetPlatformInfo(
    platform: Handle<Platform>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        platform.check()?;
        Ok(match name {
            CL_PLATFORM_PROFILE => PROFILE.into(),
            CL_PLATFORM_VERSION => VERSION.into(),
            CL_PLATFORM_NUMERIC_VERSION => version(3, 0).into(),
            CL_PLATFORM_NAME | CL_PLATFORM_VENDOR | CL_PLATFORM_ICD_SUFFIX_KHR => VENDOR.into(),
            CL_PLATFORM_EXTENSIONS => EXTENSIONS.join(" ").into(),
            CL_PLATFORM_EXTENSIONS_WITH_VERSION => versioned(EXTENSIONS, version(1, 0)),
            CL_PLATFORM_HOST_TIMER_RESOLUTION => 1_u64.into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clUnloadPlatformCompiler(platform: Handle<Platform>) -> i32 {
    status(|| platform.check())
}

#[unsafe(no_mangle)]
pub extern "C" fn clUnloadCompiler() -> i32 {
    clUnloadPlatformCompiler(platform())
}
