//! Unwinds an x86-64 thread.

use std::sync::Arc;

use lanescope_target::{Address, Inspect, Lane, LaneMask, Pc, Register, Space, Wave, WaveId};

use super::prologue::{self, Layout};
use super::{Frame, Rules, Saved, module_at};
use crate::location::Machine;
use crate::{Module, Place};

const RBP: Register = Register(6);
const RSP: Register = Register(7);
const RIP: Register = Register(16);

/// rbx, rbp and r12 to r15.
const CALLEE_SAVED: [u64; 6] = [3, 6, 12, 13, 14, 15];

/// Those, and the bases of fs and gs: a function with no rule for them has left them alone.
const PRESERVED: [u64; 8] = [3, 6, 12, 13, 14, 15, 58, 59];

/// A damaged stack can lead back to the same signal frame.
const MAX_NESTED_SIGNALS: usize = 256;

/// Frames that know their callers form a chain, which is followed and dropped by recursion.
const MAX_DEPTH_WITH_CALLERS: usize = 64;

const LANE: Lane = Lane(0);
const LANES: LaneMask = LaneMask::only(LANE);

/// Whether a callee is free to overwrite this general or SSE register.
pub(crate) fn is_scratch(Register(number): Register) -> bool {
    number <= 32 && !CALLEE_SAVED.contains(&number) && ![RSP, RIP].contains(&Register(number))
}

pub(super) fn unwind(modules: &[Arc<Module>], state: &dyn Inspect, wave: &Wave, limit: usize) -> Vec<Frame> {
    let unwinder = Unwinder { modules, state, wave: wave.id };
    let mut frames: Vec<Frame> = Vec::new();
    let mut next = Some(Frame::innermost(wave.pc));
    let mut signals = 0;
    while let Some(mut frame) = next.take_if(|_| frames.len() < limit) {
        next = unwinder.caller(&mut frame);
        if let Some(caller) = next.as_mut().filter(|_| frames.is_empty() || frame.keeps_scratch) {
            caller.keeps_scratch = unwinder.are_compiled_together(&frame, caller);
        }
        // Stacks grow downwards, but a signal handler may have a stack of its own.
        signals += usize::from(frame.is_signal_trampoline);
        let grew = frames.last().is_none_or(|callee| callee.is_signal_trampoline || frame.cfa > callee.cfa);
        if !grew && !frame.is_signal_trampoline || signals > MAX_NESTED_SIGNALS {
            next = None;
        }
        frames.push(frame);
    }
    // The caller of the last frame was found anyway.
    let mut caller = frames.get(MAX_DEPTH_WITH_CALLERS).cloned().or(next);
    for frame in frames.iter_mut().take(MAX_DEPTH_WITH_CALLERS).rev() {
        frame.caller =
            caller.and_then(|caller| Some(Arc::new((module_at(modules, caller.lookup_pc)?.clone(), caller))));
        caller = Some(frame.clone());
    }
    frames
}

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

    /// gcc keeps a value in a scratch register across a call if it sees that the callee spares it. Unlike clang, it
    /// otherwise ends the value's location ahead of the return address.
    fn are_compiled_together(&self, callee: &Frame, caller: &Frame) -> bool {
        let module = module_at(self.modules, callee.lookup_pc).filter(|module| module.contains(caller.lookup_pc));
        module.is_some_and(|module| [callee, caller].iter().all(|frame| module.is_optimized_by_gcc(frame.lookup_pc)))
    }

    fn by_rules(&self, module: &Module, rules: &Rules, frame: &mut Frame) -> Option<Frame> {
        let Place::Memory(cfa) = Machine::new(module, self.state, self.wave, frame).cfa(LANES).ok()?.get(LANE) else {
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
        let slot = |address| Place::Memory(Address::generic(address));
        let stack = word(RSP)?;
        let return_through = |return_slot: u64, mut places: Vec<_>| {
            places.push((RIP, slot(return_slot)));
            let cfa = return_slot.checked_add(8)?;
            let caller = self.assemble(places, cfa)?;
            module_at(self.modules, caller.lookup_pc).filter(|module| module.is_code(caller.lookup_pc))?;
            Some((caller, cfa))
        };
        let unchanged = || PRESERVED.map(|number| (Register(number), frame.register_place(Register(number))));
        let (caller, cfa) = if self.has_no_frame(frame) {
            // A stub that binds lazily pushes two words.
            (0..3).find_map(|pushed| return_through(stack.checked_add(8 * pushed)?, unchanged().to_vec()))?
        } else if let Some(found) = self.read_prologue(frame).and_then(|Layout { pushed, locals }| {
            let return_slot = stack.checked_add(locals + 8 * pushed.len() as u64)?;
            let saved = pushed.into_iter().zip(1..).map(|(register, nth)| (register, slot(return_slot - 8 * nth)));
            return_through(
                return_slot,
                saved.filter(|(register, _)| !is_scratch(*register)).chain(unchanged()).collect(),
            )
        }) {
            found
        } else {
            let base = word(RBP).filter(|&base| base >= stack)?;
            return_through(base.checked_add(8)?, vec![(RBP, slot(base))])?
        };
        frame.cfa = Some(cfa);
        Some(caller)
    }

    fn read_prologue(&self, frame: &Frame) -> Option<Layout> {
        let entry = module_at(self.modules, frame.lookup_pc)?.function_at(frame.lookup_pc)?.entry;
        let read = |at: Pc, size| self.state.read_bytes(self.wave, LANE, Address::generic(at.0), size).ok();
        let done = read(entry, prologue::LENGTH.min(frame.pc.0.checked_sub(entry.0)? as usize))?;
        prologue::layout(&done, &read(frame.pc, prologue::LENGTH).unwrap_or_default())
    }

    /// Whether the code is a stub, a function's first instruction, or what a wild pointer led to.
    fn has_no_frame(&self, frame: &Frame) -> bool {
        let symbol = module_at(self.modules, frame.pc).and_then(|module| module.symbol_at(frame.pc.0));
        let is_unmapped = || self.state.read_bytes(self.wave, LANE, Address::generic(frame.pc.0), 1).is_err();
        frame.pc == frame.lookup_pc
            && symbol.map_or_else(is_unmapped, |(name, offset)| offset == 0 || name.ends_with("@plt"))
    }

    fn assemble(&self, mut places: Vec<(Register, Place)>, cfa: u64) -> Option<Frame> {
        // The first place that is listed for a register counts.
        places.push((RSP, Place::Bytes(cfa.to_le_bytes().into())));
        let (_, place) = places.iter().find(|(register, _)| *register == RIP)?;
        let pc = u64::from_le_bytes(place.read(self.state, self.wave, LANE, 0, 8).ok()?.try_into().ok()?);
        Some(Frame::returning_to(Pc(pc), Saved::Listed(places.into())))
    }
}

/// What to write to a thread's registers so that it is back in its caller, as if the function had returned.
pub fn pop_writes(modules: &[Arc<Module>], state: &dyn Inspect, wave: &Wave) -> Option<Vec<(Register, u64)>> {
    let [callee, caller] = &unwind(modules, state, wave, 2)[..] else { return None };
    let registers = CALLEE_SAVED.map(Register).into_iter().chain([RSP, RIP]).filter(|_| !callee.is_signal_trampoline);
    let value = |register| Some((register, caller.read_register(state, wave.id, LANES, register).word(LANE).ok()?));
    registers.map(value).collect::<Option<Vec<_>>>().filter(|writes| !writes.is_empty())
}
