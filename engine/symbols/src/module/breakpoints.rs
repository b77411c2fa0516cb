//! Where breakpoints on lines and functions go.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use lanescope_target::Pc;

use super::Module;
use crate::function::{Function, Routine, ScopeId};
use crate::lines::Row;
use crate::symbol_table::{Symbol, SymbolKind};
use crate::{LineMatch, names};

/// How many lines with code a breakpoint looks at, to get past lambdas and local classes, before it gives up.
const MAX_SLIDE: usize = 200;

impl Module {
    /// The lines in `lines` at which a statement starts, each with its first column.
    pub fn lines_with_code(&self, file: &Path, lines: RangeInclusive<u32>) -> Vec<(u32, u32)> {
        let first_column = |rows: Vec<Row>| rows.iter().map(|row| row.column).min().unwrap_or(0);
        self.statements(file, lines).into_iter().map(|(line, rows)| (line, first_column(rows))).collect()
    }

    /// One match for each function, inlined call and separate copy of the code, past the prologue. `file` is one of
    /// [`Module::source_files`]. A line with no code slides to the next one that has some, within its function.
    pub fn resolve_line(&self, file: &Path, line: u32) -> Vec<LineMatch> {
        for (found, rows) in self.statements(file, line..=u32::MAX).into_iter().take(MAX_SLIDE) {
            let with_function = rows.into_iter().filter_map(|row| Some((self.function_holding(row.address)?, row)));
            let mut rows: Vec<_> = with_function.filter(|(function, _)| !function.artificial).collect();
            if found != line {
                rows.retain(|(function, row)| {
                    opens_by(function, function.scopes.routine_at(row.address).1, file, line)
                });
            }
            let mut matches = self.inlined_calls(&rows, file, line..found);
            if matches.is_empty() {
                matches = self.first_of_each_copy(&rows);
            }
            if !matches.is_empty() {
                matches.sort_unstable();
                matches.dedup_by_key(|found| found.pc);
                return matches;
            }
        }
        Vec::new()
    }

    /// By line, and in address order.
    fn statements(&self, file: &Path, lines: RangeInclusive<u32>) -> BTreeMap<u32, Vec<Row>> {
        let mut found: BTreeMap<u32, Vec<Row>> = BTreeMap::new();
        for table in self.code().map(|code| code.tables_of(file)).unwrap_or_default() {
            for row in table.statements_of(file).filter(|row| lines.contains(&row.line)) {
                found.entry(row.line).or_default().push(*row);
            }
        }
        found.values_mut().for_each(|rows| rows.sort_by_key(|row| row.address));
        found
    }

    /// A line that holds only an inlined call has no rows of its own. Finds the first such in `lines`.
    fn inlined_calls(&self, rows: &[(Arc<Function>, Row)], file: &Path, lines: std::ops::Range<u32>) -> Vec<LineMatch> {
        let mut first: HashMap<u64, LineMatch> = HashMap::new();
        for (function, row) in rows.iter().filter(|_| !lines.is_empty()) {
            let holder = function.scopes.routine_at(row.address).0;
            for (id, scope) in function.scopes.iter() {
                if let Some(Routine { entry, call: Some(call), .. }) = &scope.routine
                    && lines.contains(&call.line)
                    && function.part(*entry).is_some()
                    && *call.file == *file
                    && function.scopes.routines(id).nth(1).is_some_and(|(caller, _)| caller == holder)
                {
                    let found = LineMatch { pc: self.loaded(*entry), line: call.line, column: call.column };
                    let known = first.entry(function.instance(holder)).or_insert(found);
                    *known = std::cmp::min_by_key(*known, found, |found| (found.line, found.pc));
                }
            }
        }
        first.into_values().collect()
    }

