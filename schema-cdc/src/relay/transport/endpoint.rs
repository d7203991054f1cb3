//! The sinks and brokers that a URL can name.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::relay::{Destination, Receiver};
use crate::sink::{JsonlSink, Sink, SqliteSink};
use crate::{Failure, Outcome};

/// A sink or a broker, parsed from its URL. It prints without secrets.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a process has one or two")]
pub enum Endpoint {
    /// `sqlite:PATH`.
    Sqlite(PathBuf),
    /// `jsonl:PATH`.
    Jsonl(PathBuf),
    /// `amqp[s]://USER@HOST:PORT/VHOST`.
    #[cfg(feature = "amqp")]
    Amqp(super::amqp::Broker),
    /// `couchbase[s]://USER@HOST:PORT/BUCKET/SCOPE/COLLECTION`.
    #[cfg(feature = "couchbase")]
    Couchbase(crate::sink::Keyspace),
}

impl FromStr for Endpoint {
    type Err = Failure;

    fn from_str(url: &str) -> Outcome<Self> {
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        // `sqlite://a.db` is a relative path to some tools and `sqlite:///a.db` to others.
        let path = || match rest {
            "" => Err(Failure::fatal(format_args!("`{scheme}:` needs a path, as in `{scheme}:central`"))),
            _ if rest.starts_with("//") => {
                Err(Failure::fatal(format_args!("write `{scheme}:PATH`, with no `//`")))
            }
            _ => Ok(PathBuf::from(rest)),
        };
        match &scheme.to_ascii_lowercase()[..] {
            "sqlite" => path().map(Self::Sqlite),
            "jsonl" => path().map(Self::Jsonl),
            #[cfg(feature = "amqp")]
            "amqp" | "amqps" => super::amqp::Broker::parse(url).map(Self::Amqp),
            #[cfg(feature = "couchbase")]
            "couchbase" | "couchbases" => crate::sink::Keyspace::parse(url).map(Self::Couchbase),
            _ => Err(Failure::fatal(
                "a URL is `sqlite:PATH`, `jsonl:PATH`, or, with their features, `amqp[s]://...` or `couchbase[s]://...`",
            )),
        }
    }
}

impl Endpoint {
    /// Opens the sink. Without `create`, a file that no relay has written is refused. A sink's calls block, so
    /// async code makes them in `spawn_blocking`.
    pub fn sink(&self, create: bool) -> Outcome<Box<dyn Sink>> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(SqliteSink::open(path, create)?),
            Self::Jsonl(path) => Box::new(JsonlSink::open(path, create)?),
            #[cfg(feature = "couchbase")]
            Self::Couchbase(keyspace) => {
                Box::new(crate::sink::CouchbaseSink::open(keyspace.clone(), create)?)
            }
            #[cfg(feature = "amqp")]
            Self::Amqp(_) => return Err(Failure::fatal("a broker holds no rows; name the consumer's sink")),
        })
    }

    /// Opens the sink for frames, which are lifted to the newest version in `schemas`.
    pub fn receiver(&self, create: bool, schemas: Option<&Path>) -> Outcome<Receiver> {
        let receiver = Receiver::new(self.sink(create)?);
        match schemas {
            Some(dir) => receiver.with_schemas(dir),
            None => Ok(receiver),
        }
    }

    /// Opens the sink or the broker for an agent.
    pub fn destination(&self, schemas: Option<&Path>) -> Outcome<Box<dyn Destination>> {
        #[cfg(feature = "amqp")]
        if let Self::Amqp(broker) = self {
            if schemas.is_some() {
                return Err(Failure::fatal(
                    "through a broker, it is the consumer that lifts changes; give the schema versions to it",
                ));
            }
            return Ok(Box::new(broker.publisher()?));
        }
        Ok(Box::new(self.receiver(true, schemas)?))
    }

    /// Opens the sink, or the way to it through the broker, for [`verify`](crate::relay::verify). It creates none.
    pub fn existing(&self) -> Outcome<Box<dyn Destination>> {
        #[cfg(feature = "amqp")]
        if let Self::Amqp(broker) = self {
            return Ok(Box::new(broker.publisher()?));
        }
        Ok(Box::new(self.receiver(false, None)?))
    }

    /// The name of the cursor that an agent keeps in its log for this destination.
    #[cfg(feature = "cli")]
    pub(crate) fn cursor_name(&self, node: &str) -> String {
        format!("{node} to {self}")
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // One file must have one name from any working folder.
        let whole = |path: &PathBuf| std::fs::canonicalize(path).unwrap_or_else(|_| path.clone());
        match self {
            Self::Sqlite(path) => write!(f, "sqlite:{}", whole(path).display()),
            Self::Jsonl(path) => write!(f, "jsonl:{}", whole(path).display()),
            #[cfg(feature = "amqp")]
            Self::Amqp(broker) => broker.fmt(f),
            #[cfg(feature = "couchbase")]
            Self::Couchbase(keyspace) => keyspace.fmt(f),
        }
    }
}
