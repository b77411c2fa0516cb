//! One physical trap, shared by the breakpoints at its address. It judges lanes on the back end's own thread.

use std::cell::OnceCell;
use std::sync::Arc;

use lanescope_eval::{Checked, Format, Reader, Scope, kernel_name};
use lanescope_symbols::{Frame, Module, SourceLocation, unwind};
use lanescope_target::{Dim3, Dispatch, Inspect, Judge, LaneMask, Wave};

use super::BreakpointId;
use super::ledger::{Hit, Ledger, MAX_LOG_LINES, Stage, Tally, When};
use super::rules::{Flaw, LogPart, Rules};
use crate::api::{Caller, Tracer};
use crate::{Side, Thread};

/// A breakpoint at one address.
pub struct Owner {
    pub id: BreakpointId,
    pub inline_depth: usize,
    pub location: Option<SourceLocation>,
    pub rules: Result<Rules<Checked>, Flaw>,
    /// The work-item that is being run to. Such a breakpoint heeds nothing else.
    pub awaited: Option<Dim3>,
    pub tally: Arc<Tally>,
}

pub struct Trap {
    pub side: Side,
    pub owners: Vec<Arc<Owner>>,
    pub modules: Vec<Arc<Module>>,
    pub tracer: Option<Arc<Tracer>>,
    pub ledger: Arc<Ledger>,
}

impl Judge for Trap {
    fn judge(&self, state: &dyn Inspect, wave: &Wave) -> LaneMask {
        let halts =
            self.tracer.as_ref().is_some_and(|tracer| tracer.arrive(Caller { state, thread: wave.id }, wave.pc));
        let stopped = self.judge_all(Arrival::new(self.side, &self.modules, &self.ledger, state, wave, false));
        if halts { wave.active } else { stopped }
    }

    fn rejudge(&self, state: &dyn Inspect, wave: &Wave) -> LaneMask {
        self.judge_all(Arrival::new(self.side, &self.modules, &self.ledger, state, wave, true))
    }
}

impl Trap {
    fn judge_all(&self, arrival: Arrival) -> LaneMask {
        let hits: Vec<Hit> = self.owners.iter().filter_map(|owner| arrival.judge(owner, arrival.wave.active)).collect();
        let lanes = hits.iter().fold(LaneMask::NONE, |lanes, hit| lanes | hit.lanes);
        if !lanes.is_empty() {
            self.ledger.record(Thread { side: self.side, wave: arrival.wave.id }, hits);
        }
        lanes
    }
}

/// A wave that has come to a trap, or has touched watched memory.
pub struct Arrival<'a> {
    side: Side,
    modules: &'a [Arc<Module>],
    ledger: &'a Ledger,
    state: &'a dyn Inspect,
    wave: &'a Wave,
    /// It has been counted and logged before.
    is_replay: bool,
    frame: OnceCell<Frame>,
}

impl<'a> Arrival<'a> {
    pub fn new(
        side: Side,
        modules: &'a [Arc<Module>],
        ledger: &'a Ledger,
        state: &'a dyn Inspect,
        wave: &'a Wave,
        is_replay: bool,
    ) -> Self {
        Self { side, modules, ledger, state, wave, is_replay, frame: OnceCell::new() }
    }

    /// Has expressions run in a caller's frame.
    pub fn in_frame(self, frame: Option<Frame>) -> Self {
        Self { frame: frame.map_or_else(OnceCell::new, OnceCell::from), ..self }
    }

