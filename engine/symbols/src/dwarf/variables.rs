//! Lowers variables and their locations, and answers for the data's side of DWARF.

use std::collections::HashSet;
use std::sync::Arc;

use gimli::{AttributeValue, DebugAddrIndex, DwAt, DwAte, UnitOffset, constants as dw};
use lanescope_target::{Space, Unavailable};

use super::entry::{Entry, Key, Value};
use super::{Dialect, Dwarf};
use crate::debug_info::{DataInfo, DebugInfo, Declaration, NameKind, Target};
use crate::function::{Function, ScopeId};
use crate::location::{BaseType, Expression, Op, Part, Tables, decode};
use crate::symbol_table::SymbolKind;
use crate::{Language, Location, Type, Variable, amd, cuda, intel};

const LLVM_ADDRESS_SPACE: DwAt = DwAt(0x3e10);

impl Tables for Entry<'_> {
    fn address(&self, index: u64) -> Option<u64> {
        self.unit.address(DebugAddrIndex(index as usize)).ok()
    }

    /// In split DWARF, gcc gives a thread-local variable's address in the image where its offset should be.
    fn constant(&self, index: u64) -> Option<u64> {
        let value = self.address(index)?;
        let image = self.dwarf.elf.thread_local_image().filter(|image| image.contains(&value));
        Some(value - image.filter(|_| self.dwarf.is_gccs(self.key.unit())).map_or(0, |image| image.start))
    }

    fn base_type(&self, offset: u64) -> Option<BaseType> {
        let ty = self.dwarf.entry(Key::new(self.key.unit(), UnitOffset(offset as usize)))?;
        let size = u8::try_from(ty.number(dw::DW_AT_byte_size)?).ok()?;
        Some(match DwAte(ty.number(dw::DW_AT_encoding)? as u8) {
            dw::DW_ATE_float => BaseType::Float { size },
            encoding => {
                BaseType::Integer { size, signed: matches!(encoding, dw::DW_ATE_signed | dw::DW_ATE_signed_char) }
            }
        })
    }
}

/// Little-endian. A form with no sign is as wide as its type, or holds a value that is not negative.
pub(super) fn constant_bytes(value: &Value) -> Option<Arc<[u8]>> {
    match value {
        AttributeValue::Block(bytes) | AttributeValue::String(bytes) => Some(bytes.bytes().into()),
        AttributeValue::Data16(value) => Some(value.to_le_bytes().into()),
        AttributeValue::Sdata(value) => Some(i128::from(*value).to_le_bytes().into()),
        _ => Some(u128::from(value.udata_value()?).to_le_bytes().into()),
    }
}

impl Entry<'_> {
    pub fn space(&self) -> Space {
        let class = self.number(dw::DW_AT_address_class).or(self.number(LLVM_ADDRESS_SPACE));
        match (self.dwarf.dialect, class) {
            (Dialect::Cuda, Some(class)) => cuda::space_of_class(class),
            (Dialect::Amd, Some(class)) if let Op::InSpace(space) = amd::in_space(class) => space,
            (Dialect::Intel, Some(class)) => intel::space_of_class(class),
            _ => Space::Generic,
        }
    }

    pub fn location(&self, name: DwAt) -> Location {
        let mut choices = Vec::new();
        match self.value(name) {
            Some(AttributeValue::Exprloc(gimli::Expression(bytes)) | AttributeValue::Block(bytes)) => {
                choices.push((Location::EVERYWHERE, decode(&bytes, self)));
            }
            Some(list) if let Some(Some(mut list)) = self.dwarf.check(self.unit.attr_locations(list.clone())) => {
                while let Some(Some(choice)) = self.dwarf.check(list.next()) {
                    choices.push((choice.range.begin..choice.range.end, decode(&choice.data.0, self)));
                }
            }
            _ => {}
        }
        if self.dwarf.dialect == Dialect::Intel {
            choices.iter_mut().for_each(|(_, expression)| *expression = intel::location(expression, self.space()));
        }
        // The linker leaves address 0 to an object that it discarded, and AMD's compiler to some that it kept.
        let is_null = |expression: &Expression| match expression.parts() {
            [Part { ops, .. }] => matches!(
                ops[..],
                [Op::Address(0)] | [Op::Constant(0), Op::StackValue, Op::Deref(8), Op::InSpace(Space::Global)]
            ),
            _ => false,
        };
        choices.retain(|(_, expression)| self.dwarf.dialect == Dialect::Cuda || !is_null(expression));
        Location::new(choices, self.space())
    }

    pub fn variable_location(&self) -> Location {
        if self.has(dw::DW_AT_location) {
            return self.location(dw::DW_AT_location);
        }
        // The abstract instance of an inlined function holds its constants and its statics.
        let inherited = self.inherited(|entry| match entry.raw_value(dw::DW_AT_const_value) {
            Some(value) => Some(Location::always(Expression::new(vec![Op::Bytes(constant_bytes(&value)?)]))),
            None => entry.has(dw::DW_AT_location).then(|| entry.location(dw::DW_AT_location)),
        });
        inherited.unwrap_or_default()
    }
}

