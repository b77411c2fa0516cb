//! Starting and ending a run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lanescope_builtin::Builtin;
use lanescope_host::{Launch, Process, TerminalLaunch, inspect_program};
use lanescope_target::ExitStatus;

use super::{Phase, Run, Session};
use crate::debuggee::Debuggee;
use crate::inspect::Snapshot;
use crate::{Binding, BreakpointRequest, Error, Event, GpuChoice, Group, Location, Options, Reason, Result, Side};

impl Session {
    /// Ends any earlier run. [`Event::Ready`] follows.
    pub fn launch(&mut self, launch: Launch, options: Options) -> Result<()> {
        let launched =
            self.prepare(launch, options).and_then(|launch| Ok(Process::launch(&launch, self.waker.clone())?));
        launched.map(|process| self.adopt(process)).inspect_err(|_| self.end())
    }

    /// Returns the path to give [`run_launcher`](crate::run_launcher) in the terminal. [`Event::Ready`] or
    /// [`Event::LaunchFailed`] follows.
    pub fn launch_in_terminal(&mut self, launch: Launch, options: Options) -> Result<PathBuf> {
        let listening =
            self.prepare(launch, options).and_then(|launch| Ok(TerminalLaunch::listen(launch, self.waker.clone())?));
        let terminal = listening.inspect_err(|_| self.end())?;
        let path = terminal.socket_path().to_owned();
        self.phase = Phase::Connecting(terminal);
        Ok(path)
    }

    fn begin(&mut self, options: Options) {
        self.end();
        self.sources.begin_run(options.source_map.clone());
        self.options = options;
    }

    fn prepare(&mut self, mut launch: Launch, options: Options) -> Result<Launch> {
        self.begin(options);
        let facts = inspect_program(&launch.program)?;
        let folders = [Some(launch.cwd.clone()), launch.program.parent().map(Path::to_owned)];
        self.sources.look_for_kernels_in(
            launch.args.iter().map(|arg| launch.cwd.join(arg)).chain(folders.into_iter().flatten()),
        );
        match self.options.gpu {
            GpuChoice::None => {}
            GpuChoice::Hardware => return Err(Error::Refused("this version debugs no GPU hardware".to_owned())),
            _ if facts.needs_cuda => return Err(Error::Refused("a CUDA program needs an NVIDIA GPU".to_owned())),
            GpuChoice::Auto | GpuChoice::Builtin => self.start_builtin(&mut launch)?,
        }
        Ok(launch)
    }

    fn start_builtin(&mut self, launch: &mut Launch) -> Result<()> {
        if self.options.devices.as_ref().is_some_and(|devices| devices.iter().any(|device| *device != 0)) {
            return Err(Error::Refused(
                "`devices` names a GPU that does not exist; the built-in GPU is device 0".to_owned(),
            ));
        }
        let options = lanescope_builtin::Options { simd_width: self.options.simd_width };
        let (builtin, device) = Builtin::debug(options, self.waker.clone())?;
        let lookup = |name: &str| launch.env.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone());
        let changes = builtin.environment(lookup);
        change_environment(launch, changes);
        self.debuggee.builtin = Some(builtin);
        self.debuggee.gpu = Some(device);
        self.apply_filters();
        if self.options.gpu == GpuChoice::Auto {
            self.notice("OpenCL, SYCL and OpenMP kernels run on the built-in GPU.".to_owned());
        }
        Ok(())
    }

    pub(super) fn adopt(&mut self, process: Process) {
        let pid = lanescope_target::Host::pid(&process);
        self.debuggee.host = Some(Box::new(process));
        self.phase = Phase::Loaded;
        self.drain();
        if self.has_program() {
            self.events.push_back(Event::Ready { pid: Some(pid) });
        }
    }

    /// Lets a program that is ready run.
    pub fn start(&mut self) -> Result<()> {
        if !matches!(self.phase, Phase::Loaded) {
            return Ok(());
        }
        self.phase = Phase::Stopped;
        if self.options.stop_on_entry && !self.options.no_debug {
            let main = vec![BreakpointRequest::at(Location::Function("main".to_owned()))];
            if !self.set_breakpoints(Group::Entry, main).iter().all(|main| matches!(main.binding, Binding::Bound(_))) {
                self.breakpoints.remove(&Group::Entry);
                return self.stop_anywhere(Side::Host, Reason::Entry);
            }
        }
        self.resume_all()
    }

    /// Asks the program to end, and lets it run with no stop so that it can.
    pub fn terminate(&mut self) -> Result<()> {
        let was_asked = std::mem::replace(&mut self.options.no_debug, true);
        if was_asked || !matches!(self.phase, Phase::Running | Phase::Stopped) || self.debuggee.host.is_none() {
            self.end();
            return Ok(());
        }
        self.halt();
        self.plant();
        self.apply_filters();
        self.debuggee.host.as_mut().map(|host| host.terminate()).transpose()?;
        self.resume_all()
    }

    /// Leaves the program running by itself.
    pub fn detach(&mut self) -> Result<()> {
        if self.debuggee.builtin.is_some() {
            return Err(Error::Refused(
                "the program cannot be left running, since its built-in GPU ends with the debugger".to_owned(),
            ));
        }
        self.options.no_debug = true;
        self.halt();
        self.plant();
        self.debuggee.host.as_mut().map(|host| host.detach()).transpose()?;
        self.end();
        Ok(())
    }

    pub(super) fn on_exit(&mut self, status: ExitStatus) {
        self.flush_logs();
        if let ExitStatus::Signal { name, .. } = &status {
            self.notice(format!("The program was ended by {name}."));
        }
        if !self.options.no_debug {
            self.explain_breakpoints().into_iter().for_each(|line| self.notice(line));
        }
        self.release();
        self.events.push_back(Event::Exited(status));
    }

    /// Kills a program that was launched, with no event about its end.
    pub fn end(&mut self) {
        let before = self.breakpoints.statuses(&self.sources);
        self.release();
        self.announce_changes(&before);
    }

    fn release(&mut self) {
        self.phase = Phase::Idle;
        self.snapshot = Snapshot::default();
        self.debuggee = Debuggee::default();
        self.run = Run::default();
        self.breakpoints.reset();
    }
}

fn change_environment(launch: &mut Launch, changes: Vec<(OsString, Option<OsString>)>) {
    for (name, value) in changes {
        launch.env.retain(|(known, _)| *known != name);
        launch.env.extend(value.map(|value| (name, value)));
    }
}
