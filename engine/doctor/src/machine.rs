//! Permission to trace, the kernel compiler and the environment.

use std::ffi::OsString;
use std::path::Path;

use crate::{Finding, Status, setting};

/// What a launch on the built-in GPU sets, or with `None` unsets.
pub type Changes = [(OsString, Option<OsString>)];

const CAP_SYS_PTRACE: u64 = 1 << 19;
/// These narrow or renumber a vendor's GPUs, and a launch leaves them alone.
const SELECTORS: [&str; 6] = [
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
];

pub fn tracing(root: &Path) -> Finding {
    let status = setting(root.join("proc/self/status")).unwrap_or_default();
    let capabilities =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    let is_privileged = capabilities.is_some_and(|capabilities| capabilities & CAP_SYS_PTRACE != 0);
    let finding = |status, summary| Finding::new("tracing", status, summary);
    match setting(root.join("proc/sys/kernel/yama/ptrace_scope")).as_deref() {
        Some("3") => finding(Status::Error, "kernel.yama.ptrace_scope is 3, which forbids tracing until a reboot")
            .remedy("echo kernel.yama.ptrace_scope=1 | sudo tee /etc/sysctl.d/99-ptrace.conf  # then reboot"),
        Some("2") if !is_privileged => finding(Status::Error, "kernel.yama.ptrace_scope is 2, so only root may trace")
            .remedy("sudo sysctl kernel.yama.ptrace_scope=1"),
        Some("1") if !is_privileged => {
            finding(Status::Note, "You may launch programs, but not attach to them: kernel.yama.ptrace_scope is 1")
                .remedy("sudo sysctl kernel.yama.ptrace_scope=0  # in Docker: --cap-add SYS_PTRACE")
        }
        _ => finding(Status::Ok, "The kernel's settings let you launch programs and attach to them"),
    }
}

pub fn kernel_compiler() -> Finding {
    let topic = "kernel compiler";
    match lanescope_builtin::kernel_compiler() {
        Ok([clang, translator]) => {
            Finding::new(topic, Status::Ok, format!("{} and {}", clang.display(), translator.display()))
        }
        Err(why) => Finding::new(topic, Status::Warning, format!("SYCL and OpenMP need none, but OpenCL {why}"))
            .remedy("sudo apt install clang-15 llvm-spirv-15"),
    }
}

pub fn environment(changes: &Changes) -> Vec<Finding> {
    let topic = "environment";
    let about = |name: &str, status, effect: &str| {
        let summary = format!("{name}={} {effect}", std::env::var_os(name)?.display());
        Some(Finding::new(topic, status, summary).remedy(format!("unset {name}")))
    };
    let selectors = SELECTORS.into_iter().filter_map(|name| match std::env::var(name).as_deref() {
        Ok("" | "-1") if name.ends_with("VISIBLE_DEVICES") => about(name, Status::Warning, "hides every GPU"),
        _ => about(name, Status::Note, "changes which GPU is device 0"),
    });
    // The library path only gains a folder.
    let replaced = changes.iter().filter(|(name, value)| name != "LD_LIBRARY_PATH" && std::env::var_os(name) != *value);
    let effect = "is overridden on the built-in GPU, and counts only with another `gpu`";
    let replaced = replaced.filter_map(|(name, _)| about(name.to_str()?, Status::Note, effect));
    let offload = "OMP_TARGET_OFFLOAD";
    let falls_back = changes.iter().all(|(name, _)| name != offload) && !changes.is_empty();
    let fallback = about(offload, Status::Warning, "lets a target region run on the host without a word");
    let findings: Vec<_> = selectors.chain(replaced).chain(fallback.filter(|_| falls_back)).collect();
    if findings.is_empty() { vec![Finding::new(topic, Status::Ok, "No variable picks a device")] } else { findings }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        root
    }

    #[test]
    fn the_capability_outranks_every_scope_but_the_last() {
        use Status::*;
        for (scope, plain, privileged) in [("0", Ok, Ok), ("1", Note, Ok), ("2", Error, Ok), ("3", Error, Error)] {
            let found = ["CapEff:\t00000000a80425fb", "CapEff:\t00000000a80c25fb"].map(|status| {
                let root = tree(&[("proc/sys/kernel/yama/ptrace_scope", scope), ("proc/self/status", status)]);
                tracing(root.path()).status
            });
            assert_eq!(found, [plain, privileged], "scope {scope}");
        }
    }
}
