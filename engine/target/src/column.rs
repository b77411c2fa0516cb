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

    pub fn get(&self, lane: Lane) -> Result<&[u8], Unavailable> {
        if self.valid.contains(lane) {
            let start = self.start(lane);
            return Ok(&self.bytes[start..start + self.size]);
        }
        let gap = self.gaps.iter().rev().find(|(lanes, _)| lanes.contains(lane));
        Err(gap.map_or_else(|| Unavailable::other("not read"), |(_, why)| why.clone()))
    }

    /// The low eight bytes of a lane's value, zero-extended.
    pub fn word(&self, lane: Lane) -> Result<u64, Unavailable> {
        let bytes = self.get(lane)?;
        let mut word = [0; 8];
        let length = bytes.len().min(8);
        word[..length].copy_from_slice(&bytes[..length]);
        Ok(u64::from_le_bytes(word))
    }

    fn start(&self, lane: Lane) -> usize {
        (self.lanes & LaneMask::below(lane.index())).count() * self.size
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
