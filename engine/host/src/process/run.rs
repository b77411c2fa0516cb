//! Deciding what each stopped thread does next.
//!
//! A stop has one cause. A thread that hit a trap at the same moment stands before it unjudged, and hits it again after
//! the resume. One that got a signal keeps its report until then.

use std::time::{Duration, Instant};

use lanescope_target::{Cause, Event, LaneMask, Others, Pc, Stride, Wave};
use nix::unistd::Pid;

use super::call::Calling;
use super::inspect::AtTrap;
use super::thread::{Report, Thread, wave_id};
use super::{Lead, Phase, Process};
use crate::bypass::Bypass;
use crate::os::ptrace::{self, Motion, SignalInfo};
use crate::registers::restarted;
use crate::signals::{self, SignalAction};
use crate::x86::is_system_call;

/// How long one poll may work before the engine gets to hear its client.
const TIME_SLICE: Duration = Duration::from_millis(2);

impl Lead {
    pub(super) fn new(stride: Stride, others: Others) -> Self {
        Self { stride, others, rejoin: None }
    }

    fn is_headed_for(&self, address: u64) -> bool {
        self.rejoin.is_some_and(|(pc, _)| pc == address)
            || matches!(&self.stride, Stride::To(targets) if targets.contains(&Pc(address)))
    }

    fn is_stepping(&self) -> bool {
        self.rejoin.is_none() && matches!(self.stride, Stride::Instruction | Stride::Within(_))
    }
}

impl Process {
    /// Works until nothing is left to do, an event is due, or the time slice is spent. Returns whether more may
    /// be left.
    pub(super) fn advance(&mut self) -> bool {
        let start = Instant::now();
        while self.phase != Phase::Gone {
            // Taking every status before acting on any keeps one busy thread from starving the others.
            while let Some((tid, status)) = ptrace::poll_any() {
                self.vigil.end();
                self.absorb(tid, status);
                if self.threads.len() == 1 && !self.ready.is_empty() {
                    break;
                }
            }
            let worked = self.decide_ready();
            let expects_more = worked || self.phase == Phase::Running && self.vigil.goes_on();
            if !expects_more || !self.events.is_empty() || start.elapsed() > TIME_SLICE {
                return expects_more;
            }
        }
        false
    }

    /// Whether a stopped thread has to stay where it is during this run.
    pub(super) fn is_held(&self, tid: Pid) -> bool {
        match (self.leads.get(&tid), self.calling) {
            // Only the caller holds the others. Steps wait, since a call passes every trap.
            (Some(lead), calling) => calling.is_some() && lead.others == Others::Run,
            _ if self.parked.contains(&tid) => true,
            (_, Some(Calling::WithOthers)) => self.threads.get(&tid).is_some_and(|thread| {
                let would_show = match thread.report {
                    Some(Report::Signal(info)) => self.signals.action(info.number) == SignalAction::Stop,
                    Some(Report::Trap | Report::Stepped) => {
                        self.traps.owners(thread.pc()).is_some_and(|owners| owners.judge.is_some())
                    }
                    _ => false,
                };
                would_show || thread.cause.is_some() || !thread.touches.is_empty()
            }),
            _ => self.leads.values().any(|lead| lead.others == Others::Hold),
        }
    }

    /// Whether the end of this lead's thread halts the process.
    pub(super) fn ends_run(&self, lead: &Lead) -> bool {
        !self.stops_singly || lead.others == Others::Hold
    }

    /// A call passes every trap, so it need not wait for those in new code.
    fn awaits_acknowledgement(&self) -> bool {
        self.unacknowledged > 0 && self.calling.is_none()
    }

    /// Gives each thread that is ready now one decision. Returns whether there was any.
    pub(super) fn decide_ready(&mut self) -> bool {
        if std::mem::take(&mut self.lead_has_ended) && self.phase == Phase::Running {
            self.stop_others();
            if !self.threads.is_empty() {
                self.finish_run(Event::LeadEnded);
            }
        }
        if self.phase == Phase::Running && self.calling.is_none() {
            self.follow_found();
        }
        let mut worked = self.phase == Phase::Running && self.vforking.is_none() && self.serve_guest();
        for _ in 0..self.ready.len() {
            if self.phase != Phase::Running || self.awaits_acknowledgement() || self.vforking.is_some() {
                break;
            }
            let Some(tid) = self.ready.pop_front() else { break };
            if self.is_held(tid) {
                self.ready.push_back(tid);
            } else {
                self.decide(tid);
                worked = true;
            }
        }
        worked
    }

