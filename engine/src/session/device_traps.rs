//! Traps in the host that a device has asked for. The user never sees them.

use lanescope_target::HostTrap;

use super::Session;
use crate::{BreakpointRequest, Group, Location, Result, Side, Thread};

impl Session {
    pub(super) fn set_device_traps(&mut self, traps: Vec<HostTrap>) -> Result<()> {
        let location = |trap| match trap {
            HostTrap::Address(pc) => Location::Instruction(pc),
            HostTrap::Function(name) => Location::Function(name.to_owned()),
        };
        self.set_breakpoints(Group::Device, traps.into_iter().map(location).map(BreakpointRequest::at).collect());
        Ok(self.debuggee.control(Side::Gpu)?.acknowledge_modules()?)
    }

    /// The host is halted. What the device then reports is dealt with before the host moves, and may stop the run.
    pub(super) fn serve_device_traps(&mut self) -> Result<()> {
        if !self.breakpoints.has(&Group::Device) {
            return Ok(());
        }
        let is_at_trap = |wave: &&lanescope_target::Wave| {
            let hits = self.breakpoints.ledger.hits(Thread::host(wave.id));
            hits.iter().any(|hit| hit.pc == wave.pc && self.breakpoints.group(hit.breakpoint) == Some(&Group::Device))
        };
        let arrivals: Vec<_> =
            self.inspector().waves(Side::Host)?.iter().filter(is_at_trap).map(|wave| (wave.id, wave.pc)).collect();
        for (thread, pc) in arrivals {
            self.debuggee.gpu.as_mut().map(|gpu| gpu.on_host_trap(thread, pc)).transpose()?;
            self.drain_side(Side::Gpu);
        }
        Ok(())
    }
}
