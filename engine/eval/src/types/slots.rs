//! `std::tuple`, which holds all of its slots, and `std::optional` and `std::variant`, which hold the one that a tag names.

use lanescope_symbols::Type;

use super::library::{any_member, member};
use super::{Field, fields, record_of, scalar_of};
use crate::scalar::Scalar;

const MAX_SLOTS: u64 = 256;

#[derive(Clone, Debug)]
pub struct Slots {
    /// Its offset and format.
    pub tag: Option<(u64, Scalar)>,
    pub slots: Vec<Slot>,
    /// Its one slot has the number 1.
    pub is_optional: bool,
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub number: u64,
    pub offset: u64,
    pub ty: Type,
}

pub fn recognise(name: &str, ty: &Type) -> Option<Slots> {
    let tag = |names: &[&str]| any_member(ty, names).and_then(|(offset, ty)| Some((offset, scalar_of(&ty)?)));
    let (tag, slots) = match name {
        "std::optional" => {
            let (offset, ty) = any_member(ty, &["_M_value", "__val_"])?;
            (Some(tag(&["_M_engaged", "__engaged_"])?), vec![Slot { number: 1, offset, ty }])
        }
        "std::variant" => (Some(tag(&["_M_index", "__index"])?), alternatives(ty)?),
        "std::tuple" => {
            let (start, leaves) = member_named(ty, "__base_").unwrap_or_else(|| (0, ty.clone()));
            let mut slots: Vec<Slot> = fields(&leaves).iter().filter_map(|field| tuple_slot(field, start)).collect();
            slots.sort_by_key(|slot| slot.number);
            (None, slots)
        }
        _ => return None,
    };
    (!slots.is_empty()).then_some(Slots { tag, slots, is_optional: name == "std::optional" })
}

/// Unlike [`member`], it does not look into the program's own types.
fn member_named(ty: &Type, name: &str) -> Option<(u64, Type)> {
    fields(ty).into_iter().find(|field| *field.name == *name).and_then(|field| Some((field.offset()?, field.ty)))
}

/// Each is kept by a base whose first template argument is its number.
fn tuple_slot(field: &Field, start: u64) -> Option<Slot> {
    ["_M_head_impl", "__value_"].contains(&&*field.name).then_some(())?;
    let digits = field.owner.name().split_once('<')?.1.split(|c: char| !c.is_ascii_digit()).next()?;
    Some(Slot { number: digits.parse().ok()?, offset: start.checked_add(field.offset()?)?, ty: field.ty.clone() })
}

/// Both libraries nest unions of a first alternative and the rest. gcc does not always list the variant's arguments.
fn alternatives(variant: &Type) -> Option<Vec<Slot>> {
    let (offset, mut rest) = member(variant, "_M_u").or_else(|| member(variant, "__data"))?;
    let mut slots = Vec::new();
    for number in 0..MAX_SLOTS {
        let part = |gnu, llvm| member_named(&rest, gnu).or_else(|| member_named(&rest, llvm)).map(|(_, ty)| ty);
        let Some((holder, tail)) = part("_M_first", "__head").zip(part("_M_rest", "__tail")) else { break };
        let ty = record_of(&holder)?.template_arguments.iter().find(|argument| argument.value.is_none())?.ty.clone();
        slots.push(Slot { number, offset, ty });
        rest = tail;
    }
    Some(slots)
}
