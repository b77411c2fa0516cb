//! Resuming and halting. The driver stops and resumes single threads, while the engine deals with the GPU as a whole.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use lanescope_target::{Cause, Error, Event, Result, Resume, WaveId};

use crate::registers::CR0;
use crate::session::Session;
use crate::state::{Resident, State};
use crate::thread::Thread;

/// The driver itself gives the threads two seconds.
const INTERRUPT_PATIENCE: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_millis(2);
/// A thread that is missed then stays halted for good.
const SILENCE_BEFORE_DETACH: Duration = Duration::from_millis(100);
const PAUSE_BETWEEN_POLLS: Duration = Duration::from_micros(200);
/// So many threads are judged before the engine's requests have a turn.
const BATCH: usize = 64;

impl State {
    /// Prepares a thread for the next resume.
    fn make_ready(&mut self, thread: &Thread, passes_breakpoint: bool, single_steps: bool) -> Result<()> {
        let tile = self.tile_mut(thread.tile)?;
        let mut control = thread.control(tile)?;
        control.prepare(passes_breakpoint, single_steps);
        thread.write(tile, CR0, control.0)?;
        for set in [&mut tile.arrived, &mut tile.interrupted, &mut tile.read, &mut tile.ended] {
            set.remove(&thread.slot);
        }
        tile.ready.insert(thread.slot);
        Ok(())
    }

    pub fn release(&mut self, id: WaveId, single_steps: bool) -> Result<()> {
        let resident = self.residents.remove(&id).ok_or(Error::NoSuchWave)?;
        let Resident { thread, wave, passes_trap } = &resident;
        // Code that we have no image of may have bits of its own.
        let has_bit = self.traps.is_planted(wave.pc)
            || self.code.instruction(wave.pc).is_none_or(|instruction| instruction.has_breakpoint());
        let passes = has_bit && (*passes_trap || wave.cause.is_some());
        let prepared = self.make_ready(thread, passes, single_steps);
        prepared.inspect_err(|_| drop(self.residents.insert(id, resident)))
    }

    pub fn set_off(&mut self, holds_others: bool) -> Result<()> {
        Ok(self.tiles.values_mut().try_for_each(|tile| tile.set_off(holds_others))?)
    }
}

impl Session {
    pub fn resume(&mut self, resume: Resume) -> Result<()> {
        match resume {
            Resume::All if self.is_running => {}
            Resume::Lead(..) if self.is_running => return Err(Error::Running),
            Resume::All => self.release_residents(|_| true)?,
            Resume::Lead(lead, others) => self.start_step(lead, others)?,
        }
        self.is_running = true;
        self.pay_acknowledgements()
    }

    /// Lets everything run, but for the waves that are parked or that `goes` holds back.
    pub fn release_residents(&mut self, goes: impl Fn(&Resident) -> bool) -> Result<()> {
        let free = self.state.residents.iter().filter(|(id, resident)| goes(resident) && !self.parked.contains(id));
        free.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().try_for_each(|id| self.state.release(id, false))?;
        for (id, tile) in self.state.tiles.iter().map(|(id, tile)| (*id, tile.ended.clone())).collect::<Vec<_>>() {
            tile.into_iter().try_for_each(|slot| self.state.make_ready(&Thread::new(id, slot), true, false))?;
        }
        self.state.tiles.values_mut().for_each(|tile| tile.is_free = true);
        Ok(())
    }

    /// Does a bounded amount of what there is to do, and returns whether there was anything.
    pub fn work(&mut self) -> Result<bool> {
        let mut was_busy = self.take_events()?;
        if self.is_running && std::mem::take(&mut self.has_stray_fault) {
            self.stop(Event::Stopped)?;
        }
        if self.is_running && self.step.is_some() {
            was_busy |= self.tend_step()?;
        }
        if self.is_running && !self.holds_others() {
            was_busy |= self.judge_arrivals()?;
        }
        if self.is_running && (self.step.is_some() || self.state.unread() == 0) {
            self.state.set_off(self.holds_others())?;
        }
        Ok(was_busy)
    }

