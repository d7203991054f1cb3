//! The `rocksdb` crate and postcard, with our options. The queue's two ends are kept in memory.

use std::cell::Cell;
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use rocksdb::{ColumnFamily, ColumnFamilyDescriptor, DB, DBRawIterator, ReadOptions, WriteBatch};
use schema_rocks::Tuning;
use schema_workload::{Fields, digest, fold};
use serde::{Deserialize, Serialize};

use super::{BATCH_ROWS, Calls, Kind, PAGE_ROWS, past, tags};

const FAMILIES: [&str; 8] = ["default", "plain", "job", "named", "tagged", "tag", "lease", "deadline"];

/// A row without its id.
#[derive(Serialize, Deserialize)]
struct Value<'a> {
    name: &'a str,
    team: u32,
    score: i64,
    #[serde(with = "serde_bytes")]
    body: &'a [u8],
}

impl<'a> Value<'a> {
    fn of(row: &'a Fields) -> Self {
        Self { name: &row.name, team: row.team, score: row.score, body: &row.body }
    }

    fn encode(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_extend(self, Vec::with_capacity(self.name.len() + self.body.len() + 32))?)
    }

    /// The caller is given a row of its own, as by the store's calls.
    fn owned(&self, id: u64) -> u64 {
        let name = self.name.to_owned();
        let body = self.body.to_vec();
        digest(id, &name, self.team, self.score, &body)
    }
}

fn decode(bytes: &[u8]) -> Result<Value<'_>> {
    Ok(postcard::from_bytes(bytes)?)
}

/// The id with which a row's key or an index entry ends.
fn id_of(key: &[u8]) -> Result<u64> {
    Ok(u64::from_be_bytes(*key.last_chunk().context("the key is too short")?))
}

fn entry(value: i64, id: u64) -> [u8; 16] {
    (u128::from(value.cast_unsigned()) << 64 | u128::from(id)).to_be_bytes()
}

/// Reads at most `most` rows, and returns their checksum.
fn sum(
    mut rows: DBRawIterator<'_>,
    most: usize,
    mut read: impl FnMut(&[u8], &[u8]) -> Result<u64>,
) -> Result<u64> {
    let mut sum = 0;
    for _ in 0..most {
        let Some((key, value)) = rows.item() else { break };
        sum = fold(sum, read(key, value)?);
        rows.next();
    }
    Ok(rows.status().map(|()| sum)?)
}

pub struct ByHand {
    db: DB,
    /// The keys in the queue. Every write that reads first holds this lock.
    queue: Mutex<Range<u64>>,
    clock: Cell<i64>,
    /// A purge starts here, past what the earlier ones deleted.
    purged_until: Cell<i64>,
}

impl ByHand {
    fn family(&self, name: &str) -> &ColumnFamily {
        self.db.cf_handle(name).expect("it was opened")
    }

    fn lock(&self) -> MutexGuard<'_, Range<u64>> {
        self.queue.lock().expect("no thread panics")
    }

    fn read<T>(&self, family: &str, id: u64, read: impl FnOnce(Value<'_>) -> T) -> Result<Option<T>> {
        let bytes = self.db.get_pinned_cf(self.family(family), id.to_be_bytes())?;
        bytes.map(|bytes| decode(&bytes).map(read)).transpose()
    }

    fn scan(&self, family: &str, start: &[u8], end: &[u8]) -> DBRawIterator<'_> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(end);
        let mut rows = self.db.raw_iterator_cf_opt(self.family(family), options);
        rows.seek(start);
        rows
    }

    /// No two of the rows have the same key.
    fn write(&self, kind: Kind, rows: &[Fields]) -> Result<()> {
        let _writer = self.lock();
        let mut batch = WriteBatch::default();
        for row in rows {
            match kind {
                Kind::Plain => {
                    batch.put_cf(self.family("plain"), row.id.to_be_bytes(), Value::of(row).encode()?);
                }
                Kind::Named => {
                    let value = (row.id, Value { name: "", ..Value::of(row) });
                    batch.put_cf(self.family("named"), &row.name, postcard::to_extend(&value, Vec::new())?);
                }
                Kind::Tagged => {
                    self.index(&mut batch, ["tagged", "tag"], row, |row| tags(row.team, row.score))?;
                }
                Kind::Expiring => self.index(&mut batch, ["lease", "deadline"], row, |row| [row.score])?,
            }
        }
        Ok(self.db.write(batch)?)
    }

    /// Puts a row, and its index entries in place of the old row's.
    fn index<const N: usize>(
        &self,
        batch: &mut WriteBatch,
        [table, index]: [&str; 2],
        row: &Fields,
        values: impl Fn(Value<'_>) -> [i64; N],
    ) -> Result<()> {
        let index = self.family(index);
        for value in self.read(table, row.id, &values)?.into_iter().flatten() {
            batch.delete_cf(index, entry(value, row.id));
        }
        for value in values(Value::of(row)) {
            batch.put_cf(index, entry(value, row.id), []);
        }
        batch.put_cf(self.family(table), row.id.to_be_bytes(), Value::of(row).encode()?);
        Ok(())
    }

    fn add_one(&self, id: u64, absent: Option<&Fields>) -> Result<bool> {
        let _writer = self.lock();
        let changed = self.read("plain", id, |old| Value { score: old.score + 1, ..old }.encode())?;
        let Some(value) = changed.or_else(|| absent.map(|row| Value::of(row).encode())) else {
            return Ok(false);
        };
        self.db.put_cf(self.family("plain"), id.to_be_bytes(), value?)?;
        Ok(true)
    }
}

