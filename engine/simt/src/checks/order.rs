//! Which accesses come before the running wave's: by barriers, and by a release that the later one has acquired.
//!
//! One clock times everything. The atomic writes to one location form a chain, and a work-item knows how far it has
//! seen some chains, in place of a vector with an entry for every other. Where a list grows too long its oldest
//! entries are merged in a way that orders more, which can hide a race and never invents one.

use std::ops::Range;
use std::sync::atomic::Ordering;

use lanescope_target::{LaneMask, MAX_LANES};

use super::FastMap;
use super::stamps::Stamp;
use crate::columns::each_lane;

/// How many chains a work-item tells apart, and how many releases are kept of each work-item, wave and group.
const REMEMBERED: usize = 8;

/// Stands for every chain.
const ANY: u32 = 0;

/// The spaces that a barrier orders.
#[derive(Clone, Copy)]
pub struct Fences {
    pub local: bool,
    pub global: bool,
}

impl Fences {
    pub const ALL: Self = Self { local: true, global: true };
}

/// An address in global memory, or an offset in the running group's.
#[derive(Clone, Copy)]
pub struct Location {
    pub is_local: bool,
    pub address: u64,
}

fn acquires(ordering: Ordering) -> bool {
    !matches!(ordering, Ordering::Relaxed | Ordering::Release)
}

fn releases(ordering: Ordering) -> bool {
    !matches!(ordering, Ordering::Relaxed | Ordering::Acquire)
}

/// The clocks up to which chains have been seen.
#[derive(Clone, Copy, Default)]
struct Seen {
    /// Holds for every chain.
    floor: u32,
    /// The latest of all.
    latest: u32,
    chains: [(u32, u32); REMEMBERED],
}

impl Seen {
    fn of(&self, chain: u32) -> u32 {
        let known = self.chains.iter().find(|(known, _)| *known == chain);
        if chain == ANY { self.latest } else { known.map_or(0, |&(_, clock)| clock).max(self.floor) }
    }

    fn add(&mut self, chain: u32, clock: u32) {
        self.latest = self.latest.max(clock);
        if let Some((_, known)) = self.chains.iter_mut().find(|(known, _)| *known == chain) {
            *known = clock.max(*known);
        } else if let Some(oldest) = self.chains.iter_mut().min_by_key(|(_, clock)| *clock) {
            let (_, merged) = if oldest.1 < clock { std::mem::replace(oldest, (chain, clock)) } else { (chain, clock) };
            self.floor = self.floor.max(merged);
        }
    }

    fn join(&mut self, other: &Self) {
        if other.latest != 0 {
            self.floor = self.floor.max(other.floor);
            other.chains.iter().filter(|(_, clock)| *clock != 0).for_each(|&(chain, clock)| self.add(chain, clock));
        }
    }
}

struct Chain {
    number: u32,
    /// Of its latest write.
    clock: u32,
    /// What those who released into it had acquired.
    carried: Seen,
}

/// Whoever has acquired `chain` up to `at` comes after the accesses before `covers`.
#[derive(Clone, Copy)]
struct Release {
    chain: u32,
    at: u32,
    covers: u32,
}

#[derive(Clone, Copy, Default)]
struct Item {
    /// The clock of its latest releasing fence.
    fenced: u32,
    acquired: Seen,
    /// What its next acquiring fence makes its own. It includes `acquired`.
    observed: Seen,
}

#[derive(Clone, Copy, Default)]
struct WaveClocks {
    /// Of its latest barrier of its own.
    barrier: u32,
    has_unfenced_writes: bool,
}

#[derive(Default)]
pub struct GroupClocks {
    items: Range<u32>,
    /// Of its latest barrier for each space.
    local: u32,
    global: u32,
    waves: Vec<WaveClocks>,
    /// Empty until it has used a fence or an atomic.
    members: Vec<Item>,
    /// Whether a member has observed something since the last barrier.
    has_news: bool,
    chains: FastMap<u64, Chain>,
}

/// Whose earlier accesses a release covers.
#[derive(Clone, Copy)]
enum Level {
    Item,
    Wave,
    Group,
}

