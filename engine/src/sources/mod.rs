//! Between the paths in debug info and the sources that the user sees.

mod search;
mod twin;

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanescope_symbols::{Module, SourceLocation};
use lanescope_target::SourceText;

pub use search::files_below;
use twin::{Alignment, align};

const MAX_SOURCE_BYTES: u64 = 16 << 20;
const KERNEL_EXTENSIONS: [&str; 3] = ["cl", "ocl", "clcpp"];

/// Text that the program compiled from memory. Numbered from 1, and good for the whole session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TextId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    File(PathBuf),
    Text(TextId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePoint {
    pub source: Source,
    /// From 1.
    pub line: u32,
    /// From 1, or 0 if unknown.
    pub column: u32,
}

struct Text {
    compiled: SourceText,
    /// Among the files that the user or the program's arguments name. A program may join several.
    named_twins: OnceCell<Twins>,
    /// Folders are searched only for a line that those lack.
    nearby_twins: OnceCell<Twins>,
}

/// The files in which a text is shown, the likeliest first.
type Twins = Vec<(PathBuf, Alignment)>;

impl Text {
    fn twins_among(&self, files: impl Iterator<Item = PathBuf>) -> Twins {
        files.filter_map(|file| align(&self.compiled.text, &read(&file)?).map(|found| (file, found))).collect()
    }
}

/// A source as one module's debug info names it.
pub(crate) struct Spelling {
    pub path: Arc<Path>,
    alignment: Option<Alignment>,
}

impl Spelling {
    pub fn debug_line(&self, line: u32) -> Option<u32> {
        self.alignment.as_ref().map_or(Some(line), |alignment| alignment.line_in_text(line))
    }

    pub fn user_line(&self, line: u32) -> Option<u32> {
        self.alignment.as_ref().map_or(Some(line), |alignment| alignment.line_in_file(line))
    }
}

#[derive(Default)]
pub struct Sources {
    map: Vec<(PathBuf, PathBuf)>,
    texts: Vec<Text>,
    text_ids: HashMap<PathBuf, TextId>,
    /// The files that the user has named, as they spelled them, by their real paths.
    named: HashMap<PathBuf, PathBuf>,
    /// Files and folders where the program may have read its kernels from.
    haunts: BTreeSet<PathBuf>,
}

impl Sources {
    pub(crate) fn begin_run(&mut self, map: Vec<(PathBuf, PathBuf)>) {
        self.map = map;
        self.haunts.clear();
        self.forget_twins();
    }

    pub(crate) fn look_for_kernels_in(&mut self, places: impl IntoIterator<Item = PathBuf>) {
        self.haunts.extend(places);
    }

    /// Locations in this file are shown under this spelling from now on.
    pub(crate) fn remember(&mut self, file: &Path) {
        if self.named.insert(real(file), file.to_owned()).is_none() {
            self.forget_twins();
        }
    }

    fn forget_twins(&mut self) {
        self.texts.iter_mut().for_each(|text| drop((text.named_twins.take(), text.nearby_twins.take())));
    }

    /// `None` if it is known already.
    pub(crate) fn add_text(&mut self, compiled: &SourceText) -> Option<TextId> {
        if self.text_ids.contains_key(&compiled.path) {
            return None;
        }
        self.texts.push(Text {
            compiled: compiled.clone(),
            named_twins: OnceCell::new(),
            nearby_twins: OnceCell::new(),
        });
        let id = TextId(self.texts.len() as u32);
        self.text_ids.insert(compiled.path.clone(), id);
        Some(id)
    }

    pub(crate) fn has_texts(&self) -> bool {
        !self.texts.is_empty()
    }

    pub fn text(&self, id: TextId) -> Option<&SourceText> {
        self.entry(id).map(|text| &text.compiled)
    }

    pub fn by_path(&self, path: &Path) -> Source {
        self.text_ids.get(path).map_or_else(|| Source::File(path.to_owned()), |id| Source::Text(*id))
    }

    fn entry(&self, id: TextId) -> Option<&Text> {
        self.texts.get((id.0 as usize).checked_sub(1)?)
    }

    pub(crate) fn local_path(&self, path: &Path) -> PathBuf {
        let mapped = self.map.iter().find_map(|(build, local)| Some(local.join(path.strip_prefix(build).ok()?)));
        mapped.unwrap_or_else(|| path.to_owned()).components().collect()
    }

    pub(crate) fn present_file(&self, path: &Path) -> Source {
        if let Some(id) = self.text_ids.get(path) {
            return Source::Text(*id);
        }
        let local = self.local_path(path);
        let may_be_named = self.named.keys().any(|named| named.file_name() == local.file_name());
        let named = if may_be_named { self.named.get(&real(&local)) } else { None };
        Source::File(named.cloned().unwrap_or(local))
    }

    pub(crate) fn present(&self, location: &SourceLocation) -> SourcePoint {
        let point =
            SourcePoint { source: self.present_file(&location.file), line: location.line, column: location.column };
        let in_twin = || {
            let text = self.entry(*self.text_ids.get(&*location.file)?)?;
            let named = text.named_twins.get_or_init(|| text.twins_among(self.named_files()));
            let nearby = || text.nearby_twins.get_or_init(|| text.twins_among(self.nearby_files()));
            let mut twins = named.iter().chain(std::iter::once_with(nearby).flatten());
            let (file, line) = twins.find_map(|(file, lines)| Some((file, lines.line_in_file(location.line)?)))?;
            Some(SourcePoint { source: Source::File(file.clone()), line, column: location.column })
        };
        in_twin().unwrap_or(point)
    }

    fn named_files(&self) -> impl Iterator<Item = PathBuf> {
        let named: BTreeSet<_> = self.named.values().cloned().collect();
        named.into_iter().chain(self.haunts.iter().filter(|place| !place.is_dir()).cloned())
    }

    fn nearby_files(&self) -> impl Iterator<Item = PathBuf> {
        let folders = self.haunts.iter().filter(|place| place.is_dir()).cloned();
        files_below(folders).into_iter().filter(|file| is_kernel_file(file))
    }

    /// Returns a function that finds `source` among a module's files.
    pub(crate) fn matcher<'a>(&'a self, source: &'a Source) -> impl Fn(&Module) -> Vec<Spelling> + 'a {
        let (file, real_path, content) = (self.path(source), OnceCell::new(), OnceCell::new());
        move |module| {
            if !module.may_name_file(file) && !module.may_name_file(real_path.get_or_init(|| real(file))) {
                return Vec::new();
            }
            let spelling = |path: &Arc<Path>| {
                let alignment = match self.by_debug_path(path) {
                    Some(_) if **path == *file => None,
                    Some(text) => Some(align(text, content.get_or_init(|| read(file)).as_ref()?)?),
                    None => {
                        let real_path = real_path.get_or_init(|| real(file));
                        let is_alike = [file, real_path].iter().any(|wanted| wanted.file_name() == path.file_name());
                        (is_alike && real(&self.local_path(path)) == *real_path).then_some(None)?
                    }
                };
                Some(Spelling { path: path.clone(), alignment })
            };
            module.source_files().iter().filter_map(spelling).collect()
        }
    }

    fn by_debug_path(&self, path: &Path) -> Option<&str> {
        Some(&self.text(*self.text_ids.get(path)?)?.text)
    }

    /// A file of the module that has the name of `file` and is not a text.
    pub(crate) fn namesake<'a>(&self, module: &'a Module, file: &Path) -> Option<&'a Arc<Path>> {
        let mut files = module.may_name_file(file).then(|| module.source_files())?.iter();
        files.find(|path| path.file_name() == file.file_name() && self.by_debug_path(path).is_none())
    }

    /// A text's path names no file. It is made from the text, so it is the same in every session.
    pub fn path<'a>(&'a self, source: &'a Source) -> &'a Path {
        match source {
            Source::File(path) => path,
            Source::Text(id) => self.text(*id).map_or(Path::new(""), |text| &text.path),
        }
    }

    pub fn name(&self, source: &Source) -> String {
        self.path(source).file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Such as `kernel.cl:12`.
    pub fn label(&self, point: &SourcePoint) -> String {
        format!("{}:{}", self.name(&point.source), point.line)
    }
}

pub(crate) fn is_kernel_file(file: &Path) -> bool {
    file.extension().is_some_and(|extension| KERNEL_EXTENSIONS.iter().any(|known| extension == *known))
}

fn real(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// Only a plain file is read, since opening a pipe that the program was given would block.
pub(crate) fn read(file: &Path) -> Option<String> {
    fs::metadata(file).ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_SOURCE_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}
