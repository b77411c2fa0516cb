//! Lowers types.

use std::sync::Arc;

use lanescope_target::Space;
use spirv::StorageClass;

use super::reader::Reader;
use super::records::{Record, Set, flag, kind};
use crate::types::{Definition, MAX_CHAIN, TypeSource};
use crate::{
    Base, BaseOffset, BitField, Enum, Enumerator, FloatKind, Member, Qualifier, RecordKind, StaticConstant,
    TemplateArgument, Type, TypeKind,
};

/// The encodings of a basic type.
const ADDRESS: u64 = 1;
const BOOLEAN: u64 = 2;
const FLOAT: u64 = 3;
const SIGNED: u64 = 4;
const SIGNED_CHAR: u64 = 5;
const UNSIGNED: u64 = 6;
const UNSIGNED_CHAR: u64 = 7;
const COMPLEX: u64 = 8;

impl TypeSource for Reader {
    fn define(self: Arc<Self>, id: u64) -> Definition {
        self.records.get(id as u32).and_then(|record| self.definition(record)).unwrap_or_else(Definition::unknown)
    }
}

impl Reader {
    /// The type that an operand refers to.
    pub(super) fn type_at(self: &Arc<Self>, record: Record<'_>, index: usize) -> Type {
        record.follow(index).map_or_else(Type::void, |ty| Type::lazy(self.clone(), ty.id.into()))
    }

    fn definition(self: &Arc<Self>, record: Record<'_>) -> Option<Definition> {
        let target = self.type_at(record, 0);
        let named = |size, kind| Some(Definition::named(record.type_name(), size, kind));
        let kind = match record.kind {
            kind::BASIC => return basic(record),
            kind::TYPEDEF => return named(None, TypeKind::Typedef(self.type_at(record, 1))),
            kind::ENUM => return named(bytes(record.constant(6)), TypeKind::Enum(enumeration(record))),
            kind::COMPOSITE => {
                let definition = self.composite(record);
                return named(
                    bytes(record.constant(7)).filter(|_| !definition.incomplete),
                    TypeKind::Record(definition),
                );
            }
            kind::ARRAY => return Some(array(record, target)),
            kind::VECTOR => TypeKind::Vector { element: target, count: record.number(1)? },
            kind::POINTER => {
                let space = match record.number(1).and_then(|class| StorageClass::from_u32(class as u32)) {
                    Some(
                        StorageClass::CrossWorkgroup | StorageClass::DeviceOnlyINTEL | StorageClass::HostOnlyINTEL,
                    ) => Space::Global,
                    Some(StorageClass::Workgroup) => Space::Shared,
                    Some(StorageClass::UniformConstant) => Space::Constant,
                    _ => Space::Generic,
                };
                if record.has_flag(2, flag::LVALUE_REFERENCE | flag::RVALUE_REFERENCE) {
                    TypeKind::Reference { target, space, rvalue: record.has_flag(2, flag::RVALUE_REFERENCE) }
                } else {
                    TypeKind::Pointer { target, space }
                }
            }
            kind::QUALIFIER => {
                let qualifiers = [Qualifier::Const, Qualifier::Volatile, Qualifier::Restrict, Qualifier::Atomic];
                TypeKind::Qualified { qualifier: *qualifiers.get(record.number(1)? as usize)?, inner: target }
            }
            kind::MEMBER_POINTER => TypeKind::MemberPointer { class: self.type_at(record, 1), target },
            kind::FUNCTION_TYPE => {
                let parameters = (2..record.operands.len()).map(|index| self.type_at(record, index)).collect();
                TypeKind::Function { result: self.type_at(record, 1), parameters, variadic: false }
            }
            _ => return None,
        };
        Some(Definition::unnamed(kind))
    }

    fn composite(self: &Arc<Self>, record: Record<'_>) -> crate::Record {
        let mut found = crate::Record {
            kind: match record.number(1) {
                Some(0) => RecordKind::Class,
                Some(2) => RecordKind::Union,
                _ => RecordKind::Struct,
            },
            incomplete: record.has_flag(8, flag::FORWARD_DECLARATION),
            is_closure: record.is_closure(),
            by_reference: record.has_flag(8, flag::PASS_BY_REFERENCE),
            ..crate::Record::default()
        };
        // Only this set has each member and base refer back to the composite.
        let extra = usize::from(record.set == Set::OpenCl);
        for child in record.follow_from(9) {
            match child.kind {
                kind::INHERITANCE => {
                    let offset = bytes(child.constant(1 + extra)).map_or(BaseOffset::Unknown, BaseOffset::Fixed);
                    found.bases.push(Base { ty: self.type_at(child, extra), offset });
                }
                kind::MEMBER if child.has_flag(7 + extra, flag::STATIC_MEMBER) => {
                    let constant = child.constant(8 + extra).map(|value| StaticConstant {
                        name: child.text(0).unwrap_or_default().into(),
                        ty: self.type_at(child, 1),
                        bytes: value.to_le_bytes().into(),
                    });
                    found.constants.extend(constant);
                }
                kind::MEMBER => found.members.extend(self.member(child, extra, found.is_closure)),
                _ => {}
            }
        }
        let template = self.templates.get(&record.id).and_then(|&id| self.records.get(id));
        for parameter in template.into_iter().flat_map(|template| template.follow_from(1)) {
            let name: Arc<str> = parameter.text(0).unwrap_or_default().into();
            let elements = if kind::TEMPLATE_LISTS.contains(&parameter.kind) {
                parameter.follow_from(4).collect()
            } else {
                vec![parameter]
            };
            for element in elements.into_iter().filter(|element| element.kind == kind::TEMPLATE_PARAMETER) {
                let value = element.constant(2).map(|value| widen(value, scalar_at(element, 1)));
                found.template_arguments.push(TemplateArgument {
                    name: name.clone(),
                    ty: self.type_at(element, 1),
                    value,
                });
            }
        }
        found
    }

