//! Runs a location expression in many lanes at once, so that each register or slot costs one call to the back end.

use std::cell::Cell;

use lanescope_target::{Column, Inspect, Lane, LaneMask, Register, Space, Unavailable, WaveId};

use super::{Binary, Expression, Location, Op, Part};
use crate::module::Architecture;
use crate::{Frame, Module, Piece, Place, Places};

/// Expressions can loop, and a damaged frame base can refer to itself.
const MAX_STEPS: u32 = 10_000;
const MAX_NESTING: u32 = 4;

pub(crate) struct Machine<'a> {
    pub module: &'a Module,
    pub state: &'a dyn Inspect,
    pub wave: WaveId,
    pub frame: &'a Frame,
    steps: Cell<u32>,
    nesting: Cell<u32>,
}

/// An entry of the stack, indexed by lane.
#[derive(Clone)]
struct Words {
    values: Vec<u64>,
    /// What the values refer to, if they are addresses.
    space: Space,
}

/// Lanes that have taken the same jumps.
#[derive(Clone)]
struct Path {
    lanes: LaneMask,
    next: usize,
    stack: Vec<Words>,
}

/// One part's evaluation.
struct Run<'a> {
    machine: &'a Machine<'a>,
    space: Space,
    span: usize,
    waiting: Vec<Path>,
    ended: Vec<(LaneMask, Places)>,
}

fn damaged() -> Unavailable {
    Unavailable::other("its location is damaged")
}

impl<'a> Machine<'a> {
    pub fn new(module: &'a Module, state: &'a dyn Inspect, wave: WaveId, frame: &'a Frame) -> Self {
        Self { module, state, wave, frame, steps: Cell::new(0), nesting: Cell::new(0) }
    }

    /// The frame's place in the image's own addresses.
    pub fn address(&self) -> u64 {
        self.module.own(self.frame.lookup_pc)
    }

    pub fn locate(&self, location: &Location, lanes: LaneMask) -> Places {
        match location.at(self.address()) {
            Some(expression) => self.evaluate(expression, location.space, lanes),
            None => Places::unavailable(Unavailable::OptimizedOut),
        }
    }

    pub fn evaluate(&self, expression: &Expression, space: Space, lanes: LaneMask) -> Places {
        if let [Part { ops, piece: None }] = expression.parts() {
            return self.run(ops, space, lanes);
        }
        let pieces =
            expression.parts().iter().filter_map(|part| Some((self.run(&part.ops, space, lanes), part.piece?)));
        join(&pieces.collect::<Vec<_>>(), lanes)
    }

    fn run(&self, ops: &[Op], space: Space, lanes: LaneMask) -> Places {
        if ops.is_empty() {
            return Places::unavailable(Unavailable::OptimizedOut);
        }
        if self.nesting.get() == MAX_NESTING {
            return Places::unavailable(damaged());
        }
        self.nesting.update(|depth| depth + 1);
        let waiting = vec![Path { lanes, next: 0, stack: Vec::new() }];
        let mut run = Run { machine: self, space, span: lanes.span(), waiting, ended: Vec::new() };
        while let Some(mut path) = run.waiting.pop() {
            let places = run.follow(ops, &mut path).unwrap_or_else(Places::unavailable);
            run.ended.push((path.lanes, places));
        }
        self.nesting.update(|depth| depth - 1);
        run.merge()
    }

    /// Where the frame has a register that the debug info names.
    fn register(&self, number: u64, lanes: LaneMask) -> Places {
        match self.module.architecture() {
            Architecture::Spirv => Places::Same(self.frame.register_place(Register(self.module.loaded(number).0))),
            Architecture::Cuda(cubin) if crate::cuda::is_ptx_register(number) => cubin.locate(self, number, lanes),
            _ => self.frame.register_places(self.state, self.wave, lanes, Register(number)),
        }
    }

    fn register_value(&self, number: u64, lanes: LaneMask) -> Column {
        let size = match self.module.architecture() {
            Architecture::Cuda(_) => crate::cuda::register_size(number),
            _ => 8,
        };
        self.register(number, lanes).read_register(self.state, self.wave, lanes, size)
    }

