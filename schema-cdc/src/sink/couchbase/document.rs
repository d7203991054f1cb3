//! The JSON of the documents. Each has a `kind`, and a row's own columns are under `data`.

use std::collections::BTreeMap;
use std::sync::Arc;

use schema_core::Cell;
use schema_core::backend::{from_json, to_json};
use schema_core::changes::{Change, Layout};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::client::Stored;
use crate::protocol::{Floors, Position};
use crate::sink::json::{JsonCell, JsonRow, parse_cell};
use crate::sink::row::{Row, no_columns};
use crate::{Failure, Outcome};

const LIVE: &str = "row";
const DELETED: &str = "tombstone";

#[derive(Serialize)]
struct Written<'w> {
    kind: &'static str,
    node: &'w str,
    table: &'w str,
    epoch: u64,
    seq: u64,
    time_ms: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    rowid: Option<JsonCell<'w>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_version: Option<u32>,
    /// In hex, since a reader of doubles would round it.
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum_offset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    layout: Option<&'w str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<JsonRow<'w>>,
}

/// The document of a row or its tombstone. `layout` is the hash of its layout.
pub(super) fn row(node: &str, row: &Row, layout: &str) -> Vec<u8> {
    let change = &row.change;
    let rowid = change.rowid.map(Cell::Integer);
    let written = Written {
        kind: if change.after.is_some() { LIVE } else { DELETED },
        node,
        table: &change.layout.table,
        epoch: row.epoch,
        seq: change.position,
        time_ms: change.time_ms,
        rowid: rowid.as_ref().map(JsonCell),
        schema_version: row.version,
        checksum_offset: (row.checksum_offset != 0).then(|| format!("{:x}", row.checksum_offset)),
        layout: change.after.as_ref().map(|_| layout),
        data: change.after.as_ref().map(|cells| JsonRow(&change.layout, cells)),
    };
    to_json(&written).into_bytes()
}

/// A tombstone at the lowest position, which reserves the id of a new row.
pub(super) fn blank(node: &str, table: &str) -> Vec<u8> {
    to_json(&json!({ "kind": DELETED, "node": node, "table": table, "epoch": 0, "seq": 0, "time_ms": 0 }))
        .into_bytes()
}

/// A document that was spoiled by hand has the lowest position, so that any change or floor clears it.
pub(super) fn position(stored: &Stored) -> Position {
    #[derive(Deserialize)]
    struct Head {
        epoch: u64,
        seq: u64,
    }
    serde_json::from_slice(&stored.body)
        .map_or_else(|_| Position::default(), |Head { epoch, seq }| Position { epoch, sequence: seq })
}

/// The same document at a higher position, unless it is there already or is spoiled.
pub(super) fn moved_up(stored: &Stored, to: Position) -> Option<Vec<u8>> {
    let [epoch, seq] = [to.epoch, to.sequence].map(|number| RawValue::from_string(number.to_string()).ok());
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(&stored.body).ok()?;
    fields.extend([("epoch".into(), epoch.as_deref()?), ("seq".into(), seq.as_deref()?)]);
    (position(stored) < to).then(|| to_json(&fields).into_bytes())
}

/// The table that a row's document names.
pub(super) fn table(stored: &Stored) -> Option<String> {
    #[derive(Deserialize)]
    struct Head {
        table: String,
    }
    serde_json::from_slice(&stored.body).ok().map(|Head { table }| table)
}

/// A row's document as it is read back. One that was spoiled by hand has only defaults.
#[derive(Default, Deserialize)]
pub(super) struct Read {
    kind: String,
    epoch: u64,
    seq: u64,
    time_ms: i64,
    rowid: Option<Value>,
    schema_version: Option<u32>,
    checksum_offset: Option<String>,
    pub layout: Option<String>,
    data: Option<Map<String, Value>>,
}

impl Read {
    /// The document, unless it is a tombstone.
    pub(super) fn live(stored: &Stored) -> Option<Self> {
        Some(serde_json::from_slice::<Self>(&stored.body).unwrap_or_default())
            .filter(|read| read.kind != DELETED)
    }

    /// What cannot be decoded has no columns, and still counts as a row, so that `verify` notices it.
    pub(super) fn into_row(self, table: &str, layout: Option<&Arc<Layout>>) -> Row {
        let decoded =
            layout.zip(self.data.as_ref()).filter(|_| self.kind == LIVE).and_then(|(layout, data)| {
                let cells = layout.columns.iter().map(|column| parse_cell(data.get(&column.name)?));
                Some((layout.clone(), cells.collect::<Option<_>>()?))
            });
        let (layout, cells): (_, Vec<_>) = decoded.unwrap_or_else(|| (no_columns(table), Vec::new()));
        let has_others = self.data.as_ref().is_some_and(|data| data.len() > cells.len());
        let rowid = match self.rowid.as_ref().and_then(parse_cell) {
            Some(Cell::Integer(rowid)) => Some(rowid),
            _ => None,
        };
        Row {
            epoch: self.epoch,
            change: Change::read(&layout, self.seq, self.time_ms, cells, rowid),
            version: self.schema_version,
            checksum_offset: self
                .checksum_offset
                .and_then(|hex| u64::from_str_radix(&hex, 16).ok())
                .unwrap_or(0)
                .wrapping_add(has_others.into()),
        }
    }
}

/// A table's columns and key, shared by all the rows that have them.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename = "layout")]
pub(super) struct SharedLayout {
    pub layout: Arc<Layout>,
}

/// All of a node's floors, so that one read serves a frame.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "floor")]
pub(super) struct NodeFloors {
    #[serde(flatten)]
    pub floors: Floors,
}

pub(super) fn floors(id: &str, stored: Option<&Stored>) -> Outcome<Floors> {
    Ok(stored.map(|stored| from_json(id, &stored.body)).transpose()?.unwrap_or_default())
}

/// A text that is JSON goes in as it is: queries can read it, and no escapes make it grow.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename = "record")]
struct Record<'r> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    json: Option<&'r RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

pub(super) fn record(text: &str) -> Vec<u8> {
    let json =
        serde_json::from_str::<&RawValue>(text).ok().filter(|json| json.get() == text && text != "null");
    to_json(&Record { json, text: json.is_none().then(|| text.to_owned()) }).into_bytes()
}

pub(super) fn record_text(id: &str, body: &[u8]) -> Outcome<String> {
    let record = serde_json::from_slice::<Record<'_>>(body).ok();
    record.and_then(|record| record.json.map(|json| json.get().to_owned()).or(record.text)).ok_or_else(|| {
        Failure::fatal(format_args!("the document `{id}` is not one of the relay's; remove it"))
    })
}

#[cfg(test)]
mod tests {
    use schema_core::Affinity;
    use schema_core::changes::Column;

    use super::*;

    #[test]
    fn a_column_added_by_hand_changes_the_checksum() {
        let columns = vec![Column { name: "id".into(), affinity: Affinity::Integer }];
        let layout = Arc::new(Layout { table: "t".into(), version: 0, columns, key: vec![0] });
        let offset = |data: Value| {
            let read = Read { kind: LIVE.into(), data: data.as_object().cloned(), ..Read::default() };
            read.into_row("t", Some(&layout)).checksum_offset
        };
        assert_eq!([json!({ "id": 1 }), json!({ "id": 1, "more": 2 })].map(offset), [0, 1]);
    }
}
