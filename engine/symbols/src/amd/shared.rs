//! Where upstream LLVM puts a kernel's shared variables. Its debug info does not say, so its layout is made again.

use std::cmp::Reverse;

use crate::elf::Elf;
use crate::{Type, TypeKind, Variable};

/// A variable is aligned to its size up to this, whatever its type asks for.
const LARGEST_ACCESS: u64 = 16;
/// Damaged debug info can make a record hold itself.
const MAX_VISITS: usize = 512;

/// The offset of each variable, which comes with the alignment that its declaration asks for.
///
/// `None` unless they fill the kernel's segment exactly: it also holds the variables of the functions that the kernel
/// calls, and lacks those that it never uses.
pub(crate) fn shared_offsets(elf: &Elf, kernel: &str, variables: &[(Variable, Option<u64>)]) -> Option<Vec<u64>> {
    let mut waiting = Vec::new();
    for (index, (variable, asked)) in variables.iter().enumerate() {
        let size = variable.ty.size().filter(|size| (1..1 << 32).contains(size))?;
        let alignment = size
            .next_power_of_two()
            .min(LARGEST_ACCESS)
            .max(alignment(&variable.ty, &mut { MAX_VISITS }))
            .max(asked.unwrap_or(1));
        // Equals are in the order of their mangled names, which two of one name do not show.
        let name = format!("{}{}", variable.name.len(), variable.name);
        if waiting.iter().any(|(_, _, other, _)| *other == name) {
            return None;
        }
        waiting.push((Reverse(alignment), Reverse(size), name, index));
    }
    waiting.sort();
    let (mut offsets, mut end) = (vec![0; variables.len()], 0_u64);
    while let Some(next) = (0..waiting.len()).min_by_key(|&at| end.checked_next_multiple_of(waiting[at].0.0)) {
        let (Reverse(alignment), Reverse(size), _, index) = waiting.remove(next);
        offsets[index] = end.checked_next_multiple_of(alignment)?;
        end = offsets[index].checked_add(size)?;
    }
    (super::shared_size(elf, kernel)? == end).then_some(offsets)
}

/// Only what is more than [`LARGEST_ACCESS`] counts.
fn alignment(ty: &Type, visits: &mut usize) -> u64 {
    let Some(left) = visits.checked_sub(1) else { return 1 };
    *visits = left;
    match ty.strip().kind() {
        TypeKind::Array { element, .. } => alignment(element, visits),
        TypeKind::Vector { .. } => ty.size().and_then(u64::checked_next_power_of_two).unwrap_or(1),
        TypeKind::Record(record) => {
            let parts = record.bases.iter().map(|base| &base.ty).chain(record.members.iter().map(|member| &member.ty));
            parts.map(|part| alignment(part, visits)).chain(record.alignment).max().unwrap_or(1)
        }
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Member, Record};

    #[test]
    fn a_record_that_multiplies_at_each_level_has_an_alignment() {
        let hundredfold = |ty: Type, _| {
            let members = vec![Member { name: "part".into(), ty, offset: 0, bits: None }; 100];
            Type::new("record", Some(32), TypeKind::Record(Record { members, ..Record::default() }))
        };
        let ty = (0..8).fold(Type::integer(4, true).vector(8), hundredfold);
        assert_eq!(alignment(&ty, &mut { MAX_VISITS }), 32);
    }
}
