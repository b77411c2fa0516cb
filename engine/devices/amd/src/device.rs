//! A card or a dump, behind the traits that a session debugs it through.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::path::Path;

use lanescope_target::{
    Address, Allocation, Backend, CallSite, CallStack, Column, Control, Device, DeviceId, DeviceInfo, Dim3, DispatchId,
    Error, Event, GroupPhase, Inspect, Instruction, Joining, LaneMask, Pc, Progress, Register, RegisterGroup, Result,
    Space, Wave, WaveId,
};

use crate::api::{Process, reason, take_warnings};
use crate::dispatches::Launch;
use crate::live::Live;
use crate::state::State;
use crate::{agents, fault};

const UNVERIFIED: &str = "Reading dumps of AMD GPUs is not yet verified on AMD hardware.";

pub enum Gpu {
    Live(Box<Live>),
    Dump(Box<State>, VecDeque<Event>),
}

impl Gpu {
    pub fn live(process: Process, joining: &Joining) -> Result<Self> {
        let agents = agents::list(&process, joining.devices.as_deref())?;
        Ok(Self::Live(Box::new(Live::new(State::new(process, agents), joining.waker.clone())?)))
    }

    pub fn dump(process: Process) -> Result<Self> {
        let agents = agents::list(&process, None)?;
        let mut state = State::new(process, agents);
        while let Some((event, _)) = state.process.next_event()? {
            state.process.acknowledge(event)?;
        }
        let mut events = state.code.refresh(&state.process)?;
        for id in state.process.waves()?.into_iter().map(|handle| WaveId(handle.0)) {
            let reasons = state.look_at(id)? & !reason::BREAKPOINT;
            let cause = fault::cause(&state, &state.waves[&id], reasons, false);
            state.waves.entry(id).and_modify(|wave| wave.row.cause = cause);
        }
        let warnings = take_warnings().into_iter().map(|warning| format!("amd-dbgapi: {warning}"));
        events.extend(warnings.chain([UNVERIFIED.to_owned()]).map(Event::Notice));
        Ok(Self::Dump(Box::new(state), events.into()))
    }

    fn state(&self) -> &State {
        match self {
            Self::Live(live) => &live.state,
            Self::Dump(state, _) => state,
        }
    }

    fn if_live(&mut self, work: impl FnOnce(&mut Live) -> Result<()>) -> Result<()> {
        if let Self::Live(live) = self { work(live) } else { Ok(()) }
    }

    fn groups_of(&self, dispatch: DispatchId) -> impl Iterator<Item = Dim3> {
        let placements = self.state().waves.values().filter_map(|wave| wave.row.placement.as_ref());
        placements.filter(move |at| at.dispatch.id == dispatch).map(|at| at.group)
    }
}

impl Inspect for Gpu {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        self.state().read_register(wave, lanes, register)
    }

    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        self.state().read_memory(wave, lanes, space, offsets, size)
    }

    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>> {
        self.state().call_stacks(wave)
    }

    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        self.state().allocation(wave, address)
    }
}

impl Backend for Gpu {
    fn poll(&mut self) -> Option<Event> {
        match self {
            Self::Live(live) => live.poll(),
            Self::Dump(_, events) => events.pop_front(),
        }
    }

    fn waves(&self) -> Result<Vec<Wave>> {
        match self {
            Self::Live(live) if !live.is_halted() => Err(Error::Running),
            _ => Ok(self.state().table()),
        }
    }

    fn registers(&self, wave: WaveId, _: Pc) -> Result<Vec<RegisterGroup>> {
        Ok(self.state().register_groups(self.state().waves.get(&wave).ok_or(Error::NoSuchWave)?)?)
    }

    fn disassemble(&self, range: Range<Pc>) -> Result<Vec<Instruction>> {
        let State { code, process, .. } = self.state();
        let object = code.object_at(range.start).ok_or(Error::NoInstruction(range.start))?;
        let listing = object.decode(process, range).into_iter();
        Ok(listing.map(|it| Instruction { pc: it.pc, bytes: it.bytes, text: it.text }).collect())
    }

    fn calls(&self, range: Range<Pc>) -> Vec<CallSite> {
        let instructions =
            self.state().function_at(range.start).into_iter().flat_map(|function| &function.instructions);
        let calls = instructions.filter(|it| range.contains(&it.pc) && it.is_call());
        calls.map(|call| CallSite { return_to: call.end(), target: None }).collect()
    }

    fn control(&mut self) -> Option<&mut dyn Control> {
        if let Self::Live(live) = self { Some(&mut **live) } else { None }
    }
}

impl Device for Gpu {
    fn devices(&self) -> Vec<DeviceInfo> {
        self.state().agents.iter().map(|agent| agent.info.clone()).collect()
    }

    fn pci_address(&self, device: DeviceId) -> Option<String> {
        self.state().agents.iter().find(|agent| agent.info.id == device).map(|agent| agent.pci_address.clone())
    }

    fn dispatches(&self) -> Vec<Progress> {
        let progress = |launch: &Launch| {
            let Launch { dispatch, width, .. } = launch;
            let (all, resident) =
                (dispatch.group_count().volume(), self.groups_of(dispatch.id).collect::<HashSet<_>>().len() as u64);
            let is_over = resident == 0 && launch.has_finished(&self.state().process);
            let finished = is_over.then_some(all).or((resident == all).then_some(0));
            Progress { dispatch: dispatch.clone(), width: *width, resident, finished }
        };
        self.state().dispatches.launches.values().map(progress).collect()
    }

    fn group_phase(&self, dispatch: DispatchId, group: Dim3) -> GroupPhase {
        match self.state().dispatches.launches.get(&dispatch) {
            _ if self.groups_of(dispatch).any(|resident| resident == group) => GroupPhase::Resident,
            Some(launch) if launch.has_finished(&self.state().process) => GroupPhase::Finished,
            _ => GroupPhase::Absent,
        }
    }

    fn shared_segment(&self, wave: WaveId) -> Option<Allocation> {
        self.state().shared_segment(wave)
    }

    fn stop_at_launch(&mut self, stop: bool) -> Result<()> {
        self.if_live(|live| live.stop_at_launch(stop))
    }

    fn on_host_trap(&mut self, thread: WaveId, pc: Pc) -> Result<()> {
        self.if_live(|live| live.on_host_trap(thread, pc))
    }

    fn write_dump(&mut self, path: &Path) -> Result<()> {
        match self {
            Self::Live(live) => live.write_dump(path),
            Self::Dump(..) => Err(Error::Unsupported("this is a dump already".into())),
        }
    }

    fn detach(&mut self) -> Result<()> {
        self.if_live(Live::detach)
    }
}
