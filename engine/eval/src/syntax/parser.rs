//! The grammar of expressions, by precedence climbing.

use super::lexer::{Spanned, Token, tokenize};
use super::tree::{Binary, Form, REPEAT_PRECEDENCE, Tree, TypeName, Unary};
use crate::Error;

/// Every later pass recurses over the tree, so these bound its use of the stack.
const MAX_NESTING: usize = 64;
const MAX_HEIGHT: usize = 128;

const CASTS: [&str; 3] = ["static_cast", "reinterpret_cast", "const_cast"];

pub struct Parser<'t> {
    pub(super) text: &'t str,
    pub(super) tokens: Vec<Spanned<'t>>,
    pub(super) at: usize,
    nesting: usize,
    /// Settles whether `(a) - b` is a cast, which the text alone does not.
    pub(super) is_type: &'t dyn Fn(&str) -> bool,
}

pub fn parse_tree(text: &str, is_type: &dyn Fn(&str) -> bool) -> Result<Tree, Error> {
    let mut parser = Parser::new(text, tokenize(text)?, is_type);
    let tree = parser.assignment()?;
    parser.eat(";");
    parser.finish(tree)
}

impl<'t> Parser<'t> {
    pub(super) fn new(text: &'t str, tokens: Vec<Spanned<'t>>, is_type: &'t dyn Fn(&str) -> bool) -> Self {
        Self { text, tokens, at: 0, nesting: 0, is_type }
    }

    pub(super) fn finish(&self, tree: Tree) -> Result<Tree, Error> {
        if *self.peek() == Token::End { Ok(tree) } else { Err(self.expected("an operator")) }
    }

