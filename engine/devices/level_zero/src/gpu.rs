//! The Intel GPUs of a running program, as the engine sees them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use lanescope_common::Events;
use lanescope_target::{
    Address, Allocation, Backend, CallSite, CallStack, Column, Control, Device, DeviceId, DeviceInfo, Dim3, DispatchId,
    Error, Event, GroupPhase, Inspect, Instruction, Joining, Judge, Lane, LaneMask, Pc, Progress, Register,
    RegisterGroup, Result, Resume, Space, Wave, WaveId,
};

use crate::launches::Launch;
use crate::session::Session;
use crate::state::{State, identity, unavailable};
use crate::worker::Worker;
use crate::{isa, registers};

/// It starts halted, and attaches once the program opens a GPU.
pub struct Gpu {
    worker: Worker,
    events: Events,
    /// How many waves a halt reads. In non-stop mode the editor may name any that it has been shown.
    listed: Option<usize>,
}

impl Gpu {
    pub fn start(joining: &Joining) -> Result<Self> {
        let events = Events::new(joining.waker.clone());
        Ok(Self { worker: Worker::start(joining, events.clone())?, events, listed: None })
    }

    fn halted<T: Send + 'static>(&self, request: impl FnOnce(&mut Session) -> Result<T> + Send + 'static) -> Result<T> {
        self.worker.ask(|session| if session.is_running { Err(Error::Running) } else { request(session) })
    }

    /// The default stands for an answer that cannot be had, of which the worker tells the user.
    fn look<T: Default + Send + 'static>(&self, read: impl FnOnce(&State) -> T + Send + 'static) -> T {
        self.worker.ask(|session| Ok(read(&session.state))).unwrap_or_default()
    }

    fn column(&self, lanes: LaneMask, read: impl FnOnce(&State) -> Column + Send + 'static) -> Column {
        self.halted(|session| Ok(read(&session.state)))
            .unwrap_or_else(|why| Column::unavailable(lanes, unavailable(why)))
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.detach().unwrap_or_else(|why| tracing::debug!("cannot detach: {why}"));
    }
}

impl Inspect for Gpu {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        self.column(lanes, move |state| state.read_register(wave, lanes, register))
    }

    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        let offsets = offsets.to_vec();
        self.column(lanes, move |state| state.read_memory(wave, lanes, space, &offsets, size))
    }

    fn call_stacks(&self, _wave: WaveId) -> Option<Vec<CallStack>> {
        None
    }

    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        self.look(move |state| state.allocation(wave, address))
    }
}

impl Backend for Gpu {
    fn poll(&mut self) -> Option<Event> {
        self.events.poll()
    }

    fn waves(&self) -> Result<Vec<Wave>> {
        self.halted(|session| Ok(session.state.waves()))
    }

    fn registers(&self, wave: WaveId, _pc: Pc) -> Result<Vec<RegisterGroup>> {
        self.worker.ask(move |session| {
            session.state.resident(wave).map(|(own, tile)| registers::groups(own.thread.sets(tile)))
        })
    }

    fn disassemble(&self, range: Range<Pc>) -> Result<Vec<Instruction>> {
        let Range { start, end } = range;
        let (generation, code) = self.worker.ask(move |session| {
            let module = session.state.code.module_at(start).ok_or(Error::NoInstruction(start))?;
            let wanted = module.instructions(start).take_while(|(pc, _)| *pc < end);
            Ok((module.generation, wanted.flat_map(|(_, found)| found.bytes()).copied().collect::<Vec<_>>()))
        })?;
        Ok(isa::disassemble(generation, start, &code))
    }

    fn calls(&self, range: Range<Pc>) -> Vec<CallSite> {
        self.look(move |state| {
            let code =
                state.code.module_at(range.start).into_iter().flat_map(|module| module.instructions(range.start));
            let calls = code.take_while(|(pc, _)| *pc < range.end).filter(|(_, found)| found.is_call());
            let site = |(pc, call): (Pc, isa::Instruction)| CallSite {
                return_to: Pc(pc.0 + call.bytes().len() as u64),
                target: call.call_target(pc.0).map(Pc),
            };
            calls.map(site).collect()
        })
    }

    fn control(&mut self) -> Option<&mut dyn Control> {
        Some(self)
    }
}

impl Control for Gpu {
    fn set_trap(&mut self, pc: Pc, judge: Arc<dyn Judge>) -> Result<()> {
        self.worker.ask(move |session| {
            let place = session.state.set_trap(pc, judge)?;
            if place != pc {
                session.say_once(format!(
                    "The breakpoint at {pc} stops at {place} instead, where its atomic sequence of instructions begins."
                ));
            }
            Ok(())
        })
    }

