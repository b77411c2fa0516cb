//! Finds globals, types, enumerators and functions by name, the way C++ would from some function.

use lanescope_target::Pc;

use super::Module;
use crate::debug_info::{Declaration, NameKind};
use crate::function::ScopeId;
use crate::symbol_table::SymbolKind;
use crate::{Type, TypeKind, Variable, names};

impl Module {
    pub fn global(&self, name: &str, from: Option<Pc>) -> Option<Variable> {
        let Declaration { name, key } = self.declaration(NameKind::Variable, name, from)?;
        Some(Variable { name: name.into(), ..self.data()?.clone().global(key)? })
    }

    pub fn enumerator(&self, name: &str, from: Option<Pc>) -> Option<(Type, i128)> {
        let ty = self.data()?.clone().type_of(self.declaration(NameKind::Enumerator, name, from)?.key);
        let TypeKind::Enum(definition) = ty.kind() else { return None };
        let identifier = names::identifier(name);
        let value = definition.enumerators.iter().find(|enumerator| *enumerator.name == identifier)?.value;
        Some((ty, value))
    }

    /// Only a type that is defined here, and not one that is merely declared.
    pub fn find_type(&self, name: &str, from: Option<Pc>) -> Option<Type> {
        Some(self.data()?.clone().type_of(self.declaration(NameKind::Type, name, from)?.key))
    }

    /// A function's type and entry.
    pub fn function(&self, name: &str, from: Option<Pc>) -> Option<(Type, Pc)> {
        let symbols = self.function_symbols(name).into_iter().filter(|symbol| symbol.kind == SymbolKind::Function);
        let candidates =
            symbols.map(|symbol| Declaration { name: names::readable(&symbol.name), key: symbol.range.start });
        let entry = self.nearest(candidates.collect(), name, from).ok()?.key;
        let described = self.described_function(entry).zip(self.data());
        let ty = described.map(|(function, data)| data.clone().type_of(function.scopes.get(ScopeId::ROOT).key));
        let unknown =
            || Type::derived(TypeKind::Function { result: Type::void(), parameters: Vec::new(), variadic: true });
        let ty = ty.filter(|ty| matches!(ty.kind(), TypeKind::Function { .. })).unwrap_or_else(unknown);
        Some((ty, self.loaded(entry)))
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
        let near = from.filter(|&pc| self.is_code(pc)).map(|pc| self.own(pc));
        let candidates = self.data()?.declarations(kind, &names::identifier(name), near);
        self.nearest(candidates, name, from).map_or_else(
            // `using` is not followed. To guess at a value would be wrong, but a type that alone fits is what was meant.
            |mut all| {
                all.retain(|found| {
                    kind == NameKind::Type && names::spoken(&found.name).ends_with(&names::spoken(name))
                });
                all.dedup_by(|a, b| a.name == b.name);
                all.pop().filter(|_| all.is_empty())
            },
            Some,
        )
    }

    /// The first candidate in the innermost scope around `from` that has one. Gives the candidates back if none has.
    fn nearest(
        &self,
        mut candidates: Vec<Declaration>,
        name: &str,
        from: Option<Pc>,
    ) -> Result<Declaration, Vec<Declaration>> {
        let from = from.filter(|_| !candidates.is_empty() && !name.starts_with("::")).map(|pc| self.own(pc));
        let routine = from.and_then(|at| Some(self.described_function(at)?.scopes.routine_at(at).1.name.clone()));
        let (context, wanted) = (names::spoken(routine.as_deref().unwrap_or_default()), names::spoken(name));
        let found = (0..=context.len()).rev().find_map(|depth| {
            let whole = [&context[..depth], &wanted].concat();
            candidates.iter().position(|candidate| names::same_components(&names::spoken(&candidate.name), &whole))
        });
        match found {
            Some(index) => Ok(candidates.swap_remove(index)),
            None => Err(candidates),
        }
    }
}
