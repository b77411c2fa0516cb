//! The one device, and what it says about itself.

use lanescope_link::device::{FEATURES, KERNEL_EXTENSIONS, LOCAL_MEMORY, MAX_GROUP_SIZE, NAME, WIDTHS};

use super::constants::*;
use super::dispatch::{TABLE, Table};
use super::error::*;
use super::ffi::{In, Out, status};
use super::handle::Handle;
use super::info::{Info, answer, version};
use super::platform::{self, Platform, list_one, platform, versioned};
use crate::heap::MAX_ALLOCATION;
use crate::os;

/// The size of the largest type, `long16`.
pub const BASE_ALIGNMENT: u32 = 128;
pub const QUEUE_PROPERTIES: u64 = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;
/// Above the range of PCI vendors, and of the ids that Khronos has given out.
const VENDOR_ID: u32 = 0x1_4c53;
/// Runtimes size their launches by this. It is fixed, so that a program has the same groups on every machine.
const COMPUTE_UNITS: u32 = 8;
const SPIRV_MINORS: std::ops::RangeInclusive<u32> = 0..=4;

pub struct Device;

pub fn device() -> Handle<Device> {
    static CELL: &Table = &TABLE;
    Handle::of_static(&CELL)
}

impl Handle<Device> {
    pub fn check(self) -> Result<()> {
        require(self == device(), CL_INVALID_DEVICE)
    }

    pub fn check_or_null(self) -> Result<()> {
        if self.is_null() { Ok(()) } else { self.check() }
    }
}

/// Checks a list of devices that may be empty.
pub fn check_devices(count: u32, devices: In<Handle<Device>>) -> Result<()> {
    devices.list(count).ok_or(CL_INVALID_VALUE)?.into_iter().try_for_each(Handle::<Device>::check)
}

pub fn device_of_type(kind: u64) -> Result<Option<Handle<Device>>> {
    let known = (CL_DEVICE_TYPE_CUSTOM << 1) - 1;
    require(kind & known != 0, CL_INVALID_DEVICE_TYPE)?;
    Ok((kind & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT) != 0).then(device))
}

