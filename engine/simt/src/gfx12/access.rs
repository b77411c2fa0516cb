//! Loads, stores and atomics. A lane's stack is private variable 0, and its group's shared memory is one segment.

use lanescope_target::LaneMask;

use super::alu::merge_half;
use super::instruction::{Encoding, Instruction, Operand, PRIVATE_APERTURE, SHARED_APERTURE};
use super::maths::joined;
use super::opcodes::{Atomic, Half, Transfer};
use super::state::Registers;
use super::value::{LANES, Row, Type, blend};
use super::{checks, hostcall};
use crate::checks::Doubt;
use crate::columns::{Col, each_lane, sign_extend};
use crate::memory::{
    Access, Bus, Field, LOCAL_SEGMENT, Pointee, Reach, local_address, private_address, word_from, word_into,
};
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

/// What is done to memory, with each lane's value in the scratch column.
#[derive(Clone, Copy)]
enum Deed<'a> {
    Load(Field),
    Store(Field),
    /// Is given the lane and the old value, which stays in the column.
    Update(u8, &'a dyn Fn(usize, u64) -> u64),
}

impl Port<'_, '_> {
    pub fn transfer(&mut self, instruction: &Instruction, transfer: Transfer) -> Result<(), Fault> {
        if instruction.encoding == Encoding::ScalarMemory {
            return self.scalar_transfer(instruction, transfer);
        }
        let lanes = LaneMask(self.registers.exec().into());
        if lanes.is_empty() {
            return Ok(());
        }
        let (access, stride) = match transfer {
            Transfer::Load { size, stride, .. } => (Access::read(size.into()), stride),
            Transfer::Store { size: size @ ..=8, half, stride: 0 } => {
                self.stage(instruction.sources[1], Field { offset: 0, size }, half);
                (Access::write(size.into()).of(Col::SCRATCH), 0)
            }
            Transfer::Store { size, stride, .. } => (Access::write(size.into()), stride),
            Transfer::Atomic(atomic) => (Access::write(atomic.size.into()).aligned(atomic.size.into()), 0),
        };
        let (offsets, stride) = (instruction.immediate, i32::from(stride));
        if stride == 0 {
            self.address(instruction, offsets, POINTERS[0]);
            return self.perform(instruction, transfer, lanes, &POINTERS[..1], access);
        }
        self.address(instruction, (offsets & 0xff) * stride, POINTERS[0]);
        self.address(instruction, (offsets >> 8) * stride, POINTERS[1]);
        self.perform(instruction, transfer, lanes, &POINTERS, access)
    }

    /// The lowest active lane loads for the wave.
    fn scalar_transfer(&mut self, instruction: &Instruction, transfer: Transfer) -> Result<(), Fault> {
        let Transfer::Load { size, .. } = transfer else { return Ok(()) };
        let ([base, _, _, offset], registers) = (instruction.sources, &*self.registers);
        let address = registers.read(base, Type::B64, 0).wrapping_add(registers.word(offset).into());
        let address = address.wrapping_add_signed(instruction.immediate.into()) & !(u64::from(size.min(4)) - 1);
        let (is_idle, lane) = (registers.active == 0, registers.active.trailing_zeros() as usize % LANES);
        self.wave.columns.set(POINTERS[0], lane, address);
        match self.perform(instruction, transfer, LaneMask(1 << lane), &POINTERS[..1], Access::read(size.into())) {
            // With no lane active the value is for nobody, and its address may be anything.
            Err(fault) if is_idle && !fault.is_watched() => Ok(()),
            outcome => outcome,
        }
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
        if let (Some(shadow), Some(doubts)) = (&registers.shadow, self.wave.columns.doubts_mut()) {
            let is_wide = matches!(instruction.encoding, Encoding::Flat | Encoding::Global);
            let lanes = shadow.lanes(each, 1 + u16::from(is_wide && base == Operand::NULL))
                | shadow.lanes(base, 1 + u16::from(is_wide));
            let doubt = (lanes != 0).then(|| Doubt::whole(LaneMask(lanes.into()), 0));
            doubts.assign(LaneMask::below(LANES), pointer, doubt);
        }
    }

