//! The card's scheduler. Each wave runs, steps or stands by itself, and a barrier opens only when its group has come.

use lanescope_simt::{Failure, Moved};
use lanescope_target::{Pc, WaveId};
use serde::{Deserialize, Serialize};

use crate::card::{Card, Dispatch, TRAP};
use crate::client::{Answer, Event, Status, ensure};
use crate::settings::{SETTINGS, complain, hardship};
use crate::storage::Saved;

const BREAKPOINT: u32 = 1;
const WATCHPOINT: u32 = 1 << 1;
const SINGLE_STEP: u32 = 1 << 2;
const ASSERT_TRAP: u32 = 1 << 11;
const MEMORY_VIOLATION: u32 = 1 << 13;
const ILLEGAL_INSTRUCTION: u32 = 1 << 15;

/// How often the waves are gone through in one turn of the card, as barriers open and groups start.
const PASSES: usize = 64;
const TO_THE_END: i64 = 1 << 20;
/// How many instructions a wave seems to have run past a bad access, unless the client has asked for precision.
const OVERRUN: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Motion {
    #[default]
    Running,
    Stepping,
    Stopped,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Wave {
    pub dispatch: u64,
    pub group: [u32; 3],
    pub index: u32,
    pub width: usize,
    /// As the client sees it. The built-in GPU stops before a trap or a fault, and opens a barrier for all at once.
    pub pc: u64,
    pub motion: Motion,
    pub reasons: u32,
    pub watchpoints: Vec<u64>,
    /// A wave counts as running until the client has taken the event of its stop.
    pub is_seen_stopped: bool,
    pub is_acknowledged: bool,
    pub saved: Option<Saved>,
    is_stopping: bool,
    is_at_barrier: bool,
    /// Whether the pc is still past the trap that it hit.
    pub is_past_trap: bool,
    /// The buffer, which waves at one place share, and whether the step has been made.
    pub displaced: Option<(u64, bool)>,
}

impl Wave {
    pub fn let_go(&mut self) {
        (self.motion, self.displaced, self.is_seen_stopped, self.is_stopping) = (Motion::Running, None, false, false);
    }
}

impl Card {
    pub fn wave(&mut self, id: u64) -> Answer<&mut Wave> {
        self.tables.waves.get_mut(&id).ok_or(Status::WaveGone)
    }

    pub fn stopped(&mut self, id: u64) -> Answer<&mut Wave> {
        self.wave(id).and_then(|wave| ensure(wave.is_seen_stopped, Status::WaveNotStopped).map(|()| wave))
    }

    pub fn make_progress(&mut self) {
        if !self.is_dump() && self.debugger().is_none_or(|client| !client.holds_queues) {
            self.run(SETTINGS.slice);
        }
    }

    /// Holding the queues is no promise that nothing moves.
    pub fn fidget(&mut self) {
        for id in self.tables.waves.clone().into_keys().filter(|id| id % 3 == 0) {
            self.advance(id, TO_THE_END, &mut false);
        }
    }

    fn run(&mut self, slice: i64) {
        if self.runtime.is_some() && self.debugger().is_none_or(|client| !client.holds_new_waves) {
            self.admit();
        }
        let mut busy: Vec<u64> =
            self.tables.waves.iter().filter(|(_, it)| it.motion != Motion::Stopped).map(|(id, _)| *id).collect();
        for _ in 0..PASSES {
            let mut has_moved = false;
            busy.retain(|&id| self.advance(id, slice, &mut has_moved));
            if !has_moved {
                break;
            }
        }
    }

    fn admit(&mut self) {
        let mut machine = self.gpu.machine();
        let rows = if machine.admit_groups() { machine.waves().unwrap() } else { Vec::new() };
        for (row, at) in rows.iter().filter_map(|row| Some((row, row.placement.as_ref()?))) {
            let launch = &at.dispatch;
            self.tables.dispatches.entry(launch.id.0).or_insert_with(|| Dispatch {
                entry: launch.entry.0,
                dimensions: launch.dimensions.into(),
                grid: launch.global_size.to_array().map(|size| size as u32),
                group: launch.group_size.to_array().map(|size| size as u16),
                shared_size: machine.shared_segment(row.id).map_or(0, |segment| segment.size),
            });
            let (dispatch, group) = (launch.id.0, at.group.to_array().map(|id| id as u32));
            let new = Wave { dispatch, group, index: at.index, width: 32, pc: row.pc.0, ..Wave::default() };
            self.tables.waves.entry(row.id.0).or_insert(new);
        }
    }

    /// Returns whether it could go further in this turn.
    fn advance(&mut self, id: u64, slice: i64, has_moved: &mut bool) -> bool {
        let (gpu, handle) = (self.gpu.clone(), WaveId(id));
        let Some(wave) = self.tables.waves.get_mut(&id).filter(|wave| wave.motion != Motion::Stopped) else {
            return false;
        };
        if !wave.is_at_barrier && wave.displaced.is_none() && self.traps.contains(&wave.pc) {
            (wave.pc, wave.is_past_trap) = (wave.pc + TRAP.len() as u64, true);
            return self.halt_wave(id, BREAKPOINT);
        }
        let (is_step, mut machine) = (wave.motion == Motion::Stepping, gpu.machine());
        let was_waiting = wave.is_at_barrier;
        let moved = match machine.register_file(handle).map(|file| file.pc.0) {
            Some(pc) if was_waiting && pc == wave.pc => return true,
            Some(_) if was_waiting => Moved::Fully,
            _ => machine.move_wave(handle, if is_step { 1 } else { slice }),
        };
        wave.pc = machine.register_file(handle).map_or(0, |file| file.pc.0);
        (wave.is_at_barrier, *has_moved) = (matches!(moved, Moved::ToBarrier), true);
        if matches!(moved, Moved::ToBarrier | Moved::ToEnd) {
            machine.settle_group(handle);
        }
        drop(machine);
        let stepped = if is_step { SINGLE_STEP } else { 0 };
        match moved {
            Moved::ToBarrier => true,
            Moved::Fully | Moved::ToTrap if is_step => self.halt_wave(id, stepped),
            Moved::Fully => was_waiting,
            Moved::ToTrap => true,
            Moved::PastWatch => {
                wave.watchpoints = std::mem::take(&mut self.triggered.lock());
                self.halt_wave(id, WATCHPOINT | stepped)
            }
            Moved::ToEnd => {
                self.end_wave(id);
                false
            }
            Moved::ToFault(failure) => self.fault(id, *failure),
        }
    }

    fn fault(&mut self, id: u64, failure: Failure) -> bool {
        let Some(is_precise) = self.debugger().map(|client| client.is_precise) else {
            self.abandon(failure);
            return false;
        };
        let (reason, overrun) = match failure.finding.description.split(' ').next() {
            Some("trap:" | "failed") => (ASSERT_TRAP, 0),
            Some("unsupported") => (ILLEGAL_INSTRUCTION, 0),
            _ => (MEMORY_VIOLATION, if is_precise { 1 } else { OVERRUN }),
        };
        let wave = self.tables.waves.get_mut(&id).unwrap();
        wave.pc = self.gpu.machine().disassemble(Pc(wave.pc)..Pc(wave.pc + 64)).unwrap()[overrun].pc.0;
        self.failures.insert(id, failure);
        self.halt_wave(id, reason)
    }

    /// As the runtime does when it hears of an exception.
    fn abandon(&mut self, failure: Failure) {
        let dispatch = failure.dispatch.id.0;
        self.gpu.machine().abandon(failure);
        let doomed = self.tables.waves.iter().filter(|(_, wave)| wave.dispatch == dispatch);
        doomed.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| self.end_wave(id));
    }

    pub fn end_wave(&mut self, id: u64) {
        let has_command =
            |wave: Wave| wave.motion == Motion::Stepping || wave.motion == Motion::Running && wave.is_stopping;
        self.unnoticed.insert(id);
        if self.tables.waves.remove(&id).is_some_and(has_command) {
            self.suspend();
            self.debugger().into_iter().for_each(|client| client.raise(Event::CommandTerminated(id)));
        }
    }

    fn halt_wave(&mut self, id: u64, reasons: u32) -> bool {
        let wave = self.tables.waves.get_mut(&id).unwrap();
        // The real library reports a step that was cancelled as it does a wave that has ended.
        let is_cancelled = wave.motion == Motion::Stepping && reasons == 0;
        (wave.motion, wave.reasons, wave.is_acknowledged) = (Motion::Stopped, reasons, false);
        wave.displaced.iter_mut().for_each(|(_, is_done)| *is_done = !is_cancelled);
        if is_cancelled {
            hardship("a step was cancelled");
        }
        match self.debugger() {
            Some(client) => client.raise(if is_cancelled { Event::CommandTerminated(id) } else { Event::WaveStop(id) }),
            None => complain("a wave came to a trap with no debugger attached"),
        }
        false
    }

    pub fn stop_wave(&mut self, id: u64) -> Answer {
        self.suspend();
        self.thawed()?;
        let wave = self.wave(id).inspect_err(|_| hardship("a wave had ended before it was asked to stop"))?;
        ensure(!wave.is_seen_stopped, Status::WaveStopped)?;
        ensure(!std::mem::replace(&mut wave.is_stopping, true), Status::OutstandingStop)?;
        if SETTINGS.is_restless && id % 3 == 1 {
            self.advance(id, TO_THE_END, &mut false);
        }
        match self.wave(id).map(|wave| wave.motion) {
            Ok(Motion::Stopped) => {}
            Ok(_) => drop(self.halt_wave(id, 0)),
            Err(_) => hardship("a wave ended instead of stopping"),
        }
        Ok(())
    }

    pub fn resume_wave(&mut self, id: u64, mode: u32, exceptions: u32) -> Answer {
        self.suspend();
        self.thawed()?;
        ensure(mode <= 1 && exceptions < 1 << 6, Status::InvalidArgument)?;
        let wave = self.stopped(id)?;
        ensure(wave.is_acknowledged, Status::StopNotAcknowledged)?;
        ensure(wave.displaced.is_none_or(|(_, is_done)| mode == 1 && !is_done), Status::ResumedWhileDisplaced)?;
        if wave.is_past_trap {
            complain("a wave was resumed past a trap, and so in or after the instruction under it");
        }
        (wave.is_seen_stopped, wave.is_stopping) = (false, false);
        wave.motion = if mode == 1 { Motion::Stepping } else { Motion::Running };
        match (self.failures.remove(&id), exceptions) {
            (None, 0) => {}
            (Some(failure), 1..) => self.abandon(failure),
            _ => complain("a wave was resumed with other exceptions than it had"),
        }
        Ok(())
    }

    pub fn displace(&mut self, id: u64, original: [u8; 4]) -> Answer<u64> {
        self.has_failed = SETTINGS.fails_fatally;
        ensure(!self.has_failed, Status::Fatal)?;
        ensure(SETTINGS.step_buffers > 0, Status::NotSupported)?;
        self.thawed()?;
        let wave = self.stopped(id)?;
        ensure(wave.displaced.is_none(), Status::AlreadyDisplaced)?;
        let pc = wave.pc;
        ensure(self.instruction(pc).is_some_and(|(bytes, _)| bytes.starts_with(&original)), Status::InvalidArgument)?;
        let mut buffers: std::collections::BTreeSet<u64> =
            self.tables.waves.values().filter_map(|wave| Some(wave.displaced?.0)).collect();
        buffers.insert(pc);
        ensure(buffers.len() <= SETTINGS.step_buffers, Status::NoStepBuffer)
            .inspect_err(|_| hardship("the step buffers ran out"))?;
        self.wave(id)?.displaced = Some((pc, false));
        Ok(pc)
    }

    pub fn put_back(&mut self, id: u64, buffer: u64) -> Answer {
        self.thawed()?;
        self.stopped(id)?.displaced.take_if(|(own, _)| *own == buffer).map(drop).ok_or(Status::NotDisplaced)
    }
}
