//! Reads the buffers and allocations that the tracer has found.

use std::time::Instant;

use lanescope_eval::{Value, parse};
use lanescope_target::{Argument, Call, Passing, RegisterClass};

use super::Session;
use crate::api::{self, Object, ObjectKind};
use crate::{Error, Focus, FrameRef, Result, Side};

const MAX_COPY_BYTES: u64 = 1 << 30;

/// A buffer's contents, in memory that was allocated in the program for the purpose. A client may still hold values that
/// lie in it, so the memory serves no other buffer while this one lives.
pub(super) struct BufferCopy {
    buffer: u64,
    size: u64,
    address: u64,
    /// Whether it is whole, and nothing has run or been written since it was made.
    is_current: bool,
}

impl BufferCopy {
    fn is_of(&self, buffer: &Object) -> bool {
        (self.buffer, Some(self.size)) == (buffer.handle, buffer.size)
    }
}

impl Session {
    /// The contents of a buffer or an allocation, as an array of `element`, whose size is `element_size`.
    pub fn read_object(
        &mut self,
        at: FrameRef,
        object: &Object,
        element: &str,
        element_size: u64,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Value> {
        let size = object.size.unwrap_or(0);
        let address = if object.kind == ObjectKind::Buffer {
            self.copy_buffer(at.focus, object, size, is_cancelled)?
        } else {
            object.handle
        };
        self.inspect()?.evaluate(at, &parse(&format!("*({element} *){address:#x}@{}", size / element_size))?)
    }

    pub(super) fn outdate_copies(&mut self) {
        self.run.copies.iter_mut().for_each(|copy| copy.is_current = false);
    }

    /// A buffer has no address, so the program's own runtime is asked for a copy. That takes a queue of its own,
    /// since a stopped kernel may be holding up the program's.
    fn copy_buffer(
        &mut self,
        focus: Focus,
        buffer: &Object,
        size: u64,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<u64> {
        let refused = |why: &str| Error::Refused(format!("cannot read this buffer: {why}"));
        if let Some(copy) = self.run.copies.iter().find(|copy| copy.is_of(buffer) && copy.is_current) {
            return Ok(copy.address);
        }
        if size > MAX_COPY_BYTES {
            return Err(refused("it is larger than 1 GiB"));
        }
        if self.inspect()?.runtime_call(focus).is_none()
            && self.trace(|trace| trace.pending.contains_key(&focus.thread.wave))
        {
            return Err(refused("this thread is inside a runtime call; select another, or stop in your own code"));
        }
        let objects = self.trace(|trace| trace.objects.all());
        let queue = objects.iter().find(|queue| queue.kind == ObjectKind::Queue && queue.context == buffer.context);
        let (context, device) = buffer
            .context
            .zip(queue.and_then(|queue| queue.device))
            .ok_or_else(|| refused("its context has no queue yet"))?;
        let is_released = |copy: &mut BufferCopy| !objects.iter().any(|object| copy.is_of(object));
        for released in self.run.copies.extract_if(.., is_released).collect::<Vec<_>>() {
            self.call_by_name(focus, "free", &[released.address], is_cancelled)?;
        }
        let address = match self.run.copies.iter().find(|copy| copy.is_of(buffer)) {
            Some(copy) => copy.address,
            None => {
                let address = self.call_by_name(focus, "malloc", &[size], is_cancelled)?;
                if address == 0 {
                    return Err(refused("the program is out of memory"));
                }
                self.run.copies.push(BufferCopy { buffer: buffer.handle, size, address, is_current: false });
                address
            }
        };
        let queue = self.call_by_name(focus, "clCreateCommandQueue", &[context, device, 0, 0], is_cancelled)?;
        let read = [queue, buffer.handle, 1, 0, size, address, 0, 0, 0];
        let status = self.call_by_name(focus, "clEnqueueReadBuffer", &read, is_cancelled)? as i32;
        self.call_by_name(focus, "clReleaseCommandQueue", &[queue], is_cancelled)?;
        if status != 0 {
            return Err(refused(&format!("clEnqueueReadBuffer gave error {status}")));
        }
        self.run.copies.iter_mut().for_each(|copy| copy.is_current |= copy.address == address);
        Ok(address)
    }

    /// For a function whose arguments and result are integers or pointers.
    fn call_by_name(
        &mut self,
        focus: Focus,
        name: &str,
        words: &[u64],
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<u64> {
        let is_in = |module: &&std::sync::Arc<lanescope_symbols::Module>| {
            if name.starts_with("cl") { self.is_runtime_library(module) } else { module.name().starts_with("libc.so") }
        };
        let function =
            self.debuggee.modules[Side::Host].iter().filter(is_in).find_map(|module| api::entry(module, name));
        let function = function.ok_or_else(|| Error::Refused(format!("the program has no {name}")))?;
        let passing = Passing::Registers { classes: vec![RegisterClass::Integer], size: 8 };
        let arguments = words
            .iter()
            .map(|word| Argument { bytes: word.to_le_bytes().to_vec(), passing: passing.clone() })
            .collect();
        let call = Call { wave: focus.thread.wave, lane: focus.lane, function, arguments, result: passing };
        let result = self.call(Side::Host, &call, Instant::now(), is_cancelled)?;
        Ok(result.try_into().map_or(0, u64::from_le_bytes))
    }
}
