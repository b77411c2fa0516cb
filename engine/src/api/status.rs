//! The names of the runtimes' error codes.

use super::table::Runtime;

/// From -1 down, and from -30 down.
const OPENCL_FAILURES: &str = "DEVICE_NOT_FOUND DEVICE_NOT_AVAILABLE COMPILER_NOT_AVAILABLE MEM_OBJECT_ALLOCATION_FAILURE \
    OUT_OF_RESOURCES OUT_OF_HOST_MEMORY PROFILING_INFO_NOT_AVAILABLE MEM_COPY_OVERLAP IMAGE_FORMAT_MISMATCH \
    IMAGE_FORMAT_NOT_SUPPORTED BUILD_PROGRAM_FAILURE MAP_FAILURE MISALIGNED_SUB_BUFFER_OFFSET \
    EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST COMPILE_PROGRAM_FAILURE LINKER_NOT_AVAILABLE LINK_PROGRAM_FAILURE \
    DEVICE_PARTITION_FAILED KERNEL_ARG_INFO_NOT_AVAILABLE";
const OPENCL_INVALID: &str = "VALUE DEVICE_TYPE PLATFORM DEVICE CONTEXT QUEUE_PROPERTIES COMMAND_QUEUE HOST_PTR MEM_OBJECT \
    IMAGE_FORMAT_DESCRIPTOR IMAGE_SIZE SAMPLER BINARY BUILD_OPTIONS PROGRAM PROGRAM_EXECUTABLE KERNEL_NAME \
    KERNEL_DEFINITION KERNEL ARG_INDEX ARG_VALUE ARG_SIZE KERNEL_ARGS WORK_DIMENSION WORK_GROUP_SIZE WORK_ITEM_SIZE \
    GLOBAL_OFFSET EVENT_WAIT_LIST EVENT OPERATION GL_OBJECT BUFFER_SIZE MIP_LEVEL GLOBAL_WORK_SIZE PROPERTY \
    IMAGE_DESCRIPTOR COMPILER_OPTIONS LINKER_OPTIONS DEVICE_PARTITION_COUNT PIPE_SIZE DEVICE_QUEUE SPEC_ID";

/// The three share their numbers. Each row has the names of CUDA's runtime, of HIP and of CUDA's driver.
const CUDA_LIKE: [(u32, &str, &str, &str); 24] = [
    (1, "InvalidValue", "InvalidValue", "INVALID_VALUE"),
    (2, "MemoryAllocation", "OutOfMemory", "OUT_OF_MEMORY"),
    (3, "InitializationError", "NotInitialized", "NOT_INITIALIZED"),
    (4, "CudartUnloading", "Deinitialized", "DEINITIALIZED"),
    (9, "InvalidConfiguration", "InvalidConfiguration", ""),
    (13, "InvalidSymbol", "InvalidSymbol", ""),
    (21, "InvalidMemcpyDirection", "InvalidMemcpyDirection", ""),
    (35, "InsufficientDriver", "InsufficientDriver", ""),
    (98, "InvalidDeviceFunction", "InvalidDeviceFunction", ""),
    (100, "NoDevice", "NoDevice", "NO_DEVICE"),
    (101, "InvalidDevice", "InvalidDevice", "INVALID_DEVICE"),
    (200, "InvalidKernelImage", "InvalidImage", "INVALID_IMAGE"),
    (201, "DeviceUninitialized", "InvalidContext", "INVALID_CONTEXT"),
    (209, "NoKernelImageForDevice", "NoBinaryForGpu", "NO_BINARY_FOR_GPU"),
    (301, "FileNotFound", "FileNotFound", "FILE_NOT_FOUND"),
    (400, "InvalidResourceHandle", "InvalidHandle", "INVALID_HANDLE"),
    (500, "SymbolNotFound", "NotFound", "NOT_FOUND"),
    (600, "NotReady", "NotReady", "NOT_READY"),
    (700, "IllegalAddress", "IllegalAddress", "ILLEGAL_ADDRESS"),
    (701, "LaunchOutOfResources", "LaunchOutOfResources", "LAUNCH_OUT_OF_RESOURCES"),
    (710, "Assert", "Assert", "ASSERT"),
    (719, "LaunchFailure", "LaunchFailure", "LAUNCH_FAILED"),
    (801, "NotSupported", "NotSupported", "NOT_SUPPORTED"),
    (999, "Unknown", "Unknown", "UNKNOWN"),
];

