//! Debugging kernels that PoCL runs on the CPU.

use lanescope_symbols::Module;
use lanescope_target::SourceText;

/// With these, PoCL builds kernels with debug info, and keeps the copy of the source that it names.
pub const POCL_SETTINGS: [(&str, &str); 2] =
    [("POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES", "1"), ("POCL_EXTRA_BUILD_FLAGS", "-g -cl-opt-disable")];

/// The source of a kernel that PoCL has built for the CPU. As a text, it can be matched with the user's file.
pub fn pocl_sources(module: &Module) -> Vec<SourceText> {
    let folder = module.path().and_then(|path| path.parent()?.file_name()?.to_str());
    let files = if folder.is_some_and(|folder| folder.contains("-goffs") || folder == "0-0-0") {
        module.source_files()
    } else {
        &[]
    };
    let is_copy = |name: &str| name.starts_with("tempfile_") && name.ends_with(".cl");
    let copies = files.iter().filter(|file| file.file_name().and_then(|name| name.to_str()).is_some_and(is_copy));
    copies
        .filter_map(|file| Some(SourceText { path: file.to_path_buf(), text: crate::sources::read(file)?.into() }))
        .collect()
}
