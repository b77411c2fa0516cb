//! Taking hold of a process that already runs.

use std::collections::HashSet;
use std::path::Path;
use std::task::Waker;

use nix::unistd::Pid;

use crate::os::ptrace;
use crate::{LaunchError, Process, inspect_program};

impl Process {
    /// Returns halted, with every module waiting to be polled. Dropping it lets the process run on.
    pub fn attach(pid: u32, waker: Waker) -> Result<Self, LaunchError> {
        let process = status_number(pid, "Tgid:").ok_or(LaunchError::NoProcess(pid))?;
        if process == std::process::id() {
            return Err(LaunchError::OwnProcess(pid));
        }
        if process != pid {
            return Err(LaunchError::NotAProcess { thread: pid, process });
        }
        if let Some(tracer) = status_number(pid, "TracerPid:").filter(|tracer| *tracer != 0) {
            let tracer = status_number(tracer, "Tgid:").unwrap_or(tracer);
            return Err(LaunchError::AlreadyTraced { pid, tracer });
        }
        if let Err(error @ LaunchError::Architecture { .. }) = inspect_program(Path::new(&format!("/proc/{pid}/exe"))) {
            return Err(error);
        }
        let threads = seize_threads(pid);
        if threads.is_empty() {
            let is_zombie = status_field(pid, "State:").is_none_or(|state| state.starts_with('Z'));
            return Err(if is_zombie { LaunchError::NoProcess(pid) } else { LaunchError::NoPermission(pid) });
        }
        Self::seized(Pid::from_raw(pid as i32), threads, waker)
    }
}

/// Threads not yet seized can start more, so this goes on until a pass seizes none. One that refuses has exited, or
/// was started by a seized thread and is ours already.
fn seize_threads(pid: u32) -> Vec<Pid> {
    let (mut tried, mut seized) = (HashSet::new(), Vec::new());
    loop {
        let before = seized.len();
        let entries = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let listed = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
        seized.extend(listed.filter(|tid| tried.insert(*tid) && ptrace::seize(*tid, false).is_ok()));
        if seized.len() == before {
            return seized;
        }
    }
}

fn status_field(pid: u32, key: &str) -> Option<String> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
}

fn status_number(pid: u32, key: &str) -> Option<u32> {
    status_field(pid, key)?.parse().ok()
}
