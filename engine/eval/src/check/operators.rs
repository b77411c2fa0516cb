//! The types of arithmetic, comparisons and logic.

use lanescope_symbols::{Place, Type, TypeKind};
use lanescope_target::Space;

use super::{Checker, access, calls, casts};
use crate::error::{Result, refuse};
use crate::node::{Math, Node, Op, Text};
use crate::scalar::{Scalar, fits};
use crate::syntax::{Binary, Unary};
use crate::types::{Class, Pointer, is_character, is_text, record_of, same_type, scalar_type};

/// What an operator sees: an array or a function as a pointer, a smart pointer as a plain one, an `id<1>` as a number.
pub(super) fn decay(node: Node) -> Node {
    match node.class() {
        Class::Pointer(pointer) if record_of(&node.ty).is_some() => {
            let plain = node.part(pointer.offset, pointer.target.pointer(pointer.space));
            let Some(offset) = pointer.in_node else { return plain };
            let (ty, index) = (plain.ty.clone(), Node::integer(Scalar::ULONG, offset).into());
            Node::new(ty, Op::Advance { pointer: plain.into(), index, stride: 1 })
        }
        Class::Array { element, .. } if record_of(&node.ty).is_none() && !is_character(&element) => {
            Node::new(element.pointer(Space::Generic), Op::AddressOf(node.into()))
        }
        Class::Function => Node::new(node.ty.pointer(Space::Generic), Op::AddressOf(node.into())),
        Class::Vector(vector) if vector.count == 1 => node.part(0, vector.element),
        Class::Item => calls::position(&node).filter(|id| id.count == 1).map_or(node, decay),
        _ => node,
    }
}

pub(super) fn ensure_no_node_iterator(node: &Node) -> Result<()> {
    if matches!(node.class(), Class::Pointer(pointer) if pointer.in_node.is_some()) {
        refuse!("this iterator cannot be moved, as its elements do not lie in a row; index its container");
    }
    Ok(())
}

pub(super) fn integer_operand(node: Node, role: &str) -> Result<Node> {
    let node = decay(node);
    if !matches!(node.class(), Class::Number(scalar) if !scalar.is_float()) {
        refuse!("{role} must be an integer, not `{}`", node.ty);
    }
    Ok(node)
}

/// The format in which arithmetic sees a number or a vector's components.
fn promoted(node: &Node) -> Result<Scalar> {
    let fits_int = match (&node.op, node.ty.strip().kind()) {
        (Op::BitField(_, bits), _) => bits.width < 32,
        (_, TypeKind::Enum(kind)) => {
            node.scalar.size() <= 4 && kind.enumerators.iter().all(|each| fits(each.value, 32, true))
        }
        _ => false,
    };
    Ok(match node.class() {
        Class::Number(Scalar::WIDEST) => {
            refuse!("arithmetic on `{}` is not supported; cast it to a narrower type", node.ty)
        }
        Class::Number(Scalar::Extended) => Scalar::Double,
        Class::Number(_) if fits_int => Scalar::INT,
        Class::Number(scalar) => scalar.promoted(),
        Class::Vector(vector) => vector.scalar,
        _ => refuse!("`{}` is not a number, and the program has no code for this operator on it", node.ty),
    })
}

/// The format and type that two arithmetic operands share.
pub(super) fn common(left: &Node, right: &Node) -> Result<(Scalar, Type)> {
    let (a, b) = (promoted(left)?, promoted(right)?);
    let (vector, other) = if left.count >= right.count { (left, right) } else { (right, left) };
    if vector.count == 1 {
        return Ok((a.common(b), scalar_type(a.common(b))));
    }
    let matching = if other.count == 1 {
        vector.scalar.is_float() || !other.scalar.is_float()
    } else {
        (a, left.count) == (b, right.count)
    };
    if !matching {
        refuse!("`{}` and `{}` do not go together; cast one of them", left.ty, right.ty);
    }
    Ok((vector.scalar, vector.ty.clone()))
}

pub(super) fn truth(node: Node) -> Result<Node> {
    let node = super::library::engaged(&node).unwrap_or_else(|| decay(node));
    match node.class() {
        Class::Number(Scalar::Bool) => Ok(node),
        Class::Number(_) | Class::Pointer(_) => Ok(node.convert(Type::bool())),
        Class::Vector(_) => {
            refuse!("a vector (`{}`) is neither true nor false; use one component, such as `.x` or `[0]`", node.ty)
        }
        _ => refuse!("a `{}` is neither true nor false; compare one of its members", node.ty),
    }
}

