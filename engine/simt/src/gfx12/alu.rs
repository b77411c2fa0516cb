//! Arithmetic: fetching operands with their modifiers, and keeping the results of the active lanes.

use half::f16;

use super::cross;
use super::instruction::{Encoding, Instruction, Modifiers, Operand};
use super::maths::{Real, flushed, saturated};
use super::opcodes::{Effect, Shape};
use super::state::Registers;
use super::value::{BITS, LANES, Row, Rows, Type, blend};

#[inline(always)]
fn flush(registers: &Registers, kind: Type, bits: u64) -> u64 {
    if kind == Type::F32 && registers.flushes { flushed(bits as u32).into() } else { bits }
}

#[inline(always)]
pub fn scalar_sources(registers: &Registers, instruction: &Instruction) -> [u64; 3] {
    let mut sources = [0; 3];
    for ((source, &kind), operand) in sources.iter_mut().zip(instruction.opcode.sources).zip(instruction.sources) {
        *source = flush(registers, kind, registers.read(operand, kind, instruction.literal));
    }
    sources
}

#[inline(always)]
pub fn scalar(registers: &mut Registers, instruction: &Instruction, compute: fn(&[u64; 3]) -> (u64, bool)) {
    let (opcode, sources) = (instruction.opcode, scalar_sources(registers, instruction));
    let (result, flag) = compute(&sources);
    let mut result = flush(registers, opcode.result, result);
    if opcode.sets_flag {
        registers.scc = flag;
    }
    if let Shape::SaveExec | Shape::WriteExec = opcode.shape {
        registers.write(Operand::EXEC, Type::B32, result);
        result = if opcode.shape == Shape::SaveExec { sources[1] } else { result };
    }
    registers.write(instruction.destination, opcode.result, result);
}

/// Computes a result without keeping it, and returns the lanes that are to get it. `None` if the instruction has
/// modifiers whose effect is not known.
#[inline(always)]
pub fn evaluate(
    registers: &Registers,
    instruction: &Instruction,
    compute: fn(&mut Rows),
    [rows, other]: &mut [Rows; 2],
) -> Option<u32> {
    fetch(registers, instruction, rows);
    if instruction.modifiers == Modifiers::default()
        && instruction.shuffle.is_none()
        && instruction.encoding != Encoding::Packed
        && !registers.flushes
    {
        compute(rows);
        return Some(registers.exec());
    }
    Some(registers.exec() & modified(registers, instruction, compute, rows, other)?)
}

/// False if it cannot be evaluated. It has then done nothing.
#[inline(always)]
pub fn vector(
    registers: &mut Registers,
    instruction: &Instruction,
    compute: fn(&mut Rows),
    both: &mut [Rows; 2],
) -> bool {
    let Some(lanes) = evaluate(registers, instruction, compute, both) else { return false };
    let (opcode, [rows, other]) = (instruction.opcode, both);
    // Both halves of a pair read before either writes.
    if let Some(partner) = &instruction.partner
        && let Effect::Vector(compute) = partner.opcode.effect
    {
        fetch(registers, partner, other);
        run(registers, partner, compute, other);
        keep(registers, partner, other, lanes);
    }
    keep(registers, instruction, rows, lanes);
    if opcode.sets_flag {
        let mask = rows.flag.iter().zip(BITS).fold(0, |mask, (flag, bit)| mask | flag & bit);
        registers.write(instruction.flag, Type::B32, (mask & lanes).into());
    }
    true
}

#[inline(always)]
fn fetch(registers: &Registers, instruction: &Instruction, rows: &mut Rows) {
    for (([low, high], &kind), operand) in
        rows.sources.iter_mut().zip(instruction.opcode.sources).zip(instruction.sources)
    {
        match kind {
            Type::Bit => {
                let mask = registers.word(operand);
                low.iter_mut().zip(BITS).for_each(|(lane, bit)| *lane = mask & bit);
            }
            Type::LaneNumber => *low = std::array::from_fn(|lane| lane as u32),
            _ => *low = registers.row(operand, kind, instruction.literal, 0),
        }
        if kind.is_wide() {
            *high = registers.row(operand, kind, instruction.literal, 1);
        }
    }
}

#[inline(always)]
fn keep(registers: &mut Registers, instruction: &Instruction, rows: &mut Rows, lanes: u32) {
    let (kind, [low, high]) = (instruction.opcode.result, &mut rows.result);
    let Some(index) = instruction.destination.vector() else {
        return registers.write(instruction.destination, kind, low[0].into());
    };
    let target = &mut registers.vector[index];
    match (instruction.opcode.shape, instruction.encoding) {
        _ if !kind.is_narrow() => {}
        (Shape::Plain, Encoding::Packed) => {}
        (shape, _) => merge_half(low, target, shape == Shape::MixHigh || instruction.modifiers.high & 8 != 0),
    }
    blend(target, low, lanes);
    if kind.is_wide() {
        blend(&mut registers.vector[index + 1], high, lanes);
    }
}

