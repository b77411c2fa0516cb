//! How loaders and runtimes find the entry points.

use super::ffi::In;
use super::{
    absent::*, buffer::*, build::*, context::*, device::*, event::*, handle::*, kernel::*, kernel_info::*, launch::*,
    map::*, platform::*, program::*, queue::*, rect::*, svm::*, transfer::*, usm::*, variable::*,
};

#[repr(transparent)]
pub struct Table([*const (); 149]);

// SAFETY: the pointers are addresses of functions, and never change.
unsafe impl Sync for Table {}

macro_rules! table {
    ($($function:ident)*) => { Table([$($function as *const ()),*]) };
}

/// In the order that `cl_khr_icd` fixes. Every handle points at a pointer to it.
pub static TABLE: Table = table! {
    clGetPlatformIDs clGetPlatformInfo clGetDeviceIDs clGetDeviceInfo clCreateContext clCreateContextFromType
    clRetainContext clReleaseContext clGetContextInfo clCreateCommandQueue clRetainCommandQueue
    clReleaseCommandQueue clGetCommandQueueInfo clSetCommandQueueProperty clCreateBuffer clCreateImage2D
    clCreateImage3D clRetainMemObject clReleaseMemObject clGetSupportedImageFormats clGetMemObjectInfo
    clGetImageInfo clCreateSampler clRetainSampler clReleaseSampler clGetSamplerInfo clCreateProgramWithSource
    clCreateProgramWithBinary clRetainProgram clReleaseProgram clBuildProgram clUnloadCompiler clGetProgramInfo
    clGetProgramBuildInfo clCreateKernel clCreateKernelsInProgram clRetainKernel clReleaseKernel clSetKernelArg
    clGetKernelInfo clGetKernelWorkGroupInfo clWaitForEvents clGetEventInfo clRetainEvent clReleaseEvent
    clGetEventProfilingInfo clFlush clFinish clEnqueueReadBuffer clEnqueueWriteBuffer clEnqueueCopyBuffer
    clEnqueueReadImage clEnqueueWriteImage clEnqueueCopyImage clEnqueueCopyImageToBuffer clEnqueueCopyBufferToImage
    clEnqueueMapBuffer clEnqueueMapImage clEnqueueUnmapMemObject clEnqueueNDRangeKernel clEnqueueTask
    clEnqueueNativeKernel clEnqueueMarker clEnqueueWaitForEvents clEnqueueBarrier clGetExtensionFunctionAddress
    clCreateFromGLBuffer clCreateFromGLTexture2D clCreateFromGLTexture3D clCreateFromGLRenderbuffer
    clGetGLObjectInfo clGetGLTextureInfo clEnqueueAcquireGLObjects clEnqueueReleaseGLObjects clGetGLContextInfoKHR
    direct3d direct3d direct3d direct3d direct3d direct3d clSetEventCallback clCreateSubBuffer
    clSetMemObjectDestructorCallback clCreateUserEvent clSetUserEventStatus clEnqueueReadBufferRect
    clEnqueueWriteBufferRect clEnqueueCopyBufferRect clCreateSubDevicesEXT clRetainDeviceEXT clReleaseDeviceEXT
    clCreateEventFromGLsyncKHR clCreateSubDevices clRetainDevice clReleaseDevice clCreateImage
    clCreateProgramWithBuiltInKernels clCompileProgram clLinkProgram clUnloadPlatformCompiler clGetKernelArgInfo
    clEnqueueFillBuffer clEnqueueFillImage clEnqueueMigrateMemObjects clEnqueueMarkerWithWaitList
    clEnqueueBarrierWithWaitList clGetExtensionFunctionAddressForPlatform clCreateFromGLTexture direct3d direct3d
    direct3d direct3d direct3d direct3d direct3d direct3d direct3d direct3d clCreateFromEGLImageKHR
    clEnqueueAcquireEGLObjectsKHR clEnqueueReleaseEGLObjectsKHR clCreateEventFromEGLSyncKHR
    clCreateCommandQueueWithProperties clCreatePipe clGetPipeInfo clSVMAlloc clSVMFree clEnqueueSVMFree
    clEnqueueSVMMemcpy clEnqueueSVMMemFill clEnqueueSVMMap clEnqueueSVMUnmap clCreateSamplerWithProperties
    clSetKernelArgSVMPointer clSetKernelExecInfo clGetKernelSubGroupInfo clCloneKernel clCreateProgramWithIL
    clEnqueueSVMMigrateMem clGetDeviceAndHostTimer clGetHostTimer clGetKernelSubGroupInfo
    clSetDefaultDeviceCommandQueue clSetProgramReleaseCallback clSetProgramSpecializationConstant
    clCreateBufferWithProperties clCreateImageWithProperties clSetContextDestructorCallback
};

macro_rules! find {
    ($wanted:expr; $($function:ident)*; $($alias:ident = $original:ident)*) => {
        match $wanted {
            $(stringify!($function) => $function as *const (),)*
            $(stringify!($alias) => $original as *const (),)*
            _ => std::ptr::null(),
        }
    };
}

/// Some loaders look for `clGetPlatformInfo` here too.
#[unsafe(no_mangle)]
pub extern "C" fn clGetExtensionFunctionAddress(name: In<u8>) -> *const () {
    find! { name.text().unwrap_or_default().as_str();
        clIcdGetPlatformIDsKHR clGetPlatformInfo clGetKernelSuggestedLocalWorkSizeKHR
        clGetDeviceGlobalVariablePointerINTEL clHostMemAllocINTEL clDeviceMemAllocINTEL clSharedMemAllocINTEL
        clMemFreeINTEL clMemBlockingFreeINTEL clGetMemAllocInfoINTEL clEnqueueMemcpyINTEL clEnqueueMemFillINTEL
        clEnqueueMemsetINTEL clEnqueueMigrateMemINTEL clEnqueueMemAdviseINTEL
        clEnqueueReadGlobalVariableINTEL clEnqueueWriteGlobalVariableINTEL;
        clCreateCommandQueueWithPropertiesKHR = clCreateCommandQueueWithProperties
        clCreateProgramWithILKHR = clCreateProgramWithIL
        clGetKernelSubGroupInfoKHR = clGetKernelSubGroupInfo
        clSetKernelArgMemPointerINTEL = clSetKernelArgSVMPointer
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetExtensionFunctionAddressForPlatform(platform: Handle<Platform>, name: In<u8>) -> *const () {
    platform.check().map_or(std::ptr::null(), |()| clGetExtensionFunctionAddress(name))
}
