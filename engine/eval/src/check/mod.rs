//! Resolves names and types, turning a syntax tree into a [`Node`].

mod access;
mod added;
mod calls;
mod casts;
mod library;
mod names;
mod operators;

use std::sync::Arc;

use lanescope_symbols::Type;
use lanescope_target::Space;

pub(crate) use access::{component_names, member_names};
pub(crate) use added::added_names;
pub(crate) use calls::function_names;
pub(crate) use names::{Binding, Kind};

use crate::error::{Result, refuse};
use crate::node::Node;
use crate::scalar::{Number, Scalar};
use crate::syntax::{Form, Literal, Tree, Unary, parse_tree};
use crate::value::Origin;
use crate::{Checked, Error, Expression, Site};

/// `.back()` and a cast to a base mention their operand twice, so a chain of them doubles at each link.
const MAX_WEIGHT: usize = 1 << 13;

pub(crate) struct Checker<'a> {
    site: Site<'a>,
    /// What the frame's own names mean.
    pub bindings: Vec<Binding>,
}

impl Expression {
    pub fn check(&self, site: &Site) -> Result<Checked> {
        let checker = Checker::new(site);
        let tree = parse_tree(&self.text, &|name| checker.names_a_type(name))?;
        let root = checker.check(&tree)?;
        let truth = operators::truth(root.clone()).map(Arc::new);
        Ok(Checked { root: root.into(), truth, origin: origin(&tree) })
    }
}

impl<'a> Checker<'a> {
    pub fn new(site: &Site<'a>) -> Self {
        let mut checker = Self { site: *site, bindings: Vec::new() };
        checker.bindings = checker.bind_frame();
        checker
    }

    fn check(&self, tree: &Tree) -> Result<Node> {
        self.lower(tree).and_then(|node| if node.weight > MAX_WEIGHT { Err(Error::TooDeep) } else { Ok(node) })
    }

    fn lower(&self, tree: &Tree) -> Result<Node> {
        match &tree.form {
            Form::Literal(value) => Ok(literal(value)),
            Form::Name(name) => self.name(name),
            Form::Unary(operator, operand) => self.unary(*operator, self.check(operand)?),
            Form::Binary(operator, left, right) => self.pair(left, right, &|a, b| operators::binary(*operator, a, b)),
            Form::Conditional(condition, yes, no) => self.conditional(condition, yes, no),
            Form::Index(base, index) => self.pair(base, index, &|base, index| self.index(base, index)),
            Form::Member(base, name) => self.member(self.check(base)?, name),
            Form::Call(callee, arguments) => self.call(callee, arguments),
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

    fn conditional(&self, condition: &Tree, yes: &Tree, no: &Tree) -> Result<Node> {
        operators::conditional(self.check(condition)?, self.check(yes)?, self.check(no)?)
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
