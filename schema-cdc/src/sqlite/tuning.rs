//! SQLite's options, and our defaults for them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::Connection;
use schema_core::{Error, Result};

use crate::sql::{self, Mode, OrFail, Queries};

type Prepare = Arc<dyn Fn(&Connection) -> rusqlite::Result<()> + Send + Sync>;

/// SQLite's own options, for [`Options::tuning`](schema_core::Options::tuning).
///
/// ```
#[doc = include_str!("../../doctests/path.txt")]
/// let tuning = Tuning::default().cache_bytes(8 << 20).busy_timeout(std::time::Duration::from_secs(1));
/// let db = SqliteStore::<App>::open_with(&path, &Options::default().tuning(tuning))?;
/// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
/// assert!(db.contains::<User>(1)?);
/// # Ok::<(), schema_core::Error>(())
/// ```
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
    ///
    /// ```
    #[doc = include_str!("../../doctests/path.txt")]
    /// let tuning = Tuning::default().cache_bytes(8 << 20).connection(|connection| {
    ///     let size: i64 = connection.pragma_query_value(None, "cache_size", |row| row.get(0))?;
    ///     assert_eq!(size, -8192); // SQLite's way to say 8,192 KiB.
    ///     Ok(())
    /// });
    /// SqliteStore::<App>::open_with(&path, &Options::default().tuning(tuning))?;
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
    }

    /// Sets how long a call waits for another process's lock before it fails; by default 10 seconds.
    ///
    /// ```
    #[doc = include_str!("../../doctests/path.txt")]
    /// let tuning = Tuning::default().busy_timeout(std::time::Duration::from_millis(10));
    /// let db = SqliteStore::<App>::open_with(&path, &Options::default().tuning(tuning))?;
    /// let other_program = schema_cdc::rusqlite::Connection::open(&path).unwrap();
    /// other_program.execute_batch("BEGIN IMMEDIATE").unwrap();
    /// assert!(matches!(db.delete::<User>(1), Err(schema_core::Error::Busy(_))));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn busy_timeout(self, busy_timeout: Duration) -> Self {
        Self { busy_timeout, ..self }
    }

    /// Runs `prepare` on each new connection, to set pragmas or add functions.
    ///
    /// ```
    #[doc = include_str!("../../doctests/path.txt")]
    /// // Keeps the file to 100 pages.
    /// let tuning = Tuning::default().connection(|new| new.pragma_update(None, "max_page_count", 100));
    /// let db = SqliteStore::<App>::open_with(&path, &Options::default().tuning(tuning))?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// assert!(db.put(&User { id: 2, name: "b".repeat(500_000), age: 20 }).is_err());
    /// # Ok::<(), schema_core::Error>(())
    /// ```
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
