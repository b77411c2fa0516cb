//! One run of the program, as requests that wait for their answers and the state that events leave behind.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Child, Command};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::connection::{Connection, Heard};
use super::{Result, Target};
use crate::print::{say, to_stderr, to_stdout};
use crate::protocol::{Breakpoint, BreakpointEventBody, Capabilities, Incoming, Seq, StoppedEventBody, decode};

/// After this many Ctrl-C with no effect, the server is given up.
const PATIENCE: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Waiting for `configurationDone`.
    Loaded,
    Running,
    Stopped,
    Ended,
}

pub struct Session {
    connection: Connection,
    pub capabilities: Capabilities,
    pub phase: Phase,
    /// A stop that has not been shown yet. As we do not take `invalidated`, each move of the focus is one too.
    pub new_stop: Option<StoppedEventBody>,
    /// The latest word on each breakpoint, by the server's id.
    pub breakpoints: HashMap<i64, Breakpoint>,
    pub exit_code: Option<i64>,
    /// Set for a series of moves, and cleared by Ctrl-C, whose `pause` does nothing if it comes between two of them.
    pub keeps_moving: bool,
    initialized: bool,
    /// A `launch` or `attach`, whose answer may come as late as after `configurationDone`.
    starting: Option<Seq>,
    /// The process that was started for `runInTerminal`.
    launcher: Option<Child>,
}

impl Session {
    /// Returns when the server is ready for breakpoints.
    pub fn open(target: &Target, log: Option<&Path>) -> Result<Self> {
        let mut session = Self {
            connection: Connection::open(log).map_err(|error| format!("cannot start `lanescope dap`: {error}"))?,
            capabilities: Capabilities::default(),
            phase: Phase::Loaded,
            new_stop: None,
            breakpoints: HashMap::new(),
            exit_code: None,
            keeps_moving: false,
            initialized: false,
            starting: None,
            launcher: None,
        };
        let client = json!({
            "clientID": "lanescope", "adapterID": "lanescope", "pathFormat": "path",
            "linesStartAt1": true, "columnsStartAt1": true, "supportsRunInTerminalRequest": true,
        });
        session.capabilities = decode(session.request("initialize", client)?)?;
        session.starting = Some(session.connection.outbox.request(target.request(), target.keys.clone().into()));
        session.wait_until(|session| session.initialized || session.has_ended())?;
        session.catch_up()?;
        Ok(session)
    }

    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Ended
    }

    /// The part `key` of the answer's body.
    pub fn ask_for<T: DeserializeOwned>(&mut self, key: &str, command: &str, arguments: Value) -> Result<T> {
        decode(self.request(command, arguments)?.get_mut(key).map(Value::take).unwrap_or_default())
    }

    pub fn request(&mut self, command: &str, arguments: Value) -> Result<Value> {
        let seq = self.connection.outbox.request(command, arguments);
        let mut interrupts = 0;
        loop {
            match self.connection.listen() {
                Heard::Message(Incoming::Response { request_seq, result }) if request_seq == seq => return result,
                Heard::Interrupt if self.phase != Phase::Running && !self.keeps_moving => {
                    self.interrupt(&mut interrupts, "cancel", json!({"requestId": seq}))?;
                }
                heard => self.take(heard, &mut interrupts)?,
            }
        }
    }

    /// Sends a request that lets the program run.
    pub fn resume(&mut self, command: &str, arguments: Value) -> Result<()> {
        let before = std::mem::replace(&mut self.phase, Phase::Running);
        self.request(command, arguments).map(drop).inspect_err(|_| {
            if self.phase == Phase::Running {
                self.phase = before;
            }
        })
    }

    /// Takes in the events that earlier requests caused: the server sends them before it answers another.
    pub fn catch_up(&mut self) -> Result<()> {
        let was_over = self.has_ended();
        match self.request("threads", json!({})) {
            Err(error) if !was_over && self.has_ended() => Err(error),
            _ => Ok(()),
        }
    }

    pub fn wait_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut interrupts = 0;
        while !done(self) {
            let heard = self.connection.listen();
            self.take(heard, &mut interrupts)?;
        }
        Ok(())
    }

    fn take(&mut self, heard: Heard, interrupts: &mut u32) -> Result<()> {
        match heard {
            Heard::Interrupt => self.interrupt(interrupts, "pause", json!({"threadId": 0})),
            Heard::Closed => self.give_up("the debug server ended unexpectedly".to_owned()),
            Heard::Message(Incoming::Event { event, body }) => self.take_event(&event, body),
            Heard::Message(Incoming::Request { seq, command, arguments }) => {
                let result = match command.as_str() {
                    "runInTerminal" => self.run_in_terminal(arguments),
                    _ => Err(format!("this client does not take `{command}`")),
                };
                self.connection.outbox.respond(seq, &command, result);
                Ok(())
            }
            Heard::Message(Incoming::Response { request_seq, result: Err(error) }) => {
                if self.starting == Some(request_seq) { self.give_up(error) } else { Ok(()) }
            }
            Heard::Message(Incoming::Response { .. }) => Ok(()),
            Heard::Message(Incoming::Malformed { reason, .. }) => {
                Err(format!("the server sent a bad message: {reason}"))
            }
        }
    }

    fn interrupt(&mut self, interrupts: &mut u32, command: &str, arguments: Value) -> Result<()> {
        *interrupts += 1;
        self.keeps_moving = false;
        if *interrupts > PATIENCE {
            return self.give_up("the debug server does not answer; `run` starts again".to_owned());
        }
        self.connection.outbox.request(command, arguments);
        Ok(())
    }

    fn give_up(&mut self, error: String) -> Result<()> {
        self.phase = Phase::Ended;
        Err(error)
    }

    fn take_event(&mut self, event: &str, body: Value) -> Result<()> {
        match event {
            "initialized" => self.initialized = true,
            "continued" if self.phase == Phase::Stopped => self.phase = Phase::Running,
            "stopped" => (self.phase, self.new_stop) = (Phase::Stopped, Some(decode(body)?)),
            "breakpoint" => {
                let BreakpointEventBody { breakpoint, .. } = decode(body)?;
                self.breakpoints.extend(breakpoint.id.map(|id| (id, breakpoint)));
            }
            "output" => match (body["category"].as_str(), body["output"].as_str().unwrap_or_default()) {
                (Some("stderr"), text) => to_stderr(text),
                (_, text) => to_stdout(text),
            },
            "exited" => {
                self.exit_code = body["exitCode"].as_i64();
                say!("The program exited with status {}.", body["exitCode"]);
            }
            "terminated" => self.phase = Phase::Ended,
            _ => {}
        }
        Ok(())
    }

    /// Gives the program our own standard streams.
    fn run_in_terminal(&mut self, arguments: Value) -> Result<Value> {
        #[derive(Deserialize)]
        struct Arguments {
            args: Vec<String>,
            cwd: String,
        }
        let Arguments { args, cwd } = decode(arguments)?;
        let (program, args) = args.split_first().ok_or("`args` is empty")?;
        let launcher = crate::os::in_own_session(Command::new(program).args(args).current_dir(cwd)).spawn();
        let launcher = self.launcher.insert(launcher.map_err(|error| format!("cannot start {program}: {error}"))?);
        Ok(json!({"processId": launcher.id()}))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.outbox.request("disconnect", json!({}));
        if let Some(launcher) = &mut self.launcher {
            let _ = launcher.kill().and_then(|()| launcher.wait());
        }
    }
}
