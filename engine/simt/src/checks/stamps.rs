//! Who last touched each word of memory.

use std::ops::Range;

pub const PAGE_BYTES: u64 = 1024;
const WORD_SHIFT: u32 = 2;

/// Set in the site of a stamp for an atomic access.
pub const ATOMIC: u32 = 1 << 31;

/// One access by one work-item.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// Its place in launch order, counting every group as full.
    pub item: u32,
    /// 0 for no access.
    pub clock: u32,
    pub site: u32,
}

impl Stamp {
    #[inline]
    pub fn is_atomic(self) -> bool {
        self.site & ATOMIC != 0
    }
}

/// The stamps that a cell keeps. Of each kind of access it keeps two, the latest and one that is not ordered
/// before it, so that whoever comes next differs from at least one.
#[derive(Clone, Copy)]
pub enum Shelf {
    Write,
    Read,
    OtherRead,
    Atomic,
    OtherAtomic,
    OtherWrite,
}

/// A cell covers a word, or a byte once the page has seen a narrower access. A shelf takes room when it is first used.
pub struct Page {
    shift: u32,
    shelves: [Vec<Stamp>; 6],
}

impl Default for Page {
    fn default() -> Self {
        Self { shift: WORD_SHIFT, shelves: Default::default() }
    }
}

impl Page {
    /// The cells of some of its bytes.
    #[inline]
    pub fn cells(&mut self, bytes: Range<usize>) -> Range<usize> {
        if (bytes.start | bytes.end) & ((1 << self.shift) - 1) != 0 {
            self.refine();
        }
        bytes.start >> self.shift..bytes.end >> self.shift
    }

    #[inline]
    pub fn is_unwritten(&self) -> bool {
        self.shelves[Shelf::Write as usize].is_empty() && self.shelves[Shelf::Atomic as usize].is_empty()
    }

    /// Its two shelves of reads, if it has no others and its cells are words. Either may be empty.
    #[inline]
    pub fn reads_of_unwritten_words(&mut self) -> Option<(&mut [Stamp], &[Stamp])> {
        let (is_fit, [_, latest, others, ..]) = (self.is_unwritten() && self.shift == WORD_SHIFT, &mut self.shelves);
        is_fit.then_some((latest, others))
    }

    #[cold]
    fn refine(&mut self) {
        self.shift = 0;
        for shelf in &mut self.shelves {
            *shelf = shelf.iter().flat_map(|&stamp| [stamp; 1 << WORD_SHIFT]).collect();
        }
    }

    #[inline]
    pub fn get(&self, shelf: Shelf, cell: usize) -> Option<Stamp> {
        self.shelves[shelf as usize].get(cell).copied().filter(|stamp| stamp.clock != 0)
    }

    #[inline]
    pub fn set(&mut self, shelf: Shelf, cell: usize, stamp: Stamp) {
        let shelf = &mut self.shelves[shelf as usize];
        if shelf.is_empty() {
            shelf.resize(PAGE_BYTES as usize >> self.shift, Stamp::default());
        }
        shelf[cell] = stamp;
    }
}
