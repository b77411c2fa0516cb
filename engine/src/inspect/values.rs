//! Variables, expressions and registers in one lane's frame.

use std::sync::Arc;

use lanescope_eval::{self as eval, Completion, Expression, Local, Scope, Site, Value, Verdict};
use lanescope_symbols::DebugLevel;
use lanescope_target::{Lane, LaneMask, Pc, RegisterGroup, RegisterInfo};

use super::{FrameRef, Inspector, StackFrame, View};
use crate::code::module_at;
use crate::{Focus, Result};

/// What a function gave back.
#[derive(Clone, Debug)]
pub struct Returned {
    pub function: Arc<str>,
    pub value: Value,
}

impl View<'_> {
    pub(super) fn site(&self, frame: &StackFrame) -> Site<'_> {
        let on_gpu = self.wave.placement.is_some();
        Site { modules: self.modules, pc: frame.frame.lookup_pc, inline_depth: frame.inline_depth, on_gpu }
    }

    pub(super) fn scope<'a>(&'a self, frame: &'a StackFrame, lanes: LaneMask) -> Scope<'a> {
        Scope { state: &self.state, wave: self.wave, frame: &frame.frame, lanes }
    }
}

impl Inspector<'_> {
    pub(crate) fn in_frame<T>(&self, at: FrameRef, work: impl FnOnce(&Site, &Scope) -> T) -> Result<T> {
        let (view, frame) = (self.view(at.focus.thread)?, self.frame(at)?);
        Ok(work(&view.site(&frame), &view.scope(&frame, LaneMask::only(at.focus.lane))))
    }

    pub fn evaluate(&self, at: FrameRef, expression: &Expression) -> Result<Value> {
        self.in_frame(at, |site, scope| Ok(expression.check(site)?.run(scope).lane(at.focus.lane)))?
    }

    pub(crate) fn test(&self, at: FrameRef, condition: &Expression) -> Result<Verdict> {
        self.in_frame(at, |site, scope| Ok(condition.check(site)?.test(scope)))?
    }

    /// The thread has just returned from the function that holds `from`.
    pub(crate) fn returned_value(&self, focus: Focus, from: Pc) -> Option<Returned> {
        let read = |site: &Site, scope: &Scope| {
            let frames = module_at(site.modules, from)?.frames_at(from);
            let callee = Site { pc: from, inline_depth: frames.len().checked_sub(1)?, ..*site };
            Some(Returned { function: frames.last()?.function.clone(), value: eval::returned_value(&callee, scope)? })
        };
        self.in_frame(FrameRef { focus, depth: 0 }, read).ok()?
    }

    pub fn locals(&self, at: FrameRef) -> Result<Vec<Local>> {
        self.in_frame(at, eval::locals)
    }

    pub fn debug_level(&self, at: FrameRef) -> Result<DebugLevel> {
        self.in_frame(at, |site, _| {
            module_at(site.modules, site.pc).map_or(DebugLevel::None, |module| module.debug_level())
        })
    }

    pub fn shared_variables(&self, at: FrameRef) -> Result<Vec<Local>> {
        self.in_frame(at, eval::shared_variables)
    }

    /// All the shared memory of the lane's group, as bytes.
    pub fn shared_segment(&self, at: FrameRef) -> Option<Value> {
        let segment = self.gpu()?.shared_segment(at.focus.thread.wave).filter(|segment| segment.size > 0)?;
        Some(Value::bytes(segment.start, segment.size, at.focus.lane))
    }

    pub fn complete(&self, at: FrameRef, text_before_cursor: &str) -> Result<Vec<Completion>> {
        self.in_frame(at, |site, _| eval::complete(site, text_before_cursor))
    }

    pub fn registers(&self, at: FrameRef) -> Result<Vec<RegisterGroup>> {
        let view = self.view(at.focus.thread)?;
        Ok(view.state.backend.registers(view.wave.id, self.frame(at)?.frame.lookup_pc)?)
    }

    /// The register as the frame has it, in any lane of the wave.
    pub fn register(&self, at: FrameRef, info: &RegisterInfo, lane: Lane) -> Result<Value> {
        Ok(Value::of_register(info, self.frame(at)?.frame.register_place(info.register), lane))
    }
}
