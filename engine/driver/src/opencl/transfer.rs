//! Commands that read, write, copy and fill buffers.

use std::iter::once;
use std::sync::Arc;

use lanescope_link::Move;

use super::buffer::Buffer;
use super::constants::*;
use super::device::BASE_ALIGNMENT;
use super::error::*;
use super::event::Event;
use super::ffi::{Address, In, Out, status};
use super::handle::Handle;
use super::queue::Queue;
use super::schedule::{Enqueue, Work};

/// Which way bytes go between a buffer and the program's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

impl Direction {
    pub fn open(self, enqueue: &Enqueue, buffer: Handle<Buffer>, host: Address) -> Result<Arc<Buffer>> {
        let buffer = buffer.get_in(&enqueue.queue.context)?;
        require(!host.is_null(), CL_INVALID_VALUE)?;
        buffer.check_host_access(self == Self::Read, self == Self::Write).map(|()| buffer)
    }

    /// The source, then the target.
    pub fn order<T>(self, buffer: T, host: T) -> (T, T) {
        if self == Self::Read { (buffer, host) } else { (host, buffer) }
    }
}

pub const fn function_of(kind: u32) -> &'static str {
    match kind {
        CL_COMMAND_READ_BUFFER => "clEnqueueReadBuffer",
        CL_COMMAND_WRITE_BUFFER => "clEnqueueWriteBuffer",
        CL_COMMAND_COPY_BUFFER => "clEnqueueCopyBuffer",
        CL_COMMAND_FILL_BUFFER => "clEnqueueFillBuffer",
        CL_COMMAND_READ_BUFFER_RECT => "clEnqueueReadBufferRect",
        CL_COMMAND_WRITE_BUFFER_RECT => "clEnqueueWriteBufferRect",
        CL_COMMAND_COPY_BUFFER_RECT => "clEnqueueCopyBufferRect",
        CL_COMMAND_MAP_BUFFER => "clEnqueueMapBuffer",
        CL_COMMAND_UNMAP_MEM_OBJECT => "clEnqueueUnmapMemObject",
        CL_COMMAND_SVM_MEMCPY => "clEnqueueSVMMemcpy",
        CL_COMMAND_SVM_MEMFILL => "clEnqueueSVMMemFill",
        CL_COMMAND_MEMCPY_INTEL => "clEnqueueMemcpyINTEL",
        CL_COMMAND_MEMFILL_INTEL => "clEnqueueMemFillINTEL",
        _ => "an OpenCL command",
    }
}

/// `owners` are kept until the bytes have moved.
pub fn copy(from: Address, to: Address, size: u64, owners: impl Send + 'static) -> Work {
    Work::transfer(once(Move { to: to.get(), from: Some(from.get()), size }), move || {
        to.copy_from(from, size);
        drop(owners);
    })
}

pub fn fill(to: Address, size: u64, pattern: In<u8>, step: u64, owners: impl Send + 'static) -> Result<Work> {
    require(step.is_power_of_two() && step <= BASE_ALIGNMENT.into() && size.is_multiple_of(step), CL_INVALID_VALUE)?;
    let pattern = pattern.take(step as usize).ok_or(CL_INVALID_VALUE)?;
    Ok(repeat(to, size, pattern, owners))
}

pub fn repeat(to: Address, size: u64, pattern: Vec<u8>, owners: impl Send + 'static) -> Work {
    Work::transfer(once(Move { to: to.get(), from: None, size }), move || {
        to.fill(&pattern, size);
        drop(owners);
    })
}

/// All memory is in one place, so a migration only takes its turn in the queue.
pub fn migrate(enqueue: Enqueue, kind: u32, flags: u64) -> Result<()> {
    require(flags & !(CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED) == 0, CL_INVALID_VALUE)?;
    enqueue.submit(kind, Work::Nothing)
}

fn exchange(
    enqueue: Enqueue,
    direction: Direction,
    buffer: Handle<Buffer>,
    offset: u64,
    size: u64,
    host: Address,
) -> Result<()> {
    let buffer = direction.open(&enqueue, buffer, host)?;
    let (from, to) = direction.order(buffer.range(offset, size)?, host);
    let kind = if direction == Direction::Read { CL_COMMAND_READ_BUFFER } else { CL_COMMAND_WRITE_BUFFER };
    enqueue.submit(kind, copy(from, to, size, buffer))
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueReadBuffer(
    queue: Handle<Queue>,
    buffer: Handle<Buffer>,
    blocking: u32,
    offset: u64,
    size: u64,
    to: Address,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        exchange(
            Enqueue::new(queue, count, waits, event)?.blocking(blocking),
            Direction::Read,
            buffer,
            offset,
            size,
            to,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueWriteBuffer(
    queue: Handle<Queue>,
    buffer: Handle<Buffer>,
    blocking: u32,
    offset: u64,
    size: u64,
    from: Address,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        exchange(
            Enqueue::new(queue, count, waits, event)?.blocking(blocking),
            Direction::Write,
            buffer,
            offset,
            size,
            from,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueCopyBuffer(
    queue: Handle<Queue>,
    source: Handle<Buffer>,
    target: Handle<Buffer>,
    source_offset: u64,
    target_offset: u64,
    size: u64,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?;
        let (source, target) = (source.get_in(&enqueue.queue.context)?, target.get_in(&enqueue.queue.context)?);
        let (from, to) = (source.range(source_offset, size)?, target.range(target_offset, size)?);
        require(!from.span(size).overlaps(to.span(size)), CL_MEM_COPY_OVERLAP)?;
        enqueue.submit(CL_COMMAND_COPY_BUFFER, copy(from, to, size, (source, target)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueFillBuffer(
    queue: Handle<Queue>,
    buffer: Handle<Buffer>,
    pattern: In<u8>,
    step: u64,
    offset: u64,
    size: u64,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?;
        let buffer = buffer.get_in(&enqueue.queue.context)?;
        require(offset.is_multiple_of(step), CL_INVALID_VALUE)?;
        enqueue.submit(CL_COMMAND_FILL_BUFFER, fill(buffer.range(offset, size)?, size, pattern, step, buffer)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueMigrateMemObjects(
    queue: Handle<Queue>,
    buffer_count: u32,
    buffers: In<Handle<Buffer>>,
    flags: u64,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?;
        for buffer in buffers.filled_list(buffer_count)? {
            buffer.get_in(&enqueue.queue.context)?;
        }
        migrate(enqueue, CL_COMMAND_MIGRATE_MEM_OBJECTS, flags)
    })
}
