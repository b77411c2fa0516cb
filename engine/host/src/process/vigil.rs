//! Watching for a thread's next stop instead of sleeping until it.
//!
//! A step or a pass of a hot breakpoint ends within microseconds, and to wake a processor from sleep takes longer. Where
//! watching does not pay, as when the thread needs this very processor, it is tried less and less often.

use std::time::{Duration, Instant};

const LONGEST_WATCH: Duration = Duration::from_micros(150);
const MOST_SKIPPED: u32 = 256;

#[derive(Default)]
pub struct Vigil {
    since: Option<Instant>,
    to_skip: u32,
    /// How many watches are skipped after the next one that is in vain.
    penalty: u32,
}

impl Vigil {
    /// A thread has been sent on.
    pub fn begin(&mut self) {
        self.since = (self.to_skip == 0).then(Instant::now);
        self.to_skip = self.to_skip.saturating_sub(1);
    }

    /// A thread has stopped.
    pub fn end(&mut self) {
        if self.since.take().is_some() {
            self.penalty /= 2;
        }
    }

    pub fn goes_on(&mut self) -> bool {
        if self.since.take_if(|since| since.elapsed() > LONGEST_WATCH).is_some() {
            self.to_skip = self.penalty;
            self.penalty = (2 * self.penalty + 1).min(MOST_SKIPPED);
        }
        self.since.is_some()
    }
}
