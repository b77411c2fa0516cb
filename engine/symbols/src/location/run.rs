//! Runs an expression in many lanes at once, so that each register or slot costs one call to the back end.
//!
//! The stack holds places as well as values, as AMD's and Intel's dialects need. In standard DWARF a place is always
//! the last thing pushed.

use lanescope_target::{Lane, LaneMask, Space, Unavailable};

use super::{Binary, Machine, Op};
use crate::module::Architecture;
use crate::{Place, Places, intel};

/// Each vector is indexed by lane.
#[derive(Clone)]
enum Entry {
    /// Also the place in memory that has this address.
    Value(Vec<u64>, Space),
    /// A place that holds a value and has no address.
    Implicit(Vec<u64>),
    /// With the offset into it, once one is given.
    Register(u64, Option<Vec<u64>>),
    /// An address in the private memory of the whole wave, in which the lanes' words are interleaved.
    Interleaved(Vec<u64>),
}

/// Lanes that have taken the same jumps.
#[derive(Clone)]
struct Path {
    lanes: LaneMask,
    next: usize,
    stack: Vec<Entry>,
}

struct Run<'a> {
    machine: &'a Machine<'a>,
    /// What the image's own addresses refer to.
    space: Space,
    span: usize,
    waiting: Vec<Path>,
    ended: Vec<(LaneMask, Places)>,
}

pub(super) fn damaged() -> Unavailable {
    Unavailable::other("its location is damaged")
}

pub(super) fn run(machine: &Machine<'_>, ops: &[Op], space: Space, lanes: LaneMask) -> Places {
    let waiting = vec![Path { lanes, next: 0, stack: Vec::new() }];
    let mut run = Run { machine, space, span: lanes.span(), waiting, ended: Vec::new() };
    while let Some(mut path) = run.waiting.pop() {
        let places = run.follow(ops, &mut path).unwrap_or_else(Places::unavailable);
        run.ended.extend((!path.lanes.is_empty()).then_some((path.lanes, places)));
    }
    if run.ended.len() == 1
        && let Some((_, places)) = run.ended.pop()
    {
        return places;
    }
    let place = |lane| run.ended.iter().find(|(lanes, _)| lanes.contains(lane)).map(|(_, places)| places.get(lane));
    Places::each(lanes, |lane| place(lane).unwrap_or_else(|| Place::Unavailable(damaged())))
}

