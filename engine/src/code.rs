//! Tells the user's own code from that of compilers and runtimes.

use std::path::Path;
use std::sync::Arc;

use lanescope_symbols::{Module, SourceFrame};
use lanescope_target::Pc;

/// In rising order of interest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    /// It has no source lines.
    Bare,
    /// A runtime's header or library, or a wrapper that the compiler made.
    Runtime,
    User,
}

const RUNTIME_FOLDERS: &[&str] = &[
    "/opt/rocm",
    "/lib/llvm",
    "/usr/include/",
    "/include/c++/",
    "/include/sycl/",
    "/include/syclcompat/",
    "/include/CL/",
    "/include/hip/",
    "/include/crt/",
    "/lib/clang/",
    "/lib/gcc/",
    "/libdevice/",
    "/targets/x86_64-linux/include/",
];
const RUNTIME_NAMES: [&str; 9] =
    ["sycl::", "std::", "__gnu_cxx::", "__spirv", "__kmp", "__devicelib", "__itt_", "__nv_", "__cuda"];

/// Some of these are shipped with debug info.
const RUNTIME_LIBRARIES: [&str; 6] = ["libomptarget", "libiomp", "libsycl", "libur_", "libOpenCL", "libamdhip64"];

pub(crate) fn classify(module: &Module, frame: &SourceFrame) -> Code {
    let Some(location) = &frame.location else {
        return if frame.artificial && plt_target(frame).is_none() { Code::Runtime } else { Code::Bare };
    };
    let is_runtime = frame.artificial
        || RUNTIME_NAMES.iter().any(|prefix| frame.function.starts_with(prefix))
        || is_runtime_file(&location.file)
        || module.path().is_some_and(is_system_library)
        || RUNTIME_LIBRARIES.iter().any(|prefix| module.name().starts_with(prefix));
    if is_runtime { Code::Runtime } else { Code::User }
}

pub(crate) fn is_runtime_file(file: &Path) -> bool {
    let file = file.to_string_lossy();
    RUNTIME_FOLDERS.iter().any(|folder| file.contains(folder))
}

fn is_system_library(path: &Path) -> bool {
    ["/lib", "/lib64", "/usr/lib", "/usr/lib64"].iter().any(|folder| path.starts_with(folder))
}

/// The function that a linker's stub leads to.
pub(crate) fn plt_target(frame: &SourceFrame) -> Option<&str> {
    frame.function.strip_suffix("@plt")
}

pub(crate) fn module_at(modules: &[Arc<Module>], pc: Pc) -> Option<&Arc<Module>> {
    modules.iter().find(|module| module.contains(pc))
}

/// The frames at some addresses, innermost first, each with its kind.
pub(crate) fn frames_at(
    modules: &[Arc<Module>],
    pcs: impl IntoIterator<Item = Pc>,
) -> impl Iterator<Item = (SourceFrame, Code)> {
    pcs.into_iter().filter_map(|pc| Some((module_at(modules, pc)?, pc))).flat_map(|(module, pc)| {
        module.frames_at(pc).into_iter().map(|frame| {
            let code = classify(module, &frame);
            (frame, code)
        })
    })
}

/// An address inside the call that returns to `pc`.
pub(crate) fn call_site(pc: Pc) -> Pc {
    Pc(pc.0.wrapping_sub(1))
}
