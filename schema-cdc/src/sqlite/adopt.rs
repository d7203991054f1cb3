//! Whether a table that another program made can be a declared one.

use rusqlite::Connection;
use schema_core::backend::{BATCH_ROWS, Placement};
use schema_core::{Affinity, Error, Result, Step, Table};

use super::ddl::affinity;
use super::statements::Statements;
use crate::Options;
use crate::sql::introspect::{self, Shape};
use crate::sql::{self, OrFail, Queries, quote};

/// Whether something of the table's name is in the way, or has rows to adopt. An empty table that fits is
/// simply used.
pub(super) fn is_foreign(connection: &Connection, table: &Table) -> Result<bool> {
    let kind = "SELECT type FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type <> 'trigger'";
    let refuse = |why: String| Error::Foreign {
        table: table.name.clone(),
        reason: format!("{why}; change the struct or give it another `name`"),
    };
    match connection.first::<String>(kind, [&table.name])?.as_deref() {
        None => return Ok(false),
        Some("table") => {}
        Some(other) => return Err(refuse(format!("it is a SQL {other}"))),
    }
    if let Some(misfit) = misfit(connection, table, &introspect::shape(connection, &table.name)?)? {
        return Err(refuse(misfit));
    }
    Ok(connection.first::<bool>(&format!("SELECT 1 FROM {} LIMIT 1", quote(&table.name)), [])?.is_some())
}

fn misfit(connection: &Connection, table: &Table, found: &Shape) -> Result<Option<String>> {
    if found.name != table.name {
        return Ok(Some(format!("it is spelled `{}`", found.name)));
    }
    if let Some(extra) = found.columns.iter().find(|column| table.position(&column.name).is_none()) {
        return Ok(Some(format!("it has a column `{}` that the struct lacks", extra.name)));
    }
    let ordered: Vec<_> =
        (0..table.indexes.len()).map(Some).chain([None]).flat_map(|index| table.ordering(index)).collect();
    for column in &table.columns {
        let Some(found) = found.columns.iter().find(|found| found.name == column.name && !found.is_generated)
        else {
            return Ok(Some(format!("it has no writable column `{}`", column.name)));
        };
        // The column must not convert what is put in it.
        let fits = match (affinity(table, column), found.affinity) {
            (Affinity::Blob, _)
            | (_, Affinity::Blob)
            | (Affinity::Integer | Affinity::Real, Affinity::Numeric) => true,
            (wanted, found) => wanted == found,
        };
        if !fits {
            return Ok(Some(format!(
                "its column `{}` is {}, which would change a {}",
                column.name,
                found.affinity.sql(),
                column.shape
            )));
        }
        // A union takes the collation of its first column, and NOCASE and RTRIM each merge two of these.
        let probe = format!(
            "SELECT count(*) FROM (SELECT {} FROM {} WHERE 0 UNION VALUES ('a'), ('A'), ('a '))",
            quote(&column.name),
            quote(&table.name)
        );
        if ordered.contains(&column) && connection.first(&probe, [])? != Some(3) {
            return Ok(Some(format!("its column `{}` does not sort bytewise", column.name)));
        }
    }
    let key = found
        .key
        .iter()
        .map(|part| (&found.columns[part.column].name, part.collation.eq_ignore_ascii_case("BINARY")));
    if !key.eq(table.key().iter().map(|column| (&column.name, true))) {
        return Ok(Some("its primary key is not the struct's key, in order and compared bytewise".into()));
    }
    let definition = introspect::definition(connection, &table.name)?.to_ascii_uppercase();
    let words: Vec<_> = definition.split_whitespace().collect();
    Ok(words
        .windows(2)
        .any(|pair| pair[0].ends_with("ON") && pair[1] == "CONFLICT")
        .then(|| "its `ON CONFLICT` clause could drop rows unseen".into()))
}

/// Fails, naming the row, unless the struct can read every row.
pub(super) fn check_rows(
    connection: &Connection,
    step: &Step,
    placement: &Placement,
    options: &Options,
) -> Result<()> {
    let table = step.table();
    let mut count = 0;
    let mut statement = connection.prepare(&Statements::new(placement.clone()).select(false)).or_fail()?;
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next().or_fail()? {
        let encoded = table.encode_stored(|at| sql::cell(row, at));
        let checked = encoded.and_then(|encoded| step.lineage.check(&encoded));
        checked.map_err(|error| {
            table.unmigratable(table.show_stored_key(&sql::cells(row, 0..table.key_len)), error)
        })?;
        count += 1;
        if count % BATCH_ROWS as u64 == 0 {
            options.report(&table.name, count);
        }
    }
    Ok(())
}
