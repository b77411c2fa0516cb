//! Finds the symbols of the functions that a name means, demangling as few as it can.

use std::collections::HashMap;
use std::sync::Arc;

use lanescope_target::patience::{Share, checkpoint};
use rayon::prelude::*;

use super::Module;
use crate::names;
use crate::symbol_table::{Symbol, SymbolKind};

/// By identifier, each symbol's place in the table and its readable name.
pub(super) type Operators = HashMap<String, Vec<(usize, Arc<str>)>>;

const OPERATOR: &str = "operator";

/// Demanglers and users space operators differently.
fn key(identifier: &str) -> String {
    identifier.trim_end_matches("@plt").replace(' ', "")
}

impl Module {
    /// Each with its readable name.
    pub(super) fn function_symbols(&self, name: &str) -> Vec<(&Symbol, Arc<str>)> {
        let identifier = names::identifier(name);
        // A mangled name spells out its identifiers, but not an operator, the `~` of a destructor or `@plt`.
        let word = identifier.trim_start_matches('~').trim_end_matches("@plt");
        let is_operator = word
            .strip_prefix(OPERATOR)
            .is_some_and(|rest| rest.starts_with(|first: char| first != '_' && !first.is_alphanumeric()));
        if self.elf().is_some_and(|elf| !elf.may_have_symbol(if is_operator { "_Z" } else { word })) {
            return Vec::new();
        }
        let candidates = if is_operator {
            self.operators().get(&key(word)).cloned().unwrap_or_default()
        } else {
            self.demangle(|symbol| symbol.contains(word), |_| true)
        };
        // The parts that gcc splits off a function, such as `f.cold`, demangle to the name of the whole.
        let is_meant = |(symbol, readable): &(&Symbol, Arc<str>)| {
            *symbol.name == *name || !symbol.name.contains('.') && names::means_function(name, readable)
        };
        let table = self.symbols();
        let named = candidates.into_par_iter().with_min_len(256).map(|(index, readable)| (&table[index], readable));
        named.filter(is_meant).collect()
    }

    /// Any mangled symbol may be one, and an expression asks once for each base class.
    fn operators(&self) -> &Operators {
        self.operators.get_or_init(|| {
            let mut operators = Operators::new();
            for (index, name) in self.demangle(|symbol| symbol.contains("_Z"), |name| name.contains(OPERATOR)) {
                operators.entry(key(&names::identifier(&name))).or_default().push((index, name));
            }
            operators
        })
    }

    fn demangle(&self, may_fit: impl Fn(&str) -> bool, fits: impl Fn(&str) -> bool + Sync) -> Vec<(usize, Arc<str>)> {
        let is_candidate = |(_, symbol): &(usize, &Symbol)| symbol.kind != SymbolKind::Data && may_fit(&symbol.name);
        let candidates: Vec<_> = self.symbols().iter().enumerate().filter(is_candidate).collect();
        tracing::debug!("demangling {} symbols of {}", candidates.len(), self.name);
        let share = Share::of_this_thread();
        let read = |chunk: &[(usize, &Symbol)]| {
            share.run(checkpoint);
            let named = chunk.iter().map(|(index, symbol)| (*index, names::readable(&symbol.name)));
            named.filter(|(_, name)| fits(name)).map(|(index, name)| (index, name.into())).collect::<Vec<_>>()
        };
        // A framework has tens of thousands of instances of one template.
        candidates.par_chunks(256).flat_map_iter(read).collect()
    }
}