impl Run<'_> {
    fn follow(&mut self, ops: &[Op], path: &mut Path) -> Result<Places, Unavailable> {
        while let Some(op) = ops.get(path.next).filter(|_| !path.lanes.is_empty()) {
            self.machine.take_step()?;
            path.next += 1;
            match op {
                Op::Bytes(bytes) => return Ok(Places::Same(Place::Bytes(bytes.clone()))),
                Op::Fail(why) => return Err(why.clone()),
                _ => self.step(op, path)?,
            }
        }
        Ok(match path.pop()? {
            Entry::Value(offsets, _) if self.space != Space::Generic => Places::Memory { space: self.space, offsets },
            entry => self.places(entry, path.lanes),
        })
    }

    fn places(&self, entry: Entry, lanes: LaneMask) -> Places {
        match (entry, self.machine.architecture()) {
            (Entry::Value(offsets, space), _) => Places::Memory { space, offsets },
            (Entry::Implicit(values), _) => {
                Places::each(lanes, |lane| Place::Bytes(values[lane.index()].to_le_bytes().into()))
            }
            (Entry::Register(number, None), _) => self.machine.register(number, lanes),
            (Entry::Register(number, Some(offsets)), _) => self.machine.within_register(number, &offsets, lanes),
            (Entry::Interleaved(addresses), Architecture::Amd(object)) => {
                object.interleaved(self.machine, &addresses, lanes)
            }
            (Entry::Interleaved(_), _) => Places::unavailable(damaged()),
        }
    }

    fn step(&mut self, op: &Op, path: &mut Path) -> Result<(), Unavailable> {
        let machine = self.machine;
        let same = |value, space| Entry::Value(vec![value; self.span], space);
        let entry = match *op {
            Op::Constant(value) => same(value, Space::Generic),
            Op::Address(address) => same(machine.frame()?.0.loaded(address).0, self.space),
            Op::Object => same(machine.object()?, Space::Generic),
            Op::Lane => Entry::Value((0..self.span as u64).collect(), Space::Generic),
            Op::Register(number) => Entry::Register(number, None),
            Op::NumberedRegister => self.numbered_register(path)?,
            Op::BitsOf(size) => self.bits_of(path, size.into())?,
            Op::RegisterValue { register, offset } => {
                let column = machine.register_value(register, path.lanes);
                self.values(path, Space::Generic, |lane| Ok(column.word(lane)?.wrapping_add_signed(offset)))
            }
            Op::EntryValue(register) => {
                let places = machine.entry_value(register, path.lanes).ok_or(Unavailable::OptimizedOut)?;
                let column = places.read(machine.state, machine.wave, path.lanes, 0, 8);
                self.values(path, Space::Generic, |lane| column.word(lane).map_err(|_| Unavailable::OptimizedOut))
            }
            Op::FrameBase => self.address_of(path, &machine.frame_base(path.lanes)?),
            Op::Cfa => self.address_of(path, &machine.cfa(path.lanes)?),
            Op::ThreadLocal => {
                let block = machine.frame()?.0.thread_local_block(machine.state, machine.wave)?;
                path.pop_changed(|offset| block.wrapping_add(offset))?
            }
            Op::StackValue => Entry::Implicit(path.pop_value()?.0),
            Op::InSpace(space) => Entry::Value(path.pop_value()?.0, space),
            Op::Interleaved => Entry::Interleaved(path.pop_value()?.0),
            Op::Offset => path.pop_value().and_then(|(distances, _)| offset(path.pop()?, distances))?,
            Op::Deref(size @ 1..=8) => {
                let places = self.places(path.pop()?, path.lanes);
                let column = places.read(machine.state, machine.wave, path.lanes, 0, size.into());
                self.values(path, Space::Generic, |lane| column.word(lane))
            }
            Op::Pick(depth) => path.stack.iter().nth_back(depth.into()).ok_or_else(damaged)?.clone(),
            Op::Abs => path.pop_changed(|value| (value as i64).unsigned_abs())?,
            Op::Negate => path.pop_changed(u64::wrapping_neg)?,
            Op::Not => path.pop_changed(|value| !value)?,
            Op::Convert { size: size @ 1..=8, signed } => {
                let spare = 64 - 8 * u32::from(size);
                path.pop_changed(|value| {
                    if signed { ((value << spare) as i64 >> spare) as u64 } else { value << spare >> spare }
                })?
            }
            Op::Binary(binary) => {
                let ((right, _), (left, space)) = (path.pop_value()?, path.pop_value()?);
                let space = if matches!(binary, Binary::Add | Binary::Subtract) { space } else { Space::Generic };
                self.values(path, space, |lane| {
                    let value = binary.apply(left[lane.index()], right[lane.index()]);
                    value.ok_or_else(|| Unavailable::other("its location divides by zero"))
                })
            }
            _ => return self.rearrange(op, path),
        };
        path.stack.push(entry);
        Ok(())
    }

    /// The operations that push nothing.
    fn rearrange(&mut self, op: &Op, path: &mut Path) -> Result<(), Unavailable> {
        match *op {
            Op::Drop => drop(path.pop()?),
            Op::Swap => path.stack.last_chunk_mut::<2>().ok_or_else(damaged)?.rotate_right(1),
            Op::Rotate => path.stack.last_chunk_mut::<3>().ok_or_else(damaged)?.rotate_right(1),
            Op::OnlyLanesInFrame => {
                let (inside, why) = intel::lanes_in_frame(self.machine, path.lanes)?;
                self.ended.extend((inside != path.lanes).then(|| (path.lanes - inside, Places::unavailable(why))));
                path.lanes = inside;
            }
            Op::Jump(distance) => path.next = path.next.wrapping_add_signed(distance),
            Op::JumpUnlessZero(distance) => {
                let (condition, _) = path.pop_value()?;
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

    /// The lanes that name another register than the lowest does go on by themselves.
    fn numbered_register(&mut self, path: &mut Path) -> Result<Entry, Unavailable> {
        let (numbers, space) = path.pop_value()?;
        let number = numbers[path.lanes.lowest().ok_or_else(damaged)?.index()];
        let others: LaneMask = path.lanes.iter().filter(|lane| numbers[lane.index()] != number).collect();
        if !others.is_empty() {
            let stack = [&path.stack[..], &[Entry::Value(numbers, space)]].concat();
            self.waiting.push(Path { lanes: others, next: path.next - 1, stack });
            path.lanes -= others;
        }
        Ok(Entry::Register(number, None))
    }

    fn bits_of(&mut self, path: &mut Path, size: usize) -> Result<Entry, Unavailable> {
        let ((bits, _), whole) = (path.pop_value()?, self.places(path.pop()?, path.lanes));
        let first = bits[path.lanes.lowest().ok_or_else(damaged)?.index()];
        let (state, wave) = (self.machine.state, self.machine.wave);
        let column = if path.lanes.iter().all(|lane| bits[lane.index()] == first) {
            whole.read(state, wave, path.lanes, first / 8, size)
        } else {
            let parts = Places::each(path.lanes, |lane| whole.get(lane).plus(bits[lane.index()] / 8));
            parts.read(state, wave, path.lanes, 0, size)
        };
        let value = |lane: Lane| if bits[lane.index()] % 8 == 0 { column.word(lane) } else { Err(damaged()) };
        Ok(self.values(path, Space::Generic, value))
    }

    /// A lane with no value leaves the path.
    fn values(&mut self, path: &mut Path, space: Space, value: impl Fn(Lane) -> Result<u64, Unavailable>) -> Entry {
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
        Entry::Value(values, space)
    }

    fn address_of(&mut self, path: &mut Path, places: &Places) -> Entry {
        self.values(path, self.machine.architecture().stack_space(), |lane| match places.get(lane) {
            Place::Memory(address) => Ok(address.offset),
            Place::Unavailable(why) => Err(why),
            _ => Err(damaged()),
        })
    }
}

fn offset(place: Entry, distances: Vec<u64>) -> Result<Entry, Unavailable> {
    let moved = |starts: Vec<u64>| starts.iter().zip(&distances).map(|(start, by)| start.wrapping_add(*by)).collect();
    Ok(match place {
        Entry::Value(addresses, space) => Entry::Value(moved(addresses), space),
        Entry::Interleaved(addresses) => Entry::Interleaved(moved(addresses)),
        Entry::Register(number, offsets) => {
            Entry::Register(number, Some(moved(offsets.unwrap_or_else(|| vec![0; distances.len()]))))
        }
        Entry::Implicit(_) => return Err(Unavailable::OptimizedOut),
    })
}

impl Path {
    fn pop(&mut self) -> Result<Entry, Unavailable> {
        self.stack.pop().ok_or_else(damaged)
    }

    fn pop_value(&mut self) -> Result<(Vec<u64>, Space), Unavailable> {
        if let Entry::Value(values, space) = self.pop()? { Ok((values, space)) } else { Err(damaged()) }
    }

    fn pop_changed(&mut self, change: impl Fn(u64) -> u64) -> Result<Entry, Unavailable> {
        let (values, space) = self.pop_value()?;
        Ok(Entry::Value(values.into_iter().map(change).collect(), space))
    }
}