impl Calls for ByHand {
    fn open(path: &Path) -> Result<Self> {
        let tuning = Tuning::default();
        let mut options = tuning.database_options();
        options.create_missing_column_families(true);
        let families = FAMILIES.map(|name| ColumnFamilyDescriptor::new(name, tuning.family_options(name)));
        let db = DB::open_cf_descriptors(&options, path, families)?;
        Ok(Self { db, queue: Mutex::new(1..1), clock: Cell::new(0), purged_until: Cell::new(0) })
    }

    fn settle(&self) -> Result<()> {
        for name in FAMILIES {
            self.db.compact_range_cf(self.family(name), None::<&[u8]>, None::<&[u8]>);
        }
        Ok(())
    }

    fn load(&self, kind: Kind, rows: Vec<Fields>) -> Result<()> {
        rows.chunks(BATCH_ROWS).try_for_each(|rows| self.write(kind, rows))
    }

    fn put(&self, kind: Kind, row: Fields) -> Result<()> {
        self.write(kind, &[row])
    }

    fn create(&self, row: Fields) -> Result<u64> {
        let mut queue = self.lock();
        let id = queue.end;
        let mut batch = WriteBatch::default();
        batch.put_cf(self.family("job"), id.to_be_bytes(), Value::of(&row).encode()?);
        batch.put("last job", id.to_be_bytes());
        self.db.write(batch)?;
        queue.end += 1;
        Ok(id)
    }

    fn pop_first(&self) -> Result<u64> {
        let mut queue = self.lock();
        let id = queue.start;
        let Some(digest) = self.read("job", id, |job| job.owned(id))? else { return Ok(0) };
        self.db.delete_cf(self.family("job"), id.to_be_bytes())?;
        queue.start += 1;
        Ok(digest)
    }

    fn update(&self, id: u64) -> Result<bool> {
        self.add_one(id, None)
    }

    fn update_or(&self, row: Fields) -> Result<()> {
        self.add_one(row.id, Some(&row)).map(drop)
    }

    fn after(&self, row: Fields) -> Result<u64> {
        let mut rows = self.db.raw_iterator_cf(self.family("plain"));
        rows.seek((row.id + 1).to_be_bytes());
        sum(rows, PAGE_ROWS, |key, value| Ok(decode(value)?.owned(id_of(key)?)))
    }

    fn count(&self, ids: Range<u64>) -> Result<u64> {
        let mut rows = self.scan("plain", &ids.start.to_be_bytes(), &ids.end.to_be_bytes());
        let mut count = 0;
        while rows.valid() {
            count += 1;
            rows.next();
        }
        Ok(rows.status().map(|()| count)?)
    }

    fn starts_with(&self, stem: &str) -> Result<u64> {
        sum(self.scan("named", stem.as_bytes(), past(stem).as_bytes()), usize::MAX, |key, value| {
            let (id, value): (u64, Value<'_>) = postcard::from_bytes(value)?;
            Ok(Value { name: str::from_utf8(key)?, ..value }.owned(id))
        })
    }

    fn with_tag(&self, tag: i64) -> Result<u64> {
        let snapshot = self.db.snapshot();
        let mut reading = ReadOptions::default();
        reading.set_snapshot(&snapshot);
        let mut bounded = ReadOptions::default();
        bounded.set_iterate_upper_bound(entry(tag, u64::MAX));
        let mut entries = snapshot.raw_iterator_cf_opt(self.family("tag"), bounded);
        entries.seek(entry(tag, 0));
        let rows = self.family("tagged");
        sum(entries, usize::MAX, |key, _| {
            let row = self.db.get_pinned_cf_opt(rows, &key[8..], &reading)?.context("an entry has no row")?;
            Ok(decode(&row)?.owned(id_of(key)?))
        })
    }

    fn set_clock(&self, second: i64) {
        self.clock.set(second);
    }

    fn get_live(&self, id: u64) -> Result<u64> {
        let live = |row: Value<'_>| if row.score > self.clock.get() { row.owned(id) } else { 0 };
        Ok(self.read("lease", id, live)?.unwrap_or(0))
    }

    fn purge(&self) -> Result<u64> {
        let _writer = self.lock();
        let now = self.clock.get();
        let [rows, index] = ["lease", "deadline"].map(|name| self.family(name));
        let expired = self.scan("deadline", &entry(self.purged_until.replace(now), 0), &entry(now + 1, 0));
        let mut batch = WriteBatch::default();
        let mut count = 0;
        sum(expired, usize::MAX, |key, _| {
            batch.delete_cf(rows, &key[8..]);
            batch.delete_cf(index, key);
            count += 1;
            Ok(0)
        })?;
        Ok(self.db.write(batch).map(|()| count)?)
    }
}
