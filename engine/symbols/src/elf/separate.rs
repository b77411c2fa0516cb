//! Finds the files that an image's debug info was moved to.

use std::path::{Path, PathBuf};

use object::Object;

use super::Elf;
use crate::bytes;

const DEBUG_ROOT: &str = "/usr/lib/debug";

impl Elf {
    /// The image itself, unless its debug info is in a separate file.
    pub fn debug_file(&self) -> &Self {
        let find =
            || (!self.has_section(".debug_info")).then(|| self.by_build_id().or_else(|| self.by_debug_link()))?;
        self.separate.get_or_init(|| find().map(Box::new)).as_deref().unwrap_or(self)
    }

    /// The file into which `dwz` moved what several debug files had in common.
    pub fn supplement(&self) -> Option<Self> {
        let file = self.file()?;
        let (name, id) = file.gnu_debugaltlink().ok()??;
        let named = self.folder().unwrap_or_default().join(&*String::from_utf8_lossy(name));
        let mut found = [Some(named), path_of(id)].into_iter().filter_map(|path| self.open(&path?));
        found.find(|found| found.build_id() == Some(id)).or_else(|| {
            self.warnings
                .add("part of its debug info is in a shared file that is missing; reinstall its debug package");
            None
        })
    }

    fn build_id(&self) -> Option<&[u8]> {
        self.file()?.build_id().ok()?
    }

    fn folder(&self) -> Option<PathBuf> {
        Some(self.path.as_ref()?.canonicalize().ok()?.parent()?.to_owned())
    }

    pub fn open(&self, path: &Path) -> Option<Self> {
        let parsed = Self::parse(bytes::map(path).ok()?, Some(path.to_owned()), self.warnings.clone());
        self.warnings.check(&format!("debug file {}", path.display()), parsed)
    }

    fn by_build_id(&self) -> Option<Self> {
        self.open(&path_of(self.build_id()?)?)
    }

    fn by_debug_link(&self) -> Option<Self> {
        let file = self.file()?;
        let (name, checksum) = file.gnu_debuglink().ok()??;
        let (name, folder) = (String::from_utf8_lossy(name), self.folder()?);
        let mirrored = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(&folder));
        let paths = [folder.clone(), folder.join(".debug"), mirrored].map(|folder| folder.join(&*name));
        let is_own = |found: &Self| match self.build_id() {
            Some(id) => found.build_id() == Some(id),
            None => crc32fast::hash(&found.bytes) == checksum,
        };
        let candidates = paths.iter().filter_map(|path| Some((path, self.open(path)?)));
        candidates.filter(|(_, found)| found.has_section(".debug_info")).find_map(|(path, found)| {
            if is_own(&found) {
                return Some(found);
            }
            self.warnings.add(format_args!("{} is from another build and is ignored; make it again", path.display()));
            None
        })
    }
}

fn path_of(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug").into())
}
