//! Command queues, and the commands that only order others.

use std::sync::Arc;

use super::constants::*;
use super::context::Context;
use super::device::{Device, QUEUE_PROPERTIES, device};
use super::error::*;
use super::event::{Event, events_of};
use super::ffi::{In, Out, Properties, create, status};
use super::handle::{Handle, Identity, Object, register};
use super::info::{Info, answer};
use super::schedule::{Backlog, Enqueue, Work};
use crate::lock::Lock;

pub struct Queue {
    pub id: Identity<Self>,
    pub context: Arc<Context>,
    flags: u64,
    properties: Properties,
    pub backlog: Lock<Backlog>,
}

impl Object for Queue {
    const INVALID: Error = CL_INVALID_COMMAND_QUEUE;
}

impl Queue {
    fn open(
        context: Handle<Context>,
        device: Handle<Device>,
        flags: u64,
        properties: Properties,
    ) -> Result<Handle<Self>> {
        let context = context.get()?;
        device.check()?;
        require(flags & !(QUEUE_PROPERTIES | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT) == 0, CL_INVALID_VALUE)?;
        require(flags & !QUEUE_PROPERTIES == 0, CL_INVALID_QUEUE_PROPERTIES)?;
        require(properties.get(CL_QUEUE_SIZE).is_none(), CL_INVALID_VALUE)?;
        let queue = register(|id| Self { id, context, flags, properties, backlog: Lock::default() });
        queue.context.add_queue(&queue);
        queue.id.handle.retain().map(|()| queue.id.handle)
    }

    pub fn in_order(&self) -> bool {
        self.flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
    }

    pub fn profiles(&self) -> bool {
        self.flags & CL_QUEUE_PROFILING_ENABLE != 0
    }

    /// Waits for every command that has been enqueued.
    pub fn drain(&self) {
        let unfinished = self.backlog.lock().unfinished();
        for event in unfinished {
            event.wait();
        }
    }

    /// Reports a command that has failed since the last blocking call.
    pub fn take_failure(&self) -> Result<()> {
        self.backlog.lock().failure.take().map_or(Ok(()), Err)
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateCommandQueue(
    context: Handle<Context>,
    device: Handle<Device>,
    flags: u64,
    code: Out<i32>,
) -> Handle<Queue> {
    create(code, || Queue::open(context, device, flags, Properties::default()))
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateCommandQueueWithProperties(
    context: Handle<Context>,
    device: Handle<Device>,
    properties: In<u64>,
    code: Out<i32>,
) -> Handle<Queue> {
    create(code, || {
        let properties = Properties::read(properties, &[CL_QUEUE_PROPERTIES, CL_QUEUE_SIZE], CL_INVALID_VALUE)?;
        Queue::open(context, device, properties.get(CL_QUEUE_PROPERTIES).unwrap_or(0), properties)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetCommandQueueInfo(
    queue: Handle<Queue>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let object = queue.get()?;
        Ok(match name {
            CL_QUEUE_CONTEXT => object.context.id.handle.into(),
            CL_QUEUE_DEVICE => device().into(),
            CL_QUEUE_REFERENCE_COUNT => queue.references()?.into(),
            CL_QUEUE_PROPERTIES => object.flags.into(),
            CL_QUEUE_PROPERTIES_ARRAY => Info::list(object.properties.0.iter().copied()),
            CL_QUEUE_DEVICE_DEFAULT => Handle::<Queue>::default().into(),
            CL_QUEUE_SIZE => return Err(CL_INVALID_COMMAND_QUEUE),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

/// Commands start as soon as they can, so there is nothing to flush.
#[unsafe(no_mangle)]
pub extern "C" fn clFlush(queue: Handle<Queue>) -> i32 {
    status(|| queue.get().map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn clFinish(queue: Handle<Queue>) -> i32 {
    status(|| {
        let queue = queue.get()?;
        queue.drain();
        queue.take_failure()
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueMarkerWithWaitList(
    queue: Handle<Queue>,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| Enqueue::new(queue, count, waits, event)?.submit(CL_COMMAND_MARKER, Work::Nothing))
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueBarrierWithWaitList(
    queue: Handle<Queue>,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| Enqueue::new(queue, count, waits, event)?.submit(CL_COMMAND_BARRIER, Work::Nothing))
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueMarker(queue: Handle<Queue>, event: Out<Handle<Event>>) -> i32 {
    status(|| {
        let enqueue = Enqueue::after(queue.get()?, Vec::new(), Some(event))?;
        require(!event.is_null(), CL_INVALID_VALUE)?;
        enqueue.submit(CL_COMMAND_MARKER, Work::Nothing)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueBarrier(queue: Handle<Queue>) -> i32 {
    status(|| Enqueue::after(queue.get()?, Vec::new(), None)?.submit(CL_COMMAND_BARRIER, Work::Nothing))
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueWaitForEvents(queue: Handle<Queue>, count: u32, waits: In<Handle<Event>>) -> i32 {
    status(|| Enqueue::after(queue.get()?, events_of(count, waits)?, None)?.submit(CL_COMMAND_BARRIER, Work::Nothing))
}
