//! Finds the instruction that first makes a NaN or an infinity.

use lanescope_target::LaneMask;

use super::Operand;
use crate::columns::{Slot, low_bits};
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

fn exponent_mask(bits: u32) -> u64 {
    let fraction = match bits {
        16 => half::f16::MANTISSA_DIGITS,
        32 => f32::MANTISSA_DIGITS,
        _ => f64::MANTISSA_DIGITS,
    } - 1;
    low_bits(bits - 1) & !low_bits(fraction)
}

fn spell(value: u64, bits: u32) -> String {
    match bits {
        16 => format!("{:?}", half::f16::from_bits(value as u16)),
        32 => format!("{:?}", f32::from_bits(value as u32)),
        _ => format!("{:?}", f64::from_bits(value)),
    }
}

impl FloatOperation {
    pub(super) fn new(name: impl FnOnce() -> String, out: &Operand, inputs: &[Operand]) -> Option<Self> {
        let out = (out.slot, float_bits(&out.ty)?);
        let inputs: Vec<_> = inputs.iter().filter_map(|input| Some((input.slot, float_bits(&input.ty)?))).collect();
        (!inputs.is_empty()).then(|| Self { name: name(), out, inputs })
    }

    /// The instruction has run, which has changed nothing but its result.
    pub fn check(&self, wave: &WaveState, context: &mut Context<'_>) -> Result<(), Fault> {
        let not_finite = |lanes: LaneMask, (slot, bits): (Slot, u32)| {
            let mask = exponent_mask(bits);
            slot.iter().fold(LaneMask::NONE, |all, column| {
                all | wave.columns.select(lanes, column, |value| value & mask == mask)
            })
        };
        let mut lanes = not_finite(wave.paths.active, self.out);
        for &input in &self.inputs {
            if !lanes.is_empty() {
                lanes -= not_finite(lanes, input);
            }
        }
        let Some(lane) = lanes.lowest() else { return Ok(()) };
        context.made_nan(wave, lanes, || {
            let value = |(slot, bits): (Slot, u32)| {
                let components: Vec<_> =
                    slot.iter().map(|column| spell(wave.columns.get(column, lane.index()), bits)).collect();
                if slot.len == 1 { components.concat() } else { format!("({})", components.join(", ")) }
            };
            let operands: Vec<_> = self.inputs.iter().map(|&input| value(input)).collect();
            let expression = match self.name.as_str() {
                "FAdd" => operands.join(" + "),
                "FSub" => operands.join(" - "),
                "FMul" | "VectorTimesScalar" => operands.join(" * "),
                "FDiv" => operands.join(" / "),
                "FConvert" => format!("converting {}", operands.concat()),
                name => format!("{name}({})", operands.join(", ")),
            };
            format!("{expression} gives {}, from finite operands", value(self.out))
        })
    }
}
