//! Cheap answers about compressed debug info, such as a distribution ships for its libraries. Most sessions need
//! nothing from it, and to decompress the C library's takes longer than the rest of a launch.

use std::path::Path;

use memchr::memmem;

use super::{Contents, Module};
use crate::DebugLevel;
use crate::elf::Elf;

/// gcc keeps a name that is shorter than an offset in its entry, and not among the strings.
const LONGEST_INLINE_NAME: usize = 3;

impl Module {
    /// The debug file, while its entries are compressed and nothing has needed them.
    fn unopened(&self) -> Option<&Elf> {
        let Contents::Host(elf, _) = &self.contents else { return None };
        let is_unopened = |file: &&Elf| file.is_compressed(".debug_info") && !file.has_section(".gnu_debugaltlink");
        self.readers.get().is_none().then(|| elf.debug_file()).filter(is_unopened)
    }

    /// False only if none of [`Module::source_files`] has the file name of `file`.
    pub fn may_name_file(&self, file: &Path) -> bool {
        let (Some(elf), Some(name)) = (self.unopened(), file.file_name()) else { return true };
        [".debug_line_str", ".debug_line"].iter().any(|section| mentions(elf, section, name.as_encoded_bytes()))
    }

    /// False only if the debug info names nothing by this identifier.
    pub(super) fn may_describe(&self, identifier: &str) -> bool {
        let Some(elf) = self.unopened().filter(|elf| !elf.has_section(".debug_addr")) else { return true };
        identifier.len() <= LONGEST_INLINE_NAME
            || ['\0', '<', ' '].iter().any(|end| mentions(elf, ".debug_str", format!("{identifier}{end}").as_bytes()))
    }

    pub fn debug_level(&self) -> DebugLevel {
        // Only variables have location lists.
        if self.unopened().is_some_and(|elf| elf.has_section(".debug_loclists") || elf.has_section(".debug_loc")) {
            return DebugLevel::Full;
        }
        self.code().map_or(DebugLevel::None, |code| code.level())
    }
}

fn mentions(elf: &Elf, section: &str, text: &[u8]) -> bool {
    memmem::find(&elf.section(section), text).is_some()
}
