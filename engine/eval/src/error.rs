//! Why an expression was refused.

use lanescope_target::Unavailable;

use crate::syntax::MAX_LENGTH;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is shown to the user as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("syntax error {}: {problem}", column.map_or("at the end".into(), |column| format!("at column {column}")))]
    Syntax { problem: String, column: Option<usize> },
    #[error("the expression is longer than {MAX_LENGTH} bytes; shorten it")]
    TooLong,
    #[error("the expression is nested too deeply; split it up")]
    TooDeep,
    #[error("there is no `{name}` here{}", suggestion(nearest))]
    UnknownName { name: String, nearest: Option<String> },
    #[error("cannot find `{name}`, because this code has no debug info for variables; build it with -g")]
    NoDebugInfo { name: String },
    #[error("there is no type `{name}` in the debug info{}", suggestion(nearest))]
    UnknownType { name: String, nearest: Option<String> },
    #[error("`{owner}` has no member `{name}`{}", suggestion(nearest))]
    UnknownMember { owner: String, name: String, nearest: Option<String> },
    #[error("`{name}` has a value only in a {side} frame")]
    OtherSide { name: String, side: &'static str },
    #[error(
        "{} would have to run; calls work in the console and in watches, but not in hovers, in conditions or over lanes",
        quoted(name)
    )]
    WouldCall { name: String },
    /// The operation does not apply to these operands.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl Error {
    /// Whether a name was not found at this place, so that the expression may be right at another.
    pub fn is_unknown_name(&self) -> bool {
        matches!(
            self,
            Self::UnknownName { .. } | Self::NoDebugInfo { .. } | Self::UnknownType { .. } | Self::OtherSide { .. }
        )
    }

    pub(crate) fn syntax(problem: String, text: &str, at: usize) -> Self {
        Self::Syntax { problem, column: (at < text.len()).then(|| text[..at].chars().count() + 1) }
    }
}

/// Returns [`Error::Invalid`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error::Invalid(format!($($message)*))) };
}
pub(crate) use refuse;

fn quoted(name: &str) -> String {
    if name.contains(' ') { name.into() } else { format!("`{name}`") }
}

fn suggestion(nearest: &Option<String>) -> String {
    nearest.as_ref().map_or_else(String::new, |nearest| format!("; did you mean `{nearest}`?"))
}

/// The known name that `name` is most likely a misspelling of.
pub(crate) fn nearest(name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let lower = name.to_lowercase();
    let distances =
        known.into_iter().map(|known| (strsim::osa_distance(&lower, &known.as_ref().to_lowercase()), known));
    let close = distances.filter(|(distance, known)| *distance <= (name.len() + 1) / 3 && known.as_ref() != name);
    close.min_by_key(|(distance, _)| *distance).map(|(_, known)| known.as_ref().to_owned())
}
