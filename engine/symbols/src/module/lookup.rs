//! Finds globals, types and enumerators by name, the way C++ would from some function.

use lanescope_target::Pc;

use super::Module;
use crate::debug_info::{Declaration, NameKind};

use crate::{Type, TypeKind, Variable, names};

impl Module {
    pub fn global(&self, name: &str, from: Option<Pc>) -> Option<Variable> {
        let Declaration { name, key, .. } = self.declaration(NameKind::Variable, name, from)?;
        Some(Variable { name: name.into(), ..self.data()?.clone().global(key)? })
    }

    pub fn enumerator(&self, name: &str, from: Option<Pc>) -> Option<(Type, i128)> {
        let key = self.declaration(NameKind::Enumerator, name, from)?.key;
        let ty = self.data()?.clone().type_of(key);
        let TypeKind::Enum(definition) = ty.kind() else { return None };
        let identifier = names::identifier(name);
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

    fn declaration(&self, kind: NameKind, name: &str, from: Option<Pc>) -> Option<Declaration> {
        let identifier = Some(names::identifier(name)).filter(|identifier| self.may_describe(identifier))?;
        let near = from.filter(|&pc| self.is_code(pc)).map(|pc| self.own(pc));
        let mut all = Some(self.data()?.declarations(kind, &identifier, near)).filter(|all| !all.is_empty())?;
        let position =
            |whole: &[&str]| all.iter().position(|found| names::same_components(&names::spoken(&found.name), whole));
        if let Some(index) = self.in_nearest_scope(name, from, position) {
            return Some(all.swap_remove(index));
        }
        // `using` and `use` are not followed. A guess at a C++ value could be wrong, but a type or a name in a Fortran
        // module that alone fits is what was meant.
        all.retain(|found| {
            (kind == NameKind::Type || found.is_in_module) && names::spoken(&found.name).ends_with(&names::spoken(name))
        });
        all.dedup_by(|a, b| a.name == b.name);
        all.pop().filter(|_| all.is_empty())
    }

    /// The first answer for `name` as qualified by each scope around `from`, innermost first.
    pub(super) fn in_nearest_scope<T>(
        &self,
        name: &str,
        from: Option<Pc>,
        find: impl Fn(&[&str]) -> Option<T>,
    ) -> Option<T> {
        let from = from.filter(|_| !name.starts_with("::")).map(|pc| self.own(pc));
        let routine = from.and_then(|at| Some(self.described_function(at)?.scopes.routine_at(at).1.name.clone()));
        let (context, wanted) = (names::spoken(routine.as_deref().unwrap_or_default()), names::spoken(name));
        (0..=context.len()).rev().find_map(|depth| find(&[&context[..depth], &wanted].concat()))
    }
}
