//! Writing rows so that the highest position wins, erasing those below a floor, and reading them back.
//!
//! No transaction spans a row and its floor. A writer reads the floor after its write, and a sweep lists the
//! rows after raising it, so at least one of the two sees the other and erases the row.
//!
//! A write that timed out may still land, even after a sweep. So a row only ever replaces a document by CAS,
//! which fails once that has changed or gone. All that is inserted is a blank tombstone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::future::{try_join, try_join_all};
use futures_util::{StreamExt, TryStreamExt, stream};
use schema_core::backend::to_json;
use schema_core::changes::{Layout, PAGE_BYTES};

use super::client::{Client, MAX_DOCUMENT_BYTES, Stored};
use super::document::{self, NodeFloors, Read, SharedLayout};
use super::id;
use crate::Outcome;
use crate::protocol::Floors;
use crate::sink::{Position, Refusal, Row};

/// The documents that are written at once. The server syncs them together.
const WRITES_IN_FLIGHT: usize = 256;
/// Fewer are read at once, since no frame bounds their size.
const READS_IN_FLIGHT: usize = 64;

/// One frame's rows, and what is needed to write them.
struct Batch<'b> {
    client: &'b Client,
    node: &'b str,
    rows: &'b [Row],
    layouts: HashMap<*const Layout, String>,
    floors: Floors,
}

pub(super) async fn apply(client: &Client, node: &str, rows: &[Row]) -> Outcome<Vec<Refusal>> {
    let mut by_id = BTreeMap::<String, Vec<usize>>::new();
    for (index, row) in rows.iter().enumerate() {
        by_id.entry(id::row(node, &row.change)).or_default().push(index);
    }
    for changes in by_id.values_mut() {
        changes.sort_by_key(|index| rows[*index].position());
    }
    let (layouts, floors) = try_join(store_layouts(client, rows), floors(client, node)).await?;
    let batch = &Batch { client, node, rows, layouts, floors };
    let written: Vec<_> = stream::iter(&by_id)
        .map(|(id, changes)| async move { Outcome::Ok((id, changes[0], batch.write(id, changes).await?)) })
        .buffer_unordered(WRITES_IN_FLIGHT)
        .try_collect()
        .await?;
    // Rows that were passed over are included: an earlier attempt may have written them and died before this.
    let floors = self::floors(client, node).await?;
    let mut refusals = Vec::new();
    let mut below_floor = Vec::new();
    for (id, index, (stored, refused)) in written {
        let floor = floors.of(Some(&rows[index].change.layout.table));
        below_floor.extend(stored.filter(|stored| *stored < floor).map(|_| (id, floor)));
        refusals.extend(refused);
    }
    erase(client, below_floor).await?;
    refusals.sort();
    Ok(refusals)
}

impl Batch<'_> {
    /// Writes the last of one row's `changes` that fits, unless the document is newer. Returns the position
    /// that the document then has.
    async fn write(&self, id: &str, changes: &[usize]) -> Outcome<(Option<Position>, Vec<Refusal>)> {
        'read: loop {
            let seen = self.client.get(id).await?;
            let stored = seen.as_ref().map(document::position);
            let mut refusals = Vec::new();
            for &index in changes.iter().rev() {
                let row = &self.rows[index];
                let position = row.position();
                let layout = &row.change.layout;
                if position < self.floors.of(Some(&layout.table)) || Some(position) < stored {
                    break;
                }
                let body = document::row(self.node, row, &self.layouts[&Arc::as_ptr(layout)]);
                if body.len() > MAX_DOCUMENT_BYTES {
                    let reason = "the row is too large for a Couchbase document of 20 MiB; \
                                  exclude its large column";
                    refusals.push((index, reason.to_owned()));
                } else if self.replace(id, seen.as_ref(), &layout.table, &body).await? {
                    return Ok((Some(position), refusals));
                } else {
                    continue 'read;
                }
            }
            return Ok((stored, refusals));
        }
    }

    /// Returns whether the document was still as `seen`, and now is `body`.
    async fn replace(&self, id: &str, seen: Option<&Stored>, table: &str, body: &[u8]) -> Outcome<bool> {
        match seen {
            Some(seen) => Ok(seen.body == body || self.client.swap(id, Some(seen), body).await?),
            None => match self.client.reserve(id, document::blank(self.node, table)).await? {
                Some(blank) => self.client.swap(id, Some(&blank), body).await,
                None => Ok(false),
            },
        }
    }
}

