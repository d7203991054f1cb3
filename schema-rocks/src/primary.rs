//! The instance that writes, and the path of a write to the disk.

use std::io;
use std::sync::Arc;

use rocksdb::{FlushOptions, ReadOptions, WriteBatch, WriteOptions};
use schema_core::backend::{GroupSync, Placement, Retention, TemporaryFolder, Writer, WriterGuard};
use schema_core::changes::{Bookmark, Watchers};
use schema_core::{Durability, Error, Result};

use crate::families::{Families, Set};
use crate::gaps::Gaps;
use crate::log::LogState;
use crate::moment::{Hold, Moment};
use crate::recent::Recent;
use crate::stored::Stored;
use crate::wal::{self, Synced, SyncedFile};
use crate::{Options, engine_error, meta};

/// The first bytes of a key, as a number that sorts as they do and is quicker to compare.
fn head(key: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|at| key.get(at).copied().unwrap_or_default());
    u64::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded))
}

pub(crate) struct Primary {
    pub families: Families,
    pub tables: Arc<[Stored]>,
    pub log: Option<LogState>,
    pub watchers: Watchers,
    pub recent: Recent,
    pub gaps: Gaps,
    writer: Writer<()>,
    sync: GroupSync,
    synced: SyncedFile,
    first_log: Option<u64>,
    durability: Durability,
    retention: Retention,
    // The crate would otherwise build these anew for every call.
    pub read_options: ReadOptions,
    write_options: WriteOptions,
    _temporary: Option<TemporaryFolder>,
}

impl Primary {
    pub(crate) fn new(families: Families, tables: Arc<[Stored]>, options: &Options) -> Result<Self> {
        let is_untuned = |name: &String| options.tuning.adjustments(name).next().is_none();
        let db = families.db();
        let first_log = wal::first_log(db)?;
        db.flush_wal(true).map_err(engine_error)?;
        Ok(Self {
            synced: SyncedFile::create(
                db.path(),
                Synced { sequence: db.latest_sequence_number(), first_log },
            )?,
            first_log,
            retention: options.retention,
            recent: Recent::new(options.tuning.row_cache(), families.names().iter().map(is_untuned)),
            gaps: Gaps::new(families.names().len()),
            log: LogState::load(&families)?,
            watchers: Watchers::default(),
            families,
            tables,
            writer: Writer::new(()),
            sync: GroupSync::default(),
            durability: options.durability,
            read_options: ReadOptions::default(),
            write_options: WriteOptions::default(),
            _temporary: options.temporary.clone(),
        })
    }

    pub(crate) fn snapshot(&self) -> Moment<'_> {
        let recent = self.recent.now();
        let gaps = self.gaps.now();
        Moment::new(&self.families, &self.tables, Hold::Snapshot(self.families.db().snapshot(), recent))
            .with_gaps(gaps)
    }

    /// The tables that are stored now: a retired one may have been dropped since the store opened.
    pub(crate) fn live_tables(&self) -> Result<Vec<&Stored>> {
        let stored = self.families.records::<serde::de::IgnoredAny>(Placement::KEY)?;
        Ok(self
            .tables
            .iter()
            .filter(|table| stored.iter().any(|(name, _)| *name == table.table().name))
            .collect())
    }

    pub(crate) fn flush(&self) -> Result<()> {
        self.wait_for_disk(self.sync.committed())
    }

    pub(crate) fn lock(&self) -> Result<WriterGuard<'_, ()>> {
        let guard = self.writer.lock()?;
        self.sync.check().map(|()| guard)
    }

    /// Sets or deletes keys. Writes that read nothing need no staging, and are put together outside the lock.
    pub(crate) fn write_blind(&self, writes: &[Set<'_>]) -> Result<()> {
        // The memtable takes keys faster in their order. Those of one key keep theirs.
        let mut order: Vec<_> = writes.iter().map(|write| (write.0, head(write.1), write)).collect();
        order.sort_by_key(|&(family, head, (_, key, _))| (family, head, *key));
        let batch = self.families.batch([], order.iter().map(|(.., write)| **write));
        let guard = self.lock()?;
        for &(family, key, _) in writes {
            self.recent.will_write(&guard, family, Some(key));
        }
        self.gaps.will_write(&guard, writes.iter().map(|&(family, key, value)| (family, value.map(|_| key))));
        self.commit(guard, batch, &[])
    }

    /// Writes unsynced and lets the next writer in before waiting for the disk, so that they can share a sync.
    /// [`Recent::will_write`] and [`Gaps::will_write`] must have been told of each row and index entry in the batch.
    pub(crate) fn commit(
        &self,
        guard: WriterGuard<'_, ()>,
        batch: WriteBatch,
        records: &[Vec<u8>],
    ) -> Result<()> {
        let write = |batch| {
            self.families
                .db()
                .write_opt(batch, &self.write_options)
                .map_err(engine_error)
                .map(|()| self.sync.committed())
        };
        let ticket = match &self.log {
            Some(log) if !records.is_empty() => self.append(log, batch, records, write),
            _ => write(batch),
        };
        self.recent.has_written(&guard);
        self.gaps.has_written(&guard);
        drop(guard);
        let ticket = ticket?;
        if self.durability == Durability::Synced { self.wait_for_disk(ticket) } else { Ok(()) }
    }

    /// Adds `records` to the change log. While that has no cursor, its oldest go in the same batch.
    fn append(
        &self,
        log: &LogState,
        mut batch: WriteBatch,
        records: &[Vec<u8>],
        write: impl FnOnce(WriteBatch) -> Result<u64>,
    ) -> Result<u64> {
        if let Some(keep_from) = log.due_cut(self.retention)
            && self.families.records::<Bookmark>(meta::CURSOR)?.iter().all(|(_, cursor)| cursor.is_forgotten)
        {
            let keep_from = self.watchers.slowest(keep_from);
            log.delete_before(keep_from, &self.families, &mut batch);
            let ticket = log.append(&self.families, batch, records, write)?;
            log.has_deleted_before(keep_from);
            return Ok(ticket);
        }
        log.append(&self.families, batch, records, write)
    }

    pub(crate) fn wait_for_disk(&self, ticket: u64) -> Result<()> {
        self.sync.wait(ticket, || {
            let db = self.families.db();
            let synced = Synced { sequence: db.latest_sequence_number(), first_log: self.first_log };
            db.flush_wal(true).map_err(io::Error::other)?;
            self.synced.write(synced)
        })
    }

    /// Moves every write from the write-ahead log to table files, so that a closed store needs no log.
    fn close(&self) -> Result<()> {
        self.flush()?;
        let db = self.families.db();
        db.flush_cfs_opt(self.families.handles(), &FlushOptions::default()).map_err(engine_error)?;
        let closed = Synced { sequence: db.latest_sequence_number(), first_log: None };
        self.synced.write_durably(closed).map_err(|error| Error::open(db.path(), error))
    }
}

impl Drop for Primary {
    fn drop(&mut self) {
        // After a failure the log still has the writes, and the next open takes this for a crash.
        let _ = self.close();
    }
}
