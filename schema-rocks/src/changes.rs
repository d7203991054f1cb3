//! Reading the change log, and keeping its cursors.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rocksdb::WriteBatch;
use schema_core::changes::{
    Anchor, Bookmark, Change, Chunk, Entry, Identity, Layout, Log, Op, PAGE_BYTES, Page, Resume, Watchers,
    no_log, now_ms,
};
use schema_core::{Cell, Error, Result, Table};
use xxhash_rust::xxh3::xxh3_64;

use crate::log::{self, Ends, LogState, Record};
use crate::meta;
use crate::moment::Moment;
use crate::primary::Primary;

/// The change log of a [`RocksStore`](crate::RocksStore). It keeps the database open.
pub struct RocksLog {
    primary: Arc<Primary>,
    /// Every descriptor that a record can name.
    logged: HashMap<[u8; 8], (Table, Arc<Layout>)>,
}

impl RocksLog {
    pub(crate) fn new(primary: Arc<Primary>) -> Result<Self> {
        let mut logged = HashMap::new();
        let records = primary.families.records::<([u8; 8], Table)>(meta::LOGGED)?;
        let was_private = |table: &str, column: &str| {
            records.iter().any(|(_, (_, logged))| logged.name == table && logged.is_private(column))
        };
        for (_, (id, mut table)) in records.iter().cloned() {
            // What is private now, or was before it was dropped, stays out of the changes that were logged before it was.
            if let Some(current) = primary.tables.iter().find(|stored| stored.table().name == table.name) {
                for column in &mut table.columns[table.key_len..] {
                    let is_dropped = current.table().position(&column.name).is_none();
                    column.private |= current.table().is_private(&column.name)
                        || (is_dropped && was_private(&table.name, &column.name));
                }
            }
            let layout = Arc::new(Layout::of(&table));
            logged.insert(id, (table, layout));
        }
        let log = Self { primary, logged };
        log.parts()?;
        Ok(log)
    }

    fn parts(&self) -> Result<(&Primary, &LogState)> {
        let primary = &*self.primary;
        Ok((primary, primary.log.as_ref().filter(|log| !log.is_empty()).ok_or_else(no_log)?))
    }

    /// The database now, and its newest position. Were a record shown before it is on disk, a power cut
    /// could give its position to another.
    fn durable(&self) -> Result<(Moment<'_>, &LogState, u64)> {
        let (primary, log) = self.parts()?;
        let (moment, ends) = {
            let ends = log.ends.lock();
            (primary.snapshot(), *ends)
        };
        primary.wait_for_disk(ends.ticket).map(|()| (moment, log, ends.newest))
    }

    fn entry(&self, position: u64, record: &[u8]) -> Result<Option<Entry>> {
        let damaged = |reason: &dyn std::fmt::Display| {
            Error::format(format_args!("record {position} of the change log"), reason)
        };
        let (table, time_ms, key, before, after) =
            match postcard::from_bytes(record).map_err(|error| damaged(&error))? {
                Record::Start { .. } => return Ok(None),
                Record::Resnapshot { table, .. } => return Ok(Some(Entry::Resnapshot(table.into()))),
                Record::Change { table, time_ms, key, before, after } => (table, time_ms, key, before, after),
            };
        let (table, layout) = self.logged.get(&table).ok_or_else(|| damaged(&"its descriptor is missing"))?;
        let op = match (before, after) {
            (None, _) => Op::Create,
            (_, None) => Op::Delete,
            _ => Op::Update,
        };
        let image = |value| table.cells(key, value).map(|cells| captured(table, cells));
        let after = after.map(image).transpose().map_err(|error| damaged(&error))?;
        let before = before.map(|value| {
            image(value).unwrap_or_else(|_| {
                // Of a corrupt row that was overwritten or deleted, only the key is known.
                let mut cells = table.key_cells(key).unwrap_or_default();
                cells.resize(layout.columns.len(), Cell::Null);
                cells
            })
        });
        Ok(Some(Entry::Change(Change {
            position,
            time_ms,
            op,
            layout: layout.clone(),
            before,
            after,
            rowid: None,
        })))
    }

    fn commit(
        &self,
        fill: impl FnOnce(&Primary, &mut WriteBatch) -> Result<()>,
        records: &[Vec<u8>],
    ) -> Result<()> {
        let (primary, mut batch) = (&*self.primary, WriteBatch::default());
        let guard = primary.lock()?;
        fill(primary, &mut batch)?;
        primary.commit(guard, batch, records)
    }
}

fn captured(table: &Table, mut cells: Vec<Cell>) -> Vec<Cell> {
    let mut columns = table.columns.iter();
    cells.retain(|_| columns.next().is_some_and(|column| !column.private));
    cells
}

impl Log for RocksLog {
    fn path(&self) -> Option<&Path> {
        Some(self.primary.families.db().path())
    }

    fn watchers(&self) -> Option<&Watchers> {
        Some(&self.primary.watchers)
    }

