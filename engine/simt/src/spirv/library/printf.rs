//! OpenCL's `printf`: C's, with vectors.

use super::Scalar;
use super::float::{Double, Float, Half, Rounding, Single, decompose, shift_right};

/// The most that one call may print.
pub const MAX_PRINT_BYTES: usize = 65536;

/// The largest width or precision.
const MAX_FIELD: usize = 4096;

/// A pointer is an `I64`.
#[derive(Clone, Debug)]
pub struct PrintArgument {
    pub scalar: Scalar,
    pub components: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PrintError {
    #[error("printf: `{0}` is not a valid conversion; write %% for a percent sign")]
    BadConversion(String),
    #[error("printf: there is no argument for `{0}`")]
    MissingArgument(String),
    #[error("printf: the argument for `{0}` has another type or vector length")]
    WrongType(String),
    #[error("printf: the argument for %s, {0:#x}, does not point to a string")]
    BadString(u64),
    #[error("printf: one call may print {MAX_PRINT_BYTES} bytes, with widths and precisions up to {MAX_FIELD}")]
    TooLong,
}

/// `read_string` gives the bytes before the NUL at an address.
pub fn printf(
    mut format: &[u8],
    mut arguments: &[PrintArgument],
    read_string: &mut dyn FnMut(u64) -> Option<Vec<u8>>,
) -> Result<Vec<u8>, PrintError> {
    let mut output = Vec::new();
    while let Some(&byte) = format.split_off_first() {
        if byte != b'%' || eat(&mut format, b"%") {
            output.push(byte);
        } else {
            let conversion = Conversion::parse(&mut format, &mut arguments)?;
            let argument = conversion.take_argument(&mut arguments)?;
            for (index, &bits) in argument.components.iter().enumerate() {
                output.extend((index > 0).then_some(b','));
                conversion.pad(conversion.field(argument.scalar, bits, read_string)?, &mut output);
            }
        }
        if output.len() > MAX_PRINT_BYTES {
            return Err(PrintError::TooLong);
        }
    }
    Ok(output)
}

fn eat(text: &mut &[u8], prefix: &[u8]) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

fn eat_while<'a>(text: &mut &'a [u8], accept: impl Fn(&u8) -> bool) -> &'a [u8] {
    let (taken, rest) = text.split_at(text.iter().take_while(|byte| accept(byte)).count());
    *text = rest;
    taken
}

/// Digits, or a star that takes an argument.
fn eat_number(text: &mut &[u8], arguments: &mut &[PrintArgument]) -> Result<isize, PrintError> {
    let number = if eat(text, b"*") {
        let bits = arguments.split_off_first().and_then(|argument| argument.components.first());
        *bits.ok_or_else(|| PrintError::MissingArgument("*".into()))? as i32 as isize
    } else {
        let digits = eat_while(text, u8::is_ascii_digit).iter();
        digits.fold(0_isize, |number, digit| number.saturating_mul(10).saturating_add((digit - b'0').into()))
    };
    if number.unsigned_abs() > MAX_FIELD { Err(PrintError::TooLong) } else { Ok(number) }
}

struct Conversion<'a> {
    /// What follows the percent sign.
    spelling: &'a [u8],
    flags: &'a [u8],
    /// Negative to justify to the left.
    width: isize,
    precision: Option<usize>,
    components: usize,
    /// The width of an integer, if the length modifier gives one.
    bits: Option<u32>,
    letter: u8,
}

/// One converted value. Zeros that fill the width go between its two parts.
#[derive(Default)]
struct Field {
    prefix: String,
    body: Vec<u8>,
    takes_zeros: bool,
}

