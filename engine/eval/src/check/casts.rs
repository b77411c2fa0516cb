//! Casts, and the types that they name.

use lanescope_symbols::{Type, TypeKind};
use lanescope_target::Space;

use super::operators::{advance, conditional, decay};
use super::{Checker, access};
use crate::Error;
use crate::error::{Result, refuse};
use crate::node::{Node, Op};
use crate::scalar::Scalar;
use crate::syntax::{Derived, Form, Tree, TypeName};
use crate::types::{Class, base_offset, classes_of, is_reference, record_of, same_type, scalar_type};

impl Checker<'_> {
    pub(super) fn resolve_type(&self, name: &TypeName) -> Result<Type> {
        let unknown = || Error::UnknownType { name: name.base.clone(), nearest: self.nearest_outer(&name.base) };
        let derive = |ty: Type, derived: &Derived| match derived {
            Derived::Pointer(space) => ty.pointer(space.unwrap_or_default()),
            Derived::Reference => {
                Type::derived(TypeKind::Reference { target: ty, space: Space::Generic, rvalue: false })
            }
            Derived::Array(count) => ty.array(Some(*count)),
        };
        Ok(name.derived.iter().fold(self.find_type(&name.base).ok_or_else(unknown)?, derive))
    }

    pub(super) fn cast(&self, name: &TypeName, operands: &[Tree]) -> Result<Node> {
        // In `(f)(x)`, nothing but the name tells a call from a cast.
        if name.derived.is_empty() && !self.names_a_type(&name.base) && self.name(&name.base).is_ok() {
            let called = self.call_by_name(&name.base, &self.check_all(operands)?, None);
            return called.unwrap_or_else(|| refuse!("`{}` is neither a type nor a function", name.base));
        }
        if let [Tree { form: Form::Call(callee, arguments), .. }] = operands {
            let ty = self.resolve_type(name)?;
            return construct(ty.clone(), vec![self.call(callee, arguments, Some(&ty))?]);
        }
        construct(self.resolve_type(name)?, self.check_all(operands)?)
    }

    pub(super) fn reinterpret(&self, name: &TypeName, operand: &Tree) -> Result<Node> {
        convert(self.resolve_type(name)?, self.check(operand)?, false)
    }
}

/// A cast, or a vector from its parts.
pub(super) fn construct(ty: Type, operands: Vec<Node>) -> Result<Node> {
    let operands = match <[Node; 1]>::try_from(operands) {
        Ok([operand]) => return convert(ty, operand, true),
        Err(operands) => operands,
    };
    let Class::Vector(vector) = Class::of(&ty) else {
        refuse!("`{ty}` is made from one value; constructors cannot be called")
    };
    let operands: Vec<Node> = operands.into_iter().map(decay).collect();
    let numeric = operands.iter().all(|operand| matches!(operand.class(), Class::Number(_) | Class::Vector(_)));
    if !numeric || operands.iter().map(|operand| operand.count).sum::<usize>() != vector.count {
        refuse!("`{ty}` is made from {} numbers", vector.count);
    }
    Ok(Node::new(ty, Op::Gather(operands)))
}

fn convert(ty: Type, operand: Node, follow_bases: bool) -> Result<Node> {
    let class = Class::of(&ty);
    if let (true, Class::Pointer(reference)) = (is_reference(&ty), &class) {
        let pointer = convert(reference.target.pointer(Space::Generic), access::address_of(operand)?, follow_bases)?;
        return Ok(Node::new(reference.target.clone(), Op::Deref(pointer.into())));
    }
    if !matches!(class, Class::Number(_) | Class::Pointer(_)) && same_type(&ty, &operand.ty) {
        return Ok(operand);
    }
    if let Some(Some(offset)) = base_offset(&operand.ty, &ty) {
        return Ok(operand.part(offset, ty));
    }
    let operand = decay(operand);
    match (class, operand.class()) {
        (Class::Pointer(_), _) if record_of(&ty).is_some() => {
            refuse!("`{ty}` cannot be made; constructors cannot be called")
        }
        (Class::Pointer(to), Class::Pointer(from)) => {
            // A pointer stays in its space unless the cast names another.
            let ty =
                if to.space == Space::Generic && from.space != to.space { to.target.pointer(from.space) } else { ty };
            let (from, to) = (&from.target, &to.target);
            let moved = match to_base(&operand, from, to).or_else(|| to_derived(&operand, from, to)) {
                Some(moved) if follow_bases => moved?,
                _ => operand,
            };
            Ok(moved.convert(ty))
        }
        (Class::Number(to), Class::Number(from)) if loses_range(from, to) => {
            refuse!("`{}` cannot be cast to `{ty}` directly; cast it to a 64-bit integer first", operand.ty)
        }
        // A number on its way through a conversion is only a double.
        (Class::Number(Scalar::Extended), Class::Number(Scalar::Extended)) => Ok(operand),
        (Class::Number(_), Class::Number(_))
        | (Class::Pointer(_), Class::Number(Scalar::Integer { .. }))
        | (Class::Number(Scalar::Integer { .. } | Scalar::Bool), Class::Pointer(_)) => Ok(operand.convert(ty)),
        (Class::Vector(to), Class::Number(_)) => Ok(operand.convert(scalar_type(to.scalar)).convert(ty)),
        (Class::Vector(to), Class::Vector(from)) if to.count == from.count => Ok(operand.convert(ty)),
        _ => refuse!("`{}` cannot be cast to `{ty}`; to read its bytes as that type, cast its address", operand.ty),
    }
}

/// Numbers are computed as `i128`, which holds neither the top half of the widest integer nor most floats.
fn loses_range(from: Scalar, to: Scalar) -> bool {
    from == Scalar::WIDEST && to.is_float() || from.is_float() && matches!(to, Scalar::Integer { size: 16, .. })
}

/// `None` unless `to` is a base of `from`.
pub(super) fn to_base(pointer: &Node, from: &Type, to: &Type) -> Option<Result<Node>> {
    if let Some(offset) = base_offset(from, to)? {
        return Some(moved_by(pointer, Node::integer(Scalar::LONG, offset)));
    }
    let (_, path) = classes_of(from).into_iter().find(|(class, _)| same_type(class, to))?;
    let object = Node::new(from.clone(), Op::Deref(pointer.clone().into()));
    let base = path.into_iter().fold(object, |node, step| Node::new(Type::void(), Op::Part(node.into(), step)));
    let moved = Node::new(to.pointer(Space::Generic), Op::AddressOf(base.into()));
    Some(conditional(pointer.clone(), moved, Node::integer(Scalar::INT, 0)))
}

fn to_derived(pointer: &Node, from: &Type, to: &Type) -> Option<Result<Node>> {
    Some(match base_offset(to, from)? {
        Some(offset) => moved_by(pointer, Node::integer(Scalar::LONG, -i128::from(offset))),
        None => {
            Err(Error::Invalid("C++ has no cast from a virtual base; expand the value to see its whole object".into()))
        }
    })
}

/// A null pointer stays null.
fn moved_by(pointer: &Node, bytes: Node) -> Result<Node> {
    if bytes.constant().is_some_and(|bytes| !bytes.is_true()) {
        return Ok(pointer.clone());
    }
    conditional(pointer.clone(), advance(pointer.clone(), &Type::void(), bytes, 1)?, Node::integer(Scalar::INT, 0))
}
