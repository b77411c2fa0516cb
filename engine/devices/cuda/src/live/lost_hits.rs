//! Warns that blocks can slip past a breakpoint.
//!
//! To step warps off a breakpoint, the driver takes it out and lets the GPU run for a few milliseconds with the other
//! resident warps held. Blocks that are yet to start are not held, and now and then hundreds of them run through one
//! multiprocessor unseen. Neither filling vacant places first nor a second breakpoint at the kernel's entry prevents it.

use lanescope_target::Event;

use super::session::Session;

const WARNING: &str = "This launch has more blocks than fit on the GPU. Each time that the NVIDIA driver resumes it from \
                       a breakpoint, blocks that have not started can run past unseen. The first stop misses nothing, \
                       and neither does a launch that fits.";

impl Session {
    /// To be called before the GPU resumes. It speaks once in a session.
    pub fn warn_of_waiting_blocks(&mut self) {
        let multiprocessors =
            self.roster.tables.iter().map(|table| u64::from(table.multiprocessors)).min().unwrap_or(0);
        let on_trap = self.state.warps.values().find(|resident| self.traps.contains_key(&resident.warp.pc()));
        let Some(dispatch) = on_trap.map(|resident| &resident.dispatch).filter(|_| !self.has_warned) else { return };
        let blocks = dispatch.group_count().volume();
        let progress = self.state.progress(dispatch);
        if progress.resident >= multiprocessors && blocks > progress.resident {
            self.has_warned = true;
            self.events.send(Event::Notice(WARNING.into()));
        }
    }
}
