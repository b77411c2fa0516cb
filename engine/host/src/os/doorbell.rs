//! Where the thread that owns ptrace sleeps.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SigSet, Signal};
use signal_hook_registry::SigId;

/// Rung by its wakers and by SIGCHLD, which the kernel sends whenever a tracee changes state. A ring is kept until the
/// next [`Doorbell::wait`], so none is lost between looking for work and going to sleep.
pub struct Doorbell {
    bell: Arc<Bell>,
    handler: SigId,
}

struct Bell {
    counter: EventFd,
    /// Spares a system call for each ring after the first.
    rung: AtomicBool,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.rung.swap(true, Ordering::SeqCst) {
            // This fails only if the counter overflows, and it never passes 1.
            let _ = self.counter.write(1);
        }
    }
}

impl Doorbell {
    pub fn new() -> io::Result<Self> {
        let bell =
            Arc::new(Bell { counter: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?, rung: AtomicBool::new(false) });
        let ringer = Arc::clone(&bell);
        // SAFETY: the handler does one atomic swap and one write, which are async-signal-safe.
        let handler = unsafe { signal_hook_registry::register(libc::SIGCHLD, move || ringer.wake_by_ref()) }?;
        // Whoever started us may have left it blocked.
        SigSet::from(Signal::SIGCHLD).thread_unblock()?;
        Ok(Self { bell, handler })
    }

    pub fn waker(&self) -> Waker {
        Arc::clone(&self.bell).into()
    }

    /// Returns once the bell has rung since the last return. There may be nothing new.
    pub fn wait(&self) {
        while self.bell.counter.read() == Err(Errno::EINTR) {}
        self.bell.rung.swap(false, Ordering::SeqCst);
    }
}

impl Drop for Doorbell {
    fn drop(&mut self) {
        signal_hook_registry::unregister(self.handler);
    }
}
