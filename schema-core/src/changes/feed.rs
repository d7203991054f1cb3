//! The log and its snapshots, merged into one stream of events.

use super::log::Snapshot;
use super::{Bookmark, Chunk, Entry, Event, Log};
use crate::Result;

/// Reads a [`Log`] from a [`Bookmark`] that the caller keeps. It never writes.
pub struct Feed<L> {
    log: L,
    at: Bookmark,
    /// Rows that must wait until the changes they already reflect have been returned.
    held: Option<Chunk>,
}

impl<L: Log> Feed<L> {
    /// Reads `log` from `bookmark`.
    pub fn new(log: L, bookmark: Bookmark) -> Self {
        Self { log, at: bookmark, held: None }
    }

    /// The place after the events returned so far.
    pub fn bookmark(&self) -> &Bookmark {
        &self.at
    }

    /// Goes on from another place.
    pub fn seek(&mut self, bookmark: Bookmark) {
        (self.at, self.held) = (bookmark, None);
    }

    /// The log being read.
    pub fn log(&mut self) -> &mut L {
        &mut self.log
    }

    /// About `limit` more events; none if there are no more for now.
    ///
    /// If the log no longer holds the bookmark, because it was cut short or the file was restored, the stream
    /// starts over with a snapshot of all tables. Each `SnapshotBegin` comes alone.
    pub fn read(&mut self, limit: usize) -> Result<Vec<Event>> {
        let limit = limit.max(1);
        loop {
            if let Some(event) = self.advance_snapshot(limit)? {
                return Ok(vec![event]);
            }
            let through = self.held.as_ref().map_or(u64::MAX, |chunk| chunk.head);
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

    /// Holds the next chunk of the snapshot under way, or returns the event that begins or ends one.
    fn advance_snapshot(&mut self, limit: usize) -> Result<Option<Event>> {
        let Some(snapshot) = &mut self.at.running else {
            let Some(scope) = self.at.queued.front().cloned() else { return Ok(None) };
            let tables = match &scope {
                Some(table) => [table.clone()].into(),
                None => self.log.tables()?.iter().map(|layout| layout.table.clone()).collect(),
            };
            self.at.queued.pop_front();
            self.at.running =
                Some(Snapshot { scope: scope.clone(), begin: self.at.position(), tables, resume: None });
            return Ok(Some(Event::SnapshotBegin { table: scope }));
        };
        while self.held.is_none() {
            let Some(table) = snapshot.tables.front() else {
                let end = Event::SnapshotEnd { table: snapshot.scope.take(), begin: snapshot.begin };
                self.at.running = None;
                return Ok(Some(end));
            };
            self.held = self.log.chunk(table, snapshot.resume.as_ref(), limit)?;
            if self.held.is_none() {
                snapshot.tables.pop_front();
                snapshot.resume = None;
            }
        }
        Ok(None)
    }

    /// Returns the held rows, now that the log has been read up to their moment.
    fn release(&mut self, events: &mut Vec<Event>) {
        let (Some(chunk), Some(snapshot)) = (self.held.take(), &mut self.at.running) else { return };
        events.extend(chunk.rows.into_iter().map(Event::Row));
        snapshot.resume = chunk.next;
        if snapshot.resume.is_none() {
            snapshot.tables.pop_front();
        }
    }

    fn queue(&mut self, table: String) {
        if let Some(snapshot) = &mut self.at.running
            && snapshot.tables.front() == Some(&table)
        {
            // The table may have been rebuilt in another order.
            (snapshot.resume, self.held) = (None, None);
        }
        let scope = Some(table);
        if !self.at.queued.contains(&scope) {
            self.at.queued.push_back(scope);
        }
    }
}
