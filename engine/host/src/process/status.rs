//! Taking in wait statuses. Nothing here judges a trap or decides on a stop, so it is safe in the midst of a halt.

use lanescope_target::{Event, ExitStatus};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::thread::Report;
use super::{Origin, Phase, Process};
use crate::bypass::Place;
use crate::os::ptrace::{self, Motion, Status};
use crate::registers::restarted;
use crate::signals;

impl Process {
    pub(super) fn absorb(&mut self, tid: Pid, status: Status) {
        match status {
            _ if self.guests.contains_key(&tid) => self.on_guest(tid, status),
            _ if self.wrapper.holds(tid) => self.on_bystander(tid, status),
            Status::Event(libc::PTRACE_EVENT_EXEC) if tid != self.pid => self.on_bystander_exec(tid),
            Status::Exited(code) => self.on_death(tid, ExitStatus::Code(code)),
            Status::Killed(number) => self.on_death(tid, ExitStatus::Signal { number, name: signals::name(number) }),
            Status::Event(libc::PTRACE_EVENT_EXIT) => self.on_exiting(tid),
            Status::Event(libc::PTRACE_EVENT_EXEC) => self.on_exec(),
            _ if !self.threads.contains_key(&tid) => drop(self.unclaimed.insert(tid)),
            // An interrupt overtakes a SIGTRAP that is already queued, and would show the thread one byte into its
            // instruction. Resumed, it reports the trap at once.
            Status::Event(libc::PTRACE_EVENT_STOP) if ptrace::has_queued_trap(tid) => {
                ptrace::resume(tid, Motion::Run, 0);
            }
            _ => self.on_stop(tid, status),
        }
    }

    pub(super) fn absorb_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        while !is_done(self) {
            let Some((tid, status)) = ptrace::wait_any() else { return };
            self.absorb(tid, status);
        }
    }

    pub(super) fn is_still(&self) -> bool {
        self.threads.values().all(|thread| thread.motion.is_none() || thread.offspring.is_some())
    }

    pub(super) fn is_moving(&self, tid: Pid) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.motion.is_some() && thread.offspring.is_none())
    }

    pub(super) fn await_stop(&mut self, tid: Pid) {
        self.absorb_until(|process| !process.is_moving(tid));
    }

    pub(super) fn stop_one(&mut self, tid: Pid) {
        if self.is_moving(tid) {
            ptrace::interrupt(tid);
            self.await_stop(tid);
        }
    }

    /// Threads that are born meanwhile stop by themselves.
    pub(super) fn stop_all(&mut self) {
        for thread in self.threads.values().filter(|thread| thread.motion.is_some()) {
            ptrace::interrupt(thread.tid);
        }
        // Asking `is_still` after each status would take quadratic time in the number of threads.
        while !self.is_still() {
            for tid in self.threads.keys().copied().collect::<Vec<_>>() {
                while self.is_moving(tid) {
                    let Some((tid, status)) = ptrace::wait_any() else { return };
                    self.absorb(tid, status);
                }
            }
        }
    }

    /// A thread counts as ended from here on. A leader stays behind as a zombie that never stops again, and its death
    /// is reported only with the last thread's.
    fn on_exiting(&mut self, tid: Pid) {
        let alone = ptrace::registers(tid).is_ok_and(|registers| registers.orig_rax == libc::SYS_exit as u64);
        self.lead_has_ended |= alone && self.leads.get(&tid).is_some_and(|lead| self.ends_run(lead));
        self.unclaimed.remove(&tid);
        self.remove_thread(tid);
        ptrace::resume(tid, Motion::Run, 0);
    }

    fn on_death(&mut self, tid: Pid, status: ExitStatus) {
        self.unclaimed.remove(&tid);
        self.remove_thread(tid);
        if tid != self.pid {
            return;
        }
        for tid in self.threads.keys().copied().collect::<Vec<_>>() {
            self.remove_thread(tid);
        }
        self.release_guests();
        if self.return_to_shell() {
            return;
        }
        self.release_bystanders();
        // These are children whose parent died in the act of forking.
        for child in self.unclaimed.drain() {
            if let Origin::Launched(_) = self.origin {
                let _ = kill(child, Signal::SIGKILL);
            }
            ptrace::detach(child, 0);
        }
        self.output.finish(&mut self.events);
        self.events.push_back(Event::Exited(status));
        self.phase = Phase::Gone;
    }

    pub(super) fn on_stop(&mut self, tid: Pid, status: Status) {
        // If this fails the thread was killed, and counts as running until it says so.
        let Ok(registers) = ptrace::registers(tid) else { return };
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let stepping = thread.motion.take().is_some_and(|motion| motion != Motion::Run);
        let before = thread.registers.replace(registers);
        thread.is_inside_system_call = !matches!(status, Status::Signal(_) | Status::Event(libc::PTRACE_EVENT_STOP));
        if !thread.is_armed {
            thread.is_armed = self.watches.arm(tid).is_ok();
        }
        let mut report = match status {
            Status::Signal(number) => self.classify(tid, number, registers.rip, stepping),
            Status::Event(event) => self.on_event(tid, event),
            _ => None,
        };

        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let (judged, returns_to) = (thread.judged.take(), thread.returns_to.take());
        if let Some(Report::Trap) = report {
            thread.set_pc(registers.rip.wrapping_sub(1));
        } else {
            match self.bypasses.place(registers.rip) {
                Some(Place::Before(trap)) => {
                    thread.set_pc(trap);
                    thread.judged = Some(trap);
                }
                Some(Place::After(next)) => thread.set_pc(next),
                // The copy of a call has pushed an address in the copy.
                None if let Some(next) = returns_to => drop(self.memory.write(registers.rsp, &next.to_le_bytes())),
                None => thread.judged = judged.filter(|pc| stepping && *pc == registers.rip),
            }
        }
        if let Some(Report::Stepped) = report {
            if restarted(&registers).is_some() {
                // A stop broke into the system call that is being stepped.
                report = None;
            } else if thread.judged.is_some() && before.is_some_and(|before| before.rcx != registers.rcx) {
                report = Some(Report::Repeating);
            } else {
                thread.judged = None;
            }
        }
        thread.report = report;
        self.ready.push_back(tid);
    }

    fn classify(&mut self, tid: Pid, number: i32, pc: u64, stepping: bool) -> Option<Report> {
        let behind = pc.wrapping_sub(1);
        // The common case, told without asking the kernel.
        if number == libc::SIGTRAP && !stepping && self.watches.is_empty() && self.traps.is_planted(behind) {
            return Some(Report::Trap);
        }
        let info = ptrace::signal_info(tid).ok()?;
        if number == libc::SIGTRAP
            && matches!(info.code, libc::TRAP_TRACE | libc::TRAP_HWBKPT)
            && !self.watches.is_empty()
        {
            self.threads.get_mut(&tid)?.touches.extend(self.watches.touches(&self.memory, tid));
        }
        Some(match (number, info.code) {
            (libc::SIGTRAP, libc::SI_KERNEL) if self.traps.was_hit_before(&self.memory, pc) => Report::Trap,
            // A step over a system call ends with TRAP_BRKPT.
            (libc::SIGTRAP, libc::TRAP_TRACE | libc::TRAP_BRKPT) if stepping => Report::Stepped,
            (libc::SIGTRAP, libc::TRAP_HWBKPT) => return None,
            _ => Report::Signal(info),
        })
    }
}
