//! Continuing and pausing.

use lanescope_target::{Dim3, Resume, patience};

use super::{Phase, Session};
use crate::inspect::Snapshot;
use crate::{
    BreakpointRequest, Error, Exception, Filter, FrameRef, Group, Location, Reason, Residence, Result, Side,
    StackFrame, Stop, Thread,
};

impl Session {
    /// `thread` matters only if other waves are to hold still, or in non-stop mode, where `None` is all.
    pub fn resume(&mut self, thread: Option<Thread>) -> Result<()> {
        self.ensure_movable()?;
        match thread {
            Some(thread) if thread.side == Side::Gpu && self.options.locking.on_continue => self.continue_alone(thread),
            _ if self.options.non_stop => {
                self.let_go(|parked| {
                    thread
                        .is_none_or(|thread| *parked == thread || (parked.side, thread.side) == (Side::Gpu, Side::Gpu))
                });
                Ok(())
            }
            _ => self.resume_all(),
        }
    }

    /// Runs until a work-item of the frame's dispatch reaches the frame's line.
    pub fn run_to(&mut self, at: FrameRef, item: Dim3) -> Result<()> {
        self.ensure_movable()?;
        let inspector = self.inspector();
        let dispatch = inspector.wave(at.focus.thread)?.placement.as_ref().ok_or(Error::NotOnGpu)?.dispatch.clone();
        let frame = inspector.frame(at)?;
        let line_of = |frame: &StackFrame| frame.point.clone().map(|point| Location::Line(point.source, point.line));
        match inspector.find_item(&dispatch, item)? {
            Residence::Finished => {
                return Err(Error::Refused(format!(
                    "work-item {item} has finished; `/only` stops it in a later launch or run"
                )));
            }
            Residence::Resident(focus) => {
                let top = inspector.frame(FrameRef { focus, depth: 0 })?;
                if line_of(&top).is_some() && line_of(&top) == line_of(&frame) {
                    return self.report(Stop { focus, reason: Reason::Arrived(None) });
                }
            }
            Residence::Waiting | Residence::Absent => {}
        }
        // Looking for the work-item may have brought more hits to light, and this run passes them all.
        let hits = inspector.waves(Side::Gpu)?.iter().filter(|wave| !wave.hit().is_empty());
        let hits: Vec<Thread> = hits.map(|wave| Thread::gpu(wave.id)).collect();
        self.run.shown.threads.extend(hits);
        let request = BreakpointRequest::at(line_of(&frame).unwrap_or(Location::Instruction(frame.pc())));
        self.breakpoints.replace(&Group::RunTo, vec![request], Some(item), &self.debuggee, &self.sources);
        *self.breakpoints.ledger.muted.write() = Some(dispatch.id);
        self.run.awaited = Some(item);
        self.plant();
        self.let_go(|parked| parked.side == Side::Gpu);
        self.resume_all()
    }

    /// Ends a run to a work-item, if there is one.
    pub(super) fn give_up_awaited(&mut self, has_arrived: bool) {
        *self.breakpoints.ledger.muted.write() = None;
        if let Some(item) = self.run.awaited.take().filter(|_| !has_arrived) {
            self.notice(format!("Work-item {item} has not reached that line, and is no longer waited for."));
        }
    }

    /// The stop is shown in a wave if there is one, since a host that waits for the GPU has little to show.
    /// In non-stop mode it is `thread` that stops.
    pub fn pause(&mut self, thread: Option<Thread>) -> Result<()> {
        match self.phase {
            Phase::Idle => return Err(Error::NoProgram),
            Phase::Connecting(_) | Phase::Loaded => return Err(Error::NotStarted),
            Phase::Stopped if !self.options.non_stop => return Ok(()),
            Phase::Stopped | Phase::Running => self.halt(),
        }
        match thread.filter(|_| self.options.non_stop) {
            Some(thread) => self.pause_alone(thread),
            None if self.report_unshown()? => Ok(()),
            None => self.stop_anywhere(Side::Gpu, Reason::Pause),
        }
    }

