//! The answer to a read over many lanes.

use crate::{Lane, LaneMask, Unavailable};

/// Little-endian values of one size, one per lane. A lane has either a value or a reason why it has none.
#[derive(Clone, Debug)]
pub struct Column {
    size: usize,
    lanes: LaneMask,
    valid: LaneMask,
    bytes: Vec<u8>,
    gaps: Vec<(LaneMask, Unavailable)>,
}

impl Column {
    /// A column for `lanes` in which no lane is valid yet.
    pub fn new(size: usize, lanes: LaneMask) -> Self {
        Self { size, lanes, valid: LaneMask::NONE, bytes: vec![0; size * lanes.count()], gaps: Vec::new() }
    }

    /// A value of up to eight bytes in each of `lanes`.
    #[inline]
    pub fn of_words(size: usize, lanes: LaneMask, word: impl Fn(Lane) -> u64) -> Self {
        // Each word is written whole, and the next overwrites what is too much.
        let mut bytes = Vec::with_capacity(size * lanes.count() + 8);
        for lane in lanes.iter() {
            bytes.extend_from_slice(&word(lane).to_le_bytes());
            bytes.truncate(bytes.len() - (8 - size));
        }
        Self { size, lanes, valid: lanes, bytes, gaps: Vec::new() }
    }

    pub fn unavailable(lanes: LaneMask, why: Unavailable) -> Self {
        let mut column = Self::new(0, lanes);
        column.fail(lanes, why);
        column
    }

    /// The size of each value in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn valid(&self) -> LaneMask {
        self.valid
    }

    /// Marks `lane` valid and returns its bytes to be filled. The lane must be one that the column was made for.
    #[inline]
    pub fn slot(&mut self, lane: Lane) -> &mut [u8] {
        debug_assert!(self.lanes.contains(lane));
        self.valid |= LaneMask::only(lane);
        let start = self.start(lane);
        &mut self.bytes[start..start + self.size]
    }

    pub fn fail(&mut self, lanes: LaneMask, why: Unavailable) {
        self.valid -= lanes;
        self.gaps.push((lanes, why));
    }

    #[inline]
    pub fn get(&self, lane: Lane) -> Result<&[u8], Unavailable> {
        if self.valid.contains(lane) { Ok(&self.bytes[self.start(lane)..][..self.size]) } else { Err(self.gap(lane)) }
    }

    #[cold]
    fn gap(&self, lane: Lane) -> Unavailable {
        let gap = self.gaps.iter().rev().find(|(lanes, _)| lanes.contains(lane));
        gap.map_or_else(|| Unavailable::other("not read"), |(_, why)| why.clone())
    }

    /// The low eight bytes of a lane's value, zero-extended.
    #[inline]
    pub fn word(&self, lane: Lane) -> Result<u64, Unavailable> {
        self.get(lane).map(word_of)
    }

    /// [`Column::word`] of the first `N` lanes. What a lane with no value gets means nothing.
    pub fn words<const N: usize>(&self) -> [u64; N] {
        let mut words = [0; N];
        for (lane, bytes) in (self.lanes & LaneMask::below(N)).iter().zip(self.bytes.chunks_exact(self.size.max(1))) {
            words[lane.index()] = word_of(bytes);
        }
        words
    }

    #[inline]
    fn start(&self, lane: Lane) -> usize {
        // Counting bits is slow on baseline x86-64, and most columns have no hole.
        let has_no_hole = self.lanes.0 & self.lanes.0.wrapping_add(1) == 0;
        self.size * if has_no_hole { lane.index() } else { (self.lanes & LaneMask::below(lane.index())).count() }
    }
}

#[inline]
fn word_of(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d, e, f, g, h, ..] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lane_has_its_own_value_or_reason() {
        let mut column = Column::new(2, LaneMask(0b1010_0010));
        column.slot(Lane(1)).copy_from_slice(&[1, 2]);
        column.slot(Lane(7)).copy_from_slice(&[3, 4]);
        column.fail(LaneMask::only(Lane(5)), Unavailable::Memory(16));
        assert_eq!(column.word(Lane(1)), Ok(0x0201));
        assert_eq!(column.word(Lane(7)), Ok(0x0403));
        assert_eq!(column.word(Lane(5)), Err(Unavailable::Memory(16)));
        assert!(column.get(Lane(0)).is_err());
    }
}
