//! Shows where the program is and what its values are.

use serde_json::{Value, json};

use super::command::Location;
use super::source::{self, file_name};
use super::{Debugger, Result, Selection};
use crate::print::say;
use crate::protocol::{Scope, StackFrame, StoppedEventBody, StoppedEventReason, Thread, Variable, encode};

const LISTED_LINES: usize = 10;
const DEFAULT_FRAMES: usize = 100;

impl Debugger {
    /// Shows the stop or the change of focus that the last command led to, if any. Returns why it stopped.
    pub(super) fn show_news(&mut self) -> Result<Option<StoppedEventReason>> {
        let stop = self.session.new_stop.take().unwrap_or_default();
        let Some(thread) = stop.thread_id else { return Ok(None) };
        let before = self.selection.take();
        let selection = self.select(thread, 0)?;
        let is_plain_step = stop.reason == StoppedEventReason::Step && stop.text.is_none();
        let same_thread = before.as_ref().is_some_and(|before| before.thread == thread);
        // The command that moved the focus has said where to.
        let is_announced = stop.reason == StoppedEventReason::Other("focus".to_owned());
        if !is_announced && (!is_plain_step || !same_thread) {
            let cause = self.cause(&stop)?;
            say!("{cause}{}", self.describe_thread(&selection)?);
            self.show_details(&stop, thread);
        }
        let same_function = before.is_some_and(|before| before.frame.name == selection.frame.name);
        if !is_plain_step || !same_thread || !same_function || selection.frame.source.is_none() {
            say!("{}", describe_frame(0, &selection.frame));
        }
        self.show_line(&selection.frame);
        Ok(Some(stop.reason))
    }

    fn cause(&mut self, stop: &StoppedEventBody) -> Result<String> {
        let hits = self.breakpoints.hit(&mut self.session, stop.hit_breakpoint_ids.as_deref().unwrap_or_default())?;
        let hits: Vec<_> = hits.iter().map(usize::to_string).collect();
        Ok(match &stop.description {
            _ if !hits.is_empty() => format!("Breakpoint {}, ", hits.join(" and ")),
            Some(description) => format!("{}, ", description.trim_end_matches('.')),
            None => format!("Stopped ({}), ", encode(&stop.reason).as_str().unwrap_or_default()),
        })
    }

    fn show_details(&mut self, stop: &StoppedEventBody, thread: i64) {
        let info = match stop.reason {
            StoppedEventReason::Exception => self.session.request("exceptionInfo", json!({"threadId": thread})).ok(),
            _ => None,
        };
        let text = info.as_ref().and_then(|info| info["description"].as_str()).or(stop.text.as_deref());
        let headline = stop.description.as_deref().unwrap_or_default();
        text.unwrap_or_default().lines().filter(|line| !headline.ends_with(line)).for_each(|line| say!("{line}"));
    }

    fn describe_thread(&mut self, selection: &Selection) -> Result<String> {
        let threads: Vec<Thread> = self.session.ask_for("threads", "threads", json!({}))?;
        let name = threads.iter().find(|thread| thread.id == selection.thread).map_or("", |thread| &thread.name);
        let mut text = format!("thread {} \"{name}\"", selection.thread);
        if name.contains("GPU") {
            let lane = self.evaluate("$lane", "watch", false).ok();
            text.extend(lane.as_ref().and_then(|lane| lane["result"].as_str()).map(|lane| format!(", lane {lane}")));
        }
        Ok(text)
    }

    fn show_line(&mut self, frame: &StackFrame) {
        let Some(source) = frame.source.as_ref().filter(|_| frame.line > 0) else { return };
        match source::numbered_lines(&mut self.session, source, frame.line as usize, 1) {
            Ok(lines) => say!("{}", lines[0]),
            Err(error) => say!("{}\t<{error}>", frame.line),
        }
    }

    fn frames(&mut self, thread: i64, start: usize, count: usize) -> Result<Vec<StackFrame>> {
        let arguments = json!({"threadId": thread, "startFrame": start, "levels": count});
        self.session.ask_for("stackFrames", "stackTrace", arguments)
    }

    fn select(&mut self, thread: i64, level: usize) -> Result<Selection> {
        let frame = self.frames(thread, level, 1)?.into_iter().next();
        let frame = frame.ok_or_else(|| format!("there is no frame {level}; `bt` lists them"))?;
        self.listing = frame.source.clone().map(|source| (source, start_around(frame.line as usize)));
        Ok(self.selection.insert(Selection { thread, level, frame }).clone())
    }

    /// `choose` gets the present level.
    pub(super) fn frame(&mut self, choose: impl FnOnce(usize) -> Option<usize>) -> Result<()> {
        let Selection { thread, level, .. } = self.selected()?;
        let selection = self.select(thread, choose(level).ok_or("there is no frame below frame 0")?)?;
        say!("{}", describe_frame(selection.level, &selection.frame));
        self.show_line(&selection.frame);
        Ok(())
    }

