//! Reporting progress from inside `CREATE INDEX`. SQLite counts instructions, from which rows are estimated.

use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use schema_core::Result;

use crate::Options;
use crate::sql::OrFail;

const INSTRUCTIONS_PER_REPORT: u16 = 50_000;
/// About what one index of one column takes to read a row, sort it and store its entry.
const INSTRUCTIONS_PER_ENTRY: u64 = 10;

/// The build that is running, if any.
#[derive(Clone, Default)]
pub(super) struct IndexProgress(Arc<Mutex<Option<Build>>>);

struct Build {
    table: String,
    rows: u64,
    indexes: u64,
    instructions: u64,
}

impl IndexProgress {
    /// Runs `work`, during which the builds that it [tracks](Self::track) are reported.
    pub(super) fn report_during<T>(
        connection: &mut Connection,
        options: &Options,
        work: impl FnOnce(&Connection, &Self) -> Result<T>,
    ) -> Result<T> {
        let progress = Self::default();
        let running = progress.clone();
        let options = options.clone();
        let handler = move || {
            if let Some(build) = &mut *running.0.lock() {
                build.instructions += u64::from(INSTRUCTIONS_PER_REPORT);
                let estimate = build.instructions / INSTRUCTIONS_PER_ENTRY / build.indexes;
                // The full count is reported only at the end.
                options.report(&build.table, estimate.min(build.rows.saturating_sub(1)));
            }
            false
        };
        connection.progress_handler(INSTRUCTIONS_PER_REPORT.into(), Some(handler)).or_fail()?;
        let result = work(connection, &progress);
        connection.progress_handler(0, None::<fn() -> bool>).or_fail()?;
        result
    }

    /// Runs `build`, which creates this many indexes on a table of this many rows.
    pub(super) fn track(
        &self,
        table: &str,
        rows: u64,
        indexes: u64,
        build: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        *self.0.lock() = Some(Build { table: table.to_owned(), rows, indexes, instructions: 0 });
        let result = build();
        *self.0.lock() = None;
        result
    }
}
