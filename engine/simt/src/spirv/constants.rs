//! The values of constants, laid out as in memory.

use std::sync::Arc;

use lanescope_spirv::Op;
use spirv::Decoration;

use super::arithmetic;
use super::module::Module;
use super::types::{Kind, Type};
use crate::columns::sign_extend;
use crate::memory::{word_from, word_into};

const MAX_DEPTH: u32 = 160;

/// Constants may share their operands, so a small module can describe endless work.
const BASE_FUEL: u64 = 1 << 12;

/// The largest constant that is ever held apart from a variable.
const MAX_LOOSE_SIZE: u64 = 1 << 20;

pub struct Evaluator<'a> {
    module: &'a Module,
    fuel: u64,
    depth: u32,
    /// The addresses of the variables that the values so far depend on.
    pub mentioned: Vec<u64>,
}

impl<'a> Evaluator<'a> {
    pub fn new(module: &'a Module) -> Self {
        Self { module, fuel: BASE_FUEL, depth: 0, mentioned: Vec::new() }
    }

    pub fn word(&mut self, id: u32) -> Option<u64> {
        let size = self.module.global(id)?.1.size as usize;
        let mut word = [0; 8];
        self.write(id, word.get_mut(..size)?)?;
        Some(u64::from_le_bytes(word))
    }

    pub fn bytes(&mut self, id: u32) -> Option<Vec<u8>> {
        let size = Some(self.module.global(id)?.1.size).filter(|&size| size <= MAX_LOOSE_SIZE)?;
        let mut bytes = vec![0; size as usize];
        self.write(id, &mut bytes).map(|()| bytes)
    }

    /// `out` is zeroed, and as long as the constant.
    pub fn write(&mut self, id: u32, out: &mut [u8]) -> Option<()> {
        if self.depth == 0 {
            self.fuel += out.len() as u64 * 16;
        }
        self.fuel = self.fuel.checked_sub(1).filter(|_| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        let written = self.evaluate(id, out);
        self.depth -= 1;
        written
    }

    fn evaluate(&mut self, id: u32, out: &mut [u8]) -> Option<()> {
        let (instruction, ty) = self.module.global(id).filter(|(_, ty)| ty.size == out.len() as u64)?;
        let word = match (instruction.op()?, instruction.operands.get(2..)?) {
            (Op::SpecConstantTrue | Op::SpecConstantFalse, _) if let Some(value) = self.specialization(id) => {
                u64::from(value != 0)
            }
            (Op::SpecConstant, _) if let Some(value) = self.specialization(id) => value,
            (Op::ConstantNull | Op::Undef | Op::ConstantFalse | Op::SpecConstantFalse, _) => return Some(()),
            (Op::ConstantTrue | Op::SpecConstantTrue, _) => 1,
            (Op::Constant | Op::SpecConstant, &[low]) => low.into(),
            (Op::Constant | Op::SpecConstant, &[low, high]) => u64::from(high) << 32 | u64::from(low),
            (Op::ConstantComposite | Op::SpecConstantComposite, parts) => return self.composite(ty, parts, out),
            (Op::ConstantFunctionPointerINTEL, &[function]) => self.module.function_address(function)?,
            (Op::Variable, _) => {
                let address = *self.module.addresses.get(&id)?;
                self.mentioned.push(address);
                address
            }
            (Op::SpecConstantOp, [op, operands @ ..]) => return self.operation(Op::from_u32(*op)?, ty, operands, out),
            _ => return None,
        };
        word_into(out, word);
        Some(())
    }

    fn specialization(&self, id: u32) -> Option<u64> {
        let key = self.module.decoration(id, Decoration::SpecId)?.first()?;
        self.module.specializations.get(key).map(|bytes| word_from(bytes))
    }

    fn composite(&mut self, ty: &Type, parts: &[u32], out: &mut [u8]) -> Option<()> {
        (0..).zip(parts).try_for_each(|(index, &part)| {
            let member = ty.member(index)?;
            self.write(part, out.get_mut(member.offset as usize..)?.get_mut(..member.ty.size as usize)?)
        })
    }

    fn operation(&mut self, op: Op, ty: &Type, operands: &[u32], out: &mut [u8]) -> Option<()> {
        let (&first, rest) = operands.split_first()?;
        let first_type = self.module.global(first)?.1;
        match op {
            Op::Bitcast | Op::PtrCastToGeneric | Op::GenericCastToPtr => return self.write(first, out),
            Op::CompositeExtract => {
                let member = first_type.descend(rest).filter(|member| member.ty.size == ty.size)?;
                out.copy_from_slice(self.bytes(first)?.get(member.offset as usize..)?.get(..out.len())?);
            }
            _ if is_access_chain(op) => {
                let chain = Chain::new(self.module, op, first_type, rest, |index| self.signed(index))?;
                chain.steps.is_empty().then_some(())?;
                word_into(out, self.word(first)?.wrapping_add(chain.offset));
            }
            _ if ty.columns() == Some(1) => {
                let mut values = [0; 3];
                for (value, &operand) in values.iter_mut().zip(operands) {
                    *value = self.word(operand)?;
                }
                word_into(out, arithmetic::boxed(op, first_type.bits(), ty.bits())?(values));
            }
            _ => return None,
        }
        Some(())
    }

    pub fn signed(&mut self, id: u32) -> Option<i64> {
        let bits = self.module.global(id)?.1.bits();
        Some(sign_extend(self.word(id)?, bits))
    }
}

pub fn is_access_chain(op: Op) -> bool {
    matches!(op, Op::AccessChain | Op::InBoundsAccessChain | Op::PtrAccessChain | Op::InBoundsPtrAccessChain)
}

/// What an access chain adds to its base.
pub struct Chain {
    pub offset: u64,
    /// The id of each index that is not constant, and its stride.
    pub steps: Vec<(u32, u64)>,
}

impl Chain {
    pub fn new(
        module: &Module,
        op: Op,
        base: &Type,
        indices: &[u32],
        mut constant: impl FnMut(u32) -> Option<i64>,
    ) -> Option<Self> {
        let mut chain = Self { offset: 0, steps: Vec::new() };
        let mut ty: Arc<Type> = module.pointee(base)?.clone();
        let mut steps_over_pointee = matches!(op, Op::PtrAccessChain | Op::InBoundsPtrAccessChain);
        for &index in indices {
            if !std::mem::take(&mut steps_over_pointee) {
                if let Kind::Sequence { element, .. } = &ty.kind {
                    ty = element.clone();
                } else {
                    let member = ty.member(constant(index)? as u64)?;
                    (chain.offset, ty) = (chain.offset.wrapping_add(member.offset), member.ty);
                    continue;
                }
            }
            match constant(index) {
                Some(count) => chain.offset = chain.offset.wrapping_add(ty.size.wrapping_mul(count as u64)),
                None => chain.steps.push((index, ty.size)),
            }
        }
        Some(chain)
    }
}
