//! What the session reports unasked.

use std::ops::Range;
use std::path::{Path, PathBuf};

use lanescope_symbols::{DebugLevel, Module};
use lanescope_target::{ExitStatus, FindingKind, ModuleId, Pc, Stream};

use crate::{BreakpointId, Focus, Side, SourcePoint, TextId, Thread};

#[derive(Clone, Debug)]
pub enum Event {
    /// The program is loaded and waits for [`Session::start`](crate::Session::start). A dump has no process.
    Ready {
        pid: Option<u32>,
    },
    /// A program that was to start in a terminal did not.
    LaunchFailed(String),
    /// Everything is halted.
    Stopped(Stop),
    /// Host threads only: waves come and go unannounced.
    ThreadStarted(Thread),
    ThreadEnded(Thread),
    ModuleLoaded(ModuleInfo),
    ModuleUnloaded(ModuleInfo),
    TextLoaded(TextId),
    BreakpointChanged(BreakpointId),
    Output(Stream, String),
    /// One line from a log point.
    Log(String, Option<SourcePoint>),
    Notice(String),
    Exited(ExitStatus),
}

#[derive(Clone, Debug)]
pub struct Stop {
    pub focus: Focus,
    pub reason: Reason,
}

#[derive(Clone, Debug)]
pub enum Reason {
    Entry,
    Pause,
    Step,
    /// The lane that was followed has ended, so the focus is on another. The text says which ended.
    LaneEnded(String),
    Breakpoint {
        ids: Vec<BreakpointId>,
        /// What was done to watched memory.
        accesses: Vec<String>,
        /// Why a condition could not be judged, if that is why it stopped.
        failure: Option<String>,
    },
    /// At a place that the user asked for, with how it came there.
    Arrived(Option<String>),
    /// It can go back no further.
    HistoryStart,
    Exception(Exception),
}

#[derive(Clone, Debug)]
pub struct Exception {
    /// A filter's id, or a signal's name.
    pub id: String,
    /// The vendor's name for the error.
    pub error_name: Option<String>,
    /// One line.
    pub headline: String,
    /// The headline, then all else that is known.
    pub description: String,
}

impl Exception {
    pub(crate) fn plain(id: &str, headline: String) -> Self {
        Self { id: id.to_owned(), error_name: None, description: headline.clone(), headline }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    Fault,
    Barrier,
    Race,
    Uninitialized,
    Nan,
    Launch,
    Module,
    ApiError,
    Throw,
}

impl Filter {
    pub const ALL: [Self; 9] = [
        Self::Fault,
        Self::Barrier,
        Self::Race,
        Self::Uninitialized,
        Self::Nan,
        Self::Launch,
        Self::Module,
        Self::ApiError,
        Self::Throw,
    ];

    pub const fn id(self) -> &'static str {
        match self {
            Self::Fault => "gpu/fault",
            Self::Barrier => "gpu/barrier",
            Self::Race => "gpu/race",
            Self::Uninitialized => "gpu/uninitialized",
            Self::Nan => "gpu/nan",
            Self::Launch => "gpu/launch",
            Self::Module => "gpu/module",
            Self::ApiError => "api/error",
            Self::Throw => "cpp/throw",
        }
    }

    pub const fn is_default(self) -> bool {
        matches!(self, Self::Fault | Self::Barrier)
    }
}

impl From<FindingKind> for Filter {
    fn from(kind: FindingKind) -> Self {
        match kind {
            FindingKind::Fault => Self::Fault,
            FindingKind::Barrier => Self::Barrier,
            FindingKind::Race => Self::Race,
            FindingKind::Uninitialized => Self::Uninitialized,
            FindingKind::Nan => Self::Nan,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ModuleInfo {
    pub side: Side,
    pub id: ModuleId,
    pub name: String,
    pub path: Option<PathBuf>,
    pub range: Range<Pc>,
    pub debug_level: DebugLevel,
}

impl ModuleInfo {
    pub(crate) fn of(side: Side, module: &Module) -> Self {
        Self {
            side,
            id: module.id(),
            name: module.name().to_owned(),
            path: module.path().map(Path::to_owned),
            range: module.range(),
            debug_level: module.debug_level(),
        }
    }
}
