//! Resolves names and types, turning a syntax tree into a [`Node`].

mod access;
mod added;
mod calls;
mod casts;
mod fortran;
mod invoke;
mod library;
mod names;
mod operators;
mod overloads;
mod prototypes;
mod registers;
mod spaces;

use std::cell::Cell;
use std::sync::Arc;

use lanescope_symbols::Type;
use lanescope_target::Space;

pub(crate) use access::{component_names, member_names};
pub(crate) use added::added_names;
pub(crate) use calls::function_names;
pub(crate) use names::{Binding, Kind};

use crate::error::{Result, refuse};
use crate::node::{Math, Node};
use crate::scalar::{Number, Scalar};
use crate::syntax::{Binary, Form, Literal, Tree, Unary, parse_fortran, parse_tree};
use crate::types::{Class, record_of};
use crate::value::Origin;
use crate::{Calling, Checked, Error, Expression, Site};

/// `.back()` and a cast to a base mention their operand twice, so a chain of them doubles at each link.
const MAX_WEIGHT: usize = 1 << 13;

pub(crate) struct Checker<'a> {
    site: Site<'a>,
    /// What the frame's own names mean.
    pub bindings: Vec<Binding>,
    /// How many calls there have been. `None` where calls are not allowed.
    calls: Cell<Option<usize>>,
}

impl Expression {
    pub fn check(&self, site: &Site) -> Result<Checked> {
        let (root, origin) = self.lower(&Checker::new(site))?;
        let truth = operators::truth(root.clone()).map(Arc::new);
        Ok(Checked { root: root.into(), truth, origin })
    }

    /// Unlike [`Expression::check`], it lets the expression call the program's functions.
    pub fn check_with_calls(&self, site: &Site) -> Result<Calling> {
        let (root, origin) = self.lower(&Checker { calls: Cell::new(Some(0)), ..Checker::new(site) })?;
        Ok(Calling { root, origin, under_way: None })
    }

    fn lower(&self, checker: &Checker) -> Result<(Node, Origin)> {
        let tree = match checker.is_fortran() {
            true if self.divides_in_place => {
                refuse!("in the console `/=` would divide and assign, as in C; write `.ne.`")
            }
            true => parse_fortran(&self.text)?,
            false => parse_tree(&self.text, &|name| checker.names_a_type(name))?,
        };
        // A polymorphic variable that stands alone is shown with the type that it has then.
        let root = match &tree.form {
            Form::Name(name) => checker.pointee(checker.name(name)?)?,
            _ => checker.check(&tree)?,
        };
        Ok((root, origin(&tree)))
    }
}

impl<'a> Checker<'a> {
    pub fn new(site: &Site<'a>) -> Self {
        let mut checker = Self { site: *site, bindings: Vec::new(), calls: Cell::new(None) };
        checker.bindings = checker.bind_frame();
        checker
    }

    fn check(&self, tree: &Tree) -> Result<Node> {
        self.lower(tree).and_then(|node| if node.weight > MAX_WEIGHT { Err(Error::TooDeep) } else { Ok(node) })
    }

    fn lower(&self, tree: &Tree) -> Result<Node> {
        match &tree.form {
            Form::Literal(value) => Ok(literal(value)),
            Form::Name(name) => self.target(self.name(name)?),
            Form::Unary(operator, operand) => {
                self.overloadable(operator.symbol(), [self.check(operand)?], |[a]| self.unary(*operator, a))
            }
            Form::Binary(operator, left, right) => self.pair(left, right, &|a, b| {
                if operator.compares() || *operator == Binary::Subtract {
                    self.common_space(&a, &b)?;
                }
                self.overloadable(operator.symbol(), [a, b], |[a, b]| operators::binary(*operator, a, b))
            }),
            Form::Conditional(condition, yes, no) => self.conditional(condition, yes, no),
            Form::Index(base, index) => {
                self.pair(base, index, &|a, b| self.overloadable("[]", [a, b], |[a, b]| self.index(a, b)))
            }
            Form::Member(base, name) => self.target(self.member(self.check(base)?, name)?),
            Form::Call(subject, arguments) if self.is_fortran() => self.parenthesised(subject, arguments),
            Form::Power(base, exponent) => self.pair(base, exponent, &|a, b| operators::math(Math::Power, vec![a, b])),
            Form::Triplet(_) => refuse!("a range such as `1:n` can only be a subscript"),
            Form::Call(callee, arguments) => self.call(callee, arguments, None),
            Form::Cast(name, operands) => self.cast(name, operands),
            Form::Reinterpret(name, operand) => self.reinterpret(name, operand),
            Form::SizeOfType(name) => access::size_of_type(&self.resolve_type(name)?),
            Form::Repeat(first, count) => {
                let is_element = matches!(first.form, Form::Unary(Unary::Deref, _) | Form::Index(..));
                self.pair(first, count, &|first, count| self.repeat(first, is_element, count))
            }
            Form::Assign(None, ..) => {
                refuse!("`=` assigns, which only a whole expression in the console may do; to compare, write `==`")
            }
            Form::Assign(..) => refuse!("this operator assigns, which only a whole expression in the console may do"),
        }
    }

    fn pair(&self, left: &Tree, right: &Tree, combine: &dyn Fn(Node, Node) -> Result<Node>) -> Result<Node> {
        combine(self.check(left)?, self.check(right)?)
    }

    /// The program's own operator serves only where the built-in one does not.
    fn overloadable<const N: usize>(
        &self,
        symbol: &str,
        operands: [Node; N],
        built_in: impl FnOnce([Node; N]) -> Result<Node>,
    ) -> Result<Node> {
        // A map's `operator[]` would add the key that it does not find.
        let is_plain = |operand: &Node| record_of(&operand.ty).is_none();
        if operands.iter().all(is_plain) || matches!(operands[0].class(), Class::Collection(_)) {
            return built_in(operands);
        }
        built_in(operands.clone()).or_else(|error| self.call_operator(symbol, &operands).unwrap_or(Err(error)))
    }

    fn conditional(&self, condition: &Tree, yes: &Tree, no: &Tree) -> Result<Node> {
        self.choice(self.check(condition)?, self.check(yes)?, self.check(no)?)
    }

    fn check_all(&self, trees: &[Tree]) -> Result<Vec<Node>> {
        trees.iter().map(|tree| self.check(tree)).collect()
    }
}

fn literal(literal: &Literal) -> Node {
    match literal {
        Literal::Integer { value, scalar, .. } => Node::integer(*scalar, *value),
        Literal::Float(value, scalar) => Node::number(*scalar, Number::Float(*value)),
        Literal::Char(byte) => Node::bytes(Type::char(), [*byte]),
        Literal::Bool(value) => Node::integer(Scalar::Bool, *value),
        Literal::Null => Node::bytes(Type::void().pointer(Space::Generic), [0; 8]),
        Literal::String(text) => {
            Node::bytes(Type::char().array(Some(text.len() as u64 + 1)), [text, &[0][..]].concat())
        }
    }
}

fn origin(tree: &Tree) -> Origin {
    match &tree.form {
        Form::Literal(Literal::Integer { pattern: true, .. } | Literal::Char(_)) => Origin::BitPattern,
        Form::Literal(_) => Origin::Literal,
        Form::Unary(Unary::Negate | Unary::Plus, operand) if origin(operand) != Origin::Program => Origin::Literal,
        _ => Origin::Program,
    }
}
