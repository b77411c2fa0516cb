//! What Intel's entries leave unsaid: whether a function is optimised, and where a variable's location holds.

use std::sync::Arc;

use gimli::constants as dw;
use lanescope_target::Unavailable;

use super::Dwarf;
use super::entry::{Entry, Key};
use crate::function::{Function, ScopeId};
use crate::location::{Expression, Op, Part};
use crate::types::MAX_CHAIN;
use crate::{Location, Type, TypeKind, Variable};

/// Older compilers add the work-item's ids to each kernel, mostly with no location.
const WORK_ITEM_ID: &str = "__ocl_dbg_";

impl Entry<'_> {
    /// Unoptimised code keeps every variable in memory, but for the counters that OpenMP adds.
    pub(super) fn is_optimized_for_intel(&self) -> bool {
        let entries =
            self.descendants(isize::MAX, |tag| tag == dw::DW_TAG_variable || tag == dw::DW_TAG_formal_parameter);
        let is_own = |entry: &&Entry<'_>| {
            !entry.has(dw::DW_AT_const_value)
                && !entry.has(dw::DW_AT_address_class)
                && !entry.name().is_some_and(|name| name.starts_with(".omp."))
                && !entry.name().is_some_and(|name| name.starts_with(WORK_ITEM_ID))
        };
        let all: Vec<_> = entries.iter().map(|(_, entry)| entry).filter(is_own).map(Entry::variable_location).collect();
        !all.is_empty() && all.iter().all(Location::is_nowhere) || !all.iter().all(Location::is_in_memory)
    }
}

impl Dwarf {
    /// A local of `scope` as it is at `address`.
    pub(super) fn as_on_intel(
        self: &Arc<Self>,
        function: &Function,
        scope: ScopeId,
        address: u64,
        local: Variable,
    ) -> Option<Variable> {
        let location = match &local.location {
            _ if local.name.starts_with(WORK_ITEM_ID) => return None,
            // Older compilers put the location of a shared variable into a scope that has no code.
            location if location.is_nowhere() => {
                let shared = self.shared_in(&self.entry(Key(function.key()))?, isize::MAX);
                let same = shared.into_iter().find(|other| (&other.name, other.line) == (&local.name, local.line));
                same.map(|other| other.location).unwrap_or_default()
            }
            location if location.is_shared() || location.is_constant() => return Some(local),
            location if function.optimized && !is_reliable(function, scope, address, &local) => {
                let why =
                    Unavailable::other("the compiler's location for it is unreliable; build without optimisation");
                location.at(address).map(|_| Location::always(Expression::new(vec![Op::Fail(why)]))).unwrap_or_default()
            }
            // The frame is not made yet, so its pointer is still the caller's.
            _ if !function.optimized && address < function.body() => {
                Location::always(Expression::new(vec![Op::Fail(Unavailable::Unwritten)]))
            }
            location if may_be_interleaved(&local.ty, location.at(address)) => {
                let why = "the compiler does not say how it lays out an array in a kernel that makes no call";
                Location::always(Expression::new(vec![Op::Fail(Unavailable::other(why))]))
            }
            location => location.between(&[Op::OnlyLanesInFrame], &[]),
        };
        Some(Variable { location, ..local })
    }
}

/// In optimised code a range may start before its value is computed, and one that reaches the end of the function may
/// outlast its register. That leaves a parameter as it was passed.
fn is_reliable(function: &Function, scope: ScopeId, address: u64, local: &Variable) -> bool {
    let first = local.location.first_range().filter(|range| range.contains(&address));
    local.is_parameter && scope == ScopeId::ROOT && first.is_some_and(|range| function.part(range.end).is_some())
}

/// A kernel with no stack counts from a base and its thread's offset. There the compiler may put the lanes' copies of
/// each element side by side, and still describe each lane's array as one block.
fn may_be_interleaved(ty: &Type, location: Option<&Expression>) -> bool {
    let only_member = |ty: &Type| match ty.strip().kind() {
        TypeKind::Record(record) if let [member] = &record.members[..] => Some(member.ty.clone()),
        _ => None,
    };
    let adds_offset = |part: &Part| part.ops.contains(&Op::BitsOf(8)) && part.ops.contains(&Op::BitsOf(4));
    location.is_some_and(|location| location.parts().iter().any(adds_offset))
        && std::iter::successors(Some(ty.clone()), only_member)
            .take(MAX_CHAIN)
            .any(|ty| matches!(ty.strip().kind(), TypeKind::Array { .. }))
}
