//! Branches, returns and barriers.

use std::sync::atomic::{Ordering, fence};

use lanescope_spirv::Op;
use lanescope_target::LaneMask;
use spirv::Scope;

use super::{Decoder, layout, paired, pure, refuse};
use crate::action::Action;
use crate::columns::Col;
use crate::paths::Target;
use crate::wave::WaveState;

/// A way from one block to another, with the copies that give the other's phis their values.
struct Edge {
    target: Target,
    copies: Vec<(Col, Col)>,
}

impl Edge {
    #[inline]
    fn take(&self, wave: &mut WaveState) {
        wave.columns.copy_all(wave.paths.active, &self.copies);
        wave.paths.jump(self.target);
    }

    /// Sends `lanes` this way. True if they were all the active ones.
    #[inline]
    fn divert(&self, wave: &mut WaveState, lanes: LaneMask) -> bool {
        let all = lanes == wave.paths.active;
        if all {
            self.take(wave);
        } else if !lanes.is_empty() {
            wave.columns.copy_all(lanes, &self.copies);
            wave.paths.split(lanes, self.target);
        }
        all
    }
}

impl Decoder<'_> {
    pub(super) fn control(&mut self, op: Op, operands: &[u32]) -> Option<Action> {
        match (op, operands) {
            (Op::Branch, &[label]) => {
                let edge = self.edge(label)?;
                if edge.copies.is_empty() {
                    Some(Action::Pass(Some(edge.target)))
                } else {
                    pure(move |wave| edge.take(wave))
                }
            }
            (Op::BranchConditional, &[condition, yes, no, ..]) => {
                let (condition, yes, no) = (self.column(condition)?, self.edge(yes)?, self.edge(no)?);
                pure(move |wave| {
                    if !yes.divert(wave, wave.columns.truth(wave.paths.active, condition)) {
                        no.take(wave);
                    }
                })
            }
            (Op::Switch, &[selector, default, ref cases @ ..]) => self.switch(selector, default, cases),
            (Op::Return, _) => pure(|wave| wave.paths.leave()),
            (Op::ReturnValue, &[value]) => {
                let value = self.operand(value)?.slot;
                pure(move |wave| {
                    wave.columns.copy_slot(wave.paths.active, wave.paths.result(), value);
                    wave.paths.leave();
                })
            }
            (Op::Unreachable, _) => Some(refuse("trap: reached code that the compiler took to be unreachable".into())),
            (Op::ControlBarrier | Op::ControlBarrierWaitINTEL | Op::GroupWaitEvents, &[scope, ..]) => {
                // A wave runs in lockstep, so a sub-group has nothing to wait for.
                if self.spans_group(scope)? { self.barrier() } else { Some(Action::IDLE) }
            }
            (Op::MemoryBarrier, _) => pure(|_| fence(Ordering::SeqCst)),
            (Op::ControlBarrierArriveINTEL | Op::AssumeTrueKHR | Op::RestoreMemoryINTEL, _) => Some(Action::IDLE),
            _ => None,
        }
    }

    /// Whether an execution scope is the group, as opposed to the sub-group. `None` if it is wider.
    pub(super) fn spans_group(&self, scope: u32) -> Option<bool> {
        match Scope::from_u32(self.module.integer(scope)? as u32)? {
            Scope::Workgroup => Some(true),
            Scope::Subgroup | Scope::Invocation => Some(false),
            _ => None,
        }
    }

    pub(super) fn barrier(&self) -> Option<Action> {
        let here = self.here();
        pure(move |wave| wave.paths.park(here))
    }

    fn switch(&mut self, selector: u32, default: u32, words: &[u32]) -> Option<Action> {
        let (bits, selector) = (self.operand(selector)?.ty.bits(), self.column(selector)?);
        let cases = layout::cases(bits, words).map(|(value, label)| Some((value, self.edge(label)?)));
        let cases: Vec<_> = cases.collect::<Option<_>>()?;
        let default = self.edge(default)?;
        pure(move |wave| {
            for (value, edge) in &cases {
                if edge.divert(wave, wave.columns.select(wave.paths.active, selector, |chosen| chosen == *value)) {
                    return;
                }
            }
            default.take(wave);
        })
    }

    fn edge(&mut self, label: u32) -> Option<Edge> {
        let (from, to) = (self.function.block_of(self.here().op), *self.body.blocks.get(&label)?);
        let (body, mut copies) = (self.body, Vec::new());
        for phi in &body.phis[to] {
            let sources = phi.operands[2..].as_chunks::<2>().0;
            let [value, _] = sources.iter().find(|[_, parent]| *parent == body.labels[from])?;
            copies.extend(paired(self.operand(phi.operands[1])?.slot, self.operand(*value)?.slot)?);
        }
        // Phis take their values all at once, so those that read each other go through spare columns. A block's phis
        // have consecutive columns.
        let written = copies.first().zip(copies.last()).map_or(0..0, |((first, _), (last, _))| first.0..last.0 + 1);
        if copies.iter().any(|(to, from)| to != from && written.contains(&from.0)) {
            let spare = self.fresh(copies.len() as u32);
            let saved = spare.iter().zip(copies.iter().map(|&(_, from)| from));
            copies = saved.chain(copies.iter().map(|&(to, _)| to).zip(spare.iter())).collect();
        }
        let op = self.function.blocks[to];
        Some(Edge { target: Target { rank: self.function.flow.edge_rank(from, to, op), op }, copies })
    }
}
