//! Carries messages between a byte stream and a server that runs on a thread of its own.

mod address;
mod blocking;
mod framing;
mod outbox;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::oneshot;

pub use address::Address;
use blocking::{Blocking, on_own_thread};
pub use framing::read_frame;
use framing::{FramingError, MAX_MESSAGE_BYTES};
pub use outbox::Outbox;

use crate::os;
use crate::protocol::Incoming;

/// How long the client has to read our last messages after a termination signal.
const CLIENTS_GRACE: Duration = Duration::from_secs(3);
/// How long the server then has to finish work that it cannot break off, and to free an attached program of its traps.
const SERVERS_GRACE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the client does not speak the Debug Adapter Protocol: {0}")]
    Framing(#[from] FramingError),
    #[error("the server failed with an internal error; please report it, with the log that `--log FILE` writes")]
    ServerPanicked,
    #[error("cannot start the server: {0}")]
    Start(#[from] std::io::Error),
}

/// Serves standard input and output until the server's thread ends, and flushes what it sent.
///
/// `start` returns that thread and a function that takes each request and response, then `None` once: at the end of
/// the input, when the client stops reading, or on SIGTERM, SIGINT or SIGHUP. The function runs on the reading thread,
/// so it sees a `cancel` at once. It may use the outbox, and it may block to hold the client back.
pub fn serve_stdio<F: FnMut(Option<Incoming>) + Send + 'static>(
    start: impl FnOnce(Outbox) -> (F, JoinHandle<()>),
) -> Result<(), Error> {
    block_on(async {
        let terminated = os::asked_to_end()?;
        let outbox = Outbox::default();
        let (deliver, server) = start(outbox.clone());
        // `Stdout` would write a message's header by itself, at its line end.
        let output = os::raw_stdout()?;
        serve(Blocking(std::io::stdin()), Blocking(output), outbox, deliver, server, terminated).await
    })?
}

/// Runs `work` on this thread, where it may block. Spawned tasks have another.
pub fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = runtime()?;
    let result = runtime.block_on(work);
    // A read of standard input cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    Ok(result)
}

pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
}

/// Passes `asked` on, and then sees to it that the process ends, whatever holds it up.
fn enforce(
    asked: impl Future<Output = ()> + Send + 'static,
    outbox: Outbox,
    server_ended: oneshot::Receiver<()>,
) -> impl Future<Output = ()> {
    let (notify, notified) = oneshot::channel();
    tokio::spawn(async move {
        asked.await;
        let _ = notify.send(());
        tokio::time::sleep(CLIENTS_GRACE).await;
        // The server may be waiting for a client that has stopped reading.
        outbox.close();
        if tokio::time::timeout(SERVERS_GRACE, server_ended).await.is_err() {
            os::exit_at_once(1);
        }
        std::process::exit(1);
    });
    async { drop(notified.await) }
}

async fn serve(
    input: impl AsyncRead + Unpin + Send + 'static,
    output: impl AsyncWrite + Unpin + Send + 'static,
    outbox: Outbox,
    deliver: impl FnMut(Option<Incoming>) + Send + 'static,
    server: JoinHandle<()>,
    terminated: impl Future<Output = ()> + Send + 'static,
) -> Result<(), Error> {
    let (serving, server_ended) = oneshot::channel();
    let terminated = enforce(terminated, outbox.clone(), server_ended);
    let mut writer = on_own_thread(outbox.clone().write_to(output));
    // The reader cannot be stopped, so this is taken from it at the end.
    let deliver = Arc::new(Mutex::new(Some(deliver)));
    let (shared, complaints) = (deliver.clone(), outbox.clone());
    let pass_on = move |message| shared.lock().as_mut().map_or((), |deliver| deliver(Some(message)));
    let reader = on_own_thread(async move { read_messages(input, &complaints, pass_on).await });
    // The writer ends when the server has ended and all is flushed, or when the client has gone.
    let closer = outbox.clone();
    let ended = tokio::task::spawn_blocking(move || {
        let panicked = server.join().is_err();
        drop(serving);
        if panicked {
            closer.announce(&Error::ServerPanicked.to_string());
            closer.event("terminated", json!({}));
        }
        closer.close();
        panicked
    });
    let (read, flushed) = tokio::select! {
        read = reader => (read.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())), false),
        () = terminated => (Ok(()), false),
        _ = &mut writer => (Ok(()), true),
    };
    if let Err(error) = &read {
        outbox.announce(&format!("Lanescope is ending the session: {error}"));
    }
    deliver.lock().take().into_iter().for_each(|mut deliver| deliver(None));
    let panicked = ended.await.unwrap_or(true);
    if !flushed {
        let _ = writer.await;
    }
    if panicked { Err(Error::ServerPanicked) } else { Ok(read?) }
}

