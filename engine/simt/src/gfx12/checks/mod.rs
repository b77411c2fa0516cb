//! What the checks look at before each instruction of machine code. None of it runs unless one of them is on.

mod idioms;
mod nan;
mod shadow;
mod unwritten;

use std::sync::atomic::Ordering;

use lanescope_target::LaneMask;

pub use self::idioms::{Idioms, Routine};
pub use self::nan::LibraryCall;
pub use self::shadow::Shadow;
use super::instruction::{Encoding, Instruction};
use super::opcodes::{Control, Effect};
use super::state::Registers;
use super::text::Text;
use crate::checks::Races;
use crate::wave::{Context, Fault, WaveState};

/// What it needs during one turn of a wave.
#[derive(Default)]
pub struct Checker {
    twins: Option<Box<[Registers; 2]>>,
}

impl Checker {
    /// Changes nothing if it refuses the instruction.
    pub fn check(
        &mut self,
        text: &Text,
        op: u32,
        registers: &mut Registers,
        wave: &mut WaveState,
        context: &mut Context<'_>,
    ) -> Result<(), Fault> {
        let instruction = &text.instructions[op as usize];
        if context.checks_nan()
            && let Some(idioms) = text.idioms()
        {
            nan::check(text, idioms, op, registers, wave, context)?;
        }
        if let Some(mut shadow) = registers.shadow.take() {
            let verdict = unwritten::follow(instruction, registers, &mut shadow, &mut self.twins, |lanes| {
                context.bus.distrust(wave, lanes, 0, "decides a branch")
            });
            registers.shadow = Some(shadow);
            verdict?;
        }
        if let Some(races) = context.bus.observer.races() {
            match instruction.opcode.effect {
                Effect::Control(Control::Fence(ordering)) => {
                    races.order.fence(LaneMask(registers.live.into()), ordering)
                }
                Effect::Transfer(_) if registers.is_whole_group => races.order.wave_barrier(),
                _ => {}
            }
        }
        Ok(())
    }
}

/// An atomic instruction has no order of its own. It releases by coming after a wait for the wave's stores, which
/// is left out if there are none, and it acquires by a fence after it. Within one unit it needs neither.
pub fn ordering(instruction: &Instruction, races: Option<&Races>) -> Ordering {
    match races {
        _ if instruction.encoding == Encoding::Shared || !instruction.has_wide_scope() => Ordering::SeqCst,
        Some(races) if races.order.has_unfenced_writes() => Ordering::Relaxed,
        _ => Ordering::Release,
    }
}
