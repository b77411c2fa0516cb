//! A traced process.
//!
//! `status` turns each wait status into a stopped thread with a report, `run` acts on reports and sends threads on,
//! `family` and `vfork` follow clone, fork and exec, and `inspect` and `control` are what the engine sees.

mod call;
mod control;
mod family;
mod inspect;
mod run;
mod status;
mod thread;
mod vfork;
mod vigil;
mod watch;
mod wrapper;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::marker::PhantomData;
use std::task::Waker;

use lanescope_target::{Event, Others, Stride};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::LaunchError;
use crate::bypass::Bypasses;
use crate::memory::Memory;
use crate::modules::{Changes, Hook, Modules};
use crate::os::notify::Lifeline;
use crate::os::ptrace::{self, Status};
use crate::output::Output;
use crate::registers::{Catalogue, Layout};
use crate::signals::{Policy, SignalAction};
use crate::traps::Traps;
use crate::watches::Watches;
use crate::x86::Decoder;
use call::Calling;
use thread::{Report, Thread, wave_id};
use vfork::Guest;
use vigil::Vigil;
use wrapper::Wrapper;

pub use wrapper::is_wrapper;

/// The program's own process, stopped and resumed as a whole unless its threads are to stop singly.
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
    leads: HashMap<Pid, Lead>,
    /// A lead has exited, and the other threads live on.
    lead_has_ended: bool,
    /// While halted, the running threads run on. Those that stop by themselves wait for the next resume.
    stops_singly: bool,
    parked: HashSet<Pid>,
    calling: Option<Calling>,
    vigil: Vigil,
    wrapper: Wrapper,
    signals: Policy,
    guests: HashMap<Pid, Guest>,
    /// The thread that waits for a vfork child that is no longer traced. Meanwhile the traps are out and nothing else runs.
    vforking: Option<Pid>,
    /// No thread is sent on while this is above 0.
    unacknowledged: usize,
    /// Whether a SIGTERM of ours is on its way.
    terminating: bool,

    memory: Memory,
    modules: Modules,
    traps: Traps,
    bypasses: Bypasses,
    watches: Watches,
    catalogue: Catalogue,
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
    stride: Stride,
    others: Others,
    /// The address and stack pointer at which the stride goes on, while the thread runs freely through a signal
    /// handler or a `rep` instruction.
    rejoin: Option<(u64, u64)>,
}

impl Process {
    /// Replaces the default actions of these signals. Unless it `may_stop`, each that would stop is passed.
    pub fn set_signals(&mut self, actions: &[(String, SignalAction)], may_stop: bool) -> Result<(), LaunchError> {
        self.signals = Policy::new(actions, may_stop)?;
        Ok(())
    }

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
        process.scan_modules();
        process.begin()
    }

    fn new(pid: Pid, thread: Pid, origin: Origin, output: Output, waker: Waker) -> Result<Self, LaunchError> {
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
            leads: HashMap::new(),
            lead_has_ended: false,
            stops_singly: false,
            parked: HashSet::new(),
            calling: None,
            vigil: Vigil::default(),
            wrapper: Wrapper::default(),
            signals: Policy::default(),
            guests: HashMap::new(),
            vforking: None,
            unacknowledged: 0,
            terminating: false,
            memory: Memory::open(thread).map_err(LaunchError::during("open the program's memory in /proc"))?,
            modules: Modules::default(),
            traps: Traps::default(),
            bypasses: Bypasses::default(),
            watches: Watches::default(),
            catalogue: Catalogue::default(),
            decoder: Decoder::new()?,
            _stays_on_its_thread: PhantomData,
        })
    }

    fn begin(mut self) -> Result<Self, LaunchError> {
        let area = ptrace::extended_area(self.memory.thread).map_err(|_| LaunchError::EndedEarly)?;
        self.catalogue = Catalogue::new(&Layout::of_this_processor(&area));
        self.settle();
        self.events.retain(|event| !matches!(event, Event::ThreadStarted(_) | Event::ThreadEnded(_)));
        self.waker.wake_by_ref();
        Ok(self)
    }

    fn add_thread(&mut self, tid: Pid) {
        self.threads_started += 1;
        let mut thread = Thread::running(tid, self.threads_started);
        thread.is_armed = self.watches.is_empty();
        self.threads.insert(tid, thread);
    }

    fn remove_thread(&mut self, tid: Pid) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        self.events.push_back(Event::ThreadEnded(wave_id(tid)));
        self.ready.retain(|other| *other != tid);
        self.parked.remove(&tid);
        self.leads.remove(&tid);
        if let Some(Report::Vfork(child)) = thread.report {
            let _ = kill(child, Signal::SIGKILL);
        }
        self.end_vfork(tid);
        if let Some(survivor) = self.threads.keys().next().filter(|_| self.memory.thread == tid) {
            self.memory.thread = *survivor;
        }
    }

    fn scan_modules(&mut self) {
        let changes = self.modules.scan(&self.memory);
        self.take_changes(changes);
    }

    fn take_changes(&mut self, changes: Changes) {
        for range in &changes.unmapped {
            self.traps.forget(range);
            self.bypasses.forget(range);
        }
        for (address, hook) in changes.hooks {
            let planted = self.traps.edit(&self.memory, address, |owners| match hook {
                Hook::Loader => owners.loader = true,
                Hook::Jit { descriptor } => owners.jit = Some(descriptor),
            });
            self.events.extend(planted.err().map(|error| {
                Event::Notice(format!(
                    "The program's code cannot be changed ({error}), so breakpoints will not work. The kernel must allow \
                     writes through /proc/PID/mem (proc_mem.force_override)."
                ))
            }));
        }
        self.unacknowledged += usize::from(matches!(changes.events.last(), Some(Event::ModulesLoaded(_))));
        self.events.extend(changes.events);
    }

    /// Every thread has stopped.
    fn remove_all_patches(&mut self) {
        self.traps.lift(&self.memory, 0..u64::MAX);
        self.bypasses.erase(&self.memory);
        self.watches = Watches::default();
        let _ = self.arm_all();
    }

    fn release(&mut self) {
        self.release_bystanders();
        self.stop_all();
        self.release_guests();
        self.remove_all_patches();
        let threads = std::mem::take(&mut self.threads).into_values();
        let (parents, stopped): (Vec<_>, Vec<_>) = threads.partition(|thread| thread.offspring.is_some());
        for thread in stopped {
            if let Some(Report::Vfork(child)) = thread.report {
                ptrace::detach(child, 0);
            }
            thread.detach();
        }
        // Their children may be waiting for the others.
        parents.iter().for_each(|parent| self.release_parent(parent.tid));
        self.phase = Phase::Gone;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        match self.origin {
            _ if self.phase == Phase::Gone => {}
            Origin::Attached => self.release(),
            Origin::Launched(_) => {
                self.wrapper.end(Signal::SIGKILL);
                let _ = kill(self.pid, Signal::SIGKILL);
                self.absorb_until(|process| process.phase == Phase::Gone);
            }
        }
    }
}
