//! Printing that, unlike `println!`, does not panic when the reader has gone, as after `| head`.

use std::fmt::Display;
use std::io::Write;

macro_rules! say {
    ($($format:tt)*) => { $crate::print::to_stdout(format_args!("{}\n", format_args!($($format)*))) };
}
pub(crate) use say;

pub fn to_stdout(text: impl Display) {
    let mut stdout = std::io::stdout().lock();
    let _ = write!(stdout, "{text}").and_then(|()| stdout.flush());
}

/// In one write, so that it does not mix with a program's output.
pub fn to_stderr(text: impl Display) {
    let _ = std::io::stderr().write_all(text.to_string().as_bytes());
}
