//! Reads from a driver that answers for one lane at a time.

use lanescope_target::{Column, Lane, LaneMask, Unavailable};

/// A column of more bytes than this is refused.
const LARGEST_READ: usize = 1 << 30;

/// `read` fills one lane's `size` bytes, or says why it cannot.
pub fn column(
    size: usize,
    lanes: LaneMask,
    mut read: impl FnMut(Lane, &mut [u8]) -> Result<(), Unavailable>,
) -> Column {
    if size.saturating_mul(lanes.count()) > LARGEST_READ {
        return Column::unavailable(lanes, Unavailable::other("more than 1 GiB cannot be read at once"));
    }
    let mut column = Column::new(size, lanes);
    for lane in lanes.iter() {
        if let Err(why) = read(lane, column.slot(lane)) {
            column.fail(LaneMask::only(lane), why);
        }
    }
    column
}
