//! A dispatch with no debugger, spread over the cores.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::Builder;

use parking_lot::Mutex;

use crate::checks::Checks;
use crate::launch::{Failure, LaunchError, Outcome, Plan};
use crate::output::Output;
use crate::schedule::{Schedule, Setting, Turn};

/// The most groups that a core takes at a time.
const MAX_BATCH: u64 = 64;

/// The turns that the launching thread takes alone. Most small dispatches end sooner than a thread starts.
const SOLO_TURNS: u64 = 128;

/// After a failure, the turns that earlier groups get to fail too, so that the same one is reported each time.
const GRACE_TURNS: u32 = 1 << 13;

struct Spread<'a> {
    plan: Arc<Plan>,
    setting: &'a Setting,
    shut_down: &'a AtomicBool,
    shares: usize,
    next_group: AtomicU64,
    /// The number of the lowest group that has failed.
    first_failed: AtomicU64,
    results: Mutex<Vec<(Output, Vec<Failure>)>>,
}

pub fn run(plan: Plan, cores: usize, setting: &Setting, shut_down: &AtomicBool) -> Result<Outcome, LaunchError> {
    // Checks and seeds need one fixed order.
    let cores = if setting.checks == Checks::default() && setting.seed == 0 { cores } else { 1 };
    let shares = (plan.group_count.volume().min(cores as u64) as usize).max(1);
    let (next_group, first_failed) = (AtomicU64::new(0), AtomicU64::new(u64::MAX));
    let spread = Spread {
        plan: Arc::new(plan),
        setting,
        shut_down,
        shares,
        next_group,
        first_failed,
        results: Mutex::default(),
    };
    // Not a pool, in which dispatches that wait for each other could hold every thread.
    std::thread::scope(|scope| {
        // If a thread cannot be had, the others take its groups.
        let help = |_| drop(Builder::new().name("gpu-core".into()).spawn_scoped(scope, || spread.work(|| {})));
        spread.work(|| (1..shares).for_each(help));
    });
    if spread.is_cancelled() {
        return Err(LaunchError::Cancelled);
    }
    let (outputs, failures): (Vec<_>, Vec<_>) = spread.results.into_inner().into_iter().unzip();
    let (fatal, findings): (Vec<_>, _) =
        failures.into_iter().flatten().partition(|failure| failure.finding.kind.is_fatal());
    let failure = fatal.into_iter().min_by_key(|failure| failure.work_item.group);
    Ok(Outcome { output: Output::join(&outputs), findings, failure, caveat: spread.plan.caveat(setting.checks) })
}

impl Spread<'_> {
    fn is_cancelled(&self) -> bool {
        self.shut_down.load(Relaxed) || self.plan.program.unloaded.load(Relaxed)
    }

    fn work(&self, call_for_help: impl Fn()) {
        let mut schedule = Schedule::new(self.plan.clone(), self.setting, self.shares);
        let mut findings = self.drive(&mut schedule, call_for_help);
        for finding in &mut findings {
            finding.count = finding.key.map_or(finding.count, |key| schedule.observer.tally.count(key));
        }
        self.results.lock().push((schedule.output, findings));
    }

    fn drive(&self, schedule: &mut Schedule, call_for_help: impl Fn()) -> Vec<Failure> {
        let groups = self.plan.group_count.volume();
        let batch = (groups / (self.shares as u64 * MAX_BATCH)).clamp(1, MAX_BATCH);
        let (mut grace, mut findings) = (GRACE_TURNS, Vec::new());
        for turn in (0..).take_while(|_| !self.is_cancelled()) {
            if turn == SOLO_TURNS {
                call_for_help();
            }
            // It takes no group that it cannot start, since another may be waiting for that one.
            if schedule.pending.is_empty() && schedule.pending.end < groups && schedule.room() > 0 {
                let count = batch.min(schedule.room() as u64);
                let first = self.next_group.fetch_add(count, Relaxed).min(groups);
                schedule.pending = first..groups.min(first + count);
            }
            let first_failed = self.first_failed.load(Relaxed);
            grace -= u32::from(first_failed != u64::MAX);
            let lowest = schedule.groups.front().map_or(schedule.pending.start, |group| group.number);
            if schedule.is_done() || lowest > first_failed || grace == 0 {
                break;
            }
            if let Turn::Failed(seat, failure) = schedule.advance(|_| false) {
                let key = findings.push_mut(*failure).key;
                let Some(key) = key else {
                    self.first_failed.fetch_min(schedule.groups[seat.group].number, Relaxed);
                    break;
                };
                schedule.observer.tally.acknowledge(key);
            }
        }
        findings
    }
}
