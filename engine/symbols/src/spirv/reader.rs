//! Answers for a SPIR-V module's debug info.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use lanescope_spirv::{Binary, Op as SpirvOp};
use spirv::StorageClass;

use super::bindings::operations;
use super::code::{self, Code};
use super::layout::Layout;
use super::records::{Record, Records, Set, flag, kind};
use crate::debug_info::{DataInfo, DebugInfo, Declaration, Instance, NameKind};
use crate::error::Warnings;
use crate::function::{Function, ScopeId};
use crate::lines::LineTable;
use crate::location::{Expression, Op};
use crate::{DebugLevel, Location, Type, Variable, names};

pub(crate) struct Reader {
    pub(super) records: Records,
    layout: Arc<Layout>,
    /// As in the layout.
    code: Vec<Code>,
    files: Vec<Arc<Path>>,
    /// The variables that each scope's record declares.
    declared: HashMap<u32, Vec<u32>>,
    /// The template around each type that has one.
    pub(super) templates: HashMap<u32, u32>,
}

impl Reader {
    pub(super) fn new(binary: Arc<Binary>, layout: Arc<Layout>, warnings: &Warnings) -> Self {
        let records = Records::read(binary, warnings);
        let (mut functions, mut templates) = (HashMap::new(), HashMap::new());
        let mut declared: HashMap<u32, Vec<u32>> = HashMap::new();
        for record in records.binary.instructions().filter_map(|instruction| records.record_of(&instruction)) {
            match record.kind {
                kind::FUNCTION if record.set == Set::OpenCl => functions.extend(record.word(9).map(|id| (id, record))),
                kind::FUNCTION_DEFINITION => functions.extend(record.word(1).zip(record.follow(0))),
                kind::TEMPLATE => templates.extend(record.word(0).map(|target| (target, record.id))),
                kind::LOCAL | kind::GLOBAL => {
                    if let Some(scope) = record.outwards().skip(1).find(|scope| scope.kind != kind::DISCRIMINATOR) {
                        declared.entry(scope.id).or_default().push(record.id);
                    }
                }
                _ => {}
            }
        }
        let lower =
            |body: &super::layout::Body| code::lower(&records, body, functions.get(&body.id).copied(), layout.language);
        let code: Vec<Code> = layout.functions.iter().map(lower).collect();
        let files: BTreeSet<_> = code.iter().flat_map(|code| code.function.lines.files()).cloned().collect();
        Self { records, layout, code, files: files.into_iter().collect(), declared, templates }
    }

    fn variable(self: &Arc<Self>, record: Record<'_>, location: Location) -> Variable {
        let (declared, is_local) = (record.declared(), record.kind == kind::LOCAL);
        Variable {
            name: record.text(0).unwrap_or_default().into(),
            ty: self.type_at(record, 1),
            line: declared.as_ref().map_or(0, |declared| declared.line),
            file: declared.map(|declared| declared.file),
            is_parameter: is_local && record.word(7).is_some(),
            artificial: is_local && record.has_flag(6, flag::ARTIFICIAL),
            shadowed: false,
            location,
        }
    }

    fn storage_of(&self, global: Record<'_>) -> Option<StorageClass> {
        let variable =
            self.records.instruction(global.word(7)?).filter(|found| found.op() == Some(SpirvOp::Variable))?;
        StorageClass::from_u32(*variable.operands.get(2)?)
    }

    fn global_variable(self: &Arc<Self>, record: Record<'_>) -> Variable {
        let ops = match (record.word(7), record.follow(7)) {
            (_, Some(expression)) if expression.kind == kind::EXPRESSION => operations(expression).0,
            (Some(id), _) if self.storage_of(record).is_some() => {
                vec![Op::RegisterValue { register: id.into(), offset: 0 }]
            }
            (Some(id), _) if !self.records.is_absent(id) => vec![Op::Register(id.into())],
            _ => Vec::new(),
        };
        self.variable(record, Location::always(Expression::new(ops)))
    }

    /// Each name that a record declares, qualified.
    fn names_of(record: Record<'_>, wanted: impl Fn(NameKind, &str) -> bool) -> Vec<String> {
        let kind = match record.kind {
            kind::COMPOSITE if record.has_flag(8, flag::FORWARD_DECLARATION) => return Vec::new(),
            kind::BASIC => return record.text(0).filter(|name| wanted(NameKind::Type, name)).into_iter().collect(),
            kind::TYPEDEF | kind::ENUM | kind::COMPOSITE => NameKind::Type,
            kind::GLOBAL => NameKind::Variable,
            _ => return Vec::new(),
        };
        let mut found = Vec::new();
        found.extend(record.text(0).filter(|name| wanted(kind, name)).map(|_| record.qualified_name()));
        let enumerators = (9..record.operands.len()).step_by(2).filter(|_| record.kind == kind::ENUM);
        for name in enumerators.filter_map(|index| record.text(index)).filter(|name| wanted(NameKind::Enumerator, name))
        {
            found.push(format!("{}::{name}", record.qualified_name()));
            if !record.has_flag(7, flag::ENUM_CLASS) {
                let beside = record.parent().map(Record::qualified_name).filter(|scope| !scope.is_empty());
                found.push(beside.map_or(name.clone(), |scope| format!("{scope}::{name}")));
            }
        }
        found
    }
}

