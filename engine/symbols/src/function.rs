//! A function's code, and the tree of blocks and inlined calls in it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::debug_info::Instance;
use crate::lines::{LineTable, Row};
use crate::{Language, Location, SourceLocation};

/// How far back code without a line looks for the line that it continues.
const MAX_ROWS_BACK: usize = 64;

/// Addresses fit below this bit, so a scope's number can go above it.
const ADDRESS_BITS: u32 = 47;

pub(crate) struct Function {
    /// None is empty. The first holds the entry.
    pub ranges: Vec<Range<u64>>,
    pub lines: Arc<LineTable>,
    pub scopes: Scopes,
    pub frame_base: Location,
    pub language: Language,
    pub optimized: bool,
    pub artificial: bool,
}

/// An index into a function's [`Scopes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ScopeId(usize);

pub(crate) struct Scope {
    pub parent: Option<ScopeId>,
    /// `None` for a block.
    pub routine: Option<Routine>,
    /// How the debug info knows this scope.
    pub key: u64,
}

/// The function itself, or an inlined call.
#[derive(Clone)]
pub(crate) struct Routine {
    pub name: Arc<str>,
    pub entry: u64,
    pub declared: Option<SourceLocation>,
    pub call: Option<SourceLocation>,
}

/// A parent comes before its children, and the first scope is the function.
pub(crate) struct Scopes {
    root: Routine,
    all: Vec<Scope>,
    /// The innermost scope from each address up to the next.
    changes: BTreeMap<u64, ScopeId>,
}

impl ScopeId {
    pub const ROOT: Self = Self(0);
}

impl Scopes {
    pub fn new(root: Routine, key: u64) -> Self {
        Self { all: vec![Scope { parent: None, routine: Some(root.clone()), key }], root, changes: BTreeMap::new() }
    }

    pub fn add(&mut self, parent: ScopeId, routine: Option<Routine>, key: u64) -> ScopeId {
        self.all.push(Scope { parent: Some(parent), routine, key });
        ScopeId(self.all.len() - 1)
    }

    /// Makes `scope` the innermost one in `range`.
    pub fn cover(&mut self, range: Range<u64>, scope: ScopeId) {
        if !range.is_empty() {
            let after = self.at(range.end);
            self.changes.extract_if(range.clone(), |_, _| true).for_each(drop);
            self.changes.extend([(range.start, scope), (range.end, after)]);
        }
    }

    pub fn root(&self) -> &Routine {
        &self.root
    }

    /// For an inlined call that was added before its code was seen.
    pub fn set_entry(&mut self, scope: ScopeId, entry: u64) {
        if let Some(routine) = self.all[scope.0].routine.as_mut().filter(|_| scope != ScopeId::ROOT) {
            routine.entry = entry;
        }
    }

    pub fn get(&self, id: ScopeId) -> &Scope {
        &self.all[id.0]
    }

    pub fn iter(&self) -> impl Iterator<Item = (ScopeId, &Scope)> {
        self.all.iter().enumerate().map(|(index, scope)| (ScopeId(index), scope))
    }

    pub fn at(&self, address: u64) -> ScopeId {
        self.changes.range(..=address).next_back().map_or(ScopeId::ROOT, |(_, scope)| *scope)
    }

    /// A scope and those around it, innermost first.
    pub fn outwards(&self, from: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(from), |&id| self.get(id).parent)
    }

    pub fn routines(&self, from: ScopeId) -> impl Iterator<Item = (ScopeId, &Routine)> {
        self.outwards(from).filter_map(|id| Some((id, self.get(id).routine.as_ref()?)))
    }

    /// The innermost routine.
    pub fn routine_at(&self, address: u64) -> (ScopeId, &Routine) {
        self.routines(self.at(address)).next().unwrap_or((ScopeId::ROOT, &self.root))
    }

    /// The part of `within` around `address` that has the same innermost routine throughout.
    fn routine_extent(&self, address: u64, within: Range<u64>) -> Range<u64> {
        let own = self.routine_at(address).0;
        let is_other = |address| self.routine_at(address).0 != own;
        let mut earlier = self.changes.range(..=address).rev().map(|(at, _)| *at).take_while(|&at| at > within.start);
        let mut later = self.changes.range(address..).map(|(at, _)| *at).take_while(|&at| at < within.end);
        earlier.find(|&at| is_other(at - 1)).unwrap_or(within.start)
            ..later.find(|&at| is_other(at)).unwrap_or(within.end)
    }
}

impl Function {
    /// One that is known only by its symbol, and perhaps its lines.
    pub fn bare(name: &str, range: Range<u64>, lines: Arc<LineTable>) -> Self {
        let root = Routine { name: name.into(), entry: range.start, declared: None, call: None };
        Self {
            ranges: vec![range],
            lines,
            scopes: Scopes::new(root, 0),
            frame_base: Location::default(),
            language: Language::Other,
            optimized: false,
            artificial: false,
        }
    }

