//! A wave's registers, and where its lanes are.
//!
//! Machine code has one program counter, and steers its lanes itself through EXEC. So that a debugger still sees each
//! lane in its place, calls are tracked, and a lane that is switched off stays at the instruction that did it.

use lanescope_target::{LaneMask, Pc};

use super::checks::{LibraryCall, Shadow};
use super::hostcall::{self, Hostcall};
use super::instruction::Operand;
use super::value::{LANES, Row, Type};
use crate::columns::Slot;
use crate::paths::{Call, Paths, Target};

/// The widest load may start at the last register.
pub const SCALARS: usize = 128 + 16;

pub const STACK_POINTER: Operand = Operand(32);
pub const FRAME_POINTER: Operand = Operand(33);

/// A caller, as it was at its call.
#[derive(Clone, Copy)]
pub struct Frame {
    pub op: u32,
    pub stack_pointer: u32,
    pub frame_pointer: u32,
    pub exec: u32,
}

/// Lanes that were switched off together.
#[derive(Clone, Copy)]
struct Rest {
    lanes: u32,
    op: u32,
    depth: usize,
}

#[derive(Clone)]
pub struct Registers {
    pub scalar: [u32; SCALARS],
    pub vector: Vec<Row>,
    pub scc: bool,
    /// Whether denormal floats count as zero.
    pub flushes: bool,
    /// How many instructions it has run.
    pub clock: u64,
    pub op: u32,
    pub live: u32,
    /// The lanes that run the program: EXEC, but for the moments in which a spill switches all on.
    pub active: u32,
    pub frames: Vec<Frame>,
    rests: Vec<Rest>,
    pub hostcall: Option<Box<Hostcall>>,
    /// The lanes that were off at a barrier, with the stack of the first such barrier.
    pub absent: Option<(u32, Vec<Pc>)>,
    /// Whether the compiler knew that a group is one wave. It then leaves barriers out.
    pub is_whole_group: bool,
    /// Whether it also pauses where no lane is active, as hardware does.
    pub pauses_anywhere: bool,
    /// These two are kept while their checks are on.
    pub shadow: Option<Box<Shadow>>,
    pub library_call: Option<Box<LibraryCall>>,
}

impl Registers {
    pub fn new(vectors: usize) -> Self {
        Self {
            scalar: [0; SCALARS],
            vector: vec![[0; LANES]; vectors],
            scc: false,
            flushes: false,
            clock: 0,
            op: 0,
            live: 0,
            active: 0,
            frames: Vec::new(),
            rests: Vec::new(),
            hostcall: None,
            absent: None,
            is_whole_group: false,
            pauses_anywhere: false,
            shadow: None,
            library_call: None,
        }
    }

    /// About how many bytes it takes.
    pub fn footprint(&self) -> usize {
        size_of::<Self>()
            + size_of_val(self.vector.as_slice())
            + self.hostcall.as_ref().map_or(0, |_| hostcall::SIZE)
            + self.shadow.as_deref().map_or(0, Shadow::footprint)
    }

    pub fn restart(&mut self, op: u32, lanes: u32) {
        (self.op, self.live, self.active, self.clock, self.hostcall) = (op, lanes, lanes, 0, None);
        self.scalar = [0; SCALARS];
        self.scalar[Operand::EXEC.index()] = lanes;
        (self.absent, self.library_call) = (None, None);
        self.frames.clear();
        self.rests.clear();
    }

    #[inline]
    pub fn exec(&self) -> u32 {
        self.scalar[Operand::EXEC.index()]
    }

    /// An operand that is the same in all lanes. The bits above its type may hold anything.
    #[inline(always)]
    pub fn read(&self, operand: Operand, kind: Type, literal: u32) -> u64 {
        match operand {
            Operand::NULL => 0,
            Operand(0..128) => {
                u64::from(self.scalar[operand.index()]) | u64::from(self.scalar[operand.index() + 1]) << 32
            }
            Operand::SCC => self.scc.into(),
            _ => operand.constant(kind, literal),
        }
    }

    #[inline]
    pub fn word(&self, operand: Operand) -> u32 {
        self.read(operand, Type::B32, 0) as u32
    }

    #[inline(always)]
    pub fn write(&mut self, operand: Operand, kind: Type, value: u64) {
        if operand != Operand::NULL {
            self.scalar[operand.index()] = value as u32;
            if kind.is_wide() {
                self.scalar[operand.index() + 1] = (value >> 32) as u32;
            }
        }
    }

    /// One word of any operand, in each lane.
    #[inline(always)]
    pub fn row(&self, operand: Operand, kind: Type, literal: u32, word: usize) -> Row {
        match operand.vector() {
            Some(index) => self.vector[index + word],
            None => [(self.read(operand, kind, literal) >> (32 * word)) as u32; LANES],
        }
    }

    /// Takes note of what the instruction `op` has done to EXEC.
    pub fn steer(&mut self, op: u32) {
        let active = self.exec() & self.live;
        if active & !self.active != 0 {
            self.rests.retain_mut(|rest| {
                rest.lanes &= !active;
                rest.lanes != 0
            });
        }
        if self.active & !active != 0 {
            self.rests.push(Rest { lanes: self.active & !active, op, depth: self.frames.len() });
        }
        self.active = active;
    }

    /// How many calls deep the lane is.
    pub fn depth_of(&self, lane: usize) -> usize {
        let rest = self.rests.iter().find(|rest| rest.lanes >> lane & 1 != 0);
        rest.map_or(usize::MAX, |rest| rest.depth).min(self.frames.len())
    }

    /// Tells the rest of the GPU where the lanes are. Ranks only keep the active lanes first.
    pub fn publish(&self, paths: &mut Paths, at_barrier: bool) {
        paths.start(LaneMask(self.live.into()), self.op);
        if self.live == 0 {
            return;
        }
        for depth in 0..=self.frames.len() {
            // A wave in which no lane is active must still get its turns.
            for (rank, rest) in (1..).zip(&self.rests).filter(|_| self.active != 0) {
                if rest.depth.min(self.frames.len()) == depth {
                    paths.split(LaneMask(rest.lanes.into()), Target { rank, op: rest.op });
                }
            }
            if let Some(frame) = self.frames.get(depth) {
                paths.call(Call { at: Target { rank: 0, op: frame.op }, result: Slot::EMPTY }, self.op);
            }
        }
        for rank in (0..).take_while(|_| at_barrier) {
            if paths.active.is_empty() {
                break;
            }
            paths.park(Target { rank, op: paths.op });
        }
    }
}
