//! The files of a process that is not being traced.

use std::fs::File;
use std::io::Read;

use lanescope_target::{Image, ImageData, ModuleId};
use nix::unistd::Pid;

use crate::elf::Layout;
use crate::maps::{Mapping, mappings};
use crate::memory::PAGE_SIZE;

/// The executable and the libraries that it has now. Their ids mean nothing.
pub fn mapped_images(pid: u32) -> Vec<Image> {
    let image = |Mapping { path, range, .. }| {
        let mut page = Vec::new();
        // Opening a device could block.
        path.is_file().then(|| File::open(&path))?.ok()?.take(PAGE_SIZE).read_to_end(&mut page).ok()?;
        let (base, name) = (Layout::parse(&page, range.start)?.bias, path.file_name()?.to_string_lossy().into_owned());
        Some(Image { id: ModuleId(0), name, base, data: ImageData::ElfFile(path), sources: Vec::new() })
    };
    let all = mappings(Pid::from_raw(pid as i32)).unwrap_or_default();
    all.into_iter().filter(|mapping| mapping.offset == 0 && mapping.inode != 0).filter_map(image).collect()
}
