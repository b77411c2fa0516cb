//! A child of `vfork` runs in the program's own memory, traps and all, until it execs or exits.
//!
//! It may wait for another thread meanwhile, so it stays traced and is led past the traps while the others run. It is
//! let go just before its exec, which would drop a set-user-id program's rights under a tracer. From then on the traps
//! are out, and the other threads wait so as not to miss one.

use lanescope_target::{Event, patience};
use nix::unistd::Pid;

use super::{Phase, Process};
use crate::memory::Memory;
use crate::os::ptrace::{self, Motion, Status};
use crate::x86::is_system_call;

pub const AWAITED: &str = "a child of vfork to exec or exit";

/// The child makes these untraced.
const PARTING_CALLS: [i64; 7] = [
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_fork,
    libc::SYS_vfork,
    libc::SYS_clone,
    libc::SYS_clone3,
    libc::SYS_ptrace,
];

/// A child that is still traced.
pub struct Guest {
    parent: Pid,
    /// `None` while it runs.
    need: Option<Need>,
}

#[derive(Clone, Copy)]
enum Need {
    PassTrap(u64),
    Part,
}

/// What a thread that is inside `vfork` waits for.
#[derive(Clone, Copy)]
pub struct Offspring {
    child: Pid,
    is_announced: bool,
}

impl Process {
    pub(super) fn begin_vfork(&mut self, parent: Pid, child: Pid) {
        let is_guest = self.shares_memory_with_child(parent);
        let Some(thread) = self.threads.get_mut(&parent) else { return };
        thread.offspring = Some(Offspring { child, is_announced: false });
        thread.resume(Motion::Run);
        // `clone` can make a parent wait for a child that has a copy of the memory.
        if !is_guest {
            return self.let_copy_go(child);
        }
        self.guests.insert(child, Guest { parent, need: None });
        if self.threads.len() == 1 { self.part_from(child) } else { ptrace::resume(child, Motion::ToSyscall, 0) }
    }

    pub(super) fn end_vfork(&mut self, parent: Pid) {
        self.threads.entry(parent).and_modify(|thread| thread.offspring = None);
        if self.vforking.take_if(|holder| *holder == parent).is_some() {
            self.traps.lift(&self.memory, 0..0);
        }
    }

    pub(super) fn on_guest(&mut self, child: Pid, status: Status) {
        let need = match status {
            Status::Exited(_) | Status::Killed(_) | Status::Event(libc::PTRACE_EVENT_EXIT) => {
                self.guests.remove(&child);
                return ptrace::detach(child, 0);
            }
            Status::Signal(libc::SIGTRAP) if let Some(pc) = self.put_back_on_trap(child, &self.memory) => {
                Need::PassTrap(pc)
            }
            Status::Signal(number) => return ptrace::resume(child, Motion::ToSyscall, number),
            Status::Syscall
                if ptrace::registers(child).is_ok_and(|it| PARTING_CALLS.contains(&(it.orig_rax as i64))) =>
            {
                Need::Part
            }
            Status::Syscall | Status::Event(_) => return ptrace::resume(child, Motion::ToSyscall, 0),
        };
        self.guests.entry(child).and_modify(|guest| guest.need = Some(need));
    }

    /// `None` if the signal is not from a trap of ours.
    fn put_back_on_trap(&self, child: Pid, memory: &Memory) -> Option<u64> {
        let mut registers = ptrace::registers(child).ok()?;
        (ptrace::signal_info(child).ok()?.code == libc::SI_KERNEL && self.traps.was_hit_before(memory, registers.rip))
            .then_some(())?;
        registers.rip -= 1;
        ptrace::set_registers(child, registers).ok().map(|()| registers.rip)
    }

