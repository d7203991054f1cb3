//! Reading a live table in chunks, each of which keeps its lock only briefly.

use rusqlite::{Connection, Rows};
use schema_core::changes::{Change, Chunk, PAGE_BYTES, Resume, now_ms};
use schema_core::{Cell, Result};

use super::settle::take_rowid;
use crate::capture::triggers::source::Source;
use crate::sql::{self, OrFail, join, quote};

/// A table may have as many columns as a query can return, and its rowid comes on top.
const COLUMNS_PER_QUERY: usize = 1000;

pub(super) fn chunk(
    connection: &Connection,
    source: &Source,
    head: u64,
    resume: Option<&Resume>,
    limit: usize,
) -> Result<Chunk> {
    // The order that the table is stored in: each term, and whether it descends.
    let order: Vec<_> = match source.rowid() {
        Some(rowid) => vec![(rowid, false)],
        None => {
            let parts = source.key_names().zip(&source.shape.key);
            parts
                .map(|(name, part)| (format!("{name} COLLATE {}", quote(&part.collation)), part.descending))
                .collect()
        }
    };
    let (layout, width, time_ms) = (source.layout(), source.image.width(), now_ms());
    let fingerprint = layout.fingerprint();
    let after = resume.filter(|resume| resume.layout == fingerprint && resume.after.len() == order.len());
    let after = after.map_or(&[][..], |resume| &resume.after);
    let mut values = source.values("_row");
    values.extend(order.iter().map(|(term, _)| term.clone()));
    let order_by =
        join(&order, ", ", |(term, descends)| format!("{term}{}", if *descends { " DESC" } else { "" }));
    let (mut chunk, mut bytes) = (Chunk { head, layout: layout.clone(), rows: Vec::new(), next: None }, 0);
    // The rows after a key are those that share all but its last term, then all but its last two, and so on.
    for terms in (after.len().min(1)..=after.len()).rev() {
        let condition = join(order[..terms].iter().enumerate(), "", |(at, (term, descends))| {
            format!(
                " AND {term} {} ?",
                if at + 1 < terms {
                    "="
                } else if *descends {
                    "<"
                } else {
                    ">"
                }
            )
        });
        let mut selects = Vec::new();
        for values in values.chunks(COLUMNS_PER_QUERY) {
            let (values, from) = (values.join(", "), source.from());
            let select = format!("SELECT {values} FROM {from} WHERE 1{condition} ORDER BY {order_by}");
            let mut select = connection.prepare_cached(&select).or_fail()?;
            sql::bind_all(&mut select, &after[..terms])?;
            selects.push(select);
        }
        let mut queries: Vec<_> = selects.iter_mut().map(|select| select.raw_query()).collect();
        while let Some(mut cells) = next_row(&mut queries, values.len())? {
            bytes += cells[..width].iter().map(Cell::size).sum::<usize>();
            if chunk.rows.len() + 1 >= limit || bytes >= PAGE_BYTES {
                chunk.next = Some(Resume { layout: fingerprint, after: cells.split_off(width) });
            }
            cells.truncate(width);
            let rowid = take_rowid(&source.image, &mut cells);
            source.image.show_key(&mut cells);
            chunk.rows.push(Change::read(layout, head, time_ms, cells, rowid));
            if chunk.next.is_some() {
                return Ok(chunk);
            }
        }
    }
    Ok(chunk)
}

/// Steps queries that each return some columns of the same rows.
fn next_row(queries: &mut [Rows<'_>], width: usize) -> Result<Option<Vec<Cell>>> {
    let mut cells = Vec::with_capacity(width);
    for query in queries {
        let Some(row) = query.next().or_fail()? else { return Ok(None) };
        cells.extend((0..row.as_ref().column_count()).map(|at| Cell::from(sql::cell(row, at))));
    }
    Ok(Some(cells))
}
