//! What the host has to know about a SPIR-V kernel.

use lanescope_link::{Parameter, ParameterKind, Signature};
use spirv::{ExecutionMode, StorageClass};

use super::code::{Code, Formal};
use super::module::{Entry, Module};
use super::program::LoadError;
use super::types::Kind;
use crate::WIDTHS;

pub fn of(module: &Module, entry: &Entry, code: &Code, default_width: u8) -> Result<Signature, LoadError> {
    let required_width = match module.mode(entry.function, ExecutionMode::SubgroupSize) {
        Some(&[size]) => {
            let width = WIDTHS.into_iter().find(|&width| u32::from(width) == size);
            Some(width.ok_or_else(|| LoadError::Width(entry.name.clone(), size))?)
        }
        _ => None,
    };
    let group_size = module.mode(entry.function, ExecutionMode::LocalSize);
    Ok(Signature {
        name: entry.name.clone(),
        parameters: code.functions[0].parameters.iter().map(parameter).collect(),
        required_group_size: group_size.and_then(<[u32]>::first_chunk).map(|size| size.map(u64::from)),
        required_width,
        width: required_width.unwrap_or(default_width),
        local_memory: code.layout.local_size,
        private_memory: code.private_size,
    })
}

fn parameter(Formal { name, ty, copy, .. }: &Formal) -> Parameter {
    let kind = match ty.kind {
        _ if copy.is_some() => ParameterKind::Value { size: ty.size },
        Kind::Pointer { class: Some(StorageClass::Workgroup), .. } => ParameterKind::Local,
        Kind::Pointer { class: Some(StorageClass::UniformConstant), .. } => ParameterKind::Constant,
        Kind::Pointer { .. } => ParameterKind::Global,
        Kind::Handle => ParameterKind::Opaque,
        _ => ParameterKind::Value { size: ty.size },
    };
    Parameter::new(kind, Some(name.clone()).filter(|name| !name.is_empty()))
}
