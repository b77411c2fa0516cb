//! One physical trap, shared by the breakpoints at its address. It judges lanes on the back end's own thread.

use std::cell::LazyCell;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use lanescope_eval::{Checked, Error, Expression, Format, Reader, Scope, Site, kernel_name, parse};
use lanescope_symbols::{Frame, Module, SourceLocation, unwind};
use lanescope_target::{Dim3, Dispatch, Inspect, Judge, LaneMask, Wave};

use super::ledger::{Hit, Ledger, MAX_LOG_LINES, Stage, Tally};
use super::rules::{HitRule, LogPart, parse_log};
use super::{BreakpointId, BreakpointRequest};
use crate::{Side, Thread};

/// Why a breakpoint's condition, count or message means nothing at some place.
#[derive(Clone, Debug)]
pub struct Flaw {
    pub message: String,
    /// It names something that only the other side has, so it is no mistake on a line that both sides hold.
    pub is_for_other_side: bool,
}

impl Flaw {
    fn new(part: &str, why: impl std::fmt::Display) -> Self {
        Self { message: format!("error in the {part}: {why}"), is_for_other_side: false }
    }

    fn of_check(part: &str, error: Error) -> Self {
        Self { is_for_other_side: matches!(error, Error::OtherSide { .. }), ..Self::new(part, error) }
    }
}

/// What decides whether a breakpoint fires, and what it prints.
#[derive(Clone, Debug)]
pub struct Rules<E> {
    condition: Option<E>,
    hits: Option<HitRule>,
    log: Option<Vec<LogPart<E>>>,
}

impl Rules<Expression> {
    pub fn parse(request: &BreakpointRequest) -> Result<Self, Flaw> {
        fn given(text: &Option<String>) -> Option<&str> {
            text.as_deref().filter(|text| !text.trim().is_empty())
        }
        Ok(Self {
            condition: given(&request.condition).map(parse).transpose().map_err(|why| Flaw::new("condition", why))?,
            hits: given(&request.hit_condition)
                .map(HitRule::parse)
                .transpose()
                .map_err(|why| Flaw::new("hit count", why))?,
            log: given(&request.log_message).map(parse_log).transpose().map_err(|why| Flaw::new("log message", why))?,
        })
    }

    pub fn check(&self, site: &Site) -> Result<Rules<Checked>, Flaw> {
        let condition = self.condition.as_ref().map(|condition| condition.check(site)?.condition());
        let part = |part: &LogPart<Expression>| match part {
            LogPart::Text(text) => Ok(LogPart::Text(text.clone())),
            LogPart::Value(expression) => expression.check(site).map(LogPart::Value),
        };
        let log = self.log.as_ref().map(|parts| parts.iter().map(part).collect());
        Ok(Rules {
            condition: condition.transpose().map_err(|error| Flaw::of_check("condition", error))?,
            hits: self.hits,
            log: log.transpose().map_err(|error| Flaw::of_check("log message", error))?,
        })
    }
}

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
    pub ledger: Arc<Ledger>,
}

impl Judge for Trap {
    fn judge(&self, state: &dyn Inspect, wave: &Wave) -> LaneMask {
        let frame = LazyCell::new(|| {
            let unwound = if self.side == Side::Host { unwind(&self.modules, state, wave, 1).pop() } else { None };
            unwound.unwrap_or_else(|| Frame::innermost(wave.pc))
        });
        let scope = |lanes| Scope { state, wave, frame: &frame, lanes };
        let hits: Vec<Hit> = self.owners.iter().filter_map(|owner| self.judge_for(owner, wave, &scope)).collect();
        let lanes = hits.iter().fold(LaneMask::NONE, |lanes, hit| lanes | hit.lanes);
        if !lanes.is_empty() {
            self.ledger.record(Thread { side: self.side, wave: wave.id }, hits);
        }
        lanes
    }
}

impl Trap {
    fn judge_for<'a>(&self, owner: &Owner, wave: &Wave, scope: &impl Fn(LaneMask) -> Scope<'a>) -> Option<Hit> {
        let tally = &owner.tally;
        tally.reach(Stage::Reached, wave.active);
        let admitted = tally.reach(Stage::Admitted, self.admitted(owner, wave))?;
        let hit = |lanes, failure| {
            let lanes = tally.reach(Stage::Fired, lanes)?;
            Some(Hit { breakpoint: owner.id, lanes, inline_depth: owner.inline_depth, failure })
        };
        let rules = match &owner.rules {
            Ok(rules) => rules,
            Err(flaw) => return hit(admitted, Some((admitted, flaw.message.clone()))),
        };
        let (mut lanes, mut failure) = (admitted, None);
        if let Some(condition) = &rules.condition {
            let verdict = condition.test(&scope(lanes));
            lanes = verdict.true_lanes;
            failure = verdict.failed.map(|(lanes, why)| (lanes, format!("the condition could not be judged: {why}")));
        }
        tally.reach(Stage::ConditionHeld, lanes);
        if let Some(rule) = rules.hits.filter(|_| !lanes.is_empty()) {
            lanes = tally.count(Thread { side: self.side, wave: wave.id }, lanes, rule);
        }
        if let Some(parts) = &rules.log
            && let Some(logging) = tally.reach(Stage::Fired, lanes)
        {
            self.log(owner, parts, scope(logging));
            lanes = LaneMask::NONE;
        }
        if self.side == Side::Gpu && owner.awaited.is_none() && self.ledger.muted.load(Ordering::Relaxed) {
            return None;
        }
        hit(lanes | failure.as_ref().map_or(LaneMask::NONE, |(lanes, _)| *lanes), failure)
    }

    fn admitted(&self, owner: &Owner, wave: &Wave) -> LaneMask {
        match owner.awaited.or_else(|| self.ledger.only.read().filter(|_| self.side == Side::Gpu)) {
            Some(item) => wave.lane_of(item).map_or(LaneMask::NONE, LaneMask::only) & wave.active,
            None => wave.active,
        }
    }

    fn log(&self, owner: &Owner, parts: &[LogPart<Checked>], mut scope: Scope) {
        if let Some(placement) = &scope.wave.placement {
            let report =
                |dispatch: &Dispatch, count| self.ledger.log(left_out(dispatch, count), owner.location.clone());
            scope.lanes = owner.tally.admit_logs(&placement.dispatch, scope.lanes, report);
        }
        let reader = Reader { state: scope.state, wave: scope.wave, modules: &self.modules };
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
