//! Calls, by name and through pointers.

use std::sync::Arc;

use lanescope_target::LaneMask;

use super::{Decoder, Operand, action, imports, paired, refuse};
use crate::action::Action;
use crate::columns::Col;
use crate::paths::{Call, Target};
use crate::spirv::code::Function;
use crate::spirv::program::Symbol;
use crate::wave::{Context, Fault, WaveState};

/// How one call passes its arguments to one function.
struct Passing {
    callee: Arc<Function>,
    copies: Vec<(Col, Col)>,
    /// The addresses of the callee's copy and of the original, and their size.
    by_value: Vec<([Col; 2], u64)>,
}

impl Passing {
    #[inline]
    fn pass(&self, wave: &mut WaveState, context: &mut Context<'_>, lanes: LaneMask) -> Result<(), Fault> {
        for &(pointers, size) in &self.by_value {
            context.copy(wave, lanes, pointers, size)?;
        }
        wave.columns.copy_all(lanes, &self.copies);
        self.callee.enter(wave, lanes);
        Ok(())
    }
}

impl Decoder<'_> {
    pub(super) fn call(&mut self, out: &Operand, inputs: &[u32]) -> Option<Action> {
        let (&id, arguments) = inputs.split_first()?;
        let name = self.module.name(id);
        let Some(index) = self.callee(id).filter(|_| !imports::replaces(&name)) else {
            return self.import(&name, out, arguments).or_else(|| {
                Some(refuse(format!("unsupported call: neither the program nor the built-in GPU defines `{name}`")))
            });
        };
        if index <= self.index {
            return Some(refuse(recursion(&name)));
        }
        let (passing, call) = (self.passing(index, arguments)?, Call { at: self.here(), result: out.slot });
        action(move |wave, context| {
            passing.pass(wave, context, wave.paths.active)?;
            wave.paths.call(call, passing.callee.ops.start);
            Ok(())
        })
    }

    pub(super) fn call_through_pointer(&mut self, out: &Operand, inputs: &[u32]) -> Option<Action> {
        let (&pointer, arguments) = inputs.split_first()?;
        let (module, pointer, call) = (self.module, self.column(pointer)?, Call { at: self.here(), result: out.slot });
        let candidates = module.indirect_callees(arguments.len()).filter_map(|id| {
            let index = self.callee(id)?;
            let passing =
                if index > self.index { Ok(self.passing(index, arguments)?) } else { Err(recursion(&module.name(id))) };
            Some((module.function_address(id)?, passing))
        });
        let candidates: Vec<_> = candidates.collect();
        action(move |wave, context| {
            let (mut remaining, mut chosen) = (wave.paths.active, Vec::new());
            while !remaining.is_empty() {
                let address = wave.columns.first(remaining, pointer);
                let lanes = wave.columns.select(remaining, pointer, |other| other == address);
                let Some((_, passing)) = candidates.iter().find(|(own, _)| *own == address) else {
                    return Err(Fault::new(
                        lanes,
                        format!("invalid call: {address:#x} is no device function that takes these arguments"),
                    ));
                };
                let passing = passing.as_ref().map_err(|why| Fault::new(lanes, why.clone()))?;
                passing.pass(wave, context, lanes)?;
                chosen.push((lanes, &passing.callee));
                remaining -= lanes;
            }
            for (lanes, callee) in chosen.into_iter().rev() {
                let op = callee.ops.start;
                if lanes == wave.paths.active {
                    wave.paths.call(call, op);
                } else {
                    wave.paths.split_into(lanes, call, Target { rank: callee.flow.rank(0, op), op });
                }
            }
            Ok(())
        })
    }

    /// Its place among the kernel's functions, if the program defines it.
    fn callee(&self, id: u32) -> Option<usize> {
        self.callees.get(&self.linked.resolve(Symbol { module: self.body.symbol.module, id })?).copied()
    }

    fn passing(&mut self, index: usize, arguments: &[u32]) -> Option<Passing> {
        let callee =
            Some(self.code.functions[index].clone()).filter(|callee| callee.parameters.len() == arguments.len())?;
        let (mut copies, mut by_value) = (Vec::new(), Vec::new());
        for (formal, &argument) in callee.parameters.iter().zip(arguments) {
            match formal.copy {
                Some(address) => {
                    by_value.push(([self.constant(vec![address]).first, self.column(argument)?], formal.ty.size))
                }
                None => copies.extend(paired(formal.slot, self.operand(argument)?.slot)?),
            }
        }
        Some(Passing { callee, copies, by_value })
    }
}

fn recursion(name: &str) -> String {
    format!("recursive call of `{name}`: kernels may not recurse; use a loop")
}
