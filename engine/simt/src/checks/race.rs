//! Data races: two work-items touch a byte, one writes it, not both are atomic, and nothing orders them.

use std::ops::Range;
use std::sync::atomic::Ordering;

use lanescope_target::{Lane, LaneMask, Pc};

use super::FastMap;
use super::order::{GroupClocks, Location, Order};
use super::stamps::{ATOMIC, PAGE_BYTES, Page, Shelf, Stamp};

/// One lane's access.
#[derive(Clone, Copy)]
pub struct Touch {
    pub lane: usize,
    pub location: Location,
    pub size: u64,
    pub writes: bool,
    pub atomic: Option<Ordering>,
    pub site: u32,
}

/// An earlier access that one races with.
#[derive(Clone, Copy)]
pub struct Conflict {
    pub item: u32,
    pub site: u32,
    pub wrote: bool,
    pub was_atomic: bool,
}

/// The stamps of global memory.
#[derive(Default)]
struct Pages {
    pages: Vec<Page>,
    numbers: FastMap<u64, usize>,
    latest: Option<(u64, usize)>,
}

impl Pages {
    #[inline]
    fn get(&mut self, number: u64) -> &mut Page {
        let index = match self.latest {
            Some((latest, index)) if latest == number => index,
            _ => *self.numbers.entry(number).or_insert_with(|| {
                self.pages.push(Page::default());
                self.pages.len() - 1
            }),
        };
        self.latest = Some((number, index));
        &mut self.pages[index]
    }
}

pub struct Races {
    shape: (u64, u8),
    pub order: Order,
    /// The running group's number, and the stamps of its local memory. These are reused by the next group.
    group: Option<u64>,
    local: Vec<Page>,
    /// The other resident groups.
    parked: FastMap<u64, (GroupClocks, Vec<Page>)>,
    global: Pages,
    site_numbers: FastMap<u64, u32>,
    /// The hash and the stack of each.
    sites: Vec<(u64, Vec<Pc>)>,
}

impl Races {
    pub fn new(group_size: u64, width: u8) -> Self {
        Self {
            shape: (group_size, width),
            order: Order::new(group_size as u32, width.into()),
            group: None,
            local: Vec::new(),
            parked: FastMap::default(),
            global: Pages::default(),
            site_numbers: FastMap::default(),
            sites: Vec::new(),
        }
    }

    /// Everything that follows is done by this wave.
    pub fn switch_to(&mut self, group: u64, wave: usize) {
        if self.order.is_spent() {
            *self = Self::new(self.shape.0, self.shape.1);
        }
        self.order.wave = wave as u32;
        if self.group == Some(group) {
            return;
        }
        if let Some(number) = self.group.replace(group) {
            self.parked.insert(number, (std::mem::take(&mut self.order.group), std::mem::take(&mut self.local)));
        }
        match self.parked.remove(&group) {
            Some(parked) => (self.order.group, self.local) = parked,
            None => self.order.start_group(group),
        }
    }

    pub fn end_group(&mut self) {
        self.group = None;
    }

    /// The number of an instruction with its callers.
    #[inline]
    pub fn site(&mut self, place: u64, describe: impl FnOnce() -> (u64, Vec<Pc>)) -> u32 {
        *self.site_numbers.entry(place).or_insert_with(|| {
            self.sites.push(describe());
            self.sites.len() as u32 - 1
        })
    }

    pub fn describe_site(&self, site: u32) -> &(u64, Vec<Pc>) {
        &self.sites[site as usize]
    }

