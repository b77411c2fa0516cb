//! Calls. Those that can be are answered here, without running the program.

use std::sync::Arc;

use lanescope_symbols::{Language, Module, Type};

use super::operators::{decay, integer_operand, math};
use super::{Checker, casts};
use crate::error::{Result, nearest, refuse};
use crate::geometry::{Fact, Triple};
use crate::node::{Math, Node, Op};
use crate::scalar::Scalar;
use crate::syntax::{Binary, Form, Tree};
use crate::types::{Class, Layout, Property, Source, Window, properties, record_of, scalar_type, sycl_index};
use crate::{Error, Spread};

const MATH: [(&str, Math, usize); 9] = [
    ("abs", Math::Abs, 1),
    ("fabs", Math::Abs, 1),
    ("min", Math::Min, 2),
    ("fmin", Math::Min, 2),
    ("max", Math::Max, 2),
    ("fmax", Math::Max, 2),
    ("isnan", Math::IsNan, 1),
    ("isinf", Math::IsInf, 1),
    ("isfinite", Math::IsFinite, 1),
];

const COORDINATES: [(&str, Triple); 8] = [
    ("get_global_id", Triple::Global),
    ("get_local_id", Triple::Local),
    ("get_group_id", Triple::Group),
    ("get_global_size", Triple::GlobalSize),
    ("get_local_size", Triple::LocalSize),
    ("get_enqueued_local_size", Triple::EnqueuedLocalSize),
    ("get_num_groups", Triple::GroupCount),
    ("get_global_offset", Triple::Offset),
];

const FACTS: [(&str, Fact, Scalar); 8] = [
    ("get_work_dim", Fact::Dimensions, Scalar::UINT),
    ("get_global_linear_id", Fact::GlobalLinear, Scalar::ULONG),
    ("get_local_linear_id", Fact::LocalLinear, Scalar::ULONG),
    ("get_sub_group_id", Fact::WaveIndex, Scalar::UINT),
    ("get_sub_group_local_id", Fact::Lane, Scalar::UINT),
    ("get_sub_group_size", Fact::OccupiedLanes, Scalar::UINT),
    ("get_max_sub_group_size", Fact::Width, Scalar::UINT),
    ("get_num_sub_groups", Fact::WaveCount, Scalar::UINT),
];

pub fn function_names(on_gpu: bool) -> impl Iterator<Item = &'static str> {
    let gpu =
        COORDINATES.iter().map(|row| row.0).chain(FACTS.iter().map(|row| row.0)).chain(Spread::NAMES.map(|row| row.0));
    MATH.iter().map(|row| row.0).chain(gpu.filter(move |_| on_gpu))
}

