//! Exception filters, and the stop at a kernel's launch.

use lanescope_eval::kernel_name;
use lanescope_symbols::DebugLevel;
use lanescope_target::{Cause, FindingKind, Others};

use super::Session;
use super::causes::dispatch_of;
use super::stepping::Purpose;
use crate::step::Plan;
use crate::{
    BreakpointRequest, Exception, Filter, Focus, FrameRef, Group, Location, Reason, Result, Side, Stop, Thread,
};

const CHECKS: [FindingKind; 3] = [FindingKind::Race, FindingKind::Uninitialized, FindingKind::Nan];
const THROWS: [&str; 2] = ["__cxa_throw", "__cxa_rethrow"];

impl Session {
    /// The filters take effect even if the launch condition is refused; every launch then stops.
    pub fn set_filters(&mut self, filters: Vec<Filter>, launch_condition: Option<&str>) -> Result<()> {
        let condition = launch_condition.filter(|text| !text.trim().is_empty()).map(lanescope_eval::parse).transpose();
        self.launch_condition = condition.clone().unwrap_or_default();
        self.filters = filters;
        self.apply_filters();
        self.choose_traced();
        let throws = THROWS.iter().filter(|_| self.filters.contains(&Filter::Throw));
        self.set_breakpoints(
            Group::Throw,
            throws.map(|name| BreakpointRequest::at(Location::Function((*name).to_owned()))).collect(),
        );
        Ok(condition.map(drop)?)
    }

    pub(super) fn stops_at(&self, filter: Filter) -> bool {
        self.filters.contains(&filter) && !self.options.no_debug
    }

    pub(super) fn apply_filters(&mut self) {
        let launches = self.stops_at(Filter::Launch);
        let checks: Vec<_> = CHECKS.into_iter().filter(|kind| self.stops_at((*kind).into())).collect();
        let Some(gpu) = self.debuggee.gpu.as_mut().filter(|_| !self.run.is_dump) else { return };
        let refusals = [gpu.stop_at_launch(launches).err().filter(|_| launches), gpu.set_checks(&checks).err()];
        refusals.into_iter().flatten().for_each(|why| self.notice(format!("An exception filter has no effect: {why}")));
    }

    pub(super) fn unshown_launch(&mut self) -> Result<Option<Focus>> {
        let inspector = self.inspector();
        let launches = inspector.waves(Side::Gpu)?.iter().filter(|wave| matches!(wave.cause, Some(Cause::Launch)));
        let mut new = launches.filter_map(|wave| Some((wave.id, dispatch_of(wave)?)));
        let Some((wave, dispatch)) = new.find(|(_, dispatch)| !self.run.shown.launches.contains(dispatch)) else {
            return Ok(None);
        };
        let lead = inspector.focus(Thread::gpu(wave))?;
        self.run.shown.launches.insert(dispatch);
        Ok(Some(lead).filter(|_| self.stops_at(Filter::Launch)))
    }

    /// A kernel's arguments can be read only past its prologue and wrappers.
    pub(super) fn enter(&mut self, lead: Focus) -> Result<()> {
        if self.inspector().debug_level(FrameRef { focus: lead, depth: 0 })? == DebugLevel::None {
            return self.judge_launch(lead);
        }
        self.advance(self.new_step(lead, Others::Hold, Purpose::Launch(Plan::enter(self.best_code())))?)
    }

    pub(super) fn judge_launch(&mut self, focus: Focus) -> Result<()> {
        let inspector = self.inspector();
        let dispatch = inspector.dispatch_near(focus.thread)?;
        let (kernel, items, group) = (kernel_name(&dispatch.kernel), dispatch.global_size, dispatch.group_size);
        let launch = dispatch.known_ordinal().map_or("A launch".to_owned(), |ordinal| format!("Launch {ordinal}"));
        let sizes = dispatch.has_geometry().then(|| format!(": {items} work-items in groups of {group}"));
        let headline = format!("{launch} of {kernel}{}", sizes.unwrap_or_default());
        let mut exception = Exception::plain(Filter::Launch.id(), headline);
        let at = FrameRef { focus, depth: 0 };
        let failure = match self.launch_condition.as_ref().map(|condition| inspector.test(at, condition)) {
            None => None,
            Some(Err(error)) => Some(error.to_string()),
            Some(Ok(verdict)) if verdict.failed.is_none() && verdict.true_lanes.is_empty() => {
                return self.proceed(Side::Gpu);
            }
            Some(Ok(verdict)) => verdict.failed.map(|(_, why)| why),
        };
        exception.description.extend(failure.map(|why| format!("\nThe condition could not be judged: {why}")));
        self.report(Stop { focus, reason: Reason::Exception(exception) })
    }
}
