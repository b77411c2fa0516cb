//! The operators that reach into objects: `*`, `&`, `.`, `[]`, `@` and `sizeof`.

use lanescope_symbols::Type;
use lanescope_target::Space;

use super::Checker;
use super::operators::{decay, integer_operand};
use crate::Error;
use crate::error::{Result, nearest, refuse};
use crate::node::{Node, Op};
use crate::scalar::Scalar;
use crate::types::{
    Class, Field, Layout, Slots, Step, Vector, classes_of, defined, fields, is_reference, properties, record_of,
    scalar_type,
};

impl Checker<'_> {
    /// The object that `op` finds. A reference stands for its target.
    pub(super) fn object(&self, ty: &Type, op: Op) -> Node {
        let node = Node::new(defined(ty, self.site.modules), op);
        match node.class() {
            Class::Pointer(pointer) if is_reference(ty) => {
                Node::new(defined(&pointer.target, self.site.modules), Op::Deref(node.into()))
            }
            _ => node,
        }
    }

    pub(super) fn deref(&self, operand: Node) -> Result<Node> {
        if matches!(operand.class(), Class::Array { .. } | Class::Container(_)) {
            return self.index(operand, Node::integer(Scalar::INT, 0));
        }
        if let Class::Slots(slots @ Slots { is_optional: true, .. }) = operand.class() {
            return self.slot(operand, &slots, &Node::integer(Scalar::INT, 1));
        }
        let operand = decay(operand);
        let Class::Pointer(pointer) = operand.class() else {
            refuse!("`{}` is not a pointer, so `*` and `->` do not apply to it", operand.ty)
        };
        if pointer.target.strip().name() == "void" {
            refuse!("`{}` does not say what it points to; cast it first, as in `(float *)p`", operand.ty);
        }
        Ok(self.object(&pointer.target, Op::Deref(operand.into())))
    }

    /// The result has no type yet, unless the path is empty.
    pub(super) fn follow(&self, mut node: Node, path: &[Step]) -> Node {
        for step in path {
            node = match step {
                Step::Offset(offset) => node.part(*offset, Type::void()),
                _ => Node::new(Type::void(), Op::Part(node.into(), *step)),
            };
        }
        node
    }

    pub(super) fn field(&self, object: Node, field: &Field) -> Node {
        let node = self.follow(object, &field.path);
        match field.bits {
            Some(bits) => Node::new(field.ty.clone(), Op::BitField(node.into(), bits)),
            None => self.object(&field.ty, node.op),
        }
    }

    pub(super) fn member(&self, base: Node, name: &str) -> Result<Node> {
        if let Some(field) = fields(&base.ty).iter().find(|field| field.answers_to(name)) {
            return Ok(self.deferred_string(&base, field).unwrap_or_else(|| self.field(base, field)));
        }
        if let Some(component) = self.is_fortran().then(|| self.other_component(&base, name)).flatten() {
            return component;
        }
        let found = match base.class() {
            Class::Vector(vector) if vector.swizzles => {
                components(name, vector.count).map(|chosen| swizzle(base.clone(), &vector, chosen))
            }
            Class::Pointer(pointer) if !matches!(Class::of(&pointer.target), Class::Pointer(_)) => {
                return self.member(self.deref(base)?, name);
            }
            _ => None,
        };
        let labelled = || properties(&base.ty).into_iter().find(|property| property.label == Some(name));
        let found = found.or_else(|| self.static_member(&base.ty, name));
        found
            .or_else(|| Some(super::calls::property(base.clone(), &labelled()?)))
            .ok_or_else(|| no_member(&base.ty, name))
    }

    pub(super) fn static_member(&self, class: &Type, name: &str) -> Option<Node> {
        constant(class, name).or_else(|| {
            let (module, from) = (self.site.module()?, Some(self.site.pc));
            let mut names = classes_of(class).into_iter().map(|(class, _)| format!("::{}::{name}", class.strip()));
            Some(self.bind(module, &names.find_map(|name| module.global(&name, from))?).node)
        })
    }

    pub(super) fn index(&self, base: Node, index: Node) -> Result<Node> {
        let (element, count) = match base.class() {
            Class::Container(layout) => return self.index_container(base, layout, index),
            Class::Collection(collection) => return self.index_collection(base, &collection, index),
            Class::Slots(slots) if !slots.is_optional => return self.slot(base, &slots, &index),
            Class::Array { element, count } => (element, count),
            Class::Vector(vector) => (vector.element, Some(vector.count as u64)),
            Class::Item if let Some(id) = super::calls::position(&base) => return self.index(id, index),
            Class::Pointer(pointer) if is_open(&pointer.target) => {
                let rows = Op::Repeat(self.deref(base)?.into(), Node::integer(Scalar::INT, 0).into());
                return self.index(Node::new(pointer.target.array(None), rows), index);
            }
            Class::Pointer(_) => {
                super::operators::ensure_no_node_iterator(&base)?;
                let element = self.deref(base.clone())?;
                let pointer = super::operators::advance(decay(base), &element.ty, index, 1)?;
                return Ok(Node::new(element.ty, Op::Deref(pointer.into())));
            }
            _ => refuse!("`{}` has no elements, so `[]` does not apply to it", base.ty),
        };
        let (element, index) = (defined(&element, self.site.modules), integer_operand(index, "an index")?);
        let fixed = index
            .constant()
            .and_then(|index| u64::try_from(index.truncated()).ok())
            .filter(|index| Some(*index) < count);
        Ok(match fixed.and_then(|index| element.size()?.checked_mul(index)) {
            Some(offset) => base.part(offset, element),
            None => Node::new(element, Op::Element { base: base.into(), index: index.into(), count }),
        })
    }

    fn index_container(&self, base: Node, layout: Layout, index: Node) -> Result<Node> {
        let index = super::calls::position(&index).unwrap_or(index);
        let rank = match index.class() {
            Class::Vector(id) if !id.swizzles && !id.scalar.is_float() && id.count == layout.rank() => 0,
            Class::Vector(id) if id.count > 1 => refuse!("`{}` cannot index a `{}`", index.ty, base.ty),
            _ => layout.rank() - 1,
        };
        let index = if index.count > 1 { index } else { integer_operand(index, "an index")? };
        let ty = layout.window_type(rank.max(1));
        let (target, space) = (layout.data.target.clone(), layout.data.space);
        let window =
            Node::new(ty, Op::Window { container: base.into(), layout: layout.into(), index: Some(index.into()) });
        Ok(if rank > 0 {
            window
        } else {
            self.object(&target, Op::Deref(window.part(0, target.pointer(space)).into()))
        })
    }

    /// `is_element` tells `*p@4` and `p[2]@4`, which start at that element as in gdb, from `p@4`.
    pub(super) fn repeat(&self, first: Node, is_element: bool, count: Node) -> Result<Node> {
        let count = integer_operand(count, "the count after `@`")?;
        let first = match first.class() {
            Class::Container(layout) if layout.rank() > 1 => {
                refuse!("`@` needs one dimension; index this `{}` first", first.ty)
            }
            Class::Container(_) if !is_element || Layout::is_window_type(&first.ty) => self.deref(first)?,
            Class::Pointer(_) | Class::Array { .. } if !is_element => self.deref(first)?,
            _ => first,
        };
        if !first.is_object() || first.ty.size().is_none() || matches!(first.op, Op::BitField(..)) {
            refuse!("`@` needs a pointer or an object in memory on its left");
        }
        let length = match count.constant().map(|count| u64::try_from(count.truncated())) {
            Some(Err(_)) => refuse!("the count after `@` is negative"),
            length => length.and_then(Result::ok),
        };
        Ok(Node::new(first.ty.array(length), Op::Repeat(first.into(), count.into())))
    }
}