    fn scope(&self, lanes: LaneMask) -> Scope<'_> {
        let frame = self.frame.get_or_init(|| {
            let unwound =
                if self.side == Side::Host { unwind(self.modules, self.state, self.wave, 1).pop() } else { None };
            unwound.unwrap_or_else(|| Frame::innermost(self.wave.pc))
        });
        Scope { state: self.state, wave: self.wave, frame, lanes }
    }

    pub fn judge(&self, owner: &Owner, lanes: LaneMask) -> Option<Hit> {
        let tally = &owner.tally;
        tally.reach(Stage::Reached, lanes);
        let admitted = tally.reach(Stage::Admitted, self.admitted(owner, lanes))?;
        let hit = |lanes, failure| {
            let lanes = tally.reach(Stage::Fired, lanes)?;
            let dispatch = self.wave.placement.as_ref().map(|placement| placement.dispatch.id);
            if dispatch.is_some() && owner.awaited.is_none() && *self.ledger.muted.read() == dispatch {
                return None;
            }
            Some(Hit {
                breakpoint: owner.id,
                lanes,
                pc: self.wave.pc,
                access: None,
                inline_depth: owner.inline_depth,
                failure,
            })
        };
        let rules = match &owner.rules {
            Ok(rules) => rules,
            Err(flaw) => return hit(admitted, Some((admitted, flaw.message.clone()))),
        };
        let (mut lanes, mut failure) = (admitted, None);
        if let Some(condition) = &rules.condition {
            let verdict = condition.test(&self.scope(lanes));
            lanes = verdict.true_lanes;
            failure = verdict.failed.map(|(lanes, why)| (lanes, format!("the condition could not be judged: {why}")));
        }
        tally.reach(Stage::ConditionHeld, lanes);
        if let Some(rule) = rules.hits.filter(|_| !lanes.is_empty()) {
            let when = When { age: self.state.age(self.wave.id), is_replay: self.is_replay };
            lanes = tally.count(Thread { side: self.side, wave: self.wave.id }, lanes, rule, when);
        }
        if let Some(parts) = &rules.log {
            if let Some(logging) = tally.reach(Stage::Fired, lanes).filter(|_| !self.is_replay) {
                self.log(owner, parts, self.scope(logging));
            }
            lanes = LaneMask::NONE;
        }
        hit(lanes | failure.as_ref().map_or(LaneMask::NONE, |(lanes, _)| *lanes), failure)
    }

    fn admitted(&self, owner: &Owner, lanes: LaneMask) -> LaneMask {
        match owner.awaited.or_else(|| self.ledger.only().filter(|_| self.side == Side::Gpu)) {
            Some(item) => self.wave.lane_of(item).map_or(LaneMask::NONE, LaneMask::only) & lanes,
            None => lanes,
        }
    }

    fn log(&self, owner: &Owner, parts: &[LogPart<Checked>], mut scope: Scope) {
        if let Some(placement) = &scope.wave.placement {
            let report =
                |dispatch: &Dispatch, count| self.ledger.log(left_out(dispatch, count), owner.location.clone());
            scope.lanes = owner.tally.admit_logs(&placement.dispatch, scope.lanes, report);
        }
        let reader = Reader { state: scope.state, wave: scope.wave, modules: self.modules };
        let prefix = |lane| scope.wave.work_item(lane).map_or_else(String::new, |item| format!("{} ", item.global));
        let mut lines: Vec<_> = scope.lanes.iter().map(|lane| (lane, prefix(lane))).collect();
        for part in parts.iter().filter(|_| !scope.lanes.is_empty()) {
            match part {
                LogPart::Text(text) => lines.iter_mut().for_each(|(_, line)| line.push_str(text)),
                LogPart::Value(expression) => {
                    let values = expression.run(&scope);
                    for (lane, line) in &mut lines {
                        line.push_str(&values.lane(*lane).summary(&reader, Format::default()));
                    }
                }
            }
        }
        lines.into_iter().for_each(|(_, line)| self.ledger.log(line, owner.location.clone()));
    }
}

pub fn left_out(dispatch: &Dispatch, count: u64) -> String {
    let kernel = kernel_name(&dispatch.kernel);
    format!(
        "... and {count} more lines from {kernel}. A log point prints {MAX_LOG_LINES} in each dispatch; a condition narrows it."
    )
}
