//! Going backwards in a dispatch, and finding what wrote a value.

use std::collections::HashMap;
use std::sync::Arc;

use lanescope_eval::Value;
use lanescope_symbols::Module;
use lanescope_target::{Cause, Landmark, Origin, Pc, Rewind};
use parking_lot::Mutex;

use super::Session;
use crate::code::{Code, call_site, classify, module_at};
use crate::{Error, Focus, Reason, Result, Side, Stop, Thread};

/// A rewind that is under way.
pub(super) struct Rewinding {
    from: Focus,
    /// What to say on arrival.
    remark: Option<String>,
}

impl Session {
    /// Goes to the start of the lane's previous line, passing over calls, or to its previous instruction.
    pub fn step_back(&mut self, thread: Thread, by_instruction: bool) -> Result<()> {
        let inspector = self.inspect()?;
        let focus = inspector.focus(thread)?;
        let depth = inspector.view(thread)?.position(focus.lane).depth as usize;
        let stack = inspector.stack(focus, 1)?;
        let (own, pc) = stack.frames.first().map_or((Code::Bare, None), |top| (top.code, Some(top.frame.pc)));
        let (modules, wanted) = (self.debuggee.modules[Side::Gpu].clone(), own.min(self.best_code()));
        let mut lines = Lines { modules, wanted, known: HashMap::new(), previous: None };
        // From the middle of a line it goes to its start, and from there to another.
        let left = pc.and_then(|pc| lines.started_at(pc)).map(|line| (line, depth));
        let lines = Mutex::new(lines);
        let landmark: Landmark = Arc::new(move |pc, calls| {
            by_instruction || calls <= depth && lines.lock().enters(pc, calls).is_some_and(|line| Some(line) != left)
        });
        self.rewind(focus, Rewind::Lane(landmark), None)
    }

    /// Goes back to the last breakpoint or data breakpoint.
    pub fn resume_backwards(&mut self, thread: Thread) -> Result<()> {
        self.rewind(self.inspect()?.focus(thread)?, Rewind::Trap, None)
    }

    /// Says what last wrote a value, and whether a stop at that write will follow.
    pub fn origin(&mut self, focus: Focus, value: &Value, label: &str) -> Result<(String, bool)> {
        let target = self.inspect()?.data_target(focus, value, label.to_owned(), None)?;
        let through = (focus.thread.side == Side::Gpu).then_some((focus.thread.wave, focus.lane));
        lanescope_target::patience::commit();
        let origin = self.debuggee.gpu.as_mut().ok_or(Error::NotOnGpu)?.history()?.origin(
            through,
            target.address,
            target.size,
        )?;
        let text = self.inspector().describe_origin(label, &origin);
        if !target.sides.contains(&Side::Gpu) {
            let caveat = "That value was copied back into the host's own memory, where later stores are not recorded";
            return match origin {
                Origin::Unknown(_) => Err(Error::Refused(format!(
                    "{text}. It is in the host's own memory, whose stores are not recorded; set a data breakpoint on it"
                ))),
                _ => Ok((format!("{text} {caveat}."), false)),
            };
        }
        let (Origin::Kernel { moment: Some(moment), .. }, Some(_)) = (origin, through) else {
            return Ok((text, false));
        };
        self.rewind(focus, Rewind::Moment(moment), Some(format!("The last write of {label}")))?;
        Ok((text, true))
    }

    fn rewind(&mut self, from: Focus, to: Rewind, remark: Option<String>) -> Result<()> {
        let refuse = |why: &str| Err(Error::Refused(why.to_owned()));
        match () {
            () if from.thread.side == Side::Host => {
                return refuse("the host cannot go backwards; a kernel on the built-in GPU can");
            }
            () if self.options.non_stop => {
                return refuse("going backwards needs every wave stopped; launch without `nonStop`");
            }
            () => self.debuggee.gpu.as_mut().ok_or(Error::NotOnGpu)?.history().map(drop)?,
        }
        let hits = self.breakpoints.ledger.take_hits(Side::Gpu);
        let gpu = self.debuggee.gpu.as_mut().ok_or(Error::NotOnGpu)?;
        if let Err(error) = gpu.history().and_then(|history| history.rewind(from.thread.wave, from.lane, to)) {
            hits.into_iter().for_each(|(thread, hits)| self.breakpoints.ledger.record(thread, hits));
            return Err(error.into());
        }
        self.run.shown.threads.retain(|thread| thread.side == Side::Host);
        self.run.viewpoints.hidden.retain(|thread, _| thread.side == Side::Host);
        self.run.shown.findings.clear();
        self.run.rewind = Some(Rewinding { from, remark });
        self.set_running()
    }

    pub(super) fn on_rewound(&mut self, Rewinding { from, remark }: Rewinding) -> Result<()> {
        let inspector = self.inspector();
        let waves = inspector.waves(Side::Gpu)?;
        if waves.iter().any(|wave| matches!(wave.cause, Some(Cause::HistoryStart))) {
            self.run.focus = Some(from.thread);
            return self.stop_anywhere(Side::Gpu, Reason::HistoryStart);
        }
        if remark.is_some() {
            let writer = waves.iter().find_map(|wave| Some(Thread::gpu(wave.id).lane(wave.hit().lowest()?)));
            return self.report(Stop { focus: writer.unwrap_or(from), reason: Reason::Arrived(remark) });
        }
        if inspector.wave(from.thread).is_ok_and(|wave| matches!(wave.cause, Some(Cause::Stepped))) {
            let stack = inspector.stack(from, 1)?;
            let hidden = stack.frames.iter().position(|frame| frame.code >= self.best_code()).unwrap_or(0);
            self.run.viewpoints.hidden.insert(from.thread, hidden);
            return self.report(Stop { focus: from, reason: Reason::Step });
        }
        match self.unshown(Side::Gpu)? {
            Some(stop) => self.report(stop),
            None => self.stop_anywhere(Side::Gpu, Reason::Pause),
        }
    }
}

/// A function or an inlined call, and a line of it.
type Line = (u64, u32);

/// Follows a lane from line to line.
struct Lines {
    modules: Vec<Arc<Module>>,
    wanted: Code,
    known: HashMap<Pc, Option<Line>>,
    previous: Option<(Line, usize)>,
}

impl Lines {
    fn started_at(&mut self, pc: Pc) -> Option<Line> {
        *self.known.entry(pc).or_insert_with(|| line_started_at(&self.modules, pc, self.wanted))
    }

    /// A lane that jumps from one piece of a line to another, as in a loop's head, enters it once.
    fn enters(&mut self, pc: Pc, calls: usize) -> Option<(Line, usize)> {
        let line = (self.started_at(pc)?, calls);
        (self.previous.replace(line) != Some(line)).then_some(line)
    }
}

/// A line that has inlined calls is in several pieces, of which only the first counts.
fn line_started_at(modules: &[Arc<Module>], pc: Pc, wanted: Code) -> Option<Line> {
    let module = module_at(modules, pc)?;
    let line_at = |pc| {
        let frame = module.frames_at(pc).into_iter().find(|frame| classify(module, frame) >= wanted)?;
        frame.location.map(|location| (frame.instance, location.line))
    };
    let (line, body) = (line_at(pc)?, module.function_at(pc).map_or(pc, |function| function.body));
    let starts_piece =
        || module.line_span(pc).is_some_and(|span| span.starts_statement) && line_at(call_site(pc)) != Some(line);
    (pc == body || pc > body && starts_piece()).then_some(line)
}
