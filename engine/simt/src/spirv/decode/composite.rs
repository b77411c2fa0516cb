//! Instructions that only move bits: copies, casts, and building and taking apart vectors and structures.

use lanescope_spirv::Op;

use super::{Decoder, Operand, moves, paired, pure};
use crate::action::Action;
use crate::columns::{Slot, each_lane, low_bits};

impl Decoder<'_> {
    pub(super) fn composite(&mut self, op: Op, out: &Operand, inputs: &[u32]) -> Option<Action> {
        let to = out.slot;
        match (op, inputs) {
            (
                Op::CopyObject
                | Op::CopyLogical
                | Op::PtrCastToGeneric
                | Op::GenericCastToPtr
                | Op::PtrCastToCrossWorkgroupALTERA
                | Op::CrossWorkgroupCastToPtrALTERA
                | Op::ExpectKHR
                | Op::ArithmeticFenceEXT,
                &[value, ..],
            ) => moves(paired(to, self.operand(value)?.slot)?),
            (Op::Bitcast, &[value]) => bitcast(out, &self.operand(value)?),
            (Op::CompositeConstruct, parts) => {
                let from: Vec<_> = self.operands(parts)?.iter().flat_map(|part| part.slot.iter()).collect();
                moves((from.len() == to.len as usize).then(|| to.iter().zip(from))?)
            }
            (Op::CompositeExtract, &[whole, ref path @ ..]) => moves(paired(to, member(&self.operand(whole)?, path)?)?),
            (Op::CompositeInsert, &[part, whole, ref path @ ..]) => {
                let kept = paired(to, self.operand(whole)?.slot)?;
                moves(kept.chain(paired(member(out, path)?, self.operand(part)?.slot)?))
            }
            (Op::VectorShuffle, &[first, second, ref picks @ ..]) => {
                let from: Vec<_> = self.operand(first)?.slot.iter().chain(self.operand(second)?.slot.iter()).collect();
                let undefined = self.constant(vec![0]).first;
                moves(to.iter().zip(picks.iter().map(|&pick| from.get(pick as usize).copied().unwrap_or(undefined))))
            }
            // An index past the end is no fault, as an optimiser may compute a result that it then discards.
            (Op::VectorExtractDynamic, &[vector, index]) => {
                let (vector, index) = (self.operand(vector)?.slot, self.column(index)?);
                pure(move |wave| {
                    each_lane(wave.paths.active, |lane| {
                        let value = wave.columns.get(vector.at(wave.columns.get(index, lane) as u32), lane);
                        wave.columns.set(to.first, lane, value);
                    });
                })
            }
            (Op::VectorInsertDynamic, &[vector, value, index]) => {
                let (vector, value, index) = (self.operand(vector)?.slot, self.column(value)?, self.column(index)?);
                pure(move |wave| {
                    for place in 0..to.len {
                        let chosen = wave.columns.select(wave.paths.active, index, |index| index == u64::from(place));
                        wave.columns.copy(wave.paths.active, to.at(place), vector.at(place));
                        wave.columns.copy(chosen, to.at(place), value);
                    }
                })
            }
            _ => None,
        }
    }
}

fn member(whole: &Operand, path: &[u32]) -> Option<Slot> {
    let member = whole.ty.descend(path)?;
    Some(Slot { first: whole.slot.first.plus(member.first_leaf as u32), len: member.ty.columns()? })
}

fn bitcast(out: &Operand, input: &Operand) -> Option<Action> {
    let (to, from, to_bits, from_bits) = (out.slot, input.slot, out.ty.bits(), input.ty.bits());
    if to_bits == from_bits {
        return moves(paired(to, from)?);
    }
    let (narrow, wide) = (to_bits.min(from_bits), to_bits.max(from_bits));
    (to.len * to_bits == from.len * from_bits && wide.is_multiple_of(narrow)).then_some(())?;
    let (parts, mask) = (wide / narrow, low_bits(narrow));
    pure(move |wave| {
        let (columns, lanes) = (&mut wave.columns, wave.paths.active);
        for index in 0..to.len.max(from.len) {
            let (whole, shift) = (index / parts, index % parts * narrow);
            if to_bits == narrow {
                columns.map(lanes, to.at(index), [from.at(whole)], |[value]| value >> shift & mask);
            } else {
                let join = |[low, part]: [u64; 2]| low & ((1 << shift) - 1) | part << shift;
                columns.map(
                    lanes,
                    to.at(whole),
                    [if shift == 0 { from.at(index) } else { to.at(whole) }, from.at(index)],
                    join,
                );
            }
        }
    })
}
