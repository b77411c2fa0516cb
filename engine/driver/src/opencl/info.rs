//! Answers to the `clGet*Info` calls.

use super::error::*;
use super::ffi::{Address, Out, status};
use super::handle::Handle;

/// A value as C lays it out.
pub struct Info(pub Vec<u8>);

/// The body of a query, with the last three arguments that they all share.
pub fn answer(room: usize, value: Out<u8>, size: Out<usize>, query: impl FnOnce() -> Result<Info>) -> i32 {
    status(|| {
        let Info(bytes) = query()?;
        require(value.is_null() || room >= bytes.len(), CL_INVALID_VALUE)?;
        value.fill(&bytes);
        size.set(bytes.len());
        Ok(())
    })
}

impl Info {
    pub fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        Self(items.into_iter().flat_map(|item| item.into().0).collect())
    }

    /// A `cl_name_version`.
    pub fn named_version(name: &str, version: u32) -> Self {
        let mut bytes = [&version.to_ne_bytes(), name.as_bytes()].concat();
        bytes.resize(4 + 64, 0);
        Self(bytes)
    }
}

/// A `cl_version`.
pub const fn version(major: u32, minor: u32) -> u32 {
    major << 22 | minor << 12
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for Info {
            fn from(number: $number) -> Self {
                Self(number.to_ne_bytes().to_vec())
            }
        }
    )*};
}

// `size_t` is `u64`, since the device's addresses are the host's.
numbers!(i32, u32, u64);

impl From<bool> for Info {
    fn from(truth: bool) -> Self {
        u32::from(truth).into()
    }
}

impl From<&str> for Info {
    fn from(text: &str) -> Self {
        Self([text.as_bytes(), &[0]].concat())
    }
}

impl From<String> for Info {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<T> From<Handle<T>> for Info {
    fn from(handle: Handle<T>) -> Self {
        handle.address().into()
    }
}

impl From<Address> for Info {
    fn from(address: Address) -> Self {
        address.get().into()
    }
}
