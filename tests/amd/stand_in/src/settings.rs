//! What a test asks of the stand-in, and what it is told.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::LazyLock;

use parking_lot::Mutex;
use serde::Deserialize;

/// tests/harness/amd.py describes each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub minor_version: u32,
    pub agents: Vec<bool>,
    pub step_buffers: usize,
    pub longest_transfer: u64,
    pub slice: i64,
    pub is_restless: bool,
    pub is_precise: bool,
    pub watchpoints: usize,
    pub packets: u64,
    pub loads_from_memory: bool,
    pub is_restricted: bool,
    pub knows_dispatches: bool,
    pub fails_fatally: bool,
    pub refuses_reads: bool,
    pub has_unreadable_queue: bool,
    pub troubled: Vec<String>,
    pub widens_dumps: bool,
    pub outlives_debugger: bool,
}

pub static SETTINGS: LazyLock<Settings> =
    LazyLock::new(|| serde_json::from_slice(&std::fs::read(path("settings.json")).unwrap()).unwrap());

pub fn path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("STAND_IN_FOLDER").expect("STAND_IN_FOLDER is set")).join(name)
}

fn append_once(file: &str, line: &str) {
    static WRITTEN: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    if WRITTEN.lock().insert(line.to_owned()) {
        writeln!(std::fs::File::options().create(true).append(true).open(path(file)).unwrap(), "{line}").unwrap();
    }
}

pub fn complain(rule: &str) {
    append_once("complaints", rule);
}

pub fn hardship(what: &str) {
    append_once("hardships", what);
}

/// A troubled function blocks while the test keeps its connection to `stall` open, and fails while `refuse` exists.
/// A number in that file counts down to the two calls that fail, since compiled code keeps most things twice.
pub fn gets_through(function: &str) -> bool {
    if !SETTINGS.troubled.iter().any(|troubled| troubled == function) {
        return true;
    }
    if let Ok(mut stall) = UnixStream::connect(path("stall")) {
        let _ = stall.read_to_end(&mut Vec::new());
    }
    let Ok(text) = std::fs::read_to_string(path("refuse")) else { return true };
    let Ok(before) = text.parse::<i64>() else { return false };
    std::fs::write(path("refuse"), (before - 1).to_string()).unwrap();
    !matches!(before, 0 | -1)
}
