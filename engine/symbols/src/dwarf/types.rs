//! Lowers types.

use std::sync::Arc;

use gimli::{AttributeValue, DwAte, constants as dw};
use lanescope_target::Space;

use super::arrays::{array, string};
use super::entry::{Entry, Key, Value};
use super::outline::{is_record, scope_name};
use super::variables::constant_bytes;
use super::{Dialect, Dwarf};
use crate::debug_info::{DataInfo, NameKind};
use crate::location::{Binary, Op, Part, decode};
use crate::types::{Definition, MAX_CHAIN, TypeSource};
use crate::{
    Base, BaseOffset, BitField, Enum, Enumerator, FloatKind, Member, Qualifier, Record, RecordKind, StaticConstant,
    TemplateArgument, Type, TypeKind, names,
};

impl TypeSource for Dwarf {
    fn define(self: Arc<Self>, id: u64) -> Definition {
        let entry = self.entry(Key(id)).map(|entry| entry.follow(dw::DW_AT_signature).unwrap_or(entry));
        entry.and_then(|entry| self.definition(&entry)).unwrap_or_else(Definition::unknown)
    }
}

impl Dwarf {
    pub(super) fn type_named_by(self: &Arc<Self>, entry: &Entry<'_>) -> Type {
        let key = entry.inherited(|entry| entry.reference(dw::DW_AT_type));
        key.map_or_else(Type::void, |key| Type::lazy(self.clone(), key.0))
    }

    fn definition(self: &Arc<Self>, entry: &Entry<'_>) -> Option<Definition> {
        let (target, size) = (self.type_named_by(entry), entry.number(dw::DW_AT_byte_size));
        // A local class keeps its function in its name, by which its methods are found.
        let qualifier =
            || self.scopes_until(entry, |scope| scope.tag() == dw::DW_TAG_subprogram && !is_record(entry.tag()));
        let named = |kind| Some(Definition::named(qualifier() + &scope_name(entry), size, kind));
        let space = Some(entry.space()).filter(|&space| space != Space::Parameter).unwrap_or_default();
        let kind = match entry.tag() {
            dw::DW_TAG_base_type => return base_type(entry),
            dw::DW_TAG_unspecified_type => return Some(Definition::unspecified(&entry.name()?)),
            dw::DW_TAG_typedef | dw::DW_TAG_template_alias => return named(TypeKind::Typedef(target)),
            dw::DW_TAG_enumeration_type => return named(TypeKind::Enum(enumeration(entry))),
            dw::DW_TAG_array_type => return Some(array(entry, target)),
            dw::DW_TAG_string_type => return Some(string(entry)),
            tag if is_record(tag) => {
                let whole = entry.flag(dw::DW_AT_declaration).then(|| self.complete(entry)).flatten();
                let entry = whole.as_ref().unwrap_or(entry);
                let definition = named(TypeKind::Record(self.record(entry)))?;
                return Some(Definition { size: entry.number(dw::DW_AT_byte_size), ..definition });
            }
            dw::DW_TAG_pointer_type => TypeKind::Pointer { target, space },
            dw::DW_TAG_reference_type => TypeKind::Reference { target, space, rvalue: false },
            dw::DW_TAG_rvalue_reference_type => TypeKind::Reference { target, space, rvalue: true },
            dw::DW_TAG_const_type => TypeKind::Qualified { qualifier: Qualifier::Const, inner: target },
            dw::DW_TAG_volatile_type => TypeKind::Qualified { qualifier: Qualifier::Volatile, inner: target },
            dw::DW_TAG_restrict_type => TypeKind::Qualified { qualifier: Qualifier::Restrict, inner: target },
            dw::DW_TAG_atomic_type => TypeKind::Qualified { qualifier: Qualifier::Atomic, inner: target },
            dw::DW_TAG_ptr_to_member_type => {
                let class = Type::lazy(self.clone(), entry.reference(dw::DW_AT_containing_type)?.0);
                TypeKind::MemberPointer { class, target }
            }
            dw::DW_TAG_subroutine_type | dw::DW_TAG_subprogram => self.function_type(entry),
            _ => return None,
        };
        // On an AMD GPU an offset into shared or private memory has 32 bits.
        let is_short = self.dialect == Dialect::Amd && matches!(space, Space::Shared | Space::Private);
        Some(Definition { size: is_short.then_some(4), ..Definition::unnamed(kind) })
    }

