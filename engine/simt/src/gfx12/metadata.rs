//! What a code object says about its kernels, and the arguments that are laid out by it.

use std::ops::Range;

use lanescope_link::CodeObjectKernel;
use lanescope_target::Dim3;
use rmpv::Value;

use super::access::{ABSENT_SERVICES, absent_address};
use super::hostcall;
use super::instruction::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::memory::word_into;

pub const MAX_ARGUMENTS_SIZE: usize = 1 << 16;

/// A dispatch packet comes before the arguments.
pub const PACKET_SIZE: usize = 64;

/// In bytes for each lane, beyond the fixed part, for a kernel whose depth of calls the compiler does not know.
const DYNAMIC_STACK: u64 = 4096;

const MAX_MEMORY: u64 = 1 << 20;
const MAX_NESTING: usize = 32;

pub struct Metadata {
    pub kernel: CodeObjectKernel,
    /// The name of its descriptor's symbol.
    pub descriptor: String,
    /// Those that the runtime supplies, by their kinds.
    hidden: Vec<(String, Range<usize>)>,
    size: usize,
}

/// The kernels in one note. `None` if it is damaged, or they are too large.
pub fn kernels(mut note: &[u8]) -> Option<Vec<Metadata>> {
    let document = rmpv::decode::read_value_with_max_depth(&mut note, MAX_NESTING).ok()?;
    items(&document["amdhsa.kernels"]).iter().map(Metadata::new).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Metadata {
    /// Where the runtime's arguments start, counting from the dispatch packet.
    pub fn hidden_arguments(&self) -> Option<u64> {
        let own = self.kernel.parameters.iter().map(|range| range.end).max().unwrap_or(0);
        (!self.hidden.is_empty()).then(|| (PACKET_SIZE + own.next_multiple_of(8)) as u64)
    }

    fn new(kernel: &Value) -> Option<Self> {
        let number = |map: &Value, key: &str, limit: u64| map[key].as_u64().filter(|&number| number <= limit);
        let size = number(kernel, ".kernarg_segment_size", MAX_ARGUMENTS_SIZE as u64)?;
        let (mut parameters, mut hidden) = (Vec::new(), Vec::new());
        for argument in items(&kernel[".args"]) {
            let (kind, start) = (argument[".value_kind"].as_str()?, number(argument, ".offset", size)?);
            let range = start as usize..(start + number(argument, ".size", size - start)?) as usize;
            if kind.starts_with("hidden_") {
                hidden.push((kind.to_owned(), range));
            } else {
                parameters.push(range);
            }
        }
        let stack = if kernel[".uses_dynamic_stack"].as_bool() == Some(true) { DYNAMIC_STACK } else { 0 };
        Some(Self {
            kernel: CodeObjectKernel {
                name: kernel[".name"].as_str()?.to_owned(),
                parameters,
                max_group_size: number(kernel, ".max_flat_workgroup_size", 1024)?,
                shared_memory: number(kernel, ".group_segment_fixed_size", MAX_MEMORY)?,
                private_memory: number(kernel, ".private_segment_fixed_size", MAX_MEMORY)? + stack,
                registers: number(kernel, ".vgpr_count", u64::MAX)?,
            },
            descriptor: kernel[".symbol"].as_str()?.to_owned(),
            hidden,
            size: size as usize,
        })
    }

    /// The dispatch packet and the arguments, for memory at `address`.
    pub fn lay_out(
        &self,
        address: u64,
        own: &[u8],
        dimensions: u8,
        [global, group]: [Dim3; 2],
        shared: u64,
    ) -> Vec<u8> {
        let (global, group) = (global.to_array(), group.to_array());
        let mut bytes = vec![0; PACKET_SIZE + self.size];
        let (packet, arguments) = bytes.split_at_mut(PACKET_SIZE);
        word_into(&mut packet[2..4], dimensions.into());
        for axis in 0..3 {
            word_into(&mut packet[4 + 2 * axis..][..2], group[axis]);
            word_into(&mut packet[12 + 4 * axis..][..4], global[axis]);
        }
        word_into(&mut packet[24..28], self.kernel.private_memory);
        word_into(&mut packet[28..32], self.kernel.shared_memory.saturating_add(shared));
        word_into(&mut packet[40..48], address + PACKET_SIZE as u64);

        arguments.iter_mut().zip(own).for_each(|(byte, own)| *byte = *own);
        for (kind, range) in &self.hidden {
            let axis = ["_x", "_y", "_z"].iter().position(|suffix| kind.ends_with(suffix));
            let value = match (axis.map_or(kind.as_str(), |_| &kind[..kind.len() - 2]), axis) {
                ("hidden_block_count", Some(axis)) => global[axis] / group[axis].max(1),
                ("hidden_group_size", Some(axis)) => group[axis],
                ("hidden_remainder", Some(axis)) => global[axis] % group[axis].max(1),
                ("hidden_grid_dims", _) => dimensions.into(),
                ("hidden_hostcall_buffer", _) => hostcall::ADDRESS,
                ("hidden_dynamic_lds_size", _) => shared,
                ("hidden_private_base", _) => PRIVATE_APERTURE.into(),
                ("hidden_shared_base", _) => SHARED_APERTURE.into(),
                (kind, _) => ABSENT_SERVICES.iter().position(|service| service.0 == kind).map_or(0, absent_address),
            };
            word_into(&mut arguments[range.clone()], value);
        }
        bytes
    }
}
