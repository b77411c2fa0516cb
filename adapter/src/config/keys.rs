//! Reads launch keys in the forms that editors can write, and finds those that nobody read.

use std::str::FromStr;

use serde_json::{Map, Value};

/// Keys that editors and their plugins add for themselves. So is any that starts with `_` or `:`.
const EDITORS_KEYS: &[&str] = &[
    "type",
    "request",
    "name",
    "label",
    "adapter",
    "build",
    "preLaunchTask",
    "postDebugTask",
    "preRestartTask",
    "postRestartTask",
    "presentation",
    "internalConsoleOptions",
    "debugServer",
    "serverReadyAction",
    "suppressMultipleSessionWarning",
    "linux",
    "osx",
    "windows",
    "dap-server-path",
    "dap-compilation",
    "dap-compilation-dir",
    "program-to-start",
    "environment-variables",
    "tcp_connection",
];

/// Keys that decide where the server runs, and are read before it starts.
const RELAY_KEYS: &[&str] = &["ranks", "remote"];

/// What other debuggers call our keys, where the spelling alone would not lead there.
const SYNONYMS: &[(&str, &str)] = &[
    ("arguments", "args"),
    ("environment", "env"),
    ("executable", "program"),
    ("externalConsole", "console"),
    ("processId", "pid"),
    ("runInTerminal", "console"),
    ("stopAtBeginningOfMainSubprogram", "stopOnEntry"),
    ("terminal", "console"),
    ("workingDirectory", "cwd"),
];

const MAX_WARNINGS: usize = 32;
const MAX_QUOTED_CHARS: usize = 60;

/// Null and the empty string, which an unanswered prompt in an editor leaves behind, count as absent.
pub fn is_given(value: &Value) -> bool {
    !value.is_null() && value != ""
}

pub struct Keys<'a> {
    object: &'a Map<String, Value>,
    known: Vec<&'static str>,
}

impl<'a> Keys<'a> {
    pub fn new(arguments: &'a Value) -> Result<Self, String> {
        let object = arguments.as_object().ok_or("the launch configuration must be an object")?;
        Ok(Self { object, known: Vec::new() })
    }

    pub fn read<T>(
        &mut self,
        name: &'static str,
        parse: impl FnOnce(Key<'a>) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        self.known.push(name);
        let value = self.object.get(name).filter(|value| is_given(value));
        value.map(|value| parse(Key { name: name.to_owned(), value })).transpose()
    }

    pub fn warnings(&self) -> Vec<String> {
        let is_editors = |name: &str| name.starts_with(['_', ':']) || EDITORS_KEYS.contains(&name);
        let unread = self.object.keys().filter(|name| !self.known.contains(&name.as_str()) && !is_editors(name));
        unread.take(MAX_WARNINGS).map(|name| self.warning(&shorten(name))).collect()
    }

    fn warning(&self, name: &str) -> String {
        if RELAY_KEYS.contains(&name) {
            return format!("`{name}` takes effect only in a session's first launch.");
        }
        let likeness = |known: &&str| strsim::jaro_winkler(&name.to_lowercase(), &known.to_lowercase());
        let by_spelling = || {
            let known = self.known.iter().chain(RELAY_KEYS).copied();
            known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
        };
        let nearest = SYNONYMS.iter().find(|(theirs, _)| *theirs == name).map_or_else(by_spelling, |(_, ours)| ours);
        format!("Ignored the unknown launch key `{name}`. The nearest known key is `{nearest}`.")
    }
}

/// A value, with the name by which an error calls it.
#[derive(Clone)]
pub struct Key<'a> {
    name: String,
    value: &'a Value,
}

impl<'a> Key<'a> {
    pub fn expected(&self, what: &str) -> String {
        format!("`{}` must be {what}, not {}", shorten(&self.name), shorten(&self.value.to_string()))
    }

    pub fn is_null(&self) -> bool {
        self.value.is_null()
    }

    pub fn text(self) -> Result<String, String> {
        match self.value {
            Value::String(text) if text.contains('\0') => Err(self.expected("free of NUL characters")),
            Value::String(text) => Ok(text.clone()),
            Value::Number(_) | Value::Bool(_) => Ok(self.value.to_string()),
            _ => Err(self.expected("a string")),
        }
    }

    pub fn boolean(self) -> Result<bool, String> {
        self.parse().ok_or_else(|| self.expected("true or false"))
    }

    pub fn number<T: FromStr>(self) -> Result<T, String> {
        self.parse().ok_or_else(|| self.expected("a whole number, 0 or more"))
    }

    fn parse<T: FromStr>(&self) -> Option<T> {
        self.clone().text().ok()?.trim().to_lowercase().parse().ok()
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T, String> {
        let text = self.value.as_str().unwrap_or_default().trim();
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        chosen.map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
            self.expected(&format!("one of {}", names.join(", ")))
        })
    }

    /// A list, or one string that stays whole.
    pub fn texts(self) -> Result<Vec<String>, String> {
        if self.value.is_array() { self.words() } else { self.text().map(|text| vec![text]) }
    }

    /// A list, or one string that is split as a shell would.
    pub fn words(self) -> Result<Vec<String>, String> {
        match self.value {
            Value::Array(items) => {
                let item = |(index, value)| Key { name: format!("{}[{index}]", self.name), value }.text();
                items.iter().enumerate().map(item).collect()
            }
            // Lua and Lisp cannot tell an empty list from an empty object.
            Value::Object(object) if object.is_empty() => Ok(Vec::new()),
            Value::Object(_) => Err(self.expected("a list of strings")),
            _ => shlex::split(&self.clone().text()?).ok_or_else(|| self.expected("a string whose quotes are closed")),
        }
    }

    /// A list, or one string in which spaces or commas part them.
    pub fn numbers(self) -> Option<Vec<u32>> {
        self.words().ok()?.join(",").split(',').filter(|word| !word.is_empty()).map(|word| word.parse().ok()).collect()
    }

    pub fn members(self, example: &str) -> Result<Vec<(&'a str, Key<'a>)>, String> {
        match self.value {
            Value::Object(object) => Ok(object
                .iter()
                .map(|(name, value)| (name.as_str(), Key { name: format!("{}.{name}", self.name), value }))
                .collect()),
            Value::Array(items) if items.is_empty() => Ok(Vec::new()),
            _ => Err(self.expected(&format!("an object such as {example}"))),
        }
    }
}

pub fn shorten(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
