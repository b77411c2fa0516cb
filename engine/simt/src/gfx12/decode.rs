//! Turning words into instructions. Whatever cannot be run decodes too, and faults only if a wave comes to it.

use super::instruction::{Encoding, Instruction, Modifiers, Operand, Shuffle};
use super::opcodes::{self, Control, Effect, Family, Opcode, Shape, Transfer, UNKNOWN};
use super::value::Type;

/// Where the short vector encodings lie among the numbers of the long one.
const VOP2: u32 = 256;
const VOP1: u32 = 384;
const WRITES_EXEC: u32 = 128;

/// The long numbers of the opcodes that can be issued in pairs.
const DUAL: [u32; 19] =
    [299, 301, 300, 264, 259, 260, 261, 263, 385, 257, 278, 277, 1000, 1000, 1000, 1000, 293, 280, 283];

/// The instructions of a stretch of code, and one more that catches a wave which runs off its end.
pub fn all(code: &[u8]) -> Vec<Instruction> {
    let (words, mut instructions, mut at) = (code.as_chunks::<4>().0, Vec::new(), 0);
    while at < words.len() {
        let instruction = one(std::array::from_fn(|index| words.get(at + index).map_or(0, |&w| u32::from_le_bytes(w))));
        let (offset, size) = (4 * at as u32, instruction.size.min((4 * (words.len() - at).min(3)) as u8));
        instructions.push(Instruction { offset, size, ..instruction });
        at += usize::from(size / 4);
    }
    instructions.push(Instruction {
        offset: 4 * at as u32,
        size: 0,
        ..blank(&UNKNOWN, Encoding::Other(&"undefined"), 0)
    });
    for index in 0..instructions.len() {
        let Instruction { opcode, offset, immediate, .. } = instructions[index];
        if let Effect::Control(Control::Branch(_)) = opcode.effect {
            let target = (offset + 4).wrapping_add_signed(4 * immediate);
            let found = instructions.binary_search_by_key(&target, |other| other.offset);
            instructions[index].literal = found.unwrap_or(instructions.len() - 1) as u32;
        }
    }
    mark_atomics(&mut instructions);
    mark_pieces(&mut instructions);
    instructions
}

/// Atomic loads and stores are those whose scope is wider than one unit's cache. Compilers also build atomics from a
/// plain load, whose value is only a guess, and a loop that compares and swaps.
fn mark_atomics(instructions: &mut [Instruction]) {
    let mut swapped = None;
    for instruction in instructions.iter_mut().rev().filter(|instruction| instruction.encoding != Encoding::Scratch) {
        let Effect::Transfer(transfer) = instruction.opcode.effect else { continue };
        let has_scope = instruction.has_wide_scope();
        (instruction.is_atomic, swapped) = match transfer {
            Transfer::Load { size, .. } => (has_scope || swapped == Some(size), None),
            Transfer::Store { .. } => (has_scope, None),
            Transfer::Atomic(atomic) => (true, atomic.compares.then_some(atomic.size)),
        };
    }
}

/// A large record is copied by stores of the greatest size and one for the rest, with no load between them.
fn mark_pieces(instructions: &mut [Instruction]) {
    let mut previous: Option<(u8, &mut Instruction)> = None;
    for instruction in instructions.iter_mut().filter(|instruction| instruction.encoding != Encoding::Scratch) {
        match instruction.opcode.effect {
            Effect::Transfer(Transfer::Store { size, .. }) => {
                if let Some((_, other)) = previous.filter(|(other, _)| size.max(*other) == 16) {
                    (other.is_piece, instruction.is_piece) = (true, true);
                }
                previous = Some((size, instruction));
            }
            Effect::Transfer(_) | Effect::Control(Control::Branch(_) | Control::SwapPc | Control::End) => {
                previous = None
            }
            _ => {}
        }
    }
}

const fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

const fn operand(word: u32, low: u32, count: u32) -> Operand {
    Operand(bits(word, low, count) as u16)
}

const fn vector(word: u32, low: u32) -> Operand {
    Operand::V0.plus(bits(word, low, 8) as u16)
}

fn blank(opcode: &'static Opcode, encoding: Encoding, words: u8) -> Instruction {
    Instruction {
        opcode,
        encoding,
        offset: 0,
        size: 4 * words,
        destination: Operand::NULL,
        flag: Operand::NULL,
        sources: [Operand::NULL; 4],
        spelled: 0,
        modifiers: Modifiers::default(),
        shuffle: None,
        literal: 0,
        immediate: 0,
        steers: false,
        is_atomic: false,
        is_piece: false,
        partner: None,
    }
}