fn negation(node: Node) -> Result<Node> {
    Ok(truth(node)?.binary(Binary::Equal, Scalar::INT, Node::integer(Scalar::INT, 0)))
}

pub(super) fn math(function: Math, operands: Vec<Node>) -> Result<Node> {
    let operands: Vec<Node> = operands.into_iter().map(decay).collect();
    let (_, ty) = common(&operands[0], &operands[operands.len() - 1])?;
    let operands: Vec<Node> = operands.into_iter().map(|operand| operand.convert(ty.clone())).collect();
    let classifies = matches!(function, Math::IsNan | Math::IsInf | Math::IsFinite);
    if classifies && operands[0].count > 1 {
        refuse!("this function takes a number, not `{ty}`; use one component, such as `.x`");
    }
    Ok(Node::new(if classifies { Type::bool() } else { ty }, Op::Math(function, operands)))
}

impl Checker<'_> {
    pub(super) fn unary(&self, operator: Unary, operand: Node) -> Result<Node> {
        match operator {
            Unary::Deref => self.deref(operand),
            Unary::AddressOf => access::address_of(operand),
            Unary::SizeOf => access::size_of(operand),
            Unary::Not => negation(operand),
            Unary::Negate => math(Math::Negate, vec![operand]),
            Unary::Complement if operand.scalar.is_float() => refuse!("`~` needs an integer, not `{}`", operand.ty),
            Unary::Complement => binary(Binary::BitXor, operand, Node::integer(Scalar::INT, -1)),
            Unary::Plus => {
                let operand = decay(operand);
                common(&operand, &operand).map(|(_, ty)| operand.convert(ty))
            }
        }
    }
}

pub(super) fn binary(operator: Binary, left: Node, right: Node) -> Result<Node> {
    let choose = |condition: Node, yes: Node, no: Node| {
        Node::new(Type::bool(), Op::Conditional(condition.into(), yes.into(), no.into()))
    };
    match operator {
        Binary::And => return Ok(choose(truth(left)?, truth(right)?, Node::integer(Scalar::Bool, false))),
        Binary::Or => return Ok(choose(truth(left)?, Node::integer(Scalar::Bool, true), truth(right)?)),
        Binary::Equal | Binary::NotEqual => {
            let literal =
                string_literal(&right).map(|text| (&left, text)).or_else(|| Some((&right, string_literal(&left)?)));
            if let Some((operand, text)) = literal {
                let same = same_text(operand.clone(), text)?;
                return if operator == Binary::Equal { Ok(same) } else { negation(same) };
            }
        }
        _ => [&left, &right].into_iter().try_for_each(ensure_no_node_iterator)?,
    }
    let (left, right) = (decay(left), decay(right));
    if matches!(left.class(), Class::Pointer(_)) || matches!(right.class(), Class::Pointer(_)) {
        return with_pointer(operator, left, right);
    }
    arithmetic(operator, left, right)
}

fn arithmetic(operator: Binary, left: Node, right: Node) -> Result<Node> {
    let (mut scalar, mut ty) = common(&left, &right)?;
    let takes_floats =
        operator.compares() || matches!(operator, Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Divide);
    if scalar.is_float() && !takes_floats {
        refuse!("`{}` needs integers, not `{ty}`", operator.symbol());
    }
    let count = left.count.max(right.count);
    if matches!(operator, Binary::ShiftLeft | Binary::ShiftRight) && count == 1 {
        (scalar, ty) = common(&left, &left)?;
    } else if operator.compares() {
        ty = match Class::of(&ty) {
            Class::Vector(vector) if vector.swizzles => Type::integer(scalar.size() as u64, true).vector(count as u64),
            Class::Vector(_) => refuse!("compare `{ty}` one element at a time, as in `[0]`"),
            _ => Type::bool(),
        };
    }
    Ok(Node::new(ty, Op::Binary { operator, common: scalar, left: left.into(), right: right.into() }))
}

fn with_pointer(operator: Binary, left: Node, right: Node) -> Result<Node> {
    let is_address = |node: &Node| matches!(node.class(), Class::Pointer(_) | Class::Number(Scalar::Integer { .. }));
    match (operator, left.class(), right.class()) {
        _ if operator.compares() && is_address(&left) && is_address(&right) => {
            let (left, right) = as_common_base(left, right)?;
            Ok(left.binary(operator, Scalar::ULONG, right))
        }
        (Binary::Subtract, Class::Pointer(a), Class::Pointer(b)) if stride(&a.target)? == stride(&b.target)? => {
            let bytes = left.binary(Binary::Subtract, Scalar::LONG, right);
            Ok(bytes.binary(Binary::Divide, Scalar::LONG, Node::integer(Scalar::LONG, stride(&a.target)?)))
        }
        (Binary::Add, Class::Pointer(pointer), Class::Number(_)) => advance(left, &pointer.target, right, 1),
        (Binary::Add, Class::Number(_), Class::Pointer(pointer)) => advance(right, &pointer.target, left, 1),
        (Binary::Subtract, Class::Pointer(pointer), Class::Number(_)) => advance(left, &pointer.target, right, -1),
        _ => refuse!(
            "`{}` does not apply to `{}` and `{}`; cast the pointer to `size_t`",
            operator.symbol(),
            left.ty,
            right.ty
        ),
    }
}

