//! A decoded location expression.

use std::sync::Arc;

use lanescope_target::{Space, Unavailable};

/// One part for a whole value, or one for each of its pieces.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Expression(Arc<[Part]>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Part {
    /// They leave the place on the stack. A number there is an address in memory.
    pub ops: Vec<Op>,
    /// Its size and its offset in its place, both in bits.
    pub piece: Option<(u64, u64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    Constant(u64),
    /// One of the image's own.
    Address(u64),
    RegisterValue {
        register: u64,
        offset: i64,
    },
    /// What the register held when the function was entered.
    EntryValue(u64),
    /// The address of the object whose type has the expression.
    Object,
    Lane,
    /// Makes an address one of this space.
    InSpace(Space),
    /// Makes an address one of the whole wave's private memory.
    Interleaved,
    /// Moves a place by a number of bytes.
    Offset,
    FrameBase,
    Cfa,
    /// Turns an offset into the module's thread-local block into an address.
    ThreadLocal,
    /// Reads this many bytes.
    Deref(u8),
    Pick(u8),
    Drop,
    Swap,
    Rotate,
    Abs,
    Negate,
    Not,
    /// Keeps the low bytes, and extends them again.
    Convert {
        size: u8,
        signed: bool,
    },
    Binary(Binary),
    /// By this many operations, from the next one.
    Jump(isize),
    JumpUnlessZero(isize),
    /// Pushes the register as a place.
    Register(u64),
    /// Turns a number into the place of the register that has it.
    NumberedRegister,
    /// Reads this many bytes of a place, from an offset in bits.
    BitsOf(u8),
    /// Ends the part in the lanes that are not running the frame's code.
    OnlyLanesInFrame,
    /// Turns a number into a place that holds it.
    StackValue,
    /// Ends the part with its value.
    Bytes(Arc<[u8]>),
    /// Ends the part.
    Fail(Unavailable),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Expression {
    pub fn new(ops: Vec<Op>) -> Self {
        Self::from_parts(vec![Part { ops, piece: None }])
    }

    pub fn from_parts(parts: Vec<Part>) -> Self {
        Self(parts.into())
    }

    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    /// With more operations before and after each part's own.
    pub fn between(&self, before: &[Op], after: &[Op]) -> Self {
        Self(self.0.iter().map(|part| Part { ops: [before, &part.ops, after].concat(), piece: part.piece }).collect())
    }
}

impl Op {
    pub fn plus(offset: i64) -> [Self; 2] {
        [Self::Constant(offset as u64), Self::Binary(Binary::Add)]
    }

    pub fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::Fail(Unavailable::other(format_args!("its location uses {what}, which is not supported")))
    }
}

impl Binary {
    /// `None` for a division by zero.
    pub fn apply(self, left: u64, right: u64) -> Option<u64> {
        let (signed_left, signed_right) = (left as i64, right as i64);
        let count = u32::try_from(right).unwrap_or(u32::MAX);
        Some(match self {
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::Divide => (right != 0).then(|| signed_left.wrapping_div(signed_right))? as u64,
            Self::Modulo => left.checked_rem(right)?,
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::ShiftLeft => left.unbounded_shl(count),
            Self::ShiftRight => left.unbounded_shr(count),
            Self::ShiftRightSigned => signed_left.unbounded_shr(count) as u64,
            Self::Equal => (left == right).into(),
            Self::NotEqual => (left != right).into(),
            Self::Less => (signed_left < signed_right).into(),
            Self::LessOrEqual => (signed_left <= signed_right).into(),
            Self::Greater => (signed_left > signed_right).into(),
            Self::GreaterOrEqual => (signed_left >= signed_right).into(),
        })
    }
}
