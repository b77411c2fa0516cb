//! Kernel objects and their arguments.

use std::sync::{Arc, Weak};

use lanescope_link::{Argument, Parameter, ParameterKind, Signature};

use super::buffer::Buffer;
use super::build::Executable;
use super::constants::*;
use super::error::*;
use super::ffi::{Address, In, Out, create, status};
use super::handle::{Handle, Identity, Object, publish};
use super::program::Program;
use crate::lock::Lock;

pub struct Kernel {
    _id: Identity<Self>,
    pub program: Arc<Program>,
    pub executable: Arc<Executable>,
    pub index: usize,
    pub arguments: Lock<Vec<Option<Setting>>>,
    _attached: Arc<()>,
}

#[derive(Clone)]
pub struct Setting {
    pub value: Argument,
    /// A kernel does not retain its buffers. If one is released too early, the GPU reports the access to it.
    pub buffer: Weak<Buffer>,
}

impl From<Argument> for Setting {
    fn from(value: Argument) -> Self {
        Self { value, buffer: Weak::new() }
    }
}

impl Object for Kernel {
    const INVALID: Error = CL_INVALID_KERNEL;
}

impl Kernel {
    fn publish(program: &Arc<Program>, executable: &Arc<Executable>, index: usize) -> Result<Handle<Self>> {
        let arguments = Lock::new(vec![None; executable.kernels[index].parameters.len()]);
        let (program, executable) = (program.clone(), executable.clone());
        publish(|_id| Self { _id, _attached: program.attached.clone(), program, executable, index, arguments })
    }

    pub fn signature(&self) -> &Signature {
        &self.executable.kernels[self.index]
    }

    /// What a group needs, with the arguments that have been set.
    pub fn local_memory(&self) -> u64 {
        self.arguments.lock().iter().flatten().fold(self.signature().local_memory, |sum, setting| match setting.value {
            Argument::Local(size) => sum.saturating_add(size),
            Argument::Bytes(_) | Argument::Pointer(_) => sum,
        })
    }

    /// Such as ``argument 2 (`count`)``.
    pub fn describe_argument(&self, index: usize) -> String {
        let name = self.signature().parameters.get(index).and_then(|parameter| parameter.name.as_ref());
        name.map_or_else(|| format!("argument {index}"), |name| format!("argument {index} (`{name}`)"))
    }

    fn set(&self, index: u32, read: impl FnOnce(&Parameter) -> Result<Setting, Refusal>) -> Result<()> {
        let (index, Signature { name, parameters, .. }) = (index as usize, self.signature());
        let beyond = || CL_INVALID_ARG_INDEX.because(format!("the kernel takes {} arguments", parameters.len()));
        let setting = parameters.get(index).ok_or_else(beyond).and_then(read).map_err(|refusal| {
            refusal.reported(&format!("Setting {} of kernel `{name}`", self.describe_argument(index)))
        })?;
        self.arguments.lock()[index] = Some(setting);
        Ok(())
    }

    fn read_argument(&self, kind: ParameterKind, size: u64, value: In<u8>) -> Result<Setting, Refusal> {
        let sized = |wanted| {
            let wrong = || CL_INVALID_ARG_SIZE.because(format!("its size is {wanted}, not {size}"));
            if size == wanted { Ok(()) } else { Err(wrong()) }
        };
        match kind {
            ParameterKind::Value { size: wanted } => {
                sized(wanted)?;
                let bytes = value
                    .take(size as usize)
                    .ok_or_else(|| CL_INVALID_ARG_VALUE.because("the pointer to the value is null"))?;
                Ok(Argument::Bytes(bytes).into())
            }
            ParameterKind::Global | ParameterKind::Constant => {
                sized(size_of::<Handle<Buffer>>() as u64)?;
                self.read_buffer(value.cast().array().map(|[handle]| handle).unwrap_or_default())
            }
            ParameterKind::Local if !value.is_null() => {
                Err(CL_INVALID_ARG_VALUE.because("local memory takes a size and a null value"))
            }
            ParameterKind::Local if size == 0 => {
                Err(CL_INVALID_ARG_SIZE.because("local memory cannot have the size 0"))
            }
            ParameterKind::Local => Ok(Argument::Local(size).into()),
            ParameterKind::Opaque => {
                Err(CL_INVALID_ARG_VALUE.because("the built-in GPU has no images, samplers or pipes"))
            }
        }
    }

