//! Turns the causes in the wave tables into stops. No cause is used up before the user has seen it.

use std::collections::HashSet;

use lanescope_target::{Cause, DispatchId, Finding, FindingKind, Lane, LaneMask, Wave, WaveId};

use super::{Phase, Session};
use crate::breakpoints::Hit;
use crate::inspect::Snapshot;
use crate::{Error, Event, Exception, Focus, Group, Reason, Result, Side, Stop, Thread};

/// The causes that the user has seen.
#[derive(Default)]
pub(super) struct Shown {
    /// Each host thread has a stop of its own.
    pub host: HashSet<WaveId>,
    /// One stop in a wave shows the hits of all.
    pub gpu_traps: bool,
    pub findings: HashSet<DispatchId>,
    pub launches: HashSet<DispatchId>,
}

pub(super) fn dispatch_of(wave: &Wave) -> Option<DispatchId> {
    wave.placement.as_ref().map(|placement| placement.dispatch.id)
}

/// Orders work-items by dispatch, then by id.
fn rank(wave: &Wave, lanes: LaneMask) -> impl Ord + use<> {
    (dispatch_of(wave), lanes.is_empty(), lanes.lowest().and_then(|lane| wave.work_item(lane)).map(|item| item.global))
}

impl Session {
    /// The most pressing cause on a halted side that has not been shown.
    pub(super) fn unshown(&mut self, side: Side) -> Result<Option<Stop>> {
        if side == Side::Gpu
            && let Some(stop) = self.unshown_finding()?
        {
            return Ok(Some(stop));
        }
        let shown = &self.run.shown;
        let is_new = |wave: &&Wave| if side == Side::Host { !shown.host.contains(&wave.id) } else { !shown.gpu_traps };
        let mut waves: Vec<&Wave> =
            self.inspector().waves(side)?.iter().filter(|wave| wave.cause.is_some()).filter(is_new).collect();
        waves.sort_by_key(|wave| rank(wave, wave.hit()));
        Ok(waves.into_iter().find_map(|wave| self.stop_for(Thread { side, wave: wave.id }, wave, None)))
    }

    /// A finding whose filter is off goes to the console instead.
    pub(super) fn unshown_finding(&mut self) -> Result<Option<Stop>> {
        loop {
            let inspector = self.inspector();
            let findings = inspector.waves(Side::Gpu)?.iter().filter_map(|wave| match &wave.cause {
                Some(Cause::Finding(finding)) => Some((wave, dispatch_of(wave)?, finding)),
                _ => None,
            });
            let new = findings.filter(|(_, dispatch, _)| !self.run.shown.findings.contains(dispatch));
            let Some((wave, dispatch, finding)) = new.min_by_key(|(wave, _, finding)| rank(wave, finding.lanes)) else {
                return Ok(None);
            };
            let (focus, exception) = (Thread::gpu(wave.id), inspector.describe_finding(wave, finding)?);
            let focus = (finding.lanes & wave.live)
                .lowest()
                .map_or_else(|| inspector.focus(focus), |lane| Ok(focus.lane(lane)))?;
            let stops = self.stops_at(finding);
            self.run.shown.findings.insert(dispatch);
            if stops {
                return Ok(Some(Stop { focus, reason: Reason::Exception(exception) }));
            }
            self.notice(exception.description);
        }
    }

    fn stops_at(&self, finding: &Finding) -> bool {
        !self.options.no_debug
            && match finding.kind {
                FindingKind::Fault => self.filters.fault,
                FindingKind::Barrier => self.filters.barrier,
            }
    }

    /// The hits of breakpoints that still exist.
    fn live_hits(&self, thread: Thread, wave: &Wave) -> Vec<Hit> {
        let mut hits =
            if matches!(wave.cause, Some(Cause::Trap(_))) { self.breakpoints.ledger.hits(thread) } else { Vec::new() };
        hits.retain(|hit| self.breakpoints.group(hit.breakpoint).is_some());
        hits
    }

    /// The stop that a trap or a signal in one thread calls for. With a `lead`, only that lane's hits count.
    pub(super) fn stop_for(&self, thread: Thread, wave: &Wave, lead: Option<Lane>) -> Option<Stop> {
        if self.options.no_debug {
            return None;
        }
        if let Some(Cause::Signal(signal)) = &wave.cause {
            let exception = Exception::plain(&signal.name, signal.description.clone());
            return Some(Stop { focus: thread.lane(Lane(0)), reason: Reason::Exception(exception) });
        }
        let mut hits = self.live_hits(thread, wave);
        let lane = lead.or_else(|| hits.iter().filter_map(|hit| hit.lanes.lowest()).min())?;
        hits.retain(|hit| hit.lanes.contains(lane));
        let is_of = |group: Group| hits.iter().any(|hit| self.breakpoints.group(hit.breakpoint) == Some(&group));
        let reason = match () {
            () if hits.is_empty() => return None,
            () if is_of(Group::Entry) => Reason::Entry,
            () if is_of(Group::RunTo) => Reason::RanTo,
            () => Reason::Breakpoint(
                hits.iter().map(|hit| hit.breakpoint).collect(),
                self.failure(thread, lead.is_some()),
            ),
        };
        Some(Stop { focus: thread.lane(lane), reason })
    }

