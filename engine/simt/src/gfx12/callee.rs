//! A function that the debugger calls, by clang's convention for AMD's GPUs.

use lanescope_target::{Call, Error, Part, Passing, Result, Space};

use super::instruction::{Operand, PRIVATE_APERTURE, SHARED_APERTURE};
use super::state::{Registers, STACK_POINTER};
use super::value::{LANES, Type};
use crate::columns::{Col, Columns, sign_extend};
use crate::isa::Whereabouts;
use crate::memory::{Field, word_from};

/// Returning here ends the wave.
pub const RETURN_TO_DEBUGGER: u64 = u64::MAX - 3;

/// For the function's own frames, in bytes.
const STACK: u64 = 16 << 10;
const MAX_COPY: usize = 1 << 16;

/// Records are passed in registers as long as all arguments so far weigh no more than this.
const BUDGET: usize = 16;

/// The work-item's ids are in this vector register, and arguments in those below it.
pub const ITEM_IDS: usize = 31;

/// The registers and the memory that a call starts with. The memory lies above the stopped kernel's stack.
pub struct Invocation {
    lane: usize,
    arguments: Vec<u32>,
    base: u64,
    copies: Vec<u8>,
    /// Where the runtime's part of the kernel's arguments starts, if it has one.
    hidden_arguments: Option<u64>,
    /// For a result that is returned in registers.
    parts: Vec<Part>,
}

fn unknown_layout() -> Error {
    Error::Failed("it is not known in which registers this function takes or returns a record; pass a pointer".into())
}

impl Invocation {
    pub fn new(call: &Call, stack_size: u64, hidden_arguments: Option<u64>) -> Result<Self> {
        let (base, lane) = (stack_size.next_multiple_of(64), call.lane.index());
        let mut this =
            Self { lane, arguments: Vec::new(), base, copies: Vec::new(), hidden_arguments, parts: Vec::new() };
        match &call.result {
            &Passing::Gpu { size, is_large: true, weight, .. } if weight > BUDGET => this.pass_copy(&vec![0; size])?,
            Passing::Gpu { parts, .. } => this.parts = parts.clone().ok_or_else(unknown_layout)?,
            _ => return Err(unknown_layout()),
        }
        let mut left = BUDGET;
        for argument in &call.arguments {
            match argument.passing {
                Passing::Temporary => {
                    this.pass_copy(&argument.bytes)?;
                    this.arguments.push(PRIVATE_APERTURE);
                    left = left.saturating_sub(2);
                }
                Passing::Offset(space) => {
                    let (address, aperture) = (
                        word_from(&argument.bytes),
                        if space == Space::Shared { SHARED_APERTURE } else { PRIVATE_APERTURE },
                    );
                    this.arguments
                        .extend([address as u32, if address >> 32 == 0 { aperture } else { (address >> 32) as u32 }]);
                    left = left.saturating_sub(2);
                }
                Passing::Gpu { is_large: true, weight, .. } if weight > left || left == 0 => {
                    this.pass_copy(&argument.bytes)?
                }
                Passing::Gpu { weight, parts: Some(ref parts), .. } => {
                    for &Part { offset, size, signed } in parts {
                        let bits = word_from(argument.bytes.get(offset..offset + size).ok_or_else(unknown_layout)?);
                        this.arguments.push(if signed {
                            sign_extend(bits, 8 * size as u32) as u32
                        } else {
                            bits as u32
                        });
                    }
                    left = left.saturating_sub(weight);
                }
                _ => return Err(unknown_layout()),
            }
        }
        if this.arguments.len().max(this.parts.len()) > ITEM_IDS {
            return Err(Error::Failed("this function has more arguments than fit in registers".into()));
        }
        Ok(this)
    }

    fn pass_copy(&mut self, bytes: &[u8]) -> Result<()> {
        if self.copies.len() + bytes.len() > MAX_COPY {
            return Err(Error::Failed(format!("a call's arguments may take {MAX_COPY} bytes")));
        }
        self.arguments.push(self.stack_pointer() as u32);
        self.copies.extend(bytes);
        self.copies.resize(self.copies.len().next_multiple_of(64), 0);
        Ok(())
    }

    fn stack_pointer(&self) -> u64 {
        self.base + self.copies.len() as u64
    }

    pub fn stack_size(&self) -> u64 {
        self.stack_pointer() + STACK
    }

    /// A result is left where the copies start: by the function if it is the first of them, else by [`Self::finish`].
    fn column(&self, index: usize) -> Col {
        Col::FIRST_FREE.plus((self.base / 8) as u32 + index as u32)
    }

    pub fn result(&self, size: usize) -> Vec<(Col, Field)> {
        let field = |offset: usize, size: usize| Field { offset: offset as u64, size: size as u8 };
        let fields: Vec<_> = match &self.parts[..] {
            [] => (0..size).step_by(8).map(|offset| field(offset, 8)).collect(),
            parts => parts.iter().map(|part| field(part.offset, part.size)).collect(),
        };
        fields.into_iter().enumerate().map(|(index, field)| (self.column(index), field)).collect()
    }

    /// Turns a wave at the start of its kernel into one lane at the start of the function.
    pub fn start(&self, registers: &mut Registers, columns: &mut Columns, packet: u64, place: &Whereabouts<'_>) {
        let (lanes, group) = (1 << self.lane, place.group);
        (registers.live, registers.active) = (lanes, lanes);
        registers.write(Operand::EXEC, Type::B32, lanes.into());
        // In order: the packet, the queue, the runtime's arguments, the dispatch, the group, and the return address.
        // The kernel's number, by which a function looks up shared variables, is not known, and this one faults.
        let hidden = self.hidden_arguments.map_or(0, |offset| packet + offset);
        let pairs = [packet, 0, hidden, place.dispatch.id.0, group.x | group.y << 32, group.z | 1 << 60];
        (4..).step_by(2).zip(pairs).for_each(|(index, pair)| registers.write(Operand(index), Type::B64, pair));
        registers.write(Operand(30), Type::B64, RETURN_TO_DEBUGGER);
        registers.write(STACK_POINTER, Type::B32, self.stack_pointer());
        registers.vector[ITEM_IDS] = registers.vector[0];
        registers.vector.iter_mut().zip(&self.arguments).for_each(|(row, &word)| *row = [word; LANES]);
        for (index, bytes) in self.copies.chunks(8).enumerate() {
            columns.set(self.column(index), self.lane, word_from(bytes));
        }
    }

    pub fn finish(&self, registers: &Registers, columns: &mut Columns) {
        for (index, row) in registers.vector[..self.parts.len()].iter().enumerate() {
            columns.set(self.column(index), self.lane, row[self.lane].into());
        }
    }
}
