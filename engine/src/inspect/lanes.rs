//! One frame's values in other lanes.
//!
//! Lanes that have diverged are at different places, where a name can mean another variable or none. So each set of
//! lanes is read at its own address, in its own frame of the same function.

use std::cell::RefCell;
use std::collections::HashMap;

use lanescope_eval::{self as eval, Checked, Expression, Local, Site, Value, Values};
use lanescope_target::{Lane, LaneMask, ModuleId, Pc, Wave, WorkItem};

use super::{FrameRef, Inspector, Stack, StackFrame};
use crate::{Focus, Result, Thread};

const OUTSIDE_FRAME: &str = "not in this frame";
const OUT_OF_SCOPE: &str = "not in scope in this lane";
const EXITED: &str = "exited";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneState {
    /// It hit a breakpoint or caused a finding.
    Hit,
    Active,
    Inactive,
    Exited,
}

impl LaneState {
    pub fn of(wave: &Wave, lane: Lane) -> Self {
        match () {
            () if wave.hit().contains(lane) => Self::Hit,
            () if wave.active.contains(lane) => Self::Active,
            () if wave.live.contains(lane) => Self::Inactive,
            () => Self::Exited,
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Active => "active",
            Self::Inactive => "inactive",
            Self::Exited => "exited",
        }
    }
}

/// One lane's value, or why it has none.
#[derive(Clone, Debug)]
pub struct Cell {
    pub lane: Lane,
    pub state: LaneState,
    pub item: Option<WorkItem>,
    pub value: std::result::Result<Value, String>,
}

/// A cell for each lane that was given a work-item, so that a lane's number is its index.
struct Cells(Vec<Cell>);

impl Cells {
    fn new(wave: &Wave) -> Self {
        let cell = |lane| {
            let why = if wave.live.contains(lane) { OUTSIDE_FRAME } else { EXITED };
            Cell { lane, state: LaneState::of(wave, lane), item: wave.work_item(lane), value: Err(why.to_owned()) }
        };
        Self(wave.occupied().iter().map(cell).collect())
    }

    fn fill(&mut self, lanes: LaneMask, values: std::result::Result<&Values, &str>) {
        for cell in self.0.iter_mut().filter(|cell| lanes.contains(cell.lane)) {
            cell.value = values.map(|values| values.lane(cell.lane)).map_err(str::to_owned);
        }
    }
}

/// What finds a frame again in another stack.
#[derive(Clone, Copy)]
struct Anchor {
    module: Option<ModuleId>,
    instance: u64,
    callers: usize,
}

impl Anchor {
    fn depth_in(&self, stack: &Stack) -> Option<usize> {
        let is_same = |frame: &StackFrame| (frame.module, frame.instance) == (self.module, self.instance);
        let level = stack.frames.len().checked_sub(self.callers + 1).filter(|depth| is_same(&stack.frames[*depth]));
        level.or_else(|| stack.frames.iter().position(is_same))
    }
}

/// An expression of one frame, ready to run in any wave.
pub struct Sweep<'a> {
    inspector: Inspector<'a>,
    anchor: Anchor,
    expression: Expression,
    /// If it names nothing in the program, as `$global.x` does, it has a value in every lane.
    anywhere: Option<Checked>,
    checked: RefCell<HashMap<(Pc, usize), std::result::Result<Checked, String>>>,
}

impl Sweep<'_> {
    pub fn over(&self, thread: Thread) -> Result<Vec<Cell>> {
        let view = self.inspector.view(thread)?;
        let mut cells = Cells::new(view.wave);
        for stack in self.inspector.stacks(thread, self.anchor.callers + 1)? {
            if let (Some(checked), Some(frame)) = (&self.anywhere, stack.frames.first()) {
                cells.fill(stack.lanes, Ok(&checked.run(&view.scope(frame, stack.lanes))));
            } else if let Some(depth) = self.anchor.depth_in(&stack) {
                let frame = &stack.frames[depth];
                let values = self.check(&view.site(frame)).map(|checked| checked.run(&view.scope(frame, stack.lanes)));
                cells.fill(stack.lanes, values.as_ref().map_err(String::as_str));
            }
        }
        Ok(cells.0)
    }

    fn check(&self, site: &Site) -> std::result::Result<Checked, String> {
        let explain =
            |error: eval::Error| if error.is_unknown_name() { OUT_OF_SCOPE.to_owned() } else { error.to_string() };
        let check = || self.expression.check(site).map_err(explain);
        self.checked.borrow_mut().entry((site.pc, site.inline_depth)).or_insert_with(check).clone()
    }
}

impl<'a> Inspector<'a> {
    fn anchor(&self, at: FrameRef) -> Result<Anchor> {
        let frame = self.frame(at)?;
        let callers = self.stack(at.focus, at.depth + 1)?.frames.len() - at.depth - 1;
        Ok(Anchor { module: frame.module, instance: frame.instance, callers })
    }

    /// Fails if the expression means nothing at `at`.
    pub fn sweep(&self, at: FrameRef, expression: &Expression) -> Result<Sweep<'a>> {
        let (view, frame) = (self.view(at.focus.thread)?, self.frame(at)?);
        let site = view.site(&frame);
        let checked = expression.check(&site)?;
        let anywhere = expression.check(&Site { modules: &[], ..site }).is_ok().then(|| checked.clone());
        let checked = RefCell::new(HashMap::from([((site.pc, site.inline_depth), Ok(checked))]));
        Ok(Sweep { inspector: *self, anchor: self.anchor(at)?, expression: expression.clone(), anywhere, checked })
    }

    /// The same frame in another lane, if that lane is in it.
    pub fn same_frame(&self, at: FrameRef, focus: Focus) -> Result<Option<FrameRef>> {
        Ok(self.anchor(at)?.depth_in(&*self.stack(focus, at.depth + 1)?).map(|depth| FrameRef { focus, depth }))
    }

    /// The frame's locals, each with its value in every lane of the wave.
    pub fn locals_across(&self, at: FrameRef) -> Result<Vec<(Local, Vec<Cell>)>> {
        let (view, anchor) = (self.view(at.focus.thread)?, self.anchor(at)?);
        let mut rows: Vec<_> = self.locals(at)?.into_iter().map(|local| (local, Cells::new(view.wave))).collect();
        for stack in self.stacks(at.focus.thread, at.depth + 1)? {
            let Some(frame) = anchor.depth_in(&stack).map(|depth| &stack.frames[depth]) else { continue };
            let mut theirs = eval::locals(&view.site(frame), &view.scope(frame, stack.lanes));
            for (ours, cells) in &mut rows {
                let same = theirs.iter().position(|local| (&local.name, local.line) == (&ours.name, ours.line));
                let local = same.map(|index| theirs.remove(index));
                cells.fill(stack.lanes, local.as_ref().map(|local| &local.values).ok_or(OUT_OF_SCOPE));
            }
        }
        Ok(rows.into_iter().map(|(local, cells)| (local, cells.0)).collect())
    }
}
