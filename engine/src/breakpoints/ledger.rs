//! What traps record on the back ends' threads, for the session to read on its own.

mod passes;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::task::Waker;

use lanescope_symbols::SourceLocation;
use lanescope_target::{Dim3, Dispatch, DispatchId, LaneMask, Pc};
use parking_lot::{Mutex, RwLock};

use self::passes::Passes;
pub use self::passes::When;
use super::BreakpointId;
use super::rules::HitRule;
use crate::{Side, Thread};

/// For each log point and dispatch.
pub const MAX_LOG_LINES: u64 = 1000;
const COUNTED_DISPATCHES: usize = 64;

/// One breakpoint's part in stopping a thread.
#[derive(Clone, Debug)]
pub struct Hit {
    pub breakpoint: BreakpointId,
    pub lanes: LaneMask,
    /// Where they stop.
    pub pc: Pc,
    pub access: Option<Accessed>,
    /// The inlined calls that start at the breakpoint's line.
    pub inline_depth: usize,
    /// The lanes in which the condition could not be judged, and why.
    pub failure: Option<(LaneMask, String)>,
}

/// See [`Access`](lanescope_target::Access).
#[derive(Clone, Debug)]
pub struct Accessed {
    pub is_write: bool,
    pub pc: Pc,
    pub offset: u64,
    pub old: Option<Vec<u8>>,
    pub new: Vec<u8>,
}

impl Accessed {
    /// The old and the new bytes, or the new ones twice.
    pub fn values(&self) -> [&[u8]; 2] {
        [self.old.as_ref().unwrap_or(&self.new), &self.new]
    }
}

pub struct Ledger {
    waker: Waker,
    /// The only work-item for which GPU breakpoints fire.
    only: RwLock<Option<Dim3>>,
    /// Spares each wave that passes a breakpoint the lock.
    has_only: AtomicBool,
    /// The dispatch in which the user's breakpoints are passed over, on the way to one work-item.
    pub muted: RwLock<Option<DispatchId>>,
    hits: Mutex<HashMap<Thread, Vec<Hit>>>,
    logs: Mutex<Vec<(String, Option<SourceLocation>)>>,
}

impl Ledger {
    pub fn new(waker: Waker) -> Self {
        Self {
            waker,
            only: RwLock::default(),
            has_only: AtomicBool::new(false),
            muted: RwLock::default(),
            hits: Mutex::default(),
            logs: Mutex::default(),
        }
    }

    pub fn only(&self) -> Option<Dim3> {
        self.has_only.load(Ordering::Relaxed).then(|| *self.only.read())?
    }

    pub fn set_only(&self, item: Option<Dim3>) {
        *self.only.write() = item;
        self.has_only.store(item.is_some(), Ordering::Relaxed);
    }

    pub fn record(&self, thread: Thread, hits: Vec<Hit>) {
        let mut all = self.hits.lock();
        let known = all.entry(thread).or_default();
        // Lanes can stop for a trap and for several watches at once.
        known.retain(|old| hits.iter().all(|new| new.pc == old.pc && new.breakpoint != old.breakpoint));
        known.extend(hits);
    }

    /// Meaningful while the thread's cause is a trap.
    pub fn hits(&self, thread: Thread) -> Vec<Hit> {
        self.hits.lock().get(&thread).cloned().unwrap_or_default()
    }

    pub fn forget_hits(&self, thread: Thread) {
        self.hits.lock().remove(&thread);
    }

    pub fn retain_hits(&self, stays: impl Fn(&Thread) -> bool) {
        self.hits.lock().retain(|thread, _| stays(thread));
    }

    pub fn take_hits(&self, side: Side) -> Vec<(Thread, Vec<Hit>)> {
        self.hits.lock().extract_if(|thread, _| thread.side == side).collect()
    }

    pub fn log(&self, line: String, location: Option<SourceLocation>) {
        let mut logs = self.logs.lock();
        logs.push((line, location));
        if logs.len() == 1 {
            self.waker.wake_by_ref();
        }
    }

    pub fn take_logs(&self) -> Vec<(String, Option<SourceLocation>)> {
        std::mem::take(&mut self.logs.lock())
    }
}

/// The furthest that any lane has got with a breakpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Reached = 1,
    /// By the work-item that `/only` names, if it names one.
    Admitted,
    ConditionHeld,
    Fired,
}

/// One breakpoint's counts in this run.
#[derive(Default)]
pub struct Tally {
    stage: AtomicU8,
    passes: Mutex<Passes>,
    logged: Mutex<BTreeMap<DispatchId, Logged>>,
}

struct Logged {
    dispatch: Arc<Dispatch>,
    shown: u64,
    left_out: u64,
}

impl Tally {
    pub fn has_reached(&self, stage: Stage) -> bool {
        self.stage.load(Ordering::Relaxed) >= stage as u8
    }

    /// Passes `lanes` on, unless there are none.
    pub fn reach(&self, stage: Stage, lanes: LaneMask) -> Option<LaneMask> {
        if !lanes.is_empty() && !self.has_reached(stage) {
            self.stage.fetch_max(stage as u8, Ordering::Relaxed);
        }
        (!lanes.is_empty()).then_some(lanes)
    }

    /// Counts a pass in each of `lanes`, and returns those for which the rule holds.
    pub fn count(&self, thread: Thread, lanes: LaneMask, rule: HitRule, when: When) -> LaneMask {
        self.passes.lock().count(thread, lanes, rule, when)
    }

    /// Those of `lanes` that may still print in this dispatch. `report` is told what earlier dispatches left out.
    pub fn admit_logs(
        &self,
        dispatch: &Arc<Dispatch>,
        lanes: LaneMask,
        report: impl FnMut(&Dispatch, u64),
    ) -> LaneMask {
        if !self.logged.lock().contains_key(&dispatch.id) {
            self.take_left_out(report);
        }
        let mut logged = self.logged.lock();
        if logged.len() > COUNTED_DISPATCHES {
            logged.pop_first();
        }
        let entry =
            logged.entry(dispatch.id).or_insert_with(|| Logged { dispatch: dispatch.clone(), shown: 0, left_out: 0 });
        let admitted: LaneMask = lanes.iter().take((MAX_LOG_LINES - entry.shown) as usize).collect();
        entry.shown += admitted.count() as u64;
        entry.left_out += (lanes - admitted).count() as u64;
        admitted
    }

    pub fn take_left_out(&self, mut report: impl FnMut(&Dispatch, u64)) {
        for entry in self.logged.lock().values_mut().filter(|entry| entry.left_out > 0) {
            report(&entry.dispatch, std::mem::take(&mut entry.left_out));
        }
    }
}
