//! `lanescope rank`: what the launcher runs in place of each rank.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Child, Command, ExitCode};

use lanescope_builtin::Options;
use serde_json::Value;

use super::rendezvous::{Beacon, PLAN_VARIABLE, Plan};
use crate::config::mpi::RANK_KEY;
use crate::print::to_stderr;
use crate::protocol::Incoming;
use crate::relay::{Client, Link, Translator};
use crate::{os, run, transport};

/// Slurm's comes last, since a launcher within an allocation passes it on unchanged.
const RANK_VARIABLES: [&str; 5] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID"];
/// The launcher has acted on these, and we have its result.
const JOB_KEYS: [&str; 5] = ["cwd", "env", "envFile", "ranks", RANK_KEY];

pub fn wrap(plan: Option<String>, program: &[OsString], log: Option<&Path>) -> Result<ExitCode, String> {
    let word = plan.or_else(|| std::env::var(PLAN_VARIABLE).ok()).ok_or(
        "`lanescope rank` works in a job that the debugger has started; launch the job from your editor with `ranks`",
    )?;
    let plan = Plan::from_word(&word)?;
    let rank = RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok()).ok_or_else(|| {
        format!("cannot tell which rank this is; the launcher must set one of {}", RANK_VARIABLES.join(", "))
    })?;
    let name = format!("rank {rank}");
    let status = match plan.ranks.contains(&rank) {
        true => transport::block_on(debug(&plan, rank, program, log)).map_err(|error| error.to_string())??,
        false => {
            let gpu = plan.is_builtin.then(|| Options { simd_width: plan.simd_width, ..Options::default() });
            run::supervise(program, gpu, &name)?.0
        }
    };
    // The launcher's own report names a process id, if anything.
    if status != 0 {
        to_stderr(format_args!("lanescope: {name} ended with status {status}\n"));
    }
    Ok(ExitCode::from(status))
}

/// The server and the program both descend from the rank, so they keep its environment, cores and GPUs.
async fn debug(plan: &Plan, rank: u32, program: &[OsString], log: Option<&Path>) -> Result<u8, String> {
    let Link { outbox, mut messages, writer } = Beacon::await_debugger(plan, rank).await?;
    let (
        Some(Incoming::Request { arguments: mut abilities, .. }),
        Some(Incoming::Request { seq, command, arguments: mut keys }),
    ) = (messages.recv().await, messages.recv().await)
    else {
        return Err(format!("the debugger of rank {rank} left before it started"));
    };
    let words: Vec<_> = program.iter().map(|word| word.to_string_lossy()).collect();
    keys.as_object_mut().into_iter().for_each(|keys| keys.retain(|name, _| !JOB_KEYS.contains(&name.as_str())));
    (keys["program"], keys["args"]) = (words[0].clone().into(), words[1..].into());
    // We are the terminal: the program needs the launcher's pipes and sockets, which it inherits from us.
    (keys["console"], abilities["supportsRunInTerminalRequest"]) = ("integratedTerminal".into(), true.into());

    let mut client = Client::new(outbox.clone(), messages, abilities, seq, command, keys.clone());
    let server = start_server(log).map_err(|error| format!("cannot start a server for rank {rank}: {error}"))?;
    let mut terminal = Terminal(None);
    client.relay(server, keys, &mut terminal).await;
    client.conclude(Ok(()));
    outbox.close();
    let _ = writer.await;
    let Some(mut program) = terminal.0 else { return Ok(1) };
    // It has ended, unless its server was given up before tracing it.
    let status = program.kill().and_then(|()| program.wait()).map_err(|error| error.to_string())?;
    Ok(os::shell_status(status))
}

fn start_server(log: Option<&Path>) -> std::io::Result<Link> {
    let mut command = crate::executable::server(log)?;
    os::tied_to_this_thread(&mut command);
    Ok(Link::spawn(command.into())?.0)
}

struct Terminal(Option<Child>);

impl Translator for Terminal {
    fn reverse_request(&mut self, command: &str, arguments: &mut Value) -> Option<Result<Value, String>> {
        let mut words =
            arguments["args"].as_array().filter(|_| command == "runInTerminal")?.iter().flat_map(Value::as_str);
        let program = Command::new(words.next()?).args(words).spawn().map_err(|error| error.to_string());
        Some(program.map(|program| serde_json::json!({"processId": self.0.insert(program).id()})))
    }
}
