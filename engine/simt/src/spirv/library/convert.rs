//! Conversions between scalars, with every rounding mode and saturation.

use spirv::Op;

use super::Scalar;
use super::float::{Double, Float, Half, Rounding, Single, round, round_float};
use super::integer::{extend, saturate, wrap};

type Conversion = fn(u64) -> u64;

/// Evaluates `$body` with `$name` as the type of a floating-point scalar.
macro_rules! with_float {
    ($scalar:expr, $name:ident => $body:expr) => {
        with_float!($scalar, $name => $body, F16 Half, F32 Single, F64 Double)
    };
    ($scalar:expr, $name:ident => $body:expr, $($variant:ident $format:ty),+) => {
        match $scalar {
            $(Scalar::$variant => {
                type $name = $format;
                $body
            })+
            _ => None,
        }
    };
}

/// Evaluates `$body` with `$name` as the width of an integer scalar.
macro_rules! with_width {
    ($scalar:expr, $name:ident => $body:expr) => {
        with_width!($scalar, $name => $body, I8 8, I16 16, I32 32, I64 64)
    };
    ($scalar:expr, $name:ident => $body:expr, $($variant:ident $bits:literal),+) => {
        match $scalar {
            $(Scalar::$variant => {
                const $name: u32 = $bits;
                $body
            })+
            _ => None,
        }
    };
}

/// Picks the instance of a generic function whose last parameter is the rounding mode.
macro_rules! by_mode {
    ($rounding:expr, $function:ident, $($parameter:tt),+) => {{
        let instances: [Conversion; 4] = [
            $function::<$($parameter),+, 0>,
            $function::<$($parameter),+, 1>,
            $function::<$($parameter),+, 2>,
            $function::<$($parameter),+, 3>,
        ];
        Some(instances[$rounding as usize])
    }};
}

/// With no `rounding`, a conversion to an integer truncates and one to a float rounds to nearest.
///
/// A float outside an integer's range has no defined result unless it saturates. GPUs saturate either way, so we do.
pub fn conversion(op: Op, from: Scalar, to: Scalar, rounding: Option<Rounding>, saturate: bool) -> Option<Conversion> {
    let to_int = rounding.unwrap_or(Rounding::TowardZero);
    let to_float = rounding.unwrap_or(Rounding::NearestEven);
    match op {
        Op::ConvertFToS => with_float!(from, F => with_width!(to, N => by_mode!(to_int, float_to_int, F, N, true))),
        Op::ConvertFToU => with_float!(from, F => with_width!(to, N => by_mode!(to_int, float_to_int, F, N, false))),
        Op::ConvertSToF => with_width!(from, N => with_float!(to, F => by_mode!(to_float, int_to_float, F, N, true))),
        Op::ConvertUToF => with_width!(from, N => with_float!(to, F => by_mode!(to_float, int_to_float, F, N, false))),
        Op::FConvert => with_float!(from, F => with_float!(to, G => by_mode!(to_float, float_to_float, F, G))),
        _ => with_width!(from, M => with_width!(to, N => int_to_int::<M, N>(op, saturate))),
    }
}

fn float_to_int<F: Float, const BITS: u32, const SIGNED: bool, const MODE: usize>(bits: u64) -> u64 {
    let value = match Rounding::MODES[MODE] {
        Rounding::TowardZero => F::widen(bits),
        rounding => rounding.to_integer(F::widen(bits)),
    };
    // A cast truncates, saturates and makes 0 of NaN.
    saturate::<BITS>(if SIGNED { (value as i64).into() } else { (value as u64).into() }, SIGNED)
}

fn int_to_float<F: Float, const BITS: u32, const SIGNED: bool, const MODE: usize>(bits: u64) -> u64 {
    let value = extend::<BITS>(bits, SIGNED);
    match Rounding::MODES[MODE] {
        Rounding::NearestEven if BITS <= 32 => F::narrow(value as i64 as f64),
        rounding => round::<F>(value < 0, value.unsigned_abs() as u64, 0, rounding),
    }
}

fn float_to_float<F: Float, G: Float, const MODE: usize>(bits: u64) -> u64 {
    match Rounding::MODES[MODE] {
        Rounding::NearestEven => G::narrow(F::widen(bits)),
        rounding => round_float::<G>(F::widen(bits), rounding),
    }
}

fn int_to_int<const FROM: u32, const TO: u32>(op: Op, saturated: bool) -> Option<Conversion> {
    Some(match op {
        Op::UConvert if saturated => |x| saturate::<TO>(x.into(), false),
        Op::SConvert if saturated => |x| saturate::<TO>(extend::<FROM>(x, true), true),
        Op::UConvert => |x| wrap::<TO>(x.into()),
        Op::SConvert => |x| wrap::<TO>(extend::<FROM>(x, true)),
        Op::SatConvertSToU => |x| saturate::<TO>(extend::<FROM>(x, true), false),
        Op::SatConvertUToS => |x| saturate::<TO>(x.into(), true),
        _ => return None,
    })
}
