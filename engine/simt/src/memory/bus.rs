//! A wave's accesses to memory. Each passes [`Bus::admit`], for all its lanes, before it has any effect.

use std::sync::atomic::Ordering;

use lanescope_target::{Lane, LaneMask, Note};

use super::private::Piece;
use super::{GlobalCache, LOCAL_SEGMENT, Pointee, Variable, offset_within, variable_start, word_from, word_into};
use crate::columns::{Col, each_lane};
use crate::observer::Observer;
use crate::wave::{Fault, WaveState};

/// Runs a loop over lanes with `$size` as a constant, for the common sizes.
macro_rules! by_size {
    ($size:ident, $run:expr) => {
        match $size {
            4 => {
                let $size = 4;
                $run
            }
            8 => {
                let $size = 8;
                $run
            }
            _ => $run,
        }
    };
}

pub(crate) use by_size;

/// One scalar of a value in memory.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: u64,
    /// 1 to 8.
    pub size: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub(super) writes: bool,
    pub(super) size: u64,
    /// The address bits that must be clear.
    misaligned: u64,
    pub(super) atomic: Option<Ordering>,
    /// The column that is written, if there is just one.
    pub(super) value: Option<Col>,
}

impl Access {
    pub const fn read(size: u64) -> Self {
        Self { writes: false, size, misaligned: 0, atomic: None, value: None }
    }

    pub const fn write(size: u64) -> Self {
        Self { writes: true, ..Self::read(size) }
    }

    pub const fn atomic(self, ordering: Ordering) -> Self {
        Self { atomic: Some(ordering), ..self }
    }

    /// Writes of one value do not race with each other.
    pub const fn of(self, value: Col) -> Self {
        Self { value: Some(value), ..self }
    }

    pub const fn aligned(self, alignment: u64) -> Self {
        Self { misaligned: if alignment.is_power_of_two() { alignment - 1 } else { 0 }, ..self }
    }
}

/// An allocation or a variable.
#[derive(Clone, Copy)]
pub struct Region {
    pub(super) start: u64,
    size: u64,
    pub(super) writable: bool,
    pub(super) home: Home,
}

#[derive(Clone, Copy)]
pub(super) enum Home {
    Global { index: usize },
    Local { at: u32 },
    Private { number: u32, at: u32 },
}

/// Where the lanes of an admitted access go.
#[derive(Clone, Copy)]
pub enum Reach {
    /// All to one address, at this offset.
    Point(Region, u64),
    Region(Region),
    Scattered,
}

impl Reach {
    #[inline]
    fn may_be_global(self) -> bool {
        match self {
            Self::Point(region, _) | Self::Region(region) => matches!(region.home, Home::Global { .. }),
            Self::Scattered => true,
        }
    }
}

pub struct Bus<'a> {
    pub global: &'a mut GlobalCache,
    pub local: &'a mut [u8],
    /// For each byte of `local`, while that is checked.
    pub unwritten: &'a mut [bool],
    pub observer: &'a mut Observer,
    /// Whether the observer looks at accesses before they happen.
    pub is_observed: bool,
    pub locals: &'a [Option<Variable>],
    pub privates: &'a [Option<Variable>],
}

