//! The table of floating-point functions. The `half_` and `native_` ones are as exact as the others.

use std::f64::consts::PI;

use spirv::{Op, OpenclStd100Op as Std};

use super::float::Float;
use super::{Function, Scalar, special, vector};

/// The function and the number of its operands.
pub fn function<F: Float>(op: Std) -> Option<(usize, Function)> {
    let each = |arity, function: Option<Each>| function.map(|function| (arity, Function::Each(function)));
    each(1, unary::<F>(op))
        .or_else(|| each(2, binary::<F>(op)))
        .or_else(|| each(3, ternary::<F>(op)))
        .or_else(|| pair::<F>(op))
        .or_else(|| vector::geometric::<F>(op))
}

type Each = fn(u64, u64, u64) -> u64;

fn unary<F: Float>(op: Std) -> Option<Each> {
    macro_rules! real {
        ($function:expr) => {
            |x, _, _| {
                let function: fn(f64) -> f64 = $function;
                F::narrow(function(F::widen(x)))
            }
        };
    }
    Some(match op {
        Std::acos => real!(libm::acos),
        Std::acosh => real!(|x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
        Std::acospi => real!(|x| libm::acos(x) / PI),
        Std::asin => real!(libm::asin),
        Std::asinh => real!(libm::asinh),
        Std::asinpi => real!(|x| libm::asin(x) / PI),
        Std::atan => real!(libm::atan),
        Std::atanh => real!(libm::atanh),
        Std::atanpi => real!(|x| libm::atan(x) / PI),
        Std::cbrt => real!(libm::cbrt),
        Std::ceil => real!(f64::ceil),
        Std::cos | Std::half_cos | Std::native_cos => real!(libm::cos),
        Std::cosh => real!(libm::cosh),
        Std::cospi => real!(special::cospi),
        Std::degrees => real!(f64::to_degrees),
        Std::erf => real!(libm::erf),
        Std::erfc => real!(libm::erfc),
        Std::exp | Std::half_exp | Std::native_exp => real!(libm::exp),
        Std::exp2 | Std::half_exp2 | Std::native_exp2 => real!(libm::exp2),
        Std::exp10 | Std::half_exp10 | Std::native_exp10 => real!(|x| libm::pow(10.0, x)),
        Std::expm1 => real!(libm::expm1),
        Std::fabs => |x, _, _| x & !F::SIGN,
        Std::floor => real!(f64::floor),
        Std::ilogb => |x, _, _| from_int(special::ilogb(F::widen(x))),
        Std::lgamma => real!(libm::lgamma),
        Std::log | Std::half_log | Std::native_log => real!(libm::log),
        Std::log2 | Std::half_log2 | Std::native_log2 => real!(libm::log2),
        Std::log10 | Std::half_log10 | Std::native_log10 => real!(libm::log10),
        Std::log1p => real!(libm::log1p),
        Std::logb => real!(special::logb),
        Std::nan => |code, _, _| F::QUIET_NAN | code & (F::SMALLEST_NORMAL - 1),
        Std::radians => real!(f64::to_radians),
        Std::half_recip | Std::native_recip => real!(f64::recip),
        Std::rint => real!(f64::round_ties_even),
        Std::round => real!(f64::round),
        Std::rsqrt | Std::half_rsqrt | Std::native_rsqrt => real!(|x| x.sqrt().recip()),
        Std::sign => real!(special::sign),
        Std::sin | Std::half_sin | Std::native_sin => real!(libm::sin),
        Std::sinh => real!(libm::sinh),
        Std::sinpi => real!(special::sinpi),
        Std::sqrt | Std::half_sqrt | Std::native_sqrt => real!(f64::sqrt),
        Std::tan | Std::half_tan | Std::native_tan => real!(libm::tan),
        Std::tanh => real!(libm::tanh),
        Std::tanpi => real!(|x| special::sinpi(x) / special::cospi(x)),
        Std::tgamma => real!(libm::tgamma),
        Std::trunc => real!(f64::trunc),
        _ => return None,
    })
}

fn binary<F: Float>(op: Std) -> Option<Each> {
    macro_rules! real {
        ($function:expr) => {
            |x, y, _| {
                let function: fn(f64, f64) -> f64 = $function;
                F::narrow(function(F::widen(x), F::widen(y)))
            }
        };
    }
    Some(match op {
        Std::atan2 => real!(libm::atan2),
        Std::atan2pi => real!(|y, x| libm::atan2(y, x) / PI),
        Std::copysign => |x, y, _| x & !F::SIGN | y & F::SIGN,
        Std::half_divide | Std::native_divide => real!(|x, y| x / y),
        Std::fdim => real!(libm::fdim),
        Std::fmax | Std::fmax_common => real!(special::fmax),
        Std::fmin | Std::fmin_common => real!(special::fmin),
        Std::fmod => real!(libm::fmod),
        Std::hypot => real!(libm::hypot),
        Std::ldexp => |x, n, _| F::narrow(libm::ldexp(F::widen(x), n as i32)),
        Std::maxmag => real!(|x, y| special::by_magnitude(x, y).map_or(special::fmax(x, y), |(_, larger)| larger)),
        Std::minmag => real!(|x, y| special::by_magnitude(x, y).map_or(special::fmin(x, y), |(smaller, _)| smaller)),
        Std::nextafter => |x, y, _| special::nextafter::<F>(x, y),
        Std::pow => real!(libm::pow),
        Std::pown => |x, n, _| F::narrow(libm::pow(F::widen(x), (n as i32).into())),
        Std::powr | Std::half_powr | Std::native_powr => real!(special::powr),
        Std::remainder => real!(libm::remainder),
        Std::rootn => |x, n, _| F::narrow(special::rootn(F::widen(x), n as i32)),
        Std::step => real!(|edge, x| if x < edge { 0.0 } else { 1.0 }),
        _ => return None,
    })
}

fn ternary<F: Float>(op: Std) -> Option<Each> {
    Some(match op {
        Std::fma | Std::mad => F::fused,
        Std::fclamp => {
            |x, low, high| F::narrow(special::fmin(special::fmax(F::widen(x), F::widen(low)), F::widen(high)))
        }
        Std::mix => |x, y, a| F::narrow(F::widen(x) + (F::widen(y) - F::widen(x)) * F::widen(a)),
        Std::smoothstep => |low, high, x| {
            let t = ((F::widen(x) - F::widen(low)) / (F::widen(high) - F::widen(low))).clamp(0.0, 1.0);
            F::narrow(t * t * (3.0 - 2.0 * t))
        },
        _ => return None,
    })
}

fn pair<F: Float>(op: Std) -> Option<(usize, Function)> {
    let float = Scalar::float(F::BITS)?;
    Some(match op {
        Std::fract => (1, Function::Pair(|x, _| special::fract::<F>(x), float)),
        Std::modf => (1, Function::Pair(|x, _| two_floats::<F>(libm::modf(F::widen(x))), float)),
        Std::sincos => (1, Function::Pair(|x, _| two_floats::<F>(libm::sincos(F::widen(x))), float)),
        Std::frexp => (1, Function::Pair(|x, _| with_int::<F>(libm::frexp(F::widen(x))), Scalar::I32)),
        Std::lgamma_r => (1, Function::Pair(|x, _| with_int::<F>(special::lgamma_r(F::widen(x))), Scalar::I32)),
        Std::remquo => {
            (2, Function::Pair(|x, y| with_int::<F>(special::remquo(F::widen(x), F::widen(y))), Scalar::I32))
        }
        _ => return None,
    })
}

fn two_floats<F: Float>((first, second): (f64, f64)) -> (u64, u64) {
    (F::narrow(first), F::narrow(second))
}

fn with_int<F: Float>((first, second): (f64, i32)) -> (u64, u64) {
    (F::narrow(first), from_int(second))
}

fn from_int(value: i32) -> u64 {
    value.cast_unsigned().into()
}

pub fn core<F: Float>(op: Op) -> Option<Function> {
    Some(Function::Each(match op {
        Op::FRem => binary::<F>(Std::fmod)?,
        Op::FMod => |x, y, _| F::narrow(special::modulo(F::widen(x), F::widen(y))),
        Op::IsNan => |x, _, _| (x & !F::SIGN > F::INFINITY).into(),
        Op::IsInf => |x, _, _| (x & !F::SIGN == F::INFINITY).into(),
        Op::IsFinite => |x, _, _| (x & !F::SIGN < F::INFINITY).into(),
        Op::IsNormal => |x, _, _| (F::SMALLEST_NORMAL..F::INFINITY).contains(&(x & !F::SIGN)).into(),
        Op::SignBitSet => |x, _, _| (x & F::SIGN != 0).into(),
        Op::LessOrGreater => |x, y, _| F::widen(x).partial_cmp(&F::widen(y)).is_some_and(|order| order.is_ne()).into(),
        Op::Ordered => |x, y, _| F::widen(x).partial_cmp(&F::widen(y)).is_some().into(),
        Op::Unordered => |x, y, _| F::widen(x).partial_cmp(&F::widen(y)).is_none().into(),
        Op::Dot => return Some(Function::Whole(vector::dot::<F>)),
        _ => return None,
    }))
}
