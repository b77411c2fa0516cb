//! A wave's values, kept as columns across its lanes.

use std::cell::Cell;

use lanescope_target::{Lane, LaneMask};

use crate::checks::{Doubt, Doubts, Spread, mix};

/// Lanes that are computed together. Loops over a fixed number vectorise, and every width is a multiple of it.
const CHUNK: usize = 8;

/// The number of a column. A column holds one scalar per lane, zero-extended, or eight bytes of private memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Col(pub u32);

impl Col {
    /// For data on its way through one instruction.
    pub const SCRATCH: Self = Self(0);
    /// For addresses that one instruction computes and uses.
    pub const SOURCE: Self = Self(1);
    pub const DESTINATION: Self = Self(2);
    pub const FIRST_FREE: Self = Self(3);

    pub const fn plus(self, count: u32) -> Self {
        Self(self.0 + count)
    }
}

/// The consecutive columns that hold the scalars of one value.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub first: Col,
    pub len: u32,
}

impl Slot {
    pub const EMPTY: Self = Self { first: Col::SCRATCH, len: 0 };

    /// The last column stands in for those beyond it, so a scalar beside a vector is broadcast.
    #[inline]
    pub fn at(self, index: u32) -> Col {
        self.first.plus(index.min(self.len.saturating_sub(1)))
    }

    pub fn iter(self) -> impl Iterator<Item = Col> {
        (0..self.len).map(move |index| self.first.plus(index))
    }
}

/// Every write is masked, so lanes that are in different functions may use one column for different things.
#[derive(Clone)]
pub struct Columns {
    cells: Vec<[u64; CHUNK]>,
    chunks: usize,
    all: LaneMask,
    /// While unwritten values are checked for. Whatever writes a column keeps them up to date, unless it says otherwise.
    doubts: Option<Box<Doubts>>,
}

impl Columns {
    pub fn new(count: u32, width: u8) -> Self {
        let chunks = usize::from(width) / CHUNK;
        Self {
            cells: vec![[0; CHUNK]; count as usize * chunks],
            chunks,
            all: LaneMask::below(width.into()),
            doubts: None,
        }
    }

    pub fn footprint(&self) -> usize {
        size_of_val(self.cells.as_slice()) + self.doubts.as_ref().map_or(0, |_| self.count() * size_of::<Doubt>())
    }

    fn count(&self) -> usize {
        self.cells.len() / self.chunks
    }

    pub fn track_unwritten(&mut self, tracks: bool) {
        if tracks != self.doubts.is_some() {
            self.doubts = tracks.then(|| Box::new(Doubts::new(self.count())));
        }
    }

    #[inline]
    pub fn doubts(&self) -> Option<&Doubts> {
        self.doubts.as_deref()
    }

    #[inline]
    pub fn doubts_mut(&mut self) -> Option<&mut Doubts> {
        self.doubts.as_deref_mut()
    }

    #[inline(always)]
    pub fn spread(&mut self, lanes: LaneMask, out: Col, inputs: &[Col], spread: Spread) {
        if let Some(doubts) = &mut self.doubts {
            doubts.spread(lanes, out, inputs, spread);
        }
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.chunks * CHUNK
    }

    #[inline]
    pub fn column(&self, column: Col) -> &[u64] {
        self.cells[column.0 as usize * self.chunks..][..self.chunks].as_flattened()
    }

    #[inline]
    pub fn column_mut(&mut self, column: Col) -> &mut [u64] {
        self.cells[column.0 as usize * self.chunks..][..self.chunks].as_flattened_mut()
    }

    #[inline]
    pub fn get(&self, column: Col, lane: usize) -> u64 {
        self.cells.as_flattened()[column.0 as usize * self.width() + lane]
    }

    #[inline]
    pub fn set(&mut self, column: Col, lane: usize, value: u64) {
        self.set_value(column, lane, value);
        self.spread(LaneMask::only(Lane(lane as u8)), column, &[], Spread::Any);
    }

    /// Leaves the doubts alone.
    #[inline]
    pub fn set_value(&mut self, column: Col, lane: usize, value: u64) {
        let index = column.0 as usize * self.width() + lane;
        self.cells.as_flattened_mut()[index] = value;
    }

