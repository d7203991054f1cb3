//! Records turned into changes, with each note settled: was the row replaced, or did it stay?
//!
//! The records that follow a note usually tell. If none does, the table itself does. Every record of one
//! statement has the same time, which shows whether a later write to the row may have been nested in the
//! colliding statement, and so have come before the row was replaced.

use std::collections::HashMap;

use rusqlite::Connection;
use schema_core::changes::{Change, Entry, Op, PAGE_BYTES};
use schema_core::{Cell, Result};

use super::outbox::{self, Kind, Record};
use super::source::{Image, Source};
use crate::sql::{self, OrFail};

/// How many records past a page are searched for the fate of a row that is now absent. If it was deleted
/// later than that, its delete is reported early; the table that a replay ends with is the same.
const LOOKAHEAD: usize = 32_768;

pub(super) struct Reader<'r> {
    pub connection: &'r Connection,
    pub images: &'r HashMap<i64, (Image, bool)>,
    pub sources: &'r [Source],
}

/// An image's number and a row's identity.
type RowId = (i64, Vec<Cell>);

/// A noted row whose fate is not yet known.
struct Open {
    /// The newest record of the row, by index and position. A delete would take its place.
    index: usize,
    position: u64,
    is_note: bool,
    time_ms: i64,
}

#[derive(Default)]
struct Notes {
    open: HashMap<RowId, Open>,
    /// The indexes of the records that turn out to be deletes.
    replaced: Vec<usize>,
}

impl Reader<'_> {
    /// The entries of about `limit` records after `after`, and the position of the last.
    pub(super) fn page(&self, after: u64, through: u64, limit: usize) -> Result<(Vec<Entry>, u64)> {
        let mut at_least = 0;
        loop {
            let (mut records, mut bytes) = (Vec::new(), 0);
            if after < through {
                outbox::read(self.connection, self.images, after, |record| {
                    let position = record.position;
                    bytes += record.values.iter().map(Cell::size).sum::<usize>();
                    records.push(record);
                    position < at_least || (position < through && records.len() < limit && bytes < PAGE_BYTES)
                })?;
            }
            let last = records.last().map_or(after, |record| record.position);
            let notes = self.settle(&records, last, through)?;
            // A nested write to a replaced row must be in the same page as the row's note.
            at_least = notes.open.values().map(|open| open.position).max().unwrap_or(0);
            if at_least <= last {
                for index in notes.replaced.into_iter().chain(notes.open.into_values().map(|open| open.index))
                {
                    let record = &mut records[index];
                    record.values.drain(..record.values.len() - self.images[&record.image].0.width());
                    record.kind = Kind::Delete;
                }
                return Ok((records.into_iter().filter_map(|record| self.entry(record)).collect(), last));
            }
        }
    }

    /// Follows the notes in `records`. Those left open are of rows that were replaced.
    fn settle(&self, records: &[Record], last: u64, through: u64) -> Result<Notes> {
        let mut notes = Notes::default();
        for (index, record) in records.iter().enumerate() {
            self.follow(&mut notes, record, index, true);
            // A table whose image has changed since is snapshotted again anyway.
            if record.kind == Kind::Note && self.images[&record.image].1 {
                let open = Open { index, position: record.position, is_note: true, time_ms: record.time_ms };
                notes.open.insert(self.row_id(record), open);
            }
        }
        let mut absent = HashMap::new();
        for (row, open) in notes.open {
            if !self.is_present(&row)? {
                absent.insert(row, open);
            }
        }
        notes.open = absent;
        let mut left = LOOKAHEAD;
        if !notes.open.is_empty() {
            outbox::read(self.connection, self.images, last, |record| {
                self.follow(&mut notes, &record, usize::MAX, record.position <= through);
                left -= 1;
                left > 0 && !notes.open.is_empty()
            })?;
        }
        Ok(notes)
    }

    /// Learns what a record says about an open note of its row.
    fn follow(&self, notes: &mut Notes, record: &Record, index: usize, may_be_nested: bool) {
        if notes.open.is_empty() || record.kind == Kind::Marker {
            return;
        }
        let row = self.row_id(record);
        let Some(open) = notes.open.remove(&row) else { return };
        if matches!(record.kind, Kind::Delete | Kind::Note) {
            return;
        }
        if open.is_note && (record.kind == Kind::Insert || self.has_moved(record)) {
            notes.replaced.push(open.index);
        }
        if may_be_nested && record.time_ms == open.time_ms {
            notes.open.insert(row, Open { index, position: record.position, is_note: false, ..open });
        }
    }

    /// The row that a record leaves behind, or that it deleted or noted.
    fn row_id(&self, record: &Record) -> RowId {
        let image = &self.images[&record.image].0;
        (
            record.image,
            identity(image, &record.values[record.values.len() - image.width()..])
                .map(Cell::as_key)
                .collect(),
        )
    }

    fn has_moved(&self, update: &Record) -> bool {
        let image = &self.images[&update.image].0;
        let (before, after) = update.values.split_at(image.width());
        !identity(image, before).eq(identity(image, after))
    }

    fn is_present(&self, (image, identity): &RowId) -> Result<bool> {
        let Some(source) = self.sources.iter().find(|source| source.image == self.images[image].0) else {
            return Ok(true);
        };
        let parameters: Vec<_> = (1..=identity.len()).map(|at| format!("?{at}")).collect();
        let mut select = self
            .connection
            .prepare_cached(&format!("SELECT 1 WHERE {}", source.is_present(&parameters)))
            .or_fail()?;
        sql::bind_all(&mut select, identity)?;
        select.raw_query().next().map(|row| row.is_some()).or_fail()
    }

    fn entry(&self, record: Record) -> Option<Entry> {
        let op = match record.kind {
            Kind::Marker => {
                let Cell::Text(table) = &record.values[1] else { return None };
                return Some(Entry::Resnapshot(String::from_utf8_lossy(table).into_owned()));
            }
            Kind::Note => return None,
            Kind::Delete => Op::Delete,
            // The old key has a delete of its own.
            Kind::Update if !self.has_moved(&record) => Op::Update,
            Kind::Update | Kind::Insert => Op::Create,
        };
        let (image, mut older) = (&self.images[&record.image].0, record.values);
        let mut newest = if record.kind == Kind::Update {
            older.split_off(image.width())
        } else {
            std::mem::take(&mut older)
        };
        let rowid = take_rowid(image, &mut newest);
        take_rowid(image, &mut older);
        let (before, after) = match op {
            Op::Delete => (Some(newest), None),
            Op::Update => (Some(older), Some(newest)),
            _ => (None, Some(newest)),
        };
        let Record { position, time_ms, .. } = record;
        Some(Entry::Change(Change {
            position,
            time_ms,
            op,
            layout: image.layout.clone(),
            before,
            after,
            rowid,
        }))
    }
}

fn identity<'v>(image: &'v Image, values: &'v [Cell]) -> impl Iterator<Item = &'v Cell> {
    image.layout.key.iter().map(|at| &values[*at]).chain(values.last().filter(|_| image.has_rowid))
}

/// Leaves only the layout's columns in `values`.
pub(super) fn take_rowid(image: &Image, values: &mut Vec<Cell>) -> Option<i64> {
    if let Some(Cell::Integer(rowid)) = values.pop_if(|_| image.has_rowid) { Some(rowid) } else { None }
}
