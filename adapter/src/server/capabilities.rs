//! What the server tells a client that it can do.

use lanescope_engine::Filter;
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
    "supportsDataBreakpoints",
    "supportsStepBack",
    "supportsStepInTargetsRequest",
    "supportsGotoTargetsRequest",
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
    let (label, description) = match filter {
        Filter::Fault => ("GPU faults", "A bad access, a trap, a failed assert or an unsupported instruction"),
        Filter::Barrier => ("GPU barrier deadlocks", "A barrier that some work-items never reach"),
        Filter::Race => ("GPU data races", "Two work-items touch the same memory in no fixed order (built-in GPU)"),
        Filter::Uninitialized => ("GPU uninitialized values", "A value that was never written is used (built-in GPU)"),
        Filter::Nan => ("GPU NaNs and infinities", "The operation that makes one from finite operands (built-in GPU)"),
        Filter::Launch => ("Kernel launches", "The first line of each dispatch"),
        Filter::Module => ("Device code loads", "The loading of device code, before any of it runs"),
        Filter::ApiError => ("Failed runtime calls", "A call of OpenCL, CUDA, HIP or Level Zero that returns an error"),
        Filter::Throw => ("C++ throws", "A throw on the host, whether or not it is caught"),
    };
    let mut body =
        json!({"filter": filter.id(), "label": label, "default": filter.is_default(), "description": description});
    if filter == Filter::Launch {
        body["supportsCondition"] = true.into();
        body["conditionDescription"] = r#"$kernel == "reduce" && $dispatch == 3"#.into();
    }
    body
}
