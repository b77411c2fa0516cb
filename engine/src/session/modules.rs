//! Code that loads and unloads, and what that means for breakpoints.

use std::path::Path;
use std::sync::Arc;

use lanescope_eval::kernel_name;
use lanescope_symbols::{DebugLevel, Module};
use lanescope_target::{Image, ModuleId};
use rayon::prelude::*;

use super::pocl::pocl_sources;
use super::{Phase, Session};
use crate::breakpoints::{Circumstances, Program};
use crate::code::is_runtime_file;
use crate::platform::is_wrapper;
use crate::{BreakpointStatus, Event, Exception, Filter, ModuleInfo, Reason, Result, Side};

impl Session {
    pub(super) fn on_modules(&mut self, side: Side, images: &[Image]) -> Result<()> {
        let before = self.breakpoints.statuses(&self.sources);
        let mut modules = Vec::new();
        for (image, loaded) in images.iter().zip(images.par_iter().map(Module::load).collect::<Vec<_>>()) {
            self.events
                .extend(image.sources.iter().filter_map(|text| self.sources.add_text(text)).map(Event::TextLoaded));
            match loaded {
                Ok(module) => modules.push(Arc::new(module)),
                Err(error) => {
                    self.notice(format!("Cannot read the symbols of {}: {error}. It runs without them.", image.name))
                }
            }
        }
        for module in &modules {
            self.events.extend(
                pocl_sources(module).iter().filter_map(|text| self.sources.add_text(text)).map(Event::TextLoaded),
            );
            self.remark_on(side, module);
            self.debuggee.modules[side].push(module.clone());
            self.events.push_back(Event::ModuleLoaded(ModuleInfo::of(side, module)));
        }
        self.breakpoints.bind(side, &modules, &self.debuggee, &self.sources);
        self.choose_traced();
        self.plant();
        self.breakpoints.renew_data(side, &mut self.debuggee);
        self.run.escapes.take();
        self.announce_changes(&before);
        self.report_warnings();
        if side == Side::Host {
            self.on_host_libraries(images);
        }

        let stops = side == Side::Gpu && self.stops_at(Filter::Module) && !self.run.is_dump;
        if stops {
            let names: Vec<&str> = images.iter().map(|image| image.name.as_str()).collect();
            let headline = format!("Device code loaded: {}", names.join(", "));
            self.run.module_stops.push_back(Exception::plain(Filter::Module.id(), headline));
        }
        let stops_now = stops && matches!(self.phase, Phase::Running);
        if stops_now {
            self.halt();
        }
        self.debuggee.control(side).ok().map(|control| control.acknowledge_modules()).transpose()?;
        match self.run.module_stops.pop_front_if(|_| stops_now) {
            Some(exception) => self.stop_anywhere(Side::Host, Reason::Exception(exception)),
            None => Ok(()),
        }
    }

    /// Says, once, what the user would otherwise find out by a breakpoint that never binds.
    fn remark_on(&mut self, side: Side, module: &Module) {
        let is_bare = module.debug_level() == DebugLevel::None;
        match side {
            Side::Host if self.debuggee.modules[side].is_empty() => {
                let name = module.name().to_owned();
                let program = match () {
                    () if !is_bare => Program::WithDebugInfo,
                    () if is_wrapper(&name) || module.path().is_some_and(|path| path.starts_with("/usr/bin")) => {
                        Program::Wrapper(name)
                    }
                    () => Program::Bare(name),
                };
                if let (Program::Bare(name), false) = (&program, self.options.no_debug) {
                    self.notice(format!("{name} has no debug info. Build it with -g to stop at its own lines."));
                }
                self.run.program = self.run.program.take().max(Some(program));
                let own = module.source_files().iter().filter(|file| !is_runtime_file(file));
                let folders: Vec<_> =
                    own.filter_map(|file| self.sources.local_path(file).parent().map(Path::to_owned)).collect();
                self.sources.look_for_kernels_in(folders);
            }
            Side::Host => {}
            Side::Gpu => {
                self.run.has_device_code = true;
                self.run.has_bare_device_code |= is_bare;
            }
        }
    }

    /// Debug info is read lazily, so damage can come to light at any time.
    pub(super) fn report_warnings(&mut self) {
        for (_, module) in self.debuggee.all_modules() {
            let warnings = module.take_warnings().into_iter();
            self.events.extend(warnings.map(|warning| Event::Notice(format!("{}: {warning}", module.name()))));
        }
    }

    pub(super) fn on_unload(&mut self, side: Side, id: ModuleId) {
        let before = self.breakpoints.statuses(&self.sources);
        self.breakpoints.unbind(side, id);
        self.run.escapes.take();
        for module in self.debuggee.modules[side].extract_if(.., |module| module.id() == id) {
            if side == Side::Host {
                self.breakpoints.forget_tracing(&module);
            }
            self.events.push_back(Event::ModuleUnloaded(ModuleInfo::of(side, &module)));
        }
        self.announce_changes(&before);
    }

    pub(super) fn announce_changes(&mut self, before: &[BreakpointStatus]) {
        let changed =
            self.breakpoints.statuses(&self.sources).into_iter().zip(before).filter(|(now, then)| now != *then);
        self.events.extend(changed.map(|(status, _)| Event::BreakpointChanged(status.id)));
    }

    /// A line for each breakpoint that has not fired in this run, with the cause.
    pub fn explain_breakpoints(&self) -> Vec<String> {
        let dispatches = self.gpu().map(|gpu| gpu.dispatches()).unwrap_or_default();
        let circumstances = Circumstances {
            has_gpu: self.options.gpu != crate::GpuChoice::None,
            missing_library: self.run.missing_library.clone(),
            program: self.run.program.clone(),
            has_device_code: self.run.has_device_code,
            has_bare_device_code: self.run.has_bare_device_code,
            kernels_run: dispatches.iter().map(|progress| kernel_name(&progress.dispatch.kernel)).collect(),
        };
        self.breakpoints.explain(&self.sources, &circumstances)
    }
}
