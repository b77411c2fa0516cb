//! The processor's own arithmetic is the oracle.

use half::{bf16, f16};
use proptest::prelude::*;

use super::*;
use crate::scalar::{Number, Scalar};
use crate::text;

#[test]
fn operands_are_promoted_and_converted_as_in_c() {
    Gpu::new().expect(&[
        ("-1 < 1u", "false"),
        ("-1L < 1u", "true"),
        ("-1L < 1ul", "false"),
        ("(uchar)200 + (uchar)100", "300"),
        ("~(uchar)0", "-1"),
        ("-1u", "4294967295"),
        ("-7 / 2", "-3"),
        ("-7 % 2", "-1"),
        ("-8 >> 1u", "-4"),
        ("1 << 31L", "-2147483648"),
        ("1 ? -1 : 1u", "4294967295"),
        ("16777217 == 16777216.f", "true"),
        ("0.1f + 0.2f", "0.3"),
        ("0.1 + 0.2", "0.30000000000000004"),
        ("0.1f == 0.1", "false"),
        ("2048.h + 1.h", "2048"),
        ("(half)2049.0000001", "2050"),
        ("(int)-2.9", "-2"),
        ("(bool)0.5", "true"),
        ("-0.0", "-0"),
        ("1.0 / 0", "inf"),
        ("0.0 / 0 != 0.0 / 0", "true"),
        ("fmax(0.0 / 0, 2)", "2"),
        ("fmax(1, 2) / 4", "0.5"),
        ("fabs(-2147483647 - 1)", "2147483648"),
        ("sizeof fmax(1.f, 2)", "4"),
        ("isnan(0.f / 0)", "true"),
    ]);
}

#[test]
fn what_c_leaves_undefined_has_no_value() {
    let gpu = Gpu::new();
    for text in ["1 / 0", "1 % 0", "1 << 32", "1 >> -1", "(int)3e9", "(unsigned)-1.0", "(long)(0.0 / 0)"] {
        assert!(gpu.run(text).lane(Lane(0)).unavailable(&gpu.reader()).is_some(), "{text}");
    }
}

#[test]
fn vectors_follow_opencl() {
    Gpu::new().expect(&[
        ("(float4)(1, 2, 3, 4).wzy", "{4, 3, 2}"),
        ("((int4)(1, 2, 3, 4)).hi * 2", "{6, 8}"),
        ("((int4)((int2)(1, 2), 3, 4)).odd", "{2, 4}"),
        ("((int8)7).s7", "7"),
        ("(int2)(1, 5) < 3", "{-1, 0}"),
        ("(uchar2)(200, 1) + (uchar2)100", "{44, 101}"),
        ("sizeof(float3)", "16"),
        ("((int3 *)0x1000)[1]", "{104, 105, 106}"),
        ("(*(int2 *)0x1000)[2]", "<index 2 is out of range: the size is 2>"),
    ]);
}

#[test]
fn every_small_float_reads_back_from_its_text() {
    for bits in 0..=u16::MAX {
        let shown = |scalar| text::number(scalar, &bits.to_le_bytes(), false).parse::<f32>().unwrap();
        let (half, brain) = (f16::from_f32(shown(Scalar::Half)), bf16::from_f32(shown(Scalar::BFloat)));
        assert!(half.to_bits() == bits || half.is_nan() && f16::from_bits(bits).is_nan(), "{bits:#x}");
        assert!(brain.to_bits() == bits || brain.is_nan() && bf16::from_bits(bits).is_nan(), "{bits:#x}");
    }
}

/// Compares every operator on operands of two C types with the same on the type that C converts them to.
macro_rules! integer_properties {
    ($($test:ident: $a:ty as $a_name:literal, $b:ty as $b_name:literal => $common:ty;)*) => {
        proptest! {$(
            #[test]
            fn $test(a in edgy::<$a>([0, 1, <$a>::MIN, <$a>::MAX]), b in edgy::<$b>([0, !0, <$b>::MIN, <$b>::MAX])) {
                let (gpu, x, y) = (Gpu::new(), a as $common, b as $common);
                let divided = |divide: fn($common, $common) -> $common| match y {
                    0 => "<division by zero>".to_owned(),
                    _ => divide(x, y).to_string(),
                };
                for (operator, expected) in [
                    ("+", x.wrapping_add(y).to_string()),
                    ("-", x.wrapping_sub(y).to_string()),
                    ("*", x.wrapping_mul(y).to_string()),
                    ("/", divided(<$common>::wrapping_div)),
                    ("%", divided(<$common>::wrapping_rem)),
                    ("&", (x & y).to_string()),
                    ("^", (x ^ y).to_string()),
                    ("<", (x < y).to_string()),
                    (">=", (x >= y).to_string()),
                    ("==", (x == y).to_string()),
                ] {
                    let text = format!("({}){a:#x} {operator} ({}){b:#x}", $a_name, $b_name);
                    prop_assert_eq!(gpu.show(&text), expected, "{}", text);
                }
            }
        )*}
    };
}

fn edgy<T: Arbitrary + Clone + 'static>(edges: [T; 4]) -> impl Strategy<Value = T> {
    prop_oneof![any::<T>(), prop::sample::select(edges.to_vec())]
}

integer_properties! {
    small_integers_become_int: i8 as "signed char", u16 as "ushort" => i32;
    ints_wrap: i32 as "int", i32 as "int" => i32;
    unsigned_wins_at_one_size: i32 as "int", u32 as "unsigned" => u32;
    the_wider_type_wins: u32 as "uint32_t", i64 as "long long" => i64;
    size_t_wins: i16 as "short", u64 as "size_t" => u64;
}

proptest! {
    #[test]
    fn floats_round_once(a in any::<f32>(), b in any::<f32>()) {
        let gpu = Gpu::new();
        for (operator, expected) in [("+", a + b), ("-", a - b), ("*", a * b), ("/", a / b)] {
            let shown: f32 = gpu.show(&format!("{a:e}f {operator} {b:e}f")).parse().unwrap();
            prop_assert!(shown.to_bits() == expected.to_bits() || shown.is_nan() && expected.is_nan());
        }
    }

    #[test]
    fn a_double_survives_its_text_and_the_x87s_format(value in any::<f64>()) {
        prop_assert_eq!(Gpu::new().show(&format!("{value:e}")).parse::<f64>().unwrap().to_bits(), value.to_bits());
        prop_assert_eq!(Scalar::Extended.convert(Number::Float(value)).as_f64().to_bits(), value.to_bits());
    }

    #[test]
    fn a_shift_has_the_type_of_its_left_side(value in any::<i32>(), count in 0..32_u32) {
        let gpu = Gpu::new();
        prop_assert_eq!(gpu.show(&format!("(int){value:#x} >> {count}ul")), (value >> count).to_string());
        prop_assert_eq!(gpu.show(&format!("{value:#x}u << {count}l")), ((value as u32) << count).to_string());
    }
}
