//! Where a lane is, in the terms that a step plan needs.

use std::path::Path;
use std::sync::Arc;

use lanescope_symbols::{LineSpan, Module, SourceFrame, unwind};
use lanescope_target::{Inspect, Lane, ModuleId, Pc, Wave};

use crate::code::{Code, classify, module_at, plt_target};

const MAX_GPU_FRAMES: usize = 1024;

pub type Instance = Option<(ModuleId, u64)>;
pub type Line = Option<(Arc<Path>, u32)>;

/// A function, or one inlined call in it.
#[derive(Clone, Debug)]
pub struct Level {
    pub instance: Instance,
    pub line: Line,
    pub code: Code,
}

#[derive(Clone, Debug)]
pub struct Position {
    /// Greater in a callee than in its caller, and never 0.
    pub depth: u64,
    /// Outermost first, and never empty.
    pub levels: Vec<Level>,
    pub span: Option<LineSpan>,
    pub return_to: Option<Pc>,
    /// In a prologue, its end. In a linker's stub, the bodies of the functions that it may lead to.
    pub leads_to: Vec<Pc>,
    /// At the start of `longjmp`, which does not return.
    pub is_long_jump: bool,
    /// Whether a loop's next turn starts in the middle of the line that holds its test, as in nvcc's code.
    pub loops_mid_line: bool,
}

impl Position {
    pub fn read(modules: &[Arc<Module>], state: &dyn Inspect, wave: &Wave, lane: Lane) -> Self {
        let stacks = state.call_stacks(wave.id).unwrap_or_default();
        let (pc, depth, return_to) = match stacks.iter().find(|stack| stack.lanes.contains(lane)) {
            Some(stack) => {
                let pcs = &stack.pcs;
                (pcs.first().copied().unwrap_or(wave.pc), pcs.len() as u64, pcs.get(1).copied())
            }
            // A GPU's stack may grow either way, or not at all, so its frames are counted.
            None if wave.placement.is_some() => {
                let frames = unwind(modules, state, wave, MAX_GPU_FRAMES);
                (wave.pc, frames.len() as u64, frames.get(1).map(|frame| frame.pc))
            }
            None => {
                let frames = unwind(modules, state, wave, 2);
                // The stack grows down. Code that cannot be unwound counts as deeper than any other.
                let depth = !frames.first().and_then(|frame| frame.cfa).unwrap_or(0);
                (wave.pc, depth, frames.get(1).map(|frame| frame.pc))
            }
        };
        let mut position = Self {
            depth,
            levels: Vec::new(),
            span: None,
            return_to,
            leads_to: Vec::new(),
            is_long_jump: false,
            loops_mid_line: false,
        };
        if let Some(module) = module_at(modules, pc) {
            position.describe(modules, module, pc);
        }
        if position.levels.is_empty() {
            position.levels.push(Level { instance: None, line: None, code: Code::Bare });
        }
        position
    }

    fn describe(&mut self, modules: &[Arc<Module>], module: &Module, pc: Pc) {
        let (frames, function) = (module.frames_at(pc), module.function_at(pc));
        // A function with lines can have instructions with none. Its first statement then tells whose it is.
        let kind_of = |frame: &SourceFrame| match (&frame.location, &function) {
            (None, Some(function)) => {
                module.frames_at(function.body).last().map_or(Code::Bare, |f| classify(module, f))
            }
            _ => classify(module, frame),
        };
        let level = |frame: &SourceFrame| Level {
            instance: Some((module.id(), frame.instance)),
            line: frame.location.as_ref().map(|location| (location.file.clone(), location.line)),
            code: kind_of(frame),
        };
        self.levels = frames.iter().rev().map(level).collect();
        self.span = module.line_span(pc);
        self.leads_to = match frames.first().and_then(plt_target) {
            Some(name) => modules.iter().flat_map(|module| module.function_entries(name)).collect(),
            None => function.iter().filter(|f| (f.entry..f.body).contains(&pc)).map(|f| f.body).collect(),
        };
    }
}
