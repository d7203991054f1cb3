//! What a `couchbase[s]://` URL says.

use std::fmt;
use std::time::Duration;

use couchbase::durability_level::DurabilityLevel;

use crate::remote::Remote;
use crate::{Failure, Outcome};

pub(super) const PASSWORD_VARIABLE: &str = "SCHEMA_CDC_COUCHBASE_PASSWORD";

/// A collection and the way to it: `couchbase[s]://USER@HOST[:PORT]/BUCKET[/SCOPE/COLLECTION]`. It prints
/// without secrets.
#[derive(Debug, Clone)]
pub struct Keyspace {
    pub(super) remote: Remote,
    pub(super) bucket: String,
    pub(super) scope: String,
    pub(super) collection: String,
    pub(super) durability: DurabilityLevel,
    pub(super) timeout: Duration,
    pub(super) lease: Duration,
}

impl Keyspace {
    /// Parses the URL, and reads its password.
    pub(crate) fn parse(url: &str) -> Outcome<Self> {
        let remote = Remote::parse(url, PASSWORD_VARIABLE, &["durability", "timeout", "lease"])?;
        let [bucket, scope, collection] = match &remote.path()[..] {
            [bucket] => [bucket, "_default", "_default"].map(str::to_owned),
            [bucket, scope, collection] => [bucket, scope, collection].map(String::clone),
            _ => return Err(Failure::fatal("the URL's path is `/BUCKET` or `/BUCKET/SCOPE/COLLECTION`")),
        };
        // Couchbase allows no others, and the names go into statements.
        let is_name =
            |name: &str, also: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c));
        if !(is_name(&bucket, "_-%.") && is_name(&scope, "_-%") && is_name(&collection, "_-%")) {
            return Err(Failure::fatal(
                "the names in the URL's path have only letters, digits, `_`, `-` and `%`, and a bucket's also `.`",
            ));
        }
        let durability = match remote.option("durability").as_deref() {
            None | Some("persist_majority") => DurabilityLevel::PERSIST_TO_MAJORITY,
            Some("persist_active") => DurabilityLevel::MAJORITY_AND_PERSIST_ACTIVE,
            Some("majority") => DurabilityLevel::MAJORITY,
            Some(_) => {
                return Err(Failure::fatal(
                    "`durability` is `persist_majority`, `persist_active` or `majority`",
                ));
            }
        };
        let seconds = |name: &str, default: u64| {
            let given = remote.option(name).map_or(Some(default), |text| text.parse().ok());
            given.filter(|seconds| (1..=3600).contains(seconds)).map(Duration::from_secs).ok_or_else(|| {
                Failure::fatal(format_args!("`{name}` is a number of seconds, from 1 to 3600"))
            })
        };
        let timeout = seconds("timeout", 20)?;
        let lease = seconds("lease", 15)?;
        Ok(Self { remote, bucket, scope, collection, durability, timeout, lease })
    }

    /// The key-value port.
    pub(super) fn port(&self) -> u16 {
        self.remote.port().unwrap_or(if self.remote.is_tls() { 11207 } else { 11210 })
    }
}

impl fmt::Display for Keyspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.remote.fmt(f)
    }
}

pub(super) fn no_answer(timeout: Duration) -> Failure {
    Failure::transient(format_args!("no answer in {} s (the URL's `timeout`)", timeout.as_secs()))
}
