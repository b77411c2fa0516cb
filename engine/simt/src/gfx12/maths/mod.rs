//! What opcodes compute, where that does not fit in their rows.

mod bits;
mod division;
mod real;

pub use bits::*;
pub use division::*;
pub use real::*;
