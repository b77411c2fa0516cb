//! Joining and leaving the driver in the program.

use std::time::{Duration, Instant};

use lanescope_target::{Error, Result};

use super::api::Api;
use super::library::Driver;
use super::process::Process;
use super::session::{Phase, Session};
use super::status::Status;

/// Lazy function loading (without which the driver refuses to attach), stop events, exceptions of exited warps, and no
/// events for switching contexts.
const CAPABILITIES: u32 = 0xf;
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// The program has not started the driver.
    Early,
    Late,
}

pub fn arrival(process: &Process) -> Result<Arrival> {
    if let Some(tracer) = process.tracer() {
        return Err(Error::Failed(format!(
            "the program and its GPU are already being debugged by process {tracer}. Detach that first"
        )));
    }
    Ok(if process.get("cudbgAttachHandlerAvailable")? == 0 { Arrival::Early } else { Arrival::Late })
}

/// A failure leaves the program as it was.
pub fn connect(process: &Process, arrival: Arrival, callback: extern "C" fn(*const u8)) -> Result<Api> {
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
            Arrival::Early => process.set("cudbgIpcFlag", 1)?,
            Arrival::Late => start_backend(process)?,
        }
        api.initialize(callback).map_err(|status| status.error("start debugging"))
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

impl Session {
    /// The driver now replays the contexts and modules that the program already has.
    pub fn finish_attaching(&mut self) -> Result<()> {
        if self.process.get("cudbgResumeForAttachDetach")? != 0 {
            self.serve_until(true, "attach")?;
        }
        self.process.set("cudbgIpcFlag", 1)?;
        self.phase = Phase::Running;
        self.halt()
    }

    /// After a failure to attach.
    pub fn give_up(&self) {
        withdraw(&self.process).ok();
        self.api().finalize().ok();
    }

    pub fn detach(&mut self) -> Result<()> {
        self.halt()?;
        self.traps.clear();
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
