//! The handles by which a program knows objects.
//!
//! A handle is looked up, never followed, so a null, stale or mistyped one is an error and not a crash. A loader does
//! follow it, to find the dispatch table, so what it points at is never freed.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use super::dispatch::{TABLE, Table};
use super::error::*;
use super::ffi::{Callback, UserData, status};
use crate::lock::Lock;
use crate::process::process;

/// How many objects end before the handle of an earlier one is used again.
const RESTING_HANDLES: usize = 1 << 16;

pub trait Object: Any + Send + Sync + Sized {
    /// The answer to a handle that names no such object.
    const INVALID: Error;
}

#[repr(transparent)]
pub struct Handle<T>(usize, PhantomData<fn() -> T>);

/// An object's claim on its handle, which is valid for as long as the object lives.
pub struct Identity<T> {
    pub handle: Handle<T>,
    destructors: Lock<Vec<(extern "C" fn(Handle<T>, UserData), UserData)>>,
}

#[derive(Default)]
pub struct Registry {
    entries: HashMap<usize, Entry>,
    resting: VecDeque<usize>,
}

/// An object outlives the program's references while other objects or commands need it.
struct Entry {
    object: Weak<dyn Any + Send + Sync>,
    references: u32,
    /// Present while `references` is not 0.
    held: Option<Arc<dyn Any + Send + Sync>>,
}

/// Makes an object that the program has no reference to yet.
pub fn register<T: Object>(make: impl FnOnce(Identity<T>) -> T) -> Arc<T> {
    let rested = {
        let mut registry = process().objects.lock();
        if registry.resting.len() > RESTING_HANDLES { registry.resting.pop_front() } else { None }
    };
    let address = rested.unwrap_or_else(|| Box::into_raw(Box::<&Table>::new(&TABLE)) as usize);
    let object = Arc::new(make(Identity { handle: Handle(address, PhantomData), destructors: Lock::default() }));
    let entry = Entry { object: Arc::<T>::downgrade(&object), references: 0, held: None };
    process().objects.lock().entries.insert(address, entry);
    object
}

/// Makes an object and gives the program its first reference.
pub fn publish<T: Object>(make: impl FnOnce(Identity<T>) -> T) -> Result<Handle<T>> {
    let mut handle = Handle::default();
    let _alive = register(|identity| {
        handle = identity.handle;
        make(identity)
    });
    handle.retain().map(|()| handle)
}

impl<T> Handle<T> {
    /// The handle of an object that is always there.
    pub fn of_static(cell: &'static &'static Table) -> Self {
        Self(std::ptr::from_ref(cell) as usize, PhantomData)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }
}

impl<T: Object> Handle<T> {
    pub fn get(self) -> Result<Arc<T>> {
        let object = process().objects.lock().entries.get(&self.0).and_then(|entry| entry.object.upgrade());
        object.and_then(|object| object.downcast().ok()).ok_or(T::INVALID)
    }

    pub fn retain(self) -> Result<()> {
        let object = self.get()?;
        self.with_entry(|entry| {
            entry.references = entry.references.saturating_add(1);
            entry.held = Some(object.clone());
            Ok(())
        })
    }

    pub fn release(self) -> Result<()> {
        // This reference is the last to go, after the registry has been unlocked.
        let _object = self.get()?;
        self.with_entry(|entry| {
            entry.references = entry.references.checked_sub(1).ok_or(T::INVALID)?;
            entry.held.take_if(|_| entry.references == 0);
            Ok(())
        })
    }

    pub fn references(self) -> Result<u32> {
        self.with_entry(|entry| Ok(entry.references.max(1)))
    }

    fn with_entry<R>(self, action: impl FnOnce(&mut Entry) -> Result<R>) -> Result<R> {
        action(process().objects.lock().entries.get_mut(&self.0).ok_or(T::INVALID)?)
    }
}

impl<T> Identity<T> {
    /// Destructors run when the object ends, the latest first.
    pub fn add_destructor(&self, callback: Callback<Handle<T>>, data: UserData) -> Result<()> {
        self.destructors.lock().push((callback.ok_or(CL_INVALID_VALUE)?, data));
        Ok(())
    }
}

impl<T> Drop for Identity<T> {
    fn drop(&mut self) {
        for (destructor, data) in self.destructors.lock().drain(..).rev() {
            destructor(self.handle, data);
        }
        let mut registry = process().objects.lock();
        registry.entries.remove(&self.handle.0);
        registry.resting.push_back(self.handle.0);
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> Default for Handle<T> {
    fn default() -> Self {
        Self(0, PhantomData)
    }
}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

macro_rules! counted {
    ($($object:ty: $retain:ident, $release:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $retain(handle: Handle<$object>) -> i32 {
            status(|| handle.retain())
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $release(handle: Handle<$object>) -> i32 {
            status(|| handle.release())
        }
    )*};
}

counted! {
    super::buffer::Buffer: clRetainMemObject, clReleaseMemObject;
    super::context::Context: clRetainContext, clReleaseContext;
    super::event::Event: clRetainEvent, clReleaseEvent;
    super::kernel::Kernel: clRetainKernel, clReleaseKernel;
    super::program::Program: clRetainProgram, clReleaseProgram;
    super::queue::Queue: clRetainCommandQueue, clReleaseCommandQueue;
}
