//! The waves of a card or of a dump, and reading those that stand still.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};

use lanescope_common::column;
use lanescope_target::{
    Address, Allocation, CallStack, Column, Inspect, Lane, LaneMask, Pc, Placement, Register, Space, Unavailable, Wave,
    WaveId,
};

use crate::agents::Agent;
use crate::api::{Answer, Handle, Process, Status, View, query};
use crate::code::instruction::{EXEC, Instruction};
use crate::code::{Code, Function};
use crate::dispatches::{Dispatches, Launch};
use crate::registers::{FRAME_POINTER, PC, STACK_POINTER, is_per_lane};
use crate::stack::{self, Frame};

/// The DWARF class of generic addresses that lie in shared memory.
const SHARED_CLASS: u64 = 3;

pub struct Resident {
    /// The place and the mask are those of its latest stop. Hardware does not tell of lanes that have ended.
    pub row: Wave,
    pub architecture: Handle,
    /// Whether it is on a GPU that is being debugged.
    pub is_chosen: bool,
    pub frames: OnceCell<Vec<Frame>>,
}

impl Resident {
    pub fn handle(&self) -> Handle {
        Handle(self.row.id.0)
    }

    pub fn launch_order(&self) -> impl Ord + use<> {
        (self.row.placement.as_ref().map(|at| (at.dispatch.id, at.group, at.index)), self.row.id)
    }
}

pub struct State {
    pub process: Process,
    pub agents: Vec<Agent>,
    pub code: Code,
    pub dispatches: Dispatches,
    /// Those that have stopped at least once.
    pub waves: BTreeMap<WaveId, Resident>,
    /// Where the code in memory has traps.
    pub planted: BTreeSet<Pc>,
    /// By architecture and DWARF number, with their sizes.
    pub registers: RefCell<HashMap<(Handle, u64), (Handle, usize)>>,
    /// The registers that DWARF has no numbers for.
    pub unnumbered: RefCell<Vec<Handle>>,
}

impl State {
    pub fn new(process: Process, agents: Vec<Agent>) -> Self {
        let (code, dispatches, waves, planted, registers, unnumbered) = Default::default();
        Self { process, agents, code, dispatches, waves, planted, registers, unnumbered }
    }

    /// Reads where a stopped wave is, and returns its reasons.
    pub fn look_at(&mut self, id: WaveId) -> Answer<u32> {
        if !self.waves.contains_key(&id) {
            let wave = self.describe(id)?;
            self.waves.insert(id, wave);
        }
        self.place(id, Pc(self.process.get(Handle(id.0), query::WAVE_PC)?))?;
        self.process.get(Handle(id.0), query::WAVE_REASONS)
    }

    /// Shows a wave at `pc`.
    pub fn place(&mut self, id: WaveId, pc: Pc) -> Answer<()> {
        let wave = self.waves.get(&id).ok_or(Status::INVALID_WAVE)?;
        let active = match self.function_at(pc).map_or(EXEC, |function| function.mask_holder(pc)) {
            EXEC => self.process.get(wave.handle(), query::WAVE_EXEC)?,
            holder => {
                let word =
                    |index: u8| Some(u64::from(self.scalar(wave, holder.saturating_add(index))?) << (32 * index));
                (0..wave.row.width / 32).map(word).sum::<Option<u64>>().ok_or(Status::NOT_AVAILABLE)?
            }
        };
        self.waves.entry(id).and_modify(|wave| {
            (wave.row.pc, wave.row.active, wave.frames) = (pc, LaneMask(active) & wave.row.live, OnceCell::new());
        });
        Ok(())
    }

