//! What the instruction sets share of the check for NaNs and infinities. A float is its bits and their number.

use crate::columns::low_bits;

/// All of these bits are set in a NaN and in an infinity.
pub fn exponent_mask(bits: u32) -> u64 {
    let fraction = match bits {
        16 => half::f16::MANTISSA_DIGITS,
        32 => f32::MANTISSA_DIGITS,
        _ => f64::MANTISSA_DIGITS,
    } - 1;
    low_bits(bits - 1) & !low_bits(fraction)
}

pub fn is_nan(value: u64, bits: u32) -> bool {
    value & low_bits(bits - 1) > exponent_mask(bits)
}

pub fn spell(value: u64, bits: u32) -> String {
    match bits {
        16 => format!("{:?}", half::f16::from_bits(value as u16)),
        32 => format!("{:?}", f32::from_bits(value as u32)),
        _ => format!("{:?}", f64::from_bits(value)),
    }
}

/// `operation` is an operator, a function's name or `converting`.
pub fn describe(operation: &str, operands: &[String], result: &str) -> String {
    let expression = match operation {
        "+" | "-" | "*" | "/" => operands.join(&format!(" {operation} ")),
        "converting" => format!("converting {}", operands.concat()),
        name => format!("{name}({})", operands.join(", ")),
    };
    let are_finite = operands.iter().all(|operand| !operand.contains("inf"));
    format!("{expression} gives {result}{}", if are_finite { ", from finite operands" } else { "" })
}