    /// Why a condition could not be judged, in this thread or, unless `alone`, in a wave that stopped with it.
    fn failure(&self, thread: Thread, alone: bool) -> Option<String> {
        let waves = self.inspector().waves(thread.side).ok()?;
        let is_shown = |wave: &&Wave| wave.id == thread.wave || thread.side == Side::Gpu && !alone;
        waves.iter().filter(is_shown).find_map(|wave| {
            let hits = self.live_hits(Thread { wave: wave.id, ..thread }, wave);
            let (lanes, why) = hits.into_iter().find_map(|hit| hit.failure)?;
            let item = lanes.lowest().and_then(|lane| wave.work_item(lane));
            Some(item.map_or_else(
                || format!("Stopped: {why}"),
                |item| format!("Stopped in work-item {}: {why}", item.global),
            ))
        })
    }

    /// Halts everything and tells the user.
    pub(super) fn report(&mut self, stop: Stop) -> Result<()> {
        self.halt();
        self.drain();
        if !self.has_program() {
            return Ok(());
        }
        self.flush_logs();
        self.report_warnings();
        let Focus { thread, lane } = stop.focus;
        self.update_viewpoints(thread)?;
        self.run.viewpoints.lanes.insert(thread, lane);
        match thread.side {
            Side::Host => drop(self.run.shown.host.insert(thread.wave)),
            Side::Gpu => self.run.shown.gpu_traps = true,
        }
        let ran_to = self.breakpoints.remove(&Group::RunTo);
        self.breakpoints.ledger.muted.store(false, std::sync::atomic::Ordering::Relaxed);
        if matches!(stop.reason, Reason::Entry) && self.breakpoints.remove(&Group::Entry) || ran_to {
            self.plant();
        }
        (self.run.focus, self.run.stop) = (Some(thread), Some(stop.clone()));
        self.events.push_back(Event::Stopped(stop));
        Ok(())
    }

    fn update_viewpoints(&mut self, focus: Thread) -> Result<()> {
        let inspector = self.inspector();
        let mut lanes = self.run.viewpoints.lanes.clone();
        // A wave with a new hit is shown in a lane that hit.
        let fits = |wave: &Wave, lane| self.run.shown.gpu_traps || wave.hit().is_empty() || wave.hit().contains(lane);
        lanes.retain(|thread, lane| inspector.wave(*thread).is_ok_and(|wave| fits(wave, *lane)));
        let depth_of = |wave: &Wave| {
            let thread = Thread { wave: wave.id, ..focus };
            self.live_hits(thread, wave)
                .iter()
                .map(|hit| (thread, hit.inline_depth))
                .min()
                .filter(|(_, depth)| *depth > 0)
        };
        let hidden: Vec<_> = inspector.waves(focus.side)?.iter().filter_map(depth_of).collect();
        self.run.viewpoints.lanes = lanes;
        for (thread, depth) in hidden {
            self.run.viewpoints.hidden.entry(thread).or_insert(depth);
        }
        self.snapshot.forget_stacks();
        Ok(())
    }

    /// A stop that no thread caused. It is shown in the thread that had the focus, or else on the `preferred` side.
    pub(super) fn stop_anywhere(&mut self, preferred: Side, reason: Reason) -> Result<()> {
        self.halt();
        let inspector = self.inspector();
        let first_of = |side| {
            let waves = inspector.waves(side).ok()?;
            let wave = waves.iter().find(|wave| !wave.hit().is_empty()).or(waves.first())?;
            let kept = self.run.focus.filter(|thread| thread.side == side && inspector.wave(*thread).is_ok());
            Some(kept.unwrap_or(Thread { side, wave: wave.id }))
        };
        let thread = [preferred, Side::Host, Side::Gpu].into_iter().find_map(first_of).ok_or(Error::NoSuchThread)?;
        self.report(Stop { focus: inspector.focus(thread)?, reason })
    }

    pub(super) fn halt(&mut self) {
        if matches!(self.phase, Phase::Running) {
            self.sides().into_iter().for_each(|side| self.halt_side(side));
            self.phase = Phase::Stopped;
            self.run.steps = Default::default();
            self.snapshot = Snapshot::default();
        }
    }

    /// A failure means that the program is ending, which an event then reports.
    pub(super) fn halt_side(&mut self, side: Side) {
        if let Ok(Err(error)) = self.debuggee.control(side).map(|control| control.halt()) {
            tracing::debug!("cannot halt: {error}");
        }
    }
}
