//! Contexts.

use std::sync::{Arc, Weak};

use super::constants::*;
use super::device::{Device, check_devices, device, device_of_type};
use super::error::*;
use super::ffi::{Callback, In, Out, Properties, UserData, create, status};
use super::handle::{Handle, Identity, Object, publish};
use super::info::{Info, answer};
use super::platform::platform;
use super::pointer::Pointers;
use super::queue::Queue;
use crate::lock::Lock;
use crate::process::process;

pub struct Context {
    pub id: Identity<Self>,
    properties: Properties,
    pub pointers: Pointers,
    queues: Lock<Vec<Weak<Queue>>>,
}

impl Object for Context {
    const INVALID: Error = CL_INVALID_CONTEXT;
}

/// Never called: errors go to the debugger, which shows them.
type ErrorCallback = Option<extern "C" fn()>;

impl Context {
    fn open(properties: In<u64>) -> Result<Handle<Self>> {
        let known = [CL_CONTEXT_PLATFORM, CL_CONTEXT_INTEROP_USER_SYNC];
        let properties = Properties::read(properties, &known, CL_INVALID_PROPERTY)?;
        require(
            properties.get(CL_CONTEXT_PLATFORM).is_none_or(|given| given == platform().address()),
            CL_INVALID_PLATFORM,
        )?;
        require(process().connections.reachable(), CL_DEVICE_NOT_AVAILABLE)?;
        publish(|id| Self { id, properties, pointers: Pointers::default(), queues: Lock::default() })
    }

    /// Checks that an object of `other` may be used with one of this context.
    pub fn check_same(&self, other: &Self) -> Result<()> {
        require(self.id.handle == other.id.handle, CL_INVALID_CONTEXT)
    }

    pub fn add_queue(&self, queue: &Arc<Queue>) {
        let mut queues = self.queues.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(queue));
    }

    /// Waits for every command that has been enqueued.
    pub fn drain(&self) {
        let queues = self.queues.lock().clone();
        queues.iter().filter_map(Weak::upgrade).for_each(|queue| queue.drain());
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateContext(
    properties: In<u64>,
    count: u32,
    devices: In<Handle<Device>>,
    callback: ErrorCallback,
    data: UserData,
    code: Out<i32>,
) -> Handle<Context> {
    create(code, || {
        require(count > 0, CL_INVALID_VALUE)?;
        data.check(callback)?;
        check_devices(count, devices)?;
        Context::open(properties)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateContextFromType(
    properties: In<u64>,
    kind: u64,
    callback: ErrorCallback,
    data: UserData,
    code: Out<i32>,
) -> Handle<Context> {
    create(code, || {
        data.check(callback)?;
        device_of_type(kind)?.ok_or(CL_DEVICE_NOT_FOUND)?;
        Context::open(properties)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetContextInfo(
    context: Handle<Context>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    answer(room, value, size, || {
        let object = context.get()?;
        Ok(match name {
            CL_CONTEXT_REFERENCE_COUNT => context.references()?.into(),
            CL_CONTEXT_NUM_DEVICES => 1_u32.into(),
            CL_CONTEXT_DEVICES => device().into(),
            CL_CONTEXT_PROPERTIES => Info::list(object.properties.0.iter().copied()),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clSetContextDestructorCallback(
    context: Handle<Context>,
    callback: Callback<Handle<Context>>,
    data: UserData,
) -> i32 {
    status(|| context.get()?.id.add_destructor(callback, data))
}
