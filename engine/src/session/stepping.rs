//! Following one lane with a step plan.
//!
//! A step in a wave keeps the host halted. A step on the host lets everything run, since the thread may be waiting
//! for another, or for the GPU.

use lanescope_target::{Cause, Lead, Others, Pc, Resume, Stride, WorkItem};

use super::Session;
use crate::breakpoints::Hit;
use crate::inspect::Snapshot;
use crate::step::{Answer, Plan, Position};
use crate::{Code, Error, Focus, Goal, Reason, Result, Side, Stop, Thread};

const CATCHES: [&str; 1] = ["__cxa_begin_catch"];
const JUMPS: [&str; 4] = ["longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"];

/// A lane that is being followed.
pub(super) struct Step {
    pub lead: Focus,
    item: Option<WorkItem>,
    others: Others,
    stride: Stride,
    has_begun: bool,
    /// Whether the user has been told that other lanes passed a breakpoint.
    has_remarked: bool,
    purpose: Purpose,
    /// For a step out on the host: an address in the function, and where it returns to.
    leaving: Option<(Pc, Pc)>,
}

pub(super) enum Purpose {
    Step(Plan),
    /// Reaching the first line of a kernel, for the launch filter.
    Launch(Plan),
    Continue,
}

/// The host functions through which a call can be left without returning.
pub(super) struct Escapes {
    catches: Vec<Pc>,
    jumps: Vec<Pc>,
}

impl Session {
    pub fn step(&mut self, thread: Thread, goal: Goal) -> Result<()> {
        self.ensure_movable()?;
        if !self.is_stopped(thread) {
            return Err(Error::Refused("this thread is running; pause it first".to_owned()));
        }
        let inspector = self.inspector();
        let lead = inspector.focus(thread)?;
        let frames = &inspector.stack(lead, 1)?.frames;
        // From a runtime's code, the user steps in that code. From code with no lines, out to the best there is.
        let wanted = match frames.first().map_or(Code::Bare, |frame| frame.code) {
            Code::Bare => frames.iter().map(|frame| frame.code).max().unwrap_or(Code::Bare),
            own => own,
        };
        let (wave, position) = (inspector.wave(thread)?, self.position(lead)?);
        let hidden = self.run.viewpoints.hidden.get(&thread).filter(|_| wave.active.contains(lead.lane));
        let (plan, answer) = Plan::start(goal, &position, hidden.copied().unwrap_or(0), wanted.min(self.best_code()));
        if plan.leaves() && matches!(answer, Answer::Done { .. }) {
            return Err(Error::Refused(
                "this function's caller is unknown; step by instruction, or continue".to_owned(),
            ));
        }
        let holds = thread.side == Side::Gpu && self.options.locking.on_step && !self.options.non_stop;
        let mut step = self.new_step(lead, if holds { Others::Hold } else { Others::Run }, Purpose::Step(plan))?;
        step.leaving =
            position.return_to.filter(|_| goal == Goal::Out && thread.side == Side::Host).map(|to| (wave.pc, to));
        match answer {
            Answer::Go(stride) => self.begin_step(Step { stride, ..step }),
            Answer::Done { hidden } => self.finish(step, hidden),
        }
    }

    pub(super) fn continue_alone(&mut self, thread: Thread) -> Result<()> {
        self.begin_step(self.new_step(self.inspector().focus(thread)?, Others::Hold, Purpose::Continue)?)
    }

    pub(super) fn best_code(&self) -> Code {
        if self.options.skip_trampolines { Code::User } else { Code::Runtime }
    }

    pub(super) fn new_step(&self, lead: Focus, others: Others, purpose: Purpose) -> Result<Step> {
        let item = self.inspector().wave(lead.thread)?.work_item(lead.lane);
        Ok(Step {
            lead,
            item,
            others,
            stride: Stride::Free,
            has_begun: false,
            has_remarked: false,
            purpose,
            leaving: None,
        })
    }

    fn begin_step(&mut self, step: Step) -> Result<()> {
        let thread = step.lead.thread;
        self.forget_shown_accesses();
        if self.options.non_stop {
            match () {
                () if !self.is_stopped(thread) => return Err(Error::Running),
                () if self.run.steps[thread.side].is_some() => {
                    return Err(Error::Refused("another wave is in the middle of a step; pause it first".to_owned()));
                }
                () => self.let_go(|parked| *parked == thread),
            }
        } else if thread.side == Side::Gpu {
            self.set_running()?;
            return self.follow(step).inspect_err(|_| self.halt());
        } else if self.report_unshown()? {
            return Ok(());
        }
        self.keep_step(step);
        self.resume_all()
    }

    fn escapes(&self) -> &Escapes {
        let entries = |names: &[&str]| {
            let modules = self.debuggee.modules[Side::Host].iter();
            modules.flat_map(|module| names.iter().flat_map(|name| module.function_entries(name))).collect()
        };
        self.run.escapes.get_or_init(|| Escapes { catches: entries(&CATCHES), jumps: entries(&JUMPS) })
    }

    fn position(&self, lead: Focus) -> Result<Position> {
        let view = self.inspector().view(lead.thread)?;
        let jumps = self.run.escapes.get().filter(|_| lead.thread.side == Side::Host).map(|escapes| &escapes.jumps);
        Ok(Position {
            is_long_jump: jumps.is_some_and(|jumps| jumps.contains(&view.wave.pc)),
            loops_mid_line: lead.thread.side == Side::Gpu && self.run.vendor.is_some_and(|it| it.loops_mid_line()),
            ..view.position(lead.lane)
        })
    }

