//! What a backend's change log implements.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Change, Coverage, Layout, Watchers};
use crate::{Cell, Result};

/// A page or a chunk ends with the row that takes it past this size.
#[doc(hidden)]
pub const PAGE_BYTES: usize = 2 << 20;

/// The pause between two calls of [`Log::truncate_briefly`]. A writer that SQLite keeps waiting sleeps no longer
/// than this in its first 100 ms, so it finds the lock free.
pub const TRUNCATE_PAUSE: std::time::Duration = std::time::Duration::from_millis(25);

/// A record of the log: its position, and a hash that tells it from any other record that a restored or
/// cloned file has there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// The record's position.
    pub position: u64,
    /// The hash of the record.
    pub fingerprint: u64,
}

/// A place in the stream of events, from which reading can go on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    pub(super) anchor: Anchor,
    pub(super) running: Option<Snapshot>,
    /// The tables to snapshot next; `None` stands for all.
    pub(super) queued: VecDeque<Option<String>>,
    /// Whatever a reader wants to keep with its saved cursor.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub note: serde_json::Value,
    /// Set in a saved cursor that was removed, and stays only for its note. It keeps no records.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_forgotten: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub scope: Option<String>,
    pub begin: u64,
    pub tables: VecDeque<String>,
    pub resume: Option<Resume>,
    /// The tables that the snapshot may end: they were read whole, or are gone for good.
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    pub complete: VecDeque<String>,
    /// Whether a table in its scope is or was spared, so that each complete one gets an end of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}

impl Bookmark {
    /// The start of a stream: a snapshot of all tables, and every change from now on.
    pub fn fresh(log: &mut impl Log) -> Result<Self> {
        Ok(Self { queued: [None].into(), ..Self::after(log.head()?) })
    }

    /// The place just after a record, with no snapshot to come.
    pub fn after(anchor: Anchor) -> Self {
        Self {
            anchor,
            running: None,
            queued: VecDeque::new(),
            note: serde_json::Value::Null,
            is_forgotten: false,
        }
    }

    /// The last record read.
    pub fn anchor(&self) -> Anchor {
        self.anchor
    }

    /// The position of the last record read.
    pub fn position(&self) -> u64 {
        self.anchor.position
    }

    /// Whether a snapshot is still to be read or finished.
    pub fn in_snapshot(&self) -> bool {
        self.running.is_some() || !self.queued.is_empty()
    }
}

/// What tells a database from another, and a log that was cut or emptied from an older copy of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Identity {
    /// A random number that the database got with its log, and that its copies share.
    pub id: Option<u64>,
    /// When the oldest record that is kept was written, in milliseconds since 1970, if the log can be emptied.
    pub oldest_ms: Option<i64>,
}

/// What a log holds.
#[derive(Debug)]
pub enum Entry {
    /// A row changed.
    Change(Change),
    /// Readers must read this table whole again: it is new, gone or rewritten, or changes were missed.
    Resnapshot(String),
}

/// Consecutive entries.
#[derive(Debug)]
pub struct Page {
    /// The entries. Some records give none.
    pub entries: Vec<Entry>,
    /// The last record read.
    pub last: Anchor,
}

/// Where a snapshot of a table goes on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resume {
    /// The fingerprint of the table's layout. Under another, the table is read from its start.
    pub layout: u64,
    /// The last row read, in the backend's own terms.
    pub after: Vec<Cell>,
}

/// Consecutive rows of a table, read at one moment.
#[derive(Debug)]
pub struct Chunk {
    /// The newest position in the log at that moment.
    pub head: u64,
    /// The table's layout at that moment.
    pub layout: Arc<Layout>,
    /// The rows, as [`Op::Read`](super::Op::Read) changes at `head`.
    pub rows: Vec<Change>,
    /// Where to go on, unless these were the last rows.
    pub next: Option<Resume>,
}

/// A database's change log. It is never empty, and shows only what is on disk.
pub trait Log: Send {
    /// The newest record.
    fn head(&mut self) -> Result<Anchor>;

    /// The oldest record that is kept.
    fn oldest(&mut self) -> Result<Anchor>;

