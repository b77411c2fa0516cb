//! Loads, stores and atomics. A lane's stack is private variable 0, and its group's shared memory is one segment.

use lanescope_target::LaneMask;

use super::alu::merge_half;
use super::hostcall;
use super::instruction::{Encoding, Instruction, Operand, PRIVATE_APERTURE, SHARED_APERTURE};
use super::maths::joined;
use super::opcodes::{Atomic, Half, Transfer};
use super::state::Registers;
use super::value::{LANES, Row, Type, blend};
use crate::columns::{Col, each_lane, sign_extend};
use crate::memory::{Access, Bus, Field, LOCAL_SEGMENT, local_address, private_address, word_from, word_into};
use crate::wave::{Fault, WaveState};

/// An instruction may have two addresses.
const POINTERS: [Col; 2] = [Col::SOURCE, Col::DESTINATION];

/// Kernels are given addresses here for the services that the built-in GPU lacks, so that a use can be named.
const ABSENT_APERTURE: u32 = 0x4_0000;
pub const ABSENT_SERVICES: [(&str, &str); 3] = [
    ("hidden_heap_v1", "malloc or new in a kernel"),
    ("hidden_multigrid_sync_arg", "synchronising a whole grid"),
    ("hidden_printf_buffer", "buffered printf; build with -mprintf-kind=hostcall"),
];

pub const fn absent_address(service: usize) -> u64 {
    (ABSENT_APERTURE as u64 + service as u64) << 32
}

#[inline]
pub const fn shared(offset: u32) -> u64 {
    local_address(LOCAL_SEGMENT) ^ offset as u64
}

#[inline]
pub const fn private(offset: u32) -> u64 {
    private_address(0) ^ offset as u64
}

#[inline]
pub const fn generic(address: u64) -> u64 {
    match (address >> 32) as u32 {
        SHARED_APERTURE => shared(address as u32),
        PRIVATE_APERTURE => private(address as u32),
        _ => address,
    }
}

/// One instruction's way to memory.
pub struct Port<'a, 'b> {
    pub registers: &'a mut Registers,
    pub wave: &'a mut WaveState,
    pub bus: &'a mut Bus<'b>,
}

/// Where an admitted access goes. `None` is the wave's own mailbox.
#[derive(Clone, Copy)]
struct Route {
    lanes: LaneMask,
    pointer: Col,
    access: Option<Access>,
}

impl Port<'_, '_> {
    pub fn transfer(&mut self, instruction: &Instruction, transfer: Transfer) -> Result<(), Fault> {
        let lanes = LaneMask(self.registers.exec().into());
        let Instruction { destination, sources: [_, first, second, _], .. } = *instruction;
        match transfer {
            Transfer::Load { size, signed, .. } if instruction.encoding == Encoding::ScalarMemory => {
                self.load_scalars(instruction, size, signed)?;
            }
            _ if lanes.is_empty() => {}
            Transfer::Load { size, signed, half, stride } => {
                let routes = self.admit_both(instruction, lanes, stride, Access::read(size.into()))?;
                for (index, route) in (0..).zip(routes.into_iter().flatten()) {
                    self.load(route, destination.plus(index * u16::from(size) / 4), size, signed, half);
                }
            }
            Transfer::Store { size, half, stride } => {
                let routes = self.admit_both(instruction, lanes, stride, Access::write(size.into()))?;
                for (route, data) in routes.into_iter().flatten().zip([first, second]) {
                    self.store(route, data, size, half);
                }
            }
            Transfer::Atomic(atomic) => {
                let access = Access::write(atomic.size.into()).aligned(atomic.size.into());
                self.address(instruction, instruction.immediate, POINTERS[0]);
                let route = self.admit(lanes, POINTERS[0], access)?;
                self.update(route, instruction, atomic);
            }
        }
        Ok(())
    }

