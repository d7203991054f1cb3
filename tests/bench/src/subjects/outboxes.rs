//! The ways to capture the changes of the table `item`.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::fallible_streaming_iterator::FallibleStreamingIterator;
use rusqlite::hooks::Action;
use rusqlite::session::ChangesetIter;
use rusqlite::{Connection, OptionalExtension};
use schema_cdc::capture::{self, Capture, Selection};
use schema_core::Cell;
use schema_core::changes::{Cursor, Event, Log, Op};
use serde::Deserialize;

pub trait Outbox: Sync {
    /// Whether even one statement needs a transaction, to commit with its record.
    const NEEDS_TRANSACTION: bool = false;

    fn install(connection: &Connection, path: &Path) -> Result<()>;

    /// Reads every new change, and returns their keys.
    fn drain(connection: &Connection, path: &Path) -> Result<Option<Vec<u64>>>;

    /// Runs the writes of one transaction.
    fn around(connection: &Connection, work: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        work(connection)
    }
}

pub struct Bare;

impl Outbox for Bare {
    fn install(_: &Connection, _: &Path) -> Result<()> {
        Ok(())
    }

    fn drain(_: &Connection, _: &Path) -> Result<Option<Vec<u64>>> {
        Ok(None)
    }
}

/// With `KEEPS`, the outbox starts with a change for each row, and nothing is removed from it.
pub struct Ours<const KEEPS: bool>;

const TOUCH_EVERY_ROW: &str = "UPDATE item SET score = score";

impl<const KEEPS: bool> Outbox for Ours<KEEPS> {
    fn install(connection: &Connection, path: &Path) -> Result<()> {
        capture::enable(path, &Selection::default())?;
        if KEEPS {
            Cursor::open(Capture::open(path)?, "idle")?;
            connection.execute(TOUCH_EVERY_ROW, [])?;
        }
        Ok(())
    }

    fn drain(_: &Connection, path: &Path) -> Result<Option<Vec<u64>>> {
        let key = |event: &Event| match event {
            Event::Row(change) if change.op != Op::Read => match change.key().next() {
                Some(Cell::Integer(id)) => Ok(Some(id.cast_unsigned())),
                other => anyhow::bail!("the key is {other:?}"),
            },
            _ => Ok(None),
        };
        drain(Cursor::open(Capture::open(path)?, "bench")?, key).map(Some)
    }
}

/// Reads a cursor to its end and commits it.
pub fn drain(mut cursor: Cursor<impl Log>, key: impl Fn(&Event) -> Result<Option<u64>>) -> Result<Vec<u64>> {
    let mut keys = Vec::new();
    while let events = cursor.read(1000)?
        && !events.is_empty()
    {
        for event in &events {
            keys.extend(key(event)?);
        }
    }
    Ok(cursor.commit().map(|()| keys)?)
}

/// The usual recipe. `KEEPS` is as for [`Ours`].
pub struct Json<const KEEPS: bool>;

impl<const KEEPS: bool> Outbox for Json<KEEPS> {
    fn install(connection: &Connection, _: &Path) -> Result<()> {
        connection.execute_batch(
            "CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, \
             event_id TEXT NOT NULL UNIQUE DEFAULT (lower(hex(randomblob(16)))), table_name TEXT NOT NULL, \
             operation TEXT NOT NULL, before TEXT, after TEXT, created_at TEXT DEFAULT CURRENT_TIMESTAMP, \
             processed INTEGER DEFAULT 0)",
        )?;
        create_json_triggers(connection)?;
        if KEEPS {
            connection.execute(TOUCH_EVERY_ROW, [])?;
        }
        Ok(())
    }

    fn drain(connection: &Connection, _: &Path) -> Result<Option<Vec<u64>>> {
        if !KEEPS {
            return drain_json(connection).map(Some);
        }
        // Searching from the end spares reading the whole outbox.
        let done = "SELECT id FROM outbox WHERE processed ORDER BY id DESC LIMIT 1";
        let done = connection.query_row(done, [], |row| row.get(0)).optional()?.unwrap_or_default();
        let (keys, last) = read_json(connection, done)?;
        connection.execute("UPDATE outbox SET processed = 1 WHERE id > ? AND id <= ?", [done, last])?;
        Ok(Some(keys))
    }
}

