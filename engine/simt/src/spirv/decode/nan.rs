//! Finds the instruction that first makes a NaN or an infinity.

use lanescope_target::LaneMask;

use super::Operand;
use crate::checks::nan::{describe, exponent_mask, is_nan, spell};
use crate::columns::Slot;
use crate::spirv::types::{Kind, Type};
use crate::wave::{Context, Fault, WaveState};

/// An instruction that computes a floating-point result from such operands.
pub struct FloatOperation {
    name: String,
    /// Each with the width of its components.
    out: (Slot, u32),
    inputs: Vec<(Slot, u32)>,
}

fn float_bits(ty: &Type) -> Option<u32> {
    if let Kind::Float(bits) = ty.element().kind { Some(bits) } else { None }
}

impl FloatOperation {
    pub(super) fn new(name: impl FnOnce() -> String, out: &Operand, inputs: &[Operand]) -> Option<Self> {
        let out = (out.slot, float_bits(&out.ty)?);
        let inputs: Vec<_> = inputs.iter().filter_map(|input| Some((input.slot, float_bits(&input.ty)?))).collect();
        (!inputs.is_empty()).then(|| Self { name: name(), out, inputs })
    }

    pub(super) fn narrowing_to_half(out: Slot, input: &Operand) -> Option<Self> {
        Some(Self { name: "FConvert".into(), out: (out, 16), inputs: vec![(input.slot, float_bits(&input.ty)?)] })
    }

    /// The instruction has run, which has changed nothing but its result.
    pub fn check(&self, wave: &WaveState, context: &mut Context<'_>) -> Result<(), Fault> {
        let not_finite = |lanes: LaneMask, (slot, bits): (Slot, u32)| {
            let mask = exponent_mask(bits);
            slot.iter().fold(LaneMask::NONE, |all, column| {
                all | wave.columns.select(lanes, column, |value| value & mask == mask)
            })
        };
        let odd = not_finite(wave.paths.active, self.out);
        if odd.is_empty() {
            return Ok(());
        }
        let nans = |lanes: LaneMask, (slot, bits): (Slot, u32)| {
            let each = slot.iter().map(|column| wave.columns.select(lanes, column, |value| is_nan(value, bits)));
            each.fold(LaneMask::NONE, |all, lanes| all | lanes)
        };
        let lanes = self.inputs.iter().fold(odd, |lanes, &input| lanes - not_finite(lanes, input))
            | self.inputs.iter().fold(nans(odd, self.out), |lanes, &input| lanes - nans(lanes, input));
        let Some(lane) = lanes.lowest() else { return Ok(()) };
        context.made_nan(wave, lanes, || {
            let value = |(slot, bits): (Slot, u32)| {
                let components: Vec<_> =
                    slot.iter().map(|column| spell(wave.columns.get(column, lane.index()), bits)).collect();
                if slot.len == 1 { components.concat() } else { format!("({})", components.join(", ")) }
            };
            let operands: Vec<_> = self.inputs.iter().map(|&input| value(input)).collect();
            let operation = match self.name.as_str() {
                "FAdd" => "+",
                "FSub" => "-",
                "FMul" | "VectorTimesScalar" => "*",
                "FDiv" => "/",
                "FConvert" => "converting",
                name => name,
            };
            describe(operation, &operands, &value(self.out))
        })
    }
}
