//! Program objects, and what can be asked of them. Building them is in [`super::build`].

use std::collections::BTreeMap;
use std::sync::Arc;

use lanescope_link::{Binary, BinaryKind, Constant, ListConstants};

use super::build::Executable;
use super::constants::*;
use super::context::Context;
use super::device::{Device, check_devices, device};
use super::error::*;
use super::ffi::{In, Out, create, status};
use super::handle::{Handle, Identity, Object, publish};
use super::info::{Info, answer};
use crate::connection::call;
use crate::lock::Lock;

const SPIRV_MAGIC: u32 = 0x0723_0203;
const SPIRV_HEADER: usize = 20;

pub struct Program {
    pub id: Identity<Self>,
    pub context: Arc<Context>,
    pub origin: Origin,
    pub build: Lock<Build>,
    /// Every kernel object holds a clone.
    pub attached: Arc<()>,
    pub specializations: Lock<BTreeMap<u32, Vec<u8>>>,
    constants: Lock<Option<Vec<Constant>>>,
}

pub enum Origin {
    Source(Vec<u8>),
    Spirv(Vec<u8>),
    Binary(Arc<Binary>),
    Link,
}

/// The latest attempt to build, compile or link.
pub struct Build {
    pub status: i32,
    pub options: String,
    pub log: String,
    pub binary: Option<Arc<Binary>>,
    pub executable: Option<Arc<Executable>>,
}

impl Object for Program {
    const INVALID: Error = CL_INVALID_PROGRAM;
}

impl Program {
    pub fn publish(context: Arc<Context>, origin: Origin) -> Result<Handle<Self>> {
        let binary = if let Origin::Binary(binary) = &origin { Some(binary.clone()) } else { None };
        let build = Lock::new(Build {
            status: CL_BUILD_NONE,
            options: String::new(),
            log: String::new(),
            binary,
            executable: None,
        });
        let (attached, specializations, constants) = Default::default();
        publish(|id| Self { id, context, origin, build, attached, specializations, constants })
    }

    pub fn executable(&self) -> Result<Arc<Executable>> {
        self.build.lock().executable.clone().ok_or(CL_INVALID_PROGRAM_EXECUTABLE)
    }

