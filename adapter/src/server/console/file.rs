//! A file that a command writes. It is whole, or it is gone.

use std::io::Write;
use std::path::{Path, PathBuf};

use lanescope_engine::target::Unfinished;

use super::{Result, Server};
use crate::server::Refusal;

const CHUNK_BYTES: usize = 1 << 22;

/// Opening a pipe would block, and the server's standard output is the protocol's.
pub fn destination(server: &Server, name: &str) -> Result<PathBuf> {
    let path = crate::config::users_path(name, &server.startup.cwd);
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(cannot_write(&path, "it is not a plain file"));
    }
    Ok(path)
}

fn cannot_write(path: &Path, why: impl std::fmt::Display) -> Refusal {
    format!("cannot write {}: {why}", path.display()).into()
}

/// `fill` is given a function that appends to the file.
pub fn write<T>(
    server: &Server,
    path: &Path,
    fill: impl FnOnce(&dyn Fn(&[u8]) -> Result<()>) -> Result<T>,
) -> Result<T> {
    let (file, unfinished) = Unfinished::create(path).map_err(|error| cannot_write(path, error))?;
    let append = |bytes: &[u8]| {
        bytes.chunks(CHUNK_BYTES).try_for_each(|chunk| {
            server.progress.check()?;
            (&file).write_all(chunk).map_err(|error| cannot_write(path, error))
        })
    };
    fill(&append).inspect(|_| unfinished.keep())
}
