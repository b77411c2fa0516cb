//! Libraries that are loaded to be tried.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

use libloading::Library;

type Handle = *mut c_void;
type Pointer = *const c_void;

const DEVICE_TYPE_ALL: u64 = 0xffff_ffff;
const MEM_COPY_HOST_PTR: u64 = 1 << 5;

pub fn can_load(name: &str) -> bool {
    // SAFETY: the initialisers of a vendor's library have no preconditions. It stays, in case it has started threads.
    unsafe { Library::new(name) }.map(std::mem::forget).is_ok()
}

/// Acts as an OpenCL program, so that debugging can be tried with no compiler. The kernel takes two buffers of `int`,
/// and fills the second from the first.
pub fn run_kernel(spirv: &[u8], name: &CStr, input: &[i32]) -> Result<Vec<i32>, String> {
    // SAFETY: as in `can_load`.
    let opencl = Box::leak(Box::new(unsafe { Library::new("libOpenCL.so.1") }.map_err(|error| error.to_string())?));
    macro_rules! call {
        ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
            // SAFETY: the types are the standard's, and each pointer is null where that is allowed, or to a local that
            // outlives the blocking read.
            unsafe {
                let function = opencl.get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name).as_bytes());
                function.map_err(|error| error.to_string())?($($argument),*)
            }
        };
    }
    macro_rules! check {
        ($name:ident($($argument:expr => $type:ty),*)) => {
            match call!($name($($argument => $type),*) -> i32) {
                0 => {}
                status => return Err(format!("{} failed with {status}", stringify!($name))),
            }
        };
    }
    // A null handle fails the next call that is checked.
    macro_rules! create {
        ($name:ident($($argument:expr => $type:ty),*)) => {
            call!($name($($argument => $type,)* null_mut() => *mut i32) -> Handle)
        };
    }
    let (mut platform, mut device, mut output) = (null_mut(), null_mut(), vec![0; input.len()]);
    let (count, size) = (input.len(), size_of_val(input));
    check!(clGetPlatformIDs(1 => u32, &raw mut platform => *mut Handle, null() => Pointer));
    check!(clGetDeviceIDs(
        platform => Handle, DEVICE_TYPE_ALL => u64, 1 => u32, &raw mut device => *mut Handle, null() => Pointer
    ));
    let context = create!(clCreateContext(
        null() => Pointer, 1 => u32, &raw const device => *const Handle, null() => Pointer, null() => Pointer
    ));
    let queue = create!(clCreateCommandQueueWithProperties(context => Handle, device => Handle, null() => Pointer));
    let program = create!(clCreateProgramWithIL(context => Handle, spirv.as_ptr() => *const u8, spirv.len() => usize));
    check!(clBuildProgram(
        program => Handle, 0 => u32, null() => Pointer, null() => Pointer, null() => Pointer, null() => Pointer
    ));
    let kernel = create!(clCreateKernel(program => Handle, name.as_ptr() => *const c_char));
    let mut buffer = null_mut();
    for index in 0..2 {
        buffer = create!(clCreateBuffer(
            context => Handle, MEM_COPY_HOST_PTR => u64, size => usize, input.as_ptr() => *const i32
        ));
        check!(clSetKernelArg(
            kernel => Handle, index => u32, size_of::<Handle>() => usize, &raw const buffer => *const Handle
        ));
    }
    check!(clEnqueueNDRangeKernel(
        queue => Handle, kernel => Handle, 1 => u32, null() => Pointer, &raw const count => *const usize,
        null() => Pointer, 0 => u32, null() => Pointer, null() => Pointer
    ));
    check!(clEnqueueReadBuffer(
        queue => Handle, buffer => Handle, 1 => u32, 0 => usize, size => usize, output.as_mut_ptr() => *mut i32,
        0 => u32, null() => Pointer, null() => Pointer
    ));
    Ok(output)
}
