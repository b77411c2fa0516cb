//! Reductions, scans and broadcasts, over a sub-group or over a whole group.

use lanescope_spirv::Op;
use lanescope_target::{Dim3, Lane, LaneMask};
use spirv::GroupOperation;

use super::{Decoder, Operand, pure};
use crate::action::Action;
use crate::checks::Doubt;
use crate::columns::{Col, Slot, each_lane, low_bits};
use crate::spirv::arithmetic::{self, Boxed};
use crate::spirv::library::{self, Scalar};
use crate::wave::WaveState;

pub struct Collective {
    out: Slot,
    input: Slot,
    kind: Kind,
}

enum Kind {
    Fold {
        combine: Boxed,
        identity: u64,
        operation: GroupOperation,
    },
    /// From the work-item with this local id.
    Broadcast(Slot),
}

/// A scalar on its way from one work-item to others.
#[derive(Clone, Copy)]
pub(super) struct Loan {
    value: u64,
    doubt: Option<Doubt>,
}

impl Loan {
    #[inline]
    pub fn take(wave: &WaveState, column: Col, lane: usize) -> Self {
        let doubt = wave.columns.doubts().and_then(|doubts| doubts.lent_by(lane, column));
        Self { value: wave.columns.get(column, lane), doubt }
    }

    #[inline]
    pub fn give(&self, wave: &mut WaveState, lanes: LaneMask, out: Col) {
        each_lane(lanes, |lane| wave.columns.set_value(out, lane, self.value));
        if let Some(doubts) = wave.columns.doubts_mut() {
            doubts.assign(lanes, out, self.doubt);
        }
    }

    /// As in other arithmetic, the lowest byte of either puts the whole result in doubt.
    #[inline]
    fn combine(&self, other: &Self, combine: &Boxed) -> Self {
        let doubt = [&self.doubt, &other.doubt].into_iter().flatten().find(|doubt| !doubt.bytes[0].is_empty());
        Self {
            value: combine([self.value, other.value, 0]),
            doubt: doubt.map(|doubt| Doubt::whole(doubt.bytes[0], doubt.source)),
        }
    }
}

impl Collective {
    /// `lanes` says which of a wave's lanes take part, and `size` is the shape that they make together.
    pub fn apply(&self, waves: &mut [&mut WaveState], lanes: impl Fn(&WaveState) -> LaneMask, size: Dim3) {
        for (out, input) in self.out.iter().zip(self.input.iter()) {
            let shared = match &self.kind {
                Kind::Broadcast(id) => {
                    let first = &waves[0];
                    let mut point = [0; 3];
                    point
                        .iter_mut()
                        .zip(id.iter())
                        .for_each(|(axis, id)| *axis = first.columns.first(lanes(first), id));
                    let item =
                        Some(point.into()).filter(|&point| size.holds(point)).map_or(0, |point| size.index_of(point));
                    let width = first.columns.width();
                    Loan::take(waves[item as usize / width], input, item as usize % width)
                }
                Kind::Fold { combine, identity, operation } => {
                    let (mut total, identity) = (None::<Loan>, Loan { value: *identity, doubt: None });
                    for wave in waves.iter_mut() {
                        each_lane(lanes(wave), |lane| {
                            let (own, only) = (Loan::take(wave, input, lane), LaneMask::only(Lane(lane as u8)));
                            if *operation == GroupOperation::ExclusiveScan {
                                total.as_ref().unwrap_or(&identity).give(wave, only, out);
                            }
                            let sum = total.as_ref().map_or(own, |before| before.combine(&own, combine));
                            total = Some(sum);
                            if *operation == GroupOperation::InclusiveScan {
                                sum.give(wave, only, out);
                            }
                        });
                    }
                    match total {
                        Some(total) if *operation == GroupOperation::Reduce => total,
                        _ => continue,
                    }
                }
            };
            for wave in waves.iter_mut() {
                let lanes = lanes(wave);
                shared.give(wave, lanes, out);
            }
        }
    }
}

