//! The calls that the driver makes. Each has one reply, and the debugger never speaks first.
//!
//! Every address is one of the program's own.

use std::ffi::OsString;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Unit;

/// A request and the type of its answer. On the wire the answer is a [`Reply`].
pub trait Call: Into<Request> {
    type Answer: Serialize + DeserializeOwned;
}

/// The error is a text for the user.
pub type Reply<C> = Result<<C as Call>::Answer, String>;

macro_rules! calls {
    ($($call:ident -> $answer:ty,)*) => {
        #[derive(Debug, Serialize, Deserialize)]
        pub enum Request {
            $($call($call),)*
        }

        $(
            impl Call for $call {
                type Answer = $answer;
            }

            impl From<$call> for Request {
                fn from(call: $call) -> Self {
                    Self::$call(call)
                }
            }
        )*
    };
}

calls! {
    Hello -> Welcome,
    ShareArena -> Placement,
    Allocate -> (),
    Free -> (),
    Transfer -> (),
    Compile -> Compiled,
    ListConstants -> Vec<Constant>,
    Link -> LinkedProgram,
    Load -> Vec<Signature>,
    LinkCodeObject -> Result<LinkedProgram, OtherProcessors>,
    LoadCodeObject -> Vec<CodeObjectKernel>,
    Unload -> (),
    FindVariable -> Option<Span>,
    Launch -> Outcome,
    Notice -> (),
}

/// Opens every connection.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The same on all connections of a process, and different after an `exec`.
    pub incarnation: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub wants_transfers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub address: u64,
    pub size: u64,
}

impl Span {
    pub fn end(self) -> u64 {
        self.address.saturating_add(self.size)
    }

    pub fn holds(self, inner: Self) -> bool {
        self.address <= inner.address && inner.end() <= self.end()
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.address < other.end() && other.address < self.end()
    }
}

/// Comes with a memory file that is sealed against shrinking, and says where the program has mapped it.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShareArena(pub Span);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    Accepted,
    /// The GPU has one address space, and another process has these addresses. Map the file elsewhere.
    Taken,
}

/// Lets kernels reach a part of an arena.
#[derive(Debug, Serialize, Deserialize)]
pub struct Allocate {
    pub span: Span,
    pub read_only: bool,
    /// The caller's return addresses, innermost first.
    pub stack: Vec<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Free {
    pub address: u64,
    pub stack: Vec<u64>,
}

/// What one call of the API has copied or filled.
#[derive(Debug, Serialize, Deserialize)]
pub struct Transfer {
    pub call: String,
    pub moves: Vec<Move>,
    pub stack: Vec<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Move {
    pub to: u64,
    /// `None` for a fill.
    pub from: Option<u64>,
    pub size: u64,
}

/// Turns OpenCL C into SPIR-V.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Compile {
    pub source: ByteBuf,
    /// Each embedded header's name and text.
    pub headers: Vec<(String, ByteBuf)>,
    pub options: String,
    /// The program's working directory.
    pub directory: Option<OsString>,
    pub search: CompilerSearch,
}

/// What an environment says about where the kernel compiler is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CompilerSearch {
    pub clang: Option<OsString>,
    pub translator: Option<OsString>,
    pub path: Option<OsString>,
}

impl CompilerSearch {
    pub const CLANG: &str = "LANESCOPE_CLANG";
    pub const TRANSLATOR: &str = "LANESCOPE_LLVM_SPIRV";

    pub fn of_this_process() -> Self {
        let read = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        Self { clang: read(Self::CLANG), translator: read(Self::TRANSLATOR), path: read("PATH") }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Compiled {
    pub log: String,
    pub unit: Result<Unit, CompileFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CompileFailure {
    Options,
    NoCompiler,
    Source,
}

/// Asks for the specialisation constants of a SPIR-V module.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListConstants(pub ByteBuf);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constant {
    pub id: u32,
    pub size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProgramId(pub u64);

/// The first half of loading a program. [`Load`] or [`Unload`] follows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Link(pub Vec<Unit>);

#[derive(Debug, Serialize, Deserialize)]
pub struct LinkedProgram {
    pub id: ProgramId,
    /// How much memory its program-scope variables need.
    pub variables_size: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Load {
    pub program: ProgramId,
    /// Arena memory for which no [`Allocate`] was sent.
    pub variables: Option<Span>,
}

/// As [`Link`], for a HIP bundle or a bare code object. [`LoadCodeObject`] or [`Unload`] follows.
#[derive(Debug, Serialize, Deserialize)]
pub struct LinkCodeObject {
    /// The file that it came from.
    pub name: String,
    pub bundle: ByteBuf,
}

/// The processors that a bundle has code for, when the built-in GPU is none of them.
pub type OtherProcessors = Vec<String>;

#[derive(Debug, Serialize, Deserialize)]
pub struct LoadCodeObject {
    pub program: ProgramId,
    /// Zeroed arena memory for which no [`Allocate`] was sent.
    pub memory: Span,
}

/// Its [`Launch`] has two arguments: the bytes of all its own, and its dynamic shared memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CodeObjectKernel {
    pub name: String,
    /// Where each argument lies among those bytes.
    pub parameters: Vec<Range<usize>>,
    pub max_group_size: u64,
    pub shared_memory: u64,
    pub private_memory: u64,
    pub registers: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Unload(pub ProgramId);

#[derive(Debug, Serialize, Deserialize)]
pub struct FindVariable {
    pub program: ProgramId,
    pub name: String,
}

/// What the host has to know about a kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub required_group_size: Option<[u64; 3]>,
    pub required_width: Option<u8>,
    /// The width that it runs at.
    pub width: u8,
    /// In bytes for each group, without what its arguments add.
    pub local_memory: u64,
    /// In bytes for each work-item.
    pub private_memory: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub kind: ParameterKind,
    pub name: Option<String>,
    /// As OpenCL C spells it, such as `float4*`.
    pub type_name: Option<String>,
    /// Such as `const restrict`.
    pub qualifiers: Option<String>,
}

impl Parameter {
    pub fn new(kind: ParameterKind, name: Option<String>) -> Self {
        Self { kind, name, type_name: None, qualifiers: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParameterKind {
    /// A scalar, a vector or a structure.
    Value {
        size: u64,
    },
    Global,
    Constant,
    Local,
    /// An image, sampler, pipe or queue, which the built-in GPU does not have.
    Opaque,
}

/// Answered when the kernel has ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub program: ProgramId,
    /// An index into the answer to [`Load`].
    pub kernel: usize,
    pub arguments: Vec<Argument>,
    pub dimensions: u8,
    pub global_size: [u64; 3],
    pub global_offset: [u64; 3],
    pub group_size: [u64; 3],
    /// The return addresses of the thread that enqueued it, innermost first.
    pub stack: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Argument {
    Bytes(Vec<u8>),
    Pointer(u64),
    /// So many bytes of local memory.
    Local(u64),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// What the kernel printed.
    pub output: String,
    /// The vendor's name for the error that ended it.
    pub error_name: Option<String>,
}

/// Something that the user should read.
#[derive(Debug, Serialize, Deserialize)]
pub struct Notice {
    /// Notices on one topic count as repeats of each other.
    pub topic: String,
    pub text: String,
}
