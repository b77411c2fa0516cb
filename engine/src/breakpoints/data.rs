//! Data breakpoints. Their conditions are judged in the frame that makes the access, or on a GPU, if that is a
//! runtime's, in the user's frame that called it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use lanescope_eval::{Expression, Site, Value};
use lanescope_symbols::{Frame, Module, frames_of};
use lanescope_target::{Access, Address, CallStack, Inspect, LaneMask, Pc, Watch, WatchId, Watcher, Wave};
use parking_lot::Mutex;

use super::ledger::{Accessed, Hit, Ledger, Tally};
use super::rules::{Flaw, Rules};
use super::trap::{Arrival, Owner};
use super::{Binding, BreakpointId, BreakpointStatus, Breakpoints};
use crate::code::{Code, frames_at};
use crate::debuggee::Debuggee;
use crate::{Focus, Side, Thread};

/// Memory that can be watched.
#[derive(Clone, Debug)]
pub struct DataTarget {
    pub label: String,
    pub size: u64,
    pub(crate) value: Value,
    pub(crate) address: Address,
    pub(crate) focus: Focus,
    pub(crate) sides: Vec<Side>,
    /// For a host variable on the stack, its frame's address and function.
    pub(crate) frame: Option<(u64, Arc<str>)>,
    /// Why it can be watched no more. Its copies share this, since an editor sends a retired breakpoint again.
    pub(crate) end: Arc<OnceLock<String>>,
}

#[derive(Clone, Debug)]
pub struct DataRequest {
    pub target: DataTarget,
    pub reads: bool,
    pub writes: bool,
    pub condition: Option<String>,
    pub hit_condition: Option<String>,
}

pub(super) struct DataBreakpoint {
    pub request: DataRequest,
    rules: Result<Rules<Expression>, Flaw>,
    tally: Arc<Tally>,
    /// Why it is not watched, or not on every side.
    refusal: Option<String>,
    watched: Vec<Side>,
}

impl DataRequest {
    fn is_same(&self, other: &Self) -> bool {
        let key = |request: &Self| {
            let Self { target, reads, writes, condition, hit_condition } = request.clone();
            (target.address, target.size, target.focus, reads, writes, condition, hit_condition)
        };
        key(self) == key(other)
    }
}

impl DataBreakpoint {
    pub fn status(&self, id: BreakpointId) -> BreakpointStatus {
        let problem = self.rules.as_ref().err().map(|flaw| flaw.message.clone());
        let problem = problem.or(self.refusal.clone().filter(|_| self.watched.is_empty()));
        BreakpointStatus { id, point: None, binding: problem.map_or(Binding::Watching, Binding::Failed) }
    }

    fn watch(&mut self, id: BreakpointId, side: Side, debuggee: &mut Debuggee, ledger: &Arc<Ledger>) {
        let DataRequest { ref target, reads, writes, .. } = self.request;
        if let Some(why) = target.end.get() {
            self.refusal = Some(why.clone());
            return;
        }
        let owner = (target.focus.thread.side == Side::Gpu).then_some((target.focus.thread.wave, target.focus.lane));
        let watch = Watch { address: target.address, size: target.size, reads, writes, owner };
        let watcher = Arc::new(Sentry {
            id,
            side,
            bit_mask: target.value.bit_mask(),
            rules: self.rules.clone(),
            owners: Mutex::default(),
            tally: self.tally.clone(),
            modules: debuggee.modules[side].clone(),
            ledger: ledger.clone(),
        });
        self.watched.retain(|watched| *watched != side);
        match debuggee.control(side).and_then(|control| Ok(control.set_watch(WatchId(id.0), watch, watcher)?)) {
            Ok(()) => self.watched.push(side),
            Err(error) => self.refusal = Some(error.to_string()),
        }
    }

    fn unwatch(&mut self, id: BreakpointId, debuggee: &mut Debuggee) {
        for side in self.watched.drain(..) {
            if let Err(error) = debuggee.control(side).and_then(|control| Ok(control.clear_watch(WatchId(id.0))?)) {
                tracing::debug!("cannot clear a watch: {error}");
            }
        }
    }
}

impl Breakpoints {
    /// Also returns a remark for each one that is watched on only one of its sides.
    pub fn replace_data(
        &mut self,
        requests: Vec<DataRequest>,
        debuggee: &mut Debuggee,
    ) -> (Vec<BreakpointId>, Vec<String>) {
        // The old ones go first, since the host has few debug registers.
        let is_wanted =
            |old: &DataBreakpoint| !old.watched.is_empty() && requests.iter().any(|new| new.is_same(&old.request));
        for (id, mut old) in self.data.extract_if(.., |_, old| !is_wanted(old)) {
            old.unwatch(id, debuggee);
        }
        let mut remarks = Vec::new();
        let add = |request: DataRequest| {
            if let Some((id, _)) = self.data.iter().find(|(_, old)| old.request.is_same(&request)) {
                return *id;
            }
            self.last_id += 1;
            let (id, sides) = (BreakpointId(self.last_id), request.target.sides.clone());
            let rules = Rules::parse(&request.condition, &request.hit_condition, &None);
            let mut new = DataBreakpoint { request, rules, tally: Arc::default(), refusal: None, watched: Vec::new() };
            sides.into_iter().for_each(|side| new.watch(id, side, debuggee, &self.ledger));
            if let (Some(why), [side]) = (&new.refusal, &*new.watched) {
                let side = if *side == Side::Gpu { "GPU" } else { "host" };
                remarks.push(format!("{} is watched on the {side} alone: {why}", new.request.target.label));
            }
            self.data.insert(id, new);
            id
        };
        (requests.into_iter().map(add).collect(), remarks)
    }

