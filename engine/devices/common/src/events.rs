//! What a device's own thread has to tell the session.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use lanescope_target::Event;

/// Clones share one queue.
#[derive(Clone)]
pub struct Events {
    queue: Arc<Mutex<VecDeque<Event>>>,
    waker: Waker,
}

impl Events {
    pub fn new(waker: Waker) -> Self {
        Self { queue: Arc::default(), waker }
    }

    pub fn send(&self, event: Event) {
        self.queue().push_back(event);
        self.waker.wake_by_ref();
    }

    pub fn poll(&self) -> Option<Event> {
        self.queue().pop_front()
    }

    /// A halt takes the place of the stops that have not been polled.
    pub fn drop_stops(&self) {
        self.queue().retain(|event| !matches!(event, Event::Stopped | Event::LeadEnded));
    }

    fn queue(&self) -> MutexGuard<'_, VecDeque<Event>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
