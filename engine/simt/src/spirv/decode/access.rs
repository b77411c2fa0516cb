//! Pointers, and the instructions that read and write through them.

use std::sync::Arc;

use lanescope_spirv::Op;
use lanescope_target::LaneMask;
use spirv::{MemoryAccess, MemorySemantics, StorageClass};

use super::{Decoder, Operand, action, pure};
use crate::action::Action;
use crate::columns::{Col, Slot, low_bits, sign_extend};
use crate::memory::private::Piece;
use crate::memory::{Access, Field, Pointee, offset_within, variable_start};
use crate::spirv::constants::{Chain, Evaluator, is_access_chain};
use crate::spirv::types::extent;
use crate::wave::{Context, Fault, WaveState};

/// Moves a value between columns and memory.
#[derive(Clone)]
pub struct Transfer {
    pub pointer: Col,
    pub fields: Arc<[Field]>,
    pub slot: Slot,
    pub alignment: u64,
}

impl Transfer {
    #[inline]
    pub fn load(&self, wave: &mut WaveState, context: &mut Context<'_>) -> Result<(), Fault> {
        let (lanes, access) = (wave.paths.active, Access::read(extent(&self.fields)).aligned(self.alignment));
        let reach = context.bus.admit(wave, lanes, self.pointer, access)?;
        for (&field, out) in self.fields.iter().zip(self.slot.iter()) {
            context.bus.load(wave, lanes, self.pointer, reach, field, out);
        }
        Ok(())
    }

    #[inline]
    pub fn store(&self, wave: &mut WaveState, context: &mut Context<'_>) -> Result<(), Fault> {
        let (lanes, access) = (wave.paths.active, Access::write(extent(&self.fields)).aligned(self.alignment));
        let access = if self.slot.len == 1 { access.of(self.slot.first) } else { access };
        context.bus.trust_stored(wave, lanes, self.pointer, &self.fields, self.slot.first)?;
        let reach = context.bus.admit(wave, lanes, self.pointer, access)?;
        for (&field, input) in self.fields.iter().zip(self.slot.iter()) {
            context.bus.store(wave, lanes, self.pointer, reach, field, input);
        }
        Ok(())
    }
}

/// What a list of memory operands promises.
fn alignment(operands: &[u32]) -> u64 {
    match *operands {
        [flags, alignment, ..] if flags & MemoryAccess::ALIGNED.bits() != 0 => alignment.max(1).into(),
        _ => 1,
    }
}

