//! The user's numbered breakpoints. They outlive a run, and the protocol sets them a whole group at a time.

use std::fmt;

use serde_json::{Value, json};

use super::Result;
use super::session::Session;
use super::source::file_name;
use crate::protocol::{Breakpoint, BreakpointReason, Source, encode};

#[derive(Clone, Debug)]
pub enum Place {
    Line(Box<Source>, u32),
    Function(String),
    Address(String),
    Data { id: String, expression: String },
    Filter(String),
}

impl Place {
    /// Whether one request sets both.
    fn is_grouped_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Line(a, _), Self::Line(b, _)) => (&a.path, a.source_reference) == (&b.path, b.source_reference),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(source, line) => write!(f, "at {}:{line}", file_name(source)),
            Self::Function(name) => write!(f, "at {name}"),
            Self::Address(address) => write!(f, "at *{address}"),
            Self::Data { expression, .. } => write!(f, "on writes to {expression}"),
            Self::Filter(filter) => write!(f, "on {filter}"),
        }
    }
}

struct Entry {
    number: usize,
    place: Place,
    condition: Option<String>,
    temporary: bool,
    /// The server's answer when it was last set.
    answer: Option<Breakpoint>,
}

impl Entry {
    fn to_json(&self) -> Value {
        let mut json = match &self.place {
            Place::Line(_, line) => json!({"line": line}),
            Place::Function(name) => json!({"name": name}),
            Place::Address(address) => json!({"instructionReference": address}),
            Place::Data { id, .. } => json!({"dataId": id, "accessType": "write"}),
            Place::Filter(filter) => json!({"filterId": filter}),
        };
        json["condition"] = json!(self.condition);
        encode(json)
    }

    fn id(&self) -> Option<i64> {
        self.answer.as_ref()?.id
    }

    fn describe(&self, session: &Session) -> String {
        let state = self.id().and_then(|id| session.breakpoints.get(&id)).or(self.answer.as_ref());
        let bound = state.filter(|state| state.verified).and_then(|state| state.source.as_ref().zip(state.line));
        let mut text = format!("Breakpoint {} ", self.number);
        text += &match (&self.place, bound) {
            (Place::Line(..), Some((source, line))) => format!("at {}:{line}", file_name(source)),
            (place, Some((source, line))) => format!("{place} ({}:{line})", file_name(source)),
            (place, None) => place.to_string(),
        };
        text.extend(self.condition.iter().map(|condition| format!(" if {condition}")));
        text.extend(self.temporary.then_some(", temporary"));
        text.extend(state.is_some_and(|state| !state.verified).then_some(", pending"));
        text.extend(state.and_then(|state| state.message.as_ref()).map(|message| format!(": {message}")));
        text
    }
}

#[derive(Default)]
pub struct Breakpoints {
    entries: Vec<Entry>,
    last_number: usize,
}

impl Breakpoints {
    /// Returns its number. One that the server can never set is not kept.
    pub fn add(
        &mut self,
        session: &mut Session,
        place: Place,
        condition: Option<&str>,
        temporary: bool,
    ) -> Result<usize> {
        let (number, condition) = (self.last_number + 1, condition.map(str::to_owned));
        self.entries.push(Entry { number, place: place.clone(), condition, temporary, answer: None });
        let outcome =
            self.send(session, &place).and_then(|()| match self.entries.last().and_then(|e| e.answer.clone()) {
                Some(Breakpoint { reason: Some(BreakpointReason::Failed), message, .. }) => {
                    Err(format!("cannot set a breakpoint {place}: {}", message.unwrap_or_default()))
                }
                _ => Ok(number),
            });
        match outcome {
            Ok(_) => self.last_number = number,
            Err(_) => drop(self.remove(session, |entry| entry.number == number)),
        }
        outcome
    }

