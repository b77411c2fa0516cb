//! The requests that move the program, and the one that says why it stopped.

use lanescope_engine::target::Pc;
use lanescope_engine::{Goal, Reason, Side, Thread};
use serde_json::{Value, json};

use super::{Reply, Result, Server};
use crate::protocol::{
    ContinueArguments, ExceptionInfoArguments, GotoArguments, GotoTargetsArguments, PauseArguments, StepInArguments,
    StepInTargetsArguments, SteppingGranularity, encode,
};

fn is_by_instruction(arguments: &StepInArguments) -> bool {
    matches!(arguments.granularity, Some(SteppingGranularity::Instruction))
}

impl Server {
    pub(super) fn resume(&mut self, arguments: ContinueArguments) -> Reply {
        let is_one = !self.session.is_non_stop() || arguments.single_thread != Some(false);
        let thread = self.roster.thread(arguments.thread_id).ok().filter(|_| is_one);
        self.session.resume(thread)?;
        match thread {
            Some(thread) => self.on_resume(thread, false),
            None => self.handles.clear(),
        }
        Ok(json!({"allThreadsContinued": !self.session.is_non_stop() || thread.is_none()}))
    }

    fn stopped_thread(&self, id: i64) -> Result<Thread> {
        self.session.inspect()?;
        self.roster.thread(id)
    }

    pub(super) fn step(&mut self, arguments: StepInArguments, by_line: Goal, by_instruction: Goal) -> Reply {
        let thread = self.stopped_thread(arguments.thread_id)?;
        let goal = match arguments.target_id {
            Some(id) => Goal::IntoCall(self.handles.place(id)?),
            None if is_by_instruction(&arguments) => by_instruction,
            None => by_line,
        };
        self.session.step(thread, goal)?;
        self.on_resume(thread, thread.side == Side::Gpu);
        Ok(Value::Null)
    }

    pub(super) fn step_in_targets(&self, arguments: StepInTargetsArguments) -> Reply {
        let calls = self.session.inspect()?.calls_ahead(self.frame(Some(arguments.frame_id))?)?;
        let target =
            |(back, name): &(Pc, std::sync::Arc<str>)| json!({"id": self.handles.add_place(*back), "label": **name});
        Ok(json!({"targets": calls.iter().map(target).collect::<Vec<_>>()}))
    }

    pub(super) fn step_back(&mut self, arguments: StepInArguments) -> Reply {
        let thread = self.stopped_thread(arguments.thread_id)?;
        self.session.step_back(thread, is_by_instruction(&arguments))?;
        self.on_resume(thread, true);
        Ok(Value::Null)
    }

    pub(super) fn resume_backwards(&mut self, arguments: ContinueArguments) -> Reply {
        let thread = self.stopped_thread(arguments.thread_id)?;
        self.session.resume_backwards(thread)?;
        self.on_resume(thread, true);
        Ok(Value::Null)
    }

    pub(super) fn goto_targets(&self, arguments: GotoTargetsArguments) -> Reply {
        let targets = self.session.jump_targets(&self.own_source(&arguments.source)?, self.own_line(arguments.line));
        let target = |&(pc, line): &(Pc, u32)| {
            json!({
                "id": self.handles.add_place(pc), "label": format!("line {line}"), "line": self.dap_line(line),
                "instructionPointerReference": pc.to_string(),
            })
        };
        Ok(json!({"targets": targets.iter().map(target).collect::<Vec<_>>()}))
    }

    pub(super) fn goto(&mut self, arguments: GotoArguments) -> Reply {
        self.session.jump(self.stopped_thread(arguments.thread_id)?, self.handles.place(arguments.target_id)?)?;
        Ok(Value::Null)
    }

    /// Waves stay listed through a step in one of them, so that the editor's list does not flicker.
    fn on_resume(&mut self, thread: Thread, keeps_waves: bool) {
        self.forget_handles(thread);
        if !keeps_waves {
            let session = &self.session;
            self.roster.listed.retain(|(wave, _)| session.is_non_stop() && session.is_stopped(*wave));
        }
    }

    /// For a move that the client did not ask for by a request of its own.
    pub(super) fn announce_resume(&mut self, thread: Thread, keeps_waves: bool) {
        self.on_resume(thread, keeps_waves);
        self.defer(
            "continued",
            json!({"threadId": self.roster.id(thread), "allThreadsContinued": !self.session.is_non_stop()}),
        );
    }

    /// In non-stop mode, the client goes on using those of the threads that stay stopped.
    pub(super) fn forget_handles(&mut self, moved: Thread) {
        if self.session.is_non_stop() {
            self.handles.forget(|thread| thread == moved || !self.session.is_stopped(thread));
        } else {
            self.handles.clear();
        }
    }

    pub(super) fn pause(&mut self, arguments: PauseArguments) -> Reply {
        self.session.pause(self.roster.thread(arguments.thread_id).ok())?;
        Ok(Value::Null)
    }

    pub(super) fn exception_info(&self, arguments: ExceptionInfoArguments) -> Reply {
        let Some(Reason::Exception(exception)) = self.session.reason(self.stopped_thread(arguments.thread_id)?) else {
            return Err("this thread did not stop at an exception".into());
        };
        Ok(encode(json!({
            "exceptionId": exception.id,
            "description": exception.description,
            "breakMode": "always",
            "details": {"message": exception.headline, "typeName": exception.error_name},
        })))
    }
}
