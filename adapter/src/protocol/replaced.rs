//! Types that the `dap` crate lacks, or has with missing fields or wrong spellings.

use dap::requests::PathFormat;
use dap::types::{BreakpointEventReason, Source};
use serde::{Deserialize, Serialize};

/// What the client can do, with the protocol's defaults filled in.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InitializeArguments {
    pub lines_start_at1: bool,
    pub columns_start_at1: bool,
    pub path_format: PathFormat,
    pub supports_run_in_terminal_request: bool,
    pub supports_progress_reporting: bool,
    pub supports_invalidated_event: bool,
}

impl Default for InitializeArguments {
    fn default() -> Self {
        Self {
            lines_start_at1: true,
            columns_start_at1: true,
            path_format: PathFormat::Path,
            supports_run_in_terminal_request: false,
            supports_progress_reporting: false,
            supports_invalidated_event: false,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Breakpoint {
    pub id: Option<i64>,
    pub verified: bool,
    pub message: Option<String>,
    pub reason: Option<BreakpointReason>,
    pub source: Option<Source>,
    pub line: Option<i64>,
    pub column: Option<i64>,
    pub instruction_reference: Option<String>,
}

/// Why a breakpoint is not verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum BreakpointReason {
    Pending,
    Failed,
}

/// The answer to every request that sets breakpoints, of whatever kind.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct SetBreakpointsResponse {
    pub breakpoints: Vec<Breakpoint>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct BreakpointEventBody {
    pub reason: BreakpointEventReason,
    pub breakpoint: Breakpoint,
}

/// The answer to `setVariable` and `setExpression`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SetValueResponse {
    pub value: String,
    #[serde(rename = "type")]
    pub type_field: Option<String>,
    pub variables_reference: Option<i64>,
    pub named_variables: Option<i64>,
    pub indexed_variables: Option<i64>,
    pub memory_reference: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoppedEventBody {
    pub reason: StoppedEventReason,
    pub description: Option<String>,
    pub thread_id: Option<i64>,
    pub preserve_focus_hint: Option<bool>,
    pub text: Option<String>,
    pub all_threads_stopped: Option<bool>,
    pub hit_breakpoint_ids: Option<Vec<i64>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum StoppedEventReason {
    Step,
    Breakpoint,
    Exception,
    #[default]
    Pause,
    Entry,
    Goto,
    #[serde(rename = "function breakpoint")]
    FunctionBreakpoint,
    #[serde(rename = "data breakpoint")]
    DataBreakpoint,
    #[serde(rename = "instruction breakpoint")]
    InstructionBreakpoint,
    #[serde(untagged)]
    Other(String),
}
