//! MPI jobs, on the user's own launcher.
//!
//! Each rank runs under `lanescope rank`. A chosen one says where it waits, on its standard error, which every launcher
//! carries home. A debug run then connects to it, on another node through SSH, and it starts a server beside itself.

mod command_line;
mod job;
mod rank;
mod rendezvous;

use std::collections::BTreeSet;

use lanescope_engine::GpuChoice;
use serde_json::{Value, json};

use job::{Job, News};
pub use rank::wrap;
pub use rendezvous::pipe_to;
use rendezvous::{Beacon, Plan};

use crate::config::mpi::{RANK_KEY, for_same_rank, is_for_rank};
use crate::config::{Console, Key, Keys, LaunchConfig, Request};
use crate::relay::{Client, Ending, Translator};

/// Each is a session in the editor, with a server of its own.
const MAX_CHOSEN_RANKS: usize = 64;

pub async fn debug(client: &mut Client) -> Result<(), String> {
    if is_for_rank(&client.keys) {
        let beacon = serde_json::from_value(client.keys[RANK_KEY].clone());
        return debug_rank(client, &beacon.map_err(|error| format!("`{RANK_KEY}` is damaged: {error}"))?).await;
    }
    let (config, plan) = read_keys(client)?;
    let mut job = Job::start(&config, &plan, &client.outbox)?;
    let outcome = match plan.ranks.len() {
        1 => debug_in_place(client, &mut job).await,
        _ => {
            client.answer_start(Ok(Value::Null));
            client.outbox.event("initialized", json!({}));
            oversee(client, &mut job).await
        }
    };
    job.end().await;
    outcome
}

fn read_keys(client: &Client) -> Result<(LaunchConfig, Plan), String> {
    if client.command != "launch" {
        return Err("`ranks` needs `\"request\": \"launch\"`; to attach to a rank, give its `pid` alone".to_owned());
    }
    // Each chosen rank's server gives the warnings.
    let (config, _) = LaunchConfig::from_json(Request::Launch, &client.keys)?;
    let ranks = Keys::new(&client.keys)?.read("ranks", ranks)?.unwrap_or_else(|| [0].into());
    let ranks = if config.options.no_debug { BTreeSet::new() } else { ranks };
    if ranks.len() > 1 && client.abilities["supportsStartDebuggingRequest"] != true {
        return Err("this editor cannot open a debug run for each rank; choose one rank in `ranks`".to_owned());
    }
    if config.console != Console::Internal {
        client.outbox.say("An MPI job gets no terminal, so it has no input and its output comes here.");
    }
    let is_builtin = matches!(config.options.gpu, GpuChoice::Auto | GpuChoice::Builtin);
    let plan = Plan::new(ranks, is_builtin, config.options.simd_width);
    Ok((config, plan))
}

fn ranks(key: Key) -> Result<BTreeSet<u32>, String> {
    let bad = || key.expected(&format!("a list of up to {MAX_CHOSEN_RANKS} ranks, such as [0, 2]"));
    key.clone().numbers().map(BTreeSet::from_iter).filter(|ranks| ranks.len() <= MAX_CHOSEN_RANKS).ok_or_else(bad)
}

/// The job's session is also its one chosen rank's, which asks nothing special of the editor.
async fn debug_in_place(client: &mut Client, job: &mut Job) -> Result<(), String> {
    let beacon = match client.prepare(async { Ok(job.next().await) }).await? {
        News::Waiting(beacon) => beacon,
        News::Ended(code) => return Err(job.absence(code).unwrap_or_default()),
    };
    match debug_rank(client, &beacon).await {
        Err(why) if client.is_running() => client.outbox.announce(&why),
        outcome => outcome?,
    }
    if client.is_running() { oversee(client, job).await } else { Ok(()) }
}

/// Opens a debug run for each rank that reports, until the job ends.
async fn oversee(client: &mut Client, job: &mut Job) -> Result<(), String> {
    loop {
        let refused = |why| format!("the editor could not open a rank's debug run: {why}");
        match client.idle(job.next()).await.map_err(refused)? {
            Some(News::Waiting(beacon)) => {
                let model = json!({"name": format!("rank {}", beacon.rank), RANK_KEY: beacon});
                let configuration = for_same_rank(&client.keys, &model);
                client.outbox.request("startDebugging", json!({"request": "launch", "configuration": configuration}));
            }
            Some(News::Ended(code)) => {
                client.exit_code = Some(code);
                return job.absence(code).map_or(Ok(()), Err);
            }
            None => return Ok(()),
        }
    }
}

async fn debug_rank(client: &mut Client, beacon: &Beacon) -> Result<(), String> {
    struct Unchanged;
    impl Translator for Unchanged {}

    let rank = beacon.rank;
    let (link, ssh) = client.prepare(beacon.connect()).await?;
    let way = if ssh.is_some() { ", through SSH" } else { "" };
    client.outbox.say(&format!("Debugging rank {rank} on {}{way}.", beacon.node));
    match (client.relay(link, client.keys.clone(), &mut Unchanged).await, ssh) {
        (Ending::LinkLost, Some(mut ssh)) => Err(format!("rank {rank} was killed, or {}", ssh.failure().await)),
        (Ending::LinkLost, None) => Err(format!("rank {rank} was killed, as happens when another rank fails")),
        _ => Ok(()),
    }
}
