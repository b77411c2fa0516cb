//! How child processes are tied to this one and to the terminal.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use nix::errno::Errno;
use nix::sys::signal::{SigHandler, SigSet, Signal, kill, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid, setsid};

const FORWARDED: [Signal; 6] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGUSR2];

/// The child can still read and write the terminal, but Ctrl-C does not reach it.
pub fn in_own_session(command: &mut Command) -> &mut Command {
    // SAFETY: the hook makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) }
}

/// The child gets `signal` when the thread that starts it ends, however that comes about.
pub fn tied_to_this_thread(command: &mut Command, signal: Signal) -> &mut Command {
    let parent = getpid();
    // SAFETY: the hook makes only system calls and allocates nothing.
    unsafe { command.pre_exec(move || tie_to(parent, signal)) }
}

fn tie_to(parent: Pid, signal: Signal) -> io::Result<()> {
    nix::sys::prctl::set_pdeathsig(signal)?;
    if getppid() == parent { Ok(()) } else { Err(Errno::ESRCH.into()) }
}

pub fn own_executable() -> Result<PathBuf, String> {
    std::env::current_exe().map_err(|error| format!("cannot find the lanescope executable: {error}"))
}

/// `lanescope dap`, out of the keyboard's reach.
pub fn server_command(log: Option<&Path>) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    in_own_session(&mut command).arg("dap");
    if let Some(log) = log {
        command.arg("--log").arg(log);
    }
    Ok(command)
}

/// As a shell reports it.
pub fn shell_status(status: ExitStatus) -> u8 {
    status.code().unwrap_or(128 + status.signal().unwrap_or_default()) as u8
}

/// Stands in for one child: signals sent to us go to it, and it dies if we do.
pub struct Supervisor {
    signals: SignalFd,
    inherited_mask: SigSet,
}

impl Supervisor {
    /// Must be made before any thread is started, as each has to inherit the blocked signals.
    pub fn new() -> io::Result<Self> {
        // If our parent left SIGCHLD ignored, the child's status would be lost.
        // SAFETY: no handler is installed.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let inherited_mask = SigSet::thread_get_mask()?;
        let watched: SigSet = FORWARDED.into_iter().chain([Signal::SIGCHLD]).collect();
        watched.thread_block()?;
        Ok(Self { signals: SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC)?, inherited_mask })
    }

    /// Splits this process in two. The child goes on, with `None`; the parent gets its status when it has ended. If the
    /// parent is killed, even with its process group, the child gets SIGTERM and can put things in order.
    pub fn split(self) -> io::Result<Option<ExitStatus>> {
        let parent = getpid();
        // SAFETY: no thread has been started.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            return self.stand_in_for(child, false).map(Some);
        }
        setsid()?;
        self.inherited_mask.thread_set_mask()?;
        tie_to(parent, Signal::SIGTERM).map(|()| None)
    }

    pub fn run(self, command: &mut Command) -> io::Result<ExitStatus> {
        let mask = self.inherited_mask;
        // SAFETY: the hook makes one system call and allocates nothing.
        unsafe { command.pre_exec(move || Ok(mask.thread_set_mask()?)) };
        let child = tied_to_this_thread(command, Signal::SIGKILL).spawn()?;
        self.stand_in_for(Pid::from_raw(child.id() as i32), true)
    }

    fn stand_in_for(&self, child: Pid, shares_terminal: bool) -> io::Result<ExitStatus> {
        loop {
            let mut status = 0;
            // SAFETY: `status` is a valid place for the result. nix's wrapper cannot name real-time signals.
            if Errno::result(unsafe { nix::libc::waitpid(child.as_raw(), &raw mut status, nix::libc::WNOHANG) })? != 0 {
                return Ok(ExitStatus::from_raw(status));
            }
            let Some(received) = self.signals.read_signal()? else { continue };
            let signal = Signal::try_from(received.ssi_signo as i32)?;
            // The terminal sends these to the child as well.
            let typed = received.ssi_code == nix::libc::SI_KERNEL && matches!(signal, Signal::SIGINT | Signal::SIGQUIT);
            if signal != Signal::SIGCHLD && !(typed && shares_terminal) {
                kill(child, signal)?;
            }
        }
    }
}
