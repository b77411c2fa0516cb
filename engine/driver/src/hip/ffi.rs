//! Pointers that the program passes. Each is null, or valid for what the API says of it.

use std::ffi::{CStr, c_char};

use super::error::{Code, Result};

fn check<T>(pointer: *const T) -> Result {
    Code::InvalidValue.unless(!pointer.is_null(), "a pointer that it needs is null")
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    pub fn put(self, value: T) -> Result {
        self.put_all(&[value])
    }

    pub fn put_if_wanted(self, value: T) -> Result {
        if self.0.is_null() { Ok(()) } else { self.put(value) }
    }

    pub fn put_all(self, values: &[T]) -> Result {
        check(self.0)?;
        // SAFETY: the program has made room for the answer.
        unsafe { self.0.cast::<u8>().copy_from(values.as_ptr().cast(), size_of_val(values)) };
        Ok(())
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    pub fn at(self, index: usize) -> Result<T> {
        check(self.0)?;
        // SAFETY: callers read only the items that the API says are there.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }
}

impl In<u8> {
    /// They hold until the call returns.
    pub fn bytes(&self, size: usize) -> Result<&[u8]> {
        check(self.0)?;
        // SAFETY: as for `at`.
        Ok(unsafe { std::slice::from_raw_parts(self.0, size) })
    }

    pub fn text(self) -> Result<String> {
        check(self.0)?;
        // SAFETY: the API takes a C string here.
        Ok(unsafe { CStr::from_ptr(self.0.cast::<c_char>()) }.to_string_lossy().into_owned())
    }
}

/// Both ranges are memory that the program has named for this, or that the driver owns.
pub fn copy(to: u64, from: u64, size: u64) {
    // SAFETY: as above. No Rust value lives in the target.
    unsafe { (to as *mut u8).copy_from(from as *const u8, size as usize) };
}

pub fn read(from: u64, size: u64) -> Vec<u8> {
    let mut bytes = vec![0; size as usize];
    copy(bytes.as_mut_ptr() as u64, from, size);
    bytes
}

pub fn write(to: u64, bytes: &[u8]) {
    copy(to, bytes.as_ptr() as u64, bytes.len() as u64);
}
