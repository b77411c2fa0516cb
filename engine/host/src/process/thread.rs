//! One traced thread.

use lanescope_target::{Cause, WaveId};
use libc::user_regs_struct;
use nix::unistd::Pid;

use super::vfork::Offspring;
use crate::os::ptrace::{self, Motion, SignalInfo};
use crate::registers::fingerprint;
use crate::watches::Touch;

/// Handlers that never return leave their entries behind.
const MAX_INTERRUPTED: usize = 16;

/// What a stopped thread has reported, and nobody has acted on yet.
#[derive(Clone, Copy, Debug)]
pub enum Report {
    /// It ran into a trap, and has been put back on it.
    Trap,
    Stepped,
    /// A step ran one round of a `rep` instruction.
    Repeating,
    Signal(SignalInfo),
    /// It has made this child, which shares its memory and has not run yet.
    Vfork(Pid),
}

#[derive(Clone)]
pub struct Thread {
    pub tid: Pid,
    /// Orders threads by age.
    pub serial: u64,
    /// How it was last resumed. `None` while it is stopped.
    pub motion: Option<Motion>,
    /// As of its last stop. `None` before the first.
    pub registers: Option<user_regs_struct>,
    /// Whether the kernel has yet to be given `registers`.
    dirty: bool,
    pub report: Option<Report>,
    /// Accesses to watched memory that have not been judged.
    pub touches: Vec<Touch>,
    /// Whether its debug registers hold the present watches.
    pub is_armed: bool,
    /// It stopped at an event within a system call, whose result is yet to be stored.
    pub is_inside_system_call: bool,
    /// While it waits in the kernel for its vfork child, where it can neither run nor be stopped.
    pub offspring: Option<Offspring>,
    pub cause: Option<Cause>,
    /// Delivered when it resumes.
    pub signal: Option<i32>,
    /// The address at which it stands and whose trap it may pass.
    pub judged: Option<u64>,
    /// Where the call that it is stepping in a bypass has to return to.
    pub returns_to: Option<u64>,
    /// Judged places that it left for a signal handler, and will come back to.
    interrupted: Vec<[u64; 17]>,
}

pub fn wave_id(tid: Pid) -> WaveId {
    WaveId(tid.as_raw() as u64)
}

impl Thread {
    pub fn running(tid: Pid, serial: u64) -> Self {
        Self {
            tid,
            serial,
            motion: Some(Motion::Run),
            registers: None,
            dirty: false,
            report: None,
            touches: Vec::new(),
            is_armed: true,
            is_inside_system_call: false,
            offspring: None,
            cause: None,
            signal: None,
            judged: None,
            returns_to: None,
            interrupted: Vec::new(),
        }
    }

    pub fn pc(&self) -> u64 {
        self.registers.as_ref().map_or(0, |registers| registers.rip)
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.as_ref().map_or(0, |registers| registers.rsp)
    }

    pub fn set_pc(&mut self, pc: u64) {
        if let Some(registers) = &mut self.registers {
            registers.rip = pc;
            self.dirty = true;
        }
    }

    /// Sends it elsewhere, free of all that it was about to do or report.
    pub fn divert(&mut self, registers: user_regs_struct) {
        *self = Self {
            motion: None,
            registers: Some(registers),
            dirty: true,
            is_armed: self.is_armed,
            ..Self::running(self.tid, self.serial)
        };
    }

    /// Undoes [`Thread::divert`] and all that followed.
    pub fn restore(&mut self, before: Self) {
        if self.motion.is_none() {
            *self = Self { dirty: true, is_armed: self.is_armed, ..before };
            self.flush();
        }
    }

    /// A trap that it ran into is hit again when it goes on.
    pub fn forget_arrival(&mut self) {
        self.report.take_if(|report| matches!(report, Report::Trap | Report::Stepped | Report::Repeating));
    }

    pub fn has_news(&self) -> bool {
        self.report.is_some() || !self.touches.is_empty()
    }

    pub fn expect_return(&mut self, registers: user_regs_struct) {
        let place = fingerprint(registers);
        if !self.interrupted.contains(&place) {
            self.interrupted.insert(0, place);
            self.interrupted.truncate(MAX_INTERRUPTED);
        }
    }

    /// Whether it is back at a place given to [`Thread::expect_return`], which is then forgotten.
    pub fn take_return(&mut self) -> bool {
        let position = self.interrupted.iter().position(|place| Some(*place) == self.registers.map(fingerprint));
        position.map(|position| self.interrupted.remove(position)).is_some()
    }

    /// A return to an address without a trap would go unseen.
    pub fn keep_returns(&mut self, has_trap: impl Fn(u64) -> bool) {
        self.interrupted.retain(|[.., pc]| has_trap(*pc));
    }

    pub fn resume(&mut self, motion: Motion) {
        self.flush();
        self.cause = None;
        self.motion = Some(motion);
        ptrace::resume(self.tid, motion, self.signal.take().unwrap_or(0));
    }

    pub fn detach(mut self) {
        self.flush();
        let unreported = if let Some(Report::Signal(info)) = self.report { Some(info.number) } else { None };
        ptrace::detach(self.tid, self.signal.or(unreported).unwrap_or(0));
    }

    fn flush(&mut self) {
        if let Some(registers) = self.registers.filter(|_| self.dirty) {
            // This fails only for a thread that has been killed.
            let _ = ptrace::set_registers(self.tid, registers);
            self.dirty = false;
        }
    }
}
