//! The values that tell a work-item where it is. Each is a private variable that is filled when its wave starts.

use lanescope_target::{Dim3, LaneMask};
use spirv::BuiltIn::{self, *};

use crate::columns::Col;
use crate::isa::Whereabouts;
use crate::wave::WaveState;

/// Each with the OpenCL C function that reads it. Its place here is its number as a private variable.
const ALL: [(BuiltIn, &str); 22] = [
    (GlobalInvocationId, "get_global_id"),
    (LocalInvocationId, "get_local_id"),
    (WorkgroupId, "get_group_id"),
    (GlobalOffset, "get_global_offset"),
    (GlobalSize, "get_global_size"),
    (WorkgroupSize, "get_local_size"),
    (EnqueuedWorkgroupSize, "get_enqueued_local_size"),
    (NumWorkgroups, "get_num_groups"),
    (WorkDim, "get_work_dim"),
    (GlobalLinearId, "get_global_linear_id"),
    (LocalInvocationIndex, "get_local_linear_id"),
    (SubgroupSize, "get_sub_group_size"),
    (SubgroupMaxSize, "get_max_sub_group_size"),
    (NumSubgroups, "get_num_sub_groups"),
    (NumEnqueuedSubgroups, "get_enqueued_num_sub_groups"),
    (SubgroupId, "get_sub_group_id"),
    (SubgroupLocalInvocationId, "get_sub_group_local_id"),
    (SubgroupEqMask, "get_sub_group_eq_mask"),
    (SubgroupGeMask, "get_sub_group_ge_mask"),
    (SubgroupGtMask, "get_sub_group_gt_mask"),
    (SubgroupLeMask, "get_sub_group_le_mask"),
    (SubgroupLtMask, "get_sub_group_lt_mask"),
];

pub const COUNT: usize = ALL.len();
pub const SIZE: u64 = 24;
pub const FIRST_FREE_COLUMN: Col = column(COUNT);

pub const fn column(number: usize) -> Col {
    Col::FIRST_FREE.plus(number as u32 * 3)
}

pub fn by_decoration(literal: u32) -> Option<usize> {
    ALL.iter().position(|&(builtin, _)| builtin as u32 == literal)
}

/// Takes the name of a variable or function, such as `get_local_id` or `__spirv_BuiltInWorkgroupId`.
pub fn by_name(name: &str) -> Option<usize> {
    let spirv_name = name.strip_prefix("__spirv_").map(|rest| rest.strip_prefix("BuiltIn").unwrap_or(rest));
    ALL.iter()
        .position(|(builtin, function)| spirv_name.map_or(*function == name, |name| format!("{builtin:?}") == name))
}

/// What a dimension past the third reads as.
pub fn beyond(number: usize) -> u64 {
    matches!(ALL[number].0, GlobalSize | WorkgroupSize | EnqueuedWorkgroupSize | NumWorkgroups).into()
}

pub fn fill(number: usize, wave: &mut WaveState, &Whereabouts { dispatch, group, size }: &Whereabouts<'_>) {
    let (first, width, live) = (wave.first_item, wave.columns.width() as u64, wave.paths.live);
    let origin = dispatch.global_id(group, Dim3::default());
    let mut each = |value: &dyn Fn(u64) -> u64| {
        (0..).zip(wave.columns.column_mut(column(number))).for_each(|(lane, cell)| *cell = value(lane));
    };
    let below = |lane: u64| LaneMask::below(lane as usize).0;
    let uniform = match ALL[number].0 {
        GlobalInvocationId => return fill_ids(column(number), wave, size, origin),
        LocalInvocationId => return fill_ids(column(number), wave, size, Dim3::default()),
        GlobalLinearId => {
            let inside = |lane| {
                dispatch.global_id(group, size.point(first + lane)).zip(dispatch.global_offset, u64::wrapping_sub)
            };
            return each(&|lane| {
                if lane < live.count() as u64 { dispatch.global_size.index_of(inside(lane)) } else { 0 }
            });
        }
        LocalInvocationIndex => return each(&|lane| first + lane),
        SubgroupLocalInvocationId => return each(&|lane| lane),
        SubgroupEqMask => return each(&|lane| 1 << lane),
        SubgroupGeMask => return each(&|lane| live.0 & !below(lane)),
        SubgroupGtMask => return each(&|lane| live.0 & !below(lane + 1)),
        SubgroupLeMask => return each(&|lane| below(lane + 1)),
        SubgroupLtMask => return each(&below),
        WorkgroupId => group.to_array(),
        GlobalOffset => dispatch.global_offset.to_array(),
        GlobalSize => dispatch.global_size.to_array(),
        WorkgroupSize => size.to_array(),
        EnqueuedWorkgroupSize => dispatch.group_size.to_array(),
        NumWorkgroups => dispatch.group_count().to_array(),
        WorkDim => [dispatch.dimensions.into(), 0, 0],
        SubgroupSize => [live.count() as u64, 0, 0],
        SubgroupMaxSize => [width, 0, 0],
        NumSubgroups => [size.volume().div_ceil(width), 0, 0],
        NumEnqueuedSubgroups => [dispatch.group_size.volume().div_ceil(width), 0, 0],
        _ => [first / width, 0, 0],
    };
    for (axis, value) in (0..).zip(uniform) {
        wave.columns.column_mut(column(number).plus(axis)).fill(value);
    }
}

fn fill_ids(first: Col, wave: &mut WaveState, size: Dim3, origin: Dim3) {
    let mut local = size.point(wave.first_item);
    let (mut lane, width) = (0, wave.columns.width());
    while lane < width {
        let row = lane..width.min(lane + (size.x - local.x) as usize);
        let start = origin.zip(local, u64::wrapping_add);
        for (step, x) in (0..).zip(&mut wave.columns.column_mut(first)[row.clone()]) {
            *x = start.x.wrapping_add(step);
        }
        wave.columns.column_mut(first.plus(1))[row.clone()].fill(start.y);
        wave.columns.column_mut(first.plus(2))[row.clone()].fill(start.z);
        local = if local.y + 1 < size.y { Dim3::new(0, local.y + 1, local.z) } else { Dim3::new(0, 0, local.z + 1) };
        lane = row.end;
    }
}
