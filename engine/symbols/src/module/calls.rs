//! What a caller needs to know about functions.

use lanescope_target::Pc;

use super::Module;
use crate::debug_info::Target;
use crate::function::Function;
use crate::symbol_table::SymbolKind;
use crate::{Location, Type, TypeKind, names};

#[derive(Clone, Debug)]
pub struct Callee {
    /// `None` for a function that is known only by its symbol.
    pub ty: Option<Type>,
    pub entry: Pc,
    /// The first parameter is `this`.
    pub has_this: bool,
    /// The entry is that of a resolver, which returns the function's address.
    pub indirect: bool,
}

impl Module {
    /// The type of the function that holds `pc`, whatever is inlined there.
    pub fn function_type(&self, pc: Pc) -> Option<Type> {
        let key = self.described_function(self.own(pc))?.key();
        Some(self.data()?.clone().type_of(key)).filter(|ty| matches!(ty.kind(), TypeKind::Function { .. }))
    }

    /// A function's type and entry. Of several overloads, any one.
    pub fn function(&self, name: &str, from: Option<Pc>) -> Option<(Type, Pc)> {
        let Callee { ty, entry, .. } = self.functions(name, from).into_iter().find(|callee| !callee.indirect)?;
        let unknown =
            || Type::derived(TypeKind::Function { result: Type::void(), parameters: Vec::new(), variadic: true });
        Some((ty.unwrap_or_else(unknown), entry))
    }

    /// Every overload and template instance in the innermost scope around `from` that has any. A class in `name` may be
    /// spelled as by [`Type::name`].
    pub fn functions(&self, name: &str, from: Option<Pc>) -> Vec<Callee> {
        let identifier = names::identifier(name);
        let symbols =
            self.function_symbols(&identifier).into_iter().filter(|(symbol, _)| symbol.kind != SymbolKind::Trampoline);
        let mut candidates: Vec<_> = symbols
            .map(|(symbol, readable)| (readable.to_string(), symbol.range.start, symbol.kind == SymbolKind::Resolver))
            .collect();
        for found in self.instances(&identifier) {
            // gcc's clones, such as `f.isra.0`, take other arguments than their source says.
            let is_clone =
                || self.elf().and(self.symbols().at(found.entry)).is_some_and(|symbol| symbol.name.contains('.'));
            if !found.is_inlined && names::identifier(&found.name) == identifier && !is_clone() {
                let function = self.described_function(found.entry).filter(|function| !function.artificial);
                let scoped = function.zip(self.data()).and_then(|(function, data)| data.scoped_name(&function));
                candidates.extend(
                    scoped
                        .map(|scoped| [(scoped, found.entry, false), (found.name.to_string(), found.entry, false)])
                        .into_iter()
                        .flatten(),
                );
            }
        }
        let is_meant = |whole: &[&str], found: &str| {
            let parts = names::spoken(found);
            let mut pairs = whole.iter().zip(&parts).rev();
            let fits = |(wanted, part): (&&str, &&str)| names::same_components(&[wanted], &[part]);
            parts.len() == whole.len()
                && pairs.next().is_some_and(|last| fits(last) || *last.0 == names::stem(last.1))
                && pairs.all(fits)
        };
        let in_scope = |whole: &[&str]| {
            let found: Vec<_> = candidates.iter().filter(|(found, ..)| is_meant(whole, found)).collect();
            (!found.is_empty())
                .then(|| found.into_iter().map(|&(_, address, indirect)| self.callee(address, indirect)).collect())
        };
        let mut found: Vec<Callee> =
            if candidates.is_empty() { None } else { self.in_nearest_scope(name, from, in_scope) }.unwrap_or_default();
        found.sort_by_key(|callee| callee.entry);
        found.dedup_by_key(|callee| callee.entry);
        found
    }

    fn callee(&self, address: u64, indirect: bool) -> Callee {
        let function = self.described_function(address).filter(|_| !indirect);
        let entry = self.loaded(function.as_deref().map_or(address, Function::entry));
        let has_this = function.as_ref().zip(self.data()).is_some_and(|(function, data)| data.has_this(function));
        Callee { ty: function.and_then(|_| self.function_type(entry)), entry, has_this, indirect }
    }

    pub(crate) fn is_optimized_by_gcc(&self, pc: Pc) -> bool {
        let function = self.described_function(self.own(pc)).filter(|function| function.optimized);
        function.zip(self.data()).is_some_and(|(function, data)| data.is_from_gcc(&function))
    }

    /// What the call before `return_address` calls, and the value that it puts in a register.
    pub(crate) fn argument_passed(&self, return_address: Pc, register: u64) -> Option<(Target, Location)> {
        let return_address = self.own(return_address);
        self.data()?.argument_passed(
            &*self.described_function(return_address.wrapping_sub(1))?,
            return_address,
            register,
        )
    }

    /// Whether a call of `symbol`, or else of `called`, is what entered the function that holds `address`. Tail calls
    /// could have led there from another function, or from itself.
    pub(crate) fn was_entered_by(&self, address: u64, symbol: Option<&str>, called: Option<Pc>) -> bool {
        let Some((function, data)) = self.described_function(address).zip(self.data()) else { return false };
        let mut names = self.symbols().starting_in(function.entry()..function.entry().saturating_add(1));
        let is_callee =
            called == Some(self.loaded(function.entry())) || names.any(|found| Some(&*found.name) == symbol);
        is_callee && !data.has_tail_calls(&function)
    }
}
