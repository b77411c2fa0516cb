//! Commands that move a box of rows and slices.

use lanescope_link::Move;

use super::buffer::Buffer;
use super::constants::*;
use super::error::*;
use super::event::Event;
use super::ffi::{Address, In, Out, status};
use super::handle::Handle;
use super::queue::Queue;
use super::schedule::{Enqueue, Work};
use super::transfer::Direction;

/// One side of a move as the program states it: an origin, a row pitch and a slice pitch.
struct Side(In<u64>, u64, u64);

/// A box in memory. Its rows come at rising addresses and do not overlap.
#[derive(Clone, Copy)]
struct Rect {
    start: Address,
    region: [u64; 3],
    row_pitch: u64,
    slice_pitch: u64,
}

impl Side {
    /// `locate` turns the offset and extent of the box into an address.
    fn place(self, region: In<u64>, locate: impl FnOnce(u64, u64) -> Result<Address>) -> Result<Rect> {
        let (origin, region @ [width, height, depth]) = (self.0.array()?, region.array()?);
        require(!region.contains(&0), CL_INVALID_VALUE)?;
        let row_pitch = if self.1 == 0 { width } else { self.1 };
        let least_slice = row_pitch.checked_mul(height).ok_or(CL_INVALID_VALUE)?;
        let slice_pitch = if self.2 == 0 { least_slice } else { self.2 };
        require(row_pitch >= width && slice_pitch >= least_slice, CL_INVALID_VALUE)?;
        let offset =
            |[x, y, z]: [u64; 3]| z.checked_mul(slice_pitch)?.checked_add(y.checked_mul(row_pitch)?)?.checked_add(x);
        let (first, extent) = offset(origin).zip(offset([width, height - 1, depth - 1])).ok_or(CL_INVALID_VALUE)?;
        Ok(Rect { start: locate(first, extent)?, region, row_pitch, slice_pitch })
    }
}

impl Rect {
    fn rows(self) -> impl Iterator<Item = Address> {
        let [_, height, depth] = self.region;
        (0..depth)
            .flat_map(move |z| (0..height).map(move |y| self.start.plus(z * self.slice_pitch + y * self.row_pitch)))
    }

    fn overlaps(self, other: Self) -> bool {
        let width = self.region[0];
        let mut theirs = other.rows().peekable();
        self.rows().any(|row| {
            while theirs.next_if(|their| their.plus(width) <= row).is_some() {}
            theirs.peek().is_some_and(|&their| their < row.plus(width))
        })
    }

    fn copy_to(self, target: Self, owners: impl Send + 'static) -> Work {
        let moves = self.rows().zip(target.rows()).map(move |(from, to)| Move {
            to: to.get(),
            from: Some(from.get()),
            size: self.region[0],
        });
        Work::transfer(moves, move || {
            self.rows().zip(target.rows()).for_each(|(from, to)| to.copy_from(from, self.region[0]));
            drop(owners);
        })
    }
}

fn exchange(
    enqueue: Enqueue,
    direction: Direction,
    buffer: Handle<Buffer>,
    host: Address,
    region: In<u64>,
    [inside, outside]: [Side; 2],
) -> Result<()> {
    let buffer = direction.open(&enqueue, buffer, host)?;
    let inside = inside.place(region, |offset, size| buffer.range(offset, size))?;
    let (from, to) = direction.order(inside, outside.place(region, |offset, _| Ok(host.plus(offset)))?);
    let kind = if direction == Direction::Read { CL_COMMAND_READ_BUFFER_RECT } else { CL_COMMAND_WRITE_BUFFER_RECT };
    enqueue.submit(kind, from.copy_to(to, buffer))
}

macro_rules! exchanges {
    ($($name:ident: $direction:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(
            queue: Handle<Queue>,
            buffer: Handle<Buffer>,
            blocking: u32,
            origin: In<u64>,
            host_origin: In<u64>,
            region: In<u64>,
            row: u64,
            slice: u64,
            host_row: u64,
            host_slice: u64,
            host: Address,
            count: u32,
            waits: In<Handle<Event>>,
            event: Out<Handle<Event>>,
        ) -> i32 {
            status(|| {
                let enqueue = Enqueue::new(queue, count, waits, event)?.blocking(blocking);
                let sides = [Side(origin, row, slice), Side(host_origin, host_row, host_slice)];
                exchange(enqueue, $direction, buffer, host, region, sides)
            })
        }
    )*};
}

exchanges! {
    clEnqueueReadBufferRect: Direction::Read;
    clEnqueueWriteBufferRect: Direction::Write;
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueCopyBufferRect(
    queue: Handle<Queue>,
    source: Handle<Buffer>,
    target: Handle<Buffer>,
    source_origin: In<u64>,
    target_origin: In<u64>,
    region: In<u64>,
    source_row: u64,
    source_slice: u64,
    target_row: u64,
    target_slice: u64,
    count: u32,
    waits: In<Handle<Event>>,
    event: Out<Handle<Event>>,
) -> i32 {
    status(|| {
        let enqueue = Enqueue::new(queue, count, waits, event)?;
        let (source, target) = (source.get_in(&enqueue.queue.context)?, target.get_in(&enqueue.queue.context)?);
        let from =
            Side(source_origin, source_row, source_slice).place(region, |offset, size| source.range(offset, size))?;
        let to =
            Side(target_origin, target_row, target_slice).place(region, |offset, size| target.range(offset, size))?;
        require(!(source.span.overlaps(target.span) && from.overlaps(to)), CL_MEM_COPY_OVERLAP)?;
        enqueue.submit(CL_COMMAND_COPY_BUFFER_RECT, from.copy_to(to, (source, target)))
    })
}
