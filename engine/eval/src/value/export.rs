//! A value as a dense block of elements, for saving.

use lanescope_symbols::{Dimension, Place, Type};

use super::Value;
use crate::Reader;
use crate::error::{Result, refuse};
use crate::run::unknown_size;
use crate::scalar::Scalar;
use crate::types::{Class, record_of};

const MAX_BYTES: u64 = 1 << 30;
const CHUNK: u64 = 1 << 24;
const MAX_AXES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElementKind {
    Bool,
    Signed,
    Unsigned,
    /// IEEE, of 2, 4 or 8 bytes. A bfloat16 is widened to 4, which loses nothing.
    Float,
    Complex,
    /// A struct or the like, as it is in memory.
    Opaque,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayData {
    pub kind: ElementKind,
    pub element_size: usize,
    /// Empty for a single element. The last dimension varies fastest.
    pub shape: Vec<u64>,
    /// Little-endian, with no gaps.
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Axis {
    count: u64,
    stride: u64,
}

impl Value {
    pub fn array(&self, reader: &Reader) -> Result<ArrayData> {
        let (start, element, axes) = self.axes(reader)?;
        let size = element.size().ok_or_else(unknown_size)?;
        let extent = axes
            .iter()
            .try_fold(size, |end, axis| end.checked_add(axis.count.saturating_sub(1).checked_mul(axis.stride)?));
        let shape: Vec<u64> = axes.iter().map(|axis| axis.count).collect();
        let dense = shape.iter().fold(size, |bytes, count| bytes.saturating_mul(*count));
        let Some(extent) = extent.filter(|extent| dense.max(*extent) <= MAX_BYTES) else {
            refuse!("this is more than the 1 GiB that can be saved at once; take a part of it with `@`")
        };
        let mut bytes = Vec::new();
        for offset in (0..if dense == 0 { 0 } else { extent }).step_by(CHUNK as usize) {
            bytes.extend(Self::new(element.clone(), start.clone(), self.lane).read(
                reader,
                offset,
                CHUNK.min(extent - offset) as usize,
            )?);
        }
        if dense > 0 && !is_in_order(&axes, size) {
            let spread = std::mem::take(&mut bytes);
            compact(&spread, &axes, size as usize, &mut bytes);
        }
        Ok(describe(&element, size as usize, shape, bytes))
    }

    /// Where the elements start, their type, and the dimensions around them.
    fn axes(&self, reader: &Reader) -> Result<(Place, Type, Vec<Axis>)> {
        let size = |ty: &Type| ty.size().ok_or_else(unknown_size);
        let (start, mut element, mut axes) = match (self.sequence(reader)?, self.class()) {
            (Some(sequence), _) => {
                let size = size(&sequence.element)?;
                let axes = match &sequence.rows {
                    Some((_, window)) => (0..window.rank)
                        .map(|at| Axis { count: window.shape[at], stride: window.stride(at).saturating_mul(size) })
                        .collect(),
                    None => vec![Axis { count: sequence.count, stride: size }],
                };
                (sequence.start, sequence.element, axes)
            }
            (_, Class::Pointer(_) | Class::Array { .. }) => {
                refuse!("the length is unknown; give it with `@`, as in `p@100`")
            }
            (_, Class::Shaped(shaped)) => {
                let grid = self.grid(&shaped, reader)?;
                let axis = |found: &Dimension| Some(Axis { count: found.count, stride: found.stride.try_into().ok()? });
                let Some(axes) = grid.layout.dimensions.iter().rev().map(axis).collect() else {
                    refuse!("a section that runs backwards cannot be saved")
                };
                (grid.layout.data, grid.element, axes)
            }
            (_, Class::Collection(_)) => {
                refuse!("the elements of `{}` do not lie in a row; copy them to a vector", self.ty)
            }
            _ if self.bits.is_some() => refuse!("a bit field cannot be saved; cast it to `int`"),
            _ => (self.place.clone(), self.ty.clone(), Vec::new()),
        };
        while axes.len() < MAX_AXES {
            let (inner, count) = match Class::of(&element) {
                Class::Array { element, count: Some(count) } => (element, count),
                Class::Vector(vector) => (vector.element, vector.count as u64),
                Class::Container(_) | Class::Collection(_) => {
                    refuse!("each `{element}` keeps its elements elsewhere; save them one at a time")
                }
                _ => break,
            };
            axes.push(Axis { count, stride: size(&inner)? });
            element = inner;
        }
        Ok((start, element, axes))
    }
}

/// Whether the elements already follow each other. Those of a transposed array leave no gap either.
fn is_in_order(axes: &[Axis], size: u64) -> bool {
    let grow = |block: u64, axis: &Axis| (axis.count <= 1 || axis.stride == block).then_some(block * axis.count);
    axes.iter().rev().try_fold(size, grow).is_some()
}

fn compact(spread: &[u8], axes: &[Axis], size: usize, dense: &mut Vec<u8>) {
    match axes {
        [] => dense.extend(spread.iter().take(size)),
        [axis, inner @ ..] => {
            (0..axis.count).for_each(|index| compact(&spread[(index * axis.stride) as usize..], inner, size, dense))
        }
    }
}

fn describe(element: &Type, element_size: usize, shape: Vec<u64>, bytes: Vec<u8>) -> ArrayData {
    let kind = match Class::of(element) {
        Class::Number(Scalar::BFloat) => {
            let widen = |narrow: &[u8]| [0, 0, narrow[0], narrow[1]];
            return ArrayData {
                kind: ElementKind::Float,
                element_size: 4,
                shape,
                bytes: bytes.chunks_exact(2).flat_map(widen).collect(),
            };
        }
        Class::Number(Scalar::Bool) => ElementKind::Bool,
        Class::Number(Scalar::Integer { size: 1 | 2 | 4 | 8, signed: true }) => ElementKind::Signed,
        Class::Number(Scalar::Integer { size: 1 | 2 | 4 | 8, signed: false }) => ElementKind::Unsigned,
        Class::Number(Scalar::Half | Scalar::Float | Scalar::Double) => ElementKind::Float,
        Class::Pointer(_) if record_of(element).is_none() => ElementKind::Unsigned,
        Class::Complex(_) if matches!(element_size, 8 | 16) => ElementKind::Complex,
        _ => ElementKind::Opaque,
    };
    ArrayData { kind, element_size, shape, bytes }
}
