//! Running this executable again.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::os;

pub fn path() -> Result<PathBuf, String> {
    std::env::current_exe().map_err(|error| format!("cannot find the lanescope executable: {error}"))
}

/// `lanescope dap`, out of the keyboard's reach.
pub fn server(log: Option<&Path>) -> io::Result<Command> {
    let mut command = Command::new(path().map_err(io::Error::other)?);
    os::in_own_session(&mut command).arg("dap");
    if let Some(log) = log {
        command.arg("--log").arg(log);
    }
    Ok(command)
}
