//! The machine's GPUs, their drivers, and what each vendor's debugger interface needs.

use std::path::{Path, PathBuf};

use lanescope_level_zero::{LevelZero, SWITCHES};
use lanescope_target::Vendor as _;
use nix::unistd::{AccessFlags, access};

use crate::ffi::can_load;
use crate::{Finding, Status, quoted, setting};

const TOPIC: &str = "GPU";
/// PCI's display controllers and processing accelerators.
const GPU_CLASSES: [&str; 2] = ["0x03", "0x12"];
const AMD_LIBRARY: &str = "librocm-dbgapi.so.0";
const AMD_COMPUTE: &str = "dev/kfd";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Vendor {
    Nvidia,
    Amd,
    Intel,
}

const VENDORS: [(&str, Vendor, &str); 3] =
    [("0x10de", Vendor::Nvidia, "NVIDIA"), ("0x1002", Vendor::Amd, "AMD"), ("0x8086", Vendor::Intel, "Intel")];

pub struct Libraries {
    /// Or why NVIDIA's driver cannot be debugged.
    cuda: Result<(), String>,
    /// Or why no Intel GPU can be debugged.
    level_zero: Result<(), String>,
    can_load: fn(&str) -> bool,
}

impl Libraries {
    pub fn probe() -> Self {
        let cuda = lanescope_cuda::availability().map_err(|why| why.to_string());
        Self { cuda, level_zero: LevelZero.availability().map_err(|why| why.to_string()), can_load }
    }
}

struct Card {
    vendor: Vendor,
    name: String,
    folder: PathBuf,
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

impl Card {
    fn at(root: &Path, folder: PathBuf) -> Option<Self> {
        setting(folder.join("class")).filter(|class| GPU_CLASSES.iter().any(|gpu| class.starts_with(gpu)))?;
        let id = setting(folder.join("vendor"))?;
        let (_, vendor, maker) = VENDORS.into_iter().find(|(known, ..)| *known == id)?;
        let slot = folder.file_name()?;
        let information = setting(root.join("proc/driver/nvidia/gpus").join(slot).join("information"));
        let model = information.and_then(|text| Some(text.lines().next()?.strip_prefix("Model:")?.trim().to_owned()));
        let model = model.or_else(|| Some(format!("{maker} device {}", setting(folder.join("device"))?)))?;
        Some(Self { vendor, name: format!("{model} at {}", slot.display()), folder })
    }

    fn driver(&self) -> Finding {
        let Ok(driver) = self.folder.join("driver").read_link() else {
            return Finding::new(TOPIC, Status::Warning, format!("{} has no driver", self.name))
                .remedy("sudo dmesg | grep -iE 'nvidia|nvrm|amdgpu|i915|xe '  # says why; or install the driver");
        };
        let version = setting(self.folder.join("driver/module/version")).unwrap_or_default();
        let driver = format!("{} {version}", driver.file_name().unwrap_or_default().display());
        Finding::new(TOPIC, Status::Ok, format!("{}, with the driver {}", self.name, driver.trim_end()))
    }

    fn display(&self) -> Option<Finding> {
        let mut connectors = entries(&self.folder.join("drm")).into_iter().flat_map(|card| entries(&card));
        connectors.any(|connector| setting(connector.join("status")).as_deref() == Some("connected")).then(|| {
            let summary = format!("{} also drives a display, which a stop in a kernel may freeze", self.name);
            Finding::new(TOPIC, Status::Warning, summary)
                .remedy("sudo systemctl isolate multi-user.target  # ends the desktop; or debug with `remote`")
        })
    }