impl Dwarf {
    fn variable(self: &Arc<Self>, entry: &Entry<'_>) -> Variable {
        let declared = entry.declared();
        Variable {
            name: entry.name().unwrap_or_default().into(),
            ty: self.type_named_by(entry),
            line: declared.as_ref().map_or(0, |declared| declared.line),
            file: declared.map(|declared| declared.file),
            is_parameter: entry.tag() == dw::DW_TAG_formal_parameter,
            artificial: entry.inherited_flag(dw::DW_AT_artificial),
            shadowed: false,
            location: entry.variable_location(),
        }
    }

    pub(super) fn shared_in(self: &Arc<Self>, scope: &Entry<'_>, max_depth: isize) -> Vec<Variable> {
        let entries = scope.descendants(max_depth, |tag| tag == dw::DW_TAG_variable);
        let shared = entries.iter().filter(|(_, entry)| entry.location(dw::DW_AT_location).is_shared());
        shared.map(|(_, entry)| self.variable(entry)).collect()
    }

    /// Upstream LLVM gives a shared variable on an AMD GPU no location, but its rule for placing them is known.
    fn unplaced_shared(self: &Arc<Self>, function: &Function) -> Option<Vec<(Key, Variable)>> {
        let kernel = self.entry(Key(function.key())).filter(|_| self.dialect == Dialect::Amd && !function.optimized)?;
        let entries = kernel.descendants(isize::MAX, |tag| tag == dw::DW_TAG_variable);
        let is_placed = |entry: &Entry<'_>| {
            [dw::DW_AT_location, dw::DW_AT_const_value, dw::DW_AT_declaration].iter().any(|&name| entry.has(name))
        };
        let unplaced = entries.iter().map(|(_, entry)| entry).filter(|entry| !is_placed(entry));
        let (keys, variables): (Vec<_>, Vec<_>) =
            unplaced.map(|entry| (entry.key, (self.variable(entry), entry.number(dw::DW_AT_alignment)))).unzip();
        let name = kernel.linkage_name().or_else(|| kernel.name()).filter(|_| !keys.is_empty())?;
        let offsets = amd::shared_offsets(&self.elf, &name, &variables)?;
        let placed = variables.into_iter().zip(offsets).map(|((variable, _), offset)| {
            let place = Expression::new(vec![Op::Constant(offset), Op::InSpace(Space::Shared)]);
            Variable { location: Location::always(place), ..variable }
        });
        Some(keys.into_iter().zip(placed).collect())
    }
}

pub(super) fn own_variables<'a>(scope: &Entry<'a>) -> Vec<Entry<'a>> {
    const VARIABLES: [gimli::DwTag; 3] = [dw::DW_TAG_formal_parameter, dw::DW_TAG_variable, dw::DW_TAG_constant];
    const GROUPS: [gimli::DwTag; 2] = [dw::DW_TAG_GNU_formal_parameter_pack, dw::DW_TAG_common_block];
    let children = scope.children(&[&VARIABLES[..], &GROUPS].concat());
    let all = children.flat_map(|child| {
        if GROUPS.contains(&child.tag()) { child.children(&VARIABLES).collect() } else { vec![child] }
    });
    all.filter(|child| !child.flag(dw::DW_AT_declaration)).collect()
}

/// gfortran passes a string's length as a hidden argument, and gives a function's result a prefix.
fn as_in_fortran(mut variable: Variable) -> Option<Variable> {
    if let Some(name) = variable.name.strip_prefix("__result_") {
        variable.name = name.into();
    }
    (!variable.name.starts_with('_')).then_some(variable)
}

impl DataInfo for Dwarf {
    fn variables(self: Arc<Self>, function: &Function, id: ScopeId, address: u64) -> Vec<Variable> {
        let Some(scope) = self.entry(Key(function.scopes.get(id).key)) else { return Vec::new() };
        let mut entries = own_variables(&scope);
        // An instance may leave out what was optimised away. The name must still not mean some outer variable.
        if let Some(origin) = scope.follow(dw::DW_AT_abstract_origin) {
            let present: HashSet<_> = entries.iter().map(Entry::name).collect();
            entries.extend(own_variables(&origin).into_iter().filter(|entry| !present.contains(&entry.name())));
        }
        let shared = self.unplaced_shared(function).unwrap_or_default();
        let variables = entries.iter().map(|entry| match shared.iter().find(|(key, _)| *key == entry.key) {
            Some((_, variable)) => variable.clone(),
            _ if self.dialect == Dialect::Amd && !function.optimized && entry.variable_location().is_nowhere() => {
                let why =
                    Unavailable::other("this compiler does not say where a shared variable is; see the raw segment");
                Variable { location: Location::always(Expression::new(vec![Op::Fail(why)])), ..self.variable(entry) }
            }
            _ => self.variable(entry),
        });
        if self.dialect == Dialect::Intel {
            variables.filter_map(|variable| self.as_on_intel(function, id, address, variable)).collect()
        } else if function.language == Language::Fortran {
            variables.filter_map(as_in_fortran).collect()
        } else {
            variables.collect()
        }
    }

