//! Chooses the GPU that a run debugs.

use std::ffi::OsString;
use std::path::Path;

use lanescope_target::{Device, Environment, Image, Joining, ProgramFacts, Resume, Vendor};

use super::pocl::POCL_SETTINGS;
use super::{Phase, Session};
use crate::platform::{self, VENDORS};
use crate::{Error, GpuChoice, Launch, Result, Side};

impl Session {
    /// Starts the built-in GPU or prepares for hardware, and gives the program the environment for it.
    pub(super) fn choose_gpu(&mut self, launch: &mut Launch, facts: &ProgramFacts) -> Result<()> {
        self.run.needs_cuda = facts.needs_cuda;
        let wanted = vendors(|vendor| vendor.is_wanted_by(facts));
        let needed = wanted.iter().copied().find(|vendor| !vendor.has_builtin_twin());
        match (self.options.gpu, needed) {
            (GpuChoice::None, _) => {
                let is_unset = |name: &str| !self.options.no_debug && lookup(launch, name).is_none();
                let unset = POCL_SETTINGS.iter().filter(|(name, _)| is_unset(name));
                change_environment(launch, unset.map(|(name, value)| (name.into(), Some(value.into()))).collect());
            }
            (GpuChoice::Builtin, None) => self.start_builtin(launch)?,
            (GpuChoice::Builtin, Some(vendor)) => {
                return Err(Error::Refused(format!(
                    "the built-in GPU cannot run {}; set `gpu` to \"auto\" on a machine with a GPU for it",
                    vendor.runtime()
                )));
            }
            (_, Some(vendor)) => {
                vendor.availability().map_err(|why| {
                    let runtime = vendor.runtime();
                    Error::Refused(format!(
                        "this {runtime} program has no GPU: {why}. Set `gpu` to \"none\" to debug its host code"
                    ))
                })?;
                self.await_vendors(vec![vendor], launch);
            }
            (GpuChoice::Hardware, None) => {
                let candidates = if wanted.is_empty() { VENDORS } else { &wanted };
                self.await_vendors(
                    available(candidates, "Launch with `\"gpu\": \"builtin\"` for the built-in one")?,
                    launch,
                );
            }
            (GpuChoice::Auto, None) => match wanted.into_iter().find(|vendor| self.is_usable(*vendor)) {
                Some(vendor) => self.await_vendors(vec![vendor], launch),
                None => {
                    let beside = vendors(|vendor| !vendor.has_builtin_twin() && vendor.availability().is_ok());
                    self.await_vendors(beside, launch);
                    self.start_builtin(launch)?;
                }
            },
        }
        Ok(())
    }

    /// A GPU that is there but passed over is not passed over in silence.
    fn is_usable(&mut self, vendor: &dyn Vendor) -> bool {
        let availability = vendor.availability();
        if let Err(lanescope_target::Error::Failed(why)) = &availability {
            self.notice(format!("The {} GPU is not used: {why}", vendor.runtime()));
        }
        availability.is_ok()
    }

    fn await_vendors(&mut self, vendors: Vec<&'static dyn Vendor>, launch: &mut Launch) {
        if self.options.no_debug {
            return;
        }
        for vendor in &vendors {
            let Environment { changes, remarks } = vendor.environment(&|name| lookup(launch, name));
            change_environment(launch, changes);
            remarks.into_iter().for_each(|remark| self.notice(remark));
        }
        self.run.awaited_vendors = vendors;
    }

    fn start_builtin(&mut self, launch: &mut Launch) -> Result<()> {
        let (builtin, device) = platform::start_builtin(&self.options, self.waker.clone())?;
        let changes = builtin.environment(|name| lookup(launch, name));
        change_environment(launch, changes);
        self.debuggee.builtin = Some(builtin);
        if self.options.gpu == GpuChoice::Auto {
            self.notice("OpenCL, SYCL, OpenMP and HIP kernels run on the built-in GPU.".to_owned());
        }
        if self.run.awaited_vendors.is_empty() {
            self.check_devices(&*device)?;
        }
        self.install(device)
    }

