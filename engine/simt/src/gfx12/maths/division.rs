//! The three helpers around which compilers build a correctly rounded division: one moves the operands away from the
//! ends of the range, one makes the last step and moves the quotient back, and one deals with the special values.

use super::{Real, scaled};

/// The power of two by which operands are moved, and the difference of exponents from which a quotient may overflow.
const fn limits<T: Real>() -> (i32, i32) {
    if T::BIAS == f64::BIAS { (128, 768) } else { (64, 96) }
}

/// `value` is one of the two operands. The flag says that only one of them is moved, and so the quotient is too.
pub fn scale_for_division<T: Real>(value: T, denominator: T, numerator: T) -> (T, bool) {
    let (shift, near_overflow) = limits::<T>();
    let is_tiny = |dividend: f64| (dividend / denominator.widen()).abs() < libm::scalbn(1.0, 1 - T::BIAS);
    let only = |operand: T, shift| (if value == operand { scaled(value, shift) } else { value }, true);
    if numerator.widen() == 0.0 || denominator.widen() == 0.0 {
        return (T::narrow(f64::NAN), false);
    }
    if numerator.exponent() - denominator.exponent() >= near_overflow {
        return only(denominator, shift);
    }
    match (is_tiny(1.0), is_tiny(numerator.widen())) {
        _ if denominator.exponent() == 0 => (scaled(value, shift), false),
        (true, true) => only(denominator, -shift),
        (true, false) => (scaled(value, -shift), false),
        (false, true) => only(numerator, shift),
        _ if numerator.exponent() <= T::FRACTION_BITS + 1 => (scaled(value, shift), false),
        _ => (value, false),
    }
}

/// A fused multiply-add that rounds once, after moving the quotient back.
pub fn finish_division<T: Real>(residue: T, reciprocal: T, quotient: T, was_moved: bool) -> T {
    let (sum, (shift, _)) = (residue.fused(reciprocal, quotient), limits::<T>());
    if !was_moved {
        return sum;
    }
    if quotient.exponent() > T::BIAS {
        return scaled(sum, shift);
    }
    // A sum that was itself rounded onto the middle between two denormals must go the way that it came from.
    let result = scaled(sum, -shift);
    let lost = residue.widen().mul_add(reciprocal.widen(), quotient.widen() - sum.widen());
    let half_step = libm::scalbn(1.0, shift - T::BIAS - T::FRACTION_BITS);
    let is_tie = (sum.widen() - scaled(result, shift).widen()).abs() == half_step;
    if is_tie && lost != 0.0 { scaled(sum.through(|sum| sum + half_step.copysign(lost)), -shift) } else { result }
}

pub fn fix_quotient<T: Real>(quotient: T, denominator: T, numerator: T) -> T {
    let (over, under) = (numerator.widen(), denominator.widen());
    if [over, under].iter().any(|operand| *operand == 0.0 || !operand.is_finite()) {
        return T::narrow(over / under);
    }
    let magnitude = match quotient.widen() {
        _ if numerator.exponent() - denominator.exponent() < -(T::BIAS + T::FRACTION_BITS) => 0.0,
        overflowed if overflowed.is_nan() => f64::INFINITY,
        quotient => quotient.abs(),
    };
    T::narrow(magnitude * over.signum() * under.signum())
}
