//! The instance that writes, and the path of a write to the disk.

use std::sync::Arc;

use rocksdb::{ReadOptions, WriteBatch, WriteOptions};
use schema_core::backend::{GroupSync, Placement, Writer, WriterGuard};
use schema_core::{Durability, Result};

use crate::engine_error;
use crate::families::Families;
use crate::log::LogState;
use crate::moment::{Hold, Moment};
use crate::stored::Stored;

pub(crate) struct Primary {
    pub families: Families,
    pub tables: Arc<[Stored]>,
    pub log: Option<LogState>,
    writer: Writer<()>,
    sync: GroupSync,
    durability: Durability,
    // The crate would otherwise build these anew for every call.
    pub read_options: ReadOptions,
    write_options: WriteOptions,
}

impl Primary {
    pub(crate) fn new(families: Families, tables: Arc<[Stored]>, durability: Durability) -> Result<Self> {
        Ok(Self {
            log: LogState::load(&families)?,
            families,
            tables,
            writer: Writer::new(()),
            sync: GroupSync::default(),
            durability,
            read_options: ReadOptions::default(),
            write_options: WriteOptions::default(),
        })
    }

    pub(crate) fn snapshot(&self) -> Moment<'_> {
        Moment::new(&self.families, &self.tables, Hold::Snapshot(self.families.db().snapshot()))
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

    /// Writes unsynced and lets the next writer in before waiting for the disk, so that they can share a sync.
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
            Some(log) if !records.is_empty() => log.append(&self.families, batch, records, write)?,
            _ => write(batch)?,
        };
        drop(guard);
        if self.durability == Durability::Synced { self.wait_for_disk(ticket) } else { Ok(()) }
    }

    pub(crate) fn wait_for_disk(&self, ticket: u64) -> Result<()> {
        self.sync.wait(ticket, || self.families.db().flush_wal(true))
    }
}
