//! A stopped wave's calls, and which lanes are in each.
//!
//! A lane counts as in a call only where a mask shows it, so one may be placed too far out, but none too deep.
//! Where the read of a mask fails, the lanes that it might have shown are in no call at all.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use lanescope_target::{CallStack, Lane, LaneMask, Pc, Space};

use crate::code::instruction::{EXEC, FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use crate::code::saves::{Saves, Slot, Spot, Value};
use crate::state::{Resident, State};

/// Finding a caller's register recurses through its callees.
const MAX_DEPTH: usize = 256;

pub struct Frame {
    pub pc: Pc,
    /// The lanes that are in this call or in a deeper one.
    pub lanes: LaneMask,
    pub stack_pointer: Option<u32>,
    pub frame_pointer: Option<u32>,
    is_kernel: bool,
}

pub fn call_stacks(frames: &[Frame]) -> Vec<CallStack> {
    let unknown = frames.last().filter(|outermost| !outermost.is_kernel).map(|_| CallStack::UNKNOWN_CALLER);
    let stack = |(depth, frame): (usize, &Frame)| {
        let deeper = depth.checked_sub(1).map_or(LaneMask::NONE, |callee| frames[callee].lanes);
        CallStack {
            lanes: frame.lanes - deeper,
            pcs: frames[depth..].iter().map(|frame| frame.pc).chain(unknown).collect(),
        }
    };
    frames.iter().enumerate().map(stack).filter(|stack| !stack.lanes.is_empty()).collect()
}

/// Innermost first. They end before the kernel where a return address cannot be found.
pub fn unwind(state: &State, wave: &Resident) -> Vec<Frame> {
    let (saves, frames, words, has_failed_read) = Default::default();
    let mut unwinder = Unwinder { state, wave, saves, frames, words, has_failed_read, first_in_doubt: None };
    let mut next = Some(wave.row.pc);
    while let Some(pc) = next {
        next = unwinder.add_frame(pc);
    }
    unwinder.frames
}

struct Unwinder<'a> {
    state: &'a State,
    wave: &'a Resident,
    saves: Vec<Saves>,
    frames: Vec<Frame>,
    words: RefCell<HashMap<(usize, Spot), Option<u32>>>,
    has_failed_read: Cell<bool>,
    /// The innermost frame with a mask that could not be read. No lane is added to those beyond it.
    first_in_doubt: Option<usize>,
}

impl Unwinder<'_> {
    /// Returns its return address.
    fn add_frame(&mut self, pc: Pc) -> Option<Pc> {
        let depth = self.frames.len();
        let [stack_pointer, frame_pointer] =
            [STACK_POINTER, FRAME_POINTER].map(|it| self.read(depth, Spot::Scalar(it)));
        let lanes = self.frames.last().map_or(self.wave.row.active, |callee| callee.lanes);
        self.frames.push(Frame { pc, lanes, stack_pointer, frame_pointer, is_kernel: false });

        let place = if depth == 0 { pc } else { self.state.instruction_before(pc)?.pc };
        let function = self.state.function_at(place)?;
        if function.is_kernel {
            let lanes = if self.first_in_doubt.is_some() { lanes } else { self.wave.row.live };
            (self.frames[depth].lanes, self.frames[depth].is_kernel) = (lanes, true);
            return None;
        }
        let mut saves = function.saves_before(place)?;
        function.at(place).filter(|_| depth > 0).into_iter().for_each(|call| saves.run(call));
        self.saves.push(saves);
        if self.first_in_doubt.is_none() {
            self.add_waiting_lanes(depth);
        }

        let [low, high] = [0, 1].map(|word| self.at_entry(depth, RETURN_ADDRESS + word).map(u64::from));
        let caller = Pc(low? | high? << 32);
        (depth < MAX_DEPTH && self.state.instruction_before(caller)?.is_call()).then_some(caller)
    }

    fn add_waiting_lanes(&mut self, depth: usize) {
        let mask = |(spot, value)| match value {
            Value::Lanes { is_upper } => {
                Some(self.read(depth, spot).map(|word| u64::from(word) << if is_upper { 32 } else { 0 }))
            }
            Value::Entry(..) => None,
        };
        let masks: Vec<Option<u64>> = self.saves[depth].values().filter_map(mask).collect();
        self.frames[depth].lanes |=
            LaneMask(masks.iter().flatten().fold(0, |all, mask| all | mask)) & self.wave.row.live;
        self.first_in_doubt = (masks.contains(&None) && self.has_failed_read.get()).then_some(depth);
    }

    fn noting_failure(&self, word: Option<u32>) -> Option<u32> {
        self.has_failed_read.set(self.has_failed_read.get() || word.is_none());
        word
    }

    /// What a scalar register held when the frame's function was entered.
    fn at_entry(&self, depth: usize, register: u8) -> Option<u32> {
        self.saves[depth].values().find_map(|(spot, value)| match (spot, value) {
            (Spot::Slot(..), _) if register == STACK_POINTER => None,
            (_, Value::Entry(of, plus)) if of == register => Some(self.read(depth, spot)?.wrapping_sub(plus as u32)),
            _ => None,
        })
    }

    /// As the frame has it. A caller's registers are what its callee was entered with.
    fn read(&self, depth: usize, spot: Spot) -> Option<u32> {
        if let Some(known) = self.words.borrow().get(&(depth, spot)) {
            return *known;
        }
        let word = match (spot, depth.checked_sub(1)) {
            (Spot::Slot(slot, lane), _) => self.read_slot(depth, slot, Lane(lane)),
            (Spot::Scalar(register), None) => self.noting_failure(self.state.scalar(self.wave, register)),
            (Spot::Lane(register, lane), None) => {
                self.noting_failure(self.state.vector(self.wave, register, Lane(lane)))
            }
            (Spot::Scalar(EXEC..), Some(_)) => None,
            (Spot::Scalar(register), Some(callee)) => self.at_entry(callee, register),
            (Spot::Lane(register, lane), Some(callee)) => {
                let is_in_call = self.frames[callee].lanes.contains(Lane(lane));
                let [outside, inside] = [false, true].map(|it| self.saves[callee].entry_lane(register, lane, it));
                let may_be_in_call = self.first_in_doubt.is_some_and(|first| first <= callee);
                let spot = if is_in_call { inside } else { outside.filter(|_| !may_be_in_call || outside == inside) };
                spot.and_then(|spot| self.read(callee, spot))
            }
        };
        self.words.borrow_mut().insert((depth, spot), word);
        word
    }

    fn read_slot(&self, depth: usize, slot: Slot, lane: Lane) -> Option<u32> {
        let entry = self.at_entry(depth, STACK_POINTER)?;
        let base =
            slot.wave_bytes.map_or(entry, |bytes| entry.wrapping_add_signed(bytes) / u32::from(self.wave.row.width));
        let (address, mut bytes) = (base.wrapping_add_signed(slot.lane_bytes).into(), [0; 4]);
        let view = self.state.view(self.wave, lane, Space::Private).ok();
        let read = view.and_then(|view| self.state.process.read(view, address, &mut bytes).ok());
        self.noting_failure(read.map(|()| u32::from_le_bytes(bytes)))
    }
}
