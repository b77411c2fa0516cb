//! Pure functions on one lane's values: OpenCL.std, conversions and `printf`.
//!
//! A value is a bit pattern, zero-extended to 64 bits. An instruction is resolved once, when it is decoded, to a
//! function pointer. Nothing here knows of waves or memory.

mod convert;
mod float;
mod integer;
mod maths;
mod printf;
mod special;
mod vector;

use spirv::{Op, OpenclStd100Op as Std};

pub use convert::conversion;
pub use float::Rounding;
use float::{Double, Half, Single};
pub use printf::{MAX_PRINT_BYTES, PrintArgument, printf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
}

impl Scalar {
    pub fn int(bits: u32) -> Option<Self> {
        [Self::I8, Self::I16, Self::I32, Self::I64].into_iter().find(|scalar| scalar.bits() == bits)
    }

    pub fn float(bits: u32) -> Option<Self> {
        [Self::F16, Self::F32, Self::F64].into_iter().find(|scalar| scalar.bits() == bits)
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::I8 => 8,
            Self::I16 | Self::F16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }
}

/// A scalar, with a `len` of 1, or a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub scalar: Scalar,
    pub len: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Function {
    /// Called for each component of the result, with that component of each operand.
    Each(fn(u64, u64, u64) -> u64),
    /// Like `Each`, with a second result of the given type that is stored through the instruction's last operand.
    Pair(fn(u64, u64) -> (u64, u64), Scalar),
    /// Takes whole vectors and fills the result.
    Whole(fn(&[&[u64]], &mut [u64])),
}

/// Whether the instruction resolves to a [`Function::Pair`].
pub fn writes_through_pointer(op: Std) -> bool {
    matches!(op, Std::fract | Std::frexp | Std::modf | Std::sincos | Std::remquo | Std::lgamma_r)
}

/// `operands` leaves out the pointer of a pair. `None` if the instruction touches memory or the types do not fit it.
pub fn resolve(op: Std, result: Shape, operands: &[Shape]) -> Option<Function> {
    let typed_by = if op == Std::nan { result.scalar } else { operands.first()?.scalar };
    let (arity, function) = vector::selection(op, result).or_else(|| match typed_by {
        Scalar::I8 => integer::function::<8>(op),
        Scalar::I16 => integer::function::<16>(op),
        Scalar::I32 => integer::function::<32>(op),
        Scalar::I64 => integer::function::<64>(op),
        Scalar::F16 => maths::function::<Half>(op),
        Scalar::F32 => maths::function::<Single>(op),
        Scalar::F64 => maths::function::<Double>(op),
    })?;
    let result_scalar = match op {
        Std::ilogb => Scalar::I32,
        Std::s_upsample | Std::u_upsample => Scalar::int(typed_by.bits() * 2)?,
        _ => typed_by,
    };
    let lengths_fit = match op {
        Std::shuffle | Std::shuffle2 => operands.last()?.len == result.len,
        Std::length | Std::fast_length | Std::distance | Std::fast_distance => result.len == 1,
        _ => operands.iter().all(|operand| operand.len == result.len || operand.len == 1),
    };
    (operands.len() == arity && result.scalar == result_scalar && lengths_fit).then_some(function)
}

/// The instructions of SPIR-V itself that are more like calls than arithmetic. Predicates give 0 or 1.
pub fn resolve_core(op: Op, operand: Scalar) -> Option<Function> {
    match operand {
        Scalar::I8 => integer::core::<8>(op),
        Scalar::I16 => integer::core::<16>(op),
        Scalar::I32 => integer::core::<32>(op),
        Scalar::I64 => integer::core::<64>(op),
        Scalar::F16 => maths::core::<Half>(op),
        Scalar::F32 => maths::core::<Single>(op),
        Scalar::F64 => maths::core::<Double>(op),
    }
}

#[cfg(test)]
mod tests;
