//! `/doctor`. The report is made in another process, which keeps vendors' libraries and the trial out of the session's.

use std::process::{Command, Stdio};

use super::{Call, Result, Server};
use crate::{executable, os};

pub fn doctor(server: &mut Server, _: &Call) -> Result<String> {
    let mut command = Command::new(executable::path()?);
    os::tied_to_this_thread(&mut command).args(["doctor", "--"]).args(&server.startup.program).stdin(Stdio::null());
    let output = command.output().map_err(|error| format!("cannot run `lanescope doctor`: {error}"))?;
    Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim_end().to_owned())
}
