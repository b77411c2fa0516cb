//! Finds the operation that first makes a NaN or an infinity.

use lanescope_target::{LaneMask, Pc};

use super::idioms::{Expansion, Function, Idioms, Role};
use crate::checks::nan::{describe, exponent_mask, is_nan, spell};
use crate::gfx12::alu;
use crate::gfx12::instruction::{Encoding, Instruction};
use crate::gfx12::maths::joined;
use crate::gfx12::opcodes::{Control, Effect, Shape};
use crate::gfx12::state::Registers;
use crate::gfx12::text::Text;
use crate::gfx12::value::{LANES, Row, Rows, Type};
use crate::wave::{Context, Fault, WaveState};

/// A float in each lane.
#[derive(Clone, Copy)]
struct Floats(Type, [Row; 2]);

impl Floats {
    /// The `index`-th argument of a call, or with 0 its result.
    fn passed(registers: &Registers, kind: Type, index: usize) -> Self {
        let first = index * usize::from(kind.registers());
        Self(kind, [first, first + 1].map(|index| registers.vector.get(index).copied().unwrap_or_default()))
    }

    fn width(&self) -> u32 {
        if self.0.is_narrow() { 16 } else { 32 * u32::from(self.0.registers()) }
    }

    fn bits(&self, lane: usize) -> u64 {
        joined(self.1[1][lane], self.1[0][lane])
    }

    fn get(&self, lane: usize) -> f64 {
        if self.0.is_wide() { f64::from_bits(self.bits(lane)) } else { f32::from_bits(self.1[0][lane]).into() }
    }

    fn not_finite(&self) -> u32 {
        let mask = exponent_mask(self.width());
        (0..LANES).fold(0, |lanes, lane| lanes | u32::from(self.bits(lane) & mask == mask) << lane)
    }

    fn nans(&self) -> u32 {
        (0..LANES).fold(0, |lanes, lane| lanes | u32::from(is_nan(self.bits(lane), self.width())) << lane)
    }

    fn spell(&self, lane: usize) -> String {
        spell(self.bits(lane), self.width())
    }
}

/// One that is under way. It is judged when it has returned.
#[derive(Clone)]
pub struct LibraryCall {
    function: Function,
    returns_to: u32,
    operands: Vec<Floats>,
}

struct Judge<'a, 'b> {
    lanes: u32,
    /// Whether a NaN from an infinity counts too.
    heeds_infinities: bool,
    wave: &'a WaveState,
    context: &'a mut Context<'b>,
}