impl DebugInfo for Reader {
    fn level(&self) -> DebugLevel {
        if self.records.outer().any(|record| matches!(record.kind, kind::LOCAL | kind::BASIC)) {
            DebugLevel::Full
        } else if self.files.is_empty() {
            DebugLevel::None
        } else {
            DebugLevel::Lines
        }
    }

    fn files(&self) -> &[Arc<Path>] {
        &self.files
    }

    fn tables_of(&self, file: &Path) -> Vec<Arc<LineTable>> {
        let tables = self.code.iter().map(|code| &code.function.lines);
        tables.filter(|table| table.files().iter().any(|known| **known == *file)).cloned().collect()
    }

    fn table_at(&self, _: u64) -> Option<Arc<LineTable>> {
        None
    }

    fn function_at(&self, address: u64) -> Option<Arc<Function>> {
        Some(self.code[self.layout.index_at(address)?].function.clone())
    }

    fn instances(&self, _: &str) -> Vec<Instance> {
        self.code
            .iter()
            .flat_map(|code| code.function.instances(|scope| self.records.get(scope.key as u32)?.text(6)))
            .collect()
    }
}

impl DataInfo for Reader {
    fn variables(self: Arc<Self>, function: &Function, scope: ScopeId, address: u64) -> Vec<Variable> {
        let Some(index) = self.layout.index_at(function.entry()) else { return Vec::new() };
        let bindings = &self.code[index].bindings;
        let described = bindings.variables(scope);
        let declared = self.declared.get(&(function.scopes.get(scope).key as u32)).into_iter().flatten();
        let records = described
            .iter()
            .chain(declared.filter(|&&id| !bindings.has(scope, id)))
            .filter_map(|&id| self.records.get(id));
        records
            .map(|record| match record.kind {
                kind::GLOBAL => self.global_variable(record),
                _ => self.variable(record, bindings.location(&self.records, scope, record.id, address)),
            })
            .collect()
    }

    fn shared_variables(self: Arc<Self>, function: &Function) -> Vec<Variable> {
        let Some(index) = self.layout.index_at(function.entry()) else { return Vec::new() };
        let beside = self.layout.always_beside(index);
        let owners: BTreeSet<u64> = beside
            .iter()
            .flat_map(|&index| self.code[index].function.scopes.iter())
            .map(|(_, scope)| scope.key)
            .collect();
        let is_present = |record: &Record<'_>| {
            let owner = record.outwards().find(|scope| scope.kind == kind::FUNCTION);
            owner.is_none_or(|owner| owners.contains(&owner.id.into()))
        };
        let globals = self.records.outer().filter(|record| record.kind == kind::GLOBAL);
        let shared = globals.filter(|&record| self.storage_of(record) == Some(StorageClass::Workgroup));
        shared.filter(is_present).map(|record| self.global_variable(record)).collect()
    }

    fn declarations(&self, kind: NameKind, identifier: &str, _: Option<u64>) -> Vec<Declaration> {
        let declare = |record: Record<'_>| {
            let found = Self::names_of(record, |own, name| own == kind && names::stem(name) == identifier);
            let key = record.id.into();
            found.into_iter().map(move |name| Declaration { name, key, is_in_module: false })
        };
        self.records.outer().flat_map(declare).collect()
    }

    fn scoped_name(&self, function: &Function) -> Option<String> {
        Some(self.records.get(function.key() as u32)?.qualified_name())
    }

    fn has_this(&self, function: &Function) -> bool {
        let first = self.records.get(function.key() as u32).and_then(|function| function.follow(1)?.follow(2));
        first.is_some_and(|first| first.kind == kind::POINTER && first.has_flag(2, flag::OBJECT_POINTER))
    }

    fn global(self: Arc<Self>, key: u64) -> Option<Variable> {
        Some(self.global_variable(self.records.get(key as u32)?))
    }

    fn type_of(self: Arc<Self>, key: u64) -> Type {
        match self.records.get(key as u32) {
            Some(function) if function.kind == kind::FUNCTION => self.type_at(function, 1),
            _ => Type::lazy(self, key),
        }
    }

    fn names_with_prefix(&self, prefix: &str) -> Vec<String> {
        let last = prefix.rsplit("::").next().unwrap_or(prefix);
        let data = self.records.outer().flat_map(|record| Self::names_of(record, |_, name| name.starts_with(last)));
        let functions = self.code.iter().map(|code| &code.function).filter(|function| !function.artificial);
        let all = data.chain(functions.map(|function| function.scopes.root().name.to_string()));
        all.map(|name| names::spoken(&name).join("::")).filter(|name| name.starts_with(prefix)).collect()
    }
}
