//! The DAP server: one thread that owns the session, answers requests and forwards events.

mod breakpoints;
mod capabilities;
mod console;
mod control;
mod custom;
mod data;
mod evaluate;
mod events;
mod handles;
mod lifecycle;
mod memory;
mod progress;
mod sources;
mod threads;
mod variables;
mod wave_table;

use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::thread::JoinHandle;

use lanescope_engine::target::{Unfinished, patience};
use lanescope_engine::{Doorbell, Session};
use serde::Serialize;
use serde_json::{Value, json};

use crate::protocol::{CANCELLED, Incoming, InitializeArguments, Seq, decode, encode};
use crate::transport::Outbox;
use handles::Handles;
use lifecycle::Startup;
use progress::Progress;
use threads::Roster;

const MAX_QUEUED_MESSAGES: usize = 4096;

/// Why a request failed, in the words that the user reads.
pub struct Refusal(String);

impl<E: std::fmt::Display> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

type Result<T, E = Refusal> = std::result::Result<T, E>;
/// A response's body, or null for none.
type Reply = Result<Value>;

struct Server {
    outbox: Outbox,
    progress: Progress,
    client: InitializeArguments,
    session: Session,
    startup: Startup,
    roster: Roster,
    handles: Handles,
    data_targets: data::Targets,
    show_shadowed: bool,
    /// Events that follow the response to the request in hand.
    deferred: Vec<(&'static str, Value)>,
    /// Work was given up half done, as the client is leaving. The session is good only for being ended.
    is_abandoned: bool,
}

/// Starts the server's thread, and returns it with the function that takes the client's messages.
pub fn start(outbox: Outbox, doorbell: Doorbell) -> (impl FnMut(Option<Incoming>), JoinHandle<()>) {
    let (sender, messages) = sync_channel(MAX_QUEUED_MESSAGES);
    let (waker, progress) = (doorbell.waker(), Progress::new(outbox.clone()));
    progress.appoint_deputy();
    let overhearing = progress.clone();
    let deliver = move |message: Option<Incoming>| {
        overhearing.overhear(message.as_ref());
        let _ = sender.send(message);
        waker.wake_by_ref();
    };
    let run = move || {
        Server::new(outbox, progress, Session::new(doorbell.waker())).run(&messages, &doorbell);
        // A driver may still be writing a dump that was given up.
        Unfinished::remove_all();
    };
    // Types and expressions nest as deep as their limits allow, which a thread's usual 2 MiB may not hold.
    let thread = std::thread::Builder::new().name("session".to_owned()).stack_size(64 << 20).spawn(run);
    (deliver, thread.expect("a new process can start a thread"))
}

impl Server {
    fn new(outbox: Outbox, progress: Progress, session: Session) -> Self {
        Self {
            outbox,
            progress,
            client: InitializeArguments::default(),
            session,
            startup: Startup::default(),
            roster: Roster::default(),
            handles: Handles::default(),
            data_targets: data::Targets::default(),
            show_shadowed: true,
            deferred: Vec::new(),
            is_abandoned: false,
        }
    }

    /// Requests and the program's events take turns, so that a flood of either does not shut out the other.
    fn run(mut self, messages: &Receiver<Option<Incoming>>, doorbell: &Doorbell) {
        loop {
            let has_message = match messages.try_recv() {
                Ok(Some(Incoming::Request { seq, command, arguments })) => {
                    self.answer(seq, &command, arguments);
                    if command == "disconnect" {
                        return;
                    }
                    true
                }
                Ok(Some(Incoming::Response { request_seq, result })) => {
                    self.on_response(request_seq, result);
                    true
                }
                Ok(Some(_)) => true,
                Ok(None) | Err(TryRecvError::Disconnected) => return,
                Err(TryRecvError::Empty) => false,
            };
            let has_event = self.attend(|server| {
                let has_event = server.session.poll().map(|event| server.forward(event)).is_some();
                server.forward_pending();
                has_event
            });
            if !has_message && has_event != Some(true) {
                doorbell.wait();
            }
        }
    }

    /// Runs work that no request has asked for.
    fn attend<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let _task = self.progress.begin_events();
        self.attempt(work)
    }

