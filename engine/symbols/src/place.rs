//! Where a value is, in one lane and in many.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use lanescope_target::{
    Address, Allocation, CallStack, Column, Inspect, Lane, LaneMask, Register, Space, Unavailable, WaveId,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Memory(Address),
    /// A register as [`Inspect::read_register`] gives it. What a caller's frame saved is `Memory` instead.
    Register {
        register: Register,
        offset: usize,
    },
    /// A value that is stored nowhere, little-endian. It may be longer than its type.
    Bytes(Arc<[u8]>),
    /// The parts of the value, lowest first. No part is itself in pieces.
    Pieces(Arc<[Piece]>),
    Unavailable(Unavailable),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub place: Place,
    /// How far into `place` the part starts.
    pub bit_offset: u64,
    pub bits: u64,
}

/// A place for each lane that was asked about. The vectors are indexed by lane.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Places {
    /// Fit to pass to [`Inspect::read_memory`].
    Memory {
        space: Space,
        offsets: Vec<u64>,
    },
    Same(Place),
    Each(Vec<Place>),
}

impl Place {
    /// The place that starts `bytes` further on.
    pub(crate) fn plus(self, bytes: u64) -> Self {
        match self {
            Self::Memory(address) => Self::Memory(address.plus(bytes)),
            Self::Register { register, offset } => {
                Self::Register { register, offset: offset.saturating_add(bytes as usize) }
            }
            Self::Bytes(all) => Self::Bytes(all.get(bytes as usize..).unwrap_or_default().into()),
            Self::Pieces(_) if bytes != 0 => Self::Unavailable(Unavailable::OptimizedOut),
            other => other,
        }
    }

    /// Reads the `size` bytes that start `offset` bytes into the value.
    pub fn read(
        &self,
        state: &dyn Inspect,
        wave: WaveId,
        lane: Lane,
        offset: u64,
        size: usize,
    ) -> Result<Vec<u8>, Unavailable> {
        match self {
            Self::Memory(address) => state.read_bytes(wave, lane, address.plus(offset), size),
            Self::Register { register, offset: start } => {
                let column = state.read_register(wave, LaneMask::only(lane), *register);
                part(column.get(lane)?, offset.saturating_add(*start as u64), size).map(<[u8]>::to_vec)
            }
            Self::Bytes(bytes) => part(bytes, offset, size).map(<[u8]>::to_vec),
            Self::Pieces(pieces) => read_pieces(pieces, state, wave, lane, offset, size),
            Self::Unavailable(why) => Err(why.clone()),
        }
    }
}

fn part(bytes: &[u8], offset: u64, size: usize) -> Result<&[u8], Unavailable> {
    bytes.get(offset as usize..).and_then(|rest| rest.get(..size)).ok_or(Unavailable::OptimizedOut)
}

fn read_pieces(
    pieces: &[Piece],
    state: &dyn Inspect,
    wave: WaveId,
    lane: Lane,
    offset: u64,
    size: usize,
) -> Result<Vec<u8>, Unavailable> {
    let wanted = offset.saturating_mul(8)..offset.saturating_add(size as u64).saturating_mul(8);
    if pieces.iter().fold(0_u64, |sum, piece| sum.saturating_add(piece.bits)) < wanted.end {
        return Err(Unavailable::OptimizedOut);
    }
    let mut value = vec![0; size];
    let mut start = 0_u64;
    for piece in pieces {
        let end = start.saturating_add(piece.bits);
        let (from, to) = (start.max(wanted.start), end.min(wanted.end));
        if from < to {
            let first = piece.bit_offset.saturating_add(from - start);
            let bytes = piece.place.read(state, wave, lane, first / 8, (first % 8 + to - from).div_ceil(8) as usize)?;
            for bit in 0..(to - from) as usize {
                let (source, target) = ((first % 8) as usize + bit, (from - wanted.start) as usize + bit);
                value[target / 8] |= (bytes[source / 8] >> (source % 8) & 1) << (target % 8);
            }
        }
        start = end;
    }
    Ok(value)
}