    fn intel_switch(&self) -> Finding {
        let places = entries(&self.folder.join("drm")).into_iter().chain([self.folder.clone()]);
        let mut switches = places.flat_map(|place| SWITCHES.map(|name| place.join(name)));
        let note = |state| Finding::new(TOPIC, Status::Note, format!("EU debugging of {} is {state}", self.name));
        match switches.find_map(|switch| Some((setting(&switch)? == "1", switch))) {
            Some((true, _)) => note("on"),
            Some((false, switch)) => note("off").remedy(format!("echo 1 | sudo tee {}", quoted(&switch))),
            None => note("not in its kernel driver"),
        }
    }
}

pub fn examine(root: &Path, libraries: &Libraries) -> Vec<Finding> {
    let folders = entries(&root.join("sys/bus/pci/devices"));
    let cards: Vec<_> = folders.into_iter().filter_map(|folder| Card::at(root, folder)).collect();
    let has = |vendor| cards.iter().any(|card| card.vendor == vendor);
    let mut findings: Vec<_> = cards.iter().map(Card::driver).collect();
    // A sandbox may hide the bus and still pass the GPU through.
    if has(Vendor::Nvidia) || libraries.cuda.is_ok() {
        findings.push(nvidia(libraries));
    }
    if has(Vendor::Amd) {
        findings.push(if (libraries.can_load)(AMD_LIBRARY) {
            Finding::new(TOPIC, Status::Ok, format!("{AMD_LIBRARY} is installed. Not yet verified on AMD hardware"))
        } else {
            Finding::new(
                TOPIC,
                Status::Note,
                format!("{AMD_LIBRARY} is not installed, so HIP runs on the built-in GPU"),
            )
        });
        let compute = root.join(AMD_COMPUTE);
        if compute.exists() && access(&compute, AccessFlags::R_OK | AccessFlags::W_OK).is_err() {
            let finding = Finding::new(TOPIC, Status::Note, "You may not open /dev/kfd, so cannot compute on AMD GPUs");
            findings.push(finding.remedy("sudo usermod -aG render,video $USER  # then log in again"));
        }
    }
    if has(Vendor::Intel) {
        findings.push(match &libraries.level_zero {
            Ok(()) => {
                Finding::new(TOPIC, Status::Ok, "Level Zero takes a debugger. Not yet verified on Intel hardware")
            }
            Err(why) => Finding::new(TOPIC, Status::Note, format!("Level Zero cannot be debugged here: {why}")),
        });
        findings.extend(cards.iter().filter(|card| card.vendor == Vendor::Intel).map(Card::intel_switch));
    }
    let is_debugged = |card: &&Card| match card.vendor {
        Vendor::Nvidia => true,
        Vendor::Amd => (libraries.can_load)(AMD_LIBRARY),
        Vendor::Intel => libraries.level_zero.is_ok(),
    };
    findings.extend(cards.iter().filter(is_debugged).filter_map(Card::display));
    if findings.is_empty() {
        findings.push(Finding::new(TOPIC, Status::Ok, "None. OpenCL, SYCL, OpenMP and HIP run on the built-in GPU"));
    }
    findings
}

/// Whether HIP programs would run on an AMD GPU, and not on the built-in one.
pub fn has_amd_debugger() -> bool {
    Path::new("/").join(AMD_COMPUTE).exists() && can_load(AMD_LIBRARY)
}

fn nvidia(libraries: &Libraries) -> Finding {
    let debugger = "libcudadebugger.so.1";
    match &libraries.cuda {
        Err(why) => Finding::new(TOPIC, Status::Warning, why).remedy("nvidia-smi  # must list the GPU, as your user"),
        Ok(()) if (libraries.can_load)(debugger) => {
            Finding::new(TOPIC, Status::Ok, "NVIDIA's driver has a debugger interface that this version speaks")
        }
        Ok(()) => Finding::new(
            TOPIC,
            Status::Warning,
            format!("NVIDIA's driver lacks {debugger}, so CUDA cannot be debugged"),
        )
        .remedy("sudo apt install libcudadebugger1  # in a container: NVIDIA_DRIVER_CAPABILITIES=compute,utility"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::tests::tree;

    fn report(vendor: &str, files: &[(&str, &str)], libraries: &Libraries) -> String {
        let card = [("class", "0x030000"), ("vendor", vendor), ("device", "0x1234")];
        let files = card.iter().chain(files).map(|(name, text)| (format!("sys/bus/pci/devices/01:00.0/{name}"), *text));
        let files: Vec<_> = files.collect();
        let root = tree(&files.iter().map(|(name, text)| (name.as_str(), *text)).collect::<Vec<_>>());
        format!("{:?}", examine(root.path(), libraries))
    }

    const NONE: Libraries = Libraries { cuda: Err(String::new()), level_zero: Err(String::new()), can_load: |_| false };

    #[test]
    fn a_card_is_a_display_only_with_a_screen_on_it() {
        let with = |status| report("0x10de", &[("drm/card0/card0-DP-1/status", status)], &NONE);
        assert!(with("connected").contains("NVIDIA device 0x1234 at 01:00.0 also drives a display"));
        assert!(!with("disconnected").contains("display"));
    }

    #[test]
    fn a_missing_driver_library_or_switch_is_named() {
        let nvidia = report("0x10de", &[], &Libraries { cuda: Ok(()), ..NONE });
        assert!(nvidia.contains("has no driver") && nvidia.contains("lacks libcudadebugger.so.1"), "{nvidia}");
        let intel = report("0x8086", &[("drm/card1/prelim_enable_eu_debug", "0")], &NONE);
        assert!(intel.contains("is off") && intel.contains("drm/card1/prelim_enable_eu_debug"), "{intel}");
        assert!(report("0x1002", &[], &NONE).contains("librocm-dbgapi.so.0 is not installed"));
    }

    #[test]
    fn other_devices_of_a_vendor_are_no_gpus() {
        assert!(report("0x8086", &[("class", "0x020000")], &NONE).contains("None."));
    }
}