    fn head(&mut self) -> Result<Anchor> {
        let (moment, log, position) = self.durable()?;
        let fingerprint =
            moment.with_value(log.family, &position.to_be_bytes(), |record| Ok(xxh3_64(record)))?;
        Ok(Anchor { position, fingerprint: fingerprint.ok_or_else(no_log)? })
    }

    fn oldest(&mut self) -> Result<Anchor> {
        let (moment, log, _) = self.durable()?;
        let mut records = moment.sweep(log.family, (Vec::new(), None));
        let (key, record) = records.next()?.ok_or_else(no_log)?;
        Ok(Anchor { position: log::position(key)?, fingerprint: xxh3_64(record) })
    }

    fn read(&mut self, after: Anchor, through: u64, limit: usize) -> Result<Option<Page>> {
        let (moment, log, _) = self.durable()?;
        let start = after.position.to_be_bytes();
        let mut records = moment.sweep(log.family, (start.to_vec(), None));
        if records.next()?.is_none_or(|(key, record)| key != start || xxh3_64(record) != after.fingerprint) {
            return Ok(None);
        }
        let (mut page, mut bytes) = (Page { entries: Vec::new(), last: after }, 0);
        while page.entries.len() < limit
            && bytes < PAGE_BYTES
            && page.last.position < through
            && let Some((key, record)) = records.next()?
        {
            page.last = Anchor { position: log::position(key)?, fingerprint: xxh3_64(record) };
            page.entries.extend(self.entry(page.last.position, record)?);
            bytes += record.len();
        }
        Ok(Some(page))
    }

    fn tables(&mut self) -> Result<Vec<Arc<Layout>>> {
        let live = self.primary.live_tables()?;
        let mut layouts: Vec<_> = live
            .iter()
            .filter(|table| table.table().cdc)
            .map(|table| Arc::new(Layout::of(table.table())))
            .collect();
        layouts.sort_by(|a, b| a.table.cmp(&b.table));
        Ok(layouts)
    }

    fn identity(&mut self) -> Result<Identity> {
        let name = self.primary.families.db().get_db_identity();
        let name = name.map_err(|error| Error::Engine(error.into_string()))?;
        Ok(Identity { id: Some(xxh3_64(&name)), oldest_ms: None })
    }

    fn chunk(&mut self, table: &str, resume: Option<&Resume>, limit: usize) -> Result<Option<Chunk>> {
        let (moment, _, head) = self.durable()?;
        let Some(table) =
            moment.tables.iter().find(|stored| stored.table().name == table && stored.table().cdc)
        else {
            return Ok(None);
        };
        let layout = Arc::new(Layout::of(table.table()));
        let start = match resume
            .filter(|resume| resume.layout == layout.fingerprint())
            .map(|resume| &resume.after[..])
        {
            Some([Cell::Blob(key)]) => [&key[..], &[0]].concat(),
            _ => Vec::new(),
        };
        let (mut chunk, mut bytes, time_ms) =
            (Chunk { head, layout, rows: Vec::new(), next: None }, 0, now_ms());
        let mut rows = moment.sweep(table.rows, (start, None));
        while let Some((key, value)) = rows.next()? {
            let cells = table.cells(key, value).map_err(|error| table.corrupt(key, error))?;
            chunk.rows.push(Change::read(&chunk.layout, head, time_ms, captured(table.table(), cells), None));
            bytes += value.len();
            if chunk.rows.len() >= limit || bytes >= PAGE_BYTES {
                chunk.next = Some(Resume {
                    layout: chunk.layout.fingerprint(),
                    after: vec![Cell::Blob(key.to_vec())],
                });
                break;
            }
        }
        Ok(Some(chunk))
    }

    fn resnapshot(&mut self, tables: &[String]) -> Result<()> {
        self.commit(|_, _| Ok(()), &tables.iter().map(|table| Record::resnapshot(table)).collect::<Vec<_>>())
    }

    fn cursors(&mut self) -> Result<Vec<(String, Bookmark)>> {
        self.primary.families.records(meta::CURSOR)
    }

    fn save_cursor(&mut self, name: &str, bookmark: Option<&Bookmark>) -> Result<()> {
        self.commit(
            |primary, batch| primary.families.set_record(batch, &format!("{}{name}", meta::CURSOR), bookmark),
            &[],
        )
    }

    fn truncate(&mut self, position: u64) -> Result<()> {
        let (_, log) = self.parts()?;
        let Ends { oldest, newest, .. } = *log.ends.lock();
        let position = position.min(newest);
        if position <= oldest {
            return Ok(());
        }
        let delete = |primary: &Primary, batch: &mut WriteBatch| {
            log.delete_before(position, &primary.families, batch);
            Ok(())
        };
        self.commit(delete, &[]).map(|()| log.has_deleted_before(position))
    }

    fn wait(&mut self, position: u64, timeout: Duration) -> Result<()> {
        let (_, log) = self.parts()?;
        log.grown.wait_while_for(&mut log.ends.lock(), |ends| ends.newest == position, timeout);
        Ok(())
    }
}