    /// Serves one child that waits, and returns whether there was any.
    pub(super) fn serve_guest(&mut self) -> bool {
        let Some(child) = self.guests.iter().find_map(|(child, guest)| guest.need.map(|_| *child)) else {
            return false;
        };
        self.stop_all();
        // It may have been killed meanwhile, or the program may have ended.
        match self.guests.get_mut(&child).and_then(|guest| guest.need.take()) {
            Some(Need::PassTrap(pc)) => self.lead_past_trap(child, pc),
            Some(Need::Part) => self.part_from(child),
            None => {}
        }
        true
    }

    fn lead_past_trap(&mut self, child: Pid, pc: u64) {
        // A system call may wait for another thread, so it is followed only into the kernel.
        let motion = if is_system_call(&self.instruction_bytes(pc)) { Motion::ToSyscall } else { Motion::Step };
        self.traps.lift(&self.memory, pc..pc + 1);
        ptrace::resume(child, motion, 0);
        let status = ptrace::wait_for(child);
        self.traps.lift(&self.memory, 0..0);
        match status {
            Some(Status::Signal(libc::SIGTRAP)) => ptrace::resume(child, Motion::ToSyscall, 0),
            status => self.on_guest(child, status.unwrap_or(Status::Exited(0))),
        }
    }

    /// The child has stopped, and no thread runs.
    fn part_from(&mut self, child: Pid) {
        let Some(Guest { parent, .. }) = self.guests.remove(&child) else { return };
        self.traps.lift(&self.memory, 0..u64::MAX);
        self.vforking = self.threads.contains_key(&parent).then_some(parent);
        self.let_child_go(child);
    }

    /// For when the program leaves its memory to them, or we leave the program.
    pub(super) fn release_guests(&mut self) {
        for (child, Guest { need, .. }) in std::mem::take(&mut self.guests) {
            // After an exec or an exit, only the child still has the memory that the traps are in.
            let opened = Memory::open(child);
            let memory = opened.as_ref().unwrap_or(&self.memory);
            let signal = if need.is_some() { 0 } else { self.stop_guest(child, memory) };
            self.traps.clean_copy(memory);
            ptrace::detach(child, signal);
        }
    }

    /// Returns the signal that it was about to receive, or 0.
    fn stop_guest(&self, child: Pid, memory: &Memory) -> i32 {
        ptrace::interrupt(child);
        loop {
            match ptrace::wait_for(child) {
                Some(Status::Event(libc::PTRACE_EVENT_STOP)) if ptrace::has_queued_trap(child) => {
                    ptrace::resume(child, Motion::Run, 0);
                }
                Some(Status::Signal(libc::SIGTRAP)) if self.put_back_on_trap(child, memory).is_some() => return 0,
                Some(Status::Signal(number)) => return number,
                _ => return 0,
            }
        }
    }

    /// A thread can be detached only when it stops, which one inside `vfork` does once its child has gone its own way.
    pub(super) fn release_parent(&self, parent: Pid) {
        let _awaiting = patience::awaiting(AWAITED);
        if let Some(status) = ptrace::wait_for(parent) {
            let _ = self.watches.arm(parent);
            ptrace::detach(parent, if let Status::Signal(number) = status { number } else { 0 });
        }
    }

    /// Says, once, why a thread that the user is about to look at will not move.
    pub(super) fn announce_vforks(&mut self, is_shown: impl Fn(Pid) -> bool) {
        let has_others = self.threads.len() > 1;
        for thread in self.threads.values_mut().filter(|thread| self.phase != Phase::Gone && is_shown(thread.tid)) {
            let Some(offspring) = thread.offspring.as_mut().filter(|it| !it.is_announced) else { continue };
            offspring.is_announced = true;
            let holds_others = has_others && self.vforking == Some(thread.tid);
            self.events.push_back(Event::Notice(format!(
                "A thread is inside vfork, and waits for process {} to exec or exit.{}",
                offspring.child,
                if holds_others {
                    " That has tried an exec or a fork, so the other threads are held until then."
                } else {
                    ""
                }
            )));
        }
    }
}
