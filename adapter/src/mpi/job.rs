//! The launcher's process, and its output.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Child;
use tokio::sync::mpsc;

use super::command_line;
use super::rendezvous::{BEACON_START, Beacon, PLAN_VARIABLE, Plan};
use crate::config::mpi::is_launcher;
use crate::config::{LaunchConfig, Target, find_program};
use crate::os;
use crate::transport::Outbox;

/// How long the launcher has to take its ranks down, and its last output has to arrive.
const GRACE: Duration = Duration::from_secs(2);
const MAX_BEACON_BYTES: usize = 8192;

pub enum News {
    Waiting(Beacon),
    /// With the launcher's status.
    Ended(i64),
}

pub struct Job {
    launcher: Child,
    /// It closes when the launcher's output has.
    beacons: mpsc::Receiver<Beacon>,
    /// The chosen ranks that have not reported.
    awaited: BTreeSet<u32>,
}

impl Job {
    pub fn start(config: &LaunchConfig, plan: &Plan, outbox: &Outbox) -> Result<Self, String> {
        let Target::Program(program) = &config.target else { return Err("`ranks` needs a `program`".to_owned()) };
        let (lanescope, word) = (crate::executable::path()?.display().to_string(), plan.to_word());
        let is_program = |name: &str| find_program(Path::new(name), &config.cwd, &config.env).is_ok();
        let is_launcher = is_launcher(&program.to_string_lossy());
        let args = match command_line::wrap(&config.args, &lanescope, &word, is_program) {
            Some(args) if is_launcher => args,
            None if is_launcher => {
                return Err(format!(
                    "none of the arguments of {} is an executable; build the program first, or if it exists only on \
                     the nodes, write `lanescope rank --` before it",
                    program.display()
                ));
            }
            // The user's own script or launcher has to run `lanescope rank`.
            _ => config.args.clone(),
        };
        let mut command = std::process::Command::new(program);
        command.args(args).current_dir(&config.cwd).env_clear().envs(&config.env).env(PLAN_VARIABLE, word);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        os::tied_to_this_thread(os::in_own_session(&mut command));
        let launcher = tokio::process::Command::from(command).spawn();
        let mut launcher = launcher.map_err(|error| format!("cannot run {}: {error}", program.display()))?;
        let (stdout, stderr) = launcher.stdout.take().zip(launcher.stderr.take()).expect("both are pipes");
        let (sender, beacons) = mpsc::channel(super::MAX_CHOSEN_RANKS);
        tokio::spawn(forward(stdout, "stdout", outbox.clone(), sender.clone()));
        tokio::spawn(forward(stderr, "stderr", outbox.clone(), sender));
        Ok(Self { launcher, beacons, awaited: plan.ranks.clone() })
    }

    pub async fn next(&mut self) -> News {
        let status = loop {
            tokio::select! {
                Some(beacon) = self.beacons.recv() => {
                    if self.awaited.remove(&beacon.rank) {
                        return News::Waiting(beacon);
                    }
                }
                status = self.launcher.wait() => break status,
            }
        };
        let _ = tokio::time::timeout(GRACE, async { while self.beacons.recv().await.is_some() {} }).await;
        News::Ended(status.map_or(1, os::shell_status).into())
    }

    /// For a job that has ended: which chosen ranks never came, if any.
    pub fn absence(&self, status: i64) -> Option<String> {
        let ranks: Vec<_> = self.awaited.iter().map(u32::to_string).collect();
        let cause = match status {
            0 => "Check that the job has that many ranks, and that a script which starts it uses `lanescope rank`",
            _ => "Its output says why",
        };
        (!ranks.is_empty())
            .then(|| format!("the job ended with status {status} before rank {} started. {cause}", ranks.join(" or ")))
    }

    /// Only the launcher can end its ranks on other nodes, so it is asked first.
    pub async fn end(mut self) {
        let Some(pid) = self.launcher.id().map(|pid| Pid::from_raw(pid as i32)) else { return };
        let _ = kill(pid, Signal::SIGTERM);
        if tokio::time::timeout(GRACE, self.launcher.wait()).await.is_err() {
            let _ = killpg(pid, Signal::SIGKILL);
        }
    }
}

async fn forward(mut stream: impl AsyncRead + Unpin, category: &str, outbox: Outbox, beacons: mpsc::Sender<Beacon>) {
    let show = |text: &[u8]| {
        if !text.is_empty() {
            outbox.event("output", json!({"category": category, "output": String::from_utf8_lossy(text)}));
        }
    };
    let (mut unread, mut chunk) = (Vec::new(), vec![0; 1 << 16]);
    while let Ok(length @ 1..) = stream.read(&mut chunk).await {
        unread.extend(&chunk[..length]);
        let (text, found) = sift(&mut unread);
        show(&text);
        // A full queue holds every chosen rank, and a program that prints more must not hold up its own output.
        found.into_iter().for_each(|beacon| drop(beacons.try_send(beacon)));
    }
    show(&unread);
}

/// Leaves in `unread` what may be the first part of a beacon or of a character.
fn sift(unread: &mut Vec<u8>) -> (Vec<u8>, Vec<Beacon>) {
    let (mut text, mut beacons, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for line in unread.split_inclusive(|byte| *byte == b'\n') {
        let (before, rest) = line.split_at(line.iter().rposition(|byte| *byte == BEACON_START).unwrap_or(line.len()));
        text.extend(before);
        match Beacon::from_line(rest) {
            _ if !rest.ends_with(b"\n") && rest.len() < MAX_BEACON_BYTES => kept.extend(rest),
            Some(beacon) => beacons.push(beacon),
            None => text.extend(rest),
        }
    }
    let last = text.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    *unread = if kept.is_empty() { text.split_off(text.len() - last) } else { kept };
    (text, beacons)
}

#[cfg(test)]
mod tests {
    use base64::Engine;

    use super::*;

    #[test]
    fn a_beacon_leaves_the_output_whole_wherever_the_reads_end() {
        let beacon = json!({"rank": 2, "node": "n", "socket": "s", "executable": "e"}).to_string();
        let word = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(beacon);
        let stream = format!("größe\u{1e}lanescope: at {word}\n\u{1e}ours\nend");
        for size in 1..stream.len() {
            let (mut unread, mut shown, mut ranks) = (Vec::new(), String::new(), Vec::new());
            for chunk in stream.as_bytes().chunks(size) {
                unread.extend(chunk);
                let (text, beacons) = sift(&mut unread);
                shown.push_str(&String::from_utf8_lossy(&text));
                ranks.extend(beacons.iter().map(|beacon| beacon.rank));
            }
            assert_eq!((shown.as_str(), ranks), ("größe\u{1e}ours\nend", vec![2]));
        }
    }
}
