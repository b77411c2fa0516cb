//! Finding the real program behind a shell script.
//!
//! While the launched program is a shell, its descendants stay traced as bystanders, which run as if they were not.
//! The first to exec a program with debug info takes the shell's place. When it ends the shell is taken up again, so the
//! script finishes, and may start another. An interpreter counts as a shell as long as it holds no breakpoint.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use lanescope_target::Event;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use object::Object;

use super::thread::{Report, wave_id};
use super::{Origin, Phase, Process};
use crate::os::map_file;
use crate::os::ptrace::{self, Motion, Status};

const SHELLS: [&str; 9] = ["sh", "ash", "bash", "busybox", "dash", "fish", "ksh", "tcsh", "zsh"];
/// Without their version numbers.
const LAUNCHERS: [&str; 9] = ["flock", "make", "perl", "python", "ruby", "setsid", "time", "timeout", "xargs"];

#[derive(Default)]
pub struct Wrapper {
    /// What the process that is being debugged is, if it is the launched one.
    role: Option<Role>,
    /// The launched shell, while another process has its place.
    shell: Option<Pid>,
    bystanders: HashSet<Pid>,
    /// A bystander that waits at its exec event to be followed.
    found: Option<Pid>,
    is_releasing: bool,
    /// The user has ended the run. In a terminal there is no lifeline to take the rest of the script along.
    is_doomed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Shell,
    /// It may start the real program, or be it.
    Launcher,
}

impl Role {
    fn of(program: &str) -> Option<Self> {
        match program.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.') {
            name if SHELLS.contains(&name) => Some(Self::Shell),
            name => LAUNCHERS.contains(&name).then_some(Self::Launcher),
        }
    }
}

/// Whether a program of this name is taken to start the real one.
pub fn is_wrapper(program: &str) -> bool {
    Role::of(program).is_some()
}

impl Wrapper {
    pub fn holds(&self, tid: Pid) -> bool {
        self.bystanders.contains(&tid)
    }

    /// What the script has started is killed once the shell has gone.
    pub fn end(&mut self, signal: Signal) {
        self.is_doomed = true;
        if let Some(shell) = self.shell {
            let _ = kill(shell, signal);
        }
    }
}

fn executable(pid: Pid) -> PathBuf {
    std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default()
}

/// The system's own debug files do not count, or every tool that a script runs would.
fn has_debug_info(pid: Pid) -> bool {
    let is_beside = |name: &[u8]| {
        let (program, name) = (executable(pid), Path::new(OsStr::from_bytes(name)));
        [name, &Path::new(".debug").join(name)].iter().any(|path| program.with_file_name(path).is_file())
    };
    let is_described = |elf: object::File| {
        elf.is_64()
            && (elf.has_debug_symbols() || matches!(elf.gnu_debuglink(), Ok(Some((name, _))) if is_beside(name)))
    };
    map_file(Path::new(&format!("/proc/{pid}/exe")))
        .is_ok_and(|file| object::File::parse(&*file).is_ok_and(is_described))
}