    /// Puts each lane's address on the bus in a column.
    #[inline]
    fn address(&mut self, instruction: &Instruction, offset: i32, pointer: Col) {
        let ([each, _, _, base], registers) = (instruction.sources, &*self.registers);
        let (low, column) = (registers.row(each, Type::B32, 0, 0), self.wave.columns.column_mut(pointer));
        let (start, lanes) =
            (registers.read(base, Type::B64, 0).wrapping_add_signed(offset.into()), column.iter_mut().zip(low));
        match instruction.encoding {
            Encoding::Shared => lanes.for_each(|(address, low)| *address = shared(low.wrapping_add(start as u32))),
            Encoding::Scratch => lanes.for_each(|(address, low)| *address = private(low.wrapping_add(start as u32))),
            _ if base != Operand::NULL => lanes.for_each(|(address, low)| *address = start.wrapping_add(low.into())),
            encoding => {
                let whole = lanes.zip(registers.row(each, Type::B64, 0, 1));
                let whole = whole.map(|((address, low), high)| (address, joined(high, low).wrapping_add(start)));
                if encoding == Encoding::Flat {
                    whole.for_each(|(address, value)| *address = generic(value));
                } else {
                    whole.for_each(|(address, value)| *address = value);
                }
            }
        }
    }

    #[inline]
    fn admit_both(
        &mut self,
        instruction: &Instruction,
        lanes: LaneMask,
        stride: u16,
        access: Access,
    ) -> Result<[Option<Route>; 2], Fault> {
        let mut admit = |offset, pointer| {
            self.address(instruction, offset, pointer);
            self.admit(lanes, pointer, access).map(Some)
        };
        let (offsets, stride) = (instruction.immediate, i32::from(stride));
        if stride == 0 {
            return Ok([admit(offsets, POINTERS[0])?, None]);
        }
        Ok([admit((offsets & 0xff) * stride, POINTERS[0])?, admit((offsets >> 8) * stride, POINTERS[1])?])
    }

    #[inline]
    fn admit(&mut self, lanes: LaneMask, pointer: Col, access: Access) -> Result<Route, Fault> {
        let aperture = (self.wave.columns.first(lanes, pointer) >> 32) as u32;
        if aperture == hostcall::APERTURE {
            return Ok(Route { lanes, pointer, access: None });
        }
        if let Some((_, service)) = ABSENT_SERVICES.get(aperture.wrapping_sub(ABSENT_APERTURE) as usize) {
            return Err(Fault::new(lanes, format!("unsupported request: the built-in GPU lacks {service}")));
        }
        self.bus.admit(self.wave, lanes, pointer, access).map(|_| Route { lanes, pointer, access: Some(access) })
    }

    /// Visits each lane's value in the scratch column, with its bytes in the mailbox.
    #[cold]
    fn in_mailbox(&mut self, route: Route, field: Field, mut visit: impl FnMut(usize, &mut u64, &mut [u8])) {
        let mailbox = self.registers.hostcall.get_or_insert_default();
        each_lane(route.lanes, |lane| {
            if let Some(bytes) =
                mailbox.bytes(self.wave.columns.get(route.pointer, lane).wrapping_add(field.offset), field.size)
            {
                visit(lane, &mut self.wave.columns.column_mut(Col::SCRATCH)[lane], bytes);
            }
        });
    }

    /// Reads a field into the scratch column.
    #[inline]
    fn fetch(&mut self, route: Route, field: Field) {
        match route.access.and_then(|access| self.bus.admit(self.wave, route.lanes, route.pointer, access).ok()) {
            Some(reach) => self.bus.load(self.wave, route.lanes, route.pointer, reach, field, Col::SCRATCH),
            None => self.in_mailbox(route, field, |_, value, bytes| *value = word_from(bytes)),
        }
    }

    /// One word of the scratch column.
    #[inline]
    fn fetched(&self, word: usize) -> Row {
        let column = &self.wave.columns.column(Col::SCRATCH)[..LANES];
        std::array::from_fn(|lane| (column[lane] >> (32 * word)) as u32)
    }

    fn load(&mut self, route: Route, destination: Operand, size: u8, signed: bool, half: Half) {
        let Some(first) = destination.vector() else { return };
        for (field, register) in fields(size) {
            self.fetch(route, field);
            for word in 0..usize::from(field.size.div_ceil(4)) {
                let (mut row, target) = (self.fetched(word), &mut self.registers.vector[first + register + word]);
                if signed {
                    row = row.map(|value| sign_extend(value.into(), 8 * u32::from(size)) as u32);
                }
                if half != Half::Whole {
                    merge_half(&mut row, target, half == Half::High);
                }
                blend(target, &row, route.lanes.0 as u32);
            }
        }
    }