fn begin(family: Family, code: u32, encoding: Encoding, words: u8) -> Instruction {
    Instruction { literal: code, ..blank(opcodes::find(family, code), encoding, words) }
}

fn one(words: [u32; 3]) -> Instruction {
    let [first, second, _] = words;
    let (low, next, target) = (operand(first, 0, 8), operand(first, 8, 8), operand(first, 16, 7));
    let other = |name, words| blank(&UNKNOWN, Encoding::Other(name), words);
    match first >> 23 {
        0x000..0x100 => short(words),
        0x17d => scalar(begin(Family::Sop1, bits(first, 8, 8), Encoding::Scalar, 1), target, &[low], second),
        0x17e => scalar(begin(Family::Sopc, bits(first, 16, 7), Encoding::Scalar, 1), target, &[low, next], second),
        0x17f => {
            let instruction = begin(Family::Sopp, bits(first, 16, 7), Encoding::Program, 1);
            Instruction { immediate: (first as i16).into(), ..instruction }
        }
        0x160..0x17d => {
            const SETREG_IMM32: u32 = 19;
            let (code, immediate) = (bits(first, 23, 5), i32::from(first as i16));
            let instruction = begin(Family::Sopk, code, Encoding::Immediate, 1);
            let instruction = scalar(instruction, target, &[Operand::LITERAL], immediate as u32);
            Instruction { size: if code == SETREG_IMM32 { 8 } else { 4 }, immediate, ..instruction }
        }
        0x100..0x160 => {
            scalar(begin(Family::Sop2, bits(first, 23, 7), Encoding::Scalar, 1), target, &[low, next], second)
        }
        _ => match first >> 24 {
            0xc4..=0xc7 => other(&"buffer", 3),
            0xc8..=0xcb => dual(words),
            0xcc => packed(words),
            0xcd => other(&"interpolation", 2),
            0xd0..=0xd3 | 0xe4..=0xe7 => other(&"image", 3),
            0xd4..=0xd7 => long(words),
            0xd8..=0xdb => shared(words),
            0xec => memory(words, Encoding::Flat),
            0xed => memory(words, Encoding::Scratch),
            0xee => memory(words, Encoding::Global),
            0xf4..=0xf7 => scalar_memory(words),
            0xf8..=0xfb => other(&"export", 2),
            _ => other(&"undefined", 1),
        },
    }
}

impl Instruction {
    /// Gives each source its field, or what the opcode implies. `bit` is for a flag that has no field.
    fn assign(&mut self, fields: &[Operand], bit: Operand) {
        let (Opcode { sources, shape, .. }, mut fields) = (self.opcode, fields.iter().copied());
        for (index, kind) in sources.iter().enumerate() {
            let (source, is_spelled) = match (kind, shape, index) {
                (Type::Clamp, ..) => (Operand::ZERO.plus(self.modifiers.clamp.into()), false),
                (Type::LaneNumber, ..) => (Operand::NULL, false),
                (Type::Bit, ..) => fields.next().map_or((bit, self.encoding == Encoding::Short), |field| (field, true)),
                (_, Shape::Accumulate, _) if index == sources.len() - 1 => (self.destination, false),
                (_, Shape::SaveExec | Shape::WriteExec, 1) => (Operand::EXEC, false),
                (_, Shape::LiteralSecond, 1) | (_, Shape::LiteralThird, 2) => (Operand::LITERAL, true),
                _ => (fields.next().unwrap_or(Operand::NULL), true),
            };
            self.sources[index] = source;
            self.spelled += u8::from(is_spelled);
        }
        self.steers = self.flag == Operand::EXEC || self.destination == Operand::EXEC;
    }

