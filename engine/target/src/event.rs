//! What a back end reports unasked.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{HostTrap, ModuleId, Note, WatchId, WaveId};

#[derive(Clone, Debug)]
pub enum Event {
    /// None of this code runs before [`Control::acknowledge_modules`](crate::Control::acknowledge_modules).
    ModulesLoaded(Vec<Image>),
    ModuleUnloaded(ModuleId),
    /// Every trap that a device now needs in the host. It is acknowledged like a load, once they are planted.
    HostTraps(Vec<HostTrap>),
    /// The whole back end has halted, and at least one wave has a new cause.
    Stopped,
    /// The whole back end has halted, because the lead lane ended. Its wave is gone too, unless other lanes live.
    LeadEnded,
    ThreadStarted(WaveId),
    ThreadEnded(WaveId),
    /// What the program wrote. A chunk never ends inside a character.
    Output(Stream, String),
    /// Something that the user should read, such as a failed launch.
    Notice(String),
    /// A notice about a place in the code.
    Note(Note),
    /// The function whose variable was watched has returned, and the watch is cleared.
    WatchEnded(WatchId),
    /// The last event of a host process. All of its output has come before.
    Exited(ExitStatus),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Code(i32),
    Signal { number: i32, name: String },
}

impl ExitStatus {
    /// The status as a shell reports it.
    pub fn code(&self) -> i32 {
        match self {
            Self::Code(code) => *code,
            Self::Signal { number, .. } => 128 + number,
        }
    }
}

/// Loaded code.
#[derive(Clone, Debug)]
pub struct Image {
    pub id: ModuleId,
    pub name: String,
    /// What is added to the image's own addresses to get the loaded ones.
    pub base: u64,
    pub data: ImageData,
    /// Text that was compiled from memory, so that no file need hold it.
    pub sources: Vec<SourceText>,
}

#[derive(Clone, Debug)]
pub enum ImageData {
    ElfFile(PathBuf),
    Elf(Arc<[u8]>),
    Spirv(Arc<[u8]>),
}

#[derive(Clone, Debug)]
pub struct SourceText {
    /// The path by which the debug info names this text.
    pub path: PathBuf,
    pub text: Arc<str>,
}