pub fn check(
    text: &Text,
    idioms: &Idioms,
    op: u32,
    registers: &mut Registers,
    wave: &WaveState,
    context: &mut Context<'_>,
) -> Result<(), Fault> {
    let instruction = &text.instructions[op as usize];
    let mut judge = Judge { lanes: registers.active, heeds_infinities: true, wave, context };
    if let Some(LibraryCall { function, operands, .. }) =
        registers.library_call.as_deref().filter(|call| call.returns_to == op)
    {
        judge.operation(function.name, operands, Floats::passed(registers, function.kind, 0))?;
        registers.library_call = None;
    }
    match (idioms.roles[op as usize], instruction.opcode.effect) {
        (Role::Operation { is_alone }, _) => {
            Judge { heeds_infinities: is_alone, ..judge }.instruction(instruction, registers)
        }
        (Role::Opens(expansion), _) => judge.expansion(expansion, instruction, registers),
        (_, Effect::Control(Control::SwapPc)) if !idioms.is_in_library[op as usize] => {
            let target = text.op_at(Pc(registers.read(instruction.sources[0], Type::B64, instruction.literal)));
            if let Some(Role::Entry(function)) = target.map(|target| idioms.roles[target]) {
                let operands = (0..function.operands).map(|index| Floats::passed(registers, function.kind, index));
                let call = LibraryCall { function, returns_to: op + 1, operands: operands.collect() };
                registers.library_call = Some(Box::new(call));
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The sources and the result that an instruction is about to have, and those of its upper half if it is packed.
fn preview(instruction: &Instruction, registers: &Registers) -> [Rows; 2] {
    let mut rows = <[Rows; 2]>::default();
    match instruction.opcode.effect {
        Effect::Vector(compute) => _ = alu::evaluate(registers, instruction, compute, &mut rows),
        Effect::Scalar(compute) => {
            let (sources, everywhere) = (alu::scalar_sources(registers, instruction), |bits: u64| {
                [[bits as u32; LANES], [(bits >> 32) as u32; LANES]]
            });
            rows[0].sources.iter_mut().zip(sources).for_each(|(rows, bits)| *rows = everywhere(bits));
            rows[0].result = everywhere(compute(&sources).0);
        }
        _ => {}
    }
    rows
}

impl Judge<'_, '_> {
    fn operation(&mut self, name: &str, operands: &[Floats], result: Floats) -> Result<(), Fault> {
        let lanes =
            operands.iter().fold(self.lanes & result.not_finite(), |lanes, operand| lanes & !operand.not_finite());
        let nans = if self.heeds_infinities { self.lanes & result.nans() } else { 0 };
        let lanes = lanes | operands.iter().fold(nans, |lanes, operand| lanes & !operand.nans());
        let (lanes, lane) = (LaneMask(lanes.into()), lanes.trailing_zeros() as usize);
        if lanes.is_empty() {
            return Ok(());
        }
        self.context.made_nan(self.wave, lanes, || {
            let mut operands: Vec<_> = operands.iter().map(|operand| operand.spell(lane)).collect();
            // These also take an integer.
            operands.extend(matches!(name, "ldexp" | "scalbn" | "pown" | "rootn").then(|| "...".into()));
            describe(name, &operands, &result.spell(lane))
        })
    }

    fn instruction(&mut self, instruction: &Instruction, registers: &Registers) -> Result<(), Fault> {
        let (opcode, halves) = (instruction.opcode, preview(instruction, registers));
        let is_packed = instruction.encoding == Encoding::Packed && opcode.shape == Shape::Plain;
        for rows in &halves[..1 + usize::from(is_packed)] {
            let result = Floats(opcode.result, rows.result);
            if result.not_finite() & self.lanes == 0 {
                continue;
            }
            let sources = opcode.sources.iter().zip(rows.sources).filter(|(kind, _)| kind.is_float());
            let mut operands: Vec<_> = sources.map(|(&kind, rows)| Floats(kind, rows)).collect();
            if opcode.shape == Shape::Dot {
                let halves =
                    |&[row, _]: &[Row; 2]| [0, 16].map(|shift| Floats(Type::F16, [row.map(|it| it >> shift); 2]));
                operands.splice(0..0, rows.sources[..2].iter().flat_map(halves));
            }
            let word = opcode.name.split('_').nth(1 + usize::from(is_packed)).unwrap_or_default();
            let word =
                if opcode.shape == Shape::ToScalar { opcode.name.split('_').nth(2).unwrap_or(word) } else { word };
            if let "div" | "subrev" = word {
                operands = operands.into_iter().rev().take(2).collect();
            }
            let name = match word {
                "add" => "+",
                "sub" | "subrev" => "-",
                "mul" => "*",
                "div" => "/",
                "cvt" => "converting",
                "fmac" | "fmamk" | "fmaak" => "fma",
                "exp" => "exp2",
                "log" => "log2",
                "rsq" => "rsqrt",
                other => other,
            };
            self.operation(name, &operands, result)?;
        }
        Ok(())
    }

    fn expansion(&mut self, expansion: Expansion, test: &Instruction, registers: &Registers) -> Result<(), Fault> {
        let ([rows, _], kind) = (preview(test, registers), test.opcode.sources[0]);
        let (argument, limit) = (Floats(kind, rows.sources[0]), Floats(kind, rows.sources[1]).get(0));
        let (name, extreme): (_, fn(f64, f64) -> f64) = match expansion {
            Expansion::Root => ("sqrt", |value, _| value.sqrt()),
            Expansion::Logarithm => ("log", |value, _| value.ln()),
            Expansion::PowerOfTwo => ("exp2", |value, _| f64::from(value.exp2() as f32)),
            Expansion::Power => {
                let name = if limit < f64::from(f32::MAX_10_EXP + 1) { "exp10" } else { "exp" };
                (name, |value, limit| if value > limit { f64::INFINITY } else { 0.0 })
            }
        };
        let results: [u64; LANES] = std::array::from_fn(|lane| extreme(argument.get(lane), limit).to_bits());
        let result = Floats(Type::F64, [results.map(|bits| bits as u32), results.map(|bits| (bits >> 32) as u32)]);
        self.operation(name, &[argument], result)
    }
}
