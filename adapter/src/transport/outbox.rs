//! The bounded queue between threads that send messages and the task that writes them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

use super::framing::{frame, frame_parts};
use crate::protocol::{Outgoing, Seq};

/// Senders wait while this much is unwritten.
const MAX_QUEUED_BYTES: usize = 1 << 20;

/// Sends messages from any thread, numbered in the order in which they are written.
///
/// A call blocks while the other side is far behind with reading. Once that side has gone, messages are dropped.
#[derive(Clone, Default)]
pub struct Outbox(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    has_room: Condvar,
    has_work: Notify,
}

#[derive(Default)]
struct Queue {
    last_seq: Seq,
    bytes: Vec<u8>,
    closed: bool,
    is_flushed: bool,
}

impl Outbox {
    /// `Ok(Value::Null)` is a success with no body. A string is a body that is already JSON text.
    pub fn respond(&self, request_seq: Seq, command: &str, result: Result<Value, String>) {
        self.send(Outgoing::Response { request_seq, command, result });
    }

    pub fn event(&self, event: &str, body: Value) {
        self.send(Outgoing::Event { event, body });
    }

    /// A line for the console.
    pub fn say(&self, text: &str) {
        self.event("output", json!({"category": "console", "output": format!("{text}\n")}));
    }

    /// A line that the user must not miss.
    pub fn announce(&self, text: &str) {
        self.event("output", json!({"category": "important", "output": format!("{text}\n")}));
    }

    /// Returns the `request_seq` that the response will carry.
    pub fn request(&self, command: &str, arguments: Value) -> Seq {
        self.send(Outgoing::Request { command, arguments })
    }

    fn send(&self, message: Outgoing) -> Seq {
        let mut queue = self.0.queue.lock();
        self.0.has_room.wait_while(&mut queue, |queue| queue.bytes.len() >= MAX_QUEUED_BYTES && !queue.closed);
        queue.last_seq += 1;
        if !queue.closed {
            let message = message.numbered(queue.last_seq);
            tracing::debug!("-> {message}");
            let framed = frame_message(message);
            if queue.bytes.is_empty() {
                queue.bytes = framed
            } else {
                queue.bytes.extend(framed)
            }
            self.0.has_work.notify_one();
        }
        queue.last_seq
    }

    /// Takes no more messages. Those already taken are still written.
    pub fn close(&self) {
        self.0.queue.lock().closed = true;
        self.0.has_room.notify_all();
        self.0.has_work.notify_one();
    }

    /// Whether the other side is so far behind with reading that a sender would wait.
    pub fn is_full(&self) -> bool {
        let queue = self.0.queue.lock();
        queue.bytes.len() >= MAX_QUEUED_BYTES && !queue.closed
    }

    /// Closes it, and waits at most this long for the rest to be written.
    pub fn flush(&self, patience: Duration) {
        self.close();
        self.0.has_room.wait_while_for(&mut self.0.queue.lock(), |queue| !queue.is_flushed, patience);
    }

    /// Writes until the outbox is closed and empty. It must run on a thread that sends nothing.
    pub async fn write_to(self, output: impl AsyncWrite + Unpin) -> std::io::Result<()> {
        let outcome = self.write_all_to(output).await;
        self.0.queue.lock().is_flushed = true;
        self.0.has_room.notify_all();
        outcome
    }

    async fn write_all_to(&self, mut output: impl AsyncWrite + Unpin) -> std::io::Result<()> {
        loop {
            self.0.has_work.notified().await;
            let (bytes, closed) = {
                let mut queue = self.0.queue.lock();
                (std::mem::take(&mut queue.bytes), queue.closed)
            };
            self.0.has_room.notify_all();
            output.write_all(&bytes).await.inspect_err(|_| self.close())?;
            output.flush().await.inspect_err(|_| self.close())?;
            if closed {
                return Ok(());
            }
        }
    }
}

fn frame_message(mut message: Value) -> Vec<u8> {
    let is_text = message["body"].is_string();
    match message.as_object_mut().filter(|_| is_text).and_then(|fields| fields.remove("body")) {
        Some(Value::String(body)) => frame_parts(&["{\"body\":", &body, ",", &message.to_string()[1..]]),
        _ => frame(&message),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::BufReader;

    use super::*;
    use crate::transport::read_frame;

    fn flood(outbox: &Outbox) -> std::thread::JoinHandle<()> {
        let outbox = outbox.clone();
        std::thread::spawn(move || (0..100).for_each(|_| outbox.say(&"x".repeat(20_000))))
    }

    #[tokio::test]
    async fn messages_from_many_threads_are_numbered_in_order_and_the_queue_stays_bounded() {
        let outbox = Outbox::default();
        let (near, far) = tokio::io::duplex(4096);
        tokio::spawn(outbox.clone().write_to(near));
        let _senders = [flood(&outbox), flood(&outbox)];
        let mut far = BufReader::new(far);
        for seq in 1..=200 {
            let content = read_frame(&mut far, u64::MAX).await.unwrap().unwrap();
            assert_eq!(serde_json::from_slice::<Value>(&content).unwrap()["seq"], seq);
            assert!(outbox.0.queue.lock().bytes.len() < MAX_QUEUED_BYTES + 21_000);
        }
    }

    #[tokio::test]
    async fn senders_are_released_when_the_other_side_goes() {
        let outbox = Outbox::default();
        let sender = flood(&outbox);
        let (near, _) = tokio::io::duplex(64);
        assert!(outbox.write_to(near).await.is_err());
        sender.join().unwrap();
    }
}
