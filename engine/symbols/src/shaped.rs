//! Fortran's arrays, which have bounds and strides of their own.

use std::fmt::Write;

use lanescope_target::{Address, Inspect, Lane, LaneMask, Unavailable, WaveId};

use crate::location::Machine;
use crate::{Location, Place, Type, TypeKind};

#[derive(Clone, Debug)]
pub struct Shaped {
    pub element: Type,
    pub rank: usize,
    pub(crate) axes: Vec<Axis>,
    /// The address of the elements. Without it they are the object itself, and not behind a descriptor.
    pub(crate) data: Option<Quantity>,
    /// What must not be zero for there to be elements, and what to say if it is.
    pub(crate) guard: Option<(Quantity, &'static str)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub lower: Quantity,
    /// `None` in the last dimension of an assumed-size array.
    pub upper: Option<Quantity>,
    /// `None` where the elements follow those of the dimensions before.
    pub stride: Option<Quantity>,
}

/// A number that a type depends on.
#[derive(Clone, Debug)]
pub(crate) enum Quantity {
    Fixed(i64),
    /// Where a signed integer of this size is.
    Stored(Location, usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayLayout {
    /// Of the element that has each dimension's lower bound.
    pub data: Place,
    /// In the source's order.
    pub dimensions: Vec<Dimension>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub lower: i64,
    pub count: u64,
    /// In bytes.
    pub stride: i64,
}

impl Dimension {
    /// The count of `*` in `a(n, *)`.
    pub const ASSUMED: u64 = u64::MAX;
}

impl Quantity {
    pub fn value(&self, machine: &Machine<'_>, lane: Lane) -> Result<i64, Unavailable> {
        let (location, size) = match self {
            Self::Fixed(value) => return Ok(*value),
            Self::Stored(location, size) => (location, (*size).clamp(1, 8)),
        };
        let lanes = LaneMask::only(lane);
        let word = machine.locate(location, lanes).read(machine.state, machine.wave, lanes, 0, size).word(lane)?;
        Ok((word << (64 - 8 * size)) as i64 >> (64 - 8 * size))
    }

    fn fixed(&self) -> Option<i64> {
        if let Self::Fixed(value) = self { Some(*value) } else { None }
    }
}

impl Type {
    /// An array whose first element is the object itself.
    pub fn shaped(element: &Self, dimensions: Vec<Dimension>) -> Self {
        let axis = |Dimension { lower, count, stride }| Axis {
            lower: Quantity::Fixed(lower),
            upper: (count != Dimension::ASSUMED)
                .then(|| Quantity::Fixed(lower.wrapping_add_unsigned(count).wrapping_sub(1))),
            stride: Some(Quantity::Fixed(stride)),
        };
        let (rank, axes) = (dimensions.len(), dimensions.into_iter().map(axis).collect());
        Self::derived(TypeKind::Shaped(Shaped { element: element.clone(), rank, axes, data: None, guard: None }))
    }
}

impl Shaped {
    /// Bounds that depend on a frame must have been filled in by [`Variable::type_in`](crate::Variable::type_in).
    pub fn layout(
        &self,
        state: &dyn Inspect,
        wave: WaveId,
        lane: Lane,
        object: &Place,
    ) -> Result<ArrayLayout, Unavailable> {
        let address = match object {
            Place::Memory(address) => address.offset,
            Place::Unavailable(why) => return Err(why.clone()),
            _ if self.data.is_some() => return Err(Unavailable::OptimizedOut),
            _ => 0,
        };
        let machine = Machine::for_object(state, wave, address);
        if let Some((guard, reason)) = &self.guard
            && guard.value(&machine, lane)? == 0
        {
            return Err(Unavailable::other(reason));
        }
        let data = match &self.data {
            Some(data) => Place::Memory(Address::generic(data.value(&machine, lane)? as u64)),
            None => object.clone(),
        };
        Ok(ArrayLayout {
            data,
            dimensions: self.dimensions(self.element.size(), |quantity| quantity.value(&machine, lane))?,
        })
    }

    fn dimensions(
        &self,
        element_size: Option<u64>,
        value: impl Fn(&Quantity) -> Result<i64, Unavailable>,
    ) -> Result<Vec<Dimension>, Unavailable> {
        let mut packed = element_size.map(|size| size as i64);
        let dimension = |axis: &Axis| {
            let (lower, upper) = (value(&axis.lower)?, axis.upper.as_ref().map(&value).transpose()?);
            let count =
                upper.map_or(Dimension::ASSUMED, |upper| upper.saturating_sub(lower).saturating_add(1).max(0) as u64);
            let stride = axis.stride.as_ref().map(&value).transpose()?.or(packed).ok_or(Unavailable::OptimizedOut)?;
            packed = i64::try_from(count).ok().and_then(|count| stride.checked_mul(count));
            Ok(Dimension { lower, count, stride })
        };
        self.axes.iter().map(dimension).collect()
    }

    /// How many elements it has, where the type alone tells and they are the object itself.
    pub(crate) fn fixed_count(&self) -> Option<u64> {
        let dimensions = self.dimensions(Some(1), |quantity| quantity.fixed().ok_or(Unavailable::OptimizedOut)).ok()?;
        let mut counts =
            dimensions.iter().map(|dimension| Some(dimension.count).filter(|&count| count != Dimension::ASSUMED));
        counts.try_fold(1_u64, |all, count| all.checked_mul(count?)).filter(|_| self.data.is_none())
    }

    /// With each bound that a frame gives made a constant. Those of a descriptor stay as they are.
    pub(crate) fn in_frame(&self, element: Type, machine: &Machine<'_>, lane: Lane) -> Self {
        let fix =
            |quantity: &Quantity| quantity.value(machine, lane).map_or_else(|_| quantity.clone(), Quantity::Fixed);
        let axes = self.axes.iter().map(|axis| Axis {
            lower: fix(&axis.lower),
            upper: axis.upper.as_ref().map(fix),
            stride: axis.stride.as_ref().map(fix),
        });
        Self { element, axes: axes.collect(), ..self.clone() }
    }

    /// As Fortran declares it: `(0:2,3)` or `(:,:)`.
    pub(crate) fn bounds(&self) -> String {
        let mut text = String::new();
        for Axis { lower, upper, .. } in &self.axes {
            text.push(if text.is_empty() { '(' } else { ',' });
            let _ = match (lower.fixed(), upper.as_ref().map(Quantity::fixed)) {
                (_, None) => write!(text, "*"),
                (Some(1), Some(Some(upper))) => write!(text, "{upper}"),
                (Some(lower), Some(Some(upper))) => write!(text, "{lower}:{upper}"),
                _ => write!(text, ":"),
            };
        }
        if text.is_empty() { "(..)".to_owned() } else { text + ")" }
    }
}
