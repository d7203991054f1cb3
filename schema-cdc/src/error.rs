//! How the relay and the sinks fail.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

/// The result of a relay or sink call.
pub type Outcome<T = ()> = Result<T, Failure>;

/// Why the relay could not go on. No message holds a secret.
///
/// A [`Sink`](crate::sink::Sink) of your own returns one of the first three.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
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
    /// A database, a file or a server failed. [`source`](std::error::Error::source) has its own error.
    #[error(transparent)]
    External(Box<External>),
    /// Another agent runs under this node's name.
    #[error("another agent is running as node `{0}`")]
    NodeTaken(String),
    /// The node's database does not continue its history, so nothing is sent until an operator decides.
    #[error("node `{0}` is held: {1}")]
    Held(String, Reason),
    /// A sink has something to tell the agent, which connects again to hear it.
    #[error("a sink needs every table sent again")]
    Recalled,
    /// No consumer answered a question.
    #[error("no consumer answered")]
    NoAnswer,
    /// A queue is empty, but its other consumer may not have applied all that it took.
    #[error("another consumer of `{0}` may hold frames")]
    OtherConsumer(String),
    /// This many events were not applied.
    #[error("{0} events are dead-lettered or wait for a schema version")]
    SetAside(usize),
    /// The sink's rows are lifted to this schema version, and the receiver was given no versions.
    #[error("the sink's rows are lifted to schema version v{0}, and no folder of versions was given")]
    NeedsVersions(u32),
}

/// What failed, outside the relay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum System {
    /// SQLite or RocksDB, as a source or a sink.
    Database,
    /// The file system.
    Files,
    /// RabbitMQ.
    Broker,
    /// Couchbase.
    Couchbase,
}

/// Another system's error.
#[derive(Debug, Clone)]
pub struct External {
    /// Whose error it is.
    pub system: System,
    can_retry: bool,
    message: String,
    source: Arc<dyn std::error::Error + Send + Sync>,
}

impl PartialEq for External {
    fn eq(&self, other: &Self) -> bool {
        (self.system, &self.message) == (other.system, &other.message)
    }
}

impl Eq for External {}

impl Display for External {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for External {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.source)
    }
}

/// Why a database is held.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// It is another database than the one that the node's rows came from.
    #[error("its database is not the one that its rows came from")]
    Stranger,
    /// It is an older copy of that database: a backup, or a machine's image.
    #[error("its database lacks changes that were delivered, as a backup or an image would")]
    Restored,
    /// It had the node's name, and another database was accepted instead.
    #[error("its database was replaced by another")]
    Replaced,
    /// It has lost all its rows, with no change to say so.
    #[error("its database has lost every row")]
    Emptied,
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

    /// Whether trying again later can help.
    pub fn can_retry(&self) -> bool {
        match self {
            Self::Transient(_)
            | Self::Held(..)
            | Self::Recalled
            | Self::NoAnswer
            | Self::OtherConsumer(_) => true,
            Self::External(external) => external.can_retry,
            _ => false,
        }
    }

    /// Says what it happened to.
    #[must_use]
    pub fn at(mut self, subject: impl Display) -> Self {
        match &mut self {
            Self::Transient(message) | Self::Fatal(message) | Self::Unsupported(message) => {
                *message = format!("{subject}: {message}");
            }
            Self::External(external) => external.message = format!("{subject}: {}", external.message),
            _ => {}
        }
        self
    }

    /// The same message and prospects, as the failure of another system.
    pub(crate) fn caused_by(
        self,
        system: System,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        let (can_retry, message) = (self.can_retry(), self.to_string());
        Self::External(Box::new(External { system, can_retry, message, source: Arc::new(source) }))
    }

    /// A file that cannot be written for now, as on a full disk.
    pub(crate) fn of_file(path: &Path, error: std::io::Error) -> Self {
        Self::transient(&error).at(path.display()).caused_by(System::Files, error)
    }

    /// A file that an operator must see to.
    pub(crate) fn of_bad_file(path: &Path, error: std::io::Error) -> Self {
        Self::fatal(&error).at(path.display()).caused_by(System::Files, error)
    }
}

impl From<schema_core::Error> for Failure {
    fn from(error: schema_core::Error) -> Self {
        use schema_core::Error::{Busy, Engine};
        let failure =
            if matches!(error, Busy(_) | Engine(_)) { Self::transient(&error) } else { Self::fatal(&error) };
        failure.caused_by(System::Database, error)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error;

    use super::*;

    #[test]
    fn a_failure_keeps_its_source_and_its_prospects_when_it_gains_a_subject() {
        let busy = schema_core::Error::Busy("locked".into());
        let failure = Failure::from(busy.clone()).at("app.db");
        assert_eq!((failure.to_string(), failure.can_retry()), (format!("app.db: {busy}"), true));
        assert_eq!(failure.source().and_then(|source| source.downcast_ref()), Some(&busy));
    }
}
