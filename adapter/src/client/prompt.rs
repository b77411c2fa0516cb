//! Where `lanescope debug` gets its commands: `--ex`, then the terminal or a pipe.

use std::io::{BufRead, IsTerminal, Read};
use std::path::Path;
use std::process::ExitCode;

use rustyline::error::ReadlineError;
use rustyline::history::{DefaultHistory, History};
use rustyline::{Config, DefaultEditor};

use super::{Debugger, Flow, Result, Target};
use crate::print::{say, to_stderr};

pub const PROMPT: &str = "(lanescope) ";
const MAX_LINE_BYTES: u64 = 1 << 20;

/// With nobody at a terminal to see it, a failed command makes the exit status 1.
pub fn debug(mut target: Target, commands: &[String], batch: bool, log: Option<&Path>) -> Result<ExitCode> {
    let interactive = !batch && std::io::stdin().is_terminal();
    // The program gets our standard input unless the commands come from there.
    if (batch || interactive) && !target.attaches() && !crate::relay::is_needed(&target.keys.clone().into()) {
        target.keys.entry("console").or_insert("integratedTerminal".into());
    }
    let mut shell = Shell { debugger: Debugger::new(target, log)?, failed: false };
    let quit = commands.iter().any(|line| shell.execute(line) == Flow::Quit);
    match (quit || batch, interactive) {
        (true, _) => {}
        (false, true) => shell.read_terminal().map_err(|error| format!("cannot read the terminal: {error}"))?,
        (false, false) => shell.read_pipe().map_err(|error| format!("cannot read the commands: {error}"))?,
    }
    Ok(if shell.failed && !interactive { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// An editor takes SIGINT for as long as it lives, and Ctrl-C has to reach us while the program runs.
fn read_line(history: &mut DefaultHistory) -> rustyline::Result<String> {
    let mut editor = DefaultEditor::with_history(Config::default(), std::mem::take(history))?;
    let line = editor.readline(PROMPT);
    *history = std::mem::take(editor.history_mut());
    line
}

struct Shell {
    debugger: Debugger,
    failed: bool,
}

impl Shell {
    fn execute(&mut self, line: &str) -> Flow {
        self.debugger.execute(line).unwrap_or_else(|error| {
            to_stderr(format_args!("error: {error}\n"));
            self.failed = true;
            Flow::Proceed
        })
    }

    fn read_terminal(&mut self) -> rustyline::Result<()> {
        let mut history = DefaultHistory::new();
        let mut repeatable = String::new();
        say!("`help` lists the commands.");
        loop {
            let line = match read_line(&mut history) {
                Ok(line) if line.trim().is_empty() => std::mem::take(&mut repeatable),
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(error),
            };
            history.add(&line)?;
            // A paste can hold several commands.
            for command in line.lines() {
                match self.execute(command) {
                    Flow::Quit => return Ok(()),
                    Flow::Repeatable => repeatable = command.to_owned(),
                    Flow::Proceed => repeatable.clear(),
                }
            }
        }
    }

    fn read_pipe(&mut self) -> std::io::Result<()> {
        loop {
            let mut line = Vec::new();
            let length = std::io::stdin().lock().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
            if length as u64 == MAX_LINE_BYTES {
                return Err(std::io::Error::other("a line is longer than 1 MiB"));
            }
            let text = String::from_utf8_lossy(&line);
            if length == 0 || text.trim_end().split('\r').any(|command| self.execute(command) == Flow::Quit) {
                return Ok(());
            }
        }
    }
}
