//! What a routine's surroundings let it name: imports, template parameters, and the variables of a Fortran host.

use std::sync::Arc;

use gimli::{DwTag, constants as dw};

use super::Dwarf;
use super::entry::{Entry, Key};
use super::outline::is_record;
use crate::debug_info::{DataInfo, Import, Imported};
use crate::function::{Function, ScopeId};
use crate::{Language, TemplateArgument, Variable};

pub(super) const IMPORTS: [DwTag; 2] = [dw::DW_TAG_imported_module, dw::DW_TAG_imported_declaration];
const TEMPLATE_PARAMETERS: [DwTag; 2] = [dw::DW_TAG_template_type_parameter, dw::DW_TAG_template_value_parameter];
/// An import can name another, and only damage makes the chain long.
const MAX_CHAIN: usize = 16;

impl Entry<'_> {
    fn qualified_name(&self) -> Option<String> {
        Some(self.dwarf.qualifier(self) + &self.name()?)
    }

    fn imported(&self) -> Option<Self> {
        let mut chain = std::iter::successors(self.follow(dw::DW_AT_import), |entry| entry.follow(dw::DW_AT_import));
        chain.by_ref().take(MAX_CHAIN).find(|entry| !IMPORTS.contains(&entry.tag()))
    }

    /// What a `using`, a `use`, a namespace alias or an inline namespace brings into `scope`, or into a routine.
    pub fn imports(&self, scope: Option<String>) -> Vec<Import> {
        let source = if IMPORTS.contains(&self.tag()) { self.imported() } else { Some(self.clone()) };
        let Some(target) = source.as_ref().and_then(Self::qualified_name) else { return Vec::new() };
        if self.tag() == dw::DW_TAG_imported_declaration {
            let name = self.name().or_else(|| source?.name());
            return name.map(|name| Import { scope, target, names: Imported::One(name) }).into_iter().collect();
        }
        // Fortran's `use m, new => old` has a child for each name that it changes.
        let renames: Vec<_> =
            if self.tag() == dw::DW_TAG_imported_module { self.children(&IMPORTS[1..]).collect() } else { Vec::new() };
        let old_names = renames.iter().filter_map(|rename| rename.imported()?.name()).collect();
        let all = Import { scope: scope.clone(), target, names: Imported::AllBut(old_names) };
        renames.iter().flat_map(|rename| rename.imports(scope.clone())).chain([all]).collect()
    }
}

impl Dwarf {
    /// The routine that contains a Fortran procedure.
    fn host_of(&self, function: &Function) -> Option<Entry<'_>> {
        let entry = self.entry(Key(function.key())).filter(|_| function.language == Language::Fortran)?;
        self.enclosing(&entry).filter(|host| host.tag() == dw::DW_TAG_subprogram)
    }

    /// Those of the innermost routine come first.
    pub(super) fn imports_at(&self, function: &Function, address: u64) -> Vec<Import> {
        let unit = Key(function.key()).unit();
        if !self.has_scopes(unit) {
            return Vec::new();
        }
        let (scopes, routine) = (&function.scopes, function.scopes.routine_at(address).0);
        let blocks = scopes.outwards(scopes.at(address)).take_while(|scope| *scope != routine).chain([routine]);
        let entries =
            blocks.filter_map(|scope| self.entry(Key(scopes.get(scope).key))).flat_map(|entry| entry.origins());
        let local = entries.chain(self.host_of(function)).flat_map(|entry| entry.children(&IMPORTS));
        local.flat_map(|entry| entry.imports(None)).chain(self.outer_imports(unit).iter().cloned()).collect()
    }

    /// Those of the routine, and then of the classes and functions around it.
    pub(super) fn template_arguments_of(self: &Arc<Self>, routine: u64) -> Vec<TemplateArgument> {
        let routine = self.entry(Key(routine)).filter(|entry| self.language(entry.key.unit()) == Language::Cpp);
        let scopes = std::iter::successors(routine, |entry| self.enclosing(entry)).take(MAX_CHAIN);
        let templates = scopes.take_while(|scope| scope.tag() == dw::DW_TAG_subprogram || is_record(scope.tag()));
        let parameters =
            templates.flat_map(|scope| scope.origins()).flat_map(|entry| entry.children(&TEMPLATE_PARAMETERS));
        parameters.filter_map(|entry| Some(self.template_argument(&entry, &entry.name()?))).collect()
    }

    pub(super) fn variables_of_host(self: &Arc<Self>, function: &Function) -> Vec<Variable> {
        let host = self.host_of(function).and_then(|host| self.lower_function(&host));
        let Some(host) = host else { return Vec::new() };
        let mut variables = self.clone().variables(&host, ScopeId::ROOT, host.entry());
        variables.iter_mut().for_each(|variable| variable.location.host = Some(host.entry()));
        variables
    }
}
