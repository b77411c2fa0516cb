//! Comparisons, which repeat for each type. The vector ones that write EXEC are 128 further on, and have no rows.

#![allow(clippy::neg_cmp_op_on_partial_ord, reason = "the negated comparisons are those that hold for a NaN")]

use half::f16;

use super::{Effect, Opcode, Shape};
use crate::gfx12::maths::class;
use crate::gfx12::value::*;

macro_rules! comparisons {
    ($effect:ident, $prefix:literal, $first:literal, $kind:ident, |$a:ident, $b:ident| $($step:literal $name:literal $test:expr),*) => {
        &[$(row!($effect, $first + $step, concat!($prefix, "_cmp_", $name, "_", stringify!($kind)), [],
            ($a: $kind, $b: $kind) -> Flag = Flag($test)),)*]
    };
}

macro_rules! integers {
    ($first:literal, $kind:ident) => {
        comparisons! { per_lane, "v", $first, $kind, |a, b|
            1 "lt" a < b, 2 "eq" a == b, 3 "le" a <= b, 4 "gt" a > b, 5 "ne" a != b, 6 "ge" a >= b
        }
    };
}

macro_rules! floats {
    ($effect:ident, $prefix:literal, $first:literal, $kind:ident) => {
        comparisons! { $effect, $prefix, $first, $kind, |a, b|
            1 "lt" a < b, 2 "eq" a == b, 3 "le" a <= b, 4 "gt" a > b, 5 "lg" (a < b) | (a > b), 6 "ge" a >= b,
            7 "o" !a.is_nan() & !b.is_nan(), 8 "u" a.is_nan() | b.is_nan(), 9 "nge" !(a >= b),
            10 "nlg" !(a < b) & !(a > b), 11 "ngt" !(a > b), 12 "nle" !(a <= b), 13 "neq" a != b, 14 "nlt" !(a < b)
        }
    };
}

pub const SCALAR_F32: &[Opcode] = floats!(once, "s", 64, f32);
pub const SCALAR_F16: &[Opcode] = floats!(once, "s", 80, f16);

pub const VECTOR: &[&[Opcode]] = &[
    floats!(per_lane, "v", 0, f16),
    floats!(per_lane, "v", 16, f32),
    floats!(per_lane, "v", 32, f64),
    integers!(48, i16),
    integers!(56, u16),
    integers!(64, i32),
    integers!(72, u32),
    integers!(80, i64),
    integers!(88, u64),
];

pub const CLASSES: &[Opcode] = table! { per_lane:
    125 v_cmp_class_f16 (a: f16, classes: u16) -> Flag = Flag(classes >> class(a) & 1 != 0);
    126 v_cmp_class_f32 (a: f32, classes: u32) -> Flag = Flag(classes >> class(a) & 1 != 0);
    127 v_cmp_class_f64 (a: f64, classes: u32) -> Flag = Flag(classes >> class(a) & 1 != 0);
};
