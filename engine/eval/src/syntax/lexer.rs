//! Splits text into tokens.

use std::ops::Range;

use super::literal::{self, Literal};
use crate::Error;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'t> {
    /// An identifier or a keyword. It may start with `$`.
    Word(&'t str),
    Literal(Literal),
    Symbol(&'static str),
    End,
}

#[derive(Clone, Debug)]
pub struct Spanned<'t> {
    pub token: Token<'t>,
    pub span: Range<usize>,
}

/// Longest first.
const SYMBOLS: [&str; 48] = [
    "<<=", ">>=", "->", "::", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=", "%=",
    "&=", "|=", "^=", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", "=", "?", ":", ".", ",", "@", "(",
    ")", "[", "]", "{", "}", ";", "#",
];

pub fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

pub fn tokenize(text: &str) -> Result<Vec<Spanned<'_>>, Error> {
    tokenize_with(text, token)
}

/// Gives the token that a text starts with, and its length.
type Scanner = fn(&str) -> Result<(Token<'_>, usize), String>;

/// The last token is [`Token::End`].
pub fn tokenize_with(text: &str, token: Scanner) -> Result<Vec<Spanned<'_>>, Error> {
    let mut tokens = Vec::new();
    let mut start = 0;
    loop {
        start = text.len() - text[start..].trim_start().len();
        if start == text.len() {
            tokens.push(Spanned { token: Token::End, span: start..start });
            return Ok(tokens);
        }
        let (token, length) = token(&text[start..]).map_err(|problem| Error::syntax(problem, text, start))?;
        tokens.push(Spanned { token, span: start..start + length });
        start += length;
    }
}

fn token(rest: &str) -> Result<(Token<'_>, usize), String> {
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
        let length = number_length(rest.as_bytes());
        return Ok((Token::Literal(literal::number(&rest[..length])?), length));
    }
    if rest.starts_with(['\'', '"']) {
        return literal::quoted(rest).map(|(literal, length)| (Token::Literal(literal), length));
    }
    let length = rest.find(|c| !is_word_part(c)).unwrap_or(rest.len());
    let token = match &rest[..length] {
        "" => return symbol(rest),
        "true" => Token::Literal(Literal::Bool(true)),
        "false" => Token::Literal(Literal::Bool(false)),
        "nullptr" | "NULL" => Token::Literal(Literal::Null),
        word => Token::Word(word),
    };
    Ok((token, length))
}

pub fn symbol(rest: &str) -> Result<(Token<'_>, usize), String> {
    match SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
        Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
        None => Err(format!("unexpected character `{}`", rest.chars().take(1).collect::<String>().escape_debug())),
    }
}

fn number_length(text: &[u8]) -> usize {
    let exponent = if matches!(text, [b'0', b'x' | b'X', ..]) { b'p' } else { b'e' };
    let continues = |at: usize| match text[at] {
        b'+' | b'-' => text[at - 1].to_ascii_lowercase() == exponent,
        byte => byte.is_ascii_alphanumeric() || b"._'".contains(&byte),
    };
    (1..text.len()).find(|&at| !continues(at)).unwrap_or(text.len())
}
