//! Keeps a program that fails in a loop from flooding the console.

use std::collections::HashMap;

use lanescope_link::Notice;

const MAX_TOPICS: usize = 256;
const TEXTS_PER_TOPIC: usize = 4;
const MAX_CHARACTERS: usize = 2000;

#[derive(Default)]
pub struct Notices(HashMap<String, Topic>);

#[derive(Default)]
struct Topic {
    count: u64,
    shown: Vec<String>,
}

impl Notices {
    /// What to show: a topic's first few different texts, and then its count at each power of ten.
    pub fn admit(&mut self, notice: Notice) -> Option<String> {
        let [mut name, text] =
            [notice.topic, notice.text].map(|text| text.chars().take(MAX_CHARACTERS).collect::<String>());
        let overflows = self.0.len() >= MAX_TOPICS && !self.0.contains_key(&name);
        if overflows {
            name = "Other calls failed".into();
        }
        let topic = self.0.entry(name.clone()).or_default();
        topic.count += 1;
        if topic.shown.len() < TEXTS_PER_TOPIC && !topic.shown.contains(&text) {
            topic.shown.push(text.clone());
            return Some(text);
        }
        (topic.count == 10_u64.pow(topic.count.ilog10())).then(|| format!("{name} ({} times so far)", topic.count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_counted_and_a_new_cause_is_shown() {
        let mut notices = Notices::default();
        let texts = std::iter::repeat_n("a", 150).chain(["b"]);
        let shown: Vec<_> =
            texts.filter_map(|text| notices.admit(Notice { topic: "t".into(), text: text.into() })).collect();
        assert_eq!(shown, ["a", "t (10 times so far)", "t (100 times so far)", "b"]);
    }
}
