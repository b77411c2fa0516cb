use std::path::Path;

use lanescope_symbols::LineSpan;
use lanescope_target::{ModuleId, Pc};

use super::position::Level;
use super::*;
use crate::Code::{Bare, Runtime, User};

const RETURN: Pc = Pc(900);
const DONE: Answer = Answer::Done { hidden: 0 };

/// Each level is a function's number, its line or 0, and its kind.
fn at(depth: u64, levels: &[(u64, u32, Code)]) -> Position {
    let level = |&(function, line, code): &(u64, u32, Code)| Level {
        instance: Some((ModuleId(1), function)),
        line: (line > 0).then(|| (Path::new("a.c").into(), line)),
        code,
    };
    Position {
        depth,
        levels: levels.iter().map(level).collect(),
        span: Some(LineSpan { range: Pc(10)..Pc(20), starts_statement: true }),
        return_to: (depth > 1).then_some(RETURN),
        leads_to: Vec::new(),
        is_long_jump: false,
        loops_mid_line: false,
    }
}

fn mid_line(mut position: Position) -> Position {
    position.span = Some(LineSpan { range: Pc(10)..Pc(20), starts_statement: false });
    position
}

fn walks() -> Answer {
    Answer::Go(Stride::Within(Pc(10)..Pc(20)))
}

fn returns() -> Answer {
    Answer::Go(Stride::To(vec![RETURN]))
}

/// The first position is where the step starts.
fn check(goal: Goal, script: &[(Position, Answer)]) {
    let (mut plan, first) = Plan::start(goal, &script[0].0, 0, User);
    assert_eq!(first, script[0].1);
    for (index, (position, answer)) in script.iter().enumerate().skip(1) {
        assert_eq!(plan.advance(position), *answer, "at stop {index}");
    }
}

#[test]
fn next_leaves_every_turn_of_a_recursion() {
    check(
        Goal::Over,
        &[
            (at(2, &[(1, 5, User)]), walks()),
            (at(3, &[(1, 2, User)]), returns()),
            (at(4, &[(1, 5, User)]), returns()),
            (mid_line(at(2, &[(1, 5, User)])), walks()),
            (at(2, &[(1, 6, User)]), DONE),
        ],
    );
}

#[test]
fn next_finishes_a_line_that_it_enters_in_the_middle() {
    check(
        Goal::Over,
        &[
            (at(1, &[(1, 5, User)]), walks()),
            (mid_line(at(1, &[(1, 4, User)])), walks()),
            (at(1, &[(1, 0, User)]), walks()),
            (at(1, &[(1, 4, User)]), walks()),
            (at(1, &[(1, 5, User)]), DONE),
        ],
    );
}

#[test]
fn step_in_finds_a_callback_behind_a_runtime_and_skips_its_prologue() {
    let prologue = Position { leads_to: vec![Pc(50)], ..at(3, &[(3, 20, User)]) };
    check(
        Goal::Into,
        &[
            (at(1, &[(1, 5, User)]), walks()),
            (at(2, &[(2, 100, Runtime)]), walks()),
            (at(3, &[(4, 0, Bare)]), returns()),
            (prologue, Answer::Go(Stride::To(vec![Pc(50), RETURN]))),
            (at(3, &[(3, 21, User)]), DONE),
        ],
    );
}

#[test]
fn step_in_gives_up_on_a_runtime_that_keeps_it_too_long() {
    let (mut plan, _) = Plan::start(Goal::Into, &at(1, &[(1, 5, User)]), 0, User);
    let inside = at(2, &[(2, 100, Runtime)]);
    assert!((0..SEARCH_BUDGET).any(|_| plan.advance(&inside) == returns()));
}

#[test]
fn a_line_that_starts_with_an_inlined_call_is_shown_first_and_then_entered_on_the_spot() {
    let inlined = at(1, &[(1, 6, User), (2, 30, User)]);
    check(Goal::Over, &[(at(1, &[(1, 5, User)]), walks()), (inlined.clone(), Answer::Done { hidden: 1 })]);
    assert_eq!(Plan::start(Goal::Into, &inlined, 1, User).1, DONE);
    assert_eq!(Plan::start(Goal::Over, &inlined, 1, User).1, walks());
}

#[test]
fn step_out_passes_through_the_wrappers_of_a_kernel_to_its_end() {
    check(
        Goal::Out,
        &[
            (at(3, &[(1, 5, User)]), returns()),
            (at(2, &[(2, 100, Runtime), (3, 200, Runtime)]), walks()),
            (at(2, &[(2, 100, Runtime)]), returns()),
            (at(1, &[(4, 0, Runtime)]), Answer::Go(Stride::Free)),
        ],
    );
}

#[test]
fn a_launch_enters_a_kernel_whose_wrapper_has_no_lines() {
    let mut plan = Plan::enter(User);
    assert_eq!(plan.advance(&at(1, &[(1, 0, Bare)])), walks());
    assert_eq!(plan.advance(&at(2, &[(2, 7, User)])), DONE);
}

#[test]
fn a_step_ends_in_a_call_whose_way_back_is_unknown() {
    let lost = Position { return_to: Some(CallStack::UNKNOWN_CALLER), ..at(2, &[(2, 9, User)]) };
    check(Goal::Over, &[(at(1, &[(1, 5, User)]), walks()), (lost, DONE)]);
}
