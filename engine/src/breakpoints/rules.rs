//! A breakpoint's condition, hit count and log message: parsed, and then checked at each of its places.

use lanescope_eval::{Checked, Error, Expression, Site, parse};

/// Why a breakpoint's condition, count or message means nothing at some place.
#[derive(Clone, Debug)]
pub struct Flaw {
    pub message: String,
    /// It names something that only the other side has, so it is no mistake on a line that both sides hold.
    pub is_for_other_side: bool,
}

impl Flaw {
    fn new(part: &str, why: impl std::fmt::Display) -> Self {
        Self { message: format!("error in the {part}: {why}"), is_for_other_side: false }
    }

    fn of_check(part: &str, error: Error, site: &Site) -> Self {
        // The host's copy of a SYCL kernel can index an accessor only by a call.
        let is_for_other_side =
            matches!(error, Error::OtherSide { .. }) || !site.on_gpu && matches!(error, Error::WouldCall { .. });
        Self { is_for_other_side, ..Self::new(part, error) }
    }
}

/// What decides whether a breakpoint fires, and what it prints.
#[derive(Clone, Debug)]
pub struct Rules<E> {
    pub condition: Option<E>,
    pub hits: Option<HitRule>,
    pub log: Option<Vec<LogPart<E>>>,
}

impl Rules<Expression> {
    pub fn parse(condition: &Option<String>, hits: &Option<String>, log: &Option<String>) -> Result<Self, Flaw> {
        fn given(text: &Option<String>) -> Option<&str> {
            text.as_deref().filter(|text| !text.trim().is_empty())
        }
        Ok(Self {
            condition: given(condition).map(parse).transpose().map_err(|why| Flaw::new("condition", why))?,
            hits: given(hits).map(HitRule::parse).transpose().map_err(|why| Flaw::new("hit count", why))?,
            log: given(log).map(parse_log).transpose().map_err(|why| Flaw::new("log message", why))?,
        })
    }

    pub fn check(&self, site: &Site) -> Result<Rules<Checked>, Flaw> {
        let condition = self.condition.as_ref().map(|condition| condition.check(site)?.condition());
        let part = |part: &LogPart<Expression>| match part {
            LogPart::Text(text) => Ok(LogPart::Text(text.clone())),
            LogPart::Value(expression) => expression.check(site).map(LogPart::Value),
        };
        let log = self.log.as_ref().map(|parts| parts.iter().map(part).collect());
        Ok(Rules {
            condition: condition.transpose().map_err(|error| Flaw::of_check("condition", error, site))?,
            hits: self.hits,
            log: log.transpose().map_err(|error| Flaw::of_check("log message", error, site))?,
        })
    }
}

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
fn parse_log(mut message: &str) -> Result<Vec<LogPart<Expression>>, String> {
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
