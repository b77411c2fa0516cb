//! Continuing, stepping and pausing.
//!
//! A step in a wave keeps the host halted. A step on the host lets everything run, since the thread may be waiting
//! for another, or for the GPU.

use std::sync::atomic::Ordering;

use lanescope_eval::kernel_name;
use lanescope_symbols::DebugLevel;
use lanescope_target::{Cause, Dim3, Lead, Others, Resume, Stride, WorkItem};

use super::causes::dispatch_of;
use super::{Phase, Session};
use crate::inspect::Snapshot;
use crate::step::{Answer, Plan};
use crate::{
    BreakpointRequest, Code, Error, Exception, Filter, Focus, FrameRef, Goal, Group, Location, Reason, Residence,
    Result, Side, Stop, Thread,
};

/// A lane that is being followed.
pub(super) struct Step {
    lead: Focus,
    item: Option<WorkItem>,
    others: Others,
    stride: Stride,
    purpose: Purpose,
}

enum Purpose {
    Step(Plan),
    /// Reaching the first line of a kernel, for the launch filter.
    Launch(Plan),
    Continue,
}

impl Session {
    /// `thread` matters only if the other waves are to hold still.
    pub fn resume(&mut self, thread: Option<Thread>) -> Result<()> {
        self.ensure_movable()?;
        match thread.filter(|thread| thread.side == Side::Gpu && self.options.locking.on_continue) {
            Some(thread) => {
                let step = self.new_step(self.inspector().focus(thread)?, Others::Hold, Purpose::Continue)?;
                self.set_running();
                self.follow(step).inspect_err(|_| self.halt())
            }
            None => self.resume_all(),
        }
    }

    pub fn step(&mut self, thread: Thread, goal: Goal) -> Result<()> {
        self.ensure_movable()?;
        let inspector = self.inspector();
        let lead = inspector.focus(thread)?;
        let frames = &inspector.stack(lead, 1)?.frames;
        // From a runtime's code, the user steps in that code. From code with no lines, out to the best there is.
        let wanted = match frames.first().map_or(Code::Bare, |frame| frame.code) {
            Code::Bare => frames.iter().map(|frame| frame.code).max().unwrap_or(Code::Bare),
            own => own,
        };
        let view = inspector.view(thread)?;
        let hidden = self.run.viewpoints.hidden.get(&thread).filter(|_| view.wave.active.contains(lead.lane));
        let (plan, answer) =
            Plan::start(goal, &view.position(lead.lane), hidden.copied().unwrap_or(0), wanted.min(self.best_code()));
        let holds = thread.side == Side::Gpu && self.options.locking.on_step;
        let mut step = self.new_step(lead, if holds { Others::Hold } else { Others::Run }, Purpose::Step(plan))?;
        step.stride = match answer {
            Answer::Go(stride) => stride,
            Answer::Done { hidden } => return self.finish(step, hidden),
        };
        if thread.side == Side::Host && self.report_unshown()? {
            return Ok(());
        }
        self.set_running();
        self.follow(step).inspect_err(|_| self.halt())?;
        if thread.side == Side::Host && self.debuggee.gpu.is_some() { self.proceed(Side::Gpu) } else { Ok(()) }
    }

    /// Runs until a work-item of the frame's dispatch reaches the frame's line.
    pub fn run_to(&mut self, at: FrameRef, item: Dim3) -> Result<()> {
        self.ensure_movable()?;
        let inspector = self.inspector();
        let dispatch = inspector.wave(at.focus.thread)?.placement.as_ref().ok_or(Error::NotOnGpu)?.dispatch.clone();
        let frame = inspector.frame(at)?;
        let line_of =
            |frame: &crate::StackFrame| frame.point.clone().map(|point| Location::Line(point.source, point.line));
        match inspector.find_item(&dispatch, item)? {
            Residence::Finished => {
                return Err(Error::Refused(format!(
                    "work-item {item} has finished; `/only` stops it in a later launch or run"
                )));
            }
            Residence::Resident(focus) => {
                let top = inspector.frame(FrameRef { focus, depth: 0 })?;
                if line_of(&top).is_some() && line_of(&top) == line_of(&frame) {
                    return self.report(Stop { focus, reason: Reason::RanTo });
                }
            }
            Residence::Waiting | Residence::Absent => {}
        }
        let request = BreakpointRequest::at(line_of(&frame).unwrap_or(Location::Instruction(frame.pc())));
        self.breakpoints.replace(&Group::RunTo, vec![request], Some(item), &self.debuggee, &self.sources);
        self.breakpoints.ledger.muted.store(true, Ordering::Relaxed);
        self.plant();
        self.resume_all()
    }

