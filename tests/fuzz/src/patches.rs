//! Real files are too large to mutate whole, so an input names one of them and lists changes to it.

use std::ops::Range;

use object::{Object, ObjectSection};

pub struct Original {
    pub bytes: Vec<u8>,
    /// Each is as likely to be changed as the next.
    parts: Vec<Range<usize>>,
}

impl Original {
    pub fn new(bytes: Vec<u8>, mut parts: Vec<Range<usize>>) -> Self {
        parts.retain(|part| !part.is_empty());
        Self { bytes, parts }
    }

    pub fn whole(bytes: Vec<u8>) -> Self {
        let parts = Vec::from([0..bytes.len()]);
        Self::new(bytes, parts)
    }

    /// Its headers and each of its sections, and `favourite` as much as all those together.
    pub fn elf(bytes: Vec<u8>, favourite: &str) -> Self {
        let file = object::File::parse(&*bytes).unwrap();
        let range = |section: object::Section| section.file_range().map(|(at, size)| at as usize..(at + size) as usize);
        let mut parts: Vec<_> = file.sections().filter_map(range).collect();
        parts.extend([0..512, section_table(&bytes)]);
        parts.extend(vec![file.section_by_name(favourite).and_then(range).unwrap_or_default(); parts.len()]);
        Self::new(bytes, parts)
    }

    /// A change is eight bytes: the part, three of an offset in it, the kind of change, and three of a value.
    pub fn changed(&self, changes: &[u8]) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for &[part, low, middle, high, kind, a, b, c] in changes.as_chunks().0 {
            let part = &self.parts[usize::from(part) % self.parts.len()];
            let place = |offset: [u8; 4]| part.start + u32::from_le_bytes(offset) as usize % part.len();
            let (at, other) = (place([low, middle, high, 0]), place([a, b, c, 0]));
            let (at, new) = match kind % 8 {
                0 | 1 => (at, vec![a]),
                2 => (at, vec![bytes[at].wrapping_add_signed(a as i8 % 4)]),
                3 => (at, vec![a, b, c]),
                4 => (at & !3, vec![a, b & 3, 0, 0]),
                5 => (at & !3, vec![a | 0xf0, 0xff, 0xff, c | 0x7f]),
                6 => (at, [&[a][..], &[0xff; 7], &[b, c]].concat()[..8 + usize::from(kind / 8 % 3)].into()),
                _ => (at & !3, bytes[other & !3..].iter().take(4 + usize::from(kind / 8 % 4) * 4).copied().collect()),
            };
            bytes[at..].iter_mut().zip(new).for_each(|(old, new)| *old = new);
        }
        bytes
    }
}

pub fn section_table(elf: &[u8]) -> Range<usize> {
    let start = u64::from_le_bytes(elf[40..48].try_into().unwrap()) as usize;
    start..start + 64 * usize::from(u16::from_le_bytes([elf[60], elf[61]]))
}

/// The first byte of an input chooses, and the rest is returned.
pub fn choose<'a, T>(all: &'a [T], input: &'a [u8]) -> (&'a T, &'a [u8]) {
    let (first, rest) = input.split_first().unwrap_or((&0, &[]));
    (&all[usize::from(*first) % all.len()], rest)
}
