//! Turns the tracing of runtime calls on and off.

use lanescope_target::patience;

use super::Session;
use crate::api::{self, Trace, UNASKED_CALLS};
use crate::{Filter, Side};

impl Session {
    /// `None` leaves it to the session: calls are traced on the built-in GPU, up to a limit.
    pub fn set_tracing(&mut self, on: Option<bool>) {
        patience::commit();
        self.options.trace_api = on;
        self.choose_traced();
        self.plant();
    }

    /// `None` if the user has not said.
    fn wish_to_trace(&self) -> Option<bool> {
        self.stops_at(Filter::ApiError).then_some(true).or(self.options.trace_api)
    }

    pub fn is_tracing(&self) -> bool {
        let unasked = self.debuggee.builtin.is_some() && !self.run.has_many_calls;
        !self.options.no_debug && !self.run.is_dump && self.wish_to_trace().unwrap_or(unasked)
    }

    pub fn uses_runtime(&self) -> bool {
        self.debuggee.gpu.is_some() && self.debuggee.builtin.is_none()
            || self.debuggee.modules[Side::Host].iter().any(|module| self.is_runtime_library(module))
    }

    pub(super) fn is_runtime_library(&self, module: &lanescope_symbols::Module) -> bool {
        api::is_runtime_library(module) || self.debuggee.is_builtin_driver(module)
    }

    pub fn trace<T>(&self, read: impl FnOnce(&Trace) -> T) -> T {
        self.breakpoints.tracer.read(read)
    }

    /// Tells the tracer which code to cover. Its traps change at the next [`Session::plant`].
    pub(super) fn choose_traced(&mut self) {
        if self.wish_to_trace().is_none() && self.trace(|trace| trace.total) >= UNASKED_CALLS {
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
    }
}