    /// For cheap functions with no effects: `compute` also sees the junk in idle lanes next to `lanes`.
    #[inline(always)]
    pub fn map<const N: usize>(
        &mut self,
        lanes: LaneMask,
        out: Col,
        inputs: [Col; N],
        compute: impl Fn([u64; N]) -> u64,
    ) {
        self.map_values(lanes, out, inputs, compute);
        self.spread(lanes, out, &inputs, Spread::Any);
    }

    /// Leaves the doubts alone.
    #[inline(always)]
    pub fn map_values<const N: usize>(
        &mut self,
        lanes: LaneMask,
        out: Col,
        inputs: [Col; N],
        compute: impl Fn([u64; N]) -> u64,
    ) {
        let chunks = self.chunks;
        let cells = Cell::from_mut(self.cells.as_mut_slice()).as_slice_of_cells();
        let column = |column: Col| &cells[column.0 as usize * chunks..][..chunks];
        let (out, inputs) = (column(out), inputs.map(column));
        if lanes == self.all {
            for (chunk, target) in out.iter().enumerate() {
                target.set(compute_chunk(inputs, chunk, &compute));
            }
            return;
        }
        // Skipping idle chunks would cost more in mispredicted branches than it saves.
        for (chunk, target) in out.iter().enumerate() {
            let (old, new, keep) = (target.get(), compute_chunk(inputs, chunk, &compute), kept(lanes, chunk));
            target.set(std::array::from_fn(|lane| new[lane] ^ (old[lane] ^ new[lane]) & keep[lane]));
        }
    }

    /// The union of the bits that `compute` gives for the values of `lanes`.
    #[inline(always)]
    pub fn union(&self, lanes: LaneMask, column: Col, compute: impl Fn(u64) -> u64) -> u64 {
        let mut unions = [0; CHUNK];
        for (chunk, values) in self.column(column).as_chunks::<CHUNK>().0.iter().enumerate() {
            let keep = kept(lanes, chunk);
            unions = std::array::from_fn(|lane| unions[lane] | compute(values[lane]) & !keep[lane]);
        }
        unions.into_iter().fold(0, |all, bits| all | bits)
    }

    /// A sum that changes with the value in any of `lanes`.
    #[inline]
    pub fn digest(&self, lanes: LaneMask, column: Col) -> u64 {
        // The values were just stored one by one, and wide loads of them would stall.
        let values = self.column(column);
        if lanes != self.all {
            return lanes.iter().fold(0, |sum, lane| mix(sum).wrapping_add(values[lane.index()]));
        }
        // Rotations that filled a whole circle would make many values alike when every lane has the same.
        let turned = |chunk: &[u64; CHUNK], lane: usize| chunk[lane].rotate_left(7 * lane as u32);
        let chunks = values.as_chunks::<CHUNK>().0.iter();
        chunks.fold(0, |sum, chunk| (0..CHUNK).fold(mix(sum), |sum, lane| sum.wrapping_add(turned(chunk, lane))))
    }

    /// Like [`Columns::map`], for costly functions: `compute` sees only `lanes`.
    #[inline(always)]
    pub fn map_each<const N: usize>(
        &mut self,
        lanes: LaneMask,
        out: Col,
        inputs: [Col; N],
        mut compute: impl FnMut([u64; N]) -> u64,
    ) {
        self.spread(lanes, out, &inputs, Spread::Any);
        let width = self.width();
        let cells = Cell::from_mut(self.cells.as_flattened_mut()).as_slice_of_cells();
        let column = |column: Col| &cells[column.0 as usize * width..][..width];
        let (out, inputs) = (column(out), inputs.map(column));
        each_lane(lanes, |lane| out[lane].set(compute(inputs.map(|input| input[lane].get()))));
    }

    #[inline]
    pub fn fill(&mut self, lanes: LaneMask, out: Col, value: u64) {
        self.map(lanes, out, [], |[]| value);
    }

    #[inline(always)]
    pub fn copy(&mut self, lanes: LaneMask, out: Col, input: Col) {
        self.map_values(lanes, out, [input], |[value]| value);
        if let Some(doubts) = &mut self.doubts {
            doubts.copy(lanes, out, input, 0, 8);
        }
    }

    #[inline]
    pub fn copy_slot(&mut self, lanes: LaneMask, out: Slot, input: Slot) {
        for index in 0..out.len {
            self.copy(lanes, out.first.plus(index), input.at(index));
        }
    }