pub fn max_allocation() -> u64 {
    (os::physical_memory() / 2).min(MAX_ALLOCATION)
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetDeviceIDs(
    platform: Handle<Platform>,
    kind: u64,
    room: u32,
    list: Out<Handle<Device>>,
    count: Out<u32>,
) -> i32 {
    status(|| {
        platform.check()?;
        list_one(device_of_type(kind)?, room, list, count)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clRetainDevice(device: Handle<Device>) -> i32 {
    status(|| device.check())
}

#[unsafe(no_mangle)]
pub extern "C" fn clReleaseDevice(device: Handle<Device>) -> i32 {
    status(|| device.check())
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetDeviceAndHostTimer(device: Handle<Device>, device_time: Out<u64>, host_time: Out<u64>) -> i32 {
    status(|| {
        device.check()?;
        require(!device_time.is_null() && !host_time.is_null(), CL_INVALID_VALUE)?;
        let now = os::nanoseconds();
        device_time.set(now);
        host_time.set(now);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetHostTimer(device: Handle<Device>, time: Out<u64>) -> i32 {
    clGetDeviceAndHostTimer(device, time, time)
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetDeviceInfo(
    device: Handle<Device>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        device.check()?;
        [identity, language, execution, arithmetic, memory, absent]
            .iter()
            .find_map(|part| part(name))
            .ok_or(CL_INVALID_VALUE)
    })
}

fn identity(name: u32) -> Option<Info> {
    let extensions = || [KERNEL_EXTENSIONS, platform::EXTENSIONS].concat();
    Some(match name {
        CL_DEVICE_TYPE => CL_DEVICE_TYPE_GPU.into(),
        CL_DEVICE_NAME => NAME.into(),
        CL_DEVICE_VENDOR => platform::VENDOR.into(),
        CL_DEVICE_VENDOR_ID => VENDOR_ID.into(),
        CL_DEVICE_PLATFORM => platform().into(),
        CL_DEVICE_PROFILE => platform::PROFILE.into(),
        CL_DEVICE_VERSION => platform::VERSION.into(),
        CL_DEVICE_NUMERIC_VERSION => version(3, 0).into(),
        CL_DRIVER_VERSION => env!("CARGO_PKG_VERSION").into(),
        CL_DEVICE_EXTENSIONS => extensions().join(" ").into(),
        CL_DEVICE_EXTENSIONS_WITH_VERSION => versioned(&extensions(), version(1, 0)),
        // The standard's format, with a date that says "none".
        CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED => "v0000-01-01-00".into(),
        CL_DEVICE_AVAILABLE | CL_DEVICE_ENDIAN_LITTLE => true.into(),
        CL_DEVICE_REFERENCE_COUNT => 1_u32.into(),
        CL_DEVICE_ID_INTEL | CL_DEVICE_IP_VERSION_INTEL => 0_u32.into(),
        _ => return None,
    })
}

fn language(name: u32) -> Option<Info> {
    Some(match name {
        CL_DEVICE_COMPILER_AVAILABLE | CL_DEVICE_LINKER_AVAILABLE => true.into(),
        CL_DEVICE_OPENCL_C_VERSION => "OpenCL C 1.2 Lanescope".into(),
        CL_DEVICE_OPENCL_C_ALL_VERSIONS => Info::list(
            [(1, 0), (1, 1), (1, 2), (3, 0)]
                .map(|(major, minor)| Info::named_version("OpenCL C", version(major, minor))),
        ),
        CL_DEVICE_OPENCL_C_FEATURES => versioned(FEATURES, version(3, 0)),
        CL_DEVICE_IL_VERSION => {
            SPIRV_MINORS.map(|minor| format!("SPIR-V_1.{minor}")).collect::<Vec<_>>().join(" ").into()
        }
        CL_DEVICE_ILS_WITH_VERSION => {
            Info::list(SPIRV_MINORS.map(|minor| Info::named_version("SPIR-V", version(1, minor))))
        }
        CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT | CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT => true.into(),
        CL_DEVICE_MAX_PARAMETER_SIZE => 4096_u64.into(),
        CL_DEVICE_MAX_CONSTANT_ARGS => 64_u32.into(),
        CL_DEVICE_PRINTF_BUFFER_SIZE => (1_u64 << 20).into(),
        _ => return None,
    })
}

fn execution(name: u32) -> Option<Info> {
    Some(match name {
        CL_DEVICE_EXECUTION_CAPABILITIES => CL_EXEC_KERNEL.into(),
        CL_DEVICE_QUEUE_ON_HOST_PROPERTIES => QUEUE_PROPERTIES.into(),
        CL_DEVICE_MAX_COMPUTE_UNITS | CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL => COMPUTE_UNITS.into(),
        CL_DEVICE_NUM_SLICES_INTEL | CL_DEVICE_NUM_SUB_SLICES_PER_SLICE_INTEL => 1_u32.into(),
        CL_DEVICE_NUM_THREADS_PER_EU_INTEL => 8_u32.into(),
        CL_DEVICE_MAX_CLOCK_FREQUENCY => 1000_u32.into(),
        CL_DEVICE_PROFILING_TIMER_RESOLUTION => 1_u64.into(),
        CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS => 3_u32.into(),
        CL_DEVICE_MAX_WORK_ITEM_SIZES => Info::list([MAX_GROUP_SIZE; 3]),
        CL_DEVICE_MAX_WORK_GROUP_SIZE => MAX_GROUP_SIZE.into(),
        CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => 16_u64.into(),
        CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT => true.into(),
        CL_DEVICE_MAX_NUM_SUB_GROUPS => (MAX_GROUP_SIZE as u32 / u32::from(WIDTHS[0])).into(),
        CL_DEVICE_SUB_GROUP_SIZES_INTEL => Info::list(WIDTHS.map(u64::from)),
        CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS | CL_DEVICE_PREFERRED_INTEROP_USER_SYNC => true.into(),
        _ => return None,
    })
}

fn arithmetic(name: u32) -> Option<Info> {
    let floats = CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST | CL_FP_FMA;
    let atomics = CL_DEVICE_ATOMIC_ORDER_RELAXED
        | CL_DEVICE_ATOMIC_ORDER_ACQ_REL
        | CL_DEVICE_ATOMIC_ORDER_SEQ_CST
        | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP
        | CL_DEVICE_ATOMIC_SCOPE_DEVICE
        | CL_DEVICE_ATOMIC_SCOPE_ALL_DEVICES;
    Some(match name {
        CL_DEVICE_HALF_FP_CONFIG | CL_DEVICE_DOUBLE_FP_CONFIG => floats.into(),
        CL_DEVICE_SINGLE_FP_CONFIG => (floats | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT).into(),
        CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES => atomics.into(),
        CL_DEVICE_ATOMIC_FENCE_CAPABILITIES => (atomics | CL_DEVICE_ATOMIC_SCOPE_WORK_ITEM).into(),
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR..=CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE
        | CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR..=CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF => 1_u32.into(),
        CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT..=CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT => 0_u32.into(),
        _ => return None,
    })
}

fn memory(name: u32) -> Option<Info> {
    let unified = CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL
        | CL_UNIFIED_SHARED_MEMORY_ATOMIC_ACCESS_INTEL
        | CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ACCESS_INTEL
        | CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ATOMIC_ACCESS_INTEL;
    let svm = CL_DEVICE_SVM_COARSE_GRAIN_BUFFER | CL_DEVICE_SVM_FINE_GRAIN_BUFFER | CL_DEVICE_SVM_ATOMICS;
    Some(match name {
        CL_DEVICE_ADDRESS_BITS => 64_u32.into(),
        CL_DEVICE_GLOBAL_MEM_SIZE => os::physical_memory().into(),
        CL_DEVICE_MAX_MEM_ALLOC_SIZE | CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE => max_allocation().into(),
        CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE | CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE => (64_u64 << 20).into(),
        CL_DEVICE_MEM_BASE_ADDR_ALIGN => (BASE_ALIGNMENT * 8).into(),
        CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE => BASE_ALIGNMENT.into(),
        CL_DEVICE_GLOBAL_MEM_CACHE_TYPE => CL_READ_WRITE_CACHE.into(),
        CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE => 64_u32.into(),
        CL_DEVICE_GLOBAL_MEM_CACHE_SIZE => (1_u64 << 20).into(),
        CL_DEVICE_LOCAL_MEM_TYPE => CL_LOCAL.into(),
        CL_DEVICE_LOCAL_MEM_SIZE => LOCAL_MEMORY.into(),
        CL_DEVICE_SVM_CAPABILITIES => svm.into(),
        CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL..=CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL => unified.into(),
        _ => return None,
    })
}

/// Features that the device lacks. Each answer is a zero of the type that the standard gives it.
fn absent(name: u32) -> Option<Info> {
    Some(match name {
        CL_DEVICE_IMAGE_SUPPORT
        | CL_DEVICE_MAX_READ_IMAGE_ARGS
        | CL_DEVICE_MAX_WRITE_IMAGE_ARGS
        | CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS
        | CL_DEVICE_MAX_SAMPLERS
        | CL_DEVICE_IMAGE_PITCH_ALIGNMENT
        | CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT
        | CL_DEVICE_PIPE_SUPPORT
        | CL_DEVICE_MAX_PIPE_ARGS..=CL_DEVICE_PIPE_MAX_PACKET_SIZE
        | CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE..=CL_DEVICE_MAX_ON_DEVICE_EVENTS
        | CL_DEVICE_PARTITION_MAX_SUB_DEVICES
        | CL_DEVICE_ERROR_CORRECTION_SUPPORT
        | CL_DEVICE_HOST_UNIFIED_MEMORY => 0_u32.into(),
        CL_DEVICE_IMAGE2D_MAX_WIDTH..=CL_DEVICE_IMAGE3D_MAX_DEPTH
        | CL_DEVICE_IMAGE_MAX_BUFFER_SIZE
        | CL_DEVICE_IMAGE_MAX_ARRAY_SIZE
        | CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES
        | CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES
        | CL_DEVICE_PARENT_DEVICE
        | CL_DEVICE_PARTITION_PROPERTIES
        | CL_DEVICE_PARTITION_AFFINITY_DOMAIN
        | CL_DEVICE_CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL
        | CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL
        | CL_DEVICE_FEATURE_CAPABILITIES_INTEL => 0_u64.into(),
        CL_DEVICE_BUILT_IN_KERNELS => "".into(),
        CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION | CL_DEVICE_PARTITION_TYPE => Info(Vec::new()),
        _ => return None,
    })
}