impl Process {
    fn program_name(&self) -> String {
        executable(self.pid).file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// For each new program.
    pub(super) fn look_for_shell(&mut self) {
        let is_launched = !matches!(self.origin, Origin::Attached) && self.wrapper.shell.is_none();
        self.wrapper.role = Role::of(&self.program_name()).filter(|_| is_launched);
    }

    fn is_searching(&self) -> bool {
        self.wrapper.role.is_some_and(|role| role == Role::Shell || !self.traps.has_judges())
    }

    /// Lets a stopped child run, which holds no traps.
    pub(super) fn let_child_go(&mut self, child: Pid) {
        if self.is_searching() {
            self.wrapper.bystanders.insert(child);
            ptrace::resume(child, Motion::Run, 0);
        } else {
            ptrace::detach(child, 0);
        }
    }

    fn move_bystander(&mut self, tid: Pid, signal: i32) {
        if self.wrapper.is_releasing {
            self.wrapper.bystanders.remove(&tid);
            ptrace::detach(tid, signal);
        } else {
            ptrace::resume(tid, Motion::Run, signal);
        }
    }

    pub(super) fn on_bystander(&mut self, tid: Pid, status: Status) {
        match status {
            // The shell is our own child, so it stays traced to be reaped.
            Status::Event(libc::PTRACE_EVENT_EXIT) if self.wrapper.shell == Some(tid) => {
                self.wrapper.shell = None;
                return ptrace::resume(tid, Motion::Run, 0);
            }
            Status::Exited(_) | Status::Killed(_) | Status::Event(libc::PTRACE_EVENT_EXIT) => {
                self.wrapper.bystanders.remove(&tid);
                self.wrapper.found.take_if(|found| *found == tid);
                self.wrapper.shell.take_if(|shell| *shell == tid);
                return ptrace::detach(tid, 0);
            }
            Status::Signal(number) => return self.move_bystander(tid, number),
            Status::Event(libc::PTRACE_EVENT_CLONE | libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK) => {
                if let Ok(child) = ptrace::event_thread(tid) {
                    self.wrapper.bystanders.insert(child);
                    if self.unclaimed.remove(&child) {
                        self.move_bystander(child, 0);
                    }
                }
            }
            Status::Event(libc::PTRACE_EVENT_EXEC) => return self.on_bystander_exec(tid),
            Status::Event(_) | Status::Syscall => {}
        }
        self.move_bystander(tid, 0);
    }

    pub(super) fn on_bystander_exec(&mut self, pid: Pid) {
        if let Ok(former) = ptrace::event_thread(pid) {
            self.wrapper.bystanders.remove(&former);
        }
        self.wrapper.bystanders.insert(pid);
        // An interpreter's workers are copies of itself.
        let is_new = self.wrapper.found.is_none() && executable(pid) != executable(self.pid);
        if self.is_searching() && is_new && has_debug_info(pid) {
            self.wrapper.found = Some(pid);
        } else {
            self.move_bystander(pid, 0);
        }
    }

    /// Swaps the shell for the program that was found, if there is one.
    pub(super) fn follow_found(&mut self) {
        if self.wrapper.found.is_none() || self.threads.values().any(|thread| thread.offspring.is_some()) {
            return;
        }
        self.stop_all();
        let Some(found) = self.wrapper.found.take() else { return };
        if !self.is_searching() {
            return self.move_bystander(found, 0);
        }
        self.remove_all_patches();
        self.wrapper.shell = self.threads.contains_key(&self.pid).then_some(self.pid);
        for (tid, mut thread) in std::mem::take(&mut self.threads) {
            match thread.report.take() {
                Some(Report::Vfork(child)) => self.let_child_go(child),
                Some(Report::Signal(info)) => thread.signal = Some(info.number),
                _ => {}
            }
            thread.resume(Motion::Run);
            self.wrapper.bystanders.insert(tid);
            self.events.push_back(Event::ThreadEnded(wave_id(tid)));
        }
        self.wrapper.bystanders.remove(&found);
        self.pid = found;
        let notice = format!("Debugging {} (process {found}), which the script started.", self.program_name());
        self.events.push_back(Event::Notice(notice));
        self.on_exec();
    }

    /// For the end of a followed program. Returns whether the session goes on in its shell.
    pub(super) fn return_to_shell(&mut self) -> bool {
        let Some(shell) = self.wrapper.shell else { return false };
        // The program was killed while the user looked at it, and the script must not run on unseen.
        if self.phase != Phase::Running {
            self.wrapper.end(Signal::SIGKILL);
            self.absorb_until(|process| !process.wrapper.holds(shell));
            return false;
        }
        self.wrapper.shell = None;
        self.wrapper.bystanders.remove(&shell);
        self.pid = shell;
        self.begin_program();
        true
    }

    pub(super) fn release_bystanders(&mut self) {
        (self.wrapper.is_releasing, self.wrapper.role, self.wrapper.shell) = (true, None, None);
        for bystander in self.wrapper.bystanders.iter().filter(|_| self.wrapper.is_doomed) {
            let _ = kill(*bystander, Signal::SIGKILL);
        }
        if let Some(found) = self.wrapper.found.take() {
            self.move_bystander(found, 0);
        }
        self.wrapper.bystanders.iter().copied().for_each(ptrace::interrupt);
        self.absorb_until(|process| process.wrapper.bystanders.is_empty());
    }
}
