//! `lanescope run`: a program on the built-in GPU, with no debugger.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lanescope_builtin::{Builtin, Failure, Options, Report};

use crate::cli::RunArgs;
use crate::config::{Environment, find_program};
use crate::os::{Supervisor, shell_status};
use crate::print::to_stderr;

const FINDING_STATUS: u8 = 86;
/// A faulty kernel in a loop would bury the first finding, which is the one that matters.
const MAX_PRINTED_FINDINGS: u64 = 20;

pub fn run(args: &RunArgs) -> Result<ExitCode, String> {
    let options = Options { simd_width: args.simd_width, ..Default::default() };
    supervise(&args.program, Some(options), "the program").map(ExitCode::from)
}

/// Runs a command line, with a built-in GPU if there are options for one, and returns the status to exit with.
pub fn supervise(words: &[OsString], gpu: Option<Options>, subject: &str) -> Result<u8, String> {
    let (name, arguments) = words.split_first().ok_or("name the program to run")?;
    let env: Environment = std::env::vars_os().collect();
    let here = std::env::current_dir().map_err(|error| format!("cannot find the current folder: {error}"))?;
    let program = find_program(Path::new(name), &here, &env)?;
    let cannot_run = |error| format!("cannot run {}: {error}", program.display());

    let supervisor = Supervisor::new().map_err(cannot_run)?;
    let findings = Arc::new(AtomicU64::new(0));
    let gpu = gpu.map(|options| Builtin::start(options, reporter(Arc::clone(&findings))));
    let gpu = gpu.transpose().map_err(|error| error.to_string())?;
    let mut command = Command::new(&program);
    command.arg0(name).args(arguments);
    for (name, value) in gpu.iter().flat_map(|gpu| gpu.environment(|name| std::env::var_os(name))) {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let status = supervisor.run(&mut command).map_err(cannot_run)?;
    drop(gpu);

    if status.signal().is_some() {
        to_stderr(format_args!("lanescope: {subject} was ended by {status}\n"));
    }
    let findings = findings.load(Ordering::Relaxed);
    if findings > MAX_PRINTED_FINDINGS {
        to_stderr(format_args!("lanescope: {} more findings were not shown\n", findings - MAX_PRINTED_FINDINGS));
    }
    Ok(if findings > 0 { FINDING_STATUS } else { shell_status(status) })
}

fn reporter(findings: Arc<AtomicU64>) -> impl Fn(Report) + Send + Sync {
    move |report| match report {
        Report::Notice(text) => to_stderr(format_args!("lanescope: {}\n", text.trim_end())),
        Report::Failure { failure, .. } => {
            if findings.fetch_add(1, Ordering::Relaxed) < MAX_PRINTED_FINDINGS {
                to_stderr(describe(&failure));
            }
        }
    }
}

fn describe(failure: &Failure) -> String {
    let frames = lanescope_engine::describe_stack(&failure.images, &failure.stack);
    frames.iter().fold(format!("lanescope: {failure}\n"), |text, frame| format!("{text}    {frame}\n"))
}