    pub fn entry(&self) -> u64 {
        self.scopes.root.entry
    }

    /// How the debug info knows it.
    pub fn key(&self) -> u64 {
        self.scopes.get(ScopeId::ROOT).key
    }

    pub fn part(&self, address: u64) -> Option<Range<u64>> {
        self.ranges.iter().find(|range| range.contains(&address)).cloned()
    }

    /// The function and each of its inlined calls that has code.
    pub fn instances(&self, linkage_name: impl Fn(&Scope) -> Option<String>) -> impl Iterator<Item = Instance> {
        self.scopes.iter().filter_map(move |(id, scope)| {
            let Routine { name, entry, .. } =
                scope.routine.clone().filter(|routine| self.part(routine.entry).is_some())?;
            Some(Instance { name, linkage_name: linkage_name(scope), entry, is_inlined: id != ScopeId::ROOT })
        })
    }

    pub fn instance(&self, scope: ScopeId) -> u64 {
        self.entry() ^ (scope.0 as u64).rotate_left(ADDRESS_BITS)
    }

    /// The first address past the prologue.
    pub fn body(&self) -> u64 {
        let entry = self.entry();
        let code = entry..self.part(entry).map_or(entry, |part| part.end);
        let marked = self.lines.rows_in(&code).find(|row| row.ends_prologue);
        // gcc and nvcc mark nothing, and start a second row. Optimised code has its parameters described from the entry.
        let second = || self.lines.rows_in(&code).filter(|row| row.is_statement && !self.optimized).nth(1);
        // gfortran works out bounds on the routine's first and last lines, ahead of its first statement.
        let opening =
            self.scopes.root.declared.as_ref().filter(|_| self.language == Language::Fortran && !self.optimized);
        let first_statement = || {
            self.lines
                .rows_in(&code)
                .filter(|row| opening.is_some_and(|at| row.line > at.line))
                .min_by_key(|row| row.line)
        };
        marked.or_else(first_statement).or_else(second).map_or(entry, |row| row.address)
    }

    /// Code without a line of its own counts as part of the line before it.
    fn row_at(&self, address: u64) -> Option<Row> {
        let (start, own) = (self.part(address)?.start, self.scopes.routine_at(address).0);
        let earlier =
            |(_, range): &(Row, Range<u64>)| self.lines.row_at(range.start.checked_sub(1).filter(|&at| at >= start)?);
        let rows = std::iter::successors(self.lines.row_at(address), earlier).take(MAX_ROWS_BACK);
        let mut rows = rows.filter(|(_, range)| self.scopes.routine_at(address.min(range.end - 1)).0 == own);
        rows.find(|(row, _)| row.line != 0).map(|(row, _)| row)
    }

    /// In the innermost routine.
    pub fn location_at(&self, address: u64) -> Option<SourceLocation> {
        match self.row_at(address) {
            Some(row) => self.lines.location(&self.lines.row_under_way(&row, address).unwrap_or(row)),
            None => self.scopes.routine_at(address).1.declared.clone(),
        }
    }

    /// Each routine at `address` with its current line, innermost first.
    pub fn stack_at(&self, address: u64) -> impl Iterator<Item = (ScopeId, &Routine, Option<SourceLocation>)> {
        let mut location = self.location_at(address);
        let routines = self.scopes.routines(self.scopes.at(address));
        routines.map(move |(id, routine)| (id, routine, std::mem::replace(&mut location, routine.call.clone())))
    }

    /// The contiguous code around `address` that has its line and routine, and whether a statement starts there.
    pub fn line_span(&self, address: u64) -> Option<(Range<u64>, bool)> {
        let part = self.part(address)?;
        let Some((own, mut span)) = self.lines.row_at(address) else {
            // A SPIR-V function opens with instructions that never run, and have no row.
            let first = self.lines.rows_in(&(address..part.end)).next()?;
            return Some((address..first.address, false));
        };
        let line = self.row_at(address).unwrap_or(own);
        let continues = |(row, _): &(Row, Range<u64>)| self.lines.same_line(row, &line);
        while span.start > part.start
            && let Some((_, range)) = self.lines.row_at(span.start - 1).filter(continues)
        {
            span.start = range.start;
        }
        while span.end < part.end
            && let Some((_, range)) = self.lines.row_at(span.end).filter(|next| next.0.line == 0 || continues(next))
        {
            span.end = range.end;
        }
        let span = self.scopes.routine_extent(address, span.start.max(part.start)..span.end.min(part.end));
        Some((span, own.address == address && own.is_statement && own.line != 0))
    }
}
