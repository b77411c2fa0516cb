//! The built-in GPU as programs and the engine meet it: the driver library and the environment that leads a program to
//! it, the service that answers the driver, the kernel compiler, and the [`Device`] that a session debugs.
//!
//! This crate must not know source lines or expressions, and trusts nothing that a program sends.

mod compiler;
mod device;
mod environment;
mod folder;
mod service;

use std::ffi::OsString;
use std::path::Path;
use std::task::Waker;

pub use lanescope_simt::Failure;
use lanescope_simt::{Gpu, MAX_RESIDENT_WAVES, WIDTHS};
use lanescope_target::{Device, FindingKind};

pub use crate::compiler::kernel_compiler;
pub use crate::device::BuiltinDevice;
use crate::folder::Folder;
use crate::service::Server;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// For kernels that require no width of their own.
    pub simd_width: Option<u8>,
    /// How many waves of a dispatch are under way at once: 1,024 by default. Whole groups are, and at least one.
    pub max_resident_waves: Option<u32>,
    /// Other than 0, it shuffles the order of waves.
    pub schedule_seed: u64,
    /// The most memory for going backwards, in MiB.
    pub history_mib: u64,
    /// What a plain run checks beside faults and barriers.
    pub checks: Vec<FindingKind>,
}

/// What the user of a plain run should be told.
pub enum Report {
    Notice(String),
    /// The launch stack is that of process `pid`, which has not heard of the failure yet.
    Failure {
        failure: Failure,
        pid: u32,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the built-in GPU has no SIMD width {0}; choose 8, 16, 32 or 64")]
    Width(u8),
    #[error("the built-in GPU cannot hold {0} resident waves; choose 1 to {MAX_RESIDENT_WAVES}")]
    ResidentWaves(u32),
    #[error("cannot unpack the OpenCL driver: {0}. Set TMPDIR to a writable folder from which programs may run")]
    Folder(String),
    #[error("cannot start the built-in GPU: {0}")]
    Start(#[from] std::io::Error),
}

/// A GPU that programs can use until it is dropped.
pub struct Builtin {
    // The server ends before its folder goes.
    _server: Server,
    folder: Folder,
    gpu: Gpu,
}

impl Builtin {
    /// For a run with no debugger. `report` is called from the service's threads.
    pub fn start(options: Options, report: impl Fn(Report) + Send + Sync + 'static) -> Result<Self, Error> {
        Self::serve(new_gpu(&options, false)?, report)
    }

    /// The device starts halted. Notices are among its events, and findings are its stops.
    pub fn debug(options: Options, waker: Waker) -> Result<(Self, Box<dyn Device + Send>), Error> {
        let gpu = new_gpu(&options, true)?;
        let device = BuiltinDevice::new(gpu.clone(), waker);
        let builtin = Self::serve(gpu.clone(), move |report| {
            if let Report::Notice(text) = report {
                gpu.notice(text);
            }
        })?;
        Ok((builtin, Box::new(device)))
    }

    fn serve(gpu: Gpu, report: impl Fn(Report) + Send + Sync + 'static) -> Result<Self, Error> {
        let (folder, listener) = Folder::unpack().map_err(Error::Folder)?;
        Ok(Self { _server: Server::start(listener, gpu.clone(), folder.path(), Box::new(report))?, folder, gpu })
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// The variables to set, or with `None` to unset, in the environment that `lookup` describes.
    pub fn environment(&self, lookup: impl Fn(&str) -> Option<OsString>) -> Vec<(OsString, Option<OsString>)> {
        environment::changes(self.folder.path(), lookup)
    }

    /// Holds `libOpenCL.so.1`, against which programs can also be linked.
    pub fn library_folder(&self) -> &Path {
        self.folder.path()
    }
}

fn new_gpu(options: &Options, debugged: bool) -> Result<Gpu, Error> {
    match (options.simd_width, options.max_resident_waves) {
        (Some(width), _) if !WIDTHS.contains(&width) => Err(Error::Width(width)),
        (_, Some(waves)) if !(1..=MAX_RESIDENT_WAVES).contains(&waves) => Err(Error::ResidentWaves(waves)),
        (width, max_resident_waves) => {
            let Options { schedule_seed, history_mib, checks, .. } = options.clone();
            Ok(Gpu::new(lanescope_simt::Options {
                width,
                max_resident_waves,
                schedule_seed,
                history_mib,
                checks,
                debugged,
            }))
        }
    }
}