    /// Takes the word that follows, if the instruction has one more. `fields` count where the opcode is unknown.
    fn finish(mut self, fields: &[Operand], word: u32) -> Self {
        let is_missing = matches!(self.opcode.effect, Effect::Missing);
        let used = if is_missing { fields } else { &self.sources[..] };
        let is_vector = !matches!(self.encoding, Encoding::Scalar | Encoding::Immediate);
        self.shuffle = match used.first().filter(|_| is_vector) {
            Some(Operand(250)) => Some(Shuffle::Rows),
            Some(&Operand(code @ (233 | 234))) => Some(Shuffle::Eights { from_inactive: code == 234 }),
            _ => None,
        };
        if self.shuffle.is_some() || used.contains(&Operand::LITERAL) {
            self.size += 4;
            self.literal = if is_missing { self.literal } else { word };
        }
        if self.shuffle.is_some() {
            let is_narrow = self.opcode.sources.first().is_some_and(|kind| kind.is_narrow());
            let is_upper_half = is_narrow && self.encoding == Encoding::Short && word & 0x80 != 0;
            self.sources[0] = vector(if is_upper_half { word & 0x7f } else { word }, 0);
            self.modifiers.high |= u8::from(is_upper_half);
        }
        if self.shuffle == Some(Shuffle::Rows) && self.encoding == Encoding::Short {
            self.modifiers.negate = (bits(word, 20, 1) | bits(word, 22, 1) << 1) as u8;
            self.modifiers.absolute = (bits(word, 21, 1) | bits(word, 23, 1) << 1) as u8;
        }
        let writes_constant = (Operand::ZERO..Operand::V0).contains(&self.destination) || self.flag >= Operand::ZERO;
        if writes_constant || !self.sources.iter().all(|source| source.is_defined()) {
            return blank(&UNKNOWN, Encoding::Other(&"undefined"), self.size / 4);
        }
        self
    }
}

fn scalar(mut instruction: Instruction, destination: Operand, fields: &[Operand], literal: u32) -> Instruction {
    let opcode = instruction.opcode;
    if opcode.result != Type::None {
        instruction.destination = destination;
    }
    if let Effect::Control(Control::Ask) = opcode.effect {
        instruction.immediate = fields[0].0.into();
    }
    instruction.assign(fields, Operand::SCC);
    let saves = matches!(opcode.shape, Shape::SaveExec | Shape::WriteExec);
    let is_spill =
        (instruction.sources[0] == Operand::MINUS_ONE && instruction.spelled == 1) || opcode.name == "s_not_b32";
    instruction.steers = (instruction.steers || saves) && !is_spill;
    instruction.finish(fields, literal)
}

/// A vector instruction with its destination. A comparison's is its mask.
fn begin_vector(code: u32, encoding: Encoding, target: u32, mask: Operand) -> Instruction {
    let writes_exec = (WRITES_EXEC..VOP2).contains(&code);
    let words = if encoding == Encoding::Short { 1 } else { 2 };
    let mut instruction = begin(Family::Vector, if writes_exec { code - WRITES_EXEC } else { code }, encoding, words);
    let opcode = instruction.opcode;
    if opcode.result != Type::None {
        instruction.destination =
            if opcode.shape == Shape::ToScalar { operand(target, 0, 8) } else { vector(target, 0) };
    }
    if opcode.sets_flag {
        instruction.flag = if writes_exec { Operand::EXEC } else { mask };
    }
    instruction
}

fn short([word, next, _]: [u32; 3]) -> Instruction {
    let code = match word >> 25 {
        0x3f => VOP1 + bits(word, 9, 7),
        0x3e => bits(word, 17, 8),
        code => VOP2 + code,
    };
    let mut instruction = begin_vector(code, Encoding::Short, word >> 17, Operand::VCC);
    let mut fields = [operand(word, 0, 9), vector(word, 9)];
    // The top bit of a 16-bit operand's register picks the half.
    let mut split = |operand: &mut Operand, kind: Type, bit: u8| {
        if kind.is_narrow() && operand.vector().is_some_and(|index| index >= 128) {
            operand.0 -= 128;
            instruction.modifiers.high |= bit;
        }
    };
    let opcode = instruction.opcode;
    for (index, (field, &kind)) in fields.iter_mut().zip(opcode.sources).enumerate() {
        split(field, kind, if index == 1 && opcode.shape == Shape::LiteralSecond { 4 } else { 1 << index });
    }
    split(&mut instruction.destination, opcode.result, if opcode.shape == Shape::Accumulate { 12 } else { 8 });
    instruction.assign(&fields, Operand::VCC);
    instruction.finish(&fields, next)
}

const fn long_fields(word: u32) -> [Operand; 3] {
    [operand(word, 0, 9), operand(word, 9, 9), operand(word, 18, 9)]
}

