//! The memory and modules of a dumped process.
//!
//! A core file leaves out code and constants. They are read from the modules' files, but only from a file that is the
//! one that ran: any other would give wrong values.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use lanescope_target::{Event, Image, ImageData, ModuleId, Unavailable};
use memmap2::Mmap;
use object::LittleEndian as LE;
use object::elf::{PF_X, PT_LOAD, ProgramHeader64};
use object::read::elf::ProgramHeader;

use super::notes::{MappedFile, Notes};
use crate::elf::{Layout, auxiliary_value, build_id, program_headers};
use crate::memory::PAGE_SIZE;
use crate::modules::{DELETED, VDSO};
use crate::os::map_file;

struct Piece {
    end: u64,
    file: Arc<Mmap>,
    offset: u64,
}

/// Pieces by their start.
#[derive(Default)]
struct Pieces(BTreeMap<u64, Piece>);

impl Pieces {
    /// From `address` to the end of its piece, or of its file. `None` if no piece covers it.
    fn at(&self, address: u64) -> Option<&[u8]> {
        let (start, piece) = self.0.range(..=address).next_back().filter(|(_, piece)| address < piece.end)?;
        let rest = piece.file.get(piece.offset.saturating_add(address - start) as usize..).unwrap_or_default();
        Some(&rest[..rest.len().min((piece.end - address) as usize)])
    }
}

#[derive(Default)]
pub struct Space {
    dumped: Pieces,
    from_files: Pieces,
}

impl Space {
    /// Also gives the events that announce the modules, and the notices about what is missing.
    pub fn new(
        core: &Arc<Mmap>,
        headers: &[ProgramHeader64<LE>],
        notes: &Notes,
        program: Option<&Path>,
    ) -> (Self, Vec<Event>) {
        let (mut space, mut notices, mut images) = (Self::default(), Vec::new(), Vec::new());
        let loads: Vec<_> = headers.iter().filter(|header| header.p_type(LE) == PT_LOAD).collect();
        for load in loads.iter().filter(|load| load.p_filesz(LE) > 0) {
            let (start, offset) = (load.p_vaddr(LE), load.p_offset(LE));
            space
                .dumped
                .0
                .insert(start, Piece { end: start.saturating_add(load.p_filesz(LE)), file: Arc::clone(core), offset });
        }
        let full_size = loads.iter().map(|load| load.p_offset(LE).saturating_add(load.p_filesz(LE))).max().unwrap_or(0);
        if full_size > core.len() as u64 {
            notices.push(format!(
                "The core file is cut short, at {} of {full_size} bytes, so some memory is missing. Raise `ulimit -c` or free disk space.",
                core.len()
            ));
        }

        let entry = auxiliary_value(&notes.auxiliary, libc::AT_ENTRY).unwrap_or(0);
        let program_was = notes.files.iter().find(|file| file.range.contains(&entry)).map(|file| &file.path);
        let is_data = |address: u64| {
            let covers = |load: &&&ProgramHeader64<LE>| address.wrapping_sub(load.p_vaddr(LE)) < load.p_memsz(LE);
            loads.iter().find(covers).is_some_and(|load| !load.p_flags(LE).contains(PF_X))
        };
        let mut covered = 0..0;
        for first in notes.files.iter().filter(|file| file.offset == 0) {
            let is_program = Some(&first.path) == program_was;
            let recorded = first.path.to_str().map_or(&*first.path, |text| Path::new(text.trim_end_matches(DELETED)));
            let path = program.filter(|_| is_program).unwrap_or(recorded);
            let (dumped, file) = (space.dumped.at(first.range.start).filter(|bytes| !bytes.is_empty()), map_file(path));
            let head = dumped.or(file.as_deref().ok()).unwrap_or_default();
            let head = &head[..head.len().min(PAGE_SIZE as usize)];
            let layout = Layout::parse(head, first.range.start).filter(|layout| !is_data(layout.code.start));
            let Some(layout) = layout.filter(|_| !covered.contains(&first.range.start)) else { continue };
            covered = layout.extent.clone();
            let remedy =
                if is_program { "Set `program` to the build that ran" } else { "Put the build that ran in its place" };
            let problem = match &file {
                Ok(file) if is_same_build(head, file) => None,
                Ok(_) => Some("does not match the core file".to_owned()),
                Err(error) => Some(format!("cannot be read ({error})")),
            };
            notices.extend(problem.as_ref().map(|problem| {
                format!("{} {problem}, so its symbols and code are not shown. {remedy}.", path.display())
            }));
            let (Ok(file), None) = (file, problem) else { continue };
            let own =
                notes.files.iter().filter(|other| other.path == first.path && covered.contains(&other.range.start));
            space.add_file(&Arc::new(file), own);
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            images.insert(
                if is_program { 0 } else { images.len() },
                (name, layout.bias, ImageData::ElfFile(path.into())),
            );
        }
        images.extend(auxiliary_value(&notes.auxiliary, libc::AT_SYSINFO_EHDR).and_then(|start| {
            let bytes = space.dumped.at(start)?;
            Some((VDSO.to_owned(), Layout::parse(bytes, start)?.bias, ImageData::Elf(bytes.into())))
        }));

        let image = |((name, base, data), id)| Image { id: ModuleId(id), name, base, data, sources: Vec::new() };
        let loaded = Event::ModulesLoaded(images.into_iter().zip(1..).map(image).collect());
        (space, std::iter::once(loaded).chain(notices.into_iter().map(Event::Notice)).collect())
    }

    fn add_file<'a>(&mut self, file: &Arc<Mmap>, mappings: impl Iterator<Item = &'a MappedFile>) {
        for MappedFile { range, offset, .. } in mappings {
            self.from_files.0.insert(range.start, Piece { end: range.end, file: Arc::clone(file), offset: *offset });
        }
    }

    /// The bytes from `address` to the end of its mapping, as far as they are known.
    pub fn at(&self, address: u64) -> &[u8] {
        self.dumped.at(address).or_else(|| self.from_files.at(address)).unwrap_or_default()
    }

    /// Returns how many bytes there were.
    pub fn read_some(&self, address: u64, bytes: &mut [u8]) -> usize {
        let mut done = 0;
        while done < bytes.len() {
            let known = self.at(address.wrapping_add(done as u64));
            let count = known.len().min(bytes.len() - done);
            if count == 0 {
                break;
            }
            bytes[done..done + count].copy_from_slice(&known[..count]);
            done += count;
        }
        done
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Unavailable> {
        crate::memory::whole(address, self.read_some(address, bytes), bytes.len())
    }
}

/// Stripping changes a file's first page, but neither its build id nor its program headers.
fn is_same_build(head: &[u8], file: &[u8]) -> bool {
    match build_id(head) {
        Some(id) => build_id(file) == Some(id),
        None => program_headers(head).map(object::bytes_of_slice) == program_headers(file).map(object::bytes_of_slice),
    }
}
