//! The optional features that the device lacks, each refused as the standard says.
//!
//! A function names only the arguments that it looks at. The C calling convention lets the caller pass more.

use super::buffer::Buffer;
use super::context::Context;
use super::device::{Device, check_devices};
use super::error::*;
use super::ffi::{Address, In, Out, create, status};
use super::handle::Handle;
use super::program::Program;
use super::queue::Queue;

/// Functions that return a status. The first argument is checked, and then the error is given.
macro_rules! refused {
    ($($first:ty => $error:ident: $($name:ident)+;)*) => {$($(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(first: Handle<$first>) -> i32 {
            status(|| first.get().and(Err($error)))
        }
    )+)*};
}

/// Functions that make something. The arguments between the first and the status are integers or pointers.
macro_rules! never_made {
    ($($name:ident($first:ty $(, $skipped:ident)*) => $error:ident $(, $feature:literal)?;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(first: Handle<$first>, $($skipped: usize,)* code: Out<i32>) -> Address {
            create(code, || {
                first.get()?;
                Err($error $(.reported(stringify!($name), concat!("the built-in GPU has no ", $feature)))?)
            })
        }
    )*};
}

refused! {
    Queue => CL_INVALID_OPERATION:
        clEnqueueReadImage clEnqueueWriteImage clEnqueueCopyImage clEnqueueFillImage
        clEnqueueCopyImageToBuffer clEnqueueCopyBufferToImage clEnqueueNativeKernel clSetCommandQueueProperty;
    Queue => CL_INVALID_CONTEXT: clEnqueueAcquireGLObjects clEnqueueReleaseGLObjects;
    Queue => CL_INVALID_MEM_OBJECT: clEnqueueAcquireEGLObjectsKHR clEnqueueReleaseEGLObjectsKHR;
    Buffer => CL_INVALID_MEM_OBJECT: clGetImageInfo clGetPipeInfo;
    Buffer => CL_INVALID_GL_OBJECT: clGetGLObjectInfo clGetGLTextureInfo;
    Context => CL_INVALID_OPERATION: clSetDefaultDeviceCommandQueue;
    Program => CL_INVALID_OPERATION: clSetProgramReleaseCallback;
}

never_made! {
    clCreateImage(Context, _flags, _format, _shape, _host) => CL_INVALID_OPERATION, "images";
    clCreateImageWithProperties(Context, _list, _flags, _format, _shape, _host) => CL_INVALID_OPERATION, "images";
    clCreateImage2D(Context, _flags, _format, _x, _y, _row, _host) => CL_INVALID_OPERATION, "images";
    clCreateImage3D(Context, _flags, _format, _x, _y, _z, _row, _slice, _host) => CL_INVALID_OPERATION, "images";
    clEnqueueMapImage(Queue, _image, _blocking, _flags, _origin, _region, _row, _slice, _count, _waits, _event)
        => CL_INVALID_OPERATION;
    clCreateSampler(Context, _normalized, _addressing, _filter) => CL_INVALID_OPERATION, "samplers";
    clCreateSamplerWithProperties(Context, _list) => CL_INVALID_OPERATION, "samplers";
    clCreatePipe(Context, _flags, _size, _count, _list) => CL_INVALID_OPERATION, "pipes";
    clCreateFromGLBuffer(Context, _flags, _name) => CL_INVALID_CONTEXT, "OpenGL sharing";
    clCreateFromGLRenderbuffer(Context, _flags, _name) => CL_INVALID_CONTEXT, "OpenGL sharing";
    clCreateFromGLTexture(Context, _flags, _target, _level, _name) => CL_INVALID_CONTEXT, "OpenGL sharing";
    clCreateFromGLTexture2D(Context, _flags, _target, _level, _name) => CL_INVALID_CONTEXT, "OpenGL sharing";
    clCreateFromGLTexture3D(Context, _flags, _target, _level, _name) => CL_INVALID_CONTEXT, "OpenGL sharing";
    clCreateEventFromGLsyncKHR(Context, _sync) => CL_INVALID_CONTEXT, "OpenGL sharing";
    clCreateFromEGLImageKHR(Context, _display, _image, _flags, _list) => CL_INVALID_OPERATION, "EGL sharing";
    clCreateEventFromEGLSyncKHR(Context, _sync, _display) => CL_INVALID_OPERATION, "EGL sharing";
}

/// Functions whose subject cannot exist.
macro_rules! always {
    ($($error:ident: $($name:ident)+;)*) => {$($(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name() -> i32 {
            $error.code()
        }
    )+)*};
}

always! {
    CL_INVALID_SAMPLER: clRetainSampler clReleaseSampler clGetSamplerInfo;
    CL_INVALID_OPERATION: clGetGLContextInfoKHR;
    CL_INVALID_DEVICE: clRetainDeviceEXT clReleaseDeviceEXT;
}

/// Fills the dispatch table's slots for Direct3D, which no loader on Linux calls.
pub extern "C" fn direct3d() -> i32 {
    CL_INVALID_OPERATION.code()
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetSupportedImageFormats(
    context: Handle<Context>,
    _flags: u64,
    _kind: u32,
    room: u32,
    formats: Out<u8>,
    count: Out<u32>,
) -> i32 {
    status(|| {
        context.get()?;
        require(room > 0 || formats.is_null(), CL_INVALID_VALUE)?;
        count.set(0);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateSubDevices(device: Handle<Device>) -> i32 {
    status(|| device.check().and(Err(CL_INVALID_VALUE)))
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateSubDevicesEXT(device: Handle<Device>) -> i32 {
    clCreateSubDevices(device)
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateProgramWithBuiltInKernels(
    context: Handle<Context>,
    count: u32,
    devices: In<Handle<Device>>,
    _names: In<u8>,
    code: Out<i32>,
) -> Handle<Program> {
    create(code, || context.get().and(check_devices(count, devices)).and(Err(CL_INVALID_VALUE)))
}
