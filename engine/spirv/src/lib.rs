//! The binary form of SPIR-V: the walk over its words that the built-in GPU and the debug-info reader share.
//!
//! Real compilers write modules that no validator accepts, so this checks only what it needs to walk safely.
//! It must not know how instructions run or what debug info means.

use std::collections::HashSet;

pub use spirv::Op;

const HEADER_WORDS: usize = 5;

/// The specification's limit. Readers size tables by a module's bound, so a larger one is refused.
const MAX_ID_BOUND: u32 = 4_194_303;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not a little-endian SPIR-V module")]
    NotSpirv,
    #[error("the SPIR-V module is damaged or cut short at byte {0}")]
    Damaged(usize),
    #[error("the SPIR-V module declares {0} ids, and the limit is {MAX_ID_BOUND}")]
    TooManyIds(u32),
}

/// A module whose instructions all lie within it.
#[derive(Clone, Debug)]
pub struct Binary {
    words: Vec<u32>,
    /// The imported instruction sets that have no effect when run.
    passive_sets: HashSet<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    /// In bytes from the start of the module.
    pub offset: usize,
    pub opcode: u16,
    /// Every word after the first, the result type and id included.
    pub operands: &'a [u32],
}

impl Binary {
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let (chunks, tail) = bytes.as_chunks::<4>();
        let words: Vec<u32> = chunks.iter().copied().map(u32::from_le_bytes).collect();
        if words.len() < HEADER_WORDS || words[0] != spirv::MAGIC_NUMBER {
            return Err(Error::NotSpirv);
        }
        let mut binary = Self { words, passive_sets: HashSet::new() };
        if binary.id_bound() > MAX_ID_BOUND {
            return Err(Error::TooManyIds(binary.id_bound()));
        }
        let end = binary.instructions().last().map_or(HEADER_WORDS * 4, |last| last.end());
        if end != binary.words.len() * 4 || !tail.is_empty() {
            return Err(Error::Damaged(end));
        }
        binary.passive_sets = binary
            .instructions()
            .filter(|instruction| instruction.op() == Some(Op::ExtInstImport))
            .filter(|import| {
                let (name, _) = import.string(1);
                name.starts_with("NonSemantic.") || name.contains("DebugInfo") || name == "SPIRV.debug"
            })
            .filter_map(|import| import.operands.first().copied())
            .collect();
        Ok(binary)
    }

    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// What the header claims that every id is below.
    fn id_bound(&self) -> u32 {
        self.words[3]
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction<'_>> {
        self.instructions_from(HEADER_WORDS * 4)
    }

    /// `offset` is that of an instruction.
    pub fn instructions_from(&self, offset: usize) -> impl Iterator<Item = Instruction<'_>> {
        std::iter::successors(self.instruction_at(offset), |previous| self.instruction_at(previous.end()))
    }

    /// Whether a wave can stop at this instruction of a function's body. Line tables start their rows only at these,
    /// and the built-in GPU can stop before each of them.
    pub fn is_executable(&self, instruction: &Instruction<'_>) -> bool {
        match instruction.op() {
            Some(Op::ExtInst) => !instruction.operands.get(2).is_some_and(|set| self.passive_sets.contains(set)),
            Some(
                Op::Nop
                | Op::Undef
                | Op::Line
                | Op::NoLine
                | Op::Function
                | Op::FunctionParameter
                | Op::FunctionEnd
                | Op::Label
                | Op::Variable
                | Op::Phi
                | Op::LoopMerge
                | Op::SelectionMerge
                | Op::LoopControlINTEL
                | Op::LifetimeStart
                | Op::LifetimeStop,
            ) => false,
            _ => true,
        }
    }

    /// `offset` is that of an instruction.
    pub fn instruction_at(&self, offset: usize) -> Option<Instruction<'_>> {
        let start = offset / 4;
        let first = *self.words.get(start)?;
        let operands = self.words.get(start + 1..start + (first >> 16) as usize)?;
        Some(Instruction { offset, opcode: first as u16, operands })
    }
}

impl<'a> Instruction<'a> {
    /// `None` for an opcode newer than our table of names.
    pub fn op(&self) -> Option<Op> {
        Op::from_u32(u32::from(self.opcode))
    }

    /// The offset of the next instruction.
    pub fn end(&self) -> usize {
        self.offset + 4 + self.operands.len() * 4
    }

    /// The literal string that starts at operand `index`, and the operands after it.
    pub fn string(&self, index: usize) -> (String, &'a [u32]) {
        let words = self.operands.get(index..).unwrap_or_default();
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
        (String::from_utf8_lossy(&bytes).into_owned(), words.get(bytes.len() / 4 + 1..).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn module(body: &[u32]) -> Vec<u8> {
        [spirv::MAGIC_NUMBER, 0x10000, 0, 10, 0].iter().chain(body).flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn a_string_ends_at_its_padding() {
        let binary =
            Binary::parse(&module(&[5 << 16 | Op::Name as u32, 1, u32::from_le_bytes(*b"main"), 0, 7])).unwrap();
        let name = binary.instructions().next().unwrap();
        assert_eq!(name.string(1), ("main".to_owned(), &[7][..]));
    }

    #[test]
    fn an_instruction_of_no_length_or_past_the_end_is_damage() {
        assert_eq!(Binary::parse(&module(&[0])).unwrap_err(), Error::Damaged(20));
        assert_eq!(Binary::parse(&module(&[1 << 16, 3 << 16, 0])).unwrap_err(), Error::Damaged(24));
        assert_eq!(Binary::parse(b"BC\xc0\xde").unwrap_err(), Error::NotSpirv);
    }
}
