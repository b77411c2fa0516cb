//! Starting a program under ptrace.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::task::Waker;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{AccessFlags, Pid, access};

use crate::os::exec::Exec;
use crate::os::notify::Lifeline;
use crate::os::ptrace::{self, Motion, Status};
use crate::output::Output;
use crate::process::Origin;
use crate::{LaunchError, Process, inspect_program};

#[derive(Clone, Debug)]
pub struct Launch {
    /// Absolute, or relative to `cwd`.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    /// The whole environment. Nothing is inherited.
    pub env: Vec<(OsString, OsString)>,
}

impl Launch {
    pub(super) fn prepare(&self) -> Result<Exec, LaunchError> {
        if !self.cwd.is_dir() || access(&self.cwd, AccessFlags::X_OK).is_err() {
            return Err(LaunchError::WorkingFolder(self.cwd.clone()));
        }
        inspect_program(&self.cwd.join(&self.program))?;
        Exec::new(self)
    }

    /// Traces `pid`, which waits on `channel` for `go_ahead` and then runs the program. Returns at the exec event.
    pub(super) fn trace_exec(&self, pid: Pid, mut channel: UnixStream, go_ahead: &[u8]) -> Result<(), LaunchError> {
        ptrace::seize(pid, true).map_err(|error| match error {
            Errno::ESRCH => LaunchError::EndedEarly,
            _ => LaunchError::TracingForbidden,
        })?;
        if channel.write_all(go_ahead).is_err() {
            let _ = kill(pid, Signal::SIGKILL);
        }
        loop {
            match ptrace::wait_for(pid) {
                Some(Status::Event(libc::PTRACE_EVENT_EXEC)) => return Ok(()),
                Some(Status::Signal(number)) => ptrace::resume(pid, Motion::Run, number),
                Some(Status::Event(_) | Status::Syscall) => ptrace::resume(pid, Motion::Run, 0),
                Some(Status::Exited(_) | Status::Killed(_)) | None => break,
            }
        }
        let mut errno = [0; 4];
        channel.read_exact(&mut errno).map_err(|_| LaunchError::EndedEarly)?;
        Err(LaunchError::Exec(self.program.clone(), io::Error::from_raw_os_error(i32::from_le_bytes(errno))))
    }
}

impl Process {
    /// Returns halted at the program's first instruction, with its first modules waiting to be polled.
    pub fn launch(launch: &Launch, waker: Waker) -> Result<Self, LaunchError> {
        let exec = launch.prepare()?;
        let stdin = File::open("/dev/null").map_err(LaunchError::during("open /dev/null"))?;
        let (output, [stdout, stderr]) = Output::open().map_err(LaunchError::during("open a pseudo-terminal"))?;
        let streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
        let (pid, channel) = exec.fork(streams).map_err(LaunchError::during("start a process"))?;
        let traced = Lifeline::new(pid)
            .map_err(LaunchError::during("tie the program to the debugger"))
            .and_then(|lifeline| launch.trace_exec(pid, channel, &[0]).map(|()| lifeline));
        if matches!(traced, Err(LaunchError::TracingForbidden | LaunchError::System(..))) {
            let _ = kill(pid, Signal::SIGKILL);
            ptrace::wait_for(pid);
        }
        Self::at_exec(pid, Origin::Launched(Some(traced?)), output, waker)
    }
}
