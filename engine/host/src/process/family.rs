//! New threads, children and programs. One process is debugged, and its children run free.

use std::path::Path;

use lanescope_target::Event;
use nix::unistd::Pid;

use super::Process;
use super::thread::{Report, wave_id};
use crate::bypass::Bypasses;
use crate::memory::Memory;
use crate::os::ptrace::{self, Motion, Status};
use crate::traps::Traps;
use crate::watches::Watches;

impl Process {
    pub(super) fn on_event(&mut self, parent: Pid, event: i32) -> Option<Report> {
        match event {
            libc::PTRACE_EVENT_CLONE | libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK => {}
            libc::PTRACE_EVENT_VFORK_DONE => {
                self.end_vfork(parent);
                return None;
            }
            _ => return None,
        }
        let child = ptrace::event_thread(parent).ok()?;
        let has_stopped = self.unclaimed.remove(&child);
        if Path::new(&format!("/proc/{}/task/{child}", self.pid)).exists() {
            self.add_thread(child);
            self.events.push_back(Event::ThreadStarted(wave_id(child)));
            if has_stopped {
                self.on_stop(child, Status::Event(libc::PTRACE_EVENT_STOP));
            }
            return None;
        }
        if !has_stopped && matches!(ptrace::wait_for(child), None | Some(Status::Exited(_) | Status::Killed(_))) {
            return None;
        }
        if event == libc::PTRACE_EVENT_VFORK {
            return Some(Report::Vfork(child));
        }
        if self.shares_memory_with_child(parent) {
            self.let_child_go(child)
        } else {
            self.let_copy_go(child)
        }
        None
    }

    pub(super) fn let_copy_go(&mut self, child: Pid) {
        if let Ok(copy) = Memory::open(child) {
            self.traps.clean_copy(&copy);
        }
        self.let_child_go(child);
    }

    /// Cleaning such a child would clean the program too.
    pub(super) fn shares_memory_with_child(&self, parent: Pid) -> bool {
        let Some(registers) = self.threads.get(&parent).and_then(|thread| thread.registers) else { return false };
        let mut flags = [0; 8];
        match registers.orig_rax as i64 {
            libc::SYS_vfork => return true,
            libc::SYS_clone => flags = registers.rdi.to_le_bytes(),
            libc::SYS_clone3 => drop(self.memory.read(registers.rdi, &mut flags)),
            _ => {}
        }
        u64::from_le_bytes(flags) & libc::CLONE_VM as u64 != 0
    }

    /// Forgets the last program, and takes in the one that the leader runs as its only thread.
    pub(super) fn begin_program(&mut self) {
        let pid = self.pid;
        self.release_guests();
        self.end_vfork(pid);
        for tid in self.threads.keys().copied().filter(|tid| *tid != pid).collect::<Vec<_>>() {
            self.remove_thread(tid);
        }
        if !self.threads.contains_key(&pid) {
            self.events.push_back(Event::ThreadStarted(wave_id(pid)));
        }
        self.watches = Watches::default();
        self.add_thread(pid);
        self.look_for_shell();
        self.ready.clear();
        self.lead_has_ended = false;
        for (tid, _) in self.leads.drain() {
            self.parked.remove(&tid);
        }
        self.traps = Traps::default();
        self.bypasses = Bypasses::default();
        self.events.extend(self.modules.unload_all());
        match Memory::open(pid) {
            Ok(memory) => {
                self.memory = memory;
                self.scan_modules();
            }
            Err(error) => self.events.push_back(Event::Notice(format!(
                "the program started another whose memory cannot be opened ({error}), so breakpoints will not work in \
                 it; make its file readable"
            ))),
        }
    }

    /// Whichever thread ran exec is now the only one, and has the leader's id.
    pub(super) fn on_exec(&mut self) {
        self.begin_program();
        let pid = self.pid;
        // Finish the system call, or the first step would end without having moved.
        ptrace::resume(pid, Motion::ToSyscall, 0);
        if let Some(status) = ptrace::wait_for(pid) {
            self.absorb(pid, status);
        }
    }
}
