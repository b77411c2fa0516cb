//! The bus's side of checks, data breakpoints and the journal. None of it runs unless one of them is on.

use std::ops::Range;

use lanescope_target::{FindingKind, Lane, LaneMask, MAX_LANES, Note};

use super::bus::{Home, Reach, Region, by_size};
use super::{Access, Bus, Field, LOCAL_SEGMENT, Pointee, local_address};
use crate::checks::{Conflict, Doubt, Key, Location, Touch};
use crate::columns::{Col, each_lane};
use crate::observer::{Hit, Touched, hash_of};
use crate::wave::{Fault, WaveState};

/// The most bytes of one access that a data breakpoint shows.
const MAX_SHOWN: u64 = 4096;

impl Bus<'_> {
    /// Looks at an access that is within bounds, before it happens.
    #[inline(never)]
    pub(super) fn observe(
        &mut self,
        wave: &WaveState,
        lanes: LaneMask,
        pointer: Col,
        access: Access,
        reach: Reach,
    ) -> Result<(), Fault> {
        if !self.observer.watches.is_empty() {
            self.watch(wave, lanes, wave.columns.column(pointer), access)?;
        }
        let is_private = matches!(reach, Reach::Point(region, _) | Reach::Region(region) if matches!(region.home, Home::Private { .. }));
        if is_private || self.observer.races().is_none() {
            Ok(())
        } else {
            self.check_races(wave, lanes, pointer, access, reach)
        }
    }

    /// Refuses an access to watched memory, or notes it if hits are being collected.
    pub fn watch(&mut self, wave: &WaveState, lanes: LaneMask, addresses: &[u64], access: Access) -> Result<(), Fault> {
        for index in 0..self.observer.watches.len() {
            let (watched, plan) = (&self.observer.watches[index], &self.observer.plan);
            let is_write = access.writes && watched.writes;
            let is_read = watched.reads && (!access.writes || access.atomic.is_some());
            let bytes = |lane: Lane| {
                let start = plan.canonical(addresses[lane.index()]);
                start..start.saturating_add(access.size)
            };
            let seeing =
                if is_write || is_read { lanes & watched.spot.lanes_of(self.observer.running) } else { LaneMask::NONE };
            let lanes: LaneMask = seeing.iter().filter(|&lane| watched.spot.overlaps(&bytes(lane))).collect();
            if lanes.is_empty() {
                continue;
            }
            if self.observer.hits.is_none() {
                return Err(Fault::watched());
            }
            let (id, spot, pc) = (watched.id, watched.spot.bytes.clone(), plan.code.pc(wave.paths.executing().op));
            let spans: Vec<_> = lanes.iter().map(|lane| (lane, bytes(lane))).collect();
            let part = |(lane, span): (Lane, Range<u64>)| {
                let address = span.start.max(spot.start);
                let old = self.bytes(wave, lane.index(), address, (span.end.min(spot.end) - address).min(MAX_SHOWN));
                let is_unassigned = matches!(Pointee::of(address), Pointee::Private(number) if wave.written.get(number).is_some_and(|written| !written.contains(lane)));
                Touched { lane, address, offset: address - spot.start, old: old.collect(), is_unassigned }
            };
            let parts = spans.into_iter().map(part).collect();
            let site = self.observer.site(wave);
            self.observer.hits.get_or_insert_default().push(Hit { id, lanes, is_write, pc, site, parts });
        }
        Ok(())
    }

    fn check_races(
        &mut self,
        wave: &WaveState,
        lanes: LaneMask,
        pointer: Col,
        access: Access,
        reach: Reach,
    ) -> Result<(), Fault> {
        let position = wave.paths.executing();
        let (Some(races), code) = (&mut self.observer.races, &self.observer.plan.code) else { return Ok(()) };
        let site = races.site(position.digest(), || {
            let stack = code.stack(position);
            (hash_of(&stack), stack)
        });
        let unrecorded = match reach {
            Reach::Point(region, _) | Reach::Region(region) if !region.writable => return Ok(()),
            Reach::Point(region, _) | Reach::Region(region)
                if matches!(region.home, Home::Global { .. }) && !access.writes && access.atomic.is_none() =>
            {
                races.skim(lanes, wave.columns.column(pointer), matches!(reach, Reach::Point(..)), access.size, site)
            }
            _ => lanes,
        };
        for lane in unrecorded.iter() {
            let address = wave.columns.get(pointer, lane.index());
            let Some((region, offset)) = self.locate(reach, address).filter(|(region, _)| region.writable) else {
                continue;
            };
            let (is_local, address) = match region.home {
                Home::Global { .. } => (false, address),
                Home::Local { at } => (true, u64::from(at) + offset),
                Home::Private { .. } => continue,
            };
            let Access { size, writes, atomic, .. } = access;
            let touch =
                Touch { lane: lane.index(), location: Location { is_local, address }, size, writes, atomic, site };
            for is_known in [false, true] {
                let Some(conflict) = self.observer.races.as_mut().and_then(|races| races.touch(touch, is_known)) else {
                    break;
                };
                if !(conflict.wrote && self.changes_nothing(wave, lanes, lane, pointer, access)) {
                    self.raise_race(wave, touch, conflict, (region, offset))?;
                }
            }
        }
        Ok(())
    }

    /// Whether a lane writes what is there already, or what a lower lane is about to write.
    fn changes_nothing(&mut self, wave: &WaveState, lanes: LaneMask, lane: Lane, pointer: Col, access: Access) -> bool {
        let Some(value) = access.value else { return false };
        let at = |column, lane: Lane| wave.columns.get(column, lane.index());
        let address = at(pointer, lane);
        match (lanes & LaneMask::below(lane.index())).iter().filter(|&lower| at(pointer, lower) == address).last() {
            Some(lower) => at(value, lower) == at(value, lane),
            None => self
                .bytes(wave, lane.index(), address, access.size)
                .eq(at(value, lane).to_le_bytes().into_iter().take(access.size as usize)),
        }
    }

    #[cold]
    fn raise_race(
        &mut self,
        wave: &WaveState,
        touch: Touch,
        conflict: Conflict,
        (region, offset): (Region, u64),
    ) -> Result<(), Fault> {
        let (place, allocated) = (self.place(region, offset as i64), self.notes(region));
        let (Some(races), plan) = (&self.observer.races, &self.observer.plan) else { return Ok(()) };
        let ((own, _), (other, stack)) = (races.describe_site(touch.site), races.describe_site(conflict.site));
        let (running, size) = (self.observer.running, plan.dispatch.group_size.volume());
        self.observer.tally.raise(Key(own.wrapping_add(*other)), 1, || {
            let (group, index) = (u64::from(conflict.item) / size, u64::from(conflict.item) % size);
            let whom = plan.work_item(group, index).global;
            let between = match (
                group == running.group,
                index / u64::from(plan.width) == wave.first_item / u64::from(plan.width),
            ) {
                (false, _) => "another group",
                (true, false) => "another wave of this group",
                (true, true) => "this wave",
            };
            let word = |writes, atomic| {
                format!("{}{}", if atomic { "atomic " } else { "" }, if writes { "write" } else { "read" })
            };
            let (this, that) = (word(touch.writes, touch.atomic.is_some()), word(conflict.wrote, conflict.was_atomic));
            let description = format!(
                "data race at {place}: nothing orders this {this} and the {that} by work-item {whom}, in {between}"
            );
            let mut fault = Fault::new(LaneMask::only(Lane(touch.lane as u8)), description).of_kind(FindingKind::Race);
            fault.0.notes.push(Note {
                text: format!("The {that} by work-item {whom} is"),
                on_host: false,
                stack: stack.clone(),
            });
            fault.0.notes.extend(allocated);
            fault
        })
    }

    /// Refuses to let a value that was never written do something, such as "decides a branch".
    #[inline]
    pub fn trust(&mut self, wave: &WaveState, lanes: LaneMask, column: Col, deed: &str) -> Result<(), Fault> {
        match wave.columns.doubts().map(|doubts| doubts.about(lanes, column)) {
            Some((lanes, source)) if !lanes.is_empty() => self.distrust(wave, lanes, source, deed),
            _ => Ok(()),
        }
    }

    /// `source` is the address of the variable that the value came from, or 0.
    #[cold]
    pub fn distrust(&mut self, wave: &WaveState, lanes: LaneMask, source: u64, deed: &str) -> Result<(), Fault> {
        let from =
            self.region(source).map(|region| format!("; it comes from the {}", self.name(region))).unwrap_or_default();
        self.observer
            .raise(FindingKind::Uninitialized, wave, lanes, || format!("a value that was never written {deed}{from}"))
    }

    /// Refuses to store a scalar of which no byte was written in global memory. A structure may hold padding that is
    /// spelled as members, so it counts only as a whole.
    pub fn trust_stored(
        &mut self,
        wave: &WaveState,
        lanes: LaneMask,
        pointer: Col,
        fields: &[Field],
        first: Col,
    ) -> Result<(), Fault> {
        let Some(doubts) = wave.columns.doubts() else { return Ok(()) };
        let each = (0..).zip(fields).map(|(index, field)| {
            let size = usize::from(field.size);
            doubts
                .read(lanes, first.plus(index), 0, size)
                .map_or((LaneMask::NONE, 0), |doubt| (doubt.throughout(size), doubt.source))
        });
        let is_vector = fields.iter().all(|field| field.size == fields[0].size);
        let joined = each.reduce(|(a, from), (b, other)| {
            (if is_vector { a | b } else { a & b }, if a.is_empty() { other } else { from })
        });
        joined.map_or(Ok(()), |(doubtful, source)| self.trust_global(wave, doubtful, pointer, source))
    }

    /// Refuses a copy to global memory of which no byte was written.
    pub(super) fn trust_copied(
        &mut self,
        wave: &mut WaveState,
        lanes: LaneMask,
        [to, from]: [Col; 2],
        reach: Reach,
        size: u64,
    ) -> Result<(), Fault> {
        let (mut doubtful, mut source) =
            (wave.columns.select(lanes, to, |address| Pointee::of(address) == Pointee::Global), 0);
        for offset in (0..size).step_by(8) {
            if doubtful.is_empty() {
                return Ok(());
            }
            let field = Field { offset, size: (size - offset).min(8) as u8 };
            self.load_doubt(wave, doubtful, from, reach, field, Col::SCRATCH);
            let doubt =
                wave.columns.doubts().and_then(|doubts| doubts.read(doubtful, Col::SCRATCH, 0, 8)).unwrap_or_default();
            (doubtful, source) = (doubtful & doubt.throughout(field.size.into()), doubt.source);
        }
        self.trust_global(wave, doubtful, to, source)
    }

    /// Refuses the store of a value that is in doubt in some lanes, if they store it in global memory.
    pub fn trust_global(
        &mut self,
        wave: &WaveState,
        doubtful: LaneMask,
        pointer: Col,
        source: u64,
    ) -> Result<(), Fault> {
        let lanes: LaneMask = doubtful
            .iter()
            .filter(|lane| Pointee::of(wave.columns.get(pointer, lane.index())) == Pointee::Global)
            .collect();
        if lanes.is_empty() { Ok(()) } else { self.distrust(wave, lanes, source, "reaches global memory") }
    }

    /// Gives `out` the doubt about the bytes that were loaded into it.
    #[inline(never)]
    pub fn load_doubt(
        &mut self,
        wave: &mut WaveState,
        lanes: LaneMask,
        pointer: Col,
        reach: Reach,
        field: Field,
        out: Col,
    ) {
        let (mut all, size) = (None::<Doubt>, usize::from(field.size));
        self.each_place(wave, lanes, pointer, reach, |bus, wave, lanes, region, offset| {
            let start = (offset + field.offset) as usize;
            let doubt = match region.home {
                Home::Private { at, .. } => {
                    wave.columns.doubts().and_then(|doubts| doubts.read(lanes, Col(at), start, size))
                }
                Home::Local { at } => {
                    let bytes = &bus.unwritten[at as usize + start..][..size];
                    let lanes_at = |byte| if bytes.get(byte) == Some(&true) { lanes } else { LaneMask::NONE };
                    bytes.contains(&true).then(|| Doubt { bytes: std::array::from_fn(lanes_at), source: region.start })
                }
                Home::Global { .. } => None,
            };
            if let Some(doubt) = doubt {
                let all = all.get_or_insert(doubt);
                all.bytes.iter_mut().zip(doubt.bytes).for_each(|(all, more)| *all |= more);
                all.source = if all.source == doubt.source { all.source } else { 0 };
            }
        });
        wave.columns.doubts_mut().into_iter().for_each(|doubts| doubts.assign(lanes, out, all));
    }

    #[inline(never)]
    pub fn store_doubt(
        &mut self,
        wave: &mut WaveState,
        lanes: LaneMask,
        pointer: Col,
        reach: Reach,
        field: Field,
        input: Col,
    ) {
        let size = usize::from(field.size);
        let doubt = wave.columns.doubts().and_then(|doubts| doubts.read(lanes, input, 0, size));
        self.each_place(wave, lanes, pointer, reach, |bus, wave, lanes, region, offset| {
            let start = (offset + field.offset) as usize;
            match (region.home, wave.columns.doubts_mut()) {
                (Home::Private { at, .. }, Some(doubts)) => doubts.write(lanes, Col(at), start, size, doubt),
                (Home::Local { at }, _) => {
                    let bytes = bus.unwritten[at as usize + start..][..size].iter_mut().enumerate();
                    bytes.for_each(|(byte, unwritten)| {
                        *unwritten = doubt.is_some_and(|doubt| doubt.bytes[byte] & lanes == lanes)
                    });
                }
                _ => {}
            }
        });
    }

    /// Visits the places of an access outside global memory, each with the lanes that go there.
    #[inline(always)]
    fn each_place(
        &mut self,
        wave: &mut WaveState,
        lanes: LaneMask,
        pointer: Col,
        reach: Reach,
        mut visit: impl FnMut(&mut Self, &mut WaveState, LaneMask, Region, u64),
    ) {
        match reach {
            Reach::Region(Region { home: Home::Global { .. }, .. }) => {}
            Reach::Point(region, offset) => visit(self, wave, lanes, region, offset),
            _ => each_lane(lanes, |lane| {
                if let Some((region, offset)) = self.locate(reach, wave.columns.get(pointer, lane)) {
                    visit(self, wave, LaneMask::only(Lane(lane as u8)), region, offset);
                }
            }),
        }
    }

    /// Notes what a store is about to replace in global memory.
    #[inline(never)]
    pub(super) fn journal_store(
        &mut self,
        wave: &WaveState,
        lanes: LaneMask,
        pointer: Col,
        reach: Reach,
        field: Field,
        input: Col,
    ) {
        let (addresses, values) = (wave.columns.column(pointer), wave.columns.column(input));
        if let Reach::Point(region, _) | Reach::Region(region) = reach {
            let site = self.observer.site(wave);
            let (Home::Global { index }, Some(journal)) = (region.home, &mut self.observer.journal) else { return };
            let (bytes, writer) = (self.global.buffer(index).bytes.view(), Some((self.observer.running, site)));
            let (size, origin) = (usize::from(field.size), region.start.wrapping_sub(field.offset));
            let mut olds = [0; MAX_LANES];
            by_size!(
                size,
                each_lane(lanes, |lane| olds[lane] = bytes.load(addresses[lane].wrapping_sub(origin), size))
            );
            let first = lanes.lowest().map_or(0, Lane::index);
            return journal.record(writer, lanes, field, [&addresses[first..], &olds[first..], &values[first..]]);
        }
        for lane in lanes.iter() {
            if let Some(region) = self.region(addresses[lane.index()]) {
                self.journal_store(wave, LaneMask::only(lane), pointer, Reach::Region(region), field, input);
            }
        }
    }
}

/// The address by which watches and origins know a byte of a group's local memory.
pub fn in_segment(offset: u64) -> u64 {
    local_address(LOCAL_SEGMENT) + offset
}
