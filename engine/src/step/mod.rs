//! Step plans: state machines that are told where the lane is, and answer how far it goes next. They do no I/O.

mod position;
#[cfg(test)]
mod tests;

use lanescope_target::{CallStack, ModuleId, Pc, Stride};

pub(crate) use position::Position;
use position::{Instance, Line};

use crate::Code;

/// The strides that a step may spend in a runtime's code, looking for a call back into the user's.
const SEARCH_BUDGET: u32 = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Over,
    Into,
    /// Into the one call that returns to this address, whatever code it leads to.
    IntoCall(Pc),
    Out,
    /// One instruction, taking a call as a whole.
    InstructionOver,
    InstructionInto,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Go(Stride),
    /// The lane stands at the start of this many inlined calls, which it has not entered yet as the user sees it.
    Done {
        hidden: usize,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    goal: Goal,
    /// The least kind of code in which the step may end.
    wanted: Code,
    depth: u64,
    /// The function and the inlined calls that are being stepped in, outermost first.
    chain: Vec<Instance>,
    line: Line,
    /// Where the piece of the line starts that the lane was last seen in.
    passed: Option<Pc>,
    budget: u32,
    /// The library whose `longjmp` the lane is in.
    jumping: Option<ModuleId>,
}

impl Plan {
    /// `hidden` is as the last stop left it.
    pub fn start(goal: Goal, at: &Position, hidden: usize, wanted: Code) -> (Self, Answer) {
        let shown = &at.levels[..at.levels.len().saturating_sub(hidden).max(1)];
        let own = &shown[shown.len() - 1];
        let by_line = matches!(goal, Goal::Over | Goal::Into);
        let mut plan = Self {
            goal: if by_line && own.code == Code::Bare { Goal::Out } else { goal },
            wanted,
            depth: at.depth,
            chain: shown.iter().map(|level| level.instance).collect(),
            line: own.line.clone(),
            passed: None,
            budget: SEARCH_BUDGET,
            jumping: None,
        };
        let answer = match goal {
            Goal::InstructionOver | Goal::InstructionInto => Answer::Go(Stride::Instruction),
            _ => plan.advance(at),
        };
        (plan, answer)
    }

    /// From a kernel's first instruction to its first line.
    pub fn enter(wanted: Code) -> Self {
        Self {
            goal: Goal::Into,
            wanted,
            depth: 0,
            chain: Vec::new(),
            line: None,
            passed: None,
            budget: SEARCH_BUDGET,
            jumping: None,
        }
    }

    /// Whether it is on its way out of a function. Such a plan is done at once only if the caller is unknown.
    pub fn leaves(&self) -> bool {
        self.goal == Goal::Out
    }

    pub fn advance(&mut self, at: &Position) -> Answer {
        let module = at.levels[0].instance.map(|(module, _)| module);
        let stays =
            |library: &ModuleId| module.is_none_or(|module| module == *library) && at.levels[0].code < Code::User;
        self.jumping = module.filter(|_| at.is_long_jump).or(self.jumping.filter(stays));
        if self.jumping.is_some() && self.budget > 0 {
            self.budget -= 1;
            return Answer::Go(Stride::Instruction);
        }
        let in_callee = at.depth > self.depth;
        let shared = self.chain.iter().zip(&at.levels).take_while(|(ours, level)| **ours == level.instance).count();
        match self.goal {
            Goal::InstructionOver if in_callee => leave(at),
            Goal::InstructionOver | Goal::InstructionInto => Answer::Done { hidden: 0 },
            Goal::IntoCall(back) if in_callee && at.return_to == Some(back) => {
                (self.goal, self.wanted) = (Goal::Into, Code::Runtime);
                self.search(at)
            }
            Goal::Into if in_callee => self.search(at),
            _ if in_callee => leave(at),
            _ if at.depth < self.depth || shared == 0 => self.come_out(at, at.levels.len()),
            _ if shared < self.chain.len() => self.come_out(at, shared),
            Goal::Out if self.chain.len() == 1 => leave(at),
            Goal::Out => walk(at),
            Goal::Over | Goal::Into | Goal::IntoCall(_) => self.step_in_place(at),
        }
    }

    fn step_in_place(&mut self, at: &Position) -> Answer {
        let shown = self.chain.len();
        let line = &at.levels[shown - 1].line;
        let start = at.span.as_ref().map(|span| span.range.start);
        let went_back = start < std::mem::replace(&mut self.passed, start) && at.loops_mid_line;
        if line.is_some() && *line != self.line {
            if went_back || at.levels.len() > shown || at.span.as_ref().is_none_or(|span| span.starts_statement) {
                return Answer::Done { hidden: at.levels.len() - shown };
            }
            // A jump into the middle of a line is no new statement, so that line is finished too.
            self.line = line.clone();
        }
        let entered = if self.goal == Goal::Into { self.first_wanted(at, shown) } else { None };
        entered.unwrap_or_else(|| walk(at))
    }

    /// Looks for wanted code in a call that the line made.
    fn search(&mut self, at: &Position) -> Answer {
        let code = at.levels.iter().map(|level| level.code).max().unwrap_or(Code::Bare);
        let is_kernel_entry = self.chain.is_empty() && at.return_to.is_none();
        if !at.leads_to.is_empty() && (code == Code::Bare || code >= self.wanted) {
            return Answer::Go(Stride::To(
                at.leads_to.iter().copied().chain(at.return_to.filter(|pc| *pc != CallStack::UNKNOWN_CALLER)).collect(),
            ));
        }
        if let Some(done) = self.first_wanted(at, 0) {
            return done;
        }
        self.budget = self.budget.saturating_sub(1);
        match self.budget {
            0 if self.chain.is_empty() => Answer::Done { hidden: 0 },
            0 => leave(at),
            _ if code == Code::Bare && !is_kernel_entry => leave(at),
            _ => walk(at),
        }
    }

    fn first_wanted(&self, at: &Position, from: usize) -> Option<Answer> {
        let found = at.levels[from..].iter().position(|level| level.code >= self.wanted && level.line.is_some())?;
        Some(Answer::Done { hidden: at.levels.len() - 1 - from - found })
    }

    /// The lane has left what it was stepping in, and is now in the first `shown` levels.
    fn come_out(&mut self, at: &Position, shown: usize) -> Answer {
        let own = &at.levels[shown - 1];
        let is_wanted = own.code >= self.wanted;
        if is_wanted && (own.line.is_some() || own.code == Code::Bare) {
            return Answer::Done { hidden: at.levels.len() - shown };
        }
        self.goal = if is_wanted { Goal::Over } else { Goal::Out };
        self.depth = at.depth;
        self.chain = at.levels[..shown].iter().map(|level| level.instance).collect();
        self.line = None;
        self.advance(at)
    }
}

/// To the end of this piece of the line.
fn walk(at: &Position) -> Answer {
    Answer::Go(at.span.as_ref().map_or(Stride::Instruction, |span| Stride::Within(span.range.clone())))
}

/// To the caller. A deeper turn of a recursion can get there first, which the depth then shows.
fn leave(at: &Position) -> Answer {
    match at.return_to {
        // Running on would lose the lane.
        Some(CallStack::UNKNOWN_CALLER) => Answer::Done { hidden: 0 },
        Some(pc) => Answer::Go(Stride::To(vec![pc])),
        None => Answer::Go(Stride::Free),
    }
}
