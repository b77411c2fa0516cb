//! Numbers: their formats in memory, and C's conversions and arithmetic on them.

use std::cmp::Ordering;

use half::{bf16, f16};

use crate::syntax::Binary;

/// A scalar's value, whatever its format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// An order for sorting, in which NaN comes last.
    pub fn total_cmp(&self, other: &Self) -> Ordering {
        self.compare(*other).unwrap_or_else(|| self.is_nan().cmp(&other.is_nan()))
    }

    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(&b)),
            _ => self.as_f64().partial_cmp(&other.as_f64()),
        }
    }

    pub(crate) fn is_nan(self) -> bool {
        matches!(self, Self::Float(value) if value.is_nan())
    }

    pub(crate) fn is_true(self) -> bool {
        match self {
            Self::Integer(value) => value != 0,
            Self::Float(value) => value != 0.0,
        }
    }

    pub(crate) fn truncated(self) -> i128 {
        match self {
            Self::Integer(value) => value,
            Self::Float(value) => value as i128,
        }
    }
}

impl From<bool> for Number {
    fn from(value: bool) -> Self {
        Self::Integer(value.into())
    }
}

/// How a number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Bool,
    /// 1 to 16 bytes. An unsigned value above `i128::MAX` decodes as the negative one with the same bits.
    Integer {
        size: u8,
        signed: bool,
    },
    Half,
    BFloat,
    Float,
    Double,
    /// The 80 bits of x87, without their padding. It is rounded to a double when read.
    Extended,
}

impl Scalar {
    pub const INT: Self = Self::Integer { size: 4, signed: true };
    pub const UINT: Self = Self::Integer { size: 4, signed: false };
    pub const LONG: Self = Self::Integer { size: 8, signed: true };
    pub const ULONG: Self = Self::Integer { size: 8, signed: false };
    pub const WIDEST: Self = Self::Integer { size: 16, signed: false };

    pub fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Integer { size, .. } => size.into(),
            Self::Half | Self::BFloat => 2,
            Self::Float => 4,
            Self::Double => 8,
            Self::Extended => 10,
        }
    }

    pub fn is_float(self) -> bool {
        !matches!(self, Self::Bool | Self::Integer { .. })
    }

    pub fn is_signed(self) -> bool {
        !matches!(self, Self::Bool | Self::Integer { signed: false, .. })
    }

    /// C's integer promotion.
    pub fn promoted(self) -> Self {
        if !self.is_float() && self.size() < 4 { Self::INT } else { self }
    }

    /// C's usual arithmetic conversions.
    pub fn common(self, other: Self) -> Self {
        let rank = |scalar: &Self| (scalar.is_float(), scalar.size(), !scalar.is_signed());
        match (self.promoted(), other.promoted()) {
            (Self::Half, Self::BFloat) | (Self::BFloat, Self::Half) => Self::Float,
            (a, b) => std::cmp::max_by_key(a, b, rank),
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Number {
        let bits = bits_of(bytes);
        Number::Float(match self {
            Self::Bool => return Number::Integer(bits as i128),
            Self::Integer { size, signed } => return Number::Integer(extend(bits, u32::from(size) * 8, signed)),
            Self::Half => f16::from_bits(bits as u16).to_f64(),
            Self::BFloat => bf16::from_bits(bits as u16).to_f64(),
            Self::Float => f32::from_bits(bits as u32).into(),
            Self::Double => f64::from_bits(bits as u64),
            Self::Extended => from_extended(bits),
        })
    }

    /// Converts as C does, and fills `bytes`, which has this format's size.
    pub fn encode(self, number: Number, bytes: &mut [u8]) {
        let bits: u128 = match (self, number) {
            (Self::Bool, _) => number.is_true().into(),
            (Self::Integer { .. }, _) => number.truncated() as u128,
            (Self::Half, _) => f16::from_f32(round_to_odd(number.as_f64())).to_bits().into(),
            (Self::BFloat, _) => bf16::from_f32(round_to_odd(number.as_f64())).to_bits().into(),
            (Self::Float, Number::Integer(value)) => (value as f32).to_bits().into(),
            (Self::Float, Number::Float(value)) => (value as f32).to_bits().into(),
            (Self::Double, _) => number.as_f64().to_bits().into(),
            (Self::Extended, _) => to_extended(number.as_f64()),
        };
        bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
    }

    pub fn bytes(self, number: Number) -> Vec<u8> {
        let mut bytes = vec![0; self.size()];
        self.encode(number, &mut bytes);
        bytes
    }

    /// What `number` becomes in this format.
    pub fn convert(self, number: Number) -> Number {
        if let (Self::Integer { size, signed }, Number::Integer(value)) = (self, number) {
            return Number::Integer(extend(value as u128, u32::from(size) * 8, signed));
        }
        let bytes = &mut [0; 16][..self.size()];
        self.encode(number, bytes);
        self.decode(bytes)
    }

    /// Refuses what C leaves undefined, since devices differ in what they make of it.
    pub fn convertible(self, number: Number) -> Result<Number, &'static str> {
        match (self, number) {
            (Self::Integer { size, signed }, Number::Float(value))
                if !value.is_finite() || !fits(value as i128, u32::from(size) * 8, signed) =>
            {
                Err("the value is out of the integer type's range")
            }
            _ => Ok(number),
        }
    }

    /// Both operands are in this format, except for a shift's count. Encoding the result wraps or rounds it.
    pub fn apply(self, operator: Binary, a: Number, b: Number) -> Result<Number, &'static str> {
        let order = || a.compare(b);
        Ok(match operator {
            Binary::Less => order().is_some_and(Ordering::is_lt).into(),
            Binary::LessOrEqual => order().is_some_and(Ordering::is_le).into(),
            Binary::Greater => order().is_some_and(Ordering::is_gt).into(),
            Binary::GreaterOrEqual => order().is_some_and(Ordering::is_ge).into(),
            Binary::Equal => order().is_some_and(Ordering::is_eq).into(),
            Binary::NotEqual => (!order().is_some_and(Ordering::is_eq)).into(),
            Binary::And => (a.is_true() && b.is_true()).into(),
            Binary::Or => (a.is_true() || b.is_true()).into(),
            Binary::Add if self.is_float() => Number::Float(a.as_f64() + b.as_f64()),
            Binary::Subtract if self.is_float() => Number::Float(a.as_f64() - b.as_f64()),
            Binary::Multiply if self.is_float() => Number::Float(a.as_f64() * b.as_f64()),
            Binary::Divide if self.is_float() => Number::Float(a.as_f64() / b.as_f64()),
            _ => Number::Integer(self.apply_to_integers(operator, a.truncated(), b.truncated())?),
        })
    }

    fn apply_to_integers(self, operator: Binary, a: i128, b: i128) -> Result<i128, &'static str> {
        Ok(match operator {
            Binary::Divide | Binary::Remainder if b == 0 => return Err("division by zero"),
            Binary::ShiftLeft | Binary::ShiftRight if !(0..self.size() as i128 * 8).contains(&b) => {
                return Err("the shift count is out of range");
            }
            Binary::Add => a.wrapping_add(b),
            Binary::Subtract => a.wrapping_sub(b),
            Binary::Multiply => a.wrapping_mul(b),
            Binary::Divide => a.wrapping_div(b),
            Binary::Remainder => a.wrapping_rem(b),
            Binary::ShiftLeft => a << b,
            Binary::ShiftRight => a >> b,
            Binary::BitAnd => a & b,
            Binary::BitOr => a | b,
            _ => a ^ b,
        })
    }
}

