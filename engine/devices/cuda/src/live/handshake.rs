//! Joining and leaving the driver in the program.

use std::fs::File;
use std::time::{Duration, Instant};

use lanescope_target::{Error, Event, Result};
use nix::unistd::{AccessFlags, access};

use super::api::Api;
use super::library::Driver;
use super::process::{Process, tracer_of};
use super::session::{Phase, Session};
use super::status::Status;
use super::worker::notify;

/// Lazy function loading (without which the driver refuses to attach), stop events, exceptions of exited warps, and no
/// events for switching contexts.
const CAPABILITIES: u32 = 0xf;
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_GPUS: u32 = 64;
const POLL: Duration = Duration::from_millis(5);
const ENDED: &str = "The program was ended, since its driver cannot go on without its debugger. Set `gpu` to \"none\" \
                     to debug its host code.";

/// How far our end of the debugger API is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// If the program's end is not there at the first try, the driver sleeps for half a second before the next. So ours
    /// is opened only when the program starts the driver, or at this time in case that cannot be seen.
    Awaited(Instant),
    Open,
    Closed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// The program has not started the driver.
    Early,
    Late,
}

pub fn arrival(process: &Process) -> Result<Arrival> {
    if let Some(tracer) = tracer_of(process.id()) {
        return Err(Error::Failed(format!(
            "the program and its GPU are already being debugged by process {tracer}. Detach that first"
        )));
    }
    Ok(if process.get("cudbgAttachHandlerAvailable")? == 0 { Arrival::Early } else { Arrival::Late })
}

/// Tells the program's driver that it has a debugger. A failure leaves the program as it was.
pub fn announce(process: &Process, arrival: Arrival) -> Result<Api> {
    let driver = Driver::get()?;
    let api = Api { table: driver.table()?, version: driver.version };
    let client = [
        ("cudbgApiClientPid", std::process::id()),
        ("cudbgApiClientRevision", driver.version.revision),
        ("cudbgSessionId", 0),
    ];
    let join = || {
        for (global, value) in client {
            process.set(global, value)?;
            driver.set_own(global, value)?;
        }
        process.set("cudbgDebuggerCapabilities", CAPABILITIES)?;
        match arrival {
            Arrival::Early => process.set("cudbgIpcFlag", 1),
            Arrival::Late => start_backend(process),
        }
    };
    join().inspect_err(|_| withdraw(process).unwrap_or_default())?;
    Ok(api)
}

/// The driver declines while the interrupted thread holds one of its locks.
fn start_backend(process: &Process) -> Result<()> {
    const ERROR: &str = "cudbgReportedDriverInternalErrorCode";
    let deadline = Instant::now() + PATIENCE;
    loop {
        process.set(ERROR, 0)?;
        process.call("cudbgApiAttach")?;
        match Status::check(process.get(ERROR)?) {
            Err(Status::CANNOT_ATTACH) if Instant::now() < deadline => std::thread::sleep(20 * POLL),
            outcome => return outcome.map_err(|status| status.error("attach")),
        }
    }
}

fn withdraw(process: &Process) -> Result<()> {
    ["cudbgIpcFlag", "cudbgDebuggerCapabilities", "cudbgDebuggerInitialized"]
        .into_iter()
        .try_for_each(|global| process.set(global, 0))
}

/// The file of the first GPU that this process can use, where that is plain to see.
fn visible_gpu() -> Option<String> {
    let chosen = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or_else(|_| "0".into());
    let files = (0..MOST_GPUS).map(|number| format!("/dev/nvidia{number}"));
    let mut usable = files.filter(|file| access(file.as_str(), AccessFlags::R_OK | AccessFlags::W_OK).is_ok());
    usable.nth(chosen.split(',').next()?.parse().ok()?)
}

/// Whether the program has called its driver, which then takes the flag down and waits for the debugger.
fn has_started(process: &Process) -> bool {
    process.get("cudbgIpcFlag").is_ok_and(|flag| flag == 0)
        || process.get("cudbgUseExternalDebugger").is_ok_and(|flag| flag != 0)
}

impl Session {
    /// Once the program has started its driver, it cannot do without our end. Where that is likely to fail, it is opened
    /// at once, while the program can still be left alone.
    pub fn await_program(&mut self) -> Result<()> {
        let Some(gpu) = visible_gpu() else { return self.open_link() };
        // A GPU that nobody has open takes 200 ms to wake, which can pass while an interpreter loads its libraries.
        self.wakeful = std::thread::Builder::new().spawn(|| File::open(gpu)).ok();
        self.link = Link::Awaited(Instant::now() + PATIENCE);
        Ok(())
    }

    /// To be called every millisecond while the link is awaited.
    pub fn open_link_when_due(&mut self) {
        let Link::Awaited(deadline) = self.link else { return };
        if !has_started(&self.process) && Instant::now() < deadline {
            return;
        }
        if let Err(why) = self.open_link() {
            self.events.send(Event::Notice(format!("CUDA kernels cannot be debugged in this run: {why}.")));
            if has_started(&self.process) {
                self.events.send(Event::Notice(ENDED.into()));
                self.process.kill();
            }
            withdraw(&self.process).ok();
        }
    }

    fn open_link(&mut self) -> Result<()> {
        self.link = Link::Closed;
        self.api().initialize(notify).map_err(|status| status.error("start debugging"))?;
        (self.link, self.announces_stops) = (Link::Open, self.api().announces_stops());
        self.check_chosen_devices();
        Ok(())
    }

    pub fn close_link(&mut self) {
        if std::mem::replace(&mut self.link, Link::Closed) == Link::Open {
            self.api().finalize().ok();
        }
    }

    /// The driver now replays the contexts and modules that the program already has.
    pub fn finish_attaching(&mut self) -> Result<()> {
        self.open_link()?;
        if self.process.get("cudbgResumeForAttachDetach")? != 0 {
            self.serve_until(true, "attach")?;
        }
        self.process.set("cudbgIpcFlag", 1)?;
        self.phase = Phase::Running;
        self.halt()
    }

    /// After a failure to attach.
    pub fn give_up(&mut self) {
        withdraw(&self.process).ok();
        self.close_link();
    }

    pub fn detach(&mut self) -> Result<()> {
        self.open_link_when_due();
        if self.link != Link::Open {
            self.link = Link::Closed;
            return withdraw(&self.process);
        }
        self.halt()?;
        self.traps.clear();
        self.parked.clear();
        self.stop_at_launch = false;
        self.launching.clear();
        self.modules.unacknowledged = 0;
        if self.has_faulted {
            return self.resume_all();
        }
        self.run_devices()?;
        self.process.call("cudbgApiDetach")?;
        let flag = self.process.get("cudbgResumeForAttachDetach")?;
        self.is_attached = true;
        if flag != 0 {
            self.api().request_cleanup(flag).map_err(|status| status.error("detach"))?;
            self.serve_until(false, "detach")?;
        }
        withdraw(&self.process)
    }

    fn serve_until(&mut self, attached: bool, action: &str) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while self.is_attached != attached {
            if Instant::now() > deadline {
                return Err(Error::Failed(format!("the NVIDIA driver did not {action} in {} s", PATIENCE.as_secs())));
            }
            std::thread::sleep(POLL);
            self.drain();
            self.release_program();
        }
        Ok(())
    }
}
