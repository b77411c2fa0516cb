//! Call stacks, with a frame for each inlined call.

use std::rc::Rc;
use std::sync::Arc;

use lanescope_symbols::{Frame, Language, frames_of, unwind};
use lanescope_target::{Inspect, LaneMask, ModuleId, Pc};

use super::cancel::UntilCancelled;
use super::{Inspector, View};
use crate::code::{Code, classify, module_at};
use crate::{Error, Focus, Result, Side, SourcePoint, Thread};

/// Most requests want only the top of a stack, and a runaway recursion has very many frames.
const FIRST_FRAMES: usize = 256;
const MAX_FRAMES: usize = 1 << 20;

/// A frame of one lane's stack. 0 is the innermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameRef {
    pub focus: Focus,
    pub depth: usize,
}

/// The frames of lanes that are at the same place, innermost first.
pub struct Stack {
    pub lanes: LaneMask,
    pub frames: Vec<StackFrame>,
    /// Whether it goes to the outermost frame.
    pub is_whole: bool,
}

#[derive(Clone, Debug)]
pub struct StackFrame {
    pub function: Arc<str>,
    pub point: Option<SourcePoint>,
    pub code: Code,
    pub module: Option<ModuleId>,
    pub(crate) frame: Frame,
    pub(crate) inline_depth: usize,
    pub(crate) instance: u64,
}

impl StackFrame {
    pub fn pc(&self) -> Pc {
        self.frame.pc
    }

    fn is_wrapper(&self) -> bool {
        self.code == Code::Runtime && self.point.is_none()
    }
}

impl Inspector<'_> {
    /// Holds at least `wanted` frames, if there are as many.
    pub fn stack(&self, focus: Focus, wanted: usize) -> Result<Rc<Stack>> {
        self.stack_unless(focus, wanted, &|| false)
    }

    /// Once `is_cancelled` holds, it must go on holding.
    pub fn stack_unless(&self, focus: Focus, wanted: usize, is_cancelled: &dyn Fn() -> bool) -> Result<Rc<Stack>> {
        let stacks = self.stacks_unless(focus.thread, wanted, is_cancelled)?;
        stacks.into_iter().find(|stack| stack.lanes.contains(focus.lane)).ok_or(Error::LaneExited(focus.lane))
    }

    /// One for each set of lanes that are at the same place, the active ones first.
    pub fn stacks(&self, thread: Thread, wanted: usize) -> Result<Vec<Rc<Stack>>> {
        self.stacks_unless(thread, wanted, &|| false)
    }

    fn stacks_unless(&self, thread: Thread, wanted: usize, is_cancelled: &dyn Fn() -> bool) -> Result<Vec<Rc<Stack>>> {
        let is_enough = |stacks: &&Vec<Rc<Stack>>| stacks.iter().all(|s| s.is_whole || s.frames.len() >= wanted);
        if let Some(stacks) = self.snapshot.stacks.borrow().get(&thread).filter(is_enough) {
            return Ok(stacks.clone());
        }
        let view = self.view(thread)?;
        let View { state, wave, modules } = &view;
        let stack = |lanes: LaneMask, frames: Vec<Frame>, is_whole| {
            let frames = frames.into_iter().take_while(|_| !is_cancelled());
            let mut frames: Vec<_> = frames.flat_map(|frame| self.expand(thread.side, frame)).collect();
            let hidden = self.viewpoints.hidden.get(&thread).filter(|_| !(lanes & wave.active).is_empty());
            let inlined = frames.iter().skip(1).take_while(|frame| frame.inline_depth > 0).count();
            frames.drain(..hidden.map_or(0, |hidden| inlined.min(*hidden)));
            // A kernel's entry wrapper has the kernel's name and nothing to show.
            while self.skips_trampolines && frames.len() > 1 && frames.last().is_some_and(StackFrame::is_wrapper) {
                frames.pop();
            }
            Rc::new(Stack { lanes, frames, is_whole })
        };
        let stacks = match state.call_stacks(wave.id) {
            Some(known) => known.iter().map(|at| stack(at.lanes, frames_of(modules, at), true)).collect(),
            None => {
                let limit = wanted.saturating_mul(2).clamp(FIRST_FRAMES, MAX_FRAMES);
                let frames = unwind(modules, &UntilCancelled { state, is_cancelled }, wave, limit);
                let is_whole = frames.len() < limit || limit == MAX_FRAMES;
                vec![stack(wave.live, frames, is_whole)]
            }
        };
        if is_cancelled() {
            return Err(Error::Refused("the unwinding was given up".to_owned()));
        }
        self.snapshot.stacks.borrow_mut().insert(thread, stacks.clone());
        Ok(stacks)
    }

    pub fn frame(&self, at: FrameRef) -> Result<StackFrame> {
        self.stack(at.focus, at.depth.saturating_add(1))?.frames.get(at.depth).cloned().ok_or(Error::NoSuchFrame)
    }

    /// The innermost of the user's frames that are inlined at `pc`, or else the innermost. It reads no state.
    pub fn frame_at(&self, side: Side, pc: Pc) -> StackFrame {
        let mut frames = self.expand(side, Frame::innermost(pc));
        frames.swap_remove(frames.iter().position(|frame| frame.code == Code::User).unwrap_or(0))
    }

    pub fn language(&self, at: FrameRef) -> Result<Language> {
        let pc = self.frame(at)?.frame.lookup_pc;
        Ok(module_at(&self.debuggee.modules[at.focus.thread.side], pc)
            .map_or(Language::Other, |module| module.language(pc)))
    }

    /// Never empty.
    fn expand(&self, side: Side, frame: Frame) -> Vec<StackFrame> {
        let module = module_at(&self.debuggee.modules[side], frame.lookup_pc);
        let nameless = |frame: Frame| StackFrame {
            function: match module {
                _ if frame.is_unknown_caller() => "<unknown callers>".into(),
                Some(module) => format!("{} in {}", frame.pc, module.name()).into(),
                None => frame.pc.to_string().into(),
            },
            point: None,
            code: Code::Bare,
            module: module.map(|module| module.id()),
            frame,
            inline_depth: 0,
            instance: 0,
        };
        let Some(module) = module else { return vec![nameless(frame)] };
        let named =
            module.frames_at(frame.lookup_pc).into_iter().enumerate().map(|(inline_depth, source)| StackFrame {
                point: source.location.as_ref().map(|location| self.sources.present(location)),
                code: classify(module, &source),
                function: source.function,
                module: Some(module.id()),
                frame: frame.clone(),
                inline_depth,
                instance: source.instance,
            });
        let frames: Vec<_> = named.collect();
        if frames.is_empty() { vec![nameless(frame)] } else { frames }
    }
}

impl Stack {
    /// The frame that says best where the lanes are: the innermost of the user's, or else the innermost.
    pub fn telling_frame(&self) -> Option<&StackFrame> {
        self.frames.get(self.telling_depth())
    }

    pub fn telling_depth(&self) -> usize {
        self.frames.iter().position(|frame| frame.code == Code::User).unwrap_or(0)
    }
}
