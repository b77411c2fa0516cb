//! Starting and ending a run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lanescope_target::{ExitStatus, Host, patience};

use super::{Phase, Run, Session};
use crate::debuggee::Debuggee;
use crate::inspect::Snapshot;
use crate::platform::{self, Terminal, VENDORS};
use crate::{
    Binding, BreakpointRequest, Error, Event, GpuChoice, Group, Launch, Location, Options, Reason, Result, Side,
};

/// After this long, the host is freed of its traps though the GPU's driver has yet to halt.
const HALT_BEFORE_DETACH: Duration = Duration::from_secs(1);

struct Deadline(Instant);

impl patience::Owner for Deadline {
    fn gives_up(&self) -> bool {
        Instant::now() > self.0
    }
}

impl Session {
    /// Ends any earlier run. [`Event::Ready`] follows.
    pub fn launch(&mut self, launch: Launch, options: Options) -> Result<()> {
        let launched = self
            .prepare(launch, options)
            .and_then(|launch| platform::launch(&launch, &self.options, self.waker.clone()));
        launched.and_then(|process| self.adopt(process)).inspect_err(|_| self.end())
    }

    /// Returns the path to give [`run_launcher`](crate::run_launcher) in the terminal. [`Event::Ready`] or
    /// [`Event::LaunchFailed`] follows.
    pub fn launch_in_terminal(&mut self, launch: Launch, options: Options) -> Result<PathBuf> {
        let listening = self.prepare(launch, options).and_then(|launch| Terminal::listen(launch, self.waker.clone()));
        let terminal = listening.inspect_err(|_| self.end())?;
        let path = terminal.address().to_owned();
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
        let facts = platform::inspect_program(&launch.program)?;
        let folders = [Some(launch.cwd.clone()), launch.program.parent().map(Path::to_owned)];
        self.sources.look_for_kernels_in(
            launch.args.iter().map(|arg| launch.cwd.join(arg)).chain(folders.into_iter().flatten()),
        );
        self.choose_gpu(&mut launch, &facts)?;
        Ok(launch)
    }

    /// If it fails, the program is left running. [`Event::Ready`] follows.
    pub fn attach(&mut self, pid: u32, options: Options) -> Result<()> {
        self.begin(options);
        self.run.is_attached = true;
        let attached = self.attach_gpu(pid).and_then(|()| platform::attach(pid, &self.options, self.waker.clone()));
        attached.and_then(|process| self.adopt(process)).inspect_err(|_| self.end())
    }

    /// [`Event::Ready`] follows, and [`Session::start`] then shows the stop.
    pub fn open_dumps(&mut self, paths: &[PathBuf], program: Option<&Path>, options: Options) -> Result<()> {
        self.begin(options);
        (self.run.is_dump, self.options.non_stop) = (true, false);
        paths.iter().try_for_each(|path| self.open_dump(path, paths, program)).inspect_err(|_| self.end())?;
        self.become_ready(None)
    }

    /// One file can hold both sides.
    fn open_dump(&mut self, path: &Path, all: &[PathBuf], program: Option<&Path>) -> Result<()> {
        let host = platform::open_core(path, program)?;
        let (has_host, vendor) = (host.is_some(), VENDORS.iter().copied().find(|vendor| vendor.is_dump(path)));
        // The first maker says what is wrong with a file that nobody knows.
        let vendor = vendor.or(VENDORS.first().copied().filter(|_| !has_host));
        if has_host && self.debuggee.host.is_some() || vendor.is_some() && self.debuggee.gpu.is_some() {
            return Err(Error::Refused(
                "`coreFile` takes one Linux core file, one GPU dump, or one of each".to_owned(),
            ));
        }
        if has_host {
            self.debuggee.host = host;
        }
        match vendor.map(|vendor| vendor.open_dump(path, all)) {
            Some(Ok(gpu)) => (self.debuggee.gpu, self.run.vendor) = (Some(gpu), vendor),
            Some(Err(why)) if has_host => self.notice(format!("The GPU's part of the core cannot be read: {why}")),
            Some(Err(why)) => return Err(why.into()),
            None => {}
        }
        Ok(())
    }

    pub(super) fn adopt(&mut self, process: Box<dyn Host>) -> Result<()> {
        let pid = self.debuggee.host.insert(process).pid();
        self.become_ready(Some(pid))
    }

