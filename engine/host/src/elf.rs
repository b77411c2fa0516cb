//! What the first page of a mapped ELF file tells, in a live process or a core file.

use std::ops::Range;

use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID, PF_W, PF_X, PT_LOAD, ProgramHeader64};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol};

use crate::memory::PAGE_SIZE;

pub struct Layout {
    pub bias: u64,
    pub extent: Range<u64>,
    pub code: Range<u64>,
    /// The rest of the last page of code, which is executable and which the program never uses.
    pub slack: Range<u64>,
}

pub fn program_headers(file: &[u8]) -> Option<&[ProgramHeader64<LE>]> {
    FileHeader64::<LE>::parse(file).ok()?.program_headers(LE, file).ok()
}

impl Layout {
    /// `page` is mapped at `start`.
    pub fn parse(page: &[u8], start: u64) -> Option<Self> {
        let loads: Vec<_> = program_headers(page)?.iter().filter(|header| header.p_type(LE) == PT_LOAD).collect();
        let bias = start.wrapping_sub(loads.first()?.p_vaddr(LE) & !(PAGE_SIZE - 1));
        let range = |header: &ProgramHeader64<LE>| {
            let start = header.p_vaddr(LE).wrapping_add(bias);
            start..start.saturating_add(header.p_memsz(LE))
        };
        let texts = loads.iter().filter(|header| header.p_flags(LE).contains(PF_X));
        let text = texts.max_by_key(|header| header.p_memsz(LE))?;
        let code = range(text);
        let page_end = code.end.checked_next_multiple_of(PAGE_SIZE)?;
        let is_free = !text.p_flags(LE).contains(PF_W)
            && loads.iter().all(|header| !(code.end..page_end).contains(&range(header).start));
        let slack = code.end..if is_free { page_end } else { code.end };
        Some(Self { bias, extent: start..loads.iter().map(|header| range(header).end).max()?, code, slack })
    }
}

/// Linkers put it in the first page, so that core files hold it.
pub fn build_id(file: &[u8]) -> Option<&[u8]> {
    let notes = program_headers(file)?.iter().filter_map(|header| header.notes(LE, file).ok()?).flatten();
    let mut notes = notes.map_while(Result::ok);
    notes.find(|note| note.name() == ELF_NOTE_GNU && note.n_type(LE) == NT_GNU_BUILD_ID).map(|note| note.desc())
}

/// The file's own addresses of these symbols, local ones included.
pub fn find_symbols<const N: usize>(file: &[u8], names: [&[u8]; N]) -> [Option<u64>; N] {
    let mut found = [None; N];
    let Ok(elf) = ElfFile64::<LE>::parse(file) else { return found };
    for symbol in elf.dynamic_symbols().chain(elf.symbols()).filter(ObjectSymbol::is_definition) {
        if let Some(index) = symbol.name_bytes().ok().and_then(|name| names.iter().position(|wanted| *wanted == name)) {
            found[index] = Some(symbol.address());
        }
    }
    found
}

pub fn auxiliary_value(vector: &[u8], key: u64) -> Option<u64> {
    let mut pairs = vector.as_chunks().0.chunks_exact(2);
    pairs.find(|pair| u64::from_le_bytes(pair[0]) == key).map(|pair| u64::from_le_bytes(pair[1]))
}