const LEVELS: [Level; 3] = [Level::Item, Level::Wave, Level::Group];

pub struct Order {
    group_size: u32,
    width: u32,
    clock: u32,
    /// The running group's clocks, and the running wave's number.
    pub group: GroupClocks,
    pub wave: u32,
    chains: FastMap<u64, Chain>,
    released: FastMap<u64, Vec<Release>>,
}

impl Order {
    pub fn new(group_size: u32, width: u32) -> Self {
        let (chains, released) = Default::default();
        Self { group_size, width, clock: 1, group: GroupClocks::default(), wave: 0, chains, released }
    }

    /// Whether the clock could run out within a turn.
    pub fn is_spent(&self) -> bool {
        self.clock > u32::MAX - (1 << 24)
    }

    pub fn start_group(&mut self, number: u64) {
        let (first, group) = ((number as u32).wrapping_mul(self.group_size), &mut self.group);
        (group.items, group.local, group.global) = (first..first.saturating_add(self.group_size), 0, 0);
        group.waves.clear();
        group.waves.resize(self.group_size.div_ceil(self.width) as usize, WaveClocks::default());
        group.members.clear();
        group.chains.clear();
    }

    #[inline]
    fn index(&self, lane: usize) -> usize {
        (self.wave * self.width) as usize + lane
    }

    /// For an access that a lane of the running wave makes now.
    #[inline]
    pub fn stamp(&self, lane: usize, site: u32) -> Stamp {
        Stamp { item: self.group.items.start.wrapping_add(self.index(lane) as u32), clock: self.clock, site }
    }

    #[inline]
    pub fn is_mate(&self, stamp: Stamp) -> bool {
        self.group.items.contains(&stamp.item)
    }

    /// Whether nothing orders the accesses of other groups before the running one's.
    #[inline]
    pub fn is_isolated(&self) -> bool {
        self.group.members.is_empty()
    }

    pub fn has_unfenced_writes(&self) -> bool {
        self.group.waves[self.wave as usize].has_unfenced_writes
    }

    #[inline]
    pub fn note_global_write(&mut self) {
        self.group.waves[self.wave as usize].has_unfenced_writes = true;
    }

    /// Whether an earlier access to a location comes before this lane's. Local stamps outlive their group.
    #[inline(always)]
    pub fn precedes(&self, earlier: Stamp, lane: usize, location: Location) -> bool {
        let (group, own) = (&self.group, self.stamp(lane, 0).item);
        let is_plainly_before = if self.is_mate(earlier) {
            earlier.item == own
                || earlier.clock < if location.is_local { group.local } else { group.global }
                || earlier.item.wrapping_sub(own.wrapping_sub(lane as u32)) < self.width
                    && earlier.clock < group.waves[self.wave as usize].barrier
        } else {
            location.is_local
        };
        is_plainly_before
            || group.members.get(self.index(lane)).is_some_and(|item| self.has_seen(item, earlier, location))
    }

    fn has_seen(&self, item: &Item, earlier: Stamp, location: Location) -> bool {
        let is_acquired = |release: &Release| {
            release.covers > earlier.clock && item.acquired.of(release.chain) >= release.at.max(earlier.clock + 1)
        };
        // A fence releases what came before an atomic write. Taking that write with it lets the last to count reset the counter.
        let chains = if location.is_local { &self.group.chains } else { &self.chains };
        let is_its_own = |release: &Release| {
            chains.get(&location.address).is_some_and(|chain| chain.number == release.chain)
                && item.acquired.of(release.chain) > earlier.clock
        };
        let releases = |level| self.released.get(&self.key(level, earlier.item)).into_iter().flatten();
        item.acquired.latest > earlier.clock
            && (LEVELS.into_iter().flat_map(releases).any(is_acquired)
                || earlier.is_atomic() && releases(Level::Item).any(is_its_own))
    }

    fn key(&self, level: Level, item: u32) -> u64 {
        let first = match level {
            Level::Item => item,
            Level::Wave => item - item % self.group_size % self.width,
            Level::Group => item - item % self.group_size,
        };
        (level as u64) << 32 | u64::from(first)
    }