impl<'a> Conversion<'a> {
    fn parse(format: &mut &'a [u8], arguments: &mut &[PrintArgument]) -> Result<Self, PrintError> {
        let start = *format;
        let flags = eat_while(format, |byte| b"-+ #0".contains(byte));
        let width = eat_number(format, arguments)?;
        let precision = if eat(format, b".") { eat_number(format, arguments)?.try_into().ok() } else { None };
        let components = if eat(format, b"v") { eat_number(format, arguments)?.unsigned_abs() } else { 1 };
        let bits = match eat_while(format, |byte| b"hlzjt".contains(byte)) {
            b"" => None,
            b"hh" => Some(8),
            b"h" => Some(16),
            b"hl" => Some(32),
            _ => Some(64),
        };
        let letter = format.split_off_first().copied().unwrap_or(0);
        let spelling = &start[..start.len() - format.len()];
        let conversion = Self { spelling, flags, width, precision, components, bits, letter };
        if !b"diouxXfFeEgGaAcsp".contains(&letter) || ![1, 2, 3, 4, 8, 16].contains(&components) {
            return Err(PrintError::BadConversion(conversion.name()));
        }
        Ok(conversion)
    }

    fn name(&self) -> String {
        format!("%{}", String::from_utf8_lossy(self.spelling))
    }

    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn take_argument<'b>(&self, arguments: &mut &'b [PrintArgument]) -> Result<&'b PrintArgument, PrintError> {
        let argument = arguments.split_off_first().ok_or_else(|| PrintError::MissingArgument(self.name()))?;
        let is_float = matches!(argument.scalar, Scalar::F16 | Scalar::F32 | Scalar::F64);
        if argument.components.len() != self.components || is_float != b"fFeEgGaA".contains(&self.letter) {
            return Err(PrintError::WrongType(self.name()));
        }
        Ok(argument)
    }

    fn field(
        &self,
        scalar: Scalar,
        bits: u64,
        read_string: &mut dyn FnMut(u64) -> Option<Vec<u8>>,
    ) -> Result<Field, PrintError> {
        let text = |body| Field { body, ..Field::default() };
        let mut field = match (self.letter, scalar) {
            (_, Scalar::F16) => self.float(Half::widen(bits)),
            (_, Scalar::F32) => self.float(Single::widen(bits)),
            (_, Scalar::F64) => self.float(Double::widen(bits)),
            (b'c', _) => text(vec![bits as u8]),
            (b'p', _) => text(format!("{bits:#x}").into()),
            (b's', _) => {
                let mut string = read_string(bits).ok_or(PrintError::BadString(bits))?;
                string.truncate(self.precision.unwrap_or(usize::MAX));
                text(string)
            }
            _ => self.integer(bits, scalar.bits()),
        };
        if self.letter.is_ascii_uppercase() {
            field.prefix.make_ascii_uppercase();
            field.body.make_ascii_uppercase();
        }
        Ok(field)
    }

    fn pad(&self, field: Field, output: &mut Vec<u8>) {
        let missing = self.width.unsigned_abs().saturating_sub(field.prefix.len() + field.body.len());
        let (before, zeros, after) = match () {
            () if self.width < 0 || self.has(b'-') => (0, 0, missing),
            () if self.has(b'0') && field.takes_zeros => (0, missing, 0),
            () => (missing, 0, 0),
        };
        output.extend(std::iter::repeat_n(b' ', before).chain(field.prefix.bytes()));
        output.extend(std::iter::repeat_n(b'0', zeros).chain(field.body).chain(std::iter::repeat_n(b' ', after)));
    }

    fn sign(&self, negative: bool) -> String {
        let signs = [(negative, "-"), (self.has(b'+'), "+"), (self.has(b' '), " ")];
        signs.into_iter().find_map(|(applies, sign)| applies.then_some(sign)).unwrap_or_default().into()
    }

    fn integer(&self, bits: u64, argument_bits: u32) -> Field {
        let default_bits = if self.components == 1 { 32 } else { argument_bits };
        let unused = 64 - self.bits.unwrap_or(default_bits).min(argument_bits);
        let (signed, unsigned) = ((bits << unused) as i64 >> unused, bits << unused >> unused);
        let (prefix, digits) = match self.letter {
            b'd' | b'i' => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
            b'u' => (String::new(), unsigned.to_string()),
            b'o' => (String::new(), format!("{unsigned:o}")),
            _ => (if self.has(b'#') && unsigned != 0 { "0x" } else { "" }.into(), format!("{unsigned:x}")),
        };
        let digits = digits.trim_start_matches('0');
        let octal_zero = usize::from(self.letter == b'o' && self.has(b'#'));
        let count = self.precision.unwrap_or(1).max(digits.len() + octal_zero);
        Field { prefix, body: format!("{digits:0>count$}").into(), takes_zeros: self.precision.is_none() }
    }

    fn float(&self, value: f64) -> Field {
        let mut prefix = self.sign(value.is_sign_negative());
        if !value.is_finite() {
            return Field { prefix, body: if value.is_nan() { b"nan" } else { b"inf" }.into(), takes_zeros: false };
        }
        let precision = self.precision.unwrap_or(6);
        let (mut digits, exponent) = match self.letter.to_ascii_lowercase() {
            b'f' => (format!("{:.precision$}", value.abs()), String::new()),
            b'e' => with_exponent(scientific(value.abs(), precision)),
            b'g' => general(value.abs(), precision.max(1), self.has(b'#')),
            _ => {
                prefix.push_str("0x");
                hexadecimal(value, self.precision)
            }
        };
        if self.has(b'#') && !digits.contains('.') {
            digits.push('.');
        }
        Field { prefix, body: (digits + &exponent).into(), takes_zeros: true }
    }
}

