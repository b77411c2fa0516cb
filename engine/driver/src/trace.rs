//! Tells a debugger about copies and fills, so that it can say where a value in memory came from.

use lanescope_link::{Move, Transfer};

use crate::connection::call;
use crate::os;
use crate::process::process;

/// A call's moves, kept with its stack until they have happened. It is empty where nobody asks for them.
pub struct Trace(Option<Transfer>);

impl Trace {
    pub fn new(function: &str, moves: impl IntoIterator<Item = Move>) -> Self {
        let transfer =
            || Transfer { call: function.to_owned(), moves: moves.into_iter().collect(), stack: os::call_stack() };
        Self(process().connections.wants_transfers().then(transfer))
    }

    pub fn send(self) {
        // With the debugger gone there is nobody to tell.
        let _ = self.0.map(call);
    }
}