    fn tick(&mut self) -> u32 {
        self.clock = self.clock.saturating_add(1);
        self.clock
    }

    fn enrol_members(&mut self) {
        self.group.members.resize(self.group_size as usize + MAX_LANES, Item::default());
    }

    /// A barrier is also a fence both ways, whichever spaces it names: SYCL's reductions count on that.
    pub fn barrier(&mut self, fences: Fences) {
        let (now, group) = (self.tick(), &mut self.group);
        group.local = if fences.local { now } else { group.local };
        group.global = if fences.global { now } else { group.global };
        if std::mem::take(&mut group.has_news) {
            share(&mut group.members);
        }
    }

    pub fn wave_barrier(&mut self) {
        let (now, first) = (self.tick(), self.index(0));
        self.group.waves[self.wave as usize].barrier = now;
        if let Some(members) = self.group.members.get_mut(first..first + self.width as usize)
            && self.group.has_news
        {
            share(members);
        }
    }

    pub fn fence(&mut self, lanes: LaneMask, ordering: Ordering) {
        self.enrol_members();
        let (now, first) = (self.tick(), self.index(0));
        self.group.waves[self.wave as usize].has_unfenced_writes &= !releases(ordering);
        each_lane(lanes, |lane| {
            let item = &mut self.group.members[first + lane];
            if releases(ordering) {
                item.fenced = now;
            }
            if acquires(ordering) {
                item.acquired = item.observed;
            }
        });
    }

    /// The part of an atomic access that reads.
    pub fn read(&mut self, lane: usize, location: Location, ordering: Ordering) {
        self.enrol_members();
        let (index, GroupClocks { members, chains, has_news, .. }) = (self.index(lane), &mut self.group);
        let Some(chain) = if location.is_local { &*chains } else { &self.chains }.get(&location.address) else {
            return;
        };
        let Item { acquired, observed, .. } = &mut members[index];
        for seen in [observed, acquired].into_iter().take(1 + usize::from(acquires(ordering))) {
            seen.add(chain.number, chain.clock);
            seen.join(&chain.carried);
        }
        *has_news = true;
    }

    /// The part that writes, after [`Order::read`].
    pub fn write(&mut self, lane: usize, location: Location, ordering: Ordering) {
        let (now, index) = (self.tick(), self.index(lane));
        let keys = LEVELS.map(|level| self.key(level, self.stamp(lane, 0).item));
        let GroupClocks { members, chains, waves, global, has_news, .. } = &mut self.group;
        let (item, chains) = (&mut members[index], if location.is_local { chains } else { &mut self.chains });
        let new = || Chain { number: now, clock: now, carried: Seen::default() };
        let chain = chains.entry(location.address).or_insert_with(new);
        let covered = [if releases(ordering) { now } else { item.fenced }, waves[self.wave as usize].barrier, *global];
        for (key, covers) in keys.into_iter().zip(covered).filter(|(_, covers)| *covers > 0) {
            remember(self.released.entry(key).or_default(), Release { chain: chain.number, at: now, covers });
        }
        if covered != [0; 3] {
            chain.carried.join(&item.acquired);
        }
        (chain.clock, *has_news) = (now, true);
        item.observed.add(chain.number, now);
    }
}

fn remember(releases: &mut Vec<Release>, new: Release) {
    if releases.iter().any(|old| (old.chain, old.covers) == (new.chain, new.covers)) {
        return;
    }
    if releases.len() == REMEMBERED {
        let (oldest, next) = (releases.remove(0), &mut releases[0]);
        (next.chain, next.at) = (if oldest.chain == next.chain { next.chain } else { ANY }, oldest.at);
    }
    releases.push(new);
}

/// What one has observed, all have acquired.
fn share(members: &mut [Item]) {
    let mut all = Seen::default();
    members.iter().for_each(|item| all.join(&item.observed));
    members.iter_mut().for_each(|item| (item.acquired, item.observed) = (all, all));
}
