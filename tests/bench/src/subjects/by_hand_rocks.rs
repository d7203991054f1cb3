//! The `rocksdb` crate and postcard, with our options: pinned reads, raw iterators and reused buffers.

use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use rocksdb::{
    ColumnFamily, ColumnFamilyDescriptor, DB, DBRawIterator, ReadOptions, WriteBatch, WriteOptions,
    properties,
};
use schema_rocks::Tuning;
use schema_workload::{Fields, Read, Setup, Subject, Write, digest, fold};
use serde::{Deserialize, Serialize};

const FAMILY: &str = "item";

#[derive(Serialize, Deserialize)]
pub struct Value {
    name: String,
    team: u32,
    score: i64,
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
}

#[derive(Deserialize)]
struct View<'a> {
    name: &'a str,
    team: u32,
    score: i64,
    body: &'a [u8],
}

#[inline]
fn owned(id: u64, bytes: &[u8]) -> Result<u64> {
    let value: Value = postcard::from_bytes(bytes)?;
    Ok(digest(id, &value.name, value.team, value.score, &value.body))
}

#[inline]
fn viewed(id: u64, bytes: &[u8]) -> Result<u64> {
    let view: View<'_> = postcard::from_bytes(bytes)?;
    Ok(digest(id, view.name, view.team, view.score, view.body))
}

fn open(path: &Path) -> Result<DB> {
    let tuning = Tuning::default();
    let mut options = tuning.database_options();
    options.create_missing_column_families(true);
    let families =
        ["default", FAMILY].map(|name| ColumnFamilyDescriptor::new(name, tuning.family_options(name)));
    Ok(DB::open_cf_descriptors(&options, path, families)?)
}

/// Leaves our options in a folder, for a program with another version of the crate. Returns the cache's size,
/// which RocksDB does not save.
pub fn save_options(path: &Path) -> Result<u64> {
    open(path)?.property_int_value(properties::BLOCK_CACHE_CAPACITY)?.context("there is no block cache")
}

pub struct ByHand {
    db: DB,
    reading: ReadOptions,
    writing: WriteOptions,
    /// Held by writes that read first.
    writer: Mutex<()>,
}

impl ByHand {
    #[inline]
    fn family(&self) -> &ColumnFamily {
        self.db.cf_handle(FAMILY).expect("it was opened")
    }

    #[inline]
    fn read(
        &self,
        id: u64,
        options: &ReadOptions,
        decode: impl Fn(u64, &[u8]) -> Result<u64>,
    ) -> Result<u64> {
        self.db
            .get_pinned_cf_opt(self.family(), id.to_be_bytes(), options)?
            .map_or(Ok(0), |bytes| decode(id, &bytes))
    }

    fn commit(&self, batch: WriteBatch) -> Result<()> {
        Ok(self.db.write_opt(batch, &self.writing)?)
    }
}

#[inline]
fn sum<'a>(
    mut rows: DBRawIterator<'a>,
    step: impl Fn(&mut DBRawIterator<'a>),
    decode: impl Fn(u64, &[u8]) -> Result<u64>,
) -> Result<u64> {
    let mut sum = 0;
    while let Some((key, value)) = rows.item() {
        sum = fold(sum, decode(u64::from_be_bytes(key.try_into()?), value)?);
        step(&mut rows);
    }
    Ok(rows.status().map(|()| sum)?)
}

impl Subject for ByHand {
    type Row = (u64, Value);

    fn open(setup: &Setup) -> Result<Self> {
        let mut writing = WriteOptions::default();
        writing.set_sync(setup.is_synced);
        Ok(Self {
            db: open(&setup.path)?,
            reading: ReadOptions::default(),
            writing,
            writer: Mutex::default(),
        })
    }

    fn row(Fields { id, name, team, score, body }: Fields) -> Self::Row {
        (id, Value { name, team, score, body })
    }

    fn settle(&mut self, _: &Setup) -> Result<()> {
        self.compact()
    }

    fn get(&self, id: u64) -> Result<u64> {
        self.read(id, &self.reading, owned)
    }

    fn view(&self, id: u64) -> Result<u64> {
        self.read(id, &self.reading, viewed)
    }

    fn contains(&self, id: u64) -> Result<bool> {
        Ok(self.read(id, &self.reading, |_, _| Ok(1))? == 1)
    }

    fn multi_get(&self, ids: &[u64]) -> Result<u64> {
        let keys: Vec<_> = ids.iter().map(|id| id.to_be_bytes()).collect();
        let values = self.db.batched_multi_get_cf_opt(self.family(), &keys, false, &self.reading);
        // The caller is given all the rows, as by the store's call.
        let decode = |bytes: &[u8]| postcard::from_bytes::<Value>(bytes);
        let mut rows = Vec::with_capacity(ids.len());
        for value in values {
            rows.push(value?.as_deref().map(decode).transpose()?);
        }
        let digests = ids
            .iter()
            .zip(rows)
            .map(|(id, row)| row.map_or(0, |row| digest(*id, &row.name, row.team, row.score, &row.body)));
        Ok(digests.fold(0, fold))
    }

