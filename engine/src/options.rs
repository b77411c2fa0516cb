//! What the user can choose about a session.

use std::path::PathBuf;

use crate::SignalAction;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub gpu: GpuChoice,
    /// The numbers of the GPUs to debug. `None` is all of them.
    pub devices: Option<Vec<u32>>,
    pub simd_width: Option<u8>,
    pub max_resident_waves: Option<u32>,
    /// How many waves a stop shows. 0 is all.
    pub max_gpu_threads: usize,
    pub schedule_seed: u64,
    /// Memory for going backwards.
    pub history_mib: u64,
    /// Whether other threads keep running at a stop.
    pub non_stop: bool,
    /// `None` leaves it to the session.
    pub trace_api: Option<bool>,
    pub signals: Vec<(String, SignalAction)>,
    pub stop_on_entry: bool,
    /// The program runs to its end with no stop.
    pub no_debug: bool,
    pub locking: Locking,
    pub skip_trampolines: bool,
    /// Build prefixes with their local prefixes. The first that matches is used.
    pub source_map: Vec<(PathBuf, PathBuf)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GpuChoice {
    #[default]
    Auto,
    Builtin,
    Hardware,
    None,
}

/// Whether the other waves hold still while one is moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Locking {
    pub on_step: bool,
    pub on_continue: bool,
}

impl Default for Locking {
    fn default() -> Self {
        Self { on_step: true, on_continue: false }
    }
}
