//! A CUDA core dump as a device that never runs.

mod contents;
mod sections;
mod tables;

use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use lanescope_target::{
    Address, Allocation, Backend, CallStack, Cause, Column, Control, Device, DeviceInfo, Dim3, Dispatch, DispatchId,
    Error, Event, GroupPhase, Inspect, Instruction, LaneMask, Pc, Progress, Register, RegisterGroup, Result, Space,
    Wave, WaveId,
};

use self::contents::Contents;
use self::sections::Sections;
use self::tables::Tables;
use crate::fault;
use crate::sass::{self, Flow};
use crate::state::State;
use crate::warp::Resident;

const LIGHTWEIGHT: &str = "This dump holds no memory, so only values in registers can be shown. \
                           Unset CUDA_COREDUMP_GENERATION_FLAGS for a full one.";

/// Whether the file starts like a CUDA core dump.
pub fn is_dump(path: &Path) -> bool {
    let mut header = [0; 20];
    let mut read = || std::fs::File::open(path)?.read_exact(&mut header);
    path.is_file() && read().is_ok() && sections::has_dump_header(&header)
}

/// Its events are the modules, a notice for whatever is damaged or left out, and one stop.
pub struct Dump {
    state: State<Contents>,
    dispatches: Vec<Arc<Dispatch>>,
    events: VecDeque<Event>,
}

impl Dump {
    pub fn open(path: &Path) -> Result<Self> {
        let sections = Sections::open(path)?;
        let tables = Tables::read(&sections);
        let damage = [sections.damage.as_slice(), &tables.damage].concat().join(" ");
        if tables.devices.is_empty() {
            let path = path.display();
            return Err(Error::Failed(format!("the core dump {path} is damaged: it lists no GPU. {damage}")));
        }
        let (residents, rows): (Vec<Resident>, _) = tables.warps.into_iter().unzip();
        let mut state = State {
            source: Contents { sections, warps: rows },
            code: tables.code,
            devices: tables.devices,
            warps: residents.into_iter().map(|resident| (resident.id, resident)).collect(),
        };
        let causes: Vec<_> = state.warps.values().map(|resident| cause(&state, resident)).collect();
        state.warps.values_mut().zip(causes).for_each(|(resident, cause)| resident.cause = cause);

        let mut notices = Vec::new();
        notices.extend((!damage.is_empty()).then(|| format!("The core dump is damaged. {damage} The rest is shown.")));
        notices.extend((!state.source.has_memory()).then(|| LIGHTWEIGHT.to_owned()));
        notices.extend(tables.orphans.into_iter().map(|exception| fault::without_warp(&state, exception)));
        notices.dedup();
        let mut events = VecDeque::from([Event::ModulesLoaded(tables.images)]);
        events.extend(notices.into_iter().map(Event::Notice).chain([Event::Stopped]));
        Ok(Self { state, dispatches: tables.dispatches, events })
    }
}

fn cause(state: &State<Contents>, resident: &Resident) -> Option<Cause> {
    let has_trapped = resident.warp.broken && state.flow_at(sass::previous(resident.warp.pc())) == Flow::Trap;
    let exception = resident.warp.exception.map(|exception| fault::explain(state, resident, exception));
    exception.or_else(|| has_trapped.then(|| fault::trapped(resident)))
}

impl Inspect for Dump {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        self.state.read_register(wave, lanes, register)
    }

    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        self.state.read_memory(wave, lanes, space, offsets, size)
    }

    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>> {
        self.state.call_stacks(wave)
    }

    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        self.state.allocation(wave, address)
    }
}

impl Backend for Dump {
    fn poll(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn waves(&self) -> Result<Vec<Wave>> {
        Ok(self.state.waves())
    }

    fn registers(&self, wave: WaveId, _: Pc) -> Result<Vec<RegisterGroup>> {
        self.state.registers(wave)
    }

    fn disassemble(&self, range: Range<Pc>) -> Result<Vec<Instruction>> {
        self.state.disassembly(range)?()
    }

    fn control(&mut self) -> Option<&mut dyn Control> {
        None
    }
}

impl Device for Dump {
    fn devices(&self) -> Vec<DeviceInfo> {
        self.state.devices.clone()
    }

    fn dispatches(&self) -> Vec<Progress> {
        self.dispatches.iter().map(|dispatch| self.state.progress(dispatch)).collect()
    }

    fn group_phase(&self, dispatch: DispatchId, group: Dim3) -> GroupPhase {
        self.state.group_phase(dispatch, group)
    }

    fn shared_segment(&self, wave: WaveId) -> Option<Allocation> {
        self.state.shared_segment(wave)
    }

    fn stop_at_launch(&mut self, _: bool) -> Result<()> {
        Ok(())
    }
}
