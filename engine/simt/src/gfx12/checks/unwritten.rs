//! Following unwritten bits through arithmetic.
//!
//! Machine code packs, spills and copies padding with the same instructions that it computes with. So an instruction
//! is tried twice, once with the doubtful bits flipped: what then differs certainly depends on them. Beyond that, a
//! result is in doubt only if it is computed from a number whose lowest bit is.

use lanescope_target::LaneMask;

use super::shadow::{Shadow, lanes_where};
use crate::gfx12::instruction::{Encoding, Instruction, Operand};
use crate::gfx12::opcodes::{Condition, Control, Cross, Effect};
use crate::gfx12::state::Registers;
use crate::gfx12::value::{BITS, Rows, Type};
use crate::gfx12::{alu, cross};
use crate::wave::Fault;

/// Opcodes by the first word of their names. These only pick and move bits.
const MOVERS: [&str; 26] = [
    "mov",
    "cmov",
    "cselect",
    "cndmask",
    "and",
    "xor",
    "xnor",
    "nand",
    "nor",
    "not",
    "lshr",
    "lshrrev",
    "ashr",
    "ashrrev",
    "bfe",
    "bfi",
    "bfrev",
    "brev",
    "perm",
    "alignbit",
    "alignbyte",
    "pack",
    "sext",
    "bitset0",
    "bitset1",
    "or",
];

/// How a result depends on its operands, beyond what flipping them shows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    Moves,
    /// It is also a product, and is so taken of a value that is wholly in doubt.
    ShiftsLeft,
    /// It may put a written field beside an unwritten one, so its result counts as written.
    Merges,
    Computes,
}

fn rule(instruction: &Instruction) -> Rule {
    let (name, is_scalar) = (instruction.opcode.name, matches!(instruction.opcode.effect, Effect::Scalar(_)));
    let word = name.split('_').nth(1).unwrap_or_default();
    let has_constant = instruction.sources[..2].iter().any(|source| source.integer().is_some());
    match word {
        // The other side of a branch is found so, and deciding the first is the finding.
        "xor" if is_scalar && !has_constant => Rule::Merges,
        "or" | "or3" if !is_scalar => Rule::Merges,
        _ if name.ends_with("_or_b32") && !is_scalar => Rule::Merges,
        "lshl" | "lshlrev" => Rule::ShiftsLeft,
        _ if MOVERS.contains(&word) || name.contains("ubyte") || name.contains("_hi_f") => Rule::Moves,
        _ if instruction.encoding == Encoding::Packed || instruction.shuffle.is_some() => Rule::Moves,
        _ if matches!(instruction.opcode.effect, Effect::Cross(_)) => Rule::Moves,
        _ => Rule::Computes,
    }
}

fn halves(instruction: &Instruction) -> impl Iterator<Item = &Instruction> {
    std::iter::once(instruction).chain(instruction.partner.as_deref())
}

/// All that an instruction reads and writes, with their numbers of registers.
#[inline]
fn operands(instruction: &Instruction) -> impl Iterator<Item = (Operand, u16)> {
    let sources = instruction.sources.into_iter().zip(instruction.opcode.sources.iter().map(|kind| kind.registers()));
    sources.chain([(instruction.destination, instruction.opcode.result.registers()), (instruction.flag, 1)])
}

/// Gives what the instruction is about to write its doubt. `refuse` is asked about lanes that doubt would steer.
#[inline]
pub fn follow(
    instruction: &Instruction,
    registers: &Registers,
    shadow: &mut Shadow,
    twins: &mut Option<Box<[Registers; 2]>>,
    mut refuse: impl FnMut(LaneMask) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut refuse = |lanes: u32| {
        Some(lanes & registers.active)
            .filter(|&lanes| lanes != 0)
            .map_or(Ok(()), |lanes| refuse(LaneMask(lanes.into())))
    };
    let lanes = match instruction.opcode.effect {
        Effect::Vector(_) if instruction.shuffle.is_none() => registers.exec(),
        Effect::Vector(_) | Effect::Scalar(_) | Effect::Cross(_) => u32::MAX,
        Effect::Control(Control::Branch(Condition::Scc(_))) => return refuse(shadow.word(Operand::SCC, 0)),
        Effect::Control(Control::Branch(Condition::AnyVcc(_))) => {
            let doubt = shadow.word(Operand::VCC, 0);
            return refuse(if registers.word(Operand::VCC) & !doubt == 0 { doubt } else { 0 });
        }
        Effect::Control(_) if instruction.destination != Operand::NULL => {
            let words = 0..instruction.opcode.result.registers();
            words.for_each(|word| shadow.clear(instruction.destination.plus(word), u32::MAX));
            return Ok(());
        }
        _ => return Ok(()),
    };
    let is_relative = matches!(instruction.opcode.effect, Effect::Cross(Cross::Relative { .. }));
    let is_clean = |half| operands(half).all(|(operand, words)| shadow.lanes(operand, words) & lanes == 0);
    // With no lane on, a comparison still clears its mask.
    if !is_relative && halves(instruction).all(is_clean) && shadow.word(instruction.flag, 0) == 0 {
        shadow.scc &= !(instruction.opcode.sets_flag && matches!(instruction.opcode.effect, Effect::Scalar(_)));
        return Ok(());
    }
    let rows = halves(instruction).flat_map(operands).filter_map(|(operand, words)| Some((operand.vector()?, words)));
    let all = (0..registers.vector.len()).filter(|_| is_relative);
    let mut rows: Vec<_> = rows.flat_map(|(first, words)| first..first + usize::from(words)).chain(all).collect();
    rows.sort_unstable();
    rows.dedup();
    let [real, flipped] =
        &mut **twins.get_or_insert_with(|| Box::new([(); 2].map(|()| Registers::new(registers.vector.len()))));
    for twin in [&mut *real, &mut *flipped] {
        (twin.scalar, twin.scc, twin.flushes) = (registers.scalar, registers.scc, registers.flushes);
        rows.iter().for_each(|&index| twin.vector[index] = registers.vector[index]);
    }
    flip(flipped, shadow, &rows);
    run(real, instruction);
    run(flipped, instruction);
    let doubts = flipped;
    subtract(doubts, real, &rows);
    halves(instruction).for_each(|half| widen(half, registers.exec(), shadow, doubts));

    // Lanes that come back on were steered when they went off.
    let steered = std::mem::take(&mut doubts.scalar[Operand::EXEC.index()]);
    refuse(if instruction.steers && !instruction.opcode.name.starts_with("s_or_") { steered } else { 0 })?;
    (shadow.scalar, shadow.scc) = (doubts.scalar, doubts.scc && steered == 0);
    rows.into_iter().for_each(|index| shadow.set(index, doubts.vector[index]));
    Ok(())
}

