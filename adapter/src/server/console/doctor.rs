//! `/doctor`. The report is made in another process, which keeps vendors' libraries and the trial out of the session's.

use std::io::{self, PipeReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use super::{Call, Result, Server};
use crate::{executable, os};

/// A `cancel` cannot wake us, so it is looked for this often.
const NAP: Duration = Duration::from_millis(20);

pub fn doctor(server: &mut Server, _: &Call) -> Result<String> {
    let mut command = Command::new(executable::path()?);
    command.args(["doctor", "--"]).args(&server.startup.program);
    let (mut child, mut output) = start(command).map_err(|error| format!("cannot run `lanescope doctor`: {error}"))?;
    let (sender, report) = channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        sender.send(output.read_to_end(&mut bytes).map(|_| bytes))
    });
    let report = loop {
        match report.recv_timeout(NAP) {
            Err(RecvTimeoutError::Timeout) if !server.progress.must_end() => {}
            report => break report,
        }
    };
    child.kill().and_then(|()| child.wait())?;
    Ok(String::from_utf8_lossy(&report??).trim_end().to_owned())
}

/// The command is used up, since it holds the pipe open.
fn start(mut command: Command) -> io::Result<(Child, PipeReader)> {
    let (reader, writer) = io::pipe()?;
    os::tied_to_this_thread(&mut command).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    Ok((command.spawn()?, reader))
}
