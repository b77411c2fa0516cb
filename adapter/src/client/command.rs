//! Turns a typed line into a command.

use super::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command<'a> {
    Break {
        location: Location<'a>,
        condition: Option<&'a str>,
        temporary: bool,
    },
    Watch {
        expression: &'a str,
        condition: Option<&'a str>,
    },
    Catch {
        filter: &'a str,
        condition: Option<&'a str>,
    },
    /// No numbers means all.
    Delete(Vec<usize>),
    Breakpoints,
    Run(&'a str),
    Resume {
        motion: Motion,
        times: usize,
    },
    Until(Location<'a>),
    Backtrace(Option<usize>),
    Frame(Option<usize>),
    Up(usize),
    Down(usize),
    Thread(Option<usize>),
    Threads,
    Locals,
    List(Option<Location<'a>>),
    Print {
        expression: &'a str,
        hex: bool,
    },
    Set {
        expression: &'a str,
        value: &'a str,
    },
    /// A console command, with its slash.
    Console(&'a str),
    Help,
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Continue,
    Next,
    Step,
    NextInstruction,
    StepInstruction,
    Finish,
    ReverseNext,
    ReverseContinue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location<'a> {
    /// With no file, the current one.
    Line(Option<&'a str>, u32),
    Function(&'a str),
    Address(&'a str),
}

struct Entry {
    /// The full name, then the short forms.
    names: &'static [&'static str],
    arguments: &'static str,
    summary: &'static str,
    /// `None` if the arguments do not fit.
    parse: fn(&str) -> Option<Command<'_>>,
}

const fn entry(
    names: &'static [&'static str],
    arguments: &'static str,
    summary: &'static str,
    parse: fn(&str) -> Option<Command<'_>>,
) -> Entry {
    Entry { names, arguments, summary, parse }
}

const COMMANDS: &[Entry] = &[
    entry(&["break", "b", "br"], "LOCATION [if EXPR]", "Set a breakpoint", |rest| breakpoint(rest, false)),
    entry(&["tbreak", "tb"], "LOCATION [if EXPR]", "Set a breakpoint for one stop", |rest| breakpoint(rest, true)),
    entry(&["watch"], "EXPR [if EXPR]", "Stop when a value is written", |rest| {
        conditional(rest).map(|(expression, condition)| Command::Watch { expression, condition })
    }),
    entry(&["catch"], "FILTER [if EXPR]", "Stop at an event, such as gpu/launch", |rest| {
        conditional(rest).map(|(filter, condition)| Command::Catch { filter, condition })
    }),
    entry(&["delete", "d", "del"], "[NUMBER...]", "Delete these breakpoints, or all", |rest| {
        rest.split_whitespace().map(|word| word.parse().ok()).collect::<Option<_>>().map(Command::Delete)
    }),
    entry(&["run", "r"], "[ARGS]", "Start the program from its beginning", |rest| Some(Command::Run(rest))),
    entry(&["continue", "c", "cont"], "[TIMES]", "Run to the next stop", |rest| resume(Motion::Continue, rest)),
    entry(&["next", "n"], "[TIMES]", "Step one line, over calls", |rest| resume(Motion::Next, rest)),
    entry(&["step", "s"], "[TIMES]", "Step one line, into calls", |rest| resume(Motion::Step, rest)),
    entry(&["nexti", "ni"], "[TIMES]", "Step one instruction, over calls", |rest| {
        resume(Motion::NextInstruction, rest)
    }),
    entry(&["stepi", "si"], "[TIMES]", "Step one instruction", |rest| resume(Motion::StepInstruction, rest)),
    entry(&["finish", "fin"], "[TIMES]", "Run until the function returns", |rest| resume(Motion::Finish, rest)),
    entry(&["reverse-next", "rn"], "[TIMES]", "Step one line back", |rest| resume(Motion::ReverseNext, rest)),
    entry(&["reverse-continue", "rc"], "[TIMES]", "Run back to the last stop", |rest| {
        resume(Motion::ReverseContinue, rest)
    }),
    entry(&["until", "u", "advance"], "LOCATION", "Run to a location", |rest| location(rest).map(Command::Until)),
    entry(&["backtrace", "bt", "where"], "[COUNT]", "Show the call stack", |rest| number(rest).map(Command::Backtrace)),
    entry(&["frame", "f"], "[LEVEL]", "Show or choose a frame", |rest| number(rest).map(Command::Frame)),
    entry(&["up"], "[COUNT]", "Choose the calling frame", |rest| count(rest).map(Command::Up)),
    entry(&["down"], "[COUNT]", "Choose the called frame", |rest| count(rest).map(Command::Down)),
    entry(&["thread", "t"], "[ID]", "Show or choose a thread or wave", |rest| number(rest).map(Command::Thread)),
    entry(&["threads"], "", "List threads and waves", |rest| rest.is_empty().then_some(Command::Threads)),
    entry(&["locals"], "", "Show the frame's variables", |rest| rest.is_empty().then_some(Command::Locals)),
    entry(&["info", "i"], "breakpoints|threads|locals", "List these", |rest| {
        let topics =
            [("breakpoints", Command::Breakpoints), ("threads", Command::Threads), ("locals", Command::Locals)];
        topics.into_iter().find(|(topic, _)| !rest.is_empty() && topic.starts_with(rest)).map(|(_, command)| command)
    }),
    entry(&["list", "l"], "[[FILE:]LINE]", "Show source lines", |rest| match location(rest) {
        place @ Some(Location::Line(..)) => Some(Command::List(place)),
        _ => rest.is_empty().then_some(Command::List(None)),
    }),
    entry(&["print", "p"], "[/x] EXPR", "Show a value, with /x in hex", |rest| {
        let (expression, hex) = rest.strip_prefix("/x ").map_or((rest, false), |rest| (rest.trim(), true));
        (!expression.is_empty() && !expression.starts_with('/')).then_some(Command::Print { expression, hex })
    }),
    entry(&["set"], "EXPR = VALUE", "Change a value in the focused lane", assignment),
    entry(&["help", "h"], "", "Show this list", |_| Some(Command::Help)),
    entry(&["quit", "q", "exit"], "", "End the program and leave", |_| Some(Command::Quit)),
];

/// `None` for a blank line or a comment.
pub fn parse(line: &str) -> Result<Option<Command<'_>>> {
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    if line.starts_with('/') {
        return Ok(Some(Command::Console(line)));
    }
    let (name, rest) = line.split_at(line.find([' ', '\t', '/']).unwrap_or(line.len()));
    let entry = COMMANDS.iter().find(|entry| entry.names.contains(&name)).ok_or_else(|| {
        format!("there is no command `{name}`; `help` lists the commands, and `print {line}` would show a value")
    })?;
    let command = (entry.parse)(rest.trim());
    command.map(Some).ok_or_else(|| format!("usage: {} {}", entry.names[0], entry.arguments).trim_end().to_owned())
}

pub fn help() -> String {
    let row = |entry: &Entry| {
        let names: Vec<_> = entry.names.iter().take(2).copied().collect();
        format!("{:<20} {:<27} {}\n", names.join(", "), entry.arguments, entry.summary)
    };
    COMMANDS.iter().map(row).collect::<String>()
        + "\nA LOCATION is FILE:LINE, LINE, FUNCTION or *ADDRESS. Ctrl-C pauses the program.\n\
           `/help` lists the commands for waves and lanes."
}

fn breakpoint(text: &str, temporary: bool) -> Option<Command<'_>> {
    let (place, condition) = conditional(text)?;
    Some(Command::Break { location: location(place)?, condition, temporary })
}

/// Splits `SUBJECT [if CONDITION]`.
fn conditional(text: &str) -> Option<(&str, Option<&str>)> {
    let is_keyword = |at: &usize| {
        let (before, after) = (&text[..*at], &text[at + 2..]);
        (before.is_empty() || before.ends_with([' ', '\t']))
            && (after.is_empty() || after.starts_with([' ', '\t', '(']))
    };
    let (subject, condition) = match text.match_indices("if").map(|(at, _)| at).find(is_keyword) {
        Some(at) => (text[..at].trim(), Some(text[at + 2..].trim())),
        None => (text, None),
    };
    (!subject.is_empty() && condition != Some("")).then_some((subject, condition))
}

fn location(text: &str) -> Option<Location<'_>> {
    if let Some(address) = text.strip_prefix('*') {
        return Some(Location::Address(address.trim()));
    }
    let text = text.trim_matches(['"', '\'']);
    let (file, line) = match text.rsplit_once(':') {
        Some((file, line)) if !file.ends_with(':') => (Some(file.trim_matches(['"', '\''])), line.trim()),
        _ if text.bytes().all(|byte| byte.is_ascii_digit()) => (None, text),
        _ => return Some(Location::Function(text)),
    };
    line.parse().ok().filter(|line| *line > 0 && file != Some("")).map(|line| Location::Line(file, line))
}

fn number(text: &str) -> Option<Option<usize>> {
    if text.is_empty() { Some(None) } else { text.parse::<u32>().ok().map(|number| Some(number as usize)) }
}

fn count(text: &str) -> Option<usize> {
    number(text).map(|count| count.unwrap_or(1))
}

fn resume(motion: Motion, text: &str) -> Option<Command<'_>> {
    count(text).map(|times| Command::Resume { motion, times })
}

