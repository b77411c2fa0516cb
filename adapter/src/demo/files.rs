//! The demo project's files, and writing them without harm to the user's own.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::init::{self, Editor};
use crate::print::say;

pub const HOST_SOURCE: &str = "demo.c";
pub const KERNEL_SOURCE: &str = "transform.cl";
pub const PROGRAM: &str = "demo";

pub const KERNEL_MODULE: &[u8] = include_bytes!("project/transform.spv");
const KERNEL_TEXT: &str = include_str!("project/transform.cl");

/// What the tour runs. It would be wrong about any other text.
const SOURCES: [(&str, &[u8]); 3] = [
    (HOST_SOURCE, include_bytes!("project/demo.c")),
    (KERNEL_SOURCE, KERNEL_TEXT.as_bytes()),
    ("transform.spv", KERNEL_MODULE),
];

pub fn line_in_odd_branch() -> usize {
    KERNEL_TEXT.lines().take_while(|line| !line.ends_with("// odd elements")).count() + 1
}

/// Returns the folder's real path. If a source would have to be replaced, nothing is written.
pub fn write(folder: &Path) -> Result<PathBuf, String> {
    let cannot_write = |path: &Path, error| format!("cannot write {}: {error}; name another folder", path.display());
    let real = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
    let folder = real.map_err(|error| cannot_write(folder, error))?;
    if let Some(name) = obstacle(&folder) {
        return Err(format!(
            "{} is not the demo's own file, and was left as it is; move it away, or name another folder",
            folder.join(name).display()
        ));
    }
    let neovim = init::configuration(Editor::Nvim)?;
    let extras: [(&str, &[u8]); 4] = [
        ("README.md", include_bytes!("project/README.md")),
        ("build-kernel.sh", include_bytes!("project/build-kernel.sh")),
        (".vscode/launch.json", include_bytes!("project/launch.json")),
        (".nvim.lua", neovim.as_bytes()),
    ];
    for (name, content) in SOURCES.into_iter().chain(extras) {
        let path = folder.join(name);
        if !exists(&path) {
            create(&path, content).map_err(|error| cannot_write(&path, error))?;
        } else if !holds(&path, content) {
            say!("Kept {}, which differs from the demo's.", path.display());
        }
    }
    Ok(folder)
}

fn obstacle(folder: &Path) -> Option<&'static str> {
    let differs = |(name, content): &(&str, &[u8])| exists(&folder.join(name)) && !holds(&folder.join(name), content);
    // Beside our own source, a program of that name was built from it.
    let foreign_program = exists(&folder.join(PROGRAM)) && !exists(&folder.join(HOST_SOURCE));
    SOURCES.into_iter().find(differs).map(|(name, _)| name).or(foreign_program.then_some(PROGRAM))
}

/// A dangling link counts.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn holds(path: &Path, content: &[u8]) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.len() == content.len() as u64)
        && std::fs::read(path).is_ok_and(|bytes| bytes == content)
}

fn create(path: &Path, content: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::File::create_new(path)?.write_all(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_embedded_module_is_what_the_kernel_source_compiles_to() {
        let scratch = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
        let folder = write(scratch.path()).unwrap();
        let module = folder.join("transform.spv");
        std::fs::remove_file(&module).unwrap();
        assert!(std::process::Command::new("sh").arg(folder.join("build-kernel.sh")).status().unwrap().success());
        assert!(holds(&module, KERNEL_MODULE), "transform.spv is stale: run build-kernel.sh in src/demo/project");
    }
}
