//! Unwinds a thread, and tells which of its lanes are in a frame.

use std::sync::Arc;

use lanescope_target::{Inspect, Lane, LaneMask, Pc, Register, Space, Unavailable, Wave};

use super::{BASES, CHANNEL_ENABLE, IP, Zebin, with_scratch_base};
use crate::location::{Expression, Machine, Op};
use crate::unwind::{GpuTables, Rules};
use crate::{Frame, Module, Places};

/// Of an instruction pointer, and of a mask.
const WORD: usize = 4;
/// Where the pointer to a function's variables is, in the register that also holds its CFA.
const FRAME_POINTER: u64 = 16;
const SEND: u8 = 0x31;

impl Zebin {
    pub fn unwind_rules(&self, address: u64) -> Option<Rules> {
        let tables = self.tables.get_or_init(|| GpuTables::read(&self.elf, None));
        let (mut rules, return_column) = tables.rules_and_return_column(&self.elf, address)?;
        // Where a load restores the frame's register, older rules take it for done one instruction early.
        let is_saved = |rules: &Rules| {
            rules.of(return_column).is_some_and(|rule| rule.parts().iter().any(|part| part.ops.len() > 1))
        };
        let is_load = || self.elf.bytes_at(address, 1).is_some_and(|opcode| opcode[0] & 0x7f == SEND);
        if return_column != Register(IP) && !is_saved(&rules) && is_load() {
            rules = tables.rules(&self.elf, address.wrapping_sub(1)).filter(is_saved).unwrap_or(rules);
        }
        rules.cfa = with_scratch_base(&rules.cfa);
        for (register, rule) in &mut rules.registers {
            *rule = with_scratch_base(&without_unused_cfa(rule));
            // Older compilers keep the return address in a column past the last general register.
            if *register == return_column {
                *register = Register(IP);
            }
        }
        rules.registers.extend(BASES.map(|base| (Register(base), Rules::kept_in(base))));
        Some(rules)
    }
}

/// Older rules compute the CFA again. To compute it twice in each frame would double the cost with each caller.
fn without_unused_cfa(rule: &Expression) -> Expression {
    match rule.parts() {
        [part] if let [Op::Cfa, Op::Register(_), ..] = part.ops[..] => Expression::new(part.ops[1..].to_vec()),
        _ => rule.clone(),
    }
}

/// All the lanes of a thread share their return addresses.
pub(crate) fn unwind(modules: &[Arc<Module>], state: &dyn Inspect, wave: &Wave, limit: usize) -> Vec<Frame> {
    let lane = wave.active.lowest().or(wave.live.lowest()).unwrap_or(Lane(0));
    let lanes = LaneMask::only(lane);
    let ip = |frame: &Frame| {
        frame.register_places(state, wave.id, lanes, Register(IP)).read(state, wave.id, lanes, 0, WORD).word(lane).ok()
    };
    let innermost = Frame::innermost(wave.pc);
    let instruction_base = std::cell::LazyCell::new(|| Some(wave.pc.0.wrapping_sub(ip(&Frame::innermost(wave.pc))?)));
    let is_in_kernel = |frame: &Frame| modules.iter().any(|module| module.is_in_kernel(frame.lookup_pc));
    let caller = |(depth, callee): &(usize, Frame)| {
        // Older compilers give a kernel the rules of a function, by which it returns to whatever its register holds.
        (!is_in_kernel(callee)).then_some(())?;
        let returns_to = ip(&callee.unwound(modules, Pc(0), depth + 1, None))?;
        let caller = callee.unwound(modules, Pc((*instruction_base)?.wrapping_add(returns_to)), depth + 1, None);
        modules.iter().any(|module| module.is_code(caller.lookup_pc)).then_some((depth + 1, caller))
    };
    let mut frames = vec![(0, innermost)];
    while frames.len() < limit
        && let Some(next) = frames.last().and_then(caller)
    {
        frames.push(next);
    }
    let is_whole = frames.last().is_some_and(|(_, outermost)| is_in_kernel(outermost));
    let frames = frames.into_iter().map(|(_, frame)| frame);
    frames.chain((!is_whole).then(Frame::unknown_caller)).take(limit.max(1)).collect()
}

/// Those of `lanes` that the frame's locations describe, and why they do not describe the others.
pub(crate) fn lanes_in_frame(machine: &Machine<'_>, lanes: LaneMask) -> Result<(LaneMask, Unavailable), Unavailable> {
    let (module, frame) = machine.frame()?;
    let (pc, lane) = (frame.lookup_pc, lanes.lowest().unwrap_or(Lane(0)));
    let (one, is_optimized) = (LaneMask::only(lane), module.optimized(pc));
    let outside = || Unavailable::other("not in this frame");
    if !is_optimized && module.is_in_kernel(pc) {
        return Ok((lanes, outside()));
    }
    let rules = module.unwind_rules(pc).filter(|_| !is_optimized);
    if rules.as_ref().is_some_and(|rules| has_popped_frame(machine, rules, lane) == Some(true)) {
        return Err(Unavailable::other("the function is returning"));
    }
    // An unoptimised function saves the mask that it was entered with.
    let saved = rules.and_then(|rules| {
        let places = machine.evaluate(rules.of(Register(CHANNEL_ENABLE))?, Space::Generic, one);
        places.read(machine.state, machine.wave, one, 0, WORD).word(lane).ok()
    });
    Ok(match saved {
        Some(mask) => (lanes & LaneMask(mask), outside()),
        None => {
            let enabled = machine.state.read_register(machine.wave, one, Register(CHANNEL_ENABLE)).word(lane)?;
            (lanes & LaneMask(enabled), Unavailable::other("the lane is inactive, and may be elsewhere in the code"))
        }
    })
}

/// An epilogue restores the caller's frame pointer while the locations still count from it.
fn has_popped_frame(machine: &Machine<'_>, rules: &Rules, lane: Lane) -> Option<bool> {
    let (Op::Constant(number) | Op::Register(number)) = *rules.cfa.parts().first()?.ops.first()? else { return None };
    // A subroutine has its return address as a value, and no frame of its own.
    rules.of(Register(IP))?.parts().first()?.ops.last().filter(|last| **last != Op::StackValue)?;
    let one = LaneMask::only(lane);
    let pointer = |places: Places| places.read(machine.state, machine.wave, one, FRAME_POINTER, 8).word(lane).ok();
    let callers = machine.evaluate(rules.of(Register(number))?, Space::Generic, one);
    Some(pointer(machine.register(number, one))? == pointer(callers)?)
}
