//! Data races: two work-items touch a byte, one writes it, not both are atomic, and nothing orders them.
//!
//! Order comes from barriers, and from a release by the first that is followed by an atomic read by the second. One
//! clock times all of these, in place of a vector for each work-item. That can miss a race where locks are mixed up,
//! and never invents one.

use std::ops::Range;
use std::sync::atomic::Ordering;

use lanescope_target::{LaneMask, MAX_LANES, Pc};

use super::FastMap;
use super::stamps::{PAGE_BYTES, Page, Shelf, Stamp};
use crate::columns::each_lane;

/// Set in the site of a stamp for an atomic access.
const ATOMIC: u32 = 1 << 31;

/// The spaces that a barrier orders.
#[derive(Clone, Copy)]
pub struct Fences {
    pub local: bool,
    pub global: bool,
}

impl Fences {
    pub const ALL: Self = Self { local: true, global: true };
}

/// One lane's access.
#[derive(Clone, Copy)]
pub struct Touch {
    pub lane: usize,
    pub is_local: bool,
    /// For local memory, the offset in the group's.
    pub address: u64,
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

/// The clocks of a resident group.
#[derive(Default)]
struct GroupClocks {
    items: Range<u32>,
    /// Of its latest barrier for each space.
    local: u32,
    global: u32,
    /// Of each wave's latest barrier of its own.
    waves: Vec<u32>,
    /// Of each work-item's latest fence, and of the latest atomic write that it has seen.
    fenced: Vec<u32>,
    acquired: Vec<u32>,
    /// These are reused, so they hold the stamps of earlier groups too.
    pages: Vec<Page>,
}

/// Whose earlier accesses a release makes visible.
#[derive(Clone, Copy)]
enum Level {
    Item,
    Wave,
    Group,
}

pub struct Races {
    group_size: u32,
    width: u32,
    order: Order,
    /// Those of the other resident groups.
    parked: FastMap<u64, GroupClocks>,
    pages: Vec<Page>,
    page_numbers: FastMap<u64, usize>,
    latest_page: (u64, usize),
    /// The clock of the latest atomic write at each address.
    written: FastMap<u64, u32>,
    site_numbers: FastMap<u64, u32>,
    /// The hash and the stack of each.
    sites: Vec<(u64, Vec<Pc>)>,
}

/// What decides whether an access comes before the running wave's.
struct Order {
    clock: u32,
    /// The running group's number and clocks, and the running wave's number.
    number: Option<u64>,
    group: GroupClocks,
    wave: u32,
    released: FastMap<u64, u32>,
}

impl Races {
    pub fn new(group_size: u64, width: u8) -> Self {
        Self {
            group_size: group_size as u32,
            width: width.into(),
            order: Order {
                clock: 1,
                number: None,
                group: GroupClocks::default(),
                wave: 0,
                released: FastMap::default(),
            },
            parked: FastMap::default(),
            pages: Vec::new(),
            page_numbers: FastMap::default(),
            latest_page: (u64::MAX, 0),
            written: FastMap::default(),
            site_numbers: FastMap::default(),
            sites: Vec::new(),
        }
    }

    /// Everything that follows is done by this wave.
    pub fn switch_to(&mut self, group: u64, wave: usize) {
        let order = &mut self.order;
        order.wave = wave as u32;
        if order.number == Some(group) {
            return;
        }
        if let Some(number) = order.number.replace(group) {
            self.parked.insert(number, std::mem::take(&mut order.group));
        }
        if let Some(clocks) = self.parked.remove(&group) {
            order.group = clocks;
            return;
        }
        let (first, clocks) = ((group as u32).wrapping_mul(self.group_size), &mut order.group);
        (clocks.items, clocks.local, clocks.global) = (first..first.saturating_add(self.group_size), 0, 0);
        for list in [&mut clocks.waves, &mut clocks.fenced, &mut clocks.acquired] {
            list.clear();
            list.resize(self.group_size as usize + MAX_LANES, 0);
        }
    }

    pub fn end_group(&mut self) {
        self.order.number = None;
    }

    pub fn barrier(&mut self, fences: Fences) {
        let (now, group) = (self.order.tick(), &mut self.order.group);
        group.local = if fences.local { now } else { group.local };
        group.global = if fences.global { now } else { group.global };
        share(&mut group.acquired);
    }

    pub fn wave_barrier(&mut self) {
        let (now, first) = (self.order.tick(), (self.order.wave * self.width) as usize);
        self.order.group.waves[self.order.wave as usize] = now;
        share(&mut self.order.group.acquired[first..][..self.width as usize]);
    }

