//! Turns the causes in the wave tables into stops. No cause is used up before the user has seen it.

use std::collections::HashSet;

use lanescope_target::{Cause, DispatchId, FindingKind, Lane, LaneMask, Pc, Wave};
use rustc_hash::FxHashSet;

use super::Session;
use crate::breakpoints::Hit;
use crate::{BreakpointId, Error, Event, Exception, Focus, Group, Reason, Result, Side, Stop, Thread};

/// The causes that the user has seen.
#[derive(Default)]
pub(super) struct Shown {
    /// Each host thread has a stop of its own, but one stop in a wave shows the hits of all.
    pub threads: FxHashSet<Thread>,
    /// A fatal finding stands for its whole dispatch, and any other for its kind and place.
    pub findings: Vec<(DispatchId, Option<(FindingKind, Pc)>)>,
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
        self.retire_ended_watches(side)?;
        let thread = |wave: &Wave| Thread { side, wave: wave.id };
        let is_new = |wave: &&Wave| wave.cause.is_some() && !self.run.shown.threads.contains(&thread(wave));
        let mut waves: Vec<&Wave> = self.inspector().waves(side)?.iter().filter(is_new).collect();
        waves.sort_by_key(|wave| rank(wave, wave.hit()));
        Ok(waves.into_iter().find_map(|wave| self.stop_for(thread(wave), wave, None)))
    }

    /// A finding whose filter is off goes to the console instead.
    pub(super) fn unshown_finding(&mut self) -> Result<Option<Stop>> {
        loop {
            let inspector = self.inspector();
            let findings = inspector.waves(Side::Gpu)?.iter().filter_map(|wave| {
                let Some(Cause::Finding(finding)) = &wave.cause else { return None };
                let key = (dispatch_of(wave)?, (!finding.kind.is_fatal()).then_some((finding.kind, finding.pc)));
                (!self.run.shown.findings.contains(&key)).then_some((wave, finding, key))
            });
            let Some((wave, finding, key)) = findings.min_by_key(|(wave, finding, _)| rank(wave, finding.lanes)) else {
                return Ok(None);
            };
            let (thread, exception) = (Thread::gpu(wave.id), inspector.describe_finding(wave, finding)?);
            let guilty = (finding.lanes & wave.live).lowest().map(|lane| thread.lane(lane));
            let focus = guilty.map_or_else(|| inspector.focus(thread), Ok)?;
            let stops = self.stops_at(finding.kind.into()) || self.run.is_dump;
            self.run.shown.findings.push(key);
            if stops {
                return Ok(Some(Stop { focus, reason: Reason::Exception(exception) }));
            }
            self.notice(exception.description);
        }
    }

    /// For the start of a step, in which a wave that has been shown may run on and make another access.
    pub(super) fn forget_shown_accesses(&self) {
        let ledger = &self.breakpoints.ledger;
        let shown = self.run.shown.threads.iter().filter(|thread| thread.side == Side::Gpu);
        for &thread in shown.take_while(|_| self.breakpoints.has_data()) {
            if ledger.hits(thread).iter().any(|hit| hit.access.is_some()) {
                ledger.forget_hits(thread);
            }
        }
    }

    /// A data breakpoint that another work-item than `lead` has hit. A step that passed it would hide the access.
    pub(super) fn unshown_access(&self, lead: Focus) -> Result<Option<Stop>> {
        if lead.thread.side == Side::Host || !self.breakpoints.has_data() {
            return Ok(None);
        }
        let stop = |wave: &Wave| {
            let thread = Thread::gpu(wave.id);
            let is_leads = |hit: &Hit| thread == lead.thread && hit.lanes.contains(lead.lane);
            let hits = Some(self.live_hits(thread, wave)).filter(|hits| !hits.iter().any(is_leads))?;
            self.stop_for(thread, wave, hits.iter().find(|hit| hit.access.is_some())?.lanes.lowest())
        };
        Ok(self.inspector().waves(Side::Gpu)?.iter().find_map(stop))
    }

    /// The hits of breakpoints that still exist.
    fn live_hits(&self, thread: Thread, wave: &Wave) -> Vec<Hit> {
        let Some(Cause::Trap(lanes)) = wave.cause else { return Vec::new() };
        let hits = self.breakpoints.ledger.hits(thread).into_iter().map(|hit| Hit { lanes: hit.lanes & lanes, ..hit });
        let stops = |hit: &Hit| self.breakpoints.group(hit.breakpoint).is_some_and(|group| *group != Group::Device);
        hits.filter(|hit| hit.pc == wave.pc && !hit.lanes.is_empty() && stops(hit)).collect()
    }

    pub(super) fn retire_ended_watches(&mut self, side: Side) -> Result<()> {
        let inspector = self.inspector();
        let waves = if side == Side::Host { inspector.waves(side)? } else { &[] };
        let hits = waves.iter().flat_map(|wave| self.live_hits(Thread::host(wave.id), wave));
        let targets = hits.filter_map(|hit| Some((hit.breakpoint, self.breakpoints.data_target(hit.breakpoint)?)));
        let ended: Vec<_> = targets.filter(|(_, target)| inspector.has_ended(target)).map(|(id, _)| id).collect();
        ended.into_iter().for_each(|id| self.retire_watch(id));
        Ok(())
    }

    pub(super) fn retire_watch(&mut self, id: BreakpointId) {
        self.stop_watching(id, "its function has returned");
    }

    pub(super) fn stop_watching(&mut self, id: BreakpointId, because: &str) {
        let Some(target) = self.breakpoints.data_target(id) else { return };
        let why = format!("{} is no longer watched, because {because}", target.label);
        self.breakpoints.retire_data(id, why.clone(), &mut self.debuggee);
        self.events.extend([Event::Notice(why + "."), Event::BreakpointChanged(id)]);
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
        let failed = self.breakpoints.tracer.failure(wave.id, wave.pc).filter(|_| thread.side == Side::Host);
        if let (Some(call), Some(Cause::Trap(_))) = (failed, &wave.cause) {
            let focus = thread.lane(Lane(0));
            return Some(Stop {
                focus,
                reason: Reason::Exception(self.inspector().describe_failed_call(focus, &call)),
            });
        }
        let mut hits = self.live_hits(thread, wave);
        let focus = thread.lane(lead.or_else(|| hits.iter().filter_map(|hit| hit.lanes.lowest()).min())?);
        hits.retain(|hit| hit.lanes.contains(focus.lane));
        let is_of = |group: Group| hits.iter().any(|hit| self.breakpoints.group(hit.breakpoint) == Some(&group));
        let reason = match () {
            () if hits.is_empty() => return None,
            () if is_of(Group::Entry) => Reason::Entry,
            () if is_of(Group::RunTo) => Reason::Arrived(None),
            () if is_of(Group::Throw) => Reason::Exception(self.inspector().describe_throw(focus)),
            () => Reason::Breakpoint {
                ids: hits.iter().map(|hit| hit.breakpoint).collect(),
                accesses: hits.iter().filter_map(|hit| self.describe_hit_access(focus, hit)).collect(),
                failure: self.failure(thread, lead.is_some()),
            },
        };
        Some(Stop { focus, reason })
    }

    /// `None` unless it is of a data breakpoint.
    fn describe_hit_access(&self, focus: Focus, hit: &Hit) -> Option<String> {
        let (target, access) = (self.breakpoints.data_target(hit.breakpoint)?, hit.access.as_ref()?);
        Some(self.inspector().describe_access(focus, target, access).unwrap_or_else(|error| error.to_string()))
    }

    /// Why a condition could not be judged, in this thread or, unless `alone`, in a wave that stopped with it.
    fn failure(&self, thread: Thread, alone: bool) -> Option<String> {
        let waves = self.inspector().waves(thread.side).ok()?;
        let is_shown = |wave: &&Wave| wave.id == thread.wave || thread.side == Side::Gpu && !alone;
        waves.iter().filter(is_shown).find_map(|wave| {
            let hits = self.live_hits(Thread { wave: wave.id, ..thread }, wave);
            let (lanes, why) = hits.into_iter().find_map(|hit| hit.failure)?;
            let item = lanes.lowest().and_then(|lane| wave.work_item(lane));
            Some(format!(
                "Stopped{}: {why}",
                item.map(|item| format!(" in work-item {}", item.global)).unwrap_or_default()
            ))
        })
    }

    /// Reports a cause that running would use up, if there is one.
    pub(super) fn report_unshown(&mut self) -> Result<bool> {
        for side in [Side::Gpu, Side::Host] {
            if let Some(stop) = self.unshown(side)? {
                return self.report(stop).map(|()| true);
            }
        }
        match self.run.module_stops.pop_front().filter(|_| !self.options.no_debug) {
            Some(exception) => self.stop_anywhere(Side::Host, Reason::Exception(exception)).map(|()| true),
            None => Ok(false),
        }
    }

    /// Halts everything and tells the user.
    pub(super) fn report(&mut self, stop: Stop) -> Result<()> {
        self.halt();
        self.drain();
        if !self.has_program() {
            return Ok(());
        }
        self.read_shown_waves()?;
        self.flush_logs();
        self.report_warnings();
        let Focus { thread, lane } = stop.focus;
        self.update_viewpoints(thread)?;
        self.run.viewpoints.lanes.insert(thread, lane);
        let mates = if thread.side == Side::Gpu { self.inspector().waves(Side::Gpu)? } else { &[] };
        let stopped: Vec<_> =
            mates.iter().filter(|wave| wave.cause.is_some()).map(|wave| Thread::gpu(wave.id)).chain([thread]).collect();
        let new: Vec<_> = stopped.iter().copied().filter(|thread| self.run.shown.threads.insert(*thread)).collect();
        self.remark_on_other_hits(&stop, &new);
        self.keep_stopped(&stopped);

        let ran_to = self.breakpoints.remove(&Group::RunTo);
        self.give_up_awaited(matches!(stop.reason, Reason::Arrived(_)));
        if matches!(stop.reason, Reason::Entry) && self.breakpoints.remove(&Group::Entry) || ran_to {
            self.plant();
        }
        self.run.focus = Some(thread);
        self.run.stops.insert(thread, stop.reason.clone());
        self.events.push_back(Event::Stopped(stop));
        Ok(())
    }

    /// Continuing uses up the hits of all the waves that stopped, so each other breakpoint among them is named.
    fn remark_on_other_hits(&mut self, stop: &Stop, new: &[Thread]) {
        let mut named = if let Reason::Breakpoint { ids, .. } = &stop.reason { ids.clone() } else { Vec::new() };
        let (inspector, mut remarks) = (self.inspector(), Vec::new());
        let others = new.iter().filter(|thread| **thread != stop.focus.thread);
        for (thread, wave) in others.filter_map(|thread| Some((*thread, inspector.wave(*thread).ok()?))) {
            for hit in self.live_hits(thread, wave) {
                let Some(item) = hit
                    .lanes
                    .lowest()
                    .and_then(|lane| wave.work_item(lane))
                    .filter(|_| !named.contains(&hit.breakpoint))
                else {
                    continue;
                };
                named.push(hit.breakpoint);
                let place = inspector.place(&inspector.frame_at(thread.side, wave.pc));
                let accessor = hit.lanes.lowest().map(|lane| thread.lane(lane));
                remarks.extend(accessor.and_then(|focus| self.describe_hit_access(focus, &hit)));
                remarks.push(format!(
                    "Work-item {} has also stopped, at {place}. /focus shows it, and continuing passes it.",
                    item.global
                ));
            }
        }
        remarks.into_iter().for_each(|remark| self.notice(remark));
    }

    fn update_viewpoints(&mut self, focused: Thread) -> Result<()> {
        let (inspector, side) = (self.inspector(), focused.side);
        let mut lanes = self.run.viewpoints.lanes.clone();
        // A wave with a new hit is shown in a lane that hit.
        let fits = |wave: &Wave, lane| wave.hit().is_empty() || wave.hit().contains(lane);
        let is_shown = |thread: &Thread| self.run.shown.threads.contains(thread);
        lanes.retain(|thread, lane| inspector.wave(*thread).is_ok_and(|wave| is_shown(thread) || fits(wave, *lane)));
        let depth_of = |wave: &Wave| {
            let is_new = |thread: &Thread| wave.cause.is_some() && (*thread == focused || !is_shown(thread));
            let thread = Some(Thread { side, wave: wave.id }).filter(is_new)?;
            let depth = self.live_hits(thread, wave).iter().map(|hit| hit.inline_depth).min();
            depth.filter(|depth| *depth > 0).map(|depth| (thread, depth))
        };
        let hidden: Vec<_> = inspector.waves(side)?.iter().filter_map(depth_of).collect();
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
        self.halt_some_thread();
        self.read_shown_waves()?;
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
}
