//! The requests for data breakpoints.

use std::collections::HashMap;

use lanescope_engine::eval::parse;
use lanescope_engine::{DataRequest, DataTarget};
use serde::Deserialize;
use serde_json::json;

use super::variables::Slot;
use super::{Reply, Result, Server};
use crate::protocol::{
    Breakpoint, BreakpointReason, DataBreakpointAccessType, SetBreakpointsResponse, SetDataBreakpointsArguments, encode,
};

/// What each `dataId` of this run stands for.
#[derive(Default)]
pub struct Targets {
    known: HashMap<String, DataTarget>,
    last_id: u64,
    /// The ids of the data breakpoints that the client has.
    set: Vec<i64>,
}

impl Targets {
    pub fn clear(&mut self) {
        self.known.clear();
        self.set.clear();
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InfoArguments {
    variables_reference: Option<i64>,
    name: String,
    frame_id: Option<i64>,
    bytes: Option<u64>,
}

impl Server {
    pub(super) fn data_breakpoint_info(&mut self, arguments: InfoArguments) -> Reply {
        let target = match self.data_target(&arguments) {
            Ok(target) => target,
            Err(why) => return Ok(json!({"dataId": null, "description": why.0})),
        };
        self.data_targets.last_id += 1;
        // An editor may send the id again in a later session, where it must name nothing.
        let id = format!("{}.{}", std::process::id(), self.data_targets.last_id);
        let description = format!("{} ({} bytes)", target.label, target.size);
        self.data_targets.known.insert(id.clone(), target);
        Ok(
            json!({"dataId": id, "description": description, "accessTypes": ["write", "read", "readWrite"], "canPersist": false}),
        )
    }

    fn data_target(&mut self, arguments: &InfoArguments) -> Result<DataTarget> {
        let slot = match arguments.variables_reference.filter(|parent| *parent != 0) {
            Some(parent) => self.child(parent, &arguments.name)?,
            None => {
                let at = self.frame(arguments.frame_id)?;
                Slot::own(at, self.session.inspect()?.evaluate(at, &parse(&arguments.name)?)?, None)
            }
        };
        let label = slot.expression.unwrap_or_else(|| arguments.name.clone());
        Ok(self.session.inspect()?.data_target(slot.focus, &slot.value, label, arguments.bytes)?)
    }

    pub(super) fn set_data_breakpoints(&mut self, arguments: SetDataBreakpointsArguments) -> Reply {
        let requests = arguments.breakpoints.into_iter().map(|breakpoint| {
            let access = breakpoint.access_type.unwrap_or(DataBreakpointAccessType::Write);
            Some(DataRequest {
                target: self.data_targets.known.get(&breakpoint.data_id)?.clone(),
                reads: !matches!(access, DataBreakpointAccessType::Write),
                writes: !matches!(access, DataBreakpointAccessType::Read),
                condition: breakpoint.condition,
                hit_condition: breakpoint.hit_condition,
            })
        });
        let requests: Vec<_> = requests.collect();
        let mut statuses = self.session.set_data_breakpoints(requests.iter().flatten().cloned().collect()).into_iter();
        let answer = |request: &Option<DataRequest>| {
            request.as_ref().and_then(|_| statuses.next()).map_or_else(stale, |status| self.dap_breakpoint(&status))
        };
        let breakpoints: Vec<_> = requests.iter().map(answer).collect();
        self.data_targets.set = breakpoints.iter().filter_map(|breakpoint| breakpoint.id).collect();
        Ok(encode(SetBreakpointsResponse { breakpoints }))
    }

    /// After a restart, an editor would go on showing them as set.
    pub(super) fn retire_data_breakpoints(&self) {
        for id in &self.data_targets.set {
            self.send(
                "breakpoint",
                json!({"reason": "changed", "breakpoint": Breakpoint { id: Some(*id), ..stale() }}),
            );
        }
    }
}

fn stale() -> Breakpoint {
    Breakpoint {
        message: Some("This memory belonged to an earlier run. Set the data breakpoint again.".to_owned()),
        reason: Some(BreakpointReason::Failed),
        ..Default::default()
    }
}
