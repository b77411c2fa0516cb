//! Chooses the GPU that a run debugs.

use std::ffi::OsString;
use std::path::Path;

use lanescope_builtin::Builtin;
use lanescope_cuda as cuda;
use lanescope_host::{Launch, ProgramFacts};
use lanescope_symbols::Module;
use lanescope_target::{Device, Image, Resume, SourceText};

use super::{Phase, Session};
use crate::{Error, GpuChoice, Result, Side};

/// With these, PoCL builds kernels with debug info, and keeps the copy of the source that it names.
const POCL_SETTINGS: [(&str, &str); 2] =
    [("POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES", "1"), ("POCL_EXTRA_BUILD_FLAGS", "-g -cl-opt-disable")];

/// The source of a kernel that PoCL has built for the CPU. As a text, it can be matched with the user's file.
pub(super) fn pocl_sources(module: &Module) -> Vec<SourceText> {
    let folder = module.path().and_then(|path| path.parent()?.file_name()?.to_str());
    let files = if folder.is_some_and(|folder| folder.contains("-goffs") || folder == "0-0-0") {
        module.source_files()
    } else {
        &[]
    };
    let is_copy = |name: &str| name.starts_with("tempfile_") && name.ends_with(".cl");
    let copies = files.iter().filter(|file| file.file_name().and_then(|name| name.to_str()).is_some_and(is_copy));
    copies
        .filter_map(|file| Some(SourceText { path: file.to_path_buf(), text: crate::sources::read(file)?.into() }))
        .collect()
}

impl Session {
    /// Starts the built-in GPU or prepares for hardware, and gives the program the environment for it.
    pub(super) fn choose_gpu(&mut self, launch: &mut Launch, facts: &ProgramFacts) -> Result<()> {
        let refuse = |why: String| Err(Error::Refused(why));
        let choice = self.options.gpu;
        self.run.needs_cuda = facts.needs_cuda;
        let hardware = matches!(choice, GpuChoice::Auto | GpuChoice::Hardware).then(cuda::availability);
        match &hardware {
            _ if choice == GpuChoice::None && self.options.no_debug => return Ok(()),
            _ if choice == GpuChoice::None => {
                let unset = POCL_SETTINGS.iter().filter(|(name, _)| launch.env.iter().all(|(known, _)| known != name));
                change_environment(launch, unset.map(|(name, value)| (name.into(), Some(value.into()))).collect());
                return Ok(());
            }
            None if facts.needs_cuda => {
                return refuse(
                    "the built-in GPU cannot run CUDA; set `gpu` to \"auto\" on a machine with an NVIDIA GPU".into(),
                );
            }
            Some(Err(why)) if facts.needs_cuda => {
                return refuse(format!(
                    "a CUDA program needs an NVIDIA GPU: {why}. Set `gpu` to \"none\" to debug its host code"
                ));
            }
            Some(Err(why)) if choice == GpuChoice::Hardware => {
                return refuse(format!("there is no GPU to debug: {why}. Set `gpu` to \"auto\" for the built-in one"));
            }
            Some(Ok(())) => {
                self.run.awaits_cuda = true;
                change_environment(launch, cuda::environment());
            }
            _ => {}
        }
        if facts.needs_cuda || choice == GpuChoice::Hardware { Ok(()) } else { self.start_builtin(launch) }
    }

