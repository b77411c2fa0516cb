//! Evaluates locations in a frame: it knows the frame's registers and bases, and leaves the stack to [`run`].

use std::cell::Cell;
use std::rc::Rc;

use lanescope_target::{Column, Inspect, Lane, LaneMask, Pc, Register, Space, Unavailable, WaveId};

use super::run::{damaged, run};
use super::{Expression, Location, Op, Part};
use crate::debug_info::Target;
use crate::module::Architecture;
use crate::unwind::is_scratch;
use crate::{Frame, Module, Piece, Place, Places, amd, cuda};

/// Expressions can loop, and a damaged frame base can refer to itself.
const MAX_STEPS: u32 = 50_000;
const MAX_NESTING: u32 = 4;

pub(crate) struct Machine<'a> {
    pub state: &'a dyn Inspect,
    pub wave: WaveId,
    subject: Subject<'a>,
    steps: Budget,
    nesting: Cell<u32>,
}

/// The steps taken so far, also in the frames that an answer has led to.
#[derive(Clone, Default)]
pub(crate) struct Budget(Rc<Cell<u32>>);

#[derive(Clone, Copy)]
enum Subject<'a> {
    Frame(&'a Module, &'a Frame),
    /// The address of an array's descriptor.
    Object(u64),
}

impl<'a> Machine<'a> {
    pub fn new(module: &'a Module, state: &'a dyn Inspect, wave: WaveId, frame: &'a Frame) -> Self {
        Self { state, wave, subject: Subject::Frame(module, frame), steps: Budget::default(), nesting: Cell::new(0) }
    }

    /// For the rules of a type, which see one object and no frame.
    pub fn for_object(state: &'a dyn Inspect, wave: WaveId, address: u64) -> Self {
        Self { state, wave, subject: Subject::Object(address), steps: Budget::default(), nesting: Cell::new(0) }
    }

    pub fn sharing(self, budget: &Budget) -> Self {
        Self { steps: budget.clone(), ..self }
    }

    pub fn frame(&self) -> Result<(&'a Module, &'a Frame), Unavailable> {
        match self.subject {
            Subject::Frame(module, frame) => Ok((module, frame)),
            Subject::Object(_) => Err(Unavailable::other("its size is known only in its own function")),
        }
    }

    pub(super) fn object(&self) -> Result<u64, Unavailable> {
        if let Subject::Object(address) = self.subject { Ok(address) } else { Err(damaged()) }
    }