    fn describe(&mut self, id: WaveId) -> Answer<Resident> {
        let (process, handle) = (&self.process, Handle(id.0));
        let (agent, width) = (process.get(handle, query::WAVE_AGENT)?, process.get(handle, query::WAVE_WIDTH)? as u8);
        let device = self.agents.iter().find(|chosen| chosen.handle == agent).map(|agent| agent.info.id);
        let placement = device.ok_or(Status::NOT_AVAILABLE).and_then(|device| {
            let (group, index) = (process.get(handle, query::WAVE_GROUP)?, process.get(handle, query::WAVE_INDEX)?);
            let dispatch = process.get(handle, query::WAVE_DISPATCH)?;
            let dispatch = self.dispatches.get(process, &self.code, dispatch, device, width)?;
            Ok(Placement { dispatch, group: group.map(u64::from).into(), index })
        });
        let placement = match placement {
            Err(Status::NOT_AVAILABLE) => None,
            placement => Some(placement?),
        };
        let mut row =
            Wave { placement, width, live: LaneMask::below(width.into()), ..Wave::host_thread(id, Pc(0), None) };
        row.live = row.occupied();
        let architecture = process.get(handle, query::WAVE_ARCHITECTURE)?;
        Ok(Resident { row, architecture, is_chosen: device.is_some(), frames: OnceCell::new() })
    }

    /// In launch order.
    pub fn table(&self) -> Vec<Wave> {
        let mut chosen: Vec<&Resident> = self.waves.values().filter(|wave| wave.is_chosen).collect();
        chosen.sort_by_key(|wave| wave.launch_order());
        let row = |wave: &Resident| Wave {
            at_barrier: wave.row.cause.is_none() && self.is_barrier(wave.row.pc),
            ..wave.row.clone()
        };
        chosen.into_iter().map(row).collect()
    }

    pub fn function_at(&self, pc: Pc) -> Option<&Function> {
        self.code.object_at(pc)?.function_at(&self.process, pc)
    }

    pub fn instruction_at(&self, pc: Pc) -> Option<&Instruction> {
        self.function_at(pc)?.at(pc)
    }

    pub fn instruction_before(&self, pc: Pc) -> Option<&Instruction> {
        self.function_at(Pc(pc.0.checked_sub(1)?))?.ending_at(pc)
    }

    pub fn is_barrier(&self, pc: Pc) -> bool {
        self.instruction_at(pc).is_some_and(Instruction::is_barrier)
    }

    pub fn launch_of(&self, wave: &Resident) -> Option<&Launch> {
        self.dispatches.launches.get(&wave.row.placement.as_ref()?.dispatch.id)
    }

    pub fn view(&self, wave: &Resident, lane: Lane, space: Space) -> Answer<View> {
        let number = match space {
            Space::Global | Space::Constant | Space::Parameter | Space::Code => return Ok(View::GLOBAL),
            Space::Generic => 1,
            Space::Shared => 3,
            Space::Private => 5,
        };
        Ok(View::of(wave.handle(), lane, self.process.space(wave.architecture, number)?))
    }

    /// With no wave, there is only global memory.
    pub fn view_of(&self, wave: WaveId, lane: Lane, space: Space) -> Result<View, Unavailable> {
        match (self.waves.get(&wave), space) {
            (Some(wave), _) => self.view(wave, lane, space).map_err(Unavailable::from),
            (None, Space::Shared | Space::Private) => Err(Unavailable::Exited),
            (None, _) => Ok(View::GLOBAL),
        }
    }

    pub fn shared_segment(&self, wave: WaveId) -> Option<Allocation> {
        let size = self.launch_of(self.waves.get(&wave)?)?.shared_size;
        (size > 0).then_some(Allocation {
            start: Address { space: Space::Shared, offset: 0 },
            size,
            space: Space::Shared,
        })
    }

    fn frames<'a>(&self, wave: &'a Resident) -> &'a [Frame] {
        wave.frames.get_or_init(|| stack::unwind(self, wave))
    }

    /// The frame that is `outwards` calls out from the lane's own. `None` is the innermost, which has every register.
    pub fn outer_frame<'a>(
        &self,
        wave: &'a Resident,
        lane: Lane,
        outwards: usize,
    ) -> Result<Option<&'a Frame>, Unavailable> {
        if outwards == 0 && wave.row.active.contains(lane) {
            return Ok(None);
        }
        let frames = self.frames(wave);
        match frames.iter().position(|frame| frame.lanes.contains(lane)).ok_or(Unavailable::NotSaved)? + outwards {
            0 => Ok(None),
            depth => frames.get(depth).map(Some).ok_or(Unavailable::NotSaved),
        }
    }

    fn hide_traps(&self, address: u64, bytes: &mut [u8]) {
        for &trap in self.planted.range(Pc(address.saturating_sub(3))..Pc(address.saturating_add(bytes.len() as u64))) {
            for (place, original) in (trap.0..).zip(self.code.word_at(trap).into_iter().flatten()) {
                bytes.get_mut(place.wrapping_sub(address) as usize).into_iter().for_each(|byte| *byte = *original);
            }
        }
    }
}

