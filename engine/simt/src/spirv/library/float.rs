//! The three floating-point formats, and rounding into them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    TowardZero,
    Up,
    Down,
}

impl Rounding {
    /// In the order of SPIR-V's `FPRoundingMode`.
    pub(super) const MODES: [Self; 4] = [Self::NearestEven, Self::TowardZero, Self::Up, Self::Down];

    pub fn from_mode(fp_rounding_mode: u32) -> Option<Self> {
        Self::MODES.get(fp_rounding_mode as usize).copied()
    }

    pub(super) fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::NearestEven => value.round_ties_even(),
            Self::TowardZero => value.trunc(),
            Self::Up => value.ceil(),
            Self::Down => value.floor(),
        }
    }

    /// Whether an inexact value of this sign always grows in magnitude.
    fn is_outward(self, negative: bool) -> bool {
        self == if negative { Self::Down } else { Self::Up }
    }
}

/// Every format fits in an `f64`, so functions are computed there and rounded once.
pub trait Float {
    const BITS: u32;
    const FRACTION_BITS: u32;

    const SIGN: u64 = 1 << (Self::BITS - 1);
    const SMALLEST_NORMAL: u64 = 1 << Self::FRACTION_BITS;
    const INFINITY: u64 = Self::SIGN - Self::SMALLEST_NORMAL;
    const QUIET_NAN: u64 = Self::INFINITY | Self::SMALLEST_NORMAL >> 1;
    const BIAS: i32 = (Self::INFINITY >> Self::FRACTION_BITS >> 1) as i32;

    fn widen(bits: u64) -> f64;

    /// Rounds to nearest.
    fn narrow(value: f64) -> u64;

    fn fused(a: u64, b: u64, c: u64) -> u64 {
        Self::narrow(Self::widen(a).mul_add(Self::widen(b), Self::widen(c)))
    }
}

pub struct Half;
pub struct Single;
pub struct Double;

impl Float for Half {
    const BITS: u32 = 16;
    const FRACTION_BITS: u32 = 10;

    fn widen(bits: u64) -> f64 {
        half::f16::from_bits(bits as u16).to_f64()
    }

    // `f16::from_f64` rounds twice.
    fn narrow(value: f64) -> u64 {
        round_float::<Self>(value, Rounding::NearestEven)
    }
}

impl Float for Single {
    const BITS: u32 = 32;
    const FRACTION_BITS: u32 = 23;

    fn widen(bits: u64) -> f64 {
        f32::from_bits(bits as u32).into()
    }

    fn narrow(value: f64) -> u64 {
        (value as f32).to_bits().into()
    }

    // By way of `f64` the sum would be rounded twice.
    fn fused(a: u64, b: u64, c: u64) -> u64 {
        let [a, b, c] = [a, b, c].map(|bits| f32::from_bits(bits as u32));
        a.mul_add(b, c).to_bits().into()
    }
}

impl Float for Double {
    const BITS: u32 = 64;
    const FRACTION_BITS: u32 = 52;

    fn widen(bits: u64) -> f64 {
        f64::from_bits(bits)
    }

    fn narrow(value: f64) -> u64 {
        value.to_bits()
    }
}

/// The magnitude of a finite value, as `significand * 2^exponent`.
pub fn decompose(value: f64) -> (u64, i32) {
    let bits = value.abs().to_bits();
    let field = (bits >> Double::FRACTION_BITS).max(1);
    (bits - ((field - 1) << Double::FRACTION_BITS), field as i32 - Double::BIAS - Double::FRACTION_BITS as i32)
}

pub fn round_float<F: Float>(value: f64, rounding: Rounding) -> u64 {
    let negative = value.is_sign_negative();
    if value.is_finite() {
        let (significand, exponent) = decompose(value);
        return round::<F>(negative, significand, exponent, rounding);
    }
    (F::SIGN * u64::from(negative)) | if value.is_nan() { F::QUIET_NAN } else { F::INFINITY }
}

/// Rounds `significand * 2^exponent` into the format.
pub fn round<F: Float>(negative: bool, significand: u64, exponent: i32, rounding: Rounding) -> u64 {
    let sign = F::SIGN * u64::from(negative);
    let Some(top) = significand.checked_ilog2() else { return sign };
    let field = (top as i32 + exponent + F::BIAS).max(1);
    let dropped = field - F::BIAS - F::FRACTION_BITS as i32 - exponent;
    let kept = match u32::try_from(dropped) {
        Ok(dropped) => shift_right(significand, dropped, negative, rounding),
        Err(_) => significand << -dropped,
    };
    // The leading bit of `kept`, and any carry out of it, add to the exponent field.
    let magnitude = ((field as u64 - 1) << F::FRACTION_BITS) + kept;
    let reaches_infinity = rounding == Rounding::NearestEven || rounding.is_outward(negative);
    sign | magnitude.min(if reaches_infinity { F::INFINITY } else { F::INFINITY - 1 })
}

/// Drops the low `count` bits of a magnitude.
pub fn shift_right(magnitude: u64, count: u32, negative: bool, rounding: Rounding) -> u64 {
    let unit = 1_u128 << count.min(u64::BITS + 1);
    let (kept, rest) = (u128::from(magnitude) / unit, u128::from(magnitude) % unit);
    let grows = match rounding {
        Rounding::NearestEven => rest * 2 + kept % 2 > unit,
        _ => rest != 0 && rounding.is_outward(negative),
    };
    kept as u64 + u64::from(grows)
}
