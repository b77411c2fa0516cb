//! Finds the elements of a container.

use lanescope_symbols::Type;
use lanescope_target::Unavailable;

use super::Pointer;
use super::library::record;
use crate::scalar::bits_of;

pub const MAX_RANK: usize = 3;
/// No program has a member of this name.
pub const ROW_MARK: &str = "[data]";
/// A container that claims more is garbage.
const MAX_BYTES: u64 = 1 << 40;
const MAX_HEADER: u64 = 256;

/// Where a container keeps its description. Offsets count from the start of its header.
#[derive(Clone, Debug)]
pub struct Layout {
    pub data: Pointer,
    /// Where the object keeps a pointer to its header, if it is not the header itself.
    pub header: Option<u64>,
    pub extent: Extent,
}

#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Fixed(u64),
    Counted(u64),
    Until {
        end: u64,
        capacity: u64,
    },
    /// A string of libc++. With its lowest bit clear, the first byte is twice the length and the text follows it.
    LlvmString,
    Ranges {
        rank: usize,
        shape: u64,
        pitch: u64,
        origin: Option<u64>,
    },
}

/// A box of elements inside a larger one. The last dimension varies fastest.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub data: u64,
    pub rank: usize,
    pub shape: [u64; MAX_RANK],
    /// The shape of the larger box.
    pub pitch: [u64; MAX_RANK],
}

impl Layout {
    pub fn rank(&self) -> usize {
        if let Extent::Ranges { rank, .. } = self.extent { rank } else { 1 }
    }

    pub fn header_size(&self) -> usize {
        let end = match self.extent {
            Extent::Fixed(_) | Extent::LlvmString => 0,
            Extent::Counted(count) => count.saturating_add(8),
            Extent::Until { end, capacity } => end.max(capacity).saturating_add(8),
            Extent::Ranges { rank, shape, pitch, .. } => shape.max(pitch).saturating_add(8 * rank as u64),
        };
        end.max(self.data.offset.saturating_add(self.data.scalar.size() as u64)).min(MAX_HEADER) as usize
    }

    /// The start of the header that matters. A device leaves the bytes before it unwritten.
    pub fn header_start(&self) -> usize {
        let start = match self.extent {
            Extent::Ranges { shape, origin, .. } => origin.unwrap_or(shape).min(self.data.offset),
            _ => 0,
        };
        self.header_size().min(start as usize)
    }

    /// `header` holds the bytes from [`Layout::header_start`] on. `own` is the container's address.
    pub fn window(&self, header: &[u8], own: Option<u64>, element_size: u64) -> Result<Window, Unavailable> {
        self.decode(header, own, element_size.max(1))
            .ok_or_else(|| Unavailable::other("corrupt, or not yet constructed"))
    }

    fn decode(&self, header: &[u8], own: Option<u64>, element_size: u64) -> Option<Window> {
        let read = |offset: u64, size: usize| {
            let start = (offset as usize).checked_sub(self.header_start())?;
            Some(bits_of(header.get(start..)?.get(..size)?) as u64)
        };
        let mut data = read(self.data.offset, self.data.scalar.size())?;
        let (mut shape, mut pitch) = ([1; MAX_RANK], [1; MAX_RANK]);
        match self.extent {
            Extent::Fixed(count) => shape[0] = count,
            Extent::Counted(count) => shape[0] = read(count, 8)?,
            Extent::LlvmString if read(0, 1)? & 1 == 1 => shape[0] = read(8, 8)?,
            Extent::LlvmString => {
                shape[0] = read(0, 1).map(|first| first / 2).filter(|length| length * element_size < 23)?;
                data = own?.checked_add(element_size)?;
            }
            Extent::Until { end, capacity } => {
                let bytes = read(end, 8)?.checked_sub(data)?;
                (bytes % element_size == 0 && read(end, 8)? <= read(capacity, 8)?).then_some(())?;
                shape[0] = bytes / element_size;
            }
            Extent::Ranges { rank, shape: shape_at, pitch: pitch_at, origin } => {
                let mut skipped = 0_u64;
                for axis in 0..rank {
                    let at = |start: u64| read(start.checked_add(8 * axis as u64)?, 8);
                    (shape[axis], pitch[axis]) = (at(shape_at)?, at(pitch_at)?);
                    (shape[axis] <= pitch[axis]).then_some(())?;
                    skipped = skipped.checked_mul(pitch[axis])?.checked_add(origin.map_or(Some(0), at)?)?;
                }
                data = data.checked_add(skipped.checked_mul(element_size)?)?;
            }
        }
        pitch[0] = shape[0];
        let bytes = pitch.iter().try_fold(element_size, |bytes, length| bytes.checked_mul((*length).max(1)))?;
        (bytes <= MAX_BYTES).then_some(Window { data, rank: self.rank(), shape, pitch })
    }

    /// The type of a [`Window`] of `rank` dimensions on these elements, as [`Window::to_bytes`] stores it.
    pub fn window_type(&self, rank: usize) -> Type {
        let Pointer { target, space, .. } = &self.data;
        let name = (0..rank).fold(target.clone(), |ty, _| ty.array(None));
        let lengths = Type::integer(8, false).array(Some(rank as u64));
        let members =
            [(ROW_MARK, target.pointer(*space), 0), ("shape", lengths.clone(), Window::SHAPE), ("pitch", lengths, 32)];
        record(name.name(), Window::SIZE as u64, members)
    }

    pub fn is_window_type(ty: &Type) -> bool {
        super::record_of(ty).and_then(|record| record.members.first()).is_some_and(|data| &*data.name == ROW_MARK)
    }
}

impl Window {
    pub const SIZE: usize = 56;
    /// Where [`Window::to_bytes`] puts the shape.
    pub const SHAPE: u64 = 8;

    /// The distance between neighbours along `axis`, in elements.
    pub fn stride(&self, axis: usize) -> u64 {
        self.pitch[axis + 1..].iter().product()
    }

    /// The window of one dimension less at `index`. With no dimension left, it is one element.
    pub fn row(&self, index: i128, element_size: u64) -> Result<Self, Unavailable> {
        let index = within(index, self.shape[0])?;
        let rest = |lengths: [u64; MAX_RANK]| [lengths[1], lengths[2], 1];
        let data = self.data.wrapping_add(index * self.stride(0) * element_size);
        Ok(Self { data, rank: self.rank.saturating_sub(1), shape: rest(self.shape), pitch: rest(self.pitch) })
    }

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let words = std::iter::once(self.data).chain(self.shape).chain(self.pitch);
        bytes.chunks_mut(8).zip(words).for_each(|(slot, word)| slot.copy_from_slice(&word.to_le_bytes()));
        bytes
    }
}

pub fn within(index: i128, count: u64) -> Result<u64, Unavailable> {
    let inside = u64::try_from(index).ok().filter(|index| *index < count);
    inside.ok_or_else(|| Unavailable::other(format!("index {index} is out of range: the size is {count}")))
}
