//! The requests that begin and end a session and its runs.

use std::path::PathBuf;

use lanescope_engine::Launch;
use lanescope_engine::target::patience;
use serde_json::{Value, json};

use super::capabilities::capabilities;
use super::progress::Stake;
use super::{Reply, Result, Server};
use crate::config::{Console, LaunchConfig, Request, Target};
use crate::protocol::{CANCELLED, CancelArguments, DisconnectArguments, InitializeArguments, PathFormat, Seq};

#[derive(Default)]
pub struct Startup {
    is_initialized: bool,
    /// Whether the client has sent its breakpoints.
    is_configured: bool,
    /// The last launch or attach that was accepted, for a restart.
    accepted: Option<(Request, Value)>,
    /// The request that waits for the program to be ready.
    waiting: Option<(Seq, String)>,
    /// Our `runInTerminal` request.
    terminal: Option<Seq>,
    name: String,
    pub program: Option<PathBuf>,
    /// The program's folder, from which the user's relative paths are taken.
    pub cwd: PathBuf,
}

impl Server {
    pub(super) fn initialize(&mut self, client: InitializeArguments) -> Reply {
        if !matches!(client.path_format, PathFormat::Path) {
            return Err("Lanescope takes plain paths; set `pathFormat` to \"path\"".into());
        }
        if std::mem::replace(&mut self.startup.is_initialized, true) {
            return Err("`initialize` may be sent only once".into());
        }
        if client.supports_progress_reporting {
            self.progress.show();
        }
        self.client = client;
        Ok(capabilities())
    }

    /// Takes `launch`, `attach` and `restart`.
    pub(super) fn open(&mut self, seq: Seq, command: &str, mut arguments: Value) -> Result<()> {
        lanescope_engine::ensure_supported()?;
        let mut request = if command == "attach" { Request::Attach } else { Request::Launch };
        if command == "restart" {
            let (first, old) =
                self.startup.accepted.clone().ok_or("there is nothing to restart; launch a program first")?;
            let given = Some(arguments["arguments"].take())
                .filter(|given| given.as_object().is_some_and(|keys| !keys.is_empty()));
            (request, arguments) = (first, given.unwrap_or(old));
        } else if self.session.has_program() {
            return Err("a program is already being debugged; use `restart`, or start another session".into());
        }
        let (config, warnings) = LaunchConfig::from_json(request, &arguments)?;
        warnings.iter().for_each(|warning| self.say(warning));
        self.fail_start("it was replaced by a restart".to_owned());
        let had_program = self.session.has_program();
        if had_program {
            patience::regardless(|| self.end_run());
        }
        self.progress.set_stake(if matches!(config.target, Target::Process(_)) {
            Stake::Program
        } else {
            Stake::Nothing
        });
        let launched = self.progress.clone().attempt(|| self.launch(config));
        // A start that was given up counts as cancelled.
        let started =
            launched.unwrap_or(Ok(())).and_then(|()| self.progress.ensure_wanted().inspect_err(|_| self.session.end()));
        if started.is_ok() {
            (self.startup.accepted, self.startup.waiting) =
                (Some((request, arguments)), Some((seq, command.to_owned())));
        } else if had_program {
            self.defer("terminated", json!({}));
        }
        started
    }

    /// Ends the program in the client's eyes too, without ending the session.
    fn end_run(&mut self) {
        if let Ok(thread) = self.session.focused_thread() {
            self.send("continued", json!({"threadId": self.roster.id(thread), "allThreadsContinued": true}));
        }
        for (thread, _) in self.session.host_threads() {
            self.send("thread", json!({"reason": "exited", "threadId": self.roster.id(thread)}));
        }
        self.session.modules().iter().for_each(|module| self.send_module("removed", module));
        self.retire_data_breakpoints();
        self.session.end();
        self.forget_run();
    }

    pub(super) fn forget_run(&mut self) {
        self.roster.clear();
        self.handles.clear();
        self.data_targets.clear();
    }