    /// Records the plain reads of global memory that need no thought: those of a kernel's inputs, which nobody has
    /// written. Returns the lanes that still have to [`touch`](Self::touch).
    #[inline]
    pub fn skim(&mut self, lanes: LaneMask, addresses: &[u64], is_uniform: bool, size: u64, site: u32) -> LaneMask {
        let Some(first) = lanes.lowest().filter(|_| self.order.is_isolated()) else { return lanes };
        let (order, mut left, mut rest) = (&self.order, lanes, LaneMask::NONE);
        if is_uniform && self.global.get(addresses[first.index()] / PAGE_BYTES).is_unwritten() {
            // Whoever writes there later differs from one of any two.
            left = LaneMask::only(first) | LaneMask::only(Lane(lanes.span() as u8 - 1));
        }
        while let Some(lane) = left.lowest() {
            let start = addresses[lane.index()] / PAGE_BYTES * PAGE_BYTES;
            let Some((latest, others)) = self.global.get(start / PAGE_BYTES).reads_of_unwritten_words() else {
                return rest | left;
            };
            while let Some(lane) = left.lowest() {
                let offset = addresses[lane.index()].wrapping_sub(start);
                if offset >= PAGE_BYTES {
                    break;
                }
                let (own, cell) = (order.stamp(lane.index(), site), offset as usize / 4);
                // With a read by another group on its second shelf, a cell has no use for the one that is replaced.
                let is_replaceable = |cell: usize| {
                    latest.get(cell).is_some_and(|latest| latest.clock == 0 || latest.item == own.item)
                        || others.get(cell).is_some_and(|&other| other.clock != 0 && !order.is_mate(other))
                };
                let cells = cell..cell + size as usize / 4;
                match size {
                    4 if offset.is_multiple_of(4) && is_replaceable(cell) => latest[cell] = own,
                    5.. if (offset | size).is_multiple_of(4) && cells.clone().all(is_replaceable) => {
                        latest[cells].fill(own)
                    }
                    _ => rest |= LaneMask::only(lane),
                }
                left.0 &= left.0 - 1;
            }
        }
        rest
    }

    /// Records an access, unless it races and `is_known` is false: the instruction may then be refused, and has to
    /// find the same when it runs again. A race with a read is preferred, since writes may agree.
    #[inline]
    pub fn touch(&mut self, touch: Touch, is_known: bool) -> Option<Conflict> {
        let Touch { lane, location, .. } = touch;
        if let Some(ordering) = touch.atomic {
            self.order.read(lane, location, ordering);
        }
        let (mut address, end) = (location.address, location.address + touch.size);
        while address < end {
            let (page, offset) = (address / PAGE_BYTES, address % PAGE_BYTES);
            let size = (end - address).min(PAGE_BYTES - offset);
            if let Some(conflict) = self.touch_page(page, offset as usize..(offset + size) as usize, touch, is_known) {
                return Some(conflict);
            }
            address += size;
        }
        match touch.atomic {
            Some(ordering) if touch.writes => self.order.write(lane, location, ordering),
            None if touch.writes && !location.is_local => self.order.note_global_write(),
            _ => {}
        }
        None
    }

    #[inline(always)]
    fn touch_page(&mut self, number: u64, bytes: Range<usize>, touch: Touch, is_known: bool) -> Option<Conflict> {
        let page = if touch.location.is_local {
            if self.local.len() <= number as usize {
                self.local.resize_with(number as usize + 1, Page::default);
            }
            &mut self.local[number as usize]
        } else {
            self.global.get(number)
        };
        let order = &self.order;
        let own = order.stamp(touch.lane, touch.site | touch.atomic.map_or(0, |_| ATOMIC));
        let is_ordered = |earlier: Stamp| order.precedes(earlier, touch.lane, touch.location);
        let shelves = match (is_known, touch.writes) {
            (true, _) => &[][..],
            (false, true) => {
                &[Shelf::Read, Shelf::OtherRead, Shelf::Atomic, Shelf::OtherAtomic, Shelf::Write, Shelf::OtherWrite]
            }
            (false, false) => &[Shelf::Atomic, Shelf::OtherAtomic, Shelf::Write, Shelf::OtherWrite],
        };
        for cell in page.cells(bytes) {
            for &shelf in shelves {
                if let Some(earlier) = page.get(shelf, cell)
                    && !(earlier.is_atomic() && own.is_atomic() || is_ordered(earlier))
                {
                    let (wrote, was_atomic) = (!matches!(shelf, Shelf::Read | Shelf::OtherRead), earlier.is_atomic());
                    return Some(Conflict { item: earlier.item, site: earlier.site & !ATOMIC, wrote, was_atomic });
                }
            }
            let (shelf, other) = match (touch.writes, touch.atomic) {
                // Only a write of the same value, or a race that has been reported, replaces one that is not ordered.
                (true, None) => (Shelf::Write, is_known.then_some(Shelf::OtherWrite)),
                (true, Some(_)) => (Shelf::Atomic, Some(Shelf::OtherAtomic)),
                (false, _) => (Shelf::Read, Some(Shelf::OtherRead)),
            };
            // An access by another group is worth more than one by this, which a barrier may yet order.
            if let Some((other, latest)) = other.and_then(|other| Some((other, page.get(shelf, cell)?)))
                && !is_ordered(latest)
                && (!order.is_mate(latest) || page.get(other, cell).is_none_or(is_ordered))
            {
                page.set(other, cell, latest);
            }
            page.set(shelf, cell, own);
        }
        None
    }
}
