//! The variables that are in scope at an address.

use std::collections::HashMap;

use lanescope_target::Pc;
use parking_lot::Mutex;

use super::{Architecture, Module};
use crate::{SourceLocation, Variable};

const MAX_RECENT_SCOPES: usize = 64;

/// A scope, and an address in it.
type Key = (u64, Option<u64>);

/// The variables of the scopes that were last asked for. Their types keep what has been read of them, which for a
/// library's class is most of the work of showing it.
#[derive(Default)]
pub(super) struct RecentScopes(Mutex<HashMap<Key, Vec<Variable>>>);

impl RecentScopes {
    fn get_or_read(&self, key: Key, read: impl FnOnce() -> Vec<Variable>) -> Vec<Variable> {
        let mut known = self.0.lock();
        if known.len() >= MAX_RECENT_SCOPES {
            known.clear();
        }
        known.entry(key).or_insert_with(read).clone()
    }
}

impl Module {
    /// The parameters and locals of one of [`Module::frames_at`], outermost scope first. Those declared on a later
    /// line are left out, as they hold nothing yet.
    pub fn locals(&self, pc: Pc, inline_depth: usize) -> Vec<Variable> {
        let address = self.own(pc);
        let (Some(function), Some(data)) = (self.described_function(address), self.data()) else { return Vec::new() };
        let Some((_, _, here)) = function.stack_at(address).nth(inline_depth) else { return Vec::new() };
        let mut depth = 0;
        let scopes = function.scopes.outwards(function.scopes.at(address)).filter(|&scope| {
            let is_in_frame = depth == inline_depth;
            depth += usize::from(function.scopes.get(scope).routine.is_some());
            is_in_frame
        });
        let mut found: Vec<Variable> = Vec::new();
        let mut lines_by_name: HashMap<_, Vec<u32>> = HashMap::new();
        for scope in scopes {
            let read = || data.clone().variables(&function, scope, address);
            // On a GPU, where a variable is can depend on the address.
            let is_host = matches!(self.architecture(), Architecture::Host);
            let key = (function.scopes.get(scope).key, (!is_host).then_some(address));
            let mut variables = self.recent_scopes.get_or_read(key, read);
            variables.retain(|variable| !is_noise(&variable.name) && !comes_later(variable, here.as_ref()));
            variables.sort_by_key(|variable| (!variable.is_parameter).then_some(variable.line));
            for mut variable in variables.into_iter().rev() {
                let inner = lines_by_name.entry(variable.name.clone()).or_default();
                // OpenMP declares a variable again for each construct that makes it private, and uses the innermost.
                // Parameters of one name are the elements of a pack.
                if !inner.contains(&variable.line) || variable.is_parameter {
                    variable.shadowed = !inner.is_empty();
                    inner.push(variable.line);
                    found.push(variable);
                }
            }
        }
        found.reverse();
        found
    }

    /// The variables in the shared memory of a group that is running the code at `pc`.
    pub fn shared_variables(&self, pc: Pc) -> Vec<Variable> {
        match (self.function_holding(self.own(pc)), self.data()) {
            (Some(function), Some(data)) => data.clone().shared_variables(&function),
            _ => Vec::new(),
        }
    }
}

fn is_noise(name: &str) -> bool {
    name.is_empty()
        || name.starts_with('.')
        || name.starts_with("__vla_expr")
        || ["__func__", "__FUNCTION__", "__PRETTY_FUNCTION__"].contains(&name)
}

fn comes_later(variable: &Variable, here: Option<&SourceLocation>) -> bool {
    let is_later = |here: &SourceLocation| variable.line > here.line && variable.file.as_ref() == Some(&here.file);
    !variable.is_parameter && !variable.artificial && here.is_some_and(is_later)
}
