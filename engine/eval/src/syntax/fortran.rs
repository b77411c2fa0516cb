//! Fortran's expressions, as the same trees as C's. Names are put in lower case.

use super::lexer::{Spanned, Token, is_word_part, symbol, tokenize_with};
use super::literal::Literal;
use super::parser::Parser;
use super::tree::{Binary, Form, Tree, Unary};
use crate::Error;
use crate::scalar::{Number, Scalar};

/// Each is read as the symbol beside it.
const SPELLINGS: [(&str, &str); 14] = [
    (".and.", "&&"),
    (".or.", "||"),
    (".not.", "!"),
    (".eqv.", ".eqv."),
    (".neqv.", ".neqv."),
    (".eq.", "=="),
    (".ne.", "!="),
    (".lt.", "<"),
    (".le.", "<="),
    (".gt.", ">"),
    (".ge.", ">="),
    ("/=", "!="),
    ("**", "**"),
    ("%", "."),
];

/// Above comparisons, and above sums.
const NOT_OPERAND: u8 = 3;
const SIGN_OPERAND: u8 = 5;

fn starts_with(text: &str, prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

fn operator(rest: &str) -> Option<(&'static str, &'static str)> {
    SPELLINGS.into_iter().find(|(spelling, _)| starts_with(rest, spelling))
}

fn token(rest: &str) -> Result<(Token<'_>, usize), String> {
    if let Some((spelling, meaning)) = operator(rest) {
        return Ok((Token::Symbol(meaning), spelling.len()));
    }
    if let Some(truth) = [".false.", ".true."].into_iter().find(|truth| starts_with(rest, truth)) {
        return Ok((Token::Literal(Literal::Bool(truth == ".true.")), truth.len()));
    }
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
        return number(rest);
    }
    if rest.starts_with(['\'', '"']) {
        return string(rest);
    }
    match rest.find(|c| !is_word_part(c)).unwrap_or(rest.len()) {
        0 => symbol(rest),
        length => Ok((Token::Word(&rest[..length]), length)),
    }
}

/// Such as `12`, `1.5d-3` or `2_8`. In `1.eq.n` the point is not the number's.
fn number(rest: &str) -> Result<(Token<'_>, usize), String> {
    let bytes = rest.as_bytes();
    let continues = |at: usize| match bytes[at] {
        b'+' | b'-' => b"eEdD".contains(&bytes[at - 1]),
        b'.' => operator(&rest[at..]).is_none(),
        byte => byte.is_ascii_alphanumeric() || byte == b'_',
    };
    let length = (1..bytes.len()).find(|at| !continues(*at)).unwrap_or(bytes.len());
    let text = rest[..length].to_ascii_lowercase();
    let (digits, kind) = text.split_once('_').unwrap_or((&text, if text.contains('d') { "8" } else { "4" }));
    let real = |value: Option<f64>, scalar| Some(Literal::Float(value.filter(|value| value.is_finite())?, scalar));
    let literal = match (digits.parse::<i64>(), kind) {
        (Ok(value), "1" | "2" | "4" | "8") => {
            let fits =
                kind != "8" && Scalar::INT.convert(Number::Integer(value.into())) == Number::Integer(value.into());
            Some(Literal::Integer {
                value: value as u64,
                scalar: if fits { Scalar::INT } else { Scalar::LONG },
                pattern: false,
            })
        }
        _ if !digits.contains(['.', 'e', 'd']) => None,
        (_, "4") => real(digits.parse::<f32>().ok().map(f64::from), Scalar::Float),
        (_, "8") => real(digits.replace('d', "e").parse().ok(), Scalar::Double),
        _ => None,
    };
    Ok((Token::Literal(literal.ok_or_else(|| format!("`{}` is not a valid number", &rest[..length]))?), length))
}

/// A doubled quote stands for one.
fn string(rest: &str) -> Result<(Token<'_>, usize), String> {
    let (bytes, mut text, mut at) = (rest.as_bytes(), Vec::new(), 1);
    loop {
        match bytes[at..] {
            [] => return Err(format!("the closing {} is missing", bytes[0] as char)),
            [first, second, ..] if first == bytes[0] && second == first => at += 1,
            [last, ..] if last == bytes[0] => return Ok((Token::Literal(Literal::String(text)), at + 1)),
            _ => {}
        }
        text.push(bytes[at]);
        at += 1;
    }
}

