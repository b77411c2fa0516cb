//! Where breakpoints on lines and functions go.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use lanescope_target::Pc;

use super::Module;
use crate::function::{Function, Routine, ScopeId};
use crate::lines::Row;
use crate::symbol_table::SymbolKind;
use crate::{Language, LineMatch, SourceLocation, names};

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
            let mut sites: Vec<Site> = rows.iter().filter_map(|row| self.site(file, row)).collect();
            sites.retain(|site| found == line || site.opens_by(file, line));
            let mut sites = first_of_each_copy(without_stray_rows(sites));
            sites.iter_mut().for_each(|site| site.back_to_inlined_call(file, line));
            if let Some(nearest) = sites.iter().map(|site| site.line).min() {
                let nearest = sites.iter().filter(|site| site.line == nearest);
                let mut matches: Vec<_> = nearest.map(|site| self.past_prologue(site)).collect();
                matches.sort_unstable();
                matches.dedup_by_key(|found| found.pc);
                self.check_age(file);
                return matches;
            }
        }
        Vec::new()
    }

    fn check_age(&self, source: &Path) {
        let modified = |path: &Path| path.metadata().and_then(|facts| facts.modified()).ok();
        if self.path().and_then(modified).zip(modified(source)).is_some_and(|(built, edited)| edited > built) {
            self.warnings.add(format_args!(
                "{} has changed since it was built, so lines may be off; rebuild it",
                source.display()
            ));
        }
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

    fn site(&self, file: &Path, row: &Row) -> Option<Site> {
        let function = self.function_holding(row.address)?;
        // A statement that starts with an inlined call has a row at the callee's first instruction.
        let is_own = |location: &SourceLocation| location.line == row.line && *location.file == *file;
        let on_line = function.stack_at(row.address).find(|(_, _, location)| location.as_ref().is_some_and(is_own));
        let scope = on_line.map_or_else(|| function.scopes.routine_at(row.address).0, |(scope, ..)| scope);
        // What is inlined into an artificial function is still the user's.
        let is_users = !function.artificial || scope != ScopeId::ROOT;
        is_users.then_some(Site { function, scope, address: row.address, line: row.line, column: row.column })
    }

    fn past_prologue(&self, site: &Site) -> LineMatch {
        let Site { function, line, column, .. } = site;
        let body = function.body();
        if site.scope != ScopeId::ROOT || !(function.entry()..body).contains(&site.address) {
            return LineMatch { pc: self.loaded(site.address), line: *line, column: *column };
        }
        let location = function.stack_at(body).last().and_then(|(_, _, location)| location);
        let (line, column) = location.map_or((*line, *column), |location| (location.line, location.column));
        LineMatch { pc: self.loaded(body), line, column }
    }

    /// Past the prologue of each function of this name, and at the start of each inlined call of it. The name may be
    /// plain, qualified, without its template arguments, or a linkage name. Fortran's may be in any case.
    pub fn function_entries(&self, name: &str) -> Vec<Pc> {
        let (found, lower) = (self.entries_of(name.trim()), name.trim().to_lowercase());
        if !found.is_empty() || lower == name.trim() {
            return found;
        }
        self.entries_of(&lower).into_iter().filter(|&pc| self.language(pc) == Language::Fortran).collect()
    }

    fn entries_of(&self, name: &str) -> Vec<Pc> {
        let identifier = names::identifier(&names::readable(name));
        let instances = self.instances(&identifier);
        let meant = instances
            .iter()
            .filter(|found| found.linkage_name.as_deref() == Some(name) || names::means_function(name, &found.name));
        let (inlined, whole): (Vec<_>, Vec<_>) = meant.partition(|found| found.is_inlined);
        let entries = whole.iter().map(|found| found.entry);
        let entries = entries.chain(
            self.function_symbols(name)
                .into_iter()
                .filter(|(symbol, _)| symbol.kind != SymbolKind::Resolver)
                .map(|(symbol, _)| symbol.range.start),
        );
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
}

/// A place where a line starts, in one function or inlined call.
struct Site {
    function: Arc<Function>,
    scope: ScopeId,
    address: u64,
    line: u32,
    column: u32,
}

impl Site {
    /// Whether the routine's text starts at or before `line`.
    fn opens_by(&self, file: &Path, line: u32) -> bool {
        let start = |routine: &Routine| routine.declared.clone().or_else(|| self.function.location_at(routine.entry));
        let start = self.function.scopes.get(self.scope).routine.as_ref().and_then(start);
        start.is_some_and(|start| *start.file == *file && start.line <= line)
    }

    /// An inlined call has no rows on its own line, yet may start that line, or be all of it.
    fn back_to_inlined_call(&mut self, file: &Path, from_line: u32) {
        let scopes = &self.function.scopes;
        for (id, scope) in scopes.iter() {
            if let Some(Routine { entry, call: Some(call), .. }) = &scope.routine
                && call.line >= from_line
                // An optimiser may have moved part of the call far ahead of its statement.
                && (call.line < self.line || call.line == self.line && *entry < self.address && !self.function.optimized)
                && *call.file == *file
                && self.function.part(*entry).is_some()
                && scopes.routines(id).nth(1).is_some_and(|(caller, _)| caller == self.scope)
            {
                (self.address, self.line, self.column) = (*entry, call.line, call.column);
            }
        }
    }
}

/// gfortran gives a routine's last lines to code that sets up its variables, far ahead of their statements. So a line
/// starts only after the lines above it have, as far as it has code after them.
fn without_stray_rows(mut sites: Vec<Site>) -> Vec<Site> {
    let mut lasts: HashMap<u64, u64> = HashMap::new();
    lasts.extend(sites.iter().map(|site| (site.function.entry(), site.address)));
    sites.retain(|Site { function, address, line, .. }| {
        if function.language != Language::Fortran || function.optimized {
            return true;
        }
        let starts_later = |row: &Row| {
            row.line < *line
                && function.lines.rows_in(&(function.entry()..*address)).all(|other| other.line != row.line)
        };
        !function.lines.rows_in(&(*address..lasts[&function.entry()])).any(starts_later)
    });
    sites
}

/// `sites` are of one line, and in address order.
fn first_of_each_copy(mut sites: Vec<Site>) -> Vec<Site> {
    let mut latest: HashMap<u64, (u64, u32)> = HashMap::new();
    sites.retain(|Site { function, scope, address, column, .. }| {
        // Only an optimiser copies statements. Elsewhere a line recurs as a loop's step, or the rest of a call.
        let is_copy = |&(earlier, same_column): &(u64, u32)| {
            let is_apart = || function.line_span(earlier).is_some_and(|(span, _)| span.end < *address);
            function.optimized && *column != 0 && *column == same_column && is_apart()
        };
        let is_first = latest.get(&function.instance(*scope)).is_none_or(is_copy);
        latest.extend(is_first.then(|| (function.instance(*scope), (*address, *column))));
        is_first
    });
    sites
}
