//! The one device, and its properties.

use lanescope_link::device::{LOCAL_MEMORY, NAME};

use super::error::{Code, Result};
use super::ffi::Out;
use super::{memory, queue};
use crate::os;
use crate::process::process;

const ARCHITECTURE: &[u8] = b"gfx1201";

pub const ITEMS_PER_UNIT: u64 = 2048;
pub const GROUPS_PER_UNIT: u64 = 32;

/// What a kernel whose depth of calls is not known gets for them.
const STACK_SIZE: u64 = 4096;
const PRINT_BUFFER_SIZE: u64 = 16 << 20;

pub fn units() -> u64 {
    std::thread::available_parallelism().map_or(1, |count| count.get() as u64)
}

/// Tells by the name under which the library was loaded.
pub fn major_version() -> i32 {
    let path = os::file_holding(major_version as *const () as u64).unwrap_or_default();
    path.extension().and_then(|number| number.to_str()?.parse().ok()).filter(|number| *number >= 5).unwrap_or(7)
}

/// How large `hipDeviceProp_t` is in HIP 5 and since HIP 6, and where its two names are.
const LAYOUTS: [(usize, usize); 2] = [(792, 396), (1472, 1160)];

/// A field that a layout lacks.
const NONE: usize = 0;

/// The properties that are not zero: the attribute's number, the offset in each layout, the size and the value.
fn properties() -> Vec<(i32, [usize; 2], usize, u64)> {
    let (most, kilohertz) = (i32::MAX as u64, 1_000_000);
    vec![
        (3, [388, 400], 4, 1),                 // canMapHostMemory
        (5, [308, 348], 4, kilohertz),         // clockRate
        (9, [780, 676], 4, 1),                 // concurrentManagedAccess
        (13, [776, 708], 4, 1),                // directManagedMemAccessFromHost
        (19, [340, 616], 4, 4 << 20),          // l2CacheSize
        (23, [328, 360], 4, 12),               // major
        (24, [772, 652], 4, 1),                // managedMemory
        (25, [NONE, 712], 4, GROUPS_PER_UNIT), // maxBlocksPerMultiProcessor
        (26, [284, 324], 4, 1024),             // maxThreadsDim
        (27, [288, 328], 4, 1024),
        (28, [292, 332], 4, 1024),
        (29, [296, 336], 4, most), // maxGridSize
        (30, [300, 340], 4, 65_535),
        (31, [304, 344], 4, 65_535),
        (56, [280, 320], 4, 1024),                  // maxThreadsPerBlock
        (57, [344, 624], 4, ITEMS_PER_UNIT),        // maxThreadsPerMultiProcessor
        (58, [712, 312], 8, most),                  // memPitch
        (59, [316, 612], 4, 64),                    // memoryBusWidth
        (60, [312, 608], 4, kilohertz),             // memoryClockRate
        (63, [336, 388], 4, units()),               // multiProcessorCount
        (71, [272, 304], 4, 65_536),                // regsPerBlock
        (72, [NONE, 648], 4, 65_536),               // regsPerMultiprocessor
        (74, [264, 296], 8, LOCAL_MEMORY),          // sharedMemPerBlock
        (75, [NONE, 696], 8, LOCAL_MEMORY),         // sharedMemPerBlockOptin
        (76, [NONE, 640], 8, LOCAL_MEMORY),         // sharedMemPerMultiprocessor
        (83, [320, 352], 8, most),                  // totalConstMem
        (84, [256, 288], 8, os::physical_memory()), // totalGlobalMem
        (85, [NONE, 604], 4, 1),                    // unifiedAddressing
        (87, [276, 308], 4, 32),                    // warpSize
        (90, [NONE, 728], 4, 1),                    // hostRegisterSupported
        (10_000, [352, 1424], 4, kilohertz),        // clockInstructionRate
        (10_001, [356, 1428], 4, 0x17ff),           // arch: atomics, doubles, votes, shuffles and fences
        (10_002, [376, 1416], 8, LOCAL_MEMORY),     // maxSharedMemoryPerMultiProcessor
    ]
}

