//! What the kernel says of Intel's GPUs. Level Zero gives no reason when it hides one.

use std::path::{Path, PathBuf};

use lanescope_target::{Error, Result};

use crate::isa::Generation;

const DEVICES: &str = "/sys/bus/pci/devices";
/// The switch for debugging under i915, and under xe before and after it reached the mainline.
pub const SWITCHES: [&str; 3] = ["prelim_enable_eu_debug", "prelim_enable_eudebug", "enable_eudebug"];

/// By PCI device id.
pub fn generation(model: u32) -> Option<Generation> {
    match model {
        0x4f80..=0x4f8f | 0x5690..=0x56cf | 0x7d40..=0x7ddf => Some(Generation::XeHpg),
        0x0b69 | 0x0b6e | 0x0bd0..=0x0bdf => Some(Generation::XeHpc),
        0x6420 | 0x64a0 | 0x64b0 | 0xe200..=0xe22f => Some(Generation::Xe2),
        _ => None,
    }
}

pub fn unsupported(gpu: &str) -> Error {
    Error::Unsupported(format!(
        "{gpu} is of a generation that cannot be debugged. Use an Xe-HPG, Xe-HPC or Xe2 GPU: Arc, Flex, Max, or the \
         graphics of Core Ultra series 1 or 2"
    ))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn holds(file: PathBuf, wanted: impl Fn(&str) -> bool) -> bool {
    std::fs::read_to_string(file).is_ok_and(|text| wanted(text.trim()))
}

fn gpus() -> impl Iterator<Item = PathBuf> {
    entries(Path::new(DEVICES)).into_iter().filter(|folder| {
        holds(folder.join("vendor"), |id| id == "0x8086") && holds(folder.join("class"), |id| id.starts_with("0x03"))
    })
}

pub fn has_gpu() -> bool {
    gpus().next().is_some()
}

/// Fails if the bus shows that no GPU can be debugged. A sandbox may hide the bus and still pass a GPU through.
pub fn check() -> Result<()> {
    let verdicts: Vec<_> = gpus().map(|folder| check_gpu(&folder)).collect();
    if verdicts.iter().any(Result::is_ok) || entries(Path::new(DEVICES)).is_empty() {
        return Ok(());
    }
    Err(most_hopeful(verdicts.into_iter().filter_map(Result::err)))
}

/// A GPU with something to mend matters more than one that will never do.
pub fn most_hopeful(reasons: impl Iterator<Item = Error>) -> Error {
    let reason = reasons.min_by_key(|reason| matches!(reason, Error::Unsupported(_)));
    reason.unwrap_or_else(|| Error::Unsupported("this machine has no Intel GPU".into()))
}

fn check_gpu(folder: &Path) -> Result<()> {
    let model = std::fs::read_to_string(folder.join("device")).unwrap_or_default();
    let gpu = format!("the Intel GPU {} at {}", model.trim(), folder.file_name().unwrap_or_default().display());
    let model = u32::from_str_radix(model.trim().trim_start_matches("0x"), 16).ok();
    model.and_then(generation).ok_or_else(|| unsupported(&gpu))?;
    let places = entries(&folder.join("drm")).into_iter().chain([folder.to_owned()]);
    let mut switches = places.flat_map(|place| SWITCHES.map(|name| place.join(name)));
    match switches.find_map(|switch| Some((std::fs::read_to_string(&switch).ok()?, switch))) {
        Some((state, _)) if state.trim() == "1" => Ok(()),
        Some((_, switch)) => Err(Error::Failed(format!(
            "debugging of {gpu} is switched off in the kernel driver. Switch it on with `echo 1 | sudo tee {}`",
            switch.display()
        ))),
        None => Err(Error::Failed(format!(
            "the kernel driver of {gpu} has no EU debugging. Install Intel's own build of i915, or an xe driver that \
             has `enable_eudebug`"
        ))),
    }
}

pub fn drives_display(pci_address: &str) -> bool {
    let cards = entries(&Path::new(DEVICES).join(pci_address).join("drm"));
    cards.iter().flat_map(|card| entries(card)).any(|port| holds(port.join("status"), |status| status == "connected"))
}
