use std::f64::consts::{FRAC_1_SQRT_2, PI};

use super::float::{Float, round_float};
use super::*;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn one(scalar: Scalar) -> Shape {
    Shape { scalar, len: 1 }
}

/// Calls a function whose result has the type of its operands.
fn call(op: Std, shape: Shape, operands: &[u64]) -> (u64, u64) {
    let at = |index: usize| operands.get(index).copied().unwrap_or(0);
    match resolve(op, shape, &vec![shape; operands.len()]).unwrap() {
        Function::Each(function) => (function(at(0), at(1), at(2)), 0),
        Function::Pair(function, _) => function(at(0), at(1)),
        Function::Whole(_) => panic!("{op:?} takes vectors"),
    }
}

fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits()).collect()
}

fn whole(op: Std, len: usize, operands: &[&[u64]]) -> Vec<u64> {
    let shape = |len| Shape { scalar: Scalar::F64, len };
    let shapes: Vec<Shape> = operands.iter().map(|operand| shape(operand.len())).collect();
    let Some(Function::Whole(function)) = resolve(op, shape(len), &shapes) else { panic!("{op:?} takes scalars") };
    let mut result = vec![0; len];
    function(operands, &mut result);
    result
}

#[test]
fn every_instruction_without_memory_resolves_and_survives_extreme_values() {
    let scalars = [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64, Scalar::F16, Scalar::F32, Scalar::F64];
    for op in (0..256).filter_map(Std::from_u32) {
        let mut found = false;
        for (operand, result) in scalars.into_iter().flat_map(|a| scalars.map(|b| (a, b))) {
            let top = 1_u64 << (operand.bits() - 1);
            let values = [0, 1, top >> 1, top - 1, top, top - 1 + top];
            for function in (1..=3).filter_map(|arity| resolve(op, one(result), &vec![one(operand); arity])) {
                found = true;
                assert_eq!(matches!(function, Function::Pair(..)), writes_through_pointer(op));
                for (x, y) in values.into_iter().flat_map(|x| values.map(|y| (x, y))) {
                    let mut value = [0];
                    match function {
                        Function::Each(function) => value[0] = function(x, y, y),
                        Function::Pair(function, _) => value[0] = function(x, y).0,
                        Function::Whole(function) => function(&[&[x], &[y]], &mut value),
                    }
                    assert_eq!(value[0].unbounded_shr(result.bits()), 0, "{op:?} on {operand:?}");
                }
            }
        }
        let name = format!("{op:?}");
        assert_ne!(found, ["vload", "vstore", "printf", "prefetch"].iter().any(|start| name.starts_with(start)));
    }
}

#[test]
fn special_cases_are_those_of_the_specification() {
    let cases: &[(Std, &[f64], f64)] = &[
        (Std::sinpi, &[1.0], 0.0),
        (Std::sinpi, &[-3.0], -0.0),
        (Std::sinpi, &[1.5], -1.0),
        (Std::sinpi, &[1e300], 0.0),
        (Std::sinpi, &[INF], NAN),
        (Std::cospi, &[1.5], 0.0),
        (Std::cospi, &[-1.0], -1.0),
        (Std::cospi, &[INF], NAN),
        (Std::tanpi, &[1.0], -0.0),
        (Std::tanpi, &[-2.0], -0.0),
        (Std::tanpi, &[0.5], INF),
        (Std::tanpi, &[1.5], -INF),
        (Std::tanpi, &[-0.5], -INF),
        (Std::acospi, &[-1.0], 1.0),
        (Std::acosh, &[-1e10], NAN),
        (Std::atanpi, &[-INF], -0.5),
        (Std::atan2pi, &[INF, -INF], 0.75),
        (Std::exp10, &[-INF], 0.0),
        (Std::exp10, &[3.0], 1000.0),
        (Std::powr, &[-1.0, 2.0], NAN),
        (Std::powr, &[0.0, 0.0], NAN),
        (Std::powr, &[1.0, INF], NAN),
        (Std::powr, &[-0.0, -3.0], INF),
        (Std::logb, &[-0.0], -INF),
        (Std::logb, &[-10.0], 3.0),
        (Std::sign, &[NAN], 0.0),
        (Std::sign, &[-0.0], -0.0),
        (Std::fmax, &[NAN, 2.0], 2.0),
        (Std::fmin, &[2.0, NAN], 2.0),
        (Std::maxmag, &[-3.0, 2.0], -3.0),
        (Std::minmag, &[2.0, -2.0], -2.0),
        (Std::fdim, &[1.0, NAN], NAN),
        (Std::rint, &[2.5], 2.0),
        (Std::round, &[2.5], 3.0),
        (Std::nextafter, &[0.0, -1.0], -5e-324),
        (Std::nextafter, &[-INF, 0.0], f64::MIN),
        (Std::fract, &[-INF], -0.0),
        (Std::fract, &[-1e-300], 1.0_f64.next_down()),
        (Std::modf, &[-INF], -0.0),
        (Std::step, &[1.0, 1.0], 1.0),
        (Std::smoothstep, &[0.0, 4.0, 1.0], 0.15625),
        (Std::mix, &[2.0, 4.0, 0.25], 2.5),
        (Std::fclamp, &[NAN, 1.0, 2.0], 1.0),
        (Std::degrees, &[PI], 180.0),
    ];
    for &(op, operands, expected) in cases {
        let actual = f64::from_bits(call(op, one(Scalar::F64), &bits(operands)).0);
        assert_eq!(format!("{actual:?}"), format!("{expected:?}"), "{op:?}{operands:?}");
    }
}

