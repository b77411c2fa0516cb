//! Giving up work whose long part lies far below anything that can fail, such as a lazy index or a driver's call.
//!
//! A [`checkpoint`] unwinds to the [`attempt`] around it. An error in its place would be kept as an answer by every
//! cache on the way, and shown as a missing value later.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError};

/// Whoever wants the work done.
pub trait Owner: Send + Sync {
    fn gives_up(&self) -> bool;

    /// The work is about to change something that giving up would leave half done. False gives it up instead.
    fn allows_changes(&self) -> bool {
        true
    }
}

thread_local!(static OWNER: RefCell<Option<Arc<dyn Owner>>> = const { RefCell::new(None) });

/// What a checkpoint unwinds with.
struct GivenUp;

/// Lets other threads do a part of this thread's work, and give it up with it.
pub struct Share(Option<Arc<dyn Owner>>);

impl Share {
    pub fn of_this_thread() -> Self {
        Self(OWNER.with_borrow(Clone::clone))
    }

    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Arc<dyn Owner>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                OWNER.set(self.0.take());
            }
        }
        let _outer = Restore(OWNER.replace(self.0.clone()));
        work()
    }
}

/// `None` if the work was given up.
pub fn attempt<T>(owner: Arc<dyn Owner>, work: impl FnOnce() -> T) -> Option<T> {
    match catch_unwind(AssertUnwindSafe(|| Share(Some(owner)).run(work))) {
        Ok(result) => Some(result),
        Err(cause) if cause.is::<GivenUp>() => None,
        Err(panic) => resume_unwind(panic),
    }
}

/// For work that has to be finished once it has begun.
pub fn regardless<T>(work: impl FnOnce() -> T) -> T {
    Share(None).run(work)
}

fn owner_says(is_unwanted: impl FnOnce(&dyn Owner) -> bool) -> bool {
    // A destructor that unwinds during an unwinding would abort the process.
    OWNER.with_borrow(|owner| owner.as_deref().is_some_and(is_unwanted)) && !std::thread::panicking()
}

/// For work that ends by an error of its own.
pub fn is_given_up() -> bool {
    owner_says(|owner| owner.gives_up())
}

pub fn checkpoint() {
    if is_given_up() {
        resume_unwind(Box::new(GivenUp));
    }
}

/// Precedes the first change that the work makes to the program or the session.
pub fn commit() {
    if owner_says(|owner| !owner.allows_changes()) {
        resume_unwind(Box::new(GivenUp));
    }
}

static AWAITED: Mutex<Option<&'static str>> = Mutex::new(None);

/// While it lives, the session's thread waits for something that the user can be told of.
pub struct Awaiting(Option<&'static str>);

/// `what` completes "waiting for".
pub fn awaiting(what: &'static str) -> Awaiting {
    Awaiting(AWAITED.lock().unwrap_or_else(PoisonError::into_inner).replace(what))
}

pub fn awaited() -> Option<&'static str> {
    *AWAITED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Awaiting {
    fn drop(&mut self) {
        *AWAITED.lock().unwrap_or_else(PoisonError::into_inner) = self.0;
    }
}
