//! The engine's traits for running and changing the process.

use std::ops::Range;
use std::sync::Arc;

use lanescope_target::{
    Address, Backend, Cause, Control, Error, Event, Host, Instruction, Judge, Lane, Others, Pc, Register,
    RegisterGroup, Result, Resume, Stride, Unavailable, Wave, WaveId,
};
use nix::sys::signal::{Signal, kill};

use super::inspect::unknown_register;
use super::thread::{Thread, wave_id};
use super::{Lead, Origin, Phase, Process};
use crate::maps::{is_executable, mappings};
use crate::os::ptrace;
use crate::registers::{self, Location, RIP, restarted};
use crate::traps::Owners;
use crate::x86::MAX_INSTRUCTION;

const MAX_DISASSEMBLY: u64 = 16 << 20;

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
    fn plant(&mut self, pc: Pc, change: impl FnOnce(&mut Owners)) -> Result<()> {
        let is_code = self.modules.at(pc.0).is_some_and(|module| module.layout.code.contains(&pc.0))
            || mappings(self.memory.thread).is_ok_and(|all| is_executable(&all, pc.0));
        if is_code { self.traps.edit(&self.memory, pc.0, change) } else { Err(Error::NoInstruction(pc)) }
    }

    fn follow(&mut self, wave: WaveId, stride: Stride, others: Others) -> Result<()> {
        let (tid, registers) = self.stopped(wave)?;
        if stride == Stride::Rejoin {
            // A thread's one lane is always active.
            self.stop_for(tid, Cause::Stepped);
            return Ok(());
        }
        if let Stride::To(targets) = &stride {
            let planted = targets.iter().try_for_each(|pc| self.plant(*pc, |owners| owners.stride = true));
            planted.inspect_err(|_| self.traps.tidy(&self.memory))?;
        }
        // The lead has to move, so a trap that it was paused on is counted but does not stop it.
        if let Some(thread) = self.threads.get_mut(&tid).filter(|_| restarted(&registers).is_none())
            && thread.judged.replace(registers.rip) != Some(registers.rip)
            && !thread.take_return()
        {
            self.visit_trap(tid, registers.rip);
        }
        self.lead = Some(Lead { tid, stride, others, rejoin: None, ended: false });
        self.start_run();
        Ok(())
    }

    fn start_run(&mut self) {
        self.phase = Phase::Running;
        // A report that was kept back may end the run at once, and a trap is best passed before the others run.
        let mut stopped: Vec<_> = self.threads.values().filter(|thread| thread.motion.is_none()).collect();
        stopped.sort_by_key(|thread| (thread.report.is_none(), thread.judged.is_none()));
        self.ready = stopped.into_iter().map(|thread| thread.tid).collect();
        let held = |tid| self.lead.as_ref().is_some_and(|lead| lead.others == Others::Hold && lead.tid != tid);
        for thread in self.threads.values_mut().filter(|thread| !held(thread.tid)) {
            thread.cause = None;
        }
    }
}

impl Backend for Process {
    fn poll(&mut self) -> Option<Event> {
        if self.events.is_empty() {
            self.advance();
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
        Ok(self.threads_by_age().map(wave).collect())
    }

    fn registers(&self, _: WaveId, _: Pc) -> Vec<RegisterGroup> {
        registers::groups()
    }

    fn disassemble(&self, range: Range<Pc>) -> Result<Vec<Instruction>> {
        let size = range.end.0.saturating_sub(range.start.0);
        if size > MAX_DISASSEMBLY {
            return Err(Error::Unsupported(format!("ask for at most {} MiB of code at once", MAX_DISASSEMBLY >> 20)));
        }
        let code = self.code(range.start.0, size as usize + MAX_INSTRUCTION);
        if code.is_empty() {
            return Err(Unavailable::Memory(range.start.0).into());
        }
        let (mut instructions, mut offset) = (Vec::new(), 0);
        while offset < code.len().min(size as usize) {
            let instruction = self.decoder.decode(&code[offset..], range.start.0 + offset as u64);
            offset += instruction.bytes.len();
            instructions.push(instruction);
        }
        Ok(instructions)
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
        if self.phase == Phase::Running {
            self.stop_all();
            if self.phase == Phase::Running {
                self.settle();
            }
            self.waker.wake_by_ref();
        }
        self.events.retain(|event| !matches!(event, Event::Stopped | Event::LeadEnded));
        Ok(())
    }

    fn write_memory(&mut self, _: WaveId, _: Lane, address: Address, bytes: &[u8]) -> Result<()> {
        self.ensure_halted()?;
        Ok(self.traps.write(&self.memory, address.offset, bytes)?)
    }

    fn write_register(&mut self, wave: WaveId, _: Lane, register: Register, offset: usize, bytes: &[u8]) -> Result<()> {
        self.ensure_halted()?;
        let (tid, mut general) = self.stopped(wave)?;
        let patch = |value: &mut [u8]| {
            let size = value.len();
            let part = value.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len()));
            part.map(|part| part.copy_from_slice(bytes))
                .ok_or_else(|| Error::Failed(format!("the value does not fit in a register of {size} bytes")))
        };
        let refused = |error| Error::Failed(format!("the register does not take this value: {error}"));
        match registers::locate(register).ok_or_else(|| unknown_register(register))? {
            Location::General(field) => {
                let mut value = field(&mut general).to_le_bytes();
                patch(&mut value)?;
                *field(&mut general) = u64::from_le_bytes(value);
                if register == RIP {
                    // Or the kernel would rewind the new address to restart a system call.
                    general.orig_rax = u64::MAX;
                }
                ptrace::set_registers(tid, general).map_err(refused)?;
                // The kernel ignores some bits.
                let taken = ptrace::registers(tid).map_err(refused)?;
                self.threads.entry(tid).and_modify(|thread| thread.registers = Some(taken));
                Ok(())
            }
            Location::Float(range) => {
                let mut area = ptrace::float_area(tid).map_err(refused)?;
                patch(&mut area[range])?;
                ptrace::set_float_area(tid, &area).map_err(refused)
            }
        }
    }
}
