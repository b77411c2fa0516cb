//! Which bytes of a wave's columns hold something that was never written.
//!
//! Copies keep track of each byte, so that padding goes along unnoticed. Arithmetic looks at the lowest.

use lanescope_target::{Lane, LaneMask};

use crate::columns::Col;

/// Up to eight bytes of a value, in every lane.
#[derive(Clone, Copy, Default)]
pub struct Doubt {
    /// For each byte, the lanes in which it was never written.
    pub bytes: [LaneMask; 8],
    /// The address of the variable that they came from. 0 if lanes differ in that.
    pub source: u64,
}

impl Doubt {
    pub fn whole(lanes: LaneMask, source: u64) -> Self {
        Self { bytes: [lanes; 8], source }
    }

    /// The lanes in which none of the first `size` bytes was written.
    pub fn throughout(&self, size: usize) -> LaneMask {
        self.bytes[..size].iter().fold(LaneMask(u64::MAX), |all, &lanes| all & lanes)
    }
}

/// How a result depends on its operands.
#[derive(Clone, Copy)]
pub enum Spread {
    Any,
    /// Either of the last two may be masked out or passed over, so only both together count.
    Either,
}

#[derive(Clone)]
pub struct Doubts {
    cells: Vec<Doubt>,
    /// The lanes with doubt about any byte of each column. Most have none, and this is all that is then read.
    any: Vec<LaneMask>,
}

impl Doubts {
    pub fn new(columns: usize) -> Self {
        Self { cells: vec![Doubt::default(); columns], any: vec![LaneMask::NONE; columns] }
    }

    /// `size` bytes that start `start` bytes into a column, and may run on into the next. `None` if there is no doubt.
    #[inline]
    pub fn read(&self, lanes: LaneMask, column: Col, start: usize, size: usize) -> Option<Doubt> {
        let (first, last) = (column.0 as usize + start / 8, column.0 as usize + (start + size - 1) / 8);
        if ((self.any[first] | self.any[last]) & lanes).is_empty() {
            return None;
        }
        let mut doubt = Doubt::default();
        for (byte, at) in doubt.bytes.iter_mut().zip(start..start + size) {
            let cell = &self.cells[column.0 as usize + at / 8];
            *byte = cell.bytes[at % 8] & lanes;
            if !byte.is_empty() {
                doubt.source = cell.source;
            }
        }
        doubt.bytes.iter().any(|lanes| !lanes.is_empty()).then_some(doubt)
    }

    #[inline]
    pub fn write(&mut self, lanes: LaneMask, column: Col, start: usize, size: usize, doubt: Option<Doubt>) {
        let (first, last) = (column.0 as usize + start / 8, column.0 as usize + (start + size - 1) / 8);
        if doubt.is_some() || !((self.any[first] | self.any[last]) & lanes).is_empty() {
            self.change(lanes, column, start..start + size, doubt.unwrap_or_default());
        }
    }

    fn change(&mut self, lanes: LaneMask, column: Col, bytes: std::ops::Range<usize>, doubt: Doubt) {
        let (first, last) = (column.0 as usize + bytes.start / 8, column.0 as usize + (bytes.end - 1) / 8);
        for (&new, at) in doubt.bytes.iter().zip(bytes) {
            let byte = &mut self.cells[column.0 as usize + at / 8].bytes[at % 8];
            *byte = (*byte - lanes) | (new & lanes);
        }
        let adds = doubt.bytes.iter().any(|&new| !(new & lanes).is_empty());
        for (cell, any) in self.cells[first..=last].iter_mut().zip(&mut self.any[first..=last]) {
            if adds {
                cell.source = if (*any - lanes).is_empty() || cell.source == doubt.source { doubt.source } else { 0 };
            }
            *any = cell.bytes.iter().fold(LaneMask::NONE, |any, &lanes| any | lanes);
        }
    }

    #[inline]
    pub fn assign(&mut self, lanes: LaneMask, out: Col, doubt: Option<Doubt>) {
        self.write(lanes, out, 0, 8, doubt);
    }

    /// The doubt that any lane would have about a value that it took from this one.
    pub fn lent_by(&self, lane: usize, column: Col) -> Option<Doubt> {
        let Doubt { bytes, source } = self.read(LaneMask::only(Lane(lane as u8)), column, 0, 8)?;
        Some(Doubt { bytes: bytes.map(|lanes| if lanes.is_empty() { lanes } else { LaneMask(u64::MAX) }), source })
    }

    /// Whether there is no doubt about any of these, which is what most instructions find.
    #[inline(always)]
    fn are_sure(&self, lanes: LaneMask, out: Col, inputs: &[Col]) -> bool {
        inputs.iter().fold(self.any[out.0 as usize].0, |any, input| any | self.any[input.0 as usize].0) & lanes.0 == 0
    }

    /// Zero-extends `size` bytes from `start` into `out`.
    #[inline(never)]
    pub fn copy(&mut self, lanes: LaneMask, out: Col, input: Col, start: usize, size: usize) {
        if start + size > 8 || !self.are_sure(lanes, out, &[input]) {
            self.copy_doubt(lanes, out, input, start, size);
        }
    }

    #[inline(never)]
    fn copy_doubt(&mut self, lanes: LaneMask, out: Col, input: Col, start: usize, size: usize) {
        self.assign(lanes, out, self.read(lanes, input, start, size));
    }

    /// Those of `lanes` in which a value is in doubt, and where that came from.
    #[inline]
    pub fn about(&self, lanes: LaneMask, column: Col) -> (LaneMask, u64) {
        let index = column.0 as usize;
        if (self.any[index] & lanes).is_empty() {
            (LaneMask::NONE, 0)
        } else {
            (self.cells[index].bytes[0] & lanes, self.cells[index].source)
        }
    }

    #[inline(never)]
    pub fn spread(&mut self, lanes: LaneMask, out: Col, inputs: &[Col], spread: Spread) {
        if !self.are_sure(lanes, out, inputs) {
            self.spread_doubt(lanes, out, inputs, spread);
        }
    }

    #[inline(never)]
    fn spread_doubt(&mut self, lanes: LaneMask, out: Col, inputs: &[Col], spread: Spread) {
        let (mut doubtful, mut source) = (LaneMask::NONE, 0);
        let mut add = |(more, from): (LaneMask, u64)| {
            if !(more - doubtful).is_empty() {
                source = if doubtful.is_empty() || source == from { from } else { 0 };
                doubtful |= more;
            }
        };
        match (spread, inputs) {
            (Spread::Either, [rest @ .., a, b]) => {
                rest.iter().for_each(|&input| add(self.about(lanes, input)));
                add(self.about(self.about(lanes, *b).0, *a));
            }
            _ => inputs.iter().for_each(|&input| add(self.about(lanes, input))),
        }
        self.assign(lanes, out, (!doubtful.is_empty()).then(|| Doubt::whole(doubtful, source)));
    }
}
