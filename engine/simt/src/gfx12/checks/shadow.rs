//! Which bits of a wave's registers hold something that was never written, and their way to and from memory.

use lanescope_target::LaneMask;

use crate::checks::{Doubt, Doubts};
use crate::columns::{Col, each_lane};
use crate::gfx12::instruction::Operand;
use crate::gfx12::state::SCALARS;
use crate::gfx12::value::{BITS, LANES, Row, blend};

const ALL: LaneMask = LaneMask::below(LANES);

/// A register that went to the stack with parts of bytes in doubt, as a mask of lanes has. Memory knows only bytes.
#[derive(Clone)]
struct Spill {
    offset: u32,
    values: Row,
    doubts: Row,
}

#[derive(Clone)]
pub struct Shadow {
    pub(super) scalar: [u32; SCALARS],
    pub(super) scc: bool,
    vector: Vec<Row>,
    /// For each vector register, the lanes with any doubt.
    lanes: Vec<u32>,
    spills: Vec<Spill>,
    /// Nothing has been written on the stack from here up.
    top: u32,
}

pub(super) fn lanes_where(row: &Row, test: impl Fn(u32) -> bool) -> u32 {
    row.iter().zip(BITS).fold(0, |lanes, (&word, bit)| lanes | if test(word) { bit } else { 0 })
}

impl Shadow {
    /// Everything counts as written.
    pub fn new(vectors: usize, stack_size: u32) -> Self {
        let (vector, lanes) = (vec![[0; LANES]; vectors], vec![0; vectors]);
        Self { scalar: [0; SCALARS], scc: false, vector, lanes, spills: Vec::new(), top: stack_size }
    }

    pub fn footprint(&self) -> usize {
        size_of::<Self>() + size_of_val(self.vector.as_slice()) + size_of_val(self.spills.as_slice())
    }

    /// For a new wave.
    pub fn restart(&mut self, stack: &mut Doubts) {
        (self.scalar, self.scc) = ([0; SCALARS], false);
        (0..self.vector.len()).for_each(|index| self.clear(Operand::V0.plus(index as u16), u32::MAX));
        self.free_stack(0, stack);
    }

    /// One word of any operand.
    #[inline]
    pub(super) fn row(&self, operand: Operand, word: usize) -> Row {
        operand.vector().map_or([self.word(operand, word); LANES], |index| self.vector[index + word])
    }

    #[inline]
    pub(super) fn word(&self, operand: Operand, word: usize) -> u32 {
        match operand {
            Operand::SCC => u32::from(self.scc).wrapping_neg(),
            Operand(0..128) => self.scalar[operand.index() + word],
            _ => 0,
        }
    }

    /// The lanes with doubt about any of `words` registers.
    #[inline]
    pub fn lanes(&self, operand: Operand, words: u16) -> u32 {
        (0..usize::from(words)).fold(0, |lanes, word| {
            lanes
                | match operand.vector() {
                    Some(index) => self.lanes[index + word],
                    None => u32::from(self.word(operand, word) != 0).wrapping_neg(),
                }
        })
    }

    pub(super) fn set(&mut self, index: usize, row: Row) {
        (self.lanes[index], self.vector[index]) = (lanes_where(&row, |word| word != 0), row);
    }

    /// A register has been written in these lanes.
    pub fn clear(&mut self, operand: Operand, lanes: u32) {
        match operand.vector() {
            Some(index) if self.lanes[index] & lanes != 0 => {
                blend(&mut self.vector[index], &[0; LANES], lanes);
                self.lanes[index] &= !lanes;
            }
            Some(_) => {}
            None => self.scalar.get_mut(operand.index()).into_iter().for_each(|word| *word = 0),
        }
    }

    /// For each of `size` bytes that start `start` bytes into a value, the lanes in which `test` holds for its doubt.
    fn bytes(&self, data: Operand, start: usize, size: usize, test: fn(u8) -> bool) -> impl Iterator<Item = u32> {
        (start..start + size)
            .map(move |byte| lanes_where(&self.row(data, byte / 4), |word| test((word >> (byte % 4 * 8)) as u8)))
    }

    /// Those of `lanes` in which no byte of a value is wholly written.
    pub fn throughout(&self, lanes: LaneMask, data: Operand, start: usize, size: usize) -> LaneMask {
        if lanes.0 as u32 & self.lanes(data, 1) == 0 {
            return LaneMask::NONE;
        }
        self.bytes(data, start, size, |byte| byte != 0).fold(lanes, |all, lanes| all & LaneMask(lanes.into()))
    }

    /// Gives the scratch column the doubt about some bytes of a value. One of which a bit was written counts as written.
    pub fn stage(&self, lanes: LaneMask, data: Operand, start: usize, size: usize, doubts: &mut Doubts) {
        let is_doubtful = lanes.0 as u32 & self.lanes(data.plus(start as u16 / 4), size.div_ceil(4) as u16) != 0;
        let doubt = is_doubtful.then(|| {
            let (mut doubt, bytes) = (Doubt::default(), self.bytes(data, start, size, |byte| byte == u8::MAX));
            doubt.bytes.iter_mut().zip(bytes).for_each(|(byte, lanes)| *byte = LaneMask(lanes.into()));
            doubt
        });
        doubts.assign(ALL, Col::SCRATCH, doubt);
    }

    /// Gives a vector register the doubt about a word that was loaded. `place` does to that what the load does to values.
    pub fn collect(&mut self, index: usize, lanes: LaneMask, doubt: Option<Doubt>, place: impl Fn(&[u64], &mut Row)) {
        if doubt.is_none() && self.lanes[index] & lanes.0 as u32 == 0 {
            return;
        }
        let (mut words, mut row) = ([0; LANES], self.vector[index]);
        for (byte, lanes) in doubt.iter().flat_map(|doubt| doubt.bytes.into_iter().enumerate()) {
            each_lane(lanes, |lane| words[lane] |= 0xff << (8 * byte));
        }
        place(&words, &mut row);
        self.set(index, row);
    }

    /// Something is written on the stack below `end`.
    pub fn grow_stack(&mut self, end: u32) {
        self.top = self.top.max(end);
    }

    /// What lies at and above `pointer` belongs to no function now, and the next will find it unwritten.
    pub fn free_stack(&mut self, pointer: u32, stack: &mut Doubts) {
        for column in pointer.div_ceil(8)..self.top.div_ceil(8) {
            stack.assign(ALL, Col::FIRST_FREE.plus(column), Some(Doubt::whole(ALL, 0)));
        }
        self.top = self.top.min(pointer);
        self.spills.retain(|spill| spill.offset < pointer);
    }

    /// One register of every lane is stored at one offset of the stack.
    pub fn spill(&mut self, offset: u32, index: usize, values: &Row) {
        self.spills.retain(|spill| spill.offset != offset);
        let has_part_of_a_byte = |word: u32| word.to_le_bytes().into_iter().any(|byte| !matches!(byte, 0 | u8::MAX));
        if self.lanes[index] != 0 && lanes_where(&self.vector[index], has_part_of_a_byte) != 0 {
            self.spills.push(Spill { offset, values: *values, doubts: self.vector[index] });
        }
    }

    pub fn unspill(&mut self, offset: u32, index: usize, values: &Row, lanes: LaneMask) {
        let Some(spill) = self.spills.iter().find(|spill| spill.offset == offset) else { return };
        let mut row = self.vector[index];
        each_lane(lanes, |lane| row[lane] |= if values[lane] == spill.values[lane] { spill.doubts[lane] } else { 0 });
        self.set(index, row);
    }
}
