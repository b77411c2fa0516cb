//! Takes in what the back ends report.

use lanescope_target::Event as Report;

use super::{Phase, Session};
use crate::{BreakpointId, Event, Reason, Result, Side, Thread};

const LOADER_COMPLAINT: &str = ": error while loading shared libraries: ";
/// A child process that prints without end must not keep the session draining.
const MAX_DRAINED: usize = 10_000;

impl Session {
    /// Never blocks, and does a bounded amount of work: if it returns `None` with more to do, the waker has been woken.
    pub fn poll(&mut self) -> Option<Event> {
        if self.events.is_empty() {
            self.accept_terminal();
            if self.take_reports() {
                self.waker.wake_by_ref();
            }
            self.take_logs();
        }
        self.events.pop_front()
    }

    /// An event that has already happened.
    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn accept_terminal(&mut self) {
        let Phase::Connecting(terminal) = &mut self.phase else { return };
        let accepted = terminal.try_accept(&self.options);
        if let Err(error) = accepted.and_then(|process| process.map_or(Ok(()), |process| self.adopt(process))) {
            self.end();
            self.events.push_back(Event::LaunchFailed(error.to_string()));
        }
    }

    /// Takes one report from each side, and returns whether there was any.
    fn take_reports(&mut self) -> bool {
        self.take_report(Side::Gpu) | self.take_report(Side::Host)
    }

    fn take_report(&mut self, side: Side) -> bool {
        let Some(report) = self.debuggee.backend_mut(side).and_then(|backend| backend.poll()) else { return false };
        if let Err(error) = self.on_report(side, report) {
            self.notice(format!("The debugger could not go on: {error}"));
            if matches!(self.phase, Phase::Running) {
                self.stop_anywhere(side, Reason::Pause).unwrap_or_else(|error| tracing::debug!("cannot stop: {error}"));
            }
        }
        true
    }

    /// Takes what halted back ends have to say.
    pub(super) fn drain(&mut self) {
        (0..MAX_DRAINED).all(|_| self.take_reports());
    }

    pub(super) fn drain_side(&mut self, side: Side) {
        (0..MAX_DRAINED).all(|_| self.take_report(side));
    }

    fn on_report(&mut self, side: Side, report: Report) -> Result<()> {
        let is_running = matches!(self.phase, Phase::Running);
        match report {
            Report::ModulesLoaded(images) => return self.on_modules(side, &images),
            Report::ModuleUnloaded(id) => {
                self.on_unload(side, id);
                // Steps and watches end with their program, at `exec`.
                if self.debuggee.modules[Side::Host].is_empty() {
                    (self.run.steps[Side::Host], self.run.single_steps) = Default::default();
                    for id in self.breakpoints.watched_on(Side::Host) {
                        self.stop_watching(id, "another program has taken the place of its own");
                    }
                }
            }
            Report::HostTraps(traps) => return self.set_device_traps(traps),
            Report::Stopped if is_running => return self.on_halted(side),
            Report::LeadEnded if is_running => return self.on_lead_ended(side),
            Report::Stopped | Report::LeadEnded => {}
            Report::ThreadStarted(wave) => self.events.push_back(Event::ThreadStarted(Thread { side, wave })),
            Report::ThreadEnded(wave) => {
                self.run.parked.remove(&Thread { side, wave });
                self.run.single_steps.remove(&Thread { side, wave });
                self.events.push_back(Event::ThreadEnded(Thread { side, wave }));
            }
            Report::Output(stream, text) => {
                self.take_logs();
                if let Some((_, rest)) =
                    text.split_once(LOADER_COMPLAINT).filter(|_| self.run.missing_library.is_none())
                {
                    self.run.missing_library = rest.split_once(": cannot open").map(|(name, _)| name.to_owned());
                }
                self.events.push_back(Event::Output(stream, text));
            }
            Report::Notice(text) => self.notice(text),
            Report::Note(note) => self.notice(self.inspector().describe_note(&note)),
            Report::WatchEnded(id) => self.retire_watch(BreakpointId(id.0)),
            Report::Exited(status) => {
                self.halt_side(Side::Gpu);
                while let Some(last) = self.debuggee.gpu.as_mut().and_then(|gpu| gpu.poll()) {
                    if matches!(last, Report::Notice(_) | Report::Note(_)) {
                        self.on_report(Side::Gpu, last)?;
                    }
                }
                self.on_exit(status);
            }
        }
        Ok(())
    }

    fn take_logs(&mut self) {
        for (line, location) in self.breakpoints.ledger.take_logs() {
            self.events.push_back(Event::Log(line, location.map(|location| self.sources.present(&location))));
        }
    }

    pub(super) fn flush_logs(&mut self) {
        self.breakpoints.flush_log_counts();
        self.take_logs();
    }
}
