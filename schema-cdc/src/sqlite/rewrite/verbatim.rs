//! Copying a table as it is. `CREATE INDEX` cannot stop halfway, but a copy that has the index can.

use rusqlite::{Connection, ErrorCode};
use schema_core::backend::{BATCH_BYTES, BATCH_ROWS, Placement};
use schema_core::{Cell, CellRef, Result};

use crate::sql::{self, OrFail, Queries, join, placeholders, quote};
use crate::sql::{introspect, tokens};
use crate::sqlite::ddl;

/// A commit writes each index page that it touched, which in a large index is one per row. So steps grow with
/// the copy, to at most this many batches.
const MOST_BATCHES: usize = 64;

/// Creates the empty copy from the table's own definition, so that it keeps what no struct declares.
pub(super) fn create(connection: &Connection, stored: &Placement, target: &Placement) -> Result<()> {
    let body = body(&introspect::definition(connection, &stored.rows)?, &stored.rows);
    connection.script(&format!("CREATE TABLE {} {body}", quote(&target.rows)))?;
    if connection.has("sqlite_sequence")? {
        let counter = "INSERT INTO sqlite_sequence SELECT ?, seq FROM sqlite_sequence WHERE name = ?";
        connection.run(counter, [&target.rows, &stored.rows])?;
    }
    ddl::add_columns(connection, target, &stored.table)
}

/// What follows the name in a `CREATE TABLE`, made fit for any name: a `CHECK` may say `table.column`.
fn body(definition: &str, table: &str) -> String {
    let start = |word: &str| word.as_ptr().addr() - definition.as_ptr().addr();
    let words: Vec<_> =
        tokens(definition).into_iter().skip_while(|word| *word != "(").filter(|word| *word != " ").collect();
    let (mut body, mut from) = (String::new(), words.first().map_or(0, |word| start(word)));
    for pair in words.windows(2).filter(|pair| pair[1] == ".") {
        if [table, "main"].iter().any(|name| name.eq_ignore_ascii_case(pair[0].trim_matches(sql::QUOTES))) {
            body += &definition[from..start(pair[0])];
            from = start(pair[1]) + 1;
        }
    }
    body + &definition[from..]
}

/// Copies the next rows after the `done` ones, and counts them. `None` if one of them breaks a constraint.
pub(super) fn copy_batch(connection: &Connection, from: &str, to: &str, done: u64) -> Result<Option<u64>> {
    let (shape, from, to) = (introspect::shape(connection, from)?, quote(from), quote(to));
    let rowid = shape.rowid().filter(|_| !shape.key_is_rowid).map(String::from);
    let stored = shape.columns.iter().filter(|column| !column.is_generated).map(|column| quote(&column.name));
    let key = || shape.key.iter().map(|part| quote(&shape.columns[part.column].name)).collect();
    let order: Vec<_> = rowid.clone().map_or_else(key, |rowid| vec![rowid]);
    let (columns, terms) = (join(stored.chain(rowid), ", ", |name| name), order.join(", "));
    // The copy itself tells the place: a saved rowid would be wrong once the file is loaded from a dump.
    let last = format!(
        "SELECT {terms} FROM {to} ORDER BY {} LIMIT 1",
        join(&order, ", ", |term| format!("{term} DESC"))
    );
    let last = connection.all(&last, [], |row| Ok(sql::cells(row, 0..order.len())))?.concat();
    let after = if last.is_empty() {
        String::new()
    } else {
        format!("WHERE ({terms}) > ({})", placeholders(last.len()))
    };
    let rest = format!("SELECT {columns} FROM {from} {after} ORDER BY {terms}");
    let batches = (usize::try_from(done).unwrap_or(usize::MAX) / BATCH_ROWS / 2).clamp(1, MOST_BATCHES);
    let rows = rows_that_fit(connection, &rest, &last, batches)?;
    let mut insert =
        connection.prepare(&format!("INSERT OR FAIL INTO {to} ({columns}) {rest} LIMIT {rows}")).or_fail()?;
    sql::bind_all(&mut insert, &last)?;
    match insert.raw_execute() {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => Ok(None),
        other => other.or_fail().map(|rows| Some(rows as u64)),
    }
}

fn rows_that_fit(
    connection: &Connection,
    select: &str,
    parameters: &[Cell],
    batches: usize,
) -> Result<usize> {
    let mut select = connection.prepare_cached(select).or_fail()?;
    sql::bind_all(&mut select, parameters)?;
    let (width, mut found, mut rows, mut bytes) = (select.column_count(), select.raw_query(), 0, 0);
    while rows < batches * BATCH_ROWS
        && bytes < batches * BATCH_BYTES
        && let Some(row) = found.next().or_fail()?
    {
        let size = |at| match sql::cell(row, at) {
            CellRef::Text(bytes) | CellRef::Blob(bytes) => bytes.len(),
            _ => size_of::<i64>(),
        };
        (rows, bytes) = (rows + 1, bytes + (0..width).map(size).sum::<usize>());
    }
    Ok(rows)
}