    /// The definition, in some other unit, of a record that is only declared.
    fn complete(&self, declaration: &Entry<'_>) -> Option<Entry<'_>> {
        let own = declaration.name()?;
        let name = self.qualifier(declaration) + &own;
        let candidates = self.declarations(NameKind::Type, names::stem(&own), None).into_iter();
        let entries = candidates.filter(|found| found.name == name).filter_map(|found| self.entry(Key(found.key)));
        entries.into_iter().find(|entry| is_record(entry.tag()))
    }

    fn record(self: &Arc<Self>, entry: &Entry<'_>) -> Record {
        let kind = match entry.tag() {
            dw::DW_TAG_class_type => RecordKind::Class,
            dw::DW_TAG_union_type => RecordKind::Union,
            _ => RecordKind::Struct,
        };
        let (incomplete, is_closure) = (entry.flag(dw::DW_AT_declaration), entry.is_closure(entry.name().as_deref()));
        let methods: Vec<_> = entry.children(&[dw::DW_TAG_subprogram]).collect();
        let virtual_methods = methods.iter().filter_map(|method| self.virtual_method(method)).collect();
        let by_reference = entry.is_passed_by_reference(&methods);
        let alignment = entry.number(dw::DW_AT_alignment);
        let mut record =
            Record { alignment, kind, incomplete, is_closure, by_reference, virtual_methods, ..Record::default() };
        let arguments = [dw::DW_TAG_template_type_parameter, dw::DW_TAG_template_value_parameter];
        let others =
            [dw::DW_TAG_member, dw::DW_TAG_variable, dw::DW_TAG_inheritance, dw::DW_TAG_GNU_template_parameter_pack];
        for child in entry.children(&[&arguments[..], &others].concat()) {
            let (name, ty) = (child.name().unwrap_or_default(), self.type_named_by(&child));
            record.alignment =
                record.alignment.max(child.number(dw::DW_AT_alignment).filter(|_| child.tag() == dw::DW_TAG_member));
            match child.tag() {
                dw::DW_TAG_inheritance => record.bases.push(Base { ty, offset: offset_in_record(&child) }),
                dw::DW_TAG_member if !child.flag(dw::DW_AT_declaration) && !child.flag(dw::DW_AT_external) => {
                    // gcc puts two underscores before the name of each capture.
                    let is_marked = is_closure && (kind == RecordKind::Struct || name == "__this");
                    let name = name.strip_prefix("__").filter(|_| is_marked).unwrap_or(&name);
                    record.members.extend(member(&child, name, ty));
                }
                dw::DW_TAG_member | dw::DW_TAG_variable => {
                    let bytes = child.raw_value(dw::DW_AT_const_value).as_ref().and_then(constant_bytes);
                    record.constants.extend(bytes.map(|bytes| StaticConstant { name: name.into(), ty, bytes }));
                }
                dw::DW_TAG_GNU_template_parameter_pack => {
                    let elements = child.children(&arguments).map(|element| self.template_argument(&element, &name));
                    record.template_arguments.extend(elements);
                }
                _ => record.template_arguments.push(self.template_argument(&child, &name)),
            }
        }
        record
    }

    pub(super) fn template_argument(self: &Arc<Self>, entry: &Entry<'_>, name: &str) -> TemplateArgument {
        let value = entry.raw_value(dw::DW_AT_const_value).as_ref().and_then(integer);
        TemplateArgument { name: name.into(), ty: self.type_named_by(entry), value }
    }
}

impl Entry<'_> {
    /// Clang makes a lambda a class with no name, and gcc a struct with a call operator or a telling constructor.
    pub fn is_closure(&self, name: Option<&str>) -> bool {
        let tells =
            |method: Self| method.name().is_some_and(|name| name.starts_with("operator()") || name.contains("<lambda"));
        match name {
            _ if !is_record(self.tag()) => false,
            Some(name) => names::names_a_closure(name),
            None => self.tag() == dw::DW_TAG_class_type || self.children(&[dw::DW_TAG_subprogram]).any(tells),
        }
    }

    /// The types that this entry's type stands for, down through typedefs, qualifiers and enumerations.
    pub fn underlying(&self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.follow(dw::DW_AT_type), |entry| entry.follow(dw::DW_AT_type)).take(MAX_CHAIN)
    }

    pub fn underlying_size(&self) -> Option<u64> {
        self.underlying().find_map(|entry| entry.number(dw::DW_AT_byte_size))
    }
}

