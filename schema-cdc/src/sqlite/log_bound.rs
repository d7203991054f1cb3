//! Keeping the change log short while no cursor reads it.

use std::time::{Duration, Instant};

use rusqlite::Connection;
use schema_core::Result;
use schema_core::backend::Retention;
use schema_core::changes::Watchers;

use crate::sql::Queries;

/// Other programs' writes are not counted, so the log is also looked at after this long.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How much of an old backlog one write removes.
const SLICE: u64 = 50_000;

pub(super) struct LogBound {
    retention: Retention,
    watchers: Watchers,
    /// The connection's count of changed rows at the last look, and its time.
    looked: Option<(u64, Instant)>,
}

impl LogBound {
    pub(super) fn new(retention: Retention, watchers: Watchers) -> Self {
        Self { retention, watchers, looked: None }
    }

    /// Call it at the start of a write transaction, so that no cursor is made meanwhile.
    #[inline]
    pub(super) fn enforce(&mut self, connection: &Connection) -> Result<()> {
        let changed = self.looked.map_or(0, |(changes, _)| connection.total_changes() - changes);
        if changed < self.retention.step() && self.looked.is_some_and(|(_, when)| when.elapsed() < LOOK_EVERY)
        {
            return Ok(());
        }
        self.cut(connection, changed + SLICE)?;
        self.looked = Some((connection.total_changes(), Instant::now()));
        Ok(())
    }

    #[cold]
    fn cut(&self, connection: &Connection, most: u64) -> Result<()> {
        let has_log = connection.has("_cdc_log")? && connection.has("_cdc_cursors")?;
        let live_cursor =
            "SELECT 1 FROM _cdc_cursors WHERE name <> x'' AND bookmark ->> 'is_forgotten' IS NULL LIMIT 1";
        if !has_log || connection.first::<bool>(live_cursor, [])?.is_some() {
            return Ok(());
        }
        let end =
            |select| connection.first::<i64>(select, []).map(|seq| seq.unwrap_or_default().cast_unsigned());
        let oldest = end("SELECT seq FROM _cdc_log ORDER BY seq LIMIT 1")?;
        let newest = end("SELECT seq FROM _cdc_log ORDER BY seq DESC LIMIT 1")?;
        let keep_from = self.watchers.slowest(self.retention.oldest(newest).min(oldest + most));
        // A wide record spans rows, and only its last has a tag.
        let delete = "DELETE FROM _cdc_log WHERE seq < \
                      (SELECT seq FROM _cdc_log WHERE seq <= ? AND tag NOT NULL ORDER BY seq DESC LIMIT 1)";
        connection.run(delete, [keep_from.cast_signed()]).map(drop)
    }
}
