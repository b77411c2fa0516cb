//! Finds where a node's value is, and the lengths that its type leaves open.

use lanescope_symbols::{Place, Places, Type, TypeKind};
use lanescope_target::{Lane, Unavailable};

use super::places::{shift, swizzle};
use super::{Outcome, Run, address_of, unknown_size};
use crate::node::{Node, Op};
use crate::types::within;

/// The type in each lane. They differ only in the lengths of arrays.
pub enum Types {
    Same(Type),
    Each(Vec<(Lane, Outcome<Type>)>),
}

impl Types {
    pub fn get(&self, lane: Lane) -> Outcome<Type> {
        match self {
            Self::Same(ty) => Ok(ty.clone()),
            Self::Each(types) => types.iter().find(|entry| entry.0 == lane).ok_or_else(unknown_size)?.1.clone(),
        }
    }

    pub fn size(&self, lane: Lane) -> Outcome<u64> {
        match self {
            Self::Same(ty) => ty.size(),
            Self::Each(_) => self.get(lane)?.size(),
        }
        .ok_or_else(unknown_size)
    }
}

impl Run<'_> {
    pub(super) fn locate(self, node: &Node) -> Places {
        let batch = self.batch;
        match &node.op {
            _ if batch.lanes.is_empty() => Places::Each(Vec::new()),
            Op::Fixed(place) => Places::Same(place.clone()),
            Op::Variable(module, variable) => variable.locate(module, batch.state, batch.wave, self.frame, batch.lanes),
            Op::Call(_) => Places::unavailable(Unavailable::other("the call has not been made")),
            Op::Register(register) => Places::Same(self.frame.register_place(*register)),
            Op::Kernel(cache) => Places::Same(
                self.kernel(cache).map_or_else(Place::Unavailable, |name| Place::Bytes(name.as_bytes().into())),
            ),
            Op::Deref(pointer) => {
                let (space, pointers) = self.pointer(pointer);
                batch.follow(&pointers, space)
            }
            Op::Part(whole, step) => batch.step(self.locate(whole), *step),
            Op::Element { base, index, count } => self.element(node, base, index, *count),
            Op::Ask { object, query, operand } => self.ask(object, *query, operand.as_deref()),
            Op::Section { array, subscripts } => batch.places(|lane| Ok(self.section(array, subscripts, lane)?.1)),
            Op::Component { array, offset, ty } => batch.places(|lane| Ok(self.component(array, *offset, ty, lane)?.1)),
            Op::Swizzle(vector, components) => {
                let vectors = self.locate(vector);
                batch.places(|lane| Ok(swizzle(&vectors.get(lane), components, node.scalar.size() as u64)))
            }
            Op::Repeat(first, _) => {
                let firsts = self.locate(first);
                batch.places(|lane| address_of(&firsts.get(lane)).map(Place::Memory))
            }
            Op::Conditional(condition, yes, no) => self.locate_either(condition, yes, no),
            _ => {
                let column = self.load(node);
                batch.places(|lane| Ok(Place::Bytes(column.get(lane)?.into())))
            }
        }
    }

    fn locate_either(self, condition: &Node, yes: &Node, no: &Node) -> Places {
        let (truth, chosen) = self.decide(condition);
        let (yes, no) = (self.only(chosen).locate(yes), self.only(truth.valid() - chosen).locate(no));
        self.batch
            .places(|lane| truth.get(lane).map(|_| if chosen.contains(lane) { yes.get(lane) } else { no.get(lane) }))
    }

    fn element(self, node: &Node, base: &Node, index: &Node, count: Option<u64>) -> Places {
        let is_array = matches!(base.ty.strip().kind(), TypeKind::Array { .. });
        let types = self.types(node);
        let bases = self.locate(base);
        let indices = self.load(index);
        self.batch.places(|lane| {
            let (start, at) = (bases.get(lane), index.scalar.decode(indices.get(lane)?).truncated());
            if let Some(count) = count.filter(|_| !is_array || !matches!(start, Place::Memory(_))) {
                within(at, count)?;
            }
            Ok(shift(&start, (at as u64).wrapping_mul(types.size(lane)?)))
        })
    }

    pub(super) fn types(self, node: &Node) -> Types {
        let batch = self.batch;
        let each =
            |ty: &dyn Fn(Lane) -> Outcome<Type>| Types::Each(batch.lanes.iter().map(|lane| (lane, ty(lane))).collect());
        match &node.op {
            _ if !has_open_length(&node.ty) => Types::Same(node.ty.clone()),
            Op::Variable(module, variable) => {
                each(&|lane| Ok(variable.type_in(module, batch.state, batch.wave, self.frame, lane)))
            }
            Op::Kernel(cache) => Types::Same(Type::char().array(self.kernel(cache).ok().map(|name| name.len() as u64))),
            Op::Element { base: outer, .. } | Op::Deref(outer) if inner_type(&outer.ty).is_some() => {
                let outer = self.types(outer);
                each(&|lane| inner_type(&outer.get(lane)?).cloned().ok_or_else(unknown_size))
            }
            Op::Section { array, subscripts } => each(&|lane| Ok(self.section(array, subscripts, lane)?.0)),
            Op::Component { array, offset, ty } => each(&|lane| Ok(self.component(array, *offset, ty, lane)?.0)),
            Op::Repeat(first, count) => {
                let (elements, counts) = (self.types(first), self.load(count));
                each(&|lane| match u64::try_from(count.scalar.decode(counts.get(lane)?).truncated()) {
                    Ok(count) => Ok(elements.get(lane)?.array(Some(count))),
                    Err(_) => Err(Unavailable::other("the count after @ is negative")),
                })
            }
            _ => Types::Same(node.ty.clone()),
        }
    }
}

fn inner_type(ty: &Type) -> Option<&Type> {
    match ty.strip().kind() {
        TypeKind::Array { element: inner, .. }
        | TypeKind::Pointer { target: inner, .. }
        | TypeKind::Reference { target: inner, .. } => Some(inner),
        _ => None,
    }
}

fn has_open_length(ty: &Type) -> bool {
    let mut layers = std::iter::successors(Some(ty), |ty| inner_type(ty)).take(8);
    layers.any(|ty| matches!(ty.strip().kind(), TypeKind::Array { count: None, .. } | TypeKind::Shaped(_)))
}