pub(super) fn integer(value: &Value) -> Option<i128> {
    match *value {
        AttributeValue::Sdata(value) => Some(value.into()),
        _ => value.udata_value().map(i128::from),
    }
}

fn base_type(entry: &Entry<'_>) -> Option<Definition> {
    let (name, size) = (entry.name()?, entry.number(dw::DW_AT_byte_size)?);
    let kind = match DwAte(entry.number(dw::DW_AT_encoding)? as u8) {
        dw::DW_ATE_boolean => Some(TypeKind::Bool),
        dw::DW_ATE_float => FloatKind::named(&name, size).map(TypeKind::Float),
        dw::DW_ATE_complex_float => FloatKind::named(&name, size / 2).map(TypeKind::Complex),
        dw::DW_ATE_signed => Some(TypeKind::integer_named(&name, true)),
        dw::DW_ATE_unsigned | dw::DW_ATE_address => Some(TypeKind::integer_named(&name, false)),
        dw::DW_ATE_signed_char => Some(TypeKind::Char { signed: true }),
        dw::DW_ATE_unsigned_char | dw::DW_ATE_UTF => Some(TypeKind::Char { signed: false }),
        _ => None,
    };
    Some(Definition::named(name, Some(size), kind.unwrap_or(TypeKind::Void)))
}

fn enumeration(entry: &Entry<'_>) -> Enum {
    let enumerators: Vec<Enumerator> = entry
        .children(&[dw::DW_TAG_enumerator])
        .filter_map(|child| {
            Some(Enumerator { name: child.name()?.into(), value: integer(&child.raw_value(dw::DW_AT_const_value)?)? })
        })
        .collect();
    let encoding =
        entry.number(dw::DW_AT_encoding).or_else(|| entry.underlying().find_map(|ty| ty.number(dw::DW_AT_encoding)));
    let signed = match encoding {
        Some(encoding) => matches!(DwAte(encoding as u8), dw::DW_ATE_signed | dw::DW_ATE_signed_char),
        None => enumerators.iter().any(|enumerator| enumerator.value < 0),
    };
    Enum::new(signed, entry.number(dw::DW_AT_byte_size), enumerators)
}

fn offset_in_record(entry: &Entry<'_>) -> BaseOffset {
    let expression = match entry.raw_value(dw::DW_AT_data_member_location) {
        Some(AttributeValue::Exprloc(gimli::Expression(bytes)) | AttributeValue::Block(bytes)) => decode(&bytes, entry),
        Some(value) => return value.udata_value().map_or(BaseOffset::Unknown, BaseOffset::Fixed),
        None => return BaseOffset::Fixed(0),
    };
    let [Part { ops, .. }] = expression.parts() else { return BaseOffset::Unknown };
    match ops[..] {
        [Op::Constant(offset), Op::Binary(Binary::Add)] => BaseOffset::Fixed(offset),
        [
            Op::Pick(0),
            Op::Deref(8),
            Op::Constant(below_vtable),
            Op::Binary(Binary::Subtract),
            Op::Deref(8),
            Op::Binary(Binary::Add),
        ] => BaseOffset::Virtual { below_vtable },
        _ => BaseOffset::Unknown,
    }
}

fn member(entry: &Entry<'_>, name: &str, ty: Type) -> Option<Member> {
    let BaseOffset::Fixed(bytes) = offset_in_record(entry) else { return None };
    let width = entry.number(dw::DW_AT_bit_size);
    let mut bit = i128::from(bytes) * 8 + i128::from(entry.number(dw::DW_AT_data_bit_offset).unwrap_or(0));
    // The older attribute counts from the most significant bit of a word, and may be negative.
    if let Some(from_top) = entry.raw_value(dw::DW_AT_bit_offset).as_ref().and_then(integer) {
        let word = entry.number(dw::DW_AT_byte_size).or_else(|| entry.underlying_size())?;
        bit += i128::from(word) * 8 - i128::from(from_top as i64) - i128::from(width?);
    }
    let bit = u64::try_from(bit).ok()?;
    let bits = width.map(|width| BitField { offset: (bit % 8) as u8, width: width as u32 });
    Some(Member { name: name.into(), ty, offset: bit / 8, bits })
}