    fn decide(&mut self, tid: Pid) {
        if self.judge_touches(tid) {
            return self.stop_for_touch(tid);
        }
        let cause = match self.threads.get_mut(&tid).and_then(|thread| thread.report.take()) {
            None => None,
            Some(Report::Trap) => self.arrive(tid, false),
            Some(Report::Stepped) => self.arrive(tid, true),
            Some(Report::Signal(info)) => self.receive(tid, &info),
            Some(Report::Repeating) => {
                self.skip_repeats(tid);
                None
            }
            Some(Report::Vfork(child)) => return self.begin_vfork(tid, child),
        };
        match cause {
            Some(cause) => self.stop_for(tid, cause),
            None if self.awaits_acknowledgement() => self.ready.push_front(tid),
            None => self.send_on(tid),
        }
    }

    /// The stop takes the thread past a trap at its next instruction, so that trap is judged too.
    fn stop_for_touch(&mut self, tid: Pid) {
        let Some(thread) = self.threads.get(&tid) else { return };
        if thread.judged != Some(thread.pc()) {
            self.visit_trap(tid, thread.pc());
        }
        self.stop_for(tid, Cause::Trap(LaneMask::below(1)));
    }

    /// The thread has come to a new instruction, by a step or by hitting a trap there.
    fn arrive(&mut self, tid: Pid, stepped: bool) -> Option<Cause> {
        let thread = self.threads.get_mut(&tid)?;
        let (pc, stack_pointer) = (thread.pc(), thread.stack_pointer());
        let came_back = thread.take_return();
        thread.judged = Some(pc);
        if !came_back && self.visit_trap(tid, pc) {
            return Some(Cause::Trap(LaneMask::below(1)));
        }
        let lead = self.leads.get_mut(&tid)?;
        let rejoined = lead.rejoin.take_if(|place| *place == (pc, stack_pointer)).is_some();
        let moved = if rejoined { !came_back } else { stepped && lead.rejoin.is_none() };
        let is_done = match &lead.stride {
            Stride::Instruction => moved,
            Stride::Within(range) => moved && !range.contains(&Pc(pc)),
            Stride::To(targets) => targets.contains(&Pc(pc)) && !(rejoined && came_back),
            Stride::Free => false,
        };
        is_done.then_some(Cause::Stepped)
    }

    /// Serves the owners of the trap at `pc`, if there is one. Returns whether its judge wants a stop.
    pub(super) fn visit_trap(&mut self, tid: Pid, pc: u64) -> bool {
        let Some(owners) = self.traps.owners(pc).cloned() else { return false };
        if owners.loader {
            self.scan_modules();
        }
        if let Some(descriptor) = owners.jit {
            let changes = self.modules.scan_compiled(&self.memory, descriptor);
            self.take_changes(changes);
        }
        let wave = Wave::host_thread(wave_id(tid), Pc(pc), None);
        owners
            .judge
            .filter(|_| self.calling.is_none())
            .is_some_and(|judge| !judge.judge(&AtTrap::new(self), &wave).is_empty())
    }

    fn receive(&mut self, tid: Pid, info: &SignalInfo) -> Option<Cause> {
        let thread = self.threads.get_mut(&tid)?;
        let is_ours = info.number == libc::SIGTERM && std::mem::take(&mut self.terminating);
        let is_fault = info.code > 0 && signals::is_fault(info.number);
        let action = match self.signals.action(info.number) {
            _ if is_ours => SignalAction::Pass,
            // An ignored fault would recur for ever, and one that passed in a call could end the program.
            action if is_fault && (action == SignalAction::Ignore || self.calling.is_some()) => SignalAction::Stop,
            action => action,
        };
        if action != SignalAction::Stop {
            thread.signal = (action == SignalAction::Pass).then_some(info.number);
            return None;
        }
        let mut signal = signals::describe(info, self.pid, thread.stack_pointer());
        if signals::is_for_the_debugger(info.number) {
            signal.description += " (not passed to the program)";
        } else {
            thread.signal = Some(info.number);
        }
        Some(Cause::Signal(signal))
    }

    /// Stepping every round of a long copy would take minutes.
    fn skip_repeats(&mut self, tid: Pid) {
        let Some(pc) = self.threads.get(&tid).map(|thread| thread.pc()) else { return };
        let code = self.instruction_bytes(pc);
        if !code.is_empty() && self.is_stepping(tid) {
            self.rejoin_at(tid, pc + self.decoder.decode(&code, pc).bytes.len() as u64);
        }
    }

    fn is_stepping(&self, tid: Pid) -> bool {
        self.leads.get(&tid).is_some_and(Lead::is_stepping)
    }

    /// If `tid` is the lead, it runs freely until it comes to `pc` in its present frame.
    fn rejoin_at(&mut self, tid: Pid, pc: u64) {
        if let Some(lead) = self.leads.get_mut(&tid).filter(|lead| lead.rejoin.is_none())
            && let Some(thread) = self.threads.get(&tid)
            && self.traps.edit(&self.memory, pc, |owners| owners.stride = true).is_ok()
        {
            lead.rejoin = Some((pc, thread.stack_pointer()));
        }
    }

