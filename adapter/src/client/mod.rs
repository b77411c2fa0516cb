//! A small terminal debugger. It is a DAP client like any editor, and knows nothing that an editor could not.

mod breakpoints;
mod command;
mod connection;
mod inspect;
mod prompt;
mod session;
mod source;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use breakpoints::{Breakpoints, Place};
use command::{Command, Location, Motion};
pub use prompt::{PROMPT, debug};
use session::{Phase, Session};
pub use source::read as read_source;

use crate::print::say;
use crate::protocol::{Source, StackFrame, StoppedEventReason};

/// An error is a message for the user. Most are the server's own.
type Result<T> = std::result::Result<T, String>;

/// What to debug, as the arguments of `launch` or `attach`.
pub struct Target {
    pub keys: Map<String, Value>,
}

impl Target {
    fn attaches(&self) -> bool {
        self.keys.contains_key("pid") || self.keys.contains_key("coreFile")
    }

    fn arguments(&self) -> Vec<&str> {
        self.keys.get("args").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
    }

    fn request(&self) -> &'static str {
        if self.attaches() { "attach" } else { "launch" }
    }
}

/// The frame that commands refer to.
#[derive(Clone)]
struct Selection {
    thread: i64,
    level: usize,
    frame: StackFrame,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Proceed,
    /// An empty line would do the same again.
    Repeatable,
    Quit,
}

pub struct Debugger {
    target: Target,
    log: Option<PathBuf>,
    session: Session,
    breakpoints: Breakpoints,
    selection: Option<Selection>,
    /// The current source file, and the line at which `list` goes on.
    listing: Option<(Source, usize)>,
}

impl Debugger {
    /// A program is loaded and waits for `run`. A process or a core file is shown where it stands.
    pub fn new(target: Target, log: Option<&Path>) -> Result<Self> {
        let mut session = Session::open(&target, log)?;
        let mut breakpoints = Breakpoints::default();
        breakpoints.restore(&mut session)?;
        let log = log.map(Path::to_owned);
        let mut debugger = Self { target, log, session, breakpoints, selection: None, listing: None };
        if debugger.target.attaches() {
            debugger.run("")?;
        }
        Ok(debugger)
    }

    /// The status of a program that has exited.
    pub fn exit_code(&self) -> Option<i64> {
        self.session.exit_code
    }

    /// Returns when the program is not running.
    pub fn execute(&mut self, line: &str) -> Result<Flow> {
        let Some(command) = command::parse(line)? else { return Ok(Flow::Proceed) };
        let flow = match command {
            Command::Resume { .. } | Command::Up(_) | Command::Down(_) | Command::List(None) => Flow::Repeatable,
            Command::Quit => Flow::Quit,
            _ => Flow::Proceed,
        };
        self.dispatch(command).map(|()| flow)
    }

