//! Answers for the session's thread while that is held up where it has no checkpoint, as in a call to AMD's driver.

use std::time::{Duration, Instant};

use lanescope_engine::target::{Unfinished, patience};
use parking_lot::MutexGuard;
use serde_json::Value;

use super::{Kind, Progress, Request, Shared, State, URGENT};
use crate::os;
use crate::protocol::{CANCELLED, Seq};

/// Less than a relay waits for the answer to `disconnect`.
const GRACE: Duration = Duration::from_secs(3);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// What is lost if the process ends without the session's thread.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stake {
    /// No run has begun. The process may be about to serve a relay instead.
    #[default]
    Undecided,
    /// A launched program, which ends with the process, or a dump.
    Nothing,
    /// The program is to run on, and only that thread can take its traps out.
    Program,
}

struct Answer(Seq, String, Result<Value, String>);

impl Progress {
    /// Starts the deputy, for the rest of the process's life.
    pub fn appoint_deputy(&self) {
        let shared = self.0.clone();
        std::thread::spawn(move || shared.deputise());
    }

    pub fn set_stake(&self, stake: Stake) {
        self.0.state.lock().stake = stake;
    }
}

impl Request {
    fn is_pressing(&self) -> bool {
        !self.is_answered && (self.command == "cancel" || URGENT.contains(&self.command.as_str()))
    }

    fn answer(&mut self, result: Result<Value, String>) -> Option<Answer> {
        (!std::mem::replace(&mut self.is_answered, true)).then(|| Answer(self.seq, self.command.clone(), result))
    }
}

impl State {
    fn hold_up(&self) -> String {
        match (patience::awaited(), &self.work) {
            (Some(what), _) => format!("Lanescope is waiting for {what}."),
            (None, Some(work)) => format!("Lanescope is still {}.", work.title.to_lowercase()),
            (None, None) => "Lanescope is still busy.".to_owned(),
        }
    }

    /// A `pause` is still carried out in its turn. A request that has begun to change things is not called cancelled.
    fn answer_overdue(&mut self) -> Vec<Answer> {
        let changing = self.work.as_ref().filter(|work| work.kind == Kind::Changing).and_then(|work| work.request);
        let (mut answers, mut targets) = (Vec::new(), Vec::new());
        for request in self.requests.iter_mut().filter(|request| request.heard.elapsed() > GRACE) {
            if matches!(request.command.as_str(), "pause" | "cancel") && !request.is_answered {
                targets.extend(request.target.filter(|target| Some(*target) != changing).map(|it| (it, request.heard)));
                answers.extend(request.answer(Ok(Value::Null)));
            }
        }
        let is_target = |it: &&mut Request| targets.iter().any(|&(seq, heard)| seq == it.seq && it.heard <= heard);
        let cancelled = self.requests.iter_mut().filter(is_target);
        cancelled.filter_map(|request| request.answer(Err(CANCELLED.to_owned()))).chain(answers).collect()
    }

    fn answer_all(&mut self) -> Vec<Answer> {
        // A start that went on would be answered again when its program is ready.
        self.work.iter_mut().filter(|work| work.kind == Kind::Starting).for_each(|work| work.is_cancelled = true);
        let answer = |request: &mut Request| {
            let is_granted = matches!(request.command.as_str(), "disconnect" | "cancel");
            self.cancelled.extend((!is_granted).then_some(request.seq));
            request.answer(if is_granted { Ok(Value::Null) } else { Err(CANCELLED.to_owned()) })
        };
        self.requests.iter_mut().filter_map(answer).collect()
    }
}

impl Shared {
    fn deputise(&self) {
        let is_overdue = |since: Option<Instant>| since.is_some_and(|since| since.elapsed() > GRACE);
        let (mut state, mut explained) = (self.state.lock(), 0);
        loop {
            self.has_disturbance.wait_while(&mut state, |state| {
                state.left.is_none() && !state.requests.iter().any(Request::is_pressing)
            });
            MutexGuard::unlocked(&mut state, || std::thread::sleep(BETWEEN_LOOKS));
            if state.left.is_some() && state.stake == Stake::Undecided && state.requests.is_empty() {
                return;
            }
            if !is_overdue(state.last_began) || self.outbox.is_full() {
                continue;
            }
            if is_overdue(state.left) && state.stake != Stake::Undecided {
                return self.leave(state);
            }
            let is_kept_waiting = state.requests.iter().any(|it| it.is_pressing() && is_overdue(Some(it.heard)));
            let is_news = is_kept_waiting && std::mem::replace(&mut explained, state.last_id) != state.last_id;
            let remark = is_news.then(|| state.hold_up() + " A pause and other requests take effect after that.");
            let answers = state.answer_overdue();
            MutexGuard::unlocked(&mut state, || self.send(remark, answers));
        }
    }

    fn leave(&self, mut state: MutexGuard<State>) {
        let (hold_up, answers) = (state.hold_up(), state.answer_all());
        let must_stay = state.stake == Stake::Program || state.spares_program;
        drop(state);
        Unfinished::remove_all();
        if must_stay {
            self.send(Some(hold_up + " It stays for up to a minute, to leave the program as it found it."), answers);
            return os::ask_this_process_to_end();
        }
        self.send(Some(hold_up + " The session ends all the same."), answers);
        self.outbox.flush(GRACE);
        os::exit_at_once(0)
    }

    fn send(&self, remark: Option<String>, answers: Vec<Answer>) {
        remark.iter().for_each(|remark| self.outbox.say(remark));
        answers.into_iter().for_each(|Answer(seq, command, result)| self.outbox.respond(seq, &command, result));
    }
}
