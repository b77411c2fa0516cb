//! The engine's traits for running and changing the process.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{
    Address, Backend, Call, CallSite, Control, Error, Event, Host, Instruction, Judge, Lane, Others, Pc, Register,
    RegisterGroup, Result, Resume, Stride, Unavailable, Watch, WatchId, Watcher, Wave, WaveId,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::thread::{Thread, wave_id};
use super::{Lead, Origin, Phase, Process};
use crate::maps::{is_executable, mappings};
use crate::os::ptrace;
use crate::registers::{self, Location, MAX_SHADOW_STACK, RIP, Source, restarted};
use crate::signals::is_fault;
use crate::traps::Owners;

impl Process {
    fn ensure_halted(&self) -> Result<()> {
        match self.phase {
            Phase::Halted => Ok(()),
            Phase::Running => Err(Error::Running),
            Phase::Gone => Err(Error::Failed("the program has ended".into())),
        }
    }

    fn threads_by_age(&self) -> impl Iterator<Item = &Thread> {
        let mut threads: Vec<_> = self.threads.values().collect();
        threads.sort_by_key(|thread| thread.serial);
        threads.into_iter()
    }

    /// Refuses an address that is not code, where a trap would corrupt data.
    pub(super) fn plant(&mut self, pc: Pc, change: impl FnOnce(&mut Owners)) -> Result<()> {
        let is_code = self.modules.at(pc.0).is_some_and(|module| module.layout.code.contains(&pc.0))
            || mappings(self.memory.thread).is_ok_and(|all| is_executable(&all, pc.0));
        if is_code { self.traps.edit(&self.memory, pc.0, change) } else { Err(Error::NoInstruction(pc)) }
    }

    fn follow(&mut self, wave: WaveId, stride: Stride, others: Others) -> Result<()> {
        let (tid, registers) = self.stopped(wave)?;
        if let Stride::To(targets) = &stride {
            let planted = targets.iter().try_for_each(|pc| self.plant(*pc, |owners| owners.stride = true));
            planted.inspect_err(|_| self.end_strides())?;
        }
        // The lead has to move, so a trap that it was paused on is counted but does not stop it.
        if let Some(thread) = self.threads.get_mut(&tid).filter(|_| restarted(&registers).is_none())
            && thread.judged.replace(registers.rip) != Some(registers.rip)
            && !thread.take_return()
        {
            self.visit_trap(tid, registers.rip);
        }
        self.leads.insert(tid, Lead::new(stride, others));
        self.start_run();
        Ok(())
    }

    pub(super) fn start_run(&mut self) {
        self.phase = Phase::Running;
        // A report that was kept back may end the run at once, and a trap is best passed before the others run.
        let mut stopped: Vec<_> = self.threads.values().filter(|thread| thread.motion.is_none()).collect();
        stopped.sort_by_key(|thread| (!thread.has_news(), thread.judged.is_none()));
        self.ready = stopped.into_iter().map(|thread| thread.tid).collect();
        for tid in self.ready.clone() {
            if !self.is_held(tid) {
                self.threads.entry(tid).and_modify(|thread| thread.cause = None);
            }
        }
        // A thread that runs may have written a value that it has yet to report.
        if !self.stops_singly {
            self.watches.refresh(&self.memory);
        }
    }
}

impl Backend for Process {
    fn poll(&mut self) -> Option<Event> {
        if self.events.is_empty() {
            let more = self.advance();
            if more || !self.events.is_empty() {
                self.waker.wake_by_ref();
            }
            // Output comes before whatever `advance` found, unless it was drained for a stop or an exit already.
            let mut found = std::mem::take(&mut self.events);
            if !found.iter().any(|event| matches!(event, Event::Output(..))) && self.output.drain(&mut self.events) {
                self.waker.wake_by_ref();
            }
            self.events.append(&mut found);
        }
        self.events.pop_front()
    }

