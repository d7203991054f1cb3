//! Reading a node's rows back.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use schema_core::Cell;
use schema_core::backend::from_json;
use schema_core::changes::{Change, Layout, PAGE_BYTES};

use super::tables;
use crate::Outcome;
use crate::protocol::rowid_in;
use crate::sink::row::{Row, no_columns};
use crate::sql::{self, Queries, quote};

pub(super) fn read_back(
    connection: &Connection,
    node: &str,
    table: &str,
    cursor: &mut Vec<u8>,
) -> Outcome<Vec<Row>> {
    const OWN: usize = 6;
    let mut names = tables::columns(connection, table)?;
    if !tables::is_made(&names) {
        return Ok(Vec::new());
    }
    // Selecting the sink's own twice would take the widest table past SQLite's limit.
    names.retain(|name| !tables::is_own(name));
    let find =
        |name: &str| names.iter().position(|known| known.eq_ignore_ascii_case(name)).map(|at| OWN + at);
    let brought: Vec<_> =
        tables::brought(connection, table, 0)?.iter().filter_map(|name| find(name)).collect();
    let mut layouts = HashMap::new();
    for (id, text) in connection.all::<(i64, String)>(
        "SELECT id, layout FROM _sink_layouts WHERE tbl = ?",
        [table],
        |row| row.try_into(),
    )? {
        let layout: Arc<Layout> = from_json("_sink_layouts", text)?;
        let own: Vec<_> = layout.columns.iter().map(|column| find(&column.name)).collect();
        let others: Vec<_> = brought.iter().copied().filter(|at| !own.contains(&Some(*at))).collect();
        layouts.insert(id, (layout, own, others));
    }
    let unknown = (no_columns(table), Vec::new(), Vec::new());
    let mut select = connection.prepare(&format!(
        "SELECT _cdc_key, _cdc_layout, _cdc_epoch, _cdc_seq, _cdc_version, _cdc_offset{} FROM {} \
         WHERE _node = ?1 AND _cdc_key > ?2 AND coalesce(_cdc_layout, 0) NOT IN \
         (SELECT id FROM _sink_layouts WHERE tbl <> ?3 AND tbl = ?3 COLLATE NOCASE) ORDER BY _cdc_key",
        sql::join(&names, "", |name| format!(", {}", quote(name))),
        quote(table)
    ))?;
    // A key written by hand may be a number or text. Those sort before every blob, and all go in the first page.
    let mut rows = if cursor.is_empty() {
        select.query((node, f64::NEG_INFINITY, table))
    } else {
        select.query((node, &cursor[..], table))
    }?;
    let (mut found, mut bytes) = (Vec::new(), 0);
    while bytes < PAGE_BYTES
        && let Some(row) = rows.next()?
    {
        let key = row.get::<_, Vec<u8>>(0).ok().filter(|key| !key.is_empty());
        let is_ordered = key.is_some();
        *cursor = key.unwrap_or_else(|| vec![0]);
        let number = |at| row.get::<_, i64>(at).unwrap_or_default();
        // A row added by hand has no known layout, and must still count as a row.
        let (layout, own, others) = layouts.get(&number(1)).unwrap_or(&unknown);
        let is_altered =
            own.contains(&None) || others.iter().any(|at| !matches!(row.get_ref(*at), Ok(ValueRef::Null)));
        let cells =
            own.iter().map(|column| column.map_or(Cell::Null, |at| sql::cell(row, at).into())).collect();
        let mut change = Change::read(layout, number(3).cast_unsigned(), 0, cells, None);
        change.rowid = rowid_in(cursor, &change);
        bytes += if is_ordered { change.size() } else { 0 };
        let (epoch, checksum_offset) =
            (number(2).cast_unsigned(), number(5).cast_unsigned().wrapping_add(is_altered.into()));
        found.push(Row { epoch, change, version: row.get(4).unwrap_or_default(), checksum_offset });
    }
    Ok(found)
}
