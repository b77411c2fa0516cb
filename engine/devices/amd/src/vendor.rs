//! How AMD's GPUs are found.

use std::fs::File;
use std::path::{Path, PathBuf};

use lanescope_target::{Device, Error, Image, ImageData, Joining, ProgramFacts, Result, Vendor};

use crate::api::{Process, Subject};
use crate::device::Gpu;
use crate::dump::Cores;
use crate::{agents, dump};

const RUNTIME: &str = "libhsa-runtime64.so";

pub struct Amd;

fn attach(pid: u32) -> Result<Process> {
    let path = format!("/proc/{pid}/mem");
    let memory = File::options().read(true).write(true).open(&path);
    let memory = memory.map_err(|error| Error::Failed(format!("cannot open {path}: {error}")))?;
    Process::attach(Subject::Live { pid, memory })
}

impl Vendor for Amd {
    fn runtime(&self) -> &'static str {
        "HIP"
    }

    fn greeting(&self) -> &'static str {
        "HIP kernels run on the AMD GPU, under the debugger. This is not yet verified on AMD hardware. To check it on \
         your card, build the fixtures as docs/amd.md in Lanescope's sources says, and run \
         `LANESCOPE_AMD=card tests/run tests/conformance -k amdcard` there."
    }

    fn is_wanted_by(&self, program: &ProgramFacts) -> bool {
        program.links_to("libamdhip64.so") || program.links_to(RUNTIME)
    }

    /// The library tells of GPUs only for a process that it is attached to, and the driver lets one debug itself.
    fn availability(&self) -> Result<()> {
        agents::list(&attach(std::process::id())?, None).map(drop)
    }

    fn is_driver(&self, image: &Image) -> bool {
        let is_runtime = |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(RUNTIME));
        matches!(&image.data, ImageData::ElfFile(path) if is_runtime(path))
    }

    fn start(&self, joining: &Joining) -> Result<Box<dyn Device>> {
        Ok(Box::new(Gpu::live(attach(joining.pid)?, joining)?))
    }

    fn detaches_first(&self) -> bool {
        true
    }

    fn is_dump(&self, path: &Path) -> bool {
        dump::holds_gpu(path)
    }

    fn open_dump(&self, path: &Path, all: &[PathBuf]) -> Result<Box<dyn Device>> {
        let open = || Gpu::dump(Process::attach(Subject::Dump(Cores::open(path, all)?))?);
        Ok(Box::new(
            open().map_err(|why| Error::Failed(format!("cannot read the AMD GPU in {}: {why}", path.display())))?,
        ))
    }
}