impl Decoder<'_> {
    pub(super) fn collective(&mut self, op: Op, out: &Operand, inputs: &[u32]) -> Option<Action> {
        let fold = |operation| {
            let (plain, identity) = combination(op, out.ty.bits())?;
            Some(Kind::Fold { combine: arithmetic::boxed(plain, out.ty.bits(), out.ty.bits())?, identity, operation })
        };
        let (scope, value, kind, cluster) = match (op, inputs) {
            (Op::GroupBroadcast | Op::GroupNonUniformBroadcast, &[scope, value, id]) => {
                (scope, value, Kind::Broadcast(self.operand(id)?.slot), None)
            }
            (_, &[scope, value]) => (scope, value, fold(GroupOperation::Reduce)?, None),
            (_, &[scope, operation, value]) => {
                let known =
                    GroupOperation::from_u32(operation).filter(|_| operation <= GroupOperation::ExclusiveScan as u32);
                (scope, value, fold(known?)?, None)
            }
            (_, &[scope, operation, value, cluster]) if operation == GroupOperation::ClusteredReduce as u32 => {
                (scope, value, fold(GroupOperation::Reduce)?, Some(self.module.integer(cluster)?.clamp(1, 64) as usize))
            }
            _ => return None,
        };
        let collective = Collective { out: out.slot, input: self.operand(value)?.slot, kind };
        if self.spans_group(scope)? {
            let op = self.here().op;
            cluster.is_none().then(|| self.code.collectives.insert(op, collective))?;
            return self.barrier();
        }
        pure(move |wave| {
            let width = wave.columns.width();
            let size = cluster.unwrap_or(width);
            for first in (0..width).step_by(size) {
                let lanes = wave.paths.active & LaneMask(LaneMask::below(size).0 << first);
                collective.apply(&mut [wave], |_| lanes, Dim3::new(width as u64, 1, 1));
            }
        })
    }
}

/// The instruction that joins two values, and the value that changes nothing.
fn combination(op: Op, bits: u32) -> Option<(Op, u64)> {
    let ones = low_bits(bits);
    let real = |value: f64| {
        Some(library::conversion(Op::FConvert, Scalar::F64, Scalar::float(bits)?, None, false)?(value.to_bits()))
    };
    Some(match op {
        Op::GroupIAdd | Op::GroupNonUniformIAdd => (Op::IAdd, 0),
        Op::GroupFAdd | Op::GroupNonUniformFAdd => (Op::FAdd, 0),
        Op::GroupIMulKHR | Op::GroupNonUniformIMul => (Op::IMul, 1),
        Op::GroupFMulKHR | Op::GroupNonUniformFMul => (Op::FMul, real(1.0)?),
        Op::GroupUMin | Op::GroupNonUniformUMin => (Op::AtomicUMin, ones),
        Op::GroupUMax | Op::GroupNonUniformUMax => (Op::AtomicUMax, 0),
        Op::GroupSMin | Op::GroupNonUniformSMin => (Op::AtomicSMin, ones >> 1),
        Op::GroupSMax | Op::GroupNonUniformSMax => (Op::AtomicSMax, ones ^ ones >> 1),
        Op::GroupFMin | Op::GroupNonUniformFMin => (Op::AtomicFMinEXT, real(f64::INFINITY)?),
        Op::GroupFMax | Op::GroupNonUniformFMax => (Op::AtomicFMaxEXT, real(f64::NEG_INFINITY)?),
        Op::GroupAll
        | Op::GroupNonUniformAll
        | Op::GroupBitwiseAndKHR
        | Op::GroupLogicalAndKHR
        | Op::GroupNonUniformBitwiseAnd
        | Op::GroupNonUniformLogicalAnd => (Op::BitwiseAnd, ones),
        Op::GroupAny
        | Op::GroupNonUniformAny
        | Op::GroupBitwiseOrKHR
        | Op::GroupLogicalOrKHR
        | Op::GroupNonUniformBitwiseOr
        | Op::GroupNonUniformLogicalOr => (Op::BitwiseOr, 0),
        Op::GroupBitwiseXorKHR
        | Op::GroupLogicalXorKHR
        | Op::GroupNonUniformBitwiseXor
        | Op::GroupNonUniformLogicalXor => (Op::BitwiseXor, 0),
        _ => return None,
    })
}