    fn follow(&mut self, mut step: Step) -> Result<()> {
        let (Focus { thread, lane }, mut stride) = (step.lead, step.stride.clone());
        if thread.side == Side::Host {
            self.use_up_causes(Side::Host);
            if let Stride::To(ends) = &mut stride {
                ends.extend(self.escapes().catches.iter().chain(&self.escapes().jumps));
            }
        }
        self.snapshot.begin_stride(thread.side);
        self.breakpoints.ledger.forget_hits(thread);
        self.run.viewpoints.hidden.remove(&thread);
        self.run.viewpoints.lanes.insert(thread, lane);
        self.debuggee
            .control(thread.side)?
            .resume(Resume::Lead(Lead { wave: thread.wave, lane, stride }, step.others))?;
        step.has_begun = true;
        self.keep_step(step);
        Ok(())
    }

    /// The lead's side is halted, whether or not it has finished its stride.
    pub(super) fn carry_on_step(&mut self, mut step: Step) -> Result<()> {
        let Focus { thread, lane } = step.lead;
        if thread.side == Side::Gpu
            && let Some(stop) = self.unshown_finding()?
        {
            return self.report(stop);
        }
        self.retire_ended_watches(thread.side)?;
        if let Some(stop) = self.unshown_access(step.lead)? {
            return self.report(stop);
        }
        self.remark_on_passed_hits(&mut step);
        let Ok(wave) = self.inspector().wave(thread) else { return self.proceed(thread.side) };
        match self.stop_for(thread, wave, Some(lane).filter(|_| !matches!(step.purpose, Purpose::Continue))) {
            _ if !step.has_begun => self.go_on(step),
            Some(stop) => self.report(stop),
            None if matches!(wave.cause, Some(Cause::Stepped | Cause::Trap(_))) => self.advance(step),
            None => self.go_on(step),
        }
    }

    /// Hits in the lead's wave that do not stop it are used up all the same.
    fn remark_on_passed_hits(&mut self, step: &mut Step) {
        let (inspector, Focus { thread, lane }) = (self.inspector(), step.lead);
        let Ok(wave) = inspector.wave(thread) else { return };
        let stops =
            |hit: &Hit| hit.lanes.contains(lane) || matches!(step.purpose, Purpose::Continue) && !wave.hit().is_empty();
        let passed = self.breakpoints.ledger.hits(thread).into_iter().find(|hit| !stops(hit));
        let text = passed.filter(|_| step.has_begun && !step.has_remarked).and_then(|hit| {
            let (item, place) =
                (wave.work_item(hit.lanes.lowest()?)?, inspector.place(&inspector.frame_at(thread.side, hit.pc)));
            Some(format!(
                "Work-item {} hit the breakpoint at {place}, but lane {lane} is the one being followed.",
                item.global
            ))
        });
        step.has_remarked |= text.is_some();
        text.into_iter().for_each(|text| self.notice(text));
    }

    pub(super) fn advance(&mut self, mut step: Step) -> Result<()> {
        if let Purpose::Step(plan) | Purpose::Launch(plan) = &mut step.purpose {
            match plan.advance(&self.position(step.lead)?) {
                Answer::Go(stride) => step.stride = stride,
                Answer::Done { hidden } => return self.finish(step, hidden),
            }
        }
        self.go_on(step)
    }

    /// Any move on the host uses up the causes of all its threads.
    fn go_on(&mut self, mut step: Step) -> Result<()> {
        let other = if step.lead.thread.side == Side::Host { self.unshown(Side::Host)? } else { None };
        let Some(stop) = other else { return self.follow(step) };
        step.has_begun = false;
        self.keep_step(step);
        self.report(stop)
    }

    fn finish(&mut self, step: Step, hidden: usize) -> Result<()> {
        let (thread, inspector) = (step.lead.thread, self.inspector());
        let pc = inspector.wave(thread)?.pc;
        let returned =
            step.leaving.filter(|(_, to)| *to == pc).and_then(|(from, _)| inspector.returned_value(step.lead, from));
        self.run.returned.extend(returned.map(|returned| (thread, returned)));
        self.run.viewpoints.hidden.insert(thread, hidden);
        self.snapshot.forget_stacks();
        match step.purpose {
            Purpose::Launch(_) => self.judge_launch(step.lead),
            Purpose::Step(_) | Purpose::Continue => {
                if thread.side == Side::Gpu {
                    // The GPU has halted by itself, and a table of thousands of waves is too dear to read twice.
                    let snapshot = std::mem::take(&mut self.snapshot);
                    self.halt();
                    self.snapshot = snapshot;
                    self.snapshot.forget(Side::Host);
                }
                self.report(Stop { focus: step.lead, reason: Reason::Step })
            }
        }
    }

    pub(super) fn on_lead_ended(&mut self, side: Side) -> Result<()> {
        self.snapshot = Snapshot::default();
        if self.run.rewind.take().is_some() {
            return self
                .stop_anywhere(Side::Gpu, Reason::LaneEnded("The program has abandoned the dispatch.".to_owned()));
        }
        let Some(Step { lead, item: Some(item), purpose, .. }) = self.run.steps[side].take() else {
            self.notice("The thread that was being stepped has ended, so the program runs on.".to_owned());
            return self.carry_on(side);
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
}
