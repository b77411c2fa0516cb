//! Reading the values, memory and stacks of waves.

use std::ops::Range;

use lanescope_target::{
    Address, Age, Allocation, CallStack, Column, Inspect, Lane, LaneMask, MAX_LANES, Pc, Peek, Register, Space,
    Unavailable, WaveId,
};

use super::Machine;
use super::run::Run;
use crate::memory::private::Piece;
use crate::memory::{Pointee, Variables, offset_within, variable_start};
use crate::schedule::Seat;

/// The most bytes that one read gives for all its lanes.
const MAX_READ: usize = 1 << 30;

impl Inspect for Machine {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        let Some((run, seat)) = self.resident(wave) else { return Column::unavailable(lanes, Unavailable::Exited) };
        let plan = &run.schedule.plan;
        plan.code.read_register(&run.schedule.wave(seat).state, lanes, register)
    }

    /// Global memory can be read with no wave.
    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        if size.saturating_mul(lanes.count()) > MAX_READ {
            return Column::unavailable(lanes, Unavailable::other("too large to read at once"));
        }
        let resident = self.resident(wave);
        let mut words = [0; MAX_LANES];
        if self.peek(wave, lanes, Peek::Memory(space, offsets), size, &mut words) {
            return Column::of_words(size, lanes, |lane| words[lane.index()]);
        }
        let mut column = Column::new(size, lanes);
        for lane in lanes.iter() {
            let address = Address { space, offset: offsets.get(lane.index()).copied().unwrap_or(0) };
            let address = resident.map_or(address.offset, |(run, _)| run.schedule.plan.code.flatten(address));
            if let Err(why) = self.read(resident, lane, address, column.slot(lane)) {
                column.fail(LaneMask::only(lane), why);
            }
        }
        column
    }

    fn peek(&self, wave: WaveId, lanes: LaneMask, at: Peek<'_>, size: usize, words: &mut [u64]) -> bool {
        self.resident(wave).and_then(|(run, seat)| run.peek(seat, lanes, at, size, words)).is_some()
    }

    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>> {
        let stacks = self.resident(wave).into_iter().flat_map(|(run, seat)| {
            let positions = run.schedule.wave(seat).state.paths.positions();
            positions.map(|position| CallStack { lanes: position.lanes, pcs: run.schedule.plan.code.stack(position) })
        });
        Some(stacks.collect())
    }

    fn age(&self, wave: WaveId) -> Option<Age> {
        let (run, seat) = self.resident(wave).filter(|(run, _)| run.record.is_some())?;
        Some(Age { steps: run.schedule.wave(seat).steps, is_looking_back: self.is_looking_back })
    }

    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        let flat = self.flatten(wave, address);
        let plan = || Some(&self.resident(wave?)?.0.schedule.plan);
        let variable = |variables: &Variables, number: usize, space| {
            let (start, size) = (variable_start(flat), variables.get(number)?.as_ref()?.size);
            offset_within(start, size, flat, 1).map(|_| (start, size, space))
        };
        let (start, size, space) = match Pointee::of(flat) {
            Pointee::Code => return None,
            Pointee::Local(number) => variable(&plan()?.locals, number, Space::Shared)?,
            Pointee::Private(number) => variable(&plan()?.code.layout().privates, number, Space::Private)?,
            Pointee::Global => {
                let buffer = self.setting.memory.find(flat)?;
                (buffer.bytes.address(), buffer.bytes.size(), Space::Global)
            }
        };
        Some(Allocation { start: address.plus(start.wrapping_sub(flat)), size, space })
    }
}

impl Machine {
    pub(super) fn flatten(&self, wave: Option<WaveId>, address: Address) -> u64 {
        wave.and_then(|wave| self.resident(wave))
            .map_or(address.offset, |(run, _)| run.schedule.plan.code.flatten(address))
    }

    #[inline]
    pub(super) fn resident(&self, wave: WaveId) -> Option<(&Run, Seat)> {
        self.find(wave).map(|(run, seat)| (&self.runs[run], seat))
    }

    pub(super) fn read(
        &self,
        resident: Option<(&Run, Seat)>,
        lane: Lane,
        address: u64,
        bytes: &mut [u8],
    ) -> Result<(), Unavailable> {
        let (size, outside) = (bytes.len() as u64, || Unavailable::Memory(address));
        match Pointee::of(address) {
            Pointee::Global => {
                let buffer = self.setting.memory.find(address).ok_or_else(outside)?;
                let offset =
                    offset_within(buffer.bytes.address(), buffer.bytes.size(), address, size).ok_or_else(outside)?;
                buffer.bytes.read(offset, bytes);
            }
            Pointee::Code => {
                let code =
                    self.modules_at(Pc(address)).and_then(|modules| modules.code_at(Pc(address))?.get(..bytes.len()));
                bytes.copy_from_slice(code.ok_or_else(outside)?);
            }
            Pointee::Local(number) => {
                let (run, seat) = resident.ok_or_else(outside)?;
                bytes.copy_from_slice(&run.schedule.groups[seat.group].local[run.local_range(number, address, size)?]);
            }
            Pointee::Private(number) => {
                let (run, seat) = resident.ok_or_else(outside)?;
                let (first, offset) = run.private_place(seat, lane, number, address, size)?;
                let state = &run.schedule.wave(seat).state;
                if !state.written[number].contains(lane) {
                    return Err(Unavailable::Unwritten);
                }
                for (offset, byte) in (offset..).zip(bytes) {
                    *byte = Piece::new(first, offset, 1).read(&state.columns, lane.index()) as u8;
                }
            }
        }
        Ok(())
    }
}

/// Where the variable is, and the offset in it of `size` bytes at `address`.
pub(super) fn locate(variables: &Variables, number: usize, address: u64, size: u64) -> Result<(u32, u64), Unavailable> {
    let variable = variables.get(number).and_then(Option::as_ref);
    let place =
        variable.and_then(|found| Some((found.at, offset_within(variable_start(address), found.size, address, size)?)));
    place.ok_or(Unavailable::Memory(address))
}

impl Run {
    /// The part of a group's local memory that an access covers.
    pub(super) fn local_range(&self, number: usize, address: u64, size: u64) -> Result<Range<usize>, Unavailable> {
        let (at, offset) = locate(&self.schedule.plan.locals, number, address, size)?;
        let start = at as usize + offset as usize;
        Ok(start..start + size as usize)
    }

    /// The first column of a private variable that the lane has, and the offset of an access to it.
    pub(super) fn private_place(
        &self,
        seat: Seat,
        lane: Lane,
        number: usize,
        address: u64,
        size: u64,
    ) -> Result<(u32, u64), Unavailable> {
        let code = &self.schedule.plan.code;
        let position = self.schedule.wave(seat).state.paths.position_of(lane).ok_or(Unavailable::Exited)?;
        let place = locate(&code.layout().privates, number, address, size)?;
        if code.holds_variable(number, position) {
            Ok(place)
        } else {
            Err(Unavailable::other("the lane is not in that variable's function"))
        }
    }
}
