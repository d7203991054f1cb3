//! SQLite's options, and our defaults for them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::Connection;
use schema_core::{Error, Result};

use crate::sql::{self, Mode, OrFail, Queries};

type Prepare = Arc<dyn Fn(&Connection) -> rusqlite::Result<()> + Send + Sync>;

/// SQLite's own options, for [`Options::tuning`](schema_core::Options::tuning).
#[derive(Clone)]
pub struct Tuning {
    cache_bytes: usize,
    busy_timeout: Duration,
    prepare: Option<Prepare>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { cache_bytes: 32 << 20, busy_timeout: sql::BUSY_TIMEOUT, prepare: None }
    }
}

impl Tuning {
    /// Sets the size of each connection's page cache; by default 32 MiB. A store has one
    /// connection that writes, one for each open read, and a few idle ones.
    #[must_use]
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
    }

    /// Sets how long a call waits for another process's lock before it fails; by default 10 seconds.
    #[must_use]
    pub fn busy_timeout(self, busy_timeout: Duration) -> Self {
        Self { busy_timeout, ..self }
    }

    /// Runs `prepare` on each new connection, to set pragmas or add functions.
    #[must_use]
    pub fn connection(
        self,
        prepare: impl Fn(&Connection) -> rusqlite::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { prepare: Some(Arc::new(prepare)), ..self }
    }

    pub(super) fn connect(&self, path: &Path, mode: Mode) -> Result<Connection> {
        let connection = sql::connect(path, mode, self.busy_timeout)?;
        connection.script(&format!(
            "PRAGMA cache_size = -{}; PRAGMA journal_size_limit = 67108864",
            self.cache_bytes >> 10
        ))?;
        self.prepare.as_ref().map_or(Ok(()), |prepare| prepare(&connection)).or_fail()?;
        // SQLite compares the stored bytes, and UTF-16 sorts in another order than a `String`.
        if connection.first::<String>("PRAGMA encoding", [])?.as_deref() != Some("UTF-8") {
            let reason = "its text is UTF-16, and a store needs UTF-8; load its `.dump` into a new file";
            return Err(Error::open(path, reason));
        }
        Ok(connection)
    }
}
