//! The ELF images in a process.
//!
//! The loader's rendezvous function says when to look, and the kernel's mappings say what is there. Unlike the
//! loader's own lists, they cover every `dlmopen` namespace, give absolute paths, and cannot be overwritten by the
//! program.

use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use lanescope_target::{Event, Image, ImageData, ModuleId};
use object::elf::{FileHeader64, PF_W, PF_X, PT_LOAD};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol, ReadCache, ReadRef};

use crate::maps::{Mapping, is_executable, mappings};
use crate::memory::{Memory, PAGE_SIZE};

/// Both glibc and musl call this before a new library's constructors run, and after one is unmapped.
const RENDEZVOUS: &[u8] = b"_dl_debug_state";
const VDSO: &str = "[vdso]";
const DELETED: &str = " (deleted)";

pub struct Module {
    id: ModuleId,
    inode: u64,
    /// Whether the engine was told of it.
    announced: bool,
    pub layout: Layout,
}

pub struct Layout {
    bias: u64,
    pub extent: Range<u64>,
    pub code: Range<u64>,
    /// The rest of the last page of code, which is executable and which the program never uses.
    pub slack: Range<u64>,
}

#[derive(Default)]
pub struct Modules {
    loaded: Vec<Module>,
    last_id: u64,
}

#[derive(Default)]
pub struct Changes {
    pub events: Vec<Event>,
    pub unmapped: Vec<Range<u64>>,
}

impl Modules {
    pub fn at(&self, address: u64) -> Option<&Module> {
        self.loaded.iter().find(|module| module.layout.extent.contains(&address))
    }

    pub fn unload_all(&mut self) -> impl Iterator<Item = Event> {
        self.loaded.drain(..).filter(|module| module.announced).map(|module| Event::ModuleUnloaded(module.id))
    }

    pub fn scan(&mut self, memory: &Memory) -> Changes {
        let mut changes = Changes::default();
        // A dying process has no mappings.
        let Some(mappings) = mappings(memory.thread).ok().filter(|all| !all.is_empty()) else { return changes };
        let is_mapped = |module: &Module| {
            mappings
                .iter()
                .any(|mapping| mapping.inode == module.inode && mapping.range.start == module.layout.extent.start)
        };
        for module in self.loaded.extract_if(.., |module| !is_mapped(module)) {
            changes.events.extend(module.announced.then_some(Event::ModuleUnloaded(module.id)));
            changes.unmapped.push(module.layout.extent);
        }

        let mut images = Vec::new();
        for (index, first) in mappings.iter().enumerate() {
            let starts_a_file = first.offset == 0 && (first.inode != 0 || first.path == Path::new(VDSO));
            let mut same_file = mappings[index..].iter().take_while(|mapping| mapping.inode == first.inode);
            if !starts_a_file || !same_file.any(|mapping| mapping.executable) || self.at(first.range.start).is_some() {
                continue;
            }
            // The program may also have mapped the file as data.
            let layout = Layout::read(memory, first).filter(|layout| is_executable(&mappings, layout.code.start));
            let Some(layout) = layout else { continue };
            self.last_id += 1;
            let id = ModuleId(self.last_id);
            let name =
                first.path.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(DELETED).to_owned();
            let data = image_data(memory, first);
            let base = layout.bias;
            self.loaded.push(Module { id, inode: first.inode, announced: data.is_some(), layout });
            match data {
                Some(data) => images.push(Image { id, name, base, data, sources: Vec::new() }),
                None => changes.events.push(Event::Notice(format!(
                    "{name} was deleted or replaced after the program loaded it, so it has no symbols; restart the \
                     program to debug it"
                ))),
            }
        }
        changes.events.extend((!images.is_empty()).then_some(Event::ModulesLoaded(images)));
        changes
    }

    /// The module that holds the address under `key` in the process's auxiliary vector.
    fn named_by(&self, memory: &Memory, key: u64) -> Option<&Module> {
        let vector = std::fs::read(format!("/proc/{}/auxv", memory.thread)).ok()?;
        let words: Vec<u64> = vector.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        self.at(words.chunks_exact(2).find(|pair| pair[0] == key)?[1])
    }

    pub fn put_program_first(&self, memory: &Memory, images: &mut [Image]) {
        let program = self.named_by(memory, libc::AT_ENTRY).map(|module| module.id);
        images.sort_by_key(|image| Some(image.id) != program);
    }

