//! One wave's turn.

use std::panic::{AssertUnwindSafe, catch_unwind};

use lanescope_target::MAX_LANES;

use crate::group::Group;
use crate::isa::Kernel;
use crate::launch::Plan;
use crate::memory::{Bus, GlobalCache};
use crate::observer::{Member, Observer, Owner};
use crate::output::Output;
use crate::schedule::{Seat, Turn};
use crate::wave::{Context, Fault, Pause, WaveState};

impl Group {
    /// Runs a wave that has active lanes, for about `fuel` instructions at most.
    #[expect(clippy::too_many_arguments, reason = "they are the parts of a schedule, borrowed apart")]
    pub fn take_turn(
        &mut self,
        plan: &Plan,
        seat: Seat,
        fuel: i64,
        traps: &[bool],
        global: &mut GlobalCache,
        observer: &mut Observer,
        output: &mut Output,
    ) -> Turn {
        let member = Member { group: self.number, wave: seat.wave };
        self.track_unwritten(observer.checks.unwritten, false);
        (observer.running, observer.hits) = (member, None);
        observer.races().into_iter().for_each(|races| races.switch_to(member.group, member.wave));
        let is_watched = observer
            .watches
            .iter()
            .any(|watched| matches!(watched.spot.owner, Owner::Lane(owner, _) if owner == member));
        let (wave, code) = (&mut self.waves[seat.wave], &*plan.code);
        let bus = Bus {
            global,
            local: &mut self.local,
            unwritten: &mut self.unwritten,
            locals: &plan.locals,
            privates: &code.layout().privates,
            is_observed: observer.is_alert(),
            observer,
        };
        let (mut context, last_step) = (Context { bus, output, group: self.number, fuel }, wave.steps + fuel);
        // Modules are not validated, so one whose types are at odds with its instructions must end here.
        let pause = catch_unwind(AssertUnwindSafe(|| {
            let (state, context) = (&mut wave.state, &mut context);
            let pause = if is_watched {
                run_stepwise(code, state, context, traps, last_step)
            } else {
                code.run(state, context, traps)
            };
            match pause {
                Pause::Fault(fault) if fault.is_watched() => {
                    context.bus.observer.hits = Some(Vec::new());
                    run_one(code, state, context, traps)
                }
                pause => pause,
            }
        }));
        wave.steps += fuel - context.fuel;
        let fault = match pause {
            Ok(Pause::Fault(fault)) => fault,
            Ok(Pause::Trap) => return Turn::Trap(seat),
            Ok(_) => return if observer.hits.is_some() { Turn::Trap(seat) } else { Turn::Taken },
            Err(_) => {
                wave.state.paths.op = wave.state.paths.op.saturating_sub(1);
                Fault::new(wave.state.paths.active, "illegal instruction: its operands do not fit it".into())
            }
        };
        observer.hits = None;
        Turn::Failed(seat, self.failure(plan, seat.wave, fault))
    }
}

/// For a wave whose private memory is watched, since some accesses to that do not pass the bus, and a return may end
/// the watch. The wave will have taken `last_step` steps when its fuel is gone.
fn run_stepwise(
    code: &dyn Kernel,
    wave: &mut WaveState,
    context: &mut Context<'_>,
    traps: &[bool],
    last_step: i64,
) -> Pause {
    loop {
        if context.fuel <= 0 || (traps[wave.paths.op as usize] && !wave.judged) {
            return code.run(wave, context, traps);
        }
        let pause = run_one(code, wave, context, traps);
        let Observer { watches, running, .. } = &mut *context.bus.observer;
        let tenures = watches.iter_mut().filter_map(|watched| watched.tenure.as_mut());
        for tenure in tenures.filter(|tenure| tenure.member == *running) {
            tenure.follow(&wave.paths, last_step - context.fuel);
        }
        if !matches!(pause, Pause::OutOfFuel) {
            return pause;
        }
    }
}

fn run_one(code: &dyn Kernel, wave: &mut WaveState, context: &mut Context<'_>, traps: &[bool]) -> Pause {
    if let Some((address, access)) = code.direct_access(wave.paths.op) {
        wave.paths.op += 1;
        let verdict = context.bus.watch(wave, wave.paths.active, &[address; MAX_LANES], access);
        wave.paths.op -= 1;
        if let Err(fault) = verdict {
            return Pause::Fault(fault);
        }
    }
    let rest = std::mem::replace(&mut context.fuel, 1) - 1;
    let pause = code.run(wave, context, traps);
    context.fuel += rest;
    pause
}
