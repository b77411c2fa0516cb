//! What the engine asks of a host process and of a GPU: the [`Host`] and [`Device`] traits, and the ids, masks and
//! addresses that they speak in.
//!
//! A host thread is a wave of one lane, so both sides share the evaluator, the unwinder and the step plans.
//! This crate must not know symbols or operating systems.

mod backend;
mod call;
mod column;
mod control;
mod dispatch;
mod error;
mod event;
mod history;
mod ids;
mod lanes;
pub mod patience;
mod unfinished;
mod vendor;
mod watch;
mod wave;

pub use backend::{
    Allocation, Backend, CallSite, CallStack, Device, DeviceInfo, Host, Inspect, Instruction, Peek, RegisterGroup,
    RegisterInfo, RegisterKind,
};
pub use call::{Argument, Call, Part, Passing, RegisterClass};
pub use column::Column;
pub use control::{Control, Judge, Lead, Others, Resume, Stride};
pub use dispatch::{Dim3, Dispatch, GroupPhase, Progress};
pub use error::{Error, Result, Unavailable};
pub use event::{Event, ExitStatus, Image, ImageData, SourceText, Stream};
pub use history::{Age, History, Landmark, Moment, Origin, Rewind};
pub use ids::{Address, DeviceId, DispatchId, ModuleId, Pc, Register, Space, WaveId};
pub use lanes::{Lane, LaneMask, MAX_LANES};
pub use unfinished::Unfinished;
pub use vendor::{Environment, HostTrap, Joining, ProgramFacts, Vendor};
pub use watch::{Access, Watch, WatchId, Watcher};
pub use wave::{Cause, Finding, FindingKind, Note, Placement, Signal, Wave, WorkItem};
