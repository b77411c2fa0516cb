//! The one table of opcodes. A row gives a number, a name, the types of the operands and the effect.

/// Rows of the form `NUMBER name [Shape] (source: type, ...) -> type = value;`. `$effect` wraps the computation.
macro_rules! table {
    ($effect:ident: $($code:literal $name:ident $([$shape:ident])? ($($source:ident: $kind:ty),*) -> $result:ty = $value:expr;)*) => {
        &[$(row!($effect, $code, stringify!($name), [$($shape)?], ($($source: $kind),*) -> $result = $value),)*]
    };
}

macro_rules! row {
    ($effect:ident, $code:expr, $name:expr, [$($shape:ident)?], ($($source:ident: $kind:ty),*) -> $result:ty = $value:expr) => {
        Opcode {
            code: $code,
            name: $name,
            shape: [$(Shape::$shape,)? Shape::Plain][0],
            sources: &[$(<$kind as Value>::TYPE),*],
            result: <$result as Outcome>::TYPE,
            sets_flag: <$result as Outcome>::SETS_FLAG,
            effect: $effect!(($($source: $kind),*) -> $result = $value),
        }
    };
}

macro_rules! once {
    (($($source:ident: $kind:ty),*) -> $result:ty = $value:expr) => {
        Effect::Scalar(|sources| {
            let [$($source,)* ..] = *sources;
            $(let $source = <$kind>::unpack($source);)*
            <$result as Outcome>::split($value)
        })
    };
}

/// Every lane is computed, so that the loop vectorises. Only the active ones are kept.
macro_rules! per_lane {
    (($($source:ident: $kind:ty),*) -> $result:ty = $value:expr) => {
        Effect::Vector(|Rows { sources: [$($source,)* ..], result, flag }| {
            for lane in 0..LANES {
                $(let $source = <$kind>::unpack(u64::from($source[0][lane]) | u64::from($source[1][lane]) << 32);)*
                let (bits, is_set) = <$result as Outcome>::split($value);
                result[0][lane] = bits as u32;
                if <$result as Outcome>::TYPE.is_wide() {
                    result[1][lane] = (bits >> 32) as u32;
                }
                if <$result as Outcome>::SETS_FLAG {
                    flag[lane] = u32::from(is_set).wrapping_neg();
                }
            }
        })
    };
}

mod compare;
mod float;
mod integer;
mod memory;
mod missing;
mod scalar;

use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;

pub use memory::{Atomic, Half, Transfer};

use super::value::{Rows, Type};

/// Opcodes that share their numbers. Vector ones go by their number in the long encoding, VOP3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vector,
    Packed,
    Shared,
    /// Flat, global and scratch.
    Memory,
}

pub struct Opcode {
    pub code: u16,
    pub name: &'static str,
    pub shape: Shape,
    pub sources: &'static [Type],
    pub result: Type,
    pub sets_flag: bool,
    pub effect: Effect,
}

/// Where operands come from, beyond the fields of the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Plain,
    /// The last source is the destination.
    Accumulate,
    LiteralSecond,
    LiteralThird,
    /// The second source is EXEC. The result goes there, and the destination gets the old mask.
    SaveExec,
    /// As `SaveExec`, but the destination gets the new mask.
    WriteExec,
    /// A vector opcode with a scalar destination.
    ToScalar,
    /// Each source is a float or either half of a register. The result is a float.
    Mix,
    /// As `Mix`, with a result that goes to one half.
    MixLow,
    MixHigh,
    /// The first two sources hold several elements each, and are taken whole.
    Dot,
}

#[derive(Clone, Copy)]
pub enum Effect {
    /// A wait or a hint. Every instruction is complete before the next starts.
    Nothing,
    Scalar(fn(&[u64; 3]) -> (u64, bool)),
    Vector(fn(&mut Rows)),
    Cross(Cross),
    Control(Control),
    Transfer(Transfer),
    Missing,
}

/// Moves between lanes, or between registers that M0 picks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cross {
    ReadFirstLane,
    ReadLane,
    WriteLane,
    /// Within each row of 16, or from the other row.
    PermuteRow {
        other: bool,
    },
    PermuteRowByLane {
        other: bool,
    },
    Swap,
    Relative {
        source: bool,
        destination: bool,
    },
    Swizzle,
    Push,
    Pull {
        from_inactive: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Branch(Condition),
    GetPc,
    SetPc,
    SwapPc,
    Barrier,
    End,
    Trap,
    Sleep,
    RoundMode,
    DenormalMode,
    GetRegister,
    Ask,
    /// For the order that it is a part of.
    Fence(Ordering),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    Scc(bool),
    AnyVcc(bool),
    AnyExec(bool),
}

const fn special(code: u16, name: &'static str, sources: &'static [Type], result: Type, effect: Effect) -> Opcode {
    Opcode { code, name, shape: Shape::Plain, sources, result, sets_flag: false, effect }
}

const fn bare(code: u16, name: &'static str, effect: Effect) -> Opcode {
    special(code, name, &[], Type::None, effect)
}

const TABLES: &[(Family, &[Opcode])] = &[
    (Family::Sop1, scalar::UNARY),
    (Family::Sop1, scalar::UNARY_SPECIAL),
    (Family::Sop2, scalar::BINARY),
    (Family::Sopc, scalar::COMPARE),
    (Family::Sopc, compare::SCALAR_F32),
    (Family::Sopc, compare::SCALAR_F16),
    (Family::Sopk, scalar::IMMEDIATE),
    (Family::Sopk, scalar::IMMEDIATE_SPECIAL),
    (Family::Sopp, scalar::PROGRAM),
    (Family::Smem, memory::SCALAR),
    (Family::Vector, integer::VECTOR),
    (Family::Vector, integer::CROSS),
    (Family::Vector, float::VECTOR),
    (Family::Vector, compare::CLASSES),
    (Family::Packed, integer::PACKED),
    (Family::Packed, float::PACKED),
    (Family::Shared, memory::SHARED),
    (Family::Memory, memory::VECTOR),
];

static MISSING: LazyLock<Vec<(Family, Opcode)>> =
    LazyLock::new(|| missing::all().map(|(family, code, name)| (family, bare(code, name, Effect::Missing))).collect());

static INDEX: LazyLock<HashMap<(Family, u16), &'static Opcode>> = LazyLock::new(|| {
    let comparisons = compare::VECTOR.iter().map(|&table| (Family::Vector, table));
    let tables = TABLES.iter().copied().chain(comparisons);
    let present = tables.flat_map(|(family, table)| table.iter().map(move |opcode| (family, opcode)));
    let all = MISSING.iter().map(|(family, opcode)| (*family, opcode)).chain(present);
    all.map(|(family, opcode)| ((family, opcode.code), opcode)).collect()
});

/// Stands for whatever has no row.
pub static UNKNOWN: Opcode = bare(0, "", Effect::Missing);

pub fn find(family: Family, code: u32) -> &'static Opcode {
    INDEX.get(&(family, code as u16)).copied().unwrap_or(&UNKNOWN)
}
