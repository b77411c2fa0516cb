//! What Fortran's subscripts and intrinsic functions mean.

use lanescope_symbols::{Dimension, Language, Shaped, Type};

use super::operators::{self, integer_operand, math};
use super::{Checker, casts};
use crate::error::{Result, refuse};
use crate::node::{Inquiry, Math, Node, Op, Subscript};
use crate::scalar::Scalar;
use crate::syntax::{Binary, Form, Tree};
use crate::types::fortran::{class_parts, deferred_length, parent};
use crate::types::{Class, Field, Step, is_character, scalar_type};

impl Checker<'_> {
    pub fn is_fortran(&self) -> bool {
        self.site.module().is_some_and(|module| module.language(self.site.pc) == Language::Fortran)
    }

    /// A pointer or an allocatable scalar stands for its target.
    pub fn pointee(&self, node: Node) -> Result<Node> {
        match node.class() {
            Class::Pointer(pointer) if self.is_fortran() && pointer.target.strip().name() != "void" => self.deref(node),
            _ => Ok(node),
        }
    }

    /// A polymorphic variable stands for its object too, with its declared type.
    pub(super) fn target(&self, node: Node) -> Result<Node> {
        let node = self.pointee(node)?;
        match class_parts(&node.ty) {
            Some([data, _]) => self.pointee(self.field(node, &data)),
            None => Ok(node),
        }
    }

    pub(super) fn deferred_string(&self, object: &Node, field: &Field) -> Option<Node> {
        let (character, length) = deferred_length(field)?;
        let first = Node::new(character.clone(), Op::Deref(self.field(object.clone(), field).into()));
        Some(Node::new(character.array(None), Op::Repeat(first.into(), self.field(object.clone(), &length).into())))
    }

    /// An inherited component, a part of a complex number, or a component of each element of an array.
    pub(super) fn other_component(&self, object: &Node, name: &str) -> Option<Result<Node>> {
        match (object.class(), name) {
            (Class::Complex(_), "re") => Some(self.member(object.clone(), "real")),
            (Class::Complex(_), "im") => Some(self.member(object.clone(), "imag")),
            (Class::Shaped(shaped), _) => Some(self.component_of_each(object, &shaped, name)),
            _ => self.member(self.field(object.clone(), &parent(&object.ty)?), name).ok().map(Ok),
        }
    }

    fn component_of_each(&self, array: &Node, shaped: &Shaped, name: &str) -> Result<Node> {
        let component = self.member(Node::bytes(shaped.element.clone(), []), name)?;
        match (&component.op, component.class()) {
            (Op::Part(element, Step::Offset(offset)), class)
                if matches!(element.op, Op::Fixed(_)) && !matches!(class, Class::Shaped(_) | Class::Pointer(_)) =>
            {
                let op = Op::Component { array: array.clone().into(), offset: *offset, ty: component.ty.clone() };
                Ok(Node::new(open_array(&component.ty, shaped.rank), op))
            }
            _ => refuse!("`{name}` is an array, allocatable or a pointer, so it is a part of one element only"),
        }
    }

    /// `name(...)`, which the text alone does not tell from a call.
    pub(super) fn parenthesised(&self, subject: &Tree, arguments: &[Tree]) -> Result<Node> {
        // Some library has a global by the name of nearly every intrinsic, but it is not Fortran's.
        let takes_subscripts = |found: Node| match self.target(found).map(|found| found.class()) {
            Ok(Class::Array { element, .. }) => is_character(&element),
            class => matches!(class, Ok(Class::Shaped(_))),
        };
        if let Form::Name(name) = &subject.form
            && !self.program_name(name).is_some_and(takes_subscripts)
        {
            return self.intrinsic(name, self.check_all(arguments)?);
        }
        let subscript = |tree: &Tree| {
            let part = |tree: &Tree| integer_operand(self.check(tree)?, "a subscript");
            let Form::Triplet(parts) = &tree.form else { return part(tree).map(Subscript::One) };
            let [first, last, step] = parts.each_ref().map(|tree| tree.as_ref().map(part).transpose());
            Ok(Subscript::Triplet([first?, last?, step?].into()))
        };
        let (subject, subscripts) =
            (self.check(subject)?, arguments.iter().map(subscript).collect::<Result<Vec<_>>>()?);
        match (subject.class(), &subscripts[..]) {
            (Class::Shaped(shaped), _) if shaped.rank == subscripts.len() => Ok(section(subject, &shaped, subscripts)),
            (Class::Shaped(shaped), _) => {
                refuse!("`{}` has rank {}, not {}", subject.ty, shaped.rank, subscripts.len())
            }
            (Class::Array { element, .. }, [Subscript::Triplet(parts)])
                if is_character(&element) && parts[2].is_none() =>
            {
                Ok(Node::new(element.array(None), Op::Section { array: subject.into(), subscripts }))
            }
            _ => refuse!("`{}` is not an array. A substring is written `s(2:2)`", subject.ty),
        }
    }

    fn intrinsic(&self, name: &str, mut arguments: Vec<Node>) -> Result<Node> {
        let (long, count) = (scalar_type(Scalar::LONG), arguments.len());
        let class = arguments.first().map(Node::class);
        let inquire = |ty: &Type, array: &Node, inquiry, dimension: Option<Node>| {
            Node::new(
                ty.clone(),
                Op::Inquire { array: array.clone().into(), inquiry, dimension: dimension.map(Box::new) },
            )
        };
        let inquiry = match name {
            "lbound" => Inquiry::Lower,
            "ubound" => Inquiry::Upper,
            _ => Inquiry::Size,
        };
        Ok(match (name, class, count) {
            ("size", Some(Class::Shaped(_)), 1) => inquire(&long, &arguments[0], inquiry, None),
            ("size" | "lbound" | "ubound", Some(Class::Shaped(_)), 2) => {
                let dimension = integer_operand(arguments.remove(1), "a dimension")?;
                inquire(&long, &arguments[0], inquiry, Some(dimension))
            }
            ("shape" | "lbound" | "ubound", Some(Class::Shaped(Shaped { rank: rank @ 1..=16, .. })), 1) => {
                let each = |axis| inquire(&long, &arguments[0], inquiry, Some(Node::integer(Scalar::INT, axis as u64)));
                Node::new(long.vector(rank as u64), Op::Gather((1..=rank).map(each).collect()))
            }
            ("allocated" | "associated", Some(class), 1) => match (class, arguments.remove(0)) {
                (_, Node { op: Op::Repeat(first, _), .. }) => return self.intrinsic(name, vec![*first]),
                (_, Node { op: Op::Deref(pointer), .. }) => operators::truth(*pointer)?,
                (Class::Shaped(_), array) => inquire(&Type::bool(), &array, Inquiry::Exists, None),
                (_, other) => refuse!("`{}` is neither allocatable nor a pointer", other.ty),
            },
            ("len", Some(Class::Array { .. }), 1) if arguments[0].is_object() => {
                super::access::size_of(arguments.remove(0))?
            }
            ("abs", Some(Class::Number(_)), 1) => math(Math::Abs, arguments)?,
            ("isnan", _, 1) => math(Math::IsNan, arguments)?,
            ("min" | "max", _, 2..) => {
                let (function, first) = (if name == "min" { Math::Min } else { Math::Max }, arguments.remove(0));
                arguments.into_iter().try_fold(first, |best, next| math(function, vec![best, next]))?
            }
            ("mod", _, 2) => operators::binary(Binary::Remainder, arguments.remove(0), arguments.remove(0))?,
            ("real", Some(Class::Complex(_)), 1) => self.member(arguments.remove(0), "real")?,
            ("aimag", Some(Class::Complex(_)), 1) => self.member(arguments.remove(0), "imag")?,
            ("int", _, 1) => casts::construct(scalar_type(Scalar::INT), arguments)?,
            ("real", _, 1) => casts::construct(scalar_type(Scalar::Float), arguments)?,
            ("dble", _, 1) => casts::construct(scalar_type(Scalar::Double), arguments)?,
            _ => refuse!(
                "`{name}` is neither an array here nor an intrinsic that takes these arguments, and procedures cannot be called"
            ),
        })
    }
}

/// The type of an array whose bounds are known only when the expression runs.
fn open_array(element: &Type, rank: usize) -> Type {
    Type::shaped(element, vec![Dimension { lower: 1, count: Dimension::ASSUMED, stride: 0 }; rank])
}

fn section(array: Node, shaped: &Shaped, subscripts: Vec<Subscript>) -> Node {
    let rank = subscripts.iter().filter(|subscript| matches!(subscript, Subscript::Triplet(_))).count();
    let ty = if rank == 0 { shaped.element.clone() } else { open_array(&shaped.element, rank) };
    Node::new(ty, Op::Section { array: array.into(), subscripts })
}