    fn become_ready(&mut self, pid: Option<u32>) -> Result<()> {
        self.phase = Phase::Loaded;
        self.drain();
        if let Some(why) = self.run.gpu_failure.take().filter(|_| self.options.gpu == GpuChoice::Hardware) {
            return Err(why);
        }
        if self.has_program() {
            self.events.push_back(Event::Ready { pid });
        }
        Ok(())
    }

    /// Lets a program that is ready run.
    pub fn start(&mut self) -> Result<()> {
        if !matches!(self.phase, Phase::Loaded) {
            return Ok(());
        }
        self.phase = Phase::Stopped;
        if self.run.is_dump || self.run.is_attached && self.options.stop_on_entry {
            return if self.report_unshown()? { Ok(()) } else { self.stop_anywhere(Side::Gpu, Reason::Entry) };
        }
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
        if was_asked || !matches!(self.phase, Phase::Running | Phase::Stopped) || self.run.is_dump {
            self.end();
            return Ok(());
        }
        self.halt();
        self.let_go(|_| true);
        self.set_data_breakpoints(Vec::new());
        self.choose_traced();
        self.plant();
        self.apply_filters();
        self.debuggee.host.as_mut().map(|host| host.terminate()).transpose()?;
        self.resume_all()
    }

    /// Ends the run. With `kills` unsaid, a program that was launched is killed, and one that was attached to runs on.
    pub fn leave(&mut self, kills: Option<bool>) -> Result<()> {
        let outcome = match kills {
            Some(true) if self.run.is_attached => {
                self.debuggee.host.as_mut().map_or(Ok(()), |host| Ok(host.terminate()?))
            }
            Some(false) if self.debuggee.builtin.is_some() => {
                Err(Error::Refused("the program was ended, since its built-in GPU ends with the debugger".to_owned()))
            }
            Some(false) => self.detach(),
            _ => Ok(()),
        };
        self.end();
        outcome
    }

    fn detach(&mut self) -> Result<()> {
        self.run.is_attached = false;
        patience::attempt(Arc::new(Deadline(Instant::now() + HALT_BEFORE_DETACH)), || self.halt());
        let Debuggee { host, gpu, .. } = &mut self.debuggee;
        let mut leave_host = || host.as_mut().map_or(Ok(()), |host| host.detach());
        let mut leave_gpu = || gpu.as_mut().map_or(Ok(()), |gpu| gpu.detach());
        let gpu_first = self.run.vendor.is_some_and(|vendor| vendor.detaches_first());
        let leave = || if gpu_first { leave_gpu().and(leave_host()) } else { leave_host().and(leave_gpu()) };
        Ok(patience::regardless(leave)?)
    }

    pub(super) fn on_exit(&mut self, status: ExitStatus) {
        self.flush_logs();
        self.give_up_awaited(false);
        // The loader ends the program with this status, and before it reports any library.
        let has_libraries = self.debuggee.modules[Side::Host].iter().any(|module| module.name().starts_with("libc.so"));
        if status == ExitStatus::Code(127) && !has_libraries {
            self.run.missing_library.get_or_insert_with(|| "a library".to_owned());
        } else if status != ExitStatus::Code(127) {
            self.run.missing_library = None;
        }
        if let ExitStatus::Signal { name, .. } = &status {
            self.notice(format!("The program was ended by {name}."));
        }
        if !self.options.no_debug {
            self.explain_breakpoints().into_iter().for_each(|line| self.notice(line));
        }
        self.drop_run();
        self.events.push_back(Event::Exited(status));
    }

    /// Kills a program that was launched and frees one that was attached to, with no event about it.
    pub fn end(&mut self) {
        if self.run.is_attached
            && let Err(error) = self.detach()
        {
            self.notice(format!("Could not detach cleanly: {error}"));
        }
        let before = self.breakpoints.statuses(&self.sources);
        self.drop_run();
        self.events.retain(|event| !matches!(event, Event::Ready { .. }));
        self.announce_changes(&before);
    }

    fn drop_run(&mut self) {
        self.phase = Phase::Idle;
        self.snapshot = Snapshot::default();
        patience::regardless(|| self.debuggee = Debuggee::default());
        self.run = Run::default();
        self.breakpoints.reset();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end();
    }
}
