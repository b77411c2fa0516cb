//! What the adapter asks of Linux: ties between processes, signals, and facts about files.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{SigHandler, SigSet, Signal, kill, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{AccessFlags, ForkResult, Pid, access, fork, getpid, getppid, setsid};
use tokio::signal::unix::{self, SignalKind};

const FORWARDED: [Signal; 6] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGUSR2];

/// The child can still read and write the terminal, but Ctrl-C does not reach it.
pub fn in_own_session(command: &mut Command) -> &mut Command {
    // SAFETY: the hook makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) }
}

/// The child is asked to end when the thread that starts it does, however that comes about.
pub fn tied_to_this_thread(command: &mut Command) -> &mut Command {
    tied_by(command, Signal::SIGTERM)
}

fn tied_by(command: &mut Command, signal: Signal) -> &mut Command {
    let parent = getpid();
    // SAFETY: the hook makes only system calls and allocates nothing.
    unsafe { command.pre_exec(move || tie_to(parent, signal)) }
}

fn tie_to(parent: Pid, signal: Signal) -> io::Result<()> {
    nix::sys::prctl::set_pdeathsig(signal)?;
    if getppid() == parent { Ok(()) } else { Err(Errno::ESRCH.into()) }
}

/// Yields at each Ctrl-C.
pub type Interrupts = unix::Signal;

pub fn interrupts() -> io::Result<Interrupts> {
    unix::signal(SignalKind::interrupt())
}

/// It listens from this call on.
pub fn asked_to_end() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut hangup) = (unix::signal(SignalKind::terminate())?, unix::signal(SignalKind::hangup())?);
    let mut interrupt = interrupts()?;
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, _ = hangup.recv() => {} }
    })
}

pub fn ask_this_process_to_end() {
    let _ = kill(getpid(), Signal::SIGTERM);
}

/// Runs no exit handlers, since a library's may wait for a thread that is held up inside it.
pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: it takes only a number.
    unsafe { nix::libc::_exit(status) }
}

/// With no buffer before it.
pub fn raw_stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

pub fn permission_bits(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o777
}

/// Since 1970. Unlike the time of the last write, no build tool can set it.
pub fn change_time(metadata: &Metadata) -> Duration {
    Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32)
}

/// Splits this process in two, before it has threads. The child goes on, with `None`; the parent gets its status when
/// it has ended. If the parent is killed, even with its process group, the child gets SIGTERM and can put things in
/// order.
pub fn split() -> io::Result<Option<u8>> {
    let (supervisor, parent) = (Supervisor::new()?, getpid());
    // SAFETY: no thread has been started.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        let status = supervisor.stand_in_for(child, false)?;
        if status.signal().is_some() {
            // As when memory runs out. The client would see only that the streams have closed.
            crate::print::to_stderr(format_args!("lanescope: the server was ended by {status}\n"));
        }
        return Ok(Some(shell_status(status)));
    }
    setsid()?;
    supervisor.inherited_mask.thread_set_mask()?;
    tie_to(parent, Signal::SIGTERM).map(|()| None)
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

    pub fn run(self, command: &mut Command) -> io::Result<ExitStatus> {
        let mask = self.inherited_mask;
        // SAFETY: the hook makes one system call and allocates nothing.
        unsafe { command.pre_exec(move || Ok(mask.thread_set_mask()?)) };
        let child = tied_by(command, Signal::SIGKILL).spawn()?;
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