    /// The canonical frame address: the stack pointer as the caller has it.
    pub fn cfa(&self, lanes: LaneMask) -> Places {
        let space = self.module.architecture().stack_space();
        if let Some(cfa) = self.frame.cfa {
            return Places::Memory { space, offsets: vec![cfa; lanes.span()] };
        }
        match self.module.unwind_rules(self.frame.lookup_pc) {
            Some(rules) => self.evaluate(&rules.cfa, space, lanes),
            None => Places::unavailable(Unavailable::other("the function has no unwind rules")),
        }
    }

    fn frame_base(&self, lanes: LaneMask) -> Places {
        match self.module.function_holding(self.address()) {
            Some(function) => self.locate(&function.frame_base, lanes),
            None => Places::unavailable(Unavailable::other("its function is not running in this frame")),
        }
    }
}

/// Makes one value of pieces, each with its size and offset in bits.
pub(crate) fn join(pieces: &[(Places, (u64, u64))], lanes: LaneMask) -> Places {
    let in_lane = |lane| {
        let mut all = Vec::new();
        for &(ref places, (bits, bit_offset)) in pieces {
            match places.get(lane) {
                Place::Pieces(inner)
                    if bit_offset == 0 && inner.iter().map(|piece| piece.bits).sum::<u64>() == bits =>
                {
                    all.extend(inner.iter().cloned());
                }
                Place::Pieces(_) => {
                    all.push(Piece { place: Place::Unavailable(Unavailable::OptimizedOut), bit_offset, bits })
                }
                place => all.push(Piece { place, bit_offset, bits }),
            }
        }
        Place::Pieces(all.into())
    };
    if pieces.iter().all(|(places, _)| matches!(places, Places::Same(_))) {
        return Places::Same(in_lane(Lane(0)));
    }
    Places::Each(LaneMask::below(lanes.span()).iter().map(in_lane).collect())
}