    /// Copies from the second column of each pair to the first, in order.
    #[inline(always)]
    pub fn copy_all(&mut self, lanes: LaneMask, pairs: &[(Col, Col)]) {
        if !pairs.is_empty() {
            self.copy_some(lanes, pairs);
        }
    }

    #[inline(never)]
    fn copy_some(&mut self, lanes: LaneMask, pairs: &[(Col, Col)]) {
        pairs.iter().for_each(|&(out, input)| self.copy(lanes, out, input));
    }

    /// Those of `lanes` in which a boolean is true.
    #[inline]
    pub fn truth(&self, lanes: LaneMask, column: Col) -> LaneMask {
        let mut passed = 0;
        for (chunk, values) in self.column(column).as_chunks::<CHUNK>().0.iter().enumerate() {
            passed |=
                (0..CHUNK).fold(0, |bits, lane| bits | values[lane].wrapping_neg() & 1 << lane) << (chunk * CHUNK);
        }
        LaneMask(passed) & lanes
    }

    /// Those of `lanes` whose value passes `test`.
    #[inline]
    pub fn select(&self, lanes: LaneMask, column: Col, test: impl Fn(u64) -> bool) -> LaneMask {
        let mut passed = 0;
        for (chunk, values) in self.column(column).as_chunks::<CHUNK>().0.iter().enumerate() {
            let bits = (0..CHUNK).fold(0, |bits, lane| bits | u64::from(test(values[lane])) << lane);
            passed |= bits << (chunk * CHUNK);
        }
        LaneMask(passed) & lanes
    }

    /// The value in the lowest of `lanes`, or in lane 0 if there is none.
    #[inline]
    pub fn first(&self, lanes: LaneMask, column: Col) -> u64 {
        self.get(column, lanes.0.trailing_zeros() as usize % 64)
    }
}

#[inline(always)]
fn compute_chunk<const N: usize>(
    inputs: [&[Cell<[u64; CHUNK]>]; N],
    chunk: usize,
    compute: impl Fn([u64; N]) -> u64,
) -> [u64; CHUNK] {
    let (mut rows, mut results) = ([[0; CHUNK]; N], [0; CHUNK]);
    for (row, input) in rows.iter_mut().zip(inputs) {
        *row = input[chunk].get();
    }
    for (lane, result) in results.iter_mut().enumerate() {
        *result = compute(std::array::from_fn(|input| rows[input][lane]));
    }
    results
}

#[inline(always)]
fn kept(lanes: LaneMask, chunk: usize) -> &'static [u64; CHUNK] {
    &KEPT[usize::from(lanes.0.wrapping_shr((chunk * CHUNK) as u32) as u8)]
}

/// For each mask of a chunk, all ones in the lanes that it leaves out.
static KEPT: [[u64; CHUNK]; 256] = {
    let mut table = [[0; CHUNK]; 256];
    let mut cell = 0;
    while cell < 256 * CHUNK {
        let (bits, lane) = (cell / CHUNK, cell % CHUNK);
        table[bits][lane] = if bits >> lane & 1 == 0 { u64::MAX } else { 0 };
        cell += 1;
    }
    table
};

/// Visits lanes in rising order. `visit` is called in one place only, so that it is inlined.
#[inline(always)]
pub fn each_lane(lanes: LaneMask, mut visit: impl FnMut(usize)) {
    let mut remaining = lanes.0;
    while remaining != 0 {
        visit(remaining.trailing_zeros() as usize);
        remaining &= remaining - 1;
    }
}

/// The low `bits` bits set. `bits` is 1 to 64.
#[inline]
pub const fn low_bits(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

#[inline]
pub const fn sign_extend(value: u64, bits: u32) -> i64 {
    let sign = 1 << (bits - 1);
    (value ^ sign).wrapping_sub(sign) as i64
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_value_that_every_lane_reads_has_a_digest_of_its_own() {
        let values: HashSet<u64> = (0..4096).flat_map(|value| [value, (-(value as f64)).to_bits()]).collect();
        for width in [8, 16, 32, 64] {
            let mut columns = Columns::new(1, width);
            for lanes in [columns.all, LaneMask::below(usize::from(width) / 2)] {
                let digest = |value: &u64| {
                    columns.fill(lanes, Col(0), *value);
                    columns.digest(lanes, Col(0))
                };
                assert_eq!(values.iter().map(digest).collect::<HashSet<_>>().len(), values.len(), "{width} lanes");
            }
        }
    }
}
