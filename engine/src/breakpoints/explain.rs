//! Why a breakpoint has not fired.

use std::collections::BTreeSet;

use super::breakpoint::Breakpoint;
use super::ledger::Stage;
use super::{Breakpoints, Location};
use crate::sources::is_kernel_file;
use crate::{Side, Source, Sources};

const MAX_NAMED_KERNELS: usize = 5;

/// An executable, in rising order of what it tells about the user's code.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    /// A shell, an interpreter or a tool of the system, which the user has not built.
    Wrapper(String),
    Bare(String),
    WithDebugInfo,
}

/// What is known of the run as a whole.
#[derive(Default)]
pub struct Circumstances {
    pub has_gpu: bool,
    pub missing_library: Option<String>,
    pub program: Option<Program>,
    pub has_device_code: bool,
    pub has_bare_device_code: bool,
    pub kernels_run: BTreeSet<String>,
}

impl Breakpoints {
    /// A line for each breakpoint that has not fired.
    pub fn explain(&self, sources: &Sources, run: &Circumstances) -> Vec<String> {
        let silent = self.users().filter(|breakpoint| !breakpoint.tally.has_reached(Stage::Fired));
        let line = |breakpoint: &Breakpoint| {
            let place = match &breakpoint.request.location {
                Location::Line(source, line) => format!("at {}:{line}", sources.name(source)),
                Location::Function(name) => format!("on {name}"),
                Location::Instruction(pc) => format!("at {pc}"),
            };
            let only = self.ledger.only();
            let cause = match only {
                _ if breakpoint.tally.has_reached(Stage::ConditionHeld) => {
                    "no lane passed it as often as its hit count asks".to_owned()
                }
                _ if breakpoint.tally.has_reached(Stage::Admitted) => "its condition was never true".to_owned(),
                Some(item) if breakpoint.tally.has_reached(Stage::Reached) => {
                    format!("work-item {item} never reached it; `/only off` admits the others")
                }
                _ => breakpoint.problem().unwrap_or_else(|| why_unreached(breakpoint, sources, run)),
            };
            format!("The breakpoint {place} did not fire: {cause}.")
        };
        silent.map(line).collect()
    }
}

fn why_unreached(breakpoint: &Breakpoint, sources: &Sources, run: &Circumstances) -> String {
    const OTHER_DEVICE: &str = "with `gpu` \"none\", kernels stop only on a CPU device, and Intel's needs OpenCL C built with \
        `-g -cl-opt-disable -s FILE`; \"auto\" runs them on the built-in GPU";
    const BARE_KERNELS: &str = "device code was loaded that has no debug info; build it with -g";
    let clues = &breakpoint.clues;
    if let Some(library) = &run.missing_library {
        return format!(
            "the program could not start, because {library} was not found; add its folder to LD_LIBRARY_PATH in `env`"
        );
    }
    if let Some(kernel) = &clues.kernel {
        return format!("it is in {kernel} and was never reached after it was set, and {}", kernels_run(run));
    }
    if clues.bound_on.contains(&Side::Host) {
        return match run {
            Circumstances { has_gpu: false, .. } => {
                format!("the host never reached it. If it is in a kernel, {OTHER_DEVICE}")
            }
            Circumstances { has_bare_device_code: true, .. } => {
                format!("the host never reached it, and {BARE_KERNELS}")
            }
            _ => "it was never reached".to_owned(),
        };
    }
    let file = match &breakpoint.request.location {
        Location::Line(Source::File(file), _) => Some(file),
        _ => None,
    };
    let in_kernel_file = file.is_some_and(|file| is_kernel_file(file));
    match (&clues.namesake, &run.program) {
        _ if clues.has_lines_only => {
            "there is no code on that line in this build, which has lines only; build with -g -O0, or -G for nvcc"
                .to_owned()
        }
        _ if clues.file_has_code && !in_kernel_file && sources.has_texts() => {
            "there is no code on that line. If it is in a kernel's string, that could not be matched line by line; \
             break on the kernel's name instead"
                .to_owned()
        }
        _ if clues.file_has_code => {
            let aside = if run.has_device_code { "" } else { ". If it is in a kernel, no device code was loaded" };
            format!("there is no code on that line, or it was optimised away; build with -O0{aside}")
        }
        (Some(other), _) => {
            format!("the program was built from {}; if that is this file, set `sourceMap`", other.display())
        }
        _ if in_kernel_file && file.is_some_and(|file| !file.exists()) => {
            "there is no such file; give its path".to_owned()
        }
        _ if file.is_some_and(|file| file.extension() == Some("py".as_ref())) => {
            format!("Python's own lines do not stop, only those of a kernel in the file, and {}", kernels_run(run))
        }
        _ if run.has_bare_device_code => BARE_KERNELS.to_owned(),
        _ if in_kernel_file && !run.has_gpu => OTHER_DEVICE.to_owned(),
        _ if in_kernel_file && !run.has_device_code => "no kernel was built or run".to_owned(),
        _ if in_kernel_file && sources.has_texts() => {
            format!("no kernel that the program built has the text of this file, and {}", kernels_run(run))
        }
        (_, Some(Program::Bare(name))) if !in_kernel_file => format!("{name} has no debug info; build it with -g"),
        (_, Some(Program::Wrapper(name))) if !in_kernel_file => {
            format!("{name} started no program, and loaded no library, that has debug info for it; build yours with -g")
        }
        _ => match breakpoint.request.location {
            Location::Line(..) => "no code that was loaded was built from this file with -g".to_owned(),
            Location::Function(_) => "no code that was loaded has a function of this name".to_owned(),
            Location::Instruction(_) => "no code was loaded at this address".to_owned(),
        },
    }
}

fn kernels_run(run: &Circumstances) -> String {
    let names: Vec<&str> = run.kernels_run.iter().take(MAX_NAMED_KERNELS).map(String::as_str).collect();
    match names.len() {
        0 => "no kernel was seen to run".to_owned(),
        _ => format!("the kernels that ran include {}", names.join(", ")),
    }
}