/// Up to 16 little-endian bytes.
pub(crate) fn bits_of(bytes: &[u8]) -> u128 {
    bytes.iter().take(16).rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

/// The value of the low `width` bits.
pub(crate) fn extend(bits: u128, width: u32, signed: bool) -> i128 {
    let unused = 128 - width.clamp(1, 128);
    if signed { (bits << unused) as i128 >> unused } else { (bits << unused >> unused) as i128 }
}

pub(crate) fn fits(value: i128, width: u32, signed: bool) -> bool {
    extend(value as u128, width, signed) == value && (signed || value >= 0)
}

/// A float that rounds to a narrower format as `value` itself would. The `half` crate rounds a double twice.
fn round_to_odd(value: f64) -> f32 {
    let near = value as f32;
    match f64::from(near).abs().partial_cmp(&value.abs()) {
        Some(Ordering::Greater) => f32::from_bits((near.to_bits() - 1) | 1),
        Some(Ordering::Less) => f32::from_bits(near.to_bits() | 1),
        _ => near,
    }
}

const EXTENDED_BIAS: i32 = 16383 + 63;

fn from_extended(bits: u128) -> f64 {
    let (mantissa, exponent) = (bits as u64, (bits >> 64) as i32 & 0x7fff);
    let power = (exponent - EXTENDED_BIAS).clamp(-2000, 2000);
    let magnitude = match exponent {
        0x7fff if mantissa << 1 == 0 => f64::INFINITY,
        0x7fff => f64::NAN,
        _ => mantissa as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2),
    };
    if bits >> 79 & 1 == 1 { -magnitude } else { magnitude }
}

fn to_extended(value: f64) -> u128 {
    let bits = value.to_bits();
    let (fraction, exponent) = (bits << 12 >> 1, (bits >> 52) as u32 & 0x7ff);
    let (mantissa, exponent) = match exponent {
        0 if fraction == 0 => (0, 0),
        0 => (fraction << fraction.leading_zeros(), 16383 - 1022 - fraction.leading_zeros()),
        0x7ff => (1 << 63 | fraction, 0x7fff),
        _ => (1 << 63 | fraction, exponent + 16383 - 1023),
    };
    u128::from(bits >> 63) << 79 | u128::from(exponent) << 64 | u128::from(mantissa)
}
