//! Text to syntax trees. No symbols are needed.

mod fortran;
mod lexer;
mod literal;
mod parser;
mod tree;
mod type_name;

use std::fmt;
use std::sync::Arc;

pub(crate) use fortran::parse_fortran;
pub(crate) use lexer::is_word_part;
pub(crate) use literal::Literal;
pub(crate) use parser::parse_tree;
pub(crate) use tree::{Binary, Derived, Form, Tree, TypeName, Unary};

use crate::Error;

pub(crate) const MAX_LENGTH: usize = 4096;

/// Well-formed text. It means something once it is [checked](Expression::check) at a place in the program.
#[derive(Clone, Debug)]
pub struct Expression {
    pub(crate) text: Arc<str>,
    pub(crate) tree: Arc<Tree>,
    /// It is the new value of C's `a /= b`, which in Fortran compares.
    pub(crate) divides_in_place: bool,
}

/// The lanes over which the caller is asked to run an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    Lanes,
    Workgroup,
    Resident,
}

impl Spread {
    pub(crate) const NAMES: [(&str, Self); 3] =
        [("$lanes", Self::Lanes), ("$workgroup", Self::Workgroup), ("$resident", Self::Resident)];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find(|row| row.0 == name).map(|row| row.1)
    }
}

/// The text may be C or Fortran. Where it is checked decides which.
pub fn parse(text: &str) -> Result<Expression, Error> {
    if text.len() > MAX_LENGTH {
        return Err(Error::TooLong);
    }
    let tree = parse_tree(text, &|_| false).or_else(|error| parse_fortran(text).or(Err(error)))?;
    Ok(Expression { tree: tree.into(), text: text.into(), divides_in_place: false })
}

impl Expression {
    /// `E`, if the whole expression is `$lanes(E)`, `$workgroup(E)` or `$resident(E)`.
    pub fn spread(&self) -> Option<(Spread, Expression)> {
        let Form::Call(callee, arguments) = &self.tree.form else { return None };
        let (Form::Name(name), [argument]) = (&callee.form, arguments.as_slice()) else { return None };
        Some((Spread::named(name)?, parse(self.part(argument)).ok()?))
    }

    /// The target and the new value, if the whole expression assigns. `a += b` gives `a` and `(a) + (b)`.
    pub fn assignment(&self) -> Option<(Expression, Expression)> {
        let Form::Assign(operator, target, source) = &self.tree.form else { return None };
        let target = self.part(target);
        let source = source.as_ref().map_or("1", |source| self.part(source));
        let source = match operator {
            Some(operator) => parse(&format!("({target}) {} ({source})", operator.symbol())),
            None => parse(source),
        };
        Some((parse(target).ok()?, Expression { divides_in_place: *operator == Some(Binary::Divide), ..source.ok()? }))
    }

    fn part(&self, tree: &Tree) -> &str {
        &self.text[tree.span.clone()]
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text.trim())
    }
}
