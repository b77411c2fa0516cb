//! The XSAVE area, in the uncompacted form that ptrace and core files use.

use std::ops::Range;

use lanescope_target::{Error, Result, Unavailable};

/// Where Linux notes which components are enabled.
const ENABLED_AT: usize = 464;
/// The header's mask of the components that are not in their initial state.
const IN_USE_AT: usize = 512;

/// By their bit in XCR0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Component {
    X87 = 0,
    Sse = 1,
    /// The upper halves of ymm0 to ymm15.
    Avx = 2,
    Masks = 5,
    /// The upper halves of zmm0 to zmm15.
    ZmmHigh = 6,
    /// zmm16 to zmm31.
    MoreZmm = 7,
    TileConfig = 17,
    TileData = 18,
    Apx = 19,
}

/// Each component's offset on Intel's and on AMD's processors, for core files that do not record theirs.
const USUAL_OFFSETS: [(Component, usize, usize); 7] = [
    (Component::Avx, 576, 576),
    (Component::Masks, 1088, 832),
    (Component::ZmmHigh, 1152, 896),
    (Component::MoreZmm, 1664, 1408),
    (Component::TileConfig, 2752, 2752),
    (Component::TileData, 2816, 2816),
    (Component::Apx, 960, 960),
];
const INTEL_AVX512_END: usize = 2688;

#[derive(Clone)]
pub struct Part {
    pub component: Component,
    pub range: Range<usize>,
}

pub struct Layout {
    offsets: Vec<(Component, usize)>,
    size: usize,
}

pub fn float_slot(index: usize) -> Range<usize> {
    32 + 16 * index..48 + 16 * index
}

pub fn vector_slot(index: usize) -> Range<usize> {
    160 + 16 * index..176 + 16 * index
}

fn mask_at(area: &[u8], offset: usize) -> Option<u64> {
    area.get(offset..)?.first_chunk().map(|bytes| u64::from_le_bytes(*bytes))
}

impl Layout {
    fn new(area: &[u8], offset_of: impl Fn((Component, usize, usize)) -> Option<usize>) -> Self {
        let enabled = mask_at(area, ENABLED_AT).filter(|_| area.len() > IN_USE_AT).unwrap_or(0);
        let present = USUAL_OFFSETS.into_iter().filter(|row| enabled >> row.0 as u32 & 1 != 0);
        Self { offsets: present.filter_map(|row| Some((row.0, offset_of(row)?))).collect(), size: area.len() }
    }

    pub fn of_this_processor(area: &[u8]) -> Self {
        Self::new(area, |row| Some(std::arch::x86_64::__cpuid_count(0xd, row.0 as u32).ebx as usize))
    }

    /// `note` is NT_X86_XSAVE_LAYOUT (Linux 6.12): four words for each component, its number, size, offset and flags.
    pub fn of_core(area: &[u8], note: Option<&[u8]>) -> Self {
        Self::new(area, |(component, intel, amd)| match note {
            Some(note) => {
                let mut rows = note.as_chunks().0.chunks_exact(4);
                rows.find(|row| u32::from_le_bytes(row[0]) == component as u32)
                    .map(|row| u32::from_le_bytes(row[2]) as usize)
            }
            None => Some(if area.len() < INTEL_AVX512_END { amd } else { intel }),
        })
    }

    pub fn part(&self, component: Component, offset: usize, size: usize) -> Option<Part> {
        let start = self.offsets.iter().find(|row| row.0 == component)?.1 + offset;
        (start + size <= self.size).then_some(Part { component, range: start..start + size })
    }

    /// The first 16 bytes, the next 16 and the last 32, as far as the processor has them.
    pub fn vector(&self, index: usize) -> Option<Vec<Part>> {
        if let Some(index) = index.checked_sub(16) {
            let pieces = [(0, 16), (16, 16), (32, 32)].into_iter();
            return pieces.map(|(offset, size)| self.part(Component::MoreZmm, 64 * index + offset, size)).collect();
        }
        let low = Some(Part { component: Component::Sse, range: vector_slot(index) });
        let parts = [low, self.part(Component::Avx, 16 * index, 16), self.part(Component::ZmmHigh, 32 * index, 32)];
        Some(parts.into_iter().map_while(|part| part).collect())
    }
}

/// The bytes of an extension in its initial state mean nothing, and its registers are 0.
fn is_initial(area: &[u8], component: Component) -> bool {
    component as u32 > Component::Sse as u32
        && mask_at(area, IN_USE_AT).is_some_and(|mask| mask >> component as u32 & 1 == 0)
}

pub fn read(area: &[u8], parts: &[Part]) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    for part in parts {
        let bytes = area.get(part.range.clone()).ok_or_else(|| Error::from(Unavailable::other("not recorded")))?;
        let is_zero = is_initial(area, part.component);
        value.extend(bytes.iter().map(|byte| if is_zero { 0 } else { *byte }));
    }
    Ok(value)
}

/// `area` is the kernel's, which holds every part and has cleared the unused ones.
pub fn write(area: &mut [u8], parts: &[Part], mut value: &[u8]) {
    for part in parts {
        let (piece, rest) = value.split_at(part.range.len());
        value = rest;
        if area[part.range.clone()] == *piece {
            continue;
        }
        area[part.range.clone()].copy_from_slice(piece);
        if let Some(mask) = mask_at(area, IN_USE_AT) {
            area[IN_USE_AT..][..8].copy_from_slice(&(mask | 1 << part.component as u32).to_le_bytes());
        }
    }
}
