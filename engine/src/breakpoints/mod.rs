//! The user's breakpoints. They outlive a run, and stay open to new places as code loads.

mod breakpoint;
mod data;
mod explain;
mod ledger;
mod rules;
mod trap;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::task::Waker;

use lanescope_symbols::Module;
use lanescope_target::{Dim3, ModuleId, Pc, patience};

use breakpoint::Breakpoint;
use data::DataBreakpoint;
pub use data::{DataRequest, DataTarget};
pub(crate) use explain::{Circumstances, Program};
pub(crate) use ledger::{Accessed, Hit, Ledger};
use trap::{Owner, Trap};

use crate::api::Tracer;
use crate::debuggee::Debuggee;
use crate::{Side, Source, SourcePoint, Sources};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BreakpointId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Line(Source, u32),
    Function(String),
    Instruction(Pc),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BreakpointRequest {
    pub location: Location,
    pub condition: Option<String>,
    pub hit_condition: Option<String>,
    pub log_message: Option<String>,
}

impl BreakpointRequest {
    pub fn at(location: Location) -> Self {
        Self { location, condition: None, hit_condition: None, log_message: None }
    }
}

/// Breakpoints that are replaced together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Group {
    Source(Source),
    Functions,
    Instructions,
    Data,
    /// The session's own, for the filter `cpp/throw`.
    Throw,
    /// The session's own, for a stop on entry.
    Entry,
    /// The session's own, for running to a work-item.
    RunTo,
    /// What the GPU needs in the host.
    Device,
}

