//! Lowers a cubin that has line programs and no entries, as `-lineinfo` and Triton make them.
//!
//! The symbols give the functions. An instruction of NVIDIA's own gives the inlined calls: it names the row of the call
//! and the callee, for the rows that follow.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use gimli::{AttributeValue, DebugLine, DebugLineOffset, LineProgramHeader, Reader};

use crate::bytes::Slice;
use crate::debug_info::{DebugInfo, Instance};
use crate::dwarf::{FileNames, read_rows};
use crate::elf::Elf;
use crate::function::{Function, Routine, ScopeId};
use crate::lines::{LineTable, Row};
use crate::symbol_table::SymbolKind;
use crate::types::MAX_CHAIN;
use crate::{DebugLevel, names};

const INLINED_CALL: u8 = 0x90;

pub(super) struct LineInfo {
    files: Vec<Arc<Path>>,
    tables: Vec<Arc<LineTable>>,
    /// In address order.
    functions: Vec<Arc<Function>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call {
    /// From 0, in the sequence.
    row: usize,
    /// An offset into `.debug_str`.
    name: u64,
}

/// Rows up to and with an end, each with the call that it is inlined by.
type Sequence = Vec<(Row, Option<Call>)>;

impl LineInfo {
    pub fn read(elf: &Elf) -> Option<Self> {
        let (section, strings) = (elf.section(".debug_line"), elf.section(".debug_str"));
        let (programs, file_names) = (DebugLine::from(section.clone()), FileNames::default());
        let (mut tables, mut functions, mut offset) = (Vec::new(), Vec::new(), 0);
        while offset < section.len()
            && let Some(program) =
                elf.warnings.check("line table", programs.program(DebugLineOffset(offset), 8, None, None))
        {
            let header = program.header();
            let names = name_base(&section, header)
                .filter(|&base| base <= strings.len())
                .map_or(&[][..], |base| &strings[base..]);
            offset += header.unit_length() + usize::from(header.format().initial_length_size());
            let files = file_names
                .read(header, |value| if let AttributeValue::String(text) = value { Some(text) } else { None });
            let mut sequences: Vec<Sequence> = vec![Vec::new()];
            let result = read_rows(program, |row, extensions| add_row(&mut sequences, row, extensions));
            elf.warnings.check("line table", result);
            sequences.retain(|rows| rows.last().is_some_and(|(row, _)| row.is_end) && elf.is_code(rows[0].0.address));
            let rows = sequences.iter().map(|rows| rows.iter().map(|(row, _)| *row).collect());
            let table = Arc::new(LineTable::new(files, rows.collect()));
            functions.extend(sequences.iter().flat_map(|sequence| functions_of(elf, sequence, &table, names)));
            tables.push(table);
        }
        functions.sort_by_key(|function| function.entry());
        (!tables.is_empty()).then(|| Self { files: file_names.all(), tables, functions })
    }
}

/// Where a program's names start in `.debug_str`: four bytes that follow the last file of its header.
fn name_base(section: &Slice, header: &LineProgramHeader<Slice>) -> Option<usize> {
    let program = header.raw_program_buf().offset_from(section);
    Some(u32::from_le_bytes(*section.bytes()[..program].last_chunk()?) as usize)
}

fn add_row(sequences: &mut Vec<Sequence>, row: Row, extensions: &[(u8, Slice)]) {
    let Some(rows) = sequences.last_mut() else { return };
    let mut call = rows.last().and_then(|(_, call)| *call);
    for (_, operands) in extensions.iter().filter(|(code, _)| *code == INLINED_CALL) {
        let mut operands = operands.clone();
        let (row, name) = (operands.read_uleb128().unwrap_or(0) as usize, operands.read_uleb128().unwrap_or(0));
        call = row.checked_sub(1).filter(|&row| row < rows.len()).map(|row| Call { row, name });
    }
    rows.push((row, call));
    sequences.extend(row.is_end.then(Vec::new));
}

/// A kernel's copies of the functions that it calls lie within its own symbol.
fn functions_of(elf: &Elf, rows: &Sequence, table: &Arc<LineTable>, names: &[u8]) -> Vec<Arc<Function>> {
    let code = rows[0].0.address..rows[rows.len() - 1].0.address;
    let symbols: Vec<_> =
        elf.symbols().starting_in(code).filter(|symbol| symbol.kind == SymbolKind::Function).collect();
    let functions = symbols.iter().enumerate().filter_map(|(index, symbol)| {
        let end = symbols.get(index + 1).map_or(u64::MAX, |next| next.range.start).min(symbol.range.end);
        let range = Some(symbol.range.start..end).filter(|range| !range.is_empty())?;
        let function = Function::bare(&names::readable(&symbol.name), range.clone(), table.clone());
        let mut builder =
            Builder { function: Function { optimized: true, ..function }, rows, names, scopes: HashMap::new() };
        builder.cover(range);
        Some(Arc::new(builder.function))
    });
    functions.collect()
}

struct Builder<'a> {
    function: Function,
    rows: &'a Sequence,
    names: &'a [u8],
    scopes: HashMap<Call, ScopeId>,
}

impl Builder<'_> {
    fn cover(&mut self, range: Range<u64>) {
        let first = self.rows.partition_point(|(row, _)| row.address < range.start);
        for pair in self.rows[first..].windows(2).take_while(|pair| pair[0].0.address < range.end) {
            let code = pair[0].0.address..pair[1].0.address.min(range.end);
            if !code.is_empty() && pair[0].1.is_some() {
                let scope = self.scope(pair[0].1, code.start, MAX_CHAIN);
                self.function.scopes.cover(code, scope);
            }
        }
    }

    fn scope(&mut self, call: Option<Call>, entry: u64, depth: usize) -> ScopeId {
        let Some(call) = call.filter(|_| depth > 0) else { return ScopeId::ROOT };
        if let Some(&known) = self.scopes.get(&call) {
            return known;
        }
        let (site, outer) = self.rows[call.row];
        let parent = self.scope(outer, entry, depth - 1);
        let name =
            self.names.get(call.name as usize..).and_then(|rest| std::ffi::CStr::from_bytes_until_nul(rest).ok());
        let name = name.map_or_else(|| "??".to_owned(), |name| names::readable(&name.to_string_lossy()));
        let routine = Routine { name: name.into(), entry, declared: None, call: self.function.lines.location(&site) };
        let scope = self.function.scopes.add(parent, Some(routine), 0);
        self.scopes.insert(call, scope);
        scope
    }
}

impl DebugInfo for LineInfo {
    fn level(&self) -> DebugLevel {
        DebugLevel::Lines
    }

    fn files(&self) -> &[Arc<Path>] {
        &self.files
    }

    fn tables_of(&self, _: &Path) -> Vec<Arc<LineTable>> {
        self.tables.clone()
    }

    fn table_at(&self, address: u64) -> Option<Arc<LineTable>> {
        self.tables.iter().find(|table| table.row_at(address).is_some()).cloned()
    }

    fn function_at(&self, address: u64) -> Option<Arc<Function>> {
        let before = &self.functions[..self.functions.partition_point(|function| function.entry() <= address)];
        before.last().filter(|function| function.part(address).is_some()).cloned()
    }

    fn instances(&self, _: &str) -> Vec<Instance> {
        self.functions.iter().flat_map(|function| function.instances(|_| None)).collect()
    }
}
