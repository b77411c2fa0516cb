//! A checked expression: a tree of typed operations in which every name is resolved.

use std::sync::{Arc, Mutex};

use lanescope_symbols::{BitField, Module, Place, Type, Variable};
use lanescope_target::{Passing, Register};

use crate::geometry::{Fact, Triple};
use crate::scalar::{Number, Scalar};
use crate::syntax::Binary;
use crate::types::{Class, Layout, Step, scalar_type};

#[derive(Clone)]
pub struct Node {
    pub ty: Type,
    pub op: Op,
    /// The format of a number, of a pointer, or of a vector's components.
    pub scalar: Scalar,
    /// How many components there are. 1 for anything but a vector.
    pub count: usize,
    /// Whether it is one number or pointer.
    pub is_scalar: bool,
    /// How many nodes it takes to run the tree, with this one.
    pub weight: usize,
}

#[derive(Clone)]
pub enum Op {
    /// A constant or a function.
    Fixed(Place),
    Variable(Arc<Module>, Variable),
    Register(Register),
    /// With the last linkage name and what it demangles to.
    Kernel(Arc<Mutex<(String, String)>>),
    Deref(Box<Node>),
    /// A member or a base, or the same bytes as another type.
    Part(Box<Node>, Step),
    /// The operand starts at the field's first byte.
    BitField(Box<Node>, BitField),
    /// Of an array or a vector. Only an array in memory may be indexed past its count.
    Element {
        base: Box<Node>,
        index: Box<Node>,
        count: Option<u64>,
    },
    Swizzle(Box<Node>, Vec<u8>),
    /// An array of a computed length that starts at the first operand.
    Repeat(Box<Node>, Box<Node>),
    Conditional(Box<Node>, Box<Node>, Box<Node>),
    AddressOf(Box<Node>),
    /// A pointer plus so many strides.
    Advance {
        pointer: Box<Node>,
        index: Box<Node>,
        stride: i64,
    },
    /// The [`Window`](crate::types::Window) of a container, narrowed by an index or by each part of an id.
    Window {
        container: Box<Node>,
        layout: Box<Layout>,
        index: Option<Box<Node>>,
    },
    /// An element or a section of a Fortran array, or a substring.
    Section {
        array: Box<Node>,
        subscripts: Vec<Subscript>,
    },
    /// One component, of type `ty`, of each element of a Fortran array.
    Component {
        array: Box<Node>,
        offset: u64,
        ty: Type,
    },
    Inquire {
        array: Box<Node>,
        inquiry: Inquiry,
        dimension: Option<Box<Node>>,
    },
    /// A question to a [`Collection`](crate::types::Collection).
    Ask {
        object: Box<Node>,
        query: Query,
        operand: Option<Box<Node>>,
    },
    /// A scalar operand is spread over the components of a vector.
    Convert(Box<Node>),
    /// Both operands are first converted to `common`, but for a shift's count.
    Binary {
        operator: Binary,
        common: Scalar,
        left: Box<Node>,
        right: Box<Node>,
    },
    /// It is replaced by its result before the tree runs.
    Call(Box<Invocation>),
    Math(Math, Vec<Node>),
    /// A vector from its components.
    Gather(Vec<Node>),
    /// Whether a string is this one.
    SameText(Box<Node>, Text, Vec<u8>),
    /// Of a variable-length array.
    SizeOf(Box<Node>),
    /// With a rank, in SYCL's order.
    Triple(Triple, Option<usize>),
    Coordinate {
        triple: Triple,
        dimension: Box<Node>,
        sycl: bool,
    },
    Fact(Fact),
}