    fn check_devices(&self, gpu: &dyn Device) -> Result<()> {
        let present: Vec<u32> = gpu.devices().iter().map(|device| device.id.0).collect();
        match self.options.devices.iter().flatten().find(|wanted| !present.contains(wanted)) {
            Some(absent) => Err(Error::Refused(format!("`devices` names GPU {absent}, but there is only {present:?}"))),
            None => Ok(()),
        }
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

    fn install_hardware(&mut self, vendor: &'static dyn Vendor, gpu: Box<dyn Device>) -> Result<()> {
        self.run.awaited_vendors.clear();
        self.run.vendor = Some(vendor);
        self.install(gpu)?;
        self.notice(vendor.greeting().to_owned());
        Ok(())
    }

    fn joining(&self, pid: u32) -> Joining {
        let is_attached = self.run.is_attached && matches!(self.phase, Phase::Idle | Phase::Loaded);
        Joining { pid, devices: self.options.devices.clone(), is_attached, waker: self.waker.clone() }
    }

    /// The loader is held meanwhile, so the driver has not started yet. An interpreter shows only now what it uses.
    pub(super) fn on_host_libraries(&mut self, images: &[Image]) {
        let Some(pid) = self.debuggee.host.as_ref().map(|host| host.pid()) else { return };
        if self.options.gpu == GpuChoice::None || self.options.no_debug || self.run.is_dump {
            return;
        }
        for vendor in vendors(|vendor| images.iter().any(|image| vendor.is_driver(image))) {
            let is_awaited = self.run.awaited_vendors.iter().any(|awaited| awaited.runtime() == vendor.runtime());
            let modules = &self.debuggee.modules[Side::Host];
            let uses_builtin = modules.iter().any(|module| self.debuggee.is_builtin_driver(module));
            if is_awaited && !uses_builtin {
                self.join(vendor, pid);
            } else if !vendor.has_builtin_twin() && (uses_builtin || self.options.gpu == GpuChoice::Builtin) {
                self.notice(format!(
                    "The program also uses {}. To debug those kernels instead, set `gpu` to \"hardware\".",
                    vendor.runtime()
                ));
            }
        }
    }

    fn join(&mut self, vendor: &'static dyn Vendor, pid: u32) {
        self.run.awaited_vendors.retain(|awaited| awaited.runtime() != vendor.runtime());
        (self.debuggee.gpu, self.debuggee.builtin) = (None, None);
        let started = vendor.start(&self.joining(pid)).map_err(Error::from);
        self.run.gpu_failure = started.and_then(|gpu| self.install_hardware(vendor, gpu)).err();
        match &self.run.gpu_failure {
            Some(why) => self.notice(format!("{} kernels cannot be debugged in this run: {why}", vendor.runtime())),
            None => self.drain_side(Side::Gpu),
        }
    }

    /// The program must be running and not yet traced.
    pub(super) fn attach_gpu(&mut self, pid: u32) -> Result<()> {
        self.run.awaited_vendors = match self.options.gpu {
            GpuChoice::None => Vec::new(),
            GpuChoice::Builtin => {
                return Err(Error::Refused("a running program cannot be moved to the built-in GPU; launch it".into()));
            }
            GpuChoice::Auto => VENDORS.to_vec(),
            GpuChoice::Hardware => available(VENDORS, "Set `gpu` to \"none\" to debug the host code")?,
        };
        for vendor in self.run.awaited_vendors.clone() {
            if let Some(gpu) = vendor.attach_untraced(&self.joining(pid))? {
                return self.install_hardware(vendor, gpu);
            }
        }
        Ok(())
    }

    /// A device on which each wave is costly reads only as many as are shown.
    pub(super) fn read_shown_waves(&mut self) -> Result<()> {
        if let Some(gpu) = self.debuggee.gpu.as_ref().filter(|gpu| gpu.unread_waves() > 0) {
            gpu.read_waves(Some(self.options.max_gpu_threads).filter(|shown| *shown > 0).unwrap_or(usize::MAX))?;
            self.snapshot.forget(Side::Gpu);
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

fn vendors(keep: impl Fn(&dyn Vendor) -> bool) -> Vec<&'static dyn Vendor> {
    VENDORS.iter().copied().filter(|vendor| keep(*vendor)).collect()
}

/// Fails with the reason of each if none has a GPU.
fn available(candidates: &[&'static dyn Vendor], way_on: &str) -> Result<Vec<&'static dyn Vendor>> {
    let (mut found, mut reasons) = (Vec::new(), String::new());
    for vendor in candidates {
        match vendor.availability() {
            Ok(()) => found.push(*vendor),
            Err(why) => reasons += &format!("\n{}: {why}.", vendor.runtime()),
        }
    }
    if found.is_empty() {
        Err(Error::Refused(format!("there is no GPU to debug. {way_on}.{reasons}")))
    } else {
        Ok(found)
    }
}

fn lookup(launch: &Launch, name: &str) -> Option<OsString> {
    launch.env.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone())
}

fn change_environment(launch: &mut Launch, changes: Vec<(OsString, Option<OsString>)>) {
    for (name, value) in changes {
        launch.env.retain(|(known, _)| *known != name);
        launch.env.extend(value.map(|value| (name, value)));
    }
}