    /// The first thread with a cause ends the run, and the rest are left unread.
    fn judge_arrivals(&mut self) -> Result<bool> {
        let is_busy = self.state.unread() > 0;
        for _ in 0..BATCH {
            let Some(thread) = self.next_unread().filter(|_| self.is_running) else { break };
            if !thread.control(&self.state.tiles[&thread.tile])?.has_own_reason() {
                self.state.make_ready(&thread, false, false)?;
                continue;
            }
            let id = self.admit(thread)?;
            match self.state.residents[&id].wave.cause {
                None => self.state.release(id, false)?,
                Some(Cause::Trap(_) | Cause::Launch) if self.step.is_some() => {}
                Some(_) => self.stop(Event::Stopped)?,
            }
        }
        Ok(is_busy)
    }

    pub fn stop(&mut self, event: Event) -> Result<()> {
        self.halt()?;
        self.events.send(event);
        Ok(())
    }

    pub fn halt(&mut self) -> Result<()> {
        self.is_running = false;
        let step = self.step.take();
        for id in self.state.tile_ids() {
            let answer = self.state.tile_mut(id)?.interrupt();
            self.unless_lost(id, answer)?;
        }
        let was_interrupted = self.state.tiles.values().any(|tile| tile.awaits_interrupt);
        if !self.await_events(INTERRUPT_PATIENCE, |state| state.tiles.values().any(|tile| tile.awaits_interrupt))? {
            self.state.tiles.values_mut().for_each(|tile| tile.awaits_interrupt = false);
            self.say_once("The Intel GPU does not answer an interrupt. Its threads may still be running.".into());
        }
        if was_interrupted {
            self.take_stragglers(SILENCE)?;
        }
        step.map(|step| self.wind_up(step)).transpose()?;
        self.state.set_marks(BTreeSet::new())
    }

    /// The driver answers an interrupt before it tells of the threads that stopped by themselves, and marks no end.
    fn take_stragglers(&mut self, silence: Duration) -> Result<()> {
        self.take_events()?;
        std::thread::sleep(silence);
        while self.take_events()? {
            std::thread::sleep(silence);
        }
        Ok(())
    }

    /// Takes events until it is no longer `waiting`, and returns whether that came in time.
    pub fn await_events(&mut self, patience: Duration, waiting: impl Fn(&State) -> bool) -> Result<bool> {
        let start = Instant::now();
        while waiting(&self.state) {
            if start.elapsed() > patience {
                return Ok(false);
            }
            if !self.take_events()? {
                std::thread::sleep(PAUSE_BETWEEN_POLLS);
            }
        }
        Ok(true)
    }

    /// The driver leaves stopped threads and breakpoint bits as they are, so both go first.
    pub fn detach(&mut self) -> Result<()> {
        let cleared = self.state.clear_all_traps();
        let freed = self.free_all_threads();
        let paid = self.pay_all_acknowledgements();
        self.drop_tiles();
        cleared.and(freed).and(paid)
    }

    fn drop_tiles(&mut self) {
        self.state.tile_ids().into_iter().for_each(|id| self.lose(id, None));
    }

    fn free_all_threads(&mut self) -> Result<()> {
        // A thread that met a trap just before it went may not have been reported yet.
        self.state.tiles.values_mut().for_each(|tile| tile.is_free = true);
        self.halt()?;
        if self.state.tiles.values().any(|tile| tile.is_used) {
            self.take_stragglers(SILENCE_BEFORE_DETACH)?;
        }
        self.parked.clear();
        self.release_residents(|_| true)?;
        while let Some(thread) = self.next_unread() {
            self.state.make_ready(&thread, false, false)?;
        }
        self.state.set_off(false)
    }

    /// A run cannot go on. Every call fails once the program has ended or a GPU is lost, which is then the news.
    pub fn fail(&mut self, error: &Error) {
        let tiles = self.state.tiles.len();
        if !self.is_program_alive() {
            self.drop_tiles();
            (self.is_running, self.step) = (false, None);
            return;
        }
        if self.take_events().is_ok() && self.state.tiles.len() < tiles {
            return;
        }
        self.say_once(format!("The Intel GPU can no longer be debugged, and is left to the program: {error}."));
        let (was_running, step) = (self.is_running, self.step.take());
        self.detach().unwrap_or_else(|why| tracing::debug!("cannot detach: {why}"));
        self.is_running = was_running && step.is_none();
        step.into_iter().for_each(|_| self.events.send(Event::LeadEnded));
    }
}
