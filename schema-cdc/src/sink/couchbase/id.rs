//! Document ids.
//!
//! ```text
//! row/NODE/TABLE/KEY    floor/NODE    lease/NODE    layout/HASH    record/KEY
//! ```

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use schema_core::Cell;
use schema_core::changes::Change;

/// Couchbase's limit in a named collection.
const MAX_ID: usize = 246;
/// These leave a key room for its hash.
const MAX_NODE: usize = 100;
const MAX_TABLE: usize = 80;
/// What has a meaning in an id, or in a SQL++ string that quotes one. Bytes outside ASCII are escaped too.
const ESCAPED: &AsciiSet =
    &CONTROLS.add(b'%').add(b'/').add(b',').add(b'\'').add(b'#').add(b' ').add(b'"').add(b'\\');

pub(super) const RECORD: &str = "record/";

pub(super) fn hash(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, bytes))
}

fn fit(part: String, room: usize) -> String {
    if part.len() <= room { part } else { format!("#{}", hash(part.as_bytes())) }
}

fn name(name: &str, room: usize) -> String {
    fit(percent_encode(name.as_bytes(), ESCAPED).to_string(), room)
}

/// What the ids of a node's rows start with, in one table or in all.
pub(super) fn rows(node: &str, table: Option<&str>) -> String {
    let table = table.map_or_else(String::new, |table| name(table, MAX_TABLE) + "/");
    format!("row/{}/{table}", name(node, MAX_NODE))
}

/// Two changes get one id exactly if they have one node, table and [`row_key`](crate::sink::row_key).
pub(super) fn row(node: &str, change: &Change) -> String {
    let literal = |cell: &Cell| match cell {
        Cell::Null => "null".into(),
        Cell::Integer(value) => value.to_string(),
        // It always has a `.` or a letter, and `-0.0` is the key `0.0`.
        Cell::Real(value) => format!("{:?}", value + 0.0),
        Cell::Text(text) => format!("'{}'", percent_encode(text, ESCAPED)),
        Cell::Blob(_) => cell.to_string(),
    };
    let parts: Vec<_> =
        change.key().map(literal).chain(change.rowid.map(|rowid| format!("rowid={rowid}"))).collect();
    let prefix = rows(node, Some(&change.layout.table));
    let key = if parts.is_empty() { "()".into() } else { fit(parts.join(","), MAX_ID - prefix.len()) };
    prefix + &key
}

pub(super) fn floor(node: &str) -> String {
    format!("floor/{}", name(node, MAX_NODE))
}

pub(super) fn lease(node: &str) -> String {
    format!("lease/{}", name(node, MAX_NODE))
}

pub(super) fn layout(hash: &str) -> String {
    format!("layout/{hash}")
}

pub(super) fn record(key: &str) -> String {
    format!("{RECORD}{key}")
}

/// The first string after all that start with `prefix`. SQL++ compares strings by their bytes.
pub(super) fn above(prefix: &str) -> String {
    let mut above = prefix.trim_end_matches(char::MAX).to_owned();
    let next = above.pop().and_then(|last| (last..=char::MAX).nth(1));
    above.extend(next);
    above
}
