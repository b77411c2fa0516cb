//! Lowers arrays and strings, whose lengths may be known only at run time.

use gimli::{AttributeValue, DwAt, UnitOffset, constants as dw};

use super::entry::{Entry, Key};
use super::types::integer;
use crate::location::{Op, decode};
use crate::shaped::{Axis, Quantity};
use crate::types::{Bound, CHARACTER, Definition, MAX_CHAIN};
use crate::{Language, Location, Shaped, Type, TypeKind};

/// gfortran says with these that a hidden argument points to a string's length.
const CALL4: u8 = dw::DW_OP_call4.0;
const DEREF: u8 = dw::DW_OP_deref.0;

impl Entry<'_> {
    /// An attribute that is a constant, an expression, or a reference to a variable.
    fn quantity(&self, name: DwAt) -> Option<Quantity> {
        Some(match self.raw_value(name)? {
            AttributeValue::Exprloc(gimli::Expression(bytes)) | AttributeValue::Block(bytes) => {
                Quantity::Stored(Location::always(decode(&bytes, self).between(&[], &[Op::StackValue])), 8)
            }
            value if let Some(value) = integer(&value) => Quantity::Fixed(value as i64),
            _ => {
                let variable = self.follow(name)?;
                Quantity::Stored(variable.variable_location(), variable.underlying_size().unwrap_or(8) as usize)
            }
        })
    }

    fn subranges(&self) -> impl Iterator<Item = Self> {
        self.children(&[dw::DW_TAG_subrange_type]).take(MAX_CHAIN)
    }
}

pub(super) fn array(entry: &Entry<'_>, element: Type) -> Definition {
    if entry.dwarf.language(entry.key.unit()) == Language::Fortran {
        return Definition::unnamed(TypeKind::Shaped(shaped(entry, element)));
    }
    let mut lengths: Vec<_> = entry.subranges().map(|range| length(&range)).collect();
    if let [Some(Bound { quantity: Quantity::Fixed(last), addend })] = lengths[..]
        && entry.flag(dw::DW_AT_GNU_vector)
    {
        return Definition::unnamed(TypeKind::Vector { element, count: last.wrapping_add(addend) as u64 });
    }
    let innermost = of_length(element, lengths.pop().flatten());
    lengths.into_iter().rev().fold(innermost, |inner, length| of_length(inner.into(), length))
}

fn length(range: &Entry<'_>) -> Option<Bound> {
    let (name, addend) = if range.has(dw::DW_AT_count) { (dw::DW_AT_count, 0) } else { (dw::DW_AT_upper_bound, 1) };
    Some(Bound { quantity: range.quantity(name)?, addend })
}

fn of_length(element: Type, length: Option<Bound>) -> Definition {
    let (count, bound) = match length {
        Some(Bound { quantity: Quantity::Fixed(value), addend }) => {
            (u64::try_from(value.wrapping_add(addend)).ok(), None)
        }
        bound => (None, bound),
    };
    Definition { bound, ..Definition::unnamed(TypeKind::Array { element, count }) }
}

fn shaped(entry: &Entry<'_>, element: Type) -> Shaped {
    let axis = |range: Entry<'_>| Axis {
        lower: range.quantity(dw::DW_AT_lower_bound).unwrap_or(Quantity::Fixed(1)),
        upper: range.quantity(dw::DW_AT_upper_bound),
        stride: range.quantity(dw::DW_AT_byte_stride),
    };
    let axes: Vec<Axis> = entry.subranges().map(axis).collect();
    let guard = |name, reason| Some((entry.quantity(name)?, reason));
    let guard = match entry.has(dw::DW_AT_rank) {
        true => Some((Quantity::Fixed(0), "arrays of assumed rank are not supported")),
        false => guard(dw::DW_AT_allocated, "not allocated").or_else(|| guard(dw::DW_AT_associated, "not associated")),
    };
    Shaped { element, rank: axes.len(), axes, data: entry.quantity(dw::DW_AT_data_location), guard }
}

pub(super) fn string(entry: &Entry<'_>) -> Definition {
    let size = entry.number(dw::DW_AT_string_length_byte_size).or(entry.number(dw::DW_AT_byte_size));
    let quantity = match entry.raw_value(dw::DW_AT_string_length) {
        // gfortran gives a component of deferred length the size 0.
        None => size.filter(|size| *size > 0).map(|size| Quantity::Fixed(size as i64)),
        Some(AttributeValue::UnitRef(_) | AttributeValue::DebugInfoRef(_)) => entry.quantity(dw::DW_AT_string_length),
        Some(AttributeValue::Exprloc(gimli::Expression(bytes))) if let [CALL4, a, b, c, d, DEREF] = *bytes => {
            let pointer = Key::new(entry.key.unit(), UnitOffset(u32::from_le_bytes([a, b, c, d]) as usize));
            let length = entry.dwarf.entry(pointer).map(|pointer| pointer.variable_location().into_address());
            length.map(|length| Quantity::Stored(length.followed_by(&[Op::Deref(8)]), size.unwrap_or(8) as usize))
        }
        // Unlike a bound's expression, this one says where the length is.
        Some(_) => Some(Quantity::Stored(entry.location(dw::DW_AT_string_length), size.unwrap_or(8) as usize)),
    };
    let character = Type::new(CHARACTER, Some(1), TypeKind::Char { signed: false });
    of_length(character, quantity.map(|quantity| Bound { quantity, addend: 0 }))
}
