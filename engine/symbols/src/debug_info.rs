//! What each format's reader gives to a [`Module`](crate::Module).

use std::path::Path;
use std::sync::Arc;

use crate::function::{Function, ScopeId};
use crate::lines::LineTable;
use crate::{DebugLevel, Location, Type, Variable};

/// The code's side of debug info.
pub(crate) trait DebugInfo: Send + Sync {
    fn level(&self) -> DebugLevel;

    fn files(&self) -> &[Arc<Path>];

    /// At least the tables that have rows of `file`.
    fn tables_of(&self, file: &Path) -> Vec<Arc<LineTable>>;

    /// For code that has lines but no function.
    fn table_at(&self, address: u64) -> Option<Arc<LineTable>>;

    fn function_at(&self, address: u64) -> Option<Arc<Function>>;

    /// At least the functions and inlined calls whose names have this [`identifier`](crate::names::identifier).
    fn instances(&self, identifier: &str) -> Vec<Instance>;
}

/// The data's side of debug info. A key means something only to the reader that gave it out.
pub(crate) trait DataInfo: Send + Sync {
    /// Those declared directly in a scope, in their order, as they are at `address`.
    fn variables(self: Arc<Self>, function: &Function, scope: ScopeId, address: u64) -> Vec<Variable>;

    fn shared_variables(self: Arc<Self>, function: &Function) -> Vec<Variable>;

    /// The definitions with this identifier. Those of the unit that holds `near` come first.
    fn declarations(&self, kind: NameKind, identifier: &str, near: Option<u64>) -> Vec<Declaration>;

    fn global(self: Arc<Self>, key: u64) -> Option<Variable>;

    /// `key` is that of a type, or of a function's outermost scope.
    fn type_of(self: Arc<Self>, key: u64) -> Type;

    /// The qualified names outside functions and classes that start with `prefix`, in any order.
    fn names_with_prefix(&self, prefix: &str) -> Vec<String>;

    /// The function's name with its class spelled as types are, which a demangler may do otherwise.
    fn scoped_name(&self, function: &Function) -> Option<String>;

    fn has_this(&self, function: &Function) -> bool;

    /// What a call in `function` calls, and the value that it puts in a register.
    fn argument_passed(
        &self,
        _function: &Function,
        _return_address: u64,
        _register: u64,
    ) -> Option<(Target, Location)> {
        None
    }

    /// Those that hold at `address`, the innermost routine's first.
    fn imports(&self, _function: &Function, _address: u64) -> Vec<Import> {
        Vec::new()
    }

    /// `routine` is the key of a function's or an inlined call's scope.
    fn template_arguments(self: Arc<Self>, _routine: u64) -> Vec<crate::TemplateArgument> {
        Vec::new()
    }

    /// The variables of the routine that contains a Fortran procedure.
    fn host_variables(self: Arc<Self>, _function: &Function) -> Vec<Variable> {
        Vec::new()
    }

    fn is_from_gcc(&self, _function: &Function) -> bool {
        false
    }

    fn has_tail_calls(&self, _function: &Function) -> bool {
        false
    }
}

pub(crate) struct Instance {
    pub name: Arc<str>,
    pub linkage_name: Option<String>,
    pub entry: u64,
    pub is_inlined: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NameKind {
    Variable,
    Type,
    /// Its key is that of its type. One that is not scoped is declared twice: in its type, and beside it.
    Enumerator,
}

pub(crate) struct Declaration {
    /// Qualified.
    pub name: String,
    /// In a Fortran module, whose names need no qualifier where it is used.
    pub is_in_module: bool,
    pub key: u64,
}

/// Makes names of one scope visible in another.
#[derive(Clone)]
pub(crate) struct Import {
    /// The namespace or module that gets the names. `None` for the routine.
    pub scope: Option<String>,
    /// Qualified.
    pub target: String,
    pub names: Imported,
}

#[derive(Clone)]
pub(crate) enum Imported {
    /// The target itself, by this name.
    One(String),
    /// The names in the target.
    AllBut(Vec<String>),
}

pub(crate) enum Target {
    Symbol(String),
    /// Of a call through a pointer. The caller's frame gives the address.
    Computed(Location),
}
