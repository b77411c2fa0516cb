//! Lane numbers and sets of them.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub, SubAssign};

pub const MAX_LANES: usize = 64;

/// A lane's number in its wave, below [`MAX_LANES`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub u8);

impl Lane {
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A set of lanes. Bit n stands for lane n.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LaneMask(pub u64);

impl LaneMask {
    pub const NONE: Self = Self(0);

    /// The lanes below `count`.
    #[inline]
    pub const fn below(count: usize) -> Self {
        Self(if count >= MAX_LANES { u64::MAX } else { (1 << count) - 1 })
    }

    #[inline]
    pub const fn only(lane: Lane) -> Self {
        Self(if lane.index() < MAX_LANES { 1 << lane.0 } else { 0 })
    }

    #[inline]
    pub const fn contains(self, lane: Lane) -> bool {
        self.0 & Self::only(lane).0 != 0
    }

    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub const fn count(self) -> usize {
        self.0.count_ones() as usize
    }

    /// One past the highest lane.
    #[inline]
    pub const fn span(self) -> usize {
        MAX_LANES - self.0.leading_zeros() as usize
    }

    #[inline]
    pub fn lowest(self) -> Option<Lane> {
        (self.0 != 0).then(|| Lane(self.0.trailing_zeros() as u8))
    }

    /// The lanes in rising order.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = Lane> {
        std::iter::from_fn(move || {
            let lane = self.lowest()?;
            self.0 &= self.0 - 1;
            Some(lane)
        })
    }
}

impl FromIterator<Lane> for LaneMask {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Lane>>(lanes: I) -> Self {
        lanes.into_iter().fold(Self::NONE, |mask, lane| mask | Self::only(lane))
    }
}

impl BitAnd for LaneMask {
    type Output = Self;
    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for LaneMask {
    type Output = Self;
    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for LaneMask {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitAndAssign for LaneMask {
    #[inline]
    fn bitand_assign(&mut self, other: Self) {
        *self = *self & other;
    }
}

impl BitOrAssign for LaneMask {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl SubAssign for LaneMask {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_widest_mask_holds_its_last_lane_and_no_more() {
        let all = LaneMask::below(64);
        assert_eq!((all.count(), all.span()), (64, 64));
        assert!(all.contains(Lane(63)));
        assert!(!all.contains(Lane(64)));
    }

    #[test]
    fn lanes_come_in_rising_order() {
        let lanes: Vec<u8> = LaneMask(0xA5).iter().map(|lane| lane.0).collect();
        assert_eq!(lanes, [0, 2, 5, 7]);
    }
}