impl Bus<'_> {
    /// Checks an access by `lanes`, at the addresses in the column `pointer`.
    #[inline]
    pub fn admit(&mut self, wave: &WaveState, lanes: LaneMask, pointer: Col, access: Access) -> Result<Reach, Fault> {
        if !self.is_observed {
            return self.check_bounds(wave, lanes, pointer, access);
        }
        self.trust(wave, lanes, pointer, "decides an address")?;
        let reach = self.check_bounds(wave, lanes, pointer, access)?;
        self.observe(wave, lanes, pointer, access, reach).map(|()| reach)
    }

    #[inline]
    fn check_bounds(
        &mut self,
        wave: &WaveState,
        lanes: LaneMask,
        pointer: Col,
        access: Access,
    ) -> Result<Reach, Fault> {
        let first = wave.columns.first(lanes, pointer);
        if let Some(region) = self.region(first)
            && let Some(limit) = region.size.checked_sub(access.size)
            && (region.writable || !access.writes)
        {
            let differing = wave.columns.union(lanes, pointer, |address| address ^ first);
            // Its sign tells whether the offset is negative or above the limit.
            let excess = |address: u64| {
                let offset = address.wrapping_sub(region.start);
                offset | limit.wrapping_sub(offset)
            };
            let outside = if differing == 0 { excess(first) } else { wave.columns.union(lanes, pointer, excess) };
            if outside as i64 >= 0 && (first | differing) & access.misaligned == 0 {
                return Ok(if differing == 0 {
                    Reach::Point(region, first - region.start)
                } else {
                    Reach::Region(region)
                });
            }
        }
        self.admit_each(wave.columns.column(pointer), lanes, access)
    }

    #[inline(never)]
    fn admit_each(&mut self, addresses: &[u64], lanes: LaneMask, access: Access) -> Result<Reach, Fault> {
        let guilty: LaneMask = lanes.iter().filter(|lane| !self.allows(addresses[lane.index()], access)).collect();
        match guilty.lowest() {
            None => Ok(Reach::Scattered),
            Some(lane) => Err(self.refuse(guilty, addresses[lane.index()], access)),
        }
    }

    fn allows(&mut self, address: u64, access: Access) -> bool {
        self.region(address).is_some_and(|region| {
            offset_within(region.start, region.size, address, access.size).is_some()
                && (region.writable || !access.writes)
                && address & access.misaligned == 0
        })
    }

    #[inline(always)]
    pub(super) fn region(&mut self, address: u64) -> Option<Region> {
        let variable = |size, home| Region { start: variable_start(address), size, writable: true, home };
        match Pointee::of(address) {
            Pointee::Private(number) => {
                let &Variable { size, at, .. } = self.privates.get(number)?.as_ref()?;
                Some(variable(size, Home::Private { number: number as u32, at }))
            }
            Pointee::Local(number) => {
                let &Variable { size, at, .. } = self.locals.get(number)?.as_ref()?;
                Some(variable(size, Home::Local { at }))
            }
            Pointee::Global | Pointee::Code => {
                let index = self.global.index_of(address)?;
                let buffer = self.global.buffer(index);
                let (start, size) = (buffer.bytes.address(), buffer.bytes.size());
                Some(Region { start, size, writable: !buffer.read_only, home: Home::Global { index } })
            }
        }
    }

    fn refuse(&mut self, lanes: LaneMask, address: u64, access: Access) -> Fault {
        let (verdict, place, notes) = match self.region(address) {
            None => self.global.memory.explain(address),
            Some(region) => {
                let (place, notes) =
                    (self.place(region, address.wrapping_sub(region.start) as i64), self.notes(region));
                if offset_within(region.start, region.size, address, access.size).is_none() {
                    ("out-of-bounds", place, notes)
                } else if address & access.misaligned != 0 {
                    ("misaligned", format!("{place}; it must be aligned to {} bytes", access.misaligned + 1), notes)
                } else {
                    ("forbidden", format!("{place}, which is read-only"), notes)
                }
            }
        };
        let verb = if access.writes { "write" } else { "read" };
        let unit = if access.size == 1 { "byte" } else { "bytes" };
        let mut fault =
            Fault::new(lanes, format!("{verdict} {verb} of {} {unit} at {address:#x}: {place}", access.size));
        fault.0.notes = notes;
        fault
    }

    pub(super) fn place(&self, region: Region, offset: i64) -> String {
        format!("offset {offset} of the {}-byte {}", region.size, self.name(region))
    }

    pub(super) fn notes(&self, region: Region) -> Vec<Note> {
        if let Home::Global { index } = region.home { self.global.buffer(index).notes() } else { Vec::new() }
    }

    pub(super) fn name(&self, region: Region) -> String {
        let (space, variable) = match (region.home, Pointee::of(region.start)) {
            (Home::Global { index }, _) => return self.global.buffer(index).name(),
            (Home::Private { number, .. }, _) => ("private", &self.privates[number as usize]),
            (Home::Local { .. }, Pointee::Local(number)) => ("local", &self.locals[number]),
            (Home::Local { .. }, _) => ("local", &None),
        };
        match variable.as_ref().filter(|variable| !variable.name.is_empty()) {
            None if Pointee::of(region.start) == Pointee::Local(LOCAL_SEGMENT) => "local memory of the group".into(),
            Some(variable) => format!("{space} variable `{}`", variable.name),
            None => format!("{space} variable at {:#x}", region.start),
        }
    }

    /// Reads one field of an admitted access into `out`.
    #[inline]
    pub fn load(&mut self, wave: &mut WaveState, lanes: LaneMask, pointer: Col, reach: Reach, field: Field, out: Col) {
        self.load_values(wave, lanes, pointer, reach, field, out);
        if wave.columns.doubts().is_some() {
            self.load_doubt(wave, lanes, pointer, reach, field, out);
        }
        if let Some(journal) = self.observer.journal.as_mut().filter(|_| reach.may_be_global()) {
            journal.note_read(wave.columns.digest(lanes, out));
        }
    }

    #[inline]
    fn load_values(
        &mut self,
        wave: &mut WaveState,
        lanes: LaneMask,
        pointer: Col,
        reach: Reach,
        field: Field,
        out: Col,
    ) {
        let size = usize::from(field.size);
        match reach {
            Reach::Point(Region { home: Home::Private { at, .. }, .. }, offset) => {
                Piece::new(at, offset + field.offset, field.size).load(&mut wave.columns, lanes, out);
            }
            Reach::Point(region, offset) => {
                let value = self.read(wave, 0, region, offset + field.offset, field.size);
                wave.columns.fill(lanes, out, value);
            }
            Reach::Region(Region { home: Home::Global { index }, start, .. }) => {
                let (bytes, origin) = (self.global.buffer(index).bytes.view(), start.wrapping_sub(field.offset));
                by_size!(
                    size,
                    wave.columns
                        .map_each(lanes, out, [pointer], |[address]| bytes.load(address.wrapping_sub(origin), size))
                );
            }
            Reach::Region(Region { home: Home::Local { at }, start, .. }) => {
                let bytes = &self.local[at as usize + field.offset as usize..];
                by_size!(
                    size,
                    wave.columns.map_each(lanes, out, [pointer], |[address]| word_from(
                        &bytes[(address - start) as usize..][..size]
                    ))
                );
            }
            _ => each_lane(lanes, |lane| {
                if let Some((region, offset)) = self.locate(reach, wave.columns.get(pointer, lane)) {
                    let value = self.read(wave, lane, region, offset + field.offset, field.size);
                    wave.columns.set(out, lane, value);
                }
            }),
        }
    }

    /// Writes `input` to one field of an admitted access. Where lanes collide, the highest wins.
    #[inline]
    pub fn store(
        &mut self,
        wave: &mut WaveState,
        lanes: LaneMask,
        pointer: Col,
        reach: Reach,
        field: Field,
        input: Col,
    ) {
        if self.observer.journal.is_some() && reach.may_be_global() {
            self.journal_store(wave, lanes, pointer, reach, field, input);
        }
        if wave.columns.doubts().is_some() {
            self.store_doubt(wave, lanes, pointer, reach, field, input);
        }
        let size = usize::from(field.size);
        match reach {
            Reach::Point(Region { home: Home::Private { number, at }, .. }, offset) => {
                Piece::new(at, offset + field.offset, field.size).store(&mut wave.columns, lanes, input);
                wave.written[number as usize] |= lanes;
            }
            Reach::Region(Region { home: Home::Global { index }, start, .. }) => {
                let (bytes, origin) = (self.global.buffer(index).bytes.view(), start.wrapping_sub(field.offset));
                let (addresses, values) = (wave.columns.column(pointer), wave.columns.column(input));
                by_size!(
                    size,
                    each_lane(lanes, |lane| bytes.store(addresses[lane].wrapping_sub(origin), size, values[lane]))
                );
            }
            Reach::Region(Region { home: Home::Local { at }, start, .. }) => {
                let bytes = &mut self.local[at as usize + field.offset as usize..];
                let (addresses, values) = (wave.columns.column(pointer), wave.columns.column(input));
                by_size!(
                    size,
                    each_lane(lanes, |lane| word_into(
                        &mut bytes[(addresses[lane] - start) as usize..][..size],
                        values[lane]
                    ))
                );
            }
            _ => each_lane(lanes, |lane| {
                if let Some((region, offset)) = self.locate(reach, wave.columns.get(pointer, lane)) {
                    let value = wave.columns.get(input, lane);
                    self.write(wave, lane, region, Field { offset: offset + field.offset, ..field }, value);
                }
            }),
        }
    }

    /// One lane's part of an admitted atomic access. Returns the old value.
    pub fn update(
        &mut self,
        wave: &mut WaveState,
        lane: usize,
        address: u64,
        reach: Reach,
        size: u8,
        change: impl Fn(u64) -> u64,
    ) -> u64 {
        let Some((region, offset)) = self.locate(reach, address) else { return 0 };
        if let Home::Global { index } = region.home {
            let old = self.global.buffer(index).bytes.view().update(offset, size.into(), &change);
            let writer = self.observer.journal.is_some().then(|| (self.observer.running, self.observer.site(wave)));
            if let Some(journal) = &mut self.observer.journal {
                journal.note_read(old);
                let (lanes, field) = (LaneMask::only(Lane(lane as u8)), Field { offset: 0, size });
                journal.record(writer, lanes, field, [&[address], &[old], &[change(old)]]);
            }
            return old;
        }
        let old = self.read(wave, lane, region, offset, size);
        self.write(wave, lane, region, Field { offset, size }, change(old));
        old
    }

    /// Checks a copy of `size` bytes between the addresses in two columns.
    pub fn admit_copy(
        &mut self,
        wave: &WaveState,
        lanes: LaneMask,
        [to, from]: [Col; 2],
        size: u64,
    ) -> Result<[Reach; 2], Fault> {
        let source = self.admit(wave, lanes, from, Access::read(size))?;
        Ok([self.admit(wave, lanes, to, Access::write(size))?, source])
    }

    pub fn copy(&mut self, wave: &mut WaveState, lanes: LaneMask, pointers: [Col; 2], size: u64) -> Result<(), Fault> {
        if size == 0 {
            return Ok(());
        }
        let ([to, from], [target, source]) = (pointers, self.admit_copy(wave, lanes, pointers, size)?);
        if wave.columns.doubts().is_some() {
            self.trust_copied(wave, lanes, pointers, source, size)?;
        }
        for offset in (0..size).step_by(8) {
            let field = Field { offset, size: (size - offset).min(8) as u8 };
            self.load(wave, lanes, from, source, field, Col::SCRATCH);
            self.store(wave, lanes, to, target, field, Col::SCRATCH);
        }
        Ok(())
    }

    /// The bytes before the first zero, or the first `limit` of them.
    pub fn string(&mut self, wave: &WaveState, lane: usize, address: u64, limit: usize) -> Option<Vec<u8>> {
        let mut bytes = self.bytes(wave, lane, address, limit as u64).peekable();
        bytes.peek().is_some().then(|| bytes.take_while(|&byte| byte != 0).collect())
    }

    /// As many of `size` bytes as there are.
    pub(super) fn bytes(&mut self, wave: &WaveState, lane: usize, address: u64, size: u64) -> impl Iterator<Item = u8> {
        let (region, bus) = (self.region(address), &*self);
        let offsets = region.into_iter().flat_map(move |region| {
            (address.wrapping_sub(region.start)..region.size).map(move |offset| (region, offset))
        });
        offsets.take(size as usize).map(move |(region, offset)| bus.read(wave, lane, region, offset, 1) as u8)
    }

    /// `None` only if the allocation was freed since the access was admitted.
    #[inline]
    pub(super) fn locate(&mut self, reach: Reach, address: u64) -> Option<(Region, u64)> {
        let region = match reach {
            Reach::Point(region, _) | Reach::Region(region) => region,
            Reach::Scattered => self.region(address)?,
        };
        Some((region, address - region.start))
    }

    #[inline]
    fn read(&self, wave: &WaveState, lane: usize, region: Region, offset: u64, size: u8) -> u64 {
        match region.home {
            Home::Global { index } => self.global.buffer(index).bytes.view().load(offset, size.into()),
            Home::Local { at } => word_from(&self.local[at as usize + offset as usize..][..size.into()]),
            Home::Private { at, .. } => Piece::new(at, offset, size).read(&wave.columns, lane),
        }
    }

    #[inline]
    fn write(&mut self, wave: &mut WaveState, lane: usize, region: Region, Field { offset, size }: Field, value: u64) {
        match region.home {
            Home::Global { index } => self.global.buffer(index).bytes.view().store(offset, size.into(), value),
            Home::Local { at } => word_into(&mut self.local[at as usize + offset as usize..][..size.into()], value),
            Home::Private { number, at } => {
                Piece::new(at, offset, size).write(&mut wave.columns, lane, value);
                wave.written[number as usize] |= LaneMask::only(Lane(lane as u8));
            }
        }
    }
}