    pub(super) fn ensure_movable(&self) -> Result<()> {
        self.inspect()?;
        patience::commit();
        if self.run.is_dump { Err(Error::Dump) } else { Ok(()) }
    }

    /// Steps that are under way go on.
    pub(super) fn resume_all(&mut self) -> Result<()> {
        if self.run.steps[Side::Host].is_none() && self.run.steps[Side::Gpu].is_none() && self.report_unshown()? {
            return Ok(());
        }
        self.set_running()?;
        for side in self.sides().into_iter().rev() {
            if matches!(self.phase, Phase::Running) {
                self.carry_on(side).inspect_err(|_| self.halt())?;
            }
        }
        Ok(())
    }

    pub(super) fn set_running(&mut self) -> Result<()> {
        self.apply_parking()?;
        self.phase = Phase::Running;
        self.outdate_copies();
        self.run.stops.retain(|thread, _| self.run.parked.contains(thread));
        Ok(())
    }

    pub(super) fn on_halted(&mut self, side: Side) -> Result<()> {
        self.snapshot.end_stride();
        if let Some(rewind) = self.run.rewind.take_if(|_| side == Side::Gpu) {
            return self.on_rewound(rewind);
        }
        // Hardware can report a fault after the guilty wave has ended. A notice has then said what is known.
        if side == Side::Gpu
            && self.stops_at(Filter::Fault)
            && self.inspector().waves(side)?.iter().all(|wave| wave.cause.is_none())
        {
            let headline = "A kernel faulted in a wave that has ended; the console has the details".to_owned();
            return self.stop_anywhere(side, Reason::Exception(Exception::plain(Filter::Fault.id(), headline)));
        }
        self.carry_on(side)
    }

    pub(super) fn carry_on(&mut self, side: Side) -> Result<()> {
        if side == Side::Host {
            self.serve_device_traps()?;
            if !matches!(self.phase, Phase::Running) {
                return Ok(());
            }
        }
        if self.breakpoints.tracer.has_new_traps() {
            self.choose_traced();
            self.plant();
        }
        if side == Side::Host && self.options.non_stop {
            return self.carry_on_singly();
        }
        match self.run.steps[side].take() {
            Some(step) => self.carry_on_step(step),
            None => self.proceed(side),
        }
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

    pub(super) fn use_up_causes(&mut self, side: Side) {
        let (run, stays) = (&mut self.run, |thread: &Thread, parked: &std::collections::BTreeSet<Thread>| {
            thread.side != side || parked.contains(thread)
        });
        run.shown.threads.retain(|thread| stays(thread, &run.parked));
        run.viewpoints.hidden.retain(|thread, _| stays(thread, &run.parked));
        run.returned.retain(|thread, _| stays(thread, &run.parked));
        self.breakpoints.ledger.retain_hits(|thread| stays(thread, &run.parked));
        if side == Side::Gpu && !run.parked.iter().any(|thread| thread.side == side) {
            (run.shown.findings, run.shown.launches) = Default::default();
        }
        self.snapshot.forget(side);
    }

    /// Outside non-stop mode, it also gives up the steps that are under way.
    pub(super) fn halt(&mut self) {
        if matches!(self.phase, Phase::Running) {
            self.sides().into_iter().for_each(|side| self.halt_side(side));
            (self.phase, self.run.rewind) = (Phase::Stopped, None);
            self.snapshot = Snapshot::default();
            if !self.options.non_stop {
                self.run.steps = Default::default();
            }
        }
    }

    /// A failure means that the program is ending, which an event then reports.
    pub(super) fn halt_side(&mut self, side: Side) {
        if let Ok(Err(error)) = self.debuggee.control(side).map(|control| control.halt()) {
            tracing::debug!("cannot halt: {error}");
        }
    }
}