    fn first_of_each_copy(&self, rows: &[(Arc<Function>, Row)]) -> Vec<LineMatch> {
        let mut latest: HashMap<u64, Row> = HashMap::new();
        let mut matches = Vec::new();
        for (function, row) in rows {
            let scope = function.scopes.routine_at(row.address).0;
            // Only an optimiser copies statements. Elsewhere a line recurs as a loop's step, or the rest of a call.
            let is_copy = |earlier: &Row| {
                let is_apart = || function.line_span(earlier.address).is_some_and(|(span, _)| span.end < row.address);
                function.optimized && row.column != 0 && row.column == earlier.column && is_apart()
            };
            if latest.get(&function.instance(scope)).is_none_or(is_copy) {
                latest.insert(function.instance(scope), *row);
                matches.push(self.past_prologue(function, scope, row));
            }
        }
        matches
    }

    fn past_prologue(&self, function: &Function, scope: ScopeId, row: &Row) -> LineMatch {
        let body = function.body();
        if scope != ScopeId::ROOT || !(function.entry()..body).contains(&row.address) {
            return LineMatch { pc: self.loaded(row.address), line: row.line, column: row.column };
        }
        let location = function.stack_at(body).last().and_then(|(_, _, location)| location);
        let (line, column) = location.map_or((row.line, row.column), |location| (location.line, location.column));
        LineMatch { pc: self.loaded(body), line, column }
    }

    /// Past the prologue of each function of this name, and at the start of each inlined call of it. The name may be
    /// plain, qualified, without its template arguments, or a linkage name.
    pub fn function_entries(&self, name: &str) -> Vec<Pc> {
        let name = name.trim();
        let identifier = names::identifier(&names::readable(name));
        let instances = self.code().map(|code| code.instances(&identifier)).unwrap_or_default();
        let meant = instances
            .iter()
            .filter(|found| found.linkage_name.as_deref() == Some(name) || names::means_function(name, &found.name));
        let (inlined, whole): (Vec<_>, Vec<_>) = meant.partition(|found| found.is_inlined);
        let entries = whole.iter().map(|found| found.entry);
        let entries = entries.chain(self.function_symbols(name).into_iter().map(|symbol| symbol.range.start));
        let (wrappers, real): (Vec<_>, Vec<_>) =
            entries.filter_map(|entry| self.function_holding(entry)).partition(|function| function.artificial);
        // A kernel and its wrapper share their name. On the host, the kernel is in another module.
        let only_wrappers = real.is_empty() && inlined.is_empty() && (self.elf().is_none() || name.ends_with("@plt"));
        let bodies = if only_wrappers { wrappers } else { real }.into_iter().map(|function| function.body());
        let mut found: Vec<Pc> =
            bodies.chain(inlined.iter().map(|call| call.entry)).map(|at| self.loaded(at)).collect();
        found.sort_unstable();
        found.dedup();
        found
    }

    pub(super) fn function_symbols(&self, name: &str) -> Vec<&Symbol> {
        let identifier = names::identifier(name);
        // A mangled name spells out its identifiers, but not an operator, the `~` of a destructor or `@plt`.
        let word = identifier.trim_start_matches('~').trim_end_matches("@plt");
        let word = if word.starts_with("operator") { "_Z" } else { word };
        if self.elf().is_some_and(|elf| !elf.may_have_symbol(word)) {
            return Vec::new();
        }
        let is_code = |symbol: &&Symbol| matches!(symbol.kind, SymbolKind::Function | SymbolKind::Trampoline);
        let candidates = self.symbols().iter().filter(is_code).filter(|symbol| symbol.name.contains(word));
        // The parts that gcc splits off a function, such as `f.cold`, demangle to the name of the whole.
        let is_meant = |symbol: &&Symbol| {
            *symbol.name == *name
                || !symbol.name.contains('.') && names::means_function(name, &names::readable(&symbol.name))
        };
        candidates.filter(is_meant).collect()
    }
}

/// Whether the routine's text starts at or before `line`.
fn opens_by(function: &Function, routine: &Routine, file: &Path, line: u32) -> bool {
    let start = routine.declared.clone().or_else(|| function.location_at(routine.entry));
    start.is_some_and(|start| *start.file == *file && start.line <= line)
}
