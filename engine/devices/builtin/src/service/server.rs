//! Accepts connections, and watches the processes that they come from.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use lanescope_link::Channel;
use lanescope_simt::Gpu;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use super::connection::{self, Peer};
use super::{Reporter, Service};
use crate::compiler::Compiler;

const MAX_CONNECTIONS: usize = 1024;

/// Dropping it shuts the GPU down and ends every thread.
pub struct Server {
    service: Arc<Service>,
    stop: UnixStream,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(listener: UnixListener, gpu: Gpu, folder: &Path, report: Reporter) -> io::Result<Self> {
        let compiler = Compiler::new(folder);
        let service =
            Arc::new(Service { gpu, addresses: Default::default(), compiler, notices: Default::default(), report });
        let (stop, stopped) = UnixStream::pair()?;
        listener.set_nonblocking(true)?;
        let acceptor =
            Acceptor { service: service.clone(), listener, stopped, processes: Vec::new(), threads: Vec::new() };
        let thread = Builder::new().name("gpu-accept".into()).spawn(|| acceptor.run())?;
        Ok(Self { service, stop, thread: Some(thread) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.service.gpu.shut_down();
        self.service.compiler.stop();
        let _ = self.stop.shutdown(Shutdown::Both);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Acceptor {
    service: Arc<Service>,
    listener: UnixListener,
    stopped: UnixStream,
    processes: Vec<Watched>,
    threads: Vec<JoinHandle<()>>,
}

/// A process keeps its memory and programs until it ends, because it may close its descriptors and connect again.
struct Watched {
    peer: Arc<Peer>,
    /// Readable once the process has ended. Where the kernel has no such descriptor, it is kept to the end of the run.
    exit: Option<OwnedFd>,
    channels: Vec<Weak<Channel>>,
}

impl Drop for Watched {
    /// A child may hold copies of the process's sockets, so they need not close by themselves.
    fn drop(&mut self) {
        for channel in self.channels.iter().filter_map(Weak::upgrade) {
            let _ = channel.0.shutdown(Shutdown::Both);
        }
        self.peer.end();
    }
}

impl Acceptor {
    fn run(mut self) {
        while self.wait() {
            match self.accept() {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                    tracing::warn!("the built-in GPU cannot take a connection: {error}");
                    // With no descriptor to spare, the listener stays readable.
                    std::thread::sleep(Duration::from_millis(20));
                }
                _ => {}
            }
        }
        self.processes.clear();
        for thread in self.threads {
            let _ = thread.join();
        }
    }

    /// Waits for anything to happen, and forgets the processes that have ended. False means stop.
    fn wait(&mut self) -> bool {
        let exits = self.processes.iter().filter_map(|process| process.exit.as_ref().map(AsFd::as_fd));
        let files = [self.stopped.as_fd(), self.listener.as_fd()].into_iter().chain(exits);
        let mut files: Vec<_> = files.map(|file| PollFd::new(file, PollFlags::POLLIN)).collect();
        // After an interruption nothing is marked ready, and the caller comes back.
        let _ = poll(&mut files, PollTimeout::NONE);
        let ready: Vec<bool> = files.iter().map(|file| file.any() == Some(true)).collect();
        let mut ended = ready[2..].iter();
        self.processes.retain(|process| process.exit.is_none() || ended.next() != Some(&true));
        !ready[0]
    }

    fn accept(&mut self) -> io::Result<()> {
        let (stream, _) = self.listener.accept()?;
        self.threads.retain(|thread| !thread.is_finished());
        if self.threads.len() >= MAX_CONNECTIONS {
            return Err(io::Error::other(format!("it has {MAX_CONNECTIONS} already")));
        }
        let pid = getsockopt(&stream, PeerCredentials)?.pid() as u32;
        let index = self.processes.iter().position(|process| process.peer.pid == pid).unwrap_or_else(|| {
            self.processes.push(Watched {
                peer: Arc::new(Peer::new(pid)),
                exit: open_process(pid),
                channels: Vec::new(),
            });
            self.processes.len() - 1
        });
        let process = &mut self.processes[index];
        let channel = Arc::new(Channel(stream));
        process.channels.retain(|channel| channel.strong_count() > 0);
        process.channels.push(Arc::downgrade(&channel));
        let (service, peer) = (self.service.clone(), process.peer.clone());
        let thread = Builder::new().name("gpu-link".into()).spawn(move || {
            let Err(error) = connection::serve(&service, &peer, &channel);
            tracing::debug!("a connection of process {pid} has ended: {error}");
        })?;
        self.threads.push(thread);
        Ok(())
    }
}

fn open_process(pid: u32) -> Option<OwnedFd> {
    // SAFETY: the call takes integers, and returns a new descriptor that has no other owner.
    unsafe {
        let file = libc::syscall(libc::SYS_pidfd_open, pid, 0);
        (file >= 0).then(|| OwnedFd::from_raw_fd(file as RawFd))
    }
}
