//! Launching kernels, and what they need to run.

use std::collections::HashMap;

use lanescope_link::device::LOCAL_MEMORY;
use lanescope_link::{Argument, CodeObjectKernel, Launch};

use super::device::{self, GROUPS_PER_UNIT, ITEMS_PER_UNIT};
use super::error::{Code, Result};
use super::ffi::{In, Out};
use super::memory::mirrored;
use super::stream::Stream;
use super::{module, runtime};
use crate::connection::call;
use crate::os;

/// The keys of the list that passes arguments as one buffer.
const BUFFER: u64 = 1;
const BUFFER_SIZE: u64 = 2;

#[derive(Clone, Copy)]
#[repr(C)]
struct Dim3([u32; 3]);

#[derive(Clone, Copy)]
struct Configuration {
    grid: Dim3,
    block: Dim3,
    shared: u64,
    stream: Stream,
}

/// What each thread has between `<<<` and `>>>`. A launch's arguments may hold launches of their own.
#[derive(Default)]
pub struct Configurations(HashMap<u64, Vec<Configuration>>);

fn gather(kernel: &CodeObjectKernel, values: In<In<u8>>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for (index, parameter) in kernel.parameters.iter().enumerate() {
        bytes.resize(parameter.start, 0);
        bytes.extend(values.at(index)?.bytes(parameter.len())?);
    }
    Ok(bytes)
}

fn packed(kernel: &CodeObjectKernel, list: In<In<u8>>) -> Result<Vec<u8>> {
    let is_known = list.at(0)?.address() == BUFFER && list.at(2)?.address() == BUFFER_SIZE;
    Code::InvalidValue.unless(is_known, "`extra` must give the buffer's pointer and then its size")?;
    let needed = kernel.parameters.last().map_or(0, |parameter| parameter.end);
    Code::InvalidValue
        .unless(list.at(3)?.cast::<usize>().at(0)? >= needed, "the buffer is shorter than the kernel's parameters")?;
    Ok(list.at(1)?.bytes(needed)?.to_vec())
}

fn launch(
    function: u64,
    configuration: Configuration,
    arguments: impl FnOnce(&CodeObjectKernel) -> Result<Vec<u8>>,
) -> Result {
    let Configuration { grid: Dim3(grid), block: Dim3(block), shared, stream } = configuration;
    let (loaded, index) = module::kernel(function)?;
    let (kernel, group_size) = (&loaded.kernels[index], block.map(u64::from));
    let global_size = [0, 1, 2].map(|axis| u64::from(grid[axis]) * group_size[axis]);
    let refuse = |code: Code, cause: String| Err(code.because(format!("{}: {cause}", kernel.name)));
    if global_size.iter().any(|size| !(1..=u32::MAX.into()).contains(size)) {
        return refuse(
            Code::InvalidConfiguration,
            format!("{grid:?} blocks of {block:?} threads are none, or too many"),
        );
    }
    // A wave is told these two of its block's ids in 16 bits each.
    if grid[1].max(grid[2]) > u16::MAX.into() {
        return refuse(Code::InvalidConfiguration, format!("a grid of {grid:?} has over 65535 blocks in y or z"));
    }
    if group_size.into_iter().fold(1, u64::saturating_mul) > kernel.max_group_size {
        return refuse(
            Code::InvalidConfiguration,
            format!("a block of {block:?} has over {} threads", kernel.max_group_size),
        );
    }
    if shared.saturating_add(kernel.shared_memory) > LOCAL_MEMORY {
        let fixed = kernel.shared_memory;
        return refuse(
            Code::InvalidValue,
            format!("{fixed} + {shared} bytes of shared memory are over {LOCAL_MEMORY}"),
        );
    }
    let request = Launch {
        program: loaded.id,
        kernel: index,
        arguments: vec![Argument::Bytes(arguments(kernel)?), Argument::Local(shared)],
        dimensions: global_size.iter().rposition(|&size| size > 1).unwrap_or(0) as u8 + 1,
        global_size,
        global_offset: [0; 3],
        group_size,
        stack: os::call_stack(),
    };
    let job = move || {
        let outcome = mirrored(|| call(request)).map_err(|cause| Code::LaunchOutOfResources.because(cause))?;
        drop(loaded);
        if !outcome.output.is_empty() {
            os::print(&outcome.output);
        }
        outcome.error_name.map_or(Ok(()), |name| Err(Code::named(&name).into()))
    };
    stream.submit(job).map(drop)
}

