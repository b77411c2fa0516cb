//! Messages to and from another Lanescope process.

use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncBufRead, AsyncWrite, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::far_end::HEARTBEAT;
use crate::protocol::Incoming;
use crate::transport::{Outbox, read_frame};

const QUEUED_MESSAGES: usize = 64;
/// The largest source file, with room for its escapes.
const MAX_MESSAGE_BYTES: u64 = 256 << 20;
/// How long the other side has to end after its input is closed.
const GRACE: Duration = Duration::from_secs(2);

pub struct Link {
    pub outbox: Outbox,
    pub messages: mpsc::Receiver<Incoming>,
    pub writer: JoinHandle<std::io::Result<()>>,
}

impl Link {
    pub fn new(
        mut input: impl AsyncBufRead + Unpin + Send + 'static,
        output: impl AsyncWrite + Unpin + Send + 'static,
    ) -> Self {
        let (sender, messages) = mpsc::channel(QUEUED_MESSAGES);
        tokio::spawn(async move {
            while let Ok(Some(content)) = read_frame(&mut input, MAX_MESSAGE_BYTES).await {
                // When nobody listens any more the rest is still read, so that the other side can finish writing.
                let _ = sender.send(Incoming::parse(&content)).await;
            }
        });
        let outbox = Outbox::default();
        Self { writer: tokio::spawn(outbox.clone().write_to(output)), outbox, messages }
    }

    /// Starts a server, and talks to it through its standard streams.
    pub fn spawn(mut server: Command) -> std::io::Result<(Self, Child)> {
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = server.stdin.take().zip(server.stdout.take()).expect("both are pipes");
        Ok((Self::new(BufReader::new(output), input), server))
    }

    /// Shows a server that ends after `silence` that we are still here, for the rest of this process's life.
    pub fn keep_alive(&self, silence: Duration) {
        let outbox = self.outbox.clone();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(silence / 4);
                outbox.request(HEARTBEAT, json!({}));
            }
        });
    }

    /// Gives the other side time to clean up after its program.
    pub async fn close(mut self) {
        self.outbox.close();
        let _ = tokio::time::timeout(GRACE, async { while self.messages.recv().await.is_some() {} }).await;
    }
}
