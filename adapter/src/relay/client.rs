//! The client of a session that another process serves, from its `launch` or `attach` to its leaving.

use std::collections::{HashMap, VecDeque};

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Duration, Instant, sleep_until};

use super::Link;
use crate::protocol::{CANCELLED, Incoming, Seq};
use crate::transport::Outbox;

/// How long the answer to `disconnect` is waited for. A link that has died can take a minute to show it.
const FAREWELL: Duration = Duration::from_secs(5);

/// What a relay changes in the messages that it passes on.
pub trait Translator {
    /// Returns the command to send in its place, if another.
    fn request(&mut self, _command: &str, _arguments: &mut Value) -> Option<&'static str> {
        None
    }

    /// Takes the body of each response and event.
    fn body(&mut self, _name: &str, _body: &mut Value) {}

    /// Returns the answer, if the client is not to be asked.
    fn reverse_request(&mut self, _command: &str, _arguments: &mut Value) -> Option<Result<Value, String>> {
        None
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The program ended or could not start.
    Finished,
    ClientLeft,
    LinkLost,
}

/// Requests that wait for an answer, by the number under which they were passed on.
type Passed = HashMap<Seq, (Seq, String)>;

pub struct Client {
    pub outbox: Outbox,
    /// The arguments of `initialize`.
    pub abilities: Value,
    /// `launch` or `attach`.
    pub command: String,
    pub keys: Value,
    /// For the `exited` event, which [`Self::conclude`] sends.
    pub exit_code: Option<i64>,
    messages: mpsc::Receiver<Incoming>,
    backlog: VecDeque<Incoming>,
    /// The `launch` or `attach`, until it is answered.
    start: Option<Seq>,
    has_left: bool,
    is_over: bool,
}

impl Client {
    pub fn new(
        outbox: Outbox,
        messages: mpsc::Receiver<Incoming>,
        abilities: Value,
        seq: Seq,
        command: String,
        keys: Value,
    ) -> Self {
        let (backlog, start) = (VecDeque::new(), Some(seq));
        Self {
            outbox,
            abilities,
            command,
            keys,
            exit_code: None,
            messages,
            backlog,
            start,
            has_left: false,
            is_over: false,
        }
    }

    /// Cancelling this loses no message.
    async fn next(&mut self) -> Option<Incoming> {
        match self.backlog.pop_front() {
            _ if self.has_left => None,
            None => self.messages.recv().await,
            message => message,
        }
    }

    /// Whether the start has succeeded, and the client still waits for the end.
    pub fn is_running(&self) -> bool {
        self.start.is_none() && !self.is_over && !self.has_left
    }

    pub fn answer_start(&mut self, result: Result<Value, String>) {
        if let Some(seq) = self.start.take() {
            self.is_over = result.is_err();
            self.outbox.respond(seq, &self.command, result);
        }
    }

    /// Does work that the start waits for, unless the client gives up. Its other requests are kept for the server.
    pub async fn prepare<T>(&mut self, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
        let gives_up = async {
            while let Some(message) = self.messages.recv().await {
                let is_last = matches!(&message, Incoming::Request { command, arguments, .. }
                    if matches!(command.as_str(), "disconnect" | "terminate")
                        || command == "cancel" && arguments["requestId"].as_i64() == self.start);
                self.backlog.push_back(message);
                if is_last || self.backlog.len() > super::MAX_QUEUED_MESSAGES {
                    return;
                }
            }
        };
        tokio::select! { outcome = work => outcome, () = gives_up => Err(CANCELLED.to_owned()) }
    }

    /// Answers as a session with no program while `work` goes on. `None` if the client wants the session to end. An
    /// error is the client's refusal of a request of ours.
    pub async fn idle<T>(&mut self, work: impl Future<Output = T>) -> Result<Option<T>, String> {
        let mut work = std::pin::pin!(work);
        loop {
            let message =
                tokio::select! { done = &mut work => return Ok(Some(done)), message = self.next() => message };
            match message {
                None => return Ok(None),
                Some(Incoming::Request { seq, command, arguments }) => {
                    self.outbox.respond(seq, &command, self.answer_without_program(&command, &arguments));
                    self.has_left = command == "disconnect";
                    if command == "terminate" && !self.is_over {
                        return Ok(None);
                    }
                }
                Some(Incoming::Response { result: Err(why), .. }) if !self.is_over => return Err(why),
                Some(_) => {}
            }
        }
    }

    fn answer_without_program(&self, command: &str, arguments: &Value) -> Result<Value, String> {
        let why = if self.is_over { "the debug run has ended" } else { "only the ranks' own debug runs stop" };
        match command {
            "configurationDone" | "setExceptionBreakpoints" | "cancel" | "terminate" | "disconnect" => Ok(Value::Null),
            "threads" => Ok(json!({"threads": []})),
            "setBreakpoints" | "setFunctionBreakpoints" | "setInstructionBreakpoints" => {
                let count = arguments["breakpoints"].as_array().map_or(0, Vec::len);
                Ok(json!({"breakpoints": vec![json!({"verified": false, "message": why}); count]}))
            }
            _ => Err(why.to_owned()),
        }
    }

