//! A dispatch with no debugger, spread over the cores.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::launch::{Failure, LaunchError, Outcome, Plan};
use crate::memory::GlobalMemory;
use crate::output::Output;
use crate::schedule::{Schedule, Turn};

/// The most groups that a core takes at a time.
const MAX_BATCH: u64 = 64;

/// After a failure, the turns that earlier groups get to fail too, so that the same one is reported each time.
const GRACE_TURNS: u32 = 1 << 13;

struct Spread<'a> {
    plan: Arc<Plan>,
    memory: &'a Arc<GlobalMemory>,
    shut_down: &'a AtomicBool,
    shares: usize,
    next_group: AtomicU64,
    /// The number of the lowest group that has failed.
    first_failed: AtomicU64,
    results: Mutex<Vec<(Output, Option<Box<Failure>>)>>,
}

pub fn run(plan: Plan, memory: &Arc<GlobalMemory>, shut_down: &AtomicBool) -> Result<Outcome, LaunchError> {
    let shares = (plan.group_count.volume().min(rayon::current_num_threads() as u64) as usize).max(1);
    let (next_group, first_failed) = (AtomicU64::new(0), AtomicU64::new(u64::MAX));
    let spread =
        Spread { plan: Arc::new(plan), memory, shut_down, shares, next_group, first_failed, results: Mutex::default() };
    rayon::in_place_scope(|scope| {
        (1..shares).for_each(|_| scope.spawn(|_| spread.work()));
        spread.work();
    });
    if spread.is_cancelled() {
        return Err(LaunchError::Cancelled);
    }
    let (outputs, failures): (Vec<_>, Vec<_>) = spread.results.into_inner().into_iter().unzip();
    let failure = failures.into_iter().flatten().min_by_key(|failure| failure.work_item.group);
    Ok(Outcome { output: Output::join(outputs), failure: failure.map(|failure| *failure) })
}

impl Spread<'_> {
    fn is_cancelled(&self) -> bool {
        self.shut_down.load(Relaxed) || self.plan.program.unloaded.load(Relaxed)
    }

    fn work(&self) {
        let mut schedule = Schedule::new(self.plan.clone(), self.memory.clone(), self.shares);
        let failure = self.drive(&mut schedule);
        self.results.lock().push((schedule.output, failure));
    }

    fn drive(&self, schedule: &mut Schedule) -> Option<Box<Failure>> {
        let groups = self.plan.group_count.volume();
        let batch = (groups / (self.shares as u64 * MAX_BATCH)).clamp(1, MAX_BATCH);
        let mut grace = GRACE_TURNS;
        while !self.is_cancelled() {
            if schedule.pending.is_empty() && schedule.pending.end < groups {
                let first = self.next_group.fetch_add(batch, Relaxed).min(groups);
                schedule.pending = first..groups.min(first + batch);
            }
            let first_failed = self.first_failed.load(Relaxed);
            grace -= u32::from(first_failed != u64::MAX);
            let lowest = schedule.groups.front().map_or(schedule.pending.start, |group| group.number);
            if schedule.is_done() || lowest > first_failed || grace == 0 {
                break;
            }
            if let Turn::Failed(seat, failure) = schedule.advance(None) {
                self.first_failed.fetch_min(schedule.groups[seat.group].number, Relaxed);
                return Some(failure);
            }
        }
        None
    }
}
