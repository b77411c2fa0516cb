//! Turns a warp's exception into a finding.

mod culprit;

use std::sync::Arc;

use lanescope_target::{Cause, Finding, FindingKind, LaneMask, Pc};

use crate::sass;
use crate::state::{Source, State};
use crate::warp::{Exception, Resident};

const MISALIGNED: u32 = 6;
const ASSERT: u32 = 12;

/// The driver's name for an exception, and its meaning.
fn names(code: u32) -> (&'static str, &'static str) {
    match code {
        4 | 25..=28 => ("Warp Illegal Instruction", "an illegal instruction"),
        5 => ("Warp Out-of-range Address", "an access outside shared or local memory"),
        MISALIGNED => ("Warp Misaligned Address", "a misaligned access"),
        7 => ("Warp Invalid Address Space", "an access to a kind of memory that the instruction cannot reach"),
        8 | 23 | 24 => ("Warp Invalid PC", "a jump to an invalid address"),
        2 | 9 | 33 | 35 => ("Stack Overflow", "a stack overflow"),
        1 | 10 => ("Device Illegal Address", "an access to an illegal address"),
        ASSERT => ("Warp Assert", "a failed assert"),
        14 | 30 => ("Warp Illegal Address", "an access to an illegal address"),
        17 => ("Cluster Out-of-range Address", "an access outside the cluster's shared memory"),
        18 | 34 => ("Cluster Target Block Not Present", "an access to a block of the cluster that is not resident"),
        19 => ("Warp Stack Canary", "an overwritten stack canary"),
        20 | 21 => ("Warp Tensor Memory Error", "a misuse of tensor memory"),
        29 => ("Warp Invalid Constant Address", "an access outside constant memory"),
        31 => ("Warp Barrier Arrival Error", "more arrivals at a barrier than it expects"),
        _ => ("Unknown Exception", "an exception that this version has no name for"),
    }
}

fn fault(error_name: &str, description: String, lanes: LaneMask, pc: Pc) -> Cause {
    Cause::Finding(Arc::new(Finding::new(FindingKind::Fault, error_name, description, lanes, pc)))
}

pub fn explain<S: Source>(state: &State<S>, resident: &Resident, exception: Exception) -> Cause {
    let (name, meaning) = names(exception.code);
    if exception.code == ASSERT {
        return fault(name, meaning.into(), resident.warp.active, assert_site(state, resident));
    }
    let verdict = match exception.pc {
        Some(pc) => culprit::find(state, resident, pc, exception.code == MISALIGNED),
        None => Err("the GPU did not record the instruction".into()),
    };
    let (lanes, description) = match verdict {
        Ok((lanes, access)) => (lanes, format!("{meaning}: {access}")),
        Err(why) => (LaneMask::NONE, format!("{meaning}. The guilty thread cannot be told: {why}")),
    };
    fault(name, description, lanes, exception.pc.unwrap_or(resident.warp.pc()))
}

/// For a warp that has just run a trap instruction of the program's own.
pub fn trapped(resident: &Resident) -> Cause {
    let description = "a trap instruction, as from __trap() or unreachable code".into();
    fault("Trap", description, resident.warp.active, sass::previous(resident.warp.pc()))
}

/// For an exception that only its multiprocessor remembers.
pub fn without_warp<S>(state: &State<S>, exception: Exception) -> String {
    let (name, meaning) = names(exception.code);
    let place = exception.pc.map(|pc| match state.code.function_at(pc) {
        Some(function) => format!(" at {pc} in {}", function.name),
        None => format!(" at {pc}"),
    });
    format!(
        "{name}: {meaning}{}. The warp had exited before the GPU noticed, so the guilty thread cannot be told. \
         A build with -G keeps it resident.",
        place.unwrap_or_default()
    )
}

/// The call in the program's own code, above the helpers that print the message.
fn assert_site<S: Source>(state: &State<S>, resident: &Resident) -> Pc {
    let is_own = |pc: &Pc| {
        let helper = |name: &str| ["__assert", "__cuda_syscall"].iter().any(|part| name.contains(part));
        state.code.function_at(*pc).is_some_and(|function| !helper(&function.name))
    };
    let stack = state.stacks(resident).into_iter().next().map(|stack| stack.pcs).unwrap_or_default();
    stack.into_iter().map(sass::previous).find(is_own).unwrap_or(resident.warp.pc())
}