    /// Has the server behind `link` start with `keys`, and passes messages both ways without waiting for any answer.
    pub async fn relay(&mut self, mut link: Link, keys: Value, translator: &mut impl Translator) -> Ending {
        let (mut asked, mut asking) = (Passed::new(), Passed::new());
        link.outbox.request("initialize", self.abilities.clone());
        let start = link.outbox.request(&self.command, keys);
        asked.extend(self.start.map(|seq| (start, (seq, self.command.clone()))));
        let mut deadline = None;
        let ending = loop {
            let ending = tokio::select! {
                message = self.next() => match message {
                    Some(message) => {
                        if matches!(&message, Incoming::Request { command, .. } if command == "disconnect") {
                            deadline.get_or_insert(Instant::now() + FAREWELL);
                        }
                        self.pass_to_server(message, &link.outbox, (&mut asked, &mut asking), translator);
                        None
                    }
                    None => Some(Ending::ClientLeft),
                },
                message = link.messages.recv() => match message {
                    Some(message) => self.pass_to_client(message, &link.outbox, (&mut asked, &mut asking), translator),
                    None => Some(Ending::LinkLost),
                },
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    self.outbox.announce("The server beside the program does not answer. It ends when it finds the link closed.");
                    Some(Ending::ClientLeft)
                }
            };
            if let Some(ending) = ending {
                break ending;
            }
        };
        link.close().await;
        // These get the answers of a session with no program.
        let unanswered = asked.into_values().filter(|(seq, _)| Some(*seq) != self.start);
        let mut unanswered: Vec<_> = unanswered.collect();
        unanswered.sort_unstable();
        for (seq, command) in unanswered.into_iter().rev() {
            self.backlog.push_front(Incoming::Request { seq, command, arguments: json!({}) });
        }
        ending
    }

    fn pass_to_server(
        &self,
        message: Incoming,
        server: &Outbox,
        (asked, asking): (&mut Passed, &mut Passed),
        translator: &mut impl Translator,
    ) {
        match message {
            Incoming::Request { seq, command, .. } if matches!(command.as_str(), "restart" | "launch" | "attach") => {
                let why = "a remote or MPI run cannot start again in the same session; stop it and start it anew";
                self.outbox.respond(seq, &command, Err(why.to_owned()));
            }
            Incoming::Request { seq, command, mut arguments } => {
                if command == "cancel" {
                    let passed = asked.iter().find(|(_, (own, _))| arguments["requestId"] == *own);
                    arguments["requestId"] = json!(passed.map(|(passed, _)| passed));
                }
                let sent = translator.request(&command, &mut arguments).unwrap_or(&command);
                asked.insert(server.request(sent, arguments), (seq, command));
            }
            Incoming::Response { request_seq, result } => {
                if let Some((seq, command)) = asking.remove(&request_seq) {
                    server.respond(seq, &command, result);
                }
            }
            Incoming::Event { .. } | Incoming::Malformed { .. } => {}
        }
    }

    fn pass_to_client(
        &mut self,
        message: Incoming,
        server: &Outbox,
        (asked, asking): (&mut Passed, &mut Passed),
        translator: &mut impl Translator,
    ) -> Option<Ending> {
        match message {
            Incoming::Response { request_seq, mut result } => {
                let (seq, command) = asked.remove(&request_seq)?;
                if Some(seq) == self.start && command == self.command {
                    self.answer_start(result);
                    return self.is_over.then_some(Ending::Finished);
                }
                result.iter_mut().for_each(|body| translator.body(&command, body));
                self.outbox.respond(seq, &command, result);
                self.has_left = command == "disconnect";
                return self.has_left.then_some(Ending::ClientLeft);
            }
            Incoming::Event { event, body } if event == "exited" => self.exit_code = body["exitCode"].as_i64(),
            Incoming::Event { event, .. } if event == "terminated" => return Some(Ending::Finished),
            Incoming::Event { event, mut body } => {
                if let Some(request) = body.get_mut("requestId") {
                    *request = request.as_i64().and_then(|seq| asked.get(&seq)).map_or(0, |(own, _)| *own).into();
                }
                translator.body(&event, &mut body);
                self.outbox.event(&event, body);
            }
            Incoming::Request { seq, command, mut arguments } => {
                match translator.reverse_request(&command, &mut arguments) {
                    Some(answer) => server.respond(seq, &command, answer),
                    None => drop(asking.insert(self.outbox.request(&command, arguments), (seq, command))),
                }
            }
            Incoming::Malformed { reason, .. } => tracing::warn!("the other server sent a bad message: {reason}"),
        }
        None
    }

    /// Tells the client that the run is over, and why if it failed.
    pub fn conclude(&mut self, outcome: Result<(), String>) {
        if self.start.is_some() {
            self.answer_start(Err(outcome.err().unwrap_or_else(|| CANCELLED.to_owned())));
        } else if self.is_running() {
            self.is_over = true;
            if let Err(why) = outcome {
                self.outbox.announce(&format!("The debug run has ended: {why}"));
            }
            if let Some(code) = self.exit_code {
                self.outbox.event("exited", json!({"exitCode": code}));
            }
            self.outbox.event("terminated", json!({}));
        }
    }
}