impl Group {
    fn is_users(&self) -> bool {
        !matches!(self, Self::Throw | Self::Entry | Self::RunTo | Self::Device)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BreakpointStatus {
    pub id: BreakpointId,
    pub point: Option<SourcePoint>,
    pub binding: Binding,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Binding {
    /// With one of its addresses.
    Bound(Pc),
    Watching,
    /// With what it waits for.
    Pending(String),
    /// With the mistake. Where it is bound all the same, it stops and says so.
    Failed(String),
}

/// A trap's breakpoints, and whether the tracer shares it.
type Sharers = (Vec<Arc<Owner>>, bool);

pub(crate) struct Breakpoints {
    all: BTreeMap<BreakpointId, Breakpoint>,
    data: BTreeMap<BreakpointId, DataBreakpoint>,
    last_id: u32,
    planted: HashMap<(Side, Pc), Sharers>,
    pub tracer: Arc<Tracer>,
    pub ledger: Arc<Ledger>,
}

impl Breakpoints {
    pub fn new(waker: Waker) -> Self {
        Self {
            all: BTreeMap::new(),
            data: BTreeMap::new(),
            last_id: 0,
            planted: HashMap::new(),
            tracer: Arc::default(),
            ledger: Arc::new(Ledger::new(waker)),
        }
    }

    /// A breakpoint that is asked for again keeps its id and its counts.
    pub fn replace(
        &mut self,
        group: &Group,
        requests: Vec<BreakpointRequest>,
        awaited: Option<Dim3>,
        debuggee: &Debuggee,
        sources: &Sources,
    ) -> Vec<BreakpointId> {
        let mut by_request: HashMap<BreakpointRequest, Vec<BreakpointId>> = HashMap::new();
        for old in self.all.values().rev().filter(|old| old.group == *group && old.awaited == awaited) {
            // Editors send a breakpoint back on the line that it moved to.
            let moved = old.status(sources).point.map(|point| Location::Line(point.source, point.line));
            for location in moved.into_iter().chain([old.request.location.clone()]) {
                by_request.entry(BreakpointRequest { location, ..old.request.clone() }).or_default().push(old.id);
            }
        }
        let (mut kept, mut added) = (HashSet::new(), Vec::new());
        let id_for = |request: BreakpointRequest| {
            let mut same = by_request.get_mut(&request).into_iter().flat_map(|ids| std::iter::from_fn(|| ids.pop()));
            same.find(|id| kept.insert(*id)).unwrap_or_else(|| {
                self.last_id += 1;
                let mut new = Breakpoint::new(BreakpointId(self.last_id), group.clone(), request, awaited);
                new.bind(debuggee.all_modules(), debuggee, sources);
                added.push((new.id, new));
                BreakpointId(self.last_id)
            })
        };
        let ids = requests.into_iter().map(id_for).collect();
        // Binding may be given up, and the group is then as it was.
        patience::commit();
        self.all.retain(|id, old| old.group != *group || kept.contains(id));
        self.all.extend(added);
        ids
    }

    pub fn has(&self, group: &Group) -> bool {
        self.all.values().any(|breakpoint| breakpoint.group == *group)
    }

    pub fn remove(&mut self, group: &Group) -> bool {
        self.all.extract_if(.., |_, breakpoint| breakpoint.group == *group).count() > 0
    }

    pub fn group(&self, id: BreakpointId) -> Option<&Group> {
        self.all.get(&id).map(|breakpoint| &breakpoint.group).or(self.data_target(id).map(|_| &Group::Data))
    }

    pub fn status(&self, id: BreakpointId, sources: &Sources) -> Option<BreakpointStatus> {
        self.all.get(&id).map(|breakpoint| breakpoint.status(sources)).or_else(|| Some(self.data.get(&id)?.status(id)))
    }

    /// Of the user's own.
    pub fn statuses(&self, sources: &Sources) -> Vec<BreakpointStatus> {
        self.users().map(|breakpoint| breakpoint.status(sources)).collect()
    }

    fn users(&self) -> impl Iterator<Item = &Breakpoint> {
        self.all.values().filter(|breakpoint| breakpoint.group.is_users())
    }

    pub fn bind(&mut self, side: Side, modules: &[Arc<Module>], debuggee: &Debuggee, sources: &Sources) {
        for breakpoint in self.all.values_mut() {
            breakpoint.bind(modules.iter().map(|module| (side, module)), debuggee, sources);
        }
    }

    pub fn unbind(&mut self, side: Side, module: ModuleId) {
        for breakpoint in self.all.values_mut() {
            for place in breakpoint.places.extract_if(.., |place| (place.side, place.module) == (side, module)) {
                self.planted.remove(&(side, place.pc));
            }
        }
    }

    /// The traps have gone with the host module.
    pub fn forget_tracing(&mut self, module: &Module) {
        self.tracer.forget(module);
        self.planted.retain(|(side, pc), _| *side == Side::Gpu || !module.contains(*pc));
    }

    /// Forgets all that belongs to the run that has ended.
    pub fn reset(&mut self) {
        self.all.retain(|_, breakpoint| !matches!(breakpoint.group, Group::Entry | Group::RunTo | Group::Device));
        self.data.clear();
        self.all.values_mut().for_each(Breakpoint::reset);
        self.planted.clear();
        self.tracer.reset();
        self.ledger.retain_hits(|_| false);
        *self.ledger.muted.write() = None;
    }

    /// Brings the back ends' traps into line with the breakpoints, or with none if they are not `armed`.
    pub fn plant(&mut self, debuggee: &mut Debuggee, armed: bool) {
        let mut wanted: HashMap<(Side, Pc), Sharers> = HashMap::new();
        self.tracer.places().into_iter().for_each(|pc| wanted.entry((Side::Host, pc)).or_default().1 = true);
        let places = self.all.values().filter(|_| armed).flat_map(|breakpoint| &breakpoint.places);
        for place in places.filter(|place| place.refusal.is_none()) {
            wanted.entry((place.side, place.pc)).or_default().0.push(place.owner.clone());
        }
        for ((side, pc), _) in self.planted.extract_if(|key, _| !wanted.contains_key(key)) {
            if let Err(error) = debuggee.control(side).and_then(|control| Ok(control.clear_trap(pc)?)) {
                tracing::debug!("cannot clear the trap at {pc}: {error}");
            }
        }
        for ((side, pc), (owners, is_traced)) in wanted {
            let is_same = |(old, was_traced): &Sharers| {
                *was_traced == is_traced && old.iter().map(Arc::as_ptr).eq(owners.iter().map(Arc::as_ptr))
            };
            if self.planted.get(&(side, pc)).is_some_and(is_same) {
                continue;
            }
            let modules = if owners.is_empty() { Vec::new() } else { debuggee.modules[side].clone() };
            let tracer = is_traced.then(|| self.tracer.clone());
            let trap = Arc::new(Trap { side, owners: owners.clone(), modules, tracer, ledger: self.ledger.clone() });
            match debuggee.control(side).and_then(|control| Ok(control.set_trap(pc, trap)?)) {
                Ok(()) => drop(self.planted.insert((side, pc), (owners, is_traced))),
                Err(error) => {
                    let places = self.all.values_mut().flat_map(|breakpoint| &mut breakpoint.places);
                    for place in places.filter(|place| (place.side, place.pc) == (side, pc)) {
                        place.refusal = Some(error.to_string());
                    }
                }
            }
        }
    }

    /// Logs how many lines each log point has left out so far.
    pub fn flush_log_counts(&self) {
        for breakpoint in self.users() {
            breakpoint.tally.take_left_out(|dispatch, count| self.ledger.log(trap::left_out(dispatch, count), None));
        }
    }
}
