//! What run control must know of an Xe instruction. The rest of its encoding is left to Intel's disassembler.

mod iga;
#[cfg(test)]
mod tests;

pub use iga::disassemble;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    XeHpg,
    XeHpc,
    Xe2,
}

const COMPACT_SIZE: usize = 8;
const FULL_SIZE: usize = 16;

/// Positions of bits.
const COMPACT_BREAKPOINT: usize = 7;
const COMPACT: usize = 29;
const BREAKPOINT: usize = 30;
const ATOMIC: usize = 32;
const END_OF_THREAD: usize = 34;
const IMMEDIATE_TARGET: usize = 46;

/// Opcodes.
const SYNC: u8 = 0x01;
const BRANCHES: std::ops::RangeInclusive<u8> = 0x20..=0x2f;
const WHILE: u8 = 0x27;
const CALL_ABSOLUTE: u8 = 0x2b;
const CALL: u8 = 0x2c;
const SENDS: [u8; 2] = [0x31, 0x32];
const DPAS: u8 = 0x59;
const THREE_SOURCES: [u8; 10] = [0x52, 0x58, DPAS, 0x5a, 0x5b, 0x5d, 0x6b, 0x72, 0x78, 0x7a];

/// The function of `sync.bar`, and its index of controls where it can be compact.
const BARRIER: u32 = 0xe;
const COMPACT_BARRIER: u32 = 24;

#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    bytes: &'a [u8],
    generation: Generation,
}

/// Every whole instruction in `code`.
pub fn instructions(mut code: &[u8], generation: Generation) -> impl Iterator<Item = Instruction<'_>> {
    std::iter::from_fn(move || Instruction::decode(code, generation).inspect(|found| code = &code[found.bytes.len()..]))
}

/// If `code` starts with a wait for a barrier, its length up to the end of its `sync.bar`. Code for debugging on Xe-HPC
/// does its waiting before that, in a loop of two instructions that polls n0.
pub fn barrier_wait(code: &[u8], generation: Generation) -> Option<usize> {
    let start: Vec<_> = instructions(code, generation).take(4).collect();
    let end = start.iter().position(|instruction| instruction.waits_at_barrier())?;
    let polls = |next: &Instruction| next.opcode() == WHILE && !next.is_compact() && next.distance() == -16;
    (end == 0 || start[..end].iter().take(2).any(polls)).then(|| start[..=end].iter().map(|one| one.bytes.len()).sum())
}

impl<'a> Instruction<'a> {
    /// The first instruction of `code`, unless it is cut short.
    pub fn decode(code: &'a [u8], generation: Generation) -> Option<Self> {
        let start = Self { bytes: code.get(..COMPACT_SIZE)?, generation };
        Some(if start.is_compact() { start } else { Self { bytes: code.get(..FULL_SIZE)?, generation } })
    }

    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    pub fn has_breakpoint(self) -> bool {
        self.bit(self.breakpoint_bit())
    }

    pub fn with_breakpoint(self) -> Vec<u8> {
        let (mut bytes, bit) = (self.bytes.to_vec(), self.breakpoint_bit());
        bytes[bit / 8] |= 1 << (bit % 8);
        bytes
    }

    /// Whether the next instruction is bound to this one, so that a thread cannot stop between them.
    pub fn is_atomic(self) -> bool {
        // A compact instruction has an index into a table of controls in place of the bit.
        match self.generation {
            _ if !self.is_compact() => self.bit(ATOMIC),
            Generation::XeHpg => {
                THREE_SOURCES.contains(&self.opcode()) && matches!(self.field(24, 5), 23..=25 | 28 | 30)
            }
            Generation::XeHpc | Generation::Xe2 => {
                self.opcode() == DPAS && matches!(self.field(18, 4), 0..=3 | 6..=9 | 11..=14)
            }
        }
    }

    pub fn ends_thread(self) -> bool {
        SENDS.contains(&self.opcode()) && !self.is_compact() && self.bit(END_OF_THREAD)
    }

    /// Whether it may jump, or change which lanes are enabled.
    pub fn is_branch(self) -> bool {
        BRANCHES.contains(&self.opcode())
    }

    pub fn waits_at_barrier(self) -> bool {
        self.opcode() == SYNC
            && match self.generation {
                _ if !self.is_compact() => self.field(92, 4) == BARRIER,
                generation => generation == Generation::XeHpc && self.field(18, 5) == COMPACT_BARRIER,
            }
    }

    pub fn is_call(self) -> bool {
        matches!(self.opcode(), CALL | CALL_ABSOLUTE)
    }

    /// `None` where the target is in a register, or counts from the instruction base.
    pub fn call_target(self, pc: u64) -> Option<u64> {
        let is_direct = self.opcode() == CALL && !self.is_compact() && self.bit(IMMEDIATE_TARGET);
        is_direct.then(|| pc.wrapping_add_signed(self.distance().into()))
    }

    /// Of a full branch, from its own address.
    fn distance(self) -> i32 {
        self.field(96, 32) as i32
    }

    fn opcode(self) -> u8 {
        self.field(0, 7) as u8
    }

    fn is_compact(self) -> bool {
        self.bit(COMPACT)
    }

    fn breakpoint_bit(self) -> usize {
        if self.is_compact() { COMPACT_BREAKPOINT } else { BREAKPOINT }
    }

    fn bit(self, position: usize) -> bool {
        self.bytes[position / 8] >> (position % 8) & 1 != 0
    }

    fn field(self, start: usize, width: usize) -> u32 {
        (0..width).fold(0, |field, index| field | u32::from(self.bit(start + index)) << index)
    }
}
