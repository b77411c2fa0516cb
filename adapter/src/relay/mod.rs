//! Decides who serves a session. It is the server in this process, unless the first `launch` or `attach` is for another
//! machine or an MPI job. Then that server ends, and messages are relayed to one beside the program.

mod client;
mod far_end;
mod link;

use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use lanescope_engine::Doorbell;
use serde_json::{Value, json};

pub use client::{Client, Ending, Translator};
use far_end::FarEnd;
pub use far_end::READ_SOURCE;
pub use link::Link;

use crate::protocol::Incoming;
use crate::transport::{self, Outbox};
use crate::{config, mpi, remote, server};

const MAX_QUEUED_MESSAGES: usize = 4096;

/// Serves standard input and output until the client leaves. With `silence`, the client is a relay on another machine,
/// and is taken to have left when it says nothing for that long.
pub fn serve(silence: Option<Duration>) -> Result<(), transport::Error> {
    let doorbell = Doorbell::new()?;
    transport::serve_stdio(|outbox| {
        let far_end = silence.map(|silence| FarEnd::new(outbox.clone(), silence));
        let (mut deliver, thread) = route(outbox, doorbell);
        let deliver = move |message: Option<Incoming>| {
            if !far_end.as_ref().zip(message.as_ref()).is_some_and(|(far_end, message)| far_end.takes(message)) {
                deliver(message);
            }
        };
        (deliver, thread)
    })
}

pub fn is_needed(keys: &Value) -> bool {
    remote::is_asked_for(keys) || config::mpi::is_asked_for(keys)
}

enum Route {
    /// With the arguments of `initialize`.
    Undecided(Value),
    Local,
    Relayed(tokio::sync::mpsc::Sender<Incoming>),
}

fn route(outbox: Outbox, doorbell: Doorbell) -> (impl FnMut(Option<Incoming>), JoinHandle<()>) {
    let (mut to_server, server) = server::start(outbox.clone(), doorbell);
    let (hand_over, handed) = mpsc::channel();
    let thread = std::thread::spawn(move || {
        server.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if let Ok(client) = handed.try_recv() {
            transport::block_on(serve_relayed(client)).expect("a process that has one runtime can start another");
        }
    });
    let mut route = Route::Undecided(json!({}));
    let deliver = move |message: Option<Incoming>| match (&mut route, message) {
        (Route::Relayed(_), None) => route = Route::Local,
        (Route::Relayed(sender), Some(message)) => {
            if let Err(Incoming::Request { seq, command, .. }) = sender.try_send(message).map_err(|e| e.into_inner()) {
                outbox.respond(seq, &command, Err("too many requests are waiting for their answers".to_owned()));
            }
        }
        (Route::Undecided(initialize), Some(Incoming::Request { seq, command, arguments })) => {
            let is_start = matches!(command.as_str(), "launch" | "attach");
            if is_start && is_needed(&arguments) {
                let (sender, messages) = tokio::sync::mpsc::channel(MAX_QUEUED_MESSAGES);
                let client = Client::new(outbox.clone(), messages, initialize.take(), seq, command, arguments);
                let _ = hand_over.send(client);
                route = Route::Relayed(sender);
                return to_server(None);
            }
            if is_start {
                route = Route::Local;
            } else if command == "initialize" {
                *initialize = arguments.clone();
            }
            to_server(Some(Incoming::Request { seq, command, arguments }));
        }
        (_, message) => to_server(message),
    };
    (deliver, thread)
}

async fn serve_relayed(mut client: Client) {
    // An editor then restarts with a new session, in which the program is copied and the job started anew.
    client.outbox.event("capabilities", json!({"capabilities": {"supportsRestartRequest": false}}));
    let outcome = match lanescope_engine::ensure_supported() {
        Ok(()) if remote::is_asked_for(&client.keys) => remote::debug(&mut client).await,
        Ok(()) => mpi::debug(&mut client).await,
        Err(why) => Err(why.to_string()),
    };
    client.conclude(outcome);
    let _ = client.idle(std::future::pending::<()>()).await;
}