    fn start_builtin(&mut self, launch: &mut Launch) -> Result<()> {
        let options = lanescope_builtin::Options {
            simd_width: self.options.simd_width,
            max_resident_waves: self.options.max_resident_waves,
            schedule_seed: self.options.schedule_seed,
            history_mib: self.options.history_mib,
            ..Default::default()
        };
        let (builtin, device) = Builtin::debug(options, self.waker.clone())?;
        let lookup = |name: &str| launch.env.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone());
        let changes = builtin.environment(lookup);
        change_environment(launch, changes);
        self.debuggee.builtin = Some(builtin);
        if self.options.gpu == GpuChoice::Auto {
            self.notice("OpenCL, SYCL, OpenMP and HIP kernels run on the built-in GPU.".to_owned());
        }
        if self.run.awaits_cuda {
            self.install(device)
        } else {
            self.check_devices(&*device).and_then(|()| self.install(device))
        }
    }

    fn check_devices(&self, gpu: &dyn Device) -> Result<()> {
        let present: Vec<u32> = gpu.devices().iter().map(|device| device.id.0).collect();
        match self.options.devices.iter().flatten().find(|wanted| !present.contains(wanted)) {
            Some(absent) => Err(Error::Refused(format!("`devices` names GPU {absent}, but there is only {present:?}"))),
            None => Ok(()),
        }
    }

    fn install_cuda(&mut self, mut gpu: cuda::Gpu) -> Result<()> {
        self.options.devices.clone().map(|devices| gpu.choose_devices(devices)).transpose()?;
        self.install(Box::new(gpu))
    }

    fn install(&mut self, gpu: Box<dyn Device>) -> Result<()> {
        self.debuggee.gpu = Some(gpu);
        self.snapshot.forget(Side::Gpu);
        self.apply_filters();
        if matches!(self.phase, Phase::Running) {
            self.debuggee.control(Side::Gpu)?.resume(Resume::All)?;
        }
        Ok(())
    }

    /// The loader is held meanwhile, so the driver has not started yet. An interpreter shows only now that it uses CUDA.
    pub(super) fn on_host_libraries(&mut self, images: &[Image]) {
        let Some(pid) = self.debuggee.host.as_ref().map(|host| host.pid()) else { return };
        if self.options.gpu == GpuChoice::None || self.options.no_debug || !images.iter().any(cuda::is_driver) {
            return;
        }
        let is_builtin =
            |path: &Path| self.debuggee.builtin.as_ref().is_some_and(|gpu| path.starts_with(gpu.library_folder()));
        let uses_builtin = self.debuggee.modules[Side::Host].iter().filter_map(|module| module.path()).any(is_builtin);
        if uses_builtin || self.options.gpu == GpuChoice::Builtin {
            return self.notice(
                "The program also uses CUDA. To debug those kernels instead, set `gpu` to \"hardware\".".to_owned(),
            );
        }
        if !std::mem::take(&mut self.run.awaits_cuda) {
            return;
        }
        (self.debuggee.gpu, self.debuggee.builtin) = (None, None);
        let started = cuda::Gpu::start(pid, self.waker.clone()).map_err(Error::from);
        let text = match started.and_then(|gpu| self.install_cuda(gpu)) {
            Ok(()) => "CUDA kernels run on the NVIDIA GPU, under the debugger.".to_owned(),
            Err(why) => format!("CUDA kernels cannot be debugged in this run: {why}"),
        };
        self.notice(text);
    }

    /// The program must be running and not yet traced.
    pub(super) fn attach_gpu(&mut self, pid: u32) -> Result<()> {
        match self.options.gpu {
            GpuChoice::None => return Ok(()),
            GpuChoice::Builtin => {
                return Err(Error::Refused("a running program cannot be moved to the built-in GPU; launch it".into()));
            }
            GpuChoice::Auto if cuda::availability().is_err() => return Ok(()),
            GpuChoice::Auto | GpuChoice::Hardware => cuda::availability()?,
        }
        match cuda::Gpu::attach(pid, self.waker.clone())? {
            Some(gpu) => self.install_cuda(gpu)?,
            None => self.run.awaits_cuda = true,
        }
        Ok(())
    }

    pub fn write_dump(&mut self, path: &Path) -> Result<()> {
        self.inspect()?;
        Ok(self
            .debuggee
            .gpu
            .as_mut()
            .ok_or_else(|| Error::Refused("no GPU is being debugged".to_owned()))?
            .write_dump(path)?)
    }
}

fn change_environment(launch: &mut Launch, changes: Vec<(OsString, Option<OsString>)>) {
    for (name, value) in changes {
        launch.env.retain(|(known, _)| *known != name);
        launch.env.extend(value.map(|value| (name, value)));
    }
}
