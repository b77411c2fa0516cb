//! A mutex with no poisoning, since a panic here ends the process.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// The standard library's mutex is a bare futex, so unlike others it shares no table that a `fork` could catch locked.
#[derive(Default)]
pub struct Lock<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changed: Condvar::new() }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whoever may have made `ready` true calls [`Lock::notify`].
    pub fn lock_when(&self, ready: impl Fn(&T) -> bool) -> MutexGuard<'_, T> {
        self.changed.wait_while(self.lock(), |value| !ready(value)).unwrap_or_else(PoisonError::into_inner)
    }

    pub fn notify(&self) {
        self.changed.notify_all();
    }
}
