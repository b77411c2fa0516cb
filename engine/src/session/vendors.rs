//! The makers whose GPUs can be debugged.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lanescope_cuda as cuda;
use lanescope_target::{Device, Environment, Image, Joining, ProgramFacts, Result, Vendor};

pub(super) const VENDORS: &[&dyn Vendor] = &[&Nvidia];

struct Nvidia;

fn chosen(mut gpu: cuda::Gpu, joining: &Joining) -> Result<Box<dyn Device>> {
    joining.devices.clone().map(|devices| gpu.choose_devices(devices)).transpose()?;
    Ok(Box::new(gpu))
}

impl Vendor for Nvidia {
    fn runtime(&self) -> &'static str {
        "CUDA"
    }

    fn greeting(&self) -> &'static str {
        "CUDA kernels run on the NVIDIA GPU, under the debugger."
    }

    fn has_builtin_twin(&self) -> bool {
        false
    }

    fn is_wanted_by(&self, program: &ProgramFacts) -> bool {
        program.needs_cuda
    }

    fn availability(&self) -> Result<()> {
        cuda::availability()
    }

    fn environment(&self, _lookup: &dyn Fn(&str) -> Option<OsString>) -> Environment {
        Environment { changes: cuda::environment(), remarks: Vec::new() }
    }

    fn is_driver(&self, image: &Image) -> bool {
        cuda::is_driver(image)
    }

    fn start(&self, joining: &Joining) -> Result<Box<dyn Device>> {
        chosen(cuda::Gpu::start(joining.pid, joining.waker.clone())?, joining)
    }

    fn attach_untraced(&self, joining: &Joining) -> Result<Option<Box<dyn Device>>> {
        if cuda::availability().is_err() {
            return Ok(None);
        }
        cuda::Gpu::attach(joining.pid, joining.waker.clone())?.map(|gpu| chosen(gpu, joining)).transpose()
    }

    fn is_dump(&self, path: &Path) -> bool {
        cuda::is_dump(path)
    }

    fn open_dump(&self, path: &Path, _all: &[PathBuf]) -> Result<Box<dyn Device>> {
        Ok(Box::new(cuda::Dump::open(path)?))
    }

    fn loops_mid_line(&self) -> bool {
        true
    }
}