    fn member(self: &Arc<Self>, record: Record<'_>, extra: usize, is_capture: bool) -> Option<Member> {
        let name = record.text(0).unwrap_or_default();
        let (bit, width) = (record.constant(5 + extra)?, record.constant(6 + extra)?);
        // No flag marks a bit field.
        let is_bit_field =
            scalar_at(record, 1).is_some_and(|scalar| width != 0 && (width != scalar.bits || bit % 8 != 0));
        Some(Member {
            name: if is_capture && name == "__this" { "this" } else { &name }.into(),
            ty: self.type_at(record, 1),
            offset: bit / 8,
            bits: is_bit_field.then_some(BitField { offset: (bit % 8) as u8, width: width as u32 }),
        })
    }
}

#[derive(Clone, Copy)]
struct Scalar {
    bits: u64,
    signed: bool,
}

/// The basic type beneath an operand's typedefs, qualifiers and enumerations.
fn scalar_at(record: Record<'_>, index: usize) -> Option<Scalar> {
    let mut ty = record.follow(index)?;
    for _ in 0..MAX_CHAIN {
        ty = match ty.kind {
            kind::BASIC => {
                return Some(Scalar { bits: ty.constant(1)?, signed: matches!(ty.number(2)?, SIGNED | SIGNED_CHAR) });
            }
            kind::TYPEDEF | kind::ENUM => ty.follow(1)?,
            kind::QUALIFIER => ty.follow(0)?,
            _ => break,
        };
    }
    None
}

/// SPIR-V's constants have no sign.
fn widen(value: u64, ty: Option<Scalar>) -> i128 {
    match ty {
        Some(Scalar { bits: bits @ 1..=64, signed: true }) => ((value << (64 - bits)) as i64 >> (64 - bits)).into(),
        _ => value.into(),
    }
}

fn bytes(bits: Option<u64>) -> Option<u64> {
    bits.map(|bits| bits.div_ceil(8))
}

fn basic(record: Record<'_>) -> Option<Definition> {
    let (name, size) = (record.text(0)?, bytes(record.constant(1))?);
    let kind = match record.number(2)? {
        BOOLEAN => TypeKind::Bool,
        FLOAT => TypeKind::Float(FloatKind::named(&name, size)?),
        COMPLEX => TypeKind::Complex(FloatKind::named(&name, size / 2)?),
        SIGNED => TypeKind::integer_named(&name, true),
        UNSIGNED | ADDRESS => TypeKind::integer_named(&name, false),
        encoding @ (SIGNED_CHAR | UNSIGNED_CHAR) => TypeKind::Char { signed: encoding == SIGNED_CHAR },
        _ if name.starts_with("char") => TypeKind::Char { signed: false },
        _ => return Some(Definition::unspecified(&name)),
    };
    Some(Definition::named(name, Some(size), kind))
}

fn enumeration(record: Record<'_>) -> Enum {
    let enumerator =
        |index| Some(Enumerator { value: record.constant(index)?.into(), name: record.text(index + 1)?.into() });
    let enumerators = (8..record.operands.len()).step_by(2).filter_map(enumerator).collect();
    Enum::new(scalar_at(record, 1).is_none_or(|scalar| scalar.signed), bytes(record.constant(6)), enumerators)
}

fn array(record: Record<'_>, element: Type) -> Definition {
    let count = |index| match record.follow(index) {
        Some(range) if kind::SUBRANGES.contains(&range.kind) => range.constant(2),
        _ => record.constant(index),
    };
    let mut counts: Vec<_> = (1..record.operands.len()).take(MAX_CHAIN).map(count).collect();
    // Since LLVM 14 the translator follows the counts with as many lower bounds, which C leaves empty.
    let half = counts.len() / 2;
    let is_bound =
        |index| record.follow(index + 1).is_none() && record.constant(index + 1).is_none_or(|bound| bound == 0);
    if counts.len() % 2 == 0 && (half..counts.len()).all(is_bound) {
        counts.truncate(half);
    }
    let wrap = |element, count: Option<u64>| {
        Definition::unnamed(TypeKind::Array { element, count: count.filter(|&count| count != u64::MAX) })
    };
    let innermost = wrap(element, counts.pop().flatten());
    counts.into_iter().rev().fold(innermost, |inner, count| wrap(inner.into(), count))
}
