//! Numbers and strings as text.

use std::fmt::{Display, LowerExp};

use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Quad, X87DoubleExtended};

use crate::scalar::{Number, Scalar, bits_of};

/// The shortest text that reads back as the same value. Floats stay decimal in hex mode.
pub fn number(scalar: Scalar, bytes: &[u8], hex: bool) -> String {
    match (scalar, scalar.decode(bytes)) {
        (Scalar::Bool, Number::Integer(value @ (0 | 1))) => (value == 1).to_string(),
        (_, Number::Integer(_)) if hex => format!("{:#x}", bits_of(bytes)),
        (Scalar::WIDEST, Number::Integer(value)) => (value as u128).to_string(),
        (_, Number::Integer(value)) => value.to_string(),
        (Scalar::Float, Number::Float(value)) => float(value as f32, value),
        (Scalar::Half | Scalar::BFloat, Number::Float(value)) => {
            let rounded = (0..6).filter_map(|digits| format!("{value:.digits$e}").parse().ok());
            // Zeros in place of a whole number's last digits would be no shorter, and would hide what it is.
            let mut rounded = rounded.filter(|_| value.fract() != 0.0 || value.abs() >= 1e6);
            double(rounded.find(|&short| scalar.bytes(Number::Float(short)) == bytes).unwrap_or(value))
        }
        (Scalar::Extended, _) => wide::<X87DoubleExtended>(bytes),
        (_, Number::Float(value)) => double(value),
    }
}

pub fn quad(bytes: &[u8]) -> String {
    wide::<Quad>(bytes)
}

/// For a float with more digits than a double.
fn wide<F: Float>(bytes: &[u8]) -> String {
    const MOST_DIGITS: usize = 36;
    let value = F::from_bits(bits_of(bytes));
    if !value.is_finite() || value.is_zero() {
        let magnitude = if value.is_nan() {
            f64::NAN
        } else if value.is_zero() {
            0.0
        } else {
            f64::INFINITY
        };
        return double(if value.is_negative() { -magnitude } else { magnitude });
    }
    // The width is how many zeros may pad a number before it gets an exponent.
    let with_digits = |digits: usize| format!("{value:15.digits$}");
    let is_same = |text: &String| text.parse::<F>().is_ok_and(|read| read == value);
    let text = (1..MOST_DIGITS).map(with_digits).find(is_same).unwrap_or_else(|| with_digits(MOST_DIGITS));
    text.replace(".0E", "E").replace("E+", "E").replace('E', "e")
}

/// UTF-16 or UTF-32 as UTF-8.
pub fn narrowed(bytes: &[u8], unit: usize) -> Vec<u8> {
    let units = bytes.chunks_exact(unit).map(bits_of);
    let characters: Vec<Option<char>> = match unit {
        2 => char::decode_utf16(units.map(|unit| unit as u16)).map(Result::ok).collect(),
        _ => units.map(|unit| char::from_u32(unit as u32)).collect(),
    };
    characters.into_iter().map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect::<String>().into()
}

pub fn double(value: f64) -> String {
    float(value, value)
}

fn float(digits: impl Display + LowerExp, value: f64) -> String {
    if value == 0.0 || (1e-5..1e16).contains(&value.abs()) { digits.to_string() } else { format!("{digits:e}") }
}

/// With C's escapes for what cannot be shown on one line.
pub fn quoted(bytes: &[u8], quote: char) -> String {
    let mut text = String::from(quote);
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\n' | '\r' | '\t' | '\\' | '\0' => text.extend(c.escape_debug()),
                _ if c == quote => text.extend(['\\', c]),
                _ if c.is_control() => text.extend(c.to_string().bytes().map(octal)),
                _ => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(octal));
    }
    text.push(quote);
    text
}

fn octal(byte: u8) -> String {
    format!("\\{byte:03o}")
}
