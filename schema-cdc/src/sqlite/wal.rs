//! Keeping the write-ahead log short. SQLite starts it over only when no read is open on it, which never
//! happens while reads overlap.

use std::fs::File;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use schema_core::Result;

use crate::sql::{OrFail, Queries};

/// How long a write waits for the open reads to end.
const PATIENCE: Duration = Duration::from_millis(250);
/// Asking for the file's size at every commit would slow small writes.
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// Twice the size at which SQLite tries by itself.
const LEAST_LIMIT: u64 = 8 << 20;

pub(super) struct WalBound {
    /// SQLite cuts the file to `journal_size_limit` when it starts over, so a longer one is overdue.
    limit: u64,
    /// The size at which the last wait was in vain. The next comes a whole `limit` later.
    gave_up_at: u64,
    looked: Instant,
}

impl WalBound {
    pub(super) fn new(connection: &Connection) -> Result<Self> {
        let limit = connection.first::<i64>("PRAGMA journal_size_limit", [])?.unwrap_or(-1);
        let limit = u64::try_from(limit).map_or(u64::MAX, |limit| limit.max(LEAST_LIMIT));
        Ok(Self { limit, gave_up_at: 0, looked: Instant::now() })
    }

    /// Call it after a commit, before the next writer is let in. A failure leaves only a longer log.
    pub(super) fn enforce(&mut self, connection: &Connection, wal: &File) {
        if self.looked.elapsed() < LOOK_EVERY {
            return;
        }
        self.looked = Instant::now();
        let size = wal.metadata().map_or(0, |wal| wal.len());
        if size < self.gave_up_at {
            self.gave_up_at = 0;
        }
        if size - self.gave_up_at <= self.limit {
            return;
        }
        // SQLite's own wait is for one slot of readers, which new reads can keep taken for ever.
        self.gave_up_at = loop {
            match checkpoint(connection, "RESTART") {
                Ok(true) => break 0,
                Ok(false) if self.looked.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(2)),
                _ => break size,
            }
        };
    }
}

/// Runs a checkpoint that waits for nobody, and returns whether it got through.
pub(super) fn checkpoint(connection: &Connection, mode: &str) -> Result<bool> {
    let timeout = connection.query_row("PRAGMA busy_timeout", [], |row| row.get::<_, u32>(0)).or_fail()?;
    connection.busy_timeout(Duration::ZERO).or_fail()?;
    let was_blocked = connection.first::<bool>(&format!("PRAGMA wal_checkpoint({mode})"), []);
    connection.busy_timeout(Duration::from_millis(timeout.into())).or_fail()?;
    Ok(was_blocked? == Some(false))
}
