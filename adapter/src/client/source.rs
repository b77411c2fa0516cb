//! Finds source files by what the user typed, and reads their lines.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lanescope_engine::files_below;
use serde_json::json;

use super::Result;
use super::session::Session;
use crate::protocol::{Source, encode};

const MAX_FILE_BYTES: u64 = 64 << 20;

pub fn file_name(source: &Source) -> &str {
    source.name.as_deref().or_else(|| source.path.as_deref()?.rsplit('/').next()).unwrap_or("?")
}

/// A file here, else the one loaded source whose path ends so. A kernel's source is loaded only when the program builds
/// it, so it is then sought among the program's `arguments`, beside the host's sources, and at last below this folder.
pub fn find(session: &mut Session, name: &str, arguments: &[&str]) -> Result<Source> {
    let by_path = |path: &Path| Source { path: Some(path.display().to_string()), ..Source::default() };
    if let Some(path) = std::path::absolute(name).ok().filter(|path| path.is_file()) {
        return Ok(by_path(&path));
    }
    let loaded: Vec<Source> = session.ask_for("sources", "loadedSources", json!({})).unwrap_or_default();
    let path_of = |source: &Source| PathBuf::from(source.path.as_deref().unwrap_or(file_name(source)));
    let mut sources: Vec<_> = loaded.iter().filter(|source| path_of(source).ends_with(name)).cloned().collect();
    if sources.is_empty() {
        let given = arguments.iter().flat_map(std::path::absolute).filter(|path| path.ends_with(name));
        let beside = loaded.iter().filter_map(|source| Some(path_of(source).parent()?.join(name)));
        let places: BTreeSet<_> = given.chain(beside).collect();
        let files: BTreeSet<_> = places.iter().flat_map(|path| path.canonicalize()).collect();
        sources.extend(files.iter().filter(|path| path.is_file()).map(|path| by_path(path)));
    }
    if sources.is_empty() {
        let below = files_below(std::env::current_dir());
        sources.extend(below.iter().filter(|path| path.ends_with(name)).map(|path| by_path(path)));
    }
    if sources.len() > 1 {
        let paths: Vec<_> = sources.iter().take(5).filter_map(|source| source.path.as_deref()).collect();
        return Err(format!("several files are named {name}; give more of the path: {}", paths.join(", ")));
    }
    Ok(sources.pop().unwrap_or_else(|| by_path(Path::new(name))))
}

/// At most `count` lines from the line `first`, each after its number.
pub fn numbered_lines(session: &mut Session, source: &Source, first: usize, count: usize) -> Result<Vec<String>> {
    let text: String = match source.source_reference.filter(|reference| *reference > 0) {
        Some(reference) => {
            session.ask_for("content", "source", json!({"source": encode(source), "sourceReference": reference}))?
        }
        None => read(Path::new(source.path.as_deref().unwrap_or_default()))?,
    };
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines()).skip(first.saturating_sub(1)).take(count);
    let lines: Vec<_> = lines.map(|(number, line): (usize, _)| format!("{number}\t{line}")).collect();
    if lines.is_empty() {
        return Err(format!("{} has only {} lines", file_name(source), text.lines().count()));
    }
    Ok(lines)
}

pub fn read(path: &Path) -> Result<String> {
    let bytes = path.metadata().and_then(|metadata| match metadata.is_file() && metadata.len() <= MAX_FILE_BYTES {
        true => std::fs::read(path),
        false => Err(std::io::Error::other("it is not a plain file of at most 64 MiB")),
    });
    let bytes = bytes.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
