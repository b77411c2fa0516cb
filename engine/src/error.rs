//! Why the session refused something.

use lanescope_target::Lane;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is shown to the user as it is.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no program is being debugged; launch one first")]
    NoProgram,
    #[error("the program has not been started; `run` starts it, or the request `configurationDone`")]
    NotStarted,
    #[error("the program is running; pause it first")]
    Running,
    #[error("a dump cannot be run or changed")]
    Dump,
    #[error("that thread has ended")]
    NoSuchThread,
    #[error("that frame no longer exists")]
    NoSuchFrame,
    #[error("lane {0} has exited")]
    LaneExited(Lane),
    #[error("this needs a GPU thread; stop in a kernel, or select one of its threads")]
    NotOnGpu,
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Target(#[from] lanescope_target::Error),
    #[error(transparent)]
    Expression(#[from] lanescope_eval::Error),
}