fn check(device: i32) -> Result {
    if !process().connections.reachable() {
        return Err(Code::NoDevice.into());
    }
    Code::InvalidDevice.unless(device == 0, "the built-in GPU is device 0, and there is no other")
}

fn describe(out: Out<u8>, device: i32, layout: usize) -> Result {
    check(device)?;
    let (size, architecture) = LAYOUTS[layout];
    let mut bytes = vec![0; size];
    bytes[..NAME.len()].copy_from_slice(NAME.as_bytes());
    bytes[architecture..][..ARCHITECTURE.len()].copy_from_slice(ARCHITECTURE);
    for (_, offsets, size, value) in properties().into_iter().filter(|row| row.1[layout] != NONE) {
        bytes[offsets[layout]..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
    }
    out.put_all(&bytes)
}

fn limit(which: i32) -> Result<u64> {
    match which {
        0 => Ok(STACK_SIZE),
        1 => Ok(PRINT_BUFFER_SIZE),
        _ => Err(Code::NotSupported.because("the built-in GPU has limits only for the stack and for printf")),
    }
}

api! {
    /// Flags and preferences only tune hardware.
    fn hipInit | hipSetDeviceFlags | hipDeviceSetCacheConfig | hipDeviceSetSharedMemConfig | hipProfilerStart
    | hipProfilerStop() {
        check(0)
    }

    fn hipRuntimeGetVersion | hipDriverGetVersion(out: Out<i32>) {
        out.put(major_version() * 10_000_000)
    }

    fn hipGetDeviceCount(out: Out<i32>) {
        out.put(check(0).is_ok().into()).and(check(0))
    }

    fn hipGetDevice | hipGetDeviceFlags(out: Out<i32>) {
        check(0).and_then(|()| out.put(0))
    }

    fn hipSetDevice(device: i32) {
        check(device)
    }

    fn hipDeviceGet(out: Out<i32>, device: i32) {
        check(device).and_then(|()| out.put(device))
    }

    fn hipGetDeviceProperties | hipGetDevicePropertiesR0000(out: Out<u8>, device: i32) {
        describe(out, device, 0)
    }

    fn hipGetDevicePropertiesR0600(out: Out<u8>, device: i32) {
        describe(out, device, 1)
    }

    fn hipDeviceGetAttribute(out: Out<i32>, attribute: i32, device: i32) {
        check(device)?;
        Code::InvalidValue.unless(matches!(attribute, 0..100 | 10_000..10_032), "there is no such attribute")?;
        let value = properties().into_iter().find(|row| row.0 == attribute).map_or(0, |row| row.3);
        out.put(value.try_into().unwrap_or(i32::MAX))
    }

    fn hipDeviceGetName(out: Out<u8>, size: i32, device: i32) {
        check(device)?;
        Code::InvalidValue.unless(size > 0, "there is no room for the name")?;
        out.put_all(&[&NAME.as_bytes()[..NAME.len().min(size as usize - 1)], b"\0"].concat())
    }

    fn hipDeviceTotalMem(out: Out<u64>, device: i32) {
        check(device).and_then(|()| out.put(os::physical_memory()))
    }

    fn hipDeviceCanAccessPeer(out: Out<i32>, device: i32, peer: i32) {
        check(device).and(check(peer)).and_then(|()| out.put(0))
    }

    fn hipDeviceGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) {
        least.put_if_wanted(0).and(greatest.put_if_wanted(0))
    }

    fn hipDeviceGetLimit(out: Out<u64>, which: i32) {
        out.put(limit(which)?)
    }

    fn hipDeviceSetLimit(which: i32, value: u64) {
        let fixed = limit(which)?;
        Code::NotSupported.unless(value <= fixed, &format!("on the built-in GPU this limit is always {fixed}"))
    }

    fn hipDeviceSynchronize() {
        queue::drain()
    }

    fn hipDeviceReset() {
        queue::reset();
        memory::reset();
        Ok(())
    }
}
