//! Arithmetic, comparisons and conversions, as loops over lanes.

use lanescope_spirv::Op;
use spirv::Decoration;

use super::{Decoder, Operand, pure};
use crate::action::{Action, Move};
use crate::checks::Spread;
use crate::columns::{Col, Slot, each_lane, low_bits, sign_extend};
use crate::spirv::arithmetic::{self, Sink};
use crate::spirv::library::{self, Function, Rounding};
use crate::wave::WaveState;

/// The longest vector.
const MAX_COMPONENTS: usize = 16;

/// Makes the loop that applies a function to each component.
struct Loop<'a> {
    out: Slot,
    inputs: &'a [Operand],
    spread: Spread,
}

impl Loop<'_> {
    fn slots<const N: usize>(&self) -> Option<[Slot; N]> {
        Some(<&[Operand; N]>::try_from(self.inputs).ok()?.each_ref().map(|input| input.slot))
    }
}

impl Sink for Loop<'_> {
    type Output = Action;

    fn take<const N: usize>(self, function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static) -> Option<Action> {
        let (out, inputs, spread) = (self.out, self.slots::<N>()?, self.spread);
        let apply = move |wave: &mut WaveState, out, inputs: [Col; N]| {
            wave.columns.map_values(wave.paths.active, out, inputs, &function);
            wave.columns.spread(wave.paths.active, out, &inputs, spread);
        };
        if out.len == 1 {
            let inputs = inputs.map(|input| input.first);
            return pure(move |wave| apply(wave, out.first, inputs));
        }
        pure(move |wave| (0..out.len).for_each(|index| apply(wave, out.at(index), inputs.map(|input| input.at(index)))))
    }

    fn take_costly<const N: usize>(self, function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static) -> Option<Action> {
        let (out, inputs) = (self.out, self.slots::<N>()?);
        pure(move |wave| {
            for index in 0..out.len {
                wave.columns.map_each(wave.paths.active, out.at(index), inputs.map(|input| input.at(index)), &function);
            }
        })
    }
}

impl Decoder<'_> {
    pub(super) fn compute(&mut self, op: Op, id: u32, out: &Operand, ids: &[u32]) -> Option<Action> {
        let inputs = self.operands(ids)?;
        let first = inputs.first()?;
        let saturates = self.module.decoration(id, Decoration::SaturatedConversion).is_some();
        // A bit-field is set by masking its word and merging the new bits in, and a flag by merging a constant.
        let is_field = |id: &u32| self.body.masked.contains(id) || self.module.global(*id).is_some();
        let merges = op == Op::BitwiseOr && ids.iter().any(is_field);
        let spread = if merges || matches!(op, Op::Select | Op::LogicalAnd | Op::LogicalOr) {
            Spread::Either
        } else {
            Spread::Any
        };
        let sink = || Loop { out: out.slot, inputs: &inputs, spread };
        self.watch_float(|| format!("{op:?}"), out, &inputs);
        match op {
            Op::UConvert | Op::ConvertPtrToU | Op::ConvertUToPtr if out.slot.len == 1 && !saturates => {
                Some(Action::Move(Move {
                    mask: low_bits(out.ty.bits()),
                    ..Move::whole(out.slot.first, first.slot.first)
                }))
            }
            Op::Any | Op::All => any_or_all(op == Op::All, out.slot.first, first.slot),
            Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended => double_width(op, out.slot, &inputs),
            _ if !saturates
                && let Some(action) = ids
                    .get(1)
                    .and_then(|&divisor| self.module.integer(divisor).filter(|_| out.slot.len == 1))
                    .and_then(|divisor| arithmetic::divide_by(op, out.ty.bits(), divisor, sink()))
                    .or_else(|| arithmetic::lanewise(op, first.ty.bits(), out.ty.bits(), sink())) =>
            {
                Some(action)
            }
            _ => {
                let mode = self.module.decoration(id, Decoration::FPRoundingMode).and_then(<[u32]>::first);
                let rounding = mode.and_then(|&mode| Rounding::from_mode(mode));
                match library::conversion(op, first.ty.scalar()?, out.ty.scalar()?, rounding, saturates) {
                    Some(conversion) => sink().take_costly(move |[value]| conversion(value)),
                    None => apply(library::resolve_core(op, first.ty.scalar()?)?, out.slot, &inputs),
                }
            }
        }
    }

    pub(super) fn lanewise<const N: usize>(
        &mut self,
        out: &Operand,
        inputs: &[u32],
        function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Option<Action> {
        Loop { out: out.slot, inputs: &self.operands(inputs)?, spread: Spread::Any }.take(function)
    }
}

