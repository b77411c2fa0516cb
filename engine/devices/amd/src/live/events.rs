//! Takes in the library's events. Each has to be acknowledged, and some hold up the program until they are.

use lanescope_target::{Event, HostTrap, Pc, Result, WaveId};

use super::Live;
use crate::api::{Handle, RUNTIME_LOADED, RUNTIME_RESTRICTED, event, query};

const RESTRICTED: &str = "amd-dbgapi cannot debug this program's kernels, which run on without stops. Its ROCm runtime \
                          may be of another version, or another debugger may have the GPU.";

impl Live {
    pub(super) fn take_events(&mut self) -> Result<()> {
        while let Some((event, kind)) = self.state.process.next_event()? {
            let unanswered = self.awaited.len();
            let handled = self.handle(event, kind);
            match self.awaited.range_mut(unanswered..).next_back() {
                Some(last) => *last = Some(event),
                None => self.state.process.acknowledge(event)?,
            }
            handled?;
        }
        Ok(())
    }

    fn handle(&mut self, event: Handle, kind: u32) -> Result<()> {
        match kind {
            event::WAVE_STOP | event::COMMAND_TERMINATED => {
                self.note_stop(WaveId(self.state.process.get(event, query::EVENT_WAVE)?.0))
            }
            event::CODE_OBJECTS_UPDATED => self.refresh_code(),
            event::RUNTIME => {
                let runtime = self.state.process.get(event, query::EVENT_RUNTIME_STATE)?;
                if runtime == RUNTIME_RESTRICTED {
                    self.say_once(RESTRICTED.into());
                }
                self.refresh_host_traps();
                // No event tells of the code that a running program has loaded already.
                if runtime == RUNTIME_LOADED || self.state.code.objects().next().is_some() {
                    self.refresh_code()
                } else {
                    Ok(())
                }
            }
            event::QUEUE_ERROR => {
                self.say_once("A queue of the AMD GPU has failed, and its kernels will not finish.".into());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn refresh_code(&mut self) -> Result<()> {
        for report in self.state.code.refresh(&self.state.process)? {
            self.awaited.extend(matches!(report, Event::ModulesLoaded(_)).then_some(None));
            self.reports.push_back(report);
        }
        self.forget_unloaded_traps();
        self.plant()
    }

    fn refresh_host_traps(&mut self) {
        let wanted: Vec<Pc> = self.state.process.host_breakpoints().into_iter().map(|(_, pc)| pc).collect();
        if wanted != self.host_traps {
            self.reports.push_back(Event::HostTraps(wanted.iter().copied().map(HostTrap::Address).collect()));
            self.awaited.push_back(None);
            self.host_traps = wanted;
        }
    }

    /// The runtime's loader is about to change its list of code, or has.
    pub fn on_host_trap(&mut self, thread: WaveId, pc: Pc) -> Result<()> {
        let breakpoints = self.state.process.host_breakpoints().into_iter().filter(|_| self.is_attached());
        for (breakpoint, _) in breakpoints.filter(|(_, place)| *place == pc) {
            self.state.process.report_hit(breakpoint, thread.0)?;
        }
        self.notifier.ring();
        Ok(())
    }

    /// That makes the library let the loader go, by one more event.
    pub(super) fn acknowledge(&mut self) -> Result<()> {
        if let Some(event) = self.awaited.pop_front().flatten() {
            self.state.process.acknowledge(event)?;
            self.notifier.ring();
        }
        Ok(())
    }
}