impl Inspect for State {
    /// The upper half of a register's number says how many calls out from the lane's own frame it is wanted.
    fn read_register(&self, wave: WaveId, lanes: LaneMask, Register(number): Register) -> Column {
        let Some(wave) = self.waves.get(&wave) else { return Column::unavailable(lanes, Unavailable::Exited) };
        let outwards = (number >> 32) as usize;
        let number = Some(number & 0xffff_ffff).filter(|&number| number != 1).unwrap_or(wave.exec_register());
        let Ok(first) = self.cell(wave, Lane(0), number) else {
            return Column::unavailable(lanes, Unavailable::other("the wave has no such register"));
        };
        let mut whole = vec![0; first.size * if is_per_lane(number) { wave.row.width.into() } else { 1 }];
        let read = self.process.read_register(wave.handle(), first.register, 0, &mut whole).map_err(Unavailable::from);
        column(first.size, lanes, |lane, into| {
            // A call leaves the lanes that stayed out of it their vector registers.
            let frame =
                if is_per_lane(number) && outwards == 0 { None } else { self.outer_frame(wave, lane, outwards)? };
            let Some(frame) = frame else {
                let part = whole.chunks(first.size).nth(if is_per_lane(number) { lane.index() } else { 0 });
                into.copy_from_slice(read.clone().and(part.ok_or(Unavailable::Exited))?);
                return Ok(());
            };
            let value = match number {
                PC => Some(frame.pc.0),
                STACK_POINTER => frame.stack_pointer.map(u64::from),
                FRAME_POINTER => frame.frame_pointer.map(u64::from),
                _ => None,
            };
            into.copy_from_slice(&value.ok_or(Unavailable::NotSaved)?.to_le_bytes()[..first.size]);
            Ok(())
        })
    }

    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        column(size, lanes, |lane, into| {
            let address = *offsets.get(lane.index()).ok_or(Unavailable::Exited)?;
            self.process.read(self.view_of(wave, lane, space)?, address, into)?;
            if !matches!(space, Space::Shared | Space::Private) {
                self.hide_traps(address, into);
            }
            Ok(())
        })
    }

    /// A lane that no known frame holds is shown in none.
    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>> {
        let Some(wave) = self.waves.get(&wave) else { return Some(Vec::new()) };
        let mut stacks = stack::call_stacks(self.frames(wave));
        let lost = stacks.iter().fold(wave.row.live, |lost, stack| lost - stack.lanes);
        stacks.extend((!lost.is_empty()).then(|| CallStack { lanes: lost, pcs: vec![Pc(0)] }));
        Some(stacks)
    }

    /// The library tells no bounds but those of shared memory. What was sized at the launch is a block of its own.
    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        let wave = self.waves.get(&wave?)?;
        let is_shared = address.space == Space::Shared
            || address.space == Space::Generic && {
                let view = self.view(wave, Lane(0), Space::Generic).ok()?;
                self.process.is_in_class(wave.architecture, view, address.offset, SHARED_CLASS).ok()?
            };
        let (launch, offset) = (self.launch_of(wave).filter(|_| is_shared)?, address.offset & 0xffff_ffff);
        let blocks = [0..launch.dynamic_start, launch.dynamic_start..launch.shared_size];
        let block = blocks.into_iter().find(|block| block.contains(&offset))?;
        let start = address.plus(block.start.wrapping_sub(offset));
        Some(Allocation { start, size: block.end - block.start, space: Space::Shared })
    }
}
