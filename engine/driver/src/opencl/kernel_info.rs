//! What can be asked of a kernel.

use lanescope_link::device::MAX_GROUP_SIZE;
use lanescope_link::{Parameter, ParameterKind, Signature};

use super::constants::*;
use super::device::Device;
use super::error::*;
use super::ffi::{In, Out};
use super::handle::Handle;
use super::info::{Info, answer};
use super::kernel::Kernel;

#[unsafe(no_mangle)]
pub extern "C" fn clGetKernelInfo(
    kernel: Handle<Kernel>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let object = kernel.get()?;
        Ok(match name {
            CL_KERNEL_FUNCTION_NAME => object.signature().name.as_str().into(),
            CL_KERNEL_NUM_ARGS => (object.signature().parameters.len() as u32).into(),
            CL_KERNEL_REFERENCE_COUNT => kernel.references()?.into(),
            CL_KERNEL_CONTEXT => object.program.context.id.handle.into(),
            CL_KERNEL_PROGRAM => object.program.id.handle.into(),
            CL_KERNEL_ATTRIBUTES => attributes(object.signature()).into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

fn attributes(signature: &Signature) -> String {
    let group = signature.required_group_size.map(|[x, y, z]| format!("reqd_work_group_size({x},{y},{z})"));
    let width = signature.required_width.map(|width| format!("intel_reqd_sub_group_size({width})"));
    group.into_iter().chain(width).collect::<Vec<_>>().join(" ")
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetKernelArgInfo(
    kernel: Handle<Kernel>,
    index: u32,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let kernel = kernel.get()?;
        let parameter = kernel.signature().parameters.get(index as usize).ok_or(CL_INVALID_ARG_INDEX)?;
        let known = match name {
            CL_KERNEL_ARG_ADDRESS_QUALIFIER => Some(match parameter.kind {
                ParameterKind::Value { .. } => CL_KERNEL_ARG_ADDRESS_PRIVATE.into(),
                ParameterKind::Global | ParameterKind::Opaque => CL_KERNEL_ARG_ADDRESS_GLOBAL.into(),
                ParameterKind::Constant => CL_KERNEL_ARG_ADDRESS_CONSTANT.into(),
                ParameterKind::Local => CL_KERNEL_ARG_ADDRESS_LOCAL.into(),
            }),
            CL_KERNEL_ARG_ACCESS_QUALIFIER => Some(CL_KERNEL_ARG_ACCESS_NONE.into()),
            CL_KERNEL_ARG_TYPE_NAME => parameter.type_name.as_deref().map(Info::from),
            CL_KERNEL_ARG_TYPE_QUALIFIER => type_qualifiers(parameter).map(Info::from),
            CL_KERNEL_ARG_NAME => parameter.name.as_deref().map(Info::from),
            _ => return Err(CL_INVALID_VALUE),
        };
        known.ok_or(CL_KERNEL_ARG_INFO_NOT_AVAILABLE)
    })
}

fn type_qualifiers(parameter: &Parameter) -> Option<u64> {
    let words = parameter.qualifiers.as_deref()?;
    let bits = [
        ("const", CL_KERNEL_ARG_TYPE_CONST),
        ("restrict", CL_KERNEL_ARG_TYPE_RESTRICT),
        ("volatile", CL_KERNEL_ARG_TYPE_VOLATILE),
    ];
    Some(bits.iter().filter(|(word, _)| words.contains(word)).map(|(_, bit)| bit).sum())
}

fn largest_group(signature: &Signature) -> u64 {
    signature.required_group_size.map_or(MAX_GROUP_SIZE, |size| volume(&size).min(MAX_GROUP_SIZE))
}

pub fn volume(size: &[u64]) -> u64 {
    size.iter().copied().fold(1, u64::saturating_mul)
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetKernelWorkGroupInfo(
    kernel: Handle<Kernel>,
    device: Handle<Device>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let kernel = kernel.get()?;
        device.check_or_null()?;
        let signature = kernel.signature();
        Ok(match name {
            CL_KERNEL_WORK_GROUP_SIZE => largest_group(signature).into(),
            CL_KERNEL_COMPILE_WORK_GROUP_SIZE => Info::list(signature.required_group_size.unwrap_or_default()),
            CL_KERNEL_LOCAL_MEM_SIZE => kernel.local_memory().into(),
            CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => u64::from(signature.width).into(),
            CL_KERNEL_PRIVATE_MEM_SIZE => signature.private_memory.into(),
            CL_KERNEL_SPILL_MEM_SIZE_INTEL => 0_u64.into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetKernelSubGroupInfo(
    kernel: Handle<Kernel>,
    device: Handle<Device>,
    name: u32,
    input_size: usize,
    input: In<u64>,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let kernel = kernel.get()?;
        device.check_or_null()?;
        let signature = kernel.signature();
        let width = u64::from(signature.width);
        let input = || {
            require([8, 16, 24].contains(&input_size), CL_INVALID_VALUE)?;
            input.take(input_size / 8).map(|sizes| volume(&sizes)).ok_or(CL_INVALID_VALUE)
        };
        Ok(match name {
            CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE => input().map(|_| width)?.into(),
            CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE => input()?.div_ceil(width).into(),
            CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT => {
                let items = input()?.saturating_mul(width);
                let group = signature.required_group_size.unwrap_or([items, 1, 1]);
                let fits = (1..=MAX_GROUP_SIZE).contains(&items) && volume(&group).div_ceil(width) == items / width;
                Info::list(if fits { group } else { [0; 3] }.into_iter().take(if room == 0 {
                    3
                } else {
                    (room / 8).max(1)
                }))
            }
            CL_KERNEL_MAX_NUM_SUB_GROUPS => largest_group(signature).div_ceil(width).into(),
            CL_KERNEL_COMPILE_NUM_SUB_GROUPS => 0_u64.into(),
            CL_KERNEL_COMPILE_SUB_GROUP_SIZE_INTEL => u64::from(signature.required_width.unwrap_or(0)).into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}
