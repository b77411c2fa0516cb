//! Reads and computes for many lanes at once.

use lanescope_symbols::{Place, Places};
use lanescope_target::{Address, Column, Inspect, Lane, LaneMask, Space, Unavailable, Wave};

use super::places::{narrow, shift};
use crate::types::{Layout, Step, Window};

pub type Outcome<T> = Result<T, Unavailable>;

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub state: &'a dyn Inspect,
    pub wave: &'a Wave,
    pub lanes: LaneMask,
}

pub fn address_of(place: &Place) -> Outcome<Address> {
    match place {
        Place::Memory(address) => Ok(*address),
        Place::Unavailable(why) => Err(why.clone()),
        _ => Err(Unavailable::other("not in memory, so it has no address")),
    }
}

impl Batch<'_> {
    pub fn only(self, lanes: LaneMask) -> Self {
        Self { lanes: self.lanes & lanes, ..self }
    }

    /// `fill` gets zeroed bytes.
    pub fn column(self, size: usize, mut fill: impl FnMut(Lane, &mut [u8]) -> Outcome<()>) -> Column {
        let mut column = Column::new(size, self.lanes);
        for lane in self.lanes.iter() {
            if let Err(why) = fill(lane, column.slot(lane)) {
                column.fail(LaneMask::only(lane), why);
            }
        }
        column
    }

    pub fn places(self, place: impl Fn(Lane) -> Outcome<Place>) -> Places {
        let mut places = vec![Place::Unavailable(Unavailable::OptimizedOut); self.lanes.span()];
        for lane in self.lanes.iter() {
            places[lane.index()] = place(lane).unwrap_or_else(Place::Unavailable);
        }
        Places::Each(places)
    }

    /// One call for each address space or register among the places, which is nearly always one in all.
    pub fn read(self, places: &Places, offset: u64, size: usize) -> Column {
        let (state, wave) = (self.state, self.wave.id);
        match places {
            _ if self.lanes.is_empty() => Column::new(size, self.lanes),
            Places::Memory { .. } => places.read(state, wave, self.lanes, offset, size),
            Places::Same(Place::Bytes(bytes)) => self.column(size, |_, slot| copy_part(bytes, offset, slot)),
            Places::Same(place) => Places::Same(narrow(place, offset, size)).read(state, wave, self.lanes, 0, size),
            Places::Each(_) => self.read_each(|lane| narrow(&places.get(lane), offset, size), size),
        }
    }

    fn read_each(self, place: impl Fn(Lane) -> Place, size: usize) -> Column {
        let (state, wave) = (self.state, self.wave.id);
        let (mut spaces, mut registers) = (Vec::new(), Vec::new());
        let mut offsets = vec![0; self.lanes.span()];
        for lane in self.lanes.iter() {
            match place(lane) {
                Place::Memory(address) => {
                    offsets[lane.index()] = address.offset;
                    join(&mut spaces, address.space, lane);
                }
                Place::Register { register, .. } => join(&mut registers, register, lane),
                _ => {}
            }
        }
        if let [(space, lanes)] = spaces[..]
            && lanes == self.lanes
        {
            return state.read_memory(wave, lanes, space, &offsets, size);
        }
        let memory =
            spaces.iter().map(|&(space, lanes)| (lanes, state.read_memory(wave, lanes, space, &offsets, size)));
        let registers = registers.iter().map(|&(register, lanes)| (lanes, state.read_register(wave, lanes, register)));
        let columns: Vec<(LaneMask, Column)> = memory.chain(registers).collect();
        self.column(size, |lane, slot| match (columns.iter().find(|(lanes, _)| lanes.contains(lane)), place(lane)) {
            (Some((_, column)), Place::Register { offset, .. }) => copy_part(column.get(lane)?, offset as u64, slot),
            (Some((_, column)), _) => copy_part(column.get(lane)?, 0, slot),
            (None, place) => copy_part(&place.read(state, wave, lane, 0, size)?, 0, slot),
        })
    }

    /// Where the pointers in `pointers` point.
    pub fn follow(self, pointers: &Column, space: Space) -> Places {
        self.places(|lane| Ok(Place::Memory(Address { space, offset: pointers.word(lane)? })))
    }

    pub fn step(self, places: Places, step: Step) -> Places {
        match (step, places) {
            (Step::Offset(0), places) => places,
            (Step::Offset(offset), Places::Same(place)) => Places::Same(shift(&place, offset)),
            (Step::Offset(offset), places) => self.places(|lane| Ok(shift(&places.get(lane), offset))),
            (Step::VirtualBase { below_vtable }, places) => {
                let vtables = self.follow(&self.read(&places, 0, 8), Space::Generic);
                let offsets = self.read(&vtables, below_vtable.wrapping_neg(), 8);
                self.places(|lane| Ok(shift(&places.get(lane), offsets.word(lane)?)))
            }
            (Step::Unknown, _) => Places::unavailable(Unavailable::other("the base class cannot be located")),
        }
    }

    /// The windows of the containers at `places`, by lane.
    pub fn windows<'l>(self, places: &Places, layout: &'l Layout) -> impl Fn(Lane) -> Outcome<Window> + use<'l> {
        let elsewhere = layout.header.map(|offset| self.follow(&self.read(places, offset, 8), Space::Generic));
        let start = layout.header_start();
        let headers = self.read(elsewhere.as_ref().unwrap_or(places), start as u64, layout.header_size() - start);
        let element_size = layout.data.target.size();
        let places = places.clone();
        move |lane| {
            let own = address_of(&places.get(lane)).ok().map(|address| address.offset);
            layout.window(headers.get(lane)?, own, element_size.ok_or_else(unknown_size)?)
        }
    }
}

pub fn unknown_size() -> Unavailable {
    Unavailable::other("the size of its elements is unknown")
}

/// Fills `slot` from `offset` on.
pub fn copy_part(bytes: &[u8], offset: u64, slot: &mut [u8]) -> Outcome<()> {
    let part = bytes.get(offset as usize..).and_then(|rest| rest.get(..slot.len()));
    slot.copy_from_slice(part.ok_or(Unavailable::OptimizedOut)?);
    Ok(())
}

fn join<K: PartialEq>(groups: &mut Vec<(K, LaneMask)>, key: K, lane: Lane) {
    match groups.iter_mut().find(|group| group.0 == key) {
        Some(group) => group.1 |= LaneMask::only(lane),
        None => groups.push((key, LaneMask::only(lane))),
    }
}