    /// Every address is checked before any is used.
    #[inline]
    fn perform(
        &mut self,
        instruction: &Instruction,
        transfer: Transfer,
        lanes: LaneMask,
        pointers: &[Col],
        access: Access,
    ) -> Result<(), Fault> {
        let aperture = (self.wave.columns.first(lanes, pointers[0]) >> 32) as u32;
        if aperture == hostcall::APERTURE {
            self.apply(instruction, transfer, lanes, 0, |port, deed| port.in_mailbox(lanes, deed));
            return Ok(());
        }
        if let Some((_, service)) = ABSENT_SERVICES.get(aperture.wrapping_sub(ABSENT_APERTURE) as usize) {
            return Err(Fault::new(lanes, format!("unsupported request: the built-in GPU lacks {service}")));
        }
        let mut ordering = || checks::ordering(instruction, self.bus.observer.races().as_deref());
        let access = if instruction.is_atomic { access.atomic(ordering()) } else { access };
        if self.registers.shadow.is_some() {
            self.trust_stored(instruction, transfer, lanes)?;
        }
        let mut reaches = [None; 2];
        for (reach, &pointer) in reaches.iter_mut().zip(pointers) {
            *reach = Some(self.bus.admit(self.wave, lanes, pointer, access)?);
        }
        for (index, (reach, &pointer)) in reaches.into_iter().flatten().zip(pointers).enumerate() {
            self.apply(instruction, transfer, lanes, index, |Port { wave, bus, .. }, deed| match deed {
                Deed::Load(field) => bus.load(wave, lanes, pointer, reach, field, Col::SCRATCH),
                Deed::Store(field) => bus.store(wave, lanes, pointer, reach, field, Col::SCRATCH),
                Deed::Update(size, change) => each_lane(lanes, |lane| {
                    let address = wave.columns.get(pointer, lane);
                    let old = bus.update(wave, lane, address, reach, size, |old| change(lane, old));
                    wave.columns.set(Col::SCRATCH, lane, old);
                }),
            });
            if let (Transfer::Atomic(atomic), Some(_)) = (transfer, &self.registers.shadow) {
                self.follow_atomic(instruction, atomic, lanes, reach);
            }
        }
        if self.registers.shadow.is_some() {
            self.follow_stack(instruction, transfer, lanes);
        }
        Ok(())
    }

    /// Refuses to store a value of which nothing was written in global memory.
    #[inline(never)]
    fn trust_stored(&mut self, instruction: &Instruction, transfer: Transfer, lanes: LaneMask) -> Result<(), Fault> {
        let (size, start) = match transfer {
            Transfer::Store { size, half, .. } if !instruction.is_piece => (size, half.offset()),
            Transfer::Atomic(atomic) => (atomic.size, 0),
            _ => return Ok(()),
        };
        let Some(shadow) = &self.registers.shadow else { return Ok(()) };
        let doubtful = shadow.throughout(lanes, instruction.sources[1], start, size.into());
        self.bus.trust_global(self.wave, doubtful, POINTERS[0], 0)
    }

    /// A cell stays as unwritten as it was, and so is its old value, unless it has been replaced.
    #[inline(never)]
    fn follow_atomic(&mut self, instruction: &Instruction, atomic: Atomic, lanes: LaneMask, reach: Reach) {
        let (field, name) = (Field { offset: 0, size: atomic.size }, instruction.opcode.name);
        if name.contains("_swap") || name.contains("xchg") {
            self.bus.store_doubt(self.wave, lanes, POINTERS[0], reach, field, Col::SCRATCH);
        } else {
            self.bus.load_doubt(self.wave, lanes, POINTERS[0], reach, field, Col::SCRATCH);
            self.collect(instruction.destination, lanes, atomic.size, false, Half::Whole);
        }
    }

    /// Tells the shadow what a transfer has done on the stack.
    #[inline(never)]
    fn follow_stack(&mut self, instruction: &Instruction, transfer: Transfer, lanes: LaneMask) {
        let (Registers { shadow: Some(shadow), vector, .. }, columns) = (&mut *self.registers, &self.wave.columns)
        else {
            return;
        };
        let offset = |address: u64| (address ^ private(0)) as u32;
        let slot = (instruction.encoding == Encoding::Scratch && instruction.sources[0] == Operand::NULL)
            .then(|| offset(columns.first(lanes, POINTERS[0])));
        match (transfer, slot) {
            (Transfer::Load { size: 4, .. }, Some(slot)) if let Some(index) = instruction.destination.vector() => {
                shadow.unspill(slot, index, &vector[index], lanes)
            }
            (Transfer::Store { size: 4, .. }, Some(slot)) if let Some(index) = instruction.sources[1].vector() => {
                shadow.spill(slot, index, &vector[index])
            }
            _ => {}
        }
        if let Transfer::Store { size, .. } = transfer {
            let addresses = lanes.iter().map(|lane| columns.get(POINTERS[0], lane.index()));
            let highest = addresses.filter(|&address| Pointee::of(address) == Pointee::Private(0)).max();
            highest.into_iter().for_each(|address| shadow.grow_stack(offset(address) + u32::from(size)));
        }
    }

