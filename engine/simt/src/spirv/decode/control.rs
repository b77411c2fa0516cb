//! Branches, returns and barriers.

use std::sync::atomic::Ordering;

use lanescope_spirv::Op;
use lanescope_target::LaneMask;
use spirv::{MemorySemantics, Scope};

use super::atomic::ordering;
use super::{Decoder, action, layout, paired, pure, refuse};
use crate::action::Action;
use crate::checks::Fences;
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
                action(move |wave, context| {
                    context.bus.trust(wave, wave.paths.active, condition, "decides a branch")?;
                    if !yes.divert(wave, wave.columns.truth(wave.paths.active, condition)) {
                        no.take(wave);
                    }
                    Ok(())
                })
            }
            (Op::Switch, &[selector, default, ref cases @ ..]) => self.switch(selector, default, cases),
            (Op::Return, _) => pure(|wave| wave.paths.leave()),
            (Op::ReturnValue, &[value]) if self.index == 0 => {
                let value = self.operand(value)?;
                let (slot, _) =
                    self.code.result.clone().unwrap_or_else(|| (self.fresh(value.slot.len), value.ty.clone()));
                self.code.result = Some((slot, value.ty));
                let value = value.slot;
                pure(move |wave| {
                    wave.columns.copy_slot(wave.paths.active, slot, value);
                    wave.paths.leave();
                })
            }
            (Op::ReturnValue, &[value]) => {
                let value = self.operand(value)?.slot;
                pure(move |wave| {
                    wave.columns.copy_slot(wave.paths.active, wave.paths.result(), value);
                    wave.paths.leave();
                })
            }
            (Op::Unreachable, _) => Some(refuse("trap: reached code that the compiler took to be unreachable".into())),
            (Op::ControlBarrier | Op::ControlBarrierWaitINTEL | Op::GroupWaitEvents, &[scope, ..])
                if !self.spans_group(scope)? =>
            {
                // A wave runs in lockstep, so a sub-group has nothing to wait for.
                action(|_, context| {
                    context.bus.observer.races().into_iter().for_each(|races| races.order.wave_barrier());
                    Ok(())
                })
            }
            (Op::ControlBarrier, &[_, _, semantics]) if let Some(semantics) = self.module.integer(semantics) => {
                let orders = |space: MemorySemantics| semantics as u32 & space.bits() != 0;
                let fences = Fences {
                    local: orders(MemorySemantics::WORKGROUP_MEMORY),
                    global: orders(MemorySemantics::CROSS_WORKGROUP_MEMORY),
                };
                self.code.fences.insert(self.here().op, fences);
                self.barrier()
            }
            (Op::ControlBarrier | Op::ControlBarrierWaitINTEL | Op::GroupWaitEvents, _) => self.barrier(),
            (Op::MemoryBarrier, &[_, semantics]) => {
                let semantics = self.column(semantics)?;
                action(move |wave, context| {
                    std::sync::atomic::fence(Ordering::SeqCst);
                    // Some translators give OpenCL 1.2's fences no order.
                    let order = Some(ordering(wave, semantics)).filter(|&order| order != Ordering::Relaxed);
                    if let Some(races) = context.bus.observer.races() {
                        races.order.fence(wave.paths.active, order.unwrap_or(Ordering::AcqRel));
                    }
                    Ok(())
                })
            }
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
        action(move |wave, context| {
            context.bus.trust(wave, wave.paths.active, selector, "decides a branch")?;
            for (value, edge) in &cases {
                if edge.divert(wave, wave.columns.select(wave.paths.active, selector, |chosen| chosen == *value)) {
                    return Ok(());
                }
            }
            default.take(wave);
            Ok(())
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
