//! What the core instructions do to one scalar. Column loops, constants, atomics and reductions all take it from here.

use std::ops::{Add, Div, Mul, Neg, Sub};

use half::f16;
use lanescope_spirv::Op;

use crate::columns::{low_bits, sign_extend};

/// Receives a function as its own type, so that it can be inlined into a loop.
pub trait Sink: Sized {
    type Output;
    fn take<const N: usize>(self, function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static) -> Option<Self::Output>;

    /// For a function that is too slow to be worth computing in idle lanes.
    fn take_costly<const N: usize>(
        self,
        function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Option<Self::Output> {
        self.take(function)
    }
}

/// Operands that the function lacks are ignored.
pub type Boxed = Box<dyn Fn([u64; 3]) -> u64 + Send + Sync>;

struct Boxer;

impl Sink for Boxer {
    type Output = Boxed;
    fn take<const N: usize>(self, function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static) -> Option<Boxed> {
        Some(Box::new(move |values| function(std::array::from_fn(|index| values[index]))))
    }
}

pub fn boxed(op: Op, from: u32, to: u32) -> Option<Boxed> {
    lanewise(op, from, to, Boxer)
}

/// `from` and `to` are the widths of the first operand and the result. The atomic instructions stand for minimum and
/// maximum, which have no plain ones. Division by zero gives zero, and a shift counts modulo the width.
pub fn lanewise<S: Sink>(op: Op, from: u32, to: u32, sink: S) -> Option<S::Output> {
    let (mask, sign) = (low_bits(to), 1 << (from - 1));
    let signed = move |value| sign_extend(value, from);
    let count = move |shift: u64| shift & u64::from(from.next_power_of_two() - 1);
    // Narrow operands cannot overflow a difference, and its sign vectorises where a 64-bit comparison does not.
    let narrow = from < 64;
    let below = move |a: u64, b: u64| if narrow { a.wrapping_sub(b) >> 63 } else { u64::from(a < b) };
    match op {
        Op::IAdd => sink.take(move |[a, b]| a.wrapping_add(b) & mask),
        Op::ISub => sink.take(move |[a, b]| a.wrapping_sub(b) & mask),
        Op::IMul if to <= 32 => sink.take(move |[a, b]| (u64::from(a as u32) * u64::from(b as u32)) & mask),
        Op::IMul => sink.take(move |[a, b]| a.wrapping_mul(b) & mask),
        Op::SNegate => sink.take(move |[a]| a.wrapping_neg() & mask),
        Op::UDiv => sink.take_costly(|[a, b]| a.checked_div(b).unwrap_or(0)),
        Op::UMod => sink.take_costly(|[a, b]| a.checked_rem(b).unwrap_or(0)),
        Op::SDiv => sink.take_costly(
            move |[a, b]| if signed(b) == 0 { 0 } else { signed(a).wrapping_div(signed(b)) as u64 & mask },
        ),
        Op::SRem => sink.take_costly(move |[a, b]| signed(a).checked_rem(signed(b)).unwrap_or(0) as u64 & mask),
        Op::SMod => sink.take_costly(move |[a, b]| modulo(signed(a), signed(b)) as u64 & mask),
        Op::ShiftLeftLogical => sink.take(move |[a, b]| a << count(b) & mask),
        Op::ShiftRightLogical => sink.take(move |[a, b]| a >> count(b)),
        Op::ShiftRightArithmetic => sink.take(move |[a, b]| (signed(a) >> count(b)) as u64 & mask),
        Op::BitwiseAnd | Op::LogicalAnd => sink.take(|[a, b]| a & b),
        Op::BitwiseOr | Op::LogicalOr => sink.take(|[a, b]| a | b),
        Op::BitwiseXor | Op::LogicalNotEqual => sink.take(|[a, b]| a ^ b),
        Op::Not | Op::LogicalNot => sink.take(move |[a]| !a & mask),
        Op::IEqual | Op::LogicalEqual | Op::PtrEqual => sink.take(|[a, b]| u64::from(a == b)),
        Op::INotEqual | Op::PtrNotEqual => sink.take(|[a, b]| u64::from(a != b)),
        Op::ULessThan => sink.take(move |[a, b]| below(a, b)),
        Op::UGreaterThan => sink.take(move |[a, b]| below(b, a)),
        Op::ULessThanEqual => sink.take(move |[a, b]| below(b, a) ^ 1),
        Op::UGreaterThanEqual => sink.take(move |[a, b]| below(a, b) ^ 1),
        Op::SLessThan => sink.take(move |[a, b]| below(a ^ sign, b ^ sign)),
        Op::SGreaterThan => sink.take(move |[a, b]| below(b ^ sign, a ^ sign)),
        Op::SLessThanEqual => sink.take(move |[a, b]| below(b ^ sign, a ^ sign) ^ 1),
        Op::SGreaterThanEqual => sink.take(move |[a, b]| below(a ^ sign, b ^ sign) ^ 1),
        Op::AtomicUMin => sink.take(|[a, b]| a.min(b)),
        Op::AtomicUMax => sink.take(|[a, b]| a.max(b)),
        Op::AtomicSMin => sink.take(move |[a, b]| (a ^ sign).min(b ^ sign) ^ sign),
        Op::AtomicSMax => sink.take(move |[a, b]| (a ^ sign).max(b ^ sign) ^ sign),
        Op::Select => sink.take(|[condition, a, b]| if condition == 0 { b } else { a }),
        Op::UConvert | Op::ConvertPtrToU | Op::ConvertUToPtr => sink.take(move |[a]| a & mask),
        Op::SConvert => sink.take(move |[a]| signed(a) as u64 & mask),
        Op::FNegate => sink.take(move |[a]| a ^ sign),
        Op::ConvertBF16ToFINTEL => sink.take(|[a]| a << 16),
        Op::ConvertFToBF16INTEL => sink.take(|[a]| half::bf16::from_f32(f32::get(a)).to_bits().into()),
        _ => match from {
            16 => real::<f16, S>(op, sink),
            32 => real::<f32, S>(op, sink),
            64 => real::<f64, S>(op, sink),
            _ => None,
        },
    }
}

/// A division or remainder whose second operand is the constant `divisor`, if shifts can do it. They vectorise.
pub fn divide_by<S: Sink>(op: Op, bits: u32, divisor: u64, sink: S) -> Option<S::Output> {
    let (mask, shift) = (low_bits(bits), divisor.trailing_zeros());
    (divisor.is_power_of_two() && shift < bits - 1).then_some(())?;
    // A signed division rounds toward zero, so it works on the magnitude.
    let signed = move |value: u64, part: u64, shift: u32| {
        let negative = (value >> (bits - 1) & 1).wrapping_neg();
        let magnitude = (value ^ negative).wrapping_sub(negative) & part;
        (magnitude >> shift ^ negative).wrapping_sub(negative) & mask
    };
    match op {
        Op::UDiv => sink.take(move |[a, _]| a >> shift),
        Op::UMod => sink.take(move |[a, _]| a & (divisor - 1)),
        Op::SDiv => sink.take(move |[a, _]| signed(a, mask, shift)),
        Op::SRem => sink.take(move |[a, _]| signed(a, divisor - 1, 0)),
        _ => None,
    }
}

/// The remainder with the sign of the divisor.
fn modulo(dividend: i64, divisor: i64) -> i64 {
    let remainder = dividend.checked_rem(divisor).unwrap_or(0);
    if remainder != 0 && (remainder < 0) != (divisor < 0) { remainder + divisor } else { remainder }
}

fn real<T: Real, S: Sink>(op: Op, sink: S) -> Option<S::Output> {
    /// An unordered comparison is the opposite of an ordered one.
    fn compare<T: Real, S: Sink>(
        sink: S,
        opposite: bool,
        test: impl Fn(T, T) -> bool + Send + Sync + 'static,
    ) -> Option<S::Output> {
        sink.take(move |[a, b]| u64::from(test(T::get(a), T::get(b)) != opposite))
    }
    let is_nan = |value: u64| T::get(value).partial_cmp(&T::get(value)).is_none();
    match op {
        Op::FAdd => sink.take(|[a, b]| (T::get(a) + T::get(b)).put()),
        Op::FSub => sink.take(|[a, b]| (T::get(a) - T::get(b)).put()),
        Op::FMul | Op::VectorTimesScalar => sink.take(|[a, b]| (T::get(a) * T::get(b)).put()),
        Op::FDiv => sink.take(|[a, b]| (T::get(a) / T::get(b)).put()),
        Op::AtomicFMinEXT => sink.take(move |[a, b]| if T::get(b) < T::get(a) || is_nan(a) { b } else { a }),
        Op::AtomicFMaxEXT => sink.take(move |[a, b]| if T::get(b) > T::get(a) || is_nan(a) { b } else { a }),
        Op::FOrdEqual | Op::FUnordNotEqual => compare(sink, op != Op::FOrdEqual, |a: T, b| a == b),
        Op::FOrdNotEqual | Op::FUnordEqual => {
            compare(sink, op != Op::FOrdNotEqual, |a: T, b| a.partial_cmp(&b).is_some_and(|order| order.is_ne()))
        }
        Op::FOrdLessThan | Op::FUnordGreaterThanEqual => compare(sink, op != Op::FOrdLessThan, |a: T, b| a < b),
        Op::FOrdGreaterThan | Op::FUnordLessThanEqual => compare(sink, op != Op::FOrdGreaterThan, |a: T, b| a > b),
        Op::FOrdLessThanEqual | Op::FUnordGreaterThan => compare(sink, op != Op::FOrdLessThanEqual, |a: T, b| a <= b),
        Op::FOrdGreaterThanEqual | Op::FUnordLessThan => {
            compare(sink, op != Op::FOrdGreaterThanEqual, |a: T, b| a >= b)
        }
        _ => None,
    }
}

/// A floating-point type, as it is kept in a column.
pub trait Real:
    Copy + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg + 'static
{
    fn get(bits: u64) -> Self;
    fn put(self) -> u64;
}

macro_rules! real {
    ($($float:ty: $bits:ty),*) => {$(
        impl Real for $float {
            #[inline(always)]
            fn get(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }

            #[inline(always)]
            fn put(self) -> u64 {
                self.to_bits() as u64
            }
        }
    )*};
}

real!(f16: u16, f32: u32, f64: u64);
