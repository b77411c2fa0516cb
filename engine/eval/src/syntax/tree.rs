//! The syntax tree.

use std::ops::Range;

use lanescope_target::Space;

use super::literal::Literal;

#[derive(Clone, Debug)]
pub struct Tree {
    pub form: Form,
    /// Where it stands in the text.
    pub span: Range<usize>,
    pub height: usize,
}

#[derive(Clone, Debug)]
pub enum Form {
    Literal(Literal),
    /// It may be qualified, or start with `$`.
    Name(String),
    Unary(Unary, Box<Tree>),
    Binary(Binary, Box<Tree>, Box<Tree>),
    Conditional(Box<Tree>, Box<Tree>, Box<Tree>),
    Index(Box<Tree>, Box<Tree>),
    /// `p->m` is `(*p).m`.
    Member(Box<Tree>, String),
    Call(Box<Tree>, Vec<Tree>),
    /// More than one operand makes a vector.
    Cast(TypeName, Vec<Tree>),
    /// Unlike the other casts, it never moves a pointer to a base class.
    Reinterpret(TypeName, Box<Tree>),
    SizeOfType(TypeName),
    /// `p@N`.
    Repeat(Box<Tree>, Box<Tree>),
    /// Fortran's `**`.
    Power(Box<Tree>, Box<Tree>),
    /// Fortran's `first:last:step`.
    Triplet(Box<[Option<Tree>; 3]>),
    /// With the operator of a compound assignment. `++` and `--` have no right side.
    Assign(Option<Binary>, Box<Tree>, Option<Box<Tree>>),
}

impl Form {
    pub fn height(&self) -> usize {
        let tallest = |trees: &[Tree]| trees.iter().map(|tree| tree.height).max().unwrap_or(0);
        1 + match self {
            Self::Literal(_) | Self::Name(_) | Self::SizeOfType(_) => 0,
            Self::Unary(_, a) | Self::Member(a, _) | Self::Reinterpret(_, a) | Self::Assign(_, a, None) => a.height,
            Self::Binary(_, a, b) | Self::Index(a, b) | Self::Repeat(a, b) | Self::Assign(_, a, Some(b)) => {
                a.height.max(b.height)
            }
            Self::Power(a, b) => a.height.max(b.height),
            Self::Triplet(parts) => parts.iter().flatten().map(|part| part.height).max().unwrap_or(0),
            Self::Conditional(a, b, c) => a.height.max(b.height).max(c.height),
            Self::Call(callee, arguments) => callee.height.max(tallest(arguments)),
            Self::Cast(_, operands) => tallest(operands),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Plus,
    Negate,
    Not,
    Complement,
    Deref,
    AddressOf,
    SizeOf,
}

impl Unary {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Plus => "+",
            Self::Negate => "-",
            Self::Not => "!",
            Self::Complement => "~",
            Self::Deref => "*",
            Self::AddressOf => "&",
            Self::SizeOf => " sizeof",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

/// As in gdb, `@` binds less tightly than `+` and more tightly than `<<`.
pub const REPEAT_PRECEDENCE: u8 = 9;

const BINARY: [(&str, Binary, u8); 18] = [
    ("*", Binary::Multiply, 11),
    ("/", Binary::Divide, 11),
    ("%", Binary::Remainder, 11),
    ("+", Binary::Add, 10),
    ("-", Binary::Subtract, 10),
    ("<<", Binary::ShiftLeft, 8),
    (">>", Binary::ShiftRight, 8),
    ("<", Binary::Less, 7),
    ("<=", Binary::LessOrEqual, 7),
    (">", Binary::Greater, 7),
    (">=", Binary::GreaterOrEqual, 7),
    ("==", Binary::Equal, 6),
    ("!=", Binary::NotEqual, 6),
    ("&", Binary::BitAnd, 5),
    ("^", Binary::BitXor, 4),
    ("|", Binary::BitOr, 3),
    ("&&", Binary::And, 2),
    ("||", Binary::Or, 1),
];

impl Binary {
    /// The operator with this spelling, and its precedence.
    pub fn from_symbol(symbol: &str) -> Option<(Self, u8)> {
        BINARY.into_iter().find(|row| row.0 == symbol).map(|(_, operator, precedence)| (operator, precedence))
    }

    pub fn symbol(self) -> &'static str {
        BINARY.into_iter().find(|row| row.1 == self).map_or("", |row| row.0)
    }

    pub fn compares(self) -> bool {
        use Binary::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
        matches!(self, Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual)
    }
}

#[derive(Clone, Debug)]
pub struct TypeName {
    /// Such as `unsigned long` or `sycl::vec<float, 4>`.
    pub base: String,
    /// Applied to the base in this order.
    pub derived: Vec<Derived>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Derived {
    /// With the space that it points into, if one was written.
    Pointer(Option<Space>),
    Reference,
    Array(u64),
}
