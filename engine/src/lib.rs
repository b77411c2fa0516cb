//! A debugging session: run control, breakpoints, steps, stacks and values, over a host process and a GPU.
//!
//! It is synchronous, and lives on the one thread that owns ptrace. It must not know DAP or async.

mod api;
mod breakpoints;
mod code;
mod debuggee;
mod error;
mod event;
mod findings;
mod inspect;
mod options;
mod platform;
mod session;
mod sources;
mod step;
mod thread;

pub use api::{Object, ObjectKind, RuntimeCall, Trace};
pub use breakpoints::{
    Binding, BreakpointId, BreakpointRequest, BreakpointStatus, DataRequest, DataTarget, Group, Location,
};
pub use code::Code;
pub use error::{Error, Result};
pub use event::{Event, Exception, Filter, ModuleInfo, Reason, Stop};
pub use findings::Places;
pub use inspect::{
    Cell, FrameRef, Inspector, LaneState, ListedInstruction, MemoryRef, Residence, Returned, Stack, StackFrame, Sweep,
    View,
};
pub use lanescope_eval as eval;
pub use lanescope_symbols::{DebugLevel, Language};
pub use lanescope_target as target;
pub use options::{GpuChoice, Locking, Options};
pub use platform::{Doorbell, Launch, SignalAction, ensure_supported, run_launcher};
pub use session::Session;
pub use sources::{Source, SourcePoint, Sources, TextId, files_below};
pub use step::Goal;
pub use thread::{Focus, Side, Thread};
