//! How the engine finds NVIDIA's GPUs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lanescope_target::{Device, Environment, Image, ImageData, Joining, ProgramFacts, Result, Vendor};

use crate::dump::{self, Dump};
use crate::live::{self, Gpu};

/// A driver that writes dumps by itself takes no debugger.
const DUMP_VARIABLES: [&str; 2] = ["CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "CUDA_ENABLE_USER_TRIGGERED_COREDUMP"];

pub struct Nvidia;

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
        crate::availability()
    }

    fn environment(&self, _lookup: &dyn Fn(&str) -> Option<OsString>) -> Environment {
        Environment { changes: DUMP_VARIABLES.map(|name| (name.into(), None)).into(), remarks: Vec::new() }
    }

    fn is_driver(&self, image: &Image) -> bool {
        matches!(&image.data, ImageData::ElfFile(path) if live::is_driver_path(&path.to_string_lossy()))
    }

    fn start(&self, joining: &Joining) -> Result<Box<dyn Device>> {
        Ok(Box::new(Gpu::start(joining)?))
    }

    fn attach_untraced(&self, joining: &Joining) -> Result<Option<Box<dyn Device>>> {
        if self.availability().is_err() {
            return Ok(None);
        }
        Ok(Gpu::attach(joining)?.map(|gpu| Box::new(gpu) as _))
    }

    fn is_dump(&self, path: &Path) -> bool {
        dump::is_dump(path)
    }

    fn open_dump(&self, path: &Path, _all: &[PathBuf]) -> Result<Box<dyn Device>> {
        Ok(Box::new(Dump::open(path)?))
    }

    fn loops_mid_line(&self) -> bool {
        true
    }
}
