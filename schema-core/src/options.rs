//! How a store is opened.

use std::sync::Arc;
use std::time::SystemTime;

use crate::Schema;
use crate::deadline::Clock;
use crate::retention::Retention;
use crate::temporary::TemporaryFolder;

/// When a write reaches the disk.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Durability {
    /// Before the write returns. Writers that wait at the same time share one sync.
    #[default]
    Synced,
    /// When the system chooses, or at `flush`. A write survives a crash of the program, but a power cut
    /// may take the newest ones, whole.
    Buffered,
}

/// How far a rewrite or an index build has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The table being worked on.
    pub table: &'a str,
    /// Its rows done and saved so far, those of an interrupted run included. During an index build on SQLite,
    /// an estimate of the rows done.
    pub rows: u64,
}

type OnProgress = dyn Fn(Progress<'_>) + Send + Sync;

/// Options for `open_with`. `T` holds those of the engine.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options<T> {
    #[doc(hidden)]
    pub durability: Durability,
    #[doc(hidden)]
    pub read_only: bool,
    #[doc(hidden)]
    pub tuning: T,
    #[doc(hidden)]
    pub retention: Retention,
    #[doc(hidden)]
    pub temporary: Option<TemporaryFolder>,
    pub(crate) clock: Clock,
    pub(crate) refuse_rewrites: bool,
    pub(crate) adopt: Vec<&'static str>,
    pub(crate) retired: Vec<String>,
    on_progress: Option<Arc<OnProgress>>,
}

impl<T> Options<T> {
    /// Sets when writes reach the disk.
    #[must_use]
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Opens for reading only, which works beside another process that writes.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Fails instead of rewriting a table or building an index, so that opening takes constant time.
    #[must_use]
    pub fn refuse_rewrites(self) -> Self {
        Self { refuse_rewrites: true, ..self }
    }

    /// Lets table `S` take over the column family or SQL table of its name that another program wrote.
    /// Every row is checked first.
    #[must_use]
    pub fn adopt<S: Schema>(mut self) -> Self {
        self.adopt.push(S::DESCRIPTOR.name);
        self
    }

    /// Says that the stored table `name` left the catalog on purpose, so that a new table with its fields is not
    /// taken for it under another name. It is kept until [`Store::drop_retired`](crate::Store::drop_retired).
    #[must_use]
    pub fn retired(mut self, name: &str) -> Self {
        self.retired.push(name.to_owned());
        self
    }

    /// Sets how many of its newest records the change log keeps while it has no cursor; by default 100,000.
    /// With `u64::MAX`, it grows until it is pruned.
    #[must_use]
    pub fn keep_changes(self, records: u64) -> Self {
        Self { retention: Retention { records: records.max(1) }, ..self }
    }

    /// Calls `report` as a rewrite or an index build goes on, every few thousand rows.
    #[must_use]
    pub fn on_progress(self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    /// Sets the clock by which rows expire, for tests. By default it is the system's.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # use std::time::{Duration, SystemTime};
    /// # #[derive(Schema)] struct Lease { #[schema(key)] id: u64, #[schema(expires)] until: SystemTime }
    /// # catalog!(App { Lease });
    /// let tomorrow = || SystemTime::now() + Duration::from_hours(24);
    /// let options = schema_cdc::Options::default().clock(tomorrow);
    /// let db = schema_cdc::SqliteStore::<App>::temporary_with(&options)?;
    /// db.put(&Lease { id: 1, until: SystemTime::now() + Duration::from_hours(1) })?;
    /// assert!(!db.contains::<Lease>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Clock(Some(Arc::new(now))), ..self }
    }

    /// Sets the engine's own options.
    #[must_use]
    pub fn tuning(self, tuning: T) -> Self {
        Self { tuning, ..self }
    }

    #[doc(hidden)]
    pub fn report(&self, table: &str, rows: u64) {
        if let Some(report) = &self.on_progress {
            report(Progress { table, rows });
        }
    }
}
