//! The getters of library classes that can be answered with no call.

use lanescope_symbols::Type;

use super::library::{last_number, member, record, template_name};
use super::{Class, scalar_type};
use crate::geometry::{Fact, Triple};
use crate::scalar::Scalar;

#[derive(Clone, Debug)]
pub struct Property {
    pub method: &'static str,
    /// Its name as a child of the object, if it is worth showing.
    pub label: Option<&'static str>,
    pub ty: Type,
    pub source: Source,
}

#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// At this offset in the object.
    Stored(u64),
    /// With this many dimensions, in SYCL's order.
    Triple(Triple, usize),
    Fact(Fact),
}

const ND_ITEM: [(&str, Option<&str>, Triple); 7] = [
    ("get_global_id", Some("global_id"), Triple::Global),
    ("get_local_id", Some("local_id"), Triple::Local),
    ("get_group", Some("group"), Triple::Group),
    ("get_global_range", Some("global_range"), Triple::GlobalSize),
    ("get_local_range", Some("local_range"), Triple::LocalSize),
    ("get_group_range", None, Triple::GroupCount),
    ("get_offset", None, Triple::Offset),
];

const GROUP: [(&str, Option<&str>, Triple); 4] = [
    ("get_group_id", Some("group_id"), Triple::Group),
    ("get_local_id", Some("local_id"), Triple::Local),
    ("get_local_range", Some("local_range"), Triple::LocalSize),
    ("get_group_range", Some("group_range"), Triple::GroupCount),
];

const LINEAR_IDS: [(&str, Option<&str>, Fact); 3] = [
    ("get_local_linear_id", None, Fact::LocalLinear),
    ("get_group_linear_id", None, Fact::GroupLinear),
    ("get_global_linear_id", None, Fact::GlobalLinear),
];

const SUB_GROUP: [(&str, Option<&str>, Fact); 7] = [
    ("get_local_id", Some("local_id"), Fact::Lane),
    ("get_group_id", Some("group_id"), Fact::WaveIndex),
    ("get_local_range", Some("local_range"), Fact::OccupiedLanes),
    ("get_group_range", Some("group_range"), Fact::WaveCount),
    ("get_max_local_range", None, Fact::Width),
    ("get_local_linear_id", None, Fact::Lane),
    ("get_group_linear_id", None, Fact::WaveIndex),
];

/// An `nd_item` and a `sub_group` hold nothing: their getters ask the device, and so do these.
pub fn properties(ty: &Type) -> Vec<Property> {
    let rank = last_number(ty).unwrap_or(1).clamp(1, 3);
    let triple = |(method, label, triple): (&'static str, _, _)| {
        let ty = sycl_index(if method.ends_with("range") { "range" } else { "id" }, rank);
        Property { method, label, ty, source: Source::Triple(triple, rank as usize) }
    };
    let fact = |(method, label, fact): (&'static str, _, _)| {
        let ty = if method.contains("linear") { scalar_type(Scalar::ULONG) } else { sycl_index("id", 1) };
        Property { method, label, ty, source: Source::Fact(fact) }
    };
    let stored = |method, label, (offset, ty)| Property { method, label, ty, source: Source::Stored(offset) };
    match (template_name(ty).as_str(), Class::of(ty)) {
        ("sycl::nd_item", _) => {
            let sub_group = stored("get_sub_group", None, (0, record("sycl::sub_group", 1, [])));
            ND_ITEM.map(triple).into_iter().chain(LINEAR_IDS.map(fact)).chain([sub_group]).collect()
        }
        ("sycl::group", _) => GROUP.map(triple).into_iter().chain(LINEAR_IDS.map(fact).into_iter().take(2)).collect(),
        ("sycl::sub_group", _) => SUB_GROUP.map(fact).into(),
        ("sycl::item", _) => {
            [("get_id", "id", "MIndex"), ("get_range", "range", "MExtent"), ("get_offset", "offset", "MOffset")]
                .into_iter()
                .filter_map(|(method, label, name)| Some(stored(method, Some(label), member(ty, name)?)))
                .collect()
        }
        (_, Class::Complex(part)) => {
            let second = part.size().unwrap_or(0);
            vec![stored("real", Some("real"), (0, part.clone())), stored("imag", Some("imag"), (second, part))]
        }
        _ => Vec::new(),
    }
}

/// A `sycl::id` or `sycl::range`.
pub fn sycl_index(class: &str, rank: u64) -> Type {
    let storage = scalar_type(Scalar::ULONG).array(Some(rank));
    record(&format!("sycl::{class}<{rank}>"), 8 * rank, [("common_array", storage, 0)])
}