pub fn parse_fortran(text: &str) -> Result<Tree, Error> {
    let tokens: Vec<Spanned> = tokenize_with(text, token)?;
    let mut parser = Parser::new(text, tokens, &|_| false);
    let start = parser.start();
    let mut tree = parser.operation(0)?;
    if parser.eat("=") {
        let source = parser.operation(0)?;
        tree = parser.tree(start, Form::Assign(None, tree.into(), Some(source.into())))?;
    }
    parser.finish(tree)
}

impl Parser<'_> {
    fn operation(&mut self, above: u8) -> Result<Tree, Error> {
        self.nested(|parser| {
            let start = parser.start();
            let mut left = parser.signed()?;
            while let Some((operator, precedence)) = parser.operator().filter(|(_, precedence)| *precedence > above) {
                parser.at += 1;
                let form = match operator {
                    Some(operator) => Form::Binary(operator, left.into(), parser.operation(precedence)?.into()),
                    None => Form::Power(left.into(), parser.operation(precedence - 1)?.into()),
                };
                left = parser.tree(start, form)?;
            }
            Ok(left)
        })
    }

    /// `**` has no [`Binary`].
    fn operator(&self) -> Option<(Option<Binary>, u8)> {
        let Token::Symbol(symbol) = *self.peek() else { return None };
        let (symbol, precedence) = match symbol {
            ".eqv." => ("==", 1),
            ".neqv." => ("!=", 1),
            "||" => (symbol, 2),
            "&&" => (symbol, NOT_OPERAND),
            "==" | "!=" | "<" | "<=" | ">" | ">=" => (symbol, 4),
            "+" | "-" => (symbol, SIGN_OPERAND),
            "*" | "/" => (symbol, 6),
            "**" => (symbol, 7),
            _ => return None,
        };
        Some((Binary::from_symbol(symbol).map(|(operator, _)| operator), precedence))
    }

    fn signed(&mut self) -> Result<Tree, Error> {
        let start = self.start();
        let (operator, above) = match self.peek() {
            Token::Symbol("!") => (Unary::Not, NOT_OPERAND),
            Token::Symbol("-") => (Unary::Negate, SIGN_OPERAND + 1),
            Token::Symbol("+") => (Unary::Plus, SIGN_OPERAND + 1),
            _ => return self.designator(),
        };
        self.at += 1;
        let operand = self.operation(above)?;
        self.tree(start, Form::Unary(operator, operand.into()))
    }

    fn designator(&mut self) -> Result<Tree, Error> {
        // A pointer stands for its target already. The expressions of its children are spelled as in C.
        self.eat("*");
        let start = self.start();
        let mut tree = match self.peek().clone() {
            Token::Literal(literal) => {
                self.at += 1;
                self.tree(start, Form::Literal(literal))?
            }
            Token::Symbol("(") => {
                self.at += 1;
                let inner = self.operation(0)?;
                self.expect(")")?;
                Tree { span: start..self.tokens[self.at - 1].span.end, ..inner }
            }
            _ => {
                let mut name = self.lower_word("a value")?;
                if matches!(self.ahead(1), Token::Word(_)) && self.eat("::") {
                    name = format!("{name}::{}", self.lower_word("a name")?);
                }
                self.tree(start, Form::Name(name))?
            }
        };
        loop {
            let form = if self.eat(".") || self.eat("->") {
                Form::Member(tree.into(), self.lower_word("a component's name")?)
            } else if self.eat("(") {
                let mut subscripts = Vec::new();
                while !self.eat(")") {
                    if !subscripts.is_empty() {
                        self.expect(",")?;
                    }
                    subscripts.push(self.subscript()?);
                }
                Form::Call(tree.into(), subscripts)
            } else {
                return Ok(tree);
            };
            tree = self.tree(start, form)?;
        }
    }

    fn lower_word(&mut self, what: &str) -> Result<String, Error> {
        let Token::Word(word) = *self.peek() else { return Err(self.expected(what)) };
        self.at += 1;
        Ok(word.to_lowercase())
    }

    fn subscript(&mut self) -> Result<Tree, Error> {
        let start = self.start();
        let part = |parser: &mut Self| match parser.peek() {
            Token::Symbol(":" | "::" | "," | ")") => Ok(None),
            _ => parser.operation(0).map(Some),
        };
        let first = part(self)?;
        let parts = if self.eat("::") {
            [first, None, part(self)?]
        } else if self.eat(":") {
            [first, part(self)?, if self.eat(":") { part(self)? } else { None }]
        } else {
            return first.ok_or_else(|| self.expected("a subscript"));
        };
        self.tree(start, Form::Triplet(parts.into()))
    }
}
