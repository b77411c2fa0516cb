//! The ELF images in a process.
//!
//! The loader's rendezvous function says when to look, and the kernel's mappings say what is there. Unlike the
//! loader's own lists, they cover every `dlmopen` namespace, give absolute paths, and cannot be overwritten by the
//! program.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use lanescope_target::{Event, Image, ImageData, ModuleId};

use crate::elf::{Layout, auxiliary_value, find_symbols};
use crate::jit::{self, Change, JitObjects};
use crate::maps::{Mapping, is_executable, mappings};
use crate::memory::{Memory, PAGE_SIZE};
use crate::os::map_file;

/// Both glibc and musl call this before a new library's constructors run, and after one is unmapped.
const RENDEZVOUS: &[u8] = b"_dl_debug_state";
pub const VDSO: &str = "[vdso]";
pub const DELETED: &str = " (deleted)";

pub struct Module {
    id: ModuleId,
    inode: u64,
    /// Whether the engine was told of it.
    announced: bool,
    pub layout: Layout,
}

#[derive(Default)]
pub struct Modules {
    loaded: Vec<Module>,
    compiled: JitObjects,
    last_id: u64,
    /// Of the module with the rendezvous function, which is never unloaded.
    loader_slack: Range<u64>,
}

#[derive(Default)]
pub struct Changes {
    pub events: Vec<Event>,
    pub unmapped: Vec<Range<u64>>,
    /// Functions to trap from now on.
    pub hooks: Vec<(u64, Hook)>,
}

pub enum Hook {
    Loader,
    Jit { descriptor: u64 },
}

impl Modules {
    pub fn at(&self, address: u64) -> Option<&Module> {
        self.loaded.iter().find(|module| module.layout.extent.contains(&address))
    }

    pub fn unload_all(&mut self) -> impl Iterator<Item = Event> {
        let files = self.loaded.drain(..).filter(|module| module.announced).map(|module| module.id);
        files.chain(self.compiled.0.drain().map(|(_, object)| object.id)).map(Event::ModuleUnloaded)
    }

    /// Where a copy of the instruction at `address` may go, best first.
    pub fn slacks_for(&self, address: u64) -> impl Iterator<Item = Range<u64>> {
        // The kernel's own image keeps more behind its code.
        let own = self.at(address).filter(|module| module.inode != 0).map(|module| module.layout.slack.clone());
        own.into_iter().chain([self.loader_slack.clone()])
    }

    fn next_id(&mut self) -> ModuleId {
        self.last_id += 1;
        ModuleId(self.last_id)
    }

    /// A new program's own image comes first.
    pub fn scan(&mut self, memory: &Memory) -> Changes {
        let (mut changes, is_new_program) = (Changes::default(), self.loaded.is_empty());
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
            let mut page = vec![0; PAGE_SIZE as usize];
            memory.read_some(first.range.start, &mut page);
            let layout =
                Layout::parse(&page, first.range.start).filter(|layout| is_executable(&mappings, layout.code.start));
            let Some(layout) = layout else { continue };
            let id = self.next_id();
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
        if is_new_program {
            let program = self.entry(memory).and_then(|entry| self.at(entry)).map(|module| module.id);
            images.sort_by_key(|image| Some(image.id) != program);
        }
        changes.hooks = images.iter().flat_map(|image| hooks(image, is_new_program)).collect();
        for (address, hook) in &changes.hooks {
            match hook {
                Hook::Loader => {
                    self.loader_slack = self.at(*address).map_or(0..0, |module| module.layout.slack.clone())
                }
                Hook::Jit { descriptor } => {
                    images.extend(
                        jit::entries(memory, *descriptor)
                            .into_iter()
                            .filter_map(|entry| self.add_compiled(memory, entry)),
                    );
                }
            }
        }
        changes.events.extend((!images.is_empty()).then_some(Event::ModulesLoaded(images)));
        changes
    }

    fn add_compiled(&mut self, memory: &Memory, entry: u64) -> Option<Image> {
        let id = self.next_id();
        self.compiled.add(memory, entry, id)
    }

    /// For a call of a JIT compiler's hook.
    pub fn scan_compiled(&mut self, memory: &Memory, descriptor: u64) -> Changes {
        let mut changes = Changes::default();
        match jit::latest_change(memory, descriptor) {
            Some(Change::Added(entry)) => {
                changes.events.extend(self.add_compiled(memory, entry).map(|image| Event::ModulesLoaded(vec![image])));
            }
            Some(Change::Removed(entry)) => {
                if let Some(object) = self.compiled.0.remove(&entry) {
                    changes.events.push(Event::ModuleUnloaded(object.id));
                    changes.unmapped = object.code;
                }
            }
            None => {}
        }
        changes
    }

    /// The program's entry point.
    pub fn entry(&self, memory: &Memory) -> Option<u64> {
        auxiliary_value(&std::fs::read(format!("/proc/{}/auxv", memory.thread)).ok()?, libc::AT_ENTRY)
    }
}

/// The rendezvous function is in the loader, or in a static program unless that is stripped.
fn hooks(image: &Image, may_be_loader: bool) -> impl Iterator<Item = (u64, Hook)> + use<> {
    let names = [RENDEZVOUS, jit::HOOK, jit::DESCRIPTOR];
    let found = match &image.data {
        ImageData::ElfFile(path) => map_file(path).map_or([None; 3], |file| find_symbols(&file, names)),
        ImageData::Elf(bytes) | ImageData::Spirv(bytes) => find_symbols(bytes, names),
    };
    let [rendezvous, hook, descriptor] = found.map(|address| Some(address?.wrapping_add(image.base)));
    let loader = rendezvous.filter(|_| may_be_loader).map(|address| (address, Hook::Loader));
    loader.into_iter().chain(hook.zip(descriptor).map(|(address, descriptor)| (address, Hook::Jit { descriptor })))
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
