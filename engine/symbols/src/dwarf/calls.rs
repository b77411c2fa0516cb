//! What DWARF says about calls: a function's parameters, a class's methods, and the arguments at a call site.

use std::sync::Arc;

use gimli::{AttributeValue, constants as dw};

use super::Dwarf;
use super::entry::Entry;
use crate::debug_info::Target;
use crate::location::{Op, Part, decode};
use crate::{Location, Type, TypeKind, VirtualMethod, names};

impl<'a> Entry<'a> {
    fn parameters(&self) -> Vec<Self> {
        // An instance may reorder them, or leave some out.
        let whole = self.follow(dw::DW_AT_abstract_origin).unwrap_or_else(|| self.clone());
        let all = super::variables::own_variables(&whole).into_iter();
        all.filter(|entry| entry.tag() == dw::DW_TAG_formal_parameter).collect()
    }

    pub fn has_this(&self) -> bool {
        let is_artificial = |entry: &Self| entry.inherited_flag(dw::DW_AT_artificial);
        self.dwarf.language(self.key.unit()) == crate::Language::Cpp
            && self.parameters().first().is_some_and(is_artificial)
    }

    /// Whether the class, by what it declares itself, is passed to functions and returned from them by its address.
    pub fn is_passed_by_reference(&self, methods: &[Self]) -> bool {
        if let Some(convention) = self.number(dw::DW_AT_calling_convention) {
            return convention == u64::from(dw::DW_CC_pass_by_reference.0);
        }
        let class = self.name().unwrap_or_default();
        let copies = |method: &Self| match &method.parameters()[..] {
            [_, source] => {
                let mut types = source.underlying();
                let is_reference =
                    |ty: Self| matches!(ty.tag(), dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type);
                types.next().is_some_and(is_reference)
                    && types.take_while(|ty| ty.tag() != dw::DW_TAG_pointer_type).any(|ty| ty.key == self.key)
            }
            _ => false,
        };
        let is_special = |method: &Self| {
            let is_trivial = method.flag(dw::DW_AT_artificial)
                || method.flag(dw::DW_AT_deleted)
                || method.number(dw::DW_AT_defaulted) == Some(1);
            !is_trivial
                && method
                    .name()
                    .is_some_and(|name| name.starts_with('~') || name == names::stem(&class) && copies(method))
        };
        let is_virtual = |entry: &Self| entry.number(dw::DW_AT_virtuality).is_some_and(|virtuality| virtuality != 0);
        methods.iter().any(|method| is_virtual(method) || is_special(method))
            || self.children(&[dw::DW_TAG_inheritance]).any(|base| is_virtual(&base))
    }

    fn only_operation(&self, name: gimli::DwAt) -> Option<Op> {
        let (AttributeValue::Exprloc(gimli::Expression(bytes)) | AttributeValue::Block(bytes)) =
            self.raw_value(name)?
        else {
            return None;
        };
        match decode(&bytes, self).parts() {
            [Part { ops, piece: None }] if ops.len() == 1 => ops.first().cloned(),
            _ => None,
        }
    }

    fn call_sites(&self) -> impl Iterator<Item = Self> + use<'a> {
        let sites = self.descendants(isize::MAX, |tag| matches!(tag, dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site));
        sites.into_iter().map(|(_, site)| site)
    }

    pub fn has_tail_calls(&self) -> bool {
        self.call_sites().any(|site| site.flag(dw::DW_AT_call_tail_call) || site.flag(dw::DW_AT_GNU_tail_call))
    }

    /// An attribute whose expression gives a value, and not a place.
    fn computed(&self, names: [gimli::DwAt; 2]) -> Option<Location> {
        match names.into_iter().find_map(|name| self.raw_value(name))? {
            AttributeValue::Exprloc(gimli::Expression(bytes)) | AttributeValue::Block(bytes) => {
                Some(Location::always(decode(&bytes, self)).into_address())
            }
            _ => None,
        }
    }

    /// What this function's call with that return address calls, and what it passes in a register.
    pub fn argument_passed(&self, return_address: u64, register: u64) -> Option<(Target, Location)> {
        let address = |site: &Self| {
            site.unit.attr_address(site.value(dw::DW_AT_call_return_pc).or(site.value(dw::DW_AT_low_pc))?).ok()?
        };
        let site = self.call_sites().find(|site| address(site) == Some(return_address))?;
        let target = match site.follow(dw::DW_AT_call_origin).or_else(|| site.follow(dw::DW_AT_abstract_origin)) {
            Some(callee) => Target::Symbol(callee.linkage_name().or_else(|| callee.name())?),
            None => Target::Computed(site.computed([dw::DW_AT_call_target, dw::DW_AT_GNU_call_site_target])?),
        };
        let mut arguments = site.children(&[dw::DW_TAG_call_site_parameter, dw::DW_TAG_GNU_call_site_parameter]);
        let argument =
            arguments.find(|argument| argument.only_operation(dw::DW_AT_location) == Some(Op::Register(register)))?;
        Some((
            target,
            argument.computed([dw::DW_AT_call_value, dw::DW_AT_GNU_call_site_value])?.followed_by(&[Op::StackValue]),
        ))
    }
}

impl Dwarf {
    pub(super) fn is_gccs(&self, unit: usize) -> bool {
        self.root(unit).and_then(|root| root.text(dw::DW_AT_producer)).is_some_and(|name| name.starts_with("GNU"))
    }

    pub(super) fn function_type(self: &Arc<Self>, entry: &Entry<'_>) -> TypeKind {
        TypeKind::Function {
            result: self.type_named_by(entry),
            parameters: entry.parameters().iter().map(|parameter| self.type_named_by(parameter)).collect(),
            variadic: entry.children(&[dw::DW_TAG_unspecified_parameters]).next().is_some(),
        }
    }

    pub(super) fn virtual_method(self: &Arc<Self>, method: &Entry<'_>) -> Option<VirtualMethod> {
        let Op::Constant(slot) = method.only_operation(dw::DW_AT_vtable_elem_location)? else { return None };
        Some(VirtualMethod { name: method.name()?.into(), ty: Type::lazy(self.clone(), method.key.0), slot })
    }
}
