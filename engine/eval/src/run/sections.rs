//! Elements, sections and bounds of Fortran's arrays, and substrings.

use lanescope_symbols::{ArrayLayout, Dimension, Place, Type};
use lanescope_target::{Column, Lane, LaneMask, Unavailable};

use super::places::shift;
use super::{Outcome, Run, unknown_size};
use crate::node::{Inquiry, Node, Subscript};
use crate::scalar::Number;
use crate::types::Class;

impl Run<'_> {
    /// With the type of the elements. A string is laid out as an array of its characters.
    fn layout(self, array: &Node, lane: Lane) -> Outcome<(Type, ArrayLayout)> {
        let one = self.only(LaneMask::only(lane));
        let (ty, data) = (one.types(array).get(lane)?, one.locate(array).get(lane));
        match Class::of(&ty) {
            Class::Shaped(shaped) => {
                shaped.layout(self.batch.state, self.batch.wave.id, lane, &data).map(|layout| (shaped.element, layout))
            }
            Class::Array { element, count: Some(count) } => {
                Ok((element, ArrayLayout { data, dimensions: vec![Dimension { lower: 1, count, stride: 1 }] }))
            }
            _ => Err(unknown_size()),
        }
    }

    fn integer(self, node: &Node, lane: Lane) -> Outcome<i128> {
        Ok(node
            .scalar
            .decode(self.only(LaneMask::only(lane)).load(node).get(lane)?)
            .truncated()
            .clamp(i64::MIN.into(), i64::MAX.into()))
    }

    pub(super) fn section(self, array: &Node, subscripts: &[Subscript], lane: Lane) -> Outcome<(Type, Place)> {
        let (element, ArrayLayout { data, dimensions }) = self.layout(array, lane)?;
        let (mut offset, mut kept) = (0_i64, Vec::new());
        for (subscript, dimension) in subscripts.iter().zip(&dimensions) {
            let (lower, upper) = (i128::from(dimension.lower), upper(dimension));
            let position = |index: i128| match upper {
                _ if index >= lower && upper.is_none_or(|upper| index <= upper) => Ok((index - lower) as i64),
                Some(upper) => Err(Unavailable::other(format!("subscript {index} is outside {lower}:{upper}"))),
                None => Err(Unavailable::other(format!("subscript {index} is below {lower}"))),
            };
            let skipped = match subscript {
                Subscript::One(index) => position(self.integer(index, lane)?)?,
                Subscript::Triplet(parts) => {
                    let [first, last, step] =
                        parts.each_ref().map(|part| part.as_ref().map(|part| self.integer(part, lane)));
                    let (first, step) = (first.unwrap_or(Ok(lower))?, step.unwrap_or(Ok(1))?);
                    let last = last.unwrap_or_else(|| upper.ok_or_else(assumed))?;
                    let count = (last - first + step)
                        .checked_div(step)
                        .ok_or_else(|| Unavailable::other("the stride is zero"))?;
                    kept.push(Dimension {
                        lower: 1,
                        count: count.max(0) as u64,
                        stride: dimension.stride.wrapping_mul(step as i64),
                    });
                    if count > 0 { position(first + (count - 1) * step).and(position(first))? } else { 0 }
                }
            };
            offset = offset.wrapping_add(skipped.wrapping_mul(dimension.stride));
        }
        let ty = match (&kept[..], array.class()) {
            ([], _) => element,
            ([only], Class::Array { .. }) => element.array(Some(only.count)),
            _ => Type::shaped(&element, kept),
        };
        Ok((ty, shift(&data, offset as u64)))
    }

    pub(super) fn component(self, array: &Node, offset: u64, ty: &Type, lane: Lane) -> Outcome<(Type, Place)> {
        let (_, ArrayLayout { data, mut dimensions }) = self.layout(array, lane)?;
        dimensions.iter_mut().for_each(|dimension| dimension.lower = 1);
        Ok((Type::shaped(ty, dimensions), shift(&data, offset)))
    }

    pub(super) fn inquire(self, node: &Node, array: &Node, inquiry: Inquiry, dimension: Option<&Node>) -> Column {
        let answer = |lane| {
            let dimensions = match (self.layout(array, lane), inquiry) {
                (Err(why), Inquiry::Exists) if ["not allocated", "not associated"].contains(&&*why.to_string()) => {
                    return Ok(0);
                }
                (Ok(_), Inquiry::Exists) => return Ok(1),
                (layout, _) => layout?.1.dimensions,
            };
            let count = |found: &Dimension| upper(found).map(|_| i128::from(found.count)).ok_or_else(assumed);
            let Some(dimension) = dimension else {
                return dimensions.iter().try_fold(1_i128, |all, next| Ok(all.saturating_mul(count(next)?)));
            };
            let number = self.integer(dimension, lane)?;
            let found = usize::try_from(number - 1).ok().and_then(|axis| dimensions.get(axis));
            let found = found.ok_or_else(|| Unavailable::other(format!("the array has no dimension {number}")))?;
            match inquiry {
                // The standard gives an empty dimension the bounds 1 and 0.
                Inquiry::Lower => Ok(if found.count == 0 { 1 } else { found.lower.into() }),
                Inquiry::Upper if found.count != 0 => upper(found).ok_or_else(assumed),
                _ => count(found),
            }
        };
        let scalar = node.scalar;
        self.batch
            .column(scalar.size(), |lane, slot| answer(lane).map(|value| scalar.encode(Number::Integer(value), slot)))
    }
}

fn upper(dimension: &Dimension) -> Option<i128> {
    (dimension.count != Dimension::ASSUMED).then(|| i128::from(dimension.lower) + i128::from(dimension.count) - 1)
}

fn assumed() -> Unavailable {
    Unavailable::other("an assumed-size array has no last upper bound; give one, as in a(1:10)")
}
