//! Calls to the debugger. Each call in flight has a connection to itself, so a long one holds up no other.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::sync::atomic::{AtomicBool, Ordering};

use lanescope_link::{Call, Channel, Hello, Notice, Reply};

use crate::lock::Lock;
use crate::os::{self, FileIdentity};
use crate::process::process;

pub struct Connections {
    incarnation: u64,
    idle: Lock<Vec<Connection>>,
    complained: AtomicBool,
    wants_transfers: AtomicBool,
}

struct Connection {
    channel: Channel,
    identity: FileIdentity,
}

pub fn call<C: Call>(request: C) -> Reply<C> {
    process().connections.call(request, None)
}

/// Tells the user. Notices with one topic are summarised.
pub fn notify(topic: String, text: String) {
    // If the debugger cannot be reached, that has been said already.
    let _ = call(Notice { topic, text });
}

impl Default for Connections {
    fn default() -> Self {
        Self {
            incarnation: os::nanoseconds(),
            idle: Lock::default(),
            complained: AtomicBool::new(false),
            wants_transfers: AtomicBool::new(false),
        }
    }
}

impl Connections {
    pub fn call<C: Call>(&self, request: C, file: Option<BorrowedFd<'_>>) -> Reply<C> {
        self.with_channel(|channel| exchange(channel, request, file))?
    }

    pub fn reachable(&self) -> bool {
        self.with_channel(|_| Ok(())).is_ok()
    }

    pub fn wants_transfers(&self) -> bool {
        self.wants_transfers.load(Ordering::Relaxed)
    }

    fn with_channel<T>(&self, talk: impl FnOnce(&Channel) -> io::Result<T>) -> Result<T, String> {
        let attempt = self.take().and_then(|connection| {
            let answer = talk(&connection.channel)?;
            self.idle.lock().push(connection);
            Ok(answer)
        });
        attempt.map_err(|error| {
            let text = format!("cannot reach the built-in GPU, which lasts only as long as lanescope runs: {error}");
            if !self.complained.swap(true, Ordering::Relaxed) {
                let _ = writeln!(io::stderr(), "lanescope: {text}");
            }
            text
        })
    }

    fn take(&self) -> io::Result<Connection> {
        while let Some(connection) = self.idle.lock().pop() {
            if FileIdentity::of(connection.channel.0.as_fd()).is_ok_and(|now| now == connection.identity) {
                return Ok(connection);
            }
            // The program has closed it, and the number may be one of its own files by now.
            let _ = connection.channel.0.into_raw_fd();
        }
        let channel = Channel::connect(&os::library_folder()?)?;
        let welcome = exchange(&channel, Hello { incarnation: self.incarnation }, None)?.map_err(io::Error::other)?;
        self.wants_transfers.store(welcome.wants_transfers, Ordering::Relaxed);
        Ok(Connection { identity: FileIdentity::of(channel.0.as_fd())?, channel })
    }
}

fn exchange<C: Call>(channel: &Channel, request: C, file: Option<BorrowedFd<'_>>) -> io::Result<Reply<C>> {
    channel.send(&request.into(), file)?;
    Ok(channel.receive()?.0)
}
