//! Why a program could not be started or attached to.

use std::io;
use std::path::PathBuf;

/// Each message is shown to the user as it is.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("the program {0} does not exist; build it first, or correct the path")]
    Missing(PathBuf),
    #[error("the program {0} is a folder; name the executable in it")]
    Folder(PathBuf),
    #[error("the program {0} is not executable; name the built program and not its source, or run `chmod +x` on it")]
    NotExecutable(PathBuf),
    #[error("cannot read the program {0}: {1}; a debugger needs permission to read it")]
    Unreadable(PathBuf, io::Error),
    #[error(
        "{path} is a script, run by {interpreter}; set `program` to {interpreter} and put the script first in `args`"
    )]
    Script { path: PathBuf, interpreter: String },
    #[error(
        "{path} is {kind}, not a Linux executable; set `program` to the linked program, or to a script's interpreter"
    )]
    NotAProgram { path: PathBuf, kind: &'static str },
    #[error("{path} is built for {architecture}, and only x86-64 programs can be debugged; build it for x86-64")]
    Architecture { path: PathBuf, architecture: String },
    #[error("{path} needs the loader {loader}, which this machine lacks; install it, or build the program here")]
    NoLoader { path: PathBuf, loader: PathBuf },
    #[error("the working folder {0} does not exist or cannot be entered; create it, or correct `cwd`")]
    WorkingFolder(PathBuf),
    #[error("an argument or an environment variable holds a NUL character; remove it from `args` or `env`")]
    Nul,
    #[error("cannot run {0}: {1}")]
    Exec(PathBuf, io::Error),
    #[error("the program was killed before its first instruction; launch it again")]
    EndedEarly,
    #[error(
        "this system does not permit tracing (ptrace); in a container add the capability SYS_PTRACE and allow ptrace \
         in its seccomp profile, elsewhere set kernel.yama.ptrace_scope to 1 or 0"
    )]
    TracingForbidden,
    #[error("there is no running process {0}; correct `pid`")]
    NoProcess(u32),
    #[error("{thread} is a thread of process {process}; attach to {process}")]
    NotAProcess { thread: u32, process: u32 },
    #[error("process {0} is this debugger; correct `pid`")]
    OwnProcess(u32),
    #[error("process {pid} is already traced by process {tracer}; detach that debugger first")]
    AlreadyTraced { pid: u32, tracer: u32 },
    #[error(
        "no permission to trace process {0}; debug as its owner with kernel.yama.ptrace_scope set to 0, or give the \
         debugger the capability SYS_PTRACE (in Docker, `--cap-add SYS_PTRACE`)"
    )]
    NoPermission(u32),
    #[error("cannot reach the debugger at {0}: {1}; start the debug session again")]
    NoDebugger(PathBuf, io::Error),
    #[error("`signals` names {0}, which is no signal that a debugger sees; write names such as SIGUSR1 or SIGRTMIN+2")]
    UnknownSignal(String),
    #[error("cannot read the core file {0}: {1}; correct `coreFile`")]
    UnreadableCore(PathBuf, io::Error),
    #[error(
        "{0} is not the core file of an x86-64 Linux process; correct `coreFile`, or unpack it if it is compressed"
    )]
    NotACore(PathBuf),
    #[error("the core file {0} is damaged or cut short before its threads; raise `ulimit -c` and make it again")]
    DamagedCore(PathBuf),
    #[error("cannot {0}: {1}")]
    System(&'static str, io::Error),
}

impl LaunchError {
    /// For `map_err`. `action` completes "cannot ...".
    pub(crate) fn during<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Self {
        move |error| Self::System(action, error.into())
    }
}
