//! Where this library is, and who called it.

use std::ffi::{CStr, OsStr, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

const MAX_FRAMES: usize = 96;

unsafe extern "C" {
    /// The linker puts these at the start of this library and at the end of its code.
    safe static __ehdr_start: u8;
    safe static _etext: u8;
}

/// The return addresses of this thread, innermost first, from the call into the driver outwards.
pub fn call_stack() -> Vec<u64> {
    let mut frames = [ptr::null_mut(); MAX_FRAMES];
    // SAFETY: the array has room for as many frames as are asked for.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), MAX_FRAMES as libc::c_int) };
    let ours = (&raw const __ehdr_start) as u64..(&raw const _etext) as u64;
    let frames = frames.iter().take(count as usize).map(|&frame| frame as u64);
    // A sanitizer puts a frame of its own before ours.
    frames.skip_while(|pc| !ours.contains(pc)).skip_while(|pc| ours.contains(pc)).collect()
}

pub fn library_folder() -> io::Result<PathBuf> {
    Ok(file_holding(library_folder as *const () as u64).ok_or(io::ErrorKind::NotFound)?.with_file_name(""))
}

/// The path under which the executable or library at `address` was loaded.
pub fn file_holding(address: u64) -> Option<PathBuf> {
    let mut place = MaybeUninit::uninit();
    // SAFETY: `place` is read only after a success, and then names a file that is loaded.
    let path = unsafe {
        if libc::dladdr(address as *const c_void, place.as_mut_ptr()) == 0 {
            return None;
        }
        CStr::from_ptr(place.assume_init().dli_fname)
    };
    Some(Path::new(OsStr::from_bytes(path.to_bytes())).to_owned())
}