    /// No numbers means all.
    pub fn delete(&mut self, session: &mut Session, numbers: &[usize]) -> Result<()> {
        if let Some(number) = numbers.iter().find(|number| self.entries.iter().all(|entry| entry.number != **number)) {
            return Err(format!("there is no breakpoint {number}; `info breakpoints` lists them"));
        }
        self.remove(session, |entry| numbers.is_empty() || numbers.contains(&entry.number))
    }

    /// Returns the numbers of the breakpoints with these ids, and deletes the temporary ones among them.
    pub fn hit(&mut self, session: &mut Session, ids: &[i64]) -> Result<Vec<usize>> {
        let is_hit = |entry: &Entry| entry.id().is_some_and(|id| ids.contains(&id));
        let numbers = self.entries.iter().filter(|entry| is_hit(entry)).map(|entry| entry.number).collect();
        self.remove(session, |entry| entry.temporary && is_hit(entry))?;
        Ok(numbers)
    }

    /// Sets them in a new run. What a data breakpoint watched is gone with the old one.
    pub fn restore(&mut self, session: &mut Session) -> Result<()> {
        self.entries.retain(|entry| !matches!(entry.place, Place::Data { .. }));
        for entry in &mut self.entries {
            entry.answer = None;
            // References are handed out afresh in each run, but the path stays.
            if let Place::Line(source, _) = &mut entry.place {
                source.source_reference = None;
            }
        }
        let places = self.entries.iter().map(|entry| entry.place.clone());
        self.send_groups(session, places.chain([Place::Filter(String::new())]).collect())
    }

    /// One line each. No number means all.
    pub fn describe(&self, session: &Session, number: Option<usize>) -> Vec<String> {
        let wanted = self.entries.iter().filter(|entry| number.is_none_or(|number| number == entry.number));
        wanted.map(|entry| entry.describe(session)).collect()
    }

    fn remove(&mut self, session: &mut Session, unwanted: impl Fn(&Entry) -> bool) -> Result<()> {
        let places = self.entries.extract_if(.., |entry| unwanted(entry)).map(|entry| entry.place).collect();
        self.send_groups(session, places)
    }

    fn send_groups(&mut self, session: &mut Session, mut places: Vec<Place>) -> Result<()> {
        while let Some(place) = places.pop() {
            places.retain(|other| !other.is_grouped_with(&place));
            self.send(session, &place)?;
        }
        Ok(())
    }

    /// Sets the group that `place` belongs to.
    fn send(&mut self, session: &mut Session, place: &Place) -> Result<()> {
        if session.has_ended() {
            return Ok(());
        }
        let group: Vec<_> = self.entries.iter_mut().filter(|entry| entry.place.is_grouped_with(place)).collect();
        let list: Vec<_> = group.iter().map(|entry| entry.to_json()).collect();
        let mut unnumbered = 0;
        let (command, arguments) = match place {
            Place::Line(source, _) => ("setBreakpoints", json!({"source": encode(source), "breakpoints": list})),
            Place::Function(_) => ("setFunctionBreakpoints", json!({"breakpoints": list})),
            Place::Address(_) => ("setInstructionBreakpoints", json!({"breakpoints": list})),
            Place::Data { .. } => ("setDataBreakpoints", json!({"breakpoints": list})),
            Place::Filter(_) => {
                let offered = session.capabilities.exception_breakpoint_filters.iter().flatten();
                let defaults: Vec<_> = offered.filter(|offer| offer.default == Some(true)).map(|o| &o.filter).collect();
                unnumbered = defaults.len();
                ("setExceptionBreakpoints", json!({"filters": defaults, "filterOptions": list}))
            }
        };
        let answers: Option<Vec<Breakpoint>> = session.ask_for("breakpoints", command, arguments)?;
        for (entry, answer) in group.into_iter().zip(answers.into_iter().flatten().skip(unnumbered)) {
            session.breakpoints.extend(answer.id.map(|id| (id, answer.clone())));
            entry.answer = Some(answer);
        }
        Ok(())
    }
}
