//! Why an image cannot be loaded, and what was wrong with one that could.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::PathBuf;

use parking_lot::Mutex;

/// One fault in a table tends to repeat in every unit.
const MAX_WARNINGS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}; its code will have no names or lines", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{name} is damaged or is not a 64-bit little-endian ELF image ({cause}); rebuild or reinstall it")]
    Elf { name: String, cause: object::Error },
    #[error("{name}: {cause}; rebuild it")]
    Spirv { name: String, cause: lanescope_spirv::Error },
}

/// Debug info is read on demand, so its faults come to light at any time. Each is told once.
pub(crate) struct Warnings {
    module: String,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    seen: HashSet<String>,
    untold: Vec<String>,
}

impl Warnings {
    pub fn new(module: &str) -> Self {
        Self { module: module.to_owned(), log: Mutex::default() }
    }

    pub fn add(&self, message: impl Display) {
        let message = format!("{}: {message}", self.module);
        let mut log = self.log.lock();
        if log.seen.len() < MAX_WARNINGS && log.seen.insert(message.clone()) {
            log.untold.push(message);
        }
    }

    /// `part` names what was being read, such as "line table".
    pub fn check<T>(&self, part: &str, result: Result<T, impl Display>) -> Option<T> {
        let warn = |cause| self.add(format_args!("its {part} is damaged ({cause}) and is partly ignored; rebuild it"));
        result.map_err(warn).ok()
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.log.lock().untold)
    }
}