impl Decoder<'_> {
    /// The instructions that have a result.
    pub(super) fn access(&mut self, op: Op, out: &Operand, inputs: &[u32]) -> Option<Action> {
        match (op, inputs) {
            (Op::Load, &[pointer, ref rest @ ..]) => self.load(out, pointer, alignment(rest)),
            (_, &[base, ref indices @ ..]) if is_access_chain(op) => self.chain(op, out.slot.first, base, indices),
            (Op::GenericCastToPtrExplicit, &[pointer, class]) => {
                let class = StorageClass::from_u32(class)?;
                self.lanewise(out, &[pointer], move |[address]| if class_of(address) == class { address } else { 0 })
            }
            (Op::GenericPtrMemSemantics, _) => self.lanewise(out, inputs, |[address]| match class_of(address) {
                StorageClass::Workgroup => MemorySemantics::WORKGROUP_MEMORY.bits().into(),
                StorageClass::CrossWorkgroup => MemorySemantics::CROSS_WORKGROUP_MEMORY.bits().into(),
                _ => 0,
            }),
            (Op::PtrDiff, &[first, _]) => {
                let pointer = self.operand(first)?.ty;
                let (size, mask) = (self.module.pointee(&pointer)?.size.max(1), low_bits(out.ty.bits()));
                self.lanewise(out, inputs, move |[a, b]| (a.wrapping_sub(b) as i64 / size as i64) as u64 & mask)
            }
            (Op::GroupAsyncCopy, &[_, to, from, count, stride, _]) => self.group_copy(out, [to, from], count, stride),
            _ => self.atomic(op, out, inputs),
        }
    }

    /// The instructions that have none.
    pub(super) fn update(&mut self, op: Op, operands: &[u32]) -> Option<Action> {
        match (op, operands) {
            (Op::Store, &[pointer, value, ref rest @ ..]) => self.store(pointer, value, alignment(rest)),
            (Op::CopyMemory, &[to, from, ..]) => {
                let pointer = self.operand(to)?.ty;
                let size = self.constant(vec![self.module.pointee(&pointer)?.size]).first;
                self.copy(to, from, size)
            }
            (Op::CopyMemorySized, &[to, from, size, ..]) => {
                self.column(size).and_then(|size| self.copy(to, from, size))
            }
            (Op::SubgroupBlockWriteINTEL, &[pointer, value]) => {
                self.operand(value).and_then(|value| self.block(&value, pointer, true))
            }
            _ => self.atomic_store(op, operands),
        }
    }

    fn transfer(&mut self, value: &Operand, pointer: u32, alignment: u64) -> Option<Transfer> {
        Some(Transfer {
            pointer: self.column(pointer)?,
            fields: value.ty.fields().clone(),
            slot: value.slot,
            alignment,
        })
    }

    /// The variable and the pieces of it that an access touches, if it is known to be private and sound.
    fn pieces(
        &mut self,
        value: &Operand,
        pointer: u32,
        alignment: u64,
        access: fn(u64) -> Access,
    ) -> Option<(usize, Vec<(Piece, Col)>)> {
        let address = self.fixed_address(pointer).or_else(|| self.module.addresses.get(&pointer).copied())?;
        let Pointee::Private(number) = Pointee::of(address) else { return None };
        self.mention(address);
        let (variable, fields) = (self.code.layout.privates.get(number)?.as_ref()?, value.ty.fields());
        let offset = offset_within(variable_start(address), variable.size, address, extent(fields))?;
        let pieces = fields.iter().map(|field| Piece::new(variable.at, offset + field.offset, field.size));
        let pieces = address.is_multiple_of(alignment).then(|| pieces.zip(value.slot.iter()).collect())?;
        self.code.direct_accesses.insert(self.here().op, (address, access(extent(fields))));
        Some((number, pieces))
    }

    fn load(&mut self, out: &Operand, pointer: u32, alignment: u64) -> Option<Action> {
        let Some((_, pieces)) = self.pieces(out, pointer, alignment, Access::read) else {
            let transfer = self.transfer(out, pointer, alignment)?;
            return action(move |wave, context| transfer.load(wave, context));
        };
        if let [(piece, out)] = pieces[..]
            && let Some(movement) = piece.loading(out)
        {
            return Some(Action::Move(movement));
        }
        pure(move |wave| pieces.iter().for_each(|&(piece, out)| piece.fetch(&mut wave.columns, wave.paths.active, out)))
    }

    fn store(&mut self, pointer: u32, value: u32, alignment: u64) -> Option<Action> {
        let value = self.operand(value)?;
        let Some((number, pieces)) = self.pieces(&value, pointer, alignment, Access::write) else {
            let transfer = self.transfer(&value, pointer, alignment)?;
            return action(move |wave, context| transfer.store(wave, context));
        };
        if let [(piece, input)] = pieces[..]
            && let Some(movement) = piece.storing(input, number, self.code.layout.privates[number].as_ref()?)
        {
            return Some(Action::Move(movement));
        }
        pure(move |wave| {
            pieces.iter().for_each(|&(piece, input)| piece.put(&mut wave.columns, wave.paths.active, input));
            wave.written[number] |= wave.paths.active;
        })
    }

    fn chain(&mut self, op: Op, out: Col, base: u32, indices: &[u32]) -> Option<Action> {
        let (module, pointer, base) = (self.module, self.operand(base)?.ty, self.column(base)?);
        let Chain { offset, steps } =
            Chain::new(module, op, &pointer, indices, |index| Evaluator::new(module).signed(index))?;
        let steps =
            steps.iter().map(|&(index, stride)| Some((self.column(index)?, self.operand(index)?.ty.bits(), stride)));
        let steps: Vec<_> = steps.collect::<Option<_>>()?;
        if steps.is_empty() {
            return pure(move |wave| {
                wave.columns.map(wave.paths.active, out, [base], |[base]| base.wrapping_add(offset))
            });
        }
        pure(move |wave| {
            let (lanes, mut base, mut offset) = (wave.paths.active, base, offset);
            for &(index, bits, stride) in &steps {
                let step = |base: u64, scaled: u64| base.wrapping_add(offset).wrapping_add(scaled);
                let count = |index| sign_extend(index, bits) as u64;
                // A shift vectorises on every processor, and a 64-bit product does not.
                if stride.is_power_of_two() {
                    let shift = stride.trailing_zeros();
                    wave.columns.map(lanes, out, [base, index], |[base, index]| step(base, count(index) << shift));
                } else {
                    wave.columns
                        .map(lanes, out, [base, index], |[base, index]| step(base, count(index).wrapping_mul(stride)));
                }
                (base, offset) = (out, 0);
            }
        })
    }

    fn copy(&mut self, to: u32, from: u32, size: Col) -> Option<Action> {
        let pointers = [self.column(to)?, self.column(from)?];
        action(move |wave, context| {
            let (lanes, first) = (wave.paths.active, wave.columns.first(wave.paths.active, size));
            if wave.columns.select(lanes, size, |size| size == first) == lanes {
                return context.copy(wave, lanes, pointers, first);
            }
            let each: Vec<_> =
                lanes.iter().map(|lane| (LaneMask::only(lane), wave.columns.get(size, lane.index()))).collect();
            for &(lane, size) in each.iter().filter(|(_, size)| *size > 0) {
                context.bus.admit_copy(wave, lane, pointers, size)?;
            }
            each.iter().try_for_each(|&(lane, size)| context.copy(wave, lane, pointers, size))
        })
    }

    /// The group's first wave does it all at once, and the wait for its event is a barrier.
    fn group_copy(&mut self, event: &Operand, [to, from]: [u32; 2], count: u32, stride: u32) -> Option<Action> {
        let pointer = self.operand(to)?.ty;
        let (size, event) = (self.module.pointee(&pointer).filter(|ty| ty.size > 0)?.size, event.slot);
        let inputs = [self.column(to)?, self.column(from)?, self.column(count)?, self.column(stride)?];
        let pointers = [Col::DESTINATION, Col::SOURCE];
        action(move |wave, context| {
            let lanes = wave.paths.active;
            let first: LaneMask = lanes.iter().take(1).collect();
            let [to, from, count, stride] = inputs.map(|input| wave.columns.first(lanes, input));
            let stride = size.wrapping_mul(stride);
            let (to_step, from_step) =
                if class_of(to) == StorageClass::Workgroup { (size, stride) } else { (stride, size) };
            let point_at = |wave: &mut WaveState, index: u64| {
                wave.columns.fill(first, Col::DESTINATION, to.wrapping_add(index.wrapping_mul(to_step)));
                wave.columns.fill(first, Col::SOURCE, from.wrapping_add(index.wrapping_mul(from_step)));
            };
            let elements = if wave.first_item == 0 { 0..count } else { 0..0 };
            for index in elements.clone() {
                point_at(wave, index);
                context.bus.admit_copy(wave, first, pointers, size)?;
            }
            for index in elements {
                point_at(wave, index);
                context.copy(wave, first, pointers, size)?;
            }
            event.iter().for_each(|event| wave.columns.fill(lanes, event, 1));
            Ok(())
        })
    }
}

fn class_of(address: u64) -> StorageClass {
    match Pointee::of(address) {
        Pointee::Local(_) => StorageClass::Workgroup,
        Pointee::Private(_) => StorageClass::Function,
        Pointee::Global | Pointee::Code => StorageClass::CrossWorkgroup,
    }
}
