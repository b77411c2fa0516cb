//! Registers, numbered as a cubin's unwind tables number them: a class in the top byte, then an index.

use lanescope_target::{Register, RegisterGroup, RegisterInfo, RegisterKind};

/// The general register that always reads as zero.
pub const ZERO: u32 = 255;
/// The number of predicates that can be set. The next one is always true.
pub const PREDICATES: u32 = 7;
pub const UNIFORM_REGISTERS: u32 = 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum File {
    General = 5,
    Predicate = 2,
    Uniform = 11,
    UniformPredicate = 9,
    /// Ours: each lane has its own program counter.
    Counter = 0x7f,
}

impl File {
    const ALL: [Self; 5] = [Self::General, Self::Predicate, Self::Uniform, Self::UniformPredicate, Self::Counter];

    pub fn split(register: Register) -> Option<(Self, u32)> {
        let file = Self::ALL.into_iter().find(|&file| file as u64 == register.0 >> 24)?;
        Some((file, register.0 as u32 & 0xff_ffff))
    }

    pub fn size(self) -> usize {
        match self {
            Self::General | Self::Uniform => 4,
            Self::Predicate | Self::UniformPredicate => 1,
            Self::Counter => 8,
        }
    }

    pub fn per_lane(self) -> bool {
        !matches!(self, Self::Uniform | Self::UniformPredicate)
    }

    fn group(self, general_count: u32) -> RegisterGroup {
        let (name, prefix, count) = match self {
            Self::General => ("General", "R", general_count),
            Self::Predicate => ("Predicates", "P", PREDICATES),
            Self::Uniform => ("Uniform", "UR", UNIFORM_REGISTERS),
            Self::UniformPredicate => ("Uniform predicates", "UP", PREDICATES),
            Self::Counter => ("Control", "pc", 1),
        };
        let info = |index| RegisterInfo {
            register: Register((self as u64) << 24 | u64::from(index)),
            name: if self == Self::Counter { prefix.into() } else { format!("{prefix}{index}") },
            size: self.size(),
            kind: if self == Self::Counter { RegisterKind::Bits } else { RegisterKind::Integer },
            element_size: self.size(),
            per_lane: self.per_lane(),
        };
        RegisterGroup { name: name.into(), registers: (0..count).map(info).collect() }
    }
}

pub fn groups(general_count: u32) -> Vec<RegisterGroup> {
    File::ALL.map(|file| file.group(general_count.min(ZERO))).into()
}
