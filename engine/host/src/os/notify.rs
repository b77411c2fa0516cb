//! Signals that the kernel sends on behalf of a file descriptor.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::unistd::{Pid, gettid};

const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;
const F_OWNER_PGRP: i32 = 2;

/// Makes `fd` non-blocking, and has it ring the [`Doorbell`](crate::Doorbell) when it becomes readable.
pub fn ring_when_readable(fd: impl AsFd) -> io::Result<()> {
    signal_when_ready(fd.as_fd(), [F_OWNER_TID, gettid().as_raw()], libc::SIGCHLD)
}

fn signal_when_ready(fd: BorrowedFd<'_>, owner: [i32; 2], signal: i32) -> io::Result<()> {
    // SAFETY: `owner` is laid out as `struct f_owner_ex`, and outlives the call.
    Errno::result(unsafe { libc::fcntl(fd.as_raw_fd(), F_SETOWN_EX, owner.as_ptr()) })?;
    // SAFETY: the argument is a plain number.
    Errno::result(unsafe { libc::fcntl(fd.as_raw_fd(), F_SETSIG, signal) })?;
    fcntl(fd, FcntlArg::F_SETFL(OFlag::O_ASYNC | OFlag::O_NONBLOCK))?;
    Ok(())
}

/// Kills a process group when it is dropped or we die, even by SIGKILL.
///
/// Whichever end of the pipe closes first makes the other ready. The kernel remembers the group itself and not its
/// number, so a number that was reused is safe.
pub struct Lifeline(PipeReader, PipeWriter);

impl Lifeline {
    pub fn new(group: Pid) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        for end in [reader.as_fd(), writer.as_fd()] {
            signal_when_ready(end, [F_OWNER_PGRP, group.as_raw()], libc::SIGKILL)?;
        }
        Ok(Self(reader, writer))
    }

    /// Lets the group live.
    pub fn release(self) -> io::Result<()> {
        for end in [self.0.as_fd(), self.1.as_fd()] {
            fcntl(end, FcntlArg::F_SETFL(OFlag::empty()))?;
        }
        Ok(())
    }
}
