//! Memory that the program and the GPU both have mapped. Either may change it at any time, so every access is atomic.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

#[derive(Clone)]
pub struct SharedBytes {
    address: u64,
    pointer: *mut u8,
    size: u64,
    owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: the bytes live as long as `owner`, which is `Send`, and are only reached through atomics.
unsafe impl Send for SharedBytes {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedBytes {}

/// Runs `$whole` with `$cell` as the atomic of that size at that offset, or `$otherwise` if there is none.
macro_rules! with_cell {
    ($bytes:expr, $offset:expr, $size:expr, |$cell:ident| $whole:expr, $otherwise:expr) => {
        match $size {
            4 if let Some($cell) = $bytes.cell::<AtomicU32>($offset) => $whole,
            8 if let Some($cell) = $bytes.cell::<AtomicU64>($offset) => $whole,
            2 if let Some($cell) = $bytes.cell::<AtomicU16>($offset) => $whole,
            1 if let Some($cell) = $bytes.cell::<AtomicU8>($offset) => $whole,
            _ => $otherwise,
        }
    };
}

/// An atomic integer, for which any bytes are a valid value.
trait Cell {}
impl Cell for AtomicU8 {}
impl Cell for AtomicU16 {}
impl Cell for AtomicU32 {}
impl Cell for AtomicU64 {}

impl SharedBytes {
    /// `address` is where the program sees the bytes, and `pointer` where this process does.
    ///
    /// # Safety
    /// `size` bytes at `pointer` must stay mapped for reading and writing as long as `owner` lives.
    pub unsafe fn new(address: u64, pointer: *mut u8, size: u64, owner: Arc<dyn Any + Send + Sync>) -> Self {
        Self { address, pointer, size, owner }
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.address
    }

    #[inline]
    pub fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn part(&self, offset: u64, size: u64) -> Option<Self> {
        super::offset_within(0, self.size, offset, size)?;
        let pointer = self.pointer.wrapping_add(offset as usize);
        Some(Self { address: self.address.checked_add(offset)?, pointer, size, owner: self.owner.clone() })
    }

    #[inline]
    pub(crate) fn view(&self) -> View<'_> {
        View { pointer: self.pointer, size: self.size, owner: PhantomData }
    }

    /// Copies out the bytes at `offset`. Those past the end are left alone.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) {
        for (byte, offset) in bytes.iter_mut().zip(offset..) {
            if let Some(cell) = self.view().cell::<AtomicU8>(offset) {
                *byte = cell.load(Relaxed);
            }
        }
    }

    /// Copies in bytes at `offset`. Those past the end are dropped.
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        for (&byte, offset) in bytes.iter().zip(offset..) {
            if let Some(cell) = self.view().cell::<AtomicU8>(offset) {
                cell.store(byte, Relaxed);
            }
        }
    }

    pub(crate) fn clear(&self) {
        (0..self.size).step_by(8).for_each(|offset| self.view().store(offset, 8, 0));
    }
}

/// Borrowed bytes, which a loop over lanes can keep in registers.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pointer: *mut u8,
    size: u64,
    owner: PhantomData<&'a SharedBytes>,
}

#[allow(clippy::useless_conversion, reason = "one body serves cells of every size")]
impl<'a> View<'a> {
    #[inline(always)]
    fn cell<T: Cell>(self, offset: u64) -> Option<&'a T> {
        super::offset_within(0, self.size, offset, size_of::<T>() as u64)?;
        let pointer = self.pointer.wrapping_add(offset as usize).cast::<T>();
        // SAFETY: the cell is aligned and lies within bytes that stay mapped while they are borrowed.
        pointer.is_aligned().then(|| unsafe { &*pointer })
    }

    /// `size` is at most 8.
    #[inline(always)]
    pub fn load(self, offset: u64, size: usize) -> u64 {
        with_cell!(self, offset, size, |cell| cell.load(Relaxed).into(), self.load_bytewise(offset, size))
    }

    /// Loads a value for each address, where the bytes begin at `start`. `None` unless all are inside and aligned.
    #[inline(always)]
    pub fn gather(self, start: u64, addresses: &[u64], size: usize, words: &mut [u64]) -> Option<()> {
        let last = self.size.checked_sub(size as u64)?;
        let offsets = || addresses.iter().map(|address| address.wrapping_sub(start));
        // An offset or the room after it wraps round if it is outside. This has no branch for each lane.
        let (bits, room) = offsets().fold((0, 0), |(bits, room), at| (bits | at, room | last.wrapping_sub(at)));
        let is_aligned = size.is_power_of_two() && (bits as usize | self.pointer.addr()).is_multiple_of(size);
        (is_aligned && size <= 8 && (bits | room) >> 63 == 0).then(|| {
            for (word, offset) in words.iter_mut().zip(offsets()) {
                let pointer = self.pointer.wrapping_add(offset as usize);
                // SAFETY: the cell is aligned and lies within bytes that stay mapped while they are borrowed.
                *word = unsafe {
                    match size {
                        1 => AtomicU8::from_ptr(pointer).load(Relaxed).into(),
                        2 => AtomicU16::from_ptr(pointer.cast()).load(Relaxed).into(),
                        4 => AtomicU32::from_ptr(pointer.cast()).load(Relaxed).into(),
                        _ => AtomicU64::from_ptr(pointer.cast()).load(Relaxed),
                    }
                };
            }
        })
    }

    #[cold]
    fn load_bytewise(self, offset: u64, size: usize) -> u64 {
        let byte = |offset| self.cell::<AtomicU8>(offset).map_or(0, |cell| cell.load(Relaxed));
        (offset..offset + size as u64).rev().fold(0, |word, offset| word << 8 | u64::from(byte(offset)))
    }

    #[cold]
    fn store_bytewise(self, offset: u64, size: usize, value: u64) {
        for (byte, offset) in value.to_le_bytes().into_iter().take(size).zip(offset..) {
            self.cell::<AtomicU8>(offset).inspect(|cell| cell.store(byte, Relaxed));
        }
    }

    #[inline(always)]
    pub fn store(self, offset: u64, size: usize, value: u64) {
        with_cell!(
            self,
            offset,
            size,
            |cell| cell.store(value as _, Relaxed),
            self.store_bytewise(offset, size, value)
        );
    }

    /// Replaces a value in one indivisible step, and returns the old one.
    pub fn update(self, offset: u64, size: usize, change: impl Fn(u64) -> u64) -> u64 {
        with_cell!(
            self,
            offset,
            size,
            |cell| {
                let (Ok(old) | Err(old)) = cell.fetch_update(SeqCst, SeqCst, |old| Some(change(old.into()) as _));
                old.into()
            },
            {
                let old = self.load(offset, size);
                self.store(offset, size, change(old));
                old
            }
        )
    }
}
