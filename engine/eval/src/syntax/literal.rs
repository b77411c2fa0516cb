//! The values and types of literals.

use crate::scalar::{Number, Scalar};

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    /// `pattern` tells hex, octal and binary digits from decimal ones.
    Integer {
        value: u64,
        scalar: Scalar,
        pattern: bool,
    },
    Float(f64, Scalar),
    Char(u8),
    Bool(bool),
    Null,
    String(Vec<u8>),
}

pub fn number(spelling: &str) -> Result<Literal, String> {
    let text = spelling.replace('\'', "").to_ascii_lowercase();
    let literal = match text.strip_prefix("0x") {
        Some(digits) if digits.contains('p') => float(digits, hex_float),
        Some(digits) => integer(digits, 16),
        None if text.starts_with("0b") => integer(&text[2..], 2),
        None if text.contains(['.', 'e']) => float(&text, decimal_float),
        None if text.starts_with('0') => integer(&text, 8),
        None => integer(&text, 10),
    };
    literal.ok_or_else(|| format!("`{spelling}` is not a valid number, or is too large for its type"))
}

fn integer(text: &str, radix: u32) -> Option<Literal> {
    let digits = text.trim_end_matches(['u', 'l', 'z']);
    let (unsigned, long) = match &text[digits.len()..] {
        "" => (false, false),
        "u" => (true, false),
        "l" | "ll" | "z" => (false, true),
        "ul" | "lu" | "ull" | "llu" | "uz" | "zu" => (true, true),
        _ => return None,
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    let pattern = radix != 10;
    let scalar = if !unsigned && !long && i32::try_from(value).is_ok() {
        Scalar::INT
    } else if (unsigned || pattern) && !long && u32::try_from(value).is_ok() {
        Scalar::UINT
    } else if !unsigned && i64::try_from(value).is_ok() {
        Scalar::LONG
    } else {
        Scalar::ULONG
    };
    Some(Literal::Integer { value, scalar, pattern })
}

fn float(text: &str, value: fn(&str, Scalar) -> Option<f64>) -> Option<Literal> {
    let suffixes = [("f16", Scalar::Half), ("h", Scalar::Half), ("f", Scalar::Float), ("l", Scalar::Double)];
    let suffixed = suffixes.into_iter().find_map(|(suffix, scalar)| Some((text.strip_suffix(suffix)?, scalar)));
    let (digits, scalar) = suffixed.unwrap_or((text, Scalar::Double));
    let value = value(digits, scalar)?;
    scalar.convert(Number::Float(value)).as_f64().is_finite().then_some(Literal::Float(value, scalar))
}

fn decimal_float(digits: &str, scalar: Scalar) -> Option<f64> {
    // Going through a double would round twice.
    if scalar == Scalar::Float { digits.parse::<f32>().ok().map(f64::from) } else { digits.parse().ok() }
}

fn hex_float(digits: &str, _: Scalar) -> Option<f64> {
    let (mantissa, exponent) = digits.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mantissa = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
    let exponent = i32::from(exponent.parse::<i16>().ok()?) - 4 * fraction.len() as i32;
    // In two steps, since the whole power may be out of range where the product is not.
    Some(mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

/// The character or string literal that `text` starts with, and its length in the text.
pub fn quoted(text: &str) -> Result<(Literal, usize), String> {
    let source = text.as_bytes();
    let quote = source[0];
    let mut bytes = Vec::new();
    let mut at = 1;
    while source.get(at) != Some(&quote) {
        let (byte, length) = match source.get(at) {
            None => return Err(format!("the closing {} is missing", quote as char)),
            Some(b'\\') => escape(&text[at + 1..]).ok_or("unknown escape sequence")?,
            Some(&byte) => (byte, 0),
        };
        bytes.push(byte);
        at += 1 + length;
    }
    match (quote, bytes.as_slice()) {
        (b'"', _) => Ok((Literal::String(bytes), at + 1)),
        (_, &[byte]) => Ok((Literal::Char(byte), at + 1)),
        _ => Err("single quotes hold one character; write a string in double quotes".into()),
    }
}

fn escape(text: &str) -> Option<(u8, usize)> {
    let digits = |skip: usize, most: usize, radix: u32| {
        let end = skip + text[skip..].chars().take(most).take_while(|c| c.is_digit(radix)).count();
        Some((u8::from_str_radix(&text[skip..end], radix).ok()?, end))
    };
    let byte = match *text.as_bytes().first()? {
        b'x' => return digits(1, 2, 16),
        b'0'..=b'7' => return digits(0, 3, 8),
        b'a' => 7,
        b'b' => 8,
        b't' => 9,
        b'n' => 10,
        b'v' => 11,
        b'f' => 12,
        b'r' => 13,
        b'e' => 27,
        byte @ (b'\\' | b'\'' | b'"' | b'?') => byte,
        _ => return None,
    };
    Some((byte, 1))
}
