//! Shared virtual memory. Every allocation is fine-grained, so mapping one moves nothing.

use super::buffer::{KERNEL_ACCESS, check_flags};
use super::constants::*;
use super::context::Context;
use super::error::*;
use super::event::Event;
use super::ffi::{Address, In, Out, UserData, status};
use super::handle::Handle;
use super::map::access_of;
use super::pointer::{Allocation, Kind, allocate_block, check_range, enqueue_copy, filling};
use super::queue::Queue;
use super::schedule::{Enqueue, Work};
use super::transfer::migrate;

fn allocate(context: Handle<Context>, flags: u64, size: u64, alignment: u32) -> Result<Address> {
    let context = context.get()?;
    let atomics = if flags & CL_MEM_SVM_FINE_GRAIN_BUFFER == 0 { 0 } else { CL_MEM_SVM_ATOMICS };
    check_flags(flags, KERNEL_ACCESS | CL_MEM_SVM_FINE_GRAIN_BUFFER | atomics)?;
    let block = allocate_block(size, alignment, flags & CL_MEM_READ_ONLY != 0)?;
    Ok(context.pointers.add(Allocation { block, kind: Kind::Svm, flags: 0, device: Handle::default() }))
}

#[unsafe(no_mangle)]
pub extern "C" fn clSVMAlloc(context: Handle<Context>, flags: u64, size: u64, alignment: u32) -> Address {
    allocate(context, flags, size, alignment).unwrap_or_default()
}

#[unsafe(no_mangle)]
pub extern "C" fn clSVMFree(context: Handle<Context>, pointer: Address) {
    // This call has no status. A bad pointer has been reported.
    let _ = context.get().and_then(|context| context.pointers.free(pointer));
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueSVMFree(
    queue: Handle<Queue>,
    pointer_count: u32,
    pointers: In<Address>,
    callback: Option<extern "C" fn(Handle<Queue>, u32, *mut Address, UserData)>,
    data: UserData,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?;
        let mut pointers = pointers.list(pointer_count).ok_or(CL_INVALID_VALUE)?;
        let context = &enqueue.queue.context;
        let doomed =
            pointers.iter().filter(|_| callback.is_none()).filter_map(|&pointer| context.pointers.find(pointer));
        doomed.for_each(|allocation| allocation.block.blame_free());
        let context = context.id.handle;
        let work = Work::host(move || match callback {
            Some(callback) => callback(queue, pointer_count, pointers.as_mut_ptr(), data),
            None => pointers.into_iter().for_each(|pointer| clSVMFree(context, pointer)),
        });
        enqueue.submit(CL_COMMAND_SVM_FREE, work)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueSVMMemcpy(
    queue: Handle<Queue>,
    blocking: u32,
    to: Address,
    from: Address,
    size: u64,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        enqueue_copy(
            Enqueue::new(queue, count, waits, event)?.blocking(blocking),
            CL_COMMAND_SVM_MEMCPY,
            to,
            from,
            size,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueSVMMemFill(
    queue: Handle<Queue>,
    to: Address,
    pattern: In<u8>,
    step: u64,
    size: u64,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        Enqueue::new(queue, count, waits, event)?.submit(CL_COMMAND_SVM_MEMFILL, filling(to, pattern, step, size)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueSVMMap(
    queue: Handle<Queue>,
    blocking: u32,
    flags: u64,
    pointer: Address,
    size: u64,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?.blocking(blocking);
        access_of(flags)?;
        require(size > 0, CL_INVALID_VALUE)?;
        check_range("Mapping GPU memory", pointer, size)?;
        enqueue.submit(CL_COMMAND_SVM_MAP, Work::Nothing)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueSVMUnmap(
    queue: Handle<Queue>,
    pointer: Address,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?;
        check_range("Unmapping GPU memory", pointer, 1)?;
        enqueue.submit(CL_COMMAND_SVM_UNMAP, Work::Nothing)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueSVMMigrateMem(
    queue: Handle<Queue>,
    pointer_count: u32,
    pointers: In<Address>,
    sizes: In<u64>,
    flags: u64,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?;
        let pointers = pointers.filled_list(pointer_count)?;
        let sizes = sizes.take(pointers.len()).unwrap_or_else(|| vec![0; pointers.len()]);
        for (pointer, size) in pointers.into_iter().zip(sizes) {
            let allocation = enqueue.queue.context.pointers.find(pointer).ok_or(CL_INVALID_VALUE)?;
            require(allocation.block.span.holds(pointer.span(size)), CL_INVALID_VALUE)?;
        }
        migrate(enqueue, CL_COMMAND_SVM_MIGRATE_MEM, flags)
    })
}
