//! What the server tells a client that it can do.

use lanescope_engine::{Filter, Filters};
use serde_json::{Value, json};

const ABILITIES: &[&str] = &[
    "supportTerminateDebuggee",
    "supportsConfigurationDoneRequest",
    "supportsRestartRequest",
    "supportsTerminateRequest",
    "supportsCancelRequest",
    "supportsFunctionBreakpoints",
    "supportsInstructionBreakpoints",
    "supportsConditionalBreakpoints",
    "supportsHitConditionalBreakpoints",
    "supportsLogPoints",
    "supportsBreakpointLocationsRequest",
    "supportsExceptionInfoRequest",
    "supportsExceptionFilterOptions",
    "supportsDelayedStackTraceLoading",
    "supportsEvaluateForHovers",
    "supportsSetVariable",
    "supportsSetExpression",
    "supportsCompletionsRequest",
    "supportsValueFormattingOptions",
    "supportsSteppingGranularity",
    "supportsLoadedSourcesRequest",
    "supportsModulesRequest",
    "supportsReadMemoryRequest",
    "supportsWriteMemoryRequest",
    "supportsDisassembleRequest",
];

pub fn capabilities() -> Value {
    let mut body = json!({
        "exceptionBreakpointFilters": Filter::ALL.map(describe),
        "completionTriggerCharacters": [".", ">", "$", "/"],
    });
    ABILITIES.iter().for_each(|ability| body[ability] = true.into());
    body
}

fn describe(filter: Filter) -> Value {
    let defaults = Filters::default();
    let (label, default, description) = match filter {
        Filter::Fault => {
            ("GPU faults", defaults.fault, "A bad access, a trap, a failed assert or an unsupported instruction")
        }
        Filter::Barrier => ("GPU barrier deadlocks", defaults.barrier, "A barrier that some work-items never reach"),
        Filter::Launch => ("Kernel launches", defaults.launch, "The first line of each dispatch"),
        Filter::Module => ("Device code loads", defaults.module, "The loading of device code, before any of it runs"),
    };
    let mut body = json!({"filter": filter.id(), "label": label, "default": default, "description": description});
    if filter == Filter::Launch {
        body["supportsCondition"] = true.into();
        body["conditionDescription"] = r#"$kernel == "reduce" && $dispatch == 3"#.into();
    }
    body
}
