//! Functions that C's library lacks, or for which OpenCL asks other results in special cases.

use std::cmp::Ordering;
use std::f64::consts::PI;

use super::float::Float;

/// The sine of `PI * turns`, for `turns` in `0..=0.5`.
fn quadrant_sine(turns: f64) -> f64 {
    if turns <= 0.25 { libm::sin(PI * turns) } else { libm::cos(PI * (0.5 - turns)) }
}

// Both reduce the argument exactly before they multiply it by pi.
pub fn sinpi(x: f64) -> f64 {
    let turns = x.abs() % 2.0;
    let within = turns % 1.0;
    let magnitude = quadrant_sine(if within > 0.5 { 1.0 - within } else { within });
    x.signum() * if turns > 1.0 { -magnitude } else { magnitude }
}

pub fn cospi(x: f64) -> f64 {
    let turns = x.abs() % 2.0;
    let turns = if turns > 1.0 { 2.0 - turns } else { turns };
    match turns {
        ..=0.25 => libm::cos(PI * turns),
        ..=0.5 => quadrant_sine(0.5 - turns),
        _ => -quadrant_sine(turns - 0.5),
    }
}

/// `FP_ILOGBNAN` is `INT_MAX` in the OpenCL C headers.
pub fn ilogb(x: f64) -> i32 {
    if x.is_nan() { i32::MAX } else { libm::ilogb(x) }
}

pub fn logb(x: f64) -> f64 {
    match x {
        0.0 => f64::NEG_INFINITY,
        _ if x.is_finite() => libm::ilogb(x).into(),
        _ => x.abs(),
    }
}

pub fn sign(x: f64) -> f64 {
    match x {
        0.0 => x,
        _ if x.is_nan() => 0.0,
        _ => x.signum(),
    }
}

// Unlike `f64::max` and `f64::min`, these say which zero they return.
pub fn fmax(x: f64, y: f64) -> f64 {
    if x < y || x.is_nan() { y } else { x }
}

pub fn fmin(x: f64, y: f64) -> f64 {
    if y < x || x.is_nan() { y } else { x }
}

/// The smaller and the larger, if their magnitudes differ.
pub fn by_magnitude(x: f64, y: f64) -> Option<(f64, f64)> {
    match x.abs().partial_cmp(&y.abs())? {
        Ordering::Less => Some((x, y)),
        Ordering::Greater => Some((y, x)),
        Ordering::Equal => None,
    }
}

pub fn nextafter<F: Float>(from: u64, toward: u64) -> u64 {
    let x = F::widen(from);
    match x.partial_cmp(&F::widen(toward)) {
        None => F::QUIET_NAN,
        Some(Ordering::Equal) => toward,
        Some(_) if x == 0.0 => toward & F::SIGN | 1,
        Some(order) if order.is_lt() == (x > 0.0) => from + 1,
        Some(_) => from - 1,
    }
}

pub fn powr(x: f64, y: f64) -> f64 {
    let indeterminate = (y == 0.0 && (x == 0.0 || x.is_infinite())) || (x == 1.0 && y.is_infinite());
    if x < 0.0 || x.is_nan() || y.is_nan() || indeterminate { f64::NAN } else { libm::pow(x.abs(), y) }
}

pub fn rootn(x: f64, n: i32) -> f64 {
    let odd = n % 2 != 0;
    if n == 0 || (x < 0.0 && !odd) {
        return f64::NAN;
    }
    let n = f64::from(n);
    let mut root = libm::pow(x.abs(), n.recip());
    if root.is_normal() {
        // The rounding of 1/n alone can cost a hundred ulp.
        let lost = (-n.recip()).mul_add(n, 1.0) / n;
        root = root.mul_add(lost * libm::log(x.abs()), root);
    }
    if odd { root.copysign(x) } else { root }
}

/// The fraction, which is always below 1, and the floor.
pub fn fract<F: Float>(bits: u64) -> (u64, u64) {
    let x = F::widen(bits);
    let fraction = match x {
        _ if x.is_nan() => bits,
        _ if x == 0.0 || x.is_infinite() => bits & F::SIGN,
        _ => F::narrow(x - x.floor()).min(F::narrow(1.0) - 1),
    };
    (fraction, F::narrow(x.floor()))
}

/// The sign is 0 at the poles.
pub fn lgamma_r(x: f64) -> (f64, i32) {
    let (value, sign) = libm::lgamma_r(x);
    (value, if x <= 0.0 && x == x.floor() { 0 } else { sign })
}

/// The quotient keeps its sign and its low seven bits.
pub fn remquo(x: f64, y: f64) -> (f64, i32) {
    let (remainder, quotient) = libm::remquo(x, y);
    (remainder, quotient % 128)
}

/// The remainder that has the sign of the divisor.
pub fn modulo(x: f64, y: f64) -> f64 {
    let remainder = libm::fmod(x, y);
    if remainder != 0.0 && (remainder < 0.0) != (y < 0.0) { remainder + y } else { remainder.copysign(y) }
}
