//! The session's events as DAP's.

use lanescope_engine::target::Stream;
use lanescope_engine::{Event, Group, ModuleInfo, Reason, Source, Stop};
use serde_json::json;

use super::Server;
use super::sources::module;
use crate::protocol::{StoppedEventBody, StoppedEventReason};

impl Server {
    pub(super) fn forward_pending(&mut self) {
        loop {
            while let Some(event) = self.session.next_event() {
                self.forward(event);
            }
            self.session.release();
            let Some(event) = self.session.next_event() else { return };
            self.forward(event);
        }
    }

    pub(super) fn forward(&mut self, event: Event) {
        match event {
            Event::Ready { pid } => self.on_ready(pid),
            Event::LaunchFailed(why) => self.fail_start(why),
            Event::Stopped(stop) => self.on_stop(stop),
            Event::ThreadStarted(thread) => self.announce_thread(thread),
            Event::ThreadEnded(thread) => {
                if let Some(id) = self.roster.remove(thread) {
                    self.send("thread", json!({"reason": "exited", "threadId": id}));
                }
            }
            Event::ModuleLoaded(module) => self.send_module("new", &module),
            Event::ModuleUnloaded(module) => self.send_module("removed", &module),
            Event::TextLoaded(id) => {
                self.send("loadedSource", json!({"reason": "new", "source": self.dap_source(&Source::Text(id))}));
            }
            Event::BreakpointChanged(id) => {
                if let Some(status) = self.session.breakpoint(id) {
                    self.send("breakpoint", json!({"reason": "changed", "breakpoint": self.dap_breakpoint(&status)}));
                }
            }
            Event::Output(stream, text) => {
                let category = if stream == Stream::Stderr { "stderr" } else { "stdout" };
                self.send("output", json!({"category": category, "output": text}));
            }
            Event::Log(text, point) => {
                let (source, line) = point.map(|at| (self.dap_source(&at.source), self.dap_line(at.line))).unzip();
                self.send(
                    "output",
                    json!({"category": "console", "output": text + "\n", "source": source, "line": line}),
                );
            }
            Event::Notice(text) => self.say(&text),
            Event::Exited(status) => {
                self.fail_start(format!("the program ended with status {} before it could start", status.code()));
                self.forget_run();
                self.send("exited", json!({"exitCode": status.code()}));
                self.send("terminated", json!({}));
            }
        }
    }

    pub(super) fn send_module(&self, reason: &str, info: &ModuleInfo) {
        self.send("module", json!({"reason": reason, "module": module(info)}));
    }

    fn on_stop(&mut self, Stop { focus, reason }: Stop) {
        self.forget_handles(focus.thread);
        let id = self.roster.id(focus.thread);
        let mut body = StoppedEventBody {
            thread_id: Some(id),
            all_threads_stopped: Some(!self.session.is_non_stop()),
            ..Default::default()
        };
        body.reason = match reason {
            Reason::Entry => StoppedEventReason::Entry,
            Reason::Pause => StoppedEventReason::Pause,
            Reason::Step => StoppedEventReason::Step,
            Reason::Arrived(remark) => {
                body.description = Some(remark.unwrap_or_else(|| format!("Reached {}", self.describe_focus(focus))));
                StoppedEventReason::Goto
            }
            Reason::HistoryStart => {
                self.say(&format!(
                    "This is the start of the recorded history. The focus is on {}.",
                    self.describe_focus(focus)
                ));
                body.description = Some("Start of history".to_owned());
                StoppedEventReason::Entry
            }
            Reason::LaneEnded(text) => {
                self.say(&format!("{text} The focus is now on {}.", self.describe_focus(focus)));
                body.description = Some("The lane has ended".to_owned());
                StoppedEventReason::Step
            }
            Reason::Exception(exception) => {
                (body.description, body.text) = (Some(exception.headline), Some(exception.id));
                StoppedEventReason::Exception
            }
            Reason::Breakpoint { ids, accesses, failure } => {
                accesses.iter().chain(&failure).for_each(|text| self.say(text));
                body.description = accesses.first().cloned();
                body.hit_breakpoint_ids = Some(ids.iter().map(|id| id.0.into()).collect());
                match ids.first().and_then(|id| self.session.breakpoint_group(*id)) {
                    _ if !accesses.is_empty() => StoppedEventReason::DataBreakpoint,
                    Some(Group::Functions) => StoppedEventReason::FunctionBreakpoint,
                    Some(Group::Instructions) => StoppedEventReason::InstructionBreakpoint,
                    _ => StoppedEventReason::Breakpoint,
                }
            }
        };
        self.relist_waves();
        self.send("stopped", body);
        self.send("lanescope/focusChanged", self.focus_body(focus));
    }
}