/// The library's `select` and `bitselect`, which pass one of their first two operands over.
pub fn choose(function: fn(u64, u64, u64) -> u64, out: Slot, inputs: &[Operand]) -> Option<Action> {
    let [a, b, condition] = inputs else { return None };
    let inputs = &[condition, a, b].map(Operand::clone);
    Loop { out, inputs, spread: Spread::Either }.take(move |[condition, a, b]| function(a, b, condition))
}

/// Calls a function of the library in each lane.
pub fn apply(function: Function, out: Slot, inputs: &[Operand]) -> Option<Action> {
    let slots: [Slot; 3] =
        std::array::from_fn(|index| inputs.get(index).or(inputs.first()).map_or(Slot::EMPTY, |input| input.slot));
    let count = inputs.len().min(slots.len());
    match function {
        Function::Each(function) => pure(move |wave| {
            for index in 0..out.len {
                let inputs = slots.map(|slot| slot.at(index));
                wave.columns.map_each(wave.paths.active, out.at(index), inputs, |[a, b, c]| function(a, b, c));
            }
        }),
        Function::Whole(function) if slots.iter().chain([&out]).all(|slot| slot.len as usize <= MAX_COMPONENTS) => {
            pure(move |wave| {
                let (mut values, mut result) = ([[0; MAX_COMPONENTS]; 3], [0; MAX_COMPONENTS]);
                each_lane(wave.paths.active, |lane| {
                    for (values, slot) in values.iter_mut().zip(slots) {
                        values
                            .iter_mut()
                            .zip(slot.iter())
                            .for_each(|(value, column)| *value = wave.columns.get(column, lane));
                    }
                    let operands: [&[u64]; 3] =
                        std::array::from_fn(|index| &values[index][..slots[index].len as usize]);
                    function(&operands[..count], &mut result[..out.len as usize]);
                    out.iter().zip(result).for_each(|(column, value)| wave.columns.set(column, lane, value));
                });
                if wave.columns.doubts().is_some() {
                    let inputs: Vec<_> = slots.iter().flat_map(|slot| slot.iter()).collect();
                    out.iter().for_each(|out| wave.columns.spread(wave.paths.active, out, &inputs, Spread::Any));
                }
            })
        }
        _ => None,
    }
}

fn any_or_all(all: bool, out: Col, vector: Slot) -> Option<Action> {
    pure(move |wave| {
        wave.columns.copy(wave.paths.active, out, vector.first);
        for component in vector.iter() {
            wave.columns.map(wave.paths.active, out, [out, component], |[a, b]| if all { a & b } else { a | b });
        }
    })
}

/// The result is a structure of the low half and the carry, the borrow or the high half.
fn double_width(op: Op, out: Slot, inputs: &[Operand]) -> Option<Action> {
    let [a, b] = inputs else { return None };
    let (bits, a, b) = (a.ty.bits(), a.slot, b.slot);
    let exact = move |[a, b]: [u64; 2]| match op {
        Op::IAddCarry => u128::from(a) + u128::from(b),
        Op::ISubBorrow => u128::from(a.wrapping_sub(b) & low_bits(bits)) | u128::from(a < b) << bits,
        Op::UMulExtended => u128::from(a) * u128::from(b),
        _ => (i128::from(sign_extend(a, bits)) * i128::from(sign_extend(b, bits))) as u128,
    };
    (out.len == a.len * 2).then_some(())?;
    pure(move |wave| {
        for index in 0..out.len {
            let (component, shift) = (index % a.len, index / a.len * bits);
            let half = |inputs| (exact(inputs) >> shift) as u64 & low_bits(bits);
            wave.columns.map_each(wave.paths.active, out.at(index), [a.at(component), b.at(component)], half);
        }
    })
}