    /// The address of the rendezvous function, which is in the loader, or in the program if that has no loader.
    pub fn rendezvous(&self, memory: &Memory, images: &[Image]) -> Option<u64> {
        let module = self.named_by(memory, libc::AT_BASE).or_else(|| self.named_by(memory, libc::AT_ENTRY))?;
        let address = match &images.iter().find(|image| image.id == module.id)?.data {
            ImageData::ElfFile(path) => find_rendezvous(&ReadCache::new(File::open(path).ok()?)),
            ImageData::Elf(bytes) | ImageData::Spirv(bytes) => find_rendezvous(&**bytes),
        };
        Some(address?.wrapping_add(module.layout.bias))
    }
}

fn find_rendezvous<'data>(data: impl ReadRef<'data>) -> Option<u64> {
    let elf = ElfFile64::<LE, _>::parse(data).ok()?;
    let mut symbols = elf.dynamic_symbols().chain(elf.symbols());
    symbols
        .find(|symbol| symbol.is_definition() && symbol.name_bytes() == Ok(RENDEZVOUS))
        .map(|symbol| symbol.address())
}

impl Layout {
    /// From the program headers in `first`, the mapping of the start of the file.
    fn read(memory: &Memory, first: &Mapping) -> Option<Self> {
        let mut page = vec![0; PAGE_SIZE as usize];
        memory.read(first.range.start, &mut page).ok()?;
        let headers = FileHeader64::<LE>::parse(&*page).ok()?.program_headers(LE, &*page).ok()?;
        let loads: Vec<_> = headers.iter().filter(|header| header.p_type(LE) == PT_LOAD).collect();
        let bias = first.range.start.wrapping_sub(loads.first()?.p_vaddr(LE) & !(PAGE_SIZE - 1));
        let range = |header: &&object::elf::ProgramHeader64<LE>| {
            let start = header.p_vaddr(LE).wrapping_add(bias);
            start..start.saturating_add(header.p_memsz(LE))
        };
        let text =
            loads.iter().filter(|header| header.p_flags(LE).contains(PF_X)).max_by_key(|header| header.p_memsz(LE))?;
        let code = range(text);
        let page_end = code.end.checked_next_multiple_of(PAGE_SIZE)?;
        let is_free = first.inode != 0
            && !text.p_flags(LE).contains(PF_W)
            && loads.iter().all(|header| !(code.end..page_end).contains(&range(header).start));
        let slack = code.end..if is_free { page_end } else { code.end };
        Some(Self { bias, extent: first.range.start..loads.iter().map(|header| range(header).end).max()?, code, slack })
    }
}

fn image_data(memory: &Memory, first: &Mapping) -> Option<ImageData> {
    let (thread, Range { start, end }) = (memory.thread, first.range.clone());
    if first.inode == 0 {
        let mut bytes = vec![0; (end - start) as usize];
        memory.read(start, &mut bytes).ok()?;
        return Some(ImageData::Elf(bytes.into()));
    }
    let is_that_file = |path: &PathBuf| path.metadata().is_ok_and(|metadata| metadata.ino() == first.inode);
    if !first.path.as_os_str().as_bytes().ends_with(DELETED.as_bytes()) {
        // A process in a container has its own root. Overlay file systems may report other inodes than the mappings.
        let inside = Path::new(&format!("/proc/{thread}/root")).join(first.path.strip_prefix("/").ok()?);
        let identity = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
        let is_elsewhere = identity(&inside).is_some_and(|theirs| identity(&first.path) != Some(theirs));
        return Some(ImageData::ElfFile(if is_elsewhere { inside } else { first.path.clone() }));
    }
    let links = [format!("/proc/{thread}/exe"), format!("/proc/{thread}/map_files/{start:x}-{end:x}")];
    let descriptors = std::fs::read_dir(format!("/proc/{thread}/fd")).into_iter().flatten().flatten();
    let mut candidates = links.into_iter().map(PathBuf::from).chain(descriptors.map(|entry| entry.path()));
    let link =
        candidates.find(|link| link.read_link().is_ok_and(|target| target == first.path) && is_that_file(link))?;
    Some(ImageData::Elf(std::fs::read(link).ok()?.into()))
}
