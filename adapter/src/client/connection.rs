//! A `lanescope dap` child process, and the messages to and from it.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::process::{Child, Command};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use crate::protocol::Incoming;
use crate::relay::Link;
use crate::transport::{self, Outbox};
use crate::{executable, os};

/// How long the server has to end after its input is closed.
const GRACE: Duration = Duration::from_secs(3);

pub enum Heard {
    Message(Incoming),
    /// The user typed Ctrl-C.
    Interrupt,
    Closed,
}

pub struct Connection {
    pub outbox: Outbox,
    messages: mpsc::Receiver<Incoming>,
    interrupts: os::Interrupts,
    server: Child,
    runtime: Runtime,
}

impl Connection {
    pub fn open(log: Option<&Path>) -> io::Result<Self> {
        let runtime = transport::runtime()?;
        let _inside = runtime.enter();
        let mut command = Command::from(executable::server(log)?);
        command.kill_on_drop(true);
        let (Link { outbox, messages, .. }, server) = Link::spawn(command)?;
        Ok(Self { outbox, messages, interrupts: os::interrupts()?, server, runtime })
    }

    pub fn listen(&mut self) -> Heard {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = self.interrupts.recv() => Heard::Interrupt,
                message = self.messages.recv() => message.map_or(Heard::Closed, Heard::Message),
            }
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.outbox.close();
        self.messages.close();
        let _ = self.runtime.block_on(async { tokio::time::timeout(GRACE, self.server.wait()).await });
    }
}
