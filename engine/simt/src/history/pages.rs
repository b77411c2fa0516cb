//! Asking the system for fresh pages in one call, which costs a third less than a fault on each.

use std::mem::MaybeUninit;

/// Only a hint: Linux before 5.14 refuses it.
#[cfg(target_os = "linux")]
pub fn populate<T>(room: &mut [MaybeUninit<T>]) {
    const PAGE: usize = lanescope_link::device::PAGE as usize;
    let start = room.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(PAGE);
    let size = size_of_val(room).saturating_sub(skipped) / PAGE * PAGE;
    if size > 0 {
        // SAFETY: the pages lie within `room`, and keep their contents.
        unsafe { libc::madvise(start.add(skipped).cast(), size, libc::MADV_POPULATE_WRITE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn populate<T>(_: &mut [MaybeUninit<T>]) {}
