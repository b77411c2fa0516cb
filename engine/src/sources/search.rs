//! Lists the files among which a source is looked for.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::path::PathBuf;

/// A folder may be a home or the root, so the search is bounded.
const MAX_SUBFOLDERS: usize = 256;
const MAX_FOLDER_ENTRIES: usize = 2000;

/// The files in these folders and below them, the nearest first. It enters no hidden folder and no link to a folder.
pub fn files_below(folders: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut waiting = VecDeque::from_iter(folders);
    let mut known: HashSet<_> = waiting.iter().cloned().collect();
    let (limit, mut files) = (known.len() + MAX_SUBFOLDERS, Vec::new());
    while let Some(folder) = waiting.pop_front() {
        let mut entries: Vec<_> =
            fs::read_dir(folder).into_iter().flatten().take(MAX_FOLDER_ENTRIES).flatten().collect();
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.push(entry.path());
            } else if !is_hidden && known.len() < limit && known.insert(entry.path()) {
                waiting.push_back(entry.path());
            }
        }
    }
    files
}
