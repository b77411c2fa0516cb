//! Mapping buffers. An arena is mapped already, so bytes move only for `CL_MEM_USE_HOST_PTR`.

use super::buffer::Buffer;
use super::constants::*;
use super::error::*;
use super::event::Event;
use super::ffi::{Address, In, Out, create, status};
use super::handle::Handle;
use super::queue::Queue;
use super::schedule::{Enqueue, Work};
use super::transfer::copy;

#[derive(Clone, Copy)]
pub struct Mapped {
    /// What the program was given.
    view: Address,
    device: Address,
    size: u64,
    writes: bool,
}

/// Whether a mapping reads, and whether it writes. No flags at all is taken to mean both.
pub fn access_of(flags: u64) -> Result<(bool, bool)> {
    require(flags & !(CL_MAP_READ | CL_MAP_WRITE) == 0 || flags == CL_MAP_WRITE_INVALIDATE_REGION, CL_INVALID_VALUE)?;
    Ok((flags == 0 || flags & CL_MAP_READ != 0, flags != CL_MAP_READ))
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueMapBuffer(
    queue: Handle<Queue>,
    buffer: Handle<Buffer>,
    blocking: u32,
    flags: u64,
    offset: u64,
    size: u64,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
    code: Out<i32>,
) -> Address {
    create(code, || {
        let enqueue = Enqueue::new(queue, count, waits, event)?.blocking(blocking);
        let buffer = buffer.get_in(&enqueue.queue.context)?;
        let (reads, writes) = access_of(flags)?;
        let device = buffer.range(offset, size)?;
        require(size > 0, CL_INVALID_VALUE)?;
        buffer.check_host_access(reads, writes)?;
        let view = if buffer.host.is_null() { device } else { buffer.host.plus(offset) };
        let work = if flags == CL_MAP_WRITE_INVALIDATE_REGION {
            Work::Nothing
        } else {
            copy(device, view, size, buffer.clone())
        };
        enqueue.submit(CL_COMMAND_MAP_BUFFER, work)?;
        buffer.mapped.lock().push(Mapped { view, device, size, writes });
        Ok(view)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueUnmapMemObject(
    queue: Handle<Queue>,
    buffer: Handle<Buffer>,
    view: Address,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?;
        let buffer = buffer.get_in(&enqueue.queue.context)?;
        let mut all = buffer.mapped.lock();
        let index = all.iter().rposition(|mapped| mapped.view == view).ok_or(CL_INVALID_VALUE)?;
        let Mapped { device, size, writes, .. } = all.remove(index);
        drop(all);
        enqueue
            .submit(CL_COMMAND_UNMAP_MEM_OBJECT, if writes { copy(view, device, size, buffer) } else { Work::Nothing })
    })
}