/// Whether `ty` is an array with a variable length in any dimension.
fn is_open(ty: &Type) -> bool {
    matches!(Class::of(ty), Class::Array { .. }) && ty.size().is_none()
}

pub(super) fn address_of(object: Node) -> Result<Node> {
    if !object.is_object() || matches!(object.op, Op::BitField(..) | Op::Swizzle(..)) {
        refuse!("`&` needs an object in memory, and this `{}` is not one", object.ty);
    }
    Ok(Node::new(object.ty.pointer(Space::Generic), Op::AddressOf(object.into())))
}

pub(super) fn size_of(operand: Node) -> Result<Node> {
    if is_open(&operand.ty) {
        return Ok(Node::new(scalar_type(Scalar::ULONG), Op::SizeOf(operand.into())));
    }
    if Layout::is_window_type(&operand.ty) {
        refuse!("a row of an accessor has no fixed size; use `.size()`");
    }
    size_of_type(&operand.ty)
}

pub(super) fn size_of_type(ty: &Type) -> Result<Node> {
    let ty = if let (true, Class::Pointer(reference)) = (is_reference(ty), Class::of(ty)) {
        reference.target
    } else {
        ty.clone()
    };
    Ok(Node::integer(Scalar::ULONG, known_size(&ty)?))
}

