//! Finds globals, types and enumerators by name, the way C++ would from some function.

use std::collections::HashMap;

use lanescope_target::Pc;

use super::Module;
use crate::debug_info::{Declaration, NameKind};
use crate::{TemplateArgument, Type, TypeKind, Variable, names};

impl Module {
    pub fn global(&self, name: &str, from: Option<Pc>) -> Option<Variable> {
        if self.hides(name, from) {
            return None;
        }
        let Declaration { name, key, .. } = self.declaration(NameKind::Variable, name, from)?;
        Some(Variable { name: name.into(), ..self.data()?.clone().global(key)? })
    }

    pub fn enumerator(&self, name: &str, from: Option<Pc>) -> Option<(Type, i128)> {
        let Declaration { name, key, .. } = self.declaration(NameKind::Enumerator, name, from)?;
        let ty = self.data()?.clone().type_of(key);
        let TypeKind::Enum(definition) = ty.kind() else { return None };
        let identifier = names::identifier(&name);
        let value = definition.enumerators.iter().find(|enumerator| *enumerator.name == identifier)?.value;
        Some((ty, value))
    }

    /// Only a type that is defined here, and not one that is merely declared.
    pub fn find_type(&self, name: &str, from: Option<Pc>) -> Option<Type> {
        let key = self.declaration(NameKind::Type, name, from)?.key;
        Some(self.data()?.clone().type_of(key))
    }

    /// Sorted.
    pub fn names_with_prefix(&self, prefix: &str, limit: usize) -> Vec<String> {
        let mut found = self.data().map(|data| data.names_with_prefix(prefix)).unwrap_or_default();
        found.sort_unstable();
        found.dedup();
        found.truncate(limit);
        found
    }

    /// Those of the function or inlined call, and then of its class.
    pub fn template_arguments(&self, pc: Pc, inline_depth: usize) -> Vec<TemplateArgument> {
        let arguments = || {
            let function = self.described_function(self.own(pc))?;
            let (scope, ..) = function.stack_at(self.own(pc)).nth(inline_depth)?;
            Some(self.data()?.clone().template_arguments(function.scopes.get(scope).key))
        };
        arguments().unwrap_or_default()
    }

    /// The variables of the routine that contains the Fortran procedure at `pc`.
    pub fn host_variables(&self, pc: Pc) -> Vec<Variable> {
        let found = self.described_function(self.own(pc)).and_then(|function| Some((function, self.data()?)));
        found.map(|(function, data)| data.clone().host_variables(&function)).unwrap_or_default()
    }

    fn declaration(&self, kind: NameKind, name: &str, from: Option<Pc>) -> Option<Declaration> {
        let near = from.filter(|&pc| self.is_code(pc)).map(|pc| self.own(pc));
        let read = |identifier: &String| {
            let data = self.may_describe(identifier).then(|| self.data()).flatten();
            data.map(|data| data.declarations(kind, identifier, near)).unwrap_or_default()
        };
        // An import may give a name another identifier.
        let mut known: HashMap<String, Vec<Declaration>> = HashMap::new();
        let exact = self.in_nearest_scope(name, from, |whole| {
            let all = known.entry(names::identifier(whole.last()?)).or_insert_with_key(read);
            let index = all.iter().position(|found| names::same_components(&names::spoken(&found.name), whole))?;
            Some(all.swap_remove(index))
        });
        exact.or_else(|| {
            // Compilers leave out some imports. A guess at a C++ value could be wrong, but a type or a name in a
            // Fortran module that alone fits is what was meant.
            let mut all = known.remove(&names::identifier(name))?;
            all.retain(|found| {
                (kind == NameKind::Type || found.is_in_module)
                    && names::spoken(&found.name).ends_with(&names::spoken(name))
            });
            all.dedup_by(|a, b| a.name == b.name);
            all.pop().filter(|_| all.is_empty())
        })
    }

    /// The system's libraries have private variables by many short names, which nobody outside them means.
    fn hides(&self, name: &str, from: Option<Pc>) -> bool {
        let is_the_systems = self.path().is_some_and(|path| path.starts_with("/usr/lib") || path.starts_with("/lib"));
        is_the_systems
            && from.is_some_and(|pc| !self.contains(pc))
            && self.elf().is_some_and(|elf| !elf.exports(&names::identifier(name)))
    }
}
