//! A text file of every call to the driver and its answer, which the owner of a card can send.

use std::fmt::Arguments;
use std::fs::File;
use std::io::Write;
use std::time::Instant;

use lanescope_target::{Error, Result};

use crate::sys::Status;

const VARIABLE: &str = "LANESCOPE_LEVEL_ZERO_RECORD";

pub struct Recording {
    file: File,
    start: Instant,
}

impl Recording {
    pub fn from_environment() -> Result<Option<Self>> {
        let Some(path) = std::env::var_os(VARIABLE) else { return Ok(None) };
        let file = File::create(&path)
            .map_err(|why| Error::Failed(format!("cannot write {}, which {VARIABLE} names: {why}", path.display())))?;
        Ok(Some(Self { file, start: Instant::now() }))
    }

    /// Each line is written at once, so that a crash in the driver loses none.
    pub fn write(&self, call: &str, status: Status, note: Arguments) {
        let line = format!("{:.6} {call} {status} {note}\n", self.start.elapsed().as_secs_f64());
        (&self.file).write_all(line.as_bytes()).unwrap_or_else(|why| tracing::warn!("cannot record a call: {why}"));
    }
}
