//! Deciding what each stopped thread does next.
//!
//! A stop has one cause. A thread that hit a trap at the same moment stands before it unjudged, and hits it again after
//! the resume. One that got a signal keeps its report until then.

use std::time::{Duration, Instant};

use lanescope_target::{Cause, Event, LaneMask, Others, Pc, Stride, Wave};
use nix::unistd::Pid;

use super::inspect::AtTrap;
use super::thread::{Report, wave_id};
use super::{Lead, Phase, Process};
use crate::bypass::Bypasses;
use crate::os::ptrace::{self, Motion, SignalInfo};
use crate::registers::restarted;
use crate::signals;
use crate::x86::is_system_call;

/// How long one poll may work before the engine gets to hear its client.
const TIME_SLICE: Duration = Duration::from_millis(2);

impl Lead {
    fn is_stepping(&self) -> bool {
        self.rejoin.is_none() && matches!(self.stride, Stride::Instruction | Stride::Within(_))
    }
}

impl Process {
    /// Works until nothing is left to do, an event is due, or the time slice is spent.
    pub(super) fn advance(&mut self) {
        let start = Instant::now();
        while self.phase != Phase::Gone {
            // Taking every status before acting on any keeps one busy thread from starving the others.
            while let Some((tid, status)) = ptrace::poll_any() {
                self.absorb(tid, status);
                if self.threads.len() == 1 && !self.ready.is_empty() {
                    break;
                }
            }
            let worked = self.decide_ready();
            if !self.events.is_empty() || start.elapsed() > TIME_SLICE {
                return self.waker.wake_by_ref();
            }
            if !worked {
                return;
            }
        }
    }

    /// Gives each thread that is ready now one decision. Returns whether there was any.
    pub(super) fn decide_ready(&mut self) -> bool {
        if let Some(lead) = self.lead.take_if(|lead| !self.threads.contains_key(&lead.tid))
            && lead.ended
            && self.phase == Phase::Running
        {
            self.stop_all();
            if !self.threads.is_empty() {
                self.finish_run(Event::LeadEnded);
            }
        }
        let mut worked = false;
        for _ in 0..self.ready.len() {
            if self.phase != Phase::Running || self.unacknowledged > 0 || self.vforking.is_some() {
                break;
            }
            let Some(tid) = self.ready.pop_front() else { break };
            if self.lead.as_ref().is_some_and(|lead| lead.others == Others::Hold && lead.tid != tid) {
                self.ready.push_back(tid);
            } else {
                self.decide(tid);
                worked = true;
            }
        }
        worked
    }

    fn decide(&mut self, tid: Pid) {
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
            None if self.unacknowledged > 0 => self.ready.push_front(tid),
            None => self.send_on(tid),
        }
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
        let lead = self.lead.as_mut().filter(|lead| lead.tid == tid)?;
        let rejoined = lead.rejoin.take_if(|place| *place == (pc, stack_pointer)).is_some();
        let moved = if rejoined { !came_back } else { stepped && lead.rejoin.is_none() };
        let is_done = match &lead.stride {
            Stride::Instruction => moved,
            Stride::Within(range) => moved && !range.contains(&Pc(pc)),
            Stride::To(targets) => targets.contains(&Pc(pc)) && !(rejoined && came_back),
            Stride::Rejoin | Stride::Free => false,
        };
        is_done.then_some(Cause::Stepped)
    }

    /// Serves the owners of the trap at `pc`, if there is one. Returns whether its judge wants a stop.
    pub(super) fn visit_trap(&mut self, tid: Pid, pc: u64) -> bool {
        let Some(owners) = self.traps.owners(pc).cloned() else { return false };
        if owners.loader {
            self.scan_modules();
        }
        let wave = Wave::host_thread(wave_id(tid), Pc(pc), None);
        owners.judge.is_some_and(|judge| !judge.judge(&AtTrap::new(self), &wave).is_empty())
    }

    fn receive(&mut self, tid: Pid, info: &SignalInfo) -> Option<Cause> {
        let thread = self.threads.get_mut(&tid)?;
        thread.signal = Some(info.number).filter(|number| !signals::is_for_the_debugger(*number));
        let is_ours = info.number == libc::SIGTERM && std::mem::take(&mut self.terminating);
        (!is_ours && !signals::is_routine(info.number))
            .then(|| Cause::Signal(signals::describe(info, self.pid, thread.stack_pointer())))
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
        self.lead.as_ref().is_some_and(|lead| lead.tid == tid && lead.is_stepping())
    }

    /// If `tid` is the lead, it runs freely until it comes to `pc` in its present frame.
    fn rejoin_at(&mut self, tid: Pid, pc: u64) {
        if let Some(lead) = self.lead.as_mut().filter(|lead| lead.tid == tid && lead.rejoin.is_none())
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
            let Some(bypass) = self.bypass(pc) else { return self.step_in_place(tid, pc) };
            Some(bypass)
        } else {
            None
        };
        let motion = if self.is_stepping(tid) && !has_signal { Motion::Step } else { Motion::Run };
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        match (bypass, restart) {
            (Some(bypass), _) => thread.set_pc(bypass),
            (None, Some(again)) if !has_signal && self.traps.is_planted(again.rip) => thread.expect_return(again),
            (None, _) if must_pass => thread.expect_return(registers),
            (None, _) => {}
        }
        thread.resume(motion);
    }

    fn bypass(&mut self, trap: u64) -> Option<u64> {
        self.bypasses.find(trap).unwrap_or_else(|| {
            let slack = self.modules.at(trap)?.layout.slack.clone();
            let code = self.instruction_bytes(trap);
            self.bypasses.build(&self.memory, &self.decoder, trap, &code, slack)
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

    pub(super) fn stop_for(&mut self, tid: Pid, cause: Cause) {
        self.stop_all();
        // Another thread may have ended the process meanwhile, or replaced its program.
        let survivor = self.threads.get_mut(&tid).filter(|_| !self.ready.contains(&tid));
        if let Some(thread) = survivor.filter(|_| ptrace::registers(tid).is_ok()) {
            thread.judged = Some(thread.pc());
            thread.cause = Some(cause);
            self.finish_run(Event::Stopped);
        }
    }

    fn finish_run(&mut self, event: Event) {
        self.settle();
        self.output.drain(&mut self.events);
        self.events.push_back(event);
    }

    /// Enters the halted phase. Every thread has stopped.
    pub(super) fn settle(&mut self) {
        self.phase = Phase::Halted;
        self.lead = None;
        self.ready.clear();
        self.traps.tidy(&self.memory);
        self.bypasses = Bypasses::default();
        for thread in self.threads.values_mut() {
            thread.report.take_if(|report| matches!(report, Report::Trap | Report::Stepped | Report::Repeating));
            thread.keep_returns(|pc| self.traps.owners(pc).is_some());
        }
    }
}
