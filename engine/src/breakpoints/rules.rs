//! A breakpoint's hit count and log message, parsed.

use lanescope_eval::{Expression, parse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HitRule {
    relation: Relation,
    count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Relation {
    Equal,
    Unequal,
    AtLeast,
    Above,
    AtMost,
    Below,
    MultipleOf,
}

impl HitRule {
    pub fn parse(text: &str) -> Result<Self, String> {
        use Relation::*;
        const SIGNS: [(&str, Relation); 8] = [
            ("==", Equal),
            ("!=", Unequal),
            (">=", AtLeast),
            ("<=", AtMost),
            ("=", Equal),
            (">", Above),
            ("<", Below),
            ("%", MultipleOf),
        ];
        let text = text.trim();
        let signed = SIGNS.iter().find_map(|(sign, relation)| Some((*relation, text.strip_prefix(sign)?)));
        let (relation, number) = signed.unwrap_or((Equal, text));
        let count = number.trim().parse().ok().filter(|count| *count > 0 || matches!(relation, Above | AtLeast));
        count.map(|count| Self { relation, count }).ok_or_else(|| {
            "a hit count is a number from 1, alone or after one of == != >= <= > < %, such as `5` or `>= 5`".to_owned()
        })
    }

    /// `pass` counts from 1.
    pub fn holds(self, pass: u64) -> bool {
        match self.relation {
            Relation::Equal => pass == self.count,
            Relation::Unequal => pass != self.count,
            Relation::AtLeast => pass >= self.count,
            Relation::Above => pass > self.count,
            Relation::AtMost => pass <= self.count,
            Relation::Below => pass < self.count,
            Relation::MultipleOf => pass.is_multiple_of(self.count),
        }
    }
}

#[derive(Clone, Debug)]
pub enum LogPart<E> {
    Text(String),
    Value(E),
}

/// Expressions go in braces. `{{` and `}}` are braces themselves.
pub fn parse_log(mut message: &str) -> Result<Vec<LogPart<Expression>>, String> {
    let text = |text: &str| LogPart::Text(text.replace("}}", "}"));
    let mut parts = Vec::new();
    while let Some((before, rest)) = message.split_once('{') {
        parts.push(text(before));
        if let Some(rest) = rest.strip_prefix('{') {
            parts.push(text("{"));
            message = rest;
            continue;
        }
        let (expression, rest) = rest.split_once('}').ok_or("a `{` is not closed; write `{{` for a brace")?;
        parts.push(LogPart::Value(parse(expression).map_err(|error| error.to_string())?));
        message = rest;
    }
    parts.push(text(message));
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hit_counts_pick_their_passes() {
        let passes = |text| (1..=6).filter(|pass| HitRule::parse(text).unwrap().holds(*pass)).collect::<Vec<_>>();
        assert_eq!(passes(" 5 "), [5]);
        assert_eq!(passes(">=5"), [5, 6]);
        assert_eq!(passes("> 5"), [6]);
        assert_eq!(passes("< 3"), [1, 2]);
        assert_eq!(passes("% 3"), [3, 6]);
        assert!(["0", "%0", "-1", "five", ">"].iter().all(|text| HitRule::parse(text).is_err()));
    }

    #[test]
    fn doubled_braces_are_text() {
        let spell = |part: &LogPart<Expression>| match part {
            LogPart::Text(text) => text.clone(),
            LogPart::Value(expression) => format!("<{expression}>"),
        };
        assert_eq!(parse_log("{{x}} is {a + 1}!").unwrap().iter().map(spell).collect::<String>(), "{x} is <a + 1>!");
        assert!(parse_log("open {a").is_err());
    }
}