#[test]
fn integer_operands_and_second_results() {
    let double = one(Scalar::F64);
    let rootn = |x: f64, n: i32| f64::from_bits(call(Std::rootn, double, &[x.to_bits(), u64::from(n as u32)]).0);
    assert_eq!((rootn(-8.0, 3), rootn(-0.0, -3), rootn(-0.0, -2)), (-2.0, -INF, INF));
    assert!(rootn(-8.0, 2).is_nan() && rootn(8.0, 0).is_nan());
    assert!(rootn(2_f64.powi(999), 3).to_bits().abs_diff(2_f64.powi(333).to_bits()) <= 1);
    assert_eq!(call(Std::remquo, double, &bits(&[-1001.0, 5.0])), (bits(&[-1.0])[0], u64::from(-72_i32 as u32)));
    assert_eq!(call(Std::lgamma_r, double, &bits(&[-2.0])), (INF.to_bits(), 0));
    assert_eq!(call(Std::frexp, one(Scalar::F16), &[1]), (0x3800, u64::from(-23_i32 as u32)));
    assert_eq!(call(Std::fract, one(Scalar::F16), &[0x8001]), (0x3BFF, 0xBC00));
}

#[test]
fn a_fused_multiply_add_rounds_once() {
    let a = 1.0 + 2_f32.powi(-12);
    let operands = [a, a, 2_f32.powi(-100)].map(|x| u64::from(x.to_bits()));
    assert_eq!(call(Std::fma, one(Scalar::F32), &operands).0, u64::from((a * a).next_up().to_bits()));
}

#[test]
fn integers_saturate_and_wrap_at_their_own_width() {
    let cases: &[(Std, Scalar, &[u64], u64)] = &[
        (Std::s_abs, Scalar::I8, &[0x80], 0x80),
        (Std::s_abs_diff, Scalar::I8, &[0x80, 0x7F], 0xFF),
        (Std::s_add_sat, Scalar::I8, &[0x80, 0xFF], 0x80),
        (Std::u_sub_sat, Scalar::I16, &[1, 2], 0),
        (Std::s_hadd, Scalar::I8, &[0xFF, 0], 0xFF),
        (Std::u_rhadd, Scalar::I64, &[u64::MAX, 0], 1 << 63),
        (Std::u_mad_sat, Scalar::I64, &[u64::MAX; 3], u64::MAX),
        (Std::u_mul_hi, Scalar::I64, &[u64::MAX; 2], u64::MAX - 1),
        (Std::s_mul_hi, Scalar::I64, &[u64::MAX, 1], u64::MAX),
        (Std::s_mad24, Scalar::I32, &[0xFFFF_FFFE, 3, 1], 0xFFFF_FFFB),
        (Std::s_clamp, Scalar::I8, &[0x80, 0xFE, 2], 0xFE),
        (Std::clz, Scalar::I16, &[1], 15),
        (Std::ctz, Scalar::I8, &[0], 8),
        (Std::rotate, Scalar::I8, &[0x81, 9], 3),
        (Std::rotate, Scalar::I64, &[5, 64], 5),
        (Std::select, Scalar::I32, &[10, 20, 1], 20),
        (Std::bitselect, Scalar::I8, &[0xAA, 0x55, 0x0F], 0xA5),
    ];
    for &(op, scalar, operands, expected) in cases {
        assert_eq!(call(op, one(scalar), operands).0, expected, "{op:?}");
    }
    let vector = Shape { scalar: Scalar::I32, len: 4 };
    assert_eq!([1, 1 << 31].map(|condition| call(Std::select, vector, &[10, 20, condition]).0), [10, 20]);
}

