//! Traces the program's calls of OpenCL, CUDA, HIP and Level Zero, whoever implements them.
//!
//! There is a trap at each function and at each place that one has returned to. Only the first call from a place halts
//! the program, for its return trap to be planted.

mod call;
mod objects;
mod status;
mod table;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use lanescope_symbols::Module;
use lanescope_target::{ModuleId, Pc, WaveId};
use parking_lot::Mutex;

pub(crate) use call::Caller;
pub use call::RuntimeCall;
pub use objects::{Object, ObjectKind};
use table::{Function, KNOWN, RUNTIMES};

use objects::Objects;

const KEPT_CALLS: usize = 1000;
/// Each traced call costs two traps. Unasked, that is worth it only while a program makes few.
pub(crate) const UNASKED_CALLS: u64 = 20_000;
const MAX_EXPORTS: usize = 4096;

pub(crate) fn is_runtime_library(module: &Module) -> bool {
    RUNTIMES.iter().any(|(_, _, library)| module.name().starts_with(library))
}

/// The call that a thread is at the start of, if `name` is a runtime's function.
pub(crate) fn call_at_entry(name: &str, caller: Caller, frame: u64) -> Option<RuntimeCall> {
    RuntimeCall::begin(Arc::new(KNOWN.get(name)?.clone()), caller, frame)
}

/// Where a function starts, before its prologue.
pub(crate) fn entry(module: &Module, name: &str) -> Option<Pc> {
    module.function_entries(name).into_iter().find_map(|pc| Some(module.function_at(pc)?.entry))
}

/// What has been traced in this run.
#[derive(Default)]
pub struct Trace {
    /// The latest, oldest first.
    pub calls: VecDeque<RuntimeCall>,
    /// Those that have not returned yet.
    pub pending: BTreeMap<WaveId, RuntimeCall>,
    pub total: u64,
    pub objects: Objects,
}

#[derive(Default)]
struct State {
    trace: Trace,
    searched: HashSet<ModuleId>,
    entries: HashMap<Pc, Arc<Function>>,
    returns: HashSet<Pc>,
    has_new_traps: bool,
    stops_at_errors: bool,
    /// The call at whose failure a thread has stopped.
    failed: HashMap<WaveId, RuntimeCall>,
}

#[derive(Default)]
pub(crate) struct Tracer(Mutex<State>);

impl Tracer {
    pub fn reset(&self) {
        *self.0.lock() = State::default();
    }

    pub fn stop_at_errors(&self, stop: bool) {
        self.0.lock().stops_at_errors = stop;
    }

    /// Traces the runtimes' functions in a module. An executable may have CUDA's runtime linked into it, but it also
    /// has functions of the user's, so there only known names count.
    pub fn cover(&self, module: &Module, is_library: bool) {
        let state = &mut *self.0.lock();
        if !state.searched.insert(module.id()) {
            return;
        }
        let prefixes = RUNTIMES.iter().filter(|_| is_library).map(|(_, prefix, _)| prefix);
        let exported = prefixes
            .flat_map(|prefix| module.names_with_prefix(prefix, MAX_EXPORTS))
            .filter_map(Function::by_convention);
        for function in exported.chain(KNOWN.values().cloned()) {
            state.entries.extend(entry(module, &function.name).map(|pc| (pc, Arc::new(function))));
        }
    }

    pub fn forget(&self, module: &Module) {
        let state = &mut *self.0.lock();
        state.entries.retain(|pc, _| !module.contains(*pc));
        state.returns.retain(|pc| !module.contains(*pc));
    }

    /// Where it needs traps.
    pub fn places(&self) -> Vec<Pc> {
        let state = &mut *self.0.lock();
        state.has_new_traps = false;
        state.entries.keys().chain(&state.returns).copied().collect()
    }

    pub fn has_new_traps(&self) -> bool {
        self.0.lock().has_new_traps
    }

    pub fn read<T>(&self, read: impl FnOnce(&Trace) -> T) -> T {
        read(&self.0.lock().trace)
    }

    pub fn failure(&self, thread: WaveId, pc: Pc) -> Option<RuntimeCall> {
        self.0.lock().failed.get(&thread).filter(|call| call.return_to == pc).cloned()
    }

    /// Returns whether the thread must halt: at a failure, or for a new trap.
    pub fn arrive(&self, caller: Caller, pc: Pc) -> bool {
        let (state, Some(pointer)) = (&mut *self.0.lock(), caller.stack_pointer()) else { return false };
        state.failed.remove(&caller.thread);
        let pending = &mut state.trace.pending;
        // A call that an exception has left never returns, and the stack then shows it.
        let left = pending.extract_if(caller.thread..=caller.thread, |_, call| call.frame <= pointer).next();
        if let Some((_, mut call)) = left.filter(|(_, call)| (call.return_to, call.frame) == (pc, pointer)) {
            call.end(caller);
            let stops = state.stops_at_errors && call.failure.is_some();
            state.failed.extend(stops.then(|| (caller.thread, call.clone())));
            state.trace.record(call);
            state.has_new_traps |= state.trace.total == UNASKED_CALLS;
            return stops || state.has_new_traps;
        }
        // What a runtime calls on the program's behalf, as a loader calls its driver, is not the program's call.
        let function = state.entries.get(&pc).filter(|_| !pending.contains_key(&caller.thread));
        let Some(call) = function.and_then(|function| RuntimeCall::begin(function.clone(), caller, pointer + 8)) else {
            return false;
        };
        state.has_new_traps |= state.returns.insert(call.return_to);
        pending.insert(caller.thread, call);
        state.has_new_traps
    }
}

impl Trace {
    fn record(&mut self, call: RuntimeCall) {
        self.objects.apply(&call);
        self.total += 1;
        self.calls.pop_front_if(|_| self.total > KEPT_CALLS as u64);
        self.calls.push_back(call);
    }
}