    pub(super) fn peek(&self) -> &Token<'t> {
        self.ahead(0)
    }

    pub(super) fn ahead(&self, by: usize) -> &Token<'t> {
        self.tokens.get(self.at + by).map_or(&Token::End, |next| &next.token)
    }

    pub(super) fn eat(&mut self, symbol: &'static str) -> bool {
        let found = *self.peek() == Token::Symbol(symbol);
        self.at += usize::from(found);
        found
    }

    /// Runs `rule`, and takes back what it consumed if it does not match.
    pub(super) fn attempt<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let before = self.at;
        let matched = rule(self);
        if matched.is_none() {
            self.at = before;
        }
        matched
    }

    pub(super) fn expect(&mut self, symbol: &'static str) -> Result<(), Error> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        let next = &self.tokens[self.at];
        let problem = match next.token {
            Token::End => format!("expected {what}"),
            _ => format!("expected {what}, found `{}`", &self.text[next.span.clone()]),
        };
        Error::syntax(problem, self.text, next.span.start)
    }

    pub(super) fn start(&self) -> usize {
        self.tokens[self.at].span.start
    }

    pub(super) fn tree(&self, start: usize, form: Form) -> Result<Tree, Error> {
        let height = form.height();
        if height > MAX_HEIGHT {
            return Err(Error::TooDeep);
        }
        Ok(Tree { form, span: start..self.tokens[self.at - 1].span.end, height })
    }

    pub(super) fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Result<Tree, Error>) -> Result<Tree, Error> {
        if self.nesting == MAX_NESTING {
            return Err(Error::TooDeep);
        }
        self.nesting += 1;
        let tree = rule(self);
        self.nesting -= 1;
        tree
    }

    fn assignment(&mut self) -> Result<Tree, Error> {
        let start = self.start();
        let left = self.binary(0)?;
        if self.eat("?") {
            let yes = self.nested(Self::assignment)?;
            self.expect(":")?;
            let no = self.nested(Self::assignment)?;
            return self.tree(start, Form::Conditional(left.into(), yes.into(), no.into()));
        }
        let Token::Symbol(symbol) = self.peek() else { return Ok(left) };
        let Some(operator) = symbol.strip_suffix('=') else { return Ok(left) };
        let operator = Binary::from_symbol(operator).map(|(operator, _)| operator);
        self.at += 1;
        let right = self.nested(Self::assignment)?;
        self.tree(start, Form::Assign(operator, left.into(), Some(right.into())))
    }

    fn binary(&mut self, above: u8) -> Result<Tree, Error> {
        let start = self.start();
        let mut left = self.unary()?;
        while let Some((operator, precedence)) = self.infix().filter(|(_, precedence)| *precedence > above) {
            self.at += 1;
            let right = self.nested(|parser| parser.binary(precedence))?.into();
            let form = match operator {
                Some(operator) => Form::Binary(operator, left.into(), right),
                None => Form::Repeat(left.into(), right),
            };
            left = self.tree(start, form)?;
        }
        Ok(left)
    }

    /// The next operator and its precedence. `@` has no [`Binary`].
    fn infix(&self) -> Option<(Option<Binary>, u8)> {
        let symbol = match self.peek() {
            Token::Symbol("@") => return Some((None, REPEAT_PRECEDENCE)),
            Token::Symbol(symbol) => symbol,
            Token::Word("and") => "&&",
            Token::Word("or") => "||",
            _ => return None,
        };
        Binary::from_symbol(symbol).map(|(operator, precedence)| (Some(operator), precedence))
    }

    fn unary(&mut self) -> Result<Tree, Error> {
        let start = self.start();
        let operator = match self.peek() {
            Token::Symbol("+") => Unary::Plus,
            Token::Symbol("-") => Unary::Negate,
            Token::Symbol("!") => Unary::Not,
            Token::Symbol("~") => Unary::Complement,
            Token::Symbol("*") => Unary::Deref,
            Token::Symbol("&") => Unary::AddressOf,
            Token::Word("sizeof") => Unary::SizeOf,
            _ => return self.step_or_cast(),
        };
        self.at += 1;
        if operator == Unary::SizeOf
            && let Some(name) = self.attempt(|parser| parser.parenthesised_type().filter(|name| parser.surely(name)))
        {
            return self.tree(start, Form::SizeOfType(name));
        }
        let operand = self.nested(Self::unary)?;
        self.tree(start, Form::Unary(operator, operand.into()))
    }

    fn step_or_cast(&mut self) -> Result<Tree, Error> {
        let start = self.start();
        if let Some(step) = self.step() {
            let operand = self.nested(Self::unary)?;
            return self.tree(start, Form::Assign(Some(step), operand.into(), None));
        }
        let Some(name) = self.attempt(Self::cast_prefix) else {
            return self.primary().and_then(|tree| self.postfix(tree));
        };
        if self.list_follows() {
            let components = self.arguments()?;
            return self.postfix(self.tree(start, Form::Cast(name, components))?);
        }
        let operand = self.nested(Self::unary)?;
        self.tree(start, Form::Cast(name, vec![operand]))
    }

    fn step(&mut self) -> Option<Binary> {
        self.eat("++").then_some(Binary::Add).or_else(|| self.eat("--").then_some(Binary::Subtract))
    }

    fn surely(&self, name: &TypeName) -> bool {
        name.cannot_be_a_value() || (self.is_type)(&name.base)
    }

    fn cast_prefix(&mut self) -> Option<TypeName> {
        let name = self.parenthesised_type()?;
        let casts = match self.peek() {
            Token::Word("and" | "or") => false,
            Token::Word(_) | Token::Literal(_) | Token::Symbol("(" | "!" | "~" | "::") => true,
            Token::Symbol("+" | "-" | "*" | "&") => self.surely(&name),
            _ => false,
        };
        casts.then_some(name)
    }

    /// Whether `(a, b)` comes next.
    fn list_follows(&self) -> bool {
        let mut depth = 0;
        for next in &self.tokens[self.at..] {
            match next.token {
                Token::Symbol("(") => depth += 1,
                Token::Symbol(")") => depth -= 1,
                Token::Symbol(",") if depth == 1 => return true,
                _ => {}
            }
            if depth <= 0 {
                break;
            }
        }
        false
    }

    fn arguments(&mut self) -> Result<Vec<Tree>, Error> {
        self.expect("(")?;
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() && !self.eat(",") {
                return Err(self.expected("`,` or `)`"));
            }
            arguments.push(self.nested(Self::assignment)?);
        }
        Ok(arguments)
    }

    fn postfix(&mut self, mut tree: Tree) -> Result<Tree, Error> {
        let start = tree.span.start;
        loop {
            let form = if self.eat("[") {
                let index = self.nested(Self::assignment)?;
                self.expect("]")?;
                Form::Index(tree.into(), index.into())
            } else if self.eat(".") {
                Form::Member(tree.into(), self.member_name()?)
            } else if self.eat("->") {
                let target = Tree {
                    span: tree.span.clone(),
                    height: tree.height + 1,
                    form: Form::Unary(Unary::Deref, tree.into()),
                };
                Form::Member(target.into(), self.member_name()?)
            } else if *self.peek() == Token::Symbol("(") {
                Form::Call(tree.into(), self.arguments()?)
            } else if let Some(step) = self.step() {
                Form::Assign(Some(step), tree.into(), None)
            } else {
                return Ok(tree);
            };
            tree = self.tree(start, form)?;
        }
    }

    fn member_name(&mut self) -> Result<String, Error> {
        self.qualified_name(false).ok_or_else(|| self.expected("a member's name"))
    }

    fn primary(&mut self) -> Result<Tree, Error> {
        let start = self.start();
        let form = match self.peek().clone() {
            Token::Literal(literal) => {
                self.at += 1;
                Form::Literal(literal)
            }
            Token::Symbol("(") => {
                self.at += 1;
                let inner = self.nested(Self::assignment)?;
                self.expect(")")?;
                return Ok(Tree { span: start..self.tokens[self.at - 1].span.end, ..inner });
            }
            Token::Word(word) if CASTS.contains(&word) => self.named_cast(word)?,
            _ => Form::Name(self.qualified_name(false).ok_or_else(|| self.expected("a value"))?),
        };
        self.tree(start, form)
    }

    fn named_cast(&mut self, keyword: &str) -> Result<Form, Error> {
        self.at += 1;
        self.expect("<")?;
        let name = self.attempt(Self::type_name).ok_or_else(|| self.expected("a type"))?;
        if !(name.base.ends_with('>') && self.eat(">>")) {
            self.expect(">")?;
        }
        self.expect("(")?;
        let operand = self.nested(Self::assignment)?;
        self.expect(")")?;
        Ok(match keyword {
            "reinterpret_cast" => Form::Reinterpret(name, operand.into()),
            _ => Form::Cast(name, vec![operand]),
        })
    }
}