    fn read_buffer(&self, handle: Handle<Buffer>) -> Result<Setting, Refusal> {
        if handle.is_null() {
            return Ok(Argument::Pointer(0).into());
        }
        let buffer = handle.get_in(&self.program.context);
        let buffer = buffer
            .map_err(|_| CL_INVALID_MEM_OBJECT.because("the value is not a live buffer of the kernel's context"))?;
        Ok(Setting { value: Argument::Pointer(buffer.span.address), buffer: Arc::downgrade(&buffer) })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateKernel(program: Handle<Program>, name: In<u8>, code: Out<i32>) -> Handle<Kernel> {
    create(code, || {
        let program = program.get()?;
        let executable = program.executable()?;
        let name = name.text().ok_or(CL_INVALID_VALUE)?;
        let index = executable.kernels.iter().position(|kernel| kernel.name == name).ok_or_else(|| {
            let cause = format!("the program's kernels are [{}]", executable.kernel_names(", "));
            CL_INVALID_KERNEL_NAME.reported(&format!("Creating kernel `{name}`"), cause)
        })?;
        Kernel::publish(&program, &executable, index)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateKernelsInProgram(
    program: Handle<Program>,
    room: u32,
    kernels: Out<Handle<Kernel>>,
    count: Out<u32>,
) -> i32 {
    status(|| {
        let program = program.get()?;
        let executable = program.executable()?;
        let total = executable.kernels.len();
        if !kernels.is_null() {
            require(room as usize >= total, CL_INVALID_VALUE)?;
            kernels.fill(
                &(0..total).map(|index| Kernel::publish(&program, &executable, index)).collect::<Result<Vec<_>>>()?,
            );
        }
        count.set(total as u32);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCloneKernel(kernel: Handle<Kernel>, code: Out<i32>) -> Handle<Kernel> {
    create(code, || {
        let kernel = kernel.get()?;
        let clone = Kernel::publish(&kernel.program, &kernel.executable, kernel.index)?;
        clone.get()?.arguments.lock().clone_from(&kernel.arguments.lock());
        Ok(clone)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clSetKernelArg(kernel: Handle<Kernel>, index: u32, size: u64, value: In<u8>) -> i32 {
    status(|| {
        let kernel = kernel.get()?;
        kernel.set(index, |parameter| kernel.read_argument(parameter.kind, size, value))
    })
}

/// Any pointer is taken. If it is a bad one, the GPU reports the access through it, with its line and lane.
#[unsafe(no_mangle)]
pub extern "C" fn clSetKernelArgSVMPointer(kernel: Handle<Kernel>, index: u32, pointer: Address) -> i32 {
    status(|| {
        kernel.get()?.set(index, |parameter| match parameter.kind {
            // OpenMP passes some pointers to parameters of an integer type.
            ParameterKind::Global | ParameterKind::Constant | ParameterKind::Value { size: 8 } => {
                Ok(Argument::Pointer(pointer.get()).into())
            }
            _ => Err(CL_INVALID_ARG_VALUE.because("it does not take a pointer to global memory")),
        })
    })
}

/// Kernels can reach every allocation, so the settings are only checked.
#[unsafe(no_mangle)]
pub extern "C" fn clSetKernelExecInfo(kernel: Handle<Kernel>, name: u32, size: usize, value: In<u32>) -> i32 {
    status(|| {
        kernel.get()?;
        match name {
            CL_KERNEL_EXEC_INFO_SVM_PTRS | CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL => {
                require(size.is_multiple_of(size_of::<Address>()) && (size == 0 || !value.is_null()), CL_INVALID_VALUE)
            }
            CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM
            | CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL..=CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL => {
                require(size == size_of::<u32>(), CL_INVALID_VALUE)?;
                let [wanted] = value.array()?;
                require(wanted == 0 || name != CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM, CL_INVALID_OPERATION)
            }
            _ => Err(CL_INVALID_VALUE),
        }
    })
}
