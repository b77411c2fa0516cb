//! What one instruction does to a wave, whatever its instruction set.

use crate::columns::Col;
use crate::paths::Target;
use crate::wave::{Context, Fault, WaveState};

type Closure = Box<dyn Fn(&mut WaveState, &mut Context<'_>) -> Result<(), Fault> + Send + Sync>;

/// It runs for the active lanes, with the wave already pointing at the next instruction.
///
/// Most of an unoptimised kernel only jumps, or moves values to and from its variables. That is done in place, because a call
/// through a pointer costs as much again.
pub enum Action {
    /// Goes to this instruction, or with none to the next.
    Pass(Option<Target>),
    Move(Move),
    Run(Closure),
}

impl Action {
    pub const IDLE: Self = Self::Pass(None);
}

/// Copies some of a column's bits to the low end of another.
#[derive(Clone, Copy)]
pub struct Move {
    pub to: Col,
    pub from: Col,
    pub shift: u32,
    pub mask: u64,
    /// The private variable that `to` is part of.
    pub variable: Option<u32>,
}

impl Move {
    pub fn whole(to: Col, from: Col) -> Self {
        Self { to, from, shift: 0, mask: u64::MAX, variable: None }
    }

    #[inline(always)]
    pub fn apply(&self, wave: &mut WaveState) {
        let (&Self { to, from, shift, mask, variable }, lanes) = (self, wave.paths.active);
        wave.columns.map_values(lanes, to, [from], |[word]| word >> shift & mask);
        if let Some(doubts) = wave.columns.doubts_mut() {
            doubts.copy(lanes, to, from, shift as usize / 8, mask.trailing_ones().div_ceil(8) as usize);
        }
        if let Some(number) = variable {
            wave.written[number as usize] |= lanes;
        }
    }
}