    /// The stop is shown in a wave if there is one, since a host that waits for the GPU has little to show.
    pub fn pause(&mut self) -> Result<()> {
        match self.phase {
            Phase::Idle => return Err(Error::NoProgram),
            Phase::Connecting(_) | Phase::Loaded => return Err(Error::NotStarted),
            Phase::Stopped => return Ok(()),
            Phase::Running => self.halt(),
        }
        if self.report_unshown()? { Ok(()) } else { self.stop_anywhere(Side::Gpu, Reason::Pause) }
    }

    pub(super) fn ensure_movable(&mut self) -> Result<()> {
        self.inspect()?;
        self.sides().into_iter().try_for_each(|side| self.debuggee.control(side).map(drop))
    }

    fn best_code(&self) -> Code {
        if self.options.skip_trampolines { Code::User } else { Code::Runtime }
    }

    fn new_step(&self, lead: Focus, others: Others, purpose: Purpose) -> Result<Step> {
        let item = self.inspector().wave(lead.thread)?.work_item(lead.lane);
        Ok(Step { lead, item, others, stride: Stride::Free, purpose })
    }

    /// Reports a cause that running would use up, if there is one.
    pub(super) fn report_unshown(&mut self) -> Result<bool> {
        for side in [Side::Gpu, Side::Host] {
            if let Some(stop) = self.unshown(side)? {
                return self.report(stop).map(|()| true);
            }
        }
        match self.run.module_stops.pop_front().filter(|_| !self.options.no_debug) {
            Some(exception) => self.stop_anywhere(Side::Host, Reason::Exception(exception)).map(|()| true),
            None => Ok(false),
        }
    }

    pub(super) fn resume_all(&mut self) -> Result<()> {
        if self.report_unshown()? {
            return Ok(());
        }
        self.set_running();
        for side in self.sides().into_iter().rev() {
            if matches!(self.phase, Phase::Running) {
                self.proceed(side).inspect_err(|_| self.halt())?;
            }
        }
        Ok(())
    }

    fn set_running(&mut self) {
        (self.phase, self.run.stop) = (Phase::Running, None);
    }

    /// Lets a halted side run on, unless it has something to show.
    pub(super) fn proceed(&mut self, side: Side) -> Result<()> {
        if let Some(stop) = self.unshown(side)? {
            return self.report(stop);
        }
        if side == Side::Gpu
            && let Some(lead) = self.unshown_launch()?
        {
            return self.enter(lead);
        }
        self.use_up_causes(side);
        Ok(self.debuggee.control(side)?.resume(Resume::All)?)
    }

    fn use_up_causes(&mut self, side: Side) {
        let shown = &mut self.run.shown;
        match side {
            Side::Host => shown.host.clear(),
            Side::Gpu => (shown.gpu_traps, shown.findings, shown.launches) = Default::default(),
        }
        self.run.viewpoints.hidden.retain(|thread, _| thread.side != side);
        self.breakpoints.ledger.forget_hits(side);
        self.snapshot.forget(side);
    }

    fn follow(&mut self, step: Step) -> Result<()> {
        let Focus { thread, lane } = step.lead;
        if thread.side == Side::Host {
            self.use_up_causes(Side::Host);
        }
        self.snapshot.forget(thread.side);
        self.run.viewpoints.hidden.remove(&thread);
        self.run.viewpoints.lanes.insert(thread, lane);
        let lead = Lead { wave: thread.wave, lane, stride: step.stride.clone() };
        self.debuggee.control(thread.side)?.resume(Resume::Lead(lead, step.others))?;
        self.run.steps[thread.side] = Some(step);
        Ok(())
    }

    pub(super) fn on_halted(&mut self, side: Side) -> Result<()> {
        self.snapshot = Snapshot::default();
        // Hardware can report a fault after the guilty wave has ended. A notice has then said what is known.
        if side == Side::Gpu
            && self.filters.fault
            && !self.options.no_debug
            && self.inspector().waves(side)?.iter().all(|wave| wave.cause.is_none())
        {
            let headline = "A kernel faulted in a wave that has ended; the console has the details".to_owned();
            return self.stop_anywhere(side, Reason::Exception(Exception::plain(Filter::Fault.id(), headline)));
        }
        let Some(step) = self.run.steps[side].take() else { return self.proceed(side) };
        if side == Side::Gpu
            && let Some(stop) = self.unshown_finding()?
        {
            return self.report(stop);
        }
        let Ok(wave) = self.inspector().wave(step.lead.thread) else { return self.proceed(side) };
        if let Some(stop) = self.stop_for(step.lead.thread, wave, Some(step.lead.lane)) {
            return self.report(stop);
        }
        if matches!(wave.cause, Some(Cause::Stepped | Cause::Trap(_))) { self.advance(step) } else { self.go_on(step) }
    }

