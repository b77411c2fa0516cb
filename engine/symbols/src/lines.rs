//! The table from addresses to source lines.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::SourceLocation;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Row {
    pub address: u64,
    /// An index into the table's files.
    pub file: u32,
    /// 0 for code that belongs to no line.
    pub line: u32,
    pub column: u32,
    pub is_statement: bool,
    pub ends_prologue: bool,
    /// Marks the first address past a run of code.
    pub is_end: bool,
}

/// Rows in address order. Optimised code has several at one address, one for each statement that left no code.
#[derive(Default)]
pub(crate) struct LineTable {
    files: Arc<[Arc<Path>]>,
    rows: Vec<Row>,
}

impl Row {
    pub fn end(address: u64) -> Self {
        Self { address, is_end: true, ..Self::default() }
    }
}

impl LineTable {
    /// Each sequence is a run of code that closes with an end row.
    pub fn new(files: Arc<[Arc<Path>]>, mut sequences: Vec<Vec<Row>>) -> Self {
        sequences.retain(|sequence| sequence.is_sorted_by_key(|row| row.address));
        sequences.sort_by_key(|sequence| sequence.first().map(|row| row.address));
        let mut rows: Vec<Row> = Vec::with_capacity(sequences.iter().map(Vec::len).sum());
        for sequence in &sequences {
            let [first, .., end] = sequence[..] else { continue };
            // A linker that folds identical functions leaves a sequence for each.
            if rows.last().is_none_or(|last| last.address <= first.address) {
                rows.extend(sequence.iter().filter(|row| row.address < end.address));
                rows.push(end);
            }
        }
        Self { files, rows }
    }

    pub fn files(&self) -> &[Arc<Path>] {
        &self.files
    }

    pub fn location(&self, row: &Row) -> Option<SourceLocation> {
        let file = self.files.get(row.file as usize).filter(|_| row.line != 0)?;
        Some(SourceLocation { file: file.clone(), line: row.line, column: row.column })
    }

    pub fn same_line(&self, left: &Row, right: &Row) -> bool {
        let file = |row: &Row| self.files.get(row.file as usize);
        left.line == right.line && (left.file == right.file || file(left) == file(right))
    }

    /// The row that describes `address`, and the code that it covers.
    pub fn row_at(&self, address: u64) -> Option<(Row, Range<u64>)> {
        let (before, after) = self.rows.split_at(self.rows.partition_point(|row| row.address <= address));
        let last = before.last().filter(|row| !row.is_end)?;
        let mut together = before.iter().rev().take_while(|row| row.address == last.address && !row.is_end);
        let row = together.find(|row| row.is_statement).unwrap_or(last);
        Some((*row, row.address..after.first()?.address))
    }

    /// Statements that left no code start at an address, but past it the last row there says whose code it is.
    pub fn row_under_way(&self, start: &Row, address: u64) -> Option<Row> {
        let together = start.address..start.address + 1;
        self.rows_in(&together).last().copied().filter(|row| row.line != 0 && address > row.address)
    }

    pub fn rows_in(&self, range: &Range<u64>) -> impl Iterator<Item = &Row> {
        let rest = &self.rows[self.rows.partition_point(|row| row.address < range.start)..];
        rest.iter().take_while(|row| row.address < range.end).filter(|row| !row.is_end)
    }

    pub fn statements_of(&self, file: &Path) -> impl Iterator<Item = &Row> {
        let wanted: Vec<bool> = self.files.iter().map(|known| **known == *file).collect();
        self.rows
            .iter()
            .filter(move |row| row.is_statement && row.line != 0 && wanted.get(row.file as usize) == Some(&true))
    }
}
