//! Setting data breakpoints, and judging the accesses that they catch.

use lanescope_target::{Access, Error, Pc, Result, WatchId, Wave};
use nix::errno::Errno;
use nix::unistd::Pid;

use super::Process;
use super::inspect::AtTrap;
use super::thread::wave_id;
use crate::memory::Memory;
use crate::watches::Watches;

impl Process {
    /// Debug registers can be written only in a stopped thread. Those that were running go on at the next poll.
    pub(super) fn change_watch(
        &mut self,
        id: WatchId,
        change: impl FnOnce(&mut Watches, &Memory) -> Result<()>,
    ) -> Result<()> {
        self.stop_all();
        self.waker.wake_by_ref();
        change(&mut self.watches, &self.memory)?;
        self.arm_all().map_err(|error| {
            self.watches.remove(id);
            let _ = self.arm_all();
            Error::Failed(format!(
                "the kernel refused a debug register ({error}); another tool may hold them, or this virtual machine \
                 has none"
            ))
        })
    }

    pub(super) fn arm_all(&mut self) -> nix::Result<()> {
        for thread in self.threads.values_mut() {
            match self.watches.arm(thread.tid) {
                Ok(()) => thread.is_armed = true,
                // It is dying, or waits for its vfork child and is armed when it comes back.
                Err(Errno::ESRCH) => thread.is_armed = false,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Returns whether a watcher wants a stop.
    pub(super) fn judge_touches(&mut self, tid: Pid) -> bool {
        let Some(thread) = self.threads.get_mut(&tid).filter(|thread| !thread.touches.is_empty()) else { return false };
        let (touches, pc) = (std::mem::take(&mut thread.touches), thread.pc());
        let (wave, state) = (Wave::host_thread(wave_id(tid), Pc(pc), None), AtTrap::new(self));
        let mut stops = false;
        for touch in touches.iter().filter(|_| self.calling.is_none()) {
            let (is_write, old, new, pc) = (touch.is_write, &*touch.old, &*touch.new, Pc(pc.wrapping_sub(1)));
            let access = Access { lanes: wave.active, is_write, pc, offset: 0, old: Some(old), new, is_replay: false };
            stops |=
                self.watches.watcher(touch.id).is_some_and(|watcher| !watcher.judge(&state, &wave, &access).is_empty());
        }
        stops
    }
}
