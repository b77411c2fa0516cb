//! Non-stop mode. Threads that have stopped are parked, and the rest run on.
//!
//! Back ends are read only while halted, so they are halted around each stop and each request. That leaves the host's
//! running threads alone, as they stop singly. A GPU that cannot do so holds its other waves for that moment.

use lanescope_target::WaveId;

use super::stepping::Step;
use super::{Phase, Session};
use crate::{Reason, Result, Side, Stop, Thread};

impl Session {
    pub fn is_non_stop(&self) -> bool {
        self.options.non_stop
    }

    /// As the user sees it.
    pub fn is_stopped(&self, thread: Thread) -> bool {
        if self.options.non_stop { self.run.parked.contains(&thread) } else { matches!(self.phase, Phase::Stopped) }
    }

    /// Makes the stopped threads readable, until [`Session::release`].
    pub fn hold(&mut self) {
        if !self.run.parked.is_empty() {
            self.halt();
        }
    }

    /// Follows each request, and each event that has been dealt with.
    pub fn release(&mut self) {
        if self.options.non_stop
            && matches!(self.phase, Phase::Stopped)
            && let Err(error) = self.resume_all()
        {
            self.options.non_stop = false;
            self.run.single_steps.clear();
            self.debuggee.control(Side::Host).into_iter().for_each(|host| host.stop_singly(false));
            self.snapshot.forget(Side::Host);
            self.notice(format!("Non-stop mode has ended, and every thread is stopped: {error}"));
            if let Err(error) = self.stop_anywhere(Side::Gpu, Reason::Pause) {
                tracing::debug!("cannot stop: {error}");
            }
        }
    }

    pub(super) fn keep_stopped(&mut self, threads: &[Thread]) {
        if self.options.non_stop {
            self.run.parked.extend(threads);
            self.run.single_steps.retain(|thread, _| !threads.contains(thread));
            for side in Side::BOTH {
                self.run.steps[side].take_if(|step| threads.contains(&step.lead.thread));
            }
        }
    }

    pub(super) fn let_go(&mut self, goes: impl Fn(&Thread) -> bool) {
        self.run.parked.retain(|thread| !goes(thread));
        if self.options.non_stop && self.run.focus.is_some_and(|focus| goes(&focus)) {
            self.run.focus = self.run.parked.first().copied().or(self.run.focus);
        }
    }

    pub(super) fn keep_step(&mut self, step: Step) {
        let thread = step.lead.thread;
        if self.options.non_stop && thread.side == Side::Host {
            self.run.single_steps.insert(thread, step);
        } else {
            self.run.steps[thread.side] = Some(step);
        }
    }

    /// Gives its next stride to each stepping thread that has come to rest, and lets the host go on.
    pub(super) fn carry_on_singly(&mut self) -> Result<()> {
        let mut due = self.run.single_steps.keys().copied().filter(|thread| self.inspector().wave(*thread).is_ok());
        let (first, has_more) = (due.next(), due.next().is_some());
        let Some(step) = first.and_then(|thread| self.run.single_steps.remove(&thread)) else {
            return self.proceed(Side::Host);
        };
        self.carry_on_step(step)?;
        if has_more && matches!(self.phase, Phase::Running) {
            self.halt_side(Side::Host);
            return self.on_halted(Side::Host);
        }
        Ok(())
    }

    pub(super) fn pause_alone(&mut self, thread: Thread) -> Result<()> {
        // It may have just stopped by itself.
        self.report_unshown()?;
        if self.is_stopped(thread) {
            return Ok(());
        }
        self.halt_thread(thread);
        self.report(Stop { focus: self.inspector().focus(thread)?, reason: Reason::Pause })
    }

    /// For a stop that no thread caused, which needs one to be shown in.
    pub(super) fn halt_some_thread(&mut self) {
        if self.options.non_stop && self.inspector().waves(Side::Host).is_ok_and(<[_]>::is_empty) {
            let threads = self.host_threads().into_iter().map(|(thread, _)| thread);
            let chosen = threads.min_by_key(|thread| self.run.single_steps.contains_key(thread));
            chosen.into_iter().for_each(|thread| self.halt_thread(thread));
        }
    }

    fn halt_thread(&mut self, thread: Thread) {
        self.debuggee.control(thread.side).into_iter().for_each(|control| control.halt_wave(thread.wave));
        self.snapshot.forget(thread.side);
    }

    /// A thread that is being stepped is parked too, so that it waits at the end of each stride.
    pub(super) fn apply_parking(&mut self) -> Result<()> {
        self.debuggee.control(Side::Host).into_iter().for_each(|host| host.stop_singly(self.options.non_stop));
        for side in self.sides() {
            let parked = self.run.parked.iter().chain(self.run.single_steps.keys());
            let waves: Vec<WaveId> = parked.filter(|thread| thread.side == side).map(|thread| thread.wave).collect();
            if waves != self.run.told_parked[side] {
                self.debuggee.control(side)?.park(&waves)?;
                self.run.told_parked[side] = waves;
            }
        }
        Ok(())
    }
}
