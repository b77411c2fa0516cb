//! `cl_intel_unified_shared_memory`, on which SYCL and OpenMP stand. Its functions are found by name, not exported.

#![expect(non_snake_case, reason = "they have the extension's names")]

use super::constants::*;
use super::context::Context;
use super::device::Device;
use super::error::*;
use super::event::Event;
use super::ffi::{Address, In, Out, Properties, create, status};
use super::handle::Handle;
use super::info::answer;
use super::pointer::{Allocation, Kind, allocate_block, check_range, enqueue_copy, filling};
use super::queue::Queue;
use super::schedule::{Enqueue, Work};
use super::transfer::{migrate, repeat};

fn allocate(
    kind: Kind,
    context: Handle<Context>,
    device: Handle<Device>,
    properties: In<u64>,
    size: u64,
    alignment: u32,
) -> Result<Address> {
    let context = context.get()?;
    if kind == Kind::Device { device.check() } else { device.check_or_null() }?;
    let properties = Properties::read(properties, &[CL_MEM_ALLOC_FLAGS_INTEL], CL_INVALID_PROPERTY)?;
    let flags = properties.get(CL_MEM_ALLOC_FLAGS_INTEL).unwrap_or(0);
    Ok(context.pointers.add(Allocation { block: allocate_block(size, alignment, false)?, kind, flags, device }))
}

pub extern "C" fn clHostMemAllocINTEL(
    context: Handle<Context>,
    properties: In<u64>,
    size: u64,
    alignment: u32,
    code: Out<i32>,
) -> Address {
    create(code, || allocate(Kind::Host, context, Handle::default(), properties, size, alignment))
}

pub extern "C" fn clDeviceMemAllocINTEL(
    context: Handle<Context>,
    device: Handle<Device>,
    properties: In<u64>,
    size: u64,
    alignment: u32,
    code: Out<i32>,
) -> Address {
    create(code, || allocate(Kind::Device, context, device, properties, size, alignment))
}

pub extern "C" fn clSharedMemAllocINTEL(
    context: Handle<Context>,
    device: Handle<Device>,
    properties: In<u64>,
    size: u64,
    alignment: u32,
    code: Out<i32>,
) -> Address {
    create(code, || allocate(Kind::Shared, context, device, properties, size, alignment))
}

pub extern "C" fn clMemFreeINTEL(context: Handle<Context>, pointer: Address) -> i32 {
    status(|| context.get()?.pointers.free(pointer))
}

pub extern "C" fn clMemBlockingFreeINTEL(context: Handle<Context>, pointer: Address) -> i32 {
    status(|| {
        // Any kernel can reach any allocation through a stored pointer.
        let context = context.get()?;
        context.drain();
        context.pointers.free(pointer)
    })
}

pub extern "C" fn clGetMemAllocInfoINTEL(
    context: Handle<Context>,
    pointer: Address,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let allocation = context.get()?.pointers.find(pointer).filter(|allocation| allocation.kind != Kind::Svm);
        Ok(match name {
            CL_MEM_ALLOC_TYPE_INTEL => match allocation.map(|allocation| allocation.kind) {
                Some(Kind::Host) => CL_MEM_TYPE_HOST_INTEL.into(),
                Some(Kind::Device) => CL_MEM_TYPE_DEVICE_INTEL.into(),
                Some(Kind::Shared) => CL_MEM_TYPE_SHARED_INTEL.into(),
                Some(Kind::Svm) | None => CL_MEM_TYPE_UNKNOWN_INTEL.into(),
            },
            CL_MEM_ALLOC_BASE_PTR_INTEL => allocation.map_or(0, |allocation| allocation.block.span.address).into(),
            CL_MEM_ALLOC_SIZE_INTEL => allocation.map_or(0, |allocation| allocation.block.span.size).into(),
            CL_MEM_ALLOC_DEVICE_INTEL => allocation.map(|allocation| allocation.device).unwrap_or_default().into(),
            CL_MEM_ALLOC_FLAGS_INTEL => allocation.map_or(0, |allocation| allocation.flags).into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

pub extern "C" fn clEnqueueMemcpyINTEL(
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
            CL_COMMAND_MEMCPY_INTEL,
            to,
            from,
            size,
        )
    })
}

pub extern "C" fn clEnqueueMemFillINTEL(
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
        Enqueue::new(queue, count, waits, event)?.submit(CL_COMMAND_MEMFILL_INTEL, filling(to, pattern, step, size)?)
    })
}

pub extern "C" fn clEnqueueMemsetINTEL(
    queue: Handle<Queue>,
    to: Address,
    byte: i32,
    size: u64,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?;
        check_range("A fill of GPU memory", to, size)?;
        enqueue.submit(CL_COMMAND_MEMFILL_INTEL, repeat(to, size, vec![byte as u8], ()))
    })
}

pub extern "C" fn clEnqueueMigrateMemINTEL(
    queue: Handle<Queue>,
    pointer: Address,
    size: u64,
    flags: u64,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?;
        check_range("A prefetch of GPU memory", pointer, size)?;
        migrate(enqueue, CL_COMMAND_MIGRATEMEM_INTEL, flags)
    })
}

pub extern "C" fn clEnqueueMemAdviseINTEL(
    queue: Handle<Queue>,
    pointer: Address,
    size: u64,
    _advice: u32,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?;
        check_range("Advice on GPU memory", pointer, size)?;
        enqueue.submit(CL_COMMAND_MEMADVISE_INTEL, Work::Nothing)
    })
}
