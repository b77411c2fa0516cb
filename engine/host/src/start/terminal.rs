//! Launching in an editor's terminal. The terminal runs a launcher, which connects to us, is traced, and becomes the
//! program, so the program has the terminal as if it had been typed there.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::fs::Permissions;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::task::Waker;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::{Pid, geteuid};
use tempfile::TempDir;

use crate::os::exec::{Exec, allow_tracing_by};
use crate::os::notify::ring_when_readable;
use crate::output::Output;
use crate::process::Origin;
use crate::{Launch, LaunchError, Process};

/// A launcher greets as soon as it has connected.
const PATIENCE: Duration = Duration::from_secs(2);
/// These describe the terminal, so the launcher's own are the right ones where the launch has none.
const TERMINAL_VARIABLES: [&str; 2] = ["TERM", "COLORTERM"];

/// Waits for the launcher. Like a [`Process`], it belongs to the thread that made it.
pub struct TerminalLaunch {
    launch: Launch,
    waker: Waker,
    listener: UnixListener,
    socket: PathBuf,
    _folder: TempDir,
}

impl TerminalLaunch {
    pub fn listen(launch: Launch, waker: Waker) -> Result<Self, LaunchError> {
        launch.prepare()?;
        let failed = LaunchError::during("make a socket in the temporary folder (TMPDIR)");
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("lanescope-").permissions(private).tempdir().map_err(&failed)?;
        let socket = folder.path().join("launch");
        let listener = UnixListener::bind(&socket).map_err(&failed)?;
        ring_when_readable(&listener).map_err(&failed)?;
        Ok(Self { launch, waker, listener, socket, _folder: folder })
    }

    /// The argument for [`run_launcher`].
    pub fn socket_path(&self) -> &Path {
        &self.socket
    }

    /// The program, as from [`Process::launch`], once the launcher has connected.
    pub fn try_accept(&self) -> Result<Option<Process>, LaunchError> {
        loop {
            let channel = match self.listener.accept() {
                Ok((channel, _)) => channel,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(LaunchError::System("accept the terminal's launcher", error)),
            };
            match greeted_by(&channel) {
                Ok(pid) => {
                    self.launch.trace_exec(pid, channel, &encode(&self.launch))?;
                    return Process::at_exec(pid, Origin::Launched(None), Output::default(), self.waker.clone())
                        .map(Some);
                }
                Err(error) => tracing::warn!("refused a connection to the launcher's socket: {error}"),
            }
        }
    }
}

fn greeted_by(mut channel: &UnixStream) -> io::Result<Pid> {
    let pid = peer(channel)?;
    channel.set_read_timeout(Some(PATIENCE))?;
    channel.set_write_timeout(Some(PATIENCE))?;
    channel.read_exact(&mut [0])?;
    Ok(pid)
}

fn peer(channel: &UnixStream) -> io::Result<Pid> {
    let credentials = getsockopt(channel, PeerCredentials)?;
    if credentials.uid() != geteuid().as_raw() {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "the other end belongs to another user"));
    }
    Ok(Pid::from_raw(credentials.pid()))
}

/// Turns this process, which must have one thread, into the program that the debugger at `socket` wants to launch.
pub fn run_launcher(socket: &Path) -> Result<Infallible, LaunchError> {
    let fetch = || {
        let mut channel = UnixStream::connect(socket)?;
        allow_tracing_by(peer(&channel)?);
        channel.write_all(&[0])?;
        Ok((decode(&mut channel)?, channel))
    };
    let (mut launch, channel) = fetch().map_err(|error| LaunchError::NoDebugger(socket.into(), error))?;
    for name in TERMINAL_VARIABLES {
        if launch.env.iter().all(|(given, _)| given != name) {
            launch.env.extend(std::env::var_os(name).map(|value| (name.into(), value)));
        }
    }
    let error = Exec::new(&launch)?.replace_this_process(&channel);
    Err(LaunchError::Exec(launch.program, error.into()))
}

/// A length, then words that each end in NUL: folder, program, the number of arguments, arguments, names and values.
fn encode(launch: &Launch) -> Vec<u8> {
    let count = OsString::from(launch.args.len().to_string());
    let words = [launch.cwd.as_os_str(), launch.program.as_os_str(), &count]
        .into_iter()
        .chain(launch.args.iter().map(OsString::as_os_str))
        .chain(launch.env.iter().flat_map(|(name, value)| [name.as_os_str(), value]));
    let body: Vec<u8> = words.flat_map(|word| word.as_bytes().iter().copied().chain([0])).collect();
    [&(body.len() as u64).to_le_bytes()[..], &body].concat()
}

fn decode(channel: &mut impl Read) -> io::Result<Launch> {
    let mut length = [0; 8];
    channel.read_exact(&mut length)?;
    let mut body = Vec::new();
    if channel.take(u64::from_le_bytes(length)).read_to_end(&mut body)? as u64 != u64::from_le_bytes(length) {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let mut words = body.split(|byte| *byte == 0).map(|word| OsStr::from_bytes(word).to_owned());
    let mut parse = || {
        let (cwd, program) = (words.next()?.into(), words.next()?.into());
        let count = words.next()?.to_str()?.parse().ok()?;
        let args = words.by_ref().take(count).collect();
        Some(Launch { program, args, cwd, env: std::iter::from_fn(|| words.next().zip(words.next())).collect() })
    };
    parse().ok_or_else(|| ErrorKind::InvalidData.into())
}
