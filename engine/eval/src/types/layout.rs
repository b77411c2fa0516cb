//! What follows from a type's layout, where debug info does not state it.

use lanescope_symbols::{Type, TypeKind};

/// Damaged debug info can make a record hold itself.
const MAX_VISITS: usize = 4096;

/// A power of two.
pub fn alignment(ty: &Type) -> u64 {
    natural_alignment(ty, &mut { MAX_VISITS }, 32)
}

fn natural_alignment(ty: &Type, visits: &mut usize, depth: usize) -> u64 {
    let (Some(left), Some(depth)) = (visits.checked_sub(1), depth.checked_sub(1)) else { return 1 };
    *visits = left;
    let size = ty.size().unwrap_or(0);
    let wanted = match ty.strip().kind() {
        TypeKind::Array { element, .. } => natural_alignment(element, visits, depth),
        TypeKind::Complex(_) => size / 2,
        TypeKind::MemberPointer { .. } => 8,
        TypeKind::Record(record) => {
            let bases = record.bases.iter().map(|base| (&base.ty, 0));
            let members = record.members.iter().map(|member| (&member.ty, member.bits.map_or(member.offset, |_| 0)));
            let parts: Vec<_> =
                bases.chain(members).map(|(ty, at)| (natural_alignment(ty, visits, depth), at)).collect();
            let is_packed = parts.iter().any(|(alignment, at)| at % alignment != 0 || !size.is_multiple_of(*alignment));
            let natural = parts.iter().map(|part| part.0).max().filter(|_| !is_packed);
            natural.max(record.alignment).unwrap_or(1)
        }
        _ => size,
    };
    if wanted.is_power_of_two() { wanted.min(1 << 16) } else { 1 }
}