    fn load_scalars(&mut self, instruction: &Instruction, size: u8, signed: bool) -> Result<(), Fault> {
        let ([base, _, _, offset], registers) = (instruction.sources, &*self.registers);
        let address = registers.read(base, Type::B64, 0).wrapping_add(registers.word(offset).into());
        let address = address.wrapping_add_signed(instruction.immediate.into()) & !(u64::from(size.min(4)) - 1);
        let (active, lane) = (LaneMask(registers.active.into()), registers.active.trailing_zeros() as usize % LANES);
        self.wave.columns.set(POINTERS[0], lane, address);
        let admitted = self.admit(LaneMask(1 << lane), POINTERS[0], Access::read(size.into()));
        // With no lane active the value is for nobody, and its address may be anything.
        let route = match admitted {
            Err(_) if active.is_empty() => return Ok(()),
            admitted => admitted?,
        };
        for (field, register) in fields(size) {
            self.fetch(route, field);
            let value = self.wave.columns.get(Col::SCRATCH, lane);
            let value = if signed { sign_extend(value, 8 * u32::from(size)) as u64 } else { value };
            let target = instruction.destination.plus(register as u16);
            self.registers.write(target, if field.size == 8 { Type::B64 } else { Type::B32 }, value);
        }
        Ok(())
    }

    fn store(&mut self, route: Route, data: Operand, size: u8, half: Half) {
        for (field, register) in fields(size) {
            let [low, high] = [0, 1].map(|word| self.registers.row(data, Type::B32, 0, register + word));
            let (shift, mask) = (if half == Half::High { 16 } else { 0 }, u64::MAX >> (64 - 8 * field.size));
            for (lane, value) in self.wave.columns.column_mut(Col::SCRATCH)[..LANES].iter_mut().enumerate() {
                *value = joined(high[lane], low[lane]) >> shift & mask;
            }
            match route.access.and_then(|access| self.bus.admit(self.wave, route.lanes, route.pointer, access).ok()) {
                Some(reach) => self.bus.store(self.wave, route.lanes, route.pointer, reach, field, Col::SCRATCH),
                None => self.in_mailbox(route, field, |_, value, bytes| word_into(bytes, *value)),
            }
        }
    }

    fn update(&mut self, route: Route, instruction: &Instruction, Atomic { size, change, .. }: Atomic) {
        let [first, second] = [1, 2].map(|index| {
            let [low, high] = [0, 1].map(|word| self.registers.row(instruction.sources[index], Type::B32, 0, word));
            std::array::from_fn::<_, LANES, _>(|lane| joined(if size == 8 { high[lane] } else { 0 }, low[lane]))
        });
        match route.access.and_then(|access| self.bus.admit(self.wave, route.lanes, route.pointer, access).ok()) {
            Some(reach) => each_lane(route.lanes, |lane| {
                let address = self.wave.columns.get(route.pointer, lane);
                let old = self
                    .bus
                    .update(self.wave, lane, address, reach, size, |old| change(old, first[lane], second[lane]));
                self.wave.columns.set(Col::SCRATCH, lane, old);
            }),
            None => self.in_mailbox(route, Field { offset: 0, size }, |lane, old, bytes| {
                *old = word_from(bytes);
                word_into(bytes, change(*old, first[lane], second[lane]));
            }),
        }
        let Some(register) = instruction.destination.vector() else { return };
        for word in 0..usize::from(size / 4) {
            let old = self.fetched(word);
            blend(&mut self.registers.vector[register + word], &old, route.lanes.0 as u32);
        }
    }
}

/// The parts in which the bus moves a value, each with its first register.
#[inline]
fn fields(size: u8) -> impl Iterator<Item = (Field, usize)> {
    (0..size.div_ceil(8))
        .map(move |part| (Field { offset: 8 * u64::from(part), size: (size - 8 * part).min(8) }, 2 * usize::from(part)))
}
