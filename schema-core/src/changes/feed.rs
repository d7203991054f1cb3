//! The log and its snapshots, merged into one stream of events.

use std::collections::VecDeque;

use super::log::Snapshot;
use super::{Bookmark, Chunk, Coverage, Entry, Event, Log};
use crate::Result;

/// Reads a [`Log`] from a [`Bookmark`] that the caller keeps. It never writes.
pub struct Feed<L> {
    log: L,
    at: Bookmark,
    /// Rows that must wait until the changes they already reflect have been returned.
    pending: Option<Chunk>,
}

impl<L: Log> Feed<L> {
    /// Reads `log` from `bookmark`.
    pub fn new(log: L, bookmark: Bookmark) -> Self {
        Self { log, at: bookmark, pending: None }
    }

    /// The bookmark after the events returned so far.
    pub fn bookmark(&self) -> &Bookmark {
        &self.at
    }

    /// Goes on from another bookmark.
    pub fn seek(&mut self, bookmark: Bookmark) {
        (self.at, self.pending) = (bookmark, None);
    }

    /// The log being read.
    pub fn log(&mut self) -> &mut L {
        &mut self.log
    }

    /// About `limit` more events; none if there are no more for now.
    ///
    /// If the log no longer has the bookmark, because it was cut short or the file was restored, the stream
    /// starts over with a snapshot of all tables. Each `SnapshotBegin` comes alone, and so does each
    /// `SnapshotEnd`, which never covers a table that the log [spares](Coverage::spares).
    pub fn read(&mut self, limit: usize) -> Result<Vec<Event>> {
        let limit = limit.max(1);
        loop {
            if let Some(event) = self.advance_snapshot(limit)? {
                return Ok(vec![event]);
            }
            let through = self.pending.as_ref().map_or(u64::MAX, |chunk| chunk.head);
            let Some(page) = self.log.read(self.at.anchor, through, limit)? else {
                let fresh = Bookmark::fresh(&mut self.log)?;
                self.seek(fresh);
                continue;
            };
            let moved = page.last != self.at.anchor;
            self.at.anchor = page.last;
            let mut events = Vec::with_capacity(page.entries.len());
            for entry in page.entries {
                match entry {
                    Entry::Change(change) => events.push(Event::Row(change)),
                    Entry::Resnapshot(table) => self.queue(table),
                }
            }
            if !moved {
                self.release(&mut events);
            }
            if !events.is_empty() || !(moved || self.at.in_snapshot()) {
                return Ok(events);
            }
        }
    }

    /// Fetches the next chunk of the snapshot under way, or returns the event that begins or ends one.
    fn advance_snapshot(&mut self, limit: usize) -> Result<Option<Event>> {
        let Some(snapshot) = &mut self.at.running else { return self.begin_snapshot() };
        while self.pending.is_none() {
            let Some(table) = snapshot.tables.front() else { return self.end_snapshot() };
            self.pending = self.log.chunk(table, snapshot.resume.as_ref(), limit)?;
            if self.pending.is_some() {
                break;
            }
            snapshot.resume = None;
            let coverage = self.log.coverage()?;
            if coverage.spares(table) {
                snapshot.is_partial = true;
                snapshot.tables.pop_front();
            } else if coverage.tables.iter().all(|layout| layout.table != *table) {
                snapshot.complete.extend(snapshot.tables.pop_front());
            }
        }
        Ok(None)
    }

    fn begin_snapshot(&mut self) -> Result<Option<Event>> {
        let Some(scope) = self.at.queued.front().cloned() else { return Ok(None) };
        let coverage = self.log.coverage()?;
        self.at.queued.pop_front();
        let is_partial = spares_any(&coverage, scope.as_deref());
        let (tables, complete) = match &scope {
            Some(_) if is_partial => return Ok(None),
            Some(table) => ([table.clone()].into(), VecDeque::new()),
            None => {
                (coverage.tables.iter().map(|layout| layout.table.clone()).collect(), coverage.retired.into())
            }
        };
        let begin = self.at.position();
        self.at.running =
            Some(Snapshot { scope: scope.clone(), begin, tables, resume: None, complete, is_partial });
        Ok(Some(Event::SnapshotBegin { table: scope }))
    }

    /// The next end of a snapshot whose tables have all been read or passed over.
    fn end_snapshot(&mut self) -> Result<Option<Event>> {
        let coverage = self.log.coverage()?;
        let Some(mut snapshot) = self.at.running.take() else { return Ok(None) };
        let begin = snapshot.begin;
        snapshot.is_partial |= spares_any(&coverage, snapshot.scope.as_deref());
        if !snapshot.is_partial {
            return Ok(Some(Event::SnapshotEnd { table: snapshot.scope, begin }));
        }
        snapshot.complete.retain(|table| !coverage.spares(table));
        let end = snapshot.complete.pop_front().map(|table| Event::SnapshotEnd { table: Some(table), begin });
        self.at.running = Some(snapshot).filter(|snapshot| !snapshot.complete.is_empty());
        Ok(end)
    }

    /// Returns the pending rows, now that the log has been read up to their moment.
    fn release(&mut self, events: &mut Vec<Event>) {
        let (Some(chunk), Some(snapshot)) = (self.pending.take(), &mut self.at.running) else { return };
        events.extend(chunk.rows.into_iter().map(Event::Row));
        snapshot.resume = chunk.next;
        if snapshot.resume.is_none() {
            snapshot.complete.extend(snapshot.tables.pop_front());
        }
    }

    fn queue(&mut self, table: String) {
        if let Some(snapshot) = &mut self.at.running
            && snapshot.tables.front() == Some(&table)
        {
            // The table may have been rebuilt in another order.
            (snapshot.resume, self.pending) = (None, None);
        }
        let scope = Some(table);
        if !self.at.queued.contains(&scope) {
            self.at.queued.push_back(scope);
        }
    }
}

/// Whether the table is spared; with `None`, whether any is.
fn spares_any(coverage: &Coverage, scope: Option<&str>) -> bool {
    scope.map_or_else(|| coverage.spared().next().is_some(), |table| coverage.spares(table))
}
