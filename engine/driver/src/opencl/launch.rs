//! Launching kernels. A refusal is told to the user too, since many programs ignore the status.

use lanescope_link::Launch;
use lanescope_link::device::{LOCAL_MEMORY, MAX_GROUP_SIZE};

use super::constants::*;
use super::error::*;
use super::event::Event;
use super::ffi::{In, Out, status};
use super::group_size;
use super::handle::Handle;
use super::kernel::{Kernel, Setting};
use super::kernel_info::volume;
use super::queue::Queue;
use super::schedule::{Enqueue, Work};
use crate::connection::call;
use crate::os;

/// Sizes are 1 and offsets 0 beyond `dimensions`.
struct Range {
    dimensions: usize,
    offset: [u64; 3],
    global: [u64; 3],
    group: Option<[u64; 3]>,
}

impl Range {
    fn read(dimensions: u32, offset: In<u64>, global: In<u64>, group: Option<In<u64>>) -> Result<Self, Refusal> {
        if !(1..=3).contains(&dimensions) {
            return Err(CL_INVALID_WORK_DIMENSION.because(format!("a range has 1 to 3 dimensions, not {dimensions}")));
        }
        let dimensions = dimensions as usize;
        let read = |list: In<u64>, rest: u64| {
            list.take(dimensions).map(|given| std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(rest)))
        };
        // Since OpenCL 2.1 no size means an empty range.
        let (offset, global) = (read(offset, 0).unwrap_or_default(), read(global, 1).unwrap_or([0, 1, 1]));
        if volume(&global) == u64::MAX {
            return Err(CL_INVALID_GLOBAL_WORK_SIZE.because("the range has more work-items than a size_t can count"));
        }
        if (0..3).any(|axis| offset[axis].checked_add(global[axis]).is_none()) {
            return Err(CL_INVALID_GLOBAL_OFFSET.because("the offset plus the global size does not fit a size_t"));
        }
        Ok(Self { dimensions, offset, global, group: group.and_then(|group| read(group, 1)) })
    }

    fn show(&self, size: [u64; 3]) -> String {
        size[..self.dimensions].iter().map(u64::to_string).collect::<Vec<_>>().join("x")
    }

    fn group_size(&self, kernel: &Kernel) -> Result<[u64; 3], Refusal> {
        let required = kernel.signature().required_group_size;
        let group =
            self.group.or(required).unwrap_or_else(|| group_size::choose(self.global, kernel.signature().width.into()));
        let refuse = |fault: String| {
            Err(CL_INVALID_WORK_GROUP_SIZE.because(format!("the group size {} {fault}", self.show(group))))
        };
        match required {
            Some([x, y, z]) if [x, y, z] != group => {
                refuse(format!("differs from the kernel's reqd_work_group_size({x},{y},{z})"))
            }
            _ if group.contains(&0) => refuse("is empty".into()),
            _ if volume(&group) > MAX_GROUP_SIZE => refuse(format!("has more than {MAX_GROUP_SIZE} work-items")),
            _ if !kernel.executable.uneven_groups
                && (0..3).any(|axis| !self.global[axis].is_multiple_of(group[axis])) =>
            {
                refuse(format!("does not divide the global size {}", self.show(self.global)))
            }
            _ => Ok(group),
        }
    }
}

fn settings(kernel: &Kernel) -> Result<Vec<Setting>, Refusal> {
    let needed = kernel.local_memory();
    if needed > LOCAL_MEMORY {
        return Err(CL_OUT_OF_RESOURCES
            .because(format!("a group needs {needed} bytes of local memory, and has {LOCAL_MEMORY}")));
    }
    let unset = |index| CL_INVALID_KERNEL_ARGS.because(format!("{} is not set", kernel.describe_argument(index)));
    kernel
        .arguments
        .lock()
        .iter()
        .enumerate()
        .map(|(index, setting)| setting.clone().ok_or_else(|| unset(index)))
        .collect()
}

fn prepare(queue: &Queue, kernel: &Kernel, range: Range) -> Result<Work, Refusal> {
    let foreign = |error: Error| error.because("the kernel and the queue belong to different contexts");
    queue.context.check_same(&kernel.program.context).map_err(foreign)?;
    let settings = settings(kernel)?;
    let group_size = range.group_size(kernel)?;
    if range.global.contains(&0) {
        return Ok(Work::Nothing);
    }
    let buffers: Vec<_> = settings.iter().filter_map(|setting| setting.buffer.upgrade()).collect();
    let owners = (buffers, kernel.executable.clone());
    let launch = Launch {
        program: kernel.executable.id,
        kernel: kernel.index,
        arguments: settings.into_iter().map(|setting| setting.value).collect(),
        dimensions: range.dimensions as u8,
        global_size: range.global,
        global_offset: range.offset,
        group_size,
        stack: os::call_stack(),
    };
    Ok(Work::Device(Box::new(move || {
        let index = launch.kernel;
        let outcome = call(launch)
            .map_err(|cause| CL_OUT_OF_RESOURCES.reported(&action(&owners.1.kernels[index].name), cause))?;
        drop(owners);
        if !outcome.output.is_empty() {
            os::print(&outcome.output);
        }
        require(outcome.error_name.is_none(), CL_OUT_OF_RESOURCES)
    })))
}

fn action(kernel: &str) -> String {
    format!("The launch of kernel `{kernel}`")
}

fn launch(enqueue: Enqueue, kind: u32, kernel: Handle<Kernel>, range: Result<Range, Refusal>) -> Result<()> {
    let kernel = kernel.get().map_err(|error| error.reported("A launch", "its kernel is null or released"))?;
    let work = range.and_then(|range| prepare(&enqueue.queue, &kernel, range));
    enqueue.submit(kind, work.map_err(|refusal| refusal.reported(&action(&kernel.signature().name)))?)
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueNDRangeKernel(
    queue: Handle<Queue>,
    kernel: Handle<Kernel>,
    dimensions: u32,
    offset: In<u64>,
    global: In<u64>,
    group: In<u64>,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let range = Range::read(dimensions, offset, global, Some(group));
        launch(Enqueue::new(queue, count, waits, event)?, CL_COMMAND_NDRANGE_KERNEL, kernel, range)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueTask(
    queue: Handle<Queue>,
    kernel: Handle<Kernel>,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    let range = Range { dimensions: 1, offset: [0; 3], global: [1; 3], group: Some([1; 3]) };
    status(|| launch(Enqueue::new(queue, count, waits, event)?, CL_COMMAND_TASK, kernel, Ok(range)))
}

#[expect(non_snake_case, reason = "it has the extension's name")]
pub extern "C" fn clGetKernelSuggestedLocalWorkSizeKHR(
    queue: Handle<Queue>,
    kernel: Handle<Kernel>,
    dimensions: u32,
    offset: In<u64>,
    global: In<u64>,
    group: Out<u64>,
) -> i32 {
    status(|| {
        let (queue, kernel) = (queue.get()?, kernel.get()?);
        queue.context.check_same(&kernel.program.context)?;
        let range = Range::read(dimensions, offset, global, None).map_err(|refusal| refusal.error)?;
        require(!range.global.contains(&0), CL_INVALID_GLOBAL_WORK_SIZE)?;
        require(!group.is_null(), CL_INVALID_VALUE)?;
        group.fill(&range.group_size(&kernel).map_err(|refusal| refusal.error)?[..range.dimensions]);
        Ok(())
    })
}
