//! A global that a forked child does not inherit.

use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};

/// The value is never dropped, so it serves the program's exit handlers too. A child leaves its copy of the parent's
/// value alone, as threads that it does not have may hold the locks in it.
pub struct PerProcess<T> {
    value: AtomicPtr<T>,
    watching: Once,
    in_child: extern "C" fn(),
}

impl<T: Default + Sync> PerProcess<T> {
    /// `in_child` has to call [`PerProcess::forget`].
    pub const fn new(in_child: extern "C" fn()) -> Self {
        Self { value: AtomicPtr::new(ptr::null_mut()), watching: Once::new(), in_child }
    }

    pub fn get(&self) -> &'static T {
        loop {
            // SAFETY: the pointer is null or a leaked box.
            if let Some(value) = unsafe { self.value.load(Ordering::Acquire).as_ref() } {
                return value;
            }
            self.watching.call_once(|| {
                // SAFETY: the library is never unloaded, so the handler stays valid.
                unsafe { libc::pthread_atfork(None, None, Some(self.in_child)) };
            });
            // A thread that loses the race leaks one empty value.
            let fresh = Box::into_raw(Box::default());
            let _ = self.value.compare_exchange(ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire);
        }
    }

    pub fn forget(&self) {
        self.value.store(ptr::null_mut(), Ordering::Release);
    }
}