    fn advance(&mut self, mut step: Step) -> Result<()> {
        if let Purpose::Step(plan) | Purpose::Launch(plan) = &mut step.purpose {
            match plan.advance(&self.inspector().view(step.lead.thread)?.position(step.lead.lane)) {
                Answer::Go(stride) => step.stride = stride,
                Answer::Done { hidden } => return self.finish(step, hidden),
            }
        }
        self.go_on(step)
    }

    /// Any move on the host uses up the causes of all its threads.
    fn go_on(&mut self, step: Step) -> Result<()> {
        let other = if step.lead.thread.side == Side::Host { self.unshown(Side::Host)? } else { None };
        match other {
            Some(stop) => self.report(stop),
            None => self.follow(step),
        }
    }

    fn finish(&mut self, step: Step, hidden: usize) -> Result<()> {
        self.run.viewpoints.hidden.insert(step.lead.thread, hidden);
        self.snapshot.forget_stacks();
        match step.purpose {
            Purpose::Launch(_) => self.judge_launch(step.lead),
            Purpose::Step(_) | Purpose::Continue => self.report(Stop { focus: step.lead, reason: Reason::Step }),
        }
    }

    pub(super) fn on_lead_ended(&mut self, side: Side) -> Result<()> {
        self.snapshot = Snapshot::default();
        let Some(Step { lead, item: Some(item), purpose, .. }) = self.run.steps[side].take() else {
            self.notice("The thread that was being stepped has ended, so the program runs on.".to_owned());
            return self.proceed(side);
        };
        if let Purpose::Launch(_) = purpose {
            self.notice("Did not stop at a launch, because its first work-item ran none of your code.".to_owned());
            return self.proceed(side);
        }
        if let Some(stop) = self.unshown_finding()? {
            return self.report(stop);
        }
        self.run.focus = Some(lead.thread);
        self.stop_anywhere(Side::Gpu, Reason::LaneEnded(format!("Work-item {} has ended.", item.global)))
    }

    fn unshown_launch(&mut self) -> Result<Option<Focus>> {
        let inspector = self.inspector();
        let launches = inspector.waves(Side::Gpu)?.iter().filter(|wave| matches!(wave.cause, Some(Cause::Launch)));
        let mut new = launches.filter_map(|wave| Some((wave.id, dispatch_of(wave)?)));
        let Some((wave, dispatch)) = new.find(|(_, dispatch)| !self.run.shown.launches.contains(dispatch)) else {
            return Ok(None);
        };
        let lead = inspector.focus(Thread::gpu(wave))?;
        self.run.shown.launches.insert(dispatch);
        Ok(Some(lead).filter(|_| self.filters.launch && !self.options.no_debug))
    }

    /// A kernel's arguments can be read only past its prologue and wrappers.
    fn enter(&mut self, lead: Focus) -> Result<()> {
        if self.inspector().debug_level(FrameRef { focus: lead, depth: 0 })? == DebugLevel::None {
            return self.judge_launch(lead);
        }
        let step = self.new_step(lead, Others::Hold, Purpose::Launch(Plan::enter(self.best_code())))?;
        self.advance(step)
    }

    fn judge_launch(&mut self, focus: Focus) -> Result<()> {
        let inspector = self.inspector();
        let dispatch = inspector.dispatch_near(focus.thread)?;
        let (kernel, sizes) = (kernel_name(&dispatch.kernel), (dispatch.global_size, dispatch.group_size));
        let headline =
            format!("Launch {} of {kernel}: {} work-items in groups of {}", dispatch.ordinal, sizes.0, sizes.1);
        let mut exception = Exception::plain(Filter::Launch.id(), headline);
        let verdict =
            self.launch_condition.as_ref().map(|condition| inspector.test(FrameRef { focus, depth: 0 }, condition));
        let failure = match verdict {
            None => None,
            Some(Err(error)) => Some(error.to_string()),
            Some(Ok(verdict)) if verdict.failed.is_none() && verdict.true_lanes.is_empty() => {
                return self.proceed(Side::Gpu);
            }
            Some(Ok(verdict)) => verdict.failed.map(|(_, why)| why),
        };
        exception.description.extend(failure.map(|why| format!("\nThe condition could not be judged: {why}")));
        self.report(Stop { focus, reason: Reason::Exception(exception) })
    }
}