    fn launch(&mut self, config: LaunchConfig) -> Result<()> {
        self.roster.limit = config.max_gpu_threads;
        self.show_shadowed = config.show_shadowed;
        self.startup.cwd = config.cwd.clone();
        let options = config.options;
        let program = match config.target {
            Target::Program(program) => program,
            Target::Process(pid) => {
                self.startup.name = format!("process {pid}");
                return Ok(self.session.attach(pid, options)?);
            }
            Target::Dumps(paths, program) => {
                return Ok(self.session.open_dumps(&paths, program.as_deref(), options)?);
            }
        };
        self.startup.name = program.display().to_string();
        self.startup.program = Some(program.clone());
        let launch = Launch {
            program,
            args: config.args.into_iter().map(Into::into).collect(),
            cwd: config.cwd,
            env: config.env.into_iter().collect(),
        };
        if config.console != Console::Internal && !self.client.supports_run_in_terminal_request {
            self.say("This editor cannot open a terminal, so the program has no input and its output comes here.");
        }
        if config.console == Console::Internal || !self.client.supports_run_in_terminal_request {
            return Ok(self.session.launch(launch, options)?);
        }
        let launcher = crate::executable::path()?;
        let socket = self.session.launch_in_terminal(launch, options)?;
        let request = json!({
            "kind": if config.console == Console::ExternalTerminal { "external" } else { "integrated" },
            "title": "Lanescope",
            "cwd": self.startup.cwd.to_string_lossy(),
            "args": [launcher.to_string_lossy(), "launcher", socket.to_string_lossy()],
        });
        self.startup.terminal = Some(self.outbox.request("runInTerminal", request));
        Ok(())
    }

    pub(super) fn on_response(&mut self, request: Seq, result: Result<Value, String>) {
        if let (Some(_), Err(why)) = (self.startup.terminal.take_if(|seq| *seq == request), result) {
            self.fail_start(format!(
                "the editor could not open a terminal: {why}. Set `console` to \"internalConsole\""
            ));
        }
    }

    /// Answers the request that waits for the program, if there is one, and gives the program up.
    pub(super) fn fail_start(&mut self, why: String) {
        if let Some((seq, command)) = self.startup.waiting.take() {
            self.session.end();
            self.outbox.respond(seq, &command, Err(why));
        }
    }

    pub(super) fn on_ready(&mut self, pid: Option<u32>) {
        if let Some((seq, command)) = self.startup.waiting.take() {
            self.outbox.respond(seq, &command, Ok(Value::Null));
        }
        if let Some(pid) = pid {
            self.send("process", json!({"name": self.startup.name, "systemProcessId": pid, "isLocalProcess": true}));
        }
        for (thread, _) in self.session.host_threads() {
            self.announce_thread(thread);
        }
        if !self.startup.is_configured {
            self.send("initialized", json!({}));
        } else if let Err(error) = self.session.start() {
            self.say(&format!("Cannot start the program: {error}"));
        }
    }

    pub(super) fn configuration_done(&mut self) -> Reply {
        self.startup.is_configured = true;
        self.session.start()?;
        Ok(Value::Null)
    }

    pub(super) fn terminate(&mut self) -> Reply {
        self.fail_start(CANCELLED.to_owned());
        self.handles.clear();
        self.session.terminate()?;
        if !self.session.has_program() {
            self.forget_run();
            self.defer("terminated", json!({}));
        }
        Ok(Value::Null)
    }

    pub(super) fn disconnect(&mut self, arguments: DisconnectArguments) -> Reply {
        self.fail_start(CANCELLED.to_owned());
        self.session.leave(arguments.terminate_debuggee)?;
        Ok(Value::Null)
    }

    pub(super) fn cancel(&mut self, arguments: CancelArguments) -> Reply {
        if let Some(request) = arguments.request_id {
            self.progress.settle(request);
            if self.startup.waiting.as_ref().is_some_and(|(seq, _)| *seq == request) {
                self.fail_start(CANCELLED.to_owned());
            }
        }
        Ok(Value::Null)
    }
}
