//! Becoming the program, in a forked child or in the terminal's launcher.

use std::ffi::{CString, OsStr, c_char};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::personality::{self, Persona};
use nix::sys::signal::SigSet;
use nix::unistd::{ForkResult, Pid, chdir, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};

use crate::{Launch, LaunchError};

/// A launch as C strings, made beforehand because the child of a threaded process must not allocate.
pub struct Exec {
    cwd: CString,
    argv: Strings,
    envp: Strings,
}

struct Strings {
    owned: Vec<CString>,
    /// Into `owned`, and ended by a null.
    pointers: Vec<*const c_char>,
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString, LaunchError> {
    CString::new(text.as_ref().as_bytes()).map_err(|_| LaunchError::Nul)
}

impl Strings {
    fn new(texts: impl Iterator<Item = impl AsRef<OsStr>>) -> Result<Self, LaunchError> {
        let owned = texts.map(c_string).collect::<Result<Vec<_>, _>>()?;
        let pointers = owned.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Self { owned, pointers })
    }
}

impl Exec {
    pub fn new(launch: &Launch) -> Result<Self, LaunchError> {
        let argv = std::iter::once(launch.program.as_os_str()).chain(launch.args.iter().map(AsRef::as_ref));
        let envp = launch.env.iter().map(|(name, value)| [name.as_os_str(), value].join(OsStr::new("=")));
        Ok(Self { cwd: c_string(&launch.cwd)?, argv: Strings::new(argv)?, envp: Strings::new(envp)? })
    }

    /// Returns only on failure, which it also writes to `debugger`.
    pub fn replace_this_process(&self, debugger: &UnixStream) -> Errno {
        // Containers often forbid this, and the program is debugged as well without.
        let _ = personality::get().and_then(|persona| personality::set(persona | Persona::ADDR_NO_RANDOMIZE));
        // SAFETY: no handler is installed. Rust's start-up code ignores SIGPIPE, which the program would inherit.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let error = SigSet::empty().thread_set_mask().and_then(|()| chdir(&*self.cwd)).err().unwrap_or_else(|| {
            // SAFETY: both lists end with a null, and point to strings that `self` owns.
            unsafe {
                libc::execve(self.argv.owned[0].as_ptr(), self.argv.pointers.as_ptr(), self.envp.pointers.as_ptr())
            };
            Errno::last()
        });
        let _ = (&*debugger).write_all(&(error as i32).to_le_bytes());
        error
    }

    /// Starts a child in a session of its own, which runs the program once it has read a byte from the returned socket.
    pub fn fork(&self, [stdin, stdout, stderr]: [BorrowedFd<'_>; 3]) -> io::Result<(Pid, UnixStream)> {
        let (ours, mut theirs) = UnixStream::pair()?;
        // SAFETY: the child makes only system calls, and ends in exec or _exit.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            return Ok((child, ours));
        }
        // SAFETY: the child never returns to where `ours` is dropped.
        unsafe { libc::close(ours.as_raw_fd()) };
        let prepared = setsid().and(dup2_stdin(stdin)).and(dup2_stdout(stdout)).and(dup2_stderr(stderr));
        if prepared.is_ok() && theirs.read_exact(&mut [0]).is_ok() {
            self.replace_this_process(&theirs);
        }
        // SAFETY: this skips the parent's exit handlers, as a forked child must.
        unsafe { libc::_exit(127) }
    }
}

/// Where Yama lets only ancestors trace a process, lets `tracer` do so too. Without Yama the call fails harmlessly.
pub fn allow_tracing_by(tracer: Pid) {
    // SAFETY: the arguments are plain numbers.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, tracer.as_raw() as libc::c_ulong, 0_u64, 0_u64, 0_u64) };
}
