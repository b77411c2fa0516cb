//! A halted GPU, whether it is a card or a dump.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use lanescope_common::column;
use lanescope_target::{
    Address, Allocation, CallStack, Column, DeviceInfo, Dim3, Dispatch, DispatchId, Error, GroupPhase, Inspect,
    Instruction, Lane, LaneMask, Pc, Progress, Register, RegisterGroup, Result, Space, Unavailable, Wave, WaveId,
};

use crate::cubin::Code;
use crate::register::{self, File};
use crate::sass::{self, Flow};
use crate::warp::{Resident, WIDTH};

/// Where registers and memory come from. Every read is of one lane, since the driver has no other kind.
pub trait Source {
    fn register(&self, warp: &Resident, lane: Lane, file: File, index: u32) -> Result<u32, Unavailable>;

    /// `warp` may be absent for global memory.
    fn memory(&self, warp: Option<&Resident>, lane: Lane, address: Address, into: &mut [u8])
    -> Result<(), Unavailable>;

    /// Innermost first. They end in [`CallStack::UNKNOWN_CALLER`] if some cannot be read.
    fn return_addresses(&self, warp: &Resident, lane: Lane) -> Vec<Pc>;

    fn register_count(&self, warp: &Resident) -> u32;

    fn shared_size(&self, warp: &Resident) -> Option<u64>;

    /// Whether any of the `span` bytes at `address` exists. `None` if that cannot be told.
    fn exists(&self, warp: &Resident, lane: Lane, address: Address, span: u64) -> Option<bool>;
}

pub struct State<S> {
    pub source: S,
    pub code: Code,
    pub devices: Vec<DeviceInfo>,
    pub warps: BTreeMap<WaveId, Resident>,
}

impl<S: Source> State<S> {
    pub fn waves(&self) -> Vec<Wave> {
        // Thousands of warps share a few places.
        let mut behind_barrier = BTreeMap::new();
        let mut residents: Vec<_> = self.warps.values().map(|resident| (resident.launch_order(), resident)).collect();
        residents.sort_by_key(|(order, _)| *order);
        let wave = |(_, resident): (_, &Resident)| {
            let pc = resident.warp.pc();
            let is_behind = || self.flow_at(sass::previous(pc)) == Flow::Barrier;
            resident.wave(!resident.has_stopped_itself() && *behind_barrier.entry(pc).or_insert_with(is_behind))
        };
        residents.into_iter().map(wave).collect()
    }

    pub fn wave(&self, id: WaveId) -> Option<Wave> {
        self.warps.get(&id).map(|resident| resident.wave(self.waits_at_barrier(resident)))
    }

    /// Code that we have no image of could do anything.
    pub fn flow_at(&self, pc: Pc) -> Flow {
        self.code.instruction(pc).map_or(Flow::Jump, sass::Sass::flow)
    }

    pub fn waits_at_barrier(&self, resident: &Resident) -> bool {
        !resident.has_stopped_itself() && self.flow_at(sass::previous(resident.warp.pc())) == Flow::Barrier
    }

    pub fn registers(&self, wave: WaveId) -> Result<Vec<RegisterGroup>> {
        Ok(register::groups(self.source.register_count(self.warps.get(&wave).ok_or(Error::NoSuchWave)?)))
    }

    /// Returns the work, which takes half a second and needs nothing more of the device.
    pub fn disassembly(&self, range: Range<Pc>) -> Result<impl FnOnce() -> Result<Vec<Instruction>> + Send + use<S>> {
        let function = self.code.function_at(range.start).ok_or(Error::NoInstruction(range.start))?.clone();
        let device = self.devices.iter().find(|device| device.id.0 == function.device);
        let architecture = device.map(|device| device.architecture.clone()).unwrap_or_default();
        Ok(move || crate::disassembly::disassemble(&function, &architecture, range))
    }

