//! Unwinds an x86-64 thread.

use std::sync::Arc;

use lanescope_target::{Inspect, Lane, LaneMask, Pc, Register, Space, Wave, WaveId};

use super::{Frame, Rules, Saved, module_at};
use crate::location::Machine;
use crate::{Module, Place};

const RBP: Register = Register(6);
const RSP: Register = Register(7);
const RIP: Register = Register(16);

/// rbx, rbp, r12 to r15, and the bases of fs and gs: a function with no rule for them has left them alone.
const PRESERVED: [u64; 8] = [3, 6, 12, 13, 14, 15, 58, 59];

const LANE: Lane = Lane(0);
const LANES: LaneMask = LaneMask::only(LANE);

/// Up to `limit` frames of a host thread, innermost first.
pub fn unwind(modules: &[Arc<Module>], state: &dyn Inspect, wave: &Wave, limit: usize) -> Vec<Frame> {
    let unwinder = Unwinder { modules, state, wave: wave.id };
    let mut frames: Vec<Frame> = Vec::new();
    let mut next = Some(Frame::innermost(wave.pc));
    let mut signals = 0;
    while let Some(mut frame) = next.filter(|_| frames.len() < limit) {
        next = unwinder.caller(&mut frame);
        // Stacks grow downwards, but a signal handler may have a stack of its own.
        signals += usize::from(frame.is_signal_trampoline);
        let grew = frames.last().is_none_or(|callee| callee.is_signal_trampoline || frame.cfa > callee.cfa);
        if !grew && !frame.is_signal_trampoline || signals > MAX_NESTED_SIGNALS {
            next = None;
        }
        frames.push(frame);
    }
    frames
}

/// A damaged stack can lead back to the same signal frame.
const MAX_NESTED_SIGNALS: usize = 256;

struct Unwinder<'a> {
    modules: &'a [Arc<Module>],
    state: &'a dyn Inspect,
    wave: WaveId,
}

impl Unwinder<'_> {
    /// Also completes `frame`.
    fn caller(&self, frame: &mut Frame) -> Option<Frame> {
        let module = module_at(self.modules, frame.lookup_pc);
        match module.and_then(|module| Some((module, module.unwind_rules(frame.lookup_pc)?))) {
            Some((module, rules)) => self.by_rules(module, &rules, frame),
            None => self.by_convention(frame),
        }
    }

    fn by_rules(&self, module: &Module, rules: &Rules, frame: &mut Frame) -> Option<Frame> {
        let Place::Memory(cfa) = Machine::new(module, self.state, self.wave, frame).cfa(LANES).get(LANE) else {
            return None;
        };
        frame.cfa = Some(cfa.offset);
        let machine = Machine::new(module, self.state, self.wave, frame);
        let place = |rule| machine.evaluate(rule, Space::Generic, LANES).get(LANE);
        let mut places: Vec<_> = rules.registers.iter().map(|(register, rule)| (*register, place(rule))).collect();
        let unchanged = PRESERVED.map(Register).into_iter().filter(|&register| rules.of(register).is_none());
        places.extend(unchanged.map(|register| (register, frame.register_place(register))));
        let mut caller = self.assemble(places, cfa.offset)?;
        if rules.is_signal_trampoline {
            // Neither frame is at a return address: one is about to start, and the other was interrupted.
            (frame.is_signal_trampoline, frame.lookup_pc, caller.lookup_pc) = (true, frame.pc, caller.pc);
        }
        Some(caller).filter(|caller| caller.pc.0 != 0 || rules.is_signal_trampoline)
    }

    /// For code with no rules. Only a return address that points into known code is believed.
    fn by_convention(&self, frame: &mut Frame) -> Option<Frame> {
        let word = |register| frame.read_register(self.state, self.wave, LANES, register).word(LANE).ok();
        let slot = |address| Place::Memory(lanescope_target::Address::generic(address));
        let (stack, base) = (word(RSP)?, word(RBP));
        // A call through a wild pointer has pushed its return address and nothing else.
        let is_wild = frame.pc == frame.lookup_pc && slot(frame.pc.0).read(self.state, self.wave, LANE, 0, 1).is_err();
        let (return_slot, mut places) = if is_wild {
            (stack, PRESERVED.map(|number| (Register(number), frame.register_place(Register(number)))).to_vec())
        } else {
            let base = base.filter(|&base| base >= stack)?;
            (base.checked_add(8)?, vec![(RBP, slot(base))])
        };
        places.push((RIP, slot(return_slot)));
        let cfa = return_slot.checked_add(8)?;
        let caller = self.assemble(places, cfa)?;
        module_at(self.modules, caller.lookup_pc).filter(|module| module.is_code(caller.lookup_pc))?;
        frame.cfa = Some(cfa);
        Some(caller)
    }

    fn assemble(&self, mut places: Vec<(Register, Place)>, cfa: u64) -> Option<Frame> {
        // The first place that is listed for a register counts.
        places.push((RSP, Place::Bytes(cfa.to_le_bytes().into())));
        let (_, place) = places.iter().find(|(register, _)| *register == RIP)?;
        let pc = u64::from_le_bytes(place.read(self.state, self.wave, LANE, 0, 8).ok()?.try_into().ok()?);
        Some(Frame::caller(Pc(pc), Saved::Listed(places.into())))
    }
}
