//! A Fortran array as a value. Its children come in the order of storage, the first subscript fastest.

use lanescope_symbols::{ArrayLayout, Dimension, Shaped, Type};
use lanescope_target::Unavailable;

use super::{Access, Child, Value};
use crate::Reader;
use crate::run::Outcome;
use crate::run::places::shift;

/// An array that claims more is garbage.
const MAX_COUNT: u64 = 1 << 40;

pub(super) struct Grid {
    pub element: Type,
    pub layout: ArrayLayout,
    pub count: u64,
}

impl Grid {
    /// Such as `(1:3,0:1)`.
    pub fn bounds(&self) -> String {
        let bounds =
            |found: &Dimension| format!("{}:{}", found.lower, i128::from(found.lower) + i128::from(found.count) - 1);
        format!("({})", self.layout.dimensions.iter().map(bounds).collect::<Vec<_>>().join(","))
    }

    /// In bytes, if the elements follow each other with no gap.
    pub fn dense_size(&self) -> Option<u64> {
        self.layout.dimensions.iter().try_fold(self.element.size()?, |size, found| {
            size.checked_mul(found.count).filter(|_| found.count <= 1 || found.stride as u64 == size)
        })
    }
}

impl Value {
    pub(super) fn grid(&self, shaped: &Shaped, reader: &Reader) -> Outcome<Grid> {
        let layout = shaped.layout(reader.state, reader.wave.id, self.lane, &self.place)?;
        if layout.dimensions.iter().any(|found| found.count == Dimension::ASSUMED) {
            return Err(Unavailable::other("of assumed size; show a section, as in a(1:10)"));
        }
        let count = layout.dimensions.iter().try_fold(1_u64, |all, found| all.checked_mul(found.count));
        let count =
            count.filter(|count| *count <= MAX_COUNT).ok_or_else(|| Unavailable::other("its bounds are corrupt"))?;
        Ok(Grid { element: shaped.element.clone(), layout, count })
    }

    /// `index` is below the grid's count.
    pub(super) fn cell(&self, grid: &Grid, mut index: u64, reader: &Reader) -> Child {
        let (mut offset, mut subscripts) = (0_u64, Vec::new());
        for Dimension { lower, count, stride } in &grid.layout.dimensions {
            offset = offset.wrapping_add((index % count).wrapping_mul(*stride as u64));
            subscripts.push(lower.wrapping_add_unsigned(index % count).to_string());
            index /= count;
        }
        let name = format!("({})", subscripts.join(","));
        Child {
            access: Access::Suffix(name.clone()),
            name,
            value: self.beside(&grid.element, shift(&grid.layout.data, offset), reader),
        }
    }
}
