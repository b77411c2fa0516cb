//! Calling one of the program's functions, and putting the thread back as it was.

use std::time::{Duration, Instant};

use lanescope_target::{Call, Cause, Error, Event, Others, Passing, Pc, Result, Stride, patience};
use libc::user_regs_struct;
use nix::unistd::Pid;

use super::thread::Thread;
use super::{Lead, Phase, Process, vfork};
use crate::abi;
use crate::os::ptrace::{self, Motion};

/// A callee that sleeps after this long may be waiting for another thread.
const ALONE_ASLEEP: Duration = Duration::from_millis(100);
/// One that is still busy after this long may be spinning on a lock.
const ALONE_BUSY: Duration = Duration::from_secs(1);
const LONGEST_NAP: Duration = Duration::from_millis(2);

/// Who runs during a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Calling {
    Alone,
    /// Also the threads that have nothing to show. One that gets something to show waits with it.
    WithOthers,
}

fn ended() -> Error {
    Error::Failed("the thread ended during the call".into())
}

impl Process {
    pub(super) fn call_function(&mut self, call: &Call, abandon: &dyn Fn() -> bool) -> Result<Vec<u8>> {
        let (tid, mut registers) = self.stopped(call.wave)?;
        let before = self.threads.get(&tid).cloned().ok_or(Error::NoSuchWave)?;
        if before.is_inside_system_call {
            return Err(Error::Failed("this thread is in the middle of a system call; step once, then call".into()));
        }
        if ptrace::shadow_stack_pointer(tid).is_some() {
            return Err(Error::Unsupported("a thread with a shadow stack cannot make calls; run without SHSTK".into()));
        }
        // The program's entry code never runs again, and an exception that unwinds into it finds no handler.
        let return_to = self.modules.entry(&self.memory).ok_or_else(ended)? + 1;
        let extended = ptrace::extended_area(tid).map_err(|_| ended())?;
        let delivery = ptrace::Delivery::of(tid).map_err(|_| ended())?;
        let mut floats = ptrace::float_area(tid).map_err(|_| ended())?;
        let frame = abi::prepare(call, return_to, &mut registers, &mut floats)?;
        for (address, bytes) in &frame.writes {
            let no_room = |_| Error::Failed("this thread's stack has no room for a call; try another thread".into());
            self.memory.write(*address, bytes).map_err(no_room)?;
        }
        self.plant(Pc(return_to), |owners| owners.stride = true)?;
        ptrace::set_float_area(tid, &floats).map_err(|_| ended())?;

        let outcome = self.run_callee(&before, registers, return_to, abandon).and_then(|()| {
            match (&call.result, frame.result_at) {
                (Passing::Registers { classes, size }, _) => {
                    let floats = ptrace::float_area(tid).map_err(|_| ended())?;
                    Ok(abi::result_in_registers(classes, *size, &self.stopped(call.wave)?.1, &floats))
                }
                (Passing::Memory { size, .. }, Some(address)) => Ok(self.code(address, *size)),
                _ => Ok(Vec::new()),
            }
        });
        if self.is_same_thread(&before) {
            if outcome.is_err() {
                self.stop_at_a_signal(tid, return_to);
                delivery.restore_mask(tid);
            }
            delivery.restore_signal(tid);
            let _ = ptrace::set_extended_area(tid, &extended);
            self.threads.entry(tid).and_modify(|thread| thread.restore(before));
        }
        self.calling = None;
        self.events.retain(|event| !matches!(event, Event::Stopped | Event::LeadEnded));
        self.waker.wake_by_ref();
        outcome
    }

    fn is_same_thread(&self, before: &Thread) -> bool {
        self.threads.get(&before.tid).is_some_and(|thread| thread.serial == before.serial)
    }

    /// Returns halted, or with the process gone.
    fn run_callee(
        &mut self,
        before: &Thread,
        registers: user_regs_struct,
        return_to: u64,
        abandon: &dyn Fn() -> bool,
    ) -> Result<()> {
        let (tid, start) = (before.tid, Instant::now());
        self.threads.entry(tid).and_modify(|thread| thread.divert(registers));
        self.calling = Some(if self.stops_singly { Calling::WithOthers } else { Calling::Alone });
        self.leads.insert(tid, Lead::new(Stride::To(vec![Pc(return_to)]), Others::Hold));
        self.start_run();
        let mut awaiting = None;
        loop {
            let worked = self.advance();
            self.output.drain(&mut self.events);
            // A thread cannot be put back while it is inside vfork.
            let is_inside_vfork = self.threads.get(&tid).is_some_and(|thread| thread.offspring.is_some());
            awaiting = is_inside_vfork.then(|| awaiting.unwrap_or_else(|| patience::awaiting(vfork::AWAITED)));
            if self.phase != Phase::Running || !self.is_same_thread(before) || !is_inside_vfork && abandon() {
                break;
            }
            let elapsed = start.elapsed();
            if self.calling == Some(Calling::Alone)
                && self.threads.len() > 1
                && (elapsed > ALONE_BUSY || elapsed > ALONE_ASLEEP && is_asleep(tid))
            {
                self.calling = Some(Calling::WithOthers);
                self.events
                    .push_back(Event::Notice("The call did not return at once, so other threads ran too.".into()));
            }
            if !worked {
                // `abandon` cannot wake us, so it has to be asked.
                std::thread::sleep((elapsed / 4).min(LONGEST_NAP));
            }
        }
        self.halt_thread(tid);
        self.halt_now();
        let aftermath = "the thread is back where it was, but what the function changed or locked stays so";
        match self.threads.get(&tid).filter(|_| self.is_same_thread(before)).ok_or_else(ended)?.cause.as_ref() {
            Some(Cause::Signal(signal)) => {
                Err(Error::Failed(format!("the call got {} ({}); {aftermath}", signal.name, signal.description)))
            }
            Some(_) => Ok(()),
            None => Err(Error::Failed(format!("the call did not return and was abandoned; {aftermath}"))),
        }
    }

    /// The signal that a thread was about to receive can be given back only at a stop for a signal, so the thread is
    /// sent into a trap.
    fn stop_at_a_signal(&mut self, tid: Pid, trap: u64) {
        if self.traps.edit(&self.memory, trap, |owners| owners.stride = true).is_err() {
            return;
        }
        while let Some(thread) = self.threads.get_mut(&tid)
            && let Some(registers) = thread.registers.filter(|_| thread.motion.is_none())
        {
            thread.divert(user_regs_struct { rip: trap, orig_rax: u64::MAX, ..registers });
            thread.resume(Motion::Run);
            self.await_stop(tid);
            if self.threads.get(&tid).is_none_or(|thread| thread.report.is_some()) {
                break;
            }
        }
        if self.phase != Phase::Gone {
            self.settle();
        }
    }
}

fn is_asleep(tid: Pid) -> bool {
    let stat = std::fs::read(format!("/proc/{tid}/task/{tid}/stat")).unwrap_or_default();
    stat.rsplit(|byte| *byte == b')').next().is_some_and(|rest| rest.starts_with(b" S"))
}
