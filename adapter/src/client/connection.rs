//! A `lanescope dap` child process, and the messages to and from it.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::BufReader;
use tokio::process::{Child, ChildStdout};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use crate::protocol::Incoming;
use crate::transport::{self, Outbox};

const QUEUED_MESSAGES: usize = 64;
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
    interrupts: Signal,
    server: Child,
    runtime: Runtime,
}

impl Connection {
    pub fn open(log: Option<&Path>) -> io::Result<Self> {
        let runtime = transport::runtime()?;
        let _inside = runtime.enter();
        let mut command = crate::os::server_command(log)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        let (input, output) = server.stdin.take().zip(server.stdout.take()).expect("both are pipes");
        let outbox = Outbox::default();
        let (sender, messages) = mpsc::channel(QUEUED_MESSAGES);
        runtime.spawn(outbox.clone().write_to(input));
        runtime.spawn(read_messages(output, sender));
        Ok(Self { outbox, messages, interrupts: signal(SignalKind::interrupt())?, server, runtime })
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

async fn read_messages(output: ChildStdout, sender: mpsc::Sender<Incoming>) {
    let mut output = BufReader::new(output);
    while let Ok(Some(content)) = transport::read_frame(&mut output, u64::MAX).await {
        // When nobody listens any more the rest is still read, so that the server can finish writing.
        let _ = sender.send(Incoming::parse(&content)).await;
    }
}
