//! One line that describes a value in many lanes.

use std::collections::HashSet;

use lanescope_target::Lane;

use crate::Number;

type Entry = (Lane, String, Option<Number>);

/// Takes each lane's summary and number, in rising order of lanes. A summary in angle brackets is an unavailable value.
pub fn summarise(values: &[Entry]) -> String {
    let (missing, present): (Vec<&Entry>, Vec<&Entry>) = values.iter().partition(|entry| entry.1.starts_with('<'));
    let Some(first) = values.first() else { return "no lanes".into() };
    if values.iter().all(|entry| entry.1 == first.1) {
        return match values {
            [(lane, text, _)] => format!("{text} in lane {lane}"),
            _ => same(&first.1, "all lanes"),
        };
    }
    let (nans, ordinary): (Vec<&Entry>, Vec<&Entry>) =
        present.iter().partition(|entry| entry.2.is_some_and(Number::is_nan));
    let counts = [(nans.len(), "NaN"), (missing.len(), "unavailable")];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
    describe(&ordinary).into_iter().chain(counts).collect::<Vec<_>>().join(", ")
}

fn describe(entries: &[&Entry]) -> Option<String> {
    let (first, last) = (entries.first()?, entries.last()?);
    let distinct = entries.iter().map(|entry| &entry.1).collect::<HashSet<_>>().len();
    if distinct == 1 {
        return Some(same(&first.1, &lanes(entries.len())));
    }
    let Some(numbers) = entries.iter().map(|entry| entry.2).collect::<Option<Vec<Number>>>() else {
        let bound = if entries.iter().any(|entry| is_cut(&entry.1)) { "at least " } else { "" };
        return Some(format!("{bound}{distinct} different values"));
    };
    if matches!(first.1.as_str(), "true" | "false") {
        let set = numbers.iter().filter(|number| number.is_true()).count();
        return Some(format!("true in {}, false in {}", lanes(set), numbers.len() - set));
    }
    if let Some(step) = step(&numbers) {
        return Some(format!("{}..{} step {step}", first.1, last.1));
    }
    let ranked = || numbers.iter().zip(entries);
    let (_, least) = ranked().min_by(|a, b| a.0.total_cmp(b.0))?;
    let (_, most) = ranked().max_by(|a, b| a.0.total_cmp(b.0))?;
    Some(format!("min {}, max {}", least.1, most.1))
}

/// Values whose summaries are cut short may differ in what is left out.
fn is_cut(summary: &str) -> bool {
    summary.contains("...")
}

fn same(summary: &str, lanes: &str) -> String {
    format!("{summary} in {lanes}{}", if is_cut(summary) { ", as far as shown" } else { "" })
}

fn lanes(count: usize) -> String {
    if count == 1 { "1 lane".into() } else { format!("{count} lanes") }
}

/// The difference from each number to the next, if it is always the same. Two numbers are not a pattern.
fn step(numbers: &[Number]) -> Option<String> {
    let mut steps = numbers.windows(2).map(|pair| match (pair[0], pair[1]) {
        (Number::Integer(a), Number::Integer(b)) => b.checked_sub(a).map(|step| step.to_string()),
        (a, b) => Some(b.as_f64() - a.as_f64()).filter(|step| step.is_finite()).map(crate::text::double),
    });
    let first = steps.next()??;
    (numbers.len() > 2 && steps.all(|step| step.as_ref() == Some(&first))).then_some(first)
}