async fn read_messages(
    input: impl AsyncRead + Unpin,
    outbox: &Outbox,
    deliver: impl Fn(Incoming),
) -> Result<(), FramingError> {
    let mut input = BufReader::new(input);
    while let Some(content) = read_frame(&mut input, MAX_MESSAGE_BYTES).await? {
        tracing::debug!("<- {}", String::from_utf8_lossy(&content));
        match Incoming::parse(&content) {
            Incoming::Malformed { seq: Some(seq), command, reason } => {
                outbox.respond(seq, &command.unwrap_or_default(), Err(format!("malformed request: {reason}")));
            }
            Incoming::Malformed { reason, .. } => outbox.announce(&format!("Ignored a malformed message: {reason}")),
            Incoming::Event { .. } => outbox.announce("Ignored an event: a client sends only requests and responses"),
            message => deliver(message),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;
    use tokio::io::AsyncWriteExt;

    use super::framing::frame;
    use super::*;

    fn request(seq: i64, command: &str) -> Vec<u8> {
        frame(&json!({"seq": seq, "type": "request", "command": command}))
    }

    /// Talks to a server that accepts everything and ends at `disconnect`. The input stays open throughout.
    fn converse(input: &[Vec<u8>]) -> (Result<(), Error>, Vec<Value>) {
        let outbox = Outbox::default();
        let (sender, receiver) = std::sync::mpsc::channel();
        let replies = outbox.clone();
        let server = std::thread::spawn(move || {
            while let Ok(Some(Incoming::Request { seq, command, .. })) = receiver.recv() {
                assert_ne!(command, "panic");
                replies.respond(seq, &command, Ok(Value::Null));
                if command == "disconnect" {
                    break;
                }
            }
        });
        block_on(async {
            let ((mut requests, reader), (client, writer)) = (tokio::io::duplex(1 << 16), tokio::io::duplex(1 << 16));
            requests.write_all(&input.concat()).await.unwrap();
            let deliver = move |message| drop(sender.send(message));
            let result = serve(reader, writer, outbox, deliver, server, std::future::pending()).await;
            let (mut client, mut messages) = (BufReader::new(client), Vec::new());
            while let Some(content) = read_frame(&mut client, u64::MAX).await.unwrap() {
                messages.push(serde_json::from_slice(&content).unwrap());
            }
            (result, messages)
        })
        .unwrap()
    }

    #[test]
    fn the_server_goes_on_after_bad_messages_and_its_last_answer_is_flushed() {
        let bad_json = b"Content-Length: 2\r\n\r\n{x".to_vec();
        let no_command = frame(&json!({"seq": 1, "type": "request"}));
        let (result, messages) = converse(&[bad_json, no_command, request(2, "disconnect")]);
        result.unwrap();
        assert!(messages[0]["body"]["output"].as_str().unwrap().contains("not valid JSON"));
        assert_eq!(messages[1]["message"], "malformed request: `command` must be a string");
        assert_eq!((&messages[2]["request_seq"], &messages[2]["success"]), (&json!(2), &json!(true)));
    }

    #[test]
    fn broken_framing_is_explained_and_ends_the_server() {
        let (result, messages) = converse(&[b"hello\n".to_vec()]);
        assert!(matches!(result, Err(Error::Framing(_))));
        assert!(messages[0]["body"]["output"].as_str().unwrap().contains("but got \"hello\""));
    }

    #[test]
    fn a_server_that_panics_ends_the_session() {
        let (result, messages) = converse(&[request(1, "panic")]);
        assert!(matches!(result, Err(Error::ServerPanicked)));
        assert_eq!(messages[1]["event"], "terminated");
    }
}