    fn clear_trap(&mut self, pc: Pc) -> Result<()> {
        self.worker.ask(move |session| session.state.clear_trap(pc))
    }

    fn acknowledge_modules(&mut self) -> Result<()> {
        self.worker.ask(Session::acknowledge)
    }

    fn resume(&mut self, resume: Resume) -> Result<()> {
        self.worker.ask(|session| session.resume(resume))
    }

    fn halt(&mut self) -> Result<()> {
        let listed = self.listed.unwrap_or(0);
        let halted = self.worker.ask(move |session| {
            session.halt().and_then(|()| session.read_waves(listed)).inspect_err(|error| session.fail(error))
        });
        self.events.drop_stops();
        halted
    }

    fn write_memory(&mut self, wave: WaveId, _lane: Lane, address: Address, bytes: &[u8]) -> Result<()> {
        let bytes = bytes.to_vec();
        self.halted(move |session| session.state.write_memory(wave, address, &bytes))
    }

    fn write_register(&mut self, wave: WaveId, _: Lane, register: Register, offset: usize, bytes: &[u8]) -> Result<()> {
        let bytes = bytes.to_vec();
        self.halted(move |session| session.state.write_register(wave, register, offset, &bytes))
    }

    fn park(&mut self, waves: &[WaveId]) -> Result<()> {
        let waves: HashSet<WaveId> = waves.iter().copied().collect();
        let listed = self.worker.ask(move |session| {
            session.parked = waves;
            Ok(session.state.residents.len())
        })?;
        self.listed = self.listed.max(Some(listed));
        Ok(())
    }
}

/// The groups of a dispatch that have a thread among those read.
fn resident_groups(state: &State, id: DispatchId) -> HashSet<Dim3> {
    let places = state.residents.values().filter_map(|resident| resident.wave.placement.as_ref().map(identity));
    places.filter(|(dispatch, ..)| *dispatch == id).map(|(_, group, _)| group).collect()
}

impl Device for Gpu {
    fn devices(&self) -> Vec<DeviceInfo> {
        self.worker.ask(|session| Ok(session.cards.iter().map(|card| card.info()).collect())).unwrap_or_default()
    }

    fn dispatches(&self) -> Vec<Progress> {
        self.look(|state| {
            let progress = |launch: &Launch| {
                let resident = resident_groups(state, launch.dispatch.id).len() as u64;
                let finished = (resident == launch.dispatch.group_count().volume()).then_some(0);
                Progress { dispatch: launch.dispatch.clone(), width: launch.width, resident, finished }
            };
            let mut all: Vec<Progress> = state.launches.iter().map(progress).collect();
            all.sort_by_key(|progress| progress.dispatch.id);
            all
        })
    }

    fn group_phase(&self, dispatch: DispatchId, group: Dim3) -> GroupPhase {
        let is_resident = self.look(move |state| resident_groups(state, dispatch).contains(&group));
        if is_resident { GroupPhase::Resident } else { GroupPhase::Absent }
    }

    fn shared_segment(&self, wave: WaveId) -> Option<Allocation> {
        self.look(move |state| state.shared_segment(wave))
    }

    fn stop_at_launch(&mut self, stop: bool) -> Result<()> {
        self.worker.ask(move |session| session.stop_at_launch(stop))
    }

    fn unread_waves(&self) -> usize {
        self.halted(|session| Ok(session.state.unread())).unwrap_or(0)
    }

    fn read_waves(&self, count: usize) -> Result<()> {
        self.halted(move |session| session.read_waves(count))
    }

    fn wave_slot(&self, wave: WaveId) -> Option<String> {
        self.look(move |state| {
            let (resident, tile) = state.resident(wave).ok()?;
            let slot = resident.thread.slot;
            Some(tile.site.part.tile.map_or_else(|| slot.to_string(), |tile| format!("{slot} on tile {tile}")))
        })
    }

    fn pci_address(&self, device: DeviceId) -> Option<String> {
        let card = self.worker.ask(move |session| Ok(session.cards.iter().copied().find(|card| card.id == device)));
        card.ok()??.pci_address.clone()
    }

    fn on_host_trap(&mut self, _thread: WaveId, _pc: Pc) -> Result<()> {
        self.worker.ask(Session::on_host_trap)
    }

    fn detach(&mut self) -> Result<()> {
        self.worker.ask(Session::detach)
    }
}