    pub fn fence(&mut self, lanes: LaneMask) {
        let (now, first) = (self.order.tick(), (self.order.wave * self.width) as usize);
        each_lane(lanes, |lane| self.order.group.fenced[first + lane] = now);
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

    /// Records an access, and returns what it races with. A race with a read is preferred, since writes may agree.
    #[inline]
    pub fn touch(&mut self, touch: Touch) -> Option<Conflict> {
        let index = self.order.wave * self.width + touch.lane as u32;
        if touch.atomic.is_some() {
            let seen = self.written.get(&touch.address).copied().unwrap_or(0);
            let acquired = &mut self.order.group.acquired[index as usize];
            *acquired = seen.max(*acquired);
        }
        let (mut address, end, mut conflict) = (touch.address, touch.address + touch.size, None);
        while address < end {
            let (page, offset) = (address / PAGE_BYTES, address % PAGE_BYTES);
            let size = (end - address).min(PAGE_BYTES - offset);
            conflict = conflict.or(self.touch_page(page, offset as usize..(offset + size) as usize, index, touch));
            address += size;
        }
        if let Some(ordering) = touch.atomic.filter(|_| touch.writes) {
            self.release(touch.address, index, ordering);
        }
        conflict
    }

    #[inline(always)]
    fn touch_page(&mut self, number: u64, bytes: Range<usize>, index: u32, touch: Touch) -> Option<Conflict> {
        let Order { clock, group, wave, released, .. } = &mut self.order;
        let page = if touch.is_local {
            if group.pages.len() <= number as usize {
                group.pages.resize_with(number as usize + 1, Page::default);
            }
            &mut group.pages[number as usize]
        } else {
            if self.latest_page.0 != number {
                let index = *self.page_numbers.entry(number).or_insert(self.pages.len());
                self.pages.resize_with(self.pages.len().max(index + 1), Page::default);
                self.latest_page = (number, index);
            }
            &mut self.pages[self.latest_page.1]
        };
        let (items, width, size) = (group.items.clone(), self.width, self.group_size);
        let own = Stamp {
            item: items.start.wrapping_add(index),
            clock: *clock,
            site: touch.site | touch.atomic.map_or(0, |_| ATOMIC),
        };
        let (barrier, acquired) =
            (if touch.is_local { group.local } else { group.global }, group.acquired[index as usize]);
        let (first, wave_barrier) = (items.start.wrapping_add(*wave * width), group.waves[*wave as usize]);
        let is_ordered = |earlier: Stamp| {
            let is_released = || {
                LEVELS.iter().any(|&level| released.get(&level.key(earlier.item, size, width)) > Some(&earlier.clock))
            };
            let is_mate = items.contains(&earlier.item);
            earlier.item == own.item
                || if is_mate { earlier.clock < barrier } else { touch.is_local }
                || (is_mate && earlier.item.wrapping_sub(first) < width && earlier.clock < wave_barrier)
                || (earlier.clock < acquired && (earlier.site & ATOMIC != 0 || is_released()))
        };
        let mut conflict = None;
        for cell in page.cells(bytes) {
            let mut against = |shelf: Shelf, wrote: bool| {
                let earlier = page
                    .get(shelf, cell)
                    .filter(|earlier| earlier.site & own.site & ATOMIC == 0 && !is_ordered(*earlier));
                if let (None, Some(Stamp { item, site, .. })) = (conflict, earlier) {
                    conflict = Some(Conflict { item, site: site & !ATOMIC, wrote, was_atomic: site & ATOMIC != 0 });
                }
            };
            if touch.writes {
                against(Shelf::Read, false);
                against(Shelf::OtherRead, false);
            }
            against(Shelf::Atomic, true);
            against(Shelf::OtherAtomic, true);
            against(Shelf::Write, true);
            let (shelf, other) = match (touch.writes, touch.atomic) {
                (true, None) => (Shelf::Write, None),
                (true, Some(_)) => (Shelf::Atomic, Some(Shelf::OtherAtomic)),
                (false, _) => (Shelf::Read, Some(Shelf::OtherRead)),
            };
            // An access by another group is worth more than one by this, which a barrier may yet order.
            if let Some((other, latest)) = other.and_then(|other| Some((other, page.get(shelf, cell)?)))
                && !is_ordered(latest)
                && (!items.contains(&latest.item) || page.get(other, cell).is_none_or(is_ordered))
            {
                page.set(other, cell, latest);
            }
            page.set(shelf, cell, own);
        }
        conflict
    }

    fn release(&mut self, address: u64, index: u32, ordering: Ordering) {
        let now = self.order.tick();
        let Order { group, wave, released, .. } = &mut self.order;
        let own =
            if matches!(ordering, Ordering::Relaxed | Ordering::Acquire) { group.fenced[index as usize] } else { now };
        for (level, clock) in
            LEVELS.into_iter().zip([own, group.waves[*wave as usize], group.global]).filter(|(_, clock)| *clock > 0)
        {
            let known = released
                .entry(level.key(group.items.start.wrapping_add(index), self.group_size, self.width))
                .or_default();
            *known = clock.max(*known);
        }
        // It has seen its own write. SYCL's reductions count on that, across a barrier for local memory alone.
        group.acquired[index as usize] = now;
        self.written.insert(address, now);
    }
}

const LEVELS: [Level; 3] = [Level::Item, Level::Wave, Level::Group];

impl Level {
    fn key(self, item: u32, group_size: u32, width: u32) -> u64 {
        let first = match self {
            Self::Item => item,
            Self::Wave => item - item % group_size % width,
            Self::Group => item - item % group_size,
        };
        (self as u64) << 32 | u64::from(first)
    }
}

impl Order {
    fn tick(&mut self) -> u32 {
        self.clock = self.clock.saturating_add(1);
        self.clock
    }
}

/// What one has seen, all have.
fn share(acquired: &mut [u32]) {
    acquired.fill(acquired.iter().copied().max().unwrap_or(0));
}