/// Moves 16-bit values to their half, and fills the other from `rest`.
pub fn merge_half(values: &mut Row, rest: &Row, is_high: bool) {
    for (value, rest) in values.iter_mut().zip(rest) {
        *value = if is_high { *value << 16 | rest & 0xffff } else { *value & 0xffff | rest & 0xffff_0000 };
    }
}

/// Computes an instruction that has modifiers. Returns the lanes that it may write.
#[inline(never)]
fn modified(
    registers: &Registers,
    instruction: &Instruction,
    compute: fn(&mut Rows),
    rows: &mut Rows,
    upper: &mut Rows,
) -> Option<u32> {
    let (opcode, modifiers) = (instruction.opcode, instruction.modifiers);
    let wraps = !opcode.result.is_float() && opcode.result != Type::None && !opcode.sources.contains(&Type::Clamp);
    if wraps && modifiers.clamp {
        return None;
    }
    let enabled = match instruction.shuffle {
        Some(shuffle) => cross::shuffle(&mut rows.sources[0][0], shuffle, instruction.literal, registers.exec())?,
        None => u32::MAX,
    };
    match (instruction.encoding, opcode.shape) {
        (Encoding::Packed, Shape::Plain) => {
            upper.sources = rows.sources;
            adjust(upper, opcode.sources, [modifiers.upper_high, 0, modifiers.upper_negate]);
            adjust(rows, opcode.sources, [modifiers.high, 0, modifiers.negate]);
            run(registers, instruction, compute, upper);
            run(registers, instruction, compute, rows);
            merge_half(&mut rows.result[0], &upper.result[0].map(|half| half << 16), false);
            return Some(enabled);
        }
        (Encoding::Packed, Shape::Dot) => {
            // Here these bits say that a source is signed. Other forms stay refused.
            let negate = if opcode.name.ends_with("iu8") { 3 } else { 0 };
            let has_real = instruction.sources[..2].iter().any(|source| source.real().is_some());
            if has_real || modifiers != (Modifiers { negate, upper_high: 7, ..Modifiers::default() }) {
                return None;
            }
        }
        (Encoding::Packed, _) => {
            for index in (0..3).filter(|index| modifiers.upper_high >> index & 1 != 0) {
                let (operand, row) = (instruction.sources[index], &mut rows.sources[index][0]);
                let shift = 16 * (modifiers.high >> index & 1);
                if operand.real().is_some() {
                    *row = registers.row(operand, Type::F16, 0, 0);
                }
                *row = row.map(|word| f16::from_bits((word >> shift) as u16).to_f32().to_bits());
            }
            adjust(rows, opcode.sources, [0, modifiers.upper_negate, modifiers.negate]);
        }
        _ => adjust(rows, opcode.sources, [modifiers.high, modifiers.absolute, modifiers.negate]),
    }
    run(registers, instruction, compute, rows);
    Some(enabled)
}

fn adjust(rows: &mut Rows, kinds: &[Type], masks: [u8; 3]) {
    for (index, (source, kind)) in rows.sources.iter_mut().zip(kinds).enumerate() {
        let [high, absolute, negate] = masks.map(|mask| u32::from(mask >> index & 1));
        if high | absolute | negate != 0 && *kind != Type::Clamp {
            let (shift, sign) = if kind.is_narrow() { (16 * high, 15) } else { (0, 31) };
            let row = &mut source[usize::from(kind.is_wide())];
            row.iter_mut().for_each(|word| *word = *word >> shift & !(absolute << sign) ^ negate << sign);
        }
    }
}

/// Computes in the wave's mode, and applies the modifiers of the result.
fn run(registers: &Registers, instruction: &Instruction, compute: fn(&mut Rows), rows: &mut Rows) {
    let (opcode, modifiers) = (instruction.opcode, instruction.modifiers);
    let flush = |[row, _]: &mut [Row; 2], kind: Type| {
        if registers.flushes && kind == Type::F32 && !opcode.name.contains("class") {
            *row = row.map(flushed);
        }
    };
    rows.sources.iter_mut().zip(opcode.sources).for_each(|(source, &kind)| flush(source, kind));
    compute(rows);
    match opcode.result {
        _ if !modifiers.clamp && modifiers.scale == 0 => {}
        Type::F16 => scale::<f16>(&mut rows.result, modifiers),
        Type::F32 => scale::<f32>(&mut rows.result, modifiers),
        Type::F64 => scale::<f64>(&mut rows.result, modifiers),
        _ => {}
    }
    flush(&mut rows.result, opcode.result);
}

fn scale<T: Real>([low, high]: &mut [Row; 2], modifiers: Modifiers) {
    let factor = [1.0, 2.0, 4.0, 0.5][usize::from(modifiers.scale)];
    for lane in 0..LANES {
        let value = T::unpack(u64::from(low[lane]) | u64::from(high[lane]) << 32).through(|value| value * factor);
        let bits = if modifiers.clamp { saturated(value) } else { value }.pack();
        (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
    }
}