fn scientific(value: f64, precision: usize) -> (String, isize) {
    let text = format!("{value:.precision$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    (digits.into(), exponent.parse().unwrap_or(0))
}

fn with_exponent((digits, exponent): (String, isize)) -> (String, String) {
    (digits, format!("e{exponent:+03}"))
}

fn without_trailing_zeros(digits: String) -> String {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.').into() } else { digits }
}

fn general(value: f64, significant: usize, keep_zeros: bool) -> (String, String) {
    let (digits, exponent) = scientific(value, significant - 1);
    let (digits, exponent) = match (significant - 1).checked_add_signed(-exponent) {
        Some(precision) if exponent >= -4 => (format!("{value:.precision$}"), String::new()),
        _ => with_exponent((digits, exponent)),
    };
    (if keep_zeros { digits } else { without_trailing_zeros(digits) }, exponent)
}

fn hexadecimal(value: f64, precision: Option<usize>) -> (String, String) {
    const ALL_DIGITS: usize = 13;
    let (significand, exponent) = decompose(value);
    let exponent = if significand == 0 { 0 } else { exponent + Double::FRACTION_BITS as i32 };
    let shown = precision.unwrap_or(ALL_DIGITS);
    let dropped = ALL_DIGITS.saturating_sub(shown);
    let rounded = shift_right(significand, 4 * dropped as u32, false, Rounding::NearestEven);
    let digits = format!("{rounded:0count$x}", count = ALL_DIGITS - dropped + 1);
    let digits = format!("{}{}{:0<shown$}", &digits[..1], if shown > 0 { "." } else { "" }, &digits[1..]);
    (if precision.is_some() { digits } else { without_trailing_zeros(digits) }, format!("p{exponent:+}"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn argument(scalar: Scalar, components: &[u64]) -> PrintArgument {
        PrintArgument { scalar, components: components.to_vec() }
    }

    fn print(format: &str, arguments: &[PrintArgument]) -> Result<String, PrintError> {
        let bytes = printf(format.as_bytes(), arguments, &mut |address| (address == 8).then(|| b"lanes".to_vec()))?;
        Ok(String::from_utf8(bytes).unwrap())
    }

    /// Compares with the C library, through the `printf` command, under many flags, widths and precisions.
    fn agrees_with_c(letters: &[&str], spelled: &str, value: &PrintArgument) {
        let mut format = String::new();
        let mut count = 0;
        for letter in letters {
            let alternate = if matches!(*letter, "ld" | "lu") { "" } else { "#" };
            for flags in ["", "-", "+", " ", "0", "+0", "-0", alternate] {
                for size in ["", "14", ".0", ".1", "14.3", ".20"] {
                    format += &format!("{flags}{size}{letter} [%{flags}{size}{letter}]\n");
                    count += 1;
                }
            }
        }
        let expected = Command::new("printf").env("LC_ALL", "C").arg(&format).args(vec![spelled; count]).output();
        let expected = String::from_utf8(expected.unwrap().stdout).unwrap();
        let actual = print(&format, &vec![value.clone(); count]).unwrap();
        assert_eq!(expected.lines().count(), count);
        for (actual, expected) in actual.lines().zip(expected.lines()) {
            assert_eq!(actual, expected, "{spelled}");
        }
    }

    #[test]
    fn integers_are_as_in_c() {
        for value in [0, 1, -1, 255, i64::MIN, i64::MAX] {
            agrees_with_c(&["ld", "lu", "lo", "lx", "lX"], &value.to_string(), &argument(Scalar::I64, &[value as u64]));
        }
    }

    #[test]
    fn floats_are_as_in_c() {
        for value in [0.0, -0.0, 0.5, 2.5, -0.1, 0.0001, 0.00001, 123456.0, 1234567.0, 1e100, f64::INFINITY, f64::NAN] {
            let spelled = format!("{value:.120e}");
            agrees_with_c(&["f", "F", "e", "E", "g", "G"], &spelled, &argument(Scalar::F64, &[f64::to_bits(value)]));
        }
    }

    #[test]
    fn hexadecimal_floats_round_to_even() {
        let values = [1.0, -0.1, 1.5, 0.0, 5e-324, 1.03125].map(|x: f64| argument(Scalar::F64, &[x.to_bits()]));
        assert_eq!(
            print("%a %A %.0a %#a %a %010.1a", &values).unwrap(),
            "0x1p+0 -0X1.999999999999AP-4 0x2p+0 0x0.p+0 0x0.0000000000001p-1022 0x001.0p+0"
        );
    }

    #[test]
    fn each_component_of_a_vector_is_a_field() {
        let arguments = [argument(Scalar::I8, &[0xFA, 1, 2]), argument(Scalar::F16, &[0x3C00, 0xC100])];
        assert_eq!(print("%3v3hhd|%.1v2hf", &arguments).unwrap(), " -6,  1,  2|1.0,-2.5");
    }

    #[test]
    fn text_stars_and_narrow_integers() {
        let [int, pointer] = [argument(Scalar::I32, &[0xFFFF_FFFC]), argument(Scalar::I64, &[8])];
        let arguments = [int.clone(), pointer.clone(), pointer, argument(Scalar::I32, &[65]), int.clone(), int];
        assert_eq!(print("%*.3s|%p %2c %d %hhu 5%%", &arguments).unwrap(), "lan |0x8  A -4 252 5%");
    }

    #[test]
    fn mistakes_are_named() {
        let one = [argument(Scalar::I32, &[1])];
        assert_eq!(print("100%", &[]), Err(PrintError::BadConversion("%".into())));
        assert_eq!(print("%n", &one), Err(PrintError::BadConversion("%n".into())));
        assert_eq!(print("%d %5d", &one), Err(PrintError::MissingArgument("%5d".into())));
        assert_eq!(print("%f", &one), Err(PrintError::WrongType("%f".into())));
        assert_eq!(print("%v2hld", &one), Err(PrintError::WrongType("%v2hld".into())));
        assert_eq!(print("%s", &one), Err(PrintError::BadString(1)));
        assert_eq!(print("%99999999999999999999999d", &one), Err(PrintError::TooLong));
        assert_eq!(print(&"%4096d".repeat(17), &vec![one[0].clone(); 17]), Err(PrintError::TooLong));
    }
}