    pub fn progress(&self, dispatch: &Arc<Dispatch>) -> Progress {
        let of_dispatch = self.warps.values().filter(|resident| resident.dispatch.id == dispatch.id);
        let resident = of_dispatch.map(|resident| resident.warp.block).collect::<HashSet<_>>().len() as u64;
        let finished = (resident == dispatch.group_count().volume()).then_some(0);
        Progress { dispatch: dispatch.clone(), width: WIDTH as u8, resident, finished }
    }

    pub fn group_phase(&self, dispatch: DispatchId, group: Dim3) -> GroupPhase {
        let holds = |resident: &Resident| resident.dispatch.id == dispatch && resident.warp.block == group;
        if self.warps.values().any(holds) { GroupPhase::Resident } else { GroupPhase::Absent }
    }

    pub fn shared_segment(&self, wave: WaveId) -> Option<Allocation> {
        let size = self.source.shared_size(self.warps.get(&wave)?).filter(|&size| size > 0)?;
        Some(Allocation { start: Address { space: Space::Shared, offset: 0 }, size, space: Space::Shared })
    }

    pub fn stacks(&self, resident: &Resident) -> Vec<CallStack> {
        let warp = &resident.warp;
        let mut stacks: Vec<CallStack> = Vec::new();
        for lane in warp.active.iter().chain((warp.live - warp.active).iter()) {
            let mut pcs = vec![warp.pc_of(lane)];
            // Nothing calls a kernel, so one lane with no caller answers for all at its address.
            if !stacks.iter().any(|stack| stack.pcs == pcs) {
                pcs.extend(self.source.return_addresses(resident, lane));
            }
            match stacks.iter_mut().find(|stack| stack.pcs == pcs) {
                Some(stack) => stack.lanes |= LaneMask::only(lane),
                None => stacks.push(CallStack { lanes: LaneMask::only(lane), pcs }),
            }
        }
        stacks
    }

    pub fn register(&self, resident: &Resident, lane: Lane, file: File, index: u32) -> Result<u64, Unavailable> {
        match (file, index) {
            (File::Counter, _) => Ok(resident.warp.pc_of(lane).0),
            (File::General, register::ZERO) => Ok(0),
            _ => self.source.register(resident, lane, file, index).map(u64::from),
        }
    }
}

impl<S: Source> Inspect for State<S> {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        let Some(resident) = self.warps.get(&wave) else { return Column::unavailable(lanes, Unavailable::Exited) };
        let Some((file, index)) = File::split(register) else {
            return Column::unavailable(lanes, Unavailable::other("no such register"));
        };
        column(file.size(), lanes, |lane, into| {
            if file.per_lane() && !resident.warp.live.contains(lane) {
                return Err(Unavailable::Exited);
            }
            into.copy_from_slice(&self.register(resident, lane, file, index)?.to_le_bytes()[..file.size()]);
            Ok(())
        })
    }

    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        let resident = self.warps.get(&wave);
        column(size, lanes, |lane, into| {
            let offset = *offsets.get(lane.index()).ok_or(Unavailable::Exited)?;
            if space == Space::Private && !resident.is_some_and(|resident| resident.warp.live.contains(lane)) {
                return Err(Unavailable::Exited);
            }
            let code = self.code.function_at(Pc(offset)).filter(|_| matches!(space, Space::Code | Space::Generic));
            match code.and_then(|function| function.bytes(Pc(offset), size as u64)) {
                Some(bytes) => into.copy_from_slice(bytes),
                None if size == 0 => {}
                None => self.source.memory(resident, lane, Address { space, offset }, into)?,
            }
            Ok(())
        })
    }

    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>> {
        Some(self.warps.get(&wave).map_or_else(Vec::new, |resident| self.stacks(resident)))
    }

    /// The driver tells only the 2 MiB pages that allocations share, and their bounds would mislead.
    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        let segment = self.shared_segment(wave.filter(|_| address.space == Space::Shared)?)?;
        (address.offset < segment.size).then_some(segment)
    }
}
