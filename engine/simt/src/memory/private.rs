//! Private memory. Each eight bytes of a variable are one column, so an access at the same address in every lane is
//! as cheap as arithmetic. Callers have checked the bounds, and keep the doubts.

use lanescope_target::LaneMask;

use super::Variable;
use crate::action::Move;
use crate::columns::{Col, Columns, each_lane, low_bits};

/// Up to eight bytes of a variable.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    column: Col,
    shift: u32,
    bits: u32,
}

impl Piece {
    /// `first` is the variable's first column.
    #[inline]
    pub fn new(first: u32, offset: u64, size: u8) -> Self {
        Self { column: Col(first + (offset / 8) as u32), shift: offset as u32 % 8 * 8, bits: u32::from(size) * 8 }
    }

    #[inline]
    fn straddles(self) -> bool {
        self.shift + self.bits > 64
    }

    #[inline]
    pub fn read(self, columns: &Columns, lane: usize) -> u64 {
        let mut value = columns.get(self.column, lane) >> self.shift;
        if self.straddles() {
            value |= columns.get(self.column.plus(1), lane) << (64 - self.shift);
        }
        value & low_bits(self.bits)
    }

    /// In as many lanes as there are `words`.
    #[inline]
    pub fn read_all(self, columns: &Columns, words: &mut [u64]) {
        let (mask, lanes) = (low_bits(self.bits), words.iter_mut().zip(columns.column(self.column)));
        if self.straddles() {
            lanes.enumerate().for_each(|(lane, (word, _))| *word = self.read(columns, lane));
        } else {
            lanes.for_each(|(word, value)| *word = value >> self.shift & mask);
        }
    }

    #[inline]
    pub fn write(self, columns: &mut Columns, lane: usize, value: u64) {
        let (mask, value) = (low_bits(self.bits), value & low_bits(self.bits));
        columns.set_value(
            self.column,
            lane,
            columns.get(self.column, lane) & !(mask << self.shift) | value << self.shift,
        );
        if self.straddles() {
            let (next, shift) = (self.column.plus(1), 64 - self.shift);
            columns.set_value(next, lane, columns.get(next, lane) & !(mask >> shift) | value >> shift);
        }
    }

    /// The load as one move, unless the piece spans two columns.
    pub fn loading(self, out: Col) -> Option<Move> {
        (!self.straddles()).then(|| Move {
            shift: self.shift,
            mask: low_bits(self.bits),
            ..Move::whole(out, self.column)
        })
    }

    /// The store as one move, if its column holds nothing else of the variable.
    pub fn storing(self, input: Col, number: usize, variable: &Variable) -> Option<Move> {
        let end = u64::from(self.column.0 - variable.at) * 64 + u64::from(self.bits);
        let alone = self.shift == 0 && (self.bits == 64 || end == variable.size * 8);
        alone.then(|| Move { variable: Some(number as u32), ..Move::whole(self.column, input) })
    }

    #[inline(always)]
    pub fn load(self, columns: &mut Columns, lanes: LaneMask, out: Col) {
        let (mask, shift) = (low_bits(self.bits), self.shift);
        if self.straddles() {
            self.load_straddling(columns, lanes, out);
        } else {
            columns.map_values(lanes, out, [self.column], |[word]| word >> shift & mask);
        }
    }

    /// A load that does not pass the bus, with its doubt.
    pub fn fetch(self, columns: &mut Columns, lanes: LaneMask, out: Col) {
        self.load(columns, lanes, out);
        if let Some(doubts) = columns.doubts_mut() {
            doubts.copy(lanes, out, self.column, self.shift as usize / 8, self.bits as usize / 8);
        }
    }

    /// A store that does not pass the bus, with its doubt.
    pub fn put(self, columns: &mut Columns, lanes: LaneMask, input: Col) {
        self.store(columns, lanes, input);
        if let Some(doubts) = columns.doubts_mut() {
            let size = self.bits as usize / 8;
            doubts.write(lanes, self.column, self.shift as usize / 8, size, doubts.read(lanes, input, 0, size));
        }
    }

    #[cold]
    fn load_straddling(self, columns: &mut Columns, lanes: LaneMask, out: Col) {
        each_lane(lanes, |lane| columns.set_value(out, lane, self.read(columns, lane)));
    }

    #[cold]
    fn store_straddling(self, columns: &mut Columns, lanes: LaneMask, input: Col) {
        each_lane(lanes, |lane| self.write(columns, lane, columns.get(input, lane)));
    }

    #[inline(always)]
    pub fn store(self, columns: &mut Columns, lanes: LaneMask, input: Col) {
        let (mask, shift) = (low_bits(self.bits) << self.shift, self.shift);
        if self.straddles() {
            self.store_straddling(columns, lanes, input);
        } else if self.bits == 64 {
            columns.map_values(lanes, self.column, [input], |[value]| value);
        } else {
            columns.map_values(lanes, self.column, [self.column, input], |[word, value]| {
                word & !mask | value << shift & mask
            });
        }
    }
}
