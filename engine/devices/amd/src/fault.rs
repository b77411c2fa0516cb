//! What a wave did wrong. The library gives only a reason for the whole wave, so the lanes are found from its registers.

use std::sync::Arc;

use lanescope_target::{Cause, Finding, FindingKind, Lane, LaneMask, Pc, Space, Unavailable};

use crate::api::{exception, reason};
use crate::code::instruction::{Instruction, Operand, Transfer};
use crate::state::{Resident, State};

const BAD_ACCESS: u32 = reason::MEMORY_VIOLATION | reason::ADDRESS_ERROR;
const ARITHMETIC: [&str; 7] = [
    "denormal operand",
    "floating-point division by zero",
    "floating-point overflow",
    "floating-point underflow",
    "inexact floating-point result",
    "invalid floating-point operation",
    "integer division by zero",
];
const ANY_ARITHMETIC: u32 = reason::FIRST_ARITHMETIC * ((1 << ARITHMETIC.len()) - 1);
const NULL_PAGE: u64 = 4096;

/// Each reason, with what the runtime is told of it, the library's name for it, and its words.
const REASONS: [(u32, u32, &str, &str); 10] = [
    (reason::MEMORY_VIOLATION, exception::MEMORY_VIOLATION, "MEMORY_VIOLATION", "invalid access to memory"),
    (reason::ADDRESS_ERROR, exception::ADDRESS_ERROR, "ADDRESS_ERROR", "invalid address"),
    (reason::ILLEGAL_INSTRUCTION, exception::ILLEGAL_INSTRUCTION, "ILLEGAL_INSTRUCTION", "illegal instruction"),
    (
        reason::ASSERT_TRAP,
        exception::TRAP,
        "ASSERT_TRAP",
        "trap: the kernel aborted, failed an assertion, or came to code that should be unreachable",
    ),
    (reason::TRAP, exception::TRAP, "TRAP", "trap instruction"),
    (reason::ECC_ERROR, exception::TRAP, "ECC_ERROR", "uncorrectable error in the card's memory"),
    (reason::FATAL_HALT, exception::TRAP, "FATAL_HALT", "the hardware has halted the wave"),
    (ANY_ARITHMETIC, exception::MATH_ERROR, "MATH_ERROR", ""),
    (reason::DEBUG_TRAP, 0, "DEBUG_TRAP", "debug trap: the kernel asked to stop here, and can go on"),
    (reason::BREAKPOINT, 0, "BREAKPOINT", "a breakpoint instruction in the kernel's own code"),
];

/// What the runtime has to be told when a wave goes on.
pub fn exceptions(reasons: u32) -> u32 {
    REASONS.iter().filter(|(reason, ..)| reasons & reason != 0).fold(0, |all, (_, exception, ..)| all | exception)
}

/// Where it `is_precise`, a wave stops just after a bad access. If not, it stops at any time later.
pub fn cause(state: &State, wave: &Resident, reasons: u32, is_precise: bool) -> Option<Cause> {
    let &(reason, _, name, words) = REASONS.iter().find(|(reason, ..)| reasons & reason != 0)?;
    let (pc, active) = (wave.row.pc, wave.row.active);
    let (description, lanes, pc) = match reason {
        _ if reason & BAD_ACCESS != 0 => bad_access(state, wave, words, is_precise),
        ANY_ARITHMETIC => {
            let kind = ((reasons & ANY_ARITHMETIC) / reason::FIRST_ARITHMETIC).trailing_zeros() as usize;
            (format!("{}, before this place", ARITHMETIC[kind]), LaneMask::NONE, pc)
        }
        reason::ECC_ERROR | reason::FATAL_HALT => (words.to_owned(), LaneMask::NONE, pc),
        _ => (words.to_owned(), active, pc),
    };
    Some(Cause::Finding(Arc::new(Finding::new(FindingKind::Fault, name, description, lanes, pc))))
}

fn bad_access(state: &State, wave: &Resident, words: &str, is_precise: bool) -> (String, LaneMask, Pc) {
    let access = state.instruction_before(wave.row.pc).filter(|_| is_precise);
    let Some((instruction, transfer)) = access.and_then(|it| Some((it, it.transfer()?))) else {
        let text = format!("{words}, at or before this place. The GPU does not say by which instruction or lane");
        return (text, LaneMask::NONE, wave.row.pc);
    };
    let is_unmapped = |&(lane, address): &(Lane, u64)| {
        let view = state.view(wave, lane, Space::Generic);
        let read = view.map(|view| state.process.read(view, address, &mut vec![0; transfer.size as usize]));
        matches!(read, Ok(Err(Unavailable::Memory(_))))
    };
    let guilty: Vec<_> = addresses(state, wave, &transfer).into_iter().flatten().filter(is_unmapped).collect();
    let Instruction { pc, text, .. } = instruction;
    let Some(&(_, address)) = guilty.first() else {
        let lanes = Some(wave.row.active).filter(|active| active.count() == 1);
        let doubt = if lanes.is_some() { "" } else { ". The GPU does not say by which lane" };
        return (format!("{words} in `{text}`{doubt}"), lanes.unwrap_or_default(), *pc);
    };
    let deed = if transfer.is_write { "write" } else { "read" };
    let cause = if address < NULL_PAGE { "through a null pointer" } else { "where there is no memory" };
    let lanes = guilty.iter().map(|(lane, _)| *lane).collect();
    (format!("invalid {deed} of {} bytes at {address:#x}, {cause}", transfer.size), lanes, *pc)
}

/// Each active lane's address in an access that has just been made.
pub fn addresses(state: &State, wave: &Resident, transfer: &Transfer) -> Option<Vec<(Lane, u64)>> {
    let value = |operand, lane| {
        let words = |count: u8, word: &dyn Fn(u8) -> Option<u32>| {
            (0..count.min(2)).map(|index| Some(u64::from(word(index)?) << (32 * index))).sum()
        };
        match operand {
            Operand::Scalar(first, count) => words(count, &|index| state.scalar(wave, first.checked_add(index)?)),
            Operand::Vector(first, count) => words(count, &|index| state.vector(wave, first.checked_add(index)?, lane)),
            Operand::Number(number) => Some(number as u64),
            Operand::Other => Some(0),
        }
    };
    let address = |lane| {
        let [first, second] = transfer.address.map(|operand| value(operand, lane));
        Some((lane, first?.wrapping_add(second?).wrapping_add_signed(transfer.offset)))
    };
    (!transfer.loses_address).then(|| wave.row.active.iter().map(address).collect())?
}