#[derive(Clone)]
pub enum Subscript {
    One(Node),
    /// The first, the last and the step.
    Triplet(Box<[Option<Node>; 3]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inquiry {
    Size,
    Lower,
    Upper,
    Exists,
}

#[derive(Clone)]
pub struct Invocation {
    /// Tells it from the expression's other calls.
    pub number: usize,
    /// A pointer to the code.
    pub function: Node,
    pub arguments: Vec<(Node, Passing)>,
    pub result: Passing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Math {
    Negate,
    Abs,
    Min,
    Max,
    Power,
    IsNan,
    IsInf,
    IsFinite,
}

/// How a string's end is found.
#[derive(Clone, Copy, Debug)]
pub enum Text {
    /// At a zero, or at the end of an array of this size.
    Terminated(Option<u64>),
    /// At the last character that is not a blank, as in Fortran.
    Padded,
    /// The operand is a window.
    Counted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    /// How many elements there are, or how many have the operand as their key.
    Count,
    Nth,
    /// The first element that has the operand as its key.
    Find,
}

impl Op {
    /// In the order in which they are evaluated.
    pub fn operands(&mut self) -> Vec<&mut Node> {
        match self {
            Self::Fixed(_) | Self::Variable(..) | Self::Register(_) | Self::Kernel(_) => Vec::new(),
            Self::Triple(..) | Self::Fact(_) => Vec::new(),
            Self::Deref(a) | Self::Part(a, _) | Self::BitField(a, _) | Self::Swizzle(a, _) => vec![a],
            Self::AddressOf(a) | Self::Convert(a) | Self::SameText(a, ..) | Self::SizeOf(a) => vec![a],
            Self::Coordinate { dimension: a, .. } | Self::Component { array: a, .. } => vec![a],
            Self::Element { base: a, index: b, .. }
            | Self::Repeat(a, b)
            | Self::Advance { pointer: a, index: b, .. }
            | Self::Binary { left: a, right: b, .. } => vec![a, b],
            Self::Conditional(a, b, c) => vec![a, b, c],
            Self::Window { container: a, index: b, .. }
            | Self::Ask { object: a, operand: b, .. }
            | Self::Inquire { array: a, dimension: b, .. } => {
                std::iter::once(&mut **a).chain(b.as_deref_mut()).collect()
            }
            Self::Section { array, subscripts } => {
                let parts = subscripts.iter_mut().flat_map(|subscript| match subscript {
                    Subscript::One(index) => vec![index],
                    Subscript::Triplet(parts) => parts.iter_mut().flatten().collect(),
                });
                std::iter::once(&mut **array).chain(parts).collect()
            }
            Self::Call(call) => call.arguments.iter_mut().map(|(node, _)| node).chain([&mut call.function]).collect(),
            Self::Math(_, operands) | Self::Gather(operands) => operands.iter_mut().collect(),
        }
    }
}

impl Node {
    pub fn new(ty: Type, mut op: Op) -> Self {
        let (scalar, count, is_scalar) = match Class::of(&ty) {
            Class::Number(scalar) => (scalar, 1, true),
            Class::Pointer(pointer) => (pointer.scalar, 1, true),
            Class::Vector(vector) => (vector.scalar, vector.count, false),
            _ => (Scalar::ULONG, 1, false),
        };
        // An array of open length is run once for its place and once for its type.
        let runs = if matches!(op, Op::Section { .. } | Op::Component { .. } | Op::Inquire { .. }) { 2 } else { 1 };
        let weight = 1 + runs * op.operands().iter().map(|operand| operand.weight).sum::<usize>();
        Self { ty, op, scalar, count, is_scalar, weight }
    }

    pub fn bytes(ty: Type, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self::new(ty, Op::Fixed(Place::Bytes(bytes.into())))
    }

    pub fn number(scalar: Scalar, number: Number) -> Self {
        Self::bytes(scalar_type(scalar), scalar.bytes(number))
    }

    pub fn integer(scalar: Scalar, value: impl Into<i128>) -> Self {
        Self::number(scalar, Number::Integer(value.into()))
    }

    pub fn part(self, offset: u64, ty: Type) -> Self {
        match self.op {
            Op::Part(whole, Step::Offset(start)) => whole.part(start.wrapping_add(offset), ty),
            _ => Self::new(ty, Op::Part(self.into(), Step::Offset(offset))),
        }
    }

    pub fn convert(self, ty: Type) -> Self {
        Self::new(ty, Op::Convert(self.into()))
    }

    /// For scalars.
    pub fn binary(self, operator: Binary, common: Scalar, right: Self) -> Self {
        let ty = scalar_type(if operator.compares() { Scalar::Bool } else { common });
        Self::new(ty, Op::Binary { operator, common, left: self.into(), right: right.into() })
    }

    pub fn class(&self) -> Class {
        Class::of(&self.ty)
    }

    /// The bytes that the components take, without a vector's padding.
    pub fn packed_size(&self) -> usize {
        self.scalar.size() * self.count
    }

    pub fn constant(&self) -> Option<Number> {
        let Op::Fixed(Place::Bytes(bytes)) = &self.op else { return None };
        matches!(self.class(), Class::Number(_)).then_some(self.scalar.decode(bytes.get(..self.scalar.size())?))
    }

    /// Whether it stands for an object of the program, rather than for the result of a computation.
    pub fn is_object(&self) -> bool {
        match &self.op {
            Op::Fixed(place) => !matches!(place, Place::Bytes(_)),
            Op::Variable(..) | Op::Register(_) | Op::Deref(_) | Op::Repeat(..) => true,
            Op::Part(base, _) | Op::BitField(base, _) | Op::Element { base, .. } | Op::Swizzle(base, _) => {
                base.is_object()
            }
            Op::Section { array, .. } | Op::Component { array, .. } => array.is_object(),
            Op::Ask { query, .. } => *query != Query::Count,
            Op::Conditional(_, yes, no) => yes.is_object() && no.is_object(),
            _ => false,
        }
    }
}