fn assignment(text: &str) -> Option<Command<'_>> {
    let is_assignment = |at: &usize| !text[..*at].ends_with(['=', '!', '<', '>']) && !text[at + 1..].starts_with('=');
    let at = text.match_indices('=').map(|(at, _)| at).find(is_assignment)?;
    let (target, value) = (text[..at].trim(), text[at + 1..].trim());
    let expression = ["var ", "variable "].iter().find_map(|word| target.strip_prefix(word)).unwrap_or(target).trim();
    (!expression.is_empty() && !value.is_empty()).then_some(Command::Set { expression, value })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Command<'_> {
        parse(line).unwrap().unwrap()
    }

    #[test]
    fn every_kind_of_location_takes_a_condition() {
        for (line, location, condition) in [
            ("b 12", Location::Line(None, 12), None),
            ("break my dir/if.cl:7 if id == 5\r", Location::Line(Some("my dir/if.cl"), 7), Some("id == 5")),
            ("b \"a b.c\":3", Location::Line(Some("a b.c"), 3), None),
            ("b ns::verify if(x ? 1 : 2)", Location::Function("ns::verify"), Some("(x ? 1 : 2)")),
            ("b *0x40 if a", Location::Address("0x40"), Some("a")),
        ] {
            assert_eq!(parsed(line), Command::Break { location, condition, temporary: false });
        }
    }

    #[test]
    fn short_forms_mean_the_same() {
        assert_eq!(parsed("p/x a / 2"), Command::Print { expression: "a / 2", hex: true });
        assert_eq!(parsed("n 3"), Command::Resume { motion: Motion::Next, times: 3 });
        assert_eq!(parsed("i b"), Command::Breakpoints);
        assert_eq!(parsed("/lanes a b"), Command::Console("/lanes a b"));
        assert_eq!(parse("  # a comment"), Ok(None));
    }

    #[test]
    fn an_assignment_splits_at_its_own_sign() {
        assert_eq!(parsed("set var a[i==1] = b >= 2"), Command::Set { expression: "a[i==1]", value: "b >= 2" });
        assert_eq!(parsed("set var = 1"), Command::Set { expression: "var", value: "1" });
    }

    #[test]
    fn arguments_that_do_not_fit_get_the_usage() {
        for line in ["b", "b f if", "b if x", "b a.c:0", "b a.c:x", "b :3", "d x", "up -1", "p", "p/z 1", "set x", "u"]
        {
            assert!(parse(line).unwrap_err().starts_with("usage: "), "{line}");
        }
        assert!(parse("größe").unwrap_err().starts_with("there is no command `größe`"));
    }
}
