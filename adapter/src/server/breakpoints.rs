//! The requests that set breakpoints and exception filters.

use lanescope_engine::target::Pc;
use lanescope_engine::{Binding, BreakpointRequest, BreakpointStatus, Filter, Group, Location};
use serde_json::json;

use super::memory::parse_reference;
use super::{Reply, Result, Server};
use crate::protocol::{
    Breakpoint, BreakpointLocationsArguments, BreakpointReason, SetBreakpointsArguments, SetBreakpointsResponse,
    SetExceptionBreakpointsArguments, SetFunctionBreakpointsArguments, SetInstructionBreakpointsArguments, encode,
};

const MAX_BREAKPOINTS: usize = 10_000;

impl Server {
    pub(super) fn set_breakpoints(&mut self, arguments: SetBreakpointsArguments) -> Reply {
        let source = self.own_source(&arguments.source)?;
        let requests = arguments.breakpoints.unwrap_or_default().into_iter().map(|breakpoint| BreakpointRequest {
            location: Location::Line(source.clone(), self.own_line(breakpoint.line)),
            condition: breakpoint.condition,
            hit_condition: breakpoint.hit_condition,
            log_message: breakpoint.log_message,
        });
        self.replace(Group::Source(source.clone()), requests.collect())
    }

    pub(super) fn set_function_breakpoints(&mut self, arguments: SetFunctionBreakpointsArguments) -> Reply {
        let requests = arguments.breakpoints.into_iter().map(|breakpoint| BreakpointRequest {
            condition: breakpoint.condition,
            hit_condition: breakpoint.hit_condition,
            ..BreakpointRequest::at(Location::Function(breakpoint.name))
        });
        self.replace(Group::Functions, requests.collect())
    }

    pub(super) fn set_instruction_breakpoints(&mut self, arguments: SetInstructionBreakpointsArguments) -> Reply {
        let requests = arguments.breakpoints.into_iter().map(|breakpoint| {
            let pc = Pc(parse_reference(&breakpoint.instruction_reference, breakpoint.offset)?.address.offset);
            Ok(BreakpointRequest {
                condition: breakpoint.condition,
                hit_condition: breakpoint.hit_condition,
                ..BreakpointRequest::at(Location::Instruction(pc))
            })
        });
        self.replace(Group::Instructions, requests.collect::<Result<_>>()?)
    }

    fn replace(&mut self, group: Group, requests: Vec<BreakpointRequest>) -> Reply {
        if requests.len() > MAX_BREAKPOINTS {
            return Err(format!("one request may set {MAX_BREAKPOINTS} breakpoints at most").into());
        }
        let statuses = self.session.set_breakpoints(group, requests);
        Ok(encode(SetBreakpointsResponse {
            breakpoints: statuses.iter().map(|status| self.dap_breakpoint(status)).collect(),
        }))
    }

    pub(super) fn dap_breakpoint(&self, status: &BreakpointStatus) -> Breakpoint {
        let (pc, reason, message) = match &status.binding {
            Binding::Bound(pc) => (Some(pc), None, None),
            Binding::Watching => (None, None, None),
            Binding::Pending(why) => (None, Some(BreakpointReason::Pending), Some(why.clone())),
            Binding::Failed(why) => (None, Some(BreakpointReason::Failed), Some(why.clone())),
        };
        Breakpoint {
            id: Some(status.id.0.into()),
            verified: reason.is_none(),
            message,
            reason,
            source: status.point.as_ref().map(|point| self.dap_source(&point.source)),
            line: status.point.as_ref().map(|point| self.dap_line(point.line)),
            column: None,
            instruction_reference: pc.map(Pc::to_string),
        }
    }

    pub(super) fn set_exception_breakpoints(&mut self, arguments: SetExceptionBreakpointsArguments) -> Reply {
        let options =
            arguments.filter_options.unwrap_or_default().into_iter().map(|option| (option.filter_id, option.condition));
        let wanted: Vec<_> = arguments.filters.into_iter().map(|id| (id, None)).chain(options).collect();
        let find = |filter: Filter| wanted.iter().rev().find(|(id, _)| id == filter.id());
        let enabled = Filter::ALL.into_iter().filter(|filter| find(*filter).is_some()).collect();
        let accepted =
            self.session.set_filters(enabled, find(Filter::Launch).and_then(|(_, condition)| condition.as_deref()));
        let status = |(id, _): &(String, _)| {
            let message = match (Filter::ALL.iter().find(|filter| filter.id() == id), &accepted) {
                (None, _) => {
                    Some(format!("there is no filter `{id}`; there are {}", Filter::ALL.map(Filter::id).join(", ")))
                }
                (Some(Filter::Launch), Err(error)) => {
                    Some(format!("error in the condition, so every launch stops: {error}"))
                }
                _ => None,
            };
            // Not every editor shows a filter's message.
            message.iter().for_each(|message| self.say(&format!("Exception filter: {message}")));
            Breakpoint { verified: message.is_none(), message, ..Default::default() }
        };
        Ok(encode(SetBreakpointsResponse { breakpoints: wanted.iter().map(status).collect() }))
    }

    pub(super) fn breakpoint_locations(&self, arguments: BreakpointLocationsArguments) -> Reply {
        let lines = self.own_line(arguments.line)..=self.own_line(arguments.end_line.unwrap_or(arguments.line));
        let found = self.session.lines_with_code(&self.own_source(&arguments.source)?, lines);
        Ok(json!({"breakpoints": found.iter().map(|line| json!({"line": self.dap_line(*line)})).collect::<Vec<_>>()}))
    }
}
