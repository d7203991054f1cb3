//! What a store notes about its own tables.

use rusqlite::Connection;
use schema_core::backend::{FORMAT_KEY, FORMAT_VERSION, Placement, check_format, from_json};
use schema_core::{Error, Result};

use super::queries::Queries;

/// The table of a store's bookkeeping records.
pub(crate) const STORE_RECORDS: &str = "_schema";

/// How the names of an unfinished copy's table and triggers start.
pub(crate) const COPY_PREFIX: &str = "_schema_rewrite";

/// How the names of side tables, and of all that keeps them current, start.
pub(crate) const SIDE_PREFIX: &str = "_schema_index";

/// A store's records whose keys start with `prefix`, each with the rest of its key.
pub(crate) fn store_records<T: serde::de::DeserializeOwned>(
    connection: &Connection,
    prefix: &str,
) -> Result<Vec<(String, T)>> {
    if !connection.has(STORE_RECORDS)? {
        return Ok(Vec::new());
    }
    let select = "SELECT `key`, `record` FROM _schema WHERE instr(`key`, ?) = 1 ORDER BY 1";
    let records: Vec<(String, String)> =
        connection.all(select, [prefix], |row| row.try_into()).map_err(|error| match error {
            Error::Engine(cause) if cause.contains("no such column") => {
                Error::Foreign { table: STORE_RECORDS.into(), reason: "the store needs that name".into() }
            }
            other => other,
        })?;
    records
        .into_iter()
        .map(|(key, text)| Ok((key[prefix.len()..].to_owned(), from_json(&key, text)?)))
        .collect()
}

/// The tables that structs declare in this file.
pub(crate) fn declared_tables(connection: &Connection) -> Result<Vec<Placement>> {
    for (_, version) in store_records::<serde_json::Value>(connection, FORMAT_KEY)? {
        check_format("the store", version, FORMAT_VERSION)?;
    }
    Ok(store_records(connection, Placement::KEY)?.into_iter().map(|(_, placement)| placement).collect())
}
