//! A file that is being written. Part of a dump, an array or a table would pass for all of it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

static ALL: Mutex<Vec<Arc<PathBuf>>> = Mutex::new(Vec::new());

fn all() -> MutexGuard<'static, Vec<Arc<PathBuf>>> {
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The file is removed when this is dropped, unless it was kept.
pub struct Unfinished(Arc<PathBuf>);

impl Unfinished {
    pub fn create(path: &Path) -> io::Result<(File, Self)> {
        Ok((File::create(path)?, Self::at(path)))
    }

    /// For a file that somebody else writes.
    pub fn at(path: &Path) -> Self {
        let path = Arc::new(path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        all().push(path.clone());
        Self(path)
    }

    pub fn keep(self) {
        self.unlist();
    }

    /// For a process that ends while some thread is still writing.
    pub fn remove_all() {
        std::mem::take(&mut *all()).iter().for_each(|path| drop(std::fs::remove_file(&**path)));
    }

    /// Returns whether it was listed.
    fn unlist(&self) -> bool {
        all().extract_if(.., |path| Arc::ptr_eq(path, &self.0)).count() > 0
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if self.unlist() {
            std::fs::remove_file(&*self.0).ok();
        }
    }
}