fn describe(function: u64) -> Result<CodeObjectKernel> {
    module::kernel(function).map(|(loaded, index)| loaded.kernels[index].clone())
}

fn groups_per_unit(kernel: &CodeObjectKernel, size: u64, shared: u64) -> u64 {
    let by_memory = LOCAL_MEMORY / shared.saturating_add(kernel.shared_memory).max(1);
    (ITEMS_PER_UNIT / size.next_multiple_of(32)).min(by_memory).min(GROUPS_PER_UNIT)
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Attributes {
    binary_version: i32,
    cache_mode: i32,
    constant_size: u64,
    private_size: u64,
    max_dynamic_shared_size: i32,
    max_threads: i32,
    registers: i32,
    carveout: i32,
    ptx_version: i32,
    shared_size: u64,
}

api! {
    fn __hipPushCallConfiguration(grid: Dim3, block: Dim3, shared: u64, stream: Stream) {
        let configuration = Configuration { grid, block, shared, stream };
        runtime().configurations.lock().0.entry(os::thread()).or_default().push(configuration);
        Ok(())
    }

    fn __hipPopCallConfiguration(grid: Out<Dim3>, block: Out<Dim3>, shared: Out<u64>, stream: Out<Stream>) {
        let found = runtime().configurations.lock().0.get_mut(&os::thread()).and_then(Vec::pop);
        let found = found.ok_or_else(|| Code::MissingConfiguration.because("a kernel was called without <<< >>>"))?;
        grid.put(found.grid).and(block.put(found.block)).and(shared.put(found.shared)).and(stream.put(found.stream))
    }

    fn hipLaunchKernel | hipLaunchKernel_spt(function: u64, grid: Dim3, block: Dim3, values: In<In<u8>>, shared: u64, stream: Stream) {
        launch(function, Configuration { grid, block, shared, stream }, |kernel| gather(kernel, values))
    }

    fn hipModuleLaunchKernel(
        function: u64, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared: u32, stream: Stream, values: In<In<u8>>, extra: In<In<u8>>,
    ) {
        let (grid, block) = (Dim3([grid_x, grid_y, grid_z]), Dim3([x, y, z]));
        launch(function, Configuration { grid, block, shared: shared.into(), stream }, |kernel| {
            if extra.address() == 0 { gather(kernel, values) } else { packed(kernel, extra) }
        })
    }

    fn hipFuncGetAttributes(out: Out<Attributes>, function: u64) {
        let kernel = describe(function)?;
        out.put(Attributes {
            binary_version: 120,
            private_size: kernel.private_memory,
            max_dynamic_shared_size: LOCAL_MEMORY.saturating_sub(kernel.shared_memory) as i32,
            max_threads: kernel.max_group_size as i32,
            registers: kernel.registers as i32,
            shared_size: kernel.shared_memory,
            ..Attributes::default()
        })
    }

    /// These only tune hardware.
    fn hipFuncSetAttribute | hipFuncSetCacheConfig | hipFuncSetSharedMemConfig(function: u64) {
        describe(function).map(drop)
    }

    fn hipOccupancyMaxActiveBlocksPerMultiprocessor
    | hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    | hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(out: Out<i32>, function: u64, size: i32, shared: u64) {
        Code::InvalidValue.unless(size > 0, "the block size is not positive")?;
        out.put(groups_per_unit(&describe(function)?, size as u64, shared) as i32)
    }

    fn hipOccupancyMaxPotentialBlockSize | hipModuleOccupancyMaxPotentialBlockSize(
        grid: Out<i32>, block: Out<i32>, function: u64, shared: u64, limit: i32,
    ) {
        let kernel = describe(function)?;
        let size = kernel.max_group_size.min(if limit > 0 { limit as u64 } else { u64::MAX }).max(1);
        grid.put((groups_per_unit(&kernel, size, shared) * device::units()) as i32).and(block.put(size as i32))
    }
}