    /// `None` if the work was given up.
    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let progress = self.progress.clone();
        let outcome = (!self.is_abandoned).then(|| progress.attempt(|| work(self))).flatten();
        self.is_abandoned |= outcome.is_none() && progress.is_leaving();
        outcome
    }

    fn answer(&mut self, seq: Seq, command: &str, arguments: Value) {
        let task = self.progress.begin_request(seq, command);
        let reply = if command == "disconnect" {
            self.dispatch(command, arguments).map(Some)
        } else {
            self.attempt(|server| server.carry_out(seq, command, arguments)).unwrap_or_else(|| Err(CANCELLED.into()))
        };
        // Work that was cut short fails in words of its own.
        let reply = reply.or_else(|refusal| self.progress.ensure_wanted().and(Err(refusal)));
        let is_owed = self.progress.end_request();
        drop(task);
        match reply.transpose() {
            Some(reply) if is_owed => self.outbox.respond(seq, command, reply.map_err(|refusal| refusal.0)),
            Some(Err(Refusal(why))) if why != CANCELLED => self.say(&format!("`{command}` has failed: {why}")),
            // The deputy has answered, or it is a program's start, which is answered when the program is ready.
            _ => {}
        }
        for (event, body) in std::mem::take(&mut self.deferred) {
            self.outbox.event(event, body);
        }
        self.attend(Self::forward_pending);
    }

    fn carry_out(&mut self, seq: Seq, command: &str, arguments: Value) -> Result<Option<Value>> {
        patience::regardless(|| self.session.hold());
        self.progress.ensure_wanted()?;
        match command {
            "launch" | "attach" | "restart" => self.open(seq, command, arguments).map(|()| None),
            _ => self.dispatch(command, arguments).map(Some),
        }
    }

    fn dispatch(&mut self, command: &str, arguments: Value) -> Reply {
        use lanescope_engine::Goal;
        match command {
            "initialize" => self.initialize(decode(arguments)?),
            "configurationDone" => self.configuration_done(),
            "terminate" => self.terminate(),
            "disconnect" => self.disconnect(decode(arguments)?),
            "cancel" => self.cancel(decode(arguments)?),
            "setBreakpoints" => self.set_breakpoints(decode(arguments)?),
            "setFunctionBreakpoints" => self.set_function_breakpoints(decode(arguments)?),
            "setInstructionBreakpoints" => self.set_instruction_breakpoints(decode(arguments)?),
            "setExceptionBreakpoints" => self.set_exception_breakpoints(decode(arguments)?),
            "breakpointLocations" => self.breakpoint_locations(decode(arguments)?),
            "continue" => self.resume(decode(arguments)?),
            "pause" => self.pause(decode(arguments)?),
            "stepBack" => self.step_back(decode(arguments)?),
            "reverseContinue" => self.resume_backwards(decode(arguments)?),
            "stepInTargets" => self.step_in_targets(decode(arguments)?),
            "gotoTargets" => self.goto_targets(decode(arguments)?),
            "goto" => self.goto(decode(arguments)?),
            "dataBreakpointInfo" => self.data_breakpoint_info(decode(arguments)?),
            "setDataBreakpoints" => self.set_data_breakpoints(decode(arguments)?),
            "next" => self.step(decode(arguments)?, Goal::Over, Goal::InstructionOver),
            "stepIn" => self.step(decode(arguments)?, Goal::Into, Goal::InstructionInto),
            "stepOut" => self.step(decode(arguments)?, Goal::Out, Goal::Out),
            "exceptionInfo" => self.exception_info(decode(arguments)?),
            "threads" => self.threads(),
            "stackTrace" => self.stack_trace(decode(arguments)?),
            "scopes" => self.scopes(decode(arguments)?),
            "variables" => self.variables(decode(arguments)?),
            "setVariable" => self.set_variable(decode(arguments)?),
            "evaluate" => self.evaluate(decode(arguments)?),
            "setExpression" => self.set_expression(decode(arguments)?),
            "completions" => self.completions(decode(arguments)?),
            "source" => self.source(decode(arguments)?),
            "loadedSources" => self.loaded_sources(),
            "modules" => self.modules(decode(arguments)?),
            "readMemory" => self.read_memory(decode(arguments)?),
            "writeMemory" => self.write_memory(decode(arguments)?),
            "disassemble" => self.disassemble(decode(arguments)?),
            "lanescope/devices" => self.devices(),
            "lanescope/waves" => self.waves(decode(arguments)?),
            "lanescope/laneWatch" => self.lane_watch(decode(arguments)?),
            "lanescope/setLaneValue" => self.set_lane_value(decode(arguments)?),
            "lanescope/picture" => self.picture(decode(arguments)?),
            "lanescope/focus" => self.focus(decode(arguments)?),
            "lanescope/settings" => self.settings(decode(arguments)?),
            _ => Err(format!("Lanescope does not take the request `{}`", crate::config::shorten(command)).into()),
        }
    }

    fn send(&self, event: &str, body: impl Serialize) {
        self.outbox.event(event, encode(body));
    }

    fn defer(&mut self, event: &'static str, body: impl Serialize) {
        self.deferred.push((event, encode(body)));
    }

    fn say(&self, text: &str) {
        self.outbox.say(text.trim_end());
    }

    /// Tells a client that listens for it that what it shows is out of date.
    fn invalidate(&mut self, areas: &[&str]) {
        if self.client.supports_invalidated_event {
            self.defer("invalidated", json!({"areas": areas}));
        }
    }
}

/// The part of a list that DAP's `start` and `count` name. A count of 0 or none is all the rest.
fn page(start: Option<i64>, count: Option<i64>, length: usize) -> std::ops::Range<usize> {
    let start = (start.unwrap_or(0).max(0) as usize).min(length);
    start..count.filter(|count| *count > 0).map_or(length, |count| start.saturating_add(count as usize).min(length))
}
