//! One call frame and its registers.

use std::sync::Arc;

use lanescope_target::{CallStack, Column, Inspect, LaneMask, Pc, Register, Space, Unavailable, WaveId};

use super::{Rules, module_at};
use crate::location::{Budget, Expression, Machine, Op, Part};
use crate::module::Architecture;
use crate::{Module, Place, Places, amd};

/// A GPU frame's registers are found through each frame that it called, by recursion.
const MAX_DEPTH_WITH_RULES: usize = 48;

/// A machine frame. The calls inlined in it share it.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The next instruction: in a caller, the return address.
    pub pc: Pc,
    /// What to look lines and variables up by: in a caller, an address within the call.
    pub lookup_pc: Pc,
    /// The stack pointer as the caller has it. Known only in frames that were unwound.
    pub cfa: Option<u64>,
    /// The code that a signal handler returns to.
    pub is_signal_trampoline: bool,
    /// What the frame's variables have in scratch registers is still there, since its callees are known to spare them.
    pub(crate) keeps_scratch: bool,
    saved: Saved,
    /// For the values that the function was entered with.
    pub(super) caller: Option<Arc<(Arc<Module>, Frame)>>,
}

#[derive(Clone, Debug)]
pub(super) enum Saved {
    /// The registers are as the back end has them.
    Live,
    /// Any other register is lost.
    Listed(Arc<[(Register, Place)]>),
    /// Each lane may have saved a register at its own address, so a GPU's are looked for only when they are needed.
    ByCallee(Arc<Callee>),
}

#[derive(Debug)]
pub(super) struct Callee {
    module: Arc<Module>,
    frame: Option<Frame>,
    /// The caller's depth in the call stack of a back end that keeps some registers there.
    shadow_depth: Option<usize>,
}

impl Callee {
    fn shadowed(&self, Register(number): Register) -> Option<Place> {
        let is_kept = matches!(self.module.architecture(), Architecture::Amd(_)) && amd::SHADOWED.contains(&number);
        let depth = self.shadow_depth.filter(|_| is_kept)? as u64;
        Some(Place::Register { register: Register(depth << 32 | number), offset: 0 })
    }

    fn rule(&self, register: Register) -> Option<(&Frame, Expression)> {
        let frame = self.frame.as_ref()?;
        let rules = self.module.unwind_rules(frame.lookup_pc)?;
        Some((
            frame,
            rules.of(register).cloned().or_else(|| rules.others_are_unchanged.then(|| Rules::kept_in(register.0)))?,
        ))
    }
}

impl Frame {
    pub fn innermost(pc: Pc) -> Self {
        Self {
            pc,
            lookup_pc: pc,
            cfa: None,
            is_signal_trampoline: false,
            keeps_scratch: false,
            saved: Saved::Live,
            caller: None,
        }
    }

    pub(super) fn returning_to(pc: Pc, saved: Saved) -> Self {
        Self { lookup_pc: Pc(pc.0.wrapping_sub(1)), saved, ..Self::innermost(pc) }
    }

    /// One of which nothing is known.
    pub(crate) fn lost() -> Self {
        Self { saved: Saved::Listed(Arc::default()), ..Self::innermost(Pc(0)) }
    }

    /// Stands for the callers of a GPU's frame that could not be found.
    pub(crate) fn unknown_caller() -> Self {
        Self::returning_to(CallStack::UNKNOWN_CALLER, Saved::Listed(Arc::default()))
    }

    /// Whether it only marks that the stack goes on.
    pub fn is_unknown_caller(&self) -> bool {
        self.pc == CallStack::UNKNOWN_CALLER && self.lookup_pc != self.pc
    }

    /// The frame at `depth` that called this one on a GPU.
    pub(crate) fn unwound(&self, modules: &[Arc<Module>], pc: Pc, depth: usize, shadow_depth: Option<usize>) -> Self {
        let saved = match module_at(modules, self.lookup_pc).cloned() {
            Some(module) if matches!(module.architecture(), Architecture::Spirv) => Saved::Live,
            Some(module) => {
                let frame = (depth <= MAX_DEPTH_WITH_RULES).then(|| self.clone());
                Saved::ByCallee(Arc::new(Callee { module, frame, shadow_depth }))
            }
            None => Saved::Listed(Arc::default()),
        };
        Self::returning_to(pc, saved)
    }

    pub(crate) fn caller_frame(&self) -> Option<(&Module, &Self)> {
        self.caller.as_deref().map(|(module, frame)| (&**module, frame))
    }

    /// Where the frame has a register, as far as that is the same in all lanes and known without a read.
    pub fn register_place(&self, register: Register) -> Place {
        let place = match &self.saved {
            Saved::Live => Some(Place::Register { register, offset: 0 }),
            Saved::Listed(places) => {
                places.iter().find(|(known, _)| *known == register).map(|(_, place)| place.clone())
            }
            Saved::ByCallee(callee) => callee.shadowed(register).or_else(|| {
                let (frame, rule) = callee.rule(register)?;
                match rule.parts() {
                    [Part { ops, .. }] if let [Op::Register(other)] = ops[..] => {
                        Some(frame.register_place(Register(other)))
                    }
                    _ => None,
                }
            }),
        };
        place.unwrap_or(Place::Unavailable(Unavailable::NotSaved))
    }

    /// Where the frame has a register in each lane.
    pub fn register_places(&self, state: &dyn Inspect, wave: WaveId, lanes: LaneMask, register: Register) -> Places {
        self.places_within(&Budget::default(), state, wave, lanes, register)
    }

    pub(crate) fn places_within(
        &self,
        budget: &Budget,
        state: &dyn Inspect,
        wave: WaveId,
        lanes: LaneMask,
        register: Register,
    ) -> Places {
        if let Saved::ByCallee(callee) = &self.saved
            && callee.shadowed(register).is_none()
            && let Some((frame, rule)) = callee.rule(register)
        {
            return Machine::new(&callee.module, state, wave, frame).sharing(budget).evaluate(
                &rule,
                Space::Generic,
                lanes,
            );
        }
        Places::Same(self.register_place(register))
    }

    pub fn read_register(&self, state: &dyn Inspect, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        let size = match &self.saved {
            Saved::ByCallee(callee) => callee.module.architecture().register_size(register.0),
            _ => 8,
        };
        self.register_places(state, wave, lanes, register).read_register(state, wave, lanes, size)
    }
}
