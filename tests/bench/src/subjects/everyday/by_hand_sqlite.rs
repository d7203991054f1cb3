//! rusqlite with cached statements. Where SQL can do a call in one statement, it does.

use std::cell::Cell;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Params};
use schema_workload::{Fields, fold};

use super::{BATCH_ROWS, Calls, Kind, PAGE_ROWS, past, tags};
use crate::subjects::by_hand_sqlite::owned;

const SETUP: &str = "
    PRAGMA journal_mode = WAL; PRAGMA cache_size = -32768; PRAGMA synchronous = NORMAL;
    CREATE TABLE plain (id INTEGER PRIMARY KEY, name TEXT, team INTEGER, score INTEGER, body BLOB);
    CREATE TABLE job (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, team INTEGER, score INTEGER, body BLOB);
    CREATE TABLE named (id INTEGER, name TEXT PRIMARY KEY, team INTEGER, score INTEGER, body BLOB) WITHOUT ROWID;
    CREATE TABLE tagged (id INTEGER PRIMARY KEY, name TEXT, team INTEGER, score INTEGER, body BLOB);
    CREATE TABLE tag (tag INTEGER, id INTEGER, PRIMARY KEY (tag, id)) WITHOUT ROWID;
    CREATE TABLE lease (id INTEGER PRIMARY KEY, name TEXT, team INTEGER, score INTEGER, body BLOB);
    CREATE INDEX lease_by_deadline ON lease (score)";

macro_rules! upsert {
    ($table:literal) => {
        concat!(
            "INSERT INTO ",
            $table,
            " VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET name = ?2, team = ?3, score = ?4, body = ?5"
        )
    };
}

pub struct ByHand {
    connection: Connection,
    clock: Cell<i64>,
}

fn columns(row: &Fields) -> impl Params {
    (row.id.cast_signed(), &row.name, row.team, row.score, &row.body)
}

impl ByHand {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn sum(&self, sql: &str, params: impl Params, most: usize) -> Result<u64> {
        let mut statement = self.connection.prepare_cached(sql)?;
        statement.query_map(params, owned)?.take(most).try_fold(0, |sum, row| Ok(fold(sum, row?)))
    }

    fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.run("BEGIN IMMEDIATE", [])?;
        let output = work()?;
        self.run("COMMIT", []).map(|_| output)
    }

    fn write(&self, kind: Kind, row: &Fields) -> Result<()> {
        let sql = match kind {
            Kind::Plain => upsert!("plain"),
            Kind::Named => upsert!("named"),
            Kind::Expiring => upsert!("lease"),
            Kind::Tagged => self.retag(row).map(|()| upsert!("tagged"))?,
        };
        self.run(sql, columns(row)).map(drop)
    }

    fn retag(&self, row: &Fields) -> Result<()> {
        let id = row.id.cast_signed();
        let read = |old: &rusqlite::Row<'_>| Ok(tags(old.get(0)?, old.get(1)?));
        for tag in
            self.first("SELECT team, score FROM tagged WHERE id = ?", [id], read)?.into_iter().flatten()
        {
            self.run("DELETE FROM tag WHERE tag = ? AND id = ?", [tag, id])?;
        }
        for tag in tags(row.team, row.score) {
            self.run("INSERT INTO tag VALUES (?, ?)", [tag, id])?;
        }
        Ok(())
    }
}

impl Calls for ByHand {
    fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.execute_batch(SETUP)?;
        connection.set_prepared_statement_cache_capacity(32);
        Ok(Self { connection, clock: Cell::new(0) })
    }

    fn settle(&self) -> Result<()> {
        Ok(())
    }

    fn load(&self, kind: Kind, rows: Vec<Fields>) -> Result<()> {
        let write = |rows: &[Fields]| rows.iter().try_for_each(|row| self.write(kind, row));
        rows.chunks(BATCH_ROWS).try_for_each(|rows| self.transaction(|| write(rows)))
    }

    fn put(&self, kind: Kind, row: Fields) -> Result<()> {
        if kind == Kind::Tagged {
            self.transaction(|| self.write(kind, &row))
        } else {
            self.write(kind, &row)
        }
    }

    fn create(&self, row: Fields) -> Result<u64> {
        self.run("INSERT INTO job VALUES (NULL, ?2, ?3, ?4, ?5)", columns(&row))?;
        Ok(self.connection.last_insert_rowid().cast_unsigned())
    }

    fn pop_first(&self) -> Result<u64> {
        self.transaction(|| {
            let read = |row: &rusqlite::Row<'_>| Ok((row.get::<_, i64>(0)?, owned(row)?));
            let first = self.first("SELECT * FROM job ORDER BY id LIMIT 1", [], read)?;
            let Some((id, digest)) = first else { return Ok(0) };
            self.run("DELETE FROM job WHERE id = ?", [id]).map(|_| digest)
        })
    }

    fn update(&self, id: u64) -> Result<bool> {
        Ok(self.run("UPDATE plain SET score = score + 1 WHERE id = ?", [id.cast_signed()])? == 1)
    }

    fn update_or(&self, row: Fields) -> Result<()> {
        let sql = "INSERT INTO plain VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET score = score + 1";
        self.run(sql, columns(&row)).map(drop)
    }

    fn after(&self, row: Fields) -> Result<u64> {
        self.sum("SELECT * FROM plain WHERE id > ? ORDER BY id", [row.id.cast_signed()], PAGE_ROWS)
    }

    fn count(&self, ids: Range<u64>) -> Result<u64> {
        let sql = "SELECT count(*) FROM plain WHERE id >= ? AND id < ?";
        let count = self.first(sql, [ids.start, ids.end].map(u64::cast_signed), |row| row.get(0))?;
        Ok(count.map_or(0, i64::cast_unsigned))
    }

    fn starts_with(&self, stem: &str) -> Result<u64> {
        self.sum(
            "SELECT * FROM named WHERE name >= ? AND name < ? ORDER BY name",
            (stem, past(stem)),
            usize::MAX,
        )
    }

    fn with_tag(&self, tag: i64) -> Result<u64> {
        self.sum(
            "SELECT tagged.* FROM tag JOIN tagged USING (id) WHERE tag = ? ORDER BY tag.id",
            [tag],
            usize::MAX,
        )
    }

    fn set_clock(&self, second: i64) {
        self.clock.set(second);
    }

    fn get_live(&self, id: u64) -> Result<u64> {
        let sql = "SELECT * FROM lease WHERE id = ? AND score > ?";
        Ok(self.first(sql, [id.cast_signed(), self.clock.get()], owned)?.unwrap_or(0))
    }

    fn purge(&self) -> Result<u64> {
        Ok(self.run("DELETE FROM lease WHERE score <= ?", [self.clock.get()])? as u64)
    }
}
