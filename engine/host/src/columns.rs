//! A thread's values as the engine's columns.

use lanescope_target::{Column, Error, LaneMask, Result, Unavailable};

const MAX_READ: usize = 256 << 20;

pub fn memory_column(
    lanes: LaneMask,
    offsets: &[u64],
    size: usize,
    read: impl Fn(u64, &mut [u8]) -> Result<(), Unavailable>,
) -> Column {
    if size > MAX_READ {
        return Column::unavailable(lanes, Unavailable::other(format_args!("larger than {} MiB", MAX_READ >> 20)));
    }
    let mut column = Column::new(size, lanes);
    for lane in lanes.iter() {
        if let Err(why) = read(offsets[lane.index()], column.slot(lane)) {
            column.fail(LaneMask::only(lane), why);
        }
    }
    column
}

pub fn register_column(lanes: LaneMask, value: Result<Vec<u8>>) -> Column {
    match value {
        Ok(value) => {
            let mut column = Column::new(value.len(), lanes);
            lanes.iter().for_each(|lane| column.slot(lane).copy_from_slice(&value));
            column
        }
        Err(Error::Unavailable(why)) => Column::unavailable(lanes, why),
        Err(error) => Column::unavailable(lanes, Unavailable::other(error)),
    }
}
