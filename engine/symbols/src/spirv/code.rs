//! Lowers one function's body: its lines, its scopes, and what it says about its variables.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use lanescope_spirv::{Instruction, Op};

use super::bindings::{Binding, Bindings};
use super::layout::Body;
use super::records::{Record, Records, Set, flag, kind};
use crate::function::{Function, Routine, ScopeId, Scopes};
use crate::lines::{LineTable, Row};
use crate::types::MAX_CHAIN;
use crate::{Language, Location, SourceLocation, names};

pub(super) struct Code {
    pub function: Arc<Function>,
    pub bindings: Bindings,
}

/// A source line as the instructions give it.
#[derive(Clone, Copy, Default, PartialEq)]
struct Mark {
    file: u32,
    line: u32,
    column: u32,
}

struct Builder<'a> {
    records: &'a Records,
    scopes: Scopes,
    /// By the scope's record, and that of the call where it is inlined.
    known_scopes: HashMap<(u32, Option<u32>), ScopeId>,
    /// The first instruction of each inlined call.
    entries: HashMap<ScopeId, u64>,
    files: Vec<Arc<Path>>,
    known_files: HashMap<u32, u32>,
    rows: Vec<Row>,
    bindings: Bindings,
    /// What holds for the next instruction: its scope's record and inlined call, and its line.
    context: Option<(Record<'a>, Option<Record<'a>>)>,
    mark: Mark,
    has_scopes: bool,
    /// The latest line in this block.
    latest: Option<(u32, u32)>,
    /// The label of this block, and whether it has had no instruction yet.
    block: (u32, bool),
    /// By label, the first line that each block has.
    first_marks: HashMap<u32, Mark>,
    /// The blocks that only jump on: each one's row, and the label that it jumps to.
    hops: Vec<(usize, u32)>,
    covered: ScopeId,
    /// Past the last instruction that describes a parameter.
    parameters_end: u64,
}

/// `record` is the function's `DebugFunction`.
pub(super) fn lower(records: &Records, body: &Body, record: Option<Record<'_>>, language: Language) -> Code {
    let name = record.map_or_else(|| names::readable(&body.name).into(), Record::function_name);
    let root = Routine { name, entry: body.entry, declared: record.and_then(|record| record.declared()), call: None };
    let mut builder = Builder {
        records,
        scopes: Scopes::new(root, record.map_or(0, |record| record.id.into())),
        known_scopes: HashMap::new(),
        entries: HashMap::new(),
        files: Vec::new(),
        known_files: HashMap::new(),
        rows: Vec::new(),
        bindings: Bindings::default(),
        context: None,
        mark: Mark::default(),
        has_scopes: false,
        latest: None,
        block: (0, false),
        first_marks: HashMap::new(),
        hops: Vec::new(),
        covered: ScopeId::ROOT,
        parameters_end: 0,
    };
    let instructions = records.binary.instructions_from(body.range.start as usize);
    for instruction in instructions.take_while(|instruction| (instruction.offset as u64) < body.range.end) {
        builder.read(&instruction, body.range.end);
    }
    builder.unmark_hops();
    let Builder { mut scopes, mut rows, files, bindings, entries, parameters_end, .. } = builder;
    entries.into_iter().for_each(|(scope, entry)| scopes.set_entry(scope, entry));
    let has_lines = rows.iter().any(|row| row.line != 0);
    if let Some(first) = rows.iter_mut().find(|row| row.line != 0 && row.address >= parameters_end) {
        (first.ends_prologue, first.is_statement) = (true, true);
    }
    rows.push(Row::end(body.range.end));
    // SYCL's kernel function only unpacks the arguments for the user's. OpenMP's, also flagged, holds the user's code.
    let is_shell = language == Language::Sycl
        && record.is_some_and(|record| record.has_flag(7, flag::ARTIFICIAL) && record.text(6).is_none());
    let is_upkeep = names::is_closure_upkeep(&scopes.root().name);
    let function = Function {
        ranges: vec![body.range.clone()],
        lines: Arc::new(LineTable::new(files.into(), if has_lines { vec![rows] } else { Vec::new() })),
        scopes,
        frame_base: Location::default(),
        language,
        optimized: record.is_some_and(|record| record.has_flag(7, flag::OPTIMIZED)),
        artificial: is_shell || is_upkeep || body.has_moved || body.is_wrapper && !has_lines,
    };
    Code { function: Arc::new(function), bindings }
}

impl<'a> Builder<'a> {
    fn read(&mut self, instruction: &Instruction<'a>, end: u64) {
        let offset = instruction.offset as u64;
        if let Some(record) = self.records.record_of(instruction) {
            return self.read_debug(record, offset);
        }
        match (instruction.op(), instruction.operands) {
            (Some(Op::Line), &[file, line, column]) => self.set_mark(file, line, column),
            (Some(Op::NoLine), _) => self.mark = Mark::default(),
            (Some(Op::Label), &[id]) => {
                (self.context, self.mark, self.latest) = (None, Mark::default(), None);
                self.block = (id, true);
                self.bindings.start_block(id, offset);
            }
            (op, operands) if self.records.binary.is_executable(instruction) => {
                if matches!(op, Some(Op::Branch | Op::BranchConditional | Op::Switch)) {
                    self.bindings.end_block(operands);
                }
                let (row, (label, is_first)) = (self.rows.len(), self.block);
                self.place(offset, end);
                self.block.1 = false;
                if self.mark.line != 0 {
                    self.first_marks.entry(label).or_insert(self.mark);
                }
                if let (Some(Op::Branch), &[target], true) = (op, operands, is_first && self.rows.len() > row) {
                    self.hops.extend((target != label).then_some((row, target)));
                }
            }
            _ => {}
        }
    }

