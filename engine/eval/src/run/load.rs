//! Computes the bytes of a number, a pointer, a vector or a window.

use lanescope_symbols::TypeKind;
use lanescope_target::{Column, Lane, LaneMask, Space, Unavailable};

use super::batch::copy_part;
use super::places::{bit_field_size, bit_field_value};
use super::{Outcome, Run, address_of, unknown_size};
use crate::node::{Math, Node, Op};
use crate::scalar::{Number, Scalar};
use crate::syntax::Binary;
use crate::types::{Layout, Step, Window};

/// The loaded values of a node.
struct Numbers<'n> {
    node: &'n Node,
    column: Column,
}

impl Numbers<'_> {
    /// A scalar is the same in every component.
    fn get(&self, lane: Lane, component: usize) -> Outcome<Number> {
        let size = self.node.scalar.size();
        let start = if self.node.count == 1 { 0 } else { component * size };
        let bytes = self.column.get(lane)?.get(start..start + size).ok_or(Unavailable::OptimizedOut)?;
        Ok(self.node.scalar.decode(bytes))
    }
}

impl Run<'_> {
    /// A vector comes without its padding.
    pub(super) fn load(self, node: &Node) -> Column {
        let (batch, wave) = (self.batch, self.batch.wave);
        let integer = |value: u64| Number::Integer(value.into());
        match &node.op {
            _ if batch.lanes.is_empty() => Column::new(0, batch.lanes),
            Op::Part(whole, Step::Offset(offset)) if matches!(whole.op, Op::Triple(..) | Op::Window { .. }) => {
                let wholes = self.load(whole);
                batch.column(node.packed_size(), |lane, slot| copy_part(wholes.get(lane)?, *offset, slot))
            }
            Op::BitField(start, field) => {
                let bytes = batch.read(&self.locate(start), 0, bit_field_size(*field));
                self.compute(node, |lane, _| Ok(bit_field_value(*field, node.scalar, bytes.get(lane)?)))
            }
            Op::Swizzle(vector, components) => {
                let vectors = self.numbers(vector);
                self.compute(node, |lane, component| vectors.get(lane, components[component].into()))
            }
            Op::Conditional(condition, yes, no) => self.load_either(node, condition, yes, no),
            Op::AddressOf(_) | Op::Advance { .. } => self.pointer(node).1,
            Op::Window { container, layout, index } => self.window(container, layout, index.as_deref()),
            Op::Convert(operand) => self.convert(node, &self.numbers(operand)),
            Op::Binary { operator, common, left, right } => self.binary(node, *operator, *common, left, right),
            Op::Math(function, operands) => self.math(node, *function, operands),
            Op::Gather(parts) => {
                let parts: Vec<Numbers> = parts.iter().map(|part| self.numbers(part)).collect();
                let sources: Vec<_> =
                    parts.iter().flat_map(|part| (0..part.node.count).map(move |at| (part, at))).collect();
                self.compute(node, |lane, component| sources[component].0.get(lane, sources[component].1))
            }
            Op::SameText(operand, text, wanted) => self.same_text(operand, *text, wanted),
            Op::SizeOf(operand) => {
                let types = self.types(operand);
                self.compute(node, |lane, _| types.size(lane).map(integer))
            }
            Op::Triple(triple, rank) => batch.column(node.packed_size(), |lane, slot| {
                let mut values = triple.of(wave, lane)?.to_array();
                values[..rank.unwrap_or(0)].reverse();
                let slots = slot.chunks_mut(node.scalar.size());
                slots.zip(values).for_each(|(slot, value)| node.scalar.encode(integer(value), slot));
                Ok(())
            }),
            Op::Coordinate { triple, dimension, sycl } => {
                let dimensions = self.numbers(dimension);
                self.compute(node, |lane, _| {
                    triple.coordinate(wave, lane, dimensions.get(lane, 0)?.truncated(), *sycl).map(integer)
                })
            }
            Op::Inquire { array, inquiry, dimension } => self.inquire(node, array, *inquiry, dimension.as_deref()),
            Op::Fact(fact) => self.compute(node, |lane, _| fact.of(wave, lane).map(integer)),
            Op::Fixed(_)
            | Op::Variable(..)
            | Op::Register(_)
            | Op::Kernel(_)
            | Op::Deref(_)
            | Op::Part(..)
            | Op::Ask { .. }
            | Op::Call(_)
            | Op::Section { .. }
            | Op::Component { .. }
            | Op::Element { .. }
            | Op::Repeat(..) => batch.read(&self.locate(node), 0, node.packed_size()),
        }
    }

    /// The column of a `bool`, and the lanes in which it is true.
    pub(super) fn decide(self, condition: &Node) -> (Column, LaneMask) {
        let column = self.load(condition);
        let true_lanes = column.valid().iter().filter(|lane| column.word(*lane) != Ok(0)).collect();
        (column, true_lanes)
    }

    /// A pointer that is made from an object's address keeps the object's space, which its type cannot know.
    pub(super) fn pointer(self, node: &Node) -> (Space, Column) {
        let declared = declared_space(node);
        match &node.op {
            Op::AddressOf(object) => {
                let places = self.locate(object);
                let first = self.batch.lanes.iter().find_map(|lane| address_of(&places.get(lane)).ok());
                let space = first.map_or(declared, |address| address.space);
                let column = self.compute(node, |lane, _| match address_of(&places.get(lane))? {
                    address if address.space == space => Ok(Number::Integer(address.offset.into())),
                    _ => Err(Unavailable::other("in another address space than in the other lanes")),
                });
                (space, column)
            }
            Op::Advance { pointer, index, stride } => {
                let (space, pointers) = self.pointer(pointer);
                let indices = self.numbers(index);
                let column = self.compute(node, |lane, _| {
                    let bytes = (indices.get(lane, 0)?.truncated() as u64).wrapping_mul(*stride as u64);
                    Ok(Number::Integer(pointers.word(lane)?.wrapping_add(bytes).into()))
                });
                (space, column)
            }
            Op::Convert(operand) if declared == Space::Generic => {
                let (space, column) = self.pointer(operand);
                (space, self.convert(node, &Numbers { node: operand, column }))
            }
            _ => (declared, self.load(node)),
        }
    }

    fn numbers(self, node: &Node) -> Numbers<'_> {
        Numbers { node, column: self.load(node) }
    }

    fn compute(self, node: &Node, number: impl Fn(Lane, usize) -> Outcome<Number>) -> Column {
        self.batch.column(node.packed_size(), |lane, bytes| {
            for (component, slot) in bytes.chunks_mut(node.scalar.size()).enumerate() {
                node.scalar.encode(number(lane, component)?, slot);
            }
            Ok(())
        })
    }

    fn convert(self, node: &Node, operand: &Numbers) -> Column {
        self.compute(node, |lane, at| node.scalar.convertible(operand.get(lane, at)?).map_err(Unavailable::other))
    }

    fn load_either(self, node: &Node, condition: &Node, yes: &Node, no: &Node) -> Column {
        let (truth, chosen) = self.decide(condition);
        let (yes, no) = (self.only(chosen).load(yes), self.only(truth.valid() - chosen).load(no));
        self.batch.column(node.packed_size(), |lane, slot| {
            truth.get(lane)?;
            copy_part(if chosen.contains(lane) { &yes } else { &no }.get(lane)?, 0, slot)
        })
    }

    fn binary(self, node: &Node, operator: Binary, common: Scalar, left: &Node, right: &Node) -> Column {
        let (left, right) = (self.numbers(left), self.numbers(right));
        let shifts = matches!(operator, Binary::ShiftLeft | Binary::ShiftRight);
        self.compute(node, |lane, component| {
            let (a, b) = (common.convert(left.get(lane, component)?), right.get(lane, component)?);
            let result =
                common.apply(operator, a, if shifts { b } else { common.convert(b) }).map_err(Unavailable::other)?;
            // True is all ones in a vector.
            Ok(if node.count > 1 && operator.compares() { Number::Integer(-result.truncated()) } else { result })
        })
    }

    fn math(self, node: &Node, function: Math, operands: &[Node]) -> Column {
        let operands: Vec<Numbers> = operands.iter().map(|operand| self.numbers(operand)).collect();
        self.compute(node, |lane, component| {
            let a = operands[0].get(lane, component)?;
            let b = operands.get(1).map_or(Ok(a), |second| second.get(lane, component))?;
            Ok(match (function, a) {
                (Math::Negate, Number::Integer(a)) => Number::Integer(a.wrapping_neg()),
                (Math::Negate, Number::Float(a)) => Number::Float(-a),
                (Math::Abs, Number::Integer(a)) => Number::Integer(a.wrapping_abs()),
                (Math::Abs, Number::Float(a)) => Number::Float(a.abs()),
                (Math::Min | Math::Max, _) if a.is_nan() => b,
                (Math::Min, _) if b.compare(a).is_some_and(|order| order.is_lt()) => b,
                (Math::Max, _) if b.compare(a).is_some_and(|order| order.is_gt()) => b,
                (Math::Min | Math::Max, _) => a,
                (Math::Power, Number::Integer(base)) => Number::Integer(integer_power(base, b.truncated())?),
                (Math::Power, Number::Float(base)) => Number::Float(base.powf(b.as_f64())),
                (Math::IsNan, _) => a.is_nan().into(),
                (Math::IsInf, _) => a.as_f64().is_infinite().into(),
                (Math::IsFinite, _) => a.as_f64().is_finite().into(),
            })
        })
    }

    fn window(self, container: &Node, layout: &Layout, index: Option<&Node>) -> Column {
        let windows = self.batch.windows(&self.locate(container), layout);
        let index = index.map(|index| self.numbers(index));
        let element_size = layout.data.target.size();
        self.batch.column(Window::SIZE, |lane, slot| {
            let mut window = windows(lane)?;
            if let Some(index) = &index {
                for component in 0..index.node.count {
                    window =
                        window.row(index.get(lane, component)?.truncated(), element_size.ok_or_else(unknown_size)?)?;
                }
            }
            copy_part(&window.to_bytes(), 0, slot)
        })
    }
}

/// What a pointer's type says that it points into.
pub(super) fn declared_space(pointer: &Node) -> Space {
    match pointer.ty.strip().kind() {
        TypeKind::Pointer { space, .. } | TypeKind::Reference { space, .. } => *space,
        _ => Space::Generic,
    }
}

fn integer_power(base: i128, exponent: i128) -> Outcome<i128> {
    match base {
        0 if exponent < 0 => Err(Unavailable::other("division by zero")),
        -1 | 1 => Ok(if exponent % 2 == 0 { 1 } else { base }),
        _ if exponent < 0 => Ok(0),
        _ => u32::try_from(exponent)
            .map(|exponent| base.wrapping_pow(exponent))
            .map_err(|_| Unavailable::other("overflow")),
    }
}
