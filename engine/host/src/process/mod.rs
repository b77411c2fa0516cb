//! A traced process.
//!
//! `status` turns each wait status into a stopped thread with a report, `run` acts on reports and sends threads on,
//! `family` follows clone, fork and exec, and `inspect` and `control` are what the engine sees.

mod control;
mod family;
mod inspect;
mod run;
mod status;
mod thread;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::marker::PhantomData;
use std::task::Waker;

use lanescope_target::{Event, Others, Stride};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::LaunchError;
use crate::bypass::Bypasses;
use crate::memory::Memory;
use crate::modules::Modules;
use crate::os::notify::Lifeline;
use crate::os::ptrace::{self, Status};
use crate::output::Output;
use crate::traps::Traps;
use crate::x86::Decoder;
use thread::{Report, Thread, wave_id};

/// The program's own process, stopped and resumed as a whole.
///
/// ptrace answers only the thread that attached, so a `Process` stays on the thread that made it. That thread traces
/// nothing else, and sleeps on a [`Doorbell`](crate::Doorbell).
pub struct Process {
    pid: Pid,
    origin: Origin,
    phase: Phase,
    waker: Waker,
    events: VecDeque<Event>,
    output: Output,

    threads: BTreeMap<Pid, Thread>,
    threads_started: u64,
    /// Stopped threads that are due a decision, in the order in which they stopped.
    ready: VecDeque<Pid>,
    /// New threads and children whose first stop came before their parent's report of them.
    unclaimed: HashSet<Pid>,
    lead: Option<Lead>,
    /// The thread that waits in the kernel for its vfork child. Meanwhile the traps are out and nothing else runs.
    vforking: Option<Pid>,
    /// No thread is sent on while this is above 0.
    unacknowledged: usize,
    /// Whether a SIGTERM of ours is on its way.
    terminating: bool,

    memory: Memory,
    modules: Modules,
    traps: Traps,
    bypasses: Bypasses,
    decoder: Decoder,
    _stays_on_its_thread: PhantomData<*const ()>,
}

pub enum Origin {
    /// A program in a terminal has no lifeline, since its process group is the terminal's.
    Launched(Option<Lifeline>),
    Attached,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Halted,
    Running,
    /// Exited or detached.
    Gone,
}

struct Lead {
    tid: Pid,
    stride: Stride,
    others: Others,
    /// The address and stack pointer at which the stride goes on, while the thread runs freely through a signal
    /// handler or a `rep` instruction.
    rejoin: Option<(u64, u64)>,
    /// The thread has exited, and the others live on.
    ended: bool,
}

impl Process {
    /// Takes over a process that stands at its exec event.
    pub(crate) fn at_exec(pid: Pid, origin: Origin, output: Output, waker: Waker) -> Result<Self, LaunchError> {
        let mut process = Self::new(pid, pid, origin, output, waker).inspect_err(|_| {
            let _ = kill(pid, Signal::SIGKILL);
        })?;
        process.absorb(pid, Status::Event(libc::PTRACE_EVENT_EXEC));
        process.begin()
    }

    /// Takes over a running process whose threads, at least one, have been seized.
    pub(crate) fn seized(pid: Pid, threads: Vec<Pid>, waker: Waker) -> Result<Self, LaunchError> {
        let mut process = Self::new(pid, threads[0], Origin::Attached, Output::default(), waker)?;
        for tid in threads {
            process.add_thread(tid);
        }
        process.stop_all();
        process.load_program();
        process.begin()
    }

    fn new(pid: Pid, thread: Pid, origin: Origin, output: Output, waker: Waker) -> Result<Self, LaunchError> {
        let no_decoder = |error: capstone::Error| std::io::Error::other(error.to_string());
        Ok(Self {
            pid,
            origin,
            phase: Phase::Halted,
            waker,
            events: VecDeque::new(),
            output,
            threads: BTreeMap::new(),
            threads_started: 0,
            ready: VecDeque::new(),
            unclaimed: HashSet::new(),
            lead: None,
            vforking: None,
            unacknowledged: 0,
            terminating: false,
            memory: Memory::open(thread).map_err(LaunchError::during("open the program's memory in /proc"))?,
            modules: Modules::default(),
            traps: Traps::default(),
            bypasses: Bypasses::default(),
            decoder: Decoder::new().map_err(no_decoder).map_err(LaunchError::during("start the disassembler"))?,
            _stays_on_its_thread: PhantomData,
        })
    }

    fn begin(mut self) -> Result<Self, LaunchError> {
        if self.threads.is_empty() {
            return Err(LaunchError::EndedEarly);
        }
        self.settle();
        self.events.retain(|event| !matches!(event, Event::ThreadStarted(_) | Event::ThreadEnded(_)));
        self.waker.wake_by_ref();
        Ok(self)
    }

    fn add_thread(&mut self, tid: Pid) {
        self.threads_started += 1;
        self.threads.insert(tid, Thread::running(tid, self.threads_started));
    }

    fn remove_thread(&mut self, tid: Pid) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        self.events.push_back(Event::ThreadEnded(wave_id(tid)));
        self.ready.retain(|other| *other != tid);
        if let Some(Report::Vfork(child)) = thread.report {
            let _ = kill(child, Signal::SIGKILL);
        }
        if self.vforking == Some(tid) {
            self.end_vfork();
        }
        if let Some(survivor) = self.threads.keys().next().filter(|_| self.memory.thread == tid) {
            self.memory.thread = *survivor;
        }
    }

    /// Reports the modules of a program that is new to us, its own first, and asks its loader to report the later ones.
    fn load_program(&mut self) {
        self.scan_modules();
        let Some(Event::ModulesLoaded(images)) = self.events.back_mut() else { return };
        self.modules.put_program_first(&self.memory, images);
        let rendezvous = self.modules.rendezvous(&self.memory, images);
        // A stripped static program has none, and loads no libraries.
        if let Some(Err(error)) = rendezvous.map(|at| self.traps.edit(&self.memory, at, |owners| owners.loader = true))
        {
            self.events.push_back(Event::Notice(format!(
                "the program's code cannot be changed ({error}), so breakpoints will not work; the kernel must allow \
                 writes through /proc/PID/mem (proc_mem.force_override)"
            )));
        }
    }

    fn scan_modules(&mut self) {
        let changes = self.modules.scan(&self.memory);
        for range in &changes.unmapped {
            self.traps.forget(range);
            self.bypasses.forget(range);
        }
        self.unacknowledged += usize::from(matches!(changes.events.last(), Some(Event::ModulesLoaded(_))));
        self.events.extend(changes.events);
    }

    fn release(&mut self) {
        self.stop_all();
        // Only a stopped thread can be detached.
        self.absorb_until(|process| process.vforking.is_none());
        self.traps.lift(&self.memory, 0..u64::MAX);
        for thread in std::mem::take(&mut self.threads).into_values() {
            if let Some(Report::Vfork(child)) = thread.report {
                ptrace::detach(child, 0);
            }
            thread.detach();
        }
        self.phase = Phase::Gone;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        match self.origin {
            _ if self.phase == Phase::Gone => {}
            Origin::Attached => self.release(),
            Origin::Launched(_) => {
                let _ = kill(self.pid, Signal::SIGKILL);
                self.absorb_until(|process| process.phase == Phase::Gone);
            }
        }
    }
}
