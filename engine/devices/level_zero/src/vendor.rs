//! How the engine finds Intel's GPUs.

use std::ffi::OsString;

use lanescope_target::{Device, Environment, Image, ImageData, Joining, ProgramFacts, Result, Vendor, patience};

use crate::environment;
use crate::gpu::Gpu;
use crate::inventory::Inventory;
use crate::worker::DRIVER;

const RUNTIMES: [&str; 3] = ["libze_loader.so", "libsycl.so", "libomptarget.so"];
/// The last is Intel's OpenCL driver, whose kernels Level Zero debugs only behind a switch of the user's.
const DRIVERS: [&str; 3] = ["libze_loader.so", "libze_intel_gpu.so", "libigdrcl.so"];

pub struct LevelZero;

impl Vendor for LevelZero {
    fn runtime(&self) -> &'static str {
        "Level Zero"
    }

    fn greeting(&self) -> &'static str {
        "Kernels run on the Intel GPU, through Level Zero. This is not yet verified on Intel hardware: \
         docs/intel.md says how to run the conformance suite on your GPU and send a recording."
    }

    fn is_wanted_by(&self, program: &ProgramFacts) -> bool {
        RUNTIMES.iter().any(|runtime| program.links_to(runtime))
    }

    fn availability(&self) -> Result<()> {
        let _awaiting = patience::awaiting(DRIVER.name);
        Inventory::get().map(drop)
    }

    fn environment(&self, lookup: &dyn Fn(&str) -> Option<OsString>) -> Environment {
        environment::for_launch(lookup)
    }

    fn is_driver(&self, image: &Image) -> bool {
        let ImageData::ElfFile(path) = &image.data else { return false };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        DRIVERS.iter().any(|driver| name.starts_with(driver))
    }

    fn start(&self, joining: &Joining) -> Result<Box<dyn Device>> {
        Ok(Box::new(Gpu::start(joining)?))
    }
}