    fn waves(&self) -> Result<Vec<Wave>> {
        if self.phase == Phase::Running {
            return Err(Error::Running);
        }
        let wave = |thread: &Thread| Wave::host_thread(wave_id(thread.tid), Pc(thread.pc()), thread.cause.clone());
        let rests = |thread: &&Thread| !self.is_moving(thread.tid) && !self.leads.contains_key(&thread.tid);
        Ok(self.threads_by_age().filter(rests).map(wave).collect())
    }

    fn registers(&self, wave: WaveId, _: Pc) -> Result<Vec<RegisterGroup>> {
        Ok(self.catalogue.groups(self.stopped(wave).is_ok_and(|thread| thread.shadow_stack_pointer().is_some())))
    }

    fn disassemble(&self, range: Range<Pc>) -> Result<Vec<Instruction>> {
        self.decoder.list(range, |address, bytes| self.read_some(address, bytes))
    }

    fn calls(&self, range: Range<Pc>) -> Vec<CallSite> {
        self.disassemble(range).iter().flatten().filter_map(|instruction| self.decoder.call_site(instruction)).collect()
    }

    fn control(&mut self) -> Option<&mut dyn Control> {
        Some(self)
    }
}

impl Host for Process {
    fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    fn threads(&self) -> Vec<(WaveId, String)> {
        let named = |thread: &Thread| {
            let name = std::fs::read(format!("/proc/{}/task/{}/comm", self.pid, thread.tid)).unwrap_or_default();
            (wave_id(thread.tid), String::from_utf8_lossy(name.trim_ascii_end()).into_owned())
        };
        self.threads_by_age().map(named).collect()
    }

    /// A halted program gets the request when it is resumed.
    fn terminate(&mut self) -> Result<()> {
        if self.phase == Phase::Gone {
            return Ok(());
        }
        self.terminating = true;
        self.wrapper.end(Signal::SIGTERM);
        kill(self.pid, Signal::SIGTERM).map_err(|error| Error::Failed(format!("cannot signal the program: {error}")))
    }

    fn detach(&mut self) -> Result<()> {
        if self.phase == Phase::Gone {
            return Ok(());
        }
        self.release();
        match std::mem::replace(&mut self.origin, Origin::Attached) {
            Origin::Launched(Some(lifeline)) => {
                lifeline.release().map_err(|error| Error::Failed(format!("cannot let the program go: {error}")))
            }
            _ => Ok(()),
        }
    }

    fn shadow_stack(&self, wave: WaveId) -> Result<Vec<Pc>> {
        let pointer = registers::shadow_stack_pointer(&self.stopped(wave)?)?;
        // An empty stack's pointer is at the end of its mapping.
        let mut all = mappings(self.memory.thread).into_iter().flatten();
        let end = all
            .find(|mapping| mapping.range.contains(&pointer.wrapping_sub(1)))
            .ok_or(Unavailable::Memory(pointer))?
            .range
            .end;
        Ok(registers::return_addresses(&self.code(pointer, (end - pointer).min(MAX_SHADOW_STACK) as usize)))
    }
}

impl Control for Process {
    fn set_trap(&mut self, pc: Pc, judge: Arc<dyn Judge>) -> Result<()> {
        if self.phase == Phase::Gone {
            return Ok(());
        }
        // A program that is ending has no memory left. That is no fault of the address, and its exit follows.
        let planted = self.plant(pc, |owners| owners.judge = Some(judge));
        planted.or_else(|error| match mappings(self.memory.thread) {
            Ok(all) if !all.is_empty() => Err(error),
            _ => Ok(()),
        })
    }

    fn clear_trap(&mut self, pc: Pc) -> Result<()> {
        if self.phase == Phase::Gone || self.traps.owners(pc.0).is_none() {
            return Ok(());
        }
        self.traps.edit(&self.memory, pc.0, |owners| owners.judge = None)
    }

    fn acknowledge_modules(&mut self) -> Result<()> {
        self.unacknowledged = self.unacknowledged.saturating_sub(1);
        self.waker.wake_by_ref();
        Ok(())
    }

    fn resume(&mut self, resume: Resume) -> Result<()> {
        // The end of the program is still to be polled, and ends this run too.
        if self.phase == Phase::Gone && !self.events.is_empty() {
            return Ok(());
        }
        self.ensure_halted()?;
        match resume {
            Resume::All => self.start_run(),
            Resume::Lead(lead, others) => self.follow(lead.wave, lead.stride, others)?,
        }
        self.decide_ready();
        self.waker.wake_by_ref();
        Ok(())
    }