/// A pointer to a derived class that meets one to its base becomes one to that base.
fn as_common_base(left: Node, right: Node) -> Result<(Node, Node)> {
    let (Class::Pointer(a), Class::Pointer(b)) = (left.class(), right.class()) else { return Ok((left, right)) };
    let as_base = |node: Node, from: &Pointer, to: &Pointer| match casts::to_base(&node, &from.target, &to.target) {
        Some(moved) => moved.map(|moved| moved.convert(to.target.pointer(from.space))),
        None => Ok(node),
    };
    Ok((as_base(left, &a, &b)?, as_base(right, &b, &a)?))
}

fn stride(target: &Type) -> Result<u64> {
    if target.strip().name() == "void" { Ok(1) } else { access::known_size(target) }
}

pub(super) fn advance(pointer: Node, target: &Type, index: Node, direction: i64) -> Result<Node> {
    let (index, stride) =
        (integer_operand(index, "an index")?.into(), (stride(target)? as i64).wrapping_mul(direction));
    Ok(Node::new(pointer.ty.clone(), Op::Advance { pointer: pointer.into(), index, stride }))
}

pub(super) fn string_literal(node: &Node) -> Option<Vec<u8>> {
    let (Op::Fixed(Place::Bytes(bytes)), Class::Array { element, .. }) = (&node.op, node.class()) else { return None };
    bytes.strip_suffix(&[0]).filter(|_| is_text(&element)).map(<[u8]>::to_vec)
}

fn same_text(operand: Node, wanted: Vec<u8>) -> Result<Node> {
    let (operand, text) = match operand.class() {
        Class::Array { element, .. } if is_character(&element) => (operand, Text::Padded),
        Class::Number(_) if is_character(&operand.ty) => (operand, Text::Padded),
        Class::Array { element, count } if is_text(&element) => (operand, Text::Terminated(count)),
        Class::Pointer(pointer) if is_text(&pointer.target) => {
            (Node::new(pointer.target, Op::Deref(decay(operand).into())), Text::Terminated(None))
        }
        Class::Container(layout) if is_text(&layout.data.target) && layout.rank() == 1 => {
            (calls::window(operand, layout), Text::Counted)
        }
        _ => refuse!("`{}` cannot be compared with a string", operand.ty),
    };
    Ok(Node::new(Type::bool(), Op::SameText(operand.into(), text, wanted)))
}

pub(super) fn conditional(condition: Node, yes: Node, no: Node) -> Result<Node> {
    let is_plain = |node: &Node| !matches!(node.op, Op::BitField(..) | Op::AddressOf(_) | Op::Advance { .. });
    let (ty, yes, no) = if same_type(&yes.ty, &no.ty) && is_plain(&yes) && is_plain(&no) {
        (yes.ty.clone(), yes, no)
    } else if let (Some(a), Some(b)) = (string_literal(&yes), string_literal(&no)) {
        let size = a.len().max(b.len()) + 1;
        let ty = Type::char().array(Some(size as u64));
        let padded = |text: Vec<u8>| Node::bytes(ty.clone(), [text.as_slice(), &vec![0; size - text.len()]].concat());
        (ty.clone(), padded(a), padded(b))
    } else {
        let (yes, no) = as_common_base(decay(yes), decay(no))?;
        let ty = match (yes.class(), no.class()) {
            (Class::Pointer(_), Class::Pointer(_)) if matches!(yes.op, Op::Fixed(_)) => no.ty.clone(),
            (Class::Pointer(_), Class::Pointer(_) | Class::Number(Scalar::Integer { .. })) => yes.ty.clone(),
            (Class::Number(Scalar::Integer { .. }), Class::Pointer(_)) => no.ty.clone(),
            _ => common(&yes, &no)?.1,
        };
        (ty.clone(), yes.convert(ty.clone()), no.convert(ty))
    };
    Ok(Node::new(ty, Op::Conditional(truth(condition)?.into(), yes.into(), no.into())))
}