    pub(super) fn backtrace(&mut self, count: Option<usize>) -> Result<()> {
        let (thread, count) = (self.selected()?.thread, count.unwrap_or(DEFAULT_FRAMES));
        let frames = self.frames(thread, 0, count + 1)?;
        frames.iter().take(count).enumerate().for_each(|(level, frame)| say!("{}", describe_frame(level, frame)));
        if frames.len() > count {
            say!("More frames follow; `bt COUNT` shows them.");
        }
        Ok(())
    }

    pub(super) fn thread(&mut self, id: Option<usize>) -> Result<()> {
        let present = self.selected()?;
        let selection = id.map_or(Ok(present), |id| self.select(id as i64, 0))?;
        say!("In {}", self.describe_thread(&selection)?);
        self.frame(Some)
    }

    pub(super) fn threads(&mut self) -> Result<()> {
        let selected = self.selected()?.thread;
        for Thread { id, name } in self.session.ask_for::<Vec<Thread>>("threads", "threads", json!({}))? {
            say!("{} {id:<10} {name}", if id == selected { '*' } else { ' ' });
        }
        Ok(())
    }

    pub(super) fn locals(&mut self) -> Result<()> {
        let frame = self.selected()?.frame.id;
        let scopes: Vec<Scope> = self.session.ask_for("scopes", "scopes", json!({"frameId": frame}))?;
        let reference = scopes.iter().find(|scope| scope.name == "Locals").map(|scope| scope.variables_reference);
        let variables = reference.map_or(Ok(Vec::new()), |reference| self.variables(reference, false))?;
        if variables.is_empty() {
            say!("No locals.");
        }
        variables.iter().for_each(|variable| say!("{} = {}", variable.name, variable.value));
        Ok(())
    }

    fn variables(&mut self, reference: i64, hex: bool) -> Result<Vec<Variable>> {
        let arguments = json!({"variablesReference": reference, "format": {"hex": hex}});
        self.session.ask_for("variables", "variables", arguments)
    }

    pub(super) fn evaluate(&mut self, expression: &str, context: &str, hex: bool) -> Result<Value> {
        let frame = self.selected().ok().map(|selection| selection.frame.id);
        let arguments = json!({"expression": expression, "context": context, "frameId": frame, "format": {"hex": hex}});
        let answer = self.session.request("evaluate", encode(arguments));
        if answer.is_err() && self.session.has_ended() {
            self.selected()?;
        }
        answer
    }

    /// Shows the children too, unless the value is a pointer or its summary already holds them all.
    pub(super) fn print(&mut self, expression: &str, hex: bool) -> Result<()> {
        let answer = self.evaluate(expression, "repl", hex)?;
        let value = answer["result"].as_str().unwrap_or_default();
        say!("{expression} = {value}");
        let is_whole = value.starts_with(['{', '(', '"']) && !value.contains("...") && !value.contains('…');
        let is_pointer = value.starts_with("0x") && !expression.starts_with('$');
        if let Some(reference @ 1..) = answer["variablesReference"].as_i64().filter(|_| !is_whole && !is_pointer) {
            self.variables(reference, hex)?.iter().for_each(|child| say!("  {} = {}", child.name, child.value));
        }
        Ok(())
    }

    pub(super) fn set(&mut self, expression: &str, value: &str) -> Result<()> {
        let arguments = json!({"expression": expression, "value": value, "frameId": self.selected()?.frame.id});
        say!("{expression} = {}", self.session.ask_for::<String>("value", "setExpression", arguments)?);
        Ok(())
    }

    pub(super) fn list(&mut self, location: Option<Location>) -> Result<()> {
        let (source, first) = match location {
            Some(Location::Line(file, line)) => (self.source(file)?, start_around(line as usize)),
            _ => self.listing.clone().ok_or("there is no current source file; use `list FILE:LINE`")?,
        };
        say!("{}", source::numbered_lines(&mut self.session, &source, first, LISTED_LINES)?.join("\n"));
        self.listing = Some((source, first + LISTED_LINES));
        Ok(())
    }
}

fn start_around(line: usize) -> usize {
    line.saturating_sub(LISTED_LINES / 2).max(1)
}

fn describe_frame(level: usize, frame: &StackFrame) -> String {
    let place = match (&frame.source, &frame.instruction_pointer_reference) {
        (Some(source), _) if frame.line > 0 => format!(" at {}:{}", file_name(source), frame.line),
        (_, Some(address)) => format!(" at {address}"),
        _ => String::new(),
    };
    format!("#{level:<2} {}{place}", frame.name)
}
