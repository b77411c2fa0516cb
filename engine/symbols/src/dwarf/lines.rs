//! Reads line programs.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{AttributeValue, ColumnType, IncompleteLineProgram, LineInstruction, LineProgramHeader, LineRow};
use lanescope_target::patience::checkpoint;
use parking_lot::Mutex;

use super::{Dialect, Dwarf};
use crate::bytes::Slice;
use crate::lines::{LineTable, Row};

/// Keeps one copy of each path, since most units name the same headers.
#[derive(Default)]
pub(crate) struct FileNames(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_spelling: HashMap<String, Arc<Path>>,
    paths: HashSet<Arc<Path>>,
}

impl FileNames {
    pub fn all(&self) -> Vec<Arc<Path>> {
        let mut all: Vec<_> = self.0.lock().paths.iter().filter(|path| !path.as_os_str().is_empty()).cloned().collect();
        all.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        all
    }

    /// The files of a line program, by the index that its rows and the unit's entries use.
    pub fn read(
        &self,
        header: &LineProgramHeader<Slice>,
        string: impl Fn(AttributeValue<Slice>) -> Option<Slice>,
    ) -> Arc<[Arc<Path>]> {
        let text = |value| string(value).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).unwrap_or_default();
        let count = header.include_directories().len() as u64;
        let folders: Vec<String> =
            (0..=count).map(|index| header.directory(index).map(text).unwrap_or_default()).collect();
        let spell = |index| {
            let Some(file) = header.file(index) else { return String::new() };
            let outer = if file.directory_index() == 0 { "" } else { &folders[0] };
            let inner = folders.get(file.directory_index() as usize).map_or("", String::as_str);
            let name = text(file.path_name());
            [outer, inner, &name].into_iter().filter(|part| !part.is_empty()).fold(String::new(), |path, part| {
                if path.is_empty() || part.starts_with('/') { part.to_owned() } else { path + "/" + part }
            })
        };
        // Before DWARF 5, files count from 1.
        let spellings: Vec<String> =
            (0..header.file_names().len() as u64 + u64::from(header.version() < 5)).map(spell).collect();
        let mut known = self.0.lock();
        spellings.into_iter().map(|spelling| known.intern(spelling)).collect()
    }
}

impl Known {
    fn intern(&mut self, spelling: String) -> Arc<Path> {
        let new = |spelling: &String| {
            // `..` stays, since it may follow a symbolic link.
            let path: Arc<Path> = Path::new(spelling).components().collect::<PathBuf>().into();
            self.paths.get(&path).cloned().unwrap_or_else(|| {
                self.paths.insert(path.clone());
                path
            })
        };
        self.by_spelling.entry(spelling).or_insert_with_key(new).clone()
    }
}

/// Runs a line program. `visit` gets each row, after the operands of each vendor's instruction that came before it.
pub(crate) fn read_rows(
    mut program: IncompleteLineProgram<Slice>,
    mut visit: impl FnMut(Row, &[(u8, Slice)]),
) -> gimli::Result<()> {
    let mut instructions = program.header().instructions();
    let (mut state, mut extensions) = (LineRow::new(program.header()), Vec::new());
    while let Some(instruction) = instructions.next_instruction(program.header())? {
        if let LineInstruction::UnknownExtended(code, operands) = &instruction {
            extensions.push((code.0, operands.clone()));
        }
        if state.execute(instruction, &mut program)? {
            let row = Row {
                address: state.address(),
                file: state.file_index() as u32,
                line: state.line().map_or(0, |line| line.get() as u32),
                column: if let ColumnType::Column(column) = state.column() { column.get() as u32 } else { 0 },
                is_statement: state.is_stmt(),
                ends_prologue: state.prologue_end(),
                is_end: false,
            };
            visit(if state.end_sequence() { Row::end(row.address) } else { row }, &extensions);
            extensions.clear();
            state.reset(program.header());
        }
    }
    Ok(())
}

impl Dwarf {
    pub(super) fn files_of(&self, index: usize) -> &Arc<[Arc<Path>]> {
        let read = || {
            let unit = self.skeleton(index)?;
            Some(self.file_names.read(unit.line_program.as_ref()?.header(), |value| unit.attr_string(value).ok()))
        };
        self.units[index].files.get_or_init(|| read().unwrap_or_default())
    }

    pub(super) fn lines_of(&self, index: usize) -> Arc<LineTable> {
        let read = || {
            let program = self.skeleton(index)?.line_program.clone()?;
            let (mut sequences, mut rows, mut count) = (Vec::new(), Vec::new(), 0_usize);
            let result = read_rows(program, |row, _| {
                if count.is_multiple_of(super::ITEMS_BETWEEN_CHECKPOINTS) {
                    checkpoint();
                }
                count += 1;
                rows.push(row);
                if row.is_end {
                    if self.dialect == Dialect::Intel {
                        crate::intel::lines(&mut rows);
                    } else if self.dialect == Dialect::Amd {
                        super::hoisted::unmark(&mut rows);
                    }
                    sequences.extend(Some(std::mem::take(&mut rows)).filter(|rows| self.elf.is_code(rows[0].address)));
                }
            });
            self.elf.warnings.check("line table", result);
            Some(Arc::new(LineTable::new(self.files_of(index).clone(), sequences)))
        };
        self.units[index].lines.get_or_init(|| read().unwrap_or_default()).clone()
    }
}
