//! Floating point. Where hardware only estimates, the result here is the correctly rounded one.

use std::f64::consts::TAU;

use half::f16;

use crate::gfx12::value::Value;

pub trait Real: Value + PartialOrd {
    const FRACTION_BITS: i32;
    const BIAS: i32;
    fn widen(self) -> f64;
    fn narrow(value: f64) -> Self;
    fn fused(self, factor: Self, addend: Self) -> Self;

    #[inline]
    fn through(self, function: impl Fn(f64) -> f64) -> Self {
        Self::narrow(function(self.widen()))
    }

    /// As it is stored, with its bias.
    fn exponent(self) -> i32 {
        (self.pack() >> Self::FRACTION_BITS) as i32 & (2 * Self::BIAS + 1)
    }
}

impl Real for f16 {
    const FRACTION_BITS: i32 = 10;
    const BIAS: i32 = 15;

    fn widen(self) -> f64 {
        self.to_f64()
    }

    /// Goes through a float that is rounded to odd, as rounding twice to nearest would be wrong.
    fn narrow(value: f64) -> Self {
        let near = value as f32;
        let toward_zero = near.to_bits() - u32::from(f64::from(near).abs() > value.abs());
        Self::from_f32(f32::from_bits(toward_zero | u32::from(f64::from(near) != value)))
    }

    fn fused(self, factor: Self, addend: Self) -> Self {
        Self::narrow(self.widen() * factor.widen() + addend.widen())
    }
}

macro_rules! native {
    ($($kind:ident),*) => {$(
        impl Real for $kind {
            const FRACTION_BITS: i32 = $kind::MANTISSA_DIGITS as i32 - 1;
            const BIAS: i32 = $kind::MAX_EXP - 1;
            #[inline]
            fn widen(self) -> f64 {
                self as f64
            }
            #[inline]
            fn narrow(value: f64) -> Self {
                value as Self
            }
            #[inline]
            fn fused(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }
        }
    )*};
}
native!(f32, f64);

#[inline]
pub fn min_number<T: Real>(a: T, b: T) -> T {
    if a == b {
        T::unpack(a.pack() | b.pack())
    } else if a < b || b.widen().is_nan() {
        a
    } else {
        b
    }
}

#[inline]
pub fn max_number<T: Real>(a: T, b: T) -> T {
    if a == b {
        T::unpack(a.pack() & b.pack())
    } else if a > b || b.widen().is_nan() {
        a
    } else {
        b
    }
}

pub fn minimum<T: Real>(a: T, b: T) -> T {
    if a.partial_cmp(&b).is_none() { T::narrow(f64::NAN) } else { min_number(a, b) }
}

pub fn maximum<T: Real>(a: T, b: T) -> T {
    if a.partial_cmp(&b).is_none() { T::narrow(f64::NAN) } else { max_number(a, b) }
}

pub fn median<T: Real>(a: T, b: T, c: T) -> T {
    if [a, b, c].iter().any(|value| value.widen().is_nan()) {
        return min_number(min_number(a, b), c);
    }
    max_number(min_number(a, b), min_number(max_number(a, b), c))
}

/// Which bit of a class mask stands for the value.
pub fn class<T: Real>(value: T) -> u32 {
    let wide = value.widen();
    if wide.is_nan() {
        return (value.pack() >> (T::FRACTION_BITS - 1)) as u32 & 1;
    }
    let magnitude = u32::from(wide != 0.0) + u32::from(value.exponent() != 0) + u32::from(wide.is_infinite());
    if wide.is_sign_negative() { 5 - magnitude } else { 6 + magnitude }
}

pub fn scaled<T: Real>(value: T, exponent: i32) -> T {
    value.through(|wide| libm::scalbn(wide, exponent))
}

pub fn decompose<T: Real>(value: T) -> (T, i32) {
    let (fraction, exponent) = libm::frexp(value.widen());
    (T::narrow(fraction), if fraction.is_finite() { exponent } else { 0 })
}

/// Always below 1.
pub fn fraction<T: Real>(value: T) -> T {
    let (part, one) = (value.through(|wide| wide - wide.floor()), T::narrow(1.0));
    if part == one { T::unpack(one.pack() - 1) } else { part }
}

/// Zero for 0 and for a NaN.
pub fn saturated<T: Real>(value: T) -> T {
    value.through(|wide| if wide > 0.0 { wide.min(1.0) } else { 0.0 })
}

#[inline]
pub fn flushed(bits: u32) -> u32 {
    if bits & 0x7f80_0000 == 0 { bits & 0x8000_0000 } else { bits }
}

/// The unit for transcendental floats knows no denormals, whatever the mode.
pub fn estimate(value: f32, function: impl Fn(f64) -> f64) -> f32 {
    let flush = |value: f32| f32::from_bits(flushed(value.to_bits()));
    flush(flush(value).through(function))
}

pub fn inverse_root(value: f64) -> f64 {
    value.sqrt().recip()
}

pub fn sine_of_turns(turns: f64) -> f64 {
    let part = turns % 1.0;
    if part.abs() == 0.5 { 0.0 } else { libm::sin(part * TAU) }
}

pub fn cosine_of_turns(turns: f64) -> f64 {
    sine_of_turns(turns % 1.0 + 0.25)
}

pub fn half_toward_zero(value: f32) -> f16 {
    let near = f16::from_f32(value);
    f16::from_bits(near.to_bits() - u16::from(near.to_f32().abs() > value.abs()))
}

pub fn pair(low: f16, high: f16) -> u32 {
    u32::from(low.to_bits()) | u32::from(high.to_bits()) << 16
}

/// The first 1,201 bits after the point.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_0000,
];

/// The `segment`-th 53 bits of 2/π among those that matter for reducing `angle`.
pub fn part_of_two_over_pi(angle: f64, segment: u32) -> f64 {
    let shift = (segment & 31) as i32 * 53 + (angle.exponent() - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let bits = (word(shift / 64) << 64 | word(shift / 64 + 1)) << (shift % 64) >> (128 - 53);
    libm::scalbn(bits as f64, -53 - shift + if angle.exponent() >= 1968 { 128 } else { 0 })
}