    /// Gives the watchers the code that is loaded now.
    pub fn renew_data(&mut self, side: Side, debuggee: &mut Debuggee) {
        for (id, breakpoint) in self.data.iter_mut().filter(|(_, breakpoint)| breakpoint.watched.contains(&side)) {
            breakpoint.watch(*id, side, debuggee, &self.ledger);
        }
    }

    pub fn has_data(&self) -> bool {
        !self.data.is_empty()
    }

    pub fn data_target(&self, id: BreakpointId) -> Option<&DataTarget> {
        self.data
            .get(&id)
            .filter(|breakpoint| !breakpoint.watched.is_empty())
            .map(|breakpoint| &breakpoint.request.target)
    }

    pub fn watched_on(&self, side: Side) -> Vec<BreakpointId> {
        let watched = self.data.iter().filter(|(_, breakpoint)| breakpoint.watched.contains(&side));
        watched.map(|(id, _)| *id).collect()
    }

    pub fn retire_data(&mut self, id: BreakpointId, why: String, debuggee: &mut Debuggee) {
        if let Some(breakpoint) = self.data.get_mut(&id) {
            breakpoint.unwatch(id, debuggee);
            breakpoint.refusal = Some(breakpoint.request.target.end.get_or_init(|| why).clone());
        }
    }
}

struct Sentry {
    id: BreakpointId,
    side: Side,
    bit_mask: Option<u128>,
    rules: Result<Rules<Expression>, Flaw>,
    /// For each stack that has made an access.
    owners: Mutex<HashMap<Vec<Pc>, Judged>>,
    tally: Arc<Tally>,
    modules: Vec<Arc<Module>>,
    ledger: Arc<Ledger>,
}

/// The rules as checked in one frame, and that frame if it is the user's on a GPU.
type Judged = (Arc<Owner>, Option<Frame>);

impl Sentry {
    fn check(&self, stack: &CallStack) -> Judged {
        let on_gpu = self.side == Side::Gpu;
        let frames = if on_gpu { frames_of(&self.modules, stack) } else { Vec::new() };
        let users = frames.into_iter().find_map(|frame| {
            let inline_depth = frames_at(&self.modules, [frame.lookup_pc]).position(|(_, code)| code == Code::User)?;
            Some((frame, inline_depth))
        });
        let (pc, inline_depth) = users.as_ref().map_or((stack.pcs[0], 0), |(frame, depth)| (frame.lookup_pc, *depth));
        let site = Site { modules: &self.modules, pc, inline_depth, on_gpu };
        let rules = self.rules.as_ref().map_err(Flaw::clone).and_then(|rules| rules.check(&site));
        let tally = self.tally.clone();
        let owner = Owner { id: self.id, inline_depth: 0, location: None, rules, awaited: None, tally };
        (Arc::new(owner), users.map(|(frame, _)| frame))
    }
}

impl Watcher for Sentry {
    fn judge(&self, state: &dyn Inspect, wave: &Wave, access: &Access) -> LaneMask {
        // A bit field is written back with each of its neighbours.
        let spares = |mask: u128| {
            let masks = mask.to_le_bytes().into_iter().skip(access.offset as usize);
            access.old.is_some_and(|old| {
                old.iter().zip(access.new).zip(masks).all(|((old, new), mask)| (old ^ new) & mask == 0)
            })
        };
        if access.is_write && self.bit_mask.is_some_and(spares) {
            return LaneMask::NONE;
        }
        let mut stacks = state.call_stacks(wave.id).into_iter().flatten();
        let stack =
            stacks.find(|stack| !(stack.lanes & access.lanes).is_empty() && stack.pcs.first() == Some(&wave.pc));
        let stack = stack.unwrap_or_else(|| CallStack { lanes: access.lanes, pcs: vec![wave.pc] });
        let (owner, frame) = self.owners.lock().entry(stack.pcs.clone()).or_insert_with(|| self.check(&stack)).clone();
        let arrival =
            Arrival::new(self.side, &self.modules, &self.ledger, state, wave, access.is_replay).in_frame(frame);
        let Some(hit) = arrival.judge(&owner, access.lanes) else { return LaneMask::NONE };
        let Access { is_write, pc, offset, old, new, .. } = *access;
        let (lanes, accessed) =
            (hit.lanes, Accessed { is_write, pc, offset, old: old.map(<[u8]>::to_vec), new: new.to_vec() });
        self.ledger.record(Thread { side: self.side, wave: wave.id }, vec![Hit { access: Some(accessed), ..hit }]);
        lanes
    }
}
