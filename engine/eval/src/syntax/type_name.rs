//! The grammar of type names and qualified names.

use lanescope_target::Space;

use super::lexer::Token;
use super::literal::Literal;
use super::parser::Parser;
use super::tree::{Derived, TypeName};

const TYPE_WORDS: [&str; 11] =
    ["void", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "_Bool", "__int128"];
const IGNORED_WORDS: [&str; 10] =
    ["const", "volatile", "restrict", "__restrict", "__restrict__", "struct", "class", "union", "enum", "typename"];
const MAX_DERIVED: usize = 16;

impl TypeName {
    pub(super) fn cannot_be_a_value(&self) -> bool {
        let keywords = self.base.split(' ').all(|word| TYPE_WORDS.contains(&word));
        keywords || self.derived.iter().any(|derived| !matches!(derived, Derived::Array(_)))
    }
}

fn space_named(word: &str) -> Option<Space> {
    Some(match word.trim_matches('_') {
        "global" | "device" => Space::Global,
        "local" | "shared" => Space::Shared,
        "private" => Space::Private,
        "constant" => Space::Constant,
        "generic" => Space::Generic,
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn parenthesised_type(&mut self) -> Option<TypeName> {
        self.eat("(").then_some(())?;
        self.type_name().filter(|_| self.eat(")"))
    }

    pub(super) fn type_name(&mut self) -> Option<TypeName> {
        let mut space = None;
        let mut words = Vec::new();
        let mut name = None;
        loop {
            let unnamed = words.is_empty() && name.is_none();
            match *self.peek() {
                Token::Word(word) if IGNORED_WORDS.contains(&word) => {}
                Token::Word(word) if TYPE_WORDS.contains(&word) && name.is_none() => words.push(word),
                // `local` and `global` are also common names of variables.
                Token::Word(word) if space_named(word).is_some() && (!unnamed || self.type_word_is_second()) => {
                    space = space_named(word);
                }
                _ if unnamed => {
                    name = Some(self.qualified_name(true).filter(|name| !name.starts_with('$'))?);
                    continue;
                }
                _ => break,
            }
            self.at += 1;
        }
        let mut derived = self.pointers(space);
        let inner = self.attempt(|parser| {
            parser.eat("(").then_some(())?;
            Some(parser.pointers(space)).filter(|inner| !inner.is_empty() && parser.eat(")"))
        });
        let lengths: Vec<u64> = std::iter::from_fn(|| self.attempt(Self::array_length)).collect();
        derived.extend(lengths.into_iter().rev().map(Derived::Array).chain(inner.into_iter().flatten()));
        (derived.len() <= MAX_DERIVED).then(|| TypeName { base: name.unwrap_or_else(|| words.join(" ")), derived })
    }

    fn type_word_is_second(&self) -> bool {
        matches!(self.ahead(1), Token::Word(word) if !["and", "or"].contains(word))
    }

    fn pointers(&mut self, mut space: Option<Space>) -> Vec<Derived> {
        let mut derived = Vec::new();
        loop {
            match self.peek() {
                Token::Symbol("*") => derived.push(Derived::Pointer(space.take())),
                Token::Symbol("&") => derived.push(Derived::Reference),
                Token::Word(word) if IGNORED_WORDS.contains(word) => {}
                _ => return derived,
            }
            self.at += 1;
        }
    }

    fn array_length(&mut self) -> Option<u64> {
        self.eat("[").then_some(())?;
        let Token::Literal(Literal::Integer { value, .. }) = *self.peek() else { return None };
        self.at += 1;
        self.eat("]").then_some(value)
    }

    /// `a::b<int>::c`. Only a type or a call such as `f<int>(x)` may end in template arguments, since `a < b > c` compares.
    pub(super) fn qualified_name(&mut self, is_type: bool) -> Option<String> {
        self.attempt(|parser| {
            let mut name = String::from(if parser.eat("::") { "::" } else { "" });
            loop {
                let Token::Word(word) = *parser.peek() else { return None };
                parser.at += 1;
                name += word;
                let of_types = *parser.peek() == Token::Symbol("<") && matches!(parser.ahead(1), Token::Word(first) if TYPE_WORDS.contains(first) || (parser.is_type)(first));
                let arguments = parser.attempt(|parser| {
                    parser.template_arguments().filter(|_| match parser.peek() {
                        Token::Symbol("::") => true,
                        Token::Symbol("(") if of_types => true,
                        _ => is_type,
                    })
                });
                name += &arguments.unwrap_or_default();
                if !parser.eat("::") {
                    return Some(name);
                }
                name += "::";
            }
        })
    }

    /// Spelled as compilers do in debug info: `<float, vec<int, 4> >`.
    fn template_arguments(&mut self) -> Option<String> {
        self.eat("<").then_some(())?;
        let mut spelling = String::from("<");
        let mut depth = 1;
        while depth > 0 {
            let next = self.tokens.get(self.at)?;
            let text = &self.text[next.span.clone()];
            match next.token {
                Token::Symbol(">" | ">>") => {
                    for _ in 0..text.len().min(depth) {
                        spelling += if spelling.ends_with('>') { " >" } else { ">" };
                    }
                    if text.len() > depth {
                        // In `static_cast<vec<int>>(x)`, the cast takes the token.
                        return Some(spelling);
                    }
                    depth -= text.len();
                }
                Token::Symbol(",") => spelling += ", ",
                Token::Symbol("<" | "::" | "*" | "-") => {
                    depth += usize::from(text == "<");
                    spelling += text;
                }
                Token::Word(_) | Token::Literal(_) => {
                    spelling += if spelling.ends_with(super::is_word_part) { " " } else { "" };
                    spelling += text;
                }
                _ => return None,
            }
            self.at += 1;
        }
        Some(spelling)
    }
}
