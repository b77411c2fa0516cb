//! What a program's environment must hold for its kernels to be debugged.

use std::ffi::OsString;

use lanescope_target::Environment;

pub const DEBUGGING: &str = "ZET_ENABLE_PROGRAM_DEBUGGING";
const UNOPTIMISED: &str = "-g -cl-opt-disable";

const SETTINGS: [(&str, &str); 4] = [
    (DEBUGGING, "1"),
    ("SYCL_PROGRAM_APPEND_COMPILE_OPTIONS", UNOPTIMISED),
    ("LIBOMPTARGET_LEVEL_ZERO_COMPILATION_OPTIONS", UNOPTIMISED),
    // By default a target region that cannot be offloaded runs on the host without a word.
    ("OMP_TARGET_OFFLOAD", "MANDATORY"),
];

pub fn for_launch(lookup: &dyn Fn(&str) -> Option<OsString>) -> Environment {
    let (mut environment, mut set, mut kept) = (Environment::default(), Vec::new(), Vec::new());
    for (name, value) in SETTINGS {
        match lookup(name) {
            Some(theirs) => kept.push(format!("{name}={theirs:?}")),
            None => {
                set.push(format!("{name}={value:?}"));
                environment.changes.push((name.into(), Some(value.into())));
            }
        }
    }
    let lists = [("Set for Level Zero", set), ("Kept as you set it", kept)];
    let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
    environment.remarks.extend(lists.map(|(lead, list)| format!("{lead}: {}", list.join(" "))));
    if lookup(DEBUGGING).is_some_and(|theirs| theirs != "1") {
        environment.remarks.push(format!("Kernels can be debugged only with {DEBUGGING}=1."));
    }
    environment
}

/// Whether the process was started with debugging on. One that cannot be read gets the benefit of the doubt.
pub fn allows_debugging(pid: u32) -> bool {
    let wanted = format!("{DEBUGGING}=1");
    let holds = |environment: Vec<u8>| environment.split(|byte| *byte == 0).any(|entry| entry == wanted.as_bytes());
    std::fs::read(format!("/proc/{pid}/environ")).map_or(true, holds)
}
