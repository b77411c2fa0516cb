//! Linux: the host under ptrace, the built-in GPU, and the makers whose GPUs can be debugged.

use std::path::Path;
use std::task::Waker;

pub use lanescope_builtin::Builtin;
use lanescope_host::{Core, LaunchError, Process, TerminalLaunch, is_core};
pub use lanescope_host::{Doorbell, Launch, SignalAction, inspect_program, is_wrapper, mapped_images, run_launcher};
use lanescope_target::{Device, Host, Vendor};

use crate::{Error, Options, Result};

pub const VENDORS: &[&dyn Vendor] = &[&lanescope_cuda::Nvidia, &lanescope_amd::Amd, &lanescope_level_zero::LevelZero];

/// Fails on a system where nothing can be debugged.
pub fn ensure_supported() -> Result<()> {
    Ok(())
}

pub fn launch(launch: &Launch, options: &Options, waker: Waker) -> Result<Box<dyn Host>> {
    configured(Process::launch(launch, waker)?, options)
}

pub fn attach(pid: u32, options: &Options, waker: Waker) -> Result<Box<dyn Host>> {
    configured(Process::attach(pid, waker)?, options)
}

fn configured(mut process: Process, options: &Options) -> Result<Box<dyn Host>> {
    process.set_signals(&options.signals, !options.no_debug)?;
    Ok(Box::new(process))
}

/// `None` if the file holds no host process.
pub fn open_core(path: &Path, program: Option<&Path>) -> Result<Option<Box<dyn Host>>> {
    Ok(if is_core(path) { Some(Box::new(Core::open(path, program)?)) } else { None })
}

pub fn start_builtin(options: &Options, waker: Waker) -> Result<(Builtin, Box<dyn Device + Send>)> {
    let Options { simd_width, max_resident_waves, schedule_seed, history_mib, .. } = *options;
    let options =
        lanescope_builtin::Options { simd_width, max_resident_waves, schedule_seed, history_mib, ..Default::default() };
    Builtin::debug(options, waker).map_err(|error| Error::Refused(error.to_string()))
}

/// A program that is to start in the editor's terminal.
pub struct Terminal(TerminalLaunch);

impl Terminal {
    pub fn listen(launch: Launch, waker: Waker) -> Result<Self> {
        Ok(Self(TerminalLaunch::listen(launch, waker)?))
    }

    /// The argument for [`run_launcher`].
    pub fn address(&self) -> &Path {
        self.0.socket_path()
    }

    pub fn try_accept(&self, options: &Options) -> Result<Option<Box<dyn Host>>> {
        self.0.try_accept()?.map(|process| configured(process, options)).transpose()
    }
}

impl From<LaunchError> for Error {
    fn from(error: LaunchError) -> Self {
        Self::Refused(error.to_string())
    }
}
