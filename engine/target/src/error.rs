//! Why an operation failed, and why a value cannot be had.

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is shown to the user as it is, so it names the cause and, where there is one, the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the program is running; pause it first")]
    Running,
    #[error("that thread has ended")]
    NoSuchWave,
    #[error("there is no instruction at {0}")]
    NoInstruction(crate::Pc),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// The back end cannot do this at all.
    #[error("{0}")]
    Unsupported(String),
    /// The operating system or a vendor's library refused.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub fn builtin_only(feature: &str) -> Self {
        Self::Unsupported(format!(
            "this GPU cannot do {feature}. The built-in GPU can: launch with `\"gpu\": \"builtin\"` (not for CUDA)"
        ))
    }
}

/// Why one lane has no value. Shown in angle brackets in the value's place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("optimized out")]
    OptimizedOut,
    #[error("cannot access memory at {0:#x}")]
    Memory(u64),
    #[error("not yet assigned")]
    Unwritten,
    #[error("not saved in this frame")]
    NotSaved,
    #[error("the lane has exited")]
    Exited,
    #[error("{0}")]
    Other(std::sync::Arc<str>),
}

impl Unavailable {
    pub fn other(reason: impl ToString) -> Self {
        Self::Other(reason.to_string().into())
    }
}
