//! The thread that waits for the library's notifier. It makes no call to the library.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const TICK_MILLISECONDS: u8 = 5;

/// The thread ends when this is dropped.
pub struct Notifier {
    has_rung: Arc<AtomicBool>,
    alarm: UnixStream,
    waker: Waker,
}

impl Notifier {
    pub fn start(notifier: OwnedFd, waker: Waker) -> io::Result<Self> {
        let ((alarm, alarms), has_rung) = (UnixStream::pair()?, Arc::new(AtomicBool::new(true)));
        alarm.set_nonblocking(true)?;
        let (flag, bell) = (has_rung.clone(), waker.clone());
        let ring = move || {
            flag.store(true, Ordering::SeqCst);
            bell.wake_by_ref();
        };
        std::thread::Builder::new().name("amd-notifier".into()).spawn(|| listen(notifier.into(), alarms, ring))?;
        Ok(Self { has_rung, alarm, waker })
    }

    pub fn take_ring(&self) -> bool {
        self.has_rung.swap(false, Ordering::SeqCst)
    }

    pub fn ring(&self) {
        self.has_rung.store(true, Ordering::SeqCst);
        self.waker.wake_by_ref();
    }

    /// Makes it ring in a few milliseconds at the latest.
    pub fn ring_soon(&self) {
        // If the socket is full, an alarm is on its way already.
        (&self.alarm).write_all(&[0]).ok();
    }
}

/// The notifier is emptied before the ring, so that no event can come unnoticed.
fn listen(mut notifier: File, mut alarms: UnixStream, ring: impl Fn()) {
    let (mut timeout, mut bytes) = (PollTimeout::NONE, [0; 4096]);
    loop {
        let mut files = [notifier.as_fd(), alarms.as_fd()].map(|file| PollFd::new(file, PollFlags::POLLIN));
        let is_due = poll(&mut files, timeout) == Ok(0);
        let [is_notified, has_alarm] = files.map(|file| file.any() == Some(true));
        if is_notified && matches!(notifier.read(&mut bytes), Ok(0))
            || has_alarm && !matches!(alarms.read(&mut bytes), Ok(1..))
        {
            return;
        }
        if is_due || is_notified {
            timeout = PollTimeout::NONE;
            ring();
        } else if has_alarm {
            timeout = TICK_MILLISECONDS.into();
        }
    }
}
