//! The requests that move the program, and the one that says why it stopped.

use lanescope_engine::target::Cause;
use lanescope_engine::{Goal, Reason, Side};
use serde_json::{Value, json};

use super::{Reply, Server};
use crate::protocol::{ContinueArguments, ExceptionInfoArguments, NextArguments, SteppingGranularity, encode};

impl Server {
    pub(super) fn resume(&mut self, arguments: ContinueArguments) -> Reply {
        self.session.resume(self.roster.thread(arguments.thread_id).ok())?;
        self.on_resume(false);
        Ok(json!({"allThreadsContinued": true}))
    }

    pub(super) fn step(&mut self, arguments: NextArguments, by_line: Goal, by_instruction: Goal) -> Reply {
        self.session.inspect()?;
        let thread = self.roster.thread(arguments.thread_id)?;
        let is_fine = matches!(arguments.granularity, Some(SteppingGranularity::Instruction));
        self.session.step(thread, if is_fine { by_instruction } else { by_line })?;
        self.on_resume(thread.side == Side::Gpu);
        Ok(Value::Null)
    }

    /// Waves stay listed through a step in one of them, so that the editor's list does not flicker.
    pub(super) fn on_resume(&mut self, keeps_waves: bool) {
        self.handles.clear();
        if !keeps_waves {
            self.roster.listed.clear();
        }
    }

    pub(super) fn pause(&mut self) -> Reply {
        self.session.pause()?;
        Ok(Value::Null)
    }

    pub(super) fn exception_info(&self, arguments: ExceptionInfoArguments) -> Reply {
        let inspector = self.session.inspect()?;
        let thread = self.roster.thread(arguments.thread_id)?;
        let shares_it = matches!(inspector.wave(thread)?.cause, Some(Cause::Finding(_)));
        let stop = self.session.stop().filter(|stop| stop.focus.thread == thread || shares_it);
        let Some(Reason::Exception(exception)) = stop.map(|stop| &stop.reason) else {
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