impl Run<'_> {
    fn merge(mut self) -> Places {
        self.ended.retain(|(lanes, _)| !lanes.is_empty());
        if self.ended.len() == 1
            && let Some((_, places)) = self.ended.pop()
        {
            return places;
        }
        let mut each = vec![Place::Unavailable(Unavailable::other("not read")); self.span];
        for (lanes, places) in &self.ended {
            lanes.iter().for_each(|lane| each[lane.index()] = places.get(lane));
        }
        Places::Each(each)
    }

    fn follow(&mut self, ops: &[Op], path: &mut Path) -> Result<Places, Unavailable> {
        let machine = self.machine;
        while let Some(op) = ops.get(path.next) {
            machine.steps.update(|steps| steps + 1);
            if machine.steps.get() > MAX_STEPS || path.lanes.is_empty() {
                return Err(damaged());
            }
            path.next += 1;
            match op {
                Op::Register(number) => return Ok(machine.register(*number, path.lanes)),
                Op::Bytes(bytes) => return Ok(Places::Same(Place::Bytes(bytes.clone()))),
                Op::Fail(why) => return Err(why.clone()),
                Op::StackValue => {
                    let values = path.pop()?.values.into_iter();
                    return Ok(Places::Each(values.map(|value| Place::Bytes(value.to_le_bytes().into())).collect()));
                }
                _ => self.step(op, path)?,
            }
        }
        let Words { values, space } = path.pop()?;
        Ok(Places::Memory { space: if self.space == Space::Generic { space } else { self.space }, offsets: values })
    }

    fn step(&mut self, op: &Op, path: &mut Path) -> Result<(), Unavailable> {
        let machine = self.machine;
        match *op {
            Op::Constant(value) => path.stack.push(Words { values: vec![value; self.span], space: Space::Generic }),
            Op::Address(address) => {
                path.stack.push(Words { values: vec![machine.module.loaded(address).0; self.span], space: self.space });
            }
            Op::RegisterValue { register, offset } => {
                let column = machine.register_value(register, path.lanes);
                self.push(path, Space::Generic, |lane| Ok(column.word(lane)?.wrapping_add_signed(offset)));
            }
            Op::FrameBase => self.push_address(path, &machine.frame_base(path.lanes)),
            Op::Cfa => self.push_address(path, &machine.cfa(path.lanes)),
            Op::ThreadLocal => {
                let block = machine.module.thread_local_block(machine.state, machine.wave)?;
                path.change(|offset| block.wrapping_add(offset))?;
            }
            Op::Deref(size @ 1..=8) => {
                let Words { values, space } = path.pop()?;
                let column = machine.state.read_memory(machine.wave, path.lanes, space, &values, size.into());
                self.push(path, Space::Generic, |lane| column.word(lane));
            }
            Op::Pick(depth) => path.stack.push(path.stack.iter().nth_back(depth.into()).ok_or_else(damaged)?.clone()),
            Op::Drop => drop(path.pop()?),
            Op::Swap => path.stack.last_chunk_mut::<2>().ok_or_else(damaged)?.rotate_right(1),
            Op::Rotate => path.stack.last_chunk_mut::<3>().ok_or_else(damaged)?.rotate_right(1),
            Op::Abs => path.change(|value| (value as i64).unsigned_abs())?,
            Op::Negate => path.change(u64::wrapping_neg)?,
            Op::Not => path.change(|value| !value)?,
            Op::Convert { size: size @ 1..=8, signed } => {
                let spare = 64 - 8 * u32::from(size);
                path.change(
                    |value| if signed { ((value << spare) as i64 >> spare) as u64 } else { value << spare >> spare },
                )?;
            }
            Op::Binary(binary) => {
                let (right, left) = (path.pop()?, path.pop()?);
                let space = if matches!(binary, Binary::Add | Binary::Subtract) { left.space } else { Space::Generic };
                self.push(path, space, |lane| {
                    let value = binary.apply(left.values[lane.index()], right.values[lane.index()]);
                    value.ok_or_else(|| Unavailable::other("its location divides by zero"))
                });
            }
            Op::Jump(distance) => path.next = path.next.wrapping_add_signed(distance),
            Op::JumpUnlessZero(distance) => {
                let condition = path.pop()?.values;
                let lanes: LaneMask = path.lanes.iter().filter(|lane| condition[lane.index()] != 0).collect();
                let next = path.next.wrapping_add_signed(distance);
                if lanes == path.lanes {
                    path.next = next;
                } else if !lanes.is_empty() {
                    self.waiting.push(Path { lanes, next, stack: path.stack.clone() });
                    path.lanes -= lanes;
                }
            }
            _ => return Err(damaged()),
        }
        Ok(())
    }

    /// A lane with no value leaves the path.
    fn push(&mut self, path: &mut Path, space: Space, value: impl Fn(Lane) -> Result<u64, Unavailable>) {
        let mut values = vec![0; self.span];
        for lane in path.lanes.iter() {
            match value(lane) {
                Ok(value) => values[lane.index()] = value,
                Err(why) => {
                    path.lanes -= LaneMask::only(lane);
                    self.ended.push((LaneMask::only(lane), Places::unavailable(why)));
                }
            }
        }
        path.stack.push(Words { values, space });
    }

    fn push_address(&mut self, path: &mut Path, places: &Places) {
        self.push(path, self.machine.module.architecture().stack_space(), |lane| match places.get(lane) {
            Place::Memory(address) => Ok(address.offset),
            Place::Unavailable(why) => Err(why),
            _ => Err(damaged()),
        });
    }
}

impl Path {
    fn pop(&mut self) -> Result<Words, Unavailable> {
        self.stack.pop().ok_or_else(damaged)
    }

    fn change(&mut self, change: impl Fn(u64) -> u64) -> Result<(), Unavailable> {
        self.stack.last_mut().ok_or_else(damaged)?.values.iter_mut().for_each(|value| *value = change(*value));
        Ok(())
    }
}