    /// Nothing says which kernel has called a function, so another function's are listed only if there is one kernel.
    fn shared_variables(self: Arc<Self>, function: &Function) -> Vec<Variable> {
        let key = Key(function.key());
        let mut found = match self.entry(key) {
            _ if self.dialect == Dialect::Host => Vec::new(),
            _ if self.elf.cuda_kernel_count() == 1 => {
                let roots = (0..self.units.len()).filter_map(|unit| self.root(unit));
                roots.flat_map(|root| self.shared_in(&root, isize::MAX)).collect()
            }
            Some(entry) => {
                let outer = self.root(key.unit()).map(|root| self.shared_in(&root, 1)).unwrap_or_default();
                [self.shared_in(&entry, isize::MAX), outer].concat()
            }
            None => Vec::new(),
        };
        found.extend(self.unplaced_shared(function).into_iter().flatten().map(|(_, variable)| variable));
        let mut seen = HashSet::new();
        found.retain(|variable| !variable.location.is_nowhere() && seen.insert((variable.name.clone(), variable.line)));
        found
    }

    fn declarations(&self, kind: NameKind, identifier: &str, near: Option<u64>) -> Vec<Declaration> {
        if !self.may_name(identifier) {
            return Vec::new();
        }
        let own = near.and_then(|address| self.function_at(address)).map(|function| Key(function.key()).unit());
        let mut found = self.each_unit(|index| self.declarations_in(index, kind, identifier));
        // Another unit's static is a last resort.
        found.sort_by_cached_key(|declaration| {
            let entry = self.entry(Key(declaration.key));
            let is_external = entry.is_some_and(|entry| entry.inherited_flag(dw::DW_AT_external));
            (Some(Key(declaration.key).unit()) != own, !is_external)
        });
        found
    }

    fn global(self: Arc<Self>, key: u64) -> Option<Variable> {
        let entry = self.entry(Key(key))?;
        let mut variable = self.variable(&entry);
        let is_external = entry.inherited_flag(dw::DW_AT_external);
        let symbol = entry.linkage_name().unwrap_or_else(|| variable.name.to_string());
        if let Some(slot) = self.elf.slot_of(&symbol).filter(|_| is_external) {
            variable.location = Location::always(Expression::new(vec![Op::Address(slot), Op::Deref(8)]));
        } else if (is_external || self.dialect == Dialect::Amd) && variable.location.is_nowhere() {
            // An inline variable is described in each unit that uses it, and kept in one.
            let kept = self.elf.symbols().iter().find(|found| found.kind == SymbolKind::Data && *found.name == *symbol);
            let address = |kept: &crate::symbol_table::Symbol| {
                Location::always(Expression::new(vec![Op::Address(kept.range.start)]))
            };
            variable.location = kept.map(address).unwrap_or_default();
        }
        Some(variable)
    }

    fn scoped_name(&self, function: &Function) -> Option<String> {
        let entry = self.entry(Key(function.key()))?;
        Some(self.qualifier(&entry) + &entry.name()?)
    }

    fn has_this(&self, function: &Function) -> bool {
        self.entry(Key(function.key())).is_some_and(|entry| entry.has_this())
    }

    fn argument_passed(&self, function: &Function, return_address: u64, register: u64) -> Option<(Target, Location)> {
        self.entry(Key(function.key()))?.argument_passed(return_address, register)
    }

    fn imports(&self, function: &Function, address: u64) -> Vec<crate::debug_info::Import> {
        self.imports_at(function, address)
    }

    fn template_arguments(self: Arc<Self>, routine: u64) -> Vec<crate::TemplateArgument> {
        self.template_arguments_of(routine)
    }

    fn host_variables(self: Arc<Self>, function: &Function) -> Vec<Variable> {
        self.variables_of_host(function)
    }

    fn is_from_gcc(&self, function: &Function) -> bool {
        self.is_gccs(Key(function.key()).unit())
    }

    fn has_tail_calls(&self, function: &Function) -> bool {
        self.entry(Key(function.key())).is_none_or(|entry| entry.has_tail_calls())
    }

    fn type_of(self: Arc<Self>, key: u64) -> Type {
        Type::lazy(self, key)
    }

    fn names_with_prefix(&self, prefix: &str) -> Vec<String> {
        self.each_unit(|index| self.names_in(index, prefix))
    }
}
