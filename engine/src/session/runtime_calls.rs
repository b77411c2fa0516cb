//! Turns the tracing of runtime calls on and off, and reads the objects that it finds.

use lanescope_eval::{Value, parse};
use lanescope_target::{Argument, Call, Passing, RegisterClass};

use super::Session;
use crate::api::{self, Object, ObjectKind, Trace, UNASKED_CALLS};
use crate::{Error, Filter, Focus, FrameRef, Result, Side};

const MAX_COPY_BYTES: u64 = 1 << 30;

/// A buffer's contents, in memory that was allocated in the program for the purpose.
pub(super) struct BufferCopy {
    buffer: u64,
    address: u64,
    /// Whether it is whole, and nothing has run since it was made.
    pub is_current: bool,
}

impl Session {
    /// `None` leaves it to the session: calls are traced on the built-in GPU, up to a limit.
    pub fn set_tracing(&mut self, on: Option<bool>) {
        self.options.trace_api = on;
        self.apply_tracing();
    }

    pub fn is_tracing(&self) -> bool {
        let unasked = self.debuggee.builtin.is_some() && !self.run.has_many_calls;
        !self.options.no_debug
            && !self.run.is_dump
            && (self.stops_at(Filter::ApiError) || self.options.trace_api.unwrap_or(unasked))
    }

    pub fn uses_runtime(&self) -> bool {
        self.debuggee.gpu.is_some() && self.debuggee.builtin.is_none()
            || self.debuggee.modules[Side::Host].iter().any(|module| self.is_runtime_library(module))
    }

    fn is_runtime_library(&self, module: &lanescope_symbols::Module) -> bool {
        api::is_runtime_library(module) || self.debuggee.is_builtin_driver(module)
    }

    pub fn trace<T>(&self, read: impl FnOnce(&Trace) -> T) -> T {
        self.breakpoints.tracer.read(read)
    }

    pub(super) fn apply_tracing(&mut self) {
        let is_asked = self.options.trace_api.is_some() || self.stops_at(Filter::ApiError);
        if !is_asked && self.trace(|trace| trace.total) >= UNASKED_CALLS {
            self.run.has_many_calls = true;
            self.notice(format!(
                "After {UNASKED_CALLS} runtime calls, no more are traced. `/api on` or `traceApi` traces them all."
            ));
        }
        let tracer = &self.breakpoints.tracer;
        if self.is_tracing() {
            tracer.stop_at_errors(self.stops_at(Filter::ApiError));
            for (index, module) in self.debuggee.modules[Side::Host].iter().enumerate() {
                let is_library = self.is_runtime_library(module);
                if is_library || index == 0 && self.run.needs_cuda {
                    tracer.cover(module, is_library);
                }
            }
        } else {
            // With calls missing, the list of objects would be wrong.
            tracer.reset();
        }
        self.plant();
    }

    /// The contents of a buffer or an allocation, as an array of `element`, whose size is `element_size`.
    pub fn read_object(&mut self, at: FrameRef, object: &Object, element: &str, element_size: u64) -> Result<Value> {
        let size = object.size.unwrap_or(0);
        let address =
            if object.kind == ObjectKind::Buffer { self.copy_buffer(at.focus, object, size)? } else { object.handle };
        self.inspect()?.evaluate(at, &parse(&format!("*({element} *){address:#x}@{}", size / element_size))?)
    }

    /// A buffer has no address, so the program's own runtime is asked for a copy. That takes a queue of its own,
    /// since a stopped kernel may be holding up the program's.
    fn copy_buffer(&mut self, focus: Focus, buffer: &Object, size: u64) -> Result<u64> {
        let refused = |why: &str| Error::Refused(format!("cannot read this buffer: {why}"));
        if let Some(copy) = self.run.copies.iter().find(|copy| copy.buffer == buffer.handle && copy.is_current) {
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
        for stale in self.run.copies.extract_if(.., |copy| !copy.is_current).collect::<Vec<_>>() {
            self.call_by_name(focus, "free", &[stale.address])?;
        }
        let copy = Some(self.call_by_name(focus, "malloc", &[size])?)
            .filter(|copy| *copy != 0)
            .ok_or_else(|| refused("the program is out of memory"))?;
        self.run.copies.push(BufferCopy { buffer: buffer.handle, address: copy, is_current: false });
        let queue = self.call_by_name(focus, "clCreateCommandQueue", &[context, device, 0, 0])?;
        let status =
            self.call_by_name(focus, "clEnqueueReadBuffer", &[queue, buffer.handle, 1, 0, size, copy, 0, 0, 0])? as i32;
        self.call_by_name(focus, "clReleaseCommandQueue", &[queue])?;
        if status != 0 {
            return Err(refused(&format!("clEnqueueReadBuffer gave error {status}")));
        }
        self.run.copies.last_mut().into_iter().for_each(|copy| copy.is_current = true);
        Ok(copy)
    }

    /// For a function whose arguments and result are integers or pointers.
    fn call_by_name(&mut self, focus: Focus, name: &str, words: &[u64]) -> Result<u64> {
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
        let result = self.call(Side::Host, &call, std::time::Instant::now(), &|| false)?;
        Ok(result.try_into().map_or(0, u64::from_le_bytes))
    }
}