fn xor(words: &mut [u32], others: &[u32]) {
    words.iter_mut().zip(others).for_each(|(word, other)| *word ^= other);
}

fn flip(twin: &mut Registers, shadow: &Shadow, rows: &[usize]) {
    xor(&mut twin.scalar, &shadow.scalar);
    twin.scc ^= shadow.scc;
    rows.iter().for_each(|&index| xor(&mut twin.vector[index], &shadow.row(Operand::V0.plus(index as u16), 0)));
}

/// Leaves the bits that differ.
fn subtract(twin: &mut Registers, other: &Registers, rows: &[usize]) {
    xor(&mut twin.scalar, &other.scalar);
    twin.scc ^= other.scc;
    rows.iter().for_each(|&index| xor(&mut twin.vector[index], &other.vector[index]));
}

/// What cannot be run faults when the wave itself comes to it.
fn run(twin: &mut Registers, instruction: &Instruction) {
    match instruction.opcode.effect {
        Effect::Scalar(compute) => alu::scalar(twin, instruction, compute),
        Effect::Vector(compute) => _ = alu::vector(twin, instruction, compute, &mut <[Rows; 2]>::default()),
        Effect::Cross(kind) => _ = cross::run(twin, instruction, kind),
        _ => {}
    }
}

/// Applies the instruction's [`Rule`] to `doubts`, which holds the bits that flipping has changed.
fn widen(instruction: &Instruction, exec: u32, before: &Shadow, doubts: &mut Registers) {
    let (rule, opcode) = (rule(instruction), instruction.opcode);
    let (is_scalar, high) = (matches!(opcode.effect, Effect::Scalar(_)), instruction.modifiers.high);
    let mut lanes = if rule == Rule::Merges { u32::MAX } else { 0 };
    for (index, (&kind, source)) in opcode.sources.iter().zip(instruction.sources).enumerate() {
        let (row, shift) = (before.row(source, 0), if kind.is_narrow() { 16 * (high >> index & 1) } else { 0 });
        lanes |= match (rule, kind) {
            (_, Type::Bit) => row[0],
            (Rule::Computes, _) => lanes_where(&row, |word| word >> shift & 1 != 0),
            (Rule::ShiftsLeft, _) => lanes_where(&row, |word| word == u32::MAX),
            _ => 0,
        };
    }
    lanes &= if is_scalar { u32::MAX } else { exec };
    let bits = if opcode.result.is_narrow() { 0xffff << (16 * (high >> 3)) } else { u32::MAX };
    let apply = |word: &mut u32| *word = if rule == Rule::Merges { *word & !bits } else { *word | bits };
    for word in (0..usize::from(opcode.result.registers())).filter(|_| lanes != 0) {
        match instruction.destination.vector() {
            Some(index) => {
                let row = doubts.vector[index + word].iter_mut().zip(BITS);
                row.filter(|(_, bit)| lanes & bit != 0).for_each(|(word, _)| apply(word));
            }
            None if instruction.destination == Operand::NULL => {}
            None => apply(&mut doubts.scalar[instruction.destination.index() + word]),
        }
    }
    match opcode.sets_flag && lanes != 0 {
        true if is_scalar => doubts.scc = rule != Rule::Merges,
        true if instruction.flag != Operand::NULL => doubts.scalar[instruction.flag.index()] |= lanes,
        _ => {}
    }
}