    fn halt(&mut self) -> Result<()> {
        self.halt_now();
        let stops_all = !self.stops_singly;
        self.announce_vforks(|_| stops_all);
        self.waker.wake_by_ref();
        self.events.retain(|event| !matches!(event, Event::Stopped | Event::LeadEnded));
        Ok(())
    }

    fn write_memory(&mut self, _: WaveId, _: Lane, address: Address, bytes: &[u8]) -> Result<()> {
        self.ensure_halted()?;
        let written = address.offset..address.offset.saturating_add(bytes.len() as u64);
        self.traps.write(&self.memory, written.start, bytes)?;
        self.bypasses.outdate(written.clone());
        self.watches.take_write(&self.memory, written);
        Ok(())
    }

    fn write_register(&mut self, wave: WaveId, _: Lane, register: Register, offset: usize, bytes: &[u8]) -> Result<()> {
        self.ensure_halted()?;
        let (tid, mut general) = self.stopped(wave)?;
        let mut value = self.catalogue.read(register, &(tid, general))?;
        let too_large = Error::Failed(format!("the value does not fit in a register of {} bytes", value.len()));
        value.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len())).ok_or(too_large)?.copy_from_slice(bytes);
        let over =
            |old: u64| u64::from_le_bytes(std::array::from_fn(|at| *value.get(at).unwrap_or(&old.to_le_bytes()[at])));
        let written = match self.catalogue.locate(register)? {
            Location::General(field, _) => {
                *field(&mut general) = over(*field(&mut general));
                if register == RIP {
                    // Or the kernel would rewind the new address to restart a system call.
                    general.orig_rax = u64::MAX;
                    // A fault belongs to the instruction that is left.
                    self.threads.entry(tid).and_modify(|thread| _ = thread.signal.take_if(|number| is_fault(*number)));
                }
                // The kernel ignores some bits.
                ptrace::set_registers(tid, general).and_then(|()| ptrace::registers(tid)).map(|taken| {
                    self.threads.entry(tid).and_modify(|thread| thread.registers = Some(taken));
                })
            }
            Location::Extended(parts) => ptrace::extended_area(tid).and_then(|mut area| {
                registers::write_extended(&mut area, parts, &value);
                ptrace::set_extended_area(tid, &area)
            }),
            Location::ShadowStackPointer => ptrace::set_shadow_stack_pointer(tid, over(0)),
        };
        written.map_err(|error| Error::Failed(format!("the register does not take this value: {error}")))
    }

    fn set_watch(&mut self, id: WatchId, watch: Watch, watcher: Arc<dyn Watcher>) -> Result<()> {
        self.change_watch(id, |watches, memory| watches.insert(memory, id, watch, watcher))
    }

    fn clear_watch(&mut self, id: WatchId) -> Result<()> {
        self.change_watch(id, |watches, _| {
            watches.remove(id);
            Ok(())
        })
    }

    fn park(&mut self, waves: &[WaveId]) -> Result<()> {
        let waves: HashSet<_> = waves.iter().collect();
        self.parked = self.threads.keys().copied().filter(|tid| waves.contains(&wave_id(*tid))).collect();
        self.waker.wake_by_ref();
        Ok(())
    }

    fn stop_singly(&mut self, singly: bool) {
        if std::mem::replace(&mut self.stops_singly, singly) && !singly && self.phase == Phase::Halted {
            self.phase = Phase::Running;
            self.halt_now();
        }
    }

    fn halt_wave(&mut self, wave: WaveId) {
        self.halt_thread(Pid::from_raw(wave.0 as i32));
        self.announce_vforks(|tid| wave_id(tid) == wave);
        self.waker.wake_by_ref();
    }

    fn call(&mut self, call: &Call, abandon: &dyn Fn() -> bool) -> Result<Vec<u8>> {
        self.ensure_halted()?;
        self.call_function(call, abandon)
    }
}
