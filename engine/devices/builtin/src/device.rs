//! The built-in GPU behind the traits that a session debugs it through.

use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use lanescope_link::device::{NAME, WIDTHS};
use lanescope_simt::Gpu;
use lanescope_target::{
    Address, Age, Allocation, Backend, Call, CallSite, CallStack, Column, Control, Device, DeviceId, DeviceInfo, Dim3,
    DispatchId, Error, Event, FindingKind, GroupPhase, History, Inspect, Instruction, Judge, Lane, LaneMask, Origin,
    Pc, Progress, Register, RegisterGroup, Result, Resume, Rewind, Space, Watch, WatchId, Watcher, Wave, WaveId,
};

/// Each call waits for at most one wave's turn. Dropping it fails whatever the program still waits for.
pub struct BuiltinDevice(Gpu);

impl BuiltinDevice {
    pub fn new(gpu: Gpu, waker: Waker) -> Self {
        gpu.machine().set_waker(waker);
        Self(gpu)
    }
}

impl Drop for BuiltinDevice {
    fn drop(&mut self) {
        self.0.shut_down();
    }
}

impl Inspect for BuiltinDevice {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        self.0.machine().read_register(wave, lanes, register)
    }

    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        self.0.machine().read_memory(wave, lanes, space, offsets, size)
    }

    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>> {
        self.0.machine().call_stacks(wave)
    }

    fn age(&self, wave: WaveId) -> Option<Age> {
        self.0.machine().age(wave)
    }

    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        self.0.machine().allocation(wave, address)
    }
}

impl Backend for BuiltinDevice {
    fn poll(&mut self) -> Option<Event> {
        self.0.machine().next_event()
    }

    fn waves(&self) -> Result<Vec<Wave>> {
        self.0.machine().waves()
    }

    fn refresh_waves(&self, table: &mut [Wave]) -> bool {
        self.0.machine().refresh_waves(table)
    }

    fn registers(&self, wave: WaveId, pc: Pc) -> Result<Vec<RegisterGroup>> {
        Ok(self.0.machine().registers(wave, pc))
    }

    fn disassemble(&self, range: Range<Pc>) -> Result<Vec<Instruction>> {
        self.0.machine().disassemble(range)
    }

    fn calls(&self, range: Range<Pc>) -> Vec<CallSite> {
        self.0.machine().calls(range)
    }

    fn control(&mut self) -> Option<&mut dyn Control> {
        Some(self)
    }
}

impl Device for BuiltinDevice {
    fn devices(&self) -> Vec<DeviceInfo> {
        vec![DeviceInfo {
            id: DeviceId(0),
            name: NAME.into(),
            architecture: "SPIR-V and gfx12".into(),
            widths: WIDTHS.to_vec(),
            max_resident_waves: self.0.max_resident_waves(),
        }]
    }

    fn dispatches(&self) -> Vec<Progress> {
        self.0.machine().dispatches()
    }

    fn group_phase(&self, dispatch: DispatchId, group: Dim3) -> GroupPhase {
        self.0.machine().group_phase(dispatch, group)
    }

    fn shared_segment(&self, wave: WaveId) -> Option<Allocation> {
        self.0.machine().shared_segment(wave)
    }

    fn set_checks(&mut self, checks: &[FindingKind]) -> Result<()> {
        self.0.machine().set_checks(checks);
        Ok(())
    }

    fn history(&mut self) -> Result<&mut dyn History> {
        if !self.0.machine().has_history() {
            return Err(Error::Unsupported("no history is kept, since `historyMiB` is 0; launch with more".into()));
        }
        Ok(self)
    }

    fn stop_at_launch(&mut self, stop: bool) -> Result<()> {
        self.0.machine().stop_at_launch(stop);
        Ok(())
    }
}

impl History for BuiltinDevice {
    fn rewind(&mut self, wave: WaveId, lane: Lane, to: Rewind) -> Result<()> {
        self.0.machine().rewind(wave, lane, to)
    }

    fn origin(&mut self, through: Option<(WaveId, Lane)>, address: Address, size: u64) -> Result<Origin> {
        self.0.machine().origin(through, address, size)
    }
}

impl Control for BuiltinDevice {
    fn set_watch(&mut self, id: WatchId, watch: Watch, watcher: Arc<dyn Watcher>) -> Result<()> {
        self.0.machine().set_watch(id, watch, watcher)
    }

    fn clear_watch(&mut self, id: WatchId) -> Result<()> {
        self.0.machine().clear_watch(id)
    }

    fn park(&mut self, waves: &[WaveId]) -> Result<()> {
        self.0.machine().park(waves)
    }

    fn call(&mut self, call: &Call, abandon: &dyn Fn() -> bool) -> Result<Vec<u8>> {
        self.0.machine().call(call, abandon)
    }

    fn set_trap(&mut self, pc: Pc, judge: Arc<dyn Judge>) -> Result<()> {
        self.0.machine().set_trap(pc, judge)
    }

    fn clear_trap(&mut self, pc: Pc) -> Result<()> {
        self.0.machine().clear_trap(pc)
    }

    fn acknowledge_modules(&mut self) -> Result<()> {
        self.0.machine().acknowledge_modules()
    }

    fn resume(&mut self, resume: Resume) -> Result<()> {
        self.0.machine().resume(resume)
    }

    fn halt(&mut self) -> Result<()> {
        self.0.machine().halt()
    }

    fn write_memory(&mut self, wave: WaveId, lane: Lane, address: Address, bytes: &[u8]) -> Result<()> {
        self.0.machine().write_memory(wave, lane, address, bytes)
    }

    fn write_register(
        &mut self,
        wave: WaveId,
        lane: Lane,
        register: Register,
        offset: usize,
        bytes: &[u8],
    ) -> Result<()> {
        self.0.machine().write_register(wave, lane, register, offset, bytes)
    }
}