    fn snapshot_get(&self, ids: &[u64]) -> Result<u64> {
        let (snapshot, mut options) = (self.db.snapshot(), ReadOptions::default());
        options.set_snapshot(&snapshot);
        ids.iter().try_fold(0, |sum, id| Ok(fold(sum, self.read(*id, &options, owned)?)))
    }

    fn scan(&self, how: Read, ids: Range<u64>) -> Result<u64> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(ids.end.to_be_bytes());
        if how == Read::Reversed {
            options.set_iterate_lower_bound(ids.start.to_be_bytes());
        }
        let mut rows = self.db.raw_iterator_cf_opt(self.family(), options);
        if how == Read::Reversed {
            rows.seek_to_last();
        } else {
            rows.seek(ids.start.to_be_bytes());
        }
        match how {
            Read::Rows => sum(rows, DBRawIterator::next, owned),
            Read::Reversed => sum(rows, DBRawIterator::prev, owned),
            Read::Views => sum(rows, DBRawIterator::next, viewed),
            Read::Keys => sum(rows, DBRawIterator::next, |id, _| Ok(id)),
        }
    }

    fn latest_at_or_before(&self, id: u64) -> Result<u64> {
        let mut rows = self.db.raw_iterator_cf(self.family());
        rows.seek_for_prev(id.to_be_bytes());
        rows.status()?;
        rows.item().map_or(Ok(0), |(key, value)| owned(u64::from_be_bytes(key.try_into()?), value))
    }

    fn write(&self, how: Write, rows: &mut Vec<Self::Row>) -> Result<()> {
        let _alone = (how == Write::Insert).then(|| self.writer.lock());
        let (family, mut batch, mut bytes) = (self.family(), WriteBatch::default(), Vec::new());
        for (id, value) in rows {
            ensure!(how != Write::Insert || !self.contains(*id)?, "the key exists");
            bytes.clear();
            bytes = postcard::to_extend(value, bytes)?;
            batch.put_cf(family, id.to_be_bytes(), &bytes);
        }
        self.commit(batch)
    }

    fn delete(&self, ids: &[u64]) -> Result<()> {
        let (family, mut batch) = (self.family(), WriteBatch::default());
        for id in ids {
            batch.delete_cf(family, id.to_be_bytes());
        }
        self.commit(batch)
    }

    fn delete_range(&self, ids: Range<u64>) -> Result<()> {
        Ok(self.db.delete_range_cf_opt(
            self.family(),
            ids.start.to_be_bytes(),
            ids.end.to_be_bytes(),
            &self.writing,
        )?)
    }

    fn raise_scores(&self, ids: &[u64]) -> Result<()> {
        let _alone = self.writer.lock();
        let (family, mut batch, mut bytes) = (self.family(), WriteBatch::default(), Vec::new());
        for key in ids.iter().map(|id| id.to_be_bytes()) {
            let stored =
                self.db.get_pinned_cf_opt(family, key, &self.reading)?.context("a row is missing")?;
            let mut value: Value = postcard::from_bytes(&stored)?;
            value.score += 1;
            bytes.clear();
            bytes = postcard::to_extend(&value, bytes)?;
            batch.put_cf(family, key, &bytes);
        }
        self.commit(batch)
    }

    fn flush(&self) -> Result<()> {
        Ok(self.db.flush_wal(true)?)
    }

    fn checkpoint(&self, path: &Path) -> Result<()> {
        Ok(rocksdb::checkpoint::Checkpoint::new(&self.db)?.create_checkpoint(path)?)
    }

    fn compact(&self) -> Result<()> {
        self.db.flush_cf(self.family())?;
        let mut options = rocksdb::CompactOptions::default();
        options.set_bottommost_level_compaction(rocksdb::BottommostLevelCompaction::ForceOptimized);
        self.db.compact_range_cf_opt(self.family(), None::<&[u8]>, None::<&[u8]>, &options);
        Ok(())
    }

    fn stats(&self) -> Result<(u64, u64)> {
        let property =
            |name| self.db.property_int_value_cf(self.family(), name).map(Option::unwrap_or_default);
        let bytes =
            property(properties::LIVE_SST_FILES_SIZE)? + property(properties::CUR_SIZE_ALL_MEM_TABLES)?;
        Ok((property(properties::ESTIMATE_NUM_KEYS)?, bytes))
    }
}