impl Places {
    pub fn unavailable(why: Unavailable) -> Self {
        Self::Same(Place::Unavailable(why))
    }

    pub(crate) fn each(lanes: LaneMask, mut place: impl FnMut(Lane) -> Place) -> Self {
        let not_read = Place::Unavailable(Unavailable::other("not read"));
        let all = LaneMask::below(lanes.span()).iter();
        Self::Each(all.map(|lane| if lanes.contains(lane) { place(lane) } else { not_read.clone() }).collect())
    }

    pub fn get(&self, lane: Lane) -> Place {
        let place = match self {
            Self::Memory { space, offsets } => {
                offsets.get(lane.index()).map(|&offset| Place::Memory(Address { space: *space, offset }))
            }
            Self::Same(place) => Some(place.clone()),
            Self::Each(places) => places.get(lane.index()).cloned(),
        };
        place.unwrap_or_else(|| Place::Unavailable(Unavailable::other("not read")))
    }

    /// Reads the `size` bytes that start `offset` bytes into each lane's value. [`Places::Memory`] and each
    /// register take one call to the back end.
    pub fn read(&self, state: &dyn Inspect, wave: WaveId, lanes: LaneMask, offset: u64, size: usize) -> Column {
        match self {
            Self::Memory { space, offsets } => {
                let offsets: Vec<u64> = offsets.iter().map(|start| start.wrapping_add(offset)).collect();
                state.read_memory(wave, lanes, *space, &offsets, size)
            }
            Self::Same(Place::Memory(address)) => {
                state.read_memory(wave, lanes, address.space, &vec![address.plus(offset).offset; lanes.span()], size)
            }
            Self::Same(Place::Register { register, offset: start }) => {
                let whole = state.read_register(wave, lanes, *register);
                collect(lanes, size, |lane| part(whole.get(lane)?, offset.saturating_add(*start as u64), size))
            }
            _ => {
                let state = Batched::new(state, lanes);
                collect(lanes, size, |lane| self.get(lane).read(&state, wave, lane, offset, size))
            }
        }
    }

    /// Reads a register from where a frame has it. A copy of it has `size` bytes.
    pub(crate) fn read_register(&self, state: &dyn Inspect, wave: WaveId, lanes: LaneMask, size: usize) -> Column {
        match self {
            Self::Same(Place::Register { register, offset: 0 }) => state.read_register(wave, lanes, *register),
            _ => self.read(state, wave, lanes, 0, size),
        }
    }
}

fn collect<B: AsRef<[u8]>>(lanes: LaneMask, size: usize, read: impl Fn(Lane) -> Result<B, Unavailable>) -> Column {
    let mut column = Column::new(size, lanes);
    for lane in lanes.iter() {
        match read(lane) {
            Ok(bytes) => column.slot(lane).copy_from_slice(bytes.as_ref()),
            Err(why) => column.fail(LaneMask::only(lane), why),
        }
    }
    column
}

/// Reads each register once for all the lanes, however many of them then ask for it.
struct Batched<'a> {
    state: &'a dyn Inspect,
    lanes: LaneMask,
    registers: RefCell<HashMap<Register, Column>>,
}

impl<'a> Batched<'a> {
    fn new(state: &'a dyn Inspect, lanes: LaneMask) -> Self {
        Self { state, lanes, registers: RefCell::default() }
    }
}

impl Inspect for Batched<'_> {
    fn read_register(&self, wave: WaveId, _: LaneMask, register: Register) -> Column {
        let read = || self.state.read_register(wave, self.lanes, register);
        self.registers.borrow_mut().entry(register).or_insert_with(read).clone()
    }

    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        self.state.read_memory(wave, lanes, space, offsets, size)
    }

    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>> {
        self.state.call_stacks(wave)
    }

    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        self.state.allocation(wave, address)
    }
}
