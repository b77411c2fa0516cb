//! How a maker's GPUs are found, and joined to a program.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::task::Waker;

use crate::{Device, Error, Image, Pc, Result};

/// One maker's way to real GPUs. Every call comes from the thread that traces the host.
pub trait Vendor: Sync {
    /// What its programs are written against, such as `CUDA`.
    fn runtime(&self) -> &'static str;

    /// What the console says once its GPU has joined a run.
    fn greeting(&self) -> &'static str;

    /// Whether the built-in GPU can run its programs instead. If it cannot, its driver is awaited beside the built-in
    /// GPU, since an interpreter shows only later which one it needs.
    fn has_builtin_twin(&self) -> bool {
        true
    }

    /// Whether the executable would use this maker's GPU.
    fn is_wanted_by(&self, program: &ProgramFacts) -> bool;

    /// Whether this machine has a GPU that can be debugged. [`Error::Unsupported`] means that there is none, and
    /// [`Error::Failed`] that there is one with something to mend, which the user is then told even under `auto`.
    fn availability(&self) -> Result<()>;

    /// What a launch changes in the program's environment, which `lookup` reads.
    fn environment(&self, _lookup: &dyn Fn(&str) -> Option<OsString>) -> Environment {
        Environment::default()
    }

    /// Whether a module of the host is the library through which a program reaches these GPUs.
    fn is_driver(&self, image: &Image) -> bool;

    /// Joins a traced program that has loaded the driver. Unless it `is_attached`, the loader is held and none of the
    /// driver's code has run. The device's first events are taken before the host moves.
    fn start(&self, joining: &Joining) -> Result<Box<dyn Device>>;

    /// Joins a running program before it is traced, if the driver needs that. With `None`, [`Vendor::start`] follows.
    fn attach_untraced(&self, _joining: &Joining) -> Result<Option<Box<dyn Device>>> {
        Ok(None)
    }

    /// Whether its driver has to be left while the program is still traced. Others need the program to run.
    fn detaches_first(&self) -> bool {
        false
    }

    /// Whether the file holds the state of such a GPU. It may be a core file of the host as well.
    fn is_dump(&self, _path: &Path) -> bool {
        false
    }

    /// `all` has every file of the session, since the host's core may hold a part of the GPU's memory.
    fn open_dump(&self, _path: &Path, _all: &[PathBuf]) -> Result<Box<dyn Device>> {
        Err(Error::Unsupported(format!("{} has no core dumps", self.runtime())))
    }

    /// Whether its compiler starts a loop's next turn in the middle of the line that holds the test.
    fn loops_mid_line(&self) -> bool {
        false
    }
}

/// What can be told about an executable before it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgramFacts {
    /// It holds CUDA device code, or calls the CUDA runtime or driver directly.
    pub needs_cuda: bool,
    /// The shared libraries that it names, such as `libsycl.so.8`.
    pub libraries: Vec<String>,
}

impl ProgramFacts {
    pub fn links_to(&self, prefix: &str) -> bool {
        self.libraries.iter().any(|library| library.starts_with(prefix))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Environment {
    /// `None` removes the variable.
    pub changes: Vec<(OsString, Option<OsString>)>,
    /// Lines for the console.
    pub remarks: Vec<String>,
}

/// The program that a device is to debug.
#[derive(Clone, Debug)]
pub struct Joining {
    pub pid: u32,
    /// The numbers of the GPUs to debug. `None` is all of them, and one that does not exist is an error.
    pub devices: Option<Vec<u32>>,
    /// The program was running before the debugger came, so its runtime may have started long ago.
    pub is_attached: bool,
    pub waker: Waker,
}

/// A place in the host at which a device has to act, such as the loader of its code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostTrap {
    Address(Pc),
    /// In every module that has it, now or later.
    Function(&'static str),
}
