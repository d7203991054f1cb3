//! rusqlite with cached statements, on one connection in WAL mode with a cache as large as ours.

use std::fs::File;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, Params, Row, Statement};
use schema_workload::{Fields, Read, Setup, Subject, Write, digest, fold};

use super::outboxes::Outbox;

/// A definition of the table `item`.
pub trait Shape: Sync {
    const SQL: &str;
    /// JSON cannot hold a blob, so the tables that are captured have text.
    const HAS_TEXT: bool;
}

macro_rules! shape {
    ($name:ident, $has_text:literal, $unique:literal, $body:literal, $more:literal) => {
        pub struct $name;

        impl Shape for $name {
            const SQL: &str = concat!(
                "CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT NOT NULL",
                $unique,
                ", team INTEGER NOT NULL, score INTEGER NOT NULL, body ",
                $body,
                " NOT NULL);",
                $more
            );
            const HAS_TEXT: bool = $has_text;
        }
    };
}

shape!(Plain, false, "", "BLOB", "");
shape!(Indexed, false, " UNIQUE", "BLOB", "CREATE INDEX item_by_team ON item (team)");
shape!(Text, true, "", "TEXT", "");
shape!(TextUnique, true, " UNIQUE", "TEXT", "");

const GET: &str = "SELECT * FROM item WHERE id = ?";
const INSERT: &str = "INSERT INTO item VALUES (?, ?, ?, ?, ?)";
const UPDATE: &str = "UPDATE item SET name = ?2, team = ?3, score = ?4, body = ?5 WHERE id = ?1";
const UPSERT: &str = "INSERT INTO item VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE \
                      SET name = excluded.name, team = excluded.team, score = excluded.score, body = excluded.body";

pub struct ByHand<S, O> {
    connection: Mutex<Connection>,
    path: PathBuf,
    /// The outbox comes once the table is filled.
    is_captured: bool,
    kinds: PhantomData<(S, O)>,
}

#[inline]
fn fields(row: &Row<'_>) -> rusqlite::Result<Fields> {
    Ok(Fields {
        id: row.get::<_, i64>(0)?.cast_unsigned(),
        name: row.get(1)?,
        team: row.get(2)?,
        score: row.get(3)?,
        body: row.get_ref(4)?.as_bytes()?.to_vec(),
    })
}

#[inline]
pub fn owned(row: &Row<'_>) -> rusqlite::Result<u64> {
    fields(row).map(|row| row.digest())
}

#[inline]
fn viewed(row: &Row<'_>) -> rusqlite::Result<u64> {
    let (name, body) = (row.get_ref(1)?.as_str()?, row.get_ref(4)?.as_bytes()?);
    Ok(digest(key(row)?, name, row.get(2)?, row.get(3)?, body))
}

#[inline]
fn key(row: &Row<'_>) -> rusqlite::Result<u64> {
    row.get(0).map(i64::cast_unsigned)
}

fn run(connection: &Connection, sql: &str) -> Result<()> {
    Ok(connection.prepare_cached(sql)?.execute([]).map(drop)?)
}

fn bounds(ids: &Range<u64>) -> [i64; 2] {
    [ids.start, ids.end].map(u64::cast_signed)
}

impl<S: Shape, O: Outbox> ByHand<S, O> {
    #[inline]
    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().expect("no thread panics")
    }

    #[inline]
    fn first(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row<'_>) -> rusqlite::Result<u64>,
    ) -> Result<u64> {
        Ok(self.connection().prepare_cached(sql)?.query_row(params, read).optional()?.unwrap_or_default())
    }

    #[inline]
    fn sum(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row<'_>) -> rusqlite::Result<u64>,
    ) -> Result<u64> {
        self.connection()
            .prepare_cached(sql)?
            .query_map(params, read)?
            .try_fold(0, |sum, row| Ok(fold(sum, row?)))
    }

    /// Reads each row in one read transaction.
    fn get_each(&self, ids: &[u64], mut take: impl FnMut(Option<Fields>)) -> Result<()> {
        let connection = self.connection();
        run(&connection, "BEGIN")?;
        let mut get = connection.prepare_cached(GET)?;
        for id in ids {
            take(get.query_row([id.cast_signed()], fields).optional()?);
        }
        run(&connection, "COMMIT")
    }

    /// Runs `work` as one commit. A lone statement needs no transaction.
    fn commit(&self, statements: usize, work: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        let connection = self.connection();
        if statements == 1 && !O::NEEDS_TRANSACTION {
            return work(&connection);
        }
        run(&connection, "BEGIN IMMEDIATE")?;
        if self.is_captured { O::around(&connection, work) } else { work(&connection) }?;
        run(&connection, "COMMIT")
    }

    #[inline]
    fn store(statement: &mut Statement<'_>, row: &Fields) -> Result<()> {
        let body = if S::HAS_TEXT { ValueRef::Text(&row.body) } else { ValueRef::Blob(&row.body) };
        Ok(statement.execute((row.id.cast_signed(), &row.name, row.team, row.score, body)).map(drop)?)
    }
}

impl<S: Shape, O: Outbox> Subject for ByHand<S, O> {
    type Row = Fields;

