//! Finds other debuggers on the program's GPU. The driver lets them in, and steps then hang.

use std::collections::BTreeSet;

use super::process::tracer_of;

/// The names of the files that a process has mapped. Those of other users' processes cannot be read.
fn mapped_files(pid: u32) -> BTreeSet<String> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().filter_map(|line| Some(line.rsplit_once('/')?.1.to_owned())).collect()
}

fn is_gpu(file: &str) -> bool {
    file.strip_prefix("nvidia").is_some_and(|number| number.parse::<u32>().is_ok())
}

fn described(pid: u32) -> String {
    let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    format!("{} (process {pid})", name.trim())
}

/// A warning, if another traced program has the driver's debugger loaded and shares a GPU with this one.
pub fn warning(program: u32) -> Option<String> {
    let gpus: Vec<String> = mapped_files(program).into_iter().filter(|file| is_gpu(file)).collect();
    let pids = std::fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| pid != program).find_map(|pid| {
        let (debugger, files) = (tracer_of(pid)?, mapped_files(pid));
        files.iter().find(|file| file.starts_with("libcudadebugger.so"))?;
        let gpu = gpus.iter().find(|&gpu| files.contains(gpu))?;
        Some(format!(
            "The GPU /dev/{gpu} is already being debugged: {} has it open, under {}. Stops and steps can hang while two \
             debuggers use one GPU. End that session, or give each program its own with CUDA_VISIBLE_DEVICES.",
            described(pid),
            described(debugger)
        ))
    })
}