    fn send_on(&mut self, tid: Pid) {
        let Some(thread) = self.threads.get(&tid) else { return };
        let Some(registers) = thread.registers else { return };
        let (pc, has_signal, restart) = (registers.rip, thread.signal.is_some(), restarted(&registers));
        // A thread that will restart a system call is not about to run the instruction at its pc.
        let may_pass = thread.judged == Some(pc) && restart.is_none();
        if has_signal && (self.is_stepping(tid) || may_pass && self.traps.is_planted(pc)) {
            self.rejoin_at(tid, pc);
        }
        let must_pass = may_pass && self.traps.is_planted(pc);
        let bypass = if must_pass && !has_signal {
            // A shadow stack would keep the return address that the copy of a call pushes.
            let serves = |bypass: &Bypass| bypass.returns_to.is_none() || ptrace::shadow_stack_pointer(tid).is_none();
            let Some(bypass) = self.bypass(pc).filter(serves) else { return self.step_in_place(tid, pc) };
            Some(bypass)
        } else {
            None
        };
        let returns_to = bypass.and_then(|bypass| bypass.returns_to);
        let steps = self.is_stepping(tid) && !has_signal || returns_to.is_some();
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.returns_to = returns_to;
        match (bypass, restart) {
            (Some(bypass), _) => thread.set_pc(bypass.start),
            (None, Some(again)) if !has_signal && self.traps.is_planted(again.rip) => thread.expect_return(again),
            (None, _) if must_pass => thread.expect_return(registers),
            (None, _) => {}
        }
        thread.resume(if steps { Motion::Step } else { Motion::Run });
        self.vigil.begin();
    }

    fn bypass(&mut self, trap: u64) -> Option<Bypass> {
        self.bypasses.find(trap).unwrap_or_else(|| {
            let code = self.instruction_bytes(trap);
            self.bypasses.build(&self.memory, &self.decoder, trap, &code, self.modules.slacks_for(trap))
        })
    }

    /// Passes a trap by taking it out for one step, while the other threads stand still.
    fn step_in_place(&mut self, tid: Pid, pc: u64) {
        if !self.is_still() {
            // Anything may happen while the others are stopped, so the thread gets a fresh decision.
            self.ready.push_front(tid);
            return self.stop_all();
        }
        // A system call may wait for another thread, so it is followed only into the kernel.
        let motion = if is_system_call(&self.instruction_bytes(pc)) { Motion::ToSyscall } else { Motion::Step };
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        self.traps.lift(&self.memory, pc..pc + 1);
        thread.resume(motion);
        self.absorb_until(Self::is_still);
        self.traps.lift(&self.memory, 0..0);
    }

    fn stop_others(&mut self) {
        if !self.stops_singly {
            self.stop_all();
        }
    }

    fn stop_for(&mut self, tid: Pid, cause: Cause) {
        self.stop_others();
        // Another thread may have ended the process meanwhile, or replaced its program.
        let survivor = self.threads.get_mut(&tid).filter(|_| !self.ready.contains(&tid));
        if let Some(thread) = survivor.filter(|_| ptrace::registers(tid).is_ok()) {
            thread.judged = Some(thread.pc());
            thread.cause = Some(cause);
            self.leads.remove(&tid);
            self.finish_run(Event::Stopped);
        }
    }

    fn finish_run(&mut self, event: Event) {
        self.settle();
        self.output.drain(&mut self.events);
        self.events.push_back(event);
    }

    pub(super) fn halt_now(&mut self) {
        if self.phase == Phase::Running {
            self.stop_others();
        }
        // The process may have ended meanwhile.
        if self.phase == Phase::Running {
            self.settle();
        }
    }

    pub(super) fn halt_thread(&mut self, tid: Pid) {
        self.stop_one(tid);
        self.leads.remove(&tid);
        self.threads.entry(tid).and_modify(Thread::forget_arrival);
    }

    /// Enters the halted phase. Every thread has stopped, unless they stop singly.
    pub(super) fn settle(&mut self) {
        self.phase = Phase::Halted;
        self.ready.clear();
        if !self.stops_singly {
            self.leads.clear();
            self.threads.values_mut().for_each(Thread::forget_arrival);
        }
        self.end_strides();
        if self.is_still() {
            self.traps.forget_ownerless();
            self.bypasses.erase(&self.memory);
        }
        for thread in self.threads.values_mut() {
            thread.keep_returns(|pc| self.traps.owners(pc).is_some());
        }
    }

    /// Removes the traps that no lead is headed for any more.
    pub(super) fn end_strides(&mut self) {
        self.traps.keep_strides(&self.memory, |address| self.leads.values().any(|lead| lead.is_headed_for(address)));
    }
}