    pub(super) fn architecture(&self) -> Architecture<'a> {
        self.frame().map_or(Architecture::Host, |(module, _)| module.architecture())
    }

    /// The frame's place in the image's own addresses.
    pub fn address(&self) -> u64 {
        self.frame().map_or(0, |(module, frame)| module.own(frame.lookup_pc))
    }

    pub fn locate(&self, location: &Location, lanes: LaneMask) -> Places {
        match location.at(self.address()) {
            Some(expression) => self.evaluate(expression, location.space, lanes),
            None => Places::unavailable(Unavailable::OptimizedOut),
        }
    }

    pub fn evaluate(&self, expression: &Expression, space: Space, lanes: LaneMask) -> Places {
        if let [Part { ops, piece: None }] = expression.parts() {
            return self.part(ops, space, lanes);
        }
        let pieces =
            expression.parts().iter().filter_map(|part| Some((self.part(&part.ops, space, lanes), part.piece?)));
        join(&pieces.collect::<Vec<_>>(), lanes)
    }

    fn part(&self, ops: &[Op], space: Space, lanes: LaneMask) -> Places {
        if ops.is_empty() {
            return Places::unavailable(Unavailable::OptimizedOut);
        }
        if self.nesting.get() >= MAX_NESTING {
            return Places::unavailable(damaged());
        }
        self.nesting.update(|depth| depth + 1);
        let places = run(self, ops, space, lanes);
        self.nesting.update(|depth| depth - 1);
        places
    }

    pub(super) fn take_step(&self) -> Result<(), Unavailable> {
        self.steps.0.update(|steps| steps.saturating_add(1));
        if self.steps.0.get() > MAX_STEPS { Err(damaged()) } else { Ok(()) }
    }

    /// Where the frame has a register that the debug info names.
    pub fn register(&self, number: u64, lanes: LaneMask) -> Places {
        let places = self.frame().map(|(module, frame)| match module.architecture() {
            Architecture::Spirv => Places::Same(frame.register_place(Register(module.loaded(number).0))),
            Architecture::Cuda(cubin) if cuda::is_ptx_register(number) => cubin.locate(self, number, lanes),
            _ if frame.keeps_scratch && is_scratch(Register(number)) => {
                Places::Same(Place::Register { register: Register(number), offset: 0 })
            }
            _ => frame.places_within(&self.steps, self.state, self.wave, lanes, Register(number)),
        });
        places.unwrap_or_else(Places::unavailable)
    }

    pub(super) fn register_value(&self, number: u64, lanes: LaneMask) -> Column {
        let size = self.architecture().register_size(number);
        self.register(number, lanes).read_register(self.state, self.wave, lanes, size)
    }

    /// The place that lies `offsets[lane]` bytes into a register.
    pub(super) fn within_register(&self, number: u64, offsets: &[u64], lanes: LaneMask) -> Places {
        if matches!(self.architecture(), Architecture::Amd(_)) && amd::is_vector_register(number) {
            return amd::within_vector(self, number, offsets, lanes);
        }
        let whole = self.register(number, lanes);
        Places::each(lanes, |lane| whole.get(lane).plus(offsets[lane.index()]))
    }

    /// The canonical frame address: the stack pointer as the caller has it.
    pub fn cfa(&self, lanes: LaneMask) -> Result<Places, Unavailable> {
        let (module, frame) = self.frame()?;
        let space = module.architecture().stack_space();
        if let Some(cfa) = frame.cfa {
            return Ok(Places::Memory { space, offsets: vec![cfa; lanes.span()] });
        }
        let rules = module
            .unwind_rules(frame.lookup_pc)
            .ok_or_else(|| Unavailable::other("the function has no unwind rules"))?;
        Ok(self.evaluate(&rules.cfa, space, lanes))
    }

    pub(super) fn frame_base(&self, lanes: LaneMask) -> Result<Places, Unavailable> {
        let function = self.frame()?.0.function_holding(self.address());
        let function = function.ok_or_else(|| Unavailable::other("its function is not running in this frame"))?;
        Ok(self.locate(&function.frame_base, lanes))
    }

    /// What a register held when the function was entered, as the caller describes its call.
    pub(super) fn entry_value(&self, register: u64, lanes: LaneMask) -> Option<Places> {
        let (module, frame) = self.frame().ok()?;
        let (caller_module, caller) = frame.caller_frame()?;
        let (target, value) = caller_module.argument_passed(caller.pc, register)?;
        let machine = Machine::new(caller_module, self.state, self.wave, caller).sharing(&self.steps);
        let is_own_call = match target {
            Target::Symbol(symbol) => module.was_entered_by(self.address(), Some(&symbol), None),
            Target::Computed(pointer) => match machine.locate(&pointer, lanes).get(lanes.lowest()?) {
                Place::Memory(called) => module.was_entered_by(self.address(), None, Some(Pc(called.offset))),
                _ => false,
            },
        };
        is_own_call.then(|| machine.locate(&value, lanes))
    }
}

/// Makes one value of pieces, each with its size and offset in bits.
pub(crate) fn join(pieces: &[(Places, (u64, u64))], lanes: LaneMask) -> Places {
    let size = |pieces: &[Piece]| pieces.iter().fold(0_u64, |sum, piece| sum.saturating_add(piece.bits));
    let in_lane = |lane| {
        let mut all = Vec::new();
        for &(ref places, (bits, bit_offset)) in pieces {
            match places.get(lane) {
                Place::Pieces(inner) if bit_offset == 0 && size(&inner) == bits => all.extend(inner.iter().cloned()),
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
    Places::each(lanes, in_lane)
}