    fn dispatch(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Break { location, condition, temporary } => {
                let place = self.place(location)?;
                self.add_breakpoint(place, condition, temporary)?;
            }
            Command::Watch { expression, condition } => self.watch(expression, condition)?,
            Command::Catch { filter, condition } => self.catch(filter, condition)?,
            Command::Delete(numbers) => self.breakpoints.delete(&mut self.session, &numbers)?,
            Command::Breakpoints => {
                let lines = self.breakpoints.describe(&self.session, None);
                say!("{}", if lines.is_empty() { "No breakpoints.".to_owned() } else { lines.join("\n") });
            }
            Command::Run(args) => self.run(args)?,
            Command::Resume { motion, times } => self.resume(motion, times)?,
            Command::Until(location) => self.until(location)?,
            Command::Backtrace(count) => self.backtrace(count)?,
            Command::Frame(level) => self.frame(|present| level.or(Some(present)))?,
            Command::Up(count) => self.frame(|present| present.checked_add(count))?,
            Command::Down(count) => self.frame(|present| present.checked_sub(count))?,
            Command::Thread(id) => self.thread(id)?,
            Command::Threads => self.threads()?,
            Command::Locals => self.locals()?,
            Command::List(location) => self.list(location)?,
            Command::Print { expression, hex } => self.print(expression, hex)?,
            Command::Set { expression, value } => self.set(expression, value)?,
            Command::Console(line) => self.console(line)?,
            Command::Help => say!("{}", command::help()),
            Command::Quit => {}
        }
        Ok(())
    }

    fn selected(&self) -> Result<Selection> {
        match (self.session.phase, &self.selection) {
            (Phase::Stopped, Some(selection)) => Ok(selection.clone()),
            (Phase::Stopped, None) => Err("no frame is chosen; `run` starts the program again".to_owned()),
            (Phase::Ended, _) => Err("the program has ended; `run` starts it again".to_owned()),
            _ => Err("the program has not started; `run` starts it".to_owned()),
        }
    }

    fn source(&mut self, file: Option<&str>) -> Result<Source> {
        match (file, &self.listing) {
            (Some(file), _) => source::find(&mut self.session, file, &self.target.arguments()),
            (None, Some((source, _))) => Ok(source.clone()),
            (None, None) => Err("there is no current source file; name one, as in FILE:LINE".to_owned()),
        }
    }

    fn place(&mut self, location: Location) -> Result<Place> {
        Ok(match location {
            Location::Line(file, line) => Place::Line(Box::new(self.source(file)?), line),
            Location::Function(name) => Place::Function(name.to_owned()),
            Location::Address(address) => Place::Address(address.to_owned()),
        })
    }

    fn add_breakpoint(&mut self, place: Place, condition: Option<&str>, temporary: bool) -> Result<()> {
        let number = self.breakpoints.add(&mut self.session, place, condition, temporary)?;
        say!("{}", self.breakpoints.describe(&self.session, Some(number)).concat());
        Ok(())
    }

    fn watch(&mut self, expression: &str, condition: Option<&str>) -> Result<()> {
        let arguments = json!({"name": expression, "frameId": self.selected()?.frame.id});
        let info = self.session.request("dataBreakpointInfo", arguments)?;
        let refusal = || format!("cannot watch {expression}: {}", info["description"].as_str().unwrap_or_default());
        let id = info["dataId"].as_str().ok_or_else(refusal)?.to_owned();
        self.add_breakpoint(Place::Data { id, expression: expression.to_owned() }, condition, false)
    }

    fn catch(&mut self, filter: &str, condition: Option<&str>) -> Result<()> {
        let offered = self.session.capabilities.exception_breakpoint_filters.as_deref().unwrap_or_default();
        let Some(offer) = offered.iter().find(|offer| offer.filter == filter) else {
            let names: Vec<_> = offered.iter().map(|offer| offer.filter.as_str()).collect();
            return Err(format!("there is no filter `{filter}`; this version has {}", names.join(", ")));
        };
        if condition.is_some() && offer.supports_condition != Some(true) {
            return Err(format!("the filter `{filter}` takes no condition"));
        }
        self.add_breakpoint(Place::Filter(filter.to_owned()), condition, false)
    }

    fn run(&mut self, args: &str) -> Result<()> {
        if self.session.phase != Phase::Loaded || !args.is_empty() {
            if self.target.attaches() {
                return Err("`run` needs a program, not --pid or --core".to_owned());
            }
            if !args.is_empty() {
                let args = shlex::split(args).ok_or("a quote in the arguments is not closed")?;
                self.target.keys.insert("args".to_owned(), args.into());
            }
            let settings = self.session.request("lanescope/settings", json!({}));
            self.session = Session::open(&self.target, self.log.as_deref())?;
            // A session that has failed has none to keep.
            if let Ok(settings) = settings {
                let _ = self.session.request("lanescope/settings", settings);
            }
            (self.selection, self.listing) = (None, None);
            self.breakpoints.restore(&mut self.session)?;
        }
        self.session.resume("configurationDone", json!({}))?;
        self.settle().map(drop)
    }

    fn resume(&mut self, motion: Motion, times: usize) -> Result<()> {
        self.session.keeps_moving = true;
        let outcome = self.repeat(motion, times);
        self.session.keeps_moving = false;
        outcome
    }

    fn repeat(&mut self, motion: Motion, times: usize) -> Result<()> {
        let (request, granularity) = match motion {
            Motion::Continue => ("continue", None),
            Motion::Next => ("next", Some("line")),
            Motion::Step => ("stepIn", Some("line")),
            Motion::NextInstruction => ("next", Some("instruction")),
            Motion::StepInstruction => ("stepIn", Some("instruction")),
            Motion::ReverseNext => ("stepBack", Some("line")),
            Motion::ReverseContinue => ("reverseContinue", None),
            Motion::Finish => ("stepOut", Some("line")),
        };
        for _ in 0..times {
            let arguments = json!({"threadId": self.selected()?.thread, "granularity": granularity});
            self.session.resume(request, crate::protocol::encode(arguments))?;
            match self.settle()? {
                _ if !self.session.keeps_moving => break,
                Some(StoppedEventReason::Step) => {}
                None | Some(StoppedEventReason::Pause | StoppedEventReason::Exception) => break,
                Some(_) if !matches!(motion, Motion::Continue | Motion::ReverseContinue) => break,
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn until(&mut self, location: Location) -> Result<()> {
        self.selected()?;
        let place = self.place(location)?;
        let number = self.breakpoints.add(&mut self.session, place, None, false)?;
        let outcome = self.resume(Motion::Continue, 1);
        self.breakpoints.delete(&mut self.session, &[number]).and(outcome)
    }

    fn console(&mut self, line: &str) -> Result<()> {
        let answer = self.evaluate(line, "repl", false)?;
        if let Some(text) = answer["result"].as_str().filter(|text| !text.is_empty()) {
            say!("{}", text.trim_end());
        }
        self.session.catch_up()?;
        self.settle().map(drop)
    }

    /// Waits while the program runs, and shows where it stopped.
    fn settle(&mut self) -> Result<Option<StoppedEventReason>> {
        self.session.wait_until(|session| session.phase != Phase::Running)?;
        if self.session.has_ended() { Ok(None) } else { self.show_news() }
    }
}
