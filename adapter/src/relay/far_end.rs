//! What a server does only for a relay on another machine.

use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use serde_json::json;

use crate::client::read_source;
use crate::protocol::Incoming;
use crate::transport::Outbox;

/// It gets no answer.
pub const HEARTBEAT: &str = "lanescope/heartbeat";
/// Takes a `path`, and answers as `source` does.
pub const READ_SOURCE: &str = "lanescope/readSource";

pub struct FarEnd {
    outbox: Outbox,
    heard: SyncSender<()>,
}

impl FarEnd {
    /// When a network goes away, sshd may take hours to notice, and the program would hold its GPU meanwhile.
    pub fn new(outbox: Outbox, silence: Duration) -> Self {
        let (heard, signs) = sync_channel(1);
        let unread = outbox.clone();
        std::thread::spawn(move || {
            if std::iter::repeat_with(|| signs.recv_timeout(silence)).find_map(Result::err)
                == Some(RecvTimeoutError::Timeout)
            {
                // The server could be stuck in sending, and has yet to take its traps out of an attached program.
                unread.close();
                crate::os::ask_this_process_to_end();
            }
        });
        Self { outbox, heard }
    }

    /// Whether the message was for us and not for the server.
    pub fn takes(&self, message: &Incoming) -> bool {
        let _ = self.heard.try_send(());
        let Incoming::Request { seq, command, arguments } = message else { return false };
        if command == READ_SOURCE {
            let text = read_source(Path::new(arguments["path"].as_str().unwrap_or_default()));
            let advice = |error| format!("on the remote machine, {error}; if it has moved, set `sourceMap`");
            self.outbox.respond(*seq, command, text.map(|text| json!({"content": text})).map_err(advice));
        }
        command == READ_SOURCE || command == HEARTBEAT
    }
}
