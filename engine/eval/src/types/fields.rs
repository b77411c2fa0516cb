//! A record's members as one list, with those of its bases and anonymous members.

use std::collections::HashMap;
use std::sync::Arc;

use lanescope_symbols::{BaseOffset, BitField, Record, StaticConstant, Type};

use super::{record_of, same_type};

/// Damaged debug info can make a record hold itself.
const MAX_PARTS: usize = 1024;
const MAX_DEPTH: usize = 32;

/// One move from a record towards a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Offset(u64),
    VirtualBase { below_vtable: u64 },
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: Arc<str>,
    /// The class that declares it.
    pub owner: Type,
    /// Whether `name` alone means another member, or is ambiguous.
    pub hidden: bool,
    pub ty: Type,
    pub path: Vec<Step>,
    pub bits: Option<BitField>,
}

/// A record, or one of its bases or anonymous members.
struct Part {
    ty: Type,
    owner: Type,
    path: Vec<Step>,
    inheritance: usize,
}

impl Field {
    pub fn label(&self) -> String {
        if self.hidden { format!("{}::{}", self.owner.name(), self.name) } else { self.name.to_string() }
    }

    /// Whether `name`, which may be qualified with a class, means this member.
    pub fn answers_to(&self, name: &str) -> bool {
        match name.rsplit_once("::") {
            Some((class, name)) => *self.name == *name && ends_in_name(self.owner.name(), class),
            None => *self.name == *name && !self.hidden,
        }
    }

    pub fn offset(&self) -> Option<u64> {
        fixed_offset(&self.path)
    }

    /// The static member of `ty` or of a base, if the debug info holds its value.
    pub fn constant(ty: &Type, name: &str) -> Option<StaticConstant> {
        let parts = parts(ty);
        let mut constants =
            parts.iter().rev().filter_map(|part| record_of(&part.ty)).flat_map(|record| &record.constants);
        constants.find(|constant| *constant.name == *name).cloned()
    }
}

pub fn ends_in_name(full: &str, name: &str) -> bool {
    full.strip_suffix(name).is_some_and(|outer| outer.is_empty() || outer.ends_with("::"))
}

fn fixed_offset(path: &[Step]) -> Option<u64> {
    path.iter()
        .try_fold(0_u64, |sum, step| if let Step::Offset(offset) = step { sum.checked_add(*offset) } else { None })
}

/// Inherited members come first. Empty if `ty` is not a record.
pub fn fields(ty: &Type) -> Vec<Field> {
    let mut found = Vec::new();
    for part in parts(ty) {
        let members = record_of(&part.ty).into_iter().flat_map(|record| &record.members);
        for member in members.filter(|member| !member.name.is_empty() && !member.name.starts_with("_vptr")) {
            let path = [part.path.as_slice(), &[Step::Offset(member.offset)]].concat();
            let (name, owner, ty) = (member.name.clone(), part.owner.clone(), member.ty.clone());
            found.push((part.inheritance, Field { name, owner, hidden: false, ty, path, bits: member.bits }));
        }
    }
    found.sort_by_key(|(_, field)| field.offset().unwrap_or(u64::MAX));
    let mut depths: HashMap<Arc<str>, Vec<usize>> = HashMap::new();
    for (inheritance, field) in &found {
        depths.entry(field.name.clone()).or_default().push(*inheritance);
    }
    let hide = |(inheritance, field): (usize, Field)| {
        let rivals = depths[&field.name].iter().filter(|depth| **depth <= inheritance);
        Field { hidden: rivals.take(2).count() > 1, ..field }
    };
    found.into_iter().map(hide).collect()
}

/// The class and then its bases, the nearest first, each with the way to it.
pub fn classes_of(ty: &Type) -> Vec<(Type, Vec<Step>)> {
    let mut classes: Vec<Part> = parts(ty).into_iter().filter(|part| same_type(&part.ty, &part.owner)).collect();
    classes.sort_by_key(|part| part.inheritance);
    classes.into_iter().map(|part| (part.ty, part.path)).collect()
}

/// Whether its objects start with a pointer to a vtable.
pub fn is_polymorphic(ty: &Type) -> bool {
    let has_pointer = |record: &Record| record.members.iter().any(|member| member.name.starts_with("_vptr"));
    parts(ty).iter().filter_map(|part| record_of(&part.ty)).any(has_pointer)
}

/// `None` if `base` is not a base of `derived`, and `Some(None)` if its offset is not fixed.
pub fn base_offset(derived: &Type, base: &Type) -> Option<Option<u64>> {
    let is_base = |part: &Part| part.inheritance > 0 && same_type(&part.ty, base);
    parts(derived).into_iter().find(is_base).map(|part| fixed_offset(&part.path))
}

fn parts(ty: &Type) -> Vec<Part> {
    let whole = Part { ty: ty.clone(), owner: ty.strip().clone(), path: Vec::new(), inheritance: 0 };
    let (mut pending, mut found) = (vec![whole], Vec::new());
    let mut virtual_bases = Vec::new();
    while let Some(part) = pending.pop().filter(|_| found.len() < MAX_PARTS) {
        let Some(record) = record_of(&part.ty).filter(|_| part.path.len() < MAX_DEPTH) else { continue };
        let inner = |ty: &Type, owner: &Type, step, inheritance| Part {
            ty: ty.clone(),
            owner: owner.strip().clone(),
            path: [part.path.as_slice(), &[step]].concat(),
            inheritance,
        };
        for base in &record.bases {
            let step = match base.offset {
                BaseOffset::Fixed(offset) => Step::Offset(offset),
                BaseOffset::Virtual { .. } if virtual_bases.contains(&base.ty.name().to_owned()) => continue,
                BaseOffset::Virtual { below_vtable } => {
                    virtual_bases.push(base.ty.name().to_owned());
                    Step::VirtualBase { below_vtable }
                }
                BaseOffset::Unknown => Step::Unknown,
            };
            pending.push(inner(&base.ty, &base.ty, step, part.inheritance + 1));
        }
        let anonymous = record.members.iter().filter(|member| member.name.is_empty());
        pending.extend(
            anonymous.map(|member| inner(&member.ty, &part.owner, Step::Offset(member.offset), part.inheritance)),
        );
        found.push(part);
    }
    found.reverse();
    found
}
