//! Non-stop mode. Threads that have stopped are parked, and the rest run on.
//!
//! Back ends are read only while halted, so the others are held for a moment around each stop and each request.

use lanescope_target::WaveId;

use super::{Phase, Session};
use crate::{Result, Side, Thread};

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
            self.notice(format!("Non-stop mode has ended, and every thread is stopped: {error}"));
            if let Err(error) = self.stop_anywhere(Side::Gpu, crate::Reason::Pause) {
                tracing::debug!("cannot stop: {error}");
            }
        }
    }

    pub(super) fn keep_stopped(&mut self, threads: &[Thread]) {
        if self.options.non_stop {
            self.run.parked.extend(threads);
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

    pub(super) fn apply_parking(&mut self) -> Result<()> {
        for side in self.sides() {
            let parked = self.run.parked.iter().filter(|thread| thread.side == side);
            let waves: Vec<WaveId> = parked.map(|thread| thread.wave).collect();
            if waves != self.run.told_parked[side] {
                self.debuggee.control(side)?.park(&waves)?;
                self.run.told_parked[side] = waves;
            }
        }
        Ok(())
    }
}
