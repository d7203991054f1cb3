//! The usual relay, by hand: it polls the JSON triggers' outbox and sends one message for each event.
//!
//! It is as durable as ours. It knows its one table, and keeps no tombstones or marks, which is in its favour.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::{FutureExt, StreamExt};
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::FieldTable;
use rusqlite::Connection;
use serde::Deserialize;

use super::queue::Queue;
use super::route::NODE;
use super::source::Item;

/// The events in a page of the outbox or a commit of the sink, and the bytes at which either ends early.
const BATCH: (usize, usize) = (4096, 4 << 20);
/// The pages that may await their confirms.
const IN_FLIGHT: usize = 2;

#[derive(Deserialize)]
struct Event<'e> {
    node: &'e str,
    sequence: i64,
    before: Option<Key>,
    after: Option<Item>,
}

#[derive(Deserialize)]
struct Key {
    id: i64,
}

/// `WITHOUT ROWID` is the faster for small rows, and the slower for large ones.
pub fn create_sink(path: &Path, row_bytes: u64) -> Result<()> {
    Ok(Connection::open(path)?.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; \
         CREATE TABLE item (_node TEXT, id INT, sequence INT, name, team, score, body, PRIMARY KEY (_node, id)) {}",
        if row_bytes < 200 { "WITHOUT ROWID" } else { "" }
    ))?)
}

fn open(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 8192",
    )?;
    Ok(connection)
}

/// Empties the outbox into the queue, or with none into the sink: once, or at each `interval`.
pub fn forward(source: &Path, queue: Option<&Queue>, sink: &Path, interval: Option<Duration>) -> Result<()> {
    let (outbox, mut due) = (open(source)?, Instant::now());
    let client = queue.map(Queue::connect).transpose()?;
    let sink = client.is_none().then(|| open(sink)).transpose()?;
    loop {
        let (mut last, mut unconfirmed) = (0, VecDeque::new());
        while let messages = read_page(&outbox, &mut last)?
            && !messages.is_empty()
        {
            if let Some(client) = &client {
                unconfirmed.push_back(client.publish(&messages)?);
                let due = unconfirmed.len().saturating_sub(IN_FLIGHT);
                unconfirmed.drain(..due).try_for_each(|confirms| client.confirm(confirms))?;
            }
            sink.iter().try_for_each(|sink| apply(sink, messages.iter().map(String::as_bytes)))?;
        }
        if let Some(client) = &client {
            unconfirmed.into_iter().try_for_each(|confirms| client.confirm(confirms))?;
        }
        outbox.execute("DELETE FROM outbox WHERE id <= ?", [last])?;
        let Some(interval) = interval else { return Ok(()) };
        due += interval;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}

/// The images are JSON already, so they are not parsed on this side.
fn read_page(outbox: &Connection, last: &mut i64) -> Result<Vec<String>> {
    let select = "SELECT id, event_id, table_name, operation, created_at, before, after FROM outbox \
                  WHERE id > ? ORDER BY id";
    let mut select = outbox.prepare_cached(select)?;
    let (mut rows, mut messages, mut bytes) = (select.query([*last])?, Vec::new(), 0);
    while messages.len() < BATCH.0
        && bytes < BATCH.1
        && let Some(row) = rows.next()?
    {
        *last = row.get(0)?;
        let text = |at| anyhow::Ok(row.get_ref(at)?.as_str_or_null()?.unwrap_or("null"));
        let (id, table, op, time, before, after) =
            (text(1)?, text(2)?, text(3)?, text(4)?, text(5)?, text(6)?);
        let message = format!(
            r#"{{"node":"{NODE}","sequence":{last},"id":"{id}","table":"{table}","op":"{op}","time":"{time}","before":{before},"after":{after}}}"#
        );
        bytes += message.len();
        messages.push(message);
    }
    Ok(messages)
}

/// Commits the messages that are ready, then acknowledges them all at once.
pub fn consume(queue: &Queue, sink: &Path) -> Result<()> {
    let (client, sink) = (queue.connect()?, open(sink)?);
    client.runtime.block_on(async {
        client.channel.basic_qos(u16::try_from(2 * BATCH.0)?, BasicQosOptions::default()).await?;
        let (name, options) = (queue.name.as_str().into(), BasicConsumeOptions::default());
        let mut messages =
            client.channel.basic_consume(name, "".into(), options, FieldTable::default()).await?;
        while let Some(first) = messages.next().await {
            let (mut batch, mut bytes) = (vec![first?], 0);
            while batch.len() < BATCH.0
                && bytes < BATCH.1
                && let Some(Some(message)) = messages.next().now_or_never()
            {
                bytes += batch.push_mut(message?).data.len();
            }
            apply(&sink, batch.iter().map(|message| &message.data[..]))?;
            batch[batch.len() - 1].ack(BasicAckOptions { multiple: true }).await?;
        }
        anyhow::bail!("the broker went away")
    })
}

fn apply<'m>(sink: &Connection, messages: impl Iterator<Item = &'m [u8]>) -> Result<()> {
    let mut upsert = sink.prepare_cached(
        "INSERT INTO item VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) \
         ON CONFLICT DO UPDATE SET sequence = ?3, name = ?4, team = ?5, score = ?6, body = ?7 WHERE sequence < ?3",
    )?;
    let mut delete = sink.prepare_cached("DELETE FROM item WHERE _node = ? AND id = ? AND sequence < ?")?;
    sink.execute_batch("BEGIN IMMEDIATE")?;
    for message in messages {
        let Event { node, sequence, before, after } = serde_json::from_slice(message)?;
        match after {
            Some(row) => upsert.execute((node, row.id, sequence, row.name, row.team, row.score, row.body)),
            None => delete.execute((node, before.context("a change has no image")?.id, sequence)),
        }?;
    }
    Ok(sink.execute_batch("COMMIT")?)
}
