//! What the device offers. The driver advertises these lists, and the kernel compiler defines a macro for each entry.

/// Extensions that kernels can use.
pub const KERNEL_EXTENSIONS: &[&str] = &[
    "cl_khr_byte_addressable_store",
    "cl_khr_fp16",
    "cl_khr_fp64",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
    "cl_khr_subgroups",
    "cl_intel_required_subgroup_size",
    "cl_intel_subgroups",
];

/// The optional features of OpenCL C 3.0.
pub const FEATURES: &[&str] = &[
    "__opencl_c_atomic_order_acq_rel",
    "__opencl_c_atomic_order_seq_cst",
    "__opencl_c_atomic_scope_all_devices",
    "__opencl_c_atomic_scope_device",
    "__opencl_c_fp64",
    "__opencl_c_generic_address_space",
    "__opencl_c_int64",
    "__opencl_c_program_scope_global_variables",
    "__opencl_c_subgroups",
    "__opencl_c_work_group_collective_functions",
];

pub const NAME: &str = "Lanescope built-in GPU";
/// The numbers of lanes that a wave can have.
pub const WIDTHS: [u8; 4] = [8, 16, 32, 64];
pub const MAX_GROUP_SIZE: u64 = 1024;
/// Per group. It is a figure that real GPUs have, so that programs choose the tile sizes that they would there.
pub const LOCAL_MEMORY: u64 = 64 << 10;
/// Arenas start on a multiple of this, and so does every allocation.
pub const PAGE: u64 = 4096;
