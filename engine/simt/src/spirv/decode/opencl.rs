//! The instructions of OpenCL.std.

use std::sync::Arc;

use lanescope_spirv::Op;
use lanescope_target::LaneMask;
use spirv::OpenclStd100Op as Std;

use super::access::Transfer;
use super::{Decoder, FloatOperation, Operand, action, compute};
use crate::action::Action;
use crate::checks::Spread;
use crate::columns::{Col, Slot, each_lane, low_bits};
use crate::memory::Field;
use crate::spirv::library::{self, Function, MAX_PRINT_BYTES, PrintArgument, Rounding, Scalar};
use crate::wave::{Context, Fault, WaveState};

/// What printing in one lane costs, in instructions.
const PRINT_FUEL: i64 = 128;

/// How a vector lies in memory for the `vload` and `vstore` families.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Packing {
    Plain,
    Halves,
    /// Three take the room of four, and the whole is aligned.
    AlignedHalves,
}

impl Decoder<'_> {
    pub(super) fn extended(&mut self, out: &Operand, inputs: &[u32]) -> Option<Action> {
        let &[set, number, ref operands @ ..] = inputs else { return None };
        self.standard(Std::from_u32(number).filter(|_| self.module.is_opencl_std(set))?, out, operands)
    }

    pub(super) fn standard(&mut self, function: Std, out: &Operand, operands: &[u32]) -> Option<Action> {
        match function {
            Std::printf => self.printf(out, operands),
            Std::prefetch => Some(Action::IDLE),
            Std::vloadn => self.vector_load(out, operands, Packing::Plain),
            Std::vload_half | Std::vload_halfn => self.vector_load(out, operands, Packing::Halves),
            Std::vloada_halfn => self.vector_load(out, operands, Packing::AlignedHalves),
            Std::vstoren => self.vector_store(operands, Packing::Plain),
            Std::vstore_half | Std::vstore_half_r | Std::vstore_halfn | Std::vstore_halfn_r => {
                self.vector_store(operands, Packing::Halves)
            }
            Std::vstorea_halfn | Std::vstorea_halfn_r => self.vector_store(operands, Packing::AlignedHalves),
            _ => {
                let mut inputs = self.operands(operands)?;
                let pointer = inputs.pop_if(|_| library::writes_through_pointer(function));
                let shapes: Vec<_> = inputs.iter().map(|input| input.ty.shape()).collect::<Option<_>>()?;
                match library::resolve(function, out.ty.shape()?, &shapes)? {
                    Function::Pair(pair, second) => {
                        let float = FloatOperation::new(|| format!("{function:?}"), out, &inputs);
                        self.pair(pair, second, out.slot, &inputs, pointer?.slot.first, float)
                    }
                    Function::Each(choice) if matches!(function, Std::select | Std::bitselect) => {
                        compute::choose(choice, out.slot, &inputs)
                    }
                    resolved => {
                        self.watch_float(|| format!("{function:?}"), out, &inputs);
                        compute::apply(resolved, out.slot, &inputs)
                    }
                }
            }
        }
    }

    fn pair(
        &mut self,
        function: fn(u64, u64) -> (u64, u64),
        second: Scalar,
        out: Slot,
        inputs: &[Operand],
        pointer: Col,
        float: Option<FloatOperation>,
    ) -> Option<Action> {
        let (x, y, size) = (inputs.first()?.slot, inputs.last()?.slot, u64::from(second.bits() / 8));
        let transfer = Transfer { pointer, fields: row(out.len, size), slot: self.fresh(out.len), alignment: size };
        action(move |wave, context| {
            for index in 0..out.len {
                each_lane(wave.paths.active, |lane| {
                    let (first, second) =
                        function(wave.columns.get(x.at(index), lane), wave.columns.get(y.at(index), lane));
                    wave.columns.set(out.at(index), lane, first);
                    wave.columns.set(transfer.slot.at(index), lane, second);
                });
                for result in [out, transfer.slot] {
                    wave.columns.spread(wave.paths.active, result.at(index), &[x.at(index), y.at(index)], Spread::Any);
                }
            }
            check_before_storing(float.as_ref(), wave, context)?;
            transfer.store(wave, context)
        })
    }

    /// The transfer of `slot`, and a function that works out its addresses.
    fn vector_place(
        &mut self,
        value: &Operand,
        slot: Slot,
        [index, pointer]: [u32; 2],
        packing: Packing,
    ) -> Option<(Transfer, impl Fn(&mut WaveState) + use<>)> {
        let size = if packing == Packing::Plain { value.ty.element().size } else { 2 };
        let aligned = packing == Packing::AlignedHalves;
        let len = value.ty.shape()?.len as u64;
        let stride = size * if aligned { len.next_power_of_two() } else { len };
        let inputs = [self.column(pointer)?, self.column(index)?];
        let address = move |[pointer, index]: [u64; 2]| pointer.wrapping_add(index.wrapping_mul(stride));
        let alignment = if aligned { stride } else { size };
        let transfer = Transfer { pointer: Col::SOURCE, fields: row(slot.len, size), slot, alignment };
        Some((transfer, move |wave: &mut WaveState| wave.columns.map(wave.paths.active, Col::SOURCE, inputs, address)))
    }

    fn vector_load(&mut self, out: &Operand, operands: &[u32], packing: Packing) -> Option<Action> {
        let (transfer, aim) = self.vector_place(out, out.slot, *operands.first_chunk()?, packing)?;
        let widen = library::conversion(Op::FConvert, Scalar::F16, out.ty.scalar()?, None, false);
        let widen = if packing == Packing::Plain { None } else { Some(widen?) };
        action(move |wave, context| {
            aim(wave);
            transfer.load(wave, context)?;
            if let Some(widen) = widen {
                transfer
                    .slot
                    .iter()
                    .for_each(|out| wave.columns.map_each(wave.paths.active, out, [out], |[half]| widen(half)));
            }
            Ok(())
        })
    }

    fn vector_store(&mut self, operands: &[u32], packing: Packing) -> Option<Action> {
        let &[value, index, pointer, ref mode @ ..] = operands else { return None };
        let value = self.operand(value)?;
        let rounding = mode.first().and_then(|&mode| Rounding::from_mode(mode));
        let (narrow, slot) = match packing {
            Packing::Plain => (None, value.slot),
            _ => (
                Some(library::conversion(Op::FConvert, value.ty.scalar()?, Scalar::F16, rounding, false)?),
                self.fresh(value.slot.len),
            ),
        };
        let (transfer, aim) = self.vector_place(&value, slot, [index, pointer], packing)?;
        let float = narrow.and_then(|_| FloatOperation::narrowing_to_half(slot, &value));
        action(move |wave, context| {
            if let Some(narrow) = narrow {
                for (half, input) in slot.iter().zip(value.slot.iter()) {
                    wave.columns.map_each(wave.paths.active, half, [input], |[value]| narrow(value));
                }
            }
            check_before_storing(float.as_ref(), wave, context)?;
            aim(wave);
            transfer.store(wave, context)
        })
    }

    fn printf(&mut self, out: &Operand, operands: &[u32]) -> Option<Action> {
        let (&format, rest) = operands.split_first()?;
        let (format, out, failed) = (self.column(format)?, out.slot, low_bits(out.ty.bits()));
        let inputs = self.operands(rest)?.into_iter().map(|input| Some((input.ty.scalar()?, input.slot)));
        let inputs: Vec<_> = inputs.collect::<Option<_>>()?;
        action(move |wave, context| {
            let (lanes, mut text) = (wave.paths.active, Vec::new());
            for lane in lanes.iter() {
                let fault = |description| Fault::new(LaneMask::only(lane), description);
                let value = |column| wave.columns.get(column, lane.index());
                let argument = |&(scalar, slot): &(Scalar, Slot)| PrintArgument {
                    scalar,
                    components: slot.iter().map(value).collect(),
                };
                let arguments: Vec<_> = inputs.iter().map(argument).collect();
                let mut string = |address| context.bus.string(wave, lane.index(), address, MAX_PRINT_BYTES + 1);
                let format = string(value(format)).ok_or_else(|| fault("printf: the format is not a string".into()))?;
                text.extend(
                    library::printf(&format, &arguments, &mut string).map_err(|error| fault(error.to_string()))?,
                );
            }
            context.fuel -= PRINT_FUEL * lanes.count() as i64;
            let status = if context.output.print(context.group, &text) { 0 } else { failed };
            out.iter().for_each(|out| wave.columns.fill(lanes, out, status));
            Ok(())
        })
    }
}

/// Other instructions are checked for NaNs once they have run, which for one that stores would be too late.
fn check_before_storing(
    float: Option<&FloatOperation>,
    wave: &WaveState,
    context: &mut Context<'_>,
) -> Result<(), Fault> {
    float.filter(|_| context.checks_nan()).map_or(Ok(()), |float| float.check(wave, context))
}

/// Scalars that follow each other with no gaps.
fn row(len: u32, size: u64) -> Arc<[Field]> {
    (0..u64::from(len)).map(|index| Field { offset: index * size, size: size as u8 }).collect()
}