impl Checker<'_> {
    /// `result` is the type that the call is cast to.
    pub(super) fn call(&self, callee: &Tree, arguments: &[Tree], result: Option<&Type>) -> Result<Node> {
        match &callee.form {
            Form::Name(name) if Spread::named(name).is_some() => {
                refuse!("`{name}` must be the whole expression, with one argument, and cannot be used in a condition")
            }
            Form::Name(name) => self.function(name, self.check_all(arguments)?, result),
            Form::Member(object, name) => self.any_method(self.check(object)?, name, &self.check_all(arguments)?),
            _ => self.call_value(self.check(callee)?, &self.check_all(arguments)?),
        }
    }

    /// A getter that is known here is never called.
    fn any_method(&self, object: Node, name: &str, arguments: &[Node]) -> Result<Node> {
        self.method(object.clone(), name, arguments.to_vec()).or_else(|error| {
            let called = self.call_method(&object, name, arguments);
            called.unwrap_or_else(|| match (object.class(), self.member(object.clone(), name)) {
                (Class::Record, Ok(member)) => self.call_value(member, arguments),
                (Class::Pointer(to), _) if record_of(&object.ty).is_none() && record_of(&to.target).is_some() => {
                    self.any_method(self.deref(object)?, name, arguments)
                }
                _ => Err(error),
            })
        })
    }

    fn function(&self, name: &str, arguments: Vec<Node>, result: Option<&Type>) -> Result<Node> {
        let plain = name.strip_prefix("std::").or_else(|| name.strip_prefix("sycl::")).unwrap_or(name);
        let take = |count: usize| match count {
            _ if arguments.len() == count => Ok(arguments.clone()),
            1 => refuse!("`{name}` takes 1 argument"),
            _ => refuse!("`{name}` takes {count} arguments"),
        };
        if let Some((_, function, count)) = MATH.into_iter().find(|row| row.0 == plain) {
            // The program's own `max` need not mean what this one does.
            let is_described = |module: &Arc<Module>| {
                module.functions(name, Some(self.site.pc)).iter().any(|found| found.ty.is_some())
            };
            let own = self.site.module().filter(|module| name == plain && is_described(module));
            let called = own
                .and_then(|_| self.call_by_name(name, &arguments, result))
                .filter(|call| !matches!(call, Err(Error::Invalid(_))));
            return called.unwrap_or_else(|| {
                let result = math(function, take(count)?)?;
                // These take integers as doubles.
                let is_whole = plain.starts_with('f') && result.count == 1 && !result.scalar.is_float();
                if !is_whole {
                    return Ok(result);
                }
                math(
                    function,
                    take(count)?.into_iter().map(|it| decay(it).convert(scalar_type(Scalar::Double))).collect(),
                )
            });
        }
        if let Some((_, triple)) = COORDINATES.into_iter().find(|row| row.0 == name) {
            // SYCL counts from the other end, and on a CPU nothing tells how many dimensions there are.
            let is_opencl = self.site.module().is_some_and(|module| module.language(self.site.pc) == Language::OpenCl);
            if let Some(id) = self.id_on_cpu().filter(|_| is_opencl && triple == Triple::Global) {
                return self.index(id, take(1)?.remove(0));
            }
            self.require_gpu(name)?;
            let dimension = integer_operand(take(1)?.remove(0), "a dimension")?.into();
            let sycl = self.site.module().is_some_and(|module| module.language(self.site.pc) == Language::Sycl);
            return Ok(Node::new(scalar_type(Scalar::ULONG), Op::Coordinate { triple, dimension, sycl }));
        }
        if let Some((_, fact, scalar)) = FACTS.into_iter().find(|row| row.0 == name) {
            self.require_gpu(name)?;
            return take(0).map(|_| Node::new(scalar_type(scalar), Op::Fact(fact)));
        }
        if let Some(ty) = self.find_type(name).filter(|_| self.names_a_type(name)) {
            return casts::construct(ty, arguments);
        }
        self.call_by_name(name, &arguments, result).unwrap_or_else(|| {
            match nearest(name, function_names(self.site.on_gpu)).or_else(|| self.nearest_outer(name)) {
                None => {
                    refuse!("there is no function `{name}` here; one that is inlined or unused has no code to call")
                }
                nearest => Err(Error::UnknownName { name: name.into(), nearest }),
            }
        })
    }

    fn method(&self, object: Node, name: &str, mut arguments: Vec<Node>) -> Result<Node> {
        let argument = arguments.pop();
        let found = properties(&object.ty).into_iter().find(|property| property.method == name);
        let answer = match (found, object.class(), argument) {
            _ if !arguments.is_empty() => None,
            (_, Class::Collection(collection), argument) => {
                self.collection_method(object.clone(), &collection, name, argument)?
            }
            (_, Class::Slots(slots), None) => self.slots_method(object.clone(), &slots, name)?,
            (Some(found), _, None) => Some(self.getter(object.clone(), &found)),
            (Some(found), _, Some(dimension)) => return self.index(self.getter(object, &found), dimension),
            (_, Class::Container(_) | Class::Array { .. } | Class::Vector(_), Some(index))
                if ["at", "get"].contains(&name) =>
            {
                return self.index(object, index);
            }
            (_, Class::Vector(vector), None) if vector.swizzles && name != "size" => {
                self.member(object.clone(), name).ok()
            }
            (_, Class::Pointer(_), None) if ["get", "get_raw", "get_decorated"].contains(&name) => {
                Some(decay(object.clone()))
            }
            (_, Class::Item, None) if name == "get_linear_id" => linear_id(&object),
            (_, _, None) => return self.sequence_method(object, name),
            _ => None,
        };
        answer.ok_or_else(|| cannot_call(&object.ty, name))
    }

    /// On a CPU device, the global id is all that is known of a work-item.
    fn getter(&self, object: Node, found: &Property) -> Node {
        match (&found.source, self.id_on_cpu().map(|id| id.op)) {
            (Source::Triple(Triple::Global, rank), Some(Op::Gather(parts))) => {
                Node::new(found.ty.clone(), Op::Gather(parts.into_iter().take(*rank).rev().collect()))
            }
            _ => property(object, found),
        }
    }

    fn sequence_method(&self, object: Node, name: &str) -> Result<Node> {
        let Some(lengths) = lengths(&object) else { return Err(cannot_call(&object.ty, name)) };
        let size = lengths.into_iter().reduce(|a, b| a.binary(Binary::Multiply, Scalar::ULONG, b));
        let size = size.ok_or_else(|| cannot_call(&object.ty, name))?;
        match (name, object.class()) {
            ("size" | "length", _) => Ok(size),
            ("empty", _) => Ok(size.binary(Binary::Equal, Scalar::ULONG, Node::integer(Scalar::INT, 0))),
            ("front", _) => self.deref(object),
            ("back", _) => {
                self.index(object, size.binary(Binary::Subtract, Scalar::LONG, Node::integer(Scalar::INT, 1)))
            }
            ("data" | "c_str", Class::Container(layout)) => {
                let pointer = layout.data.target.pointer(layout.data.space);
                Ok(window(object, layout).part(0, pointer))
            }
            ("data", Class::Array { element, count }) => Ok(decay(object.part(0, element.array(count)))),
            ("get_range", Class::Container(layout)) => {
                let range = sycl_index("range", layout.rank() as u64);
                Ok(window(object, layout).part(Window::SHAPE, range))
            }
            _ => Err(cannot_call(&object.ty, name)),
        }
    }
}

