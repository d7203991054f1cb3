//! Reading a copy of `item` without the relay's help.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags};
use schema_test_servers::couchbase::Document;
use serde::Deserialize;

use super::source::Item;

/// A table's size, and a checksum of every byte of its rows in any order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Content {
    pub rows: u64,
    pub checksum: u64,
}

impl Content {
    pub fn of(item: &Item) -> Self {
        Self { rows: 1, checksum: BuildHasherDefault::<DefaultHasher>::new().hash_one(item) }
    }

    /// Returns the checksum.
    pub fn must_equal(self, source: Self) -> Result<u64> {
        ensure!(self == source, "the sink has {self:?}, and the source {source:?}");
        Ok(self.checksum)
    }
}

impl std::iter::Sum for Content {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            rows: sum.rows + part.rows,
            checksum: sum.checksum.wrapping_add(part.checksum),
        })
    }
}

pub fn in_sqlite(path: &Path) -> Result<Content> {
    let connection = Connection::open(path)?;
    let mut select = connection.prepare("SELECT id, name, team, score, body FROM item")?;
    let rows = select.query_map([], |row| {
        let (id, name, team, score, body) = row.try_into()?;
        Ok(Content::of(&Item { id, name, team, score, body }))
    })?;
    Ok(rows.sum::<rusqlite::Result<_>>()?)
}

/// What replaying the file gives.
pub fn in_json_lines(path: &Path) -> Result<Content> {
    #[derive(Deserialize)]
    struct Envelope {
        before: Option<serde_json::Value>,
        after: Option<serde_json::Value>,
    }

    let mut rows = HashMap::new();
    for line in BufReader::new(std::fs::File::open(path)?).lines() {
        match serde_json::from_str(&line?)? {
            Envelope { after: Some(row), .. } => {
                let item = item_from(row)?;
                rows.insert(item.id, Content::of(&item))
            }
            Envelope { before, .. } => rows.remove(&item_from(before.context("a change has no image")?)?.id),
        };
    }
    Ok(rows.into_values().sum())
}

pub fn in_couchbase(documents: &[Document]) -> Result<Content> {
    let rows = documents.iter().map(Document::json).filter(|document| document["kind"] == "row");
    rows.map(|mut document| Ok(Content::of(&item_from(document["data"].take())?))).sum()
}

/// A key too large for a double is written as `{"$integer": "DIGITS"}`.
fn item_from(mut row: serde_json::Value) -> Result<Item> {
    if let Some(digits) = row["id"]["$integer"].as_str() {
        row["id"] = digits.parse::<i64>()?.into();
    }
    Ok(serde_json::from_value(row)?)
}

/// Watches a SQLite sink for a node's rows, which arrive in the order of their keys.
pub struct Arrivals {
    connection: Connection,
    highest: String,
}

impl Arrivals {
    /// `key` is the column that follows `_node` in the table's primary key.
    pub fn watch(path: &Path, node: &str, key: &str) -> Result<Self> {
        let open = || Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE);
        let highest = format!("SELECT id FROM item WHERE _node = '{node}' ORDER BY {key} DESC LIMIT 1");
        Ok(Self { connection: poll(open)?, highest })
    }

    /// Waits for the row `id`, and returns the highest key that has then arrived.
    pub fn wait_for(&self, id: i64) -> Result<i64> {
        poll(|| {
            let highest = self.connection.prepare_cached(&self.highest)?.query_row([], |row| row.get(0))?;
            if highest < id { Err(rusqlite::Error::QueryReturnedNoRows) } else { Ok(highest) }
        })
    }
}

fn poll<T>(attempt: impl Fn() -> rusqlite::Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < Duration::from_mins(3) => {
                std::thread::sleep(Duration::from_millis(1));
            }
            result => return result.context("a row did not reach the sink"),
        }
    }
}
