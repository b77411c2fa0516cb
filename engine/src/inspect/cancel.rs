//! Long reads that can be given up. The reader sees memory fail, and ends as it would at any other failure.

use lanescope_eval::{ArrayData, Reader, Value};
use lanescope_target::{
    Address, Allocation, CallStack, Column, Inspect, LaneMask, Register, Space, Unavailable, WaveId,
};

use super::View;
use crate::Result;

impl View<'_> {
    /// `is_cancelled` is asked before each chunk is read.
    pub fn array(&self, value: &Value, is_cancelled: &dyn Fn() -> bool) -> Result<ArrayData> {
        Ok(value.array(&Reader { state: &UntilCancelled { state: &self.state, is_cancelled }, ..self.reader() })?)
    }
}

pub(super) struct UntilCancelled<'a> {
    pub state: &'a dyn Inspect,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl Inspect for UntilCancelled<'_> {
    fn read_register(&self, wave: WaveId, lanes: LaneMask, register: Register) -> Column {
        self.state.read_register(wave, lanes, register)
    }

    fn read_memory(&self, wave: WaveId, lanes: LaneMask, space: Space, offsets: &[u64], size: usize) -> Column {
        if (self.is_cancelled)() {
            return Column::unavailable(lanes, Unavailable::other("the read was given up"));
        }
        self.state.read_memory(wave, lanes, space, offsets, size)
    }

    fn call_stacks(&self, wave: WaveId) -> Option<Vec<CallStack>> {
        self.state.call_stacks(wave)
    }

    fn allocation(&self, wave: Option<WaveId>, address: Address) -> Option<Allocation> {
        self.state.allocation(wave, address)
    }
}
