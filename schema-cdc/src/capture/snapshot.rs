//! Reading a live table in chunks, each of which holds its lock only briefly.

use rusqlite::Connection;
use schema_core::changes::{Change, Chunk, PAGE_BYTES, Resume, now_ms};
use schema_core::{Cell, Result};

use super::settle::take_rowid;
use super::source::Source;
use crate::sql::{self, OrFail, join, quote};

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
    let select = format!(
        "SELECT {}, {} FROM {}",
        source.values("_row").join(", "),
        join(&order, ", ", |(term, _)| term.clone()),
        source.from()
    );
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
        let mut select = connection
            .prepare_cached(&format!("{select} WHERE 1{condition} ORDER BY {order_by}"))
            .or_fail()?;
        sql::bind_all(&mut select, &after[..terms])?;
        let mut rows = select.raw_query();
        while let Some(row) = rows.next().or_fail()? {
            let mut cells = sql::cells(row, 0..width);
            bytes += cells.iter().map(Cell::size).sum::<usize>();
            let rowid = take_rowid(&source.image, &mut cells);
            chunk.rows.push(Change::read(layout, head, time_ms, cells, rowid));
            if chunk.rows.len() >= limit || bytes >= PAGE_BYTES {
                chunk.next =
                    Some(Resume { layout: fingerprint, after: sql::cells(row, width..width + order.len()) });
                return Ok(chunk);
            }
        }
    }
    Ok(chunk)
}
