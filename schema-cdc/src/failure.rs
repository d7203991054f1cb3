//! How the relay fails: for now, or for good.

use std::fmt::Display;

/// The result of a relay or sink call.
pub type Outcome<T = ()> = Result<T, Failure>;

/// Why the relay could not go on. No message holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// Time may cure it, so it is retried with backoff.
    #[error("{0}")]
    Transient(String),
    /// Only an operator can cure it.
    #[error("{0}")]
    Fatal(String),
    /// This kind of sink cannot do what was asked, though nothing is wrong with it.
    #[error("{0}")]
    Unsupported(String),
    /// Another agent runs under this node's name.
    #[error(
        "another agent is running as node `{0}`; stop it, or give this machine a name of its own with `--node`"
    )]
    NodeTaken(String),
}

impl Failure {
    /// A [`Failure::Transient`] from any cause.
    pub fn transient(cause: impl Display) -> Self {
        Self::Transient(cause.to_string())
    }

    /// A [`Failure::Fatal`] from any cause.
    pub fn fatal(cause: impl Display) -> Self {
        Self::Fatal(cause.to_string())
    }

    /// Says where it happened.
    #[must_use]
    pub fn at(self, place: impl Display) -> Self {
        match self {
            Self::Transient(cause) => Self::Transient(format!("{place}: {cause}")),
            Self::Fatal(cause) => Self::Fatal(format!("{place}: {cause}")),
            Self::Unsupported(cause) => Self::Unsupported(format!("{place}: {cause}")),
            taken @ Self::NodeTaken(_) => taken,
        }
    }
}

impl From<schema_core::Error> for Failure {
    fn from(error: schema_core::Error) -> Self {
        use schema_core::Error::{Busy, Engine};
        if matches!(error, Busy(_) | Engine(_)) { Self::transient(error) } else { Self::fatal(error) }
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        crate::sql::convert(error).into()
    }
}
