//! Modules, as the driver loads them function by function.

use std::collections::HashMap;

use lanescope_target::{Event, ModuleId, Result};

use super::api::ImageHandle;
use super::session::{Phase, Session};

#[derive(Default)]
pub struct Modules {
    /// By the driver's handle. A module has an id once it has been reported.
    known: HashMap<u64, (ImageHandle, Option<ModuleId>)>,
    last_id: u64,
    /// The modules of other devices are not reported, so they get no traps.
    pub chosen_devices: Option<Vec<u32>>,
    /// The reports that the engine has not answered. The program waits for them.
    pub unacknowledged: usize,
    /// The module that the program waits on, if none of its code can have run yet.
    pub unused: Option<ModuleId>,
}

impl Session {
    pub fn check_chosen_devices(&self) {
        let Some(chosen) = &self.modules.chosen_devices else { return };
        let count = self.api().device_count().unwrap_or(u32::MAX);
        for absent in chosen.iter().filter(|&&device| device >= count) {
            self.events.send(Event::Notice(format!(
                "`devices` names GPU {absent}, but the NVIDIA driver has {count}, numbered from 0. Kernels on a GPU that \
                 is not named run past every breakpoint."
            )));
        }
    }

    pub fn load_module(&mut self, module: u64, image: ImageHandle) {
        if self.modules.chosen_devices.as_ref().is_none_or(|chosen| chosen.contains(&image.device)) {
            self.modules.known.insert(module, (image, None));
            self.report_module(module);
        }
    }

    pub fn acknowledge_modules(&mut self) -> Result<()> {
        self.modules.unacknowledged = self.modules.unacknowledged.saturating_sub(1);
        if self.modules.unacknowledged == 0 {
            self.modules.unused = None;
            self.traps.retain(|_, trap| !trap.is_stale);
            self.arm()?;
            if self.phase == Phase::Running {
                self.release_program();
            }
        }
        Ok(())
    }

    /// An image has the addresses of the functions loaded so far, so each new batch replaces the module.
    pub fn report_module(&mut self, module: u64) {
        let Some(&(handle, old)) = self.modules.known.get(&module) else { return };
        self.modules.last_id += 1;
        let id = ModuleId(self.modules.last_id);
        let bytes = self.api().relocated_image(handle).map_err(|status| status.to_string());
        if let Some(old) = old {
            // Other kernels of the module may be running, so its traps stay until the engine has set them anew.
            for (_, trap) in self.traps.iter_mut().filter(|(_, trap)| trap.module == old) {
                trap.is_stale = true;
            }
            self.state.code.remove(old);
            self.events.send(Event::ModuleUnloaded(old));
        }
        let code = &mut self.state.code;
        let image = bytes.and_then(|bytes| code.add(id, handle.device, bytes).map_err(|why| why.to_string()));
        self.modules.known.insert(module, (handle, matches!(image, Ok(Some(_))).then_some(id)));
        match image {
            Ok(Some(image)) => {
                self.modules.unacknowledged += 1;
                self.modules.unused = old.is_none().then_some(id);
                self.events.send(Event::ModulesLoaded(vec![image]));
            }
            Ok(None) => {}
            Err(why) => self
                .events
                .send(Event::Notice(format!("A CUDA module cannot be read, so it cannot be debugged: {why}."))),
        }
    }

    pub fn unload_module(&mut self, module: u64) {
        let Some((_, Some(id))) = self.modules.known.remove(&module) else { return };
        let code = &self.state.code;
        let is_inside = |pc| code.function_at(pc).is_some_and(|function| function.module == id);
        self.traps.retain(|&pc, _| !is_inside(pc));
        self.launching.retain(|_, &mut entry| !is_inside(entry));
        // The next module may get the same addresses.
        self.arm().ok();
        self.state.code.remove(id);
        self.events.send(Event::ModuleUnloaded(id));
    }
}
