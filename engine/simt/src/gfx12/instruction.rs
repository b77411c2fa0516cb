//! A decoded instruction, and what its operands stand for.

use half::f16;

use super::opcodes::Opcode;
use super::value::Type;

/// As the encodings number sources: scalar registers, then constants, then vector registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Operand(pub u16);

/// The upper halves of the generic addresses of shared and of private memory. No address of the program is that high.
pub const SHARED_APERTURE: u32 = 0x1_0000;
pub const PRIVATE_APERTURE: u32 = 0x2_0000;

const REALS: [f64; 9] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.159_154_943_091_895_32];

impl Operand {
    pub const VCC: Self = Self(106);
    pub const TTMP: Self = Self(108);
    pub const NULL: Self = Self(124);
    pub const M0: Self = Self(125);
    pub const EXEC: Self = Self(126);
    pub const ZERO: Self = Self(128);
    pub const MINUS_ONE: Self = Self(193);
    pub const SCC: Self = Self(253);
    pub const LITERAL: Self = Self(255);
    pub const V0: Self = Self(256);

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub const fn vector(self) -> Option<usize> {
        self.index().checked_sub(Self::V0.index())
    }

    #[inline]
    pub const fn plus(self, count: u16) -> Self {
        Self(self.0 + count)
    }

    #[inline]
    pub fn integer(self) -> Option<i64> {
        match self.0 {
            128..=192 => Some(i64::from(self.0) - 128),
            193..=208 => Some(192 - i64::from(self.0)),
            _ => None,
        }
    }

    pub fn real(self) -> Option<f64> {
        REALS.get(self.index().checked_sub(240)?).copied()
    }

    pub const fn is_defined(self) -> bool {
        matches!(self.0, 0..=208 | 235..=238 | 240..=248 | 253 | 255..)
    }

    /// The value of an operand that is no register.
    #[inline]
    pub fn constant(self, kind: Type, literal: u32) -> u64 {
        match (self.0, kind) {
            _ if let Some(integer) = self.integer() => integer as u64,
            (255, Type::F64) => u64::from(literal) << 32,
            (255, Type::I64) => literal as i32 as u64,
            (255, _) => literal.into(),
            _ => self.rare_constant(kind),
        }
    }

    fn rare_constant(self, kind: Type) -> u64 {
        match (self.real(), self.0) {
            (Some(real), _) if kind.is_wide() => real.to_bits(),
            (Some(real), _) if kind == Type::F16 => f16::from_f64(real).to_bits().into(),
            (Some(real), _) => (real as f32).to_bits().into(),
            (None, base_or_limit) => {
                let aperture = if base_or_limit < 237 { SHARED_APERTURE } else { PRIVATE_APERTURE };
                u64::from(aperture) << 32 | if base_or_limit % 2 == 0 { 0xffff_ffff } else { 0 }
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Scalar,
    /// With 16 bits of its own as the source.
    Immediate,
    Program,
    ScalarMemory,
    /// VOP1, VOP2 and VOPC.
    Short,
    Long,
    Packed,
    Dual,
    Shared,
    Flat,
    Scratch,
    Global,
    /// A kind that only graphics needs, by its name.
    Other(&'static &'static str),
}

/// Each mask has a bit for each source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    pub absolute: u8,
    pub negate: u8,
    /// Which 16-bit operands are upper halves. Bit 3 is for the destination.
    pub high: u8,
    /// `negate` and `high` for the upper half of a packed result.
    pub upper_negate: u8,
    pub upper_high: u8,
    pub clamp: bool,
    /// 1 doubles the result, 2 quadruples it and 3 halves it.
    pub scale: u8,
}

/// Has the first source come from another lane. The control word is in [`Instruction::literal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    Rows,
    Eights { from_inactive: bool },
}

pub struct Instruction {
    pub opcode: &'static Opcode,
    pub encoding: Encoding,
    /// In bytes, from the start of the code.
    pub offset: u32,
    pub size: u8,
    pub destination: Operand,
    /// Where a vector instruction puts its mask.
    pub flag: Operand,
    /// For a transfer: the address in each lane, two data, and the scalar part of the address.
    pub sources: [Operand; 4],
    /// How many of the sources the assembly language shows.
    pub spelled: u8,
    pub modifiers: Modifiers,
    pub shuffle: Option<Shuffle>,
    /// Also the cache policy of a transfer, the instruction that a branch goes to, and the number of an unknown opcode.
    pub literal: u32,
    pub immediate: i32,
    /// Whether it changes which lanes run the program. Code that switches all on to spill registers does not.
    pub steers: bool,
    /// Whether a transfer may meet others at its address without a race.
    pub is_atomic: bool,
    /// Whether a store looks like one of several that copy a record, so that it may hold nothing but padding.
    pub is_piece: bool,
    pub partner: Option<Box<Instruction>>,
}

impl Instruction {
    /// Whether a transfer is to be seen beyond one unit's cache.
    pub fn has_wide_scope(&self) -> bool {
        matches!(self.encoding, Encoding::Flat | Encoding::Global) && self.literal & 3 != 0
    }

    /// One more than the highest vector register that it may touch.
    pub fn vector_reach(&self) -> usize {
        let own = self.sources.into_iter().chain([self.destination]).filter_map(Operand::vector).map(|index| index + 4);
        own.chain(self.partner.as_deref().map(Self::vector_reach)).max().unwrap_or(0)
    }
}
