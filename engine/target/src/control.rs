//! Running, stopping and changing a live back end.

use std::ops::Range;
use std::sync::Arc;

use crate::{
    Address, Call, Error, Inspect, Lane, LaneMask, Pc, Register, Result, Watch, WatchId, Watcher, Wave, WaveId,
};

/// What a live back end can do and a dump cannot.
pub trait Control {
    /// Plants a trap, or gives the one at `pc` a new judge. Allowed while running.
    fn set_trap(&mut self, pc: Pc, judge: Arc<dyn Judge>) -> Result<()>;

    /// Allowed while running. A trap goes with its module, with no call to this.
    fn clear_trap(&mut self, pc: Pc) -> Result<()>;

    /// Lets go of the loader after [`Event::ModulesLoaded`](crate::Event::ModulesLoaded), once for each such event.
    /// On a halted back end it takes effect at the next resume.
    fn acknowledge_modules(&mut self) -> Result<()>;

    /// Returns at once. The run ends with [`Event::Stopped`](crate::Event::Stopped),
    /// [`Event::LeadEnded`](crate::Event::LeadEnded) or a call to [`Control::halt`].
    fn resume(&mut self, resume: Resume) -> Result<()>;

    /// Returns when everything is halted, and does nothing if it already is. No event follows, and a `Stopped` not
    /// yet polled is dropped: waves that stopped by themselves meanwhile show their causes in the wave table.
    fn halt(&mut self) -> Result<()>;

    fn write_memory(&mut self, wave: WaveId, lane: Lane, address: Address, bytes: &[u8]) -> Result<()>;

    /// Overwrites the part of a register that starts `offset` bytes into it.
    fn write_register(
        &mut self,
        wave: WaveId,
        lane: Lane,
        register: Register,
        offset: usize,
        bytes: &[u8],
    ) -> Result<()>;

    /// Sets a data breakpoint, or replaces the one with this id. Allowed while running.
    fn set_watch(&mut self, _id: WatchId, _watch: Watch, _watcher: Arc<dyn Watcher>) -> Result<()> {
        Err(Error::builtin_only("data breakpoints"))
    }

    fn clear_watch(&mut self, _id: WatchId) -> Result<()> {
        Ok(())
    }

    /// Until this is called again, these waves stay where they are through every resume, and keep their causes.
    /// They move only as a lead, or to open its barrier.
    fn park(&mut self, _waves: &[WaveId]) -> Result<()> {
        Err(Error::builtin_only("non-stop mode"))
    }

    /// Asks that waves stop singly. A back end that can then leaves its running waves alone at a stop and a halt, and
    /// lists only those that stand still. Each lead keeps its stride through halts and resumes, so there can be many.
    fn stop_singly(&mut self, _singly: bool) {}

    /// Where waves stop singly, stops this one and ends its stride.
    fn halt_wave(&mut self, _wave: WaveId) {}

    /// Runs a function in one lane of a halted back end, past traps and watches, and returns its result.
    /// It gives up at a fault, or as soon as `abandon` holds. Either way the lane is left as it was, with its cause.
    fn call(&mut self, _call: &Call, _abandon: &dyn Fn() -> bool) -> Result<Vec<u8>> {
        Err(Error::builtin_only("calls in expressions"))
    }
}

/// Decides which lanes stop at a trap. It runs on the back end's own thread, while other waves may be running.
///
/// It counts and logs, so a back end calls it exactly once each time that lanes arrive at the trap, also where the
/// answer is then ignored. A wave that is resumed on a trap for which it was judged, or which was planted under it
/// while it stood with a cause, passes it.
pub trait Judge: Send + Sync {
    /// Returns some of `wave.active`.
    fn judge(&self, state: &dyn Inspect, wave: &Wave) -> LaneMask;

    /// Is called in place of `judge` for an arrival that is being replayed, any number of times. It counts and logs
    /// nothing.
    fn rejudge(&self, state: &dyn Inspect, wave: &Wave) -> LaneMask {
        self.judge(state, wave)
    }
}

#[derive(Clone, Debug)]
pub enum Resume {
    /// Everything runs, and every cause is used up. A dispatch with a finding is abandoned, and the program is told.
    All,
    /// One lane is followed.
    Lead(Lead, Others),
}

/// The lane that a step follows.
///
/// Its wave passes over code where the lane is inactive, and stops at a trap only if the judge names this lane. A stride
/// ends with the lane active. If it ends on a trap that stops the lane, the cause is `Trap`, else `Stepped`.
/// When the wave waits at a barrier, the rest of its group runs just far enough to open it, through traps but not
/// through findings. A lead whose dispatch has a finding abandons it, and ends.
#[derive(Clone, Debug)]
pub struct Lead {
    pub wave: WaveId,
    pub lane: Lane,
    pub stride: Stride,
}

/// How far the lead lane goes. Each runs at least one of its instructions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stride {
    Instruction,
    /// Until it is outside this range, be it through a call, a return or a jump.
    Within(Range<Pc>),
    /// Until it is at one of these addresses.
    To(Vec<Pc>),
    /// Until a trap or its end. A back end that can also stops where the judge names only other lanes of the wave.
    Free,
}

/// What the other waves do while a lane is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Others {
    Hold,
    /// On a GPU, waves with a cause stay where they are, and a wave that hits a trap waits there without ending the
    /// run. On the host every thread runs, and any stop ends the run, since the lead may be waiting for that thread.
    Run,
}
