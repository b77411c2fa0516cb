//! How clang passes and returns a value on AMD's GPUs: each scalar in registers of its own, but a small record as it
//! lies in memory.

use lanescope_symbols::{BaseOffset, Record, RecordKind, Type, TypeKind};
use lanescope_target::{Part, Passing};

use super::record_of;

/// No record of more bytes fits in registers, so nothing larger is looked into.
const MAX_SIZE: usize = 128;
/// Damaged debug info can make a record hold itself.
const MAX_VISITS: usize = 1024;

/// `None` for a type of unknown size.
pub fn gpu_passing(ty: &Type) -> Option<Passing> {
    let size = if ty.strip().name() == "void" { 0 } else { ty.size()? as usize };
    let mut walk = Walk { parts: Vec::new(), leaves: 0, visits: MAX_VISITS };
    let is_known = size <= MAX_SIZE && walk.add(ty, 0).is_some();
    let (is_record, is_wrapper) = (record_of(ty).is_some(), is_known && walk.leaves <= 1);
    let is_packed = is_record && !is_wrapper && size <= 8;
    let weight = match () {
        () if is_record && is_wrapper => 0,
        () if is_packed || size > MAX_SIZE => size.div_ceil(4),
        () => weight(ty, &mut { MAX_VISITS }),
    };
    let parts = if is_packed { Some(words(0, size).collect()) } else { is_known.then_some(walk.parts) };
    Some(Passing::Gpu { size, is_large: is_record && !is_wrapper && !is_packed, weight, parts })
}

/// Clang adds up the members of a union, and leaves out bases.
fn weight(ty: &Type, visits: &mut usize) -> usize {
    *visits = visits.saturating_sub(1);
    match ty.strip().kind() {
        TypeKind::Record(record) if *visits > 0 => record.members.iter().map(|member| weight(&member.ty, visits)).sum(),
        &TypeKind::Vector { ref element, count } => match element.size() {
            Some(2) => count.div_ceil(2) as usize,
            size => count.saturating_mul(size.unwrap_or(0).div_ceil(4)) as usize,
        },
        _ => ty.size().unwrap_or(0).div_ceil(4) as usize,
    }
}

fn words(offset: usize, size: usize) -> impl Iterator<Item = Part> {
    (0..size).step_by(4).map(move |at| Part { offset: offset + at, size: (size - at).min(4), signed: false })
}

struct Walk {
    parts: Vec<Part>,
    /// How many scalars and vectors it has met.
    leaves: usize,
    visits: usize,
}

impl Walk {
    fn add(&mut self, ty: &Type, offset: usize) -> Option<()> {
        self.visits = self.visits.checked_sub(1)?;
        let size = ty.size().unwrap_or(0) as usize;
        (size <= MAX_SIZE && offset <= MAX_SIZE).then_some(())?;
        match *ty.strip().kind() {
            TypeKind::Record(ref record) => return self.add_record(record, offset, size),
            TypeKind::Array { ref element, count } => {
                let stride = element.size()? as usize;
                return (0..count? as usize).try_for_each(|index| self.add(element, offset + index * stride));
            }
            TypeKind::Vector { ref element, count } => {
                let (each, count) = (element.size()? as usize, (count as usize).min(size));
                match each {
                    1 => self.parts.extend((offset..offset + count).flat_map(|at| words(at, 1))),
                    _ => self.parts.extend(words(offset, (each * count).min(size))),
                }
            }
            TypeKind::Integer { signed } | TypeKind::Char { signed } if size < 4 => {
                self.parts.push(Part { offset, size, signed })
            }
            // An enumeration's signedness is not at hand, and only a negative value would need it.
            _ => self.parts.extend(words(offset, size)),
        }
        self.leaves += 1;
        Some(())
    }

    /// Fails where clang may spell out padding or bit-fields as members, which debug info does not show.
    fn add_record(&mut self, record: &Record, offset: usize, size: usize) -> Option<()> {
        let first = self.parts.len();
        for base in &record.bases {
            let BaseOffset::Fixed(start) = base.offset else { return None };
            self.add(&base.ty, offset.checked_add(start as usize)?)?;
        }
        for member in &record.members {
            let (before, is_overaligned) = (self.parts.len(), record.alignment.is_some());
            self.add(&member.ty, offset.checked_add(member.offset as usize)?)?;
            let follows = before == first || self.parts.get(before)?.offset <= self.parts[before - 1].offset + 4;
            (member.bits.is_none() && self.parts.len() > before && (follows || !is_overaligned)).then_some(())?;
        }
        if record.kind == RecordKind::Union {
            self.parts.drain(first..).all(|part| part.size == 4).then_some(())?;
            self.parts.extend(words(offset, size));
        }
        self.parts[first..].last().is_none_or(|last| last.offset + last.size == offset + size).then_some(())
    }
}