pub(super) fn known_size(ty: &Type) -> Result<u64> {
    ty.size().ok_or_else(|| Error::Invalid(format!("the size of `{ty}` is unknown")))
}

fn constant(ty: &Type, name: &str) -> Option<Node> {
    Field::constant(ty, name).map(|constant| Node::bytes(constant.ty, constant.bytes))
}

fn no_member(ty: &Type, name: &str) -> Error {
    if record_of(ty).is_some_and(|record| record.incomplete) {
        return Error::Invalid(format!(
            "the debug info only declares `{ty}`; with clang, build with -fstandalone-debug"
        ));
    }
    if let Some(field) = fields(ty).iter().find(|field| *field.name == *name) {
        return Error::Invalid(format!("more than one base of `{ty}` has `{name}`; write it as `{}`", field.label()));
    }
    Error::UnknownMember { owner: ty.name().into(), name: name.into(), nearest: nearest(name, member_names(ty)) }
}

/// What may follow a dot, but for methods.
pub fn member_names(ty: &Type) -> Vec<String> {
    match Class::of(ty) {
        Class::Vector(vector) if vector.swizzles => {
            let halves = ["lo", "hi", "even", "odd"].map(String::from);
            component_names(vector.count).chain(halves.into_iter().filter(|_| vector.count > 1)).collect()
        }
        Class::Record => fields(ty).iter().map(Field::label).collect(),
        _ => properties(ty).iter().filter_map(|property| property.label).map(String::from).collect(),
    }
}

pub fn component_names(count: usize) -> impl Iterator<Item = String> {
    (0..count.min(16)).map(move |index| if count <= 4 { "xyzw"[index..=index].into() } else { format!("s{index:x}") })
}

/// The components that a swizzle picks from a vector of `count`.
fn components(name: &str, count: usize) -> Option<Vec<u8>> {
    let half = count.next_power_of_two() / 2;
    let by_letter = |letters: &str| name.chars().map(|c| letters.find(c)).collect::<Option<Vec<usize>>>();
    let chosen: Vec<usize> = match name {
        "lo" => (0..half).collect(),
        "hi" => (half..2 * half).collect(),
        "even" => (0..half).map(|index| 2 * index).collect(),
        "odd" => (0..half).map(|index| 2 * index + 1).collect(),
        _ => match name.strip_prefix(['s', 'S']) {
            Some(digits) => {
                digits.chars().map(|c| c.to_digit(16).map(|digit| digit as usize)).collect::<Option<_>>()?
            }
            None => by_letter("xyzw").or_else(|| by_letter("rgba"))?,
        },
    };
    let valid = (1..=16).contains(&chosen.len()) && chosen.iter().all(|index| *index < count);
    valid.then(|| chosen.into_iter().map(|index| index as u8).collect())
}

fn swizzle(base: Node, vector: &Vector, chosen: Vec<u8>) -> Node {
    match chosen[..] {
        [only] => base.part(u64::from(only) * vector.scalar.size() as u64, vector.element.clone()),
        _ => Node::new(scalar_type(vector.scalar).vector(chosen.len() as u64), Op::Swizzle(base.into(), chosen)),
    }
}