/// From 0x70000001 up, and from 0x78000001 up.
const LEVEL_ZERO_FAILURES: &str =
    "DEVICE_LOST OUT_OF_HOST_MEMORY OUT_OF_DEVICE_MEMORY MODULE_BUILD_FAILURE MODULE_LINK_FAILURE";
const LEVEL_ZERO_INVALID: &str = "UNINITIALIZED UNSUPPORTED_VERSION UNSUPPORTED_FEATURE INVALID_ARGUMENT INVALID_NULL_HANDLE \
    HANDLE_OBJECT_IN_USE INVALID_NULL_POINTER INVALID_SIZE UNSUPPORTED_SIZE UNSUPPORTED_ALIGNMENT \
    INVALID_SYNCHRONIZATION_OBJECT INVALID_ENUMERATION UNSUPPORTED_ENUMERATION UNSUPPORTED_IMAGE_FORMAT \
    INVALID_NATIVE_BINARY INVALID_GLOBAL_NAME INVALID_KERNEL_NAME INVALID_FUNCTION_NAME INVALID_GROUP_SIZE_DIMENSION \
    INVALID_GLOBAL_WIDTH_DIMENSION INVALID_KERNEL_ARGUMENT_INDEX INVALID_KERNEL_ARGUMENT_SIZE";

/// `None` for success, and for the answer that work is not ready yet.
pub fn failure(runtime: Runtime, code: u32) -> Option<String> {
    let nth =
        |names: &'static str, first: u32, code: u32| names.split_whitespace().nth(code.checked_sub(first)? as usize);
    let cuda_like = CUDA_LIKE.iter().find(|row| row.0 == code);
    let named = match (runtime, code) {
        (_, 0) | (Runtime::LevelZero, 1) | (Runtime::Cuda | Runtime::CudaDriver | Runtime::Hip, 600) => return None,
        (Runtime::OpenCl, _) => {
            let failed = nth(OPENCL_FAILURES, 1, code.wrapping_neg()).map(|name| format!("CL_{name}"));
            failed.or_else(|| Some(format!("CL_INVALID_{}", nth(OPENCL_INVALID, 30, code.wrapping_neg())?)))
        }
        (Runtime::Cuda, _) => cuda_like.map(|row| format!("cudaError{}", row.1)),
        (Runtime::Hip, _) => cuda_like.map(|row| format!("hipError{}", row.2)),
        (Runtime::CudaDriver, _) => {
            cuda_like.filter(|row| !row.3.is_empty()).map(|row| format!("CUDA_ERROR_{}", row.3))
        }
        (Runtime::LevelZero, _) => {
            let name =
                nth(LEVEL_ZERO_FAILURES, 0x7000_0001, code).or_else(|| nth(LEVEL_ZERO_INVALID, 0x7800_0001, code));
            name.map(|name| format!("ZE_RESULT_ERROR_{name}"))
        }
    };
    Some(named.unwrap_or_else(|| format!("error {}", code as i32)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_have_their_standards_names() {
        for (runtime, code, name) in [
            (Runtime::OpenCl, -11, "CL_BUILD_PROGRAM_FAILURE"),
            (Runtime::OpenCl, -54, "CL_INVALID_WORK_GROUP_SIZE"),
            (Runtime::OpenCl, -71, "CL_INVALID_SPEC_ID"),
            (Runtime::OpenCl, -25, "error -25"),
            (Runtime::Hip, 2, "hipErrorOutOfMemory"),
            (Runtime::LevelZero, 0x7800_0011, "ZE_RESULT_ERROR_INVALID_KERNEL_NAME"),
        ] {
            assert_eq!(failure(runtime, code as u32).as_deref(), Some(name));
        }
        assert_eq!(failure(Runtime::Cuda, 600), None);
    }
}
