//! Mends the relocation of a zebin's debug info.
//!
//! The driver finds a kernel's address by the name of a symbol. Some builds of the compiler, Debian's among them,
//! scramble those names in a module with several kernels. Each kernel's debug info still comes in the order of its code.

use std::borrow::Cow;

use object::{Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationTarget};

use super::{File, Section};

/// The kinds of relocation. An offset into another debug section has the second.
const WIDE: u32 = 1;
const NARROW: u32 = 2;

/// The compiler pads a kernel's code with less than this.
const MAX_PADDING: u64 = 512;

pub(super) fn relocate_again(file: &File<'_>, section: &Section<'_, '_>, contents: &mut Cow<'_, [u8]>) {
    let Some(kernels) = scrambled_kernels(file) else { return };
    let is_frames = section.name() == Ok(".debug_frame");
    let starts = unit_starts(contents);
    let mut kernels_begun = 0;
    for (index, (offset, relocation)) in section.relocations().enumerate() {
        let addend = relocation.addend() as u64;
        let (base, size) = match kind(&relocation) {
            NARROW => (Some(0), 4),
            // Each function has two: to its common entry, and to its code.
            WIDE if is_frames && index % 2 == 0 => (Some(0), 8),
            WIDE if is_frames => {
                kernels_begun += usize::from(addend == 0);
                (kernels.get(kernels_begun.wrapping_sub(1)).copied(), 8)
            }
            WIDE => (kernels.get(unit_holding(&starts, offset)).copied(), 8),
            _ => continue,
        };
        if let Some(field) = contents.to_mut().get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size)) {
            field.copy_from_slice(&base.map_or(0, |base| base.wrapping_add(addend)).to_le_bytes()[..size]);
        }
    }
}

/// The address of each unit's code, if the names are wrong and each unit is as long as the code that has its turn.
fn scrambled_kernels(file: &File<'_>) -> Option<Vec<u64>> {
    let is_code = |name: &str| name.starts_with(".text.");
    let code: Vec<_> = file.sections().filter(|section| section.name().is_ok_and(is_code)).collect();
    let info = file.section_by_name(".debug_info").filter(|_| code.len() > 1)?;
    let starts = Some(unit_starts(info.data().ok()?)).filter(|starts| starts.len() == code.len())?;
    let (mut ends, mut is_scrambled) = (vec![0; code.len()], false);
    for (offset, relocation) in info.relocations() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
        let (name, unit) = (file.symbol_by_index(symbol).ok()?.name().unwrap_or(""), unit_holding(&starts, offset));
        if kind(&relocation) == WIDE {
            ends[unit] = ends[unit].max(relocation.addend() as u64);
            is_scrambled |= code[unit].name() != Ok(name);
        } else {
            is_scrambled |= is_code(name);
        }
    }
    let fits = code.iter().zip(ends).all(|(code, end)| code.size().wrapping_sub(end) < MAX_PADDING);
    (is_scrambled && fits).then(|| code.iter().map(ObjectSection::address).collect())
}

fn kind(relocation: &Relocation) -> u32 {
    if let RelocationFlags::Elf { r_type } = relocation.flags() { r_type.0 } else { 0 }
}

/// Each unit of a section opens with its length.
fn unit_starts(section: &[u8]) -> Vec<u64> {
    let next =
        |&start: &u64| Some(start + 4 + u64::from(u32::from_le_bytes(*section[start as usize..].first_chunk()?)));
    std::iter::successors(Some(0), |start| next(start).filter(|&next| next < section.len() as u64)).collect()
}

fn unit_holding(starts: &[u64], offset: u64) -> usize {
    starts.partition_point(|&start| start <= offset) - 1
}
