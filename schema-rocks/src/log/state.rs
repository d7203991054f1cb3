//! The two ends of the log, shared by its writers and readers.

use parking_lot::{Condvar, Mutex};
use rocksdb::WriteBatch;
use schema_core::backend::Retention;
use schema_core::{Error, Result};

use crate::engine_error;
use crate::families::{Families, Family};

pub(crate) struct LogState {
    pub family: Family,
    pub(crate) ends: Mutex<Ends>,
    pub(crate) grown: Condvar,
}

#[derive(Clone, Copy)]
pub(crate) struct Ends {
    pub oldest: u64,
    pub newest: u64,
    /// The commit to wait for before the newest record is on disk.
    pub ticket: u64,
    /// The newest position when a cut was last due.
    looked_at: u64,
}

pub(crate) fn position(key: &[u8]) -> Result<u64> {
    key.try_into()
        .map(u64::from_be_bytes)
        .map_err(|_| Error::format("the change log", "a key is not a position"))
}

impl LogState {
    /// The log, if the database has one.
    pub(crate) fn load(families: &Families) -> Result<Option<Self>> {
        let Ok(family) = families.find(crate::LOG_FAMILY) else { return Ok(None) };
        let mut keys = families.db().raw_iterator_cf(families.handle(family));
        keys.seek_to_first();
        let oldest = keys.key().map_or(Ok(0), position)?;
        keys.status().map_err(engine_error)?;
        keys.seek_to_last();
        let newest = keys.key().map_or(Ok(0), position)?;
        keys.status().map_err(engine_error)?;
        Ok(Some(Self {
            family,
            ends: Mutex::new(Ends { oldest, newest, ticket: 0, looked_at: 0 }),
            grown: Condvar::new(),
        }))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ends.lock().newest == 0
    }

    /// Once in each step of a log that has outgrown `retention`, the oldest position to keep.
    pub(crate) fn due_cut(&self, retention: Retention) -> Option<u64> {
        let mut ends = self.ends.lock();
        let keep_from = retention.oldest(ends.newest);
        if keep_from <= ends.oldest || ends.newest - ends.looked_at < retention.step() {
            return None;
        }
        ends.looked_at = ends.newest;
        Some(keep_from)
    }

    /// Adds the removal of the records before `position` to `batch`.
    pub(crate) fn delete_before(&self, position: u64, families: &Families, batch: &mut WriteBatch) {
        /// Range tombstones slow every read until they are compacted, so short runs are deleted one by one.
        const MOST_SINGLY: u64 = 256;
        let family = families.handle(self.family);
        let oldest = self.ends.lock().oldest;
        if position.saturating_sub(oldest) > MOST_SINGLY {
            batch.delete_range_cf(family, oldest.to_be_bytes(), position.to_be_bytes());
        } else {
            (oldest..position).for_each(|old| batch.delete_cf(family, old.to_be_bytes()));
        }
    }

    /// Call it once the batch of [`Self::delete_before`] is written.
    pub(crate) fn has_deleted_before(&self, position: u64) {
        let mut ends = self.ends.lock();
        ends.oldest = ends.oldest.max(position);
    }

    /// Adds `records` to `batch` and has `write` commit it. Both return the commit's ticket.
    pub(crate) fn append(
        &self,
        families: &Families,
        mut batch: WriteBatch,
        records: &[Vec<u8>],
        write: impl FnOnce(WriteBatch) -> Result<u64>,
    ) -> Result<u64> {
        // Held over the write, so that a snapshot taken under it has exactly the records up to `newest`.
        let mut ends = self.ends.lock();
        let mut newest = ends.newest;
        for record in records {
            newest += 1;
            batch.put_cf(families.handle(self.family), newest.to_be_bytes(), record);
        }
        *ends = Ends { newest, ticket: write(batch)?, ..*ends };
        self.grown.notify_all();
        Ok(ends.ticket)
    }
}
