//! Keeps the driver from running the instruction under a breakpoint twice.
//!
//! A warp that runs a breakpoint ends up on the next instruction, so at each stop the driver puts back every running
//! warp that it finds there. That includes one that it has just stepped off the breakpoint, if another warp stopped the
//! GPU before this one had its turn. Most instructions do no harm the second time. Before the others, warps are moved
//! two instructions on, with that breakpoint out. Warps that are held are never put back.
//!
//! It also includes a warp that has jumped there, which nothing can prevent or undo.

use std::collections::BTreeSet;

use lanescope_target::{Event, Pc, Result, Wave, WaveId};

use super::session::Session;
use crate::sass::{self, Flow, Sass};
use crate::warp::{Resident, WIDTH};

/// With no more warps than this on a multiprocessor, none was put back in 85,000 steps off a breakpoint. With 64, one
/// in fifteen was.
const MOST_WITH_A_TURN: usize = 16;
const SLOW: &str = "Going on from here takes 50 ms for each crowded multiprocessor. The NVIDIA driver could run the \
                    instruction under the breakpoint twice, so the debugger moves the warps past it first.";
const AT_RISK: &str = "The program's results may be wrong from here on.";

#[derive(Default)]
pub struct Rewinds {
    has_told_of_delay: bool,
    /// Since the GPU last ran freely.
    given_up: BTreeSet<Pc>,
    warned_of: BTreeSet<Pc>,
    /// Where the user has been told of a warp that was put back.
    seen: BTreeSet<Pc>,
    /// The breakpoints for which a way around has been looked for.
    searched: BTreeSet<Pc>,
}

impl Rewinds {
    pub fn note_free_run(&mut self) {
        self.given_up.clear();
    }
}

impl Session {
    /// To be called before the GPU runs freely, until it returns false. Each call deals with one multiprocessor.
    pub fn move_some_clear(&mut self) -> Result<bool> {
        let Some((breakpoint, waves)) = self.endangered() else { return Ok(false) };
        let next = sass::next(breakpoint);
        let is_straight = [breakpoint, next].iter().all(|&pc| self.state.flow_at(pc) == Flow::Next);
        let before = self.places_of(&waves);
        if is_straight && !self.armed.contains_key(&next) {
            if !std::mem::replace(&mut self.rewinds.has_told_of_delay, true) {
                self.events.send(Event::Notice(SLOW.into()));
            }
            self.move_clear(breakpoint, &waves)?;
        }
        let is_stuck = self.places_of(&waves) == before;
        self.rewinds.given_up.extend(is_stuck.then_some(breakpoint));
        if is_stuck && self.rewinds.warned_of.insert(breakpoint) {
            self.events.send(Event::Notice(format!(
                "{AT_RISK} On a crowded GPU the NVIDIA driver can run the instruction under the breakpoint at \
                 {breakpoint} twice, and here a branch, a wait or another breakpoint keeps the debugger from \
                 preventing it. A breakpoint on another line avoids this."
            )));
        }
        Ok(true)
    }

    fn places_of(&self, waves: &[WaveId]) -> Vec<[Pc; WIDTH]> {
        waves.iter().filter_map(|id| Some(self.state.warps.get(id)?.warp.pcs)).collect()
    }

    fn move_clear(&mut self, breakpoint: Pc, waves: &[WaveId]) -> Result<()> {
        if let Some(device) = self.armed.remove(&breakpoint) {
            let lifted = self.api().set_breakpoint(device, breakpoint, false);
            lifted.map_err(|status| status.error("lift the breakpoint"))?;
        }
        let moved = self.run_until(waves, sass::next(sass::next(breakpoint)));
        self.arm()?;
        self.find_arrivals();
        moved
    }

    /// A breakpoint that needs care, and the warps on it and just behind it in one crowded multiprocessor.
    fn endangered(&self) -> Option<(Pc, Vec<WaveId>)> {
        let needs_care = |pc: &Pc| self.is_fragile(*pc) && !self.rewinds.given_up.contains(pc);
        let mut fragile = self.armed.keys().copied().filter(needs_care).peekable();
        let places = fragile.peek().map(|_| self.places())?;
        let of_breakpoint = |breakpoint| {
            let is_behind = |resident: &Resident| resident.warp.pc() == sass::next(breakpoint);
            let is_on = |resident: &Resident| resident.warp.pc() == breakpoint;
            let is_free = |resident: &&&Resident| !self.state.waits_at_barrier(resident);
            let is_at_risk =
                |resident: &&Resident| is_behind(resident) || (is_on(resident) && resident.has_stopped_itself());
            let mut crowded = places.values().filter(|warps| warps.len() > MOST_WITH_A_TURN);
            let warps = crowded.find(|warps| warps.iter().filter(is_free).any(is_at_risk))?;
            // Those that have only got there go too, which saves a stop.
            let movers = warps.iter().filter(is_free).filter(|resident| is_on(resident) || is_behind(resident));
            Some((breakpoint, movers.map(|resident| resident.id).collect()))
        };
        fragile.find_map(of_breakpoint)
    }

    fn is_fragile(&self, pc: Pc) -> bool {
        !self.state.code.instruction(pc).is_some_and(Sass::is_idempotent)
    }

    /// To be called after a free run. A warp that has not stopped by itself may have been put back after a jump.
    pub fn note_strays(&mut self) {
        for (&pc, &device) in &self.armed {
            let is_doubtful = |resident: &Resident| resident.warp.pc() == pc && !resident.has_stopped_itself();
            if !self.state.warps.values().any(is_doubtful) || !self.rewinds.searched.insert(pc) {
                continue;
            }
            let info = self.state.devices.iter().find(|info| info.id.0 == device);
            let generation =
                info.and_then(|info| info.architecture.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok());
            let code = self.state.code.function_at(pc).zip(generation);
            if code.is_some_and(|(function, generation)| function.has_way_around(pc, generation)) {
                self.events.send(Event::Notice(format!(
                    "{AT_RISK} A jump leads to the instruction after the breakpoint at {pc}. The NVIDIA driver puts a \
                     warp that it catches there on the breakpoint, so one that is shown on this line may not belong \
                     here. A breakpoint on a line with more code avoids this."
                )));
            }
        }
    }

    /// For a warp that is again on a breakpoint that it cannot come to twice.
    pub fn note_rewound(&mut self, wave: &Wave) {
        if let Some(at) = wave.placement.as_ref().filter(|_| self.is_fragile(wave.pc))
            && self.rewinds.seen.insert(wave.pc)
        {
            self.events.send(Event::Notice(format!(
                "{AT_RISK} Warp {} of block {} is back on the instruction at {}, and the NVIDIA driver seems to run it \
                 twice.",
                at.index, at.group, wave.pc
            )));
        }
    }
}
