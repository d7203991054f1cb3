//! SQL values and changes as JSON, without loss.
//!
//! What JSON cannot hold, or a reader that parses numbers as doubles would change, is an object with one entry:
//! `{"$integer": "9007199254740993"}`, `{"$real": "Infinity"}`, `{"$blob": "BASE64"}`, and `{"$text": "BASE64"}`
//! for text that is not UTF-8.

use base64::prelude::{BASE64_STANDARD, Engine};
use schema_core::Cell;
use schema_core::changes::{Change, Op, now_ms};
use serde::{Serialize, Serializer};
use serde_json::Value;

/// The largest integer that a double holds along with all smaller ones.
const SAFE_INTEGER: u64 = (1 << 53) - 1;

/// Serializes a SQL value.
pub(crate) struct JsonCell<'c>(pub &'c Cell);

impl Serialize for JsonCell<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (tag, text) = match self.0 {
            Cell::Null => return to.serialize_none(),
            Cell::Integer(value) if value.unsigned_abs() <= SAFE_INTEGER => return to.serialize_i64(*value),
            Cell::Integer(value) => ("$integer", value.to_string()),
            Cell::Real(value) if value.is_finite() => return to.serialize_f64(*value),
            Cell::Real(value) => ("$real", value.to_string().replace("inf", "Infinity")),
            Cell::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) => return to.serialize_str(text),
                Err(_) => ("$text", BASE64_STANDARD.encode(bytes)),
            },
            Cell::Blob(bytes) => ("$blob", BASE64_STANDARD.encode(bytes)),
        };
        to.collect_map([(tag, text)])
    }
}

/// Reads what [`JsonCell`] wrote. `true` and `false` are 1 and 0, as in SQLite.
pub(crate) fn parse_cell(value: &Value) -> Option<Cell> {
    Some(match value {
        Value::Null => Cell::Null,
        Value::Bool(value) => Cell::Integer((*value).into()),
        Value::Number(number) if number.is_f64() => Cell::Real(number.as_f64()?),
        Value::Number(number) => Cell::Integer(number.as_i64()?),
        Value::String(text) => text.as_str().into(),
        Value::Object(entries) if entries.len() == 1 => {
            match entries.iter().next().and_then(|(tag, text)| Some((&tag[..], text.as_str()?)))? {
                ("$integer", text) => Cell::Integer(text.parse().ok()?),
                ("$real", text) => Cell::Real(text.parse().ok().filter(|value: &f64| !value.is_nan())?),
                ("$text", text) => Cell::Text(BASE64_STANDARD.decode(text).ok()?),
                ("$blob", text) => Cell::Blob(BASE64_STANDARD.decode(text).ok()?),
                _ => return None,
            }
        }
        _ => return None,
    })
}

/// Serializes a row as an object, with its columns in order.
pub(crate) struct JsonRow<'r>(pub &'r schema_core::changes::Layout, pub &'r [Cell]);

impl Serialize for JsonRow<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.columns.iter().zip(self.1).map(|(column, cell)| (&column.name, JsonCell(cell))))
    }
}

/// Where a change came from, beyond its own log.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'o> {
    /// The node, or the file's name if there is no agent.
    pub name: &'o str,
    /// The node's epoch.
    pub epoch: Option<u64>,
    /// The schema version that the node sent the change in.
    pub schema_version: Option<u32>,
}

#[derive(Serialize)]
struct Envelope<'e> {
    before: Option<JsonRow<'e>>,
    after: Option<JsonRow<'e>>,
    source: Source<'e>,
    op: char,
    ts_ms: i64,
}

/// The fields up to `table` have the names and types that Debezium's connectors share. The rest are our own.
#[derive(Serialize)]
struct Source<'s> {
    version: &'static str,
    connector: &'static str,
    name: &'s str,
    ts_ms: i64,
    snapshot: &'static str,
    db: &'s str,
    sequence: Sequence,
    table: &'s str,
    #[serde(skip_serializing_if = "Option::is_none")]
    epoch: Option<u64>,
    position: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_version: Option<u32>,
    #[serde(serialize_with = "key_names")]
    key: &'s Change,
    #[serde(skip_serializing_if = "Option::is_none")]
    rowid: Option<JsonCell<'s>>,
}

/// Serializes as a string that holds a JSON array of strings, as Debezium's PostgreSQL connector does.
struct Sequence {
    epoch: Option<u64>,
    position: u64,
}

impl Serialize for Sequence {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let position = self.position;
        match self.epoch {
            Some(epoch) => to.collect_str(&format_args!(r#"["{epoch}","{position}"]"#)),
            None => to.collect_str(&format_args!(r#"[null,"{position}"]"#)),
        }
    }
}

fn key_names<S: Serializer>(change: &Change, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(change.layout.key.iter().map(|at| &change.layout.columns[*at].name))
}

/// Appends a change in Debezium's envelope, as one line.
pub(crate) fn write_envelope(change: &Change, origin: Origin<'_>, out: &mut Vec<u8>) {
    let rowid = change.rowid.map(Cell::Integer);
    let envelope = Envelope {
        before: change.before.as_ref().map(|cells| JsonRow(&change.layout, cells)),
        after: change.after.as_ref().map(|cells| JsonRow(&change.layout, cells)),
        source: Source {
            version: env!("CARGO_PKG_VERSION"),
            connector: "schema-cdc",
            name: origin.name,
            ts_ms: change.time_ms,
            snapshot: if change.op == Op::Read { "true" } else { "false" },
            db: origin.name,
            sequence: Sequence { epoch: origin.epoch, position: change.position },
            table: &change.layout.table,
            epoch: origin.epoch,
            position: change.position,
            schema_version: origin.schema_version,
            key: change,
            rowid: rowid.as_ref().map(JsonCell),
        },
        op: match change.op {
            Op::Create => 'c',
            Op::Update => 'u',
            Op::Delete => 'd',
            Op::Read => 'r',
        },
        ts_ms: now_ms(),
    };
    serde_json::to_writer(&mut *out, &envelope).expect("an envelope is plain data");
    out.push(b'\n');
}