fn long([first, second, third]: [u32; 3]) -> Instruction {
    let code = bits(first, 16, 10);
    let mask = if code < VOP2 { operand(first, 0, 8) } else { operand(first, 8, 7) };
    let mut instruction = begin_vector(code, Encoding::Long, first, mask);
    // A carry's register takes the place of these bits.
    let selectors = if instruction.opcode.sets_flag && code >= VOP2 { 0 } else { first };
    let high = bits(selectors, 11, 4) as u8;
    instruction.modifiers = Modifiers {
        absolute: bits(selectors, 8, 3) as u8,
        negate: bits(second, 29, 3) as u8,
        high: if instruction.opcode.shape == Shape::Accumulate { high | high >> 1 & 4 } else { high },
        clamp: bits(first, 15, 1) != 0,
        scale: bits(second, 27, 2) as u8,
        ..Modifiers::default()
    };
    instruction.assign(&long_fields(second), Operand::VCC);
    instruction.finish(&long_fields(second), third)
}

fn packed([first, second, third]: [u32; 3]) -> Instruction {
    let mut instruction = begin(Family::Packed, bits(first, 16, 7), Encoding::Packed, 2);
    instruction.destination = vector(first, 0);
    instruction.modifiers = Modifiers {
        negate: bits(second, 29, 3) as u8,
        high: bits(first, 11, 3) as u8,
        upper_negate: bits(first, 8, 3) as u8,
        upper_high: (bits(second, 27, 2) | bits(first, 14, 1) << 2) as u8,
        clamp: bits(first, 15, 1) != 0,
        ..Modifiers::default()
    };
    instruction.assign(&long_fields(second), Operand::VCC);
    instruction.finish(&long_fields(second), third)
}

fn dual([first, second, third]: [u32; 3]) -> Instruction {
    let half = |code: u32, target: u32, word: u32| {
        let code = DUAL.get(code as usize).copied().unwrap_or(DUAL[12]);
        let (mut instruction, fields) =
            (begin_vector(code, Encoding::Dual, target, Operand::VCC), [operand(word, 0, 9), vector(word, 9)]);
        instruction.assign(&fields, Operand::VCC);
        instruction.finish(&fields, third)
    };
    let x = half(bits(first, 22, 4), second >> 24, first);
    let y = half(bits(first, 17, 5), bits(second, 17, 7) << 1 | !second >> 24 & 1, second);
    let size = x.size.max(y.size);
    if [&x, &y].iter().any(|half| matches!(half.opcode.effect, Effect::Missing)) {
        return blank(&UNKNOWN, Encoding::Other(&"dual-issue dot product"), size / 4);
    }
    Instruction { size, partner: Some(Box::new(y)), ..x }
}

fn scalar_memory([first, second, _]: [u32; 3]) -> Instruction {
    let instruction = begin(Family::Smem, bits(first, 13, 6), Encoding::ScalarMemory, 2);
    let base = Operand(2 * bits(first, 0, 6) as u16);
    Instruction {
        destination: operand(first, 6, 7),
        sources: [base, Operand::NULL, Operand::NULL, operand(second, 25, 7)],
        immediate: (second << 8) as i32 >> 8,
        ..instruction
    }
}

fn shared([first, second, _]: [u32; 3]) -> Instruction {
    let instruction = begin(Family::Shared, bits(first, 18, 8), Encoding::Shared, 2);
    let returns = match instruction.opcode.effect {
        Effect::Transfer(Transfer::Store { .. }) => false,
        Effect::Transfer(Transfer::Atomic(atomic)) => atomic.returns,
        _ => true,
    };
    Instruction {
        destination: if returns { vector(second, 24) } else { Operand::NULL },
        sources: [vector(second, 0), vector(second, 8), vector(second, 16), Operand::NULL],
        immediate: bits(first, 0, 16) as i32,
        ..instruction
    }
}

fn memory([first, second, third]: [u32; 3], encoding: Encoding) -> Instruction {
    let instruction = begin(Family::Memory, bits(first, 14, 8), encoding, 3);
    let (returns, size) = match instruction.opcode.effect {
        Effect::Transfer(Transfer::Load { .. }) => (true, 0),
        Effect::Transfer(Transfer::Atomic(atomic)) => (bits(second, 20, 1) != 0, atomic.size),
        Effect::Missing => return instruction,
        _ => (false, 0),
    };
    let address =
        if encoding == Encoding::Scratch && bits(second, 17, 1) == 0 { Operand::NULL } else { vector(third, 0) };
    let base = if encoding == Encoding::Flat { Operand::NULL } else { operand(first, 0, 7) };
    let data = vector(second, 23);
    Instruction {
        destination: if returns { vector(second, 0) } else { Operand::NULL },
        sources: [address, data, data.plus(u16::from(size) / 4), base],
        literal: bits(second, 18, 5),
        immediate: third as i32 >> 8,
        ..instruction
    }
}