/// The same images, and nothing else.
pub struct PlainJson;

impl Outbox for PlainJson {
    fn install(connection: &Connection, _: &Path) -> Result<()> {
        connection.execute_batch(
            "CREATE TABLE outbox (id INTEGER PRIMARY KEY, table_name, operation, before, after)",
        )?;
        create_json_triggers(connection)
    }

    fn drain(connection: &Connection, _: &Path) -> Result<Option<Vec<u64>>> {
        drain_json(connection).map(Some)
    }
}

fn create_json_triggers(connection: &Connection) -> Result<()> {
    let image = |row: &str| {
        let members =
            ["id", "name", "team", "score", "body"].map(|column| format!("'{column}', {row}.{column}"));
        format!("json_object({})", members.join(", "))
    };
    let (old, new) = (image("OLD"), image("NEW"));
    for (operation, before, after) in
        [("INSERT", "NULL", &new[..]), ("UPDATE", &old, &new), ("DELETE", &old, "NULL")]
    {
        connection.execute_batch(&format!(
            "CREATE TRIGGER on_{operation} AFTER {operation} ON item BEGIN \
             INSERT INTO outbox (table_name, operation, before, after) VALUES ('item', '{operation}', {before}, {after}); END"
        ))?;
    }
    Ok(())
}

fn drain_json(connection: &Connection) -> Result<Vec<u64>> {
    let (keys, last) = read_json(connection, 0)?;
    connection.execute("DELETE FROM outbox WHERE id <= ?", [last])?;
    Ok(keys)
}

/// The keys of the changes after the id `after`, and the last id.
fn read_json(connection: &Connection, after: i64) -> Result<(Vec<u64>, i64)> {
    #[derive(Deserialize)]
    #[allow(dead_code, reason = "parsed as a reader would")]
    struct Item {
        id: u64,
        name: String,
        team: u32,
        score: i64,
        body: String,
    }

    let (mut keys, mut last) = (Vec::new(), after);
    let mut select =
        connection.prepare_cached("SELECT id, before, after FROM outbox WHERE id > ? ORDER BY id")?;
    let mut rows = select.query([after])?;
    while let Some(row) = rows.next()? {
        let image = |at| -> Result<Option<Item>> {
            Ok(row.get_ref(at)?.as_str_or_null()?.map(serde_json::from_str).transpose()?)
        };
        keys.push(image(2)?.or(image(1)?).context("a change has no image")?.id);
        last = row.get(0)?;
    }
    Ok((keys, last))
}

/// SQLite's session extension. Each transaction's changeset is stored in that transaction, so none is lost.
pub struct Session;

impl Outbox for Session {
    const NEEDS_TRANSACTION: bool = true;

    fn install(connection: &Connection, _: &Path) -> Result<()> {
        Ok(connection.execute_batch("CREATE TABLE outbox (id INTEGER PRIMARY KEY, changeset BLOB)")?)
    }

    fn around(connection: &Connection, work: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        let (mut session, mut changeset) = (rusqlite::session::Session::new(connection)?, Vec::new());
        session.attach(Some("item"))?;
        work(connection)?;
        session.changeset_strm(&mut changeset)?;
        Ok(connection
            .prepare_cached("INSERT INTO outbox (changeset) VALUES (?)")?
            .execute([changeset])
            .map(drop)?)
    }

    fn drain(connection: &Connection, _: &Path) -> Result<Option<Vec<u64>>> {
        let (mut keys, mut select) = (Vec::new(), connection.prepare_cached("SELECT changeset FROM outbox")?);
        for changeset in select.query_map([], |row| row.get::<_, Vec<u8>>(0))? {
            let changeset = changeset?;
            let input: &mut dyn Read = &mut &changeset[..];
            let mut changes = ChangesetIter::start_strm(&input)?;
            while let Some(change) = changes.next()? {
                let is_insert = change.op()?.code() == Action::SQLITE_INSERT;
                let key = if is_insert { change.new_value(0) } else { change.old_value(0) };
                keys.push(key?.as_i64()?.cast_unsigned());
            }
        }
        connection.execute("DELETE FROM outbox", [])?;
        Ok(Some(keys))
    }
}
