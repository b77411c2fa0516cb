//! Atomic accesses.

use std::sync::atomic::Ordering;

use lanescope_spirv::Op;
use spirv::MemorySemantics;

use super::{Decoder, Operand, action};
use crate::action::Action;
use crate::columns::{Col, each_lane};
use crate::memory::{Access, Field};
use crate::spirv::arithmetic::{self, Boxed};
use crate::wave::WaveState;

/// What an atomic access counts as, in instructions. A wave that spins on one then gives way sooner.
const ATOMIC_FUEL: i64 = 64;

/// What the memory semantics in a column ask for.
pub(super) fn ordering(wave: &WaveState, semantics: Col) -> Ordering {
    let semantics = MemorySemantics::from_bits_retain(wave.columns.first(wave.paths.active, semantics) as u32);
    let both = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::SEQUENTIALLY_CONSISTENT;
    match [MemorySemantics::ACQUIRE, MemorySemantics::RELEASE].map(|way| semantics.intersects(way | both)) {
        [true, true] => Ordering::AcqRel,
        [true, false] => Ordering::Acquire,
        [false, true] => Ordering::Release,
        [false, false] => Ordering::Relaxed,
    }
}

impl Decoder<'_> {
    /// The instructions that have no result.
    pub(super) fn atomic_store(&mut self, op: Op, operands: &[u32]) -> Option<Action> {
        let (size, value) = match (op, operands) {
            (Op::AtomicStore, &[_, _, _, value]) => self.operand(value).map(|value| (value.ty.size, value.slot))?,
            (Op::AtomicFlagClear, _) => (4, self.constant(vec![0])),
            _ => return None,
        };
        self.exchange(size, None, operands, [value.first; 2], None)
    }

    fn atomic_load(&mut self, out: &Operand, inputs: &[u32]) -> Option<Action> {
        let &[pointer, _, semantics] = inputs else { return None };
        let (pointer, out, field) = (self.column(pointer)?, out.slot.first, *out.ty.fields().first()?);
        let (access, semantics) = (Access::read(field.size.into()).aligned(field.size.into()), self.column(semantics)?);
        action(move |wave, context| {
            let access = access.atomic(ordering(wave, semantics));
            let reach = context.bus.admit(wave, wave.paths.active, pointer, access)?;
            context.bus.load(wave, wave.paths.active, pointer, reach, field, out);
            context.fuel -= ATOMIC_FUEL;
            Ok(())
        })
    }

    pub(super) fn atomic(&mut self, op: Op, out: &Operand, inputs: &[u32]) -> Option<Action> {
        let bits = out.ty.bits();
        let plain = |op| arithmetic::boxed(op, bits, bits);
        let change: Option<Boxed> = match op {
            Op::AtomicLoad => return self.atomic_load(out, inputs),
            Op::AtomicExchange | Op::AtomicFlagTestAndSet => None,
            Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => {
                Some(Box::new(|[old, new, expected]| if old == expected { new } else { old }))
            }
            Op::AtomicIAdd | Op::AtomicIIncrement => Some(plain(Op::IAdd)?),
            Op::AtomicISub | Op::AtomicIDecrement => Some(plain(Op::ISub)?),
            Op::AtomicAnd => Some(plain(Op::BitwiseAnd)?),
            Op::AtomicOr => Some(plain(Op::BitwiseOr)?),
            Op::AtomicXor => Some(plain(Op::BitwiseXor)?),
            Op::AtomicFAddEXT => Some(plain(Op::FAdd)?),
            Op::AtomicSMin
            | Op::AtomicUMin
            | Op::AtomicSMax
            | Op::AtomicUMax
            | Op::AtomicFMinEXT
            | Op::AtomicFMaxEXT => Some(plain(op)?),
            _ => return None,
        };
        let values = match *inputs {
            [_, _, _] => [self.constant(vec![1]).first; 2],
            [_, _, _, value] => [self.column(value)?; 2],
            [_, _, _, _, value, expected] => [self.column(value)?, self.column(expected)?],
            _ => return None,
        };
        (out.slot.len == 1).then_some(())?;
        let size = if op == Op::AtomicFlagTestAndSet { 4 } else { out.ty.size };
        self.exchange(size, Some(out.slot.first), inputs, values, change)
    }

    /// Lane by lane, replaces a cell by `change` of it and of `values`, or else by the first of those, and puts what it held in `out`.
    fn exchange(
        &mut self,
        size: u64,
        out: Option<Col>,
        operands: &[u32],
        values: [Col; 2],
        change: Option<Boxed>,
    ) -> Option<Action> {
        let &[pointer, _, semantics, ..] = operands else { return None };
        let (pointer, semantics) = (self.column(pointer).filter(|_| (1..=8).contains(&size))?, self.column(semantics)?);
        let field = Field { offset: 0, size: size as u8 };
        action(move |wave, context| {
            let lanes = wave.paths.active;
            let access = Access::write(size).aligned(size).atomic(ordering(wave, semantics));
            context.bus.trust_stored(wave, lanes, pointer, &[field], values[0])?;
            let reach = context.bus.admit(wave, lanes, pointer, access)?;
            context.fuel -= ATOMIC_FUEL;
            each_lane(lanes, |lane| {
                let [address, first, second] =
                    [pointer, values[0], values[1]].map(|column| wave.columns.get(column, lane));
                let old = context.bus.update(wave, lane, address, reach, size as u8, |old| {
                    change.as_ref().map_or(first, |change| change([old, first, second]))
                });
                wave.columns.set(out.unwrap_or(Col::SCRATCH), lane, old);
            });
            if wave.columns.doubts().is_some() {
                out.inspect(|&out| context.bus.load_doubt(wave, lanes, pointer, reach, field, out));
                if change.is_none() {
                    context.bus.store_doubt(wave, lanes, pointer, reach, field, values[0]);
                }
            }
            Ok(())
        })
    }
}