/// The numbers whose product is the object's `size()`.
fn lengths(object: &Node) -> Option<Vec<Node>> {
    let word = |node: &Node, offset: u64| node.clone().part(offset, scalar_type(Scalar::ULONG));
    record_of(&object.ty)?;
    Some(match object.class() {
        Class::Array { count, .. } => vec![Node::integer(Scalar::ULONG, count?)],
        Class::Vector(range) if object.ty.strip().name().contains("::range<") => {
            (0..range.count as u64).map(|axis| word(object, 8 * axis)).collect()
        }
        Class::Vector(vector) => vec![Node::integer(Scalar::ULONG, vector.count as u64)],
        Class::Container(layout) => {
            let (rank, window) = (layout.rank() as u64, window(object.clone(), layout));
            (0..rank).map(|axis| word(&window, Window::SHAPE + 8 * axis)).collect()
        }
        _ => return None,
    })
}

fn linear_id(item: &Node) -> Option<Node> {
    let get = |method| {
        properties(&item.ty).iter().find(|found| found.method == method).map(|found| property(item.clone(), found))
    };
    let (id, range, offset) = (get("get_id")?, get("get_range")?, get("get_offset"));
    let apply = |a: Node, operator, b: &Node, axis: usize| {
        a.binary(operator, Scalar::ULONG, b.clone().part(8 * axis as u64, scalar_type(Scalar::ULONG)))
    };
    Some((0..id.count.min(3)).fold(Node::integer(Scalar::ULONG, 0), |sum, axis| {
        let sum = apply(apply(sum, Binary::Multiply, &range, axis), Binary::Add, &id, axis);
        offset.iter().fold(sum, |sum, offset| apply(sum, Binary::Subtract, offset, axis))
    }))
}

fn cannot_call(ty: &Type, method: &str) -> Error {
    match nearest(method, properties(ty).iter().map(|property| property.method)) {
        Some(nearest) => Error::UnknownMember { owner: ty.name().into(), name: method.into(), nearest: Some(nearest) },
        None => Error::Invalid(format!(
            "`{ty}` has no method `{method}`, or it is inlined or unused and has no code to call"
        )),
    }
}

pub(super) fn window(container: Node, layout: Layout) -> Node {
    Node::new(
        layout.window_type(layout.rank()),
        Op::Window { container: container.into(), layout: layout.into(), index: None },
    )
}

pub(super) fn property(object: Node, property: &Property) -> Node {
    let ty = property.ty.clone();
    match property.source {
        Source::Stored(offset) => object.part(offset, ty),
        Source::Triple(triple, rank) => Node::new(ty, Op::Triple(triple, Some(rank))),
        Source::Fact(fact) => Node::new(ty, Op::Fact(fact)),
    }
}

/// The id that a `sycl::item` converts to.
pub(super) fn position(item: &Node) -> Option<Node> {
    properties(&item.ty).iter().find(|found| found.method == "get_id").map(|found| property(item.clone(), found))
}
