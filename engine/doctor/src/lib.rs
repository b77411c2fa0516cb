//! What about this machine, or about a program, stands in the way of debugging.
//!
//! It changes nothing and never runs the program. It must not know DAP or how findings are shown.

mod device_code;
mod ffi;
mod gpus;
mod machine;
mod program;

use std::path::Path;

use lanescope_builtin::{Builtin, Options};
use serde::{Deserialize, Serialize};

pub use ffi::run_kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It matters only for some uses.
    Note,
    /// Debugging works, but less well than it could.
    Warning,
    /// It blocks debugging.
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub topic: String,
    pub status: Status,
    pub summary: String,
    /// A shell command, or flags for the compiler, with any explanation as a `#` comment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

impl Finding {
    pub fn new(topic: &str, status: Status, summary: impl Into<String>) -> Self {
        Self { topic: topic.to_owned(), status, summary: summary.into(), remedy: None }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}

pub fn examine(program: Option<&Path>) -> Vec<Finding> {
    let root = Path::new("/");
    let mut findings = vec![machine::tracing(root)];
    findings.extend(gpus::examine(root, &gpus::Libraries::probe()));
    findings.push(machine::kernel_compiler());
    // What a launch changes in the environment is known only to a running GPU.
    let gpu = Builtin::start(Options::default(), |_| {});
    let changes = gpu.as_ref().map_or(Vec::new(), |gpu| gpu.environment(|name| std::env::var_os(name)));
    if let Err(error) = &gpu {
        findings.push(Finding::new("built-in GPU", Status::Error, error.to_string()).remedy("export TMPDIR=$HOME"));
    }
    findings.extend(machine::environment(&changes));
    findings.extend(program.into_iter().flat_map(|program| program::examine(program, &changes)));
    findings
}

/// A file of /proc or /sys.
fn setting(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}
