//! One call frame and its registers.

use std::sync::Arc;

use lanescope_target::{Column, Inspect, LaneMask, Pc, Register, Space, Unavailable, WaveId};

use crate::location::{Machine, Op, Part};
use crate::{Module, Place, Places};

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
    saved: Saved,
}

#[derive(Clone, Debug)]
pub(super) enum Saved {
    /// The registers are as the back end has them.
    Live,
    /// Any other register is lost.
    Listed(Arc<[(Register, Place)]>),
    /// The frame that this one called, with its module. Each lane may have saved a register at its own address.
    ByCallee(Arc<(Arc<Module>, Frame)>),
}

impl Frame {
    pub fn innermost(pc: Pc) -> Self {
        Self { pc, lookup_pc: pc, cfa: None, is_signal_trampoline: false, saved: Saved::Live }
    }

    pub(super) fn caller(pc: Pc, saved: Saved) -> Self {
        Self { lookup_pc: Pc(pc.0.wrapping_sub(1)), saved, ..Self::innermost(pc) }
    }

    /// Where the frame has a register, as far as that is the same in all lanes and known without a read.
    pub fn register_place(&self, register: Register) -> Place {
        let place = match &self.saved {
            Saved::Live => Some(Place::Register { register, offset: 0 }),
            Saved::Listed(places) => {
                places.iter().find(|(known, _)| *known == register).map(|(_, place)| place.clone())
            }
            Saved::ByCallee(callee) => {
                let (module, frame) = &**callee;
                module.unwind_rules(frame.lookup_pc).and_then(|rules| match rules.of(register)?.parts() {
                    [Part { ops, .. }] if let [Op::Register(other)] = ops[..] => {
                        Some(frame.register_place(Register(other)))
                    }
                    _ => None,
                })
            }
        };
        place.unwrap_or(Place::Unavailable(Unavailable::NotSaved))
    }

    /// Where the frame has a register in each lane.
    pub fn register_places(&self, state: &dyn Inspect, wave: WaveId, lanes: LaneMask, register: Register) -> Places {
        let Saved::ByCallee(callee) = &self.saved else { return Places::Same(self.register_place(register)) };
        let (module, frame) = &**callee;
        match module.unwind_rules(frame.lookup_pc).as_ref().and_then(|rules| rules.of(register)) {
            Some(rule) => Machine::new(module, state, wave, frame).evaluate(rule, Space::Generic, lanes),
            None => Places::unavailable(Unavailable::NotSaved),
        }
    }

    pub fn read_register(&self, state: &dyn Inspect, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        let size = match self.saved {
            Saved::ByCallee(_) => crate::cuda::register_size(register.0),
            _ => 8,
        };
        self.register_places(state, wave, lanes, register).read_register(state, wave, lanes, size)
    }
}
