//! Shuffles, votes and block accesses. A sub-group is a wave.

use lanescope_spirv::Op;
use lanescope_target::{Lane, LaneMask};
use spirv::GroupOperation;

use super::access::Transfer;
use super::collective::Loan;
use super::{Decoder, Operand, action, pure};
use crate::action::Action;
use crate::columns::{Col, Slot, each_lane};
use crate::memory::Field;
use crate::spirv::arithmetic;
use crate::spirv::types::Kind;

impl Decoder<'_> {
    pub(super) fn subgroup(&mut self, op: Op, out: &Operand, inputs: &[u32]) -> Option<Action> {
        let to = out.slot;
        match (op, inputs) {
            (Op::SubgroupShuffleINTEL, &[value, index]) | (Op::GroupNonUniformShuffle, &[_, value, index]) => {
                self.shuffle(to, [value; 2], index, |_, index| index)
            }
            (Op::SubgroupShuffleXorINTEL, &[value, mask]) | (Op::GroupNonUniformShuffleXor, &[_, value, mask]) => {
                self.shuffle(to, [value; 2], mask, |lane, mask| lane ^ mask)
            }
            (Op::SubgroupShuffleDownINTEL, &[current, next, delta]) => {
                self.shuffle(to, [current, next], delta, u64::wrapping_add)
            }
            (Op::SubgroupShuffleUpINTEL, &[previous, current, delta]) => {
                self.shuffle(to, [current, previous], delta, u64::wrapping_sub)
            }
            (Op::GroupNonUniformShuffleDown | Op::GroupNonUniformRotateKHR, &[_, value, delta]) => {
                self.shuffle(to, [value; 2], delta, u64::wrapping_add)
            }
            (Op::GroupNonUniformShuffleUp, &[_, value, delta]) => {
                self.shuffle(to, [value; 2], delta, u64::wrapping_sub)
            }
            (Op::GroupNonUniformBroadcastFirst, &[_, value]) => {
                let from = self.operand(value)?.slot;
                pure(move |wave| {
                    let lanes = wave.paths.active;
                    for (to, from) in to.iter().zip(from.iter()) {
                        Loan::take(wave, from, lanes.lowest().unwrap_or_default().index()).give(wave, lanes, to);
                    }
                })
            }
            (Op::GroupNonUniformElect, _) => pure(move |wave| {
                let lanes = wave.paths.active;
                each_lane(lanes, |lane| {
                    wave.columns.set(to.first, lane, (lanes.lowest() == Some(Lane(lane as u8))).into())
                });
            }),
            (Op::GroupNonUniformAllEqual, &[_, value]) => self.all_equal(to.first, value),
            (Op::GroupNonUniformBallot, &[_, predicate]) => {
                let predicate = self.column(predicate)?;
                pure(move |wave| {
                    let votes = wave.columns.truth(wave.paths.active, predicate).0;
                    let words = [votes & u64::from(u32::MAX), votes >> 32, 0, 0];
                    to.iter().zip(words).for_each(|(to, word)| wave.columns.fill(wave.paths.active, to, word));
                })
            }
            (Op::SubgroupBlockReadINTEL, &[pointer]) => self.block(out, pointer, false),
            _ => self.ballot_query(op, to.first, inputs),
        }
    }

    /// Each lane takes the value of lane `source(lane, operand)`: the first of `values` if that lies in the wave, and
    /// else the second, counting round.
    fn shuffle(&mut self, out: Slot, values: [u32; 2], operand: u32, source: fn(u64, u64) -> u64) -> Option<Action> {
        let (within, beyond, operand) =
            (self.operand(values[0])?.slot, self.operand(values[1])?.slot, self.column(operand)?);
        pure(move |wave| {
            let width = wave.columns.width() as u64;
            each_lane(wave.paths.active, |lane| {
                let source = source(lane as u64, wave.columns.get(operand, lane));
                let lender = Lane((source & (width - 1)) as u8);
                // What an inactive lane holds is left from other code, and so is its doubt.
                let has_doubts = wave.columns.doubts().is_some() && wave.paths.active.contains(lender);
                for (to, from) in out.iter().zip(if source < width { within } else { beyond }.iter()) {
                    if has_doubts {
                        Loan::take(wave, from, lender.index()).give(wave, LaneMask::only(Lane(lane as u8)), to);
                    } else {
                        wave.columns.set(to, lane, wave.columns.get(from, lender.index()));
                    }
                }
            });
        })
    }

    fn all_equal(&mut self, out: Col, value: u32) -> Option<Action> {
        let Operand { ty, slot } = self.operand(value)?;
        let comparison = if matches!(ty.element().kind, Kind::Float(_)) { Op::FOrdEqual } else { Op::IEqual };
        let equal = arithmetic::boxed(comparison, ty.bits(), 1)?;
        pure(move |wave| {
            let (columns, lanes) = (&mut wave.columns, wave.paths.active);
            let all = slot.iter().all(|column| {
                let first = columns.first(lanes, column);
                columns.select(lanes, column, |value| equal([first, value, 0]) != 0) == lanes
            });
            columns.fill(lanes, out, all.into());
        })
    }

    fn ballot_query(&mut self, op: Op, out: Col, inputs: &[u32]) -> Option<Action> {
        /// From the votes, the lane and the instruction's other operand.
        type Query = fn(LaneMask, usize, u64) -> u64;
        let (ballot, operand, query): (_, _, Query) = match (op, inputs) {
            (Op::GroupNonUniformInverseBallot, &[_, ballot]) => (ballot, ballot, |votes, lane, _| votes.0 >> lane & 1),
            (Op::GroupNonUniformBallotBitExtract, &[_, ballot, index]) => {
                (ballot, index, |votes, _, index| votes.0.unbounded_shr(index as u32) & 1)
            }
            (Op::GroupNonUniformBallotFindLSB, &[_, ballot]) => {
                (ballot, ballot, |votes, _, _| votes.0.trailing_zeros().into())
            }
            (Op::GroupNonUniformBallotFindMSB, &[_, ballot]) => {
                (ballot, ballot, |votes, _, _| (votes.span() as u32).wrapping_sub(1).into())
            }
            (Op::GroupNonUniformBallotBitCount, &[_, operation, ballot]) => {
                let query: Query = match GroupOperation::from_u32(operation)? {
                    GroupOperation::Reduce => |votes, _, _| votes.count() as u64,
                    GroupOperation::InclusiveScan => {
                        |votes, lane, _| (votes & LaneMask::below(lane + 1)).count() as u64
                    }
                    GroupOperation::ExclusiveScan => |votes, lane, _| (votes & LaneMask::below(lane)).count() as u64,
                    _ => return None,
                };
                (ballot, ballot, query)
            }
            _ => return None,
        };
        let (ballot, operand) = (self.operand(ballot)?.slot, self.operand(operand)?.slot.first);
        pure(move |wave| {
            each_lane(wave.paths.active, |lane| {
                let [low, high, operand] =
                    [ballot.at(0), ballot.at(1), operand].map(|column| wave.columns.get(column, lane));
                let votes = LaneMask(high << 32 | low) & LaneMask::below(wave.columns.width());
                wave.columns.set(out, lane, query(votes, lane, operand));
            });
        })
    }

    /// Component `n` of lane `l` is element `n * width + l` after the pointer.
    pub(super) fn block(&mut self, value: &Operand, pointer: u32, writes: bool) -> Option<Action> {
        let (pointer, slot, size) = (self.column(pointer)?, value.slot, u64::from(value.ty.shape()?.scalar.bits() / 8));
        action(move |wave, context| {
            let stride = size * wave.columns.width() as u64;
            each_lane(wave.paths.active, |lane| {
                wave.columns.set(Col::SOURCE, lane, wave.columns.get(pointer, lane).wrapping_add(lane as u64 * size));
            });
            let fields =
                (0..u64::from(slot.len)).map(|index| Field { offset: index * stride, size: size as u8 }).collect();
            let transfer = Transfer { pointer: Col::SOURCE, fields, slot, alignment: size };
            if writes { transfer.store(wave, context) } else { transfer.load(wave, context) }
        })
    }
}
