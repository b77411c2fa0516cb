//! Works out which lanes of a warp made a bad access.
//!
//! The GPU blames the whole warp, and stops it some instructions late. The address operand tells the lanes apart, but
//! only if nothing that ran meanwhile can have changed its registers.

use lanescope_target::{Address, Lane, LaneMask, Pc, Space};

use crate::register::{File, ZERO};
use crate::sass::{self, Access, Flow, Sass};
use crate::state::{Source, State};
use crate::warp::Resident;

/// A warp that is further than this past its fault is not followed.
const LONGEST_TRAIL: usize = 512;

/// The guilty lanes and what the lowest of them did, or why they cannot be told.
pub fn find<S: Source>(
    state: &State<S>,
    resident: &Resident,
    pc: Pc,
    misaligned: bool,
) -> Result<(LaneMask, String), String> {
    let instruction = state.code.instruction(pc).ok_or("the instruction's module is missing")?;
    let (lanes, trail) = state
        .stacks(resident)
        .into_iter()
        .find_map(|stack| Some((stack.lanes, trail(state, pc, &stack.pcs)?)))
        .ok_or("the warp has branched since the fault")?;
    let lanes = Some(lanes & resident.warp.active).filter(|active| !active.is_empty()).unwrap_or(lanes);
    let evidence = Evidence { state, resident, trail };
    let suspects = evidence.that_ran(instruction, lanes)?;
    let verdict = match instruction.access() {
        Some(access) => evidence.by_address(access, suspects, misaligned),
        None => Err("the instruction has no address operand of a known form".into()),
    };
    verdict.or_else(|why| match suspects.count() {
        1 => Ok((suspects, "only this thread ran the instruction".into())),
        _ => Err(why),
    })
}

/// The instructions from the faulting one to the top of `stack`, if they lie in a line that only calls interrupt.
fn trail<S: Source>(state: &State<S>, fault: Pc, stack: &[Pc]) -> Option<Vec<Sass>> {
    let start_of = |pc| state.code.function_at(pc).map(|function| function.range.start);
    let depth = stack.iter().position(|&pc| pc >= fault && start_of(pc) == start_of(fault))?;
    let mut trail = Vec::new();
    for (level, &end) in stack[..=depth].iter().enumerate().rev() {
        let mut pc = if level == depth { fault } else { start_of(end)? };
        while pc < end {
            let instruction = state.code.instruction(pc).filter(|_| trail.len() < LONGEST_TRAIL)?;
            pc = sass::next(pc);
            match instruction.flow() {
                Flow::Next | Flow::Barrier => {}
                Flow::Call if pc == end && level > 0 => {}
                // The lanes of a join did not all come by way of the fault, unless nothing has split them.
                Flow::Join if state.flow_at(pc) == Flow::Barrier => {}
                _ => return None,
            }
            trail.push(instruction);
        }
    }
    Some(trail)
}

struct Evidence<'a, S> {
    state: &'a State<S>,
    resident: &'a Resident,
    trail: Vec<Sass>,
}

impl<S: Source> Evidence<'_, S> {
    fn read(&self, lane: Lane, file: File, index: u32) -> Result<u64, String> {
        self.state.register(self.resident, lane, file, index).map_err(|why| format!("a register is missing ({why})"))
    }

    fn is_intact(&self, register: u32) -> bool {
        !self.trail.iter().any(|instruction| instruction.may_write_register(register))
    }

    fn that_ran(&self, instruction: Sass, lanes: LaneMask) -> Result<LaneMask, String> {
        let Some((predicate, wanted)) = instruction.guard() else { return Ok(lanes) };
        if self.trail.iter().any(|later| later.may_write_predicate(predicate)) {
            return Err("the instruction's predicate may have been overwritten".into());
        }
        let mut ran = LaneMask::NONE;
        for lane in lanes.iter() {
            if (self.read(lane, File::Predicate, predicate)? != 0) == wanted {
                ran |= LaneMask::only(lane);
            }
        }
        Ok(ran)
    }

    fn by_address(&self, access: Access, suspects: LaneMask, misaligned: bool) -> Result<(LaneMask, String), String> {
        const OVERWRITTEN: &str = "the registers that held the address have been overwritten";
        let has_high = access.wide && access.base != ZERO;
        let whole = self.is_intact(access.base);
        // A load often replaces the low half of its own address. The high half can still be far from any memory.
        if (has_high && !self.is_intact(access.base + 1)) || (!whole && (misaligned || !has_high)) {
            return Err(OVERWRITTEN.into());
        }
        let mut guilty = Vec::new();
        for lane in suspects.iter() {
            let high = if has_high { self.read(lane, File::General, access.base + 1)? << 32 } else { 0 };
            let low = self.read(lane, File::General, access.base)? * access.scale;
            let offset = if whole { (high | low).wrapping_add_signed(access.offset) } else { high };
            let offset = if access.wide { offset } else { offset & u64::from(u32::MAX) };
            let is_bad = if misaligned {
                !offset.is_multiple_of(access.size.unwrap_or(4))
            } else {
                let (address, span) = (Address { space: access.space, offset }, if whole { 1 } else { 1 << 32 });
                let unknown = if whole {
                    "the memory to check addresses against is not in the dump, or cannot be read"
                } else {
                    OVERWRITTEN
                };
                let is_null = access.wide && whole && offset < NULL_PAGE;
                is_null || !self.state.source.exists(self.resident, lane, address, span).ok_or(unknown)?
            };
            guilty.extend(is_bad.then_some((lane, offset)));
        }
        let &(_, offset) =
            guilty.first().ok_or(if whole { "every thread's address looks valid" } else { OVERWRITTEN })?;
        Ok((guilty.iter().map(|&(lane, _)| lane).collect(), describe(access, offset, whole)))
    }
}

const NULL_PAGE: u64 = 4096;

fn describe(access: Access, offset: u64, whole: bool) -> String {
    let size = access.size.map_or("memory".into(), |size| format!("{size} byte{}", if size == 1 { "" } else { "s" }));
    let place = match access.space {
        _ if !whole => format!("{:#x}???????? (the low half has been overwritten)", offset >> 32),
        Space::Shared => format!("offset {offset:#x} of shared memory"),
        Space::Private => format!("offset {offset:#x} of local memory"),
        _ if offset < NULL_PAGE => format!("{offset:#x}, through a null pointer"),
        _ => format!("{offset:#x}"),
    };
    format!("the thread {} {size} at {place}", access.verb)
}
