//! Lowers one function's entry, with its blocks and inlined calls.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use gimli::{AttributeValue, constants as dw};

use super::entry::{Entry, Key};
use super::{Dialect, Dwarf};
use crate::function::{Function, Routine, ScopeId, Scopes};
use crate::location::{Binary, Op};
use crate::{Language, Location, amd, names};

impl Dwarf {
    pub(super) fn language(&self, unit: usize) -> Language {
        let Some(AttributeValue::Language(code)) = self.root(unit).and_then(|root| root.value(dw::DW_AT_language))
        else {
            return Language::Other;
        };
        match code {
            dw::DW_LANG_OpenCL => Language::OpenCl,
            dw::DW_LANG_C89 | dw::DW_LANG_C | dw::DW_LANG_C99 | dw::DW_LANG_C11 | dw::DW_LANG_C17 => Language::C,
            _ if code.static_string().is_some_and(|name| name.starts_with("DW_LANG_C_plus_plus")) => Language::Cpp,
            _ if code.static_string().is_some_and(|name| name.starts_with("DW_LANG_Fortran")) => Language::Fortran,
            dw::DW_LANG_HIP => Language::Cpp,
            _ => Language::Other,
        }
    }

    pub(super) fn lower_function(&self, entry: &Entry<'_>) -> Option<Function> {
        let ranges = entry.ranges();
        let (name, declared) = (entry.function_name(), entry.declared());
        let root = Routine { name, entry: ranges.first()?.start, declared, call: None };
        let linkage_name = entry.linkage_name().unwrap_or_default();
        let is_stub =
            self.dialect == Dialect::Host && crate::cuda::is_launch_stub(&self.elf, &root.name, &linkage_name);
        // SYCL's kernel is named after the type of the function object that it builds and calls.
        let is_wrapper = self.dialect == Dialect::Intel && entry.name().is_some_and(|name| is_type_name(&name));
        let is_glue = is_stub || is_wrapper || names::is_thunk(&linkage_name) || names::is_closure_upkeep(&root.name);
        Some(Function {
            scopes: self.lower_scopes(entry, root),
            lines: self.lines_of(entry.key.unit()),
            frame_base: self.frame_base(entry),
            language: self.language(entry.key.unit()),
            optimized: self.is_optimized(entry),
            // DW_AT_artificial is no guide: compilers set it on lambdas and on OpenMP regions.
            artificial: is_glue || entry.has(dw::DW_AT_trampoline),
            ranges,
        })
    }

    fn frame_base(&self, function: &Entry<'_>) -> Location {
        let base = function.location(dw::DW_AT_frame_base).into_address();
        if self.dialect != Dialect::Amd {
            return base;
        }
        base.followed_by(&[Op::Constant(amd::Shape::of(&self.elf).stack_scale), Op::Binary(Binary::Divide)])
    }

    fn lower_scopes(&self, function: &Entry<'_>, root: Routine) -> Scopes {
        let mut scopes = Scopes::new(root, function.key.0);
        let mut origins = HashMap::new();
        // The scope that each depth's entries lie in. Nested functions have their own.
        let mut open: Vec<(isize, Option<ScopeId>)> = Vec::new();
        let is_scope =
            |tag| matches!(tag, dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine | dw::DW_TAG_subprogram);
        let is_wanted = |tag| is_scope(tag) || super::outline::is_record(tag);
        for (depth, entry) in function.descendants(isize::MAX, is_wanted) {
            while open.pop_if(|(own, _)| *own >= depth).is_some() {}
            let parent = open.last().map_or(Some(ScopeId::ROOT), |&(_, scope)| scope);
            let is_block = entry.tag() == dw::DW_TAG_lexical_block;
            let Some(parent) = parent.filter(|_| is_block || entry.tag() == dw::DW_TAG_inlined_subroutine) else {
                open.push((depth, None));
                continue;
            };
            let ranges = entry.ranges();
            let Some(first) = entry.first_instruction(&ranges) else { continue };
            let routine = (!is_block).then(|| {
                let origin: Option<Key> = entry.reference(dw::DW_AT_abstract_origin);
                let (name, declared) =
                    origins.entry(origin).or_insert_with(|| (entry.function_name(), entry.declared())).clone();
                Routine { name, entry: first, declared, call: entry.call_site() }
            });
            let scope = scopes.add(parent, routine, entry.key.0);
            ranges.into_iter().for_each(|range| scopes.cover(range, scope));
            open.push((depth, Some(scope)));
        }
        scopes
    }

    /// gcc records its options. Clang describes calls only when it optimises.
    fn is_optimized(&self, function: &Entry<'_>) -> bool {
        if self.dialect == Dialect::Intel {
            return function.is_optimized_for_intel();
        }
        let producer =
            self.root(function.key.unit()).and_then(|root| root.text(dw::DW_AT_producer)).unwrap_or_default();
        if producer.starts_with("GNU") {
            return producer.rsplit(' ').find(|option| option.starts_with("-O")).is_some_and(|level| level != "-O0");
        }
        [dw::DW_AT_call_all_calls, dw::DW_AT_GNU_all_call_sites].into_iter().any(|name| function.has(name))
    }
}

fn is_type_name(name: &str) -> bool {
    name.starts_with("_ZTS") || name.starts_with("typeinfo name for ")
}

impl Entry<'_> {
    pub fn function_name(&self) -> Arc<str> {
        // The linkage name spares a pass over the whole unit.
        let demangled = self.linkage_name().and_then(|name| names::demangle(&name));
        let own = || names::readable(&self.name().unwrap_or_else(|| "??".to_owned()));
        demangled.unwrap_or_else(|| self.dwarf.qualifier(self) + &own()).into()
    }

    pub fn first_instruction(&self, ranges: &[Range<u64>]) -> Option<u64> {
        let marked = self.value(dw::DW_AT_entry_pc).and_then(|value| self.unit.attr_address(value).ok()?);
        marked.filter(|address| ranges.iter().any(|range| range.contains(address))).or(Some(ranges.first()?.start))
    }
}
