//! `lanescope run`: a program on the built-in GPU, with no debugger.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use lanescope_builtin::{Builtin, Failure, Options, Report};
use lanescope_engine::Places;
use lanescope_engine::eval::kernel_name;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cli::RunArgs;
use crate::config::{Environment, find_program};
use crate::os::{Supervisor, shell_status};
use crate::print::to_stderr;

const FINDING_STATUS: u8 = 86;
/// A faulty kernel in a loop would bury the first finding, which is the one that matters.
const MAX_PRINTED_FINDINGS: usize = 20;
/// Checking a whole test suite can give millions.
const MAX_KEPT_FINDINGS: usize = 1000;

#[derive(Default)]
pub struct Findings {
    total: usize,
    kept: Vec<Value>,
}

pub fn run(args: &RunArgs) -> Result<ExitCode, String> {
    let unwritable = |error| format!("cannot write the file that --json names: {error}");
    // Before the run, which may be long.
    let report = args.json.as_ref().map(File::create).transpose().map_err(unwritable)?;
    let options = Options { simd_width: args.simd_width, checks: args.check.concat(), ..Default::default() };
    let (status, Findings { total, kept }) = supervise(&args.program, Some(options), "the program")?;
    if let Some(mut report) = report {
        writeln!(report, "{:#}", json!({"total": total, "findings": kept})).map_err(unwritable)?;
    }
    Ok(ExitCode::from(status))
}

/// Runs a command line, with a built-in GPU if there are options for one, and returns the status to exit with.
pub fn supervise(words: &[OsString], gpu: Option<Options>, subject: &str) -> Result<(u8, Findings), String> {
    let (name, arguments) = words.split_first().ok_or("name the program to run")?;
    let env: Environment = std::env::vars_os().collect();
    let here = std::env::current_dir().map_err(|error| format!("cannot find the current folder: {error}"))?;
    let program = find_program(Path::new(name), &here, &env)?;
    let cannot_run = |error| format!("cannot run {}: {error}", program.display());

    let supervisor = Supervisor::new().map_err(cannot_run)?;
    let findings = Arc::default();
    let folders = [Some(here.clone()), program.parent().map(Path::to_owned)].into_iter().flatten();
    let places = Places::new(arguments.iter().map(|argument| here.join(argument)).chain(folders));
    let gpu = gpu.map(|options| Builtin::start(options, reporter(Arc::clone(&findings), places)));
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
    let findings: Findings = std::mem::take(&mut findings.lock());
    if findings.total > MAX_PRINTED_FINDINGS {
        let more = findings.total - MAX_PRINTED_FINDINGS;
        to_stderr(format_args!("lanescope: {more} more findings were not shown\n"));
    }
    Ok((if findings.total > 0 { FINDING_STATUS } else { shell_status(status) }, findings))
}

fn reporter(findings: Arc<Mutex<Findings>>, places: Places) -> impl Fn(Report) + Send + Sync {
    let places = Mutex::new(places);
    move |report| match report {
        Report::Notice(text) => to_stderr(format_args!("lanescope: {}\n", text.trim_end())),
        Report::Failure { failure, pid } => {
            let mut findings = findings.lock();
            findings.total += 1;
            if findings.total <= MAX_KEPT_FINDINGS {
                let (text, record) = describe(&failure, pid, &mut places.lock());
                findings.kept.push(record);
                if findings.total <= MAX_PRINTED_FINDINGS {
                    to_stderr(text);
                }
            }
        }
    }
}

/// As text and as JSON.
fn describe(failure: &Failure, pid: u32, places: &mut Places) -> (String, Value) {
    let finding = &failure.finding;
    let host_stacks = finding.notes.iter().filter(|note| note.on_host).flat_map(|note| &note.stack);
    let host = places.host_modules(pid, host_stacks.chain(&failure.dispatch.launch_stack).copied());
    let stack = places.of_kernel(&failure.images, &failure.stack);
    let notes: Vec<_> = finding.notes.iter().filter_map(|note| places.of_note(note, &failure.images, &host)).collect();
    let times = (failure.count > 1).then(|| format!("This came up {} times in the launch.", failure.count));
    let details: String = stack.iter().chain(&notes).chain(&times).map(|line| format!("    {line}\n")).collect();
    let record = json!({
        "check": format!("{:?}", finding.kind).to_lowercase(), "kernel": *failure.dispatch.kernel,
        "workItem": failure.work_item.global.to_array(), "description": finding.description,
        "count": failure.count, "stack": stack, "notes": notes,
    });
    let kernel = &failure.dispatch.kernel;
    (format!("lanescope: {}\n{details}", failure.to_string().replacen(kernel, &kernel_name(kernel), 1)), record)
}
