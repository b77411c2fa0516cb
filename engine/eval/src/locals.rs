//! The variables that a frame's scopes list.

use lanescope_target::Space;

use crate::check::{Binding, Checker, Kind};
use crate::run::values;
use crate::types::Class;
use crate::value::Origin;
use crate::{Reader, Scope, Site, Values};

#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    /// An inner scope has another of this name, and the name means that one.
    pub shadowed: bool,
    /// Of the declaration, or 0.
    pub line: u32,
    pub values: Values,
}

/// Arguments, locals, and a lambda's captures in the place of its closure.
pub fn locals(site: &Site, scope: &Scope) -> Vec<Local> {
    let checker = Checker::new(site);
    let listed = checker.bindings.iter().filter(|binding| matches!(binding.kind, Kind::Local | Kind::Capture));
    if !checker.is_fortran() {
        return listed.map(|binding| local(binding, scope)).collect();
    }
    let in_fortran = |binding: &Binding| {
        let node = checker.pointee(binding.node.clone()).unwrap_or_else(|_| binding.node.clone());
        let local = local(&Binding { node, ..binding.clone() }, scope);
        Local { values: local.values.filter_map(|value| Some(value.in_fortran())).unwrap_or(local.values), ..local }
    };
    listed.map(in_fortran).collect()
}

/// The variables declared in the group's shared memory, then the shared memory that the frame's names point at.
pub fn shared_variables(site: &Site, scope: &Scope) -> Vec<Local> {
    let Some(module) = site.module() else { return Vec::new() };
    let checker = Checker::new(site);
    let declared = module.shared_variables(site.pc);
    let mut found: Vec<Local> = declared.iter().map(|variable| local(&checker.bind(module, variable), scope)).collect();
    let reader = Reader { state: scope.state, wave: scope.wave, modules: site.modules };
    for binding in checker.bindings.iter().filter(|binding| binding.kind != Kind::CompilerMade) {
        if matches!(binding.node.class(), Class::Pointer(_) | Class::Container(_)) {
            let local = local(binding, scope);
            let arrays = local.values.filter_map(|value| value.elements_in(Space::Shared, &reader));
            found.extend(arrays.map(|values| Local { values, ..local }));
        }
    }
    found
}

fn local(binding: &Binding, scope: &Scope) -> Local {
    let values = values(&binding.node, scope, Origin::Program);
    Local { name: binding.name.to_string(), shadowed: binding.shadowed, line: binding.line, values }
}