    #[cold]
    fn in_mailbox(&mut self, lanes: LaneMask, deed: Deed<'_>) {
        let (mailbox, columns) = (self.registers.hostcall.get_or_insert_default(), &mut self.wave.columns);
        let field = match deed {
            Deed::Load(field) | Deed::Store(field) => field,
            Deed::Update(size, _) => Field { offset: 0, size },
        };
        each_lane(lanes, |lane| {
            let address = columns.get(POINTERS[0], lane).wrapping_add(field.offset);
            let Some(bytes) = mailbox.bytes(address, field.size) else { return };
            let old = word_from(bytes);
            match deed {
                Deed::Load(_) => {}
                Deed::Store(_) => word_into(bytes, columns.get(Col::SCRATCH, lane)),
                Deed::Update(_, change) => word_into(bytes, change(lane, old)),
            }
            columns.set(Col::SCRATCH, lane, old);
        });
    }

    /// Moves the values of the instruction's `index`-th address between registers and `memory`.
    #[inline]
    fn apply(
        &mut self,
        instruction: &Instruction,
        transfer: Transfer,
        lanes: LaneMask,
        index: usize,
        memory: impl Fn(&mut Self, Deed<'_>),
    ) {
        match transfer {
            Transfer::Load { size, signed, half, .. } => {
                let first = instruction.destination.plus(index as u16 * u16::from(size) / 4);
                for field in fields(size) {
                    memory(self, Deed::Load(field));
                    self.collect(first.plus(field.offset as u16 / 4), lanes, field.size, signed, half);
                }
            }
            Transfer::Store { size, half, .. } => {
                for field in fields(size) {
                    self.stage(instruction.sources[1 + index], field, half);
                    memory(self, Deed::Store(field));
                }
            }
            Transfer::Atomic(Atomic { size, change, .. }) => {
                let [first, second] = [1, 2].map(|source| {
                    self.stage(instruction.sources[source], Field { offset: 0, size }, Half::Whole);
                    std::array::from_fn::<_, LANES, _>(|lane| self.wave.columns.get(Col::SCRATCH, lane))
                });
                memory(self, Deed::Update(size, &|lane, old| change(old, first[lane], second[lane])));
                self.collect(instruction.destination, lanes, size, false, Half::Whole);
            }
        }
    }

    /// Puts a field of the value that starts at `data` in the scratch column.
    #[inline]
    fn stage(&mut self, data: Operand, field: Field, half: Half) {
        let [low, high] = [0, 1].map(|word| self.registers.row(data, Type::B32, 0, field.offset as usize / 4 + word));
        let (shift, mask) = (8 * half.offset(), u64::MAX >> (64 - 8 * field.size));
        for (lane, value) in self.wave.columns.column_mut(Col::SCRATCH)[..LANES].iter_mut().enumerate() {
            *value = joined(high[lane], low[lane]) >> shift & mask;
        }
        if let (Some(shadow), Some(doubts)) = (&self.registers.shadow, self.wave.columns.doubts_mut()) {
            let (lanes, start) = (LaneMask(self.registers.exec().into()), field.offset as usize + half.offset());
            shadow.stage(lanes, data, start, field.size.into(), doubts);
        }
    }

    /// Puts the scratch column's values of `size` bytes in registers.
    #[inline]
    fn collect(&mut self, destination: Operand, lanes: LaneMask, size: u8, signed: bool, half: Half) {
        let extend = |value: u64| if signed { sign_extend(value, 8 * u32::from(size)) as u64 } else { value };
        let Some(first) = destination.vector() else {
            let (value, kind) =
                (extend(self.wave.columns.first(lanes, Col::SCRATCH)), if size == 8 { Type::B64 } else { Type::B32 });
            if let Some(shadow) = self.registers.shadow.as_mut().filter(|_| destination != Operand::NULL) {
                (0..kind.registers()).for_each(|word| shadow.clear(destination.plus(word), u32::MAX));
            }
            return self.registers.write(destination, kind, value);
        };
        for word in 0..usize::from(size.div_ceil(4)) {
            let place = |column: &[u64], target: &mut Row| {
                let column = &column[..LANES];
                let mut row: Row = std::array::from_fn(|lane| (extend(column[lane]) >> (32 * word)) as u32);
                if half != Half::Whole {
                    merge_half(&mut row, target, half == Half::High);
                }
                blend(target, &row, lanes.0 as u32);
            };
            place(self.wave.columns.column(Col::SCRATCH), &mut self.registers.vector[first + word]);
            if let (Some(shadow), Some(doubts)) = (&mut self.registers.shadow, self.wave.columns.doubts()) {
                shadow.collect(first + word, lanes, doubts.read(lanes, Col::SCRATCH, 0, size.into()), place);
            }
        }
    }
}

/// The parts in which the bus moves a value.
#[inline]
fn fields(size: u8) -> impl Iterator<Item = Field> {
    (0..size.div_ceil(8)).map(move |part| Field { offset: 8 * u64::from(part), size: (size - 8 * part).min(8) })
}