    fn binary_bytes(&self) -> Vec<u8> {
        self.build.lock().binary.as_deref().map(Binary::to_bytes).unwrap_or_default()
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateProgramWithSource(
    context: Handle<Context>,
    count: u32,
    strings: In<In<u8>>,
    lengths: In<usize>,
    code: Out<i32>,
) -> Handle<Program> {
    create(code, || {
        let context = context.get()?;
        let strings = strings.filled_list(count)?;
        let lengths = lengths.take(strings.len()).unwrap_or_else(|| vec![0; strings.len()]);
        let mut source = Vec::new();
        for (string, length) in strings.into_iter().zip(lengths) {
            let mut part =
                if length == 0 { string.terminated() } else { string.take(length) }.ok_or(CL_INVALID_VALUE)?;
            // Many programs count the final zero.
            part.truncate(part.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
            source.append(&mut part);
        }
        Program::publish(context, Origin::Source(source))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateProgramWithIL(
    context: Handle<Context>,
    spirv: In<u8>,
    size: usize,
    code: Out<i32>,
) -> Handle<Program> {
    create(code, || {
        let context = context.get()?;
        let spirv = spirv.take(size).ok_or(CL_INVALID_VALUE)?;
        if size < SPIRV_HEADER || !size.is_multiple_of(4) || !spirv.starts_with(&SPIRV_MAGIC.to_le_bytes()) {
            return Err(
                CL_INVALID_VALUE.reported("clCreateProgramWithIL", format!("its {size} bytes are not a SPIR-V module"))
            );
        }
        Program::publish(context, Origin::Spirv(spirv))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateProgramWithBinary(
    context: Handle<Context>,
    count: u32,
    devices: In<Handle<Device>>,
    sizes: In<usize>,
    binaries: In<In<u8>>,
    verdicts: Out<i32>,
    code: Out<i32>,
) -> Handle<Program> {
    create(code, || {
        let context = context.get()?;
        check_devices(count, devices)?;
        let read = |(bytes, size): (In<u8>, usize)| {
            Binary::from_bytes(&bytes.take(size).filter(|_| size > 0).ok_or(CL_INVALID_VALUE)?).ok_or(CL_INVALID_BINARY)
        };
        let binaries: Vec<_> =
            binaries.filled_list(count)?.into_iter().zip(sizes.filled_list(count)?).map(read).collect();
        verdicts.fill(
            &binaries
                .iter()
                .map(|binary| status(|| binary.as_ref().map(drop).map_err(|&error| error)))
                .collect::<Vec<_>>(),
        );
        let mut binaries = binaries.into_iter().collect::<Result<Vec<_>>>().map_err(|error| {
            error.reported(
                "clCreateProgramWithBinary",
                "the binary is damaged, or was made by another driver; build from source or SPIR-V",
            )
        })?;
        Program::publish(context, Origin::Binary(Arc::new(binaries.swap_remove(0))))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clSetProgramSpecializationConstant(
    program: Handle<Program>,
    id: u32,
    size: usize,
    value: In<u8>,
) -> i32 {
    status(|| {
        let program = program.get()?;
        let Origin::Spirv(spirv) = &program.origin else { return Err(CL_INVALID_PROGRAM) };
        let mut constants = program.constants.lock();
        if constants.is_none() {
            *constants = Some(call(ListConstants(spirv.clone().into())).map_err(|_| CL_INVALID_PROGRAM)?);
        }
        let constant = constants.iter().flatten().find(|constant| constant.id == id).ok_or(CL_INVALID_SPEC_ID)?;
        require(size == constant.size, CL_INVALID_VALUE)?;
        program.specializations.lock().insert(id, value.take(size).ok_or(CL_INVALID_VALUE)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetProgramInfo(
    program: Handle<Program>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let object = program.get()?;
        Ok(match (name, &object.origin) {
            (CL_PROGRAM_REFERENCE_COUNT, _) => program.references()?.into(),
            (CL_PROGRAM_CONTEXT, _) => object.context.id.handle.into(),
            (CL_PROGRAM_NUM_DEVICES, _) => 1_u32.into(),
            (CL_PROGRAM_DEVICES, _) => device().into(),
            (CL_PROGRAM_SOURCE, Origin::Source(source)) => Info([source.as_slice(), &[0]].concat()),
            (CL_PROGRAM_SOURCE, _) => "".into(),
            (CL_PROGRAM_IL, Origin::Spirv(spirv)) => Info(spirv.clone()),
            (CL_PROGRAM_IL, _) => Info(Vec::new()),
            (CL_PROGRAM_BINARY_SIZES, _) => (object.binary_bytes().len() as u64).into(),
            (CL_PROGRAM_BINARIES, _) => {
                // The answer is the caller's own list of pointers, and the binary goes where the first one points.
                let target = if room < size_of::<usize>() { None } else { value.pointers().array().ok() };
                target
                    .inspect(|[target]| target.fill(&object.binary_bytes()))
                    .map_or(0, |[target]| target.address())
                    .into()
            }
            (CL_PROGRAM_NUM_KERNELS, _) => (object.executable()?.kernels.len() as u64).into(),
            (CL_PROGRAM_KERNEL_NAMES, _) => object.executable()?.kernel_names(";").into(),
            (CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT | CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT, _) => false.into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetProgramBuildInfo(
    program: Handle<Program>,
    device: Handle<Device>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let program = program.get()?;
        device.check()?;
        let build = program.build.lock();
        Ok(match name {
            CL_PROGRAM_BUILD_STATUS => build.status.into(),
            CL_PROGRAM_BUILD_OPTIONS => build.options.as_str().into(),
            CL_PROGRAM_BUILD_LOG => build.log.as_str().into(),
            CL_PROGRAM_BINARY_TYPE => match build.binary.as_ref().map(|binary| binary.kind) {
                None => CL_PROGRAM_BINARY_TYPE_NONE.into(),
                Some(BinaryKind::Object) => CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT.into(),
                Some(BinaryKind::Library) => CL_PROGRAM_BINARY_TYPE_LIBRARY.into(),
                Some(BinaryKind::Executable) => CL_PROGRAM_BINARY_TYPE_EXECUTABLE.into(),
            },
            CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE => {
                build.executable.as_deref().map_or(0, Executable::variables_size).into()
            }
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}
