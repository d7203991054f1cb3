//! A node's database, with the one table `item`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::Connection;
use schema_cdc::capture::{self, Selection};
use schema_core::prelude::*;
use schema_rocks::RocksStore;
use schema_workload::{Data, Fields, Generator};

use super::copies::{self, Content};
pub use super::edge::Item;
use super::edge::{Edge, open_store};
use crate::subjects::outboxes::{Json, Outbox};

pub const NAME: &str = "source";
const WRITES_PER_COMMIT: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A SQLite file with no triggers yet.
    Bare,
    Sqlite,
    Rocks,
    /// A SQLite file with the JSON triggers.
    Recipe,
}

/// A write to the row at a position.
#[derive(Clone, Copy)]
pub enum Write {
    Put { at: u64, edition: u64 },
    Delete { at: u64 },
}

pub struct Source {
    pub kind: Kind,
    pub rows: Generator,
    path: PathBuf,
}

pub fn inserts(positions: Range<u64>) -> impl Iterator<Item = Write> {
    positions.map(|at| Write::Put { at, edition: 0 })
}

/// Of `count` writes, half insert, 40% update scattered rows and 10% delete. The last inserts the highest key,
/// at the position `count / 2`.
pub fn mixed(count: u64) -> impl Iterator<Item = Write> {
    let rows = count / 2;
    // A prime above every table's size, so that no row is picked twice.
    let scattered = (0..rows - 1).map(move |turn| (turn, turn * 15_485_863 % rows));
    let changes = scattered
        .map(|(turn, at)| if turn % 5 == 4 { Write::Delete { at } } else { Write::Put { at, edition: 1 } });
    inserts(0..rows).chain(changes).chain(inserts(rows..rows + 1))
}

impl Source {
    pub fn create(folder: &Path, kind: Kind, data: Data) -> Result<Self> {
        let source = Self { kind, rows: Generator::new(data), path: folder.join(NAME) };
        if kind == Kind::Rocks {
            return open_store(&source.path).map(|_| source);
        }
        let connection = source.connect()?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; \
             CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT, team INTEGER, score INTEGER, body TEXT)",
        )?;
        match kind {
            Kind::Sqlite => drop(capture::enable(&source.path, &Selection::default())?),
            Kind::Recipe => Json::<false>::install(&connection, &source.path)?,
            Kind::Bare | Kind::Rocks => {}
        }
        Ok(source)
    }

    /// The application's connection.
    pub fn connect(&self) -> Result<Connection> {
        let connection = Connection::open(&self.path)?;
        connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -131072")?;
        Ok(connection)
    }

    /// Makes the writes, and leaves nothing for the database to finish during a timed run.
    pub fn write(&self, writes: impl Iterator<Item = Write>) -> Result<()> {
        if self.kind == Kind::Rocks {
            return self.write_store(writes);
        }
        let connection = self.connect()?;
        connection.execute_batch("BEGIN")?;
        for (count, write) in (1..).zip(writes) {
            self.execute(&connection, write)?;
            if count % (100 * WRITES_PER_COMMIT) == 0 {
                connection.execute_batch("COMMIT; BEGIN")?;
            }
        }
        Ok(connection.execute_batch("COMMIT")?)
    }

    pub fn execute(&self, connection: &Connection, write: Write) -> Result<()> {
        match write {
            Write::Put { at, edition } => {
                let Item { id, name, team, score, body } = self.item(at, edition)?;
                let put = match edition {
                    0 => "INSERT INTO item VALUES (?, ?, ?, ?, ?)",
                    _ => "UPDATE item SET name = ?2, team = ?3, score = ?4, body = ?5 WHERE id = ?1",
                };
                connection.prepare_cached(put)?.execute((id, name, team, score, body))
            }
            Write::Delete { at } => {
                connection.prepare_cached("DELETE FROM item WHERE id = ?")?.execute([self.id(at)])
            }
        }?;
        Ok(())
    }

    fn write_store(&self, writes: impl Iterator<Item = Write>) -> Result<()> {
        let store = RocksStore::<Edge>::open(&self.path)?;
        let mut batch = store.batch();
        for write in writes {
            match write {
                Write::Put { at, edition } => batch.put(&self.item(at, edition)?),
                Write::Delete { at } => batch.delete::<Item>(self.id(at)),
            }?;
            if batch.len() == WRITES_PER_COMMIT {
                store.write(std::mem::take(&mut batch))?;
            }
        }
        store.write(batch)?;
        Ok(store.compact()?)
    }

    pub fn id(&self, at: u64) -> i64 {
        self.rows.id(at).cast_signed()
    }

    fn item(&self, at: u64, edition: u64) -> Result<Item> {
        let Fields { id, name, team, score, body } = self.rows.row(at, edition);
        Ok(Item { id: id.cast_signed(), name, team, score, body: String::from_utf8(body)? })
    }

    pub fn content(&self) -> Result<Content> {
        if self.kind == Kind::Rocks {
            open_store(&self.path)?.scan::<Item>().map(|item| Ok(Content::of(&item?))).sum()
        } else {
            copies::in_sqlite(&self.path)
        }
    }
}
