//! Memory that a program shares with the GPU.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use lanescope_link::Span;
use lanescope_link::device::PAGE;
use lanescope_simt::SharedBytes;
use memmap2::{Advice, MmapOptions, MmapRaw};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use parking_lot::Mutex;

/// Far below the kernel's limit on mappings, which the debugger needs for itself too.
const MAX_ARENAS: usize = 4096;

/// The addresses that are in use by any process. The GPU has one address space for them all.
#[derive(Default)]
pub struct AddressSpace(Arc<Mutex<Vec<Span>>>);

/// Its addresses are free again when it is dropped. Its bytes last as long as the GPU holds any of them.
pub struct Arena {
    span: Span,
    mapping: Arc<MmapRaw>,
    taken: Arc<Mutex<Vec<Span>>>,
}

impl AddressSpace {
    /// `None` if some of the addresses are taken.
    pub fn map(&self, span: Span, file: OwnedFd) -> io::Result<Option<Arena>> {
        let file = File::from(file);
        // An access to a page that the file no longer has, or cannot supply, would be a bus error in the debugger.
        let sealed = SealFlag::from_bits_retain(fcntl(&file, FcntlArg::F_GET_SEALS)?).contains(SealFlag::F_SEAL_SHRINK);
        let ordinary = fstatfs(&file)?.filesystem_type() == TMPFS_MAGIC;
        if !(sealed && ordinary && file.metadata()?.len() >= span.size && span.address.is_multiple_of(PAGE)) {
            return Err(io::Error::other("an arena is an aligned memory file that is sealed at its full size"));
        }
        let mut taken = self.0.lock();
        if taken.iter().any(|other| other.overlaps(span)) {
            return Ok(None);
        }
        if taken.len() >= MAX_ARENAS {
            return Err(io::Error::other(format!("the GPU has {MAX_ARENAS} arenas already")));
        }
        let mapping = MmapOptions::new().len(span.size as usize).map_raw(&file)?;
        mapping.advise(Advice::DontDump)?;
        taken.push(span);
        Ok(Some(Arena { span, mapping: Arc::new(mapping), taken: self.0.clone() }))
    }
}

impl Arena {
    /// `None` unless all of `part` lies in this arena.
    pub fn bytes(&self, part: Span) -> Option<SharedBytes> {
        let offset = part.address.checked_sub(self.span.address)?;
        (offset.checked_add(part.size)? <= self.span.size).then(|| {
            // SAFETY: the range lies in the mapping, which the owner keeps. Both mappings start on a page.
            unsafe {
                SharedBytes::new(
                    part.address,
                    self.mapping.as_mut_ptr().add(offset as usize),
                    part.size,
                    self.mapping.clone(),
                )
            }
        })
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.taken.lock().retain(|span| *span != self.span);
    }
}

#[cfg(test)]
mod tests {
    use nix::sys::memfd::{MFdFlags, memfd_create};

    use super::*;

    const SPAN: Span = Span { address: 16 * PAGE, size: 2 * PAGE };

    fn memory(size: u64, seals: SealFlag) -> OwnedFd {
        let file = File::from(memfd_create("test", MFdFlags::MFD_ALLOW_SEALING | MFdFlags::MFD_CLOEXEC).unwrap());
        file.set_len(size).unwrap();
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals)).unwrap();
        file.into()
    }

    #[test]
    fn a_file_that_is_short_or_could_shrink_is_refused() {
        let space = AddressSpace::default();
        assert!(space.map(SPAN, memory(SPAN.size, SealFlag::empty())).is_err());
        assert!(space.map(SPAN, memory(PAGE, SealFlag::F_SEAL_SHRINK)).is_err());
    }

    #[test]
    fn an_arena_has_its_addresses_to_itself_until_it_goes() {
        let space = AddressSpace::default();
        let map = || space.map(SPAN, memory(SPAN.size, SealFlag::F_SEAL_SHRINK)).unwrap();
        let first = map().unwrap();
        assert!(first.bytes(SPAN).is_some());
        assert!(first.bytes(Span { address: SPAN.address + 1, ..SPAN }).is_none());
        assert!(first.bytes(Span { address: SPAN.address + 8, size: u64::MAX }).is_none());
        assert!(map().is_none());
        drop(first);
        assert!(map().is_some());
    }
}