    fn open(setup: &Setup) -> Result<Self> {
        let (is_new, connection) = (!setup.path.exists(), Connection::open(&setup.path)?);
        connection.execute_batch(if setup.is_synced {
            "PRAGMA journal_mode = WAL; PRAGMA cache_size = -32768; PRAGMA synchronous = FULL"
        } else {
            "PRAGMA journal_mode = WAL; PRAGMA cache_size = -32768; PRAGMA synchronous = NORMAL"
        })?;
        if is_new {
            connection.execute_batch(S::SQL)?;
        }
        Ok(Self {
            connection: connection.into(),
            path: setup.path.clone(),
            is_captured: !is_new,
            kinds: PhantomData,
        })
    }

    fn row(fields: Fields) -> Fields {
        fields
    }

    fn settle(&mut self, _: &Setup) -> Result<()> {
        O::install(&self.connection(), &self.path)
    }

    fn drain_log(&self) -> Result<Option<Vec<u64>>> {
        O::drain(&self.connection(), &self.path)
    }

    fn get(&self, id: u64) -> Result<u64> {
        self.first(GET, [id.cast_signed()], owned)
    }

    fn view(&self, id: u64) -> Result<u64> {
        self.first(GET, [id.cast_signed()], viewed)
    }

    fn contains(&self, id: u64) -> Result<bool> {
        Ok(self.connection().prepare_cached("SELECT 1 FROM item WHERE id = ?")?.exists([id.cast_signed()])?)
    }

    fn multi_get(&self, ids: &[u64]) -> Result<u64> {
        // The caller is given all the rows, as by the store's call.
        let mut rows = Vec::with_capacity(ids.len());
        self.get_each(ids, |row| rows.push(row))?;
        Ok(rows.into_iter().map(|row| row.map_or(0, |row| row.digest())).fold(0, fold))
    }

    fn snapshot_get(&self, ids: &[u64]) -> Result<u64> {
        let mut sum = 0;
        self.get_each(ids, |row| sum = fold(sum, row.map_or(0, |row| row.digest()))).map(|()| sum)
    }

    fn scan(&self, how: Read, ids: Range<u64>) -> Result<u64> {
        const RANGE: &str = "SELECT * FROM item WHERE id >= ? AND id < ? ORDER BY id";
        let ids = bounds(&ids);
        match how {
            Read::Rows => self.sum(RANGE, ids, owned),
            Read::Views => self.sum(RANGE, ids, viewed),
            Read::Reversed => {
                self.sum("SELECT * FROM item WHERE id >= ? AND id < ? ORDER BY id DESC", ids, owned)
            }
            Read::Keys => self.sum("SELECT id FROM item WHERE id >= ? AND id < ? ORDER BY id", ids, key),
        }
    }

    fn latest_at_or_before(&self, id: u64) -> Result<u64> {
        self.first("SELECT * FROM item WHERE id <= ? ORDER BY id DESC LIMIT 1", [id.cast_signed()], owned)
    }

    fn find(&self, name: &str) -> Result<u64> {
        self.first("SELECT * FROM item WHERE name = ?", [name], owned)
    }

    fn of_team(&self, team: u32) -> Result<u64> {
        self.sum("SELECT * FROM item WHERE team = ? ORDER BY id", [team], owned)
    }

    fn of_teams(&self, teams: Range<u32>) -> Result<u64> {
        self.sum(
            "SELECT * FROM item WHERE team >= ? AND team < ? ORDER BY team, id",
            [teams.start, teams.end],
            owned,
        )
    }

    fn write(&self, how: Write, rows: &mut Vec<Fields>) -> Result<()> {
        self.commit(rows.len(), |connection| {
            let mut statement = connection.prepare_cached(match how {
                Write::Put => UPSERT,
                Write::Insert => INSERT,
                Write::Update => UPDATE,
            })?;
            rows.iter().try_for_each(|row| Self::store(&mut statement, row))
        })
    }

    fn delete(&self, ids: &[u64]) -> Result<()> {
        self.commit(ids.len(), |connection| {
            let mut delete = connection.prepare_cached("DELETE FROM item WHERE id = ?")?;
            Ok(ids.iter().try_for_each(|id| delete.execute([id.cast_signed()]).map(drop))?)
        })
    }

    fn delete_range(&self, ids: Range<u64>) -> Result<()> {
        self.commit(1, |connection| {
            Ok(connection
                .prepare_cached("DELETE FROM item WHERE id >= ? AND id < ?")?
                .execute(bounds(&ids))
                .map(drop)?)
        })
    }

    fn raise_scores(&self, ids: &[u64]) -> Result<()> {
        self.commit(ids.len() * 2, |connection| {
            let (mut get, mut put) = (connection.prepare_cached(GET)?, connection.prepare_cached(UPSERT)?);
            ids.iter().try_for_each(|id| {
                let row = get.query_row([id.cast_signed()], fields)?;
                Self::store(&mut put, &Fields { score: row.score + 1, ..row })
            })
        })
    }

    /// SQLite has no call that only syncs, and a checkpoint would do more.
    fn flush(&self) -> Result<()> {
        Ok(File::options().write(true).open(format!("{}-wal", self.path.display()))?.sync_data()?)
    }

    fn checkpoint(&self, path: &Path) -> Result<()> {
        self.connection().execute("VACUUM INTO ?", [path.to_str().context("the path is not UTF-8")?])?;
        Ok(File::open(path.parent().context("it has no folder")?)?.sync_all()?)
    }

    fn compact(&self) -> Result<()> {
        Ok(self.connection().execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    fn stats(&self) -> Result<(u64, u64)> {
        let bytes = self.first("SELECT pgsize FROM dbstat WHERE name = 'item' AND aggregate = 1", [], key)?;
        Ok((self.first("SELECT count(*) FROM item", [], key)?, bytes))
    }
}