/// Stores the layouts that are not there yet, and returns the hash of each.
async fn store_layouts(client: &Client, rows: &[Row]) -> Outcome<HashMap<*const Layout, String>> {
    let mut hashes = HashMap::new();
    let mut bodies = HashMap::new();
    for layout in rows.iter().map(|row| &row.change.layout) {
        hashes.entry(Arc::as_ptr(layout)).or_insert_with(|| {
            let body = to_json(&SharedLayout { layout: layout.clone() }).into_bytes();
            let hash = id::hash(&body);
            bodies.insert(id::layout(&hash), body);
            hash
        });
    }
    let store = |(id, body): (String, Vec<u8>)| async move {
        let is_there = client.get(&id).await?.is_some_and(|found| found.body == body);
        if is_there { Ok(()) } else { client.set(&id, Some(&body)).await }
    };
    try_join_all(bodies.into_iter().map(store)).await?;
    Ok(hashes)
}

async fn floors(client: &Client, node: &str) -> Outcome<Floors> {
    let id = id::floor(node);
    document::floors(&id, client.get(&id).await?.as_ref())
}

/// Removes each document if it is below the floor beside it.
async fn erase(client: &Client, documents: impl IntoIterator<Item = (&String, Position)>) -> Outcome {
    let erase_one = async |(id, floor): (&String, Position)| {
        client.remove_if(id, |seen| document::position(seen) < floor).await
    };
    stream::iter(documents).map(erase_one).buffer_unordered(READS_IN_FLIGHT).try_collect().await
}

pub(super) async fn keep(client: &Client, node: &str, rows: &[Row]) -> Outcome {
    let keep_one = async |row: &Row| {
        let move_up = |seen: Option<&Stored>| {
            let body = seen.and_then(|seen| document::moved_up(seen, row.position()));
            Ok(body.filter(|body| body.len() <= MAX_DOCUMENT_BYTES))
        };
        client.update(&id::row(node, &row.change), move_up).await
    };
    stream::iter(rows).map(keep_one).buffer_unordered(READS_IN_FLIGHT).try_collect().await
}

pub(super) async fn raise_floor(
    client: &Client,
    node: &str,
    table: Option<&str>,
    mut floor: Position,
) -> Outcome {
    let id = id::floor(node);
    let raise = |seen: Option<&Stored>| {
        let mut floors = document::floors(&id, seen)?;
        if floors.of(table) >= floor {
            floor = floors.of(table);
            return Ok(None);
        }
        floors.raise(table, floor);
        Ok(Some(to_json(&NodeFloors { floors }).into_bytes()))
    };
    client.update(&id, raise).await?;
    // The sweep runs even if the floor was already this high: whoever raised it may have died during theirs.
    let prefix = id::rows(node, table);
    let mut next = Some(String::new());
    while let Some(after) = next {
        let page = client.ids(&prefix, &after).await?;
        erase(client, page.ids.iter().map(|id| (id, floor))).await?;
        next = page.more_after;
    }
    Ok(())
}

/// Some live rows whose ids are above `after`, or none at the end; and the last id that was read.
pub(super) async fn read_back(
    client: &Client,
    node: &str,
    table: &str,
    mut after: String,
) -> Outcome<(Vec<Row>, String)> {
    let prefix = id::rows(node, Some(table));
    let mut layouts = HashMap::new();
    let mut rows = Vec::new();
    let mut bytes = 0;
    loop {
        let page = client.ids(&prefix, &after).await?;
        for ids in page.ids.chunks(READS_IN_FLIGHT) {
            let documents = try_join_all(ids.iter().map(|id| client.get(id))).await?;
            for read in documents.into_iter().flatten().filter_map(|stored| Read::live(&stored)) {
                let hash = read.layout.clone().unwrap_or_default();
                if !layouts.contains_key(&hash) {
                    layouts.insert(hash.clone(), layout(client, &hash).await?);
                }
                let row = read.into_row(table, layouts[&hash].as_ref());
                bytes += row.change.size();
                rows.push(row);
            }
            after.clone_from(&ids[ids.len() - 1]);
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        // A page may have nothing but tombstones.
        if !rows.is_empty() || page.more_after.is_none() {
            return Ok((rows, after));
        }
    }
}

/// The tables in which a node has documents. The first of each names it, and the rest are skipped.
pub(super) async fn tables(client: &Client, node: &str) -> Outcome<Vec<String>> {
    let prefix = id::rows(node, None);
    let mut after = String::new();
    let mut tables = Vec::new();
    while let Some(first) = client.ids(&prefix, &after).await?.ids.into_iter().next() {
        let table = client.get(&first).await?.as_ref().and_then(document::table);
        let table = table.filter(|table| first.starts_with(&id::rows(node, Some(table))));
        after = table.as_ref().map_or(first, |table| id::above(&id::rows(node, Some(table))));
        tables.extend(table);
    }
    Ok(tables)
}

async fn layout(client: &Client, hash: &str) -> Outcome<Option<Arc<Layout>>> {
    if hash.len() != id::hash(&[]).len() {
        return Ok(None);
    }
    let stored = client.get(&id::layout(hash)).await?.filter(|stored| id::hash(&stored.body) == hash);
    Ok(stored
        .and_then(|stored| serde_json::from_slice::<SharedLayout>(&stored.body).ok())
        .map(|shared| shared.layout))
}