    /// About `limit` records that follow `after`, none past the position `through`. `None` if the log does not
    /// hold `after`.
    fn read(&mut self, after: Anchor, through: u64, limit: usize) -> Result<Option<Page>>;

    /// The tables that are captured now.
    fn tables(&mut self) -> Result<Vec<Arc<Layout>>>;

    /// Up to `limit` rows of a table. `None` if it is not captured.
    fn chunk(&mut self, table: &str, resume: Option<&Resume>, limit: usize) -> Result<Option<Chunk>>;

    /// Makes every reader read these tables whole again.
    fn resnapshot(&mut self, tables: &[String]) -> Result<()>;

    /// The saved cursors, by name.
    fn cursors(&mut self) -> Result<Vec<(String, Bookmark)>>;

    /// Saves a cursor, or with `None` removes it.
    fn save_cursor(&mut self, name: &str, bookmark: Option<&Bookmark>) -> Result<()>;

    /// Removes the records before `position`, which is not past the head.
    fn truncate(&mut self, position: u64) -> Result<()>;

    /// Starts on the same, but keeps other writers waiting for a few milliseconds at most. Returns how far it got,
    /// which is `position` once it is done.
    fn truncate_briefly(&mut self, position: u64) -> Result<u64> {
        self.truncate(position).map(|()| position)
    }

    /// Returns when the log may have grown past `position`, or after `timeout`.
    fn wait(&mut self, position: u64, timeout: std::time::Duration) -> Result<()>;

    /// The tables that are captured now, together with what is not.
    fn coverage(&mut self) -> Result<Coverage> {
        Ok(Coverage { tables: self.tables()?, ..Coverage::default() })
    }

    /// Which database this is.
    fn identity(&mut self) -> Result<Identity> {
        Ok(Identity::default())
    }

    /// The database's file or folder, if it has one.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// The watches of the store that the log belongs to.
    #[doc(hidden)]
    fn watchers(&self) -> Option<&Watchers> {
        None
    }

    /// Whether the log has this very record.
    fn holds(&mut self, anchor: Anchor) -> Result<bool> {
        Ok(self.read(anchor, anchor.position, 1)?.is_some())
    }

    /// The saved cursors that have not been forgotten.
    fn live_cursors(&mut self) -> Result<Vec<(String, Bookmark)>> {
        Ok(self.cursors()?.into_iter().filter(|(_, bookmark)| !bookmark.is_forgotten).collect())
    }

    /// Lets the log be pruned past a cursor. Its note stays, by which an agent that comes back is recognized.
    fn forget_cursor(&mut self, name: &str) -> Result<()> {
        let noted =
            self.cursors()?.into_iter().find(|(saved, bookmark)| saved == name && !bookmark.note.is_null());
        self.save_cursor(
            name,
            noted.map(|(_, bookmark)| Bookmark { is_forgotten: true, ..bookmark }).as_ref(),
        )
    }

    /// The position that every cursor and watch has reached. With none, that is the head's.
    fn slowest(&mut self) -> Result<u64> {
        // The head is read first, so that a cursor created meanwhile starts at or after it.
        let head = self.head()?.position;
        let slowest =
            self.live_cursors()?.iter().map(|(_, bookmark)| bookmark.position()).fold(head, u64::min);
        Ok(self.watchers().map_or(slowest, |watchers| watchers.slowest(slowest)))
    }

    /// Removes the records that every cursor has passed. With no cursors, that is all but the newest.
    fn prune(&mut self) -> Result<()> {
        let slowest = self.slowest()?;
        self.truncate(slowest)
    }
}

/// The time in milliseconds since 1970, as changes carry it.
#[doc(hidden)]
pub fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| i64::try_from(since.as_millis()).unwrap_or(i64::MAX))
}

/// The error for a database in which nothing is captured.
#[doc(hidden)]
pub fn no_log() -> crate::Error {
    crate::Error::Invalid(
        "nothing is captured in this database; mark a table `#[schema(cdc)]`, or run `schema-cdc enable` on a SQLite file"
            .into(),
    )
}

/// A hash of cells, their classes included, that is the same in every release.
#[doc(hidden)]
pub fn hash_cells(cells: &[Cell]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&postcard::to_stdvec(cells).expect("cells always fit a vector"))
}
