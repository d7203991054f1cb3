//! Records turned into changes, with each note settled: was the row replaced, or did it stay?
//!
//! The records that follow a note usually tell. If none does, the table itself does. Every record of one
//! statement has the same time, which shows whether a later write to the row may have been nested in the
//! colliding statement, and so have come before the row was replaced.

use std::collections::HashMap;

use rusqlite::Connection;
use schema_core::changes::{Change, Entry, Op, PAGE_BYTES};
use schema_core::{Cell, Result};

use super::lookahead::Lookahead;
use crate::capture::triggers::outbox::{self, Images, Kind, Record, Touch};
use crate::capture::triggers::source::{Image, Side, Source};
use crate::sql::{self, OrFail};

pub(super) struct Reader<'r> {
    pub connection: &'r Connection,
    pub images: &'r Images,
    pub sources: &'r [Source],
    pub lookahead: &'r mut Lookahead,
}

/// A noted row whose fate is not yet known.
#[derive(Clone, Copy)]
struct Open {
    /// The index of the note in its page.
    note: usize,
    /// The newest record of the row. It would turn into the delete.
    newest: Touch,
}

impl Open {
    /// Learns from the row's next record, and returns the note if it is still open.
    fn follow(self, next: Touch, may_be_nested: bool, replaced: &mut Vec<u64>) -> Option<Self> {
        if matches!(next.kind, Kind::Delete | Kind::Note) {
            return None;
        }
        if self.newest.kind == Kind::Note && next.arrives {
            replaced.push(self.newest.position);
        }
        (may_be_nested && next.time_ms == self.newest.time_ms).then_some(Self { newest: next, ..self })
    }
}

impl Reader<'_> {
    /// The entries of about `limit` records after `after`, and the position of the last.
    pub(super) fn page(&mut self, after: u64, through: u64, limit: usize) -> Result<(Vec<Entry>, u64)> {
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
            let replaced = self.settle(&records, through)?;
            // A nested write to a replaced row must be in the same page as the row's note.
            at_least = replaced.last().copied().unwrap_or(0);
            if at_least <= last {
                for record in
                    records.iter_mut().filter(|record| replaced.binary_search(&record.position).is_ok())
                {
                    record.values.drain(..record.values.len() - self.images[&record.image].0.width());
                    record.kind = Kind::Delete;
                }
                return Ok((records.into_iter().filter_map(|record| self.entry(record)).collect(), last));
            }
        }
    }

    /// Follows the notes in `records`, and returns in order the positions that turn out to be deletes.
    fn settle(&mut self, records: &[Record], through: u64) -> Result<Vec<u64>> {
        let (mut notes, mut replaced) = (HashMap::<u64, Open>::new(), Vec::new());
        for (index, record) in records.iter().enumerate() {
            if record.kind == Kind::Marker || (notes.is_empty() && record.kind != Kind::Note) {
                continue;
            }
            let (row, touch) = (record.row_hash(self.images), record.touch(self.images));
            let followed = notes.remove(&row).and_then(|open| open.follow(touch, true, &mut replaced));
            let opened = (record.kind == Kind::Note).then_some(Open { note: index, newest: touch });
            notes.extend(opened.or(followed).map(|open| (row, open)));
        }
        let mut absent = Vec::new();
        for (row, open) in notes {
            if !self.is_present(&records[open.note])? {
                absent.push((row, open));
            }
        }
        if let (Some(last), false) = (records.last(), absent.is_empty()) {
            self.lookahead.cover(self.connection, self.images, last)?;
        }
        for (row, open) in absent {
            let follow =
                |open: Open, next: &Touch| open.follow(*next, next.position <= through, &mut replaced);
            let unexplained = self.lookahead.of(row).try_fold(open, follow);
            replaced.extend(unexplained.map(|open| open.newest.position));
        }
        replaced.sort_unstable();
        Ok(replaced)
    }

    /// Whether the noted row is in its table now. A table whose image has changed is snapshotted again anyway.
    fn is_present(&self, note: &Record) -> Result<bool> {
        let Some(source) = self.sources.iter().find(|source| source.image == self.images[&note.image].0)
        else {
            return Ok(true);
        };
        let parameters: Vec<_> =
            (1..=note.identity(self.images).count()).map(|at| format!("?{at}")).collect();
        let select = format!("SELECT 1 WHERE {}", source.is_present(Side::Reader, &parameters));
        let mut select = self.connection.prepare_cached(&select).or_fail()?;
        sql::bind_all(&mut select, note.identity(self.images))?;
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
            Kind::Update if !record.touch(self.images).arrives => Op::Update,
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
        image.show_key(&mut newest);
        image.show_key(&mut older);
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

/// Leaves only the layout's columns in `values`.
pub(super) fn take_rowid(image: &Image, values: &mut Vec<Cell>) -> Option<i64> {
    if let Some(Cell::Integer(rowid)) = values.pop_if(|_| image.has_rowid) { Some(rowid) } else { None }
}
