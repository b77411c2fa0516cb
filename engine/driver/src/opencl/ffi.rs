//! The pointers that a program passes in.
//!
//! Rust code cannot make an [`In`], an [`Out`] or a [`Callback`]. They arrive only as arguments of entry points, where
//! the standard binds the caller: each is null, or valid for the count that comes with it.

use std::ffi::{CStr, c_char};

use lanescope_link::Span;

use super::error::*;

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// `None` for a null pointer.
    pub fn take(self, count: usize) -> Option<Vec<T>> {
        // SAFETY: the caller of the entry point vouches for `count` elements.
        (!self.is_null()).then(|| (0..count).map(|index| unsafe { self.0.add(index).read_unaligned() }).collect())
    }

    /// A list that the standard wants to be null exactly if it is empty.
    pub fn list(self, count: u32) -> Option<Vec<T>> {
        (self.is_null() == (count == 0)).then(|| self.take(count as usize).unwrap_or_default())
    }

    /// A list that must not be empty.
    pub fn filled_list(self, count: u32) -> Result<Vec<T>> {
        self.list(count).filter(|_| count > 0).ok_or(CL_INVALID_VALUE)
    }

    pub fn array<const N: usize>(self) -> Result<[T; N]> {
        self.take(N).and_then(|elements| elements.try_into().ok()).ok_or(CL_INVALID_VALUE)
    }
}

impl In<u8> {
    /// Reads bytes that stand for another type.
    pub fn cast<T>(self) -> In<T> {
        In(self.0.cast())
    }

    /// The bytes before the first zero.
    pub fn terminated(self) -> Option<Vec<u8>> {
        // SAFETY: the caller of the entry point vouches for a C string.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0.cast::<c_char>()) }.to_bytes().to_vec())
    }

    pub fn text(self) -> Option<String> {
        self.terminated().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Pairs of a name and a value, as they were given: with their final zero, or empty for a null pointer.
#[derive(Default)]
pub struct Properties(pub Vec<u64>);

impl Properties {
    /// Fails with `error` if a name is not among `known`, or comes twice.
    pub fn read(list: In<u64>, known: &[u32], error: Error) -> Result<Self> {
        let mut properties = Self::default();
        while let Some(words) = list.take(properties.0.len() + 1) {
            let name = words[words.len() - 1];
            if name == 0 {
                return Ok(Self(words));
            }
            require(known.iter().any(|&known| u64::from(known) == name && properties.get(known).is_none()), error)?;
            properties.0 = list.take(words.len() + 1).unwrap_or_default();
        }
        Ok(properties)
    }

    pub fn get(&self, name: u32) -> Option<u64> {
        self.0.chunks_exact(2).find(|pair| pair[0] == u64::from(name)).map(|pair| pair[1])
    }
}

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Does nothing if the caller did not ask.
    pub fn set(self, value: T) {
        self.fill(&[value]);
    }

    /// The count that came with the pointer has to be checked first.
    pub fn fill(self, values: &[T]) {
        if !self.is_null() {
            // SAFETY: the caller of the entry point vouches for the room. Bytes need no alignment.
            unsafe { std::ptr::copy(values.as_ptr().cast::<u8>(), self.0.cast::<u8>(), size_of_val(values)) };
        }
    }
}

impl Out<u8> {
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    /// Reads the buffer as a list of pointers that the caller has put there.
    pub fn pointers(self) -> In<Self> {
        In(self.0.cast_const().cast())
    }
}

/// The address of bytes that a command may touch: the program's own, for which it vouches until the command has ended,
/// or some in an arena, which stays mapped.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address(u64);

impl Address {
    pub fn in_arena(span: Span) -> Self {
        Self(span.address)
    }

    pub fn get(self) -> u64 {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn span(self, size: u64) -> Span {
        Span { address: self.0, size }
    }

    #[must_use]
    pub fn plus(self, offset: u64) -> Self {
        Self(self.0.wrapping_add(offset))
    }

    pub fn copy_from(self, source: Self, size: u64) {
        if self != source && size > 0 {
            // SAFETY: see the type. The ranges may overlap.
            unsafe { std::ptr::copy(source.0 as *const u8, self.0 as *mut u8, size as usize) };
        }
    }

    /// `size` is a multiple of the pattern's length.
    pub fn fill(self, pattern: &[u8], size: u64) {
        let mut filled = size.min(pattern.len() as u64);
        self.copy_from(Self(pattern.as_ptr() as u64), filled);
        while filled < size {
            let more = filled.min(size - filled);
            self.plus(filled).copy_from(self, more);
            filled += more;
        }
    }
}

/// What the program wants passed back to its callback.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct UserData(usize);

/// One of the program's functions. The standard lets any thread call it.
pub type Callback<Subject> = Option<extern "C" fn(Subject, UserData)>;

impl UserData {
    /// Data without a callback is an error.
    pub fn check<F>(self, callback: Option<F>) -> Result<()> {
        require(callback.is_some() || self.0 == 0, CL_INVALID_VALUE)
    }
}

/// The body of an entry point that returns a status.
pub fn status(body: impl FnOnce() -> Result<()>) -> i32 {
    body().map_or_else(Error::code, |()| 0)
}

/// The body of an entry point that returns an object or null, and its status through `code`.
pub fn create<T: Default>(code: Out<i32>, body: impl FnOnce() -> Result<T>) -> T {
    let result = body();
    code.set(result.as_ref().map_or_else(|error| error.code(), |_| 0));
    result.unwrap_or_default()
}