    /// A loop's normal exit can be a block of its own, with the line of the code that follows the loop. Lanes that leave
    /// by `break` never run it, so it must not count as that line's start.
    fn unmark_hops(&mut self) {
        for &(row, target) in &self.hops {
            let row = &mut self.rows[row];
            if self.first_marks.get(&target) == Some(&Mark { file: row.file, line: row.line, column: row.column }) {
                (row.line, row.column, row.is_statement) = (0, 0, false);
            }
        }
    }

    fn read_debug(&mut self, record: Record<'a>, offset: u64) {
        let number = |index| record.number(index).unwrap_or(0) as u32;
        match record.kind {
            kind::SCOPE => {
                (self.context, self.has_scopes) = (record.follow(0).map(|scope| (scope, record.follow(1))), true)
            }
            kind::NO_SCOPE => self.context = None,
            kind::LINE => self.set_mark(record.word(0).unwrap_or(0), number(1), number(3)),
            kind::NO_LINE => self.mark = Mark::default(),
            kind::DECLARE | kind::VALUE => {
                let Some(variable) = record.follow(0).filter(|variable| variable.kind == kind::LOCAL) else { return };
                let call = self.context.and_then(|(_, call)| call);
                let scope = variable.parent().map_or(ScopeId::ROOT, |parent| self.scope(parent, call, MAX_CHAIN));
                if variable.word(7).is_some()
                    && call.is_none()
                    && self.bindings.is_in_first_block()
                    && !self.bindings.has(scope, variable.id)
                {
                    self.parameters_end = offset;
                }
                self.bindings.add(scope, variable.id, Binding { offset, record: record.id });
            }
            _ => {}
        }
    }

    fn set_mark(&mut self, file: u32, line: u32, column: u32) {
        let index = *self.known_files.entry(file).or_insert_with(|| {
            let Some(path) = self.records.file(file) else { return u32::MAX };
            self.files.push(path);
            self.files.len() as u32 - 1
        });
        self.mark = if line == 0 || index == u32::MAX { Mark::default() } else { Mark { file: index, line, column } };
    }

    /// Gives an instruction that runs its row and its scope. One outside any scope stays in the last.
    fn place(&mut self, address: u64, end: u64) {
        let described = self.context.is_some() || !self.has_scopes;
        let Mark { file, line, column } = if described { self.mark } else { Mark::default() };
        let scope = self.context.map_or(self.covered, |(scope, call)| self.scope(scope, call, MAX_CHAIN));
        let is_statement = line != 0 && self.latest.replace((file, line)) != Some((file, line));
        let follows_parameter = self.rows.last().is_some_and(|row| row.address < self.parameters_end);
        let differs = self.rows.last().is_none_or(|row| (row.file, row.line, row.column) != (file, line, column));
        if differs || is_statement || follows_parameter || scope != self.covered {
            self.rows.push(Row { address, file, line, column, is_statement, ..Row::default() });
        }
        if std::mem::replace(&mut self.covered, scope) != scope {
            self.scopes.cover(address..end, scope);
            for (inlined, _) in self.scopes.routines(scope) {
                self.entries.entry(inlined).or_insert(address);
            }
        }
    }

    fn scope(&mut self, record: Record<'a>, call: Option<Record<'a>>, depth: usize) -> ScopeId {
        let call = call.filter(|call| call.kind == kind::INLINED_AT && depth > 0);
        let key = |record: &Record<'_>| (record.id, call.map(|call| call.id));
        let (mut new, mut scope) = (Vec::new(), ScopeId::ROOT);
        for record in record.outwards() {
            if let Some(&known) = self.known_scopes.get(&key(&record)) {
                scope = known;
                break;
            }
            if record.kind == kind::FUNCTION {
                scope = call.map_or(ScopeId::ROOT, |call| self.inlined(record, call, depth - 1));
                self.known_scopes.insert(key(&record), scope);
                break;
            }
            new.push(record);
        }
        for record in new.into_iter().rev() {
            if record.kind == kind::BLOCK {
                scope = self.scopes.add(scope, None, record.id.into());
            }
            self.known_scopes.insert(key(&record), scope);
        }
        scope
    }

    fn inlined(&mut self, function: Record<'a>, call: Record<'a>, depth: usize) -> ScopeId {
        let has_column = call.set == Set::Shader200;
        let (caller, outer_call) = (call.follow(1 + usize::from(has_column)), call.follow(2 + usize::from(has_column)));
        let parent = caller.map_or(ScopeId::ROOT, |caller| self.scope(caller, outer_call, depth));
        let file = caller
            .and_then(|caller| self.records.file(caller.word(if caller.kind == kind::FUNCTION { 2 } else { 0 })?));
        let column = call.number(1).filter(|_| has_column).unwrap_or(0) as u32;
        let line = call.number(0).filter(|&line| line != 0);
        let call = file.zip(line).map(|(file, line)| SourceLocation { file, line: line as u32, column });
        let routine = Routine { name: function.function_name(), entry: 0, declared: function.declared(), call };
        self.scopes.add(parent, Some(routine), function.id.into())
    }
}