#[test]
fn vectors() {
    let huge = 2_f64.powi(1000);
    assert_eq!(whole(Std::length, 1, &[&bits(&[3.0 * huge, 4.0 * huge])]), bits(&[5.0 * huge]));
    assert_eq!(whole(Std::distance, 1, &[&bits(&[4.0, 5.0]), &bits(&[1.0, 1.0])]), bits(&[5.0]));
    assert_eq!(whole(Std::normalize, 2, &[&bits(&[0.0, -0.0])]), bits(&[0.0, -0.0]));
    assert_eq!(whole(Std::normalize, 2, &[&bits(&[-INF, 7.0])]), bits(&[-1.0, 0.0]));
    assert!(whole(Std::normalize, 2, &[&bits(&[f64::MAX; 2])])[0].abs_diff(FRAC_1_SQRT_2.to_bits()) <= 1);
    assert_eq!(whole(Std::cross, 3, &[&bits(&[1.0, 2.0, 3.0]), &bits(&[4.0, 5.0, 6.0])]), bits(&[-3.0, 6.0, -3.0]));
    assert_eq!(whole(Std::shuffle2, 4, &[&[10, 11], &[12, 13], &[3, 0, 6, 5]]), [13, 10, 12, 11]);
}

#[test]
fn core_remainders_take_their_own_signs() {
    let remainder = |op| match resolve_core(op, Scalar::F64) {
        Some(Function::Each(function)) => f64::from_bits(function((-5_f64).to_bits(), 3_f64.to_bits(), 0)),
        _ => NAN,
    };
    assert_eq!((remainder(Op::FRem), remainder(Op::FMod)), (-2.0, 1.0));
}

/// The results to nearest, toward zero, up and down.
fn in_each_mode(op: Op, from: Scalar, to: Scalar, value: u64) -> [u64; 4] {
    [0, 1, 2, 3].map(|mode| conversion(op, from, to, Rounding::from_mode(mode), true).unwrap()(value))
}

#[test]
fn conversions_round_and_saturate() {
    let to_half = |x: f64| in_each_mode(Op::FConvert, Scalar::F64, Scalar::F16, x.to_bits());
    assert_eq!(to_half(1e9), [0x7C00, 0x7BFF, 0x7C00, 0x7BFF]);
    assert_eq!(to_half(-1e-300), [0x8000, 0x8000, 0x8000, 0x8001]);
    assert_eq!(to_half((1.0 + 2_f64.powi(-11)).next_up()), [0x3C01, 0x3C00, 0x3C01, 0x3C00]);
    let to_char = |x: f64| in_each_mode(Op::ConvertFToS, Scalar::F64, Scalar::I8, x.to_bits());
    assert_eq!([to_char(-2.5), to_char(1e9), to_char(NAN)], [[0xFE, 0xFE, 0xFE, 0xFD], [0x7F; 4], [0; 4]]);
    let (below, above) = (0x5F7F_FFFF, 0x5F80_0000);
    assert_eq!(in_each_mode(Op::ConvertUToF, Scalar::I64, Scalar::F32, u64::MAX), [above, below, above, below]);
    assert_eq!(in_each_mode(Op::ConvertSToF, Scalar::I8, Scalar::F16, 0xFF), [0xBC00; 4]);
    let narrowed = |op, saturate| conversion(op, Scalar::I16, Scalar::I8, None, saturate).unwrap()(0xFE01);
    assert_eq!([narrowed(Op::SConvert, false), narrowed(Op::SConvert, true)], [1, 0x80]);
    assert_eq!([narrowed(Op::SatConvertSToU, false), narrowed(Op::SatConvertUToS, false)], [0, 0x7F]);
}

#[test]
fn rounding_agrees_with_the_processor() {
    for seed in 0..100_000_u64 {
        let value = f64::from_bits(seed.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let [nearest, _, up, down] = Rounding::MODES.map(|mode| Single::widen(round_float::<Single>(value, mode)));
        if !value.is_nan() {
            assert_eq!(nearest.to_bits(), f64::from(value as f32).to_bits());
            assert!(down <= value && value <= up && up as f32 <= (down as f32).next_up());
        }
    }
}
